"""[species], on a synthetic slope of tree cover: open in the west, and forest in the east."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import conservai_geo as cg
from conservai_geo.grid import as_layer, grid_of
from conservai_geo.species.surroundings import coarsened
from tests.export.desktop import open_in_qgis
from tests.studies import NORTH, WEST, cover_study, utm_grid, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

SIDE = 200
METRES = 30 * SIDE
JAGUAR, FOX, HOSTILE = "Panthera onca", "Cerdocyon thous", "O'Hara <b>rat"
COVER = np.tile(np.linspace(0, 100, SIDE), (SIDE, 1))


def degrees(east, south):
    """Take shares of the area's side."""
    points = gpd.GeoSeries.from_xy(WEST + METRES * east, NORTH - METRES * south, crs=32633)
    return {"latitude": points.to_crs(4326).y, "longitude": points.to_crs(4326).x}


def write_survey(folder, stations=80):
    rng = np.random.default_rng(0)
    east, south = rng.uniform(0.02, 0.98, (2, stations))
    names = [f"cam{n}" for n in range(stations)]
    dates = {"start": "2024-03-01", "end": "2024-05-01"}
    folder.mkdir()
    deployments = {"deployment": names, "station": names, **degrees(east, south), **dates}
    pd.DataFrame(deployments).to_csv(folder / "deployments.csv", index=False)
    cover = np.interp(east, (0, 1), (0, 100))
    seen = {
        JAGUAR: cover > 55,
        FOX: cover < 45,
        HOSTILE: np.arange(stations) % 2 == 0,
        "Speothos venaticus": np.arange(stations) < 2,
    }
    rows = [
        (name, species, f"2024-04-01 {2 if species == JAGUAR else 13:02}:{rng.integers(60):02}:00")
        for species, at in seen.items()
        for name in np.array(names)[at]
    ]
    columns = ["deployment", "species", "timestamp"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "detections.csv", index=False)
    return {"sources": [{"plugin": "survey", "path": folder}]}


def write_records(path, east=(0.6, 1)):
    rng = np.random.default_rng(1)
    places = degrees(rng.uniform(*east, 60), rng.random(60))
    pd.DataFrame({"species": "Lynx lynx", **places}).to_csv(path, index=False)
    return path


def write_tracks(path):
    """Three animals, each of which steps to the more open of two places."""
    rng, tables = np.random.default_rng(2), []
    for animal in "abc":
        places = degrees(rng.random((2, 120)).min(axis=0), rng.random(120))
        times = pd.date_range("2024-03-01", periods=120, freq="4h")
        tables.append(pd.DataFrame({"animal": animal, "timestamp": times, **places}))
    pd.concat(tables).assign(species="Rhea americana").to_csv(path, index=False)
    return path


def study_of(folder, species, survey=True, cover=COVER):
    sections = {"biodiversity": write_survey(folder / "survey")} if survey else {}
    return cover_study(folder, cover, species=species, **sections)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("species")
    (folder / "names.csv").write_text("Scientific name,Common name,IUCN\npanthera onca,Jaguar,vu\n")
    species = {
        "table": folder / "names.csv",
        "records": write_records(folder / "records.csv"),
        "tracks": write_tracks(folder / "tracks.csv"),
    }
    study = study_of(folder, species)
    # A covariate that has a species' name.
    study["features"][FOX] = {"path": write_raster(folder / "own.tif", np.float32(COVER.T))}
    return cg.run(cg.Study(**study), folder / "out")


def report_of(result):
    return (result.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "evidence", "in_forest"),
    [
        (JAGUAR, "survey", True),
        (FOX, "survey", False),
        ("Lynx lynx", "sightings", True),
        ("Rhea americana", "tracks", False),
    ],
)
def test_each_kind_of_evidence_finds_the_species_habitat(result, name, evidence, in_forest):
    row = result.table("species_skill").set_index("species").loc[name]
    assert (row["evidence"], row["chance"]) == (evidence, 0.5)
    cells, sd = (result.layers[x].values[0] for x in (row["layer"], f"{name} (SD)"))
    assert np.isfinite(cells).all() and (sd >= 0).all()
    west, east = cells[:, :40].mean(), cells[:, -40:].mean()
    assert (east > 2 * west) if in_forest else (west > 2 * east)


def test_rare_species_is_named_as_left_out(result):
    assert "Speothos venaticus" not in set(result.table("species_skill")["species"])
    assert "Left out, with under 10 stations: Speothos venaticus" in report_of(result)


