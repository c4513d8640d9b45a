"""Three ways to use the likelihood: its maximum, importance sampling round it, and NUTS."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from scipy.optimize import minimize

from conservai_geo import InputError, progress_bar
from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Likelihood, Prior

CHAINS = 4
_TUNING = 150
_TAILS = 8  # degrees of freedom of the importance proposal
_PILOT = 512


@dataclass(frozen=True)
class Peak:
    """A maximum on the link scale, with the inverse of the curvature there."""

    link: Floats
    covariance: Floats
    reached: bool


@dataclass(frozen=True)
class Draws:
    """Draws by (chain, draw, parameter) on the link scale, and how they came out."""

    links: Floats
    diagnostics: dict[str, float]
    sample_stats: dict[str, Any] = field(default_factory=dict)


def load_arviz() -> ModuleType:
    """Import ArviZ without its daily notice of a coming version."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    return arviz


def find_peak(model: Likelihood, prior: Prior | None, near: Peak | None = None) -> Peak:
    """Maximise the likelihood, or with a prior the posterior. A peak `near` it saves steps."""
    # Per detection, the gradient is about 1, so that the first step is of a sensible length.
    scale = -len(model.captures.animal)

    def loss(link: Floats) -> tuple[float, Floats]:
        value, gradient = model(link, prior)
        return value / scale, gradient / scale

    options: dict[str, Any] = {"gtol": 1e-6}
    if near is not None:
        options["hess_inv0"] = (near.covariance + near.covariance.T) * -scale / 2
    start = model.start() if near is None else near.link
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a failed line search is judged below
        link = minimize(loss, start, jac=True, method="BFGS", options=options).x
    steps = 1e-3 * np.eye(model.size)
    slopes = np.array([model(link - h, prior)[1] - model(link + h, prior)[1] for h in steps])
    curvature = (slopes + slopes.T) / 4e-3
    if not (np.isfinite(curvature).all() and np.linalg.eigvalsh(curvature)[0] > 1e-8):
        raise InputError(
            f"{model.captures.name}: the likelihood has no clear maximum, so the fit did not "
            "converge. There may be too few recaptures, a session without animals, or covariates "
            "that say the same thing. Simplify the model, or use 'nuts' with narrower priors."
        )
    covariance, gradient = np.linalg.inv(curvature).astype(float), model(link, prior)[1]
    return Peak(link, covariance, reached=bool(gradient @ covariance @ gradient < 1e-4))


def sample_normal(peak: Peak, draws: int, seed: int) -> Draws:
    """Draw from the normal approximation, to carry a maximum's uncertainty into maps."""
    rng = np.random.default_rng(seed)
    return Draws(rng.multivariate_normal(peak.link, peak.covariance, (1, draws)), {})


def sample_laplace(model: Likelihood, prior: Prior, peak: Peak, draws: int, seed: int) -> Draws:
    """Correct the Laplace approximation by Pareto-smoothed importance sampling.

    The proposal is Student's t. A pilot moves it from the mode to the posterior's mean and
    covariance, which matters when few recaptures make the posterior skewed.
    """
    rng = np.random.default_rng(seed)
    links, weights, _ = _weigh(model, prior, peak.link, peak.covariance, _PILOT, rng)
    trust = 1 / (1 + 5 * model.size * (weights @ weights))
    mean = trust * (weights @ links) + (1 - trust) * peak.link
    covariance = trust * np.cov(links.T, aweights=weights, ddof=0) + (1 - trust) * peak.covariance
    links, weights, pareto_k = _weigh(model, prior, mean, covariance, draws, rng)
    # Systematic resampling adds little noise, and least to what the draws are sorted by.
    order = np.argsort(links[:, 0])
    chosen = np.searchsorted(weights[order].cumsum(), (np.arange(draws) + rng.random()) / draws)
    chosen = rng.permutation(order[np.minimum(chosen, draws - 1)])
    # Counted on the draws that are kept, so that the loss in resampling is included.
    effective = draws**2 / float((np.bincount(chosen) ** 2).sum())
    return Draws(links[chosen][None], {"pareto_k": pareto_k, "ess": effective})


def _weigh(
    model: Likelihood,
    prior: Prior,
    mean: Floats,
    covariance: Floats,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, float]:
    from scipy.stats import chi2, norm, qmc

    # Evenly spread points give steadier quantiles than random ones.
    uniform = qmc.Halton(model.size + 1, seed=rng).random(draws)
    z = norm.ppf(uniform[:, 1:]) / np.sqrt(chi2.ppf(uniform[:, :1], _TAILS) / _TAILS)
    links = mean + z @ np.linalg.cholesky(covariance).T
    proposal = -(_TAILS + model.size) / 2 * np.log1p((z**2).sum(axis=1) / _TAILS)
    ratios = -proposal
    with progress_bar("Weighing draws", draws) as advance:
        for number, link in enumerate(links):
            ratios[number] += model(link, prior)[0]
            advance(1)
    with np.errstate(all="ignore"):
        smoothed, pareto_k = load_arviz().psislw(np.maximum(ratios - ratios.max(), -700))
    return links, np.exp(smoothed), float(pareto_k)


def sample_nuts(model: Likelihood, prior: Prior, peak: Peak, draws: int, seed: int) -> Draws:
    """Run nutpie's NUTS in coordinates where the Laplace approximation is a unit normal.

    The sampler gets the log density directly: building a graph round it would take longer than
    sampling does.
    """
    arviz = load_arviz()
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    root = np.linalg.cholesky(peak.covariance)

    def log_density(z: Floats) -> tuple[float, Floats]:
        value, gradient = model(peak.link + root @ z, prior)
        return value, gradient @ root

    def expander(*_: int) -> Callable[[Floats], dict[str, Floats]]:
        return lambda z: {"link": peak.link + root @ z}

    compiled = from_pyfunc(
        model.size,
        lambda: log_density,
        expander,
        [np.dtype(float)],
        [(model.size,)],
        ["link"],
        make_initial_point_fn=lambda s: np.random.default_rng(s).uniform(-2, 2, model.size),
    )
    trace = nutpie.sample(
        compiled,
        draws=-(-draws // CHAINS),
        tune=_TUNING,
        chains=CHAINS,
        seed=seed,
        save_warmup=False,
        progress_bar=False,
    )
    # nutpie answers Ctrl-C with the draws so far, which must not pass for a fit.
    links = trace.posterior["link"].to_numpy() if "posterior" in trace else np.empty((0, 0))
    if links.shape[1] * CHAINS < draws or np.isnan(links).any():
        raise KeyboardInterrupt
    kept = ("diverging", "energy", "depth", "n_steps", "step_size", "logp")
    stats = {name: trace.sample_stats[name].to_numpy() for name in kept}
    diagnostics = {
        "r_hat": float(arviz.rhat(trace)["link"].max(skipna=False)),
        "ess": float(arviz.ess(trace)["link"].min(skipna=False)),
        "divergences": int(stats["diverging"].sum()),
    }
    return Draws(links, diagnostics, stats)
