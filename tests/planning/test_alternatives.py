import numpy as np
import pytest

from conservai_geo.planning.alternatives import errors, plans_on_draws
from conservai_geo.planning.sites import ranked_sites
from conservai_geo.planning.units import Goal, Units, choose


def strip(amounts):
    """Units of one size and cost, in a row."""
    count, ones = len(amounts), np.ones(len(amounts))
    pairs = np.array([np.arange(count - 1), np.arange(1, count)])
    units = Units(
        np.array(amounts, float), ones, ones, pairs, ones[1:], 2 * ones, ones < 0, ones < 0
    )
    return units, np.column_stack([np.arange(count), 0 * ones])


def test_errors_have_unit_variance_and_are_alike_in_neighbours():
    units, xy = strip(np.linspace(0, 1, 200)[:, None])
    rng = np.random.default_rng(0)
    drawn = np.array([errors(units, xy, rng)[:, 0] for _ in range(400)])
    assert (drawn.mean(), drawn.var()) == pytest.approx((0, 1), abs=0.12)
    correlation = np.corrcoef(drawn.T)
    assert correlation[100, 101] > 0.99 and abs(correlation[0, -1]) < 0.2


def test_certain_maps_give_one_plan_and_uncertain_ones_several():
    units, xy = strip(np.linspace(0.5, 1, 80)[:, None])
    goal = Goal(np.array([0.5]), np.ones(1), 0.2, 0)
    certain, uncertain = (
        np.mean([*plans_on_draws(units, goal, np.full((80, 1), sd), xy, 20, 0, 600)], axis=0)
        for sd in (0, 0.2)
    )
    assert (certain == choose(units, goal).chosen).all()
    assert 0.3 < uncertain[-16:].mean() < 0.9 and uncertain[:-16].any()


def test_site_that_repeats_a_better_one_ranks_last():
    units, _ = strip([[3, 0], [3, 0], [0, 0], [4, 0], [0, 0], [0, 3], [0, 0], [0, 7]])
    chosen = np.isin(np.arange(8), [0, 1, 3, 5])
    sites = ranked_sites(units, Goal(np.full(2, 0.6), np.ones(2), 0.5, 0), chosen)
    found = [(list(site.units), site.serves) for site in sites]
    assert found == [([0, 1], [0]), ([5], [1]), ([3], [0])]
    assert [site.gain for site in sites] == pytest.approx([0.5, 0.25, 0])
