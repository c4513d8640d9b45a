"""A real browser, and a study that has every kind of output and the most awkward names."""

import os
import shutil

import pytest

from tests.export.awkward import run_awkward_study
from tests.export.browser import chromium
from tests.support import require


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    return run_awkward_study(tmp_path_factory.mktemp("awkward"))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require(shutil.which("chromium") and shutil.which("chromedriver"), "Chromium is not installed")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with chromium(tmp_path_factory.mktemp("profile"), is_root) as driver:
            yield driver
