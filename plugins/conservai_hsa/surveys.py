"""Confident predictions and their effort, as one survey for each type of sensor."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conservai_geo import InputError, note, warn
from conservai_geo.surveys import Survey, only_wildlife, pool
from conservai_hsa.model.network import Model
from conservai_hsa.model.prediction import predict
from conservai_hsa.model.profiles import UNKNOWN
from conservai_hsa.model.storage import load_model, model_file, read_header
from conservai_hsa.plan import DateOrder, Modality, species_key
from conservai_hsa.records.observations import Observations, read_observations

# A track follows one animal and surveys no place, so it has no entry.
SENSORS: dict[Modality, str] = {"visual": "camera", "acoustic": "acoustic", "genomic": "edna"}
_MUCH_UNKNOWN = 0.25
_POSITION = ["latitude", "longitude"]
_SAME_PLACE_DEGREES = 0.003


def check_source(
    model: Path, tables: Sequence[Path], date_order: DateOrder | None = None
) -> list[Observations]:
    """Return the tables' rows that belong to stations, or raise for what cannot be used."""
    taught = read_header(model_file(model)).plan.taught
    stationed = [_with_effort(read_observations(path, date_order)) for path in tables]
    for observations in stationed:
        for modality in set(observations.modalities) - set(taught):
            raise InputError(
                f"{observations.path} has {modality} rows, and {model} has no such encoder."
            )
    if not any(len(observations.rows) for observations in stationed):
        raise InputError(
            f"{', '.join(map(str, tables))}: there are only tracks, which make no stations. "
            "B needs images, sound or eDNA."
        )
    return stationed


def predicted_surveys(
    model: Path,
    observations: Sequence[Path],
    min_confidence: float,
    exclude: Sequence[str],
    include: Sequence[str] = (),
    date_order: DateOrder | None = None,
    unknown: bool = True,
) -> list[Survey]:
    tables = check_source(model, observations, date_order)
    loaded = load_model(model, {modality for table in tables for modality in table.modalities})
    known = [f"{species_key(name)} " for name in loaded.plan.species]
    for name in exclude:
        if not any(label.startswith(f"{species_key(name)} ") for label in known):
            warn(f"exclude names {name!r}, which the model does not know.")
    surveys = []
    for modality in loaded.modalities:
        own = [table.where(table.rows["modality"] == modality) for table in tables]
        parts = [
            _survey(loaded, table, min_confidence, unknown) for table in own if len(table.rows)
        ]
        survey = only_wildlife(pool(parts), exclude=exclude, include=include)
        if len(survey.detections):
            surveys.append(survey)
        else:
            warn(f"No {modality} record is surely a wild species, so that sensor stays out of B.")
    if not surveys:
        raise InputError(f"No wild species is predicted with min_confidence = {min_confidence}.")
    return surveys


def _survey(
    model: Model, observations: Observations, min_confidence: float, unknown: bool
) -> Survey:
    rows = observations.rows
    keys = ["station", "start", "end"]
    number = rows.groupby(keys, dropna=False).ngroup().astype(str)
    rows = rows.assign(deployment=rows["station"] + f" ({observations.path.stem} " + number + ")")
    windows = predict(model, observations, unknown).windows
    if (strange := windows["label"] == UNKNOWN).any():
        tell = warn if strange.mean() > _MUCH_UNKNOWN else note
        tell(
            f"{observations.path.name}, {observations.modalities[0]}: {strange.sum():,} of "
            f"{len(windows):,} predictions are {UNKNOWN}, and stay out of B. They may be of "
            "species or places that the model was not taught."
        )
    if observations.modalities[0] != "genomic":
        note(
            "In images and sound, a species that the hsa model was not taught often gets a taught "
            "one's name. Check a sample of its predictions before you rely on B."
        )
    windows = windows[~strange]
    sure = windows[windows["confidence"] >= min_confidence].join(rows[["deployment", "timestamp"]])
    note(
        f"{observations.path.name}, {observations.modalities[0]}: {len(sure):,} of "
        f"{len(windows):,} predictions reach min_confidence = {min_confidence:g}, and are used."
    )
    sure = sure.rename(columns={"label": "species"})
    sure["timestamp"] += pd.to_timedelta(sure["seconds"], unit="s")
    survey = Survey(
        rows[["deployment", *keys, *_POSITION]].drop_duplicates("deployment"),
        sure[["deployment", "species", "timestamp"]],
        SENSORS[observations.modalities[0]],
    )
    sources = (observations.source(*row) for row in rows[["modality", "input"]].dropna().to_numpy())
    media = filter(os.path.isfile, (source for source in sources if isinstance(source, Path)))
    return replace(survey, files=(observations.path, *media))


def _with_effort(observations: Observations) -> Observations:
    """Give each row its station's name, position and dates, which one row may state for all."""
    if tracks := len(observations.of("trajectory")):
        note(
            f"{observations.path.name}: its tracks ({tracks:,}) make no stations, and are not used."
        )
    observations = observations.where(observations.rows["modality"].isin(SENSORS))
    if observations.rows.empty:
        return observations
    rows = _placed(observations)
    by_sensor = [rows["modality"], rows["station"]]
    for column in ("start", "end"):
        rows[column] = rows[column].groupby(by_sensor).ffill().groupby(by_sensor).bfill()
    # A sample of water has a day, if no time. A photograph without one is no event.
    is_sample = rows["modality"] == "genomic"
    rows["timestamp"] = rows["timestamp"].fillna(rows["start"].where(is_sample))
    _refuse(observations, rows["end"] < rows["start"], "the end is before the start")
    undated = rows["timestamp"].isna() & (rows["input"].notna() | rows["start"].isna())
    if undated.all():
        raise InputError(f"{observations.path}: a survey needs a timestamp for each record.")
    observations.leave_out(rows.index[undated], "no timestamp")
    if (rows[["start", "end"]].isna().any(axis="columns") & ~is_sample).any():
        warn(
            f"{observations.path}: some stations have no start or no end. Their effort is taken "
            "from their first record to their last, which understates it."
        )
    times = rows["timestamp"].groupby(by_sensor)
    rows["start"] = rows["start"].fillna(times.transform("min"))
    rows["end"] = rows["end"].fillna(times.transform("max"))
    return Observations(observations.path, rows[~undated])


def _placed(observations: Observations) -> pd.DataFrame:
    rows = observations.rows.copy()
    off_earth = (rows["latitude"].abs() > 90) | (rows["longitude"].abs() > 180)
    _refuse(observations, off_earth, "the position is not in WGS 84 degrees")
    # Numbered, since a name made from the position would give it away in a public copy.
    unnamed = rows[rows["station"].isna()].dropna(subset=_POSITION)
    numbers = unnamed.groupby(_POSITION, sort=False).ngroup() + 1
    names = numbers.map(lambda number: f"{observations.path.stem} {number}")
    rows["station"] = rows["station"].where(rows["station"].notna(), names)
    centres = rows.groupby("station", dropna=False)[_POSITION].transform("median")
    no_place = centres.isna().any(axis="columns") | rows["station"].isna()
    _refuse(observations, no_place, "a survey needs a latitude and a longitude for each station")
    apart = np.abs(rows[_POSITION] - centres).gt(_SAME_PLACE_DEGREES).any(axis="columns")
    _refuse(observations, apart, "its station's other rows are elsewhere. Give each place a name")
    rows[_POSITION] = centres
    return rows


def _refuse(observations: Observations, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        others = f" and {wrong.sum() - 1:,} more" if wrong.sum() > 1 else ""
        raise InputError(f"{observations.path}, row {wrong.idxmax()}{others}: {problem}.")
