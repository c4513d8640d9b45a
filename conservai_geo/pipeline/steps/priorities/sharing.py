"""Priority sites for a public copy.

Sites follow the species maps, which can give away the places that they were fitted to. So their
outlines are widened to the coarse grid. Every feature shapes every site, and the land of sites that
were left out would show as holes, so a plan is shared whole or not at all. Proposed stations are
never shared.
"""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import rasterio.features
import shapely
from odc.geo.geobox import GeoBox

from conservai_geo.errors import warn
from conservai_geo.files.crs import densified, joined_across_180, project
from conservai_geo.files.vectors import burn, covered
from conservai_geo.pipeline.sensitive import mentions
from conservai_geo.pipeline.step import Copy
from conservai_geo.pipeline.steps.corridors.outputs import AGREEMENT
from conservai_geo.pipeline.steps.priorities.outputs import FEATURES, PLAN, SEPARATOR, SITES


def publish(copy: Copy) -> None:
    source, grid = copy.source, copy.area.grid
    if SITES not in source.manifest["tables"]:
        return
    sites, features = source.table(SITES), source.table(FEATURES)
    period = [*copy.layers][-1]
    if not all(_may_share(feature, copy, period) for feature in features.itertuples()):
        warn(
            "Priority sites are left out of this copy, as they may rest on data that it withholds."
        )
        return
    degrees = joined_across_180(densified(sites.geometry).to_crs(4326))
    outlines = project(degrees.apply(_widened, args=(copy.degrees,)), grid)
    labels = dict(zip(features["feature"], features["label"], strict=True))
    table = sites[["site", "hectares"]].assign(
        species=[
            SEPARATOR.join(labels.get(name, name) for name in served.split(SEPARATOR))
            for served in sites["species"]
        ]
    )
    copy.add_rows(SITES, gpd.GeoDataFrame(table, geometry=outlines))
    copy.add_layers(period, {PLAN: covered(outlines, grid).astype(np.float32)})
    copy.record(
        priorities={
            "sites": len(sites),
            "hectares": sites["hectares"].sum(),
            "has_skill": features["has_skill"].all(),
        }
    )


def _may_share(feature: Any, copy: Copy, period: str) -> bool:
    manifest = copy.source.manifest
    listed = manifest["study"].get("publish", {}).get("sensitive", [])
    sensitive = [*copy.withheld, *listed]
    if feature.kind == "species":
        return not mentions([feature.feature, feature.label], sensitive)
    if feature.kind == "raster":  # nothing says what an own raster shows
        return not sensitive
    if feature.layer not in copy.layers[period]:
        return False
    if feature.layer == AGREEMENT:  # the copy's own counts only the animals that it shares
        return copy.manifest["corridors"].keys() == manifest["corridors"].keys()
    # A layer that the copy builds again, such as H, may rest on any species in the original.
    spec = copy.source_outputs.layer("period", period, feature.layer)
    return spec.sharing == "copy" or not sensitive


def _widened(shape: Any, degrees: float) -> Any:
    """Return the coarse cells that a shape touches."""
    cells = GeoBox.from_bbox(shape.bounds, "EPSG:4326", resolution=degrees)
    touched = burn(shape, cells, all_touched=True)
    traced = rasterio.features.shapes(touched.astype(np.uint8), touched, transform=cells.affine)
    return shapely.union_all([shapely.geometry.shape(outline) for outline, _ in traced])
