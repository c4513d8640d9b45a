"""Remote JPEG 2000 files, with ESA's 11 by 11 tiles at a smaller size. Pixels are synthetic."""

from pathlib import Path

import numpy as np
import pytest
import rasterio

from conservai_geo.imagery import composite, find_scenes
from conservai_geo.imagery.read import jpeg2000
from conservai_geo.imagery.read.download import download_estimate
from tests.imagery.scenes import ALWAYS, layers_of, make_item, utm_grid, write_catalog, write_raster

TILE, SIDE = 64, 686
GRID = utm_grid(SIDE)
TILED = {"blockxsize": TILE, "blockysize": TILE, "resolutions": 3}
ROWS, COLUMNS = np.indices((SIDE, SIDE))
NOISE = np.random.default_rng(0).integers(200, 900, (SIDE, SIDE))
# Empty tiles take a few bytes, so the edge of a swath puts the others far from the first guess.
RED = {"full": NOISE, "swath edge": NOISE * (COLUMNS > 600 - ROWS / 2)}


@pytest.fixture(autouse=True)
def scaled_down(monkeypatch):
    monkeypatch.setattr(jpeg2000, "_CHEAP_BYTES", jpeg2000._CHEAP_BYTES * TILE**2 // 1024**2)


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpeg2000")
    return {
        name: make_item(folder, name[:4], "2024-06-01", GRID, suffix=".jp2", options=TILED, B04=red)
        for name, red in RED.items()
    }


@pytest.mark.parametrize("name", RED)
@pytest.mark.parametrize(("row", "column"), [(0, 10), (3, 9), (5, 8), (8, 7), (10, 4), (10, 10)])
def test_one_window_takes_few_requests_and_few_bytes(provider, items, name, row, column):
    provider.publish([items[name]])
    cells = np.s_[row * TILE + 5 : row * TILE + 40, column * TILE + 5 : column * TILE + 40]
    red = np.where(RED[name][cells], RED[name][cells], np.nan)
    layers = layers_of(provider.url(), GRID[cells])
    np.testing.assert_allclose(layers.ndvi, (3250 - red) / (3250 + red), atol=1e-6)
    header, *tiles = provider.requests("B04")
    assert header["status"] == 206 and 1 <= len(tiles) <= 5
    assert sum(request["bytes"] for request in tiles) < 20 * TILE**2 * 1.3


@pytest.mark.parametrize(
    "grid",
    [GRID, GRID[100:300, 350:600], GRID[300:, 300:].zoom_out(2), GRID.zoom_out(4)],
    ids=["whole", "several rows", "overview", "coarsest overview"],
)
def test_remote_tiles_give_what_the_file_on_disk_does(provider, items, tmp_path, grid):
    provider.publish([items["swath edge"]])
    local = layers_of(write_catalog(tmp_path, [items["swath edge"]]), grid)
    assert layers_of(provider.url(), grid).identical(local) and local.ndvi.count() > 1000
    assert not provider.requests("HEAD")  # GDAL would begin with one.


@pytest.mark.parametrize(
    "options",
    [{"tlm": "YES", "plt": "YES"}, {"tileparts": "RESOLUTIONS"}, {"jp2boxes_after_jp2c": "YES"}],
    ids=["table of lengths", "tiles in parts", "CRS at the end"],
)
def test_other_layouts_give_the_same_pixels(provider, tmp_path, options):
    grid, red = GRID[:200, :200], NOISE[:200, :200]
    item = make_item(tmp_path, "a", "2024-06-01", grid, suffix=".jp2", options=TILED)
    write_raster(tmp_path / "a/B04.jp2", red, grid, **TILED, **options)
    provider.publish([item])
    expected = (3250 - red[130:, 70:]) / (3250 + red[130:, 70:])
    np.testing.assert_allclose(layers_of(provider.url(), grid[130:, 70:]).ndvi, expected, atol=1e-6)


def test_dark_pixels_are_sampled_from_the_whole_remote_file(provider, tmp_path):
    grid, how = GRID[:200, :200], {"suffix": ".jp2", "options": TILED}
    provider.publish([make_item(tmp_path, "a", "2024-06-01", grid, offset=None, added=1000, **how)])
    (scene,) = find_scenes(provider.url(), grid, *ALWAYS, indices=["ndvi"])
    assert (scene.bands["B04"].offset, scene.settled_by) == (-0.1, "dark pixels, at 1250")
    assert len(provider.requests("B04")) == 2


def test_tiles_out_of_order_give_the_same_pixels(provider, tmp_path):
    grid, red, path = GRID[:200, :200], NOISE[:200, :200], tmp_path / "a/B04.jp2"
    item = make_item(tmp_path, "a", "2024-06-01", grid, suffix=".jp2", options=TILED, B04=red)
    marker = b"\xff\x90\x00\x0a"
    header, *tiles = path.read_bytes()[:-2].split(marker)
    path.write_bytes(marker.join([header, tiles[0], *tiles[:0:-1]]) + b"\xff\xd9")
    provider.publish([item])
    local = layers_of(write_catalog(tmp_path, [item]), grid[70:, :60])
    assert layers_of(provider.url(), grid[70:, :60]).identical(local)
    with rasterio.open(path) as file:
        assert (file.read(1) == red).all()


def test_a_truncated_file_is_named(provider, tmp_path):
    grid, red, path = GRID[:200, :200], NOISE[:200, :200], tmp_path / "a/B04.jp2"
    item = make_item(tmp_path, "a", "2024-06-01", grid, suffix=".jp2", options=TILED, B04=red)
    path.write_bytes(path.read_bytes()[:20_000])
    provider.publish([item])
    with pytest.raises(ConnectionError, match="Scene a: cannot read B04"):
        layers_of(provider.url(), grid[130:, 130:])


@pytest.mark.parametrize("zoom", [1, 4])
def test_the_estimate_knows_that_a_coarse_grid_fetches_whole_tiles(provider, items, zoom):
    item, grid = items["full"], GRID.zoom_out(zoom)
    sized = {
        key: {**asset, "file:size": Path(asset["href"]).stat().st_size}
        for key, asset in item["assets"].items()
    }
    provider.publish([{**item, "assets": sized}])
    scenes = find_scenes(provider.url(), grid, *ALWAYS, indices=["ndvi"])
    composite(scenes, grid, indices=["ndvi"]).compute()
    fetched = sum(request["bytes"] for request in provider.requests("jp2"))
    assert download_estimate(scenes, grid, ["ndvi"]) == pytest.approx(fetched, rel=0.1)
