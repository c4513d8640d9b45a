import numpy as np
import pytest

from tests.support import assert_refused, conservai


@pytest.mark.quick
def test_demo_has_every_term_and_finds_what_was_planted(finished):
    result = finished("demo")
    assert list(result.manifest["terms"]) == [
        "ndvi",
        "evi",
        "ndwi",
        "bsi",
        "biodiversity",
        "connectivity",
    ]
    assert list(result.layers["period"]) == ["2020", "2025"]
    # The cleared blocks are 10.5 and 10.2 hectares; the road and the lost connection add to them.
    assert 21 < result.manifest["change"]["2020_2025"]["loss_hectares"] < 80
    assert result.manifest["scenarios"]["corridor"]["mean_connectivity_change"] > 0
    first = result.layers.isel(period=0).to_dataframe().dropna()
    assert np.corrcoef(first["biodiversity"], first["ndvi"])[0, 1] > 0.5


def test_demo_does_not_overwrite_a_study(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert_refused(conservai("demo", "--out", tmp_path), "would overwrite")
    assert (tmp_path / "study.toml").read_text() == "mine"
