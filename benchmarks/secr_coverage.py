"""How often 95% intervals hold the truth, over synthetic surveys.

python -m benchmarks.secr_coverage [--surveys 200] [--detection]
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator

import conservai_secr as secr
import numpy as np
import pandas as pd

from benchmarks.measure import report
from tests.secr.cases import PLANTED, planted

GRID = [(x, y) for x in range(0, 700, 100) for y in range(0, 700, 100)]
DENSITY_KM2, SIGMA_M, INTERCEPT = 60.0, 60.0, 0.2
EFFECT = 0.6  # on log density, for one standard deviation of the covariate
MODELS = [(d, f) for d in ("proximity", "count", "multi") for f in ("hn", "hhn")]


def survey(seed: int, density) -> tuple[secr.Captures, secr.Mask, str]:
    """Simulate with each type of detector and detection function in turn."""
    detector, detectfn = MODELS[seed % len(MODELS)]
    truth = {"sigma_m": SIGMA_M, "g0" if detectfn == "hn" else "lambda0": INTERCEPT}
    captures = secr.simulate(GRID, detector, density_km2=density, occasions=5, seed=seed, **truth)
    return captures, secr.make_mask(captures, buffer=260, spacing=50), detectfn


def even_density(surveys: int, method: str) -> Iterator[dict]:
    for seed in range(surveys):
        captures, mask, detectfn = survey(seed, DENSITY_KM2)
        options = {"method": method, "draws": 1200, "seed": seed, "check": False}
        fit = secr.fit(captures, mask, detectfn=detectfn, **options)
        yield {"converged": fit.converged, **fit.estimates.iloc[0]}


def planted_effect(surveys: int) -> Iterator[dict]:
    def habitat(x, y):
        return np.sin(x / 150) + np.cos(y / 200)

    layout = survey(0, DENSITY_KM2)[1]
    spread = habitat(*layout.xy.T).std()
    for seed in range(1000, 1000 + surveys):
        captures, mask, detectfn = survey(
            seed, lambda x, y: DENSITY_KM2 * np.exp(EFFECT * habitat(x, y) / spread)
        )
        mask = mask.with_covariates({"habitat": habitat(*mask.xy.T)})
        fit = secr.fit(captures, mask, detectfn=detectfn, method="laplace", draws=1000, check=False)
        yield {"converged": fit.converged, **fit.estimates.loc["effect[habitat]"]}


def effects_on_detection(surveys: int) -> bool:
    """Plant effects of sex, a quarter of it unknown, and of behaviour."""
    tables = []
    for seed in range(surveys):
        captures = planted(seed, "multi" if seed % 2 else "proximity")
        mask = secr.make_mask(captures, buffer=370, spacing=45)
        options = {"model": ["sigma~sex", "g0~b"], "method": "ml", "check": False}
        tables.append(secr.fit(captures, mask, **options).estimates)
    met = True
    for name, truth in PLANTED.items():
        table = pd.DataFrame([own.loc[name] for own in tables])
        held = coverage(table, truth)
        met &= report(f"{name}: intervals that hold it, %", held, at_least=90, at_most=98)
        report(f"{name}: mean estimate over the truth", table["estimate"].mean() / truth)
    return met


def coverage(table: pd.DataFrame, truth: float) -> float:
    return 100 * float(((table["lower"] <= truth) & (truth <= table["upper"])).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=200)
    parser.add_argument("--detection", action="store_true", help="only effects on detection")
    arguments = parser.parse_args()
    met = effects_on_detection(surveys := arguments.surveys)
    if arguments.detection:
        sys.exit(0 if met else 1)
    table = pd.DataFrame(planted_effect(surveys // 2))
    ratio = table["estimate"].mean() / EFFECT
    met &= report("effect: mean estimate over the truth", ratio, at_least=0.9, at_most=1.1)
    report("effect: intervals that hold it, %", coverage(table, EFFECT))
    report("effect: intervals above 0, %", 100 * (table["lower"] > 0).mean())
    report("effect: fits flagged as not converged", (~table["converged"]).sum())
    for method in ("ml", "laplace", "nuts"):
        table = pd.DataFrame(even_density(surveys, method))
        held = coverage(table, DENSITY_KM2)
        met &= report(f"{method}: intervals that hold density, %", held, at_least=92, at_most=98)
        report(f"{method}: mean estimate over the truth", table["estimate"].mean() / DENSITY_KM2)
        report(f"{method}: fits flagged as not converged", (~table["converged"]).sum())
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
