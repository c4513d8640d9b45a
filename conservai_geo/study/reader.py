"""Reading a study file."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError
from conservai_geo.files.text import read_text
from conservai_geo.study.model import STUDY_FORMAT, Study
from conservai_geo.study.problems import problem_lines


@checks_arguments
def load_study(path: str | Path) -> Study:
    """Read and check a study file.

    Parameters
    ----------
    path
        A TOML file. The paths in it start from its folder.

    Returns
    -------
    Study
        The settings, with every path resolved. No raster or vector file is opened yet.

    Raises
    ------
    InputError
        With one line for each mistake in the file.
    """
    path = Path(path)
    content = _parse(path)
    version = content.get("format")
    if isinstance(version, int) and version > STUDY_FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version reads up to {STUDY_FORMAT}. "
            "Upgrade conservai-geo."
        )
    context = {"folder": path.resolve().parent, "file": path.resolve()}
    try:
        return Study.model_validate(content, context=context)
    except ValidationError as error:
        lines = (f"{path}, {line}" for line in problem_lines(error, Study, content))
        raise InputError("\n".join(lines)) from None


def _parse(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no study file {path}. Check the path, or run `conservai init`.")
    lines = re.split(r"\r\n?|\n", read_text(path))
    try:
        return tomllib.loads("\n".join([*lines, ""]))
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = lines[int(number[1]) - 1].strip() if number else ""
        raise InputError(f"{path}: {error}.\n    {line}\n{_syntax_advice(line)}") from None


def _syntax_advice(line: str) -> str:
    if "\\" in line:
        return "Write paths with / and not \\, on Windows too."
    if re.search("[“”‘’]", line):
        return 'Use straight quotes (").'
    return 'Put text in "quotes" and lists in [brackets], and write dates as 2024-06-30.'
