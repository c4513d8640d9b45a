import warnings

import pytest
from matplotlib import pyplot

import conservai_geo as cg
from tests.notebook.calls import made


@pytest.fixture(scope="package")
def called(tmp_path_factory):
    with warnings.catch_warnings(action="ignore", category=cg.DataWarning):
        return made(tmp_path_factory.mktemp("calls"))


@pytest.fixture(autouse=True)
def no_figure_left_open():
    yield
    pyplot.close("all")
