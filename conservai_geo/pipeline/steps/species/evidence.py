"""The three kinds of evidence, each placed on the study's grid and able to fit its own model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from odc.geo.geobox import GeoBox

from conservai_geo import species as library
from conservai_geo.errors import InputError, note, warn
from conservai_geo.grid import cell_size, crs_of, grid_of
from conservai_geo.species.surroundings import at_points, at_radii, coarsened
from conservai_geo.surveys import Survey, event_counts, trap_nights
from conservai_geo.surveys.places import station_positions

if TYPE_CHECKING:
    from conservai_geo.species import RecordsModel, SurveyModel, TracksModel

#: The fewest stations, records or fixes from which a species is mapped unasked.
ENOUGH = 10
# A camera or an observer sees the animals of the surroundings, and not of one small cell.
_SURROUNDINGS_METRES = 100.0
_GPS_ERROR_METRES = 30.0
_BACKGROUND_PLACES = 5000
_MOST_FIXES_DRAWN = 1500


class Evidence(ABC):
    """Observations on the grid."""

    kind: ClassVar[str]
    #: What is counted, as one and as several.
    unit: ClassVar[tuple[str, str]]
    #: Roughly, for one species: the seconds to fit and test it, and those to map one cell.
    seconds: ClassVar[tuple[float, float]]

    def __init__(self, name: str, rows: pd.DataFrame, grid: GeoBox, metres: float) -> None:
        self.name, self.cell_metres = name, cell_size(grid)
        points = gpd.GeoSeries.from_xy(rows["longitude"], rows["latitude"], crs=4326)
        placed = gpd.GeoDataFrame(rows, geometry=points).to_crs(crs_of(grid).wkt)
        self.rows = placed[placed.within(grid.extent.geom)]
        if "coordinate_uncertainty" in rows:
            metres = max(metres, self.rows["coordinate_uncertainty"].fillna(0).median())
        #: Nothing finer than this can be learned: the least radius, and the maps' resolution.
        self.metres = max(metres, self.cell_metres)
        #: The study's cells along the side of a cell that is predicted.
        self.step = int(self.metres / self.cell_metres + 1e-6)

    @property
    def xy(self) -> pd.DataFrame:
        return self.rows.get_coordinates()

    @property
    def found(self) -> pd.Series:
        """Count each species' stations, records or fixes."""
        return self.rows["species"].astype(str).value_counts()

    @property
    def radii(self) -> tuple[float, ...]:
        return self.metres, 5 * self.metres, 20 * self.metres

    def covariates(self, features: xr.Dataset) -> xr.Dataset:
        """Return what the model is fitted to and mapped on, from the features of any extent."""
        return at_radii(coarsened(features, self.step), self.radii)

    def where_known(self, covariates: xr.Dataset) -> Self:
        """Return the part that has every covariate, which is all that a model can use."""
        known, part = at_points(covariates, self.xy).notna().all(axis=1), copy(self)
        part.rows = self.rows[known.to_numpy()]
        if lost := len(known) - len(part.rows):
            warn(
                f"Species maps leave out {lost:,} of the {len(known):,} {self.unit[1]} of "
                f"{self.name}, where a feature has no data."
            )
        return part

    @abstractmethod
    def fit(
        self, covariates: xr.Dataset, names: Sequence[str], seed: int
    ) -> SurveyModel | RecordsModel | TracksModel:
        """Fit a model that holds these species."""

    @abstractmethod
    def detections(self, name: str) -> gpd.GeoDataFrame:
        """Return the points to draw over a species' map, each with its `kind`."""

    def _report_outside(self, given: int) -> None:
        if self.rows.empty:
            raise InputError(
                f"[species]: none of the {given:,} {self.unit[1]} in {self.name} lies in the study "
                "area. Check the area, and that latitude and longitude are not swapped."
            )
        if outside := given - len(self.rows):
            note(f"{self.name}: {outside:,} of {given:,} {self.unit[1]} lie outside the area.")

    def _points_of(self, name: str, kind: str) -> gpd.GeoDataFrame:
        return self.rows.loc[self.rows["species"] == name, ["geometry"]].assign(kind=kind)


