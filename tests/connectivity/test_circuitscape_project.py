"""Circuitscape projects as people write them, and the ways they go wrong."""

import gzip
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio

from conservai_geo.connectivity import run_circuitscape
from conservai_geo.connectivity.pairwise.cost import JobSize, choose_resources
from conservai_geo.connectivity.projects.grids import read_raster
from conservai_geo.connectivity.projects.number_text import format_rows
from conservai_geo.errors import DataWarning, InputError
from tests.connectivity.dense import write_grid, write_ini
from tests.support import assert_refused, conservai

SERIES = np.array([[0, 1, 2, 3], [1, 0, 8, 16], [2, 8, 0, 8], [3, 16, 8, 0]])
UTM = rasterio.CRS.from_epsg(32633).to_wkt()


@pytest.fixture(autouse=True)
def strip(tmp_path, monkeypatch):
    """Nine cells of resistance 2 above a row of no data, with points at both ends and between."""
    monkeypatch.chdir(tmp_path)
    write_grid(tmp_path / "habitat.asc", [[2] * 9, [np.nan] * 9])
    (tmp_path / "points.txt").write_text("1 0.5 1.5\n2 4.5 1.5\n3 8.5 1.5\n")


@pytest.fixture
def job(tmp_path):
    def write(**options):
        usual = {"scenario": "pairwise", "habitat_file": "habitat.asc", "point_file": "points.txt"}
        return write_ini(tmp_path / "job.ini", **{**usual, "output_file": "out/a.out", **options})

    return write


def table(name="resistances.out"):
    return np.loadtxt(f"out/a_{name}")


def grid(name):
    return np.loadtxt(f"out/a_{name}.asc", skiprows=6)


def test_command_estimates_first_and_lists_its_files(job):
    process = conservai("circuitscape", job(solver="cholmod", write_volt_map="True"))
    assert process.returncode == 0, process.stderr
    assert "GB of memory" in process.stderr
    assert "without effect" in process.stderr
    assert "Did you mean 'write_volt_maps'" in process.stderr
    assert "a_resistances.out" in process.stdout
    np.testing.assert_allclose(table(), SERIES)


@pytest.mark.parametrize(
    ("word", "resistance"),
    [("resistances", 8), ("TRUE", 8), ("1", 8), ("conductances", 2), ("no", 2)],
)
def test_odd_truth_value_is_understood(job, word, resistance):
    run_circuitscape(job(habitat_map_is_resistances=word))
    assert table()[1, 2] == pytest.approx(resistance)


def test_unclear_truth_value_is_refused(job):
    process = conservai("circuitscape", job(habitat_map_is_resistances="Ture"))
    assert_refused(process, "line 6", "habitat_map_is_resistances", "Ture")


@pytest.mark.parametrize("whole", [False, True])
def test_continuous_raster_as_focal_points_is_refused_with_the_count(job, tmp_path, whole):
    write_grid(tmp_path / "habitat.asc", np.ones((1000, 1100)))
    ids = np.arange(1, 1_100_001).reshape(1000, 1100)
    write_grid(tmp_path / "points.asc", ids if whole else ids / 8)
    with pytest.raises(InputError, match="1,100,000 different"):
        run_circuitscape(job(point_file="points.asc"))


def test_job_too_large_for_memory_takes_the_lean_path_or_is_refused(job, monkeypatch):
    large = JobSize((3000, 3000), terminals=40, cases=780, maps_each=1)
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "100")
    roomy, roomy_estimate, _ = choose_resources(large)
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", str(roomy_estimate.memory_bytes / 1.5e9))
    lean, lean_estimate, _ = choose_resources(large)
    assert (roomy.store_tiles, lean.store_tiles) == (True, False)
    assert lean_estimate.seconds > roomy_estimate.seconds
    monkeypatch.setenv("CONSERVAI_MEMORY_GB", "0.1")
    with pytest.raises(InputError, match="GB of memory"):
        run_circuitscape(job())


def test_raster_too_large_to_read_is_refused_from_its_header(job, tmp_path):
    header = "ncols 900000\nnrows 900000\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 1"
    (tmp_path / "habitat.asc").write_text(header)
    with pytest.raises(InputError, match=r"900,000 by 900,000 cells.*GB of memory"):
        run_circuitscape(job())


