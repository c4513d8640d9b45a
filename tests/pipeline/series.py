"""Seeded synthetic scenes, with planted clearings, regrowth, haze, shadow and a shift."""

from datetime import date

import numpy as np
import shapely
from scipy import ndimage

import conservai_geo as cg
from tests.studies import utm_grid, write_raster, write_shapes

SIDE, YEARS = 120, range(2017, 2023)
GRID = utm_grid((SIDE, SIDE), 10)
BANDS = "B02", "B03", "B04", "B08", "B11"
FOREST, GRASS = [0.022, 0.042, 0.024, 0.34, 0.14], [0.035, 0.062, 0.062, 0.27, 0.19]
SOILS = [0.08, 0.11, 0.15, 0.25, 0.31], [0.05, 0.07, 0.09, 0.2, 0.24], [0.03, 0.04, 0.05, 0.1, 0.17]
HAZE = np.array([0.09, 0.08, 0.07, 0.04, 0.02])[:, None, None]
SHIFTED_FROM, SHIFT = 3, np.array([1.1, 1.1, 1.3, 0.88, 1.1])[:, None, None]


class Series:
    """`cleared` holds the position of each cell's clearing, and `regrown` where that grew back."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.vigour = 1 + 0.05 * self._smooth(3)
        self.grass = self._smooth(12) > 1.1
        self.cleared, self.soil = np.zeros((2, SIDE, SIDE), int)
        self.regrown = np.zeros((SIDE, SIDE), bool)
        for number in range(20):
            gap = (self._distance() < random.uniform(3, 7)) & ~self.grass & (self.cleared == 0)
            self.cleared[gap], self.soil[gap] = 1 + number % 5, number % 3
            self.regrown[gap] = number % 2 and number % 5 < 3
        # The cloud mask misses these in every scene of a period, the first and the last included.
        self.haze = {n: np.exp(-((self._distance() / 22) ** 2)) for n in (0, 2, 5)}
        self.shadow = {4: self._distance() < 14}

    def _smooth(self, cells):
        noise = ndimage.gaussian_filter(self.random.normal(size=(SIDE, SIDE)), cells)
        return (noise - noise.mean()) / noise.std()

    def _distance(self):
        y, x = np.indices((SIDE, SIDE)) - self.random.uniform(10, SIDE - 10, (2, 1, 1))
        return np.hypot(y, x)

    def _scene(self, number):
        age = number - self.cleared
        bare = (self.cleared > 0) & (age >= 0) & ~(self.regrown & (age >= 2))
        cover = np.where(bare, 2 + self.soil, self.grass)
        values = np.moveaxis(np.array([FOREST, GRASS, *SOILS])[cover], -1, 0)
        values[3] *= self.vigour * (1 + 0.02 * self._smooth(4))
        values *= self.random.normal(1, 0.04, values.shape) * (
            SHIFT if number >= SHIFTED_FROM else 1
        )
        values *= np.where(self.shadow.get(number, False), 0.35, 1)
        values += HAZE * self.haze.get(number, 0)
        cloud = self._smooth(10) > 1.6
        bands = dict(zip(BANDS, np.where(cloud, 6000, values * 1e4), strict=True))
        return bands | {"SCL": np.where(cloud, 9, 4)}

    def study(self, folder, scenes=4, years=YEARS, **sections):
        (folder / "scenes").mkdir()
        for year in years:
            for day in range(scenes):
                for band, values in self._scene(YEARS.index(year)).items():
                    name = f"{date(year, 7, 1 + 5 * day)}_{band}.tif"
                    write_raster(folder / "scenes" / name, values.astype(np.uint16), GRID)
        halves = [shapely.box(0, 0, 60, SIDE), shapely.box(60, 0, SIDE, SIDE)]
        zones = write_shapes(folder / "zones.gpkg", halves, 10, name=["West", "<b>East</b>"])
        return cg.Study(
            area={"like": next((folder / "scenes").iterdir()), "zones": zones},
            periods={str(year): [f"{year}-06-01", f"{year}-08-31"] for year in years},
            imagery={"catalog": str(cg.imagery.build_catalog(folder / "scenes"))},
            **sections,
        )
