import conservai_secr as secr
import numpy as np
import pandas as pd
import pytest
from conservai_secr.data.captures import animal_session
from conservai_secr.model.detection import Detection
from conservai_secr.model.exposure import expose
from conservai_secr.model.formulas import Formula

from conservai_geo import DataWarning, InputError
from tests.secr.cases import simulated

CAPT = "1 a 1 A\n1 a 3 B\n1 b 2 C\n"
TRAP = "A 0 0 110\nB 100.5 0 011\nC 0 100 111\n"
EFFORT = [[1, 1, 0], [0, 1, 1], [1, 1, 1]]


@pytest.fixture
def read(tmp_path):
    def reader(capt=CAPT, trap=TRAP, detector="proximity", encoding="utf-8", **options):
        traps = []
        for number, text in enumerate([trap] if isinstance(trap, str) else trap):
            traps.append(tmp_path / f"trap{number or ''}.txt")
            traps[-1].write_bytes(text.encode(encoding))
        (tmp_path / "capt.txt").write_bytes(capt.encode(encoding))
        return secr.read_captures(tmp_path / "capt.txt", traps, detector, **options)

    return reader


def assert_clean(captures):
    assert captures.xy.tolist() == [[0, 0], [100.5, 0], [0, 100]]
    assert captures.effort.tolist() == EFFORT
    records = np.c_[captures.animal, captures.occasion, captures.trap]
    assert records.tolist() == [[0, 0, 0], [0, 2, 1], [1, 1, 2]]


@pytest.mark.parametrize(
    "trap",
    [
        TRAP,
        "# Detector x y\n\nA 0 0 1 1 0 # by the river\nB 100.5 0 0 1 1\nC\t0  100\t1 1 1\n",
        "A 0 0 110 / wet 3\nB 100.5 0 011/dry 4\nC 0 100 111 /wet 5\n",
        "A 0 0 1 1 0 / 1,5\nB 100.5 0 0 1 1/ 2,5\nC 0 100 1 1 1 /3,5\n",
        "Detector x y Usage\n" + TRAP,
        "A\t0\t0\t\t110\t/ wet\nB\t100.5\t0\t011\t/ dry\nC\t0\t100\t111\t/ wet\n",
        "A,0,0,110\r\nB,100.5,0,011\r\nC,0,100,111\r\n,,,\r\n",
        "A, 0, 0, 1 1 0\nB, 100.5, 0, 0 1 1\nC, 0, 100, 1 1 1\n",
        "Hair tubes\nLOC_ID;X_COORD;Y_COORD;1;2;3\nA;0;0;1;1;0\nB;100,5;0;0;1;1\nC;0;100;1;1;1\n",
        '"","trap","y","x","X1","X2","X3"\n"1","A",0,0,1,1,0\n"2","B",0,100.5,0,1,1\n'
        '"3","C",100,0,1,1,1\n',
        '"x" "y" "usage"\n"A" 0 0 "110"\n"B" 1.005e2 0 "011"\n"C" 0 100 "111"\n',
    ],
)
def test_trap_file_spellings_agree(read, trap):
    assert_clean(read(trap=trap))


@pytest.mark.parametrize(
    "capt",
    [
        "# Session ID Occasion Detector Sex\n1 a 1 A F\n1 a 3 B F  # torn ear\n\n1 b 2 C M 31.5\n",
        "Session ID Occasion Detector\n" + CAPT,
        "North ridge,a,1,A\nNorth ridge,a,3,B\nNorth ridge,b,2,C\n",
        "North ridge\ta\t1\tA\nNorth ridge\ta\t3\tB\nNorth ridge\tb\t2\tC\n",
        "LOC_ID,ANIMAL_ID,SO\nA,1,1\nB,1,3\nC,2,2\n",
        "ANIMAL_ID,SO,LOC_ID\na,1,A\na,3.0,B\nb,2,C\n",
        "1 a 1 0 0 F\n1 a 3 100.5 0 F\n1 b 2 0 100 M\n",
        "ID,Site,Session,Animal,Occasion,Trap\n1,n,1,a,1,A\n2,n,1,a,3,B\n3,n,1,b,2,C\n",
        "1 a#1 1 A\n1 a#1 3 B\n1 b#2 2 C\n",
    ],
)
def test_capture_file_spellings_agree(read, capt):
    assert_clean(read(capt))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings(read, encoding):
    assert_clean(read("# Données de la vallée\n" + CAPT, encoding=encoding))