def test_job_too_large_for_the_disk_is_refused_before_it_starts(job, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=500))
    with pytest.raises(InputError, match="write_cum_cur_map_only"):
        run_circuitscape(job(write_cur_maps=True))
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("mode", "solved"), [("include", [8, 16, -1]), ("exclude", [-1, -1, 8])])
def test_pair_list_with_eight_digit_ids_solves_only_those_pairs(job, tmp_path, mode, solved):
    a, b, c = 10000001, 20000002, 99999999
    (tmp_path / "points.txt").write_text(f"{a} 0.5 1.5\n{b} 4.5 1.5\n{c} 8.5 1.5\n")
    (tmp_path / "pairs.txt").write_text(f"mode {mode}\n{a} {b}\n{a} {c}\n")
    options = {"use_included_pairs": True, "included_pairs_file": "pairs.txt"}
    written = run_circuitscape(job(write_cur_maps=True, **options))
    expected = np.column_stack([[a, a, b], [b, c, c], solved])
    np.testing.assert_allclose(table("resistances_3columns.out"), expected, rtol=1e-12)
    maps = {path.name for path in written if "_curmap_" in path.name}
    assert maps == {f"a_curmap_{i}_{j}.asc" for i, j, value in expected if value > 0}


def test_islands_no_data_and_extreme_contrast_give_minus_one_and_clean_maps(job, tmp_path):
    write_grid(tmp_path / "habitat.asc", [[1e-9, 1e30, 1, 1, 1, 1, np.nan, 1, 1], [np.nan] * 9])
    with (tmp_path / "points.txt").open("a") as file:
        file.write("44 2.5 0.5\n")
    with pytest.warns(DataWarning) as caught:
        written = run_circuitscape(job(write_cur_maps=True, write_volt_maps=True))
    assert "under focal node 44" in str(caught[0].message)
    assert "1-3, 2-3" in str(caught[1].message)
    assert table()[1, 2:].tolist() == [pytest.approx(4), -1, -1]
    for path in (path for path in written if path.suffix == ".asc"):
        assert abs(np.loadtxt(path, skiprows=6)).max() < 5


def test_pair_behind_an_undeclared_no_data_value_is_named_and_kept_off_the_map(job, tmp_path):
    write_grid(tmp_path / "habitat.asc", [[1, 1, 1, 1, 1, 1, 3e38, 1, 1], [np.nan] * 9])
    with pytest.warns(DataWarning, match="leave out focal nodes 1-3, 2-3"):
        run_circuitscape(job(write_cum_cur_map_only=True, connect_using_avg_resistances=True))
    assert table()[1, 2:] == pytest.approx([4, 3e38])
    assert grid("cum_curmap")[0] == pytest.approx([1] * 5 + [0] * 4)


def test_rasters_on_different_grids_are_both_shown(job, tmp_path):
    write_grid(tmp_path / "mask.asc", np.ones((2, 9)), left=3.0)
    process = conservai("circuitscape", job(use_mask=True, mask_file="mask.asc"))
    assert_refused(process, "different grids", "corner (3, 0)", "corner (0, 0)")


def test_resistance_in_degrees_is_pointed_out(job, tmp_path):
    write_grid(tmp_path / "habitat.asc", np.ones((2, 9)), crs=rasterio.CRS.from_epsg(4326).to_wkt())
    with pytest.warns(DataWarning, match="in degrees"):
        run_circuitscape(job())


@pytest.mark.parametrize("projection", [None, "Projection    GEOGRAPHIC\nDatum WGS84\n"])
def test_degrees_are_pointed_out_without_a_modern_prj(job, tmp_path, projection):
    header = "ncols 3\nnrows 1\nxllcorner 24\nyllcorner -18\ncellsize 0.25\n"
    (tmp_path / "habitat.asc").write_text(f"{header}3 3 3\n")
    (tmp_path / "points.txt").write_text("1 24.1 -17.9\n2 24.6 -17.9\n")
    if projection:
        (tmp_path / "habitat.prj").write_text(projection)
    with pytest.warns(DataWarning, match="in degrees"):
        run_circuitscape(job())
    assert table()[1, 2] == pytest.approx(6)


@pytest.mark.parametrize("home", ["/Volumes of Ana/deer", "{}/ana/deer"])
def test_another_computers_posix_paths_are_looked_for_beside_the_ini(job, tmp_path, home):
    home = home.format(tmp_path)
    files = {"habitat_file": f"{home}/habitat.asc", "point_file": f"{home}/points.txt"}
    with pytest.warns(DataWarning, match="a folder that this computer does not have"):
        run_circuitscape(job(output_file=f"{home}/out/a.out", **files))
    np.testing.assert_allclose(np.loadtxt("a_resistances.out"), SERIES)
    assert not Path(home).exists()


