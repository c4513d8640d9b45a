"""Distances to synthetic lines, beside Shapely's search for each cell's nearest segment.

Run `python -m benchmarks.distances`.
"""

from __future__ import annotations

import time

import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from benchmarks.measure import report
from conservai_geo.files.distances import distance_to_shapes
from conservai_geo.grid import cell_centres

GRID = GeoBox.from_bbox((500_000, 5_000_000, 510_000, 5_010_000), "EPSG:32633", resolution=10)
# The number of winding lines, their vertices, and the metres between those.
CASES = {"dense": (3000, 100, 5), "sparse": (3, 3000, 2)}
# Shapely measures from one cell in this many, and its time is scaled up.
EVERY = 23


def main() -> None:
    rng, box = np.random.default_rng(0), GRID.boundingbox
    centres = shapely.points(np.dstack(np.meshgrid(*cell_centres(GRID))).reshape(-1, 2)[::EVERY])
    for name, (count, vertices, step) in CASES.items():
        turns = rng.uniform(0, 7, (count, 1)) + rng.normal(0, 0.1, (count, vertices)).cumsum(1)
        points = step * np.dstack([np.cos(turns), np.sin(turns)]).cumsum(1)
        points += rng.uniform(box[:2], box[2:], (count, 1, 2))
        lines = gpd.GeoSeries(shapely.linestrings(points))
        distance_to_shapes(lines[:1], GRID[:5, :5]).compute()  # compiles
        start = time.process_time()
        ours = distance_to_shapes(lines, GRID).values
        seconds = time.process_time() - start

        ends = np.stack([points[:, :-1], points[:, 1:]], axis=2).reshape(-1, 2, 2)
        tree, start = shapely.STRtree(shapely.linestrings(ends)), time.process_time()
        _, theirs = tree.query_nearest(centres, return_distance=True, all_matches=False)
        report(f"{name}: times as fast as Shapely", EVERY * (time.process_time() - start) / seconds)
        report("  CPU seconds for a million cells", seconds)
        report("  largest difference in metres", abs(ours.ravel()[::EVERY] - theirs).max())


if __name__ == "__main__":
    main()
