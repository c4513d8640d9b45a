"""Learned weights on many seeded synthetic studies: error, coverage and false claims of skill.

Run `python -m benchmarks.learning [--trials N]`. The figures do not depend on the machine.
"""

from __future__ import annotations

import argparse
import os
import sys
from functools import partial

import numpy as np

from benchmarks.measure import report
from tests.habitat.learning import trials


def recovery(count: int) -> list[bool]:
    cases = {
        "200 scored sites": (partial(trials.scores, sites=200, noise=0.05), trials.PLANTED),
        "200 scored sites, with B": (trials.scores_with_b, trials.PLANTED_WITH_B),
    }
    return [
        report(
            f"Largest error of any weight in {count} studies, {label}",
            max(trials.worst_error(trial(seed), planted) for seed in range(count)),
            at_most=0.05,
        )
        for label, (trial, planted) in cases.items()
    ]


def coverage(count: int) -> list[bool]:
    cases = {
        "40 scored sites": (partial(trials.scores, sites=40), count),
        "100 scored sites": (trials.scores, count),
        "100 scored sites, half the noise in patches": (partial(trials.scores, patchy=0.5), count),
        "100 scored sites, two terms correlated by 0.8": (partial(trials.scores, alike=0.6), count),
        "a focal species at 150 stations": (trials.detections, count // 3),
    }
    met = []
    for label, (trial, studies) in cases.items():
        results = [trial(seed) for seed in range(studies)]
        share = np.mean([trials.covered(learned, trials.PLANTED) for learned in results])
        title = f"Coverage of 90% intervals in {studies} studies, {label}"
        met.append(report(title, share, at_least=0.85, at_most=0.95))
        errors = [trials.worst_error(learned, trials.PLANTED) for learned in results]
        report("  median of the largest error", np.median(errors))
        report("  share with skill", np.mean([r.validation["has_skill"] for r in results]))
    return met


def false_skill(count: int) -> list[bool]:
    cases = {
        "pure noise": (trials.pure_noise, count),
        "station noise shared with B": (lambda seed: trials.shared_noise(seed)[0], count // 3),
    }
    return [
        report(
            f"Share of {studies} studies that claim skill, {label}",
            np.mean([trial(seed).validation["has_skill"] for seed in range(studies)]),
            at_most=0.05,
        )
        for label, (trial, studies) in cases.items()
    ]


def random_species(count: int) -> list[bool]:
    tests = [trials.detections(seed, stations=60, slope=0).validation for seed in range(count)]
    claims = np.mean([test["has_skill"] for test in tests])
    auc = np.mean([test["without_effort"]["model"] for test in tests])
    title = f"Share of {count} studies that claim skill, a species seen at random"
    return [
        report(title, claims, at_most=0.05),
        report("  mean AUC without effort", auc, at_least=0.45, at_most=0.55),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=150)
    count = parser.parse_args().trials
    os.environ["CONSERVAI_PROGRESS"] = "0"
    met = [*recovery(count // 6), *coverage(count), *false_skill(count)]
    return int(not all([*met, *random_species(count // 2)]))


if __name__ == "__main__":
    sys.exit(main())
