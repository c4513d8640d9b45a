from itertools import pairwise

import numpy as np
import pytest
import rasterio
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import ImageColor

from conservai_geo.colours import CHANGE, RAMPS
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.legends import round_steps
from conservai_geo.store.result import StoredResult
from tests.studies import utm_grid, write_raster

# Linear RGB as seen without one kind of cone (Machado, Oliveira and Fernandes 2009).
VISIONS = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def lab(colours, vision):
    rgb = np.array([ImageColor.getrgb(colour) for colour in colours]) / 255
    linear = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = (linear @ np.transpose(VISIONS[vision])).clip(0, 1)
    x, y, z = np.cbrt(seen @ TO_XYZ.T / TO_XYZ.sum(axis=1)).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISIONS)
def test_ramps_darken_steadily_and_loss_differs_from_gain_with_any_colour_vision(vision):
    for name, colours in {**RAMPS, "loss": CHANGE[3::-1], "gain": CHANGE[3:]}.items():
        assert (np.diff(lab(colours, vision)[:, 0]) < -5).all(), name
    apart = np.linalg.norm(lab(CHANGE[:3], vision) - lab(CHANGE[:3:-1], vision), axis=1)
    assert apart.min() > 30


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e7))
def test_round_steps_cover_any_range(low, span):
    assume(span > abs(low) * 1e-6)
    steps = round_steps(low, low + span)
    assert 2 <= len(steps) <= 6
    assert all(a < b for a, b in pairwise(steps))
    assert steps[0] <= low + span * 1e-5 and steps[-1] >= low + span * (1 - 1e-5)


def test_layer_has_one_legend_in_every_period_and_scenario(awkward):
    legends = {}
    for layer in Atlas(awkward).layers:
        if layer.spec.scope != "pair":
            legends.setdefault(layer.spec.name, set()).add(Atlas(awkward).legend(layer))
    assert len(legends["current"]) == 1
    assert all(len(own) == 1 for own in legends.values())


def test_maps_are_read_from_overviews(awkward, tmp_path):
    grid = utm_grid((2048, 2048))
    path = tmp_path / "layers/2024/habitat.tif"
    path.parent.mkdir(parents=True)
    write_raster(path, np.full(grid.shape, 0.25, np.float32), tiled=True)
    with rasterio.open(path, "r+") as layer:
        layer.build_overviews([2, 4])
        layer.write(np.ones(grid.shape, np.float32), 1)
    atlas = Atlas(StoredResult(tmp_path, awkward.manifest))
    cells = atlas.cells(atlas.find("habitat"), 700)
    assert cells.shape == (700, 700)
    assert (cells == 0.25).all()