class Stations(Evidence):
    """One sensor's survey, at the stations that have a position on the grid and some effort."""

    kind, unit, seconds = "survey", ("station", "stations"), (0.4, 1.2e-6)

    def __init__(self, survey: Survey, grid: GeoBox) -> None:
        self.survey, counts = survey, event_counts(survey)
        rows = station_positions(survey.deployments).assign(nights=trap_nights(survey))
        rows = rows[rows["nights"] != 0].dropna(subset=["latitude", "longitude"])
        super().__init__(f"the {survey.sensor} survey", rows, grid, _SURROUNDINGS_METRES)
        if unused := len(counts) - len(self.rows):
            note(
                f"Species maps leave out {unused:,} of {len(counts):,} {survey.sensor} stations, "
                "which have no trap-night or no position in the area."
            )
        self._counts = counts.rename(columns=str)

    @property
    def counts(self) -> pd.DataFrame:
        return self._counts.loc[self.rows.index]

    @property
    def found(self) -> pd.Series:
        return (self.counts > 0).sum()

    def fit(self, covariates: xr.Dataset, names: Sequence[str], seed: int) -> SurveyModel:
        effort = self.rows["nights"]
        if effort.isna().all():
            warn(f"Species maps take effort to be equal, because {self.name} has no dates.")
        # Species that are not mapped still inform those that are.
        return library.fit_survey(
            self.counts.loc[:, self.found > 0],
            at_points(covariates, self.xy),
            effort.fillna(1),
            self.xy,
            seed=seed,
        )

    def detections(self, name: str) -> gpd.GeoDataFrame:
        events = self.counts[name]
        kind = np.where(events > 0, "detected", "not detected")
        return self.rows[["geometry"]].assign(kind=kind, station=self.rows.index, events=events)


class Sightings(Evidence):
    """Records without absences."""

    kind, unit, seconds = "sightings", ("record", "records"), (3, 3e-5)

    def __init__(self, path: Path, grid: GeoBox) -> None:
        rows = library.read_records(path)
        super().__init__(path.name, rows, grid, _SURROUNDINGS_METRES)
        self._report_outside(len(rows))

    @property
    def random_background(self) -> bool:
        """Where one species has most of the records, they do not show where people looked."""
        return bool(self.found.max() >= self.found.sum() / 2)

    def fit(self, covariates: xr.Dataset, names: Sequence[str], seed: int) -> RecordsModel:
        background = places = None
        if self.random_background:
            box = grid_of(covariates).boundingbox
            drawn = np.random.default_rng(seed).uniform(box[:2], box[2:], (_BACKGROUND_PLACES, 2))
            places = pd.DataFrame(drawn, columns=["x", "y"])
            background = at_points(covariates, places).dropna()
        return library.fit_records(
            self.rows["species"],
            at_points(covariates, self.xy),
            background,
            species=names,
            xy=self.xy,
            background_xy=places,
            seed=seed,
        )

    def detections(self, name: str) -> gpd.GeoDataFrame:
        return self._points_of(name, "record")


class Tracks(Evidence):
    """GPS fixes. Their model chooses its own radii, from the length of the animals' steps."""

    kind, unit, seconds = "tracks", ("fix", "fixes"), (15, 2e-6)

    def __init__(self, path: Path, grid: GeoBox) -> None:
        rows = library.read_tracks(path)
        super().__init__(path.name, rows, grid, _GPS_ERROR_METRES)
        self._report_outside(len(rows))

    def covariates(self, features: xr.Dataset) -> xr.Dataset:
        return coarsened(features, self.step)

    def fit(self, covariates: xr.Dataset, names: Sequence[str], seed: int) -> TracksModel:
        return library.fit_tracks(self.rows, covariates, species=names, seed=seed)

    def detections(self, name: str) -> gpd.GeoDataFrame:
        fixes = self._points_of(name, "fix")
        return fixes.iloc[:: -(-len(fixes) // _MOST_FIXES_DRAWN)]
