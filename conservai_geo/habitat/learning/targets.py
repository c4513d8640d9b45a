"""What weights are learned from: scores at sites, or one species' detection at stations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from conservai_geo.biodiversity.combining import Source
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.biodiversity.station_summary import station_table
from conservai_geo.biodiversity.stations import SURROUNDINGS_M, pool_by_sensor, species_seen
from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.plugin.surfaces import DensitySurfaces
from conservai_geo.surveys import Survey, event_counts, find_species, trap_nights
from conservai_geo.surveys.names import species_key
from conservai_geo.surveys.places import station_positions
from conservai_geo.surveys.scientific_names import binomials

_DIVERSITY_WORDS = {"biodiversity", "diversity", "richness", "shannon", "shannon_chao", "simpson"}
_CIRCULAR = (
    "Weights cannot be learned from the diversity that the same cameras measured: B is made of "
    "it, and would only be asked to predict itself. Use independent scores, or a focal species."
)
_LEAST_MATCHED = 8
_SAME_INDEX_CORRELATION = 0.999


def without_species(
    sources: Mapping[str, Sequence[Source]], species: str
) -> dict[str, list[Source]]:
    """Take a focal species out of each period's surveys and density surfaces.

    A species that weights are learned from must leave B, or B would predict it from itself.

    Parameters
    ----------
    sources
        As for `conservai_geo.biodiversity.estimate_biodiversity`.
    species
        Its name in a survey or in the survey's file, in any letter case.

    Returns
    -------
    dict
        The sources without it. One that had no other species is dropped.
    """
    distinct = {id(source): source for own in sources.values() for source in own}
    names = [species, focal_name(distinct.values(), species)]
    reduced = {key: _without(source, names) for key, source in distinct.items()}
    return {
        period: [kept for source in own if (kept := reduced[id(source)]) is not None]
        for period, own in sources.items()
    }


def _without(source: Source, names: Sequence[str]) -> Source | None:
    if isinstance(source, Survey):
        return source.without(names)
    if isinstance(source, DensitySurfaces):
        keys = set(map(species_key, names))
        mapped = [str(name) for name in source.density["species"].to_numpy()]
        species = binomials(mapped, known_latin=False)
        keep = [keys.isdisjoint(map(species_key, (n, species.get(n, n)))) for n in mapped]
        density, sd = source.density.isel(species=keep), source.sd.isel(species=keep)
        return replace(source, density=density, sd=sd) if any(keep) else None
    return source


def focal_name(sources: Iterable[Source], species: str) -> str:
    """Return a species' name as the surveys spell it."""
    surveys = [source for source in sources if isinstance(source, Survey)]
    names = sorted({name for s in surveys for name in s.detections["species"].unique()})
    if name := find_species(species, names):
        return name
    if species.strip().lower() in _DIVERSITY_WORDS:
        raise InputError(_CIRCULAR)
    if not names:
        raise InputError(
            f"Learning weights from {species!r} needs a survey with records in the period. Add "
            'one as a biodiversity source, or set dates = "all" in it.'
        )
    raise InputError(
        f"No survey has a record of {species!r} to learn weights from. {suggest(species, names)}"
    )


def detection_sites(sources: Sequence[Source], species: str) -> pd.DataFrame:
    """Return each working station with its effort, and as its value whether it saw the species."""
    key = species_key(species)
    tables = {}
    for sensor, survey in _surveys(sources).items():
        if key in species_seen(survey):
            counts = event_counts(survey).rename(columns=species_key)
            table = station_positions(survey.deployments).reindex(counts.index)
            tables[sensor] = table.assign(value=counts[key] > 0, trap_nights=trap_nights(survey))
    sensor = max(tables, key=lambda name: tables[name]["value"].sum())
    if len(tables) > 1:
        warn(
            f"Sensors differ in what a night's effort detects, so weights are learned from the "
            f"{sensor} survey alone, which saw {species} at the most stations."
        )
    table = tables[sensor]
    worked = table["trap_nights"] > 0
    if not worked.any():
        raise InputError(
            f"Learning weights from {species} needs trap-nights, and the {sensor} survey has none. "
            'Give its deployments a start and an end, or set effort = "records" in its source to '
            "count from each station's first record to its last."
        )
    if lost := int((table["value"] & ~worked).sum()):
        warn(
            f"{lost} of the stations that saw {species} have no trap-nights, and are left out of "
            "learning the weights. Check their deployments' dates."
        )
    return table[worked].reset_index(drop=True)


def score_sites(target: pd.DataFrame) -> pd.DataFrame:
    """Check a table of scores. Empty cells stay empty."""
    limits = {"latitude": 90, "longitude": 180, "value": np.finfo(float).max}
    missing = [column for column in limits if column not in target]
    if missing:
        raise InputError(
            f"The sites lack the column {', '.join(missing)}. They need latitude, longitude and "
            f"value, and have {', '.join(map(str, target.columns))}."
        )
    if "coordinate_uncertainty" in target:
        limits["coordinate_uncertainty"] = 2e7
    sites = {"coordinate_uncertainty": np.full(len(target), np.nan)}
    for column, limit in limits.items():
        given = target[column].astype(object)
        numbers = pd.to_numeric(given, errors="coerce").astype(float).to_numpy()
        wrong = given.notna().to_numpy() & ~(abs(numbers) <= limit)
        if wrong.any():
            expected = "a number" if column == "value" else f"a number from {-limit} to {limit}"
            raise InputError(
                f"The sites, row {wrong.argmax() + 1}: {column} is '{given.iloc[wrong.argmax()]}'. "
                f"It must be {expected}."
            )
        sites[column] = numbers
    return pd.DataFrame(sites)


def refuse_own_diversity(sites: pd.DataFrame, sources: Sequence[Source], ground: Ground) -> None:
    """Stop if the scores are a survey's own diversity, under any common index or rescaling."""
    xy = ground.locate(sites["latitude"], sites["longitude"])
    for survey in _surveys(sources).values():
        table = station_table(survey)
        counts = event_counts(survey).loc[table["station"]].to_numpy(float)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        table["simpson"] = 1 - (shares**2).sum(axis=1)
        table["capped"] = table["shannon_chao"].clip(upper=np.log(max(counts.shape[1], 1)))
        places = ground.locate(table["latitude"], table["longitude"])
        usable = np.isfinite(places).all(axis=1) & (table["events"] > 0).to_numpy()
        if usable.sum() < _LEAST_MATCHED:
            continue
        distance, nearest = KDTree(places[usable]).query(xy)
        # Where a site has two stations, or none that saw anything, its score may be another's.
        neighbours = KDTree(np.nan_to_num(places, nan=1e12)).query(xy, k=2)[0]
        matched = (distance <= SURROUNDINGS_M) & (neighbours[:, 1] > distance + 1e-3)
        indices = table.loc[usable, ["shannon", "shannon_chao", "capped", "richness", "simpson"]]
        paired = indices.iloc[nearest[matched]].assign(score=sites["value"].to_numpy()[matched])
        both = (paired.round(9).corr(m, _LEAST_MATCHED)["score"] for m in ("pearson", "spearman"))
        if any(
            (correlations.drop("score").abs() >= _SAME_INDEX_CORRELATION).any()
            for correlations in both
        ):
            raise InputError(f"The sites' scores repeat the stations' diversity. {_CIRCULAR}")


def _surveys(sources: Sequence[Source]) -> dict[str, Survey]:
    return pool_by_sensor([source for source in sources if isinstance(source, Survey)])
