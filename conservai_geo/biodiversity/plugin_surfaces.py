"""Surfaces from the rasters that plugins return: densities of species, and indicators."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.biodiversity.result import FLAT, SHANNON, Surface
from conservai_geo.errors import InputError, warn, with_period
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from conservai_geo.surveys.names import species_key

Raster = DensitySurfaces | Indicator
Prepare = Callable[[xr.DataArray], da.Array]


def raster_surfaces(
    rasters: Mapping[str, Sequence[Raster]], prepare: Prepare
) -> dict[str, list[Surface]]:
    """Return each period's surface for its densities together, and for each indicator."""
    surfaces = {}
    for period, own in rasters.items():
        densities = [raster for raster in own if isinstance(raster, DensitySurfaces)]
        indicators = [raster for raster in own if isinstance(raster, Indicator)]
        indicators.sort(key=lambda indicator: indicator.quantity)
        surfaces[period] = [_from_densities(densities, prepare)] if densities else []
        surfaces[period] += [_from_indicator(indicator, prepare) for indicator in indicators]
    _check_same_sources(surfaces)
    finished: dict[str, list[Surface]] = {period: [] for period in surfaces}
    for kind in zip(*surfaces.values(), strict=True):
        (extremes,) = dask.compute([_extremes(surface.stack[0]) for surface in kind])
        # A density has no natural top, so its scale ends at the highest of any period.
        high = kind[0].high if math.isfinite(kind[0].high) else max(e[1] for e in extremes)
        for period, surface, span in zip(surfaces, kind, extremes, strict=True):
            scaled = replace(surface, high=float(high) if high != surface.low else 1.0)
            finished[period].append(_checked(scaled, np.array(span), period))
    return finished


def _from_indicator(indicator: Indicator, prepare: Prepare) -> Surface:
    low, high = map(float, indicator.range)
    if low == high or not math.isfinite(high - low):
        raise InputError(
            f"The range of the indicator {indicator.quantity!r} is {indicator.range}. It needs two "
            "different numbers: the values that score 0 and 1."
        )
    stack = _stack(prepare(indicator.values), prepare(indicator.sd))
    name = indicator.quantity
    return Surface(name, name, indicator.units, low, high, stack, {"kind": "indicator"})


def _from_densities(sources: Sequence[DensitySurfaces], prepare: Prepare) -> Surface:
    names = [str(name) for source in sources for name in source.density["species"].to_numpy()]
    counts = Counter(map(species_key, names))
    repeated = [name for name in names if counts[species_key(name)] > 1]
    if repeated or not names:
        problem = f"{repeated[0]} twice" if repeated else "no species"
        raise InputError(f"The density surfaces hold {problem}. Give each species one surface.")
    density, sd = (
        da.stack([prepare(layer) for cube in cubes for layer in cube.transpose("species", ...)])
        for cubes in ([s.density for s in sources], [s.sd for s in sources])
    )
    figures = {"kind": "density", "species": sorted(names)}
    if len(names) == 1:
        stack = _stack(density[0], sd[0])
        return Surface("density", "Density", "animals per km²", 0.0, math.inf, stack, figures)
    cubes = density.rechunk({0: -1}), sd.rechunk({0: -1})
    both = da.map_blocks(_shannon, *cubes, chunks=((2,), *density.chunks[1:]), dtype=np.float32)
    stack = _stack(both[0], both[1])
    return Surface("density", SHANNON, "nats", 0.0, math.log(len(names)), stack, figures)


def _shannon(density: NDArray[Any], sd: NDArray[Any]) -> NDArray[np.float32]:
    """Return the index of each cell, and its standard deviation by the delta method."""
    density = density.clip(min=0)
    total = density.sum(axis=0)
    total[total == 0] = np.inf
    index, variance = np.zeros((2, *total.shape), np.float32)
    for own in density:
        share = own / total
        index -= share * np.log(np.where(share > 0, share, 1))
    for own, own_sd in zip(density, sd, strict=True):
        # The slope is unbounded as a share nears 0, so take it no nearer than the share's error.
        share = np.maximum(own, own_sd).clip(min=0) / total
        variance += ((np.log(share.clip(1e-30, 1)) + index) * own_sd / total) ** 2
    return np.stack([index, np.sqrt(variance).clip(max=math.log(len(density)) / 2)])


def _stack(value: da.Array, sd: da.Array) -> da.Array:
    known = da.isfinite(value)
    return da.where(known, da.stack([value, sd, da.zeros_like(value)]), np.float32("nan"))


def _extremes(value: da.Array) -> tuple[da.Array, da.Array]:
    return da.fmin(value, np.inf).min(), da.fmax(value, -np.inf).max()


def _check_same_sources(surfaces: Mapping[str, Sequence[Surface]]) -> None:
    contents = {period: "; ".join(map(_contents, own)) for period, own in surfaces.items()}
    (first, expected), *others = contents.items()
    for period, found in others:
        if found != expected:
            raise InputError(
                f"Every period needs the same biodiversity sources, or the difference would look "
                f"like change. {first} has {expected or 'no surface'}, and {period} has "
                f'{found or "no surface"}. Set dates = "all" in the source, or give both the same.'
            )


def _contents(surface: Surface) -> str:
    if "species" in surface.figures:
        return f"the density of {', '.join(sorted(map(species_key, surface.figures['species'])))}"
    return f"{surface.quantity} from {surface.low!r} to {surface.high!r} ({surface.units})"


def _checked(surface: Surface, span: NDArray[Any], period: str) -> Surface:
    name = with_period(f"{surface.name} surface", "of", period)
    if not np.isfinite(span).all():
        raise InputError(
            f"The {name} has no value in the study area. Check that it covers the area, and its "
            "CRS."
        )
    flat = bool(np.ptp(surface.scaled(span)) < FLAT)
    notes = []
    if flat:
        notes.append(
            f"B from the {name} is nearly flat, so it does not distinguish between places."
        )
        warn(notes[0])
    if len(surface.figures.get("species", ())) == 1:
        notes.append("The density surface has one species, so it shows density and not diversity.")
    return replace(surface, figures={**surface.figures, "flat": flat}, notes=notes)