def test_absolute_paths_of_this_computer_are_taken_as_written(job, tmp_path):
    run_circuitscape(job(output_file=tmp_path / "new/deep/a.out"))
    np.testing.assert_allclose(np.loadtxt("new/deep/a_resistances.out"), SERIES)
    with pytest.raises(InputError, match="no such file"):
        run_circuitscape(job(habitat_file=tmp_path / "new/habitat.asc"))


def test_advanced_mode_takes_the_cumulative_flag_as_asking_for_its_map(job, tmp_path):
    (tmp_path / "sources.txt").write_text("3 0.5 1.5\n")
    (tmp_path / "grounds.txt").write_text("0 4.5 1.5\n")
    files = {"source_file": "sources.txt", "ground_file": "grounds.txt"}
    run_circuitscape(job(scenario="advanced", write_cum_cur_map_only=True, **files))
    assert grid("curmap")[0] == pytest.approx([3] * 5 + [0] * 4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_paths_and_line_ends_are_read(tmp_path, encoding):
    (tmp_path / "project/my data").mkdir(parents=True)
    for name in ("habitat.asc", "points.txt"):
        (tmp_path / name).rename(tmp_path / "project/my data" / name)
    lines = [
        "[Circuitscape mode]",
        "Scenario = Pairwise",
        r"habitat_file = my data\habitat.asc",
        r'point_file = "C:\Users\Zoë\project\my data\points.txt"',
        r"output_file = .\out\a.out",
    ]
    (tmp_path / "project/job.ini").write_bytes("\r\n".join(lines).encode(encoding))
    with pytest.warns(DataWarning, match="Windows drive"):
        run_circuitscape("project/job.ini")
    np.testing.assert_allclose(np.loadtxt("project/out/a_resistances.out"), SERIES)


def test_colons_comments_stray_text_and_letter_case_are_read(tmp_path):
    (tmp_path / "Zoë #2").mkdir()
    (tmp_path / "habitat.asc").rename(tmp_path / "Zoë #2/Habitat.ASC")
    lines = [
        "Options for the deer",
        "scenario: pairwise",
        "habitat_file = zoë #2/habitat.asc ; the old one",
        "point_file = points.txt  # three sites",
        "output_file = out/a.out",
    ]
    (tmp_path / "job.ini").write_bytes("\n".join(lines).encode("cp1252"))
    with pytest.warns(DataWarning) as caught:
        run_circuitscape("job.ini")
    assert "line 1" in str(caught[0].message)
    assert "letter case" in str(caught[1].message)
    np.testing.assert_allclose(table(), SERIES)


@pytest.mark.parametrize("name", [".", "out/..", "x" * 300], ids=["dot", "parent", "long"])
def test_output_without_a_usable_name_is_refused(job, name):
    with pytest.raises(InputError, match="output_file"):
        run_circuitscape(job(output_file=name))


def test_reclass_table_takes_minus_9999_as_no_data_on_both_sides(job, tmp_path):
    write_grid(tmp_path / "habitat.asc", [[np.nan] * 9, [11] * 9])
    (tmp_path / "classes.txt").write_text("-9999 2\n11 -9999\n")
    run_circuitscape(job(use_reclass_table=True, reclass_file="classes.txt"))
    np.testing.assert_allclose(table(), SERIES)


def test_empty_exclude_list_excludes_nothing(job, tmp_path):
    (tmp_path / "pairs.txt").write_text("mode\texclude\r\n")
    run_circuitscape(job(use_included_pairs=True, included_pairs_file="pairs.txt"))
    np.testing.assert_allclose(table(), SERIES)


@pytest.mark.parametrize("mode", ["pairwise", "one-to-all", "all-to-one"])
def test_every_point_on_no_data_gives_minus_one(job, tmp_path, mode):
    (tmp_path / "points.txt").write_text("1 0.5 0.5\n2 4.5 0.5\n")
    with pytest.warns(DataWarning, match="focal node 1, 2"):
        run_circuitscape(job(scenario=mode, write_cur_maps=True, write_max_cur_maps=True))
    assert table()[-1, 1] == -1
    assert not grid("cum_curmap").any()


def test_dead_end_is_no_data_in_a_log_map(job, tmp_path):
    resistance = np.random.default_rng(0).uniform(1, 9, (6, 9))
    resistance[3, 1:] = np.nan
    write_grid(tmp_path / "habitat.asc", resistance)
    options = {"log_transform_maps": True, "connect_four_neighbors_only": True}
    run_circuitscape(job(write_cur_maps=True, **options))
    assert (grid("cum_curmap")[:4] == -9999).all()
    assert (grid("cum_curmap")[4:] > -3).all()


def test_one_crs_in_two_spellings_is_one_grid_but_another_zone_is_not(job, tmp_path):
    write_grid(tmp_path / "habitat.asc", [[2] * 9, [np.nan] * 9], crs=UTM)
    meridian = "+proj=tmerc +lon_0={} +k=0.9996 +x_0=500000 +ellps=GRS80"
    for name, longitude in (("same", 15), ("other", 9)):
        crs = rasterio.CRS.from_proj4(meridian.format(longitude)).to_wkt()
        write_grid(tmp_path / f"{name}.tif", np.ones((2, 9)), crs=crs)
    run_circuitscape(job(use_mask=True, mask_file="same.tif"))
    np.testing.assert_allclose(table(), SERIES)
    with pytest.raises(InputError, match="different grids"):
        run_circuitscape(job(use_mask=True, mask_file="other.tif"))


def test_advanced_mode_says_what_it_drops(job, tmp_path):
    (tmp_path / "sources.txt").write_text("5 0.5 1.5\n1 0.6 1.5\n1 2.5 0.5\n")
    (tmp_path / "grounds.txt").write_text("0 8.5 1.5\n")
    options = {"scenario": "advanced", "source_file": "sources.txt", "ground_file": "grounds.txt"}
    with pytest.warns(DataWarning) as caught:
        run_circuitscape(job(**options))
    said = " ".join(str(warning.message) for warning in caught)
    for words in ("no result is written", "1 row(s) repeat", "row 2, column 3"):
        assert words in said


def test_long_edge_list_with_commas_and_long_ids_keeps_them(job, tmp_path):
    first = 10**14
    rows = (f"{first + n},{first + n + 1},0.5\r" for n in range(4000))
    (tmp_path / "edges.csv").write_text("".join(rows))
    (tmp_path / "focal.txt").write_text(f"{first + 1}\n{first + 4000}\n")
    run_circuitscape(job(data_type="network", habitat_file="edges.csv", point_file="focal.txt"))
    assert table("resistances_3columns.out").tolist() == [first + 1, first + 4000, 1999.5]


def test_network_of_extreme_contrast_is_flagged(job, tmp_path):
    (tmp_path / "edges.txt").write_text("1 2 1\n2 3 1e13\n3 4 1\n")
    (tmp_path / "focal.txt").write_text("1\n4\n")
    with pytest.warns(DataWarning, match=r"1e\+13-fold"):
        run_circuitscape(job(data_type="network", habitat_file="edges.txt", point_file="focal.txt"))


def test_point_list_is_read_by_its_header(job, tmp_path):
    rows = "site;X;Y;ID\nNorth;0,5;1,5;1\nMid;4,5;1,5;2\nSouth;8,5;1,5;3\n"
    (tmp_path / "points.txt").write_text(f"Survey points\n{rows}")
    run_circuitscape(job())
    np.testing.assert_allclose(table(), SERIES)


def test_working_directory_comes_before_the_ini_folder(job, tmp_path):
    (tmp_path / "project").mkdir()
    write_grid(tmp_path / "project/habitat.asc", np.full((2, 9), 77))
    run_circuitscape(job().rename(tmp_path / "project/job.ini"))
    np.testing.assert_allclose(table(), SERIES)


def test_output_options_shape_the_maps(job):
    run_circuitscape(job(write_cur_maps=True, write_max_cur_maps=True, log_file="out/run.log"))
    assert grid("cum_curmap").tolist() == [[2, 2, 2, 2, 3, 2, 2, 2, 2], [0] * 9]
    assert grid("max_curmap")[0].tolist() == [1] * 9
    options = {"set_focal_node_currents_to_zero": True, "set_null_currents_to_nodata": True}
    run_circuitscape(job(write_cum_cur_map_only=True, **options))
    assert grid("cum_curmap").round(9).tolist() == [[0, 2, 2, 2, 1, 2, 2, 2, 0], [-9999] * 9]
    run_circuitscape(job(write_cur_maps=True, log_transform_maps=True, low_memory_mode=True))
    assert grid("cum_curmap")[:, 0] == pytest.approx([np.log10(2), -9999])


def test_packed_and_geotiff_rasters_go_in_and_out(job, tmp_path):
    (tmp_path / "h.asc.gz").write_bytes(gzip.compress((tmp_path / "habitat.asc").read_bytes()))
    run_circuitscape(job(habitat_file="h.asc.gz", write_cur_maps=True, compress_grids=True))
    assert np.loadtxt("out/a_cum_curmap.asc.gz", skiprows=6)[0, 4] == 3
    write_grid(tmp_path / "h.tif", [[41] * 9, [11] * 9], crs=UTM)
    (tmp_path / "classes.txt").write_text("41 2\n11 missing\n")
    classes = {"use_reclass_table": True, "reclass_file": "classes.txt"}
    run_circuitscape(job(habitat_file="h.tif", write_cur_maps=True, write_as_tif=True, **classes))
    np.testing.assert_allclose(table(), SERIES)
    with rasterio.open("out/a_cum_curmap.tif") as file:
        assert (file.crs.to_epsg(), tuple(file.bounds)) == (32633, (0, 0, 9, 2))
        assert file.read(1)[0, 4] == pytest.approx(3)


@pytest.mark.parametrize(
    ("rule", "voltage"), [("keepall", 8), ("rmvsrc", 4), ("rmvgnd", 16), ("rmvall", 8)]
)
def test_conflict_rule_settles_a_cell_that_is_source_and_ground(job, tmp_path, rule, voltage):
    (tmp_path / "sources.txt").write_text("1 0.5 1.5\n1 4.5 1.5\n")
    (tmp_path / "grounds.txt").write_text("8 4.5 1.5\n0 8.5 1.5\n")
    files = {"source_file": "sources.txt", "ground_file": "grounds.txt"}
    run_circuitscape(
        job(scenario="advanced", remove_src_or_gnd=rule, write_volt_maps=True, **files)
    )
    assert grid("voltmap")[0, 4] == pytest.approx(voltage)


@pytest.mark.parametrize(
    ("mode", "results"), [("one-to-all", [2, 1.2, 3]), ("all-to-one", [0] * 3)]
)
def test_networks_take_the_star_modes_too(job, tmp_path, mode, results):
    (tmp_path / "edges.csv").write_text("from,to,resistance\n10,20,2\n20,30,1\n30,40,2\n")
    (tmp_path / "focal.txt").write_text("10\n20\n40\n")
    files = {"habitat_file": "edges.csv", "point_file": "focal.txt"}
    run_circuitscape(job(data_type="network", scenario=mode, write_cur_maps=True, **files))
    np.testing.assert_allclose(table(), np.column_stack([[10, 20, 40], results]))
    assert table("node_currents_10.txt")[0, 1] == pytest.approx(1 if mode == "one-to-all" else 2)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("habitat.asc", "2 2 2\n", "2 0 2\n", "row 1, column 8"),
        ("habitat.asc", "2 2 2\n", "2 x 2\n", "row 1, column 8: 'x'"),
        ("habitat.asc", "2 2 2\n", "2 2\n", "holds 17 values"),
        ("habitat.asc", "cellsize", "size", "incomplete header"),
        ("points.txt", "8.5", "85", "id 3, x 85"),
        ("points.txt", "4.5 1.5", "4.5", "line 2"),
    ],
)
def test_damaged_input_is_refused_with_the_place(job, tmp_path, name, old, new, message):
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        run_circuitscape(job())


