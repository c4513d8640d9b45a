import pandas as pd
import pytest

from conservai_geo.errors import InputError
from conservai_geo.habitat import learn_weights
from conservai_geo.surveys import read_survey
from tests.biodiversity.simulation import dataset
from tests.biodiversity.test_surveys import gran_sabana

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")


def test_the_paca_is_predicted_by_tree_cover():
    folder, grid, cover = gran_sabana()
    learned = learn_weights("C.paca", dataset(grid, tree_cover=cover), [read_survey(folder)], grid)
    counts = pd.read_csv(folder / "reference_events_by_species.csv")
    assert learned.target["detected"] == (counts["C.paca"] > 0).sum()
    assert learned.validation["has_skill"]
    assert learned.validation["without_effort"]["tree_cover alone"] > 0.7
    assert learned.validation["wrong_way"] == []
    assert max(learned.weights, key=learned.weights.get) == "tree_cover"


def test_beating_effort_that_is_worse_than_chance_is_no_skill():
    folder, grid, cover = gran_sabana()
    learned = learn_weights("C.thous", dataset(grid, open=1 - cover), [read_survey(folder)], grid)
    validation = learned.validation
    assert validation["baselines"]["mean"] < 0.4 and "mean" in validation["clearly_beats"]
    assert not validation["above_chance"] and not validation["has_skill"]
    assert "not clearly better than chance" in learned.notes[0]
    assert validation["wrong_way"] == ["biodiversity"]


@pytest.mark.parametrize("column", ["shannon", "shannon_chao", "richness"])
def test_diversity_that_other_software_took_from_the_same_cameras_is_refused(column):
    folder, grid, cover = gran_sabana()
    positions = pd.read_csv(folder / "deployments.csv").drop_duplicates("station")
    sites = pd.read_csv(folder / "reference_stations.csv").merge(positions, on="station")
    sites["value"] = sites[column].fillna(0)
    with pytest.raises(InputError, match="same cameras"):
        learn_weights(sites, dataset(grid, tree_cover=cover), [read_survey(folder)], grid)
