"""A finished study, for a notebook or a script."""

from __future__ import annotations

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import plot_on
from conservai_geo.export.atlas import Atlas
from conservai_geo.store.declarations import Declarations
from conservai_geo.store.folder import complete_replacement
from conservai_geo.store.manifest import MANIFEST, read_manifest
from conservai_geo.store.result import StoredResult

if TYPE_CHECKING:
    import folium
    from matplotlib.axes import Axes


class Result(StoredResult):
    """The layers, tables and manifest in a result's folder. Get one from `run` or `open_result`.

    Attributes
    ----------
    folder : pathlib.Path
    manifest : dict
        The content of ``manifest.json``.
    """

    def __repr__(self) -> str:
        return f"<Result {self.manifest['name']!r} in {self.folder}>"

    def _repr_html_(self) -> str:
        from conservai_geo.export.report.page import summary_html
        from conservai_geo.pipeline.products import report_parts

        return summary_html(atlas := Atlas(self), report_parts(atlas))

    @cached_property
    def _declarations(self) -> Declarations:
        if self.manifest["format"] != 1:
            return super()._declarations
        from conservai_geo.pipeline.products import declare

        return declare(self.manifest)

    @checks_arguments
    def plot(
        self,
        layer: str | None = None,
        *,
        period: str | int | None = None,
        pair: str | None = None,
        scenario: str | None = None,
        ax: Axes | None = None,
        **style: Any,
    ) -> Any:
        """Draw maps with the legends of the report and the QGIS project.

        Parameters
        ----------
        layer
            A name in `layers`, `change`, `history` or `scenarios`. Or a species, an animal of
            ``[corridors]``, or one of "species", "corridors" and "priorities". By default
            H, or with no other argument the maps of ``overview.png``.
        period, pair, scenario
            At most one of these, such as ``pair="2020_2025"``. By default, every period.
        ax
            Axes to draw one map on, in the grid's coordinates. By default it is the latest.
        **style
            ``title``, ``figsize``, ``add_colorbar``, and the keywords of `imshow`, such as
            ``cmap``, ``vmin`` and ``alpha``.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it. In a script, call its ``savefig``: pyplot does not know of it.
            With `ax`, those axes.

        Raises
        ------
        InputError
            If the result holds no such layer, period, pair or scenario.
        """
        from conservai_geo.export.figures import draw_sheet, overview_layers
        from conservai_geo.export.on_axes import draw_figure, draw_on

        if hasattr(layer, "imshow"):
            layer, ax = None, cast("Axes", layer)
        atlas = Atlas(self)
        if not style and all(choice is None for choice in (layer, period, pair, scenario, ax)):
            return draw_sheet(atlas, overview_layers(atlas))
        chosen = atlas.select(layer or "habitat", period=period, pair=pair, scenario=scenario)
        if ax is not None:
            return plot_on(ax, partial(draw_on, atlas, chosen[-1]), style)
        return draw_figure(atlas, chosen, style) if style else draw_sheet(atlas, chosen)

    @checks_arguments
    def explore(
        self,
        layer: str = "habitat",
        *,
        period: str | int | None = None,
        pair: str | None = None,
        scenario: str | None = None,
    ) -> folium.Map:
        """Show a layer on a map to pan and zoom, with the zones, stations or patches over it.

        With no argument it also offers each species, each animal's corridors, the plan and the
        other main maps, each with its own legend and shapes.

        The browser fetches the map's scripts and its OpenStreetMap background from the web.

        Parameters
        ----------
        layer
            A name in `layers`, `change`, `history` or `scenarios`. Or a species, an animal of
            ``[corridors]``, or one of "species", "corridors" and "priorities".
        period, pair, scenario
            At most one of these. By default the latest period is shown, and the others offered.

        Returns
        -------
        folium.Map
            A notebook shows it. In a script, call its ``save``.

        Raises
        ------
        InputError
            If the result holds no such layer, period, pair or scenario.
        """
        from conservai_geo.export.interactive import web_map

        atlas = Atlas(self)
        chosen = atlas.select(layer, period=period, pair=pair, scenario=scenario)
        is_whole = (layer, period, pair, scenario) == ("habitat", None, None, None)
        return web_map(atlas, chosen, atlas.main_layers if is_whole else ())


@checks_arguments
def open_result(folder: str | Path) -> Result:
    """Open the result that `run` or `publish` wrote to a folder. Layers are read on demand.

    Parameters
    ----------
    folder
        The result's folder, from this release or an earlier one.

    Returns
    -------
    Result
        Its layers, tables and manifest.

    Raises
    ------
    InputError
        If the folder holds no finished result, or one from a later release.
    """
    folder = Path(folder).expanduser().resolve()
    if folder.name == MANIFEST:
        folder = folder.parent
    complete_replacement(folder)
    return Result(folder, read_manifest(folder))