def test_plot_finds_a_species_by_either_name_with_its_own_detections(result):
    found = result.table("species").set_index("species").loc[JAGUAR, "stations"]
    for name in JAGUAR, "jaguar":
        axes = result.plot(name).axes[0]
        assert axes.get_label().startswith("Jaguar (Panthera onca)")
        assert [n for line in axes.lines if (n := len(line.get_xdata()))] == [80 - found, found]
    assert "Jaguar" in result.explore(JAGUAR).get_root().render()
    with pytest.raises(cg.InputError, match="Did you mean 'Panthera onca'"):
        result.plot("Pantera onca")


def test_feature_keeps_a_name_that_a_species_has_too(result):
    np.testing.assert_allclose(result.layers[FOX][0], COVER.T, atol=1e-4)


def test_map_without_skill_says_so_on_its_face(result):
    skill = result.table("species_skill").set_index("species")
    assert skill.loc[[JAGUAR, HOSTILE], "verdict"].tolist() == ["skill", "no skill"]
    for name, stamped in (HOSTILE, True), (JAGUAR, False):
        assert ("No skill shown" in [x.get_text() for x in result.plot(name).texts]) == stamped
    assert report_of(result).count('class="stamp"') == (~skill["has_skill"]).sum()


def test_report_has_findings_and_curves(result):
    page = report_of(result)
    for text in (
        "Jaguar and Lynx lynx favour high values of “Cover”",
        "Threatened: Jaguar (Vulnerable)",
        "Maps from records.csv may show where people look",
        *("Chart: Cover", "Chart: Jaguar", "Chart: Species by camera"),
    ):
        assert text in page
    assert HOSTILE not in page
    activity = result.table("species_activity").set_index(["species", "hour"])
    assert activity.loc[JAGUAR, "share_per_hour"].idxmax() == pytest.approx(2.5, abs=0.5)
    assert result.table("species_accumulation")["species"].iloc[-1] == pytest.approx(4)


def test_qgis_groups_each_map_with_its_own_detections(result, tmp_path):
    layers = {layer["name"]: layer for layer in open_in_qgis(result.folder, tmp_path)["layers"]}
    title = f"{HOSTILE} [No skill shown], 2024"
    points = layers[f"Detections, {HOSTILE}"]
    assert layers[title]["groups"] == points["groups"]
    assert set(points["groups"]) == {"Species maps", title}
    assert points["features"] == 80
    assert list(layers).index(points["name"]) < list(layers).index("Stations, 2024")


def test_public_copy_holds_nothing_of_it(result, tmp_path):
    public = cg.publish(result, tmp_path, sensitive=["Lynx lynx"])
    assert "habitat" in public.layers
    assert not [name for name in public.manifest["tables"] if name.startswith("species_")]
    files = " ".join(path.name for path in tmp_path.rglob("*"))
    text = f"{public.manifest} {report_of(public)} {files}".lower()
    private = "(map)", "(sd)", "(extrapolation)", "species map", "species_maps", "chart:"
    for words in (*private, "jaguar", "vulnerable", "lynx", "rhea", "records.csv", "tracks.csv"):
        assert words not in text


@pytest.mark.parametrize(
    ("species", "survey", "message"),
    [
        ({}, False, "needs `records`, `tracks`, or a survey"),
        ({"names": ["Pantera onca"]}, True, "not recorded in the area. Did you mean 'Panthera"),
        ({"records": lambda path: write_records(path, (2, 3))}, False, "none of the .* records"),
        ({"table": "species,status\nSus scrofa,LC\nsus scrofa,EN\n"}, True, "row 3: .* twice"),
        ({"table": "species,notes\nSus scrofa,big\n"}, True, "no column 'common_name' or"),
    ],
)
def test_check_refuses(tmp_path, species, survey, message):
    path = tmp_path / "given.csv"
    if "records" in species:
        species = {"records": species["records"](path)}
    if "table" in species:
        path.write_text(species["table"])
        species = {"table": path}
    with pytest.raises(cg.InputError, match=message):
        cg.check(cg.Study(**study_of(tmp_path, species, survey)))


def test_cost_grows_with_the_species(tmp_path):
    study = study_of(tmp_path, {})
    sections = None, {"names": JAGUAR}, {}
    seconds = [cg.check(cg.Study(**study | {"species": own})).seconds for own in sections]
    assert seconds[0] < seconds[1] < seconds[2]


