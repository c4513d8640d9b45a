"""[corridors] in whole studies."""

import re

import numpy as np
import pyogrio
import pytest
from bs4 import BeautifulSoup
from shapely import LineString, box

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.wording import hectares
from conservai_geo.pipeline.steps.corridors.report import _best_crossing
from tests.pipeline.test_species import JAGUAR, study_of
from tests.studies import cover_study, write_shapes

WEST, STONE, EAST = box(2, 5, 14, 25), box(24, 12, 30, 18), box(44, 5, 58, 25)
DERIVED = {"from": "cover", "min_score": 0.8, "min_hectares": 2}


def woods(folder, scenarios=(), **corridors):
    """Two woods and a stepping stone, which had been larger. A road runs down column 36."""
    now = np.full((30, 60), 20.0)
    now[5:25, 2:14] = now[12:18, 24:30] = now[5:25, 44:58] = 100
    earlier = now.copy()
    earlier[10:20, 18:30] = 100
    road = write_shapes(folder / "road.gpkg", [LineString([(36.5, -5), (36.5, 35)])], name=["A1"])
    cores = write_shapes(folder / "cores.gpkg", [WEST, STONE, EAST], name=["W", "<b>S", "E"])
    common = {"from": "cover", "barriers": [{"path": road, "resistance": 500}], "dispersal": 20_000}
    animals = {
        "lynx": common | {"cores": cores, "roads": road, "public": True},
        "dormouse": common | {"cores": DERIVED, "dispersal": 5000, "resolution": 60},
    }
    animals = {name: own | corridors.get(name, {}) for name, own in animals.items()}
    edits = {
        name: {action: write_shapes(folder / f"{name}.gpkg", [shape])}
        for name, (action, shape) in dict(scenarios).items()
    }
    sections = cover_study(
        folder, {"2020": earlier, "2024": now}, corridors=animals, scenarios=edits
    )
    return cg.Study(**sections, report={"context": [road]})


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("woods")
    scenarios = {
        "bridge": ("bridge", box(35.1, 14.1, 37.9, 15.9)),
        "strip": ("restore", box(14, 12, 24, 18)),
        "felling": ("clear", STONE),
        "motorway": ("cut", box(6.2, -5, 6.8, 35)),
    }
    return cg.run(woods(folder, scenarios), folder / "out")


def rows(result, table, animal, period="2024", scenario=""):
    found = result.table(table).fillna({"scenario": ""})
    return found.query("animal == @animal and period == @period and scenario == @scenario")


def page(result):
    return (result.folder / "report.html").read_text(encoding="utf-8")


def test_links_are_those_of_the_stored_resistance_and_cores(result):
    cores = rows(result, "corridor_cores", "lynx").set_index("core")
    resistance = result.layers["lynx_resistance"].sel(period="2024")
    expected = cg.connectivity.link_cores(resistance, cores, dispersal=20_000)
    links = rows(result, "links", "lynx")
    np.testing.assert_allclose(
        sorted(links["cost_distance"]), sorted(expected.links["cost_distance"])
    )
    assert rows(result, "networks", "lynx")["pc"].item() == pytest.approx(expected.pc)
    assert cores["connector"].idxmax() == "<b>S"
    assert "<b>S" not in page(result)


def test_raster_and_polygons_show_the_same_bands(result):
    classes = result.layers["lynx_corridors"].sel(period="2024").values
    bands = rows(result, "corridors", "lynx").dissolve("grade").area / 900
    counts = [((classes >= grade) & (classes < 4)).sum() for grade in (1, 2, 3)]
    np.testing.assert_allclose(bands[["outer", "middle", "inner"]], counts)
    assert counts[0] > counts[2] > 0
    flow = result.layers["lynx_flow"].sel(period="2024").values
    np.testing.assert_array_equal(np.isnan(flow), classes == 4)


def test_agreement_counts_the_animals(result):
    now = result.layers.sel(period="2024")
    each = [now[f"{name}_corridors"].isin([1, 2, 3]).astype(int) for name in ("lynx", "dormouse")]
    np.testing.assert_array_equal(now["corridor_agreement"], sum(each))
    both = int((sum(each) == 2).sum())
    assert result.manifest["corridor_agreement"]["several_hectares"] == pytest.approx(both * 0.09)
    assert both


def test_best_crossing_gains_what_a_bridge_there_would(result):
    best = rows(result, "crossings", "lynx").iloc[0]
    bridged = result.manifest["corridors"]["lynx"]["scenarios"]["bridge"]
    assert {best["core_a"], best["core_b"]} == {"<b>S", "E"}
    assert best["cost_before"] == pytest.approx(bridged["largest"]["before"])
    # The drawn bridge also eases the cell on each side of the road.
    gain = bridged["hectares_after"] - bridged["hectares_before"]
    assert 0.85 * gain < best["gain_hectares"] <= gain


