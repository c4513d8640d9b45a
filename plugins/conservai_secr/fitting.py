"""Fitting a model."""

from __future__ import annotations

from collections.abc import Sequence

from conservai_geo import InputError, note, warn
from conservai_geo.plugin.tools import checks_arguments
from conservai_secr.choices import DetectFn, Method, Priors, choose
from conservai_secr.data.captures import Captures, require_recaptures, sexes_known
from conservai_secr.data.mask import Mask
from conservai_secr.data.records import check_spelling
from conservai_secr.model import formulas, inference
from conservai_secr.model.likelihood import CONSTANT, Likelihood
from conservai_secr.results import estimates
from conservai_secr.results.comparison import compare_models
from conservai_secr.results.fitted import Fit


@checks_arguments
def fit(
    captures: Captures,
    mask: Mask,
    *,
    detectfn: DetectFn = "hn",
    method: Method = "nuts",
    priors: Priors | None = None,
    by_session: bool = False,
    model: str | Sequence[str] = (),
    draws: int = 4000,
    seed: int = 0,
    check: bool = True,
) -> Fit:
    """Estimate density and detection.

    Parameters
    ----------
    captures, mask
        The data, and where animals may live. The mask's covariates enter log density.
    detectfn
        ``"hn"`` for the half-normal, or ``"hhn"`` for the hazard half-normal.
    method
        ``"nuts"``, ``"laplace"`` or ``"ml"``.
    priors
        Replaces the weak default priors. ``"ml"`` has none.
    by_session
        Give each session its own density.
    model
        Effects on detection, such as ``["sigma~sex", "g0~sex+b"]``. The terms are ``sex``,
        ``session``, and for the intercept also ``b``, ``bk`` and the detectors' covariates.
        Several formulas for one parameter are alternatives, and the lowest AIC chooses.
    draws
        The number of posterior draws, over all chains.
    seed
        The same seed gives the same draws.
    check
        Run the checks now, and warn of each of `Fit.problems`.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If no animal was recaptured at a second detector, or the choices contradict each other.

    Examples
    --------
    >>> from conservai_secr import make_mask, simulate
    >>> grid = [(x, y) for x in range(0, 800, 100) for y in range(0, 800, 100)]
    >>> captures = simulate(grid, "proximity", density_km2=50, sigma_m=60, g0=0.2, occasions=5)
    >>> density = fit(captures, make_mask(captures, buffer=300), method="ml").estimates.iloc[0]
    >>> bool(density["lower"] < 50 < density["upper"])
    True
    """
    detectfn, method = choose(detectfn, DetectFn, "detectfn"), choose(method, Method, "The method")
    require_recaptures(captures)
    if draws < 40 or seed < 0:
        raise InputError("Ask for 40 draws or more, and give a seed of 0 or more.")
    if method == "ml" and priors not in (None, Priors()):
        raise InputError("The method 'ml' has no priors. Leave them out, or use 'nuts'.")
    asked = formulas.parse(model, captures.covariates)
    for name, values in captures.covariates.items():
        if values.dtype.kind == "U" and any(name in formula.intercept for formula in asked):
            check_spelling(captures.name, f"classes of {name}", values[values != ""].tolist())
    likelihood, comparison = Likelihood(captures, mask, detectfn, by_session, asked[0]), None
    if asked != [CONSTANT]:
        models = {x: likelihood.on(mask, x) for x in formulas.with_simpler(asked)}
        comparison = compare_models(list(models.values()))
        best_first = list(comparison.index)
        likelihood = min((models[x] for x in asked), key=lambda x: best_first.index(x.name))
    if check:
        _name_unused(captures, asked)
    prior = None if method == "ml" else likelihood.prior(priors or Priors())
    peak = inference.find_peak(likelihood, prior)
    if prior is None:
        drawn = inference.sample_normal(peak, draws, seed)
        table, faults = estimates.from_peak(likelihood, peak), estimates.peak_faults(peak)
    else:
        sample = inference.sample_nuts if method == "nuts" else inference.sample_laplace
        drawn = sample(likelihood, prior, peak, draws, seed)
        table = estimates.from_draws(likelihood, drawn.links)
        faults = estimates.sampling_faults(drawn.diagnostics)
    result = Fit(method, table, likelihood, prior, peak, drawn, faults, seed, comparison)
    for problem in result.problems if check else ():
        warn(f"{captures.name}: {problem}")
    return result


def _name_unused(captures: Captures, asked: list[formulas.Formula]) -> None:
    given = [*(["sex"] if sexes_known(captures) else []), *captures.covariates]
    used = {term for formula in asked for side in formula for term in side}
    if unused := [name for name in given if name not in used]:
        note(
            f"{captures.name}: detection does not depend on {', '.join(unused)}. To test that, "
            f'give a model such as "g0~{unused[0]}".'
        )
