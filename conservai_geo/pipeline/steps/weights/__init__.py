"""The step that weighs the terms: as declared, learned here, or learned elsewhere and saved."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from conservai_geo.errors import warn
from conservai_geo.habitat import LearnedWeights, learn_weights, save_weights
from conservai_geo.habitat.index import scores
from conservai_geo.habitat.learning.learn import check_target
from conservai_geo.habitat.uncertainty import opinion_draws
from conservai_geo.pipeline.plan import Plan
from conservai_geo.pipeline.step import Run, Step
from conservai_geo.pipeline.steps import biodiversity
from conservai_geo.pipeline.steps.biodiversity.sources import known_surveys
from conservai_geo.pipeline.steps.weights.report import report
from conservai_geo.store.manifest import Manifest
from conservai_geo.study import sections
from conservai_geo.tables.sites import read_sites

_FILE = "weights.json"


@dataclass(frozen=True)
class Inputs:
    sites: pd.DataFrame | None = None


def check(plan: Plan) -> Inputs:
    learn = plan.study.learn
    if learn is None or learn.saved:
        return Inputs()
    sites = read_sites(learn.sites, learn.column) if learn.sites and learn.column else None
    surveys = known_surveys(plan.inputs.get(biodiversity.STEP, []), plan.periods)
    if sites is not None or surveys:
        own = surveys[_period(plan, learn)] if surveys else []
        gaps = [gap.layer for gap in plan.gaps.get(_period(plan, learn), {}).values()]
        check_target(learn.species or sites, own, plan.area.grid, gaps, learn.buffer)
    return Inputs(sites)


def _period(plan: Plan, learn: sections.Learn) -> str:
    return str(learn.period or plan.periods[-1].name)


def run(run: Run, inputs: Inputs) -> None:
    learn, saved = run.plan.study.learn, run.plan.saved
    if learn is None:
        _declare(run, run.plan.study.weights)
    elif learn.saved and saved:
        warn("The weights were learned elsewhere, and their validation speaks for that place.")
        shutil.copyfile(learn.saved, run.folder / _FILE)
        _apply(run, saved, "learned elsewhere")
    else:
        _learn(run, learn, inputs.sites)


def _declare(run: Run, weights: Mapping[str, float] | None) -> None:
    terms = run.terms
    if weights is None:
        weights = {name: term.weight for name, term in terms.items()}
    whole = sum(weights.get(name, 0) for name in terms)
    _set_weights(run, {name: weight / whole for name, weight in weights.items()})
    covariance = opinion_draws(run.terms).cov()
    run.record(weights="declared, not learned", weight_covariance=covariance.to_dict())


def _learn(run: Run, learn: sections.Learn, sites: pd.DataFrame | None) -> None:
    study, wildlife = run.plan.study, run.found_by(biodiversity.STEP)
    period = _period(run.plan, learn)
    others = {name: term for name, term in run.terms.items() if name != "biodiversity"}
    learned = learn_weights(
        learn.species or sites,
        scores(run.layers[period], others),
        wildlife.evidence[period] if wildlife else [],
        run.area.grid,
        buffer=learn.buffer,
        seed=study.seed,
        biodiversity=wildlife.biodiversity if wildlife else None,
        period=period,
        biodiversity_range=study.ranges.get("biodiversity"),
    )
    scales = {name: (term.low, term.high) for name, term in run.terms.items()}
    save_weights(run.folder / _FILE, learned, scales)
    _apply(run, learned, "learned", period=period)


def _apply(run: Run, learned: LearnedWeights, origin: str, **about: str) -> None:
    _set_weights(run, learned.weights)
    draws = learned.draws.reindex(columns=list(run.terms), fill_value=0.0)
    record = learned.to_dict()
    validation = record.pop("validation")
    run.record(
        weights=origin if validation["has_skill"] else f"{origin}, with no skill shown",
        weight_covariance=draws.cov(ddof=0).to_dict(),
        validation=validation,
        learning=record | about,
    )


def _set_weights(run: Run, weights: Mapping[str, float]) -> None:
    run.set_terms({k: replace(term, weight=weights.get(k, 0.0)) for k, term in run.terms.items()})


def summary(manifest: Manifest) -> Iterator[str]:
    weights = ", ".join(f"{name} {term['weight']:.2f}" for name, term in manifest["terms"].items())
    yield f"Weights ({manifest['weights']}): {weights}"
    for name in manifest["terms_left_out"]:
        yield f"{name.capitalize()} is left out of H, because the study has no [{name}] section"


STEP = Step(
    lambda manifest: (),
    check,
    run,
    report=report,
    summary=summary,
    shared_entries=("weights", "weight_covariance", "validation", "learning"),
    position=80,
)
