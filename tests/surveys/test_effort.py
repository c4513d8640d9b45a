"""Downtime, effort that is given twice, and records that come without deployment dates."""

import io

import pandas as pd
import pytest

from conservai_geo.biodiversity import station_table
from conservai_geo.errors import InputError
from conservai_geo.surveys import pool, species_table
from tests.surveys.support import counts, flagged, nights, read, reasons, write
from tests.surveys.test_command import run

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")

CAMERAS = """\
station,lat,lon,start,end
Hill,4.1231,9.1231,2022-06-10,2022-06-30
Ford,4.1342,9.1342,2022-06-10,2022-06-30
"""
RECORDS = "station,species,timestamp\nHill,Civettictis civetta,2022-06-11 21:00\n"
DAYS = pd.date_range("2022-06-10", "2022-06-30")


def matrix(spelling="%Y-%m-%d", corner='""', suffix=""):
    """Hill is down from the 14th to the 19th."""
    hill = ["0" if 14 <= day.day <= 19 else "1" for day in DAYS]
    rows = [[corner, *DAYS.strftime(spelling)], [f"Hill{suffix}", *hill]]
    return "\n".join(map(",".join, [*rows, [f"Ford{suffix}", "0.5", *"1" * 19, "0.5"]]))


DOWNTIME = {
    "problem table": ("notes", "Station,Problem1_from,Problem1_to\nhill,14/06/2022,19/06/2022\n"),
    "a row a problem": (
        "downtime",
        "site,from,to\nHill,2022-06-14,2022-06-16\nHill,2022-06-16,2022-06-19\n",
    ),
    "matrix": ("camop", matrix()),
    "matrix with month names": ("operation", matrix("%d-%b-%y")),
    "matrix through R": ("camOp", matrix("X%Y.%m.%d", suffix="__SESS_1__CAM_a")),
    "matrix through Excel": ("effort", matrix("%d/%m/%Y", "Station").replace(",", ";")),
}


@pytest.mark.parametrize("form", DOWNTIME)
def test_downtime_in_a_table_of_its_own_is_not_effort(form, tmp_path):
    name, text = DOWNTIME[form]
    survey = read(write(tmp_path, CAMERAS, RECORDS, **{name: text}))
    assert nights(survey) == {"Ford": 20, "Hill": 14}
    assert not survey.doubts
    assert tmp_path / f"{name}.csv" in survey.files


def test_a_detection_history_is_not_taken_for_downtime(tmp_path):
    survey = read(write(tmp_path, CAMERAS, RECORDS, civet=matrix()))
    assert nights(survey) == {"Ford": 20, "Hill": 20}
    assert "civet.csv: not used" in reasons(survey)


def test_an_open_problem_ends_when_the_camera_is_set_again(tmp_path):
    cameras = CAMERAS + "Hill,4.1231,9.1231,2022-07-10,2022-07-20\n"
    problems = "station,Problem1_from,Problem1_to\nHill,2022-06-14,\nMoor,2022-06-14,2022-06-15\n"
    survey = read(write(tmp_path, cameras, RECORDS, problems=problems))
    assert (nights(survey)["Hill"], flagged(survey, "unknown deployment")) == (4 + 10, [3])


@pytest.mark.parametrize(
    ("header", "values", "rows"),
    [
        ("Trap nights", [14, 21, 20], [2]),
        ("Fangnächte", [14, 21, 20], [2]),
        ("Trap nights", [20, 21, 20], []),
        ("Elevation", [140, 210, 20], []),
        ("Malfunction", ["no", "flooded", ""], [3]),
    ],
)
def test_a_column_that_gives_another_effort_is_named(header, values, rows, tmp_path):
    table = pd.read_csv(io.StringIO(CAMERAS + "Moor,4.1453,9.1231,2022-06-10,2022-06-30"))
    survey = read(write(tmp_path, table.assign(**{header: values}).to_csv(index=False), RECORDS))
    assert (set(nights(survey).values()), flagged(survey, "unused column")) == ({20}, rows)
    assert (f"'{header}' is not used" in reasons(survey)) == bool(rows)


