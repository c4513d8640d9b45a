"""What `check` passes, `run` does not refuse, and both say what they used."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import pytest

import conservai_geo as cg
from conservai_geo.errors import collect_notes, collect_warnings
from conservai_geo.pipeline import plugins as loading
from conservai_geo.pipeline.area import read_area
from conservai_geo.pipeline.steps.features.gaps import NO_CLEAR_PIXEL, Gaps
from conservai_geo.plugin import Period
from conservai_geo.plugin.survey import SurveyPlugin
from tests.studies import cover_study, write_raster

COVER = np.tile(np.linspace(0, 100, 40), (40, 1))
SPECIES = ["Vulpes vulpes", "Meles meles", "Martes martes"]


def survey(folder, year=2024, latitude=45.705, species=SPECIES):
    """A synthetic source of six stations, by default within `cover_study`'s area."""
    (path := folder / f"survey{year}").mkdir()
    names = [f"S{number}" for number in range(6)]
    place = {"latitude": latitude, "longitude": 15.002 + 0.002 * np.arange(6)}
    dates = {"start": f"{year}-03-01", "end": f"{year}-05-01"}
    pd.DataFrame({"deployment": names, **place, **dates}).to_csv(
        path / "deployments.csv", index=False
    )
    times = pd.date_range(f"{year}-03-02 21:30", periods=42)
    records = {
        "deployment": np.repeat(names, 7),
        "species": np.resize(species, 42),
        "timestamp": times,
    }
    pd.DataFrame(records).to_csv(path / "detections.csv", index=False)
    return {"plugin": "survey", "path": path}


def study_of(folder, listed, years=("2024",), **sections):
    covers = dict.fromkeys(years, COVER)
    return cg.Study(**cover_study(folder, covers, biodiversity={"sources": listed}, **sections))


def test_survey_that_misses_one_period_is_refused_unless_another_fills_it(tmp_path):
    late, years = survey(tmp_path), ("2020", "2024")
    with pytest.raises(cg.InputError, match="The period 2020 has no camera records"):
        cg.check(study_of(tmp_path, [late], years))
    assert cg.check(study_of(tmp_path, [survey(tmp_path, 2020), late], years)).shape == (40, 40)


@pytest.mark.parametrize(
    ("made", "sections", "words"),
    [
        ({"latitude": -45.705}, {}, "None of the camera stations in 2024 lies in the study area"),
        ({"species": SPECIES[:1]}, {}, "one species only"),
        ({}, {"learn": {"species": "Vulpes vulps"}}, "Did you mean 'Vulpes vulpes'"),
    ],
)
def test_survey_that_a_run_could_not_use_is_refused(tmp_path, made, sections, words):
    with pytest.raises(cg.InputError, match=words):
        cg.check(study_of(tmp_path, [survey(tmp_path, **made)], **sections))


def test_each_period_adds_to_the_estimate_however_small_the_grid(tmp_path):
    study = cover_study(tmp_path, COVER)
    study["features"]["cover"]["path"] = study["area"]["like"]
    study["periods"] = {"m": {"dates": ["2000-01-01", "2009-12-31"], "every": "month"}}
    assert 20 < cg.check(cg.Study(**study)).seconds < 180


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning", "error::RuntimeWarning")
def test_report_claims_no_effort_and_no_correction_that_it_lacks(tmp_path):
    source = survey(tmp_path)
    stations = source["path"] / "deployments.csv"
    pd.read_csv(stations).drop(columns=["start", "end"]).to_csv(stations, index=False)
    result = cg.run(study_of(tmp_path, [source | {"dates": "all"}]), tmp_path / "out")
    report = (result.folder / "report.html").read_text("utf-8")
    assert "The effort is not known at 6 stations" in report
    assert "It is not corrected for daily activity" in report


