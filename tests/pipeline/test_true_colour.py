"""Each period's picture, from synthetic scenes of known colours."""

import base64
import io

import folium
import numpy as np
import pytest
import rasterio
import xarray as xr
from PIL import Image

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from conservai_geo.imagery import composite, find_scenes
from conservai_geo.imagery.composites import mosaic
from conservai_geo.store.pictures import read_reflectance
from tests.export.test_plots import children
from tests.imagery.scenes import make_item, utm_grid, write_catalog
from tests.studies import TWO_YEARS, write_raster

GRID = utm_grid()
FOREST = {"B04": 300, "B03": 600, "B02": 200}


def scenes_study(folder, **sections):
    """A forest whose north-west corner is bare in 2024, when its last row is under cloud."""
    red, classes = np.full(GRID.shape.yx, 300), np.full(GRID.shape.yx, 4)
    red[:8, :8], classes[-1] = 2500, 9
    items = [
        make_item(folder, "first", "2020-06-01", GRID, **FOREST),
        make_item(folder, "second", "2024-06-01", GRID, **FOREST | {"B04": red, "SCL": classes}),
    ]
    imagery = {"catalog": str(write_catalog(folder, items)), "indices": ["ndvi"], "cloud_buffer": 0}
    imagery |= sections.pop("imagery", {})
    like = write_raster(folder / "like.tif", np.ones(GRID.shape.yx, np.float32), GRID)
    return cg.Study(area={"like": like}, periods=TWO_YEARS, imagery=imagery, **sections)


pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")


@pytest.fixture(scope="module")
def felled(tmp_path_factory):
    folder, reads, read = tmp_path_factory.mktemp("felled"), [], mosaic.read_counts

    def counted(scene, band, *others):
        reads.append((scene.id, band))
        return read(scene, band, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mosaic, "read_counts", counted)
        return cg.run(scenes_study(folder, output={"zarr": True}), folder / "out"), reads


def test_picture_holds_the_composites_colours_and_each_band_is_read_once(felled):
    result, reads = felled
    assert len(reads) == len(set(reads)) == 2 * 4
    path = result.folder / "layers/2024/true_colour.tif"
    with rasterio.open(path) as file:
        assert [band.name for band in file.colorinterp] == ["red", "green", "blue"]
        assert (file.dtypes[0], file.nodata) == ("uint8", 0)
    colours = read_reflectance(path, result.grid).to_dataarray().values
    np.testing.assert_allclose(colours[:, 20, 20], [0.03, 0.06, 0.02], atol=0.001)
    np.testing.assert_allclose(colours[:, 2, 2], [0.25, 0.06, 0.02], atol=0.002)
    assert np.isnan(colours[:, -1]).all() and np.isfinite(colours[:, :-1]).all()


def test_unchanged_land_has_one_colour_in_every_period_and_output(felled):
    result, _ = felled
    atlas = Atlas(result)
    before, after = (atlas.image(atlas.picture(year), 32) for year in TWO_YEARS)
    red, green, blue, _ = forest = after.getpixel((20, 20))
    assert forest == before.getpixel((20, 20)) and green > red > blue
    plotted = result.plot("true_colour", period=2024).axes[0].images[0].get_array()
    np.testing.assert_array_equal(plotted, after)
    *_, overlay = children(result.explore("true_colour"), folium.raster_layers.ImageOverlay)
    web = Image.open(io.BytesIO(base64.b64decode(overlay.url.split(",")[1])))
    for (x, y), cell in {(0.1, 0.1): (3, 3), (0.6, 0.6): (20, 20)}.items():
        shown = web.getpixel((int(x * web.width), int(y * web.height)))
        assert shown == pytest.approx(after.getpixel(cell), abs=4)
    assert web.getpixel((web.width // 2, web.height - 8))[3] == 0


def test_datasets_hold_only_layers_of_values_and_a_public_copy_keeps_the_picture(felled, tmp_path):
    result, _ = felled
    assert "true_colour" not in result.layers
    assert set(xr.open_zarr(result.folder / "layers.zarr")) >= set(result.layers)
    path = "layers/2020/true_colour.tif"
    public = cg.publish(result, tmp_path)
    assert (public.folder / path).read_bytes() == (result.folder / path).read_bytes()


def test_feature_of_that_name_keeps_it(tmp_path):
    own = write_raster(tmp_path / "own.tif", np.full(GRID.shape.yx, 0.25, np.float32), GRID)
    features = {name: {"path": own, "range": [0, 1]} for name in ("true_colour", "red")}
    result = cg.run(scenes_study(tmp_path, features=features), tmp_path / "out")
    assert float(result.layers["true_colour"].mean()) == float(result.layers["red"].mean()) == 0.25
    assert Atlas(result).picture().path == "layers/2024/true_colour (imagery).tif"


def test_study_goes_without_when_a_band_is_lacking_or_it_says_so(tmp_path):
    study = scenes_study(tmp_path)
    (tmp_path / "first/B02.tif").unlink()
    result = cg.run(study, tmp_path / "out")
    assert Atlas(result).picture() is None
    assert (
        "There is no true colour, because scene first lacks B02 (blue)." in result.manifest["notes"]
    )
    plain = scenes_study(tmp_path, imagery={"true_colour": False})
    assert cg.check(plain).disk_bytes < cg.check(scenes_study(tmp_path)).disk_bytes


def test_gap_in_a_band_that_only_the_picture_needs_changes_no_index(tmp_path):
    blue = np.full(GRID.shape.yx, 200)
    blue[:4] = 0
    items = [
        make_item(tmp_path, "gap", "2024-06-01", GRID, B02=blue, B04=900),
        make_item(tmp_path, "whole", "2024-06-11", GRID, B02=400, B04=300),
    ]
    catalog = write_catalog(tmp_path, items)
    scenes = find_scenes(catalog, GRID, "2024-06-01", "2024-06-30", indices=["ndvi"])
    plain, coloured = (
        composite(scenes, GRID, indices=["ndvi"], true_colour=flag, cache=tmp_path / "cache")
        for flag in (False, True)
    )
    xr.testing.assert_equal(plain, coloured[[*plain]])
    np.testing.assert_allclose(coloured["blue"][[0, 9], 0], [0.04, 0.03], rtol=1e-6)
