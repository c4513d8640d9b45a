"""The kernel against the likelihood as it is written in a textbook."""

from dataclasses import replace

import conservai_secr as secr
import numpy as np
import pytest
from conservai_secr.data.captures import animal_session
from conservai_secr.model.encounters import detect
from conservai_secr.model.likelihood import Likelihood
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp, softmax, xlogy
from scipy.stats import zscore

from tests.secr.cases import simulated, small_mask


def obvious(captures, mask, detectfn, link):
    """Return the log likelihood with a density for each session, and each animal's centre."""
    levels, (intercept, log_sigma, effect) = link[:-3], link[-3:]
    shape = np.exp(-cdist(mask.xy, captures.xy, "sqeuclidean") / (2 * np.exp(2 * log_sigma)))
    hazard = -np.log1p(-expit(intercept) * shape) if detectfn == "hn" else np.exp(intercept) * shape
    rates = np.maximum(hazard, 1e-300)[:, :, None] * captures.effort
    abundance = np.exp(levels[:, None] + effect * zscore(mask.covariates["east"])) * mask.cell_km2
    total, centres = 0.0, []
    for session, expected in enumerate(abundance):
        total -= expected @ -np.expm1(-rates[:, :, captures.session == session].sum(axis=(1, 2)))
    for animal, session in enumerate(animal_session(captures)):
        own, counts = captures.animal == animal, np.zeros(captures.effort.shape)
        np.add.at(counts, (captures.trap[own], captures.occasion[own]), 1)
        alive = captures.session == session
        for occasion in captures.occasion[own & captures.died]:
            alive[occasion + 1 :] = False
        y, h = counts[:, alive], rates[:, :, alive]
        if captures.detector == "count":
            terms = (xlogy(y, h) - h).sum(axis=(1, 2))
        elif captures.detector == "proximity":
            terms = (xlogy(y, -np.expm1(-h)) - (1 - y) * h).sum(axis=(1, 2))
        else:
            any_trap = h.sum(axis=1, keepdims=True)
            terms = xlogy(y, -np.expm1(-any_trap) * h / any_trap).sum(axis=(1, 2))
            terms -= any_trap[:, 0] @ (1 - y.sum(axis=0))
        centres.append(terms + np.log(abundance[session]))
        total += logsumexp(centres[-1])
    return total, softmax(centres, axis=1)


def awkward_study(detector):
    """Two sessions, uneven effort, idle detectors, a death and a covariate."""
    rng = np.random.default_rng(1)
    effort = rng.choice([0, 0.5, 1, 1, 3], (36, 7))
    sessions = {"sessions": ("a", "b"), "session": np.array([0, 0, 0, 1, 1, 1, 1])}
    design = replace(simulated(detector), effort=effort, **sessions)
    captures = detect(design, list(rng.uniform(-100, 600, (2, 15, 2))), "hn", 0.3, 60, rng)
    last = np.array([captures.occasion[captures.animal == i].max() for i in captures.animal])
    first_to_end = captures.animal[last.argmin()]
    captures = replace(
        captures, died=(captures.animal == first_to_end) & (captures.occasion == last)
    )
    mask = small_mask(captures)
    return captures, mask.with_covariates({"east": mask.xy[:, 0]})


@pytest.mark.parametrize("detectfn", ["hn", "hhn"])
@pytest.mark.parametrize("detector", ["proximity", "count", "multi"])
def test_kernel_equals_the_obvious_likelihood(detector, detectfn):
    captures, mask = awkward_study(detector)
    model = Likelihood(captures, mask, detectfn, by_session=True)
    faint, usual, intense = np.array(
        [[5, 4, -6, 5.5, -1], [3.5, 3, -1, 4.1, 0.3], [2, 3, 2.5, 3.7, 1.5]]
    )
    constant = obvious(captures, mask, detectfn, usual)[0] - model(usual)[0]
    for link in (faint, usual, intense):
        value, centres = obvious(captures, mask, detectfn, link)
        assert model(link)[0] + constant == pytest.approx(value, abs=1e-3)
        np.testing.assert_allclose(model.centres(link)[1], centres, atol=1e-4)
        slopes = [approx_fprime(link, lambda at: model(at)[0], h) for h in (1e-5, -1e-5)]
        np.testing.assert_allclose(model(link)[1], np.mean(slopes, axis=0), rtol=1e-4, atol=1e-3)


def test_hundreds_of_detections_of_an_animal_do_not_underflow():
    captures = simulated("count", g0=None, lambda0=60, density_km2=15)
    assert np.bincount(captures.animal).max() > 600
    mask = secr.make_mask(captures, buffer=300, spacing=8)
    estimate = secr.fit(captures, mask, detectfn="hhn", method="ml", check=False).estimates
    assert estimate["estimate"]["sigma_m"] == pytest.approx(60, rel=0.05)


def test_pymc_model_has_the_same_posterior():
    captures, mask = awkward_study("proximity")
    likelihood = Likelihood(captures, mask, "hn")
    prior, model = likelihood.prior(secr.Priors()), secr.pymc_model(captures, mask)
    outputs = [model.logp(), model.dlogp(), *model.replace_rvs_by_values([model["density_km2"]])]
    function = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    links = np.array([[3.5, -1, 4.1, 0.3], [3, -2, 4.4, -0.2]])
    (first, slope, density), (second, *_) = (function({"link": link}) for link in links)
    ours = [likelihood(link, prior) for link in links]
    assert first - second == pytest.approx(ours[0][0] - ours[1][0])
    np.testing.assert_allclose(slope, ours[0][1])
    assert density == pytest.approx(likelihood.reported(links)["density_km2"][0])
