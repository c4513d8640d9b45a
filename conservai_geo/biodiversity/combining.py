"""B from every source of a study, and the coarse B of a copy that is safe to share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.arguments import Seed, checks_arguments
from conservai_geo.biodiversity.cells import Cells
from conservai_geo.biodiversity.covariates import Keep
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.kriging import Floats
from conservai_geo.biodiversity.plugin_surfaces import Prepare, raster_surfaces
from conservai_geo.biodiversity.result import Biodiversity, combine
from conservai_geo.biodiversity.stations import (
    COLUMNS,
    SPECIES_LIST,
    SURROUNDINGS_M,
    pool_by_sensor,
    species_seen,
    stations_for_b,
)
from conservai_geo.biodiversity.survey_surfaces import ModelInputs, survey_surfaces
from conservai_geo.errors import InputError
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from conservai_geo.surveys import Survey
from conservai_geo.surveys.names import species_key

Source = Survey | DensitySurfaces | Indicator
Method = Literal["species", "kriging"]

_STORED = [
    *("period", "sensor", "latitude", "longitude", "coordinate_uncertainty", "trap_nights"),
    *("events", "coverage", "pooled_richness", "b_value", "b_variance"),
]


@checks_arguments
def estimate_biodiversity(
    sources: Mapping[str, Sequence[Source]],
    grid: GeoBox,
    features: Mapping[str, xr.Dataset],
    *,
    seed: Seed = 0,
    method: Method = "species",
    covariates: Mapping[str, xr.Dataset] | None = None,
) -> Biodiversity:
    """Map the biodiversity term B in each period.

    The surveys of each sensor are pooled, and their stations' diversity is predicted by species
    models, with a Gaussian process for what those leave. Periods with the very same stations and
    records get one and the same map.

    Parameters
    ----------
    sources
        Each period's surveys, already cut to its dates, and its density surfaces and indicators,
        already on the grid. Every period needs the same kinds.
    grid
        The study grid.
    features
        Each period's layers on the grid, scaled from 0 to 1. There may be none, and they may
        have holes.
    seed
        Fixes how stations are dealt into groups for validation, and the forest.
    method
        ``"kriging"`` leaves the species models out. The Gaussian process then has a mean that is
        linear in up to three `features`. A survey with stations at under 20 places, under 3
        species or no covariate in any period is kriged in all, and the summary says so.
    covariates
        Each period's layers for the species models, in any units. By default, the `features`.

    Returns
    -------
    Biodiversity
        Its lazy layers, its scale, the stations' values and its skill.

    Raises
    ------
    InputError
        If there is no source, the periods' sources differ, or no usable station is on the grid.

    Warns
    -----
    DataWarning
        If stations are left out, or B is flat or has no skill.

    Examples
    --------
    >>> from conservai_geo.grid import as_layer
    >>> grid = GeoBox.from_bbox((0, 0, 200, 100), "EPSG:32633", resolution=100)
    >>> occupancy = as_layer([[0.25, 0.75]], grid)
    >>> source = Indicator(
    ...     values=occupancy, sd=occupancy / 10, quantity="Occupancy", units="share", range=(0, 1)
    ... )
    >>> b = estimate_biodiversity({"2025": [source]}, grid, {})
    >>> b.layers["2025"]["biodiversity"].values.tolist()
    [[0.25, 0.75]]
    """
    if method not in get_args(Method):
        raise InputError(f'B has no method {method!r}. Give "species" or "kriging".')
    covariates = features if covariates is None else covariates
    return map_biodiversity(sources, grid, features, covariates, method, seed, _left_lazy)


def _left_lazy(layers: xr.Dataset, doing: str) -> xr.Dataset:
    return layers


def map_biodiversity(
    sources: Mapping[str, Sequence[Source]],
    grid: GeoBox,
    features: Mapping[str, xr.Dataset],
    covariates: Mapping[str, xr.Dataset],
    method: Method,
    seed: int,
    keep: Keep,
) -> Biodiversity:
    """Do the work of `estimate_biodiversity`, and pass the species models' layers to `keep`."""
    for period, own in sources.items():
        for source in own:
            if not isinstance(source, Source):
                raise InputError(
                    f"A biodiversity source of {period} is a {type(source).__name__}. It must be "
                    "a Survey, DensitySurfaces or an Indicator."
                )
    if not any(sources.values()):
        raise InputError("B needs at least one survey, set of density surfaces or indicator.")
    ground = Ground.of(grid)

    def sample(table: pd.DataFrame, xy: Floats, layers: Sequence[da.Array]) -> Floats:
        uncertainty = table["coordinate_uncertainty"].to_numpy(float)
        return ground.means(layers, xy, np.fmax(uncertainty, SURROUNDINGS_M))

    surveys = {p: [s for s in own if isinstance(s, Survey)] for p, own in sources.items()}
    rasters = {p: [s for s in own if not isinstance(s, Survey)] for p, own in sources.items()}
    stations = stations_for_b(surveys, ground, lists=method == "species")
    mapped = raster_surfaces(rasters, ground.blocked)
    layers = _prepared(features, list(sources), ground.blocked)
    models = None
    if method == "species":
        pooled = {period: pool_by_sensor(own) for period, own in surveys.items()}
        models = ModelInputs(pooled, _prepared(covariates, list(sources), ground.blocked), keep)
    surveyed = survey_surfaces(stations, layers, ground, sample, seed, models)
    species = {name for own in surveys.values() for s in own for name in species_seen(s)}
    for surface in next(iter(mapped.values())):
        species.update(map(species_key, surface.figures.get("species", ())))
    surfaces = {period: surveyed[period] + mapped[period] for period in sources}
    return combine(surfaces, grid, stations, species=frozenset(species))


