"""`conservai camtrap`: argument parsing and printing, nothing else."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import conservai_camtrap as camtrap

app = typer.Typer(help="From camera-trap images to species and individuals.", no_args_is_help=True)


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


Images = Annotated[Path, Argument(help="A folder with a subfolder for each station.")]
Out = Annotated[Path, Option(help="The folder to write.")]
ImageRoot = Annotated[Path | None, Option(help="Where the files' paths start, if not beside it.")]
Backbone = Annotated[str, Option(help="A Hugging Face model, by name or folder.")]
Taxonomy = Annotated[Path | None, Option(help="A table with a column for each rank.")]
Side = Annotated[int, Option(help="The side of the backbone's input, in pixels.")]
Detector = Annotated[
    str | None,
    Option(help="A Hugging Face name or folder, one from train-detector, or megadetector:NAME."),
]
Results = Annotated[Path | None, Option(help="A MegaDetector or SpeciesNet result file.")]
Cache = Annotated[Path | None, Option(help="A folder that keeps features for later trainings.")]
Clock = Annotated[Path | None, Option(help="A table of folder, camera_time and true_time.")]
Times = Annotated[Path | None, Option(help="A table of file and timestamp, in place of EXIF.")]
Corrections = Annotated[Path | None, Option(help="The reviewed labels, saved by review.html.")]
Level = Annotated[int, Option(help="Which level of folders names the station; 0 for IMAGES.")]
Crs = Annotated[str | None, Option(help="The deployments' CRS, if they are not in degrees.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Scheduler = Annotated[str | None, Option(help="A dask scheduler whose workers see the same files.")]
Seed = Annotated[int, Option(min=0, help="The seed for anything random.")]
Annotations = Annotated[Path, Argument(help="COCO boxes, or MegaDetector results.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="FIELD=HEADER", help="An unusual header of the deployments. Repeat it."),
]
DateOrder = Annotated[
    Order | None, Option(help="How to read 03/04/2020, if the dates do not settle it.")
]
_DINO = "facebook/dinov2-small"


@app.command()
def train(
    labels: Annotated[Path, Argument(help="A table of file and label, and optionally taxon.")],
    out: Out,
    taxonomy: Taxonomy = None,
    images: ImageRoot = None,
    backbone: Backbone = _DINO,
    side: Side = 224,
    detector: Detector = None,
    results: Results = None,
    cache: Cache = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    seed: Seed = 0,
    date_order: DateOrder = None,
    corrections: Corrections = None,
) -> None:
    """Train a species classifier, on whole frames or on a detector's crops."""
    print(camtrap.train(**locals()))


@app.command()
def run(
    images: Images,
    out: Out,
    model: Annotated[Path | None, Option(help="A folder from `train`.")] = None,
    detector: Detector = None,
    results: Results = None,
    threshold: Annotated[float | None, Option(help="The confidence at which a box counts.")] = None,
    temperature: Annotated[float | None, Option(help="From calibrate-detector.")] = None,
    tau: Annotated[float, Option(help="Below this probability, answer a rank higher.")] = 0.8,
    clock: Clock = None,
    station_level: Level = 1,
    deployments: Annotated[Path | None, Option(help="With this table, write Camtrap DP.")] = None,
    crs: Crs = None,
    utc_offset: Annotated[float | None, Option(help="The clocks' hours ahead of UTC.")] = None,
    device: Device = "auto",
    batch_size: Annotated[int | None, Option(help="The most images to compute at once.")] = None,
    scheduler: Scheduler = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    times: Times = None,
    corrections: Corrections = None,
    species: Annotated[Path | None, Option(help="A list of species: needs no training.")] = None,
    taxonomy: Taxonomy = None,
    backbone: Annotated[str | None, Option(help="With --species, a model like SigLIP.")] = None,
) -> None:
    """Label a folder of images and videos. Run it again to resume."""
    table = camtrap.run(**locals() | _headers(columns))
    _print_counts(table["label"].fillna("(failed)"))
    print(f"Wrote {out / 'predictions.csv'}")
    print(f"Review the labels in {out / 'review.html'}")


