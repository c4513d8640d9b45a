"""A study's image folders as a survey."""

from __future__ import annotations

from pathlib import Path

from conservai_camtrap.corrections import corrections_for, fingerprints
from conservai_camtrap.deployments import place, species_records
from conservai_camtrap.frames import ingest
from conservai_camtrap.inference.detection import Detection
from conservai_camtrap.options import CamtrapOptions
from conservai_camtrap.review.applying import correct
from conservai_camtrap.running import Labeller
from conservai_camtrap.zeroshot.labelling import detector_for
from conservai_geo import InputError
from conservai_geo.surveys import Survey, only_wildlife


class ImageSource:
    """Making one checks every input. Only `survey` decodes images and runs networks."""

    def __init__(self, options: CamtrapOptions) -> None:
        named = options.model or options.species
        if named is None and options.results is None:
            raise InputError(
                "B needs species. Give a list of `species`, a trained `model`, or `results` with "
                "labels."
            )
        if sum(map(bool, (options.detector, options.detector_folder, options.results))) > 1:
            raise InputError("Give only one of `detector`, `detector_folder` and `results`.")
        if options.backbone and options.backbone_folder:
            raise InputError("Give only one of `backbone` and `backbone_folder`.")
        self.options, detector = options, options.detector or options.detector_folder
        detector = detector_for(options.species, detector, options.results)
        detection = Detection.of(detector, options.results, options.threshold, options.temperature)
        unlabelled = detection.results and not detection.results.has_labels
        if named is None and options.corrections is None and unlabelled:
            raise InputError(
                f"B needs species, and {options.results} has none. Add a `model`, or a list of "
                "`species`."
            )
        backbone = options.backbone or options.backbone_folder
        self._labeller = Labeller.of(
            options.model, detection, options.tau, options.species, options.taxonomy, backbone
        )
        self._engine = self._labeller.engine(options.device, None)
        deployments = options.read_deployments(options.deployments)
        self._frames = ingest(
            options.images,
            clock=options.clock,
            station_level=options.station_level,
            date_order=options.date_order,
            times=options.times,
        )
        self._corrections = None
        if options.corrections:
            self._corrections = corrections_for(fingerprints(self._frames), options.corrections)
        self._placed = place(self._frames, deployments, options.deployments)
        self._results = detection.results_for(self._frames)
        self._survey: Survey | None = None

    def survey(self, cache: Path) -> Survey:
        if self._survey is None:
            table, boxes = self._labeller.label(self._frames, self._results, self._engine, cache)
            if self._corrections is not None:
                names, threshold = self._labeller.names(table), self._labeller.detection.threshold
                table, _ = correct(table, boxes, self._corrections, names, threshold)
            placed = self._placed.with_images(table[table["kind"] != "failed"])
            survey = placed.survey(species_records(table, self.options.exclude))
            self._survey = only_wildlife(survey, include=self.options.include)
        return self._survey
