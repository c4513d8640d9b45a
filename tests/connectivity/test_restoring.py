"""Restoring land is never harm: seeded synthetic landscapes, before and after."""

import geopandas as gpd
import numpy as np
import pytest
from scipy import ndimage
from shapely import box

from conservai_geo.connectivity import connect_cores, connectivity_index, resistance_from_habitat
from conservai_geo.grid import as_layer
from conservai_geo.habitat.scenarios import edit_landscape, edits
from tests.studies import utm_grid

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

GRID = utm_grid((48, 56))


def boxes(rng, count, longest):
    corners = rng.integers(0, 44, (count, 2))
    sides = rng.integers(1, longest, (count, 2))
    shapes = gpd.GeoSeries([box(*a, *(a + b)) for a, b in zip(corners, sides, strict=True)])
    return shapes.affine_transform(GRID.affine.to_shapely()).set_crs(32633)


def before_and_after(rng):
    """Return patchy habitat with a road, barriers and holes, and the same with land restored."""
    field = ndimage.gaussian_filter(rng.normal(size=GRID.shape.yx), rng.uniform(1, 5))
    habitat = (rng.uniform(0, 0.7) + 0.5 * field / field.std()).clip(0, 1)
    resistance = resistance_from_habitat(habitat)
    resistance[:, rng.integers(56)] = rng.choice([100, 3000, np.inf])
    resistance[rng.random(habitat.shape) < 0.02] = rng.choice([np.inf, np.nan])
    before = as_layer(resistance, GRID).to_dataset(name="resistance").astype(np.float32)
    before["source"] = as_layer(habitat, GRID).astype(np.float32)
    restored = edits(rng.choice(["restore", "bridge"]), boxes(rng, rng.integers(1, 4), 20), 20)
    return before, edit_landscape(before, {}, restored).compute()


@pytest.mark.parametrize("seed", range(25))
def test_restoring_raises_no_resistance_between_cores_and_lowers_c_in_no_cell(seed):
    rng = np.random.default_rng(seed)
    landscapes = before_and_after(rng)
    cores = gpd.GeoDataFrame(geometry=boxes(rng, rng.integers(2, 6), 8))
    before, after = (connect_cores(each.resistance, cores) for each in landscapes)
    old, new = (x.resistances.resistance.replace(-1, np.inf) for x in (before, after))
    assert (new <= old * (1 + 1e-9)).all()
    gain = after.layers.connectivity - before.layers.connectivity
    assert gain.min() >= -1e-6
    if (new < 0.99 * old).any():
        assert gain.max() > 0


@pytest.mark.parametrize("seed", range(25))
def test_restoring_does_not_lower_mean_c_in_the_moving_window(seed):
    rng = np.random.default_rng(seed)
    landscapes, radius = before_and_after(rng), int(rng.integers(10, 21))
    before, after = (
        connectivity_index(each.resistance, each.source, radius=radius).connectivity.mean()
        for each in landscapes
    )
    assert after >= before - 0.001
