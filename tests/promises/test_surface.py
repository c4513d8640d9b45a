"""A program written against a release keeps working."""

import re
from importlib import import_module

import pytest

from conservai_geo.plugin.discovery import installed_plugins
from tests.promises import surface
from tests.support import ROOT, require


@pytest.mark.parametrize("part", surface.PARTS)
def test_released_names_arguments_flags_and_keys_still_stand(part):
    for found in installed_plugins(part):
        require(found.plugin, found.problem)
    current, recorded = surface.current(part), surface.recorded(part)
    assert sorted(surface.broken(recorded, current)) == [], (
        "these were released, and must keep working"
    )
    assert current - recorded == surface.recorded(part, surface.UNRELEASED), (
        "if these changes are meant: python -m tests.promises.surface"
    )


def test_needing_less_keeps_a_promise_and_needing_more_breaks_it():
    recorded = {"f needs (a, b)", "f takes a at 0"}
    assert not surface.broken(recorded, {"f needs (a)", "f takes a at 0"})
    assert surface.broken(recorded, {"f needs (a, c)"}) == recorded


@pytest.mark.parametrize("module", surface.CORE_MODULES)
def test_manual_lists_each_public_name(module):
    listed = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(import_module(f"conservai_geo{module}").__all__) <= listed
