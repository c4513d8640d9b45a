"""What people open: the overview, the QGIS project and the report."""

from __future__ import annotations

from conservai_geo.progress import progress_bar
from conservai_geo.store.result import StoredResult


def write_products(result: StoredResult) -> None:
    """Add them to a folder that holds a result's layers and GeoPackage."""
    # A command that only checks a study should not wait for these to load.
    from matplotlib import style

    from conservai_geo.export.atlas import Atlas
    from conservai_geo.export.figures import draw_sheet, overview_layers
    from conservai_geo.export.qgis import write_project
    from conservai_geo.export.report import write_report

    atlas = Atlas(result)
    with progress_bar("Drawing maps and the report", 3) as advance:
        write_project(atlas)
        advance(1)
        with style.context("default"):
            draw_sheet(atlas, overview_layers(atlas)).savefig(result.folder / "overview.png")
        advance(1)
        write_report(atlas)
        advance(1)
