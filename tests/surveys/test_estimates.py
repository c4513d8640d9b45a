"""Activity, occupancy and the abundance index, against closed forms and planted values."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest
from scipy import optimize, stats

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.surveys import Activity, abundance_index, activity, occupancy, species_table
from tests.surveys.support import build

START = datetime(2020, 1, 1)


def from_nights(detected, lengths):
    """Make a survey from a station-by-night array of detections."""
    intervals = [
        (f"s{i:03d}", START, START + timedelta(days=int(n))) for i, n in enumerate(lengths)
    ]
    records = [
        (f"s{i:03d}", "Paca", START + timedelta(days=int(night), hours=20, minutes=int(i)))
        for i, night in np.argwhere(detected)
        if night < lengths[i]
    ]
    return build(intervals, records)


def test_curve_is_the_sum_of_von_mises_kernels():
    hours = np.round(np.random.default_rng(0).vonmises(0, 3, 80) % (2 * np.pi) * 12 / np.pi, 2)
    curve, grid = Activity(hours), np.linspace(0, 24, 2401)
    kernels = stats.vonmises.pdf((grid[:, None] - hours) * np.pi / 12, curve.concentration)
    expected = kernels.mean(axis=1) * np.pi / 12
    np.testing.assert_allclose(curve.density(grid), expected, atol=1e-10)
    by_day = np.trapezoid(expected[600:1801], grid[600:1801])
    assert (curve.share(6, 18), curve.share(18, 6)) == pytest.approx((by_day, 1 - by_day), abs=1e-6)
    assert curve.overlap(curve) == pytest.approx(1)
    assert curve.overlap(Activity((hours + 12) % 24)) < 0.15


def test_activity_is_refused_when_every_time_is_midnight():
    records = [("A", "Paca", START + timedelta(days=day)) for day in range(20)]
    survey = build([("A", START, "2020-03-01")], records)
    with pytest.raises(InputError, match="every time is midnight"):
        activity(survey, "Paca")
    assert species_table(survey)["activity_level"].isna().all()


def test_records_with_dates_alone_make_no_midnight_peak():
    dated = [("A", "Paca", START + timedelta(days=day)) for day in range(20)]
    timed = [("A", "Paca", START + timedelta(days=day, hours=10 + day / 5)) for day in range(20)]
    with pytest.warns(DataWarning, match="20 events at exactly midnight"):
        curve = activity(build([("A", START, "2020-03-01")], dated + timed), "paca")
    assert curve.share(22, 2) < 0.001


def test_occupancy_maximises_the_textbook_likelihood():
    random = np.random.default_rng(2)
    nightly = (random.random((60, 1)) < 0.6) & (random.random((60, 35)) < 0.05)
    seen = nightly.reshape(60, 5, 7).any(axis=2).sum(axis=1)

    def misfit(values):
        share, p = values
        return -np.log(share * p**seen * (1 - p) ** (5 - seen) + (1 - share) * (seen == 0)).sum()

    best = optimize.minimize(misfit, [0.5, 0.3], method="Nelder-Mead", tol=1e-10).x
    steps = 1e-4 * np.eye(2)
    curvature = [
        [
            misfit(best + a + b)
            - misfit(best + a - b)
            - misfit(best - a + b)
            + misfit(best - a - b)
            for a in steps
        ]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(curvature) / 4e-8)))
    fitted = occupancy(from_nights(nightly, [35] * 60), "Paca")
    assert [fitted.occupancy, fitted.detection_probability] == pytest.approx(best, abs=1e-6)
    assert [fitted.occupancy_se, fitted.detection_probability_se] == pytest.approx(errors, rel=1e-4)


def test_planted_occupancy_comes_back_under_uneven_effort():
    random = np.random.default_rng(3)
    fits = []
    for _ in range(40):
        nightly = (random.random((150, 1)) < 0.6) & (random.random((150, 45)) < 0.04)
        fits.append(occupancy(from_nights(nightly, random.integers(3, 45, 150)), "Paca"))
    assert np.mean([fit.occupancy for fit in fits]) == pytest.approx(0.6, abs=0.04)
    assert np.mean([fit.detection_probability for fit in fits]) == pytest.approx(
        1 - 0.96**7, abs=0.02
    )
    assert np.mean([fit.naive_occupancy for fit in fits]) < 0.4


def test_gap_between_deployments_is_not_a_run_of_absences():
    intervals = [
        (s, a, b) for a, b in [(START, "2020-01-15"), ("2020-03-11", "2020-03-25")] for s in "AB"
    ]
    records = [(s, "Paca", day) for s in "AB" for day in ("2020-01-02 10:00", "2020-03-25 08:00")]
    fitted = occupancy(build(intervals, records), "Paca")
    assert (fitted.occupancy, fitted.detection_probability) == pytest.approx((1, 0.5))


def test_occupancy_without_a_second_detection_is_refused():
    survey = from_nights(np.eye(3, 21, dtype=bool), [21] * 3)
    with pytest.raises(InputError, match="two occasions"):
        occupancy(survey, "Paca")
    with pytest.raises(InputError, match="Did you mean 'Paca'"):
        occupancy(survey, "Pacca")
    (row,) = species_table(survey).itertuples()
    assert (row.events, row.stations, row.naive_occupancy) == (3, 3, 1)
    assert np.isnan([row.occupancy, row.abundance_index, row.activity_level]).all()
    assert species_table(survey.during(date(2010, 1, 1), date(2010, 1, 2))).empty


def test_abundance_index_follows_its_formula():
    records = [("A", "Paca", START + timedelta(days=hour, hours=hour + 0.5)) for hour in range(24)]
    survey = build(
        [("A", START, "2020-02-20"), ("B", START, "2020-01-11"), ("C", START, None)], records
    )
    whole_day = abundance_index(survey, "Paca", detection_probability=0.4)
    assert whole_day.tolist() == pytest.approx([24 / 0.4 * 100 / 50, 0, np.nan], nan_ok=True)
    # Activity is even, so a quarter of the day holds a quarter of the events and of the activity.
    night = abundance_index(survey, "Paca", detection_probability=0.4, hours=(21, 3))
    assert night["A"] == pytest.approx(whole_day["A"])
    with pytest.raises(InputError, match="at most 1"):
        abundance_index(survey, "Paca", detection_probability=40)


def test_species_table_agrees_with_the_single_estimates():
    random = np.random.default_rng(4)
    survey = from_nights(
        (random.random((30, 1)) < 0.6) & (random.random((30, 40)) < 0.1), [40] * 30
    )
    (row,) = species_table(survey).itertuples()
    assert row.occupancy == occupancy(survey, "Paca").occupancy
    assert row.activity_level == activity(survey, "Paca").level
    assert row.abundance_index == pytest.approx(abundance_index(survey, "Paca").mean())
