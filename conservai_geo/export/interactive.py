"""A map to pan and zoom in a notebook."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import folium
import geopandas as gpd
import numpy as np
import shapely
from jinja2 import Template
from odc.geo.geobox import GeoBox
from odc.geo.warp import rio_reproject
from PIL import Image
from rasterio.warp import calculate_default_transform

from conservai_geo.export.atlas import Atlas, Layer, Overlay, data_url
from conservai_geo.export.wording import capital, cell_text, imagery_credits, provisos

_PIXELS = 1600
_EARTH_RADIUS = 6_378_137
_PANEL = (
    "position:absolute;z-index:1000;left:10px;bottom:48px;width:260px;padding:8px 10px;"
    "background:#fffffff0;border-radius:4px;font:11px/1.4 sans-serif;color:#22282b"
)


class _Legends(folium.MacroElement):
    """Shows the legend of the map that is chosen."""

    _template = Template(
        """{% macro script(this, kwargs) %}
        {% for group in this.groups %}
        {{ group.get_name() }}.on("add remove", event => {
            document.getElementById("{{ group.get_name() }}").hidden = event.type == "remove";
        });
        {% endfor %}
        {% endmacro %}"""
    )

    def __init__(self, groups: Sequence[folium.Element]) -> None:
        super().__init__()
        self.groups = groups


def web_map(atlas: Atlas, layers: Sequence[Layer], others: Sequence[Layer] = ()) -> folium.Map:
    """Show the last of the layers, and offer the rest and the others. Each brings its shapes."""
    middle = atlas.result.grid.extent.centroid.to_crs(4326).coords[0][0]
    page = folium.Map(control_scale=True, tiles=None, font_size="12px")
    folium.TileLayer(control=False, overlay=True).add_to(page)
    root: Any = page.get_root()
    credit = as_text("; ".join(imagery_credits(atlas.manifest)))
    tolerance = max(atlas.width, atlas.height) / _PIXELS / 4
    offered, groups = [*layers, *others], []
    for layer in offered:
        is_shown = layer is layers[-1]
        group = folium.FeatureGroup(as_text(layer.label), overlay=False, show=is_shown)
        image = atlas.image(layer, _PIXELS if is_shown or len(offered) <= 4 else _PIXELS // 2)
        image, bounds = _in_web_mercator(atlas, image, middle)
        opacity = 1 if layer.spec.is_picture else 0.85
        folium.raster_layers.ImageOverlay(
            data_url(image), bounds, opacity=opacity, attribution=credit
        ).add_to(group)
        overlays = atlas.overlays(layer)
        for overlay in overlays:
            if not overlay.spec.on_every_map:
                _geojson(overlay, tolerance, middle).add_to(group)
        groups.append(group.add_to(page))
        shown = f'id="{group.get_name()}"' + ("" if is_shown else " hidden")
        root.html.add_child(
            folium.Element(f'<div {shown} style="{_PANEL}">{_key(atlas, layer, overlays)}</div>')
        )
    for overlay in atlas.overlays(layers[-1]):
        if overlay.spec.on_every_map:
            _geojson(overlay, tolerance, middle).add_to(page)
    folium.LayerControl(collapsed=not others).add_to(page)
    _Legends(groups).add_to(page)
    page.fit_bounds(bounds)
    return page


def as_text(text: object) -> str:
    """Escape all punctuation: folium passes text through Jinja, JavaScript and then HTML.

    >>> as_text("<b>{{ 1 }}")
    '&#60;b&#62;&#123;&#123; 1 &#125;&#125;'
    """
    return re.sub(r"[^\w ,.()-]", lambda found: f"&#{ord(found[0])};", str(text))


def _in_web_mercator(
    atlas: Atlas, image: Image.Image, middle: float
) -> tuple[Image.Image, list[list[float]]]:
    """Leaflet only stretches an image. Centring on the area keeps one across 180° in one piece."""
    grid = atlas.result.grid
    target = f"+proj=webmerc +datum=WGS84 +lon_0={middle}"
    # Finer pixels than a small grid's own keep its cells square once they are turned.
    width, height = np.multiply(image.size, max(1, _PIXELS // 2 // max(image.size)))
    placed, columns, rows = calculate_default_transform(
        atlas.manifest["grid"]["crs"], target, width, height, *atlas.bounds
    )
    source, turned = grid.zoom_to(image.size[::-1]), GeoBox((rows, columns), placed, target)
    empty = image.info.get("transparency", 0)
    channels = [
        rio_reproject(
            np.asarray(channel),
            np.full((rows, columns), empty, np.uint8),
            source,
            turned,
            "nearest",
            dst_nodata=empty,
            init_dest_nodata=False,
        )
        for channel in image.split()
    ]
    warped = image.resize((columns, rows))  # which keeps its palette
    warped.frombytes(np.dstack(channels).tobytes())
    x, y = np.array([placed @ (0, rows), placed @ (columns, 0)]).T / _EARTH_RADIUS
    latitudes, longitudes = np.degrees(np.arctan(np.sinh(y))), middle + np.degrees(x)
    return warped, np.column_stack([latitudes, longitudes]).tolist()


def _geojson(overlay: Overlay, tolerance: float, middle: float) -> folium.GeoJson:
    def unwrapped(points: Any) -> Any:
        longitudes = (points[:, 0] - middle + 180) % 360 - 180 + middle
        return np.column_stack([longitudes, points[:, 1]]).round(6)

    mark, shapes, fields = overlay.mark, overlay.shapes, list(overlay.spec.popup)
    simple = shapes.simplify(tolerance, preserve_topology=False)
    simple = simple.where(~simple.is_empty, shapes.envelope)
    outlines = shapely.transform(simple.to_crs(4326).to_numpy(), unwrapped)
    cells = {field: [as_text(cell_text(x)) for x in shapes[field]] for field in fields}
    style = {
        "color": mark.colour,
        "weight": 1 if mark.dot_fill else 2 * mark.width,
        "fill": bool(fields),
        "fillColor": mark.dot_fill or mark.colour,
        "fillOpacity": 1 if mark.dot_fill else 0,
    }
    aliases = [capital(field.replace("_", " ")) for field in fields]
    return folium.GeoJson(
        gpd.GeoDataFrame(cells, geometry=outlines).to_geo_dict(),
        name=as_text(mark.label),
        style_function=lambda feature: style,
        marker=folium.CircleMarker(radius=mark.width if mark.dot_fill else 5),
        popup=folium.GeoJsonPopup(fields, aliases) if fields else None,
    )


def _key(atlas: Atlas, layer: Layer, overlays: Sequence[Overlay]) -> str:
    title = ". ".join(filter(None, [layer.spec.title, layer.spec.caution]))
    legend = atlas.legend(layer)
    if legend.classes:
        key = "".join(
            f'<div><span style="color:{colour};text-shadow:0 0 1px #000">■</span> '
            f"{as_text(label)}</div>"
            for colour, label in zip(legend.colours, legend.labels, strict=True)
        )
    else:
        sides = ["flex-start", *["center"] * (len(legend.labels) - 2), "flex-end"]
        ticks = "".join(
            f'<span style="display:flex;width:0;justify-content:{side}">{label}</span>'
            for side, label in zip(sides, legend.ticks, strict=True)
        )
        key = (
            '<div style="height:10px;margin-top:4px;'
            f'background:linear-gradient(to right,{",".join(legend.colours)})"></div>'
            '<div style="display:flex;justify-content:space-between;white-space:nowrap">'
            f"{ticks}</div>"
        )
    marks = dict.fromkeys(overlay.mark for overlay in overlays)
    shapes = "".join(
        f'<div><span style="color:{mark.dot_fill or mark.colour};text-shadow:0 0 1px #000">'
        f"{'●' if mark.dot_fill else '━'}</span> {as_text(mark.label)}</div>"
        for mark in marks
    )
    proviso = f"<div>{as_text(provisos(atlas.manifest))}</div>"
    return f"<b>{as_text(title)}</b>{key}<div>{as_text(legend.caption)}</div>{shapes}{proviso}"
