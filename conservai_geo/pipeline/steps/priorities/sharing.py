"""Priority sites for a public copy.

Sites follow the species maps, which can give away the places that they were fitted to. So their
outlines are widened to the coarse grid. Proposed stations are never shared.
"""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import rasterio.features
import shapely
from odc.geo.geobox import GeoBox

from conservai_geo.files.crs import densified, joined_across_180, project
from conservai_geo.files.vectors import burn, covered
from conservai_geo.pipeline.sensitive import mentions
from conservai_geo.pipeline.step import Copy
from conservai_geo.pipeline.steps.priorities.outputs import FEATURES, PLAN, SEPARATOR, SITES


def publish(copy: Copy) -> None:
    source, grid = copy.source, copy.area.grid
    if SITES not in source.manifest["tables"]:
        return
    sites, features = source.table(SITES), source.table(FEATURES).set_index("feature")
    files = source.manifest["study"]["priorities"]["rasters"]
    period = [*copy.layers][-1]
    sensitive = [
        str(name)
        for name, row in features.iterrows()
        if mentions([name, files.get(name, "")], copy.withheld)
        # The study's own layers, such as H and corridors, may rest on any of its species.
        or (row["kind"] == "layer" and (copy.withheld or row["layer"] not in copy.layers[period]))
    ]
    shared = sites[[not mentions(served, sensitive) for served in sites["species"]]]
    if shared.empty:
        return
    degrees = joined_across_180(densified(shared.geometry).to_crs(4326))
    outlines = project(degrees.apply(_widened, args=(copy.degrees,)), grid)
    labels = features["label"].to_dict()
    table = shared[["site", "hectares"]].assign(
        species=[
            SEPARATOR.join(labels.get(name, name) for name in served.split(SEPARATOR))
            for served in shared["species"]
        ]
    )
    copy.add_rows(SITES, gpd.GeoDataFrame(table, geometry=outlines))
    copy.add_layers(period, {PLAN: covered(outlines, grid).astype(np.float32)})
    copy.record(
        priorities={
            "sites": len(shared),
            "hectares": shared["hectares"].sum(),
            "sites_withheld": len(sites) - len(shared),
            "has_skill": features["has_skill"].all(),
        }
    )


def _widened(shape: Any, degrees: float) -> Any:
    """Return the coarse cells that a shape touches."""
    cells = GeoBox.from_bbox(shape.bounds, "EPSG:4326", resolution=degrees)
    touched = burn(shape, cells, all_touched=True)
    traced = rasterio.features.shapes(touched.astype(np.uint8), touched, transform=cells.affine)
    return shapely.union_all([shapely.geometry.shape(outline) for outline, _ in traced])
