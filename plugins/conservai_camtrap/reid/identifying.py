"""From a folder of images to individuals."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conservai_camtrap.boxes import ANIMAL, confident
from conservai_camtrap.formats.results import Result, ResultFile
from conservai_camtrap.frames import ingest, without_videos
from conservai_camtrap.inference.detection import Detection
from conservai_camtrap.inference.engine import Engine
from conservai_camtrap.inference.observing import Observations, observe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.labels import folder_if_in_memory, labelled_frames, name_key
from conservai_camtrap.model_folder import (
    BACKBONE,
    Side,
    Width,
    checked,
    load_weights,
    read_settings,
)
from conservai_camtrap.options import DateOrder
from conservai_camtrap.outputs import claim, staging
from conservai_camtrap.paths import match_files
from conservai_camtrap.reid.matching import Match, match
from conservai_camtrap.reid.network import Embedder
from conservai_camtrap.reid.review import write_review
from conservai_geo import InputError, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.tables import read_table, write_csv

MATCHES, REVIEW = "matches.csv", "review.html"
_ANSWER = ["individual", "status", "nearest", "distance", "second", "second_distance"]


@checks_arguments
def identify(
    images: str | Path,
    out: str | Path,
    *,
    model: str | Path,
    gallery: TableSource | None = None,
    predictions: TableSource | None = None,
    species: str | None = None,
    detector: str | Path | None = None,
    results: str | Path | None = None,
    distance: float | None = None,
    clock: TableSource | None = None,
    station_level: int = 1,
    device: str = "auto",
    scheduler: str | None = None,
    date_order: DateOrder | None = None,
    times: TableSource | None = None,
) -> pd.DataFrame:
    """Name the individual in each trigger sequence, and write matches.csv and review.html.

    Parameters
    ----------
    images, out, detector, results, clock, station_level, device, scheduler, date_order, times
        As for `run`. Without a detector or results, the images must already be crops.
    model
        A folder from `train_reid`.
    gallery
        A table of known animals, with ``file`` and ``identity``. These are cropped too, by the
        detector or by their boxes in the results.
    predictions, species
        A run's predictions.csv and a label or taxon in it, to match only those images.
    distance
        The greatest distance of a match, from 0 to 2, in place of the model's own.

    Returns
    -------
    pandas.DataFrame
        The table of matches.csv.

    Raises
    ------
    InputError
        If an input cannot be used, no animal is found, or a file in `out` would be lost.
    """
    gallery_images = folder_if_in_memory(gallery)
    gallery = as_path(gallery, "gallery", table=True)
    predictions = as_path(predictions, "predictions", table=True)
    detection, folder = Detection.of(detector, results), Path(out)
    with read_settings(Path(model), "reid") as settings:
        embedder = Embedder(checked(settings["width"], Width))
        side = checked(settings["side"], Side)
        threshold = checked(settings["threshold"], float) if distance is None else distance
    if not 0 <= threshold <= 2:
        raise InputError(f"Distances run from 0 to 2, so {threshold} cannot be the greatest.")
    load_weights(Path(model), embedder)
    recipe = detection.recipe(
        backbone=str(Path(model, BACKBONE).absolute()),
        side=side,
        crops=detection.name is not None,
        summary_only=True,
        device=device,
    )
    frames = ingest(
        images, clock=clock, station_level=station_level, date_order=date_order, times=times
    )
    frames = _of_species(
        without_videos(frames, images).reset_index(drop=True), predictions, species
    )
    known = (
        labelled_frames(Path(gallery), gallery_images, "identity", date_order) if gallery else None
    )
    claim(folder, [MATCHES, REVIEW])
    with closing(Store(folder)) as store:
        engine = Engine(replace(recipe, skip_empty=True))
        seen = observe(frames, engine, store, detection.results_for(frames), scheduler)
        if not seen.described.any():
            raise InputError(f"{detection.name} found no animal in these images.")
        photos = _photos(frames, seen, engine, embedder).assign(identity=None)
        if known is not None:
            engine.recipe = recipe
            boxes = _gallery_boxes(known, detection.results)
            listed = _photos(
                known, observe(known, engine, store, boxes, scheduler), engine, embedder
            )
            photos = pd.concat([listed, photos])
    names = photos["identity"].dropna().tolist()
    queries = (
        photos.reset_index(drop=True).iloc[len(names) :].sort_values("timestamp", kind="stable")
    )
    encounters = [rows.index.to_numpy() for _, rows in queries.groupby("sequence", sort=False)]
    matches = list(match(np.stack(photos["embedding"].tolist()), names, encounters, threshold))
    table = frames[["file", "station", "timestamp", "sequence"]].join(_answers(matches, photos))
    table["status"] = (
        table["status"].fillna(pd.Series(seen.failures, dtype=object)).fillna("no animal")
    )
    with staging(folder) as draft:
        write_csv(table, draft / MATCHES, float_format="%.4f")
        write_review(draft / REVIEW, matches, photos, threshold)
    return table


def _gallery_boxes(known: pd.DataFrame, file: ResultFile | None) -> list[Result] | None:
    """Crop the gallery like the new images. A photo that the results lack must be a crop."""
    if file is None:
        return None
    found = [Result(one.boxes if one else None) for one in file.matching(known)]
    if whole := sum(result.boxes is None for result in found):
        name = file.path.name
        warn(f"{name} has no box for {whole:,} gallery photos, so they are taken to be crops.")
    return found if whole < len(found) else None


def _of_species(
    frames: pd.DataFrame, predictions: str | Path | None, species: str | None
) -> pd.DataFrame:
    if predictions is None and species is None:
        return frames
    if predictions is None or species is None:
        raise InputError("To match one species' images, give both --predictions and --species.")
    columns: dict[str, list[str]] = {"file": [], "label": [], "taxon": []}
    table = read_table(
        predictions, columns, required=["file", "label"], verbatim=["file"], note_unused=False
    )
    names = table.filter(["label", "taxon"]).fillna("").map(name_key)
    wanted = (names == name_key(species)).any(axis=1).groupby(table["file"]).any()
    found = match_files(frames["file"], wanted.index.tolist())
    chosen = [position is not None and wanted.iloc[position] for position in found]
    if not any(chosen):
        labels = ", ".join(sorted(set(table["label"].dropna())))
        raise InputError(
            f"{predictions} labels none of these images '{species}'. It has: {labels}."
        )
    return frames[chosen].reset_index(drop=True)


def _photos(
    frames: pd.DataFrame, seen: Observations, engine: Engine, embedder: Embedder
) -> pd.DataFrame:
    positions = np.flatnonzero(seen.described)
    boxes = [seen.boxes[i] for i in positions]
    recipe = replace(engine.recipe, temperature=1.0)
    if crowded := sum(
        b is not None and len(confident(b, recipe.threshold, ANIMAL)) > 1 for b in boxes
    ):
        warn(f"{crowded:,} images show several animals. Only the surest box of each is matched.")
    return (
        frames.iloc[positions]
        .filter(["file", "path", "timestamp", "sequence", "identity"])
        .assign(
            box=pd.Series([recipe.animal(b) for b in boxes], positions, dtype=object),
            embedding=list(embedder.embed(seen.features(positions))),
        )
    )


def _answers(matches: Sequence[Match], photos: pd.DataFrame) -> pd.DataFrame:
    rows: dict[int, dict[str, object]] = {}
    for one in matches:
        nearest = [value for c in one.candidates[:2] for value in (c.individual, c.distance)]
        row = [one.individual, "new individual" if one.new else "matched", *nearest]
        rows |= {i: dict(zip(_ANSWER, row, strict=False)) for i in photos.index[one.photos]}
    return pd.DataFrame.from_dict(rows, "index").reindex(columns=_ANSWER)
