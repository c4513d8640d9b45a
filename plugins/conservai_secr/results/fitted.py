"""What a fit offers."""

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

from conservai_geo.plugin.tools import Displayed, Summary, checks_arguments
from conservai_secr.choices import Method
from conservai_secr.data.writing import check_folder
from conservai_secr.model import inference
from conservai_secr.model.kernel import Floats
from conservai_secr.model.likelihood import Likelihood, Prior
from conservai_secr.results import checks
from conservai_secr.results.comparison import as_record, compare_models, simpler_is_better

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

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


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A fitted model, as `fit` returns it.

    Attributes
    ----------
    method
        ``"nuts"``, ``"laplace"`` or ``"ml"``.
    estimates
        ``estimate``, ``se``, and the 95% limits ``lower`` and ``upper``, for ``density_km2``,
        ``g0`` or ``lambda0``, ``sigma_m``, and any ``density_km2[SESSION]`` and ``effect[NAME]``.
        Effects on detection add rows such as ``effect[sigma~sex=M]`` and ``sigma_m[sex=M]``.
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
    _comparison: pd.DataFrame | None = None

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

    @property
    def model(self) -> str:
        """The formulas that were fitted, such as ``"g0~1 sigma~sex"``."""
        return self._model.name

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The models that were asked for and their simpler forms, by maximum likelihood.

        The best comes first. The columns are ``parameters``, ``log_likelihood``, ``aic``,
        ``delta_aic``, ``weight``, and ``density_km2`` with its ``lower`` and ``upper`` limits.
        """
        return compare_models([self._model]) if self._comparison is None else self._comparison

    @property
    def log_likelihood(self) -> float:
        """The model's greatest log likelihood, whatever the method. NaN if it has none."""
        return float(self.comparison["log_likelihood"][self.model])

    @property
    def aic(self) -> float:
        """Akaike's criterion. Lower is better, among fits to the same captures and mask."""
        return float(self.comparison["aic"][self.model])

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
            *simpler_is_better(self.comparison, self.model),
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

    def plot(self, ax: Axes | None = None, **style: Any) -> Any:
        """Draw the captures, the density maps, the posterior and the predictive checks.

        Parameters
        ----------
        ax, **style
            Axes, or matplotlib's keywords such as ``cmap``. With either, only the map of
            density is drawn.

        Returns
        -------
        matplotlib.figure.Figure
            Or `ax`, if it is given.
        """
        from matplotlib.figure import Figure

        if ax is not None:
            return super().plot(ax, **style)
        if style:
            figure = Figure(style.pop("figsize", None), layout="constrained")
            super().plot(figure.add_subplot(), **style)
            return figure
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

    @checks_arguments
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
            **as_record(self.comparison, self.model),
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
        estimate = self.estimates["estimate"]
        return float(estimate[estimate.index.str.startswith("sigma_m")].max())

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

    def _summary(self) -> Summary:
        facts = {"Method": self.method, "Model": self.model, "Converged": self.converged}
        return f"Density from {self._model.captures.name}", facts, self.estimates

    def _draw(self, ax: Axes, **style: Any) -> None:
        from conservai_secr.results.plots import draw_surface

        title = "Realised density, smoothed" + ("" if self.converged else ": NOT CONVERGED")
        draw_surface(ax, self.surfaces["smoothed"], title, **style)
        ax.set(xlabel="x (km)", ylabel="y (km)")
