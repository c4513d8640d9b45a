"""The rules of the history, on a few synthetic cells among many that never change."""

import numpy as np
import pytest
from scipy import stats

from conservai_geo.habitat.history import Observation, Rules, Status, Tracker
from conservai_geo.habitat.trends import Trend

# The score, and then red, green, blue and near infrared.
LOOKS = {
    "f": (0.8, 0.025, 0.04, 0.02, 0.35),  # forest
    "s": (0.2, 0.15, 0.11, 0.08, 0.25),  # soil
    "b": (0.2, 0.05, 0.04, 0.04, 0.1),  # burnt
    "w": (0.2, 0.02, 0.04, 0.035, 0.02),  # water
    "h": (0.5, 0.09, 0.12, 0.11, 0.38),  # forest under haze, or else pale paving
    "d": (0.6, 0.01, 0.016, 0.008, 0.14),  # forest in shadow
    "-": (np.nan,) * 5,
}


def follow(observations, seasons=1):
    rules = Rules({number: number % seasons for number in range(len(observations))}, min_views=3)
    tracker = Tracker(observations[0].score.shape, rules)
    for number, seen in enumerate(observations):
        tracker.add(number, seen, tracker.calibrate(number, seen))
    return tracker.first_loss, tracker.status()


def mapped(scores):
    return [Observation(x, 0 * x, np.full_like(x, np.inf)) for x in np.float32(scores)]


@pytest.mark.parametrize(
    ("looks", "views", "period", "status"),
    [
        ("ffs", "555", 2, Status.LOST),
        ("ffb", "555", 2, Status.LOST),
        ("ffw", "555", 2, Status.LOST),
        ("fsf", "555", 1, Status.RECOVERED),
        ("fsfs", "5555", 1, Status.LOST),
        ("fsfh", "5555", 1, Status.RECOVERED),
        ("sff", "555", 0, Status.GAINED),
        ("sfs", "555", 2, Status.LOST),
        ("f-s", "505", 2, Status.LOST),
        ("-fs", "055", 2, Status.LOST),
        ("fs-", "550", 1, Status.LOST),
        ("fhf", "555", 0, Status.UNCONFIRMED),
        ("ffh", "555", 0, Status.UNCONFIRMED),
        ("ffd", "555", 0, Status.UNCONFIRMED),
        ("hff", "555", 0, Status.UNCHANGED),
        ("dff", "555", 0, Status.UNCHANGED),
        ("hfs", "555", 2, Status.LOST),
        ("fhs", "555", 2, Status.LOST),
        ("fhhh", "5555", 1, Status.LOST),
        ("ffs", "552", 0, Status.UNCONFIRMED),
        ("fsf", "525", 0, Status.UNCONFIRMED),
        ("fss", "522", 1, Status.LOST),
        ("fssf", "1555", 0, Status.UNCONFIRMED),
        ("sff", "155", 0, Status.UNCHANGED),
        ("ffsss", "11111", 2, Status.LOST),
    ],
)
def test_a_cells_story(looks, views, period, status):
    observations = []
    for look, count in zip(looks, views, strict=True):
        score, *colours = np.float32([LOOKS[look], *[LOOKS["f"]] * 9]).T
        seen = np.float32([int(count), *[5] * 9])
        observations.append(Observation(score, 0 * score, seen, np.array(colours)))
    first_loss, statuses = follow(observations)
    assert (first_loss[0], statuses[0]) == (period, status)
    assert not statuses[1:].any()


def test_a_loss_on_the_analysts_own_map_needs_no_views():
    scores = np.float32([[0.8] * 9, [0.8] * 9, [0.3] + [0.8] * 8])
    first_loss, _ = follow([Observation(x, x, np.ones_like(x)) for x in scores])
    assert first_loss.tolist() == [2] + [0] * 8


def test_a_slow_decline_adds_up():
    scores = np.full((8, 10), 0.8)
    scores[:, 0] -= 0.02 * np.arange(8)
    assert follow(mapped(scores))[0].tolist() == [4] + [0] * 9


