"""Reading a Movebank export and plain tables of fixes."""

import pandas as pd
import pytest

from conservai_geo.errors import DataWarning, InputError, collect_notes
from conservai_geo.species import read_tracks

pytestmark = pytest.mark.filterwarnings("error")

MOVEBANK = """\
event-id,visible,timestamp,location-long,location-lat,algorithm-marked-outlier,\
manually-marked-outlier,manually-marked-valid,sensor-type,individual-taxon-canonical-name,\
tag-local-identifier,individual-local-identifier,study-name
1,true,2020-03-01 08:00:00.000,14.52,45.62,,,,"gps","Lynx lynx","7","Mira","A study, invented"
2,true,2020-03-01 04:00:00.000,14.51,45.61,,,,"gps","Lynx lynx","7","Mira","A study, invented"
3,true,2020-03-01 12:00:00.000,,,,,,"gps","Lynx lynx","7","Mira","A study, invented"
4,true,2020-03-01 16:00:00.000,0,0,,,,"gps","Lynx lynx","7","Mira","A study, invented"
5,false,2020-03-01 20:00:00.000,19.5,45.6,,true,true,"gps","Lynx lynx","7","Mira","A"
6,false,2020-03-02 00:00:00.000,19.5,45.6,true,,,"gps","Lynx lynx","7","Mira","A"
7,true,2020-03-02 00:00:00.000,14.53,45.63,true,,true,"gps","Lynx lynx","7","Mira","A"
8,true,2020-03-02 00:00:00.000,14.54,45.64,,,,"gps","Lynx lynx","7","Mira","A"
9,true,2020-03-02 01:00:00.000,14.6,45.7,,,,"argos-doppler-shift","Lynx lynx","7","Mira","A"
10,true,2020-02-01 09:00:00.000,14.5,46.05,,,,"gps","","7","","A"
11,true,2021-03-01 04:00:00.000,14.71,45.51,,,,"gps","Canis lupus","7","007","A"
"""
PLAIN = """\
animal,species,timestamp,lat,lon
F1,Lynx lynx,2020-03-13 04:00,45.61,14.51
F1,Lynx lynx,2020-03-13 08:00,45.62,14.52
"""


def read(folder, text, **options):
    (path := folder / "tracks.csv").write_text(text, encoding="utf-8")
    return read_tracks(path, **options)


def test_movebank_export_keeps_only_good_fixes_and_counts_the_rest(tmp_path):
    with collect_notes() as notes:
        tracks = read(tmp_path, MOVEBANK)
    assert list(tracks.index) == [12, 3, 2, 8]
    assert list(tracks["animal"]) == ["007", "Mira", "Mira", "Mira"]
    assert list(tracks.loc[8]) == ["Lynx lynx", "Mira", pd.Timestamp("2020-03-02"), 45.63, 14.53]
    assert notes == [
        "tracks.csv: columns not used: event-id, tag-local-identifier, study-name.",
        "tracks.csv: kept 4 of 11 rows. Animals: Canis lupus 1, Lynx lynx 1. Rows left out: "
        "2 without a position; 2 marked as outliers; 1 of no animal; 1 not from GPS; "
        "1 that repeat an animal's time.",
    ]


@pytest.mark.parametrize(
    "text",
    [
        MOVEBANK.replace("visible", "other"),
        MOVEBANK.replace("-marked-", "-"),
        MOVEBANK.replace("true", "TRUE")
        .replace("false", "FALSE")
        .replace("location-", "location."),
    ],
    ids=["marks alone", "visible alone", "saved by R"],
)
def test_outliers_are_found_by_either_kind_of_column(tmp_path, text):
    assert list(read(tmp_path, text).index) == [12, 3, 2, 8]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("timestamp", "Date,Time").replace("2020-03-13 ", "13/03/2020,"),
        PLAIN.replace("04:00", "05:00+01:00").replace("08:00", "10:00+02:00"),
        PLAIN.replace("Lynx lynx", "", 1),
        PLAIN.replace("lon\n", "lon,time\n").replace("1\n", "1,05:00\n").replace("2\n", "2,9:00\n"),
    ],
    ids=["decimal commas", "date and time", "offsets", "species once", "local time too"],
)
def test_plain_table_may_be_written_in_other_ways(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), read(tmp_path, PLAIN))


@pytest.mark.parametrize(
    ("row", "message", "kept"),
    [
        ("F1,Lynx lynx,soon,45.6,14.5", "row 4: timestamp is not a date and time: 'soon'", 2),
        ("F1,Lynx lynx,2020-03-14,5051000,14.5", "row 4: lat is not in degrees: '5051000'", 2),
        ("M2,,2020-03-14,45.6,14.5", "no species for 1 of its animals, such as M2", 3),
    ],
)
def test_faulty_rows_are_named(tmp_path, row, message, kept):
    with pytest.warns(DataWarning, match=message):
        assert len(read(tmp_path, PLAIN + row)) == kept


def test_date_without_its_time_of_day_is_not_midnight(tmp_path):
    text = PLAIN.replace("timestamp", "date,time").replace("13 ", "13,").replace("08:00", "")
    with pytest.warns(DataWarning, match="row 3: date is not a date and time"):
        assert len(read(tmp_path, text)) == 1


def test_table_without_species_is_one_unnamed_species(tmp_path):
    with pytest.warns(DataWarning, match="no species"):
        tracks = read(tmp_path, PLAIN.replace("species,", "").replace("Lynx lynx,", ""))
    assert set(tracks["species"]) == {"Unnamed species"}


def test_animal_without_gps_keeps_its_other_positions_with_a_warning(tmp_path):
    text = MOVEBANK.replace('"gps","Canis', '"radio-transmitter","Canis')
    with pytest.warns(DataWarning, match="radio-transmitter are used for animals without GPS"):
        assert 12 in read(tmp_path, text).index


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("animal", "beast"), "tracks.csv has no column 'animal'"),
        (PLAIN.replace("45.6", "50510"), "no usable fix.*2 that cannot be read.*rows 2-3"),
        (PLAIN.splitlines()[0], "no usable fix"),
        (PLAIN.replace("2020-03-13", "03/04/2020"), "row 2.*ambiguous"),
    ],
)
def test_unusable_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_date_order_settles_ambiguous_dates(tmp_path):
    tracks = read(tmp_path, PLAIN.replace("2020-03-13", "03/04/2020"), date_order="mdy")
    assert set(tracks["timestamp"].dt.month) == {3}
