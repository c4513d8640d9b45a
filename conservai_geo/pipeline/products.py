"""What people open, from what all the steps declare and report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Caution, Finding, Part
from conservai_geo.export.wording import counted
from conservai_geo.pipeline import steps
from conservai_geo.pipeline.step import Step
from conservai_geo.progress import progress_bar
from conservai_geo.store.declarations import Declarations
from conservai_geo.store.manifest import Manifest, write_manifest
from conservai_geo.store.result import StoredResult


def declare(manifest: Manifest) -> Declarations:
    """Ask every step for its outputs. This also serves a result of format 1, which stored none."""
    return Declarations.of(spec for step in _as_read() for spec in step.outputs(manifest))


def report_parts(atlas: Atlas) -> list[Part]:
    parts = {step: list(step.report(atlas)) for step in _reporting(atlas.manifest)}
    # Cautions go from the evidence to what is built on it, as the steps ran.
    cautions = [part for own in parts.values() for part in own if isinstance(part, Caution)]
    as_read = (part for step in _as_read() for part in parts.get(step, ()))
    others = [part for part in as_read if not isinstance(part, Caution)]
    others.sort(key=lambda part: not (isinstance(part, Finding) and part.leads))
    return [*cautions, *_warnings(atlas.manifest), *others]


def summary_lines(manifest: Manifest) -> list[str]:
    """Return the lines as the steps ran, but first those that lead the report."""
    ordered = sorted(_reporting(manifest), key=lambda x: x.position >= steps.habitat.STEP.position)
    return [line for step in ordered for line in step.summary(manifest)]


def write_products(result: StoredResult) -> None:
    """Add the QGIS project, the overview, the report and then the manifest to a result's folder."""
    # A command that only checks a study should not wait for these to load.
    from matplotlib import style

    from conservai_geo.export.figures import draw_sheet, overview_layers
    from conservai_geo.export.qgis import write_project
    from conservai_geo.export.report.page import write_report

    atlas = Atlas(result)
    with progress_bar("Drawing maps and the report", 3) as advance:
        write_project(atlas)
        advance(1)
        with style.context("default"):
            draw_sheet(atlas, overview_layers(atlas)).savefig(result.folder / "overview.png")
        advance(1)
        write_report(atlas, report_parts(atlas))
        advance(1)
    write_manifest(result.folder, result.manifest)


def _reporting(manifest: Manifest) -> list[Step[Any, Any]]:
    """A public copy says nothing of a step that shares nothing."""
    return [
        step
        for step in steps.STEPS
        if "published" not in manifest
        or step.shared_entries
        or any(spec.sharing != "withhold" for spec in step.outputs(manifest))
    ]


def _warnings(manifest: Manifest) -> Iterator[Caution]:
    if shown := len(manifest["warnings"]):
        yield Caution("See Limits.", f"The run gave {counted(shown, 'warning')}.")
    if "published" in manifest and (withheld := manifest["published"]["warnings_withheld"]):
        yield Caution(
            "They are withheld, since they may name stations. Ask the study's authors.",
            f"The original run gave {counted(withheld, 'warning')}.",
        )


def _as_read() -> list[Step[Any, Any]]:
    return sorted(steps.STEPS, key=lambda step: step.position)
