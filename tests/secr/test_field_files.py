"""Capture, trap, usage and mask files as people keep and save them."""

import json
import logging
import warnings

import conservai_secr as secr
import numpy as np
import pytest
from conservai_secr.plugin import SecrOptions, SecrPlugin
from conservai_secr.source import Source

from conservai_geo import DataWarning, InputError
from tests.secr.cases import simulated
from tests.support import conservai
from tests.tables.resaving import FORMS, WORKBOOKS, as_rows, write_workbook

pytestmark = pytest.mark.filterwarnings("error::conservai_geo.DataWarning")

CELLS = [(x + 0.5, y) for x in range(-1400, -800, 100) for y in range(4800, 5400, 100)]
FILES = {
    "captures": "Session,ID,Occasion,Detector\nÉté,a,1,A\nÉté,a,3,B\nÉté,b,2,C\n",
    "traps": "Detector,x,y,1,2,3\nA,-1200.5,5000,1,1,0\nB,-1100,5000,0,0.5,1\nC,-1100,5100,1,1,1\n",
    "mask": "x,y,habitat\n" + "".join(f"{x},{y},{int(y > 4800)}\n" for x, y in CELLS),
}
PLACES = "A -1200.5 5000\nB -1100 5000\nC -1100 5100\n"
XY = [[-1200.5, 5000], [-1100, 5000], [-1100, 5100]]
EFFORT = [[1, 1, 0], [0, 0.5, 1], [1, 1, 1]]


@pytest.fixture
def read(tmp_path):
    def reader(idle="refuse", **changed):
        paths = {}
        for name, content in (FILES | changed).items():
            paths[name] = tmp_path / f"{name}.csv"
            paths[name].write_bytes(content if isinstance(content, bytes) else content.encode())
        del paths["mask"]
        return secr.read_captures(**paths, detector="proximity", idle=idle)

    return reader


def assert_clean(captures):
    assert (captures.xy.tolist(), captures.effort.tolist()) == (XY, EFFORT)
    records = np.c_[captures.animal, captures.occasion, captures.trap]
    assert records.tolist() == [[0, 0, 0], [0, 2, 1], [1, 1, 2]]


def assert_clean_mask(mask):
    assert mask.xy.tolist() == [[x, y] for x, y in CELLS if y > 4800]
    assert mask.cell_km2 == pytest.approx(0.01)


@pytest.mark.parametrize("form", FORMS)
def test_resaved_files_give_the_clean_result(read, tmp_path, form):
    warnings.filterwarnings("ignore", ".*(sums up|row of units)")
    captures = read(**{name: FORMS[form](text) for name, text in FILES.items()})
    assert_clean(captures)
    assert captures.sessions == ("Été",)
    assert_clean_mask(secr.make_mask(captures, tmp_path / "mask.csv"))


@pytest.mark.parametrize("suffix", WORKBOOKS)
def test_one_workbook_holds_captures_detectors_and_mask(tmp_path, suffix):
    titles = {"mask": "Habitat", "traps": "Hoja2", "captures": "Hoja3"}
    path = write_workbook(tmp_path / f"a{suffix}", {titles[n]: as_rows(FILES[n]) for n in titles})
    assert_clean(captures := secr.read_captures(path, path, "proximity"))
    assert_clean_mask(secr.make_mask(captures, path))


def test_sheets_without_headers_are_found_by_title_and_others_are_named(tmp_path):
    sheets = {name: as_rows(FILES[name])[1:] for name in ("traps", "captures")}
    path = write_workbook(tmp_path / "a.xlsx", {"Effort": [["A", 1, 1]]} | sheets)
    with pytest.warns(DataWarning, match="Sheets not used: Effort.*--usage"):
        assert_clean(secr.read_captures(path, path, "proximity"))


