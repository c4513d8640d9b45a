import itertools

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import label

from conservai_geo import DataWarning, InputError
from conservai_geo.planning import prioritize
from tests.planning import problems

quiet = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
PLANS = np.array(list(itertools.product([False, True], repeat=12))).reshape(-1, 3, 4)


@quiet
@pytest.mark.parametrize(("locked", "bound"), [(False, 4.05604), (True, 10.56152)])
def test_washington_is_within_3_percent_of_the_linear_bound(locked, bound):
    features, cost, locks = problems.washington()
    plan = prioritize(features, cost, budget=0.05, target=0.2, **(locks if locked else {}))
    chosen = plan.selected == 1
    features = features.where(cost.notnull()).astype(float)
    held = features.where(chosen).sum(["y", "x"]) / features.sum(["y", "x"])
    assert plan.shortfall == pytest.approx(float((1 - held / 0.2).clip(0).sum()))
    assert plan.bound == pytest.approx(bound, abs=1e-4)
    assert bound <= plan.shortfall <= 1.03 * bound
    assert cost.astype(float).where(chosen).sum() <= 8748.492
    assert plan.selected.odc.geobox == cost.odc.geobox and plan.selected.rio.crs == cost.rio.crs
    assert (plan.selected.isnull() == cost.isnull()).all()
    assert plan.features.index[0] == features.attrs["long_name"][0]
    if locked:
        protected = (locks["protected"] == 1) & cost.notnull()
        assert (chosen >= protected).all()
        assert not (chosen & (locks["unavailable"] == 1) & ~protected).any()


@quiet
@pytest.mark.parametrize("compactness", [0, 10, 100])
@pytest.mark.parametrize("budget", [0.4, None])
@pytest.mark.parametrize("seed", range(8))
def test_small_problems_match_brute_force(seed, budget, compactness):
    rng = np.random.default_rng(seed)
    features = rng.random((4, 3, 4)) ** 3 * (rng.random((4, 3, 4)) < 0.7)
    cost = rng.uniform(0.5, 3, (3, 4)) * (rng.random((3, 4)) < 0.9)
    targets, weights = rng.uniform(0.2, 0.8, 4), rng.uniform(0.5, 2, 4)
    locks = rng.permutation(12).reshape(3, 4)
    protected, unavailable = locks < seed % 2, locks > 11 - seed % 3
    plan = prioritize(
        *map(problems.on_grid, (features, cost)),
        budget,
        targets,
        weights=weights,
        protected=protected,
        unavailable=unavailable,
        compactness=compactness,
    )

    plans = PLANS[(protected <= PLANS).all((1, 2)) & ~(PLANS & unavailable).any((1, 2))]
    held = np.einsum("pyx,fyx->pf", plans, features) / features.sum((1, 2))
    costs = (plans * cost).sum((1, 2))
    if budget is None:
        allowed = (held >= np.minimum(targets, held.max(0)) - 1e-12).all(1)
        objective, stake, share = costs, targets.mean() * cost.sum(), targets.mean()
    else:
        allowed = costs <= budget * cost.sum()
        objective, stake, share = (1 - held / targets).clip(0) @ weights, weights.sum(), budget
    square = 4 * np.sqrt(12 * share)
    objective = objective + compactness * 0.003 * stake * problems.outline(plans) / square
    ours = (plans == plan.selected.values).all((1, 2))
    best = objective[allowed].min()
    assert allowed[ours].all() and objective[ours] == pytest.approx([best], abs=1e-7)
    assert (plan.objective, plan.bound) == pytest.approx((best, best), abs=1e-5)
    assert plan.boundary == pytest.approx(100 * problems.outline(plans[ours])[0])


@pytest.mark.parametrize("compactness", [1, 10])
def test_bound_with_compactness_is_that_of_the_whole_relaxation(compactness):
    features, cost = problems.synthetic((25, 30), 8, seed=1)
    cost[5:9, 10:20] = np.nan
    plan = prioritize(features, cost, 0.1, 0.3, compactness=compactness)
    bound = problems.linear_bound(features, cost, 0.1, 0.3, penalty=100 * plan.boundary_penalty)
    assert 0.998 * bound <= plan.bound <= bound + 1e-7
    assert plan.objective == pytest.approx(plan.shortfall + plan.boundary_penalty * plan.boundary)
    assert plan.gap < 0.05


def test_even_land_is_gathered_into_one_site():
    """The relaxation takes a tenth of every cell here, and so says nothing of where to go."""
    plan = prioritize(problems.on_grid(np.ones((1, 30, 30))), budget=0.16, compactness=10)
    assert label(plan.selected)[1] == 1 and plan.selected.sum() == 144
    assert plan.boundary <= 1.1 * 4 * 1200


@pytest.mark.parametrize("budget", [0.1, None])
def test_time_limit_gives_an_allowed_plan_and_a_true_bound(budget):
    features, cost = problems.synthetic((40, 40), 8)
    hurried = prioritize(features, cost, budget, compactness=1, time_limit=1e-6)
    best = prioritize(features, cost, budget, compactness=1)
    assert hurried.bound <= best.bound <= best.objective < hurried.objective
    assert hurried.gap > best.gap
    assert hurried.cost <= 0.1 * cost.sum() if budget else hurried.features["met"].all()


