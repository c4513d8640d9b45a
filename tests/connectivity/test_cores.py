"""Core areas: restoration, pinch points and the score."""

import dask
import geopandas as gpd
import numpy as np
import pytest
from odc.geo.geobox import GeoBox
from shapely import Point, box

from conservai_geo.connectivity import (
    advanced_currents,
    connect_cores,
    cores_estimate,
    focal_currents,
    resistance_from_classes,
    window_currents,
)
from conservai_geo.connectivity.core_cells import burn_cores
from conservai_geo.connectivity.pairwise.cost import JobSize, choose_resources
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.grid import as_layer
from tests.connectivity.dense import layer

ENDS = gpd.GeoDataFrame(geometry=[box(0, 0, 3, 30), box(37, 0, 40, 30)], index=["west", "east"])


def walled():
    """A wall with a wide gap in rows 4 to 8, and a narrow one in row 22."""
    resistance = np.ones((30, 40))
    resistance[:, 20] = np.inf
    resistance[4:9, 20] = resistance[22, 20] = 1
    return resistance


def test_restoration_matches_finite_differences():
    rng = np.random.default_rng(0)
    resistance = 10 ** rng.uniform(0, 2, (12, 14))
    cores = gpd.GeoDataFrame(geometry=[box(0, 0, 3, 3), box(10, 8, 14, 12), Point(12.5, 1.5)])
    restoration = connect_cores(layer(resistance), cores).layers.restoration.values
    for cell in [(5, 6), (0, 0), (10, 1), (9, 2), (10, 12), (3, 10)]:
        logs = []
        for step in (1e-4, -1e-4):
            changed = resistance.copy()
            changed[cell] *= np.exp(step)
            table = focal_currents(layer(changed), cores, mean_resistance=True).resistances
            logs.append(np.log(table.resistance).mean())
        assert restoration[cell] == pytest.approx((logs[0] - logs[1]) / 2e-4, rel=1e-5)
    assert restoration.sum() == pytest.approx(1)


def test_narrowest_gap_is_the_first_pinch_point():
    points = connect_cores(layer(walled()), ENDS).pinch_points
    assert points["rank"].tolist() == [1, 2]
    assert points.geometry[0].contains(Point(20.5, 7.5))
    assert points.geometry[1].contains(Point(20.5, 23.5))
    assert points.is_valid.all()


def test_even_ground_has_no_pinch_point_and_scores_one():
    resistance = np.ones((30, 40))
    resistance[10:15, 10:15] = np.nan
    result = connect_cores(layer(resistance), ENDS)
    assert result.pinch_points.empty
    np.testing.assert_allclose(result.layers.connectivity, resistance, rtol=1e-6)


def test_cutting_a_corridor_lowers_the_score_but_not_inside_the_cores():
    cut = walled()
    cut[4:9, 20] = np.inf
    before, after = (connect_cores(layer(r), ENDS) for r in (walled(), cut))
    assert after.resistances.resistance[0] > before.resistances.resistance[0]
    fall = (before.layers.connectivity - after.layers.connectivity).values
    assert (fall[:, 3:37][np.isfinite(cut[:, 3:37])] > 0).all()
    assert fall[6, 17] > fall[22, 17]
    assert (after.layers.connectivity[:, :3] == 1).all()
    assert (after.layers.connectivity[:22, 20] == 0).all()


def test_score_along_one_path_is_the_root_of_its_ideal_share_of_the_resistance():
    strip = layer([[1, 1, 1, 25, 1, 1, 1, 1, 1], [np.nan] * 9])
    ends = gpd.GeoDataFrame(geometry=[Point(0.5, 1.5), Point(8.5, 1.5)])
    score = connect_cores(strip, ends).layers.connectivity.values[0]
    np.testing.assert_allclose(score, [1, *[(8 / 32) ** 0.5] * 7, 1], rtol=1e-6)


def test_cache_spares_the_ideal_solve_only_for_the_same_cores_and_ground(tmp_path):
    holed = np.where(np.eye(30, 40, 5), np.nan, walled())
    cases = (walled(), ENDS), (3 * walled(), ENDS), (holed, ENDS), (holed, ENDS[::-1])
    for (resistance, cores), entries in zip(cases, [1, 1, 2, 3], strict=True):
        kept, fresh = (connect_cores(layer(resistance), cores, cache=c) for c in (tmp_path, None))
        assert kept.layers.equals(fresh.layers)
        assert kept.resistances.equals(fresh.resistances)
        assert len(list(tmp_path.rglob("*.npz"))) == entries


def test_pinch_points_are_the_necks_of_a_wide_corridor_and_not_all_of_it():
    resistance = np.full((260, 120), np.inf)
    resistance[:, :10] = resistance[:, 110:] = resistance[125:135] = 1
    resistance[125:135, [40, 80]] = np.inf
    resistance[130, 40] = resistance[129:131, 80] = 1
    cores = gpd.GeoDataFrame(geometry=[box(0, 0, 3, 260), box(117, 0, 120, 260)])
    result = connect_cores(layer(resistance), cores)
    points = result.pinch_points
    assert result.pinch_points_found == len(points) <= 4  # the corridor has two mouths as well
    assert points.geometry[0].contains(Point(40.5, 129.5))
    assert points.geometry[1].contains(Point(80.5, 129.5))
    assert points.cells.max() < 20


