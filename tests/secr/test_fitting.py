import json
from dataclasses import replace

import conservai_secr as secr
import numpy as np
import pytest
import rasterio
from conservai_secr.model.encounters import detect
from conservai_secr.model.likelihood import Likelihood
from conservai_secr.results.checks import replicate
from scipy.special import softmax

from conservai_geo import DataWarning, InputError
from tests.secr.cases import GRID, simulated, small_mask
from tests.support import assert_refused, conservai


@pytest.mark.parametrize(("method", "tolerance"), [("nuts", 0.015), ("laplace", 0.008)])
def test_samplers_match_quadrature_on_a_skewed_posterior(method, tolerance):
    captures = simulated(density_km2=40, g0=0.12)
    mask = small_mask(captures)
    model = Likelihood(captures, mask, "hn")
    prior = model.prior(secr.Priors())
    axes = np.linspace([1.5, -5.5, 3.2], [6, 1.5, 5.4], 26).T
    links = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    weights = softmax([model(link, prior)[0] for link in links])
    posterior = secr.fit(captures, mask, method=method, check=False).to_arviz().posterior
    for name, exact in {"density_km2": links[:, 0], "sigma_m": links[:, 2]}.items():
        mean, drawn = weights @ exact, np.log(posterior[name].to_numpy())
        assert drawn.mean() == pytest.approx(mean, abs=tolerance)
        assert drawn.std() == pytest.approx((weights @ (exact - mean) ** 2) ** 0.5, rel=0.05)


@pytest.mark.parametrize("detector", ["proximity", "count", "multi"])
def test_a_large_simulated_survey_returns_the_truth(detector):
    captures = simulated(detector, density_km2=2000)
    fit = secr.fit(captures, small_mask(captures), method="ml", check=False)
    assert (abs(fit.estimates["estimate"] - [2000, 0.25, 60]) < 3 * fit.estimates["se"]).all()


def test_a_planted_habitat_effect_is_recovered():
    captures = simulated(density_km2=lambda x, y: 200 * np.exp((x - 250) / 300))
    mask = small_mask(captures)
    mask = mask.with_covariates({"east": mask.xy[:, 0]})
    fit = secr.fit(captures, mask, method="laplace", draws=800, check=False)
    effect = fit.estimates.loc["effect[east]"]
    assert 0 < effect["lower"] < mask.xy[:, 0].std() / 300 < effect["upper"]
    expected = fit.surfaces["expected"]
    assert (expected.mean("y").diff("x") > 0).all()
    assert expected.mean() == pytest.approx(fit.estimates["estimate"]["density_km2"], rel=0.05)


def test_sessions_may_differ_in_density():
    rng = np.random.default_rng(0)
    sessions = {"sessions": ("a", "b"), "session": np.repeat([0, 1], 4)}
    design = replace(simulated(), effort=np.ones((36, 8)), **sessions)
    centres = [rng.uniform(-250, 750, (count, 2)) for count in (60, 240)]
    captures = detect(design, centres, "hn", 0.25, 60, rng)
    fit = secr.fit(captures, small_mask(captures), method="ml", by_session=True, check=False)
    table = fit.estimates.loc[["density_km2", "density_km2[a]", "density_km2[b]"]]
    assert ((table["lower"] < [150, 60, 240]) & (table["upper"] > [150, 60, 240])).all()
    assert table["upper"].iloc[1] < table["lower"].iloc[2]


def test_a_prior_is_obeyed_and_a_seed_repeats():
    captures = simulated()
    options = {"priors": secr.Priors(sigma_m=(80, 81)), "draws": 200, "check": False}
    first, second = (secr.fit(captures, small_mask(captures), **options) for _ in range(2))
    assert 79.5 < first.estimates["estimate"]["sigma_m"] < 81
    assert first.estimates.equals(second.estimates)
    with pytest.raises(InputError, match="below 1"):
        secr.Priors(g0=(0.1, 2))


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_too_few_draws_are_flagged(method):
    captures = simulated()
    with pytest.warns(DataWarning, match="has not converged.*effective samples"):
        assert not secr.fit(captures, small_mask(captures), method=method, draws=60).converged


