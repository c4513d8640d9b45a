"""[priorities], on a synthetic slope of tree cover with a forest species and an open one."""

import html
import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial.distance import cdist, pdist
from shapely import LineString, box

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.labels import place_labels
from conservai_geo.grid import as_layer
from conservai_geo.pipeline.area import read_area
from conservai_geo.pipeline.steps.priorities.land import divide
from conservai_geo.pipeline.steps.priorities.report import _outcome
from conservai_geo.study.priorities import Priorities
from conservai_geo.study.species import Species
from tests.export.desktop import open_in_qgis
from tests.pipeline.test_corridors import woods
from tests.pipeline.test_species import COVER, FOX, HOSTILE, JAGUAR, study_of
from tests.studies import cover_study, utm_grid, write_raster, write_shapes
from tests.support import ROOT, shared

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

PLAN = "Priorities (plan)"
SMALL = COVER[:40, ::5]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("priorities")
    study = study_of(folder, {})
    study["priorities"] = {
        "budget": 0.2,
        "target": {"default": 0.4, JAGUAR.lower(): 0.25},
        "cost": write_raster(folder / "cost.tif", np.float32(1 + COVER.T / 50)),
        "protected": write_shapes(folder / "reserve.gpkg", [box(175, 0, 200, 33)]),
        "unavailable": write_shapes(folder / "town.gpkg", [box(84, 0, 120, 200)]),
        "unit": 300,
        "draws": 3,
        "cameras": 5,
        "spacing": 400,
        "roads": write_shapes(folder / "road.gpkg", [LineString([(0, 10), (200, 190)])]),
        "reach": 500,
    }
    return cg.run(cg.Study(**study), folder / "out")


def words_of(result):
    page = (result.folder / "report.html").read_text("utf-8")
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def small_study(folder, **priorities):
    return cg.Study(**cover_study(folder, SMALL, priorities=priorities))


def test_tables_agree_with_the_layers_and_keep_to_the_budget_and_the_locks(result):
    layers = result.layers.isel(period=0)
    plan, sites, cost = layers[PLAN].values, result.table("priority_sites"), 1 + COVER.T / 50
    assert (plan[:33, 175:] == 2).all() and (plan == 2).sum() == 33 * 25
    assert (plan[:, 84:120] == 3).all() and (plan == 3).sum() == 200 * 36
    assert 0.19 < cost[(plan == 1) | (plan == 2)].sum() / cost.sum() <= 0.2
    assert sites["cost"].sum() == pytest.approx(0.09 * cost[plan == 1].sum())
    assert sites["hectares"].sum() == pytest.approx(0.09 * (plan == 1).sum())
    assert list(sites.area / 1e4) == pytest.approx(list(sites["hectares"]))
    assert list(sites["site"]) == list(range(1, len(sites) + 1))
    assert sites["gain"].is_monotonic_decreasing
    held = result.table("priority_features").set_index("feature")
    assert held["target"].to_dict() == {JAGUAR: 0.25, FOX: 0.4}
    for name, row in held.iterrows():
        share = layers[f"{name} (map)"].values / float(layers[f"{name} (map)"].sum())
        assert row["before"] == pytest.approx(share[plan == 2].sum(), rel=1e-4)
        assert row["after"] == pytest.approx(share[(plan == 1) | (plan == 2)].sum(), rel=1e-4)


def test_each_species_gets_sites_in_its_own_habitat(result):
    sites, middle = result.table("priority_sites"), result.grid.extent.geom.centroid.x
    assert set(sites.loc[sites.centroid.x > middle, "species"]) == {JAGUAR}
    assert set(sites.loc[sites.centroid.x < middle, "species"]) == {FOX}


def test_larger_budgets_buy_more_until_every_target_is_met(result):
    curve, record = result.table("priority_budgets"), result.manifest["priorities"]
    assert (
        curve["cost_share"].is_monotonic_increasing and curve["shortfall"].is_monotonic_decreasing
    )
    assert curve["hectares"].iloc[0] == 0 and curve["targets_met"].iloc[-1] == 2
    assert np.isclose(curve["shortfall"], record["shortfall"]).any()