def test_pinch_points_beyond_the_hundred_kept_are_counted():
    resistance = np.ones((41, 120 * 12 + 9))
    for wall in range(10, 120 * 12, 12):
        resistance[:, wall] = np.inf
        resistance[20, wall] = 1
    cores = gpd.GeoDataFrame(geometry=[box(0, 0, 2, 41), box(1447, 0, 1449, 41)])
    result = connect_cores(layer(resistance), cores)
    assert (len(result.pinch_points), result.pinch_points_found) == (100, 120)


def test_estimate_counts_the_outlines_of_the_cores():
    focals = burn_cores(ENDS, layer(walled()).odc.geobox)[1]
    assert focals.only(0).count_outline_cells(40) == 3 * 30 - 28
    points, real = (cores_estimate((700, 700), 13, outline=cells) for cells in (0, 12_000))
    assert real.seconds > 2 * points.seconds


def test_solver_takes_the_threads_that_dask_is_given():
    for workers in (1, 5):
        with dask.config.set(num_workers=workers):
            assert choose_resources(JobSize((500, 500), 4, 6))[0].threads == workers


def test_short_solves_in_a_loop_print_nothing(capsys, monkeypatch):
    monkeypatch.delenv("CONSERVAI_PROGRESS", raising=False)
    ground = layer(walled())
    connect_cores(ground, ENDS)
    focal_currents(ground, ENDS)
    window_currents(ground.clip(max=9), 1 / ground, radius=5, block=3)
    advanced_currents(ground, 1 / ground, ground)
    assert capsys.readouterr().err == ""


def test_cores_that_are_cut_apart_are_named():
    resistance = np.ones((30, 40))
    resistance[:, 20] = np.inf
    with pytest.warns(DataWarning, match="west-east"):
        result = connect_cores(layer(resistance), ENDS)
    assert result.resistances.resistance.tolist() == [-1]
    assert not result.layers.connectivity[:, 3:37].any()


def test_cores_in_another_crs_and_classes_from_a_table(tmp_path):
    grid = GeoBox.from_bbox(
        (500000, 5000000, 501200, 5000900), "EPSG:32633", resolution=30, tight=True
    )
    (tmp_path / "classes.csv").write_text("class,resistance\n41,2\n11,missing\n")
    cover = as_layer(np.where(np.isinf(walled()), 11, 41), grid).chunk(16)
    resistance = resistance_from_classes(cover, tmp_path / "classes.csv")
    cores = ENDS.set_geometry(ENDS.affine_transform([30, 0, 0, 30, 500000, 5000000]), crs=32633)
    result = connect_cores(resistance, cores.to_crs(4326))
    plain = connect_cores(layer(2 * walled()), ENDS)
    assert result.resistances.resistance[0] == pytest.approx(plain.resistances.resistance[0])
    assert result.pinch_points.crs == "EPSG:32633"
    assert result.layers.current.odc.geobox == grid


def test_cores_off_the_raster_are_refused():
    with pytest.raises(InputError, match="0 of the 2 cores"):
        connect_cores(layer(walled()), ENDS.set_geometry(ENDS.translate(500, 0)))


def test_layer_with_x_before_y_is_refused():
    with pytest.raises(InputError, match="Transpose"):
        connect_cores(layer(walled()).T, ENDS)


def test_layer_in_degrees_is_pointed_out():
    grid = GeoBox.from_bbox((0, 0, 40, 30), "EPSG:4326", resolution=1, tight=True)
    with pytest.warns(DataWarning, match="in degrees"):
        focal_currents(as_layer(walled(), grid), ENDS)


def test_layer_without_a_crs_that_lies_where_degrees_would_is_pointed_out():
    ground = layer(walled())
    ground = ground.assign_coords(x=ground.x / 20 - 100, y=ground.y / 20 + 60)
    with pytest.warns(DataWarning, match="seems to be in degrees"):
        focal_currents(
            ground, ENDS.set_geometry(ENDS.affine_transform([0.05, 0, 0, 0.05, -100, 60]))
        )


def test_focal_modes_take_pairs_strengths_and_regions():
    strip = layer([[1] * 9, [np.nan] * 9])
    points = [Point(x + 0.5, 1.5) for x in (0, 4, 8)]
    cores = gpd.GeoDataFrame({"size": [1, 2, 3]}, geometry=points, index=list("abc"))
    regions = layer([[0, 5, 5, 5, 0, 0, 0, 0, 0], [0] * 9])
    table = focal_currents(strip, cores, pairs=[("c", "a")], regions=regions).resistances
    assert table.values.tolist() == [["a", "c", pytest.approx(6)]]
    star = focal_currents(strip, cores, mode="one-to-all", strength="size")
    assert star.resistances.resistance.tolist() == pytest.approx([4, 2, 4])
    assert star.current.values[0, [2, 6]] == pytest.approx([2, 4])
