import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.species import fit_records, fit_survey
from tests.biodiversity.simulation import dataset, square
from tests.species.simulation import places, rates

GRID = square(40, 250, corner=(0, 10_000))


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    covariates, xy = places(rng, 150)
    return fit_survey(rates(covariates).apply(rng.poisson), covariates, xy=xy)


@pytest.fixture
def layers():
    table, _ = places(np.random.default_rng(1), 1600)
    return dataset(GRID, **{name: table[name].to_numpy(float).reshape(40, 40) for name in table})


def test_a_map_is_lazy_and_holds_the_tables_predictions(model, layers):
    layers["forest"][3, 5] = np.nan
    mapped = model.map(layers.chunk(17))
    assert mapped.dims == ("species", "y", "x") and isinstance(mapped.data, da.Array)
    assert mapped.odc.geobox == GRID and list(mapped["species"]) == model.species
    cells = layers.to_dataframe(["y", "x"]).reset_index()
    expected = model.predict(cells, xy=cells[["x", "y"]]).to_numpy()
    np.testing.assert_allclose(mapped.to_numpy().reshape(4, -1).T, expected, atol=1e-6)
    assert np.isnan(expected).sum() == 4


def test_records_are_mapped_alike(layers):
    covariates, _ = places(np.random.default_rng(0), 80)
    model = fit_records(np.where(covariates["forest"] > 0.5, "marten", "hare"), covariates)
    maps = model.map_with_uncertainty(layers, species="marten").compute()
    expected = model.predict(layers.to_dataframe(["y", "x"]))["marten"]
    np.testing.assert_allclose(maps["prediction"].to_numpy().ravel(), expected, atol=1e-6)
    at_the_edge = abs(layers["forest"] - 0.5) < 0.1
    assert maps["sd"].where(at_the_edge).mean() > maps["sd"].where(~at_the_edge).mean() > 0


def test_a_coarser_map_covers_the_layers_and_takes_the_middle_cells(model, layers):
    coarse = model.map(layers.chunk(9), resolution=800)
    assert coarse.odc.geobox == GRID.zoom_out(3) and coarse.shape == (4, 14, 14)
    middles = [*range(1, 40, 3), 39]
    np.testing.assert_allclose(
        coarse, model.map(layers).to_numpy()[:, middles][..., middles], atol=1e-6
    )


def test_intervals_cover_the_planted_truth(model, layers):
    maps = model.map_with_uncertainty(layers).compute()
    truth = -np.expm1(-rates(layers.to_dataframe(["y", "x"]))).to_numpy().T.reshape(4, 40, 40)
    assert 0.8 <= (abs(maps["prediction"] - truth) <= 1.645 * maps["sd"]).mean() <= 0.98


def test_new_values_new_classes_and_distant_cells_are_extrapolation(model):
    grid = square(60, 500, corner=(0, 10_000))
    forest, height, soil = np.full((3, 60, 60), [[[0.5]], [[0.5]], [[10]]])
    forest[10, 10], soil[10, 11], height[10, 12] = 1.5, 99, np.nan
    layers = dataset(grid, forest=forest, height=height, soil=soil)
    flags = model.map_with_uncertainty(layers, species=["generalist"])["extrapolation"].to_numpy()
    np.testing.assert_array_equal(flags[10, 9:13], [0, 1, 1, np.nan])
    assert np.nansum(flags[:20, :20]) == 2 and flags[30:].all()


def test_blocks_join_without_a_seam_and_a_cluster_gives_the_same(model):
    grid = square(600, 16, corner=(0, 10_000))
    forest = np.full((600, 600), np.nan)
    forest[505:520, 505:520] = np.linspace(0, 1, 15)
    layers = dataset(grid, forest=forest, height=forest.T, soil=forest * 0 + 20)
    window = {"y": slice(505, 520), "x": slice(505, 520)}
    with Client(
        n_workers=1, processes=False, dashboard_address=None, protocol="tcp://", host="127.0.0.1"
    ):
        whole = model.map(layers).compute()
    np.testing.assert_allclose(whole.isel(window), model.map(layers.isel(window)), atol=1e-6)


def test_a_no_data_code_is_not_a_value(model, layers):
    layers["soil"] = layers["soil"].astype("uint8").assign_attrs(nodata=30)
    assert (model.map(layers)[0].isnull() == (layers["soil"] == 30)).all()


def test_layers_in_another_crs_than_the_sites_draw_a_warning(model, layers):
    with pytest.warns(DataWarning, match="xy is in their CRS"):
        model.map(dataset(square(40), **{name: layers[name].data for name in layers}))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m, layers: m.map(layers.drop_vars("soil")), "'soil', which the layers lack"),
        (lambda m, layers: m.map(layers.expand_dims(period=["2020"])), "one value of period"),
        (lambda m, layers: m.map(layers["forest"]), "xarray.Dataset"),
        (lambda m, layers: m.map(layers, species=["generalsit"]), "Did you mean 'generalist'"),
        (lambda m, layers: m.map(layers, resolution=0), "resolution is 0"),
    ],
)
def test_bad_layers_are_refused(model, layers, call, message):
    with pytest.raises(InputError, match=message):
        call(model, layers)


def test_classes_fitted_by_name_cannot_be_mapped_from_codes(layers):
    soil = pd.DataFrame({"soil": pd.Categorical(["clay", "sand"] * 6)})
    with pytest.raises(InputError, match="class codes"):
        fit_survey(pd.DataFrame({"mole": [1, 0] * 6}), soil).map(layers)
