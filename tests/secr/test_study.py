"""Surveys that name individuals, and the plugin as a source of B."""

import subprocess
import sys
from dataclasses import replace
from datetime import date

import conservai_secr as secr
import numpy as np
import pandas as pd
import pytest
from conservai_secr.plugin import SecrOptions, SecrPlugin
from pyproj import Transformer
from scipy.stats import entropy

import conservai_geo as cg
from conservai_geo import DataWarning, InputError
from conservai_geo.demo import write_demo
from conservai_geo.plugin import Period
from conservai_geo.plugin.testing import check_plugin
from tests.secr.cases import GRID, simulated
from tests.studies import read
from tests.support import conservai

TRAPS = np.add(GRID, [501_000, 5_061_000])
QUICK = {"buffer": 270, "spacing": 45, "method": "ml"}


def as_survey(captures, species="Lynx lynx"):
    longitude, latitude = Transformer.from_crs(32633, 4326, always_xy=True).transform(
        *captures.xy.T
    )
    names = {"deployment": captures.detectors, "station": captures.detectors}
    dates = {"start": "2024-03-01T00:00:01", "end": "2024-03-06"}
    times = pd.Timestamp("2024-03-01 04:00") + pd.to_timedelta(captures.occasion, "D")
    records = {"deployment": captures.detectors[captures.trap], "species": species}
    return cg.Survey(
        pd.DataFrame({**names, "latitude": latitude, "longitude": longitude, **dates}),
        pd.DataFrame(
            {**records, "timestamp": times, "individual": captures.animals[captures.animal]}
        ),
    )


def files(folder, captures=None):
    capt, trap = secr.write_captures(captures or simulated(traps=TRAPS), folder)
    return {"captures": capt, "traps": trap, "species": "Lynx lynx"}


def test_a_survey_gives_the_same_fit_as_text_files(tmp_path):
    captures = simulated(traps=TRAPS)
    survey = as_survey(captures)
    (tmp_path / "survey").mkdir()
    survey.deployments.to_csv(tmp_path / "survey/deployments.csv", index=False)
    survey.detections.to_csv(tmp_path / "survey/detections.csv", index=False)
    inputs = [files(tmp_path, captures), {"survey": tmp_path / "survey"}]
    (first,), (second,) = (check_plugin("secr", each | QUICK) for each in inputs)
    rows = [surfaces.summary["estimates"][0] for surfaces in (first, second)]
    assert rows[0]["species"] == rows[1]["species"] == "Lynx lynx"
    assert rows[0]["Density per km²"] == pytest.approx(rows[1]["Density per km²"], rel=1e-3)
    assert abs(first.density - second.density).mean() < 0.01 * first.density.mean()


def test_command_fits_a_survey(tmp_path):
    survey = as_survey(simulated(traps=TRAPS))
    survey.deployments.to_csv(tmp_path / "deployments.csv", index=False)
    survey.detections.to_csv(tmp_path / "detections.csv", index=False)
    options = ["--detector", "proximity", "--buffer", 270, "--method", "ml"]
    process = conservai("secr", "fit", tmp_path, *options)
    assert process.returncode == 0, process.stderr
    assert f"{len(survey.detections)} detections, 36 detectors, 5 occasions" in process.stdout


def test_survey_effort_bursts_and_warnings():
    survey = as_survey(simulated(traps=TRAPS))
    plain, records = secr.from_survey(survey, detector="count"), survey.detections
    burst = records.assign(timestamp=records["timestamp"] + pd.Timedelta(seconds=20))
    late = records[:1].assign(timestamp=pd.Timestamp("2024-04-01"))
    more = pd.concat([records, burst, late, records[:2].assign(individual="Unknown")])
    with pytest.warns(DataWarning) as caught:
        captures = secr.from_survey(
            replace(survey, detections=more), detector="count", occasion_days=2
        )
    messages = " ".join(str(warning.message) for warning in caught)
    assert "1 record(s) fall when their detector was idle" in messages
    assert "name no individual" in messages
    assert len(captures.animal) == len(plain.animal)
    np.testing.assert_allclose(captures.effort[0], [1, 1, 0.5], atol=1e-4)
    with pytest.raises(InputError, match="Choose a species from: Lynx lynx"):
        secr.from_survey(survey, "Puma")
    assert secr.from_survey(survey, "Lynx lynx carpathicus").name == "Lynx lynx"
    with pytest.raises(InputError, match="names an individual"):
        secr.from_survey(replace(survey, detections=records.assign(individual=None)))


def test_a_species_without_recaptures_can_be_left_out(tmp_path):
    survey = as_survey(simulated(traps=TRAPS))
    records = pd.concat([survey.detections, survey.detections[:1].assign(species="Ursus arctos")])
    survey.deployments.to_csv(tmp_path / "deployments.csv", index=False)
    records.to_csv(tmp_path / "detections.csv", index=False)
    with pytest.raises(InputError, match=r"Ursus arctos: there are no recaptures.*`species`"):
        SecrPlugin().check(SecrOptions(survey=tmp_path, **QUICK))
    assert SecrPlugin().check(SecrOptions(survey=tmp_path, species="lynx lynx", **QUICK))


