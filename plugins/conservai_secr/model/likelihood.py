"""The one likelihood that all methods share, and the priors on its link scale."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax, xlogy

from conservai_secr.choices import DetectFn, Priors
from conservai_secr.data.captures import Captures, animal_session, sexes_known
from conservai_secr.data.coordinates import typical_spacing
from conservai_secr.data.mask import Mask
from conservai_secr.model.detection import Detection, Effect
from conservai_secr.model.formulas import Formula
from conservai_secr.model.group import Group
from conservai_secr.model.kernel import Floats
from conservai_secr.model.layout import tile_cells

Z95 = 1.959963984540054
# No log parameter of a real study comes near this, and beyond it the kernel could overflow.
_WILD = 30.0
CONSTANT = Formula()


@dataclass(frozen=True)
class Prior:
    """Independent normal priors on the link scale."""

    mean: Floats
    sd: Floats


class Likelihood:
    """The log likelihood, but for a constant, of a Poisson number of animals on a mask.

    Its argument holds log density per km² (one, or one a session), the intercept (logit g0 or
    log lambda0), log σ in metres, the effect of each standardised covariate on density, the effects
    on detection, and, if sex is one of those, the logit of the second sex's share of the animals.
    """

    def __init__(
        self,
        captures: Captures,
        mask: Mask,
        detectfn: DetectFn,
        by_session: bool = False,
        formula: Formula = CONSTANT,
    ) -> None:
        self.captures, self.mask, self.detectfn = captures, mask, detectfn
        self.by_session = by_session and len(captures.sessions) > 1
        self.intercept_name = "g0" if detectfn == "hn" else "lambda0"
        self.detection = detection = Detection(captures, formula)
        self.name = formula.written(self.intercept_name)
        sessions, self._sexes = len(captures.sessions), len(detection.sexes)
        self.levels = levels = sessions if self.by_session else 1
        #: Where the argument holds the effects on density, and the coefficients of detection.
        self.habitat = slice(levels + 2, levels + 2 + len(mask.covariates))
        self.coefficients = np.r_[
            levels : levels + 2, self.habitat.stop : self.habitat.stop + len(detection.effects)
        ]
        self.size = self.habitat.stop + len(detection.effects) + self._sexes - 1
        self._level_of = np.eye(sessions) if self.by_session else np.ones((sessions, 1))
        self._animals = np.bincount(animal_session(captures), minlength=sessions) @ self._level_of
        values = np.array(list(mask.covariates.values())).reshape(-1, len(mask.xy)).T
        self.design = (values - values.mean(axis=0)) / values.std(axis=0)  # (cell, covariate)
        self._tiles = tile_cells(mask.xy, self.design)
        self._padding = np.zeros(self._tiles.cells.shape)
        self._padding.ravel()[len(mask.xy) :] = -1e4
        self.groups = [
            Group(captures, detection, sex, own, self._tiles, detectfn == "hn")
            for own in np.split(np.arange(sessions), sessions if detection.by_session else 1)
            for sex in range(self._sexes)
        ]
        # For each group, from the argument to the values that its `sums` has derivatives for.
        identity = np.eye(self.size)
        self._chains = [
            np.vstack([group.rows @ identity[self.coefficients], identity[self.habitat]])
            for group in self.groups
        ]

    def __call__(self, link: Floats, prior: Prior | None = None) -> tuple[float, Floats]:
        """Return the log likelihood, or with a prior the log posterior, and its gradient."""
        if not abs(link).max() < _WILD:
            return -math.inf, np.zeros(self.size)
        levels, shares, sums = self.levels, self.shares(link), self._sums(link)
        abundance = self._level_of @ np.exp(link[:levels]) * self.mask.cell_km2
        histories, sex_of = self._histories(sums, shares)
        value, gradient = histories + self._animals @ link[:levels], np.zeros(self.size)
        gradient[:levels] = self._animals
        for group, chain, own in zip(self.groups, self._chains, sums, strict=True):
            count = len(group.sessions)
            present = abundance[group.sessions] * shares[group.sex]
            expected, seen = present * own[:count, 0], sex_of[group.sex, group.animals]
            value -= expected.sum()
            gradient[:levels] -= expected @ self._level_of[group.sessions]
            gradient += (seen @ own[count:, 1:] - present @ own[:count, 1:]) @ chain
            if self._sexes > 1:
                gradient[-1] += (seen.sum() - expected.sum()) * (group.sex - shares[1])
        if prior is not None:
            z = (link - prior.mean) / prior.sd
            value -= z @ z / 2
            gradient -= z / prior.sd
        return float(value), gradient

    def _sums(self, link: Floats, cells: list[Floats] | None = None) -> list[Floats]:
        habitat, spread = self._padding, 0.0
        if self.mask.covariates:
            effect = self._tiles.covariates @ link[self.habitat]
            habitat, spread = habitat + np.minimum(effect, 200), float(np.ptp(effect))
        coefficients = link[self.coefficients]
        return [
            group.sums(group.rows @ coefficients, habitat, spread, *(cells or [])[i : i + 1])
            for i, group in enumerate(self.groups)
        ]

    def _histories(self, sums: list[Floats], shares: Floats) -> tuple[float, Floats]:
        """Return the animals' summed log probabilities, and the chance of each (sex, animal)."""
        logs = np.full((self._sexes, len(self.captures.animals)), -np.inf)
        for group, own in zip(self.groups, sums, strict=True):
            share = math.log(shares[group.sex])
            logs[group.sex, group.animals] = own[len(group.sessions) :, 0] + share
        either = np.logaddexp.reduce(logs)
        return either.sum(), np.exp(logs - either)

    def on(self, mask: Mask, formula: Formula) -> Likelihood:
        """Return the likelihood of the same captures on another mask, or with other effects."""
        return Likelihood(self.captures, mask, self.detectfn, self.by_session, formula)

    def shares(self, link: Floats) -> Floats:
        """Return each sex's share of the animals. Where sex has no effect, there is one."""
        return expit([-link[-1], link[-1]]) if self._sexes > 1 else np.ones(1)

    def widest_sigma(self, link: Floats) -> float:
        return math.exp(max(group.rows[1] @ link[self.coefficients] for group in self.groups))

    def information(self, link: Floats) -> tuple[float, int]:
        """Return the whole log likelihood, on the scale of R's secr, and its parameters' number.

        The known sexes are data in every model, so that those with and without sex compare.
        """
        captures, parameters = self.captures, self.size
        value = self(link)[0] + len(captures.animals) * math.log(self.mask.cell_km2)
        value += np.log(captures.effort[captures.trap, captures.occasion]).sum()
        repeats = Counter(zip(captures.animal, captures.occasion, captures.trap, strict=True))
        histories: list[list[tuple[int, ...]]] = [[] for _ in captures.animals]
        for (animal, *where), times in sorted(repeats.items()):
            histories[animal].append((*where, times))
        alike = Counter(map(tuple, histories))
        value -= sum(math.lgamma(n + 1) for n in [*repeats.values(), *alike.values()])
        known = np.array(list(sexes_known(captures).values()))
        if self._sexes == 1 and len(known) == 2:
            value, parameters = value + xlogy(known, known / known.sum()).sum(), parameters + 1
        return float(value), parameters

    def density(self, link: Floats) -> Floats:
        """Return expected animals per km², by (session, cell)."""
        level = self._level_of @ link[: self.levels]
        return np.outer(np.exp(level), np.exp(self.design @ link[self.habitat]))

    def centres(self, link: Floats) -> tuple[Floats, Floats]:
        """Return the chance of detection by (session, cell), and of a centre by (animal, cell)."""
        shares, cells, tiles = self.shares(link), len(self.mask.xy), self._tiles.cells
        tiled = [
            np.full((len(group.sessions) + len(group.animals), *tiles.shape), -np.inf)
            for group in self.groups
        ]
        sex_of = self._histories(self._sums(link, tiled), shares)[1]
        seen = np.zeros((len(self.captures.sessions), cells))
        homes, order = np.zeros((sex_of.shape[1], cells)), np.argsort(tiles.ravel()[:cells])
        for group, own in zip(self.groups, tiled, strict=True):
            areas, logs = np.split(own.reshape(len(own), -1)[:, order], [len(group.sessions)])
            seen[group.sessions] += shares[group.sex] * areas
            homes[group.animals] += sex_of[group.sex, group.animals, None] * softmax(logs, axis=1)
        return np.clip(seen / np.exp(self.design @ link[self.habitat]), 0, 1), homes

    def start(self) -> Floats:
        """Return rough values from moments of the data."""
        captures = self.captures
        sigma = max(captures.rough_sigma(), self.mask.spacing)
        met, recaptures = 0.0, 0
        for group in self.groups:
            reach = np.exp(-group.layout.home_distance / (2 * sigma**2))
            met += (group.exposure.of_animals * reach).sum()
            recaptures += len(group.exposure.animal) - len(group.animals)
        link = np.zeros(self.size)
        link[self.coefficients[:2]] = np.log([min(recaptures / max(met, 1e-9), 0.5), sigma])
        areas = sum(
            own[: len(group.sessions), 0] @ self._level_of[group.sessions]
            for group, own in zip(self.groups, self._sums(link), strict=True)
        )
        km2 = areas * self.mask.cell_km2 / self._sexes
        link[: self.levels] = np.log(np.maximum(self._animals, 0.5) / km2)
        return link

    def prior(self, priors: Priors) -> Prior:
        """Turn 95% ranges into normal priors on the link scale."""
        spacing = typical_spacing(self.captures.xy)
        ranges = np.array(
            [np.log(priors.density_km2)] * self.levels
            + [logit(priors.g0) if self.detectfn == "hn" else np.log(priors.lambda0)]
            + [np.log(priors.sigma_m or (spacing / 100, spacing * 100))]
            + [np.array(priors.effect)] * (self.size - self.levels - 2)
        )
        return Prior(ranges.mean(axis=1), np.ptp(ranges, axis=1) / (2 * Z95))

    def link_names(self) -> list[str]:
        """Name what each value of the argument stands for."""
        sessions = self.captures.sessions
        levels = [f"density_km2[{s}]" for s in sessions] if self.by_session else ["density_km2"]
        effects = [f"effect[{name}]" for name in self.mask.covariates]
        effects += [f"effect[{self._name(x)}~{x.label}]" for x in self.detection.effects]
        shares = [f"share[sex={sex}]" for sex in self.detection.sexes[1:]]
        return [*levels, self.intercept_name, "sigma_m", *effects, *shares]

    def _name(self, effect: Effect) -> str:
        return "sigma" if effect.parameter == "sigma" else self.intercept_name

    def reported(self, links: Floats) -> dict[str, Floats]:
        """Return what users read, for each row of `links`. Densities are means over the mask."""
        levels, names = self.levels, self.link_names()
        density = np.exp(links[:, :levels])
        if self.mask.covariates:
            habitat = [np.exp(self.design @ row).mean() for row in links[:, self.habitat]]
            density = density * np.array(habitat)[:, None]
        scales = {
            "intercept": (self.intercept_name, expit if self.detectfn == "hn" else np.exp),
            "sigma": ("sigma_m", np.exp),
        }
        base = dict(zip(scales, links[:, levels : levels + 2].T, strict=True))
        values = {"density_km2": density.mean(axis=1)} | dict(zip(names, links.T, strict=True))
        values |= dict(zip(names, density.T, strict=False))
        values |= {name: inverse(base[key]) for key, (name, inverse) in scales.items()}
        # Each class's own value, where every other term is at its first class or its mean.
        for effect, at in zip(self.detection.effects, self.coefficients[2:], strict=True):
            name, inverse = scales[effect.parameter]
            if effect.level:
                first = self.detection.classes[effect.term][0]
                values[f"{name}[{effect.term}={first}]"] = values[name]
            if effect.level or effect.term == self.detection.behaviour:
                values[f"{name}[{effect.label}]"] = inverse(base[effect.parameter] + links[:, at])
        if self._sexes > 1:
            values[names[-1]] = share = expit(links[:, -1])
            for sex, own in zip(self.detection.sexes, (1 - share, share), strict=True):
                values[f"density_km2[sex={sex}]"] = values["density_km2"] * own
        return values
