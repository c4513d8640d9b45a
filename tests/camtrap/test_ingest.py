from datetime import timedelta

import conservai_camtrap as camtrap
import pandas as pd
import pytest
from conservai_camtrap.labels import labelled_frames, read_labels
from conservai_camtrap.paths import match_files

from conservai_geo import DataWarning, InputError
from tests.camtrap.scenes import START, save, station
from tests.support import shared


def test_real_cameras_give_their_stations_and_times():
    folder = shared("data/wildlife/camtrapr_stations")
    expected = pd.read_csv(folder / "labels.csv").sort_values("file")
    frames = camtrap.ingest(folder)
    assert list(frames["file"]) == list(expected["file"])
    assert list(frames["station"]) == list(expected["station"])
    assert list(frames["timestamp"].dt.strftime("%Y:%m:%d %T")) == list(expected["exif_datetime"])


def test_sequences_break_at_a_pause_and_between_cameras(tmp_path):
    for name, second, model in [
        ("A/1", 0, "x"),
        ("A/2", 2, "x"),
        ("A/3", 60, "x"),
        ("A/4", 1, "y"),
        ("B/1", 1, "x"),
    ]:
        save(tmp_path / f"{name}.jpg", "empty", START + timedelta(seconds=second), Model=model)
    assert list(pd.factorize(camtrap.ingest(tmp_path)["sequence"])[0]) == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(("level", "name"), [(0, "survey"), (1, "2024"), (2, "Ridge"), (9, "DCIM")])
def test_station_level_picks_the_folder(tmp_path, level, name):
    save(tmp_path / "survey/2024/Ridge/DCIM/1.jpg", "empty", START)
    assert list(camtrap.ingest(tmp_path / "survey", station_level=level)["station"]) == [name]


def test_litter_is_skipped(tmp_path):
    save(tmp_path / "A/1.jpg", "empty", START)
    for name in ("._1.jpg", "Thumbs.db"):
        (tmp_path / "A" / name).write_bytes(b"x")
    assert list(camtrap.ingest(tmp_path)["file"]) == ["A/1.jpg"]


def test_unset_clock_and_date_of_editing_are_no_time(tmp_path):
    save(tmp_path / "1.jpg", "empty", "0000:00:00 00:00:00")
    save(tmp_path / "2.jpg", "empty", DateTime="2025:01:01 10:00:00")
    with pytest.warns(DataWarning, match=r"No EXIF time in 1\.jpg, 2\.jpg"):
        assert camtrap.ingest(tmp_path)["timestamp"].isna().all()


def test_clock_checks_shift_and_drift_and_the_deepest_folder_wins(tmp_path):
    for folder in ("A/first", "A/reset", "AB"):
        station(tmp_path / "images" / folder, ["empty"] * 3)
    (tmp_path / "clock.csv").write_text(
        "Folder;Camera time;True time\n"
        "a;2024-03-01 06:00;2024-03-01 07:00\n"
        "a;2024-03-03 06:00;2024-03-03 07:10\n"
        "A\\reset;2024-03-01 00:00;2024-03-02 00:00\n"
    )
    true = camtrap.ingest(tmp_path / "images", clock=tmp_path / "clock.csv")["timestamp"]
    shifts = (true - camtrap.ingest(tmp_path / "images")["timestamp"]) / pd.Timedelta(minutes=1)
    assert list(shifts) == [60, 65, 70, 1440, 1440, 1440, 0, 0, 0]


def test_clock_check_for_no_folder_is_refused(tmp_path):
    station(tmp_path / "A", ["empty"])
    (tmp_path / "c.csv").write_text("station,camera_time,true_time\nB,2024-03-01,2024-03-02\n")
    with pytest.raises(InputError, match="row 2: no image is in 'B'"):
        camtrap.ingest(tmp_path, clock=tmp_path / "c.csv")
    (tmp_path / "c.csv").write_text("station,camera_time,true_time\n")
    with pytest.raises(InputError, match="no clock check"):
        camtrap.ingest(tmp_path, clock=tmp_path / "c.csv")


def test_labels_get_one_spelling_and_conflicts_are_left_out(tmp_path):
    rows = "File name,Species\na\\1.jpg,Wild pig\n2.jpg,wild_pig\n3.jpg,Wild pig\n"
    rows += "4.jpg,elk\n4.jpg,fox\n"
    (tmp_path / "l.csv").write_text(rows)
    with pytest.warns(DataWarning, match="rows 5, 6"):
        table = read_labels(tmp_path / "l.csv")
    assert table.to_numpy().tolist() == [
        [file, "Wild pig"] for file in ("a/1.jpg", "2.jpg", "3.jpg")
    ]


def test_a_file_name_that_two_stations_share_is_never_guessed():
    assert match_files(["1.jpg"], ["A/1.jpg", "B/1.jpg"]) == [None]
    assert match_files(["A/1.jpg"], ["B/1.jpg"]) == [None]
    assert match_files(["Re\u0301/1.jpg"], ["/card/Ré/1.jpg"]) == [0]


def test_folders_named_for_labels_are_not_stations(tmp_path):
    folder = shared("data/wildlife/camtrapr_stations")
    pd.read_csv(folder / "labels.csv").drop(columns="station").to_csv(tmp_path / "l.csv")
    assert labelled_frames(tmp_path / "l.csv", folder)["station"].nunique() == 3
