"""C from a species' map, on the synthetic slope of tree cover of `test_species`."""

import numpy as np
import pytest
import xarray as xr
from geopandas import GeoSeries
from shapely import box

import conservai_geo as cg
from conservai_geo.connectivity import resistance_from_habitat
from conservai_geo.grid import as_layer
from conservai_geo.habitat.scenarios import edits
from conservai_geo.pipeline.steps.connectivity.resistance import Surface
from conservai_geo.study.resistance import Resistance
from tests.pipeline.test_species import (
    COVER,
    HOSTILE,
    JAGUAR,
    study_of,
    write_records,
    write_tracks,
)
from tests.studies import assert_recomputable, cover_study, utm_grid, write_shapes

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

RHEA = "Rhea americana"


def driven_by(name, **circuit):
    return {"connectivity": {"from": name, "radius": 600, "resolution": 60, **circuit}}


def page(result):
    return (result.folder / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def jaguar(tmp_path_factory):
    """Run two periods, between which the forest has shrunk, with cores and a scenario."""
    folder = tmp_path_factory.mktemp("jaguar")
    cover = {"2020": (COVER + 30).clip(max=100), "2024": COVER}
    study = study_of(folder, {"names": JAGUAR}, cover=cover)
    study["biodiversity"]["sources"][0]["dates"] = "all"
    cores = write_shapes(folder / "cores.gpkg", [box(20, 90, 40, 110), box(160, 90, 180, 110)])
    strip = write_shapes(folder / "strip.gpkg", [box(40, 96, 160, 104)])
    study |= driven_by("panthera ONCA", cores=cores) | {"scenarios": {"a": {"restore": strip}}}
    return cg.run(cg.Study(**study), folder / "out")


def test_resistance_follows_the_species_map_on_one_scale_for_all_periods(jaguar):
    resistance = jaguar.layers["resistance"]
    chance = jaguar.layers[f"{JAGUAR} (map)"].sel(period="2024")
    expected = resistance_from_habitat((chance / chance.quantile(0.99)).clip(max=1))
    assert np.median(abs(resistance.sel(period="2024") / expected - 1)) < 0.02
    before, after = resistance[:, :, 70:90].mean(("y", "x"))
    assert before < after / 3
    record = {"name": JAGUAR, "evidence": "survey", "has_skill": True}
    assert jaguar.manifest["connectivity"]["species"] == record
    assert f"the map of {JAGUAR}, fitted to its survey" in page(jaguar)
    assert "rests on a map with no skill" not in page(jaguar)


def test_public_copy_holds_nothing_that_came_from_the_map(jaguar, tmp_path):
    with pytest.warns(cg.DataWarning, match="this copy leaves out C and any scenario"):
        public = cg.publish(jaguar, tmp_path / "public", sensitive=JAGUAR)
    names = {path.stem for path in public.folder.rglob("*")}
    from_c = {"connectivity", "current", "resistance", "restoration", "contribution_connectivity"}
    assert not names & {*from_c, "scenarios", "pinch_points", "core_resistances"}
    assert set(public.manifest["terms"]) == {"cover", "biodiversity"}
    assert_recomputable(public.folder)
    for path in public.folder.rglob("*.*"):
        assert b"panthera" not in path.read_bytes().lower(), path
    assert "its H is that of the other terms alone" in page(public)


def test_map_with_no_skill_is_announced_wherever_c_is_met(tmp_path):
    study = study_of(tmp_path, {"names": HOSTILE}) | driven_by(HOSTILE)
    with pytest.warns(cg.DataWarning, match=r"\[connectivity\] from: .* has shown no skill"):
        result = cg.run(cg.Study(**study), tmp_path / "out")
    assert "Connectivity rests on a map with no skill" in page(result)
    assert HOSTILE not in page(result)
    declared = {own["name"]: own for own in result.manifest["declarations"]["layers"]}
    assert declared["connectivity"]["caution"] == "From a map with no skill"


def test_sightings_drive_c_and_a_copy_is_refused_if_h_is_c_alone(tmp_path):
    species = {"records": write_records(tmp_path / "records.csv")}
    study = study_of(tmp_path, species, survey=False) | driven_by("Lynx lynx")
    result = cg.run(cg.Study(**study, weights={"connectivity": 1}), tmp_path / "out")
    c = result.layers["connectivity"].values[0]
    assert c[:, 150:].mean() > 2 * c[:, :50].mean()
    with pytest.raises(cg.InputError, match="H has no other weighted term"):
        cg.publish(result, tmp_path / "public")


@pytest.fixture(scope="module")
def rhea(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rhea")
    species = {"tracks": write_tracks(folder / "tracks.csv")}
    study = study_of(folder, species, survey=False) | driven_by(RHEA, radius=300, resolution=30)
    return cg.run(cg.Study(**study), folder / "out")


def test_resistance_from_tracks_is_one_over_selection(rhea):
    layers = rhea.layers.isel(period=0)
    expected = (1 / layers[f"{RHEA} (map)"]).clip(max=1000)
    assert expected.max() > 2
    np.testing.assert_allclose(layers["resistance"], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Pantera onca", f"neither a feature nor a species that is mapped. Did you mean '{JAGUAR}"),
        ("covr", "Did you mean 'cover'"),
        ("Speothos venaticus", r"list it under \[species\] names"),
    ],
)
def test_check_refuses_a_name_that_will_have_no_map(tmp_path, name, message):
    with pytest.raises(cg.InputError, match=message):
        cg.check(cg.Study(**study_of(tmp_path, {}), **driven_by(name)))


def test_species_needs_its_section(tmp_path):
    with pytest.raises(ValueError, match=r"To use a species' map, add \[species\]"):
        cg.Study(**cover_study(tmp_path, COVER), **driven_by(JAGUAR))


def test_cleared_land_is_as_hard_to_cross_as_the_poor_land_of_a_map_from_tracks():
    grid = utm_grid((4, 4))
    resistance = as_layer(np.tile(np.float32([1, 10, 800, 800]), (4, 1)), grid).chunk()
    land = xr.Dataset({"resistance": resistance, "source": 1 / resistance})
    surface = Surface("[connectivity]", Resistance(**{"from": RHEA}), grid, [], RHEA, {}, 600)
    everything = GeoSeries([grid.extent.geom], crs=str(grid.crs))
    assert (surface.edited(land, edits("clear", everything, 0))["resistance"] == 800).all()