def test_frequency_counts_the_draws(result):
    frequency, plan = (result.layers[name].values for name in ("Priorities (frequency)", PLAN))
    assert (np.isnan(frequency) == (plan > 1)).all()
    assert set(np.unique(3 * frequency[plan < 2]).round(4)) == {0, 1, 2, 3}
    assert frequency[plan == 1].mean() > 3 * frequency[plan == 0].mean()


def test_new_stations_are_spaced_near_the_road_and_in_the_gpx(result):
    new, folder = result.table("new_stations"), result.folder.parent
    xy, old = new.get_coordinates(), result.stations.get_coordinates()
    assert len(new) == 5 and min(pdist(xy).min(), cdist(xy, old).min()) >= 400
    road, town = (gpd.read_file(folder / f"{x}.gpkg").geometry[0] for x in ("road", "town"))
    assert list(new.distance(road)) == pytest.approx(list(new["road_metres"]), abs=0.5)
    assert (new["road_metres"] <= 500).all() and not new.intersects(town).any()
    waypoints = gpd.read_file(result.folder / "tables/new_stations.gpx", layer="waypoints")
    assert waypoints.to_crs(new.crs).distance(new).max() < 0.2
    table = pd.read_csv(result.folder / "tables/new_stations.csv")
    assert list(waypoints["name"]) == list(table["station"]) == list(new["station"])


def test_report_opens_with_the_recommendation_and_names_what_it_lacks(result):
    words, sites = words_of(result), result.table("priority_sites")
    advice = f"Protect {len(sites)} more sites: {sites['hectares'].sum():,.0f} ha"
    assert f"Findings {advice}" in words and f"Where to protect {advice}" in words
    assert re.search(rf"leaves out 1 species\. [^.]*: {HOSTILE}\.", words)
    held = result.table("priority_features")
    missed = re.search(r"falls short of the targets for: ([^.]*)", words)[1]
    assert missed.split(" and ") == list(held.loc[~held["met"], "feature"])
    assert HOSTILE not in (result.folder / "report.html").read_text("utf-8")


def test_findings_place_the_first_site_and_name_the_species_too_rare_for_a_map(result):
    findings, first = words_of(result).split("Where to protect")[0], result.table("priority_sites")
    point = first.representative_point().to_crs(4326)[0]
    place = rf"of {first['hectares'][0]:,.0f} ha, lies in the [^(]*\({point.y:.4f}, {point.x:.4f}\)"
    assert re.search(place, findings)
    assert re.search(r"no account of 1 rarely recorded species\. [^.]*: Speothos venat", findings)


def test_finding_gives_the_target_and_names_who_misses_it():
    features = pd.DataFrame({"label": ["Fox", "Paca"], "after": [0.1, 0.2], "met": [False, True]})
    record = {"targets": 2, "targets_met": 1, "progress": 0.75}
    text = _outcome(record, features.assign(kind="species", target=0.2))
    assert "meets 1 of the 2 targets of 20%. It falls short for Fox." in text
    assert "of the 2 targets. " in _outcome(record, features.assign(kind="", target=[0.3, 0.2]))


def test_qgis_opens_the_sites_and_stations(result, tmp_path):
    found = str(open_in_qgis(result.folder, tmp_path))
    assert "Priority sites" in found and "Proposed stations" in found


def test_manual_names_every_table_and_column(result):
    named = set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/outputs.md").read_text("utf-8")))
    tables = ["priority_sites", "priority_features", "priority_budgets", "new_stations"]
    names = {*tables, *(x for table in tables for x in result.table(table))}
    names |= {*result.manifest["priorities"], *(x for x in result.layers if "Priorities" in x)}
    assert names - named == {"geometry"}


def test_public_copy_widens_the_sites_and_has_no_new_station(result, tmp_path):
    copy = cg.publish(result, tmp_path, sensitive=HOSTILE)  # mapped, but no feature of the plan
    public, sites = copy.table("priority_sites"), result.table("priority_sites")
    assert list(public) == ["site", "hectares", "species", "geometry"]
    assert list(public["site"]) == list(sites["site"])
    assert public.union_all().buffer(1).covers(sites.union_all())
    corners = public.to_crs(4326).get_coordinates() / 0.01
    assert (abs(corners - corners.round()).min(axis=1) < 1e-3).all()
    assert [x for x in copy.manifest["tables"] if "priorit" in x or "new" in x] == [
        "priority_sites"
    ]
    assert not list(copy.folder.rglob("new_stations*"))
    assert "Where to protect" in words_of(copy)


