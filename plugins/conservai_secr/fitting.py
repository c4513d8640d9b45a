"""Fitting a model, and what a fit offers."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conservai_geo import InputError, warn
from conservai_secr.choices import DetectFn, Method, Priors, choose
from conservai_secr.data.captures import Captures, require_recaptures
from conservai_secr.data.mask import Mask
from conservai_secr.data.writing import check_folder
from conservai_secr.model import inference
from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Likelihood, Prior
from conservai_secr.results import checks, estimates

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

FORMAT = 1
_REPLICATES = 400
_MAPPED_DRAWS = 200
_FEW_MOVES = 5
_HIGHEST_G0 = 0.95
_SATURATED = "g0 is close to 1, which it cannot pass. Use detectfn 'hhn', which has no such limit."
_FIXES = {
    "nuts": "Ask for more draws, or set narrower priors.",
    "laplace": "Use the method 'nuts', or ask for more draws.",
    "ml": "Use the method 'nuts', whose priors keep the estimates finite.",
}


def fit(
    captures: Captures,
    mask: Mask,
    *,
    detectfn: DetectFn = "hn",
    method: Method = "nuts",
    priors: Priors | None = None,
    by_session: bool = False,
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
        Give each session its own density. Detection is always shared.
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
    model = Likelihood(captures, mask, detectfn, by_session)
    prior = None if method == "ml" else model.prior(priors or Priors())
    peak = inference.find_peak(model, prior)
    if prior is None:
        drawn = inference.sample_normal(peak, draws, seed)
        table, faults = estimates.from_peak(model, peak), estimates.peak_faults(peak)
    else:
        sample = inference.sample_nuts if method == "nuts" else inference.sample_laplace
        drawn = sample(model, prior, peak, draws, seed)
        table = estimates.from_draws(model, drawn.links)
        faults = estimates.sampling_faults(drawn.diagnostics)
    result = Fit(method, table, model, prior, peak, drawn, faults, seed)
    for problem in result.problems if check else ():
        warn(f"{captures.name}: {problem}")
    return result


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, as `fit` returns it.

    Attributes
    ----------
    method
        ``"nuts"``, ``"laplace"`` or ``"ml"``.
    estimates
        ``estimate``, ``se``, and the 95% limits ``lower`` and ``upper``, for ``density_km2``,
        ``g0`` or ``lambda0``, ``sigma_m``, and any ``density_km2[SESSION]`` and ``effect[NAME]``.
        A posterior's estimate is its median.
    """

    method: Method
    estimates: pd.DataFrame
    _model: Likelihood
    _prior: Prior | None
    _peak: inference.Peak
    _draws: inference.Draws
    _faults: list[str]
    _seed: int

    def __repr__(self) -> str:
        table = self.estimates.to_string(float_format="{:.5g}".format)
        return f"<Fit: {self.method}, {'' if self.converged else 'NOT '}converged>\n{table}"

    @property
    def converged(self) -> bool:
        """Whether the search or the sampler passed every test of convergence."""
        return not self._faults

    @property
    def diagnostics(self) -> dict[str, float]:
        """``ess`` with ``r_hat`` and ``divergences``, or with ``pareto_k``. Empty for "ml"."""
        return dict(self._draws.diagnostics)

    @cached_property
    def mask_checks(self) -> dict[str, float]:
        """``finer_change``, and ``wider_change`` or, for a table of cells, ``edge_detection``."""
        return checks.check_mask(self._model, self._prior, self._peak)

    @cached_property
    def predictive_checks(self) -> pd.DataFrame:
        """Statistics as ``observed``, their 95% range in replicates, and the share ``p`` above."""
        return checks.compare(self._model.captures, self._replicates)

    @cached_property
    def problems(self) -> list[str]:
        """Each check that failed, in sentences that say what to do."""
        saturated = [_SATURATED] if self.estimates["estimate"].get("g0", 0) > _HIGHEST_G0 else []
        if self._faults:
            faults = "; ".join(self._faults)
            return [f"The fit has not converged: {faults}. {_FIXES[self.method]}", *saturated]
        captures = self._model.captures
        visited = np.unique(np.c_[captures.animal, captures.trap], axis=0)
        moves = len(visited) - len(captures.animals)
        few = f"Only {moves} recapture(s) were at a new detector, so the estimates are weak."
        return [
            *saturated,
            *([few] if moves < _FEW_MOVES else []),
            *checks.mask_problems(self.mask_checks, self._model.mask, self._sigma),
            *checks.predictive_problems(self.predictive_checks),
        ]

    @cached_property
    def surfaces(self) -> xr.Dataset:
        """Animals per km² on a raster over the mask. Each layer has its ``_sd`` beside it.

        ``expected`` is the model's mean density. ``realised`` is the density of this population's
        activity centres, seen and unseen. ``smoothed`` is that averaged over a home range.
        """
        from conservai_secr.results.surfaces import density_surfaces

        return density_surfaces(self._model, self._thinned(_MAPPED_DRAWS), self._sigma, self._seed)

    def to_arviz(self) -> Any:
        """Return the draws and the replicate surveys for ArviZ.

        Returns
        -------
        arviz.InferenceData
            For ``"ml"``, the draws are from the normal approximation.
        """
        chains_and_draws = self._draws.links.shape[:2]
        return inference.load_arviz().from_dict(
            posterior={name: own.reshape(chains_and_draws) for name, own in self._values.items()},
            sample_stats=self._draws.sample_stats or None,
            posterior_predictive={k: v.to_numpy()[None] for k, v in self._replicates.items()},
            observed_data=checks.statistics(self._model.captures),
            posterior_attrs={"method": self.method, "format": FORMAT, **self.diagnostics},
        )

    def plot(self) -> Figure:
        """Draw the captures, the density maps, the posterior and the predictive checks.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from conservai_secr.results.plots import draw

        flag = "" if self.converged else ": NOT CONVERGED"
        return draw(
            f"{self._model.captures.name}, fitted by {self.method}{flag}",
            self._model.captures,
            self.surfaces,
            self.estimates,
            self._values,
            self._replicates,
            is_posterior=self.method != "ml",
        )

    def save(self, folder: str | PathLike[str]) -> None:
        """Write ``posterior.nc``, ``density.tif``, ``fit.png`` and, last, ``fit.json``.

        Parameters
        ----------
        folder
            It is made if need be, and files of those names in it are replaced.

        Raises
        ------
        InputError
            If `folder` is a file, or the mask is too wide to map.
        """
        import rioxarray  # noqa: F401  (adds the `rio` accessor)

        from conservai_geo.plugin.tools import atomic_write

        check_folder(folder := Path(folder))
        surfaces = self.surfaces  # A mask too wide to map is refused before any file is replaced.
        record = {
            "format": FORMAT,
            "method": self.method,
            "converged": self.converged,
            "estimates": self.estimates.to_dict("index"),
            "diagnostics": {
                k: v if math.isfinite(v) else None for k, v in self.diagnostics.items()
            },
            "mask_checks": self.mask_checks,
            "predictive_checks": self.predictive_checks.to_dict("index"),
            "problems": self.problems,
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "fit.json").unlink(missing_ok=True)
        self.to_arviz().to_netcdf(str(folder / "posterior.nc"))
        self.plot().savefig(folder / "fit.png", dpi=110)
        surfaces.rio.to_raster(folder / "density.tif")
        with atomic_write(folder / "fit.json") as draft:
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

    @property
    def _sigma(self) -> float:
        return float(self.estimates["estimate"]["sigma_m"])

    @property
    def _values(self) -> dict[str, Floats]:
        return self._model.reported(self._draws.links.reshape(-1, self._model.size))

    @cached_property
    def _replicates(self) -> pd.DataFrame:
        return checks.replicate(self._model, self._thinned(_REPLICATES), self._seed)

    def _thinned(self, count: int) -> Floats:
        """Return draws at even quantiles of density, which steadies the averages over them."""
        links = np.clip(self._draws.links.reshape(-1, self._model.size), -25, 25)
        picks = ((np.arange(count) + 0.5) * len(links) / count).astype(int)
        return links[np.argsort(links[:, 0])[picks]]
