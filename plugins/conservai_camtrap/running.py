"""From a folder of images to predictions."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from conservai_camtrap.boxes import Boxes
from conservai_camtrap.classifier.model import Classifier
from conservai_camtrap.clips import merge_videos, sample_videos
from conservai_camtrap.corrections import fingerprints
from conservai_camtrap.deployments import place
from conservai_camtrap.formats.camtrap_dp import write_package
from conservai_camtrap.formats.megadetector import write_megadetector
from conservai_camtrap.formats.results import Result
from conservai_camtrap.frames import ingest
from conservai_camtrap.inference.detection import Detection, name_or_folder, short_name
from conservai_camtrap.inference.engine import Engine
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.options import DateOrder
from conservai_camtrap.outputs import claim, staging
from conservai_camtrap.predictions import COLUMNS, predict
from conservai_camtrap.review.applying import correct
from conservai_camtrap.review.keeping import Kept
from conservai_camtrap.review.names import Names
from conservai_camtrap.review.page import PAGE, write_page
from conservai_camtrap.zeroshot.labelling import DEFAULT_BACKBONE, ZeroShot, detector_for
from conservai_camtrap.zeroshot.species_list import SpeciesList
from conservai_geo import InputError, note, warn
from conservai_geo.plugin.tools import TableSource, as_path, checks_arguments
from conservai_geo.surveys import read_deployments
from conservai_geo.tables import write_csv

PREDICTIONS, MEGADETECTOR, PACKAGE = "predictions.csv", "megadetector.json", "camtrap-dp"


@dataclass(frozen=True)
class Labeller:
    """A classifier or a species list, a source of boxes, or both, checked against each other."""

    classifier: Classifier | None
    detection: Detection
    tau: float
    species: SpeciesList | None = None
    backbone: str = DEFAULT_BACKBONE

    @classmethod
    def of(
        cls,
        model: str | Path | None,
        detection: Detection,
        tau: float,
        species: str | Path | None = None,
        taxonomy: str | Path | None = None,
        backbone: str | Path | None = None,
    ) -> Labeller:
        if model is None and detection.name is None:
            raise InputError(
                "Say what should label the images: a model, a detector or results, or a list of "
                "species."
            )
        if model is not None and species is not None:
            raise InputError("Labels come from a model or from a list of species. Give only one.")
        if species is None and (taxonomy or backbone):
            warn("taxonomy and backbone have no effect without a list of species.")
        if not 0 <= tau <= 1:
            raise InputError(f"tau is a probability from 0 to 1, not {tau}.")
        classifier = None if model is None else Classifier.load(Path(model))
        if classifier and classifier.crops and detection.name is None:
            raise InputError(f"{model} was trained on crops. Give a detector, or results, as well.")
        if (file := detection.results) and file.has_labels:
            if classifier or species:
                source = "model" if classifier else "list"
                note(f"{file.path.name} gives only the boxes. The {source} gives the labels.")
            elif file.label_threshold not in (None, tau):
                advice = f"{file.path.name} suggests {file.label_threshold:g}"
                note(f"A label needs tau = {tau:g}. {advice}.")
        if species is None:
            return cls(classifier, detection, tau)
        listed = SpeciesList.read(Path(species), Path(taxonomy) if taxonomy else None)
        return cls(None, detection, tau, listed, name_or_folder(backbone or DEFAULT_BACKBONE))

    def engine(self, device: str, batch_size: int | None) -> Engine:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"The batch size must be 1 or more, not {batch_size}.")
        options: dict[str, object] = {"device": device, "batch_size": batch_size}
        if model := self.classifier:
            options |= {"backbone": model.backbone, "side": model.side, "crops": model.crops}
            options |= {"spotter": tuple(model.head.spotter.tolist()), "skip_empty": True}
        elif self.species:
            options |= {"backbone": self.backbone, "crops": True}
            options |= {"zero_shot": True, "skip_empty": True}
        return Engine(self.detection.recipe(**options))

    def names(self, predictions: pd.DataFrame) -> Names:
        """Return the labels and taxa from which a reviewer chooses."""
        if source := self.classifier or self.species:
            tree = source.tree
            return Names(zip(tree.labels, tree.lineages, strict=True), predictions)
        return Names(self.detection.results.lineages if self.detection.results else (), predictions)

    def label(
        self,
        frames: pd.DataFrame,
        results: list[Result] | None,
        engine: Engine,
        cache: Path,
        scheduler: str | None = None,
    ) -> tuple[pd.DataFrame, list[Boxes | None]]:
        files, (frames, results) = frames, sample_videos(frames, results)
        with closing(Store(cache)) as store:
            namer = ZeroShot.of(self.species, engine, store) if self.species else self.classifier
            seen = observe(frames, engine, store, results, scheduler)
            threshold = self.detection.threshold
            table = predict(frames, seen, namer, results, threshold, self.tau)
        return merge_videos(files, table, seen.boxes)


@checks_arguments
def run(
    images: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    detector: str | Path | None = None,
    results: str | Path | None = None,
    threshold: float | None = None,
    temperature: float | None = None,
    tau: float = 0.8,
    clock: TableSource | None = None,
    station_level: int = 1,
    deployments: TableSource | None = None,
    crs: str | int | None = None,
    utc_offset: float | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    scheduler: str | None = None,
    columns: dict[str, Any] | str | Path | None = None,
    date_order: DateOrder | None = None,
    times: TableSource | None = None,
    corrections: TableSource | None = None,
    species: TableSource | None = None,
    taxonomy: TableSource | None = None,
    backbone: str | Path | None = None,
) -> pd.DataFrame:
    """Label a folder of images and videos, and write the results to `out`.

    Parameters
    ----------
    images, clock, station_level, times
        As for `ingest`.
    out
        The output folder. It also holds the cache from which a second run resumes.
    model
        A folder from `train`.
    detector
        A Hugging Face detector's name or folder, a folder from `train_detector`, or
        ``megadetector:NAME``. Frames in which it finds no animal are not classified.
    results
        A MegaDetector or SpeciesNet result file. It gives boxes, and with no `model`, labels.
    threshold, temperature
        The confidence at which a box counts, after its log odds are divided by the temperature.
        By default the threshold is the detector's usual one, or that which the results state.
    tau
        The probability that an answer needs. Below it, the answer falls back to a higher rank.
    deployments, crs, utc_offset
        A table of deployments, with which Camtrap DP is written too; the CRS of its coordinates
        if they are not degrees; and the hours by which the clocks were ahead of UTC.
    device, batch_size
        "auto", "cpu", "mps", "cuda" or "cuda:N", and the most images to compute at once.
    scheduler
        The address of a dask scheduler whose workers see the same files.
    columns
        The deployments' unusual headers, as for `conservai_geo.read_survey`.
    date_order
        How to read 03/04/2020 in any table, if its dates do not settle it: "dmy" or "mdy".
    corrections
        A table of ``file`` and ``label``, as review.html saves it. `out` keeps the corrections,
        and they hold in later runs too.
    species
        A table of the area's animals, to label with no `model` and no training: ``label``, and
        optionally ``taxon`` and ``common_name``. The default `detector` is then OWL-ViT.
    taxonomy
        With `species`, a table with a column for each rank, as for `train`.
    backbone
        With `species`, the Hugging Face model that compares crops with names, by name or folder.
        By default, SigLIP.

    Returns
    -------
    pandas.DataFrame
        The table of predictions.csv, with a row for each image, or for each species in it.

    Raises
    ------
    InputError
        If an input cannot be used, no image can be read, or a file in `out` would be lost.
    MemoryError
        If even one image does not fit in the device's memory.
    """
    deployments = as_path(deployments, "deployments", table=True)
    corrections = as_path(corrections, "corrections", table=True)
    species = as_path(species, "species", table=True)
    taxonomy = as_path(taxonomy, "taxonomy", table=True)
    detector = detector_for(species, detector, results)
    detection = Detection.of(detector, results, threshold, temperature)
    labeller, folder = Labeller.of(model, detection, tau, species, taxonomy, backbone), Path(out)
    engine = labeller.engine(device, batch_size)
    frames = ingest(
        images, clock=clock, station_level=station_level, date_order=date_order, times=times
    )
    kept = Kept.gather(fingerprints(frames), Path(corrections) if corrections else None, folder)
    placed = None
    if deployments:
        stations = read_deployments(deployments, columns=columns, crs=crs, date_order=date_order)
        placed = place(frames, stations, Path(deployments))
    elif columns or crs or utc_offset is not None:
        warn("columns, crs and utc_offset have no effect without deployments.")
    claim(folder, [PREDICTIONS, MEGADETECTOR, PAGE, *([PACKAGE] if placed else [])])
    predicted, found = labeller.label(
        frames, detection.results_for(frames), engine, folder, scheduler
    )
    threshold = detection.threshold
    table, boxes = correct(predicted, found, kept.current, labeller.names(predicted), threshold)
    kept.write()
    known = labeller.names(pd.concat([predicted, table[table["reviewed"]]]))
    classifier = labeller.backbone if species else model
    names = {"detector": detection.name, "classifier": classifier and short_name(classifier)}
    names = {role: name for role, name in names.items() if name}
    recommended = {"detector_metadata": {"typical_detection_threshold": detection.threshold}}
    with staging(folder) as draft:
        write_csv(table[COLUMNS], draft / PREDICTIONS, float_format="%.4f")
        write_megadetector(
            draft / MEGADETECTOR, table, boxes, names | (recommended if detection.name else {})
        )
        write_page(draft / PAGE, folder, Path(images), predicted, found, kept, known, threshold)
    if placed:
        with staging(folder) as draft:
            write_package(
                draft / PACKAGE, table, placed, " + ".join(map(str, names.values())), utc_offset
            )
    return table[COLUMNS].reset_index(drop=True)
