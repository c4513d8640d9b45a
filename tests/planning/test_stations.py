import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

from conservai_geo import DataWarning, InputError
from conservai_geo.planning import choose_stations
from conservai_geo.species.community import matern

RNG = np.random.default_rng(0)
XY = pd.DataFrame(RNG.uniform(0, 10_000, (80, 2)), columns=["x", "y"])
COVARIATES = pd.DataFrame({"forest": RNG.random(80)})
SD = pd.DataFrame(RNG.uniform(0.05, 0.2, (80, 3)))
OLD = np.arange(80) < 10


def test_each_station_removes_the_most_variance_when_all_is_solved_afresh():
    forest = COVARIATES.clip(COVARIATES[~OLD].min(), COVARIATES[~OLD].max(), axis=1)
    alike = cdist(forest, forest) / forest[~OLD].std(ddof=0).item()
    spread = np.sqrt(XY[~OLD].var(ddof=0).mean())
    prior = 0.7 * matern(alike, 2) + 0.3 * matern(cdist(XY, XY), spread)

    def left(rows):
        noisy = prior[np.ix_(rows, rows)] + np.eye(len(rows))
        return np.diag(prior - prior[:, rows] @ np.linalg.solve(noisy, prior[rows]))[~OLD]

    rows, variance = list(range(10)), (SD[~OLD] ** 2).sum(axis=1)
    weights = variance / variance.sum() / left(rows)
    for _ in range(5):
        others = (row for row in range(80) if row not in rows)
        rows.append(min(others, key=lambda row: weights @ left([*rows, row])))
    chosen = choose_stations(SD, COVARIATES, XY, 5, surveyed=OLD)
    assert list(chosen.index) == rows[10:]
    assert chosen["variance_removed"].sum() == pytest.approx(1 - weights @ left(rows))


def test_stations_keep_their_spacing_and_stay_on_allowed_land():
    with pytest.warns(DataWarning, match=r"Only \d+ of the 30 new stations fit"):
        chosen = choose_stations(
            SD, COVARIATES, XY, 30, surveyed=OLD, allowed=XY["x"] < 5000, spacing=1500
        )[["x", "y"]]
    assert len(chosen) > 1 and (chosen["x"] < 5000).all()
    assert min(pdist(chosen).min(), cdist(chosen, XY[OLD]).min()) >= 1500


def test_places_that_lack_data_are_not_chosen():
    classes = COVARIATES.assign(soil=pd.Categorical(["clay", "sand"] * 40))
    chosen = choose_stations(SD.mask(XY["x"] > 5000), classes.mask(XY["y"] > 5000), XY, 5)
    assert len(chosen) == 5 and (chosen[["x", "y"]] <= 5000).all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "`count` is 0"),
        ({"count": 2, "spacing": -1}, "`spacing` is -1"),
        ({"count": 2, "surveyed": [3, 4]}, "there are 2 rows, and 80 are needed"),
        ({"count": 2, "allowed": XY["x"]}, "must be True or False"),
        ({"count": 2, "surveyed": True}, "No place has"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        choose_stations(SD, COVARIATES, XY, **arguments)