def test_survey_that_another_plugin_checks_need_not_be_what_it_returns(tmp_path, monkeypatch):
    class Densities(SurveyPlugin):
        """Would return densities, which one species is enough for."""

    _, origin = loading.find_plugin("survey")
    plugins = {"survey": SurveyPlugin, "densities": Densities}
    monkeypatch.setattr(loading, "find_plugin", lambda name, kind: (plugins[name](), origin))
    tigers = survey(tmp_path, 2020, species=["Panthera tigris"])
    tigers |= {"plugin": "densities", "dates": "all"}
    assert not cg.check(study_of(tmp_path, [tigers])).warnings
    with pytest.warns(cg.DataWarning, match="A run will stop, unless.*2020 has no camera records"):
        cg.check(study_of(tmp_path, [tigers, survey(tmp_path)], ("2020", "2024")))


def test_listed_class_255_with_resistance_9999_is_data(tmp_path):
    classes = write_raster(tmp_path / "classes.tif", np.where(COVER > 90, 255, 1).astype("u1"))
    (table := tmp_path / "costs.csv").write_text("class,resistance\n1,1\n255,9999\n")
    circuit = {"resistance": classes, "table": table, "radius": 150}
    assert not cg.check(cg.Study(**cover_study(tmp_path, COVER, connectivity=circuit))).warnings


def test_listed_class_is_no_fill_value_and_a_conductance_is_pointed_out(tmp_path):
    classes = write_raster(tmp_path / "classes.tif", np.where(COVER > 90, -9999, 1).astype("i2"))
    (table := tmp_path / "costs.csv").write_text("class,conductance\n1,1\n-9999,50\n")
    circuit = {"resistance": classes, "table": table, "radius": 150}
    with pytest.warns(cg.DataWarning):
        (only,) = cg.check(cg.Study(**cover_study(tmp_path, COVER, connectivity=circuit))).warnings
    assert "'conductance' is used as resistance" in only


def test_a_note_for_each_of_many_periods_stays_brief():
    with collect_notes() as notes:
        for year in range(2000, 2024):
            cg.note(f"Scenes of {year}: {year % 7} used.")
        cg.note("Another matter.")
    assert notes[3:] == ["Scenes of 2003: 1 used.", notes[4], "Another matter."]
    assert notes[4].startswith("Further notes")


def test_resistance_that_has_data_only_where_the_feature_lacks_it_is_refused(tmp_path):
    east = write_raster(tmp_path / "east.tif", np.where(COVER > 50, 1, np.nan))
    circuit = {"resistance": east, "radius": 150}
    study = cover_study(tmp_path, np.where(COVER > 50, np.nan, COVER), connectivity=circuit)
    with pytest.warns(cg.DataWarning), pytest.raises(cg.InputError, match=r"2024\.tif, east\.tif"):
        cg.check(cg.Study(**study))


def test_sites_that_lie_in_a_features_gap_do_not_count(tmp_path):
    sites = {"longitude": np.linspace(15.001, 15.014, 30), "latitude": 45.705, "score": range(30)}
    pd.DataFrame(sites).to_csv(tmp_path / "sites.csv", index=False)
    learn = {"sites": tmp_path / "sites.csv", "column": "score", "buffer": 0}
    study = cover_study(tmp_path, np.where(COVER > 25, np.nan, COVER), learn=learn)
    with pytest.warns(cg.DataWarning), pytest.raises(cg.InputError, match="10 places or more"):
        cg.check(cg.Study(**study))


def test_cloud_in_many_periods_is_one_warning_that_names_the_worst(tmp_path):
    area = read_area(cg.Study(**cover_study(tmp_path, COVER)).area)
    gaps = Gaps(area, NO_CLEAR_PIXEL)
    for month, empty in enumerate([40, 0, 800, 50, 60], 1):
        gaps.add(Period(f"m{month}", date(2024, month, 1), date(2024, month, 28)), empty, 1600)
    with pytest.warns(cg.DataWarning) as shown:
        gaps.report()
    (only,) = (str(warning.message) for warning in shown)
    assert (
        only.startswith("Period m3 ") and "worst of 4" in only and "50% of the study area" in only
    )


def test_warnings_still_show_after_a_library_has_left_them_off():
    with pytest.warns(cg.DataWarning) as shown:
        with collect_warnings():
            warnings.simplefilter("ignore")
            cg.warn("During the run.")
        cg.warn("After it.")
    assert [str(warning.message) for warning in shown] == ["During the run.", "After it."]
