"""Priorities on Washington's birds and on a large synthetic problem, and a trial of new stations.

Run `python -m benchmarks.planning [washington] [large] [stations]`.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.ndimage import label

from benchmarks.measure import measure, report
from conservai_geo.errors import DataWarning
from conservai_geo.planning import choose_stations, prioritize
from conservai_geo.species import fit_survey
from conservai_geo.species.validation import auc_within_folds
from tests.planning import problems
from tests.species import surveys

STARTS, RANDOM_CHOICES = 20, 3


def washington() -> list[bool]:
    features, cost, locks = problems.washington()
    met = []
    for name, own in ("no locks", {}), ("both locks", locks):
        start = time.process_time()
        bound = problems.linear_bound(features, cost, 0.05, 0.2, **own)
        middle = time.process_time()
        plan = prioritize(features, cost, budget=0.05, target=0.2, **own)
        ours, theirs = time.process_time() - middle, middle - start
        print(f"Washington, {name}: shortfall {plan.shortfall:.4f}, our bound {plan.bound:.5f}")
        print(f"  {ours:.1f} CPU s. The relaxation alone gives {bound:.5f} in {theirs:.1f} CPU s")
        met.append(report("  % above its bound", 100 * (plan.shortfall / bound - 1), at_most=3))
        met.append(report("  time, as a share of its", ours / theirs, at_most=2))
    return met


def large() -> list[bool]:
    met = []
    for arguments in (0.1, 0.3, 1), (0.1, 0.2, 10), (None, 0.3, 1):
        job = f"from benchmarks.planning import large_job; large_job{arguments}"
        cost = measure([sys.executable, "-c", job])
        print("100,172 synthetic units, 50 features; budget, target and compactness", arguments)
        print(f"  {cost.output.strip()}")
        met.append(report("  CPU seconds", cost.cpu_s, at_most=600))
        met.append(report("  peak GB", cost.peak_mb / 1000, at_most=4))
    return met


def large_job(budget: float | None, target: float, compactness: float) -> None:
    plan = prioritize(*problems.synthetic((316, 317), 50), budget, target, compactness=compactness)
    sites = label(plan.selected.to_numpy())[1]
    print(
        f"objective {plan.objective:.5g}, bound {plan.bound:.5g}, gap {plan.gap:.2%}, {sites} sites"
    )


def stations() -> list[bool]:
    """From 30 random sites add 20, and score on a third of the sites that is never offered."""
    for name, load in ("Swiss birds", surveys.swiss_birds), ("Mongón", surveys.mongon):
        tables = load()
        scores = pd.DataFrame([_trial(tables, seed) for seed in range(STARTS)])
        print(f"{name}: the mean of {STARTS} starts, each with {RANDOM_CHOICES} random choices")
        for score in "AUC", "Brier":
            own = {how: scores[how, score] for how in ("start", "random", "ours")}
            gain = own["ours"] - own["random"]
            means = ", ".join(f"{how} {values.mean():.4f}" for how, values in own.items())
            print(f"  {score}: {means}; ours less random {gain.mean():+.4f} ± {gain.sem():.4f} SE")
    return []


def _trial(tables: surveys.Tables, seed: int) -> dict[tuple[str, str], float]:
    rng = np.random.default_rng(seed)
    sites = pd.Index(rng.permutation(tables.counts.index))
    start, offered, test = sites[:30], sites[30 : -len(sites) // 3], sites[-len(sites) // 3 :]
    covariates, xy = tables.covariates.loc[sites], tables.xy.loc[sites]
    seen = tables.counts > 0
    common = seen.columns[seen.sum().between(10, len(sites) - 10)]

    def fit(rows):
        counts = tables.counts.loc[rows]
        return fit_survey(counts.loc[:, counts.any()], covariates, tables.effort, xy)

    def score(model):
        predicted = model.predict(covariates.loc[test], xy).reindex(columns=common, fill_value=0)
        found, one_fold = seen.loc[test, common], np.zeros(len(test), int)
        aucs = [
            auc_within_folds(found[name].to_numpy(), predicted[name].to_numpy(), one_fold)[0]
            for name in common[found.nunique() > 1]
        ]
        return np.mean(aucs), ((predicted - found) ** 2).to_numpy().mean()

    first = fit(start)
    sd = _standard_deviations(first, covariates, xy)
    ours = choose_stations(
        sd, covariates, xy, 20, surveyed=sites.isin(start), allowed=sites.isin(offered)
    )
    random = [rng.choice(offered, 20, replace=False) for _ in range(RANDOM_CHOICES)]
    scores = {
        "start": score(first),
        "ours": score(fit([*start, *ours.index])),
        "random": np.mean([score(fit([*start, *added])) for added in random], axis=0),
    }
    return {
        (how, name): value
        for how, own in scores.items()
        for name, value in zip(("AUC", "Brier"), own, strict=True)
    }


def _standard_deviations(model, covariates: pd.DataFrame, xy: pd.DataFrame) -> pd.DataFrame:
    """The sites are no grid, so this takes what `map_with_uncertainty` computes for each cell."""
    count = len(model.species)
    values = model._with_uncertainty(np.arange(count), covariates, xy.to_numpy(float))
    return pd.DataFrame(values[count:-1].T, covariates.index)


def main() -> int:
    parts = {"washington": washington, "large": large, "stations": stations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    chosen = parser.parse_args().parts or parts
    os.environ["CONSERVAI_PROGRESS"] = "0"
    warnings.simplefilter("ignore", DataWarning)
    met = [figure for part in chosen for figure in parts[part]()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
