"""The commands that take a study from its file to a result."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from conservai_geo.errors import InputError

if TYPE_CHECKING:
    from conservai_geo.result import Result

StudyFile = Annotated[Path, typer.Argument(help="The study file.", show_default=False)]
Out = Annotated[Path, typer.Option(help="The folder to write.")]


def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.toml"),
) -> None:
    """Write a commented study file to start from."""
    path = path / "study.toml" if path.is_dir() else path
    if path.exists():
        raise InputError(f"{path} already exists. Give another name: conservai init other.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((Path(__file__).parents[1] / "study" / "template.toml").read_bytes())
    print(f"Wrote {path}. Set its area and periods, then run: conservai check {path}")


def check(study: StudyFile) -> None:
    """List every problem in a study, and estimate what a run will cost."""
    from conservai_geo.study import load_study

    loaded = load_study(study)
    from conservai_geo import running

    print(estimate := running.check(loaded))
    if estimate.warnings:
        print(f"No problems found in {study} that stop a run, but read the warnings above.")
    else:
        print(f"No problems found in {study}.")


def run(
    study: StudyFile,
    out: Out = Path("results"),
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster.")
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(help="Keep finished blocks here, and not in OUT/.cache.")
    ] = None,
) -> None:
    """Turn a study file into layers, a QGIS project and a report."""
    from conservai_geo.study import load_study

    loaded = load_study(study)
    from conservai_geo import running

    _summarise(running.run(loaded, out, scheduler=scheduler, cache=cache))


def demo(out: Out = Path("demo")) -> None:
    """Make up a small synthetic study and run it, offline."""
    from conservai_geo import running
    from conservai_geo.demo import write_demo

    _summarise(running.run(write_demo(out), out))


def publish(
    result: Annotated[Path, typer.Argument(help="The folder of a result.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the copy.", show_default=False)],
    grid: Annotated[
        float | None,
        typer.Option(metavar="DEGREES", help="Coarsen camera data to this grid; 0.01 by default."),
    ] = None,
    sensitive: Annotated[
        list[str] | None, typer.Option(metavar="SPECIES", help="Withhold this one. Repeatable.")
    ] = None,
) -> None:
    """Make a copy of a result that does not give the stations away."""
    from conservai_geo import public_copy

    _summarise(public_copy.publish(result, out, grid=grid, sensitive=sensitive or ()))


def _summarise(result: Result) -> None:
    from conservai_geo.pipeline.products import summary_lines

    print(result.manifest["name"], *summary_lines(result.manifest), sep="\n")
    print(f"Open {result.folder / 'report.html'} in a browser, or study.qgz beside it in QGIS.")
