import numpy as np
import pytest
import xarray as xr

from conservai_geo import DataWarning
from conservai_geo.grid import as_layer
from conservai_geo.plugin import DensitySurfaces, Indicator, Plugin
from conservai_geo.plugin.testing import check_plugin
from tests.studies import utm_grid


def plugin_returning(make):
    class Made(Plugin):
        name, contract = "made", 1

        def run(self, options, context):
            return make(context.features["ndvi"])

    return Made


def indicator(values, **changes):
    fields = {"values": values, "sd": values / 9, "quantity": "Q", "units": "", "range": (0, 1)}
    return Indicator(**fields | changes)


def densities(ndvi):
    coarse = ndvi.coarsen(x=2, y=2).mean().odc.assign_crs(32633)
    cube = xr.concat([coarse, 2 * coarse], "species").assign_coords(species=["a", "b"])
    return DensitySurfaces(density=cube, sd=cube / 9)


def test_sound_plugin_passes_and_its_surfaces_reach_the_grid():
    (found,) = check_plugin(plugin_returning(densities))
    assert found.density.shape == (2, 30, 30)
    np.testing.assert_allclose(
        found.density[1, 5, 1:-1], 2 * np.linspace(0.2, 0.9, 30)[1:-1], atol=1e-5
    )


def test_declared_no_data_is_masked_and_the_gap_is_warned_of():
    def with_gap(ndvi):
        values = ndvi.where(ndvi.x > ndvi.x[2], -9999).assign_attrs(nodata=-9999)
        return indicator(values, sd=ndvi)

    with pytest.warns(DataWarning, match=r"\(Q\) has no data in 10%"):
        (found,) = check_plugin(plugin_returning(with_gap))
    assert found.values.min() > 0


def test_built_in_plugin_passes_by_its_entry_point(finished):
    (survey,) = check_plugin("survey", {"path": finished("demo").folder / "inputs/survey"})
    assert survey.detections["species"].nunique() == 10


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda ndvi: ndvi, "returned a DataArray"),
        (lambda ndvi: indicator(ndvi, range=(1, 1)), "two different numbers"),
        (lambda ndvi: indicator(ndvi, sd=-ndvi), "negative"),
        (lambda ndvi: indicator(xr.DataArray(ndvi.values)), "CRS"),
        (lambda ndvi: indicator(ndvi, summary={"a": {1}}), "JSON"),
        (lambda ndvi: indicator(ndvi * np.random.default_rng().random()), "context.seed"),
        (lambda _: indicator(as_layer(np.ones((4, 4)), utm_grid((4, 999))[:, -4:])), "no data"),
    ],
)
def test_each_breach_of_the_contract_fails(make, message):
    with pytest.raises(AssertionError, match=message):
        check_plugin(plugin_returning(make))
