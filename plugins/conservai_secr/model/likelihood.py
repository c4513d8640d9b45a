"""The one likelihood that all methods share, and the priors on its link scale."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from conservai_secr.choices import DetectFn, Priors
from conservai_secr.data.captures import Captures, animal_effort, animal_session, scatter
from conservai_secr.data.coordinates import typical_spacing
from conservai_secr.data.mask import Mask
from conservai_secr.model.kernel import Floats, integrate
from conservai_secr.model.layout import arrange, tile_cells

Z95 = 1.959963984540054
_NO_CELLS = np.empty((0, 0, 0))
# No log parameter of a real study comes near this, and beyond it the kernel could overflow.
_WILD = 30.0


@dataclass(frozen=True)
class Prior:
    """Independent normal priors on the link scale."""

    mean: Floats
    sd: Floats


class Likelihood:
    """The log likelihood, but for a constant, of a Poisson number of animals on a mask.

    Its argument holds log density per km² (one, or one a session), the intercept (logit g0 or
    log lambda0), log σ in metres, and the effect of each standardised covariate.
    """

    def __init__(
        self, captures: Captures, mask: Mask, detectfn: DetectFn, by_session: bool = False
    ) -> None:
        self.captures, self.mask, self.detectfn = captures, mask, detectfn
        self.by_session = by_session and len(captures.sessions) > 1
        self.intercept_name = "g0" if detectfn == "hn" else "lambda0"
        sessions = len(captures.sessions)
        self.levels = sessions if self.by_session else 1
        self.size = self.levels + 2 + len(mask.covariates)
        self._level_of = np.eye(sessions) if self.by_session else np.ones((sessions, 1))
        self._animals = np.bincount(animal_session(captures), minlength=sessions) @ self._level_of
        self._scatter = scatter(captures)
        values = np.array(list(mask.covariates.values())).reshape(-1, len(mask.xy)).T
        self.design = (values - values.mean(axis=0)) / values.std(axis=0)  # (cell, covariate)
        self._tiles = tile_cells(mask.xy)
        self._layout = arrange(captures, mask.xy, self.design, self._tiles)
        self._padding = np.zeros(self._tiles.shape)
        self._padding.ravel()[len(mask.xy) :] = -1e4
        self._tiled_design = self.design[self._tiles]

    def __call__(self, link: Floats, prior: Prior | None = None) -> tuple[float, Floats]:
        """Return the log likelihood, or with a prior the log posterior, and its gradient."""
        if not abs(link).max() < _WILD:
            return -math.inf, np.zeros(self.size)
        levels, detections = self.levels, len(self.captures.animal)
        a, c = self._detection(link)
        sums = self._integrate(link, _NO_CELLS)
        abundance = np.exp(link[:levels]) * self.mask.cell_km2
        areas = self._level_of.T @ sums[:-1]
        total = sums[-1] - abundance @ areas
        value = total[0] + self._animals @ link[:levels]
        value += detections * math.log(a) - c * self._scatter
        gradient = np.concatenate([self._animals - abundance * areas[:, 0], total[1:]])
        gradient[levels] = (total[1] + detections) * (1 - a if self.detectfn == "hn" else 1)
        gradient[levels + 1] += 2 * c * self._scatter
        if prior is not None:
            z = (link - prior.mean) / prior.sd
            value -= z @ z / 2
            gradient -= z / prior.sd
        return float(value), gradient

    def _detection(self, link: Floats) -> tuple[float, float]:
        raised = math.exp(link[self.levels])
        a = raised / (1 + raised) if self.detectfn == "hn" else raised
        return a, math.exp(-2 * link[self.levels + 1]) / 2

    def _integrate(self, link: Floats, cells: Floats) -> Floats:
        habitat, spread = self._padding, 0.0
        if self.mask.covariates:
            effect = self._tiled_design @ link[self.levels + 2 :]
            habitat, spread = habitat + np.minimum(effect, 200), float(np.ptp(effect))
        a, c = self._detection(link)
        return integrate(self._layout, a, c, self.detectfn == "hn", habitat, spread, cells)

    def density(self, link: Floats) -> Floats:
        """Return expected animals per km², by (session, cell)."""
        level = self._level_of @ link[: self.levels]
        return np.exp(level[:, None] + self.design @ link[self.levels + 2 :])

    def centres(self, link: Floats) -> tuple[Floats, Floats]:
        """Return the chance of detection by (session, cell), and of a centre by (animal, cell)."""
        sessions, cells = len(self.captures.sessions), len(self.mask.xy)
        tiled = np.full((sessions + len(self.captures.animals), *self._tiles.shape), -np.inf)
        self._integrate(link, tiled)
        ordered = tiled.reshape(len(tiled), -1)[:, np.argsort(self._tiles.ravel()[:cells])]
        weight = np.exp(self.design @ link[self.levels + 2 :])
        return np.clip(ordered[:sessions] / weight, 0, 1), softmax(ordered[sessions:], axis=1)

    def start(self) -> Floats:
        """Return rough values from moments of the data."""
        captures = self.captures
        sigma = max(captures.rough_sigma(), self.mask.spacing)
        effort = animal_effort(captures)
        reach = np.exp(-self._layout.home_distance / (2 * sigma**2))
        recaptures = len(captures.animal) - len(captures.animals)
        a = min(recaptures / max((effort * reach).sum(), 1e-9), 0.5)
        link = np.zeros(self.size)
        link[self.levels : self.levels + 2] = math.log(a), math.log(sigma)
        areas = self._level_of.T @ self._integrate(link, _NO_CELLS)[:-1, 0] * self.mask.cell_km2
        link[: self.levels] = np.log(np.maximum(self._animals, 0.5) / areas)
        return link

    def prior(self, priors: Priors) -> Prior:
        """Turn 95% ranges into normal priors on the link scale."""
        spacing = typical_spacing(self.captures.xy)
        ranges = np.array(
            [np.log(priors.density_km2)] * self.levels
            + [logit(priors.g0) if self.detectfn == "hn" else np.log(priors.lambda0)]
            + [np.log(priors.sigma_m or (spacing / 100, spacing * 100))]
            + [np.array(priors.effect)] * len(self.mask.covariates)
        )
        return Prior(ranges.mean(axis=1), np.ptp(ranges, axis=1) / (2 * Z95))

    def link_names(self) -> list[str]:
        """Name what each value of the argument stands for."""
        sessions = self.captures.sessions
        levels = [f"density_km2[{s}]" for s in sessions] if self.by_session else ["density_km2"]
        effects = [f"effect[{name}]" for name in self.mask.covariates]
        return [*levels, self.intercept_name, "sigma_m", *effects]

    def reported(self, links: Floats) -> dict[str, Floats]:
        """Return what users read, for each row of `links`. Densities are means over the mask."""
        levels, effects = self.levels, links[:, self.levels + 2 :]
        density = np.exp(links[:, :levels])
        if self.mask.covariates:
            habitat = [np.exp(self.design @ row).mean() for row in effects]
            density = density * np.array(habitat)[:, None]
        intercept = (expit if self.detectfn == "hn" else np.exp)(links[:, levels])
        columns = [*density.T, intercept, np.exp(links[:, levels + 1]), *effects.T]
        named = dict(zip(self.link_names(), columns, strict=True))
        return {"density_km2": density.mean(axis=1)} | named