def test_public_copy_has_nothing_of_a_plan_that_a_sensitive_species_shaped(result, tmp_path):
    copy = cg.publish(result, tmp_path, sensitive=JAGUAR)
    assert not {"priorities", "priority_sites", PLAN} & {
        *copy.manifest,
        *copy.manifest["tables"],
        *copy.layers,
    }
    assert not any(JAGUAR.encode() in x.read_bytes() for x in tmp_path.rglob("*") if x.is_file())
    assert "Where to protect" not in words_of(copy)
    assert any("Priority sites are left out" in x for x in copy.manifest["warnings"])


def test_map_with_no_skill_steers_a_plan_only_with_a_caution(tmp_path):
    study = study_of(tmp_path, {"names": [HOSTILE]}) | {"priorities": {"unit": 600, "draws": 0}}
    study["priorities"] |= {"layers": "H", "weights": {HOSTILE: 1}}
    result = cg.run(cg.Study(**study), tmp_path / "out")
    assert "The plan rests only on maps that have shown no skill." in words_of(result)
    assert result.table("priority_features")["met"].tolist() == [True, True]
    assert "no skill" in words_of(cg.publish(result, tmp_path / "public"))


def test_least_cost_among_parcels_for_h_and_an_own_raster(tmp_path):
    strips = [box(left, 0, left + 10, 40) for left in (0, 10, 20, 30)]
    parcels = write_shapes(tmp_path / "farms.gpkg", [*strips, strips[3]], name=[*"ABCD", "twice"])
    wetland = np.zeros(SMALL.shape, np.float32)
    wetland[:, :5], wetland[:, 12] = 1, 10
    study = small_study(
        tmp_path,
        unit=parcels,
        layers="H",
        rasters={"wetland": write_raster(tmp_path / "wet.tif", wetland)},
        target={"H": 0.4, "wetland": 0.9},
        unavailable=write_shapes(tmp_path / "town.gpkg", [strips[1]]),
        draws=2,
    )
    result = cg.run(study, tmp_path / "out")
    sites = result.table("priority_sites").set_index("parcels")
    assert sites["species"].to_dict() == {"A": "wetland; H", "D": "H"}
    assert "no plan could meet the targets for: wetland." in words_of(result)
    assert any("1 parcel(s) overlap" in warning for warning in result.manifest["warnings"])


def test_plan_for_a_private_corridor_takes_its_inner_band_and_is_not_shared(tmp_path):
    study = woods(tmp_path, lynx={"public": False})
    sections = {"priorities": Priorities(budget=0.03, target=0.5, layers="lynx", unit=30)}
    sections["corridors"] = {"lynx": study.corridors["lynx"]}
    result = cg.run(study.model_copy(update=sections), tmp_path / "out")
    layers = result.layers.sel(period="2024")
    assert set(layers["lynx_corridors"].values[layers[PLAN].values == 1]) == {3}
    assert "not tested against errors in the maps" in words_of(result)
    assert "priority_sites" not in cg.publish(result, tmp_path / "public").manifest["tables"]


def test_plan_for_agreeing_corridors_is_not_shared_while_one_animal_is_private(tmp_path):
    study = woods(tmp_path)
    sections = {"priorities": Priorities(budget=0.05, layers="corridor_agreement", unit=90)}
    sections["corridors"] = study.corridors | {"marten": study.corridors["lynx"]}
    result = cg.run(study.model_copy(update=sections), tmp_path / "out")
    layers = result.layers.sel(period="2024")
    assert layers["corridor_agreement"].values[layers[PLAN].values == 1].mean() > 2.5
    copy = cg.publish(result, tmp_path / "public")
    assert "corridor_agreement" in copy.layers and PLAN not in copy.layers