@app.command()
def evaluate(
    predictions: Annotated[Path, Argument(help="A run's folder, or its predictions.csv.")],
    labels: Annotated[Path, Argument(help="A table of file and true label.")],
) -> None:
    """Report a run's accuracy, calibration and confusions."""
    print(camtrap.evaluate(predictions, labels))


@app.command()
def train_detector(
    annotations: Annotations,
    out: Out,
    images: ImageRoot = None,
    size: Annotated[str, Option(help="d0 to d4.")] = "d4",
    backbone: Annotated[str | None, Option(help="A timm model in place of the size's own.")] = None,
    side: Annotated[int | None, Option(help="The input's side, a multiple of 128 pixels.")] = None,
    pretrained: Annotated[bool, Option(help="Start the backbone from ImageNet weights.")] = True,
    epochs: Annotated[int, Option(help="Passes over the images.")] = 60,
    batch_size: Annotated[int, Option(help="Images a step.")] = 8,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train an EfficientDet with a deformable feature pyramid."""
    print(camtrap.train_detector(**locals()))


@app.command()
def calibrate_detector(
    annotations: Annotations,
    detector: Detector = None,
    results: Results = None,
    images: ImageRoot = None,
    device: Device = "auto",
) -> None:
    """Score a detector against true boxes, and find its --temperature."""
    print(camtrap.calibrate_detector(**locals()))


@app.command()
def train_reid(
    labels: Annotated[Path, Argument(help="A table of file and identity.")],
    out: Out,
    images: ImageRoot = None,
    backbone: Backbone = _DINO,
    side: Side = 224,
    detector: Detector = None,
    results: Results = None,
    cache: Cache = None,
    device: Device = "auto",
    seed: Seed = 0,
    date_order: DateOrder = None,
) -> None:
    """Train a network that tells individuals of one species apart."""
    print(camtrap.train_reid(**locals()))


@app.command()
def identify(
    images: Images,
    out: Out,
    model: Annotated[Path, Option(help="A folder from `train-reid`.")],
    gallery: Annotated[Path | None, Option(help="Known animals: file and identity.")] = None,
    predictions: Annotated[Path | None, Option(help="A run's predictions.csv.")] = None,
    species: Annotated[str | None, Option(help="The label or taxon to take from it.")] = None,
    detector: Detector = None,
    results: Results = None,
    distance: Annotated[float | None, Option(help="The greatest distance of a match.")] = None,
    clock: Clock = None,
    station_level: Level = 1,
    device: Device = "auto",
    scheduler: Scheduler = None,
    date_order: DateOrder = None,
    times: Times = None,
) -> None:
    """Match images to individuals, known or new, and write a sheet for review."""
    table = camtrap.identify(**locals())
    _print_counts(table["status"])
    print(f"Individuals: {table['individual'].nunique():,}. Review them in {out / 'review.html'}")


@app.command()
def histories(
    matches: Annotated[Path, Argument(help="The reviewed matches.csv.")],
    out: Out,
    deployments: Annotated[Path, Option(help="A table of stations, positions and dates.")],
    species: Annotated[str, Option(help="The species' name.")],
    crs: Crs = None,
    columns: Columns = None,
    date_order: DateOrder = None,
) -> None:
    """Write capture histories, as a survey that the secr plugin reads."""
    records = camtrap.capture_histories(**locals() | _headers(columns)).detections
    print(
        f"Wrote {len(records):,} captures of {records['individual'].nunique():,} animals to {out}"
    )


def _headers(pairs: list[str] | None) -> dict[str, Any]:
    fields = (pair.partition("=") for pair in pairs or ())
    return {"columns": {field.strip(): header.split("+") for field, _, header in fields}}


def _print_counts(names: Any) -> None:
    for name, count in names.value_counts().items():
        print(f"{count:>9,}  {name}")
