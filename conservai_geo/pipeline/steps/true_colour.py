"""The step that stores each period's picture of the land, from its composite's own bands."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Block, Maps, Method, Part, Section, Text
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Copy, Outputs, Run, Step
from conservai_geo.pipeline.steps import features
from conservai_geo.pipeline.steps.features.colours import KEYS
from conservai_geo.pipeline.steps.habitat.report import period_by_period
from conservai_geo.store.declarations import FOLDERS, LayerSpec, Picture
from conservai_geo.store.geotiff import open_layers, write_picture
from conservai_geo.store.manifest import Manifest
from conservai_geo.store.pictures import BANDS, as_bytes, read_reflectance

_NAME = "true_colour"
_TITLE, _UNITS = "True colour", "square root of reflectance"


def outputs(manifest: Manifest) -> Outputs:
    yield LayerSpec(
        _name(manifest),
        _TITLE,
        _UNITS,
        Picture(BANDS),
        missing="No clear view",
        sharing="copy",
        aliases=("true_color", "true colour"),
    )


def _name(manifest: Manifest) -> str:
    """The layer gives up its name to a feature that has it."""
    own = [*manifest["terms"], *manifest.get("covariates", {})]
    return f"{_NAME} (imagery)" if _NAME in map(str.casefold, own) else _NAME


def _path(manifest: Manifest, period: str) -> str:
    return f"{FOLDERS['period']}/{period}/{_name(manifest)}.tif"


def check(plan: Plan) -> bool | None:
    inputs = plan.inputs.get(features.STEP)
    return True if inputs and inputs.has_colour else None


def run(run: Run, _: bool) -> None:
    for period, files in run.found[features.STEP].items():
        colours = open_layers({band: files[key] for band, key in KEYS.items()}, run.area.grid)
        known = run.area.inside & colours.to_dataarray().notnull().all("variable")
        bands, path = colours.where(known).map(as_bytes), _path(run.manifest, period)
        doing, tag = f"{_TITLE} for {period}", run.manifest["weights"]
        write_picture(bands, run.folder / path, run.scratch, tag, doing, run.area.blocks)
        about = {"quantity": _TITLE, "units": _UNITS, "bands": ", ".join(BANDS)}
        run.manifest["layers"][path] = about


def publish(copy: Copy) -> None:
    for period in copy.manifest["periods"]:
        if about := copy.source.manifest["layers"].get(path := _path(copy.manifest, period)):
            (copy.folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(copy.source._existing(path), copy.folder / path)
            copy.manifest["layers"][path] = about


def file_of(draft: Draft, period: str) -> Path | None:
    path = _path(draft.manifest, period)
    return draft.folder / path if path in draft.manifest["layers"] else None


def reflectance(draft: Draft, period: str) -> xr.Dataset | None:
    """Give later steps a period's lazy `red`, `green` and `blue`, in a run or a public copy."""
    path = file_of(draft, period)
    return read_reflectance(path, draft.area.grid) if path else None


def report(atlas: Atlas) -> Iterator[Part]:
    if atlas.picture() is None:
        return
    text = "This is the land in its true colours, from the satellite's cloud-free views."
    blocks: list[Block] = [Text(text), Maps([atlas.picture()], 1)]
    text = "Every picture has the same brightness and contrast, so they can be compared."
    yield Section(
        "land", "The land from above", blocks + period_by_period(atlas, atlas.picture, text)
    )
    yield Method(
        "The median red, green and blue reflectance of each period's clear views. One stretch "
        "serves all three bands and every period.",
        _TITLE,
    )


STEP = Step(outputs, check, run, report=report, publish=publish, position=5)
