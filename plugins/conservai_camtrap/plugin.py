"""The entry point: a study's image folders become a survey."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from conservai_camtrap.requirements import INSTALL, REQUIRES
from conservai_geo import InputError
from conservai_geo.plugin import Context, Plugin, SurveyOptions

if TYPE_CHECKING:
    import typer

    from conservai_camtrap.running import Labeller
    from conservai_geo.surveys import Survey


class CamtrapOptions(SurveyOptions):
    images: Path = Field(description="A folder with a subfolder of images for each station")
    deployments: Path = Field(description="A table of stations, positions and dates")
    model: Path | None = Field(None, description="A folder from `conservai camtrap train`")
    results: Path | None = Field(None, description="A MegaDetector or SpeciesNet result file")
    detector: str | None = Field(None, description="A Hugging Face name, or megadetector:NAME")
    detector_folder: Path | None = Field(None, description="A detector on disk")
    threshold: float | None = Field(None, description="The confidence at which a box counts")
    temperature: float | None = Field(None, description="Divides the log odds of boxes")
    tau: float = Field(0.8, description="The probability that a species needs")
    clock: Path | None = Field(None, description="A table of clock checks")
    station_level: int = Field(1, ge=0, description="Which level of folders names the station")
    device: str = Field("auto", description="auto, cpu, mps, cuda or cuda:N")


class CamtrapPlugin(Plugin):
    """Camera-trap images, labelled by your own classifier or by another tool's results."""

    name = "camtrap"
    contract = 1
    options = CamtrapOptions
    requires = REQUIRES
    install = INSTALL

    def __init__(self) -> None:
        self._made: tuple[CamtrapOptions, Survey] | None = None

    def check(self, options: CamtrapOptions) -> None:
        from conservai_camtrap.networks.runtime import choose_device

        options.read_deployments(options.deployments)
        _labeller(options)
        choose_device(options.device)

    def run(self, options: CamtrapOptions, context: Context) -> Survey:
        if self._made is None or self._made[0] != options:
            self._made = options, _survey(options, context.cache)
        return self._made[1]

    def commands(self) -> typer.Typer:
        from conservai_camtrap.cli import app

        return app


def _labeller(options: CamtrapOptions) -> Labeller:
    from conservai_camtrap.inference.detection import Detection
    from conservai_camtrap.running import Labeller

    if options.model is None and options.results is None:
        raise InputError("B needs species. Give a trained `model`, or `results` with labels.")
    if sum(map(bool, (options.detector, options.detector_folder, options.results))) > 1:
        raise InputError("Give only one of `detector`, `detector_folder` and `results`.")
    detector = options.detector or options.detector_folder
    detection = Detection.of(detector, options.results, options.threshold, options.temperature)
    return Labeller.of(options.model, detection, options.tau)


def _survey(options: CamtrapOptions, cache: Path) -> Survey:
    from conservai_camtrap.deployments import place, species_records
    from conservai_camtrap.frames import ingest
    from conservai_geo.surveys import only_wildlife

    labeller = _labeller(options)
    frames = ingest(options.images, clock=options.clock, station_level=options.station_level)
    placed = place(frames, options.read_deployments(options.deployments), options.deployments)
    predictions, _ = labeller.label(frames, labeller.engine(options.device, None), cache)
    placed = placed.with_images(predictions["kind"] != "failed")
    survey = placed.survey(species_records(predictions, options.exclude))
    return only_wildlife(survey, include=options.include)