def test_the_command_and_a_study_take_a_workbook_once(tmp_path):
    captures = simulated()
    capt, trap = secr.write_captures(captures, tmp_path)
    rows = {p.stem: as_rows(p.read_text().replace(" ", ","))[1:] for p in (capt, trap)}
    path = write_workbook(tmp_path / "a.xlsx", rows)
    options = ["--detector", "proximity", "--buffer", 270, "--method", "ml", "--json"]
    process = conservai("secr", "fit", path, *options)
    assert process.returncode == 0, process.stderr
    expected = secr.fit(captures, secr.make_mask(captures, buffer=270), method="ml", check=False)
    density = json.loads(process.stdout)["density_km2"]["estimate"]
    assert density == pytest.approx(expected.estimates["estimate"]["density_km2"])
    (read,) = Source(SecrOptions(captures=path, buffer=270))._captures.values()
    np.testing.assert_array_equal(read.xy[read.trap], captures.xy[captures.trap])


@pytest.mark.parametrize(
    "usage",
    [
        "C 1 1 1\nA 1 1 0\nB 0 0.5 1\n",
        "Detector,1,2,3\nA,1,1,0\nB,0,0.5,1\nC,1,1,1\n",
        ",1,2,3\nA,1,1,0\nB,0,0.5,1\nC,1,1,1\n",
        '"","2024-03-01","2024-03-02","2024-03-03"\n"A",1,1,NA\n"B",NA,0.5,1\n"C",1,1,1\n',
    ],
)
def test_effort_in_a_file_of_its_own(read, usage):
    assert_clean(read(traps=PLACES, usage=usage))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"traps": PLACES, "usage": "A 1 1 0\nB 0 1 1\n"}, "lacks 1 detector.*'C'"),
        ({"traps": PLACES, "usage": "A 1 1\nA 2 1\nB 1 1\n"}, "line 2: detector 'A' is repeated"),
        ({"traps": PLACES, "usage": "A 1 1 0\nD 0 1 1\n"}, "line 2: .* not in the trap file"),
        ({"usage": "A 1 1 0\nB 0 1 1\nC 1 1 1\n"}, "Give only one of the two"),
        ({"captures": "ID,Session,Day,Trap\n1,1,1,A\n"}, "no column Occasion"),
        ({"traps": "A 500 4000\nB 500.5 4000\nC 500 4000.5\n"}, "in km, give --units km"),
    ],
)
def test_files_that_do_not_fit_are_refused(read, files, words):
    with pytest.raises(InputError, match=words):
        read(**files)


def test_a_detection_at_an_idle_detector_is_dropped_or_kept_on_request(read):
    captures = FILES["captures"] + "Été,c,3,A\n"
    with pytest.raises(InputError, match=r"line 5: detector 'A' was idle.*--idle drop"):
        read(captures=captures)
    with pytest.warns(DataWarning, match="the first on line 5, were left out"):
        assert_clean(read("drop", captures=captures))
    with pytest.warns(DataWarning, match="were kept, with an effort of 1"):
        kept = read("keep", captures=captures)
    assert kept.animals.tolist() == ["a", "b", "c"]
    assert kept.effort.tolist() == [[1, 1, 1], *EFFORT[1:]]


def with_a_further_column(traps, values):
    header, *rows = traps.splitlines()
    return header + "\n", "".join(f"{r},{v}\n" for r, v in zip(rows, values, strict=True))


def test_an_unheaded_column_after_headed_usage_is_not_effort(read):
    with pytest.warns(DataWarning, match=r"columns 7 \(no header\) were not used"):
        assert_clean(read(traps="".join(with_a_further_column(FILES["traps"], [1, 0, 1]))))


def test_a_covariate_after_usage_without_a_header_is_flagged(read):
    with pytest.warns(DataWarning, match="35 were read as the effort of occasion 4"):
        read(traps=with_a_further_column(FILES["traps"], [35, 12, 0])[1])
    assert read(traps=with_a_further_column(FILES["traps"], [1, 0.5, 0])[1]).effort.shape == (3, 4)


@pytest.mark.parametrize("step", [1, 10])
def test_coordinates_in_km_are_flagged(read, step):
    with pytest.warns(DataWarning, match=f"only {step} m apart, so the coordinates may be in km"):
        read(traps=f"A 500 4000\nB {500 + step} 4000\nC 500 {4000 + step}\n")


def test_a_small_mammal_grid_is_not_taken_for_km(read):
    assert read(traps="A 0 0\nB 5 0\nC 0 5\n").xy.max() == 5


