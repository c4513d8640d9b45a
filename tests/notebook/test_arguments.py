"""Bad arguments raise `InputError`, from every public function."""

import contextlib
import inspect

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import conservai_geo as cg
from conservai_geo.plugin.tools import checks_arguments
from tests.notebook.calls import COVER, OWL, field_work
from tests.test_docstrings import public_functions

pytestmark = pytest.mark.filterwarnings("ignore")

WRONG = (None, "nonsense", -1, np.nan, [], object(), pd.DataFrame({"q": [1, 2]}))
WRONG += (xr.DataArray([1.0, 2.0]), xr.Dataset())
# Helpers for plugins, and functions that take only a path.
NOT_FOR_NOTEBOOKS = ("plugin", "tables", "files", "demo", "public", "errors", "progress", "grid")
NOT_FOR_NOTEBOOKS += ("resources", "scheduler", "arguments", "display", "connectivity.projects")


def test_a_wrong_value_for_any_argument_works_or_raises_input_error(called, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    others = []
    for function, arguments, _ in called:
        for name in arguments.keys() - {"catalog"}:  # a catalog's name could mean a public service
            for value in WRONG:
                is_path = isinstance(value, str) and name in ("out", "cache")
                if is_path or (value is None and arguments[name] is None):
                    continue
                try:
                    with contextlib.suppress(cg.InputError):
                        function(**arguments | {name: value})
                except Exception as error:
                    others.append(f"{function.__name__}({name}={value!r}): {error!r}")
    assert others == []


def test_every_step_is_tried(called):
    tried = {inspect.unwrap(getattr(own, "__func__", own)) for own, _, _ in called}
    steps = {
        inspect.unwrap(function)
        for function in public_functions("core")
        if "." not in function.__qualname__
        and not function.__module__.removeprefix("conservai_geo.").startswith(NOT_FOR_NOTEBOOKS)
    }
    assert len(steps) > 40
    assert steps - tried == set()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cg.surveys.events("cameras.zip"), "`survey` should be a Survey, not the text"),
        (
            lambda: cg.connectivity.connect_cores("r.tif", None),
            "`resistance` should be a DataArray",
        ),
        (lambda: cg.check({"area": {}}), "`study` should be a Study or a path, not a dict"),
        (lambda: cg.Study(area={"like": COVER}, feature={}), r"\[feature\].* mean 'features'"),
        (lambda: cg.Study(), r"\[area\]: it is missing"),
        (lambda: cg.habitat.Term("3", 0, 1), "weight should be a number, not '3'"),
    ],
)
def test_the_message_names_the_argument_and_what_it_should_be(call, words):
    with pytest.raises(cg.InputError, match=words):
        call()


def test_a_fault_of_our_own_is_not_blamed_on_the_user():
    @checks_arguments
    def share(part: float, names: list[str]) -> float:
        return float(part) / len(names)

    assert share(np.int64(4), np.array(["a", "b"])) == 2
    with pytest.raises(ZeroDivisionError):
        share(np.int64(4), [])


def test_names_may_be_a_column():
    survey = cg.read_survey(field_work()[1], exclude=pd.Series([OWL, "Meles meles"]))
    assert set(survey.detections["species"]) == {"Lynx lynx"}
