"""Everything that can be known and checked before the long steps start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo.errors import InputError
from conservai_geo.habitat import LearnedWeights, load_weights
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.area import Area, read_area
from conservai_geo.store.declarations import Declarations, LayerSpec, TableSpec
from conservai_geo.store.manifest import Covariate, Manifest, Record, as_json, empty_entries
from conservai_geo.study import Study
from conservai_geo.study.model import timeline

if TYPE_CHECKING:
    from conservai_geo.pipeline.step import Step


@dataclass(frozen=True)
class Gap:
    """A term that `file` leaves without a value in a share of the area, where `layer` is NaN."""

    file: Path
    share: float
    layer: xr.DataArray


class Plan:
    """A study whose steps have checked their inputs.

    Making one raises a single `InputError` with all that is wrong.
    """

    def __init__(self, study: Study, steps: Sequence[Step[Any, Any]], cache: Path | None) -> None:
        self.study, self.cache, self.periods = study, cache, timeline(study)
        #: Each term's default weight and scale, from the step that computes it.
        self.terms: dict[str, Term] = {}
        #: The features that are no term of H.
        self.covariates: dict[str, Covariate] = {}
        #: What each plugin's analysis declares.
        self.analyses: dict[str, Record] = {}
        #: The gaps that are known before a run, by period and term.
        self.gaps: dict[str, dict[str, Gap]] = {period.name: {} for period in self.periods}
        #: What `check` returned, for each step that the study uses.
        self.inputs: dict[Step[Any, Any], Any] = {}
        self.saved: LearnedWeights | None = None
        self._steps, self._file = steps, f"{study._file.name}, " if study._file else ""
        self._problems: list[str] = []
        with self.checking():
            if study.learn and study.learn.saved:
                self.saved, self.study = _saved_weights(study.learn.saved, study)
        #: The settings as the manifest records them.
        self.settings = self.study.model_dump(by_alias=True, exclude_none=True)
        for step in steps:
            with self.checking():
                if (inputs := step.check(self)) is not None:
                    self.inputs[step] = inputs
        with self.checking():
            self._check_names()
        if self._problems:
            # Those that name a place in the study file come first.
            self._problems.sort(key=lambda problem: not problem.startswith(f"{self._file}["))
            raise InputError("\n".join(dict.fromkeys(self._problems)))

    @cached_property
    def area(self) -> Area:
        return read_area(self.study.area)

    @cached_property
    def padded(self) -> GeoBox:
        """The study's grid, with the margin that later steps need of the features."""
        return self.area.grid.pad(max(step.margin(self) for step in self._steps))

    @property
    def manifest(self) -> Manifest:
        """As much of the manifest as the steps need to declare their outputs."""
        terms = {name: asdict(term) for name, term in self.terms.items()}
        added = {"analyses": self.analyses} if self.analyses else {}
        return empty_entries() | as_json({"terms": terms, "covariates": self.covariates, **added})

    @property
    def declarable(self) -> list[LayerSpec | TableSpec]:
        """What any step may write, whether or not the study uses it."""
        manifest = self.manifest
        return [spec for step in self._steps for spec in step.outputs(manifest)]

    @property
    def outputs(self) -> Declarations:
        manifest = self.manifest
        return Declarations.of(spec for step in self.inputs for spec in step.outputs(manifest))

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Keep an `InputError` in this block for the list of problems, and go on."""
        try:
            yield
        except InputError as error:
            lines = (self._file + x if x.startswith("[") else x for x in str(error).splitlines())
            self._problems.append("\n".join(lines))

    def _check_names(self) -> None:
        files = Counter((spec.scope, spec.name.lower()) for spec in self.outputs.layers)
        taken = {name for (_, name), count in files.items() if count > 1}
        for name in self.study.features:
            if name.lower() in taken:
                raise InputError(
                    f"[features.{name}]: a built-in layer has that name. Try 'own_{name}'."
                )


def _saved_weights(path: Path, study: Study) -> tuple[LearnedWeights, Study]:
    """Return saved weights, and the study on the scales that they were learned with."""
    saved, scales = load_weights(path)
    lacking = [name for name, weight in saved.weights.items() if weight and name not in study.terms]
    if lacking:
        raise InputError(
            f"[learn] saved: {path.name} weighs {', '.join(lacking)}, which the study lacks. "
            "Add the same terms, under the same names."
        )
    for name, ends in study.ranges.items():
        if scales.get(name, ends) != ends:
            raise InputError(
                f"[ranges] {name}: the saved weights hold only for {list(scales[name])}. Remove it."
            )
    return saved, study.model_copy(update={"ranges": study.ranges | scales})