def test_findings_say_which_crossing_to_build_and_on_what_road(result):
    soup, sites = BeautifulSoup(page(result), "html.parser"), rows(result, "crossings", "lynx")
    findings = " ".join(soup.find(id="findings").get_text(" ").split())
    best, point = sites.iloc[0], sites.to_crs(4326).geometry.iloc[0]
    gain = f"the best road crossing would add {hectares(best['gain_hectares'])} ha of connected"
    assert f"For lynx, {gain}" in findings and f"For dormouse, {gain[:22]}" not in findings
    assert f"by A1 ({point.y:.4f}, {point.x:.4f}), between" in findings
    assert "The corridors rest on an assumed resistance" in findings
    cells = [cell.get_text() for cell in soup.select("#corridors td")]
    assert f"{point.y:.4f},\N{NO-BREAK SPACE}{point.x:.4f}, by A1" in cells
    assert "Connectivity was left out of this study" not in page(result)


def test_best_crossing_comes_with_its_alternatives_and_the_best_on_another_link(result):
    atlas, sites = Atlas(result), rows(result, "crossings", "lynx").iloc[[0] * 5]
    sites = sites.assign(rank=range(1, 6), gain_hectares=[100, 95, 94, 60, 50], cost_before=np.inf)
    sites["core_a"], sites["core_b"] = list("AABAB"), "E"
    atlas.rows = lambda table: sites
    (finding,) = _best_crossing(atlas, "lynx", {"dispersal": 1000})
    assert finding.text.endswith(
        "With it, A and E gain a link. Site 2 would do nearly as well in its place. The best on "
        "another link is site 3, between B and E, which would add 94 ha."
    )


@pytest.mark.parametrize("animal", ["lynx", "dormouse"])
def test_improvements_are_gains_and_damage_is_loss(result, animal):
    changes = result.manifest["corridors"][animal]["scenarios"]
    signs = {
        name: np.sign(x["hectares_after"] - x["hectares_before"]) for name, x in changes.items()
    }
    assert signs == {"bridge": 1, "strip": 1, "felling": -1, "motorway": -1}
    assert changes["felling"]["cores_after"] == 2
    assert changes["motorway"]["cores_after"] == 4
    over_time = result.manifest["corridors"][animal]["change"]
    assert over_time["hectares_after"] < over_time["hectares_before"]


def test_cores_keep_their_names_as_they_change(result):
    def areas(animal, **case):
        return (
            rows(result, "corridor_cores", animal, **case).set_index("core")["hectares"].to_dict()
        )

    assert areas("dormouse") == pytest.approx({"1": 21.6, "2": 17.28, "3": 3.24}, rel=0.2)
    merged = areas("dormouse", scenario="strip")
    assert merged["2"] > merged["1"] == areas("dormouse")["1"]
    divided = {"E": 25.2, "W": 12.6, "W (part 2)": 7.2, "<b>S": 3.24}
    assert areas("lynx", scenario="motorway") == pytest.approx(divided)


def test_scenarios_rows_agree_with_their_change(result):
    for name, change in result.manifest["corridors"]["dormouse"]["scenarios"].items():
        for side, scenario in ("before", ""), ("after", name):
            row = rows(result, "networks", "dormouse", scenario=scenario)
            assert row["connected_hectares"].item() == change[f"hectares_{side}"]


def test_crossings_are_sought_where_a_road_runs_through_a_core(tmp_path):
    park = write_shapes(tmp_path / "park.gpkg", [WEST, box(30, 5, 58, 25)], name=["W", "Park"])
    study = woods(tmp_path, lynx={"cores": park}, dormouse={"cores": park})
    result = cg.run(study, tmp_path / "out")
    for animal in "lynx", "dormouse":
        assert set(rows(result, "corridor_cores", animal)["core"]) == {"W", "Park", "Park (part 2)"}
    best = rows(result, "crossings", "lynx").iloc[0]
    assert (best["core_a"], best["core_b"]) == ("Park", "Park (part 2)")
    assert "each side counts as a core: Park" in page(result)


def test_scenarios_lead_with_the_connections(result):
    headings = re.findall(r"<strong>(Scenario .*?)</strong>", page(result))
    assert len(headings) == 4
    assert headings[0].startswith("Scenario “bridge” would raise the connected area for lynx by")
    assert "For dormouse, cores 2 and 3 become one." in page(result)
    assert re.search(
        r"For lynx, the chance of getting between .*? rises from \d+% to", page(result)
    )


