"""Where a chart's marks fall."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from conservai_geo.export.report.blocks import Chart
from conservai_geo.export.report.charts import lay_out


def labels(ticks):
    return [label for label, _ in ticks]


def test_bars_stand_on_zero_over_their_labels():
    drawn = lay_out(Chart("", ["a", "b"], [4, -1], bars=True))
    assert drawn.x_ticks == [("a", 44), ("b", 132)]
    zero = dict(drawn.y_ticks)["0"]
    assert drawn.bars == f"M24,0h40V{zero:g}H24zM112,96h40V{zero:g}H112z"


@pytest.mark.parametrize("kind", [list, pd.to_datetime, lambda days: np.array(days, "M8[ns]")])
def test_dates_are_spaced_by_time(kind):
    days = [date(year, 7, 1) for year in (2015, 2016, 2020)]
    ticks = dict(lay_out(Chart("", kind(days), [1, 2, 3]), 2).x_ticks)
    span = ticks["2020"] - ticks["2015"]
    assert (ticks["2016"] - ticks["2015"]) / span == pytest.approx(0.2, abs=0.01)


def test_many_labels_are_thinned_and_keep_the_last():
    ticks = lay_out(Chart("", [f"month {n}" for n in range(60)], np.ones(60))).x_ticks
    assert ticks[-1][0] == "month 59"
    assert np.diff([at for _, at in ticks]).min() >= 6 * len("month 59")


def test_axis_covers_the_band_and_the_marked_point():
    chart = Chart("", [0, 1], [2, 2], band=([1, 1], [3, 4]), marked=(2, 5, "Budget"))
    drawn = lay_out(chart)
    assert labels(drawn.y_ticks)[-1] == "5"
    assert drawn.marked == (176, 0, "Budget")
    assert drawn.band == "M0,76.8 88,76.8 88,19.2 0,38.4z"


def test_curve_breaks_at_a_gap_and_a_lone_value_is_a_dot():
    drawn = lay_out(Chart("", [0, 1, 2, 4], [0.8, 0.9, np.nan, 0.85], from_zero=False))
    assert (drawn.line, drawn.dots) == ("M0,96 44,0M176,48", "M176,48h.01")
    assert "nan" not in str(lay_out(Chart("", [3], [np.nan])))