def test_workbooks(tmp_path):
    for name, text in {"capt": CAPT, "trap": "Trap x y usage\n" + TRAP}.items():
        table = pd.DataFrame(line.split() for line in text.splitlines())
        table.to_excel(tmp_path / f"{name}.xlsx", header=False, index=False)
    assert_clean(secr.read_captures(tmp_path / "capt.xlsx", tmp_path / "trap.xlsx", "proximity"))


def test_effort_may_be_any_amount(read):
    effort = read(trap="A 0 0 10 0.5 0\nB 100 0 0 11 1\nC 0 100 7 7 2.5\n").effort
    assert effort.tolist() == [[10, 0.5, 0], [0, 11, 1], [7, 7, 2.5]]


def test_a_lone_number_is_effort_when_there_is_one_occasion(read):
    captures = read("1 a 1 A\n1 a 1 A\n1 a 1 B\n", "A 0 0 30\nB 100 0 10\nC 0 100 7\n", "count")
    assert captures.effort.tolist() == [[30], [10], [7]]
    assert len(captures.animal) == 3


def test_a_headed_covariate_is_not_taken_for_effort(read):
    with pytest.warns(DataWarning, match="elevation were not used"):
        captures = read(trap="trap,x,y,elevation\nA,0,0,110\nB,100,0,101\nC,0,100,111\n")
    assert captures.effort.all()


def test_a_column_that_is_taken_for_the_session_is_named(read):
    with pytest.warns(DataWarning, match="Year, was taken for the session"):
        assert_clean(read("Year ID Occasion Detector\n" + CAPT))


def test_traps_in_pairs_are_not_taken_for_degrees(read):
    trap = "".join(f"{name} {10 * k} 0\n{name}2 {10 * k} 0.5\n" for k, name in enumerate("ABC"))
    assert read(trap=trap).xy.max() == 20


def test_sessions_have_their_own_animals_and_lengths(read):
    capt = "10 a 1 A\n10 a 2 B\n9 a 1 A\n9 NONE 4 0\n11 NONE 3 0\n"
    captures = read(capt, "A 0 0\nB 100 0\n")
    assert captures.sessions == ("9", "10", "11")
    assert np.bincount(captures.session).tolist() == [4, 2, 3]
    assert animal_session(captures).tolist() == [1, 0]
    assert np.bincount(read(capt, "A 0 0\nB 100 0\n", occasions=5).session).tolist() == [5, 5, 5]
    tenth = captures.during("10")
    assert (tenth.effort.shape, tenth.occasion.tolist()) == ((2, 2), [0, 1])


def test_each_session_may_have_its_own_trap_file(read):
    captures = read("1 a 2 A\n2 a 1 A\n", ["A 0 0 11\nB 100 0 10\n", "A 50 50\nB 100 0\n"])
    assert captures.xy[captures.trap].tolist() == [[0, 0], [50, 50]]
    assert captures.effort.tolist() == [[1, 1, 0], [1, 0, 1], [0, 0, 1]]


def test_death_ends_exposure(read):
    captures, first = read("1 a 1 A\n1 a -2 B\n"), np.array([0])
    exposure = expose(captures, Detection(captures, Formula()), first, first)
    assert exposure.of_animals.tolist() == [[2, 1, 2]]


