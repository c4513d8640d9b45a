"""Dates, numbers and degrees as people type them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conservai_geo.errors import InputError
from conservai_geo.species import read_records
from conservai_geo.tables import read_table
from conservai_geo.tables.numbers import parse_degrees, parse_numbers
from conservai_geo.tables.sites import read_sites
from conservai_geo.tables.times import parse_times

SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%f+05:30",
    "%d/%m/%Y %I:%M:%S %p",
    "%d %B %Y, %H:%M:%S",
    "%b %d, %Y %H:%M:%S",
    "%Y%m%d_%H%M%S",
    "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
    " %Y/%m/%d  %H:%M:%S CEST ",
]


def column(*texts):
    return pd.Series(texts, dtype="category")


def parsed(texts, order="dmy"):
    return parse_times([pd.Series(texts, dtype=object)], order, str)[0]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.datetimes(datetime(1950, 1, 1), datetime(2099, 12, 31)), st.sampled_from(SPELLINGS)
        ),
        max_size=20,
    )
)
def test_any_mix_of_spellings_gives_the_times_back(rows):
    found = parsed([time.strftime(spelling) for time, spelling in rows]).clock
    assert found.tolist() == [time.replace(microsecond=0) for time, _ in rows]


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.text("0123456789-/:., TZ+é０", max_size=30) | st.text(max_size=100), max_size=10)
)
def test_no_text_breaks_a_parser(texts):
    assert len(parsed(texts).clock) == len(texts)
    assert (
        len(parse_numbers(column(*texts))) == len(parse_degrees(column(*texts), "NS")) == len(texts)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4 de marzo de 2020", "2020-03-04T00:00:00"),
        ("4 juil. 2020 9h05", "2020-07-04T09:05:00"),
        ("２０２０-03-04", "2020-03-04T00:00:00"),
        ("43894,75", "2020-03-04T18:00:00"),
        ("1583344800", "2020-03-04T18:00:00"),
        ("2020-03-04 24:00", "2020-03-05T00:00:00"),
        ("4/3/2020 12:05 a. m.", "2020-03-04T00:05:00"),
        *(
            (wrong, "NaT")
            for wrong in ["2019-02-29", "2020", "4 Foo 2020", "2020-03-04 10:61", "12:30"]
        ),
    ],
)
def test_rarer_spellings(text, expected):
    assert str(parsed([text]).clock[0]) == expected


def test_time_of_day_comes_from_its_own_column():
    clocks = column("6:30", "6:30 PM", "0.75", "1899-12-31 18:00:00", "1830", "6pm", None, "+01:00")
    found = parsed(["2020-03-04"] * 8).at(clocks).clock
    expected = ["06:30", "18:30", "18:00", "18:00", "18:30", "18:00", "00:00", ""]
    assert [str(time)[11:16] for time in found] == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1.234", "1 234", "1e3"], [1.234, 1234, 1000]),
        (["−3", "(3)", "3-", "３"], [-3, -3, -3, 3]),
        (["about 3", "inf", "#DIV/0!", "1_0"], [np.nan] * 4),
    ],
)
def test_decimal_mark_is_settled_from_the_column(texts, expected):
    np.testing.assert_array_equal(parse_numbers(column(*texts)), expected)


def test_comma_that_could_be_either_is_refused():
    with pytest.raises(InputError, match=r"a.csv: the comma in '1,234'"):
        parse_numbers(column("1,234", "7"), "a.csv")
    assert parse_numbers(column("526,000", "526.000"), large=True).tolist() == [526_000] * 2


def test_contradictory_angles_are_not_guessed():
    angles = parse_degrees(column("-5.5 S", "-5.5 N", "5°61'", "5.5 E", "5.5.5"), "NS")
    np.testing.assert_array_equal(angles, [-5.5, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("45,6945;15,0378;1.500", 1500),
        ("45,6945;15,0378;1,500", 1.5),
        ("45.6945;15.0378;1,500", 1500),
        ("45.6945;15.0378;1.500", 1.5),
    ],
)
def test_other_columns_settle_a_mark_that_could_be_thousands(tmp_path, row, expected):
    path = tmp_path / "table.csv"
    path.write_text(f"species;latitude;longitude;coordinateUncertaintyInMeters\nLynx lynx;{row}\n")
    metres = "coordinateUncertaintyInMeters"
    table = read_table(path, {"latitude": [], metres: []}, numbers=["latitude", metres])
    assert list(table[metres]) == list(read_sites(path, metres)["value"]) == [expected]
    assert list(read_records(path, max_uncertainty=2000)["coordinate_uncertainty"]) == [expected]
