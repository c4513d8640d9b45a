"""One surface for each kind of source, and the B that they make together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.biodiversity.kriging import Floats, Observations
from conservai_geo.display import Mapped, Summary, draw_layer, one_of
from conservai_geo.grid import as_layer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHANNON = "Shannon diversity"
# A surface is flat when it spans less than this share of its scale.
FLAT = 0.02


@dataclass(frozen=True, eq=False)
class Surface:
    """What one kind of source says in one period.

    `stack` holds the value, its standard deviation and the extrapolation flag, as (3, y, x).
    A survey's surface keeps its `observed` stations, so that it can be fitted again without some.
    `features_around` then gives their features for any other points and radii.
    """

    name: str
    quantity: str
    units: str
    low: float
    high: float
    stack: da.Array
    figures: Mapping[str, Any]
    notes: Sequence[str] = ()
    observed: Observations | None = None
    features_around: Callable[[Floats, Floats], Floats] | None = None

    def scaled(self, values: Any) -> Any:
        """Put values in this surface's units on its scale of 0 to 1."""
        return ((values - self.low) / (self.high - self.low)).clip(0, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Biodiversity(Mapped):
    """The biodiversity term B in every period, on one scale.

    Attributes
    ----------
    layers : dict of str to xarray.Dataset
        For each period, lazy ``biodiversity``, ``biodiversity_sd`` and
        ``biodiversity_extrapolation`` (1 outside the conditions that validation covered, else 0).
    low, high : float
        The values that score 0 and 1.
    quantity, units : str
        What the values are.
    stations : pandas.DataFrame
        ``period``, ``sensor``, the columns of `station_table`, ``pooled_richness`` (the sensor's
        species in all periods), the ``b_value`` and ``b_variance`` that a station gives B, whether
        it was ``used``, and its ``flags``. It has no rows if there was no survey.
    summary : dict
        JSON values for a manifest or a report. They hold no station's name or position.
    """

    layers: dict[str, xr.Dataset]
    low: float
    high: float
    quantity: str
    units: str
    stations: pd.DataFrame
    summary: dict[str, Any]
    _surfaces: dict[str, list[Surface]]
    _species: frozenset[str] = field(default=frozenset())

    def __repr__(self) -> str:
        scale = f"{self.low:.3g} to {self.high:.3g} {self.units}"
        return f"<Biodiversity: {self.quantity}, {scale}; periods {', '.join(self.layers)}>"

    def _summary(self) -> Summary:
        facts = {
            "Quantity": f"{self.quantity} ({self.units})",
            "Scores 0 and 1 at": [self.low, self.high],
            "Periods": list(self.layers),
            "Stations used": self.stations[self.stations["used"]]["station"].nunique()
            if len(self.stations)
            else None,
        }
        return "Biodiversity", facts, None

    def _maps(self) -> xr.Dataset:
        return list(self.layers.values())[-1]

    def _draw(self, ax: Axes, layer: Any = None, period: Any = None, **style: Any) -> None:
        period = one_of(period, reversed(self.layers), "period")
        title, caption, colours = {
            "biodiversity_sd": ("Uncertainty of B", f"SD, in {self.units}", "uncertainty"),
            "biodiversity_extrapolation": ("Where B is extrapolated", "1 or 0", "uncertainty"),
        }.get(layer, (self.quantity, self.units, "biodiversity"))
        draw_layer(ax, self.layers[period][layer], f"{title}, {period}", caption, colours, **style)


def combine(
    surfaces: dict[str, list[Surface]],
    grid: GeoBox,
    stations: pd.DataFrame,
    notes: Sequence[str] = (),
    species: frozenset[str] = frozenset(),
) -> Biodiversity:
    """Leave a single kind of surface in its own units, or scale several and average them."""
    first, *others = next(iter(surfaces.values()))
    low, high, quantity, units = first.low, first.high, first.quantity, first.units
    notes = [*notes, *(n for own in surfaces.values() for surface in own for n in surface.notes)]
    for kind in zip(*surfaces.values(), strict=True):
        if len({frozenset(surface.figures.get("features", ())) for surface in kind}) > 1:
            notes.append(
                f"B from the {kind[0].name} survey uses different features in different "
                "periods, so part of its change comes from the model and not from the animals."
            )
    if others:
        low, high, quantity, units = 0.0, 1.0, "Mean biodiversity score", "0 to 1"
        names = ", ".join(surface.name for surface in (first, *others))
        notes.append(f"B is the mean of surfaces that were each scaled from 0 to 1: {names}.")
    layers = {period: _layers(own, grid, quantity, units) for period, own in surfaces.items()}
    summary = {
        "quantity": quantity,
        "units": units,
        "low": low,
        "high": high,
        "periods": {period: list(map(_describe, own)) for period, own in surfaces.items()},
        "notes": list(dict.fromkeys(notes)),
    }
    return Biodiversity(layers, low, high, quantity, units, stations, summary, surfaces, species)


def _describe(surface: Surface) -> dict[str, Any]:
    scale = {key: getattr(surface, key) for key in ("name", "quantity", "units", "low", "high")}
    return {**scale, **surface.figures}


def _layers(surfaces: Sequence[Surface], grid: GeoBox, quantity: str, units: str) -> xr.Dataset:
    value, sd, extrapolation = surfaces[0].stack if len(surfaces) == 1 else _average(surfaces)
    return xr.Dataset(
        {
            "biodiversity": as_layer(value, grid, long_name=quantity, units=units),
            "biodiversity_sd": as_layer(sd, grid, long_name=f"{quantity}, SD", units=units),
            "biodiversity_extrapolation": as_layer(
                extrapolation, grid, long_name="Where B extrapolates", units="1 or 0"
            ),
        }
    )


def _average(surfaces: Sequence[Surface]) -> list[da.Array]:
    """Different sensors err independently. A cell that one surface lacks has no mean."""
    value: Any = sum(surface.scaled(surface.stack[0]) for surface in surfaces) / len(surfaces)
    variance = sum((s.stack[1] / (s.high - s.low)) ** 2 for s in surfaces)
    extrapolation = sum(surface.stack[2] for surface in surfaces) > 0
    layers = value, da.sqrt(variance) / len(surfaces), extrapolation
    return [da.where(da.isnan(value), np.nan, layer).astype(np.float32) for layer in layers]
