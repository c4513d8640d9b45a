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


def write_sessions(folder: Path) -> None:
    """One grid of 100 detectors, with 150 animals or so detected in each session."""
    grid = [(x, y) for x in range(0, 1000, 100) for y in range(0, 1000, 100)]
    truth = {"density_km2": 150, "sigma_m": 50, "g0": 0.15, "occasions": 10}
    lines = []
    for session in range(SESSIONS):
        own = secr.simulate(grid, "proximity", seed=session, **truth)
        records = zip(own.animal, own.occasion + 1, own.detectors[own.trap], strict=True)
        lines += [f"{session + 1} {animal} {when} {where}\n" for animal, when, where in records]
    (folder / "capt.txt").write_text("".join(lines))
    (folder / "trap.txt").write_text("".join(f"{k} {x} {y}\n" for k, (x, y) in enumerate(grid, 1)))


def fit_sessions(folder: Path, by_session: bool) -> np.ndarray:
    captures = secr.read_captures(folder / "capt.txt", folder / "trap.txt", "proximity")
    fit = secr.fit(
        captures, secr.make_mask(captures, buffer=250), method="ml", by_session=by_session
    )
    return np.r_[fit.estimates.to_numpy().ravel(), fit.predictive_checks["upper"]]


def main() -> None:
    met = True
    with tempfile.TemporaryDirectory() as name:
        write_sessions(Path(name))
        for label, by_session in {"One density": False, "A density a session": True}.items():
            print(label)
            old, new = compare(partial(fit_sessions, Path(name), by_session))
            np.testing.assert_allclose(new.result[:-5], old.result[:-5], rtol=1e-4)
            report(
                "  largest change in a check's limit", abs(new.result / old.result - 1)[-5:].max()
            )
            met &= report("  times as fast", old.job_s / new.job_s, at_least=3)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
