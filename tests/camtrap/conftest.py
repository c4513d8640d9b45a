"""Without the `camtrap` extra only test_extra.py is collected: it skips, or fails in CI."""

import json
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest
from conservai_camtrap.requirements import REQUIRES

from tests.support import require

MISSING = [module for module in REQUIRES if find_spec(module) is None]
if MISSING:
    collect_ignore = [p.name for p in Path(__file__).parent.glob("*.py") if p.stem != "test_extra"]


@pytest.fixture(scope="module", autouse=True)
def _extra():
    require(not MISSING, f"the camtrap extra is not installed: no {', '.join(MISSING)}")
    # Workers that each use every core spend most of their time waiting for each other.
    if "PYTEST_XDIST_WORKER" in os.environ:
        import torch

        torch.set_num_threads(1)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A classifier of the synthetic scenes, on a small real backbone."""
    import conservai_camtrap as camtrap

    from tests.camtrap.scenes import SMALL, labelled_scenes

    folder = tmp_path_factory.mktemp("trained")
    labels, taxonomy = labelled_scenes(folder)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        camtrap.train(labels, folder / "model", taxonomy=taxonomy, **SMALL)
    return folder / "model"


@pytest.fixture
def results(tmp_path):
    """Write a frame for each list of boxes, and their result file."""
    from tests.camtrap.scenes import station

    def write(*frames, **head):
        paths = station(tmp_path / "images/A", ["empty"] * len(frames))
        images = [
            {"file": f"A/{path.name}", "detections": boxes}
            for path, boxes in zip(paths, frames, strict=True)
        ]
        (tmp_path / "md.json").write_text(json.dumps({"images": images} | head))
        return tmp_path / "md.json"

    return write


@pytest.fixture
def command(capsys):
    """Run `conservai camtrap ...` in this process, which spares importing torch again."""
    from subprocess import CompletedProcess

    from conservai_geo.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["camtrap", *map(str, arguments)])
        return CompletedProcess(arguments, stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def reid_model(tmp_path_factory):
    """A re-identifier of the synthetic coats."""
    import conservai_camtrap as camtrap

    from tests.camtrap.scenes import SMALL, coat, station

    folder, animals = tmp_path_factory.mktemp("coats"), sorted(list(range(15)) * 5)
    paths = station(folder, [coat(animal, photo) for photo, animal in enumerate(animals)])
    rows = [f"{path.name},tiger {animal}" for path, animal in zip(paths, animals, strict=True)]
    (folder / "labels.csv").write_text("\n".join(["file,identity", *rows]))
    camtrap.train_reid(folder / "labels.csv", folder / "model", **SMALL)
    return folder / "model"
