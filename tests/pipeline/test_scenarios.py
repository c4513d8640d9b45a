"""Scenarios and core areas in whole studies: what is changed, and what is said of it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from shapely import LineString, box

import conservai_geo as cg
from conservai_geo.pipeline.products import summary_lines
from conservai_geo.pipeline.steps.scenarios.pairs import compare_pairs, largest_changes
from tests.studies import cover_study, write_raster, write_shapes

CELL_HECTARES = 0.09
ROAD = LineString([(20.5, -5), (20.5, 35)])
CROSSING = box(18, 13, 23, 17)


def two_forests(folder, scenarios=(), **circuit):
    """Return a study of two forests, each with a core, and poorer land between them."""
    cover = np.full((30, 40), 30.0)
    cover[:, :12] = cover[:, 28:] = 100
    cores = [box(2, 8, 8, 22), box(32, 8, 38, 22)]
    circuit = {"cores": write_shapes(folder / "cores.gpkg", cores, name=["W", "E"]), **circuit}
    files = {
        name: {
            action: write_shapes(folder / f"{name}_{action}.gpkg", [shape])
            for action, shape in actions.items()
        }
        for name, actions in dict(scenarios).items()
    }
    study = cover_study(folder, cover, connectivity={"from": "cover", **circuit}, scenarios=files)
    return cg.Study(**study)


def warnings_of_check(study):
    with warnings.catch_warnings(record=True, action="always") as caught:
        cg.check(study)
    return [str(warning.message) for warning in caught if warning.category is cg.DataWarning]


@pytest.fixture(scope="module")
def overpass(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overpass")
    scenarios = {
        "road": {"cut": ROAD},
        "undone": {"cut": ROAD, "restore": CROSSING},
        "bridged": {"cut": ROAD, "bridge": CROSSING},
        "corridor": {"restore": box(12, 13, 28, 17)},
        "forest": {"restore": box(0, 0, 5, 5)},
    }
    with pytest.warns(cg.DataWarning):
        return cg.run(two_forests(folder, scenarios), folder / "out")


def resistances(result):
    return result.table("core_resistances").set_index("scenario")["resistance"]


def test_restored_corridor_is_a_gain_everywhere(overpass):
    assert resistances(overpass)["corridor"] < 0.6 * resistances(overpass)[""]
    corridor = overpass.scenarios.sel(scenario="corridor")
    assert corridor["habitat_change"].min() >= 0
    assert corridor["connectivity_change"][:, 12:28].min() > 0


def test_bridge_reopens_a_cut_and_restoring_does_not(overpass):
    found = resistances(overpass)
    assert found["undone"] > 0.95 * found["road"]
    assert found["bridged"] < found["road"] / 10
    assert overpass.scenarios["resistance"].sel(scenario="bridged")[15, 20] == 1


def test_hectares_are_those_that_an_action_keeps(overpass):
    cells = {
        name: {
            action: round(ha / CELL_HECTARES, 6) for action, ha in own["edited_hectares"].items()
        }
        for name, own in overpass.manifest["scenarios"].items()
    }
    assert cells["undone"] == {"restore": 5 * 4 - 4, "cut": 30}
    assert cells["bridged"] == {"cut": 30 - 4, "bridge": 5 * 4}


def test_what_was_undone_or_changed_nothing_is_warned_of(overpass):
    undone, idle = overpass.manifest["warnings"]
    assert undone.startswith("[scenarios.undone] cut is applied after restore, and undoes 0.36 ha")
    assert "use `bridge`" in undone
    assert idle.startswith("[scenarios.forest] changes nothing")


def test_report_and_command_lead_with_the_resistance_between_cores(overpass):
    before, after = resistances(overpass)[["", "corridor"]]
    words = (
        f"would lower the resistance between W and E from {before:.3g} to {after:.3g} "
        f"(by {1 - after / before:.0%})"
    )
    assert f"Scenario “corridor” {words}." in (overpass.folder / "report.html").read_text("utf-8")
    assert f"Scenario corridor: {words}; mean H" in "\n".join(summary_lines(overpass.manifest))


def test_pairs_that_are_joined_or_separated_lead_over_any_other_change():
    before = pd.DataFrame({"core_a": [*"aabc"], "core_b": [*"bccd"], "resistance": [9, -1, 2, 0]})
    record = compare_pairs(before, before.assign(resistance=[0.1, 500, 8, 0]))
    assert (record["pairs"], record["easier"], record["harder"]) == (4, 2, 1)
    assert largest_changes(record) == (
        "join a and c, which have no route between them now, and raise the resistance between b "
        "and c from 2 to 8 (4-fold)"
    )
    separated = compare_pairs(before, before.assign(resistance=[-1, -1, 2.001, 0]))
    assert largest_changes(separated) == "cut the last route between a and b"


def test_habitat_restored_behind_a_motorway_does_not_lower_the_moving_windows_c(tmp_path):
    cover = np.where(np.arange(40) < 20, 100.0, 0) * np.ones((30, 1))
    resistance = np.where(cover > 0, 1, 100).astype(np.float32)
    resistance[:, 20] = 5000
    own = write_raster(tmp_path / "resistance.tif", resistance)
    verge = write_shapes(tmp_path / "verge.gpkg", [box(21, 0, 23, 30)])
    circuit = {"from": "cover", "resistance": own, "radius": 450}
    study = cover_study(tmp_path, cover, connectivity=circuit, scenarios={"a": {"restore": verge}})
    with pytest.warns(
        cg.DataWarning, match="hard to reach .* would lower the moving window's mean"
    ):
        result = cg.run(cg.Study(**study), tmp_path / "out")
    assert result.scenarios["connectivity_change"].min() == 0
    assert result.scenarios["connectivity_change"][0, :, 21:23].min() > 0


def test_polygon_between_the_centres_of_cells_is_warned_of(tmp_path):
    study = two_forests(tmp_path, {"hedge": {"restore": box(12, 14.6, 28, 15.4)}})
    narrow, nothing = warnings_of_check(study)
    assert "1 polygon is narrower than the study's cells of 30 m" in narrow
    assert "changes no cell" in nothing


def test_coarser_circuit_is_warned_of_and_so_is_what_it_cannot_see(tmp_path):
    study = two_forests(tmp_path, {"strip": {"restore": box(12, 14, 28, 16)}}, resolution=90)
    coarser, narrow = warnings_of_check(study)
    assert "cells of 90 m are coarser than the study's 30 m" in coarser
    assert "narrower than the circuit's cells of 90 m" in narrow


def test_radius_with_cores_is_warned_of(tmp_path):
    assert warnings_of_check(two_forests(tmp_path)) == []
    (warning,) = warnings_of_check(two_forests(tmp_path, radius=300))
    assert "radius does not limit movement between cores" in warning


def test_check_names_cores_that_overlap_or_miss_the_grid(tmp_path):
    shapes = [box(2, 8, 8, 22), box(6, 8, 12, 22), box(900, 0, 910, 9)]
    cores = write_shapes(tmp_path / "own.gpkg", shapes, name=["A", "B", "Far"])
    outside, overlap = warnings_of_check(two_forests(tmp_path, cores=cores))
    assert "outside the resistance raster: Far" in outside
    assert "cores A, B share cells" in overlap
    cores = write_shapes(tmp_path / "few.gpkg", shapes[1:])
    with pytest.raises(cg.InputError, match=r"few\.gpkg: 1 of the 2 cores"):
        cg.check(two_forests(tmp_path, cores=cores))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "holds a resistance of 0"),
        ("7,1\n", "does not list: 0"),
        ("7,missing\n0,missing\n", "no passable cell"),
    ],
)
def test_check_refuses_resistance_that_the_run_would(tmp_path, table, message):
    classes = np.full((30, 40), 7, np.uint8)
    classes[17, 23] = 0
    own = {"resistance": write_raster(tmp_path / "classes.tif", classes)}
    if table:
        own["table"] = tmp_path / "table.csv"
        own["table"].write_text(table)
    with pytest.raises(cg.InputError, match=message):
        cg.check(two_forests(tmp_path, **own))


def test_check_refuses_cores_that_do_not_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "2")
    with pytest.raises(cg.InputError, match="coarser `resolution`"):
        cg.check(two_forests(tmp_path, resolution=0.5))


@pytest.mark.filterwarnings("ignore:.*radius does not limit")
def test_check_counts_the_disk_of_cores_that_are_solved_from_it(tmp_path, monkeypatch):
    study, costs = two_forests(tmp_path, resolution=1, radius=1500), []
    for gigabytes in ("100", "3"):
        monkeypatch.setenv("CONSERVAI_MEMORY_GB", gigabytes)
        costs.append(cg.check(study))
    roomy, tight = costs
    assert tight.memory_bytes < roomy.memory_bytes
    assert tight.disk_bytes > roomy.disk_bytes + 2e9


def test_estimate_of_disk_counts_the_margin(tmp_path):
    narrow, wide = (
        cg.check(cg.Study(**cover_study(tmp_path, np.ones((9, 9)), connectivity=circuit)))
        for circuit in ({"from": "cover", "radius": radius} for radius in (300, 60_000))
    )
    assert wide.disk_bytes - narrow.disk_bytes == pytest.approx(4 * 4009**2, rel=0.05)


def test_barriers_are_not_called_no_data(tmp_path):
    classes = np.full((30, 40), 7, np.uint8)
    classes[:25, 20] = 11
    (tmp_path / "table.csv").write_text("7,1\n11,missing\n")
    own = {"resistance": write_raster(tmp_path / "r.tif", classes), "table": tmp_path / "table.csv"}
    result = cg.run(two_forests(tmp_path, **own), tmp_path / "out")
    key = [text.get_text() for text in result.plot("resistance").legends[0].get_texts()]
    assert key[-1] == "Barrier"
    assert "squeezes through 1 pinch point." in (result.folder / "report.html").read_text("utf-8")
