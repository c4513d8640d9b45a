"""The studies on real data, run as written."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import ndimage

import conservai_geo as cg
from conservai_geo.files.vectors import burn
from tests.studies import assert_recomputable
from tests.support import assert_refused, conservai, shared

STUDIES = ["romania", "gran-sabana", "gran-sabana-paca", "slovenia"]


def expected(year):
    with rasterio.open(shared(f"data/sentinel2/romania-forest/expected/summer_{year}.tif")) as file:
        return dict(zip(["ndvi", "evi", "ndwi", "bsi", "clear_count"], file.read(), strict=True))


def edited(tmp_path, name, old, new):
    text = shared(f"studies/{name}.toml").read_text()
    assert old in text
    text = text.replace(old, new).replace('"../data', f'"{shared("data").as_posix()}')
    text = text.replace('"relocated-survey', f'"{shared("studies/relocated-survey").as_posix()}')
    (tmp_path / "study.toml").write_text(text)
    return tmp_path / "study.toml"


@pytest.mark.parametrize("name", [*STUDIES, "demo"])
def test_h_can_be_recomputed_from_the_files_alone(finished, name):
    result = finished(name)
    assert_recomputable(result.folder)
    for path in result.manifest["layers"]:
        with rasterio.open(result.folder / path) as layer:
            assert layer.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert layer.tags()["WEIGHTS"] == result.manifest["weights"]
            assert (layer.shape, layer.transform) == (result.grid.shape.yx, result.grid.affine)


@pytest.mark.parametrize("year", ["2016", "2020"])
def test_romanian_indices_match_the_reference(finished, year):
    layers = finished("romania").layers.sel(period=year)
    for name, values in expected(year).items():
        np.testing.assert_allclose(layers[name], values, rtol=0, atol=1e-5)


def test_romanian_felling_shows_in_h_and_the_scene_wide_shift_does_not(finished):
    result = finished("romania")
    drop = expected(2016)["ndvi"] - expected(2020)["ndvi"]
    felled = drop > 0.15
    change = result.change["habitat"].values[0]
    assert felled.sum() == 446
    assert np.median(change[felled]) <= np.median(change[~felled]) - 0.1

    patches = result.table("change_patches")
    lost = burn(patches[patches["kind"] == "loss"].geometry, result.grid)
    assert lost[felled].mean() > 0.8
    assert ndimage.binary_dilation(felled, np.ones((3, 3)))[lost].mean() > 0.9
    assert lost.mean() < 0.1


def test_slovenian_vegetation_is_not_offset_twice_and_has_no_seam(finished):
    result = finished("slovenia")
    ndvi = result.layers["ndvi"].values[0]
    assert np.median(ndvi[ndvi > 0.6]) == pytest.approx(0.85, abs=0.03)
    assert np.nanmax(ndvi) <= 1
    assert result.layers["clear_count"].max() <= 5
    assert abs(np.diff(np.nanmedian(ndvi, axis=1))).max() < 0.02
    assert list(result.manifest["terms"]) == ["ndvi", "evi", "ndwi", "biodiversity", "connectivity"]


def test_gran_sabana_stations_match_the_reference(finished):
    result = finished("gran-sabana")
    reference = pd.read_csv(shared("data/camera-traps/gran-sabana/reference_stations.csv"))
    reference = reference.rename(columns={"events_last_record": "events"}).set_index("station")
    columns = ["trap_nights", "events", "richness", "shannon", "shannon_chao", "coverage"]
    stations = result.stations.set_index("station").loc[reference.index]
    np.testing.assert_allclose(stations[columns], reference[columns], atol=1e-6)
    skill = result.manifest["biodiversity"]["periods"]["survey"][0]
    assert skill["loo_r2"] >= 0.30 and skill["block_r2"] >= 0.28
    assert 0.85 <= skill["interval_coverage"] <= 0.95
    assert result.manifest["weights"] == "declared, not learned"
    assert result.manifest["terms_left_out"] == ["imagery"]


def test_paca_weights_are_learned_and_validated_without_the_paca_in_b(finished):
    manifest = finished("gran-sabana-paca").manifest
    assert manifest["validation"]["metric"] == "auc"
    assert len(manifest["validation"]["baselines"]) == 3
    assert manifest["terms"]["biodiversity"]["high"] == pytest.approx(np.log(27))


def test_saved_weights_apply_to_another_area(finished, tmp_path):
    learned = finished("gran-sabana-paca")
    saved = f'saved = "{(learned.folder / "weights.json").as_posix()}"'
    study = edited(tmp_path, "gran-sabana-paca", 'species = "C.paca"', saved)
    study.write_text(study.read_text().replace("-61.84", "-61.3").replace("[0, 100]", "[0, 50]"))
    result = cg.run(study, tmp_path / "out")
    assert result.manifest["terms"] == learned.manifest["terms"]
    assert result.manifest["weights"].startswith("learned elsewhere")


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("romania", "radius", "raduis", ["raduis", "'radius'"]),
        ("gran-sabana", "treecover2000", "gone", ["gone.tif", "does not exist"]),
        ("gran-sabana", "[-61.84, 5.456, -61.01,", "[-51.84, 5.456, -51.01,", ["outside"]),
        ("slovenia", "[15.1, 45.7, 16.1, 46.2]", "[5.1, 45.7, 6.1, 46.2]", ["area"]),
        ("slovenia", '"ndwi"]', '"bsi"]', ["B11"]),
        ("slovenia", 'dates = "all"', "", ['dates = "all"']),
        ("romania", "[2020-06-01, 2020-09-15]", "[2020-05-06, 2020-05-06]", ["2020", "no clear"]),
    ],
)
def test_bad_study_gets_a_message_and_exit_2(tmp_path, name, old, new, words):
    study = edited(tmp_path, name, old, new)
    assert_refused(conservai("run", study, "--out", tmp_path / "out"), *words)
    assert not (tmp_path / "out/manifest.json").exists()


def test_check_lists_every_problem_or_else_the_cost(tmp_path):
    study = edited(tmp_path, "slovenia", '"ndwi"]', '"bsi"]')
    study.write_text(study.read_text().replace("dates =", "datse =").replace("5000", "50"))
    with pytest.raises(cg.InputError, match=r"(?s)datse.*radius.*B11"):
        cg.check(study)
    cost = cg.check(shared("studies/slovenia.toml"))
    assert (cost.download_bytes, cost.resolution_m) == (0, 120)
