"""A result's maps on ordinary matplotlib axes, in map coordinates, for figures of one's own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, FuncNorm, LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure

from conservai_geo.display import as_map, plot_on
from conservai_geo.export.atlas import Atlas, Layer
from conservai_geo.export.figures import Sheet, draw_ground, draw_overlays
from conservai_geo.export.legends import Legend

_PIXELS = 1200
_MOST_COLUMNS = 3
_SCALE = {"vmin", "vmax", "norm"}


def draw_figure(atlas: Atlas, layers: Sequence[Layer], style: dict[str, Any]) -> Figure:
    """Draw each layer on axes of its own, with the user's keywords."""
    columns = min(len(layers), _MOST_COLUMNS)
    rows, style = -(-len(layers) // columns), dict(style)
    figure = Sheet(style.pop("figsize", (5.5 * columns, 4 * rows)), layout="constrained")
    for number, layer in enumerate(layers, 1):
        plot_on(figure.add_subplot(rows, columns, number), partial(draw_on, atlas, layer), style)
    return figure


def draw_on(atlas: Atlas, layer: Layer, ax: Axes, add_colorbar: bool = True, **style: Any) -> None:
    """Draw a layer, its shapes and its colour bar. Keywords override the layer's own legend."""
    west, south, east, north = atlas.bounds
    place: dict[str, Any] = {"extent": (west, east, south, north), "origin": "upper"}
    if layer.spec.is_picture:
        ax.imshow(np.asarray(atlas.image(layer, _PIXELS)), **place | style)
    else:
        legend = atlas.legend(layer)
        usual, own_scale = _colouring(legend), _SCALE & style.keys()
        if own_scale:
            del usual["norm"]
        image = ax.imshow(atlas.cells(layer, _PIXELS), **place | usual | style)
        if add_colorbar:
            bar = ax.figure.colorbar(image, ax=ax, label=legend.caption, shrink=0.8)
            if not own_scale:
                bar.set_ticks(sorted(legend.values), labels=_in_order(legend, legend.labels))
                bar.minorticks_off()
    tolerance = max(atlas.width, atlas.height) / _PIXELS / 2
    if "alpha" not in style:  # or it would hide what the user has drawn beneath
        draw_ground(ax, atlas, tolerance)
    draw_overlays(ax, atlas.overlays(layer), tolerance)
    as_map(ax, layer.label)


def _colouring(legend: Legend) -> dict[str, Any]:
    values, colours = np.sort(legend.values), _in_order(legend, legend.colours)
    if legend.classes:
        edges = [values[0] - 0.5, *(values[1:] + values[:-1]) / 2, values[-1] + 0.5]
        norm = BoundaryNorm(edges, len(values))
        return {"cmap": ListedColormap(colours), "norm": norm, "interpolation": "nearest"}
    places = np.linspace(0, 1, len(values))
    scale = partial(_along, values, places), partial(_along, places, values)
    ramp = LinearSegmentedColormap.from_list(legend.caption, colours)
    return {"cmap": ramp, "norm": FuncNorm(scale, values[0], values[-1])}


def _along(known: Any, wanted: Any, values: Any) -> Any:
    return np.ma.masked_array(np.interp(values, known, wanted), np.ma.getmask(values))


def _in_order(legend: Legend, items: Sequence[str]) -> list[str]:
    return [items[index] for index in np.argsort(legend.values)]
