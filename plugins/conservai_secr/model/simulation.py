"""Simulated surveys, for planning one and for checking a fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from conservai_geo import InputError
from conservai_geo.plugin.tools import TableSource, checks_arguments
from conservai_secr.choices import DetectFn, Detector, choose
from conservai_secr.data.captures import Captures
from conservai_secr.data.coordinates import Points, in_metres, parse_crs
from conservai_secr.data.mask import buffered
from conservai_secr.data.traps import read_traps, traps_file, warn_of_unused_sheets
from conservai_secr.model.encounters import detect

# An animal centred farther than this many sigmas from every detector is never seen.
REACH = 6
_MOST_PAIRS = 50_000_000


@checks_arguments
def simulate(
    traps: TableSource | ArrayLike,
    detector: Detector,
    *,
    density_km2: float | Callable[[Points, Points], ArrayLike],
    sigma_m: float,
    g0: float | None = None,
    lambda0: float | None = None,
    occasions: int | None = None,
    crs: Any = None,
    seed: int = 0,
) -> Captures:
    """Simulate one session, with activity centres scattered over unbroken habitat.

    Parameters
    ----------
    traps
        A trap file, whose usage applies, or an array of (x, y).
    detector
        ``"proximity"``, ``"count"`` or ``"multi"``.
    density_km2
        Animals per km², or a function of arrays x and y, in metres, that returns it.
    sigma_m
        The scale of movement.
    g0, lambda0
        One of the two: the intercept of the half-normal, or of the hazard half-normal.
    occasions
        Their number, unless the trap file has usage.
    crs
        The coordinate system of `traps`.
    seed
        The same seed gives the same survey.

    Returns
    -------
    Captures

    Raises
    ------
    InputError
        If a parameter is out of range, or the detectors cannot be read.

    Examples
    --------
    >>> grid = [(x, y) for x in range(0, 800, 100) for y in range(0, 800, 100)]
    >>> captures = simulate(grid, "proximity", density_km2=50, sigma_m=60, g0=0.2, occasions=5)
    >>> captures.effort.shape
    (64, 5)
    """
    if (g0 is None) == (lambda0 is None):
        raise InputError("Give one of g0 and lambda0, to say how readily animals are detected.")
    detectfn: DetectFn = "hhn" if g0 is None else "hn"
    intercept = g0 or lambda0 or 0.0
    if not 0 < intercept < (1 if detectfn == "hn" else 1000) or not 0 < sigma_m < math.inf:
        raise InputError("Give a sigma above 0, and a g0 between 0 and 1 or a lambda0 above 0.")
    design = _design(traps, choose(detector, Detector, "The detector"), occasions, crs)
    rng = np.random.default_rng(seed)
    mask = buffered(design.xy, REACH * sigma_m, sigma_m / 4)
    density = np.asarray(density_km2(*mask.xy.T) if callable(density_km2) else density_km2, float)
    expected = np.broadcast_to(density * mask.cell_km2, len(mask.xy))
    if not (expected >= 0).all() or expected.sum() * len(design.xy) > _MOST_PAIRS:
        raise InputError(
            f"The density gives {expected.sum():.3g} animals within reach of the detectors. Give "
            "it in animals per km², as 0 or more, and sigma in metres."
        )
    centres = np.repeat(mask.xy, rng.poisson(expected), axis=0)
    centres += rng.uniform(-0.5, 0.5, centres.shape) * mask.spacing
    return detect(design, [centres], detectfn, intercept, sigma_m, rng)


def _design(traps: Any, detector: Detector, occasions: int | None, crs: Any) -> Captures:
    """Return detectors and their effort, with nothing caught yet."""
    if isinstance(traps, pd.DataFrame) and (traps.shape[1] > 2 or "geometry" in traps):
        traps, crs = traps_file(traps, crs)
    if isinstance(traps, str | PathLike):
        layout = read_traps(Path(traps), 1 if occasions == 1 else None)
        warn_of_unused_sheets(layout.tables)
        name, names, xy, usage = layout.name, layout.detectors, layout.xy, layout.usage
    else:
        xy, usage = np.asarray(traps, float), None
        name, names = "The detectors", [str(k + 1) for k in range(len(xy))]
    if xy.ndim != 2 or xy.shape[1] != 2 or len(xy) < 2 or not np.isfinite(xy).all():
        raise InputError(f"{name}: give two or more detectors, each with an x and a y.")
    if usage is None and (occasions is None or occasions < 1):
        raise InputError("Give the number of occasions, as 1 or more, or a trap file with usage.")
    effort = np.ones((len(xy), occasions or 0)) if usage is None else usage
    if occasions not in (None, effort.shape[1]):
        raise InputError(f"{name} has usage for {effort.shape[1]} occasions. Leave the number out.")
    xy, metric = in_metres(xy, given_crs := parse_crs(crs), name)
    none = np.zeros(0, np.int64)
    return Captures(
        name="The simulated survey",
        detector=detector,
        detectors=np.array(names),
        xy=xy,
        effort=effort,
        session=np.zeros(effort.shape[1], np.int64),
        animals=none.astype(str),
        animal=none,
        occasion=none,
        trap=none,
        died=none.astype(bool),
        crs=metric,
        given_crs=given_crs,
    )
