"""Five field studies against the estimates of R's secr."""

import json
from dataclasses import replace

import conservai_secr as secr
import numpy as np
import pandas as pd
import pytest
from conservai_secr.model.inference import find_peak
from conservai_secr.model.likelihood import Likelihood
from conservai_secr.results.estimates import from_peak

from tests.secr.cases import field_study
from tests.support import conservai, shared

FITS = [
    ("stoat", "proximity", "hn"),
    ("stoat", "multi", "hn"),
    ("deermouse", "multi", "hn"),
    ("blackbear", "proximity", "hn"),
    ("tiger", "proximity", "hn"),
    ("tiger", "proximity", "hhn"),
    ("ovenbird", "proximity", "hn"),
]


def references():
    table = pd.read_csv(shared("data/secr/reference_estimates.csv"))
    table = table.assign(detectfn=table["detectfn"].str.lower())
    return table.groupby(["set", "detector", "detectfn"])


def reference(*key):
    """Return estimate, se, lower and upper in our units, and the cell area."""
    rows = references().get_group(key)
    values = rows[["estimate", "se", "lcl", "ucl"]].to_numpy() * [[100], [1], [1]]
    return values, rows["cell_ha"].iloc[0]


def forward_hessian(model, link):
    def second(a, b):
        middle = link + b / 2
        return (model(middle)[1] - model(middle + a)[1]) @ b / (a.sum() * b.sum())

    per_hectare = link - [np.log(100), 0, 0]
    steps = np.diag(1e-4 * np.maximum(per_hectare, 1))
    return np.array([[second(a, b) for a in steps] for b in steps])


def test_every_reference_is_tried():
    assert set(references().groups) == set(FITS)


@pytest.mark.parametrize(("name", "detector", "detectfn"), FITS)
def test_maximum_likelihood_matches_within_a_thousandth(name, detector, detectfn):
    expected, cell_area = reference(name, detector, detectfn)
    study = field_study(name, detector, cell_area)
    fit = secr.fit(*study, detectfn=detectfn, method="ml", check=False)
    assert fit.converged
    limits = fit.estimates[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(limits, expected[:, [0, 2, 3]], rtol=1e-3)
    # R takes its Hessian by forward differences, which raises sigma's standard error by up to
    # 0.105%. So standard errors are compared after taking ours in the same way.
    model = Likelihood(*study, detectfn)
    peak = find_peak(model, None)
    rough = replace(peak, covariance=np.linalg.inv(forward_hessian(model, peak.link)))
    np.testing.assert_allclose(from_peak(model, rough)["se"], expected[:, 1], rtol=1e-3)
    np.testing.assert_allclose(fit.estimates["se"].iloc[:2], expected[:2, 1], rtol=1e-3)


@pytest.mark.parametrize("method", ["nuts", "laplace"])
@pytest.mark.parametrize(("name", "detector", "detectfn"), FITS)
def test_posterior_medians_lie_well_inside_the_intervals(name, detector, detectfn, method):
    expected, cell_area = reference(name, detector, detectfn)
    study = field_study(name, detector, cell_area)
    draws = 1600 if method == "nuts" else 600
    fit = secr.fit(*study, detectfn=detectfn, method=method, draws=draws, check=False)
    assert fit.converged
    assert (
        fit.diagnostics["r_hat"] < 1.01 if method == "nuts" else fit.diagnostics["pareto_k"] < 0.7
    )
    assert (abs(fit.estimates["estimate"] - expected[:, 0]) < expected[:, 1] / 3).all()
    np.testing.assert_allclose(fit.estimates[["lower", "upper"]], expected[:, 2:], rtol=0.15)


@pytest.mark.parametrize(
    ("name", "detector", "buffer"),
    [("stoat", "proximity", 1000), ("deermouse", "multi", 100), ("ovenbird", "proximity", 300)],
)
def test_a_buffer_gives_the_same_cells_as_r(name, detector, buffer):
    captures, theirs = field_study(name, detector)
    ours = secr.make_mask(captures, buffer=buffer)
    np.testing.assert_allclose(ours.xy, theirs.xy, atol=1e-3)
    assert theirs.cell_km2 == pytest.approx(reference(name, detector, "hn")[1] / 100, rel=1e-4)


def test_command_reads_spacecap_files_and_prints_only_json():
    folder = shared("data/secr/tiger/spacecap")
    process = conservai(
        *("secr", "fit", folder / "tigerCH.csv", folder / "tigerTraps.csv"),
        *("--detector", "proximity", "--mask", folder / "tigerHabitat.csv", "--cell-area", 33.6),
        *("--detectfn", "hhn", "--crs", "EPSG:32643", "--method", "ml", "--json"),
    )
    assert (process.returncode, process.stderr) == (0, "")
    printed = pd.DataFrame(json.loads(process.stdout)).T
    assert list(printed.index) == ["density_km2", "lambda0", "sigma_m"]
    assert list(printed.columns) == ["estimate", "lower", "upper"]
    expected = reference("tiger", "proximity", "hhn")[0]
    np.testing.assert_allclose(printed, expected[:, [0, 2, 3]], rtol=1e-3)
