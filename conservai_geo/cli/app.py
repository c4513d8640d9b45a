"""The list of commands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer

from conservai_geo._version import __version__
from conservai_geo.cli import catalog, connectivity, plugins, study, survey

_COMMANDS = (
    *(study.demo, study.init, study.schema, study.check, study.run, study.publish),
    *(survey.survey, connectivity.circuitscape, connectivity.omniscape, plugins.plugins),
)


def build_app(arguments: Sequence[str]) -> typer.Typer:
    """Return the app. A plugin is loaded only if the arguments name it."""
    asked = arguments[0] if arguments else "--help"
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    if asked == "--help":
        # Styled, this first page would take twice as long.
        app.rich_markup_mode, app.info.epilog = None, plugins.mention()
    app.callback(invoke_without_command=True)(_conservai)
    for command in _COMMANDS:
        app.command(short_help=str(command.__doc__).partition("\n")[0])(command)
    app.add_typer(catalog.app, name="catalog")
    own = ("catalog", *(command.__name__ for command in _COMMANDS))
    if asked not in own and not asked.startswith("-"):
        plugins.add_plugin_commands(app, asked)
    return app


def _conservai(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Where habitat is good, how it is connected and how it is changing."""
    if version or context.invoked_subcommand is None:
        print(f"conservai-geo {__version__}" if version else context.get_help())
        raise typer.Exit()
