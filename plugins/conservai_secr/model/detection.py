"""How a formula's effects set the intercept and σ for each animal, detector and occasion."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conservai_geo import InputError
from conservai_secr.data.captures import Captures, sexes_known
from conservai_secr.model.formulas import Formula
from conservai_secr.model.kernel import Floats

_MOST_CLASSES = 12


class Effect(NamedTuple):
    """A coefficient. `level` is the class that it sets apart from the first, if it has one."""

    parameter: str
    term: str
    level: str = ""

    @property
    def label(self) -> str:
        return f"{self.term}={self.level}" if self.level else self.term


class Detection:
    """The coefficients of detection: the intercept and log σ, and then the `effects`.

    Sex and session set a *group's* values. Behaviour and the detectors' covariates make the
    intercept vary within a group, and are the first `varying` of the effects.
    """

    def __init__(self, captures: Captures, formula: Formula) -> None:
        used = {*formula.intercept, *formula.sigma}
        self.formula = formula
        self.behaviour = next(iter(used & {"b", "bk"}), "")
        self.by_session = "session" in used
        self.sexes = _two_sexes(captures) if "sex" in used else ("",)
        if self.by_session and len(captures.sessions) < 2:
            raise InputError(f"{captures.name} has one session. Leave session out of the model.")
        #: Each term's classes. The first has no effect of its own.
        self.classes = {"sex": self.sexes, "session": captures.sessions}
        columns: dict[Effect, Floats] = {}
        for name in sorted(used - {"sex", "session", "b", "bk"}):
            self.classes[name], own = _covariate(captures, name)
            columns |= own
        #: As (detector, occasion, effect).
        self.covariates = np.dstack([np.empty((*captures.effort.shape, 0)), *columns.values()])
        self.effects = [*columns]
        if self.behaviour:
            self.effects.append(Effect("intercept", self.behaviour))
        self.varying = len(self.effects)
        for parameter, terms in formula._asdict().items():
            for term in sorted({"sex", "session"}.intersection(terms)):
                self.effects += [Effect(parameter, term, x) for x in self.classes[term][1:]]
        #: By sex and session, the two rows that turn coefficients into the intercept and log σ.
        self.of_group = np.array(
            [[self._rows(x, y) for y in captures.sessions] for x in self.sexes]
        )

    def _rows(self, sex: str, session: str) -> Floats:
        own = ("sex", sex), ("session", session)
        rows = [
            [x.parameter == parameter and (x.term, x.level) in own for x in self.effects]
            for parameter in Formula._fields
        ]
        return np.hstack([np.eye(2), np.reshape(rows, (2, -1))])


def _two_sexes(captures: Captures) -> tuple[str, ...]:
    if len(sexes := tuple(sexes_known(captures))) != 2:
        found = f"has the sexes {', '.join(sexes)}" if sexes else "gives no animal's sex"
        raise InputError(
            f"{captures.name} {found}, and the model needs animals of two. Write F, M or U "
            "(unknown) in a column headed Sex, or in a table given as --sexes."
        )
    return sexes


def _covariate(captures: Captures, name: str) -> tuple[tuple[str, ...], dict[Effect, Floats]]:
    """Return a covariate's classes, and its columns. Numbers are standardised."""
    values, working = captures.covariates[name], captures.effort > 0
    is_numeric = values.dtype.kind == "f"
    if (missing := working & (~np.isfinite(values) if is_numeric else values == "")).any():
        raise InputError(
            f"The covariate {name} has no value for the detector "
            f"{captures.detectors[missing.any(axis=1)][0]}. Fill it in, in the trap file."
        )
    distinct = np.unique(values[working])
    if len(distinct) < 2:
        raise InputError(f"The covariate {name} is the same at every detector. Leave it out.")
    if is_numeric and len(distinct) > 2:
        scores = (values - values[working].mean()) / values[working].std()
        return (), {Effect("intercept", name): np.where(working, scores, 0)}
    if len(distinct) > _MOST_CLASSES:
        raise InputError(
            f"The covariate {name} has {len(distinct)} classes, such as {distinct[-1]!r}. Write "
            f"plain numbers, or at most {_MOST_CLASSES} classes."
        )
    labels = tuple(f"{value:g}" if is_numeric else str(value) for value in distinct)
    effects = (Effect("intercept", name, label) for label in labels[1:])
    return labels, {x: 1.0 * (values == v) for x, v in zip(effects, distinct[1:], strict=True)}
