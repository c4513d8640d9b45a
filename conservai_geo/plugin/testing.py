"""A check of the plugin contract, for a plugin's own tests."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.grid import as_layer
from conservai_geo.plugin.contract import CONTRACT, Context, Period, Plugin
from conservai_geo.plugin.discovery import contract_problem, find_plugin
from conservai_geo.plugin.evidence import Evidence, accept
from conservai_geo.plugin.surfaces import Indicator
from conservai_geo.progress import progress_bar
from conservai_geo.surveys import Survey

__all__ = ["check_plugin"]


def check_plugin(
    plugin: str | type[Plugin],
    options: Mapping[str, Any] | None = None,
    *,
    grid: GeoBox | None = None,
    period: Period | None = None,
) -> list[Evidence]:
    """Run a plugin twice on a small synthetic study, and assert that it keeps the contract.

    Parameters
    ----------
    plugin
        An installed plugin's name, which checks its entry point too, or its class.
    options
        Its keys, as a study file would give them.
    grid, period
        Where and when your test data lie. By default, 3 km square in UTM zone 33 north, in 2024.

    Returns
    -------
    list of Survey, DensitySurfaces or Indicator
        What the core would use, for assertions of your own.

    Raises
    ------
    AssertionError
        If the class or its result breaks the contract, its rasters miss the grid, or one seed
        gives two results.

    Examples
    --------
    >>> class Greenness(Plugin):
    ...     name, contract = "greenness", 1
    ...
    ...     def run(self, options, context):
    ...         ndvi = context.features["ndvi"]
    ...         return Indicator(values=ndvi, sd=0 * ndvi, quantity="NDVI", units="", range=(0, 1))
    >>> check_plugin(Greenness)[0].values.shape
    (30, 30)
    """
    if grid is None:
        grid = GeoBox.from_bbox((500_000, 5_060_000, 503_000, 5_063_000), 32633, resolution=100)
    period = period or Period("2024", date(2024, 1, 1), date(2024, 12, 31))
    try:
        kind = type(find_plugin(plugin)[0]) if isinstance(plugin, str) else plugin
        if problem := contract_problem(kind):
            raise InputError(problem)
        if kind.contract > CONTRACT:
            raise InputError(f"it states contract {kind.contract}, and the newest is {CONTRACT}.")
        if kind.options.model_config.get("extra") != "forbid":
            raise InputError("its options would ignore a mistyped key. Derive them from Options.")
        first, second = (_run(kind(), options or {}, grid, period) for _ in range(2))
        if not all(a.equals(b) for a, b in zip(_parts(first), _parts(second), strict=True)):
            raise InputError("two runs gave different results. Seed randomness with context.seed.")
    except InputError as error:
        raise AssertionError(f"{getattr(plugin, '__name__', plugin)}: {error}") from error
    return first


def _run(
    plugin: Plugin, options: Mapping[str, Any], grid: GeoBox, period: Period
) -> list[Evidence]:
    west_to_east = np.linspace(0.2, 0.9, grid.width, dtype=np.float32)
    features = xr.Dataset({"ndvi": as_layer(np.tile(west_to_east, (grid.height, 1)), grid)})
    parsed = plugin.options.model_validate(options)
    plugin.check(parsed)
    with tempfile.TemporaryDirectory() as cache:
        context = Context(
            grid=grid,
            period=period,
            features=features.chunk(),
            cache=Path(cache),
            progress=progress_bar,
            seed=0,
        )
        evidence = accept(plugin.run(parsed, context), grid)
        for part in _parts(evidence):
            if isinstance(part, xr.DataArray) and not np.isfinite(part.load()).any():
                raise InputError("its rasters have no data on the grid. Pass `grid`.")
    return evidence


def _parts(results: list[Evidence]) -> Iterator[Any]:
    for item in results:
        if isinstance(item, Survey):
            yield from (item.deployments, item.detections)
        else:
            yield from (item.values if isinstance(item, Indicator) else item.density, item.sd)
