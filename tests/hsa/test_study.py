import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from conservai_hsa.plugin import HsaPlugin
from conservai_hsa.surveys import check_source, predicted_surveys

import conservai_geo as cg
from conservai_geo.errors import collect_notes
from conservai_geo.plugin.testing import check_plugin
from conservai_geo.surveys import trap_nights
from tests.hsa.synthetic import IMPALA, LION, OWL, ZEBRA, call, record
from tests.studies import assert_recomputable, cover_study, read, utm_grid

EFFORT = {"start": "2024-03-01", "end": "2024-04-10"}
SHAPE = (40, 60)


def position(column, row):
    point = utm_grid(SHAPE)[row, column].extent.centroid.to_crs(4326).points[0]
    return {"longitude": round(point[0], 5), "latitude": round(point[1], 5)}


def observations(folder, rows):
    """Write (modality, species, columns) as unlabelled rows, at one station unless told."""
    random = np.random.default_rng(2)
    usual = {"station": "Pan", "timestamp": "2024-03-05 06:00", **position(5, 5), **EFFORT}
    table = [
        usual
        | (record(folder, modality, species, random) if species else {"modality": modality})
        | own
        for modality, species, own in rows
    ]
    pd.DataFrame(table).drop(columns="label").to_csv(folder / "field.csv", index=False)
    return folder / "field.csv"


def surveys(model, table, min_confidence=0.5, exclude=()):
    return {s.sensor: s for s in predicted_surveys(model, [table], min_confidence, exclude)}


def test_each_sensor_gives_a_survey_and_tracks_give_none(tmp_path, simulated):
    table = observations(
        tmp_path,
        [
            ("visual", LION, {}),
            ("visual", "empty", dict.fromkeys(["latitude", "longitude", "start", "end"])),
            ("visual", None, {"station": "Quiet", "timestamp": None, **position(30, 30)}),
            ("acoustic", OWL, {}),
            ("genomic", ZEBRA, {"timestamp": None}),
            ("trajectory", LION, {"station": "Collar"}),
        ],
    )
    with pytest.warns(cg.DataWarning, match="empty"):
        made = check_plugin(
            "hsa", {"model": simulated, "observations": table, "min_confidence": 0.5}
        )
    seen = {survey.sensor: list(survey.detections["species"]) for survey in made}
    assert seen == {"camera": [LION], "acoustic": [OWL], "edna": [ZEBRA]}
    assert [list(survey.deployments["station"]) for survey in made] == [
        ["Pan", "Quiet"],
        ["Pan"],
        ["Pan"],
    ]
    assert list(trap_nights(made[0])) == [40, 40]


def test_a_long_recordings_windows_are_records_at_their_own_times(tmp_path, simulated):
    random = np.random.default_rng(1)
    soundfile.write(tmp_path / "a.wav", np.r_[call(OWL, random), call(LION, random)], 16_000)
    table = observations(tmp_path, [("acoustic", OWL, {"input": "a.wav"})])
    detections = surveys(simulated, table)["acoustic"].detections
    assert list(detections["species"]) == [OWL, LION]
    assert list(detections["timestamp"].dt.strftime("%X")) == ["06:00:00", "06:00:05"]


def test_unsure_and_excluded_predictions_are_dropped(tmp_path, simulated):
    table = observations(tmp_path, [("genomic", name, {}) for name in (LION, OWL)])
    assert list(surveys(simulated, table, exclude=["panthera"])["edna"].detections["species"]) == [
        OWL
    ]
    with pytest.warns(cg.DataWarning), pytest.raises(cg.InputError, match="min_confidence = 1"):
        surveys(simulated, table, min_confidence=1)


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-03-04"), ("mdy", "2024-04-03")])
def test_date_order_is_a_key_and_what_was_used_is_said(tmp_path, simulated, order, day):
    dates = {"timestamp": "04/03/2024", "start": None, "end": None}
    table = observations(tmp_path, [("genomic", LION, dates), ("trajectory", LION, dates)])
    keys = {"model": simulated, "observations": table, "min_confidence": 0.5}
    with pytest.raises(cg.InputError, match="date_order"):
        HsaPlugin().check(HsaPlugin.options(**keys))
    with collect_notes() as notes:
        (survey,) = check_plugin("hsa", keys | {"date_order": order})
    assert survey.detections["timestamp"].item() == pd.Timestamp(day)
    assert "field.csv: its tracks (1) make no stations, and are not used." in notes
    assert "genomic: 1 of 1 predictions reach min_confidence = 0.5" in " ".join(notes)