@pytest.mark.parametrize(
    ("share", "fall", "lost"), [(1, 0.12, 0), (1, 0.3, 1), (0.7, 0.5, 0.7), (0.7, 0.14, 0.7)]
)
def test_a_wide_fall_is_loss_unless_it_is_small_and_spares_no_land(share, fall, lost):
    scores = np.random.default_rng(0).normal(0.8, 0.005, (4, 1000))
    scores[2:, : int(1000 * share)] -= fall
    first_loss, _ = follow(mapped(scores))
    assert (first_loss == 2).mean() == (first_loss > 0).mean() == pytest.approx(lost, abs=0.002)


@pytest.mark.parametrize("noise", [0.005, 0.02])
@pytest.mark.parametrize("share", [0.45, 0.5, 0.55, 0.8, 1])
def test_a_wide_fire_of_uneven_severity_is_neither_shift_nor_noise(share, noise):
    random, burnt = np.random.default_rng(0), int(2000 * share)
    scores = random.normal(0.8, noise, (4, 2000))
    scores[2:, :burnt] -= random.uniform(0.15, 0.3, burnt)
    first_loss, _ = follow(mapped(scores))
    assert (first_loss[:burnt] == 2).mean() > 0.95
    assert (first_loss[burnt:] > 0).sum() < 10


def test_the_lightest_burns_of_a_fire_over_all_the_land_are_no_shift_of_colour():
    forest, burnt = (np.float32(LOOKS[look])[:, None] for look in "fb")
    severity = np.linspace(0.2, 0.7, 500, dtype=np.float32)
    looks = (forest + (burnt - forest) * severity * is_burnt for is_burnt in (0, 0, 1))
    first_loss, _ = follow([Observation(x[0], 0 * x[0], 5 + 0 * x[0], x[1:]) for x in looks])
    assert (first_loss == 2).mean() > 0.9


@pytest.mark.parametrize("shift", [0.04, 0.08, 0.12])
def test_the_tail_of_a_noisy_shift_is_not_taken_for_spared_land(shift):
    scores = np.random.default_rng(0).normal(0.8, 0.03, (4, 2000))
    scores[2:] -= shift
    assert (follow(mapped(scores))[0] > 0).mean() < 0.01


def test_ten_years_of_months_keep_seasons_noise_and_a_late_spring_out_of_the_loss():
    random, months = np.random.default_rng(0), np.arange(120)[:, None]
    scores = 0.6 + random.uniform(0, 0.25, 5000) * np.cos(months * np.pi / 6)
    scores += random.normal(0, 0.02, scores.shape)
    scores[63] -= 0.25
    scores[40:, :100] = scores[119, 100:200] = scores[50:56, 200:300] = 0.1
    first_loss, status = follow(mapped(scores), seasons=12)
    assert (first_loss[:300] == np.repeat([40, 119, 50], 100)).mean() > 0.98
    assert (status[:200] == Status.LOST).all() and (
        status[200:300] == Status.RECOVERED
    ).mean() > 0.9
    assert (status[300:] == Status.GAINED).sum() == 0 and (first_loss[300:] > 0).mean() < 0.01


def test_trend_matches_least_squares_with_gaps_and_seasons():
    random = np.random.default_rng(0)
    years, seasons = np.sort(random.uniform(0, 9, 24)), np.arange(24) % 3
    values = 0.2 * seasons + 0.01 * years + random.normal(0, 0.02, (5, 24))
    values[random.random(values.shape) < 0.2] = np.nan
    trend, plain = Trend((5,)), Trend((5,))
    for year, season, own in zip(years, seasons, np.float32(values.T), strict=True):
        trend.add(year, season, own)
        plain.add(year, 0, own)
    for cell, own in enumerate(values):
        known = np.isfinite(own)
        design = np.column_stack([years, np.eye(3)[seasons]])[known]
        fitted, squares, *_ = np.linalg.lstsq(design, own[known])
        variance = squares[0] / (known.sum() - 4) * np.linalg.inv(design.T @ design)[0, 0]
        line = stats.linregress(years[known], own[known])
        found = [x[cell] for x in (*trend.fit()[:2], *plain.fit()[:2])]
        np.testing.assert_allclose(found, [fitted[0], variance**0.5, line.slope, line.stderr], 1e-3)