def coarsen_biodiversity(
    stations: pd.DataFrame,
    surfaces: Mapping[str, Sequence[DensitySurfaces | Indicator]],
    grid: GeoBox,
    features: Mapping[str, xr.Dataset],
    *,
    degrees: float = 0.01,
    seed: int = 0,
) -> Biodiversity:
    """Map B again from values averaged over cells of latitude and longitude.

    The stations in a cell become one at its centre, and features and surfaces take their cell's
    mean. The result depends on which cell each station is in, and on nothing finer. It is always
    kriged: a forest's prediction can mark the very cells whose covariates are a station's.

    Parameters
    ----------
    stations
        `Biodiversity.stations` of the full result, with all its rows. It may have none.
    surfaces
        Each period's density surfaces and indicators on the grid, if there were any.
    grid, features, seed
        As for `estimate_biodiversity`.
    degrees
        The side of a cell. Edges lie at its multiples.

    Returns
    -------
    Biodiversity
        Its ``stations`` are the cells: ``stations`` counts those merged, ``events`` is their sum,
        and ``trap_nights``, ``coverage`` and ``b_value`` are their means.
    """
    missing = [column for column in _STORED if column not in stations]
    if missing and len(stations):
        raise InputError(
            f"The station table lacks the column {', '.join(missing)}. Give the table of a "
            "finished result, with all its columns."
        )
    stations = pd.DataFrame(stations).reindex(columns=[*_STORED, "flags"])
    # This flag is the same at all of a sensor's stations, and so says nothing of their places.
    is_list = stations.pop("flags").astype("string").str.contains(SPECIES_LIST, na=False)
    listed = stations["sensor"][is_list]
    stations = stations.astype({column: COLUMNS[column] for column in _STORED} | {"period": str})
    periods = list(dict.fromkeys([*stations["period"], *surfaces]))
    if stations.empty and not any(surfaces.values()):
        raise InputError("There are no stations and no surfaces from which to coarsen B.")
    cells = Cells.over(Ground.of(grid), degrees)

    def prepare(layer: xr.DataArray) -> da.Array:
        return cells.averaged(cells.ground.blocked(layer))

    merged = cells.merge(stations)
    merged["flags"] = np.where(merged["sensor"].isin(listed), SPECIES_LIST, "")
    if set(merged["sensor"]) != set(stations["sensor"]):
        raise InputError("No station's cell touches the grid. Give the grid of the same result.")
    mapped = raster_surfaces({period: surfaces.get(period, ()) for period in periods}, prepare)
    layers = _prepared(features if len(merged) else {}, periods, prepare)
    kriged = survey_surfaces(merged, layers, cells.ground, cells.sample, seed)
    note = f"B was rebuilt from values averaged over cells of {degrees:g}°."
    if len(merged):
        note += " Each cell with cameras counts as one station, and B is kriged between them."
    both = {period: kriged[period] + mapped[period] for period in periods}
    return combine(both, grid, merged.drop(columns="cell"), [note])


def _prepared(
    features: Mapping[str, xr.Dataset], periods: Sequence[str], prepare: Prepare
) -> dict[str, dict[str, da.Array]]:
    missing = [period for period in periods if period not in features]
    if features and missing:
        raise InputError(
            f"There are features for {', '.join(map(str, features))}, and none for {missing[0]}. "
            "Give them for every period of the sources, under the same names."
        )
    return {
        period: {str(name): prepare(layer) for name, layer in features.get(period, {}).items()}
        for period in periods
    }
