"""Real surveys, against the tables that R's camtrapR, vegan, iNEXT, overlap and activity gave."""

import io

import numpy as np
import pandas as pd
import pytest

from conservai_geo.biodiversity import station_table
from conservai_geo.errors import InputError
from conservai_geo.surveys import Activity, activity, event_counts, write_camtrap_dp
from tests.support import conservai, shared
from tests.surveys.support import counts, flagged, nights, read, reasons

FILTERS = {
    "gran-sabana": {},
    "algar": {"taxon_class": "Mammalia"},
    "cristales": {"taxon_class": "Mammalia", "exclude": ["Bos", "Sus", "Canis familiaris"]},
}


def data(name):
    return shared(f"data/camera-traps/{name}")


def reference(name):
    return pd.read_csv(data(name), index_col=0).sort_index()


@pytest.mark.parametrize("name", FILTERS)
def test_station_and_species_tables_match_the_reference(name):
    survey = read(data(name), **FILTERS[name])
    table = station_table(survey).set_index("station")
    other_rule = station_table(survey, since="event").set_index("station")
    table["events_last_record"] = table["events"]
    table["events_last_independent"] = other_rule["events"]
    table["shannon_last_independent"] = other_rule["shannon"]
    expected = reference(f"{name}/reference_stations.csv")
    assert list(table.index) == list(expected.index)
    np.testing.assert_allclose(table[expected.columns], expected, rtol=0, atol=1e-6)
    by_species = reference(f"{name}/reference_events_by_species.csv")
    assert event_counts(survey).to_dict() == by_species.to_dict()


def test_field_sheets_give_the_tidy_result_through_a_mapping():
    mapping = [
        "station=ID original",
        "deployments.deployment=bloque+period+camera",
        "detections.deployment=bloque+periodo+camara",
        "start=fecha act+hora act,end=fecha desact real+hora desact real",
        "timestamp=dia+mes+ano+hora.ini",
    ]
    flags = [part for pair in mapping for part in ("--columns", pair)]
    recorded = conservai("survey", data("gran-sabana/as-recorded"), *flags)
    assert recorded.stdout == conservai("survey", data("gran-sabana")).stdout
    assert pd.read_csv(io.StringIO(recorded.stdout))["events"].sum() == 863
    assert "eventos.csv, row 786" in recorded.stderr
    assert "20/55/2018" in recorded.stderr


def test_flat_tables_give_the_authors_counts():
    survey = read(data("algar/flat-2018-2019"))
    expected = reference("algar/flat-2018-2019/authors_30min_total_observations.csv")
    assert event_counts(survey).to_dict() == expected.drop(columns="Effort").to_dict()
    assert sum(nights(survey).values()) == 7013


def test_algars_known_errors_draw_warnings():
    survey = read(data("algar"))
    told = {doubt.kind: doubt.reason for doubt in survey.doubts}
    assert "ALG069" in told["mistyped position"]
    assert "ALG036_2019-04-04" in told["long deployment"]
    assert "ALG029_2019-04-02" in told["outside deployment"]
    assert "ALG027_2019-04-03" in told["no end"]
    assert len(flagged(survey, "outside deployment")) == 31
    assert len(flagged(survey, "people")) == 105
    left_out = sum(len(doubt.rows) for doubt in survey.doubts if doubt.left_out)
    assert left_out + len(survey.detections) == 15_290
    assert station_table(survey)["longitude"].min() > -113


def test_camtrap_dp_counts_one_level_in_local_time():
    survey = read(data("camtrap-dp-mica"))
    assert len(survey.detections) == 29 - 4  # less Ardea and Aves
    assert str(survey.detections["timestamp"][0]) == "2020-05-30 04:57:37"
    assert (survey.deployments["coordinate_uncertainty"] == 187).all()


def test_camtrapr_sample_is_placed_by_its_crs():
    survey = read(data("camtrapr-sample"), crs="EPSG:32650")
    assert nights(survey) == {"StationA": 42, "StationB": 43, "StationC": 38}
    assert len(survey.detections) == 39
    assert "recordTableIndividualSample.csv" in reasons(survey)
    # 26 km east of the zone's meridian, 117°, and 604 km north of the equator.
    position = survey.deployments.loc[0, ["longitude", "latitude"]].tolist()
    assert position == pytest.approx([117 + 26 / 110.8, 604 / 110.54], abs=1e-3)
    marked = read(data("camtrapr-sample"), columns={"detections": {"file": "*Individual*"}})
    assert marked.detections["individual"].notna().sum() == 21


def test_dates_alone_refuse_activity():
    with pytest.raises(InputError, match="every time is midnight"):
        activity(read(data("cristales")), "Cuniculus paca")


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
@pytest.mark.parametrize("name", [*FILTERS, "camtrap-dp-mica"])
def test_export_reads_back_the_same_under_the_standards_headers(name, tmp_path):
    survey = read(data(name))
    again = read(write_camtrap_dp(survey, tmp_path / "out"))
    assert (nights(again), counts(again)) == (nights(survey), counts(survey))
    assert again.detections["timestamp"].equals(survey.detections["timestamp"])
    for table in ("deployments.csv", "media.csv", "observations.csv"):
        standard = pd.read_csv(data(f"camtrap-dp-mica/{table}"), nrows=0)
        assert list(pd.read_csv(tmp_path / "out" / table, nrows=0)) == list(standard)


def test_overlap_matches_the_reference():
    records = pd.read_csv(data("activity/kerinci.csv"))
    for row in pd.read_csv(data("activity/reference_overlap.csv")).itertuples():
        zone = records if row.zone == "all" else records[records["Zone"] == int(row.zone)]
        a, b = (
            Activity(24 * zone["Time"][zone["Sps"] == s]) for s in (row.species_a, row.species_b)
        )
        found = [a.overlap(b, estimator=estimator) for estimator in ("Dhat1", "Dhat4", "Dhat5")]
        # Times are kept to the second.
        assert found == pytest.approx([row.Dhat1, row.Dhat4, row.Dhat5], abs=2e-5)


def test_activity_level_matches_the_reference():
    records = pd.read_csv(data("activity/bci_times.csv"))
    for row in pd.read_csv(data("activity/reference_activity_level.csv")).itertuples():
        curve = Activity(24 * records["time"][records["species"] == row.species])
        assert curve.concentration == pytest.approx(row.kappa, rel=1e-5)
        assert curve.level == pytest.approx(row.activity_level, abs=1e-6)