def test_a_repeat_counts_once_at_a_proximity_detector(read):
    with pytest.warns(DataWarning, match="count once"):
        assert_clean(read(CAPT + "1 a 1 A\n"))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"capt": CAPT + "1 b 1 c\n"}, "line 4: detector 'c' is unknown.*Did you mean 'C'"),
        ({"capt": CAPT + "1 b 3 A\n"}, "line 4: detector 'A' was idle on occasion 3.*Correct"),
        ({"capt": CAPT + "1 b 4 A\n"}, "line 4: occasion 4 is after the last"),
        ({"capt": CAPT + "1 b 0 A\n"}, "line 4: the occasion is '0'"),
        ({"capt": CAPT + "1 b 1\n"}, "line 4: the detector is missing"),
        ({"capt": CAPT + "1 b 2 A\n", "detector": "multi"}, "line 4.*line 3.*'proximity'"),
        ({"capt": CAPT + "1 b -1 A\n"}, "line 3.*after its death"),
        ({"capt": "# nothing\n"}, "no rows of data"),
        ({"trap": TRAP + "A 5 5 111\n"}, "line 4: detector 'A' is also on line 1"),
        ({"trap": TRAP + "D 5 5 11\n"}, "line 4: the usage covers 2.*leading zeros"),
        ({"trap": TRAP + "D 5 five 111\n"}, "line 4: the y coordinate is 'five'"),
        ({"trap": "A 0 0 wet\nB 100 0 dry\nC 0 100 wet\n"}, "put a / before"),
        ({"trap": "A 76.1 11.9\nB 76.12 11.9\nC 76.1 11.92\n"}, "degrees.*--crs EPSG:4326"),
        ({"trap": "A 76.1 11.9\nB 76.12 11.9\nC 76.1 11.92\n", "crs": 32643}, "look like degrees"),
        ({"trap": TRAP + "D 5 5e9 111\n"}, "not on Earth"),
        ({"trap": "A 0 0\nB 0 0\nC 0 0\n"}, "one place"),
        ({"trap": [TRAP, TRAP]}, "2 trap files for the sessions 1"),
        ({"crs": "EPSG:4326"}, "lie outside"),
        ({"crs": "UTM please"}, "not a known coordinate system"),
        ({"detector": "single"}, "proximity, count, multi"),
    ],
)
def test_bad_input_is_named_with_its_fix(read, files, words):
    with pytest.raises(InputError, match=words):
        read(**files)


@pytest.mark.parametrize(
    ("capt", "words"),
    [("1 a 1 A\n1 b 2 B\n", "no recaptures. Each"), ("1 a 1 A\n1 a 2 A\n", "second detector")],
)
def test_no_recaptures(read, capt, words):
    with pytest.raises(InputError, match=words):
        secr.make_mask(read(capt), buffer=300)


@pytest.mark.parametrize("crs", [4326, 3857, 2263])
def test_degrees_web_mercator_and_feet_become_metres_on_the_ground(read, crs):
    from pyproj import Geod, Transformer

    longitude, latitude, _ = Geod(ellps="WGS84").fwd(
        [-74] * 3, [40.7] * 3, [0, 90, 0], [0, 500, 900]
    )
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    trap = "".join(f"{name} {x!r} {y!r}\n" for name, x, y in zip("ABC", x, y, strict=True))
    xy = read(trap=trap, crs=crs).xy
    np.testing.assert_allclose(np.linalg.norm(xy[1:] - xy[0], axis=1), [500, 900], rtol=1e-3)


def test_written_files_read_back_and_are_never_overwritten(tmp_path):
    captures = simulated("count")
    again = secr.read_captures(*secr.write_captures(captures, tmp_path), "count")
    assert again.animals[again.animal].tolist() == captures.animals[captures.animal].tolist()
    for name in ("xy", "effort", "occasion", "trap"):
        np.testing.assert_array_equal(getattr(again, name), getattr(captures, name))
    with pytest.raises(InputError, match="already there"):
        secr.write_captures(captures, tmp_path)


@pytest.mark.parametrize("row", ["#N/A b 3 C", "1 #REF! 3 C"])
def test_spreadsheet_error_is_a_missing_value_and_no_comment(read, row):
    with pytest.raises(InputError, match=r"line 4: .* is missing"):
        read(f"{CAPT}{row}\n")