def test_ascii_grid_is_read_as_other_programs_write_it(tmp_path):
    header = "NCOLS 3\r\nNROWS 2\r\nXLLCENTER 0,5\r\nYLLCENTER 0,5\r\nCELLSIZE 1\r\n"
    body = "NODATA_VALUE -3.4028234663852886e+38\r\n 1,5\t-3.402823e+38 nan\r\n2E1 +.5\r\n-9999"
    (tmp_path / "odd.asc").write_bytes((header + body).encode())
    raster = read_raster(tmp_path / "odd.asc")
    np.testing.assert_equal(raster.values, [[1.5, np.nan, np.nan], [20, 0.5, np.nan]])
    assert raster.frame.bounds == (0, 0, 3, 2)


def test_digits_agree_with_python():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-120, 120, 3000)
    values[:1500] = rng.normal(size=1500) * 10.0 ** rng.integers(-7, 12, 1500)
    values[:9] = 0, 1, -9999, 100, 0.001, 9.99999999996, 1e10, 1e-5, 1234567890
    text = format_rows(values.reshape(30, 100)).tobytes()
    assert text.decode().split() == [f"{value:.10g}" for value in values]


def test_file_that_is_named_but_not_switched_on_is_pointed_out(job, capsys):
    run_circuitscape(job(mask_file="habitat.asc", polygon_file="(Browse for a file)"))
    said = capsys.readouterr().err
    assert "do not apply to this job: mask_file." in said
