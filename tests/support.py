"""What tests in every folder share."""

import os
from pathlib import Path

import pytest

from tests.processes import conservai as conservai

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("CONSERVAI_SHARED", ROOT.parent / "shared"))


def require(present, reason):
    """Skip when something outside the repository is absent, but fail in CI."""
    if os.environ.get("CONSERVAI_QUICK"):
        pytest.skip("the quick tests need nothing outside the repository")
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    """Return a path in the reference data, which is read in place. Call it inside a test."""
    path = SHARED / relative
    require(path.exists(), f"reference data not found at {path}")
    return path


def assert_refused(process, *words):
    """Assert that a command exited with 2 and a plain message holding each of the words."""
    assert process.returncode == 2, process.stderr
    assert "Traceback" not in process.stderr
    for word in words:
        assert word in process.stderr, process.stderr