def test_parcels_cost_what_their_column_says_and_a_part_costs_its_share(tmp_path):
    strips = [box(left, 0, left + 10, 40) for left in (0, 10, 20, 30)]
    prices = ["100", "200", "", "8000"]
    farms = write_shapes(tmp_path / "farms.gpkg", strips, name=[*"ABCD"], price=prices)
    reserve = write_shapes(tmp_path / "reserve.gpkg", [box(10, 0, 20, 10)])
    unit = {"path": farms, "cost": "price"}
    study = small_study(tmp_path, unit=unit, protected=reserve, budget=0.03, target=0.5, draws=0)
    result = cg.run(study, tmp_path / "out")
    sites, record = result.table("priority_sites"), result.manifest["priorities"]
    assert sites.set_index("parcels")["cost"].to_dict() == pytest.approx({"B": 150})
    assert (record["total_cost"], record["cost_share"]) == pytest.approx((8300, 200 / 8300))
    assert "The new land costs 150." in words_of(result)
    assert any("36 ha lie in units with no cost" in x for x in result.manifest["warnings"])


def test_many_sites_keep_their_top_numbers_and_an_own_raster_may_be_sensitive(tmp_path):
    nests = np.zeros(SMALL.shape, np.float32)
    nests[::4, ::4] = np.arange(1, 101).reshape(10, 10)
    rasters = {"nests": write_raster(tmp_path / "nests.tif", nests)}
    settings = {"rasters": rasters, "target": 0.95, "unit": 30, "compactness": 0}
    study = cover_study(tmp_path, SMALL, priorities=settings, publish={"sensitive": ["Aquila"]})
    result = cg.run(cg.Study(**study), tmp_path / "out")
    atlas = Atlas(result)
    labels = place_labels(atlas, atlas.overlays(atlas.find(PLAN)), 0.015)
    assert result.manifest["priorities"]["sites"] > 60
    assert [label.text for label in labels] == [str(site) for site in range(1, 11)]
    assert PLAN not in cg.publish(result, tmp_path / "public").layers


def test_wide_gap_does_not_read_as_a_guarantee(tmp_path):
    study = small_study(tmp_path, budget=0.1, unit=120, time_limit=1e-6, draws=0)
    result = cg.run(study, tmp_path / "out")
    assert result.manifest["priorities"]["gap"] > 0.1
    words = words_of(result)
    assert "A better plan may exist. The search stopped at its time limit." in words
    assert "not proven to be near the best" in words and "proven that no plan" not in words


def test_protected_land_that_meets_the_target_needs_no_site(tmp_path):
    reserve = write_shapes(tmp_path / "reserve.gpkg", [box(25, 0, 40, 40)])
    result = cg.run(small_study(tmp_path, protected=reserve, draws=1), tmp_path / "out")
    assert "priority_sites" not in result.manifest["tables"]
    assert "No more land is needed" in words_of(result)
    assert "priorities" not in cg.publish(result, tmp_path / "public").manifest