def test_named_rare_species_is_mapped_as_untested(tmp_path):
    study = study_of(tmp_path, {"names": ["speothos venaticus"]})
    skill = cg.run(cg.Study(**study), tmp_path / "out").table("species_skill")
    assert skill[["species", "verdict"]].values.tolist() == [["Speothos venaticus", "untested"]]


def test_features_that_do_not_vary_cost_the_maps_and_not_the_run(tmp_path):
    species = {"records": write_records(tmp_path / "records.csv")}
    study = study_of(tmp_path, species, survey=False, cover=np.full_like(COVER, 37.3))
    manifest = cg.run(cg.Study(**study), tmp_path / "out").manifest
    assert manifest["species_maps"] == []
    assert any("No species is mapped from records.csv" in x for x in manifest["warnings"])


def test_gap_in_a_feature_costs_only_the_evidence_within_it(tmp_path):
    path = tmp_path / "records.csv"
    lynx = pd.read_csv(write_records(path))
    badgers = pd.read_csv(write_records(path, (0, 0.45))).assign(species="Meles meles")
    pd.concat([lynx, badgers]).to_csv(path, index=False)
    names = ["Lynx lynx", "Meles meles", JAGUAR, "Cerdocyon thous entrerianus"]
    west = np.where(COVER < 50, COVER, np.nan)
    study = study_of(tmp_path, {"records": path, "names": names}, cover=west)
    result = cg.run(cg.Study(**study), tmp_path / "out")
    skill = result.table("species_skill").set_index("species")
    assert skill.index.tolist() == [FOX, "Meles meles"]
    assert skill.loc[FOX, "verdict"] == "untested"  # few of the stations that are left missed it
    stations, records = (model["places"] for model in result.manifest["species_maps"])
    assert stations == result.table("species_detections")["station"].count() < 50
    assert records == skill.loc["Meles meles", "detections"]
    assert any("no data: Lynx lynx" in x for x in result.manifest["warnings"])


def test_coarse_cells_average_what_is_known_and_keep_the_edge():
    values = np.array([[1, 3, 5], [np.nan, 2, 7], [np.nan, np.nan, 9]], np.float32)
    coarse = coarsened(xr.Dataset({"a": as_layer(values, utm_grid((3, 3))).chunk()}), 2)
    np.testing.assert_array_equal(coarse["a"], [[2, 6], [np.nan, 9]])
    assert grid_of(coarse) == utm_grid((2, 2), 60)


@pytest.mark.parametrize("step", [2, 7])
def test_coarse_cells_join_across_blocks(step):
    values = np.random.default_rng(0).random((23, 2101), np.float32)
    layers = xr.Dataset(
        {"a": as_layer(np.where(values < 0.5, np.nan, values), utm_grid((23, 2101)))}
    )
    coarse = coarsened(layers.chunk(y=10, x=333), step)["a"]
    expected = layers["a"].coarsen(y=step, x=step, boundary="pad").mean()
    np.testing.assert_allclose(coarse, expected, rtol=1e-6)


def test_survey_that_is_known_only_in_the_run_is_mapped_for_the_last_period(tmp_path, monkeypatch):
    # As with any plugin but `survey`, whose check may not hold what its run returns.
    monkeypatch.setattr("conservai_geo.pipeline.steps.species.known_surveys", lambda *_: None)
    study = study_of(tmp_path, {"names": JAGUAR}, cover={"2020": COVER.T, "2024": COVER})
    study["biodiversity"]["sources"][0]["dates"] = "all"
    result = cg.run(cg.Study(**study), tmp_path / "out")
    assert result.table("species_skill")["has_skill"].tolist() == [True]
    mapped = result.layers[f"{JAGUAR} (map)"].notnull().all(["y", "x"])
    assert mapped.values.tolist() == [False, True]


def test_species_mapped_in_several_batches_have_the_same_maps(result, tmp_path, monkeypatch):
    monkeypatch.setattr("conservai_geo.pipeline.steps.species._SPECIES_AT_ONCE", 2)
    study = study_of(tmp_path, {})
    study["features"][FOX] = {"path": write_raster(tmp_path / "own.tif", np.float32(COVER.T))}
    layers = cg.run(cg.Study(**study), tmp_path / "out").layers
    for species in JAGUAR, FOX, "O'Hara _b_rat":
        for name in f"{species} (map)", f"{species} (SD)":
            np.testing.assert_allclose(layers[name], result.layers[name], atol=1e-6)
