"""Listing plugins, and adding their commands."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from conservai_geo.errors import InputError

if TYPE_CHECKING:
    from conservai_geo.plugin.contract import Extension


def plugins() -> None:
    """List the installed plugins, their state and their options."""
    from conservai_geo.plugin.discovery import installed_plugins

    for found in installed_plugins():
        state = "ready" if found.plugin else f"unusable: {found.problem}"
        print(f"{found.name} ({found.package} {found.version}): {state}")
        for line in _describe(found.plugin) if found.plugin else ():
            print(f"    {line}")


def mention() -> str:
    """Name the installed plugins, without loading any."""
    from conservai_geo.entry_points import plugin_names

    names = ", ".join(plugin_names())
    return f"Installed plugins: {names}. `conservai NAME --help` shows a plugin's own commands."


def add_plugin_commands(app: typer.Typer, name: str) -> None:
    """Add the commands of the plugin of this name, if there is one."""
    from conservai_geo.entry_points import plugin_names
    from conservai_geo.plugin.discovery import find_plugin

    if name not in plugin_names():
        return
    plugin, found = find_plugin(name)
    try:
        if (commands := plugin.commands()) is not None:
            typer.main.get_command(commands)
    except Exception as error:
        raise InputError(
            f"The commands of {name!r} are broken ({error}). Update {found.package}."
        ) from error
    if commands is None:
        raise InputError(f"The plugin {name!r} has no commands. Name it in a study file.")
    app.add_typer(commands, name=name)


def _describe(plugin: type[Extension]) -> Iterator[str]:
    from conservai_geo.plugin.discovery import section_of

    if plugin.__doc__:
        yield inspect.cleandoc(plugin.__doc__).splitlines()[0]
    for name, field in plugin.options.model_fields.items():
        state = ""
        if field.is_required():
            state = " (required)"
        elif field.default_factory is None and field.default not in (None, (), [], {}):
            state = f" (default {field.default!r})"
        yield f"{field.alias or name}{state}: {field.description or ''}".rstrip(": ")
    yield f"Use it under {section_of(plugin)}."