def test_one_deployment_counts_once_however_it_is_repeated(tmp_path):
    first = "deployment,start,end\na,2022-06-10 10:00,2022-06-30 10:00\n"
    again = "a,2022-06-10 09:00,2022-06-30 09:00\n"
    records = RECORDS.replace("station", "deployment").replace("Hill", "a")
    assert nights(read(write(tmp_path / "rows", first + again, records))) == {"a": 20}
    other = first.replace("06-10", "06-12")
    assert nights(read(write(tmp_path / "files", first, records, later=other))) == {"a": 20}
    pair = (first + again).replace("deployment", "station")
    assert nights(read(write(tmp_path / "pair", pair, records))) == {"a": 40}


UNDATED = """\
location,latitude,longitude,image_date_time,species_scientific_name,species_common_name
Hill,4.1231,9.1231,2022-06-10 12:00:00,,STAFF/SETUP
Hill,4.1231,9.1231,2022-06-11 21:00:00,CIVETTICTIS CIVETTA,African Civet
Hill,4.1231,9.1231,2022-06-25 12:00:00,,NONE
Ford,4.1342,9.1342,2022-06-12 12:00:00,,STAFF/SETUP
Ford,4.1342,9.1342,2022-06-15 12:00:00,,STAFF/SETUP
"""


def test_records_without_deployments_give_all_but_effort(tmp_path):
    survey = read(write(tmp_path, None, UNDATED))
    table = station_table(survey).set_index("station")
    assert table["richness"].to_dict() == {"Ford": 0, "Hill": 1}
    assert table["latitude"].tolist() == [4.1342, 4.1231]
    assert table["trap_nights"].isna().all()
    assert species_table(survey)[["events", "abundance_index"]].fillna(0).iloc[0].tolist() == [1, 0]
    assert "--effort records" in reasons(survey)
    assert (
        len(pool([survey, read(write(tmp_path, None, UNDATED.replace("2022", "2023")))]).detections)
        == 2
    )


def test_effort_from_records_is_on_request_and_labelled(tmp_path, capsys):
    write(tmp_path, None, UNDATED.replace("SETUP\nFord", "SETUP\nFORD."))
    assert run(capsys, tmp_path).splitlines()[2].startswith("Hill,,1,1,")
    table = pd.read_csv(io.StringIO(run(capsys, tmp_path, "--effort", "records")), index_col=0)
    assert table["trap_nights"].to_dict() == {"Ford": 3, "Hill": 15}
    assert table["effort_from_records"].all()
    assert "understates" in reasons(read(tmp_path, effort="records"))


def test_records_fill_only_the_dates_that_are_missing(tmp_path):
    survey = read(write(tmp_path, CAMERAS.replace("2022-06-30", "", 1), UNDATED), effort="records")
    assert nights(survey) == {"Ford": 20, "Hill": 15}
    assert survey.deployments["effort_from_records"].tolist() == [True, False]


def test_undated_records_take_positions_from_a_table_of_stations(tmp_path):
    survey = read(write(tmp_path, None, RECORDS, sites="site,lat,lon\nHill,4.1231,9.1231\n"))
    assert survey.deployments["latitude"].tolist() == [4.1231]
    assert counts(survey) == {("Hill", "Civettictis civetta"): 1}


def test_dates_under_unknown_headers_are_not_passed_over(tmp_path):
    write(tmp_path, CAMERAS.replace("start,end", "Alku,Loppu"), RECORDS)
    with pytest.raises(InputError, match=r"(?s)lacks a column for: start, end.*--effort records"):
        read(tmp_path)
    assert nights(read(tmp_path, effort="records")) == {"Hill": 0}


def test_abundance_index_is_corrected_for_detection_alone(tmp_path):
    rows = "".join(f"Hill,Civettictis civetta,2022-06-{day} 21:00\n" for day in (12, 13, 25))
    (row,) = species_table(read(write(tmp_path, CAMERAS, RECORDS + rows))).itertuples()
    assert row.abundance_index == pytest.approx(100 * 4 / 40 / row.detection_probability)