def test_sums_and_boundaries_are_exact_across_blocks(tmp_path):
    values = np.random.default_rng(0).random((30, 2100), np.float32)
    study = cg.Study(**cover_study(tmp_path, values, priorities={"unit": 300}))
    land = divide(read_area(study.area), study.priorities, shapely.Polygon())
    sums = land.sums([as_layer(values, utm_grid(values.shape))], "Summing")[:-2, 0]
    np.testing.assert_allclose(sums, values.reshape(3, 10, 210, 10).sum((1, 3)).ravel(), rtol=1e-5)
    cells, metres = land.boundaries()
    assert set(cells[:-2]) == {100}
    assert metres.data[metres.col == len(cells)].sum() == 2 * (30 + 2100) * 30
    assert metres.data[metres.col < len(cells)].tolist() == [300] * (3 * 209 + 2 * 210)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budget": 10}, "give a share from 0 to 1"),
        ({"target": {"H": 30}}, "give a share from 0 to 1"),
        ({"unit": 10}, "smaller than the study's cells. Give 30 or more"),
        ({"unit": "farms.gpkg"}, "farms.gpkg does not exist"),
        ({"layers": ["habtat"]}, "no layer 'habtat'. Did you mean 'habitat'"),
        ({"weights": {"puma": 2}}, "'puma' is no mapped species"),
        ({"cameras": 3}, r"cameras: it needs species maps. Add \[species\]"),
        ({"budget": 0.1, "protected": "all.gpkg"}, "all of the land is protected or unavailable"),
        ({"budget": 0.1, "protected": "half.gpkg"}, "has 50.0% of the total cost"),
        ({"cost": "negative.tif"}, "cost: negative.tif holds -5"),
        ({"unit": {"path": "half.gpkg", "cost": "prise"}}, "Did you mean 'price'"),
        ({"unit": {"path": "half.gpkg", "cost": "price"}}, "feature 1 costs 'ask'"),
        ({"unit": {"path": "half.gpkg", "cost": "price"}, "cost": "negative.tif"}, "either"),
    ],
)
def test_check_refuses_bad_settings(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes(tmp_path / "all.gpkg", [box(0, 0, 40, 40)])
    write_shapes(tmp_path / "half.gpkg", [box(0, 0, 20, 40)], price=["ask"])
    write_raster(tmp_path / "negative.tif", np.float32(SMALL - 5))
    with pytest.raises(ValueError, match=message):
        cg.check(small_study(tmp_path, **settings))


@pytest.mark.parametrize(("other", "doubts"), [("980", 1), ("980,50", 0), ("9.5", 0)])
def test_a_cost_whose_point_may_mark_thousands_is_doubted(tmp_path, other, doubts):
    halves = [box(0, 0, 20, 40), box(20, 0, 40, 40)]
    write_shapes(tmp_path / "parcels.gpkg", halves, price=["1.250", other])
    unit = {"path": tmp_path / "parcels.gpkg", "cost": "price"}
    warnings = cg.check(small_study(tmp_path, unit=unit)).warnings
    assert sum("'1.250' is read as a decimal" in warning for warning in warnings) == doubts


def test_settings_with_no_effect_are_said_so(tmp_path):
    warnings = cg.check(small_study(tmp_path, spacing=500, weights={"H": 2})).warnings
    assert [warning.split()[1] for warning in warnings] == ["spacing", "weights:"]


def test_mara_gives_few_sites_and_twenty_stations(finished):
    result = finished("mara")
    sites, record = result.table("priority_sites"), result.manifest["priorities"]
    assert 1 <= len(sites) <= 40 and len(result.table("new_stations")) == 20
    assert 0.095 < sites.area.sum() / result.table("boundary").area.sum() <= 0.1
    assert record["gap"] < 0.05


def test_gran_sabana_plan_holds_forest_and_savanna_and_beats_the_best_tenth_of_h(tmp_path):
    study = cg.load_study(shared("studies/gran-sabana.toml"))
    sections = {"species": Species(), "priorities": Priorities(budget=0.1, draws=0)}
    # Coarser cells than the study's own, to be quick.
    sections["area"] = study.area.model_copy(update={"resolution": 120})
    result = cg.run(study.model_copy(update=sections), tmp_path)
    layers, held = result.layers.isel(period=0), result.table("priority_features")
    maps = layers[[f"{name} (map)" for name in held["feature"]]].to_dataarray().compute()
    habitat = layers["habitat"].compute()
    plan, best = (
        maps.where(land).sum(["y", "x"]) / maps.sum(["y", "x"])
        for land in (layers[PLAN].compute() == 1, habitat >= habitat.quantile(0.9))
    )
    assert plan.sel(variable=["C.paca (map)", "C.thous (map)"]).min() > 0.05
    assert (1 - plan / 0.2).clip(0).sum() < (1 - best / 0.2).clip(0).sum()


def test_feature_that_a_plan_passes_over_is_named(tmp_path):
    rasters = {"grass": write_raster(tmp_path / "grass.tif", np.float32((100 - SMALL) ** 2))}
    settings = {"budget": 0.1, "target": 0.5, "weights": {"H": 3}, "unit": 120, "draws": 0}
    result = cg.run(
        small_study(tmp_path, layers="H", rasters=rasters, **settings), tmp_path / "out"
    )
    assert "The plan does little for grass." in words_of(result)
