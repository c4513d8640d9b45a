"""One figure that shows a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conservai_secr.data.captures import Captures
from conservai_secr.results.checks import statistics

_BLUE, _RED = "#3b6ea5", "#c8452d"
_MOST_PANELS = 7
_LABELS = {
    "density_km2": "Animals per km²",
    "sigma_m": "Sigma (m)",
    "animals": "Animals detected",
    "share_seen_once": "Share seen once",
    "most_detections": "Most detections of one animal",
    "movement_m": "Spread of recaptures (m)",
    "detector_unevenness": "Unevenness among detectors",
}


def draw(
    title: str,
    captures: Captures,
    surfaces: xr.Dataset,
    estimates: pd.DataFrame,
    draws: Mapping[str, Any],
    replicates: pd.DataFrame,
    *,
    is_posterior: bool,
) -> Figure:
    """Draw a row of maps, a row of parameters, and a row of predictive checks."""
    figure = Figure(figsize=(14, 10.5), layout="constrained")
    figure.suptitle(title, parse_math=False, size=14)
    rows = figure.add_gridspec(3, 1, height_ratios=[2.1, 1, 1])
    top, middle, bottom = (figure.add_subfigure(rows[row]) for row in range(3))

    maps = top.subplots(1, 4, sharex=True, sharey=True)
    _captures(maps[0], captures, surfaces["expected"])
    highest = float(max(surfaces["expected"].max(), surfaces["smoothed"].max()))
    titles = ["Expected density", "Realised density, smoothed", "Its standard deviation"]
    for axes, layer, caption in zip(
        maps[1:], ["expected", "smoothed", "smoothed_sd"], titles, strict=True
    ):
        vmax = None if layer.endswith("_sd") else highest
        draw_surface(axes, surfaces[layer], caption, vmax=vmax)

    kind = "Posterior" if is_posterior else "Normal approximation"
    middle.suptitle(f"{kind}, with the estimate and its 95% interval")
    shown = sorted(draws, key=lambda name: ("[" in name, "effect[" not in name))[:_MOST_PANELS]
    for axes, name in zip(middle.subplots(1, len(shown)), shown, strict=True):
        row = estimates.loc[name]
        _histogram(axes, draws[name], row["estimate"], name)
        axes.axvspan(row["lower"], row["upper"], color=_RED, alpha=0.08, zorder=0)

    bottom.suptitle("Replicate surveys from the fitted model, with the observed value")
    for axes, name in zip(bottom.subplots(1, replicates.shape[1]), replicates, strict=True):
        _histogram(axes, replicates[name], statistics(captures)[name], name)
    return figure


def _extent(layer: xr.DataArray) -> tuple[float, float, float, float]:
    box = layer.odc.geobox.boundingbox
    return box.left / 1000, box.right / 1000, box.bottom / 1000, box.top / 1000


def _captures(axes: Axes, captures: Captures, layer: xr.DataArray) -> None:
    axes.imshow(layer * 0 + 0.15, extent=_extent(layer), cmap="Greys", vmin=0, vmax=1)
    captures.plot(axes, title="Captures and mask")


def draw_surface(axes: Axes, layer: xr.DataArray, title: str, **style: Any) -> None:
    usual: dict[str, Any] = {"interpolation": "nearest", "vmin": None if "norm" in style else 0}
    image = axes.imshow(layer, extent=_extent(layer), **usual | style)
    axes.figure.colorbar(image, ax=axes, location="bottom", label="Animals per km²", shrink=0.8)
    axes.set_title(title)


def _histogram(axes: Axes, values: Any, mark: float, name: str) -> None:
    low, high = np.quantile(values, [0.002, 0.998])
    bins = np.linspace(low, high if high > low else low + 1, 36)
    if np.issubdtype(values.dtype, np.integer):
        bins = np.arange(np.floor(low) - 0.5, high + 1.5, np.ceil((high - low + 1) / 35))
    axes.hist(values, bins=bins.tolist(), color=_BLUE)
    axes.axvline(mark, color=_RED)
    axes.set_xlabel(_LABELS.get(name, name), parse_math=False)
    axes.set_yticks([])
    axes.locator_params("x", nbins=4)
    axes.spines[["left", "top", "right"]].set_visible(False)
