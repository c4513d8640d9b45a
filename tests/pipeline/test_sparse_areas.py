"""A boundary that fills little of its box: parcels at the ends of ten blocks."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from shapely import box

import conservai_geo as cg
from conservai_geo.files import bands
from conservai_geo.grid import BLOCK
from conservai_geo.imagery import build_catalog
from conservai_geo.imagery.composites.block import Block
from conservai_geo.pipeline import draft
from conservai_geo.pipeline.steps import features
from tests.studies import YEAR, assert_recomputable, utm_grid, write_raster, write_shapes

SHAPE = 24, 10 * BLOCK
GRID = utm_grid(SHAPE, 20)
PADDED_ROWS = 24 + 2 * 8  # with the radius of the windows
# The second ends beside its block's edge, so that its windows reach into the second block.
PARCELS = [box(0, 0, 40, 24), box(980, 0, 1015, 24), box(SHAPE[1] - 60, 0, SHAPE[1], 24)]
STATIONS = [10, 30, 990, 1005, 5600, SHAPE[1] - 30]  # columns; one lies between the parcels


def write_survey(folder, random):
    columns = np.array(STATIONS)
    x, y = GRID.affine @ (columns, np.full(columns.shape, 12))
    longitude, latitude = rasterio.warp.transform("EPSG:32633", "EPSG:4326", x, y)
    names = [f"S{column}" for column in STATIONS]
    places = {"deployment": names, "latitude": latitude, "longitude": longitude}
    records = {
        "deployment": random.choice(names, 90),
        "species": random.choice(["Sus scrofa", "Lynx lynx", "Meles meles", "Vulpes vulpes"], 90),
        "timestamp": pd.date_range("2024-06-02", periods=90, freq="12h"),
    }
    folder.mkdir()
    deployments = pd.DataFrame(places).assign(start="2024-06-01", end="2024-08-01")
    deployments.to_csv(folder / "deployments.csv", index=False)
    pd.DataFrame(records).to_csv(folder / "detections.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("parcels"), np.random.default_rng(0)
    (folder / "scenes").mkdir()
    for band, (low, high) in {"B04": (300, 1500), "B08": (2000, 4000), "SCL": (4, 5)}.items():
        values = random.integers(low, high, SHAPE, np.uint16)
        write_raster(folder / "scenes" / f"2024-06-02_{band}.tif", values, GRID)
    cover = write_raster(folder / "cover.tif", random.random(SHAPE, np.float32), GRID)
    survey = write_survey(folder / "survey", random)
    return {
        "area": {"boundary": write_shapes(folder / "parcels.gpkg", PARCELS, 20), "resolution": 20},
        "periods": YEAR,
        "imagery": {
            "catalog": str(build_catalog(folder / "scenes", offset=0)),
            "indices": ["ndvi"],
        },
        "features": {"cover": {"path": cover}},
        "connectivity": {"from": "ndvi", "radius": 160},
        "biodiversity": {"sources": [{"plugin": "survey", "path": survey}]},
    }


@pytest.fixture
def work(monkeypatch):
    """Record the width of what is composited, read from the own raster, and masked for writing."""
    found = defaultdict(list)

    def spy(owner, name, width):
        real = getattr(owner, name)

        def counting(*arguments, **options):
            if cells := width(*arguments):
                found[name].append(cells)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, counting)

    spy(Block, "_compute", lambda block: block.grid.width * block.grid.height / PADDED_ROWS)
    spy(draft, "rounded", lambda cells, precision: precision == "four digits" and cells.shape[1])
    spy(
        bands.Band,
        "read",
        lambda band, file, rows, columns, *_: (
            band.path == found["cover"] and columns.stop - columns.start
        ),
    )
    return found


def test_only_the_blocks_near_the_boundary_are_worked(sections, work, tmp_path):
    work["cover"] = sections["features"]["cover"]["path"].resolve()
    result = cg.run(cg.Study(**sections | {"biodiversity": None}), tmp_path)
    assert sum(work["_compute"]) <= 3.1 * BLOCK
    assert 0 < sum(work["read"]) <= 2 * 3.1 * BLOCK  # by the check, and by the run
    assert work["rounded"] == [BLOCK] * 2 * 3  # the current and H's two spreads
    with rasterio.open(tmp_path / "layers/2024/habitat.tif") as file:
        held = [x for x in range(20) if file.get_tag_item(f"BLOCK_OFFSET_{x}_0", "TIFF", 1)]
        assert held == [0, 1, 19]
        assert np.isfinite(file.read(1)).sum() == 24 * (40 + 35 + 60)
    assert_recomputable(result.folder)


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
def test_the_result_is_that_of_working_every_block(sections, work, tmp_path, monkeypatch):
    spared = cg.run(cg.Study(**sections), tmp_path / "spared")
    assert sum(work["_compute"]) <= 4.1 * BLOCK  # now also that of the lone station
    monkeypatch.setattr(features, "needed_land", lambda plan: None)
    whole = cg.run(cg.Study(**sections), tmp_path / "whole")
    xr.testing.assert_allclose(spared.layers, whole.layers, rtol=1e-6)
    assert spared.manifest["biodiversity"] == whole.manifest["biodiversity"]


def test_the_estimate_counts_only_those_blocks(sections):
    parcels = cg.Study(**sections | {"biodiversity": None, "connectivity": None})
    like = {"like": sections["features"]["cover"]["path"]}
    box = cg.Study(**sections | {"biodiversity": None, "connectivity": None, "area": like})
    assert cg.check(parcels).disk_bytes / cg.check(box).disk_bytes == pytest.approx(0.2, abs=0.02)