def test_budget_that_is_not_needed_is_not_spent():
    features, cost = problems.synthetic((20, 20), 4)
    generous, least = (prioritize(features, cost, budget, 0.1) for budget in (0.9, None))
    assert generous.shortfall == pytest.approx(0, abs=1e-8) and generous.gap == 0
    assert generous.cost == pytest.approx(least.cost)


def test_targets_out_of_reach_and_absent_features_are_named():
    rows = {"paca": [9, 1, 0, 0], "fox": [0, 0, 1, 1], "dodo": [0, 0, 0, 0]}
    features = xr.Dataset({name: (("y", "x"), [row]) for name, row in rows.items()})
    with pytest.warns(DataWarning) as caught:
        plan = prioritize(
            features, target=0.5, unavailable=[[1, 0, 0, 0]], protected=[[0, 0, 0, 1]]
        )
    absent, blocked = (str(warning.message) for warning in caught)
    assert absent.endswith("plan: dodo.") and blocked.endswith("unavailable: paca.")
    assert plan.selected.values.tolist() == [[0, 1, 0, 1]]
    assert plan.features.loc["paca", ["before", "after", "met"]].tolist() == [0, 0.1, False]
    assert plan.features.loc["fox", ["before", "met"]].tolist() == [0.5, True]


def test_order_of_dimensions_and_declared_no_data_do_not_matter():
    features, cost = problems.synthetic((8, 8), 3)
    cost[0] = np.nan
    other = prioritize(
        features.transpose("x", "y", "feature").chunk(),
        cost.fillna(-9999).rio.write_nodata(-9999).T,
        0.2,
    )
    assert other.selected.equals(prioritize(features, cost, 0.2).selected)


@quiet
@pytest.mark.parametrize("target", [0.9, 1])
def test_least_cost_for_a_target_that_needs_even_the_faintest_habitat(target):
    y, x = np.mgrid[:60, :60]
    rng = np.random.default_rng(0)
    ranges = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 40) for a, b in rng.uniform(0, 60, (5, 2))]
    cost, closed = rng.uniform(1, 3, x.shape), x < (35 if target < 1 else 0)
    held = prioritize(ranges, cost, target=target, unavailable=closed).features
    assert (held["after"] > held["available"].clip(upper=target) - 1e-6).all()


def test_masks_and_rounded_no_data_mean_no_data():
    features, cost = problems.synthetic((8, 8), 3)
    cost[0] = np.nan
    expected = prioritize(features, cost, 0.2).selected
    masked = np.ma.masked_equal(cost.fillna(9999).values, 9999)
    single = cost.fillna(-3.4e38).astype("float32").assign_attrs(nodata=np.float64(-3.4e38))
    for other in masked, single:
        np.testing.assert_array_equal(prioritize(features.values, other, 0.2).selected, expected)


def test_targets_go_by_name_and_not_by_order():
    features = problems.synthetic((4, 4), 3)[0].assign_coords(feature=[*"abc"])
    named = xr.DataArray([0.1, 0.1, 0.4], {"feature": [*"cba"]}, name="target")
    for target in named, named.to_dataframe(), {"a": 0.4, "default": 0.1}:
        assert prioritize(features, target=target).features["target"].tolist() == [0.4, 0.1, 0.1]


@pytest.mark.parametrize("budget", [0.5, None])
def test_free_land_that_holds_nothing_is_not_chosen(budget):
    plan = prioritize([[1, 1, 0, 0]], [[1, 0, 0, 0]], budget, target=1)
    assert plan.selected.values.tolist() == [[budget is None, 1, 0, 0]]


def test_protected_cells_with_no_cost_are_not_dropped_silently():
    with pytest.warns(DataWarning, match="1 protected cell"):
        prioritize([[1, 1, 1]], [[np.nan, 1, 1]], protected=[[1, 0, 0]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, c: {"budget": 10}, "`budget` is 10. Give a share"),
        (lambda f, c: {"target": [0.1, 0.2]}, "has 2 values. Give one, or 3"),
        (lambda f, c: {"target": {0: 0.1}}, "lacks the feature 1"),
        (lambda f, c: {"weights": {"puma": 2}}, "names 'puma', which is no feature"),
        (lambda f, c: {"cost": "cost.tif"}, "A str cannot be used as a layer"),
        (lambda f, c: {"weights": 0}, "No feature is present"),
        (lambda f, c: {"cost": c - 9999}, "`cost` holds -999"),
        (lambda f, c: {"cost": c * 0}, "No cell has a cost"),
        (lambda f, c: {"cost": c[::-1]}, "`cost` is not on the grid"),
        (lambda f, c: {"protected": c[:4]}, "`protected` is not on the grid"),
        (lambda f, c: {"protected": c > 0}, "100.0% of the total cost"),
        (lambda f, c: {"features": f.expand_dims("period")}, r"must be \(feature, y, x\)"),
    ],
)
def test_bad_input_is_refused(change, message):
    features, cost = problems.synthetic((8, 8), 3)
    with pytest.raises(InputError, match=message):
        prioritize(**{"features": features, "cost": cost, "budget": 0.2} | change(features, cost))
