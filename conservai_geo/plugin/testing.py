"""A check of the plugin contract, for a plugin's own tests."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.grid import as_layer
from conservai_geo.plugin.analysis import Analysis, AnalysisContext, Findings
from conservai_geo.plugin.contract import CONTRACT, Context, Extension, Period, Plugin
from conservai_geo.plugin.discovery import contract_problem, find_plugin
from conservai_geo.plugin.evidence import Evidence, accept
from conservai_geo.plugin.findings import accept_findings, declared_outputs
from conservai_geo.plugin.surfaces import Indicator
from conservai_geo.progress import progress_bar
from conservai_geo.surveys import Survey

if TYPE_CHECKING:
    from conservai_geo.result import Result

__all__ = ["check_analysis", "check_plugin"]

_GRID = GeoBox.from_bbox((500_000, 5_060_000, 503_000, 5_063_000), 32633, resolution=100)
_NOT_REPEATABLE = "two runs gave different results. Seed randomness with context.seed."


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
    grid = _GRID if grid is None else grid
    period = period or Period("2024", date(2024, 1, 1), date(2024, 12, 31))
    with _kept_contract(plugin, Plugin) as kind:
        first, second = (_run(kind(), options or {}, grid, period) for _ in range(2))
        if not all(a.equals(b) for a, b in zip(_parts(first), _parts(second), strict=True)):
            raise InputError(_NOT_REPEATABLE)
    return first


def check_analysis(
    analysis: str | type[Analysis],
    options: Mapping[str, Any] | None = None,
    *,
    result: Result | None = None,
) -> Findings:
    """Run an analysis twice, and assert that it keeps the contract.

    Parameters
    ----------
    analysis
        An installed plugin's name, which checks its entry point too, or its class.
    options
        Its keys, as a study file would give them.
    result
        A finished study to run it on, such as the demo. By default a synthetic one, 3 km square in
        UTM zone 33 north. That has no tables, and ``ndvi`` and ``habitat`` for 2020 and 2024, which
        rise from west to east. By 2024 the north-east quarter is cleared.

    Returns
    -------
    Findings
        What the core would store, with every layer as (period, y, x), for assertions of your own.

    Raises
    ------
    AssertionError
        If the class or its findings break the contract, a layer is empty, or one seed gives two
        results.

    Examples
    --------
    >>> from conservai_geo.plugin import Layer
    >>> class Shortfall(Analysis):
    ...     name, contract, title = "shortfall", 2, "Where habitat falls short"
    ...
    ...     def outputs(self, options):
    ...         return [Layer("shortfall", "Shortfall of H")]
    ...
    ...     def run(self, options, context):
    ...         return Findings(layers={"shortfall": 1 - context.layers["habitat"]})
    >>> check_analysis(Shortfall).layers["shortfall"].shape
    (2, 30, 30)
    """
    with _kept_contract(analysis, Analysis) as kind:
        first, second = (_analyse(kind(), options or {}, result) for _ in range(2))
        ours, others = ([*x.layers.values(), *x.tables.values()] for x in (first, second))
        is_same = len(ours) == len(others) and all(map(lambda a, b: a.equals(b), ours, others))
        if not is_same or (first.headline, first.text) != (second.headline, second.text):
            raise InputError(_NOT_REPEATABLE)
    return first


@contextmanager
def _kept_contract(plugin: str | type[Extension], base: type[Extension]) -> Iterator[Any]:
    """Yield a plugin's checked class, and turn what is wrong with it into a failed assertion."""
    try:
        kind = type(find_plugin(plugin)[0]) if isinstance(plugin, str) else plugin
        if problem := contract_problem(kind):
            raise InputError(problem)
        if not issubclass(kind, base):
            raise InputError(
                "check a Plugin with check_plugin, and an Analysis with check_analysis."
            )
        if kind.contract > CONTRACT:
            raise InputError(f"it states contract {kind.contract}, and the newest is {CONTRACT}.")
        if kind.options.model_config.get("extra") != "forbid":
            raise InputError("its options would ignore a mistyped key. Derive them from Options.")
        yield kind
    except InputError as error:
        raise AssertionError(f"{getattr(plugin, '__name__', plugin)}: {error}") from error


def _analyse(analysis: Analysis, options: Mapping[str, Any], result: Result | None) -> Findings:
    parsed = analysis.options.model_validate(options)
    analysis.check(parsed)
    outputs = declared_outputs(analysis, parsed)
    with tempfile.TemporaryDirectory() as cache:
        context = AnalysisContext(
            **_study(result), cache=Path(cache), progress=progress_bar, seed=0
        )
        periods = context.layers["period"].values.tolist()
        found = accept_findings(analysis.run(parsed, context), outputs, context.grid, periods)
        for name, layer in found.layers.items():
            if not np.isfinite(layer.load()).any():
                raise InputError(f"its layer {name!r} has no data on the grid. Pass `result`.")
    return found


def _study(result: Result | None) -> dict[str, Any]:
    groups = ("change", "history", "scenarios")
    if result is not None:
        tables = {name: result.table(name) for name in result.manifest["tables"]}
        return {name: getattr(result, name) for name in ("grid", "layers", *groups)} | {
            "tables": tables
        }
    before = _greenness(_GRID)
    after = before.copy()
    after[: _GRID.height // 2, _GRID.width // 2 :] = 0.2
    ndvi = xr.concat([before, after], "period").assign_coords(period=["2020", "2024"])
    layers = xr.Dataset({"ndvi": ndvi, "habitat": (ndvi - 0.2) / 0.7}).chunk()
    return {"grid": _GRID, "layers": layers, "tables": {}} | {name: xr.Dataset() for name in groups}


def _greenness(grid: GeoBox) -> xr.DataArray:
    west_to_east = np.linspace(0.2, 0.9, grid.width, dtype=np.float32)
    return as_layer(np.tile(west_to_east, (grid.height, 1)), grid)


def _run(
    plugin: Plugin, options: Mapping[str, Any], grid: GeoBox, period: Period
) -> list[Evidence]:
    features = xr.Dataset({"ndvi": _greenness(grid)})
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
