"""H and C, tested on tracked animals that were left out."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, stats

import conservai_geo as cg
from conservai_geo.pipeline.steps.tracks.report import BLURRED, DENSITY, MAP, finding
from conservai_geo.species.tracks.ranking import against_control, blurred
from tests.pipeline.test_species import degrees, study_of
from tests.studies import assert_recomputable

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

RHEA, REINDEER = "Rhea americana", "Rangifer tarandus"


def run_tracks(folder, choices, **sections):
    """Run animals that each step to the most open of three places, or else the most wooded."""
    rng, tables = np.random.default_rng(0), []
    for animal, choose in enumerate(choices):
        places = degrees(choose(rng.random((3, 200)), axis=0), rng.random(200))
        times = pd.date_range("2024-03-01", periods=200, freq="4h")
        tables.append(pd.DataFrame({"animal": animal, "timestamp": times, **places}))
    pd.concat(tables).assign(species=RHEA).to_csv(folder / "tracks.csv", index=False)
    study = study_of(folder, {"tracks": folder / "tracks.csv"}, survey=False)
    return cg.run(cg.Study(**study, **sections), folder / "out")


def scores(result):
    return result.table("tracks_skill").set_index("layer")


def test_reindeer_study_runs_as_written(finished):
    result = finished("reindeer")
    assert_recomputable(result.folder)
    table = scores(result)
    assert list(table.index) == ["H", "C", MAP, BLURRED, DENSITY]
    assert (table["animals"] == 9).all()
    assert table["has_skill"].all()
    # An independent fit to the same tracks scores 0.529 for the map and for C.
    assert table["auc"][[MAP, "C"]].tolist() == pytest.approx([0.529, 0.529], abs=0.006)
    (own,) = result.table("species_skill").itertuples()
    assert table["auc"][[MAP, DENSITY]].tolist() == pytest.approx([own.auc, own.auc_density], 0.004)
    page = (result.folder / "report.html").read_text("utf-8")
    assert f"H and C predict the steps of {REINDEER} slightly better than chance." in page
    assert "the circuit shows no gain here" in page
    assert "Just knowing where the other animals go" in page


def test_c_has_not_seen_the_animals_that_test_it(tmp_path):
    """Each of two animals shuns what the other likes. A map fitted to both would suit both."""
    circuit = {"from": RHEA, "radius": 600, "resolution": 120}
    result = run_tracks(
        tmp_path, [np.min, np.max], connectivity=circuit, weights={"connectivity": 1}
    )
    table = scores(result)
    assert table["auc"].max() < 0.4
    assert table["auc"]["H"] == pytest.approx(table["auc"]["C"])
    assert "H and C do not predict the steps" in (result.folder / "report.html").read_text("utf-8")


def test_c_from_a_feature_is_tested_and_a_public_copy_keeps_c_but_not_the_test(tmp_path):
    circuit = {"from": "cover", "radius": 600, "resolution": 120}
    result = run_tracks(tmp_path, [np.max] * 3, connectivity=circuit)
    assert scores(result)["auc"].drop(DENSITY).min() > 0.6
    public = cg.publish(result, tmp_path / "public", sensitive=RHEA)
    assert "connectivity" in public.layers
    for path in public.folder.rglob("*.*"):
        assert RHEA.encode() not in path.read_bytes(), path


def test_h_alone_is_tested_in_a_study_without_c(tmp_path):
    table = scores(run_tracks(tmp_path, [np.min] * 2))
    assert list(table.index) == ["H", BLURRED, DENSITY]
    assert table["auc"]["H"] < 0.4 < 0.5 < table["auc"][DENSITY]


def test_one_animal_is_no_test(tmp_path):
    result = run_tracks(tmp_path, [np.min], connectivity={"from": RHEA, "resolution": 200})
    assert "tracks_skill" not in result.manifest["tables"]
    assert any("needs two animals" in note for note in result.manifest["notes"])
    assert result.manifest["connectivity"]["species"]["has_skill"] is False


def test_gain_is_a_paired_test_over_animals_and_the_finding_follows_it():
    control = np.array([0.52, 0.58, 0.66, 0.74])
    aucs = {"H": 1.1 - control, "C": control + np.array([2, 3, 2, 4]) / 100, BLURRED: control}
    aucs |= {MAP: control + 0.05, DENSITY: control - 0.1}
    index = pd.MultiIndex.from_product([aucs, ["Lynx"], range(4)], names=["layer", "species", "a"])
    animals = pd.DataFrame({"steps": 99, "auc": np.hstack([*aucs.values()]), "se": 0.01}, index)
    table = against_control(animals, BLURRED).set_index("layer")
    paired = stats.ttest_rel(aucs["C"], control, alternative="greater")
    assert table["gain_low"]["C"] == pytest.approx(paired.confidence_interval().low)
    found = finding("Lynx", table)
    assert found.heading.startswith("C predicts the steps of Lynx better than chance, but H")
    assert found.text.endswith("map, blurred (0.625), but not that map as it is (0.675).")


def test_blur_has_no_seams_and_does_not_darken_beside_gaps():
    values = np.random.default_rng(0).random((1100, 40))
    found = blurred(xr.DataArray(values)).values
    np.testing.assert_allclose(found[8:-8, 8:-8], ndimage.gaussian_filter(values, 2)[8:-8, 8:-8])
    level = np.where(values[:5] < 0.3, np.nan, 0.7)
    np.testing.assert_allclose(blurred(xr.DataArray(level)), level)
