"""Studies without dates, and features that are no term of H, on small synthetic rasters."""

import re
import zipfile

import numpy as np
import pytest
import shapely

import conservai_geo as cg
from tests.studies import assert_recomputable, write_raster, write_shapes

COVER = np.tile(np.linspace(0, 100, 30, dtype=np.float32), (30, 1))
HEIGHT = np.where(COVER.T < 90, 1000 + 5 * COVER.T, np.float32("nan"))


def sections(folder):
    cover = write_raster(folder / "cover.tif", COVER)
    height = {"path": write_raster(folder / "height.tif", HEIGHT), "units": "m"}
    features = {"cover": {"path": cover, "range": [0, 100]}, "height": height}
    return {"area": {"like": cover}, "features": features}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undated")
    felled = {"clear": write_shapes(folder / "felled.gpkg", [shapely.box(0, 0, 30, 10)])}
    return cg.run(cg.Study(**sections(folder), scenarios={"felled": felled}), folder / "out")


def test_covariate_is_stored_and_is_no_part_of_h(result):
    np.testing.assert_array_equal(result.layers["height"][0], HEIGHT)
    np.testing.assert_allclose(result.layers["habitat"][0], COVER / 100, atol=1e-6)
    assert list(result.manifest["terms"]) == ["cover"]
    record = result.manifest["covariates"]["height"]
    assert record["units"] == "m"
    assert record["legend"] == pytest.approx([1000, np.nanmax(HEIGHT)])
    assert not [path for path in result.manifest["layers"] if "felled/height" in path]
    assert_recomputable(result.folder)


def test_public_copy_keeps_the_covariate(result, tmp_path):
    copy = cg.publish(result, tmp_path / "public")
    np.testing.assert_array_equal(copy.layers["height"][0], HEIGHT)
    assert copy.manifest["covariates"] == result.manifest["covariates"]


def test_study_without_periods_shows_no_dates(result):
    assert result.manifest["periods"] == {"undated": {"start": None, "end": None, "scenes": []}}
    with zipfile.ZipFile(next(result.folder.glob("*.qgz"))) as project:
        texts = [project.read(name).decode() for name in project.namelist() if ".qgs" in name]
    assert "layers/undated/height.tif" in texts[0]
    texts += [
        (result.folder / name).read_text("utf-8") for name in ("report.html", "manifest.json")
    ]
    for text in texts:
        assert not re.search("0001-01-01|9999-12-31|None to", text)


def test_maps_of_a_study_without_periods_have_no_time_in_their_titles(result):
    assert result.plot("height").axes[0].get_label() == "Height"
    page = (result.folder / "report.html").read_text("utf-8")
    assert "<figcaption>Habitat index</figcaption>" in page


def test_sources_use_all_their_records_without_periods(tmp_path):
    study = cg.Study(**sections(tmp_path), biodiversity={"sources": [{"plugin": "survey", "a": 1}]})
    assert study.biodiversity.sources[0].model_dump() == {
        "plugin": "survey",
        "dates": "all",
        "a": 1,
    }


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"weights": {"cover": 1, "height": 1}}, "'height' is a covariate"),
        ({"ranges": {"height": [0, 1]}}, "'height' is a covariate"),
        ({"connectivity": {"from": "height"}}, "'height' is a covariate"),
        ({"imagery": {}}, r"\[imagery\] needs dates"),
        ({"biodiversity": {"sources": [{"plugin": "a", "dates": "period"}]}}, r"needs \[periods\]"),
    ],
)
def test_what_needs_a_score_or_dates_is_refused(tmp_path, more, message):
    with pytest.raises(ValueError, match=message):
        cg.Study(**sections(tmp_path), **more)
