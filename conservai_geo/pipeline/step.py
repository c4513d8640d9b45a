"""What a step is, and what it is given. docs/architecture.md shows how to add one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import xarray as xr

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Part
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.plan import Plan
from conservai_geo.store.declarations import Declarations, LayerSpec, Scope, TableSpec
from conservai_geo.store.geotiff import open_layers
from conservai_geo.store.manifest import Manifest
from conservai_geo.store.result import StoredResult

Inputs = TypeVar("Inputs")
Found = TypeVar("Found")
Outputs = Iterable[LayerSpec | TableSpec]


@dataclass(frozen=True)
class Cost:
    """What a step needs, besides the writing of the layers that it declares."""

    seconds: float = 0
    memory_bytes: float = 0
    disk_bytes: float = 0
    download_bytes: float = 0
    scenes: int = 0


@dataclass(frozen=True, eq=False)
class Step(Generic[Inputs, Found]):
    """One analysis, from its inputs to its part of the report."""

    #: Declares every layer and table that it may write. Before a run, and in one, the manifest
    #: holds only the terms and what the steps have added so far.
    outputs: Callable[[Manifest], Outputs]
    #: Opens and checks its inputs, and returns them. None leaves the step out of this study.
    check: Callable[[Plan], Inputs | None]
    #: Adds its outputs to the run, and returns what later steps need.
    run: Callable[[Run, Inputs], Found]
    cost: Callable[[Plan, Inputs], Cost] = lambda plan, inputs: Cost()
    #: Its findings, cautions, sections, limits and methods, from the stored result alone.
    report: Callable[[Atlas], Iterable[Part]] = lambda atlas: ()
    #: The lines that the command prints.
    summary: Callable[[Manifest], Iterable[str]] = lambda manifest: ()
    #: Builds again, for a public copy, the outputs that it declares as "rebuild".
    publish: Callable[[Copy], None] = lambda copy: None
    #: The entries of the manifest that a public copy takes as they are.
    shared_entries: tuple[str, ...] = ()
    #: Its place in the report and the QGIS project. Habitat is 10, and cloud coverage 90.
    position: int = 50
    #: The cells by which it needs features to reach beyond the study's grid.
    margin: Callable[[Plan], int] = lambda plan: 0


@dataclass(kw_only=True)
class Run(Draft):
    """A study's result in the making."""

    plan: Plan
    cache: Path
    found: dict[Step[Any, Any], Any] = field(default_factory=dict)

    def found_by(self, step: Step[Any, Found]) -> Found | None:
        """Return what an earlier step returned, or None if the study leaves it out."""
        return self.found.get(step)


@dataclass(kw_only=True)
class Copy(Draft):
    """A public copy in the making. It starts with what `source` declares as "copy"."""

    source: StoredResult
    degrees: float
    withheld: list[str]  # species, as the result spells them

    @cached_property
    def source_outputs(self) -> Declarations:
        return self.declare(self.source.manifest)

    def shared_layers(self, scope: Scope, member: str) -> xr.Dataset:
        """Open those of a member's layers that are declared as "copy"."""
        declared, files = self.source_outputs, self.source._files(scope, member)
        shared = [x for x in files if declared.layer(scope, member, x).sharing == "copy"]
        return open_layers({name: files[name] for name in shared}, self.area.grid)