def test_a_mistyped_sequence_is_left_out_of_the_survey(tmp_path, simulated):
    mistyped = ("genomic", OWL, {"input": "ACGT" * 200 + "X"})
    table = observations(tmp_path, [("genomic", LION, {}), mistyped])
    with pytest.warns(cg.DataWarning, match="row 3.*neither a file nor a sequence"):
        assert list(surveys(simulated, table)["edna"].detections["species"]) == [LION]


def test_missing_effort_is_inferred_with_a_warning(tmp_path, simulated):
    bare = {"start": None, "end": None, "station": None}
    days = [{**bare, "timestamp": f"2024-03-{day} 10:00"} for day in (11, 18)]
    table = observations(tmp_path, [("visual", LION, day) for day in days])
    with pytest.warns(cg.DataWarning, match="understates"):
        assert list(trap_nights(surveys(simulated, table)["camera"])) == [7]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([("trajectory", LION, {})], "only tracks"),
        ([("genomic", LION, {"latitude": None})], "row 2: a survey needs a latitude"),
        ([("genomic", LION, {"latitude": None, "station": None})], "row 2: a survey needs a lat"),
        ([("genomic", LION, {"latitude": 5_062_000})], "row 2: the position is not in WGS 84"),
        ([("genomic", LION, {"end": "2023-01-01"})], "row 2: the end is before"),
        (
            [("genomic", LION, {})] * 2 + [("genomic", LION, position(50, 5))],
            "row 4: its station's",
        ),
        ([("visual", LION, {"timestamp": None})], "needs a timestamp"),
    ],
)
def test_observations_that_make_no_survey_are_refused(tmp_path, simulated, rows, words):
    with pytest.raises(cg.InputError, match=words):
        check_source(simulated, [observations(tmp_path, rows)])


def camera_survey(folder, places):
    """Cameras that see three species in the north, and one in the south."""
    folder.mkdir()
    stations = [{"deployment": f"c{n}", **position(*at), **EFFORT} for n, at in enumerate(places)]
    records = [
        {"deployment": f"c{n}", "species": species, "timestamp": f"2024-03-{day:02} 1{hour}:00"}
        for n, (_, row) in enumerate(places)
        for day in range(2, 8)
        for hour, species in enumerate([LION, IMPALA, ZEBRA] if row < 20 else [LION] * 3)
    ]
    pd.DataFrame(stations).to_csv(folder / "deployments.csv", index=False)
    pd.DataFrame(records).to_csv(folder / "detections.csv", index=False)
    return folder


def test_a_study_takes_b_from_this_plugin_and_a_camera_survey(tmp_path, simulated):
    places = [(column, row) for column in (5, 20, 40, 55) for row in (5, 15, 25, 35)]
    # The water holds three species in the east, and one in the west.
    samples = [
        ("genomic", name, {"station": f"w{n}", "timestamp": f"2024-03-{day:02}", **position(*at)})
        for n, at in enumerate(places)
        for day in range(2, 8)
        for name in ([LION, OWL, ZEBRA] if at[0] > 30 else [LION])
    ]
    table = observations(tmp_path, [*samples, ("visual", ZEBRA, position(30, 20))])
    sources = [
        {"plugin": "survey", "path": camera_survey(tmp_path / "cameras", places)},
        {"plugin": "hsa", "model": simulated, "observations": table, "min_confidence": 0.5},
    ]
    sections = cover_study(tmp_path, np.full(SHAPE, 60), biodiversity={"sources": sources})
    cg.run(cg.Study(**sections), out=tmp_path / "out")

    assert_recomputable(tmp_path / "out")
    b = read(tmp_path / "out" / "layers" / "2024" / "biodiversity.tif")
    north_east, north_west, south_east, south_west = b[5, 55], b[5, 5], b[35, 55], b[35, 5]
    assert north_east > max(north_west, south_east) + 0.2
    assert min(north_west, south_east) > south_west + 0.2
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert [source["plugin"] for source in manifest["plugins"]] == ["survey", "hsa"]
