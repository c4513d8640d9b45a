"""Files as R saves them, whatever their headings, and names that can mean two things."""

from dataclasses import replace

import conservai_secr as secr
import numpy as np
import pytest
from conservai_secr.model.formulas import parse

from conservai_geo import DataWarning, InputError
from tests.secr.cases import simulated

pytestmark = pytest.mark.filterwarnings("error::conservai_geo.DataWarning")

CAPTURES = [[1, 7, 1, 1, "F"], [1, 7, 3, 2, "F"], [1, 8, 2, 3, "M"]]
TRAPS = [[1, 1000, 5000, 1, 1, 0], [2, 1400, 5200, 0, 1, 1], [3, 1200, 5500, 1, 1, 1]]
FORMS = ["write.csv", "write.table", "saved twice"]


def saved(header, rows, form="write.csv", names=(1, 2, 3)):
    first = {"write.csv": [""], "write.table": [], "saved twice": ["", "X"]}[form]
    lines = [[*first, *header.split()]]
    lines += [[str(n)] * max(len(first), 1) + row for n, row in zip(names, rows, strict=True)]
    separator = " " if form == "write.table" else ","
    return "\n".join(separator.join(map(repr, line)) for line in lines).replace("'", '"')


@pytest.fixture
def read(tmp_path):
    def reader(**texts):
        usual = {
            "captures": saved("Session ID Occasion Trap Sex", CAPTURES),
            "traps": saved("Trap X Y X1 X2 X3", TRAPS),
        }
        for name, text in (usual | texts).items():
            (tmp_path / f"{name}.csv").write_text(text)
        paths = {name: tmp_path / f"{name}.csv" for name in usual | texts}
        return secr.read_captures(**paths, detector="proximity")

    return reader


def assert_clean(captures):
    assert np.c_[captures.detectors.astype(int), captures.xy, captures.effort].tolist() == TRAPS
    assert (captures.animals.tolist(), captures.sex.tolist()) == (["7", "8"], ["F", "M"])
    assert (captures.occasion.tolist(), captures.trap.tolist()) == ([0, 2, 1], [0, 1, 2])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "header",
    [
        "Trap UTM_E UTM_N X1 X2 X3 sep road",
        "V1 V2 V3 V4 V5 V6 V7 road",
        "cam e n Mon Tue Wed sep road",
        "Trap Easting Northing X1 X2 X3 X. road",
        "Location X Y X1 X2 X3 sep site",
    ],
)
def test_row_numbers_are_no_column_of_a_trap_file(read, header, form):
    rows = [[*row, "/", road] for row, road in zip(TRAPS, "aba", strict=True)]
    assert_clean(captures := read(traps=saved(header, rows, form)))
    assert captures.covariates[header.split()[-1]][:, 0].tolist() == list("aba")


def test_occasions_may_be_headed_by_bare_numbers(read):
    assert_clean(read(traps=saved("cam e n 1 2 3", TRAPS)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("header", ["east_m north_m X1 X2 X3", "V1 V2 V3 V4 V5", "east_m north_m"])
def test_row_names_may_be_the_detectors_names(read, header, form):
    rows = [row[1 : len(header.split()) + 1] for row in TRAPS]
    captures = read(traps=saved(header, rows, form))
    assert captures.xy.tolist() == [row[1:3] for row in TRAPS]
    assert captures.effort.sum() == (7 if len(rows[0]) > 2 else 9)


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_first_column_that_could_be_either_is_flagged(read, form):
    with pytest.warns(DataWarning, match="Columns 2, 3 and 4 were read as name, x and y"):
        assert_clean(read(traps=saved("V1 V2 V3 V4 V5 V6", TRAPS, form, names=(3, 1, 2))))
    rows = [[*row[1:3], 7, 7, 7] for row in TRAPS]
    with pytest.warns(DataWarning, match="Columns 1, 2 and 3 were read as name, x and y"):
        assert read(traps=saved("V1 V2 V3 V4 V5", rows, form)).xy[0].tolist() == [1000, 5000]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "header", ["V1 V2 V3 V4 V5", "year cat day cam sex", "Sess Ind Occ at Sex"]
)
def test_row_numbers_are_no_column_of_a_capture_file(read, header, form):
    assert_clean(read(captures=saved(header, CAPTURES, form)))


def test_a_first_detector_without_a_name_is_no_header(read):
    with pytest.raises(InputError, match="line 1: the detector's name is missing"):
        read(traps=",900,5000\n1,1000,5000\n2,1400,5200\n3,1200,5500\n")


@pytest.mark.parametrize("form", FORMS)
def test_row_numbers_are_no_column_of_a_mask(read, tmp_path, form):
    cells = [[x, y] for x in range(700, 1800, 100) for y in range(4700, 5900, 100)]
    (tmp_path / "mask.csv").write_text(saved("V1 V2", cells, form, range(1, len(cells) + 1)))
    assert secr.make_mask(read(), tmp_path / "mask.csv").xy.tolist() == cells


def test_ind_heads_the_animals(read):
    assert_clean(read(captures="Trap,Occ,Ind,Sex\n1,1,7,F\n2,3,7,F\n3,2,8,M\n"))


@pytest.mark.parametrize("form", FORMS[:2])
def test_row_numbers_are_no_column_of_a_usage_file(read, form):
    usage = saved("V1 V2 V3 V4", [[row[0], *row[3:]] for row in TRAPS[::-1]], form)
    assert_clean(read(traps=saved("Trap X Y", [row[:3] for row in TRAPS]), usage=usage))


@pytest.mark.parametrize(
    ("later", "sex", "words"),
    [
        ("U", "", "such as a, have a sex in some sessions.*--sexes"),
        ("M", "M", "another in another"),
    ],
)
def test_a_sex_that_differs_between_sessions_is_kept_and_flagged(read, later, sex, words):
    with pytest.warns(DataWarning, match=words):
        assert read(captures=f"1 a 1 1 F\n2 a 1 1 {later}\n").sex.tolist() == ["F", sex]


@pytest.mark.parametrize(
    ("word", "covariate"), [("B", "B"), ("Sex", "Sex"), ("session", "session"), ("detector", "b")]
)
def test_a_term_that_is_also_a_covariate_is_refused(word, covariate):
    with pytest.raises(InputError, match="rename its column"):
        parse(f"g0~{word}", [covariate])


def test_other_spellings_tell_a_term_from_a_covariate():
    with pytest.warns(DataWarning, match="built-in term, and not as the detectors' covariate B"):
        assert parse("g0~b", ["B"])[0].intercept == ("b",)
    assert parse("g0~behaviour+detector", ["B"])[0].intercept == ("B", "b")
    assert parse("g0~Road", ["Road", "road"])[0].intercept == ("Road",)


def test_classes_that_differ_only_in_case_are_flagged():
    captures = simulated()
    trail = np.resize(["Off trail", "off trail"], captures.effort.shape[::-1]).T
    captures = replace(captures, covariates={"trail": trail})
    mask = secr.make_mask(captures, buffer=270, spacing=60)
    with pytest.warns(DataWarning, match="classes of trail: 'Off trail' and 'off trail'"):
        secr.fit(captures, mask, model="g0~trail", method="ml", check=False)
