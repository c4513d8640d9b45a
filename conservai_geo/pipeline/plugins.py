"""Loading the plugin that a section names, and saying whose fault a failure is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ValidationError

from conservai_geo.errors import InputError
from conservai_geo.plugin.contract import Extension, Plugin
from conservai_geo.plugin.discovery import Installed, find_plugin
from conservai_geo.study.fields import existing
from conservai_geo.validation import findings

_Kind = TypeVar("_Kind", bound=Extension)


@dataclass(frozen=True)
class Loaded(Generic[_Kind]):
    """A plugin with its checked options, and the `place` of its section in the study."""

    place: str
    plugin: _Kind
    origin: Installed
    options: BaseModel

    @classmethod
    def of(
        cls, kind: type[Extension], name: str, keys: Mapping[str, Any], place: str, folder: Path
    ) -> Self:
        try:
            plugin, origin = find_plugin(name, kind)
        except InputError as error:
            key = " plugin" if kind is Plugin else ""
            raise InputError(f"{place}{key}: {error}") from error
        try:
            options = _with_paths_from(folder, plugin.options.model_validate(keys))
        except ValidationError as error:
            found = findings(error, plugin.options)
            lines = (f"{place} {'.'.join(map(str, at[:1]))}: {message}" for at, message in found)
            raise InputError("\n".join(lines)) from None
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        return cls(place, plugin, origin, options)

    def own_cache(self, cache: Path) -> Path:
        folder = cache / "plugins" / self.plugin.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @contextmanager
    def blamed(self) -> Iterator[None]:
        name = self.plugin.name
        try:
            yield
        except InputError as error:
            which = f" ({name})" if isinstance(self.plugin, Plugin) else ""
            raise InputError(f"{self.place}{which}: {error}") from error
        except (Exception, SystemExit) as error:
            raise RuntimeError(
                f"The plugin {name!r} failed ({type(error).__name__}: {error}). Tell the makers of "
                f"{self.origin.package}, or remove {self.place} from the study."
            ) from error


def _with_paths_from(folder: Path, value: Any) -> Any:
    if isinstance(value, Path):
        return existing(value, folder)
    if isinstance(value, BaseModel):
        return value.model_copy(update=_with_paths_from(folder, dict(value)))
    if isinstance(value, dict):
        return {key: _with_paths_from(folder, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_paths_from(folder, item) for item in value)
    return value
