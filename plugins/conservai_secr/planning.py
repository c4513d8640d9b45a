"""What a planned survey would yield, from many simulated ones."""

from __future__ import annotations

import math
from collections.abc import Callable

import pandas as pd

from conservai_geo import InputError, progress_bar
from conservai_secr.choices import DetectFn
from conservai_secr.data.captures import Captures, require_recaptures
from conservai_secr.data.mask import buffered
from conservai_secr.fitting import fit


def rehearse(
    survey: Callable[[int], Captures], replicates: int, sigma_m: float, detectfn: DetectFn
) -> pd.DataFrame:
    """Fit each replicate by maximum likelihood. One that cannot be fitted has no estimates."""
    rows = []
    with progress_bar("Simulating surveys", replicates) as advance:
        for replicate in range(replicates):
            captures = survey(replicate)
            animals = len(captures.animals)
            row = {"animals": animals, "recaptures": len(captures.animal) - animals}
            rows.append(row | _density(captures, sigma_m, detectfn))
            advance(1)
    return pd.DataFrame(rows)


def _density(captures: Captures, sigma_m: float, detectfn: DetectFn) -> dict[str, float]:
    failed = dict.fromkeys(["estimate", "se", "lower", "upper"], math.nan)
    try:
        require_recaptures(captures)
        mask = buffered(captures.xy, 5 * sigma_m, sigma_m / 2.5)
        result = fit(captures, mask, detectfn=detectfn, method="ml", check=False)
    except InputError:
        return failed
    return result.estimates.loc["density_km2"].to_dict() if result.converged else failed


def summarise(table: pd.DataFrame, density_km2: float) -> dict[str, float | None]:
    """Reduce `rehearse`'s table to a few figures. Those of density are None if nothing fitted."""
    fitted = table.dropna()
    figures = {
        "animals": table["animals"].mean(),
        "recaptures": table["recaptures"].mean(),
        "relative_se": (fitted["se"] / fitted["estimate"]).median(),
        "relative_bias": (fitted["estimate"] / density_km2 - 1).median(),
        "coverage": ((fitted["lower"] <= density_km2) & (density_km2 <= fitted["upper"])).mean(),
    }
    known = {
        name: float(value) if math.isfinite(value) else None for name, value in figures.items()
    }
    return {"replicates": len(table), "fitted": len(fitted), **known}