def test_check_reads_the_mask_and_the_species_of_a_survey(tmp_path):
    survey = as_survey(simulated(traps=TRAPS))
    survey.deployments.to_csv(tmp_path / "deployments.csv", index=False)
    survey.detections.to_csv(tmp_path / "detections.csv", index=False)
    (mask := tmp_path / "mask.tif").write_text("not a raster")
    for key, value, words in ("mask", mask, "as a raster"), ("species", "Puma", "Puma has no"):
        with pytest.raises(InputError, match=words):
            SecrPlugin().check(SecrOptions(survey=tmp_path, buffer=270, **{key: value}))


def test_an_unconverged_fit_is_flagged_in_warnings_notes_and_table(tmp_path):
    with pytest.warns(DataWarning, match="has not converged"):
        (surfaces,) = check_plugin(
            "secr", files(tmp_path) | QUICK | {"method": "nuts", "draws": 40}
        )
    assert surfaces.summary["estimates"][0]["Converged"] == "NO"
    assert any("Lynx lynx: The fit has not converged" in note for note in surfaces.summary["notes"])


def test_a_period_takes_its_own_session(tmp_path):
    options = files(tmp_path) | QUICK
    rows = options["captures"].read_text().splitlines()[1:]
    fewer = [row for row in rows if int(row.split()[1]) <= 20]
    options["captures"].write_text(
        "\n".join([f"202{r}" for r in rows] + [f"2024{r[1:]}" for r in fewer])
    )
    (surfaces,) = check_plugin("secr", options)
    assert surfaces.summary["estimates"][0]["Detections"] == len(fewer)
    options["sessions"] = {"dry": 2021}
    (surfaces,) = check_plugin("secr", options, period=Period("dry", date.min, date.max))
    assert surfaces.summary["estimates"][0]["Detections"] == len(rows)
    with pytest.raises(AssertionError, match='dates = "all"'):
        check_plugin("secr", options)


def test_bad_options_say_what_to_do(tmp_path):
    given = files(tmp_path, simulated())
    for options, words in [
        (given, "`buffer`"),
        ({"buffer": 100}, "`captures` with `traps`"),
        (given | QUICK | {"priors": {"sigma": [1, 2]}}, "priors.sigma"),
    ]:
        with pytest.raises(ValueError, match=words):
            SecrOptions.model_validate(options)
    with pytest.raises(AssertionError, match="outside the study's area"):
        check_plugin("secr", given | QUICK)


def test_listing_the_plugin_imports_nothing_heavy():
    code = (
        "import sys; from conservai_secr.plugin import SecrPlugin; SecrPlugin().commands();"
        "print({'numpy', 'numba', 'pymc', 'arviz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_two_species_on_the_demo_imagery_give_b_along_a_planted_gradient(tmp_path):
    """One species is even. The other grows from rare in the west to as common in the east."""
    study = write_demo(tmp_path)
    traps = [(x, y) for x in range(500_600, 504_700, 400) for y in range(5_060_600, 5_063_500, 400)]
    densities = {"even": 14, "eastern": lambda x, y: 14 * np.exp(np.minimum(x - 504_500, 0) / 1100)}
    for seed, (name, density) in enumerate(densities.items()):
        truth = {"density_km2": density, "sigma_m": 260 - 30 * seed, "seed": seed}
        secr.write_captures(simulated(traps=traps, **truth), tmp_path / name)
    text = study.read_text().replace("resolution = 10", "resolution = 40")
    study.write_text(
        text[: text.index("[[biodiversity.sources]]")]
        + """
        [[biodiversity.sources]]
        plugin = "secr"
        captures = {"Evenus evenus" = "even/capt.txt", "Orientalis rarus" = "eastern/capt.txt"}
        traps = "even/trap.txt"
        buffer = 1000
        spacing = 130
        covariates = "ndvi"
        method = "laplace"
        draws = 800
        dates = "all"
        """
    )
    with pytest.warns(DataWarning, match="ndvi has no data in"):
        cg.run(study, out=tmp_path / "out")
    b = read(tmp_path / "out/layers/2025/biodiversity.tif")
    assert np.isfinite(b[np.isfinite(read(tmp_path / "out/layers/2025/ndvi.tif"))]).mean() > 0.99
    eastern = densities["eastern"](np.linspace(500_500, 504_700, b.shape[1]), None)
    planted = np.broadcast_to(entropy([eastern, np.full_like(eastern, 14)]), b.shape)
    west, middle, east = (np.nanmean(part) for part in np.array_split(b, 3, axis=1))
    assert west < middle < east
    assert np.nanmean((b - planted) ** 2) < planted.var(), "no better than any flat map"
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert all(
        words in report for words in ("Orientalis rarus", "Density per km²", "Effect of ndvi")
    )
