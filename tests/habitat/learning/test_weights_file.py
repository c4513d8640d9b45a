import json

import numpy as np
import pytest

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.habitat import load_weights, save_weights
from tests.fuzzing import assert_survives_damage
from tests.habitat.learning import trials

SCALES = {"ndvi": (0.2, 0.8), "water": (0.3, -0.4), "connectivity": (0.0, 1.0)}


@pytest.fixture(scope="module")
def learned():
    return trials.scores(0)


@pytest.fixture
def path(tmp_path, learned):
    save_weights(tmp_path / "pesos año.json", learned, {**SCALES, "unused": (0, 1)})
    return tmp_path / "pesos año.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_weights_come_back_as_they_were_saved(path, learned, encoding):
    path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    loaded, scales = load_weights(path)
    assert loaded.to_dict() == learned.to_dict() and scales == SCALES
    np.testing.assert_allclose(loaded.draws, learned.draws, atol=1e-6)


def test_a_file_whose_auc_was_pooled_opens_whole_and_says_so(path, recwarn):
    document = json.loads(path.read_bytes())
    pooled = {"metric": "auc", "model": 0.56, "baselines": {"mean": 0.31}, "has_skill": True}
    path.write_text(json.dumps(document | {"validation": pooled | {"within_folds": True}}))
    load_weights(path)
    assert not recwarn
    path.write_text(json.dumps(document | {"validation": pooled}))
    with pytest.warns(DataWarning, match="pooled over folds"):
        loaded, _ = load_weights(path)
    assert loaded.validation == pooled and loaded.weights == document["weights"]


def test_a_failed_save_leaves_the_earlier_file(path, learned):
    before = path.read_bytes()
    with pytest.raises(InputError, match="the term connectivity"):
        save_weights(path, learned, {"ndvi": (0, 1), "water": (0, 1)})
    with pytest.raises(InputError, match="cannot be saved"):
        save_weights(path.parent / "absent" / "w.json", learned, SCALES)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"format": 2}, "format 2"),
        ({"kind": "manifest"}, "not a weights file"),
        ({"weights": dict.fromkeys(SCALES, 0.5)}, "sum to 1.5"),
        ({"weights": dict.fromkeys(SCALES, -1)}, "weights.ndvi"),
        ({"scales": dict.fromkeys(SCALES, (1, 1))}, "scale of ndvi"),
        ({"slope": float("nan")}, "slope"),
        ({"validation": {}}, "validation.metric"),
    ],
)
def test_an_edited_file_is_refused_with_the_place(path, change, message):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=f"pesos año.json.*{message}"):
        load_weights(path)


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"kind": ', b"\x89PNG\xff", None])
def test_other_files_are_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "w.json").write_bytes(content)
    with pytest.raises(InputError, match=r"w\.json"):
        load_weights(tmp_path / "w.json")


def test_damaged_file_is_read_or_refused(path):
    document = json.loads(path.read_text())
    document["draws"] = {term: draws[:3] for term, draws in document["draws"].items()}
    path.write_text(json.dumps(document, indent=1))
    assert_survives_damage(path, lambda: load_weights(path), rounds=400)
