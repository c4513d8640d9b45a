"""Finding installed plugins. One that is broken is described, and never stops the others."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from pydantic import BaseModel

from conservai_geo.entry_points import GROUP, plugin_names
from conservai_geo.errors import InputError, suggest
from conservai_geo.plugin.analysis import Analysis
from conservai_geo.plugin.contract import CONTRACT, Extension, Plugin

_OWN_PACKAGE = "conservai-geo"


@dataclass(frozen=True)
class Installed:
    """An entry point, with either its plugin or the reason that it cannot be used."""

    name: str
    package: str
    version: str
    plugin: type[Extension] | None
    problem: str | None


def installed_plugins(name: str | None = None) -> list[Installed]:
    """Load every plugin, or only those of one name."""
    entries = [entry for entry in entry_points(group=GROUP) if name in (None, entry.name)]
    entries.sort(key=lambda entry: (entry.name, _package(entry) != _OWN_PACKAGE))
    return [_load(entry, entries) for entry in entries]


def find_plugin(name: str, kind: type[Extension] = Extension) -> tuple[Any, Installed]:
    """Return a new instance of the named plugin, and where it came from."""
    found = installed_plugins(name)
    if not found:
        names = plugin_names()
        raise InputError(f"No plugin named {name!r} is installed. {suggest(name, names)}")
    if found[0].plugin is None:
        raise InputError(f"The plugin {name!r} cannot be used: {found[0].problem}")
    if not issubclass(found[0].plugin, kind):
        raise InputError(f"The plugin {name!r} belongs under {section_of(found[0].plugin)}.")
    return found[0].plugin(), found[0]


def section_of(plugin: type[Extension]) -> str:
    """Say where a study names a plugin."""
    is_analysis = issubclass(plugin, Analysis)
    return f"[analyses.{plugin.name}]" if is_analysis else "[[biodiversity.sources]]"


def contract_problem(plugin: object) -> str | None:
    """Say how a class breaks the contract, if it does."""
    if not (inspect.isclass(plugin) and issubclass(plugin, Plugin | Analysis)):
        return "it is not a subclass of conservai_geo.plugin.Plugin or Analysis"
    if not isinstance(getattr(plugin, "name", None), str):
        return "it states no `name`"
    if not isinstance(getattr(plugin, "contract", None), int):
        return f"it states no `contract` (the current one is {CONTRACT})"
    if inspect.isabstract(plugin):
        return f"it has no `{max(plugin.__abstractmethods__)}` method"
    if not (inspect.isclass(plugin.options) and issubclass(plugin.options, BaseModel)):
        return "its `options` is not a pydantic model"
    if issubclass(plugin, Analysis):
        if plugin.contract < 2:
            return "it is an analysis, and so needs `contract = 2`"
        return None if isinstance(getattr(plugin, "title", None), str) else "it states no `title`"
    if taken := {"plugin", "dates"} & set(plugin.options.model_fields):
        return f"its option {taken.pop()!r} has the name of a key of the study file"
    return None


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def _load(entry: EntryPoint, entries: list[EntryPoint]) -> Installed:
    package = _package(entry)
    version = entry.dist.version if entry.dist else ""
    duplicates = [
        _package(other) for other in entries if other.name == entry.name and other != entry
    ]
    if duplicates and package != _OWN_PACKAGE:
        problem = f"{duplicates[0]} has a plugin of the same name. Run `pip uninstall {package}`."
        return Installed(entry.name, package, version, None, problem)
    fix = f"Update {package}, or remove it with `pip uninstall {package}`."
    try:
        plugin = entry.load()
        fault = contract_problem(plugin)
        if fault is None and plugin().name != entry.name:
            fault = f"it calls itself {plugin.name!r}, unlike its entry point"
        unusable = f"{fault}. {fix}" if fault else _unmet_need(plugin)
    except (Exception, SystemExit) as error:
        plugin, unusable = None, f"loading it failed ({type(error).__name__}: {error}). {fix}"
    return Installed(entry.name, package, version, None if unusable else plugin, unusable)


def _unmet_need(plugin: type[Extension]) -> str | None:
    if plugin.contract > CONTRACT:
        return (
            f"it needs contract {plugin.contract}, and this is {CONTRACT}. Upgrade conservai-geo."
        )
    missing = [module for module in plugin.requires if find_spec(module.split(".")[0]) is None]
    if missing:
        command = plugin.install or f"pip install {' '.join(missing)}"
        return f"it needs {', '.join(missing)}. Run `{command}`."
    return None
