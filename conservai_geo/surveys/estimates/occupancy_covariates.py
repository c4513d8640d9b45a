"""Single-season occupancy with covariates of sites and of visits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm, poisson

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Displayed, Summary, draw_estimates
from conservai_geo.errors import InputError, warn
from conservai_geo.surveys.estimates.occupancy_history import (
    History,
    SurveyOccasions,
    Terms,
    as_numbers_or_classes,
)
from conservai_geo.surveys.estimates.occupancy_likelihood import MOST_ANIMALS, Floats, Likelihood
from conservai_geo.surveys.survey import Survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Z_95 = norm.ppf(0.975)


@checks_arguments
def fit_occupancy(
    data: Survey | pd.DataFrame,
    species: str | None = None,
    *,
    site_covariates: pd.DataFrame | None = None,
    visit_covariates: Mapping[Hashable, Any] | None = None,
    model: Literal["mackenzie", "royle-nichols"] = "mackenzie",
    occasion_days: int = 7,
) -> OccupancyModel:
    """Estimate how occupancy and detection depend on covariates, by maximum likelihood.

    Every covariate is one linear term, in its own units: add a column for a square or a product.
    Text and the dtype ``category`` are classes, each compared with the first.

    Parameters
    ----------
    data
        A survey, whose occasions are those of `occupancy`. Or a detection history: a row for each
        site and a column for each visit, with 0, 1 or a count, and NaN for no visit.
    species
        With a survey, the species' name.
    site_covariates
        The covariates of occupancy, indexed by site or station.
    visit_covariates
        The covariates of detection, by name. Each is a table shaped like the history, or a Series
        indexed by site. With a survey it may be a Series indexed by date, which is averaged over
        each occasion's nights.
    model
        ``"mackenzie"`` is the model of MacKenzie et al. (2002). In ``"royle-nichols"`` (2003),
        detection rises with a site's number of animals, whose log mean the site covariates explain.
    occasion_days
        With a survey, the length of an occasion.

    Returns
    -------
    OccupancyModel

    Raises
    ------
    InputError
        If the tables do not match, a covariate is constant or follows from the others, the species
        was never detected, or no site was visited twice.

    Warns
    -----
    DataWarning
        If sites or visits lack a covariate, and so are left out; if the fit did not converge; or
        if an estimate lies on a boundary.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sites = pd.DataFrame({"forest": rng.normal(size=300)})
    >>> occupied = rng.random(300) < expit(1.5 * sites["forest"].to_numpy())
    >>> history = pd.DataFrame((rng.random((300, 4)) < 0.5) & occupied[:, None])
    >>> fitted = fit_occupancy(history, site_covariates=sites)
    >>> forest = fitted.coefficients.loc["occupancy", "forest"]
    >>> bool(forest["lower"] < 1.5 < forest["upper"])
    True
    """
    if model not in ("mackenzie", "royle-nichols"):
        raise InputError(f"The model is 'mackenzie' or 'royle-nichols', not {model!r}.")
    if isinstance(data, Survey) != isinstance(species, str):
        raise InputError("Give a Survey and a species' name, or a detection history alone.")
    if not isinstance(visit_covariates, Mapping | None):
        raise InputError('Give visit_covariates by name, as in {"wind": table}.')
    if isinstance(data, Survey):
        history = SurveyOccasions(data, occasion_days).history(str(species))
    else:
        history = History.of_table(data)
    sites = pd.DataFrame(index=history.table.index)
    if site_covariates is not None:
        sites = as_numbers_or_classes(history.at_sites(site_covariates, "The site covariates"))
    visits = as_numbers_or_classes(history.at_visits(visit_covariates or {}))
    return OccupancyModel(history, sites, visits, model == "royle-nichols")


class OccupancyModel(Displayed):
    """The model that `fit_occupancy` returns.

    Attributes
    ----------
    coefficients : pandas.DataFrame
        ``estimate``, ``se``, the 95% Wald limits ``lower`` and ``upper``, and ``p_value``, indexed
        by part and term. The parts are ``occupancy`` (logit) or ``abundance`` (log), and
        ``detection`` (logit).
    log_likelihood, aic : float
        Compare them only between fits to the same sites and visits.
    sites, visits : int
        How many were used.
    converged : bool
        Whether the search ended at a maximum. If not, there are no standard errors.
    at_boundary : bool
        Whether the data leave a coefficient unbounded, as when every site of a class is occupied.
        Such a coefficient has no standard error.
    history : pandas.DataFrame
        A row for each site and a column for each visit: 1, 0, or NaN for no visit.
    """

    def __init__(
        self, history: History, sites: pd.DataFrame, visits: pd.DataFrame, royle_nichols: bool
    ) -> None:
        rows, columns = history.cells
        used = _complete_visits(sites, visits, rows)
        visited, site_of_visit = np.unique(rows[used], return_inverse=True)
        detected = history.table.to_numpy()[rows, columns][used] > 0
        if not detected.any():
            raise InputError("Occupancy cannot be estimated: no usable visit detected the species.")
        if len(visited) in (1, len(detected)):
            raise InputError(
                "Occupancy cannot be told from detection without two sites or more, and repeated "
                "visits. With a survey, try a smaller occasion_days."
            )
        self._state = "abundance" if royle_nichols else "occupancy"
        tables = {self._state: sites.iloc[visited], "detection": visits[used]}
        self._terms = {part: Terms.of(table) for part, table in tables.items()}
        designs = {part: _estimable(self._terms[part], table) for part, table in tables.items()}
        site_design, visit_design = (design.to_numpy() for design in designs.values())
        best = Likelihood(
            site_design, visit_design, site_of_visit, detected, history.effort[used], royle_nichols
        ).maximum()
        self._sites, self._covariance = tables[self._state], best.covariance
        self.history, self.sites, self.visits = history.table, len(visited), len(detected)
        self.log_likelihood = best.log_likelihood
        self.aic = 2 * len(best.estimates) - 2 * best.log_likelihood
        self.converged, self.at_boundary = best.converged, not best.identified.all()
        se = np.where(best.identified & best.converged, best.covariance.diagonal() ** 0.5, np.nan)
        terms = [(part, term) for part, design in designs.items() for term in design]
        self.coefficients = pd.DataFrame(
            {
                "estimate": best.estimates,
                "se": se,
                "lower": best.estimates - _Z_95 * se,
                "upper": best.estimates + _Z_95 * se,
                "p_value": 2 * norm.sf(abs(best.estimates / se)),
            },
            pd.MultiIndex.from_tuples(terms, names=["part", "term"]),
        )
        self._warn_of_fit(site_design)

    def __repr__(self) -> str:
        facts = f"{self.sites} sites, {self.visits} visits, AIC {self.aic:.2f}"
        if not self.converged:
            facts += "; did not converge"
        elif self.at_boundary:
            facts += "; on a boundary"
        return f"<OccupancyModel: {facts}>\n{self.coefficients.round(4)}"

    @checks_arguments
    def predict(self, site_covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """Predict the chance that sites are occupied.

        Parameters
        ----------
        site_covariates
            A row for each site. By default, the sites of the fit.

        Returns
        -------
        pandas.DataFrame
            ``occupancy``, its ``se`` by the delta method, and the 95% limits ``lower`` and
            ``upper``. A row that lacks a covariate is NaN. Values are not clamped to the range
            of the fit.

        Raises
        ------
        InputError
            If a covariate is not given, or has a class that the fit did not have.
        """
        sites = self._sites if site_covariates is None else site_covariates
        link = _any_animal if self._state == "abundance" else _inverse_logit
        return self._predict(self._state, sites, link, "occupancy")

    @checks_arguments
    def predict_detection(self, visit_covariates: pd.DataFrame | None = None) -> pd.DataFrame:
        """Predict the chance of detection on one whole visit to an occupied site.

        In the Royle-Nichols model it is the chance of detecting one given animal.

        Parameters
        ----------
        visit_covariates
            A row for each visit, and a column for each covariate. Not needed if there are none.

        Returns
        -------
        pandas.DataFrame
            ``detection``, ``se``, ``lower`` and ``upper``, as for `predict`.

        Raises
        ------
        InputError
            As for `predict`.
        """
        visits = pd.DataFrame(index=[0]) if visit_covariates is None else visit_covariates
        return self._predict("detection", visits, _inverse_logit, "detection")

    def _predict(
        self, part: str, table: Any, link: Callable[[Floats], tuple[Floats, Floats]], name: str
    ) -> pd.DataFrame:
        table, terms = pd.DataFrame(table), self._terms[part]
        design = terms.design(terms.select(table)).to_numpy()
        own = self.coefficients.index.get_level_values("part") == part
        linear = design @ self.coefficients["estimate"].to_numpy()[own]
        se = np.sqrt((design @ self._covariance[np.ix_(own, own)] * design).sum(axis=1))
        se[design[:, self.coefficients["se"].isna()[own]].any(axis=1)] = np.nan
        chance, slope = link(linear)
        lower, upper = link(linear - _Z_95 * se)[0], link(linear + _Z_95 * se)[0]
        return pd.DataFrame(
            {name: chance, "se": slope * se, "lower": lower, "upper": upper}, table.index
        )

    def _warn_of_fit(self, site_design: Floats) -> None:
        if not self.converged:
            warn(
                "The occupancy model did not converge, so do not use its estimates. Try fewer "
                "covariates."
            )
        elif self.at_boundary:
            loose = self.coefficients.index[self.coefficients["se"].isna()]
            warn(
                "The occupancy model lies on a boundary: a chance is estimated as 0 or 1, or the "
                "data cannot tell two terms apart. These have no standard error, and their size "
                f"means nothing: {', '.join(map(' '.join, loose))}. Try fewer terms."
            )
        if self._state == "abundance":
            linear = site_design @ self.coefficients["estimate"].to_numpy()[: site_design.shape[1]]
            if poisson.sf(MOST_ANIMALS, np.exp(linear.max())) > 1e-3:
                warn(
                    f"The Royle-Nichols model sums over at most {MOST_ANIMALS} animals at a site, "
                    "and this fit needs more, so do not use its estimates."
                )

    def _summary(self) -> Summary:
        facts = {"Sites": self.sites, "Visits": self.visits, "AIC": f"{self.aic:.2f}"}
        checks = {"Converged": self.converged, "On a boundary": self.at_boundary}
        return "Occupancy model", facts | checks, self.coefficients

    def _draw(self, ax: Axes, **style: Any) -> None:
        rows = self.coefficients
        labels = [f"{part}: {term}" for part, term in rows.index]
        ax.axvline(0, color="0.7", linewidth=0.8)
        draw_estimates(ax, labels, rows["estimate"], rows["lower"], rows["upper"], **style)
        ax.set(title="Occupancy model", xlabel="Coefficient, with its 95% interval")


def _inverse_logit(linear: Floats) -> tuple[Floats, Floats]:
    """Return the chance, and its slope."""
    return expit(linear), expit(linear) * expit(-linear)


def _any_animal(log_mean: Floats) -> tuple[Floats, Floats]:
    """Return the chance that a Poisson count is not 0, and its slope."""
    mean = np.exp(log_mean.clip(max=50))
    return -np.expm1(-mean), mean * np.exp(-mean)


def _complete_visits(sites: pd.DataFrame, visits: pd.DataFrame, site_of_visit: Any) -> Any:
    """Mark the visits that have every covariate, and warn of the others."""
    at_site = sites.iloc[site_of_visit].isna()
    for gaps, units, what in (
        (at_site, site_of_visit, "Sites"),
        (visits.isna(), visits.index, "Visits"),
    ):
        if lost := len(set(units[gaps.any(axis=1).to_numpy()])):
            names = " or ".join(map(repr, gaps.columns[gaps.any()]))
            warn(f"{what} that lack {names} are left out of the occupancy model: {lost:,}.")
    return ~at_site.any(axis=1).to_numpy() & visits.notna().all(axis=1).to_numpy()


def _estimable(terms: Terms, table: pd.DataFrame) -> pd.DataFrame:
    """Return the design matrix, unless a column adds nothing to those before it."""
    for name in table.columns[table.nunique() < 2]:
        raise InputError(f"The covariate {name!r} does not vary. Drop it.")
    design = terms.design(table)
    unit = design.to_numpy() / np.linalg.norm(design, axis=0)
    for count, name in enumerate(design, 1):
        if np.linalg.matrix_rank(unit[:, :count], tol=1e-9) < count:
            raise InputError(f"The term {name!r} follows from the covariates before it. Drop one.")
    return design
