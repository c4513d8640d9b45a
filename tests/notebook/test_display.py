"""What a returned object shows of itself."""

import inspect

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import conservai_geo as cg
from tests.notebook.calls import AWKWARD, COVER, OWL

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
# Users build the first two as arguments. The last is only a base.
NOT_RETURNED = {"Term", "Condition", "Doubt", "InputError", "DataWarning", "SpeciesModel"}


@pytest.fixture(scope="module")
def objects(called):
    returned = (own[0] if isinstance(own, list | tuple) else own for _, _, own in reversed(called))
    ours = [own for own in returned if type(own).__module__.startswith("conservai_geo.")]
    return {
        type(own): own for own in ours if hasattr(own, "plot") and type(own).__name__ != "Sheet"
    }


def named(objects, name):
    return next(own for kind, own in objects.items() if kind.__name__ == name)


def assert_shows_itself(shown):
    text = shown._repr_html_()
    assert "<table" in text and len(text) < 10_000 and "<b>$" not in text, shown
    figure = Figure()
    ax = figure.add_subplot()
    assert shown.plot(ax=ax, alpha=0.37, title="Mine") is ax
    assert ax.get_title() == "Mine"
    assert 0.37 in [np.ravel(artist.get_alpha())[0] for artist in ax.get_children()], shown
    assert shown.plot(ax) is ax
    figure.draw_without_rendering()
    assert not pyplot.get_fignums()
    with pytest.raises(cg.InputError, match="check the keywords colour"):
        shown.plot(colour="red")
    with pytest.raises(cg.InputError, match="`ax` should be"):
        shown.plot(ax="left")
    assert not pyplot.get_fignums()
    drawn = shown.plot(figsize=(5, 3))
    assert drawn.figure.get_size_inches().tolist() == [5, 3]
    drawn.figure.draw_without_rendering()
    pyplot.close("all")


def test_every_returned_object_has_a_summary_and_a_plot(objects):
    modules = cg, cg.imagery, cg.connectivity, cg.surveys, cg.species, cg.biodiversity, cg.habitat
    public = [
        getattr(module, name) for module in (*modules, cg.planning) for name in module.__all__
    ]
    classes = {own for own in public if inspect.isclass(own) and own.__name__ not in NOT_RETURNED}
    assert classes <= objects.keys()
    for shown in objects.values():
        assert_shows_itself(shown)


def test_maps_show_their_own_cells_in_the_users_colours(objects):
    found = named(objects, "CoreConnectivity")
    (image,) = found.plot("connectivity", cmap="magma", vmin=0.1, vmax=0.7).images
    np.testing.assert_array_equal(image.get_array(), found.layers["connectivity"])
    assert (image.get_cmap().name, image.get_clim()) == ("magma", (0.1, 0.7))
    assert image.axes.get_ylim()[0] < image.axes.get_ylim()[1]
    with pytest.raises(cg.InputError, match="Did you mean 'current'"):
        found.plot("currents")


def test_a_result_draws_on_axes_in_map_coordinates(objects):
    result = named(objects, "Result")
    ax = result.plot(ax=pyplot.subplots()[1])
    (image,) = ax.images
    np.testing.assert_allclose(image.get_array(), COVER, atol=1e-6)
    west, south, east, north = result.grid.boundingbox
    assert list(image.get_extent()) == [west, east, south, north]
    assert image.norm(0.3) == pytest.approx(0.3)
    (own,) = result.plot("cover", cmap="magma", vmax=2).axes[0].images
    assert (own.get_cmap().name, own.get_clim()[1]) == ("magma", 2)


def test_charts_hold_the_objects_figures(objects):
    curve = named(objects, "Activity")
    (line,) = curve.plot(color="red").lines
    np.testing.assert_allclose(line.get_ydata(), curve.density(line.get_xdata()))
    assert named(objects, "Occupancy").plot(ls="--").lines[0].get_linestyle() == "--"
    model = named(objects, "SurveyModel")
    (line,) = model.plot("cover", species=[OWL]).lines
    np.testing.assert_allclose(line.get_ydata(), model.response_curves("cover")[OWL])
    learned = named(objects, "LearnedWeights")
    assert list(learned.plot().lines[0].get_xdata()) == list(learned.weights.values())
    assert "&lt;b&gt;" in named(objects, "Study")._repr_html_()
    assert named(objects, "Study").plot().get_title() == AWKWARD


def test_a_long_table_is_cut_short():
    deployments = pd.DataFrame({"deployment": ["a"], "station": "a", "latitude": 5, "longitude": 5})
    names = [f"<i>{n}" for n in range(500)]
    records = pd.DataFrame({"deployment": "a", "species": names, "timestamp": "2020-01-02"})
    text = cg.Survey(deployments.assign(start=None, end=None), records)._repr_html_()
    assert "The first 10 of 500 rows" in text and "<i>" not in text and len(text) < 3000
