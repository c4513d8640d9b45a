"""The entry point: a study's image folders become a survey."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from conservai_camtrap.options import CamtrapOptions
from conservai_camtrap.requirements import INSTALL, REQUIRES
from conservai_geo.plugin import Context, Plugin

if TYPE_CHECKING:
    import typer

    from conservai_camtrap.source import ImageSource
    from conservai_geo.surveys import Survey


class CamtrapPlugin(Plugin):
    """Camera-trap images, labelled from a species list, by your classifier or by another tool."""

    name = "camtrap"
    contract = 1
    options = CamtrapOptions
    requires = REQUIRES
    install = INSTALL

    def __init__(self) -> None:
        self._source: ImageSource | None = None

    def check(self, options: CamtrapOptions) -> Survey | None:
        source = self._open(options)
        if options.model or options.species:
            return None
        # Labels from a result file need no network, so the whole survey is cheap.
        with TemporaryDirectory() as cache:
            return source.survey(Path(cache))

    def run(self, options: CamtrapOptions, context: Context) -> Survey:
        return self._open(options).survey(context.cache)

    def _open(self, options: CamtrapOptions) -> ImageSource:
        from conservai_camtrap.source import ImageSource

        if self._source is None or self._source.options != options:
            self._source = ImageSource(options)
        return self._source

    def commands(self) -> typer.Typer:
        from conservai_camtrap.cli import app

        return app
