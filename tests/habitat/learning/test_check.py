"""`check` refuses a target that weights could not be learned from."""

import numpy as np
import pandas as pd
import pytest

import conservai_geo as cg
from tests.pipeline.test_check import COVER, study_of, survey
from tests.studies import cover_study


def test_a_species_at_too_few_stations_is_refused(tmp_path):
    study = study_of(tmp_path, [survey(tmp_path)], learn={"species": "Meles meles"})
    with pytest.raises(cg.InputError, match="10 places or more, and has 6"):
        cg.check(study)


@pytest.mark.parametrize(
    "change, message",
    [({"latitude": -45.705}, "12 of the 12 sites lie outside"), ({"score": 3}, "scores 3")],
)
def test_scores_that_cannot_be_used_are_refused(tmp_path, change, message):
    numbers, path = np.arange(12), tmp_path / "sites.csv"
    sites = {"latitude": 45.705, "longitude": 15.002 + numbers / 1000, "score": numbers}
    pd.DataFrame(sites).to_csv(path, index=False)
    study = cg.Study(**cover_study(tmp_path, COVER, learn={"sites": path, "column": "score"}))
    cg.check(study)
    pd.DataFrame(sites | change).to_csv(path, index=False)
    with pytest.raises(cg.InputError, match=message):
        cg.check(study)