def test_predictive_checks_pass_the_true_model_and_catch_two_kinds_of_animal():
    captures = simulated()
    assert secr.fit(captures, small_mask(captures), method="ml").problems == []
    bold, shy = simulated("count", g0=0.9, density_km2=8), simulated("count", g0=0.05, seed=1)
    records = {k: np.r_[getattr(bold, k), getattr(shy, k)] for k in ("occasion", "trap", "died")}
    mixed = replace(
        bold,
        animals=np.r_[bold.animals, shy.animals],
        animal=np.r_[bold.animal, shy.animal + len(bold.animals)],
        **records,
    )
    with pytest.warns(DataWarning, match="does not reproduce"):
        secr.fit(mixed, small_mask(mixed), method="ml")


def test_counts_too_high_for_the_half_normal_point_to_its_hazard_form():
    captures = simulated("count", g0=None, lambda0=6, occasions=1)
    fit = secr.fit(captures, small_mask(captures), method="laplace", draws=800, check=False)
    assert any("'hhn'" in problem for problem in fit.problems)


def test_a_wild_draw_does_not_fill_the_memory():
    captures = simulated()
    model = Likelihood(captures, small_mask(captures), "hhn")
    assert replicate(model, np.array([[4.0, 25, 4]]), 0)["animals"][0] > 0


def test_realised_density_finds_the_animals_and_its_deviation_is_honest():
    rng = np.random.default_rng(3)
    centres = rng.uniform(-300, 800, (100, 2))
    captures = detect(simulated(occasions=8), [centres], "hn", 0.25, 60, rng)
    fit = secr.fit(captures, small_mask(captures), method="ml", check=False)
    surfaces, sigma = fit.surfaces, fit.estimates["estimate"]["sigma_m"]
    assert float(surfaces["realised"].mean()) == pytest.approx(
        float(surfaces["expected"].mean()), rel=0.03
    )
    inner = surfaces.sel(x=slice(-90, 590), y=slice(590, -90))
    x, y = np.meshgrid(inner.x, inner.y)
    distances = (x[..., None] - centres[:, 0]) ** 2 + (y[..., None] - centres[:, 1]) ** 2
    truth = np.exp(-distances / (2 * sigma**2)).sum(axis=2) / (2 * np.pi * (sigma / 1000) ** 2)
    assert ((inner["smoothed"] - truth) ** 2).mean() < truth.var(), "no better than any flat map"
    assert 0.7 < ((inner["smoothed"] - truth) / inner["smoothed_sd"]).std() < 1.3


def test_a_local_grid_is_saved_without_a_crs(tmp_path):
    captures = simulated()
    fit = secr.fit(captures, small_mask(captures), method="ml", check=False)
    fit.save(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        fit.save(tmp_path / "fit.json")
    with rasterio.open(tmp_path / "density.tif") as raster:
        assert (raster.crs, raster.bounds.left) == (None, pytest.approx(-270))


def test_commands_simulate_fit_and_save(tmp_path):
    from conservai_secr.model.inference import load_arviz

    np.savetxt(tmp_path / "plan.txt", np.c_[range(36), np.add(GRID, [5e5, 5e6])], "%d")
    options = ["--detector", "multi", "--crs", 32633, "--json", "--out", tmp_path / "out"]
    truth = ["--density", 80, "--sigma", 60, "--g0", 0.25, "--occasions", 5, "--replicates", 20]
    planned = conservai("secr", "simulate", tmp_path / "plan.txt", *truth, *options)
    assert 0.1 < json.loads(planned.stdout)["relative_se"] < 0.3

    files = [tmp_path / "out/capt.txt", tmp_path / "out/trap.txt"]
    fitted = conservai("secr", "fit", *files, "--buffer", 270, "--spacing", 45, *options)
    density = json.loads(fitted.stdout)["density_km2"]
    assert density["lower"] < 80 < density["upper"]
    assert "R-hat 1.00" in fitted.stderr
    data = load_arviz().from_netcdf(tmp_path / "out/posterior.nc")
    assert float(data.posterior["density_km2"].median()) == density["estimate"]
    assert {"sample_stats", "posterior_predictive", "observed_data"} <= set(data.groups())
    assert json.loads((tmp_path / "out/fit.json").read_text())["converged"] is True
    assert (tmp_path / "out/fit.png").stat().st_size > 10_000
    with rasterio.open(tmp_path / "out/density.tif") as raster:
        assert (raster.crs.to_epsg(), raster.descriptions[0]) == (32633, "expected")
        assert next(raster.sample([(500_250, 5_000_250)]))[0] == pytest.approx(
            density["estimate"], 0.05
        )

    refused = conservai("secr", "fit", *files, "--detector", "multi", "--prior", "sigma=5")
    assert_refused(refused, "NAME=LOW,HIGH", "sigma_m")
