"""The fitted step-selection model, and its tests on animals that were left out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from odc.geo.crs import CRS
from threadpoolctl import threadpool_limits

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import InputError
from conservai_geo.progress import progress_bar
from conservai_geo.species.covariates import Encoder
from conservai_geo.species.maps import layers_grid, lazy_map
from conservai_geo.species.model import SpeciesModel
from conservai_geo.species.tracks.layers import (
    RadiiEncoder,
    layer_names,
    values_at,
    with_surroundings,
)
from conservai_geo.species.tracks.ranking import (
    animal_scores,
    density_at,
    species_scores,
    step_ranks,
)
from conservai_geo.species.tracks.selection import Selection, fit_selection
from conservai_geo.species.tracks.steps import Steps
from conservai_geo.species.validation import FOLDS, Floats, Labels

_SITES_KEPT = 10_000
_DENSITY = "density of other animals"


class TracksModel(SpeciesModel):
    """The model that `fit_tracks` returns. It has all that a `SpeciesModel` has.

    A prediction is relative selection: 1 for the best 5% of the places within the animals' reach,
    and 0.5 for a place that an animal chooses half as readily. A map uses each cell's
    surroundings. `predict` and `response_curves` take them to be like the place itself.

    Attributes
    ----------
    animals : pandas.DataFrame
        A row for each animal that was used: ``species``, ``animal``, the ``hours`` that a step
        lasts, its ``steps``, their ``median_metres``, and the ``fold`` in which it is left out.
    radii : list of float
        The radii of the surroundings, in metres.
    """

    _quantity = "Relative selection"
    _encoder: RadiiEncoder

    def __init__(
        self,
        animals: pd.DataFrame,
        steps: Steps,
        ends: pd.DataFrame,
        used: list[Hashable],
        radii: Sequence[float],
        fixes: pd.DataFrame,
        crs: CRS,
    ) -> None:
        known = ends.notna().all(axis=1).to_numpy()
        super().__init__(animals["species"].unique(), ends.loc[known, used], None)
        self._encoder = RadiiEncoder(**vars(self._encoder), radii=radii)
        self._sites = self._sites.sample(min(known.sum(), _SITES_KEPT), random_state=0)
        self.animals = animals.assign(fold=animals.groupby("species").cumcount() % FOLDS)
        self.radii, self._crs = list(radii), crs
        self._ends, self._animal = steps.ends, steps.animal
        self._fold = self.animals["fold"].to_numpy()[steps.animal]
        self._fits: list[Selection] = []
        self._fold_fits: list[dict[int, Selection]] = []
        self._ranges: list[Encoder] = []
        self._map_ranks = np.full(len(steps.animal), np.nan)
        self._density = np.full(steps.ends.shape[:2], np.nan)
        with (
            threadpool_limits(1, "blas"),
            progress_bar("Fitting species to their steps", len(self.species)) as advance,
        ):
            for _, members in self.animals.groupby("species", sort=False):
                self._add_species(members, steps, ends, fixes)
                advance(1)

    def _add_species(
        self, members: pd.DataFrame, steps: Steps, ends: pd.DataFrame, fixes: pd.DataFrame
    ) -> None:
        """Fit one species, and rank each of its steps by what the other folds' animals show."""
        own = np.isin(steps.animal, members.index)
        possible = ends.notna().all(axis=1).to_numpy().reshape(len(own), -1) & own[:, None]
        table, step_of_row = ends[possible.ravel()], possible.nonzero()[0]
        features = self._encoder.encode(table)
        fit, without = fit_selection(
            steps[own], features, self._encoder.sources, possible[own], self._fold[own]
        )
        self._fits.append(fit)
        self._fold_fits.append(without)
        self._ranges.append(Encoder.fit(table[self.covariates]))
        predicted, density = np.full(possible.shape, np.nan), self._density
        for fold, part in without.items():
            held = possible & (self._fold == fold)[:, None]
            predicted[held] = part.predict(features[self._fold[step_of_row] == fold])
            others = fixes[fixes["number"].isin(members.index[members["fold"] != fold])]
            bandwidth = members["median_metres"].median()
            density[held] = density_at(others[["x", "y"]].to_numpy(), steps.ends[held], bandwidth)
        self._map_ranks[own] = step_ranks(predicted[own])

    @checks_arguments
    def cross_validate(self, *, by_animal: bool = False) -> pd.DataFrame:
        """Test each species' map on whole animals that were left out, in up to five folds.

        Parameters
        ----------
        by_animal
            Give each animal's ``steps``, ``auc``, its ``se`` and ``auc_density`` instead.

        Returns
        -------
        pandas.DataFrame
            A row for each species: the ``animals`` and ``steps`` that were tested, and ``auc``, the
            share of a step's available ends that its used end outranks, averaged over animals.
            ``has_skill`` says that its one-sided 95% lower bound, ``auc_low``, is above ``chance``.
            ``auc_density`` is the score of the density of the other animals' fixes. Where that is
            as high, the animals share a range, and the test says little about other places.
            A species with one animal cannot be tested, and has NaN.
        """
        density = self._scores(step_ranks(self._density), by_animal)["auc"]
        return self._scores(self._map_ranks, by_animal).assign(auc_density=density)

    @checks_arguments
    def rank_layers(
        self,
        layers: xr.Dataset | Callable[[TracksModel], xr.Dataset],
        *,
        by_animal: bool = False,
        density: bool = False,
    ) -> pd.DataFrame:
        """Test how well any layers rank the animals' steps, as `cross_validate` does the map.

        Parameters
        ----------
        layers
            (y, x) layers in which high is good, on any grid. They are compared on the ends where
            all have data. For layers that are made from this model's map, give a function that
            makes them from a model. It is called for each fold with the model that was fitted
            without the fold's animals, and only those animals test the layers that it returns.
        by_animal
            Give each animal's ``steps``, ``auc`` and its ``se`` instead.
        density
            Add a control, ``"density of other animals"``: that of their fixes, on the same ends.
            A species with one animal is then not tested.

        Returns
        -------
        pandas.DataFrame
            The columns of `cross_validate`, without ``auc_density``, by layer and species.

        Raises
        ------
        InputError
            If a layer has a third dimension or no CRS, or if a function is given and no species
            has two animals.
        """
        if not callable(layers):
            ranks = self._ranks(layers, np.ones(len(self._animal), bool), density)
        else:
            tested = [name for name, f in zip(self.species, self._fold_fits, strict=True) if f]
            if not tested:
                raise InputError("No animal can be left out: every species has only one.")
            testable = self.animals["species"].isin(tested).to_numpy()[self._animal]
            ranks = pd.concat(
                self._ranks(layers(self._without(fold)), testable & (self._fold == fold), density)
                for fold in np.unique(self._fold).tolist()
            ).reindex(range(len(self._animal)))
        scores = {name: self._scores(own.to_numpy(), by_animal) for name, own in ranks.items()}
        return pd.concat(scores, names=["layer"])

    def _without(self, fold: int) -> TracksModel:
        """Return a model to map with, which has not seen the animals of one fold."""
        model = copy(self)
        fits = zip(self._fold_fits, self._fits, strict=True)
        model._fits = [without.get(fold, whole) for without, whole in fits]
        return model

    def _ranks(self, layers: xr.Dataset, steps: NDArray[np.bool_], density: bool) -> pd.DataFrame:
        names, ends = layer_names(layers), self._ends[steps]
        crs = layers_grid(layers, names).crs
        if crs is None:
            raise InputError("The layers have no CRS. Give them theirs with .rio.write_crs().")
        xy = np.column_stack(self._crs.transformer_to_crs(crs)(*ends.reshape(-1, 2).T))
        values = values_at(layers, names, xy)
        if density:
            values[_DENSITY] = self._density[steps].ravel()
        values[values.isna().any(axis=1)] = np.nan
        ranks = {x: step_ranks(values[x].to_numpy().reshape(len(ends), -1)) for x in values}
        return pd.DataFrame(ranks, np.flatnonzero(steps))

    def _scores(self, ranks: Floats, by_animal: bool) -> pd.DataFrame:
        scores = animal_scores(ranks, self._animal, len(self.animals))
        if by_animal:
            return scores.set_axis(pd.MultiIndex.from_frame(self.animals[["species", "animal"]]))
        return species_scores(scores, self.animals["species"])

    def _members(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        return np.column_stack([self._fits[number].predict(features) for number in species])[None]

    def _regression_sd(self, features: Floats, xy: Floats | None, species: Labels) -> Floats:
        return np.column_stack([self._fits[number].sd(features) for number in species])

    def _with_uncertainty(self, species: Labels, table: pd.DataFrame, xy: Floats) -> NDArray[Any]:
        values = super()._with_uncertainty(species, table, xy)
        for number in species:
            values[-1] = np.maximum(values[-1], self._ranges[number].is_novel(table))
        return values

    def _map(
        self, evaluate: Callable[..., Any], depth: int, layers: xr.Dataset, resolution: float | None
    ) -> xr.DataArray:
        self._encoder.require(layer_names(layers), "the layers")
        layers_grid(layers, self.covariates)
        layers = with_surroundings(layers[self.covariates], self._encoder.continuous, self.radii)
        return lazy_map(evaluate, depth, layers, layer_names(layers), resolution)
