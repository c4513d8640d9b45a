import numpy as np
import pytest

import conservai_geo as cg
from conservai_geo.study.pairs import compared_periods
from tests.studies import cover_study


def pairs(**periods):
    return compared_periods(cg.Study(area={"bbox": [15, 45, 16, 46]}, periods=periods, imagery={}))


def split(start, end, every):
    return {"dates": [start, end], "every": every}


def summer(year):
    return [f"{year}-06-01", f"{year}-09-15"]


def test_each_period_is_compared_with_the_next_and_the_first_with_the_last():
    assert list(pairs(c=summer(2022), a=summer(2020), b=summer(2021))) == ["a_b", "b_c", "a_c"]


def test_names_that_would_join_alike_stay_apart():
    found = pairs(a=summer(2020), b_c=summer(2021), A_b=summer(2022), c=summer(2023))
    assert (found["a_b_c"], found["A_b_c (2)"]) == (("a", "b_c"), ("A_b", "c"))


def test_long_names_still_fit_a_folder():
    found = pairs(**{"森" * 59 + end: summer(2020 + n) for n, end in enumerate("abc")})
    assert len(found) == 3
    assert max(len(name.encode()) for name in found) <= 255


def test_seasons_meet_only_the_same_season_and_a_whole_one_leads():
    found = list(pairs(all=split("2020-01-01", "2022-12-31", "season")).values())
    assert all(first[-3:] == second[-3:] for first, second in found)
    assert len(found) == 3 * 3 + 4
    assert found[-1] == ("2020-09-son", "2022-09-son")


def test_a_plain_period_meets_the_season_that_it_stands_for():
    found = pairs(old=summer(2015), new=split("2020-03-01", "2020-11-30", "season"))
    assert list(found.values()) == [("old", "2020-06-jja")]


def test_months_meet_their_neighbours_until_they_come_round_again():
    first = split("2020-06-01", "2020-07-31", "month")
    assert list(pairs(a=first)) == ["2020-06_2020-07"]
    again = split("2024-06-01", "2024-07-31", "month")
    assert list(pairs(a=first, b=again)) == ["2020-06_2024-06", "2020-07_2024-07"]


def test_leaf_fall_is_no_loss(tmp_path):
    cover = cover_study(tmp_path, {"2020": np.full((8, 8), 20), "2024": np.full((8, 8), 90)})
    bare, green = cover["features"]["cover"]["path"].values()
    files = {"2020-06-jja": green, "2020-09-son": bare, "2021-06-jja": green}
    cover["features"]["cover"]["path"] = files
    cover["periods"] = {
        "a": split("2020-06-01", "2020-11-30", "season"),
        "b": split("2021-06-01", "2021-08-31", "season"),
    }
    with pytest.warns(cg.DataWarning, match="No change is found for 2020-09-son"):
        change = cg.run(cg.Study(**cover), tmp_path / "out").manifest["change"]
    assert {pair: own["loss_hectares"] for pair, own in change.items()} == {
        "2020-06-jja_2021-06-jja": 0
    }
