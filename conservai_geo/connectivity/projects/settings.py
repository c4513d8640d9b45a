"""An .ini file's options, read so that none is misread or passed over in silence."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NoReturn, TypeVar, cast

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.files.text import read_text

Say = Callable[[str], None]
_Choice = TypeVar("_Choice", bound=str)

_TRUE, _FALSE = {"true", "t", "yes", "y", "on", "1"}, {"false", "f", "no", "n", "off", "0"}
# Circuitscape 4 also takes a colon for the equals sign.
_OPTION = re.compile(r"([^=:]*)[=:](.*)")
# A path may hold either mark, as in `Site #2`, so a comment needs space round it.
_COMMENT = re.compile(r"\s(;|#\s|#$).*")
# File systems allow 255 bytes, and an output's name grows by its ending and while it is a draft.
_LONGEST_NAME = 170


def to_standard_error(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Settings:
    """Options by name. Sections carry no meaning in either program, so they are skipped."""

    def __init__(self, path: Path, known: Collection[str]) -> None:
        self.path, self.text = path, read_text(path)
        self._values: dict[str, str] = {}
        self._lines: dict[str, int] = {}
        self._used: set[str] = set()
        self._base, self._has_moved = Path(), False
        for number, line in enumerate(map(str.strip, self.text.splitlines()), start=1):
            if line and line[0] not in "[#;":
                self._take(number, line, known)

    def flag(self, key: str, default: bool = False, **words: bool) -> bool:
        """Return a truth value. `words` are further spellings that this option allows."""
        value = self._word(key)
        if value is None:
            return default
        if value in words:
            return words[value]
        if value not in _TRUE | _FALSE:
            raise self.error(key, "which is neither true nor false. Write True or False.")
        return value in _TRUE

    def choice(self, key: str, choices: Collection[_Choice], default: _Choice | None) -> _Choice:
        """Return one of several words."""
        value = self._word(key)
        if value is None:
            return self._required(key) if default is None else default
        value = value.replace("_", "-").replace(" ", "-")
        if value not in choices:
            raise self.error(key, f"which is not a choice. {suggest(value, choices)}")
        return cast(_Choice, value)

    def number(self, key: str, default: float | None, least: float = -math.inf) -> float:
        value = self._word(key)
        if value is None:
            return self._required(key) if default is None else default
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise self.error(key, "which is not a number. Write it as in 1500 or 0.5.")
        if number < least:
            raise self.error(key, f"but it must be at least {least:g}.")
        return number

    def count(self, key: str, default: int | None, least: int = 0) -> int:
        number = self.number(key, default, least)
        if math.isinf(number):
            raise self.error(key, "but it must be a whole number.")
        if number != round(number):
            warn(f"{self.path.name}: {key} is {number:g}, which was rounded to {round(number)}.")
        return round(number)

    def skip(self, key: str) -> None:
        """Accept an option that only describes the file."""
        self._used.add(key)

    def has(self, key: str) -> bool:
        return key in self._values

    def input(self, key: str) -> Path:
        """Find an input from the working directory, and then from the .ini's folder."""
        written = self._path_text(key)
        bases = Path(), self.path.parent
        for base in bases:
            if (base / written).is_file():
                self._base = base
                return base / written
        for base in bases:
            if found := _ignoring_case(base, Path(written).parts):
                warn(f"{key} is spelt in another letter case than {found}, which was read.")
                self._base = base
                return found
        if _is_on_absent_drive(written) or _is_in_absent_folder(written):
            # The project came from another computer: its files usually came along with it.
            parts = PureWindowsPath(written).parts
            for start in range(1, len(parts)):
                if found := _ignoring_case(self.path.parent, parts[start:]):
                    warn(f"{key} names {_absent_place(written)}, so {found} was read in its place.")
                    self._has_moved = True
                    return found
        raise self.error(
            key,
            f"but there is no such file in the working directory ({Path.cwd()}) or beside the .ini "
            "file. Correct the path.",
        )

    def output(self, key: str) -> Path:
        """Place an output where its folder exists, or else where the inputs were found."""
        written = self._path_text(key)
        if PureWindowsPath(written).name in ("", ".."):
            raise self.error(key, "which ends in no name. Add one, as in results/run1.")
        # A missing folder is made later, unless the inputs show that it is another computer's.
        if _is_on_absent_drive(written) or (self._has_moved and _is_in_absent_folder(written)):
            path = self.path.parent / PureWindowsPath(written).name
            warn(f"{key} names {_absent_place(written)}, so {path} is used in its place.")
            return path
        for base in (Path(), self.path.parent):
            if (base / written).parent.is_dir():
                return base / written
        return self._base / written

    def error(self, key: str, problem: str) -> InputError:
        return InputError(
            f"{self.path}, line {self._lines[key]}: {key} is {self._values[key]!r}, {problem}"
        )

    def report_unused(self, reasons: Mapping[str, str], say: Say) -> None:
        """Say which options had no effect, leaving out those that ask for nothing."""
        by_reason: dict[str, list[str]] = {}
        for key, value in self._values.items():
            is_idle = value.lower() in (*_FALSE, "keepall")
            if key not in self._used and (key in reasons or not is_idle):
                reason = reasons.get(key, "they do not apply to this job")
                by_reason.setdefault(reason, []).append(key)
        for reason, keys in by_reason.items():
            say(f"Options without effect, as {reason}: {', '.join(keys)}.")

    def _take(self, number: int, line: str, known: Collection[str]) -> None:
        place, option = f"{self.path}, line {number}", _OPTION.match(line)
        if option is None:
            if line.split()[0].lower() in known:
                raise InputError(f"{place}: expected `option = value`, but found {line[:60]!r}.")
            warn(f"{place}: {line[:60]!r} is not `option = value`, and has no effect.")
            return
        key, value = option[1].strip().lower(), _COMMENT.sub("", option[2]).strip()
        if key not in known:
            nearest = suggest(key, known)
            hint = f" {nearest}" if nearest.startswith("Did") else ""
            warn(f"{place}: {key!r} is not an option, and has no effect.{hint}")
            return
        value = value.strip("\"'")
        if self._values.get(key, value) != value:
            warn(f"{place}: {key} is set a second time. This later value is used.")
        # The programs' own dialogs write these for an option that was left blank.
        is_prompt = value.startswith("(") and value.endswith(")")
        if is_prompt or value.lower() in ("", "none", "not entered"):
            self._values.pop(key, None)
        else:
            self._values[key], self._lines[key] = value, number

    def _word(self, key: str) -> str | None:
        self._used.add(key)
        if key not in self._values:
            return None
        return self._values[key].split("#")[0].split(";")[0].strip().strip("\"'").lower()

    def _path_text(self, key: str) -> str:
        self._used.add(key)
        if key not in self._values:
            self._required(key)
        written = os.path.expanduser(self._values[key].replace("\\", "/"))  # noqa: PTH111
        if any(len(part.encode()) > _LONGEST_NAME for part in written.split("/")):
            raise self.error(key, "which is too long for a file's name. Shorten it.")
        return written

    def _required(self, key: str) -> NoReturn:
        raise InputError(f"{self.path} does not set {key}, which this job needs. Add that option.")


def _is_on_absent_drive(written: str) -> bool:
    """Whether a path starts at a drive, network share or top folder that this computer lacks."""
    path = PureWindowsPath(written)
    if path.drive:
        return os.name != "nt" and not Path(written[: len(path.drive)]).is_dir()
    return bool(path.root) and len(path.parts) > 2 and not Path("/", path.parts[1]).is_dir()


def _is_in_absent_folder(written: str) -> bool:
    return bool(PureWindowsPath(written).root) and not Path(written).parent.is_dir()


def _absent_place(written: str) -> str:
    is_drive = PureWindowsPath(written).drive
    return f"a {'Windows drive' if is_drive else 'folder'} that this computer does not have"


def _ignoring_case(base: Path, parts: Sequence[str]) -> Path | None:
    """Find a file as Windows would."""
    for part in parts:
        if (base / part).exists() or not base.is_dir():
            base /= part
        else:
            alike = (path for path in base.glob("*") if path.name.lower() == part.lower())
            base = min(alike, default=base / part)
    return base if base.is_file() else None
