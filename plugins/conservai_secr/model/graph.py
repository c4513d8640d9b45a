"""The model as a PyMC graph, for analysts who want to extend it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from conservai_geo.plugin.tools import checks_arguments
from conservai_secr.choices import DetectFn, Priors, choose
from conservai_secr.data.captures import Captures, require_recaptures
from conservai_secr.data.mask import Mask
from conservai_secr.model.likelihood import Likelihood


@checks_arguments
def pymc_model(
    captures: Captures,
    mask: Mask,
    *,
    detectfn: DetectFn = "hn",
    priors: Priors | None = None,
    by_session: bool = False,
) -> pm.Model:
    """Return the posterior that `fit` samples as a PyMC model, to add other data or samplers.

    Its free variable ``link`` holds log density, logit g0 or log lambda0, log σ and any effects.

    Parameters
    ----------
    captures, mask, detectfn, priors, by_session
        As for `fit`.

    Returns
    -------
    pymc.Model

    Raises
    ------
    InputError
        If no animal was recaptured at a second detector.
    """
    require_recaptures(captures)
    likelihood = Likelihood(captures, mask, choose(detectfn, DetectFn, "detectfn"), by_session)
    prior, levels = likelihood.prior(priors or Priors()), likelihood.levels
    with pm.Model(coords={"parameter": likelihood.link_names()}) as model:
        link = pm.Normal("link", prior.mean, prior.sd, dims="parameter", initval=likelihood.start())
        effects = link[likelihood.habitat]
        habitat = pt.exp(pt.dot(likelihood.design, effects)).mean() if mask.covariates else 1
        inverse = pm.math.sigmoid if likelihood.detectfn == "hn" else pt.exp
        pm.Deterministic("density_km2", pt.exp(link[:levels]).mean() * habitat)
        pm.Deterministic(likelihood.intercept_name, inverse(link[levels]))
        pm.Deterministic("sigma_m", pt.exp(link[levels + 1]))
        pm.Potential("captures", _LogLikelihood(likelihood)(link)[0])  # type: ignore[index]
    return model


class _LogLikelihood(Op):
    """The kernel as one node, which yields its value and its gradient together."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(inputs[0])], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        value, gradient = self.likelihood(inputs[0])
        output_storage[0][0], output_storage[1][0] = np.asarray(value), gradient

    def grad(self, inputs: Any, output_grads: Any) -> list[Any]:
        if "Disconnected" not in str(output_grads[1].type):
            return [grad_not_implemented(self, 0, inputs[0])]
        return [output_grads[0] * self(*inputs)[1]]  # type: ignore[index]
