"""The commands that take a study from its file to a result."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from conservai_geo.cli.as_json import json_answer
from conservai_geo.errors import InputError

if TYPE_CHECKING:
    from conservai_geo.pipeline.cost import Estimate
    from conservai_geo.result import Result

StudyFile = Annotated[Path, typer.Argument(help="The study file.", show_default=False)]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, for a script.")]

_SCHEMA = "study.schema.json"


def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.toml"),
) -> None:
    """Write a commented study file to start from."""
    path = path / "study.toml" if path.is_dir() else path
    if path.exists():
        raise InputError(f"{path} already exists. Give another name: conservai init other.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    template = (Path(__file__).parents[1] / "study" / "template.toml").read_bytes()
    if not (described := path.with_name(_SCHEMA)).exists():
        described.write_text(_schema_text(), "utf-8")
    path.write_bytes(f"#:schema ./{_SCHEMA}\n".encode() + template)
    print(f"Wrote {path}. Set its area and periods, then run: conservai check {path}")


def schema() -> None:
    """Print the JSON Schema of a study file, so that an editor completes it."""
    print(_schema_text())


def check(study: StudyFile, as_json: AsJson = False) -> None:
    """List every problem in a study, and estimate what a run will cost."""
    if as_json:
        with json_answer() as answer:
            answer |= asdict(_check(study))
        return
    print(estimate := _check(study))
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
    as_json: AsJson = False,
) -> None:
    """Turn a study file into layers, a QGIS project and a report."""
    if as_json:
        with json_answer() as answer:
            answer |= _outcome(_run(study, out, scheduler, cache))
    else:
        _summarise(_run(study, out, scheduler, cache))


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


def _schema_text() -> str:
    from conservai_geo.study.schema import study_schema

    return json.dumps(study_schema(), indent=1)


def _check(path: Path) -> Estimate:
    from conservai_geo.study import load_study

    study = load_study(path)  # a mistake in the file is shown before the steps are imported
    from conservai_geo import running

    return running.check(study)


def _run(path: Path, out: Path, scheduler: str | None, cache: Path | None) -> Result:
    from conservai_geo.study import load_study

    study = load_study(path)
    from conservai_geo import running

    return running.run(study, out, scheduler=scheduler, cache=cache)


def _outcome(result: Result) -> dict[str, Any]:
    from conservai_geo.pipeline.products import summary_lines

    manifest = result.manifest
    return {
        "name": manifest["name"],
        "folder": str(result.folder),
        "summary": summary_lines(manifest),
        "warnings": manifest["warnings"],
        "notes": manifest["notes"],
        "files": [*manifest["files"], "manifest.json"],
    }


def _summarise(result: Result) -> None:
    from conservai_geo.pipeline.products import summary_lines

    print(result.manifest["name"], *summary_lines(result.manifest), sep="\n")
    print(f"Open {result.folder / 'report.html'} in a browser, or study.qgz beside it in QGIS.")