def test_a_row_of_totals_is_no_detector_but_a_session_may_be_called_sum(read):
    with pytest.warns(DataWarning, match="line 5: 'TOTAL' sums up the other rows"):
        assert_clean(read(traps=FILES["traps"] + "TOTAL,-3400.5,15100,2,2.5,2\n"))
    assert_clean(read(captures=FILES["captures"].replace("Été", "Sum")))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("Été,B,3,C", "different animals: 'B' and 'b'"),
        ("ÉTÉ,c,3,C", "different sessions: 'ÉTÉ' and 'Été'"),
        ("Été,Unknown,3,C", "'Unknown' was taken for the name of one animal"),
    ],
)
def test_names_that_may_be_mistakes_are_flagged(read, row, words):
    with pytest.warns(DataWarning, match=words):
        assert len(read(captures=f"{FILES['captures']}{row}\n").animals) == 3


@pytest.mark.parametrize(
    "captures",
    [
        '"Session" "ID" "Occasion" "Trap"\n"1" 1 "a" 1 "A"\n"2" 1 "a" 3 "B"\n"3" 1 "b" 2 "C"\n',
        "ID,Session,Occasion,X,Y\na,1,1,-1200.5,5000\na,1,3,-1100,5000\nb,1,2,-1100,5100\n",
        "Spring 2024\ta\t1\tA\nSpring 2024\ta\t3\tB\nSpring 2024\tb\t2\tC\n",
        "Hair tubes\nS a 1 A\nS a 3 B 31,5\nS b 2 C\n",
    ],
)
def test_other_layouts_of_captures(read, captures):
    assert_clean(read(captures=captures))


@pytest.mark.parametrize("crs", [32633, None])
@pytest.mark.parametrize(
    ("mask", "words"),
    [("0,zero", "line 2: the y coordinate is 'zero'"), ("9000,0\n9100,0", "no habitat near")],
)
def test_check_refuses_a_mask_that_a_run_would(read, tmp_path, crs, mask, words):
    read(mask=f"x,y\n{mask}\n")
    files = {name: tmp_path / f"{name}.csv" for name in FILES}
    with pytest.raises(InputError, match=words):
        SecrPlugin().check(SecrOptions(**files, crs=crs))


@pytest.mark.parametrize(
    ("name", "value"), [("Set up", "01/03/2024"), ("Lure", "n/a"), ("Effort", 2)]
)
def test_a_named_column_before_the_usage_leaves_it_whole(read, name, value):
    rows = [row.split(",") for row in FILES["traps"].splitlines()]
    lines = [[*row[:3], str(value if k else name), *row[3:]] for k, row in enumerate(rows)]
    with pytest.warns(DataWarning, match=f"the columns {name} were not used"):
        assert_clean(read(traps="\n".join(map(",".join, lines))))


@pytest.mark.parametrize("header", ["Trap,x,y,o1,o2,o3", "Trap,Total,Notes,1,2,3"])
def test_further_columns_of_a_usage_file_are_no_occasions(read, header):
    with pytest.warns(DataWarning, match="the columns (x, y|Total, Notes) were not used"):
        assert_clean(read(traps=PLACES, usage=header + FILES["traps"].partition("3")[2]))


def test_headers_that_r_has_numbered_are_all_occasions(read):
    assert_clean(read(traps=FILES["traps"].replace("1,2,3", "Usage,Usage.1,Usage.2")))


def test_a_word_for_a_sum_is_a_name_unless_it_is_below_the_data(read):
    files = {name: FILES[name].replace("B", "Soma") for name in ("captures", "traps")}
    assert_clean(read(**files))
    with pytest.warns(DataWarning, match="sums up the other rows"):
        assert_clean(read(traps=FILES["traps"] + "Soma,-3400.5,15100,2,2.5,2\nMean,-1133,5033\n"))


def test_columns_that_were_not_used_are_named(read, caplog):
    with pytest.warns(DataWarning, match="the columns Age were not used"):
        read(captures=FILES["captures"].replace("Detector", "Detector,Age"))
    with caplog.at_level(logging.INFO, "conservai_geo"):
        read(captures="1 a 1 A F adult\n", traps=PLACES)
    assert "the columns after the first 5 were not used" in caplog.text
