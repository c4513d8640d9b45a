"""Tables in place of files, and what the scores show of themselves."""

import conservai_camtrap as camtrap
import pandas as pd
import pytest

from tests.camtrap.scenes import SMALL, deployments, station
from tests.notebook.test_display import assert_shows_itself

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")


def test_tables_give_what_their_files_do(model, tmp_path, monkeypatch):
    monkeypatch.chdir(model.parent)
    labels, taxonomy = map(pd.read_csv, ("labels.csv", "taxonomy.csv"))
    camtrap.train(labels, tmp_path / "model", taxonomy=taxonomy, **SMALL)
    station(tmp_path / "images/A", ["puma", "lynx", "cattle"])
    tables = {"deployments": deployments(tmp_path / "stations.csv", "A")}
    tables["corrections"] = tmp_path / "fixed.csv"
    tables["corrections"].write_text("file,label\nA/000.jpg,lynx\n")
    expected = camtrap.run(tmp_path / "images", tmp_path / "files", model=model, **tables)
    frames = {name: pd.read_csv(path) for name, path in tables.items()}
    found = camtrap.run(
        tmp_path / "images", tmp_path / "tables", model=tmp_path / "model", **frames
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)
    assert found["label"][0] == "lynx"

    truth = pd.DataFrame({"file": found["file"], "label": ["lynx", "lynx", "puma"]})
    scores = camtrap.evaluate(found, truth)
    assert scores.accuracy == (found["best_label"] == truth["label"]).mean()
    assert_shows_itself(scores)


def test_a_detectors_scores_show_themselves():
    from conservai_camtrap.detectors.scoring import DetectorScores

    assert_shows_itself(DetectorScores(0.9, 1.2, 0.3, 0.2))
