"""The keys of a study's camtrap source."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from conservai_geo.plugin import SurveyOptions

DateOrder = Literal["dmy", "mdy"]


class CamtrapOptions(SurveyOptions):
    images: Path = Field(description="A folder with a subfolder of images for each station")
    deployments: Path = Field(description="A table of stations, positions and dates")
    model: Path | None = Field(None, description="A folder from `conservai camtrap train`")
    species: Path | None = Field(None, description="A list of species, to label with no training")
    taxonomy: Path | None = Field(None, description="The ranks above the listed species")
    backbone: str | None = Field(None, description="A Hugging Face model of images and text")
    backbone_folder: Path | None = Field(None, description="Such a model on disk")
    results: Path | None = Field(None, description="A MegaDetector or SpeciesNet result file")
    detector: str | None = Field(None, description="A Hugging Face name, or megadetector:NAME")
    detector_folder: Path | None = Field(None, description="A detector on disk")
    threshold: float | None = Field(None, description="The confidence at which a box counts")
    temperature: float | None = Field(None, description="Divides the log odds of boxes")
    tau: float = Field(0.8, description="The probability that a species needs")
    clock: Path | None = Field(None, description="A table of clock checks")
    times: Path | None = Field(None, description="A table of each file's time")
    corrections: Path | None = Field(None, description="The reviewed labels, from review.html")
    station_level: int = Field(1, ge=0, description="Which level of folders names the station")
    device: str = Field("auto", description="auto, cpu, mps, cuda or cuda:N")
