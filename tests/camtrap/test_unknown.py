import json
import shutil
from datetime import timedelta

import conservai_camtrap as camtrap
import pytest

from conservai_geo import DataWarning, InputError
from conservai_geo.plugin.testing import check_plugin
from tests.camtrap.scenes import START, coat, deployments, save, station


@pytest.fixture
def images(tmp_path):
    """Synthetic: the taught scenes at station A, and stripes that nothing taught has at B."""
    station(tmp_path / "images/A", ["puma", "lynx"] * 5)
    for day in range(10):
        save(tmp_path / f"images/B/{day}.jpg", coat(day), START + timedelta(days=day))
    return tmp_path / "images"


def test_what_was_never_taught_is_unknown_and_its_station_is_named(model, images, tmp_path):
    with pytest.warns(DataWarning, match="unlike the model's training images: B[.]"):
        table = camtrap.run(images, tmp_path / "out", model=model)
    assert list(table["best_label"][:10]) == ["puma", "lynx"] * 5
    # The limits give up a few right answers, the more so when learned from 18 frames a label.
    assert (table["label"][:10] == "unknown").sum() <= 1
    strange = table[10:].query("best_label != 'empty'")
    assert len(strange) > 0
    assert set(strange["label"]) == {"unknown"}
    assert set(strange["confidence"]) == {0}
    options = {"model": model, "deployments": deployments(tmp_path / "d.csv", "AB")}
    with pytest.warns(DataWarning, match="unlike"):
        (survey,) = check_plugin("camtrap", options | {"images": images})
    assert set(survey.detections["deployment"]) == {"A"}


def test_an_older_model_runs_without_the_file_that_a_newer_one_needs(model, images, tmp_path):
    old = shutil.copytree(model, tmp_path / "old", ignore=shutil.ignore_patterns("familiarity*"))
    with pytest.raises(InputError, match=r"familiarity\.safetensors is missing"):
        camtrap.run(images / "A", tmp_path / "out", model=old)
    settings = json.loads((old / "camtrap.json").read_text())
    del settings["familiarity"]
    (old / "camtrap.json").write_text(json.dumps(settings))
    table = camtrap.run(images / "A", tmp_path / "out", model=old)
    assert list(table["best_label"]) == ["puma", "lynx"] * 5
    assert "unknown" not in set(table["label"])
    new = camtrap.run(images / "A", tmp_path / "new", model=model)
    assert list(table["best_confidence"]) == pytest.approx(list(new["best_confidence"]))
