"""Existing roads, fences and rivers in a study's resistance."""

import geopandas as gpd
import numpy as np
import pytest
from scipy import ndimage
from shapely import GeometryCollection, LineString, MultiLineString, box

import conservai_geo as cg
from conservai_geo.grid import cell_centres
from conservai_geo.pipeline.steps.connectivity.resistance import _read_barrier
from conservai_geo.study.resistance import Barrier, Resistance
from tests.pipeline.test_scenarios import (
    CROSSING,
    ROAD,
    resistances,
    two_forests,
    warnings_of_check,
)
from tests.studies import utm_grid, write_shapes


def line_across(rng):
    """Return a straight line, in cells, that may run along their edges or through their corners."""
    middle = rng.uniform(12, 28, 2)
    direction = rng.normal(size=2)
    if rng.random() < 0.5:
        middle = (2 * middle).round() / 2
        direction = rng.permutation([rng.choice([-1, 1]), rng.choice([0, 1, 1, 2, 3, 0.001])])
    direction = direction / np.hypot(*direction)
    along = np.sort([-70, 70, *rng.uniform(-30, 30, rng.choice([0, 3, 200]))])
    return middle + along[:, None] * direction


def test_no_step_to_any_of_eight_neighbours_crosses_a_line(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(150):
        resolution = rng.choice([0.5, 10, 30, 250, rng.uniform(1, 500)])
        grid, points = utm_grid((40, 40), resolution), line_across(rng)
        joint = rng.integers(1, len(points))
        parts = [LineString(x) for x in (points[: joint + 1], points[joint:]) if len(x) > 1]
        path = write_shapes(tmp_path / f"{trial}.fgb", parts, resolution)
        (edit,) = _read_barrier("", Barrier(path=path, resistance=500), grid)
        cells = edit.cells(grid).values

        pieces, _ = ndimage.label(~cells, np.ones((3, 3)))
        x, y = ~grid.affine @ tuple(np.meshgrid(*cell_centres(grid)))
        (x0, y0), (dx, dy) = points[0], (points[-1] - points[0]) / 140
        side = (x - x0) * dy - (y - y0) * dx
        left, right = (set(pieces[(sign * side > 0) & ~cells]) for sign in (1, -1))
        assert left
        assert right
        assert not left & right, trial
        assert abs(side[cells]).max() < 0.5**0.5 + 0.02, trial


@pytest.fixture(scope="module")
def fenced(tmp_path_factory):
    """Run two forests with a road and a lake between them, from one file in degrees."""
    folder = tmp_path_factory.mktemp("fenced")
    for layer, shape in ("road", ROAD), ("lake", box(13.2, 1.2, 15.8, 4.8)):
        drawn = gpd.read_file(write_shapes(folder / f"{layer}.gpkg", [shape]))
        drawn.to_crs(4326).to_file(folder / "all.gpkg", layer=layer)
    barriers = [
        {"path": folder / "all.gpkg", "layer": "road", "resistance": 5000},
        {"path": {"path": folder / "all.gpkg", "layer": "lake"}, "resistance": np.inf},
    ]
    scenarios = {
        "planted": {"restore": CROSSING},
        "bridged": {"bridge": CROSSING},
        "both": {"restore": box(12, 13, 28, 17), "bridge": CROSSING},
    }
    with pytest.warns(cg.DataWarning):
        return cg.run(two_forests(folder, scenarios, barriers=barriers), folder / "out")


def test_lines_and_polygons_of_named_layers_enter_resistance(fenced):
    resistance = fenced.layers["resistance"].values[0]
    assert (resistance[:, 20] == 5000).all()
    assert np.isnan(resistance[1:5, 13:16]).all()
    assert (resistance < 11).sum() == resistance.size - 30 - 12
    assert fenced.manifest["connectivity"]["without_resistance"] == "Barrier"
    assert any(name.endswith("all.gpkg") for name in fenced.manifest["inputs"])


def test_bridge_opens_an_existing_barrier_and_restoring_does_not(fenced):
    found = resistances(fenced)
    assert 0.95 * found[""] < found["planted"] <= found[""]
    assert found["both"] < found["bridged"] < found[""] / 10
    across = fenced.scenarios["resistance"][:, 15, 19:22]
    assert across.sel(scenario="planted").values.tolist() == [1, 5000, 1]
    assert across.sel(scenario="bridged").values.tolist() == [1, 1, 1]
    (warning,) = fenced.manifest["warnings"]
    assert warning.startswith("[scenarios.planted] restore: the land meets one of")


@pytest.mark.parametrize("resolution", [30, 60])
def test_no_current_passes_a_diagonal_fence(tmp_path, resolution):
    line = MultiLineString([[(0, -4), (20, 16)], [(20, 16), (40, 36)]])
    fence = write_shapes(tmp_path / "fence.gpkg", [GeometryCollection([line, box(1, 27, 2, 28)])])
    barriers = {"path": fence, "resistance": np.inf}
    with pytest.warns(cg.DataWarning):
        result = cg.run(
            two_forests(tmp_path, barriers=barriers, resolution=resolution), tmp_path / "out"
        )
    assert resistances(result)[""] == -1


def test_barrier_through_a_core_is_warned_of(tmp_path):
    lines = [LineString([(5, -5), (5, 35)]), LineString([(35, -5), (35, 15)])]
    barriers = {"path": write_shapes(tmp_path / "roads.gpkg", lines), "resistance": 500}
    (warning,) = warnings_of_check(two_forests(tmp_path, barriers=barriers))
    assert "a barrier runs through these cores: W." in warning


def test_width_widens_a_line_and_a_barrier_never_lowers_resistance(tmp_path):
    river = write_shapes(tmp_path / "river.gpkg", [LineString([(-5, 2.5), (45, 2.5)])])
    barriers = [{"path": river, "resistance": 5, "width": 80}]
    result = cg.run(two_forests(tmp_path, barriers=barriers), tmp_path / "out")
    resistance = result.layers["resistance"].values[0]
    assert resistance[:5, 0].round(3).tolist() == [1, 5, 5, 5, 1]
    assert resistance[2, 20] == resistance[10, 20] > 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('["road.gpkg"]', "give it a resistance"),
        ('[{path = "road.gpkg"}]', "resistance: it is missing"),
        ('[{path = "road.gpkg", resistance = 0.5}]', "greater than 1"),
        ('[{path = "road.gpkg", resistance = nan}]', "greater than 1"),
        ('[{path = "road.gpkg", resistence = 9}]', "Did you mean 'resistance'"),
        ('[{path = "road.gpkg", layer = "rod", resistance = 9}]', "Did you mean 'road'"),
        ('[{path = "far.gpkg", resistance = 9}]', "none of its shapes lies in the study area"),
    ],
)
def test_check_names_what_is_wrong_with_a_barrier(tmp_path, line, message):
    two_forests(tmp_path)
    write_shapes(tmp_path / "road.gpkg", [ROAD])
    write_shapes(tmp_path / "far.gpkg", [box(900, 0, 901, 1)])
    (tmp_path / "study.toml").write_text(
        'area = {like = "cover2024.tif"}\nfeatures.a = {path = "cover2024.tif", range = [0, 100]}\n'
        f'[connectivity]\nfrom = "a"\nbarriers = {line}'
    )
    with pytest.raises(cg.InputError, match=message):
        cg.check(tmp_path / "study.toml")


def test_section_inherits_the_keys_that_it_does_not_give(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    a.touch()
    b.touch()
    base = Resistance(resistance=a, table=a, barriers=[{"path": a, "resistance": 9}])
    assert Resistance().inheriting(base) == base
    assert Resistance(table=b).inheriting(base) == base.model_copy(update={"table": b})
    assert Resistance(barriers=[]).inheriting(base).barriers == ()
    own = Resistance(from_="forest").inheriting(base)
    assert (own.from_, own.resistance, own.table) == ("forest", None, None)
    assert own.barriers == base.barriers
    assert Resistance(from_="forest").inheriting(None).barriers is None