def test_public_copy_holds_only_the_animals_marked_public(result, tmp_path):
    with pytest.warns(cg.DataWarning, match="Corridors are left out"):
        copy = cg.publish(result, tmp_path / "copy")
    assert len(copy.table("links")) == (result.table("links")["animal"] == "lynx").sum()
    np.testing.assert_array_equal(copy.layers["lynx_flow"], result.layers["lynx_flow"])
    assert "lynx_corridors" in copy.scenarios
    assert "corridor_agreement" not in copy.layers
    for file in filter(lambda path: path.is_file(), copy.folder.rglob("*")):
        assert b"dormouse" not in file.name.encode() + file.read_bytes().lower(), file


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
def test_corridors_of_a_species_never_reach_a_public_copy(tmp_path):
    study = study_of(tmp_path, {"names": JAGUAR})
    fence = write_shapes(tmp_path / "fence.gpkg", [LineString([(-5, 100.5), (300, 100.5)])])
    common = {"barriers": {"path": fence, "resistance": 50}, "resolution": 150, "dispersal": 9000}
    from_map = common | {"from": JAGUAR, "cores": DERIVED | {"from": JAGUAR, "min_score": 0.5}}
    cover = {"from": "cover", "cores": DERIVED, "public": True}
    for private in from_map, common | cover | {"cores": from_map["cores"]}:
        with pytest.raises(cg.InputError, match=f"come from the map of {JAGUAR}"):
            cg.check(cg.Study(**study, corridors={"cat": private | {"public": True}}))
    with pytest.raises(cg.InputError, match="come from H"):
        cg.check(
            cg.Study(**study, corridors={"cat": cover | {"cores": DERIVED | {"from": "habitat"}}})
        )

    # A covariate has no score, so its own values are the threshold's.
    study["features"]["percent"] = {"path": study["features"]["cover"]["path"]}
    by_percent = common | cover | {"cores": DERIVED | {"from": "percent", "min_score": 80}}
    animals = {"cat": from_map, "Panthera_onca": common | cover, "owl": by_percent}
    result = cg.run(cg.Study(**study, corridors=animals), tmp_path / "out")
    chance = result.layers[f"{JAGUAR} (map)"].sel(period="2024")
    in_core = result.layers["cat_corridors"].sel(period="2024") == 4
    assert chance.where(in_core).mean() > 2 * chance.where(~in_core).mean()
    np.testing.assert_array_equal(*(result.layers[f"{x}_corridors"] for x in list(animals)[1:]))

    copy = cg.publish(result, tmp_path / "copy", sensitive=JAGUAR)
    assert (
        list(copy.manifest["corridors"])
        == copy.table("corridor_cores")["animal"].unique().tolist()
        == ["owl"]
    )
    assert {x for x in copy.layers if x.endswith("_corridors")} == {"owl_corridors"}


def test_animals_with_nothing_to_link_are_reported(tmp_path):
    study = woods(
        tmp_path,
        {"strip": ("restore", box(14, 12, 24, 18))},
        lynx={"dispersal": 5, "public": False},
        dormouse={"cores": DERIVED | {"from": "habitat", "min_hectares": 26}},
    )
    with pytest.warns(cg.DataWarning):
        result = cg.run(study, tmp_path / "out")
    warnings = " ".join(result.manifest["warnings"])
    assert "[corridors.lynx]: every link costs over 50" in warnings
    assert "[corridors.dormouse] cores: 0 found" in warnings
    assert "There is nothing to link." in page(result)
    with pytest.warns(cg.DataWarning, match="Corridors are left out"):
        copy = cg.publish(result, tmp_path / "copy")
    assert "lynx" not in page(copy) + str(copy.manifest)
    assert "links" not in pyogrio.list_layers(copy.folder / "study.gpkg")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cores": DERIVED | {"from": "cuver"}}, "no feature 'cuver'. Did you mean 'cover'"),
        ({"cores": DERIVED | {"min_score": 80}}, "min_score is 80, but cover is scored from 0"),
        ({"resolution": 10}, "finer than the study's 30 m"),
    ],
)
def test_faults_are_found_before_the_run(tmp_path, keys, message):
    with pytest.raises(cg.InputError, match=rf"\[corridors.dormouse\].*{message}"):
        cg.check(woods(tmp_path, dormouse=keys))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('from = "cover"\ncores = {from = "cover", min_scor = 1}', "Did you mean 'min_score'"),
        ('from = "cover"\ncores = {path = "cores.gpkg", name = "x"}', "Did you mean 'names'"),
        ('from = "cover"\ncores = "core.gpkg"', "Did you mean 'cores.gpkg'"),
        ('from = "cover"\ncores = 3', "give a vector file, or"),
        ('cores = "cores.gpkg"', r"\[corridors.lynx\]: give from = "),
        (
            'from = "cover"\ncores = "cores.gpkg"\n[features.lynx_flow]\npath = "cover2024.tif"',
            "own_",
        ),
    ],
)
def test_faults_in_the_study_file_name_their_fix(tmp_path, lines, message):
    woods(tmp_path)
    (file := tmp_path / "study.toml").write_text(
        'area.like = "cover2024.tif"\n[features.cover]\npath = "cover2024.tif"\nrange = [0, 100]\n'
        f"[corridors.lynx]\ndispersal = 900\n{lines}"
    )
    with pytest.raises(cg.InputError, match=message):
        cg.check(file)


def test_fredericks_greenway_and_crossing_are_gains_for_two_networks(finished):
    result = finished("frederick")
    wide, short = result.manifest["corridors"].values()
    assert wide["periods"]["undated"]["cores"] == 13 < short["periods"]["undated"]["cores"]
    for name, pair in ("greenway", {"Core 1", "Core 6"}), ("crossing", {"Core 1", "Core 2"}):
        change = wide["scenarios"][name]
        assert change["hectares_after"] > change["hectares_before"]
        assert {change["largest"]["core_a"], change["largest"]["core_b"]} == pair
        assert short["scenarios"][name]["harder"] == 0
    assert result.table("crossings")["gain"].min() > 0
