"""Coordinates at a map's edges, anywhere on the Earth."""

import numpy as np
import pytest
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from conservai_geo.export.graticule import graticule


@pytest.mark.parametrize(
    ("crs", "x", "y"),
    [(32633, 5e5, 5e6), (32720, 3e5, 8e6), (32760, 8.1e5, 8.1e6), (3035, 5.2e6, 2.5e6)],
)
def test_labels_are_true_and_neither_too_few_nor_crowded(crs, x, y):
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    for side in np.geomspace(300, 3e5, 12):
        grid = GeoBox.from_bbox((x, y, x + side, y + 0.8 * side), crs, shape=100)
        for axis, edge in enumerate(graticule(grid)):
            assert 2 <= len(edge.ticks) <= 5
            for label, share in edge.ticks:
                cell = (0, share * grid.height) if axis else (share * grid.width, 0)
                written = float(label[:-2]) * (-1 if label[-1] in "WS" else 1)
                error = (to_degrees(*grid.affine @ cell)[axis] - written + 180) % 360 - 180
                assert abs(error) < edge.step / 100
