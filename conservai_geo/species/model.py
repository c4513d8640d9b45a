"""What every species model offers: predictions, their uncertainty, response curves and maps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.spatial import KDTree

from conservai_geo.arguments import Values, checks_arguments
from conservai_geo.display import Displayed, Summary, one_of, plot_on
from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.species.covariates import Encoder, as_covariates, as_positions, choose_species
from conservai_geo.species.maps import layers_grid, lazy_map
from conservai_geo.species.validation import (
    BLOCKS,
    Floats,
    Labels,
    spatial_blocks,
    tested_distance,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Places are predicted this many at a time, which keeps the work within the processor's cache.
_BATCH = 4096
_CURVE_POINTS = 25
_CURVE_SITES = 100
_MOST_CURVES = 10


class SpeciesModel(Displayed, ABC):
    """A fitted model of where several species are. `fit_survey` and `fit_records` return one.

    Attributes
    ----------
    species : list
        The species' names.
    covariates : list
        The names of the covariates that the model uses.
    """

    _quantity: str

    def __init__(self, species: Sequence[Hashable], sites: pd.DataFrame, xy: Floats | None) -> None:
        self._encoder = Encoder.fit(sites)
        self.species, self.covariates = list(species), self._encoder.names
        self._sites, self._xy = sites, xy

    def __repr__(self) -> str:
        covariates = ", ".join(map(str, self.covariates))
        return f"<{type(self).__name__}: {len(self.species)} species; covariates {covariates}>"

    @abstractmethod
    def _members(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        """Return the predictions that are averaged, as (member, place, species)."""

    @abstractmethod
    def _regression_sd(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        """Return the standard error of the member that is a regression, as (place, species)."""

    @checks_arguments
    def predict(self, covariates: pd.DataFrame, xy: Values | None = None) -> pd.DataFrame:
        """Predict each species at new places.

        Parameters
        ----------
        covariates
            A row for each place. Columns are found by name. A value beyond the range of the
            training sites is clamped to it.
        xy
            The places' x and y, if a survey model was fitted with positions.

        Returns
        -------
        pandas.DataFrame
            A column for each species, from 0 to 1: for a survey, the chance of detection at its
            mean effort; for records, relative suitability. A row that lacks a covariate is NaN.

        Raises
        ------
        InputError
            If a covariate, or `xy`, is needed and not given.
        """
        table, places = self._checked(covariates, xy)
        values = self._predictions(np.arange(len(self.species)), table, places)
        return pd.DataFrame(values.T, table.index, pd.Index(self.species, name="species"), float)

    @checks_arguments
    def response_curves(
        self, covariate: Hashable, *, along_with: Sequence[Hashable] = ()
    ) -> pd.DataFrame:
        """Show how predictions change with one covariate, as partial dependence.

        Covariates that are correlated share their effect, so each curve understates it.

        Parameters
        ----------
        covariate
            Its name.
        along_with
            Others that take the same values, such as the same layer at other radii.

        Returns
        -------
        pandas.DataFrame
            A row for each class, or for 25 values over the training range, and a column for each
            species: the mean prediction if every training site had that value.

        Raises
        ------
        InputError
            If the model does not use the covariate.
        """
        for name in covariate, *along_with:
            if name not in self.covariates:
                hint = suggest(str(name), map(str, self.covariates))
                raise InputError(f"The model does not use a covariate {name!r}. {hint}")
        values = self._encoder.classes.get(covariate)
        if values is None:
            column = self._sites[covariate]
            values = pd.Index(np.linspace(column.min(), column.max(), _CURVE_POINTS))
        sites = np.random.default_rng(0).permutation(len(self._sites))[:_CURVE_SITES]
        rows = np.tile(sites, len(values))
        table = self._sites.iloc[rows].reset_index(drop=True)
        for name in covariate, *along_with:
            table[name] = values.repeat(len(sites))
        predicted = self.predict(table, None if self._xy is None else self._xy[rows])
        return predicted.groupby(table[covariate], sort=False).mean()

    @checks_arguments
    def map(
        self,
        layers: xr.Dataset,
        *,
        species: Sequence[Hashable] | None = None,
        resolution: float | None = None,
    ) -> xr.DataArray:
        """Map the species' predictions.

        Parameters
        ----------
        layers
            A (y, x) layer for each covariate. If the model was fitted with `xy`, in the same CRS.
        species
            The names to map. By default, all.
        resolution
            The coarsest cell that will do, in the units of the layers. The time goes with the
            number of cells, so give the scale that the covariates or positions really have.

        Returns
        -------
        xarray.DataArray
            Lazy, as (species, y, x), with the values of `predict`. Its cells are the layers' own,
            or the largest whole multiple of them within `resolution`.

        Raises
        ------
        InputError
            If a layer is missing or has a third dimension, or a species is not in the model.
        """
        chosen = choose_species(species, self.species)
        stack = self._map(partial(self._predictions, chosen), len(chosen), layers, resolution)
        return self._by_species(stack, chosen, self._quantity)

    @checks_arguments
    def map_with_uncertainty(
        self,
        layers: xr.Dataset,
        *,
        species: Sequence[Hashable] | None = None,
        resolution: float | None = None,
    ) -> xr.Dataset:
        """Map the species' predictions, and how far they can be trusted.

        Parameters
        ----------
        layers, species, resolution
            As for `map`.

        Returns
        -------
        xarray.Dataset
            Lazy ``prediction`` and ``sd``, as (species, y, x). The standard deviation joins the
            regression's standard error to the disagreement between the models that are averaged.
            ``extrapolation``, as (y, x), is 1 where a covariate is beyond its training range, a
            class is new, or a survey's sites are farther away than cross-validation reaches.

        Raises
        ------
        InputError
            As for `map`.
        """
        chosen = choose_species(species, self.species)
        count = len(chosen)
        stack = self._map(
            partial(self._with_uncertainty, chosen), 2 * count + 1, layers, resolution
        )
        return xr.Dataset(
            {
                "prediction": self._by_species(stack[:count], chosen, self._quantity),
                "sd": self._by_species(stack[count:-1], chosen, f"{self._quantity}, SD"),
                "extrapolation": stack[-1].assign_attrs(long_name="Extrapolation", units="1 or 0"),
            }
        )

    def _checked(self, covariates: Any, xy: Any) -> tuple[pd.DataFrame, Floats | None]:
        table = pd.DataFrame(covariates)
        self._encoder.require(table.columns, "the new places")
        table = table[self.covariates].astype(dict.fromkeys(self._encoder.classes, "category"))
        table = as_covariates(table)
        for name, classes in self._encoder.classes.items():
            if new := sorted(map(str, set(table[name].dropna()) - set(classes))):
                warn(
                    f"No training site has these classes of {name!r}: {', '.join(new[:5])}. "
                    "Places with them are predicted from the other covariates."
                )
        if self._xy is None:
            return table, None
        if xy is None:
            raise InputError("The model was fitted with positions, so give the places' xy too.")
        return table, as_positions(xy, table.index)

    def _map(
        self, evaluate: Callable[..., Any], depth: int, layers: xr.Dataset, resolution: float | None
    ) -> xr.DataArray:
        if not isinstance(layers, xr.Dataset):
            raise InputError("The layers must be an xarray.Dataset, with one for each covariate.")
        self._encoder.require(list(layers), "the layers")
        for name, classes in self._encoder.classes.items():
            if not pd.api.types.is_numeric_dtype(classes):
                raise InputError(
                    f"The classes of {name!r} are names, such as {classes[0]!r}, and a layer holds "
                    "numbers. Fit the model with the layer's class codes."
                )
        box = layers_grid(layers, self.covariates).boundingbox
        if (
            self._xy is not None
            and not ((self._xy >= box[:2]) & (self._xy <= box[2:])).all(1).any()
        ):
            warn("No site of the survey lies on these layers. Check that xy is in their CRS.")
        # Parts that are fitted on first use are fitted here, and not again by every worker.
        evaluate(self._sites[:1], None if self._xy is None else self._xy[:1])
        return lazy_map(evaluate, depth, layers, self.covariates, resolution)

    def _by_species(self, stack: xr.DataArray, chosen: Labels, title: str) -> xr.DataArray:
        names = [self.species[number] for number in chosen]
        stack = stack.rename(value="species").assign_coords(species=names)
        return stack.rename("prediction").assign_attrs(long_name=title, units="0 to 1")

    def _predictions(self, species: Labels, table: pd.DataFrame, xy: Floats | None) -> NDArray[Any]:
        def mean(features: Floats, places: Floats | None) -> Floats:
            return self._members(features, places, species).mean(axis=0)

        return self._in_batches(mean, len(species), table, xy)

    def _with_uncertainty(self, species: Labels, table: pd.DataFrame, xy: Floats) -> NDArray[Any]:
        def estimate(features: Floats, places: Floats | None) -> Floats:
            members = self._members(features, places, species)
            variance = members.var(axis=0) + self._regression_sd(features, places, species) ** 2
            far = np.zeros(len(features), bool) if places is None else self._is_far(places)
            return np.column_stack([members.mean(axis=0), np.sqrt(variance).clip(max=0.5), far])

        values = self._in_batches(estimate, 2 * len(species) + 1, table, xy)
        values[-1] = np.maximum(values[-1], self._encoder.is_novel(table))
        return values

    def _in_batches(
        self,
        estimate: Callable[[Floats, Floats | None], Floats],
        depth: int,
        table: pd.DataFrame,
        xy: Floats | None,
    ) -> NDArray[np.float32]:
        """Return the estimates as (value, place), with NaN where a covariate is missing."""
        xy = None if self._xy is None else xy
        known = (
            table.notna().all(axis=1).to_numpy()
            & ~table.isin([np.inf, -np.inf]).any(axis=1).to_numpy()
        )
        rows = np.flatnonzero(known if xy is None else known & np.isfinite(xy).all(axis=1))
        values = np.full((depth, len(table)), np.nan, np.float32)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            features = self._encoder.encode(table.iloc[batch])
            values[:, batch] = estimate(features, None if xy is None else xy[batch]).T
        return values

    def _is_far(self, xy: Floats) -> NDArray[np.bool_]:
        sites, reach = self._reach
        return np.asarray(sites.query(xy)[0] > reach)

    @cached_property
    def _reach(self) -> tuple[KDTree, float]:
        assert self._xy is not None
        blocks = spatial_blocks(self._xy, BLOCKS)
        return KDTree(self._xy), tested_distance(self._xy, blocks) if blocks.any() else 0.0

    def plot(self, covariate: Any = None, ax: Axes | None = None, **style: Any) -> Axes:  # type: ignore[override]
        """Draw the species' `response_curves` with matplotlib.

        Parameters
        ----------
        covariate
            Its name. By default, the first.
        ax
            The axes to draw on. By default, those of a new pyplot figure.
        **style
            ``species`` (by default the ten that respond most), ``title``, ``figsize``, and the
            keywords of `pandas.DataFrame.plot`, such as ``cmap`` and ``linewidth``.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None and hasattr(covariate, "imshow"):
            covariate, ax = None, covariate
        return plot_on(
            ax, partial(self._curves, one_of(covariate, self.covariates, "covariate")), style
        )

    def _curves(self, covariate: Hashable, ax: Axes, species: Any = None, **style: Any) -> None:
        curves = self.response_curves(covariate)
        chosen = (curves.max() - curves.min()).nlargest(_MOST_CURVES).index
        if species is not None:
            chosen = curves.columns[choose_species(species, self.species)]
        kind = {"kind": "bar"} if covariate in self._encoder.classes else {}
        curves[chosen].plot(ax=ax, ylabel=self._quantity, xlabel=str(covariate), **kind | style)

    def _summary(self) -> Summary:
        facts = {"Predicts": self._quantity, "Species": self.species}
        return type(self).__name__, facts | {"Covariates": list(self.covariates)}, None
