"""The table of estimates, and the verdict on whether a fit converged."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from conservai_secr.model.inference import Peak
from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Z95, Likelihood

_COLUMNS = ["estimate", "se", "lower", "upper"]
_LEAST_ESS = 400


def from_draws(model: Likelihood, links: Floats) -> pd.DataFrame:
    """Return posterior medians, standard deviations and central 95% intervals."""
    rows = {
        name: [np.median(values), values.std(), *np.quantile(values, [0.025, 0.975])]
        for name, values in model.reported(links.reshape(-1, model.size)).items()
    }
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS)


def from_peak(model: Likelihood, peak: Peak) -> pd.DataFrame:
    """Return maximum-likelihood estimates, with Wald intervals on each link scale."""
    step = 1e-6
    rows = {}
    for name, values in model.reported(
        peak.link + step * np.eye(model.size + 1, model.size, -1)
    ).items():
        effect = name.startswith("effect[")
        is_share = name.partition("[")[0] in ("g0", "share")
        linked = values if effect else logit(values) if is_share else np.log(values)
        slope = (linked[1:] - linked[0]) / step
        sd, estimate = float(slope @ peak.covariance @ slope) ** 0.5, values[0]
        limits = linked[0] + np.array([-Z95, Z95]) * sd
        if effect:
            rows[name] = [estimate, sd, *limits]
        elif is_share:
            rows[name] = [estimate, sd * estimate * (1 - estimate), *expit(limits)]
        else:
            se = estimate * np.expm1(min(sd**2, 600)) ** 0.5
            rows[name] = [estimate, se, *np.exp(np.minimum(limits, 300))]
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS)


def peak_faults(peak: Peak) -> list[str]:
    """Say why a maximum cannot be trusted, if it cannot."""
    if not peak.reached:
        return ["the search stopped short of the maximum"]
    if peak.covariance.diagonal().max() > 5**2:
        return ["the likelihood is nearly flat, or highest at a parameter's limit"]
    return []


def sampling_faults(diagnostics: dict[str, float]) -> list[str]:
    """Say why draws cannot be trusted, if they cannot. A diagnostic that is NaN fails."""
    faults = []
    if not (r_hat := diagnostics.get("r_hat", 1)) < 1.01:
        faults.append(f"R-hat is {r_hat:.3f}, not under 1.01")
    if not (k := diagnostics.get("pareto_k", 0)) < 0.7:
        faults.append(f"Pareto k is {k:.2f}, not under 0.7")
    if not diagnostics["ess"] >= _LEAST_ESS:
        faults.append(f"there are {diagnostics['ess']:.0f} effective samples, not {_LEAST_ESS}")
    if diagnostics.get("divergences"):
        faults.append(f"{diagnostics['divergences']} transition(s) diverged")
    return faults
