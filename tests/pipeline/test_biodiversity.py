"""B in a small synthetic study that has no [species] section."""

import numpy as np
import pytest

import conservai_geo as cg
from conservai_geo.pipeline.products import summary_lines
from tests.studies import cover_study, write_raster
from tests.test_public_copy import SHAPE, write_survey


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
@pytest.mark.parametrize(
    ("keys", "method", "features"),
    [({}, "species", ["cover", "east"]), ({"method": "kriging"}, "kriging", [])],
)
def test_models_use_covariates_and_features_beyond_their_range(tmp_path, keys, method, features):
    """Cover scores 1 everywhere, so kriging has no feature to go by."""
    rows, columns = np.indices(SHAPE, np.float32)
    survey = write_survey(tmp_path / "survey", 0)
    study = cover_study(tmp_path, 100 + rows, biodiversity=survey | keys)
    study["features"]["east"] = {"path": write_raster(tmp_path / "east.tif", columns)}
    result = cg.run(cg.Study(**study), tmp_path / "out")
    [[surface]] = result.manifest["biodiversity"]["periods"].values()
    assert (surface["method"], surface["features"]) == (method, features)
    b = result.layers["biodiversity"].to_numpy()[0]
    assert np.corrcoef(b.ravel(), columns.ravel())[0, 1] > 0.8
    assert f"R² {surface['block_r2']:.2f}" in summary_lines(result.manifest)[0]
    assert "Inside 90% interval" in (result.folder / "report.html").read_text("utf-8")
