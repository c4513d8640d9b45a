"""A sketch of where a study lies, to check before it is run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import geopandas as gpd
import shapely

from conservai_geo.display import draw_shapes
from conservai_geo.files.rasters import raster_grid
from conservai_geo.files.vectors import read_shapes
from conservai_geo.study.sections import Area

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_area(ax: Axes, area: Area, **style: Any) -> None:
    """Draw the outline in degrees, over the zones and the land that is excluded."""
    for file, dashes in (area.zones, "-"), (area.exclude, ":"):
        if file:
            shapes = read_shapes(file.path, file.layer, {2}).to_crs(4326)
            draw_shapes(ax, shapes, color="0.6", linewidth=0.7, linestyle=dashes)
    if area.boundary:
        outline = read_shapes(area.boundary.path, area.boundary.layer, {2}).to_crs(4326)
    elif area.like:
        outline = gpd.GeoSeries([raster_grid(area.like).geographic_extent.geom], crs=4326)
    elif area.bbox:
        west, south, east, north = area.bbox
        box = shapely.box(west, south, east + 360 * (east < west), north)
        outline = gpd.GeoSeries([box], crs=4326)
    draw_shapes(ax, outline, **style)
    ax.ticklabel_format(useOffset=False)
    ax.locator_params(nbins=4)
