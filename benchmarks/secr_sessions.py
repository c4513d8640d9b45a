"""A fit of 15 synthetic sessions by maximum likelihood, with its checks, beside the release's."""

from __future__ import annotations

import sys
import tempfile
from functools import partial
from pathlib import Path

import conservai_secr as secr
import numpy as np

from benchmarks.measure import report
from benchmarks.release import compare

SESSIONS = 15


def write_sessions(folder: Path, step: float) -> None:
    """Write a grid of 100 detectors that moves `step` metres east each session."""
    truth = {"density_km2": 100, "sigma_m": 50, "g0": 0.15, "occasions": 10}
    lines = []
    for session in range(SESSIONS):
        grid = [(x + session * step, y) for x in range(0, 1000, 100) for y in range(0, 1000, 100)]
        own = secr.simulate(grid, "proximity", seed=session, **truth)
        records = zip(own.animal, own.occasion + 1, own.trap, strict=True)
        lines += [f"{session} {animal} {when} {where}\n" for animal, when, where in records]
        traps = (f"{k} {x} {y}\n" for k, (x, y) in enumerate(grid))
        (folder / f"trap{session}.txt").write_text("".join(traps))
    (folder / "capt.txt").write_text("".join(lines))


def fit_sessions(folder: Path) -> np.ndarray:
    traps = [folder / f"trap{session}.txt" for session in range(SESSIONS)]
    captures = secr.read_captures(folder / "capt.txt", traps, "proximity")
    fit = secr.fit(captures, secr.make_mask(captures, buffer=250), method="ml")
    return np.r_[fit.estimates.to_numpy().ravel(), fit.predictive_checks["upper"]]


def main() -> None:
    met = True
    with tempfile.TemporaryDirectory() as name:
        for label, step in {
            "The grid stays": 0,
            "It moves by 30 m a session": 30,
            "By 300 m": 300,
        }.items():
            print(label)
            write_sessions(Path(name), step)
            old, new = compare(partial(fit_sessions, Path(name)))
            np.testing.assert_allclose(new.result[:-5], old.result[:-5], rtol=1e-4)
            report(
                "  largest change in a check's limit", abs(new.result / old.result - 1)[-5:].max()
            )
            met &= report("  times as fast", old.job_s / new.job_s, at_least=3)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
