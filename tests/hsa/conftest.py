"""Fixtures. Without the `hsa` extra only test_extra.py is collected: it skips, or fails in CI."""

from importlib.util import find_spec
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from conservai_hsa.plugin import HsaPlugin

from tests.support import require

MISSING = [module for module in HsaPlugin.requires if find_spec(module) is None]
if MISSING:
    collect_ignore = [p.name for p in Path(__file__).parent.glob("*.py") if p.stem != "test_extra"]


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """These models are so small that more threads only wait on each other."""
    require(not MISSING, f"the hsa extra is not installed: no {', '.join(MISSING)}")
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def hsa(capsys):
    """Run `conservai hsa ...` in this process, which spares importing torch for each call."""
    from conservai_geo.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["hsa", *map(str, arguments)])
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a tiny ResNet of random weights, as a user's own pretrained model would be."""
    from tests.hsa.synthetic import write_backbone

    return write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def reserves(tmp_path_factory):
    """Three synthetic sites' tables, with different sensors and species."""
    from tests.hsa.synthetic import write_reserves

    return write_reserves(tmp_path_factory.mktemp("reserves"))


@pytest.fixture(scope="session")
def settings(backbone):
    return ["--rounds", 30, "--visual-backbone", backbone, "--acoustic-backbone", backbone]


@pytest.fixture(scope="session")
def simulated(tmp_path_factory, reserves, settings):
    """The model that the command trains on `reserves`."""
    from conservai_geo.cli import main

    out = tmp_path_factory.mktemp("simulated")
    with pytest.raises(SystemExit) as ended:
        main(["hsa", "simulate", *map(str, [*reserves.values(), "--out", out, *settings])])
    assert ended.value.code == 0
    return out
