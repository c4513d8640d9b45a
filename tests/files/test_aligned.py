"""The quick resampling of parallel grids, held to what GDAL's warper gives."""

import numpy as np
import pytest
from affine import Affine
from rasterio.enums import Resampling
from rasterio.warp import reproject

from conservai_geo.files import aligned

SOURCE = Affine(30, 0, 500_000, 0, -30, 5_000_000)


def warped(cells, steps, shape, method):
    result, scale = np.full(shape, np.nan, np.float32), 4 / max(abs(steps.a), 4)
    source = {"src_transform": SOURCE, "src_crs": "EPSG:32633", "src_nodata": np.nan}
    target = {"dst_transform": SOURCE @ steps, "dst_crs": "EPSG:32633", "dst_nodata": np.nan}
    method = Resampling[method]
    reproject(cells, result, resampling=method, XSCALE=scale, YSCALE=scale, **source, **target)
    return result


def land(gaps):
    random = np.random.default_rng(0)
    cells = (10 ** random.uniform(-6, 3, (41, 50))).astype(np.float32)
    cells[random.random(cells.shape) < gaps] = np.nan
    return cells


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    "steps",
    [
        Affine(1 / 4, 0, -2, 0, 1 / 4, 3),
        Affine(0.37, 0, 1.234, 0, 0.61, -4.321),
        Affine(1, 0, 0.5, 0, 1, 0.25),
        Affine(1.3, 0, 0.11, 0, -1.3, 45.07),
    ],
)
def test_finer_cells_are_those_of_the_warper(steps, method, gaps):
    found = getattr(aligned, method)(land(gaps), steps, (170, 220))
    np.testing.assert_allclose(found, warped(land(gaps), steps, (170, 220), method), rtol=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.7])
@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        (Affine(2, 0, 2, 0, 2, 1), (20, 24)),
        (Affine(3, 0, 0, 0, 3, 0), (13, 16)),
        (Affine(10, 0, 3, 0, 5, 1), (8, 4)),
    ],
)
def test_averages_are_those_of_the_warper(steps, shape, gaps):
    assert aligned.nests((41, 50), steps, shape)
    found = aligned.average(land(gaps), steps, shape)
    np.testing.assert_allclose(found, warped(land(gaps), steps, shape, "average"), rtol=1e-6)
