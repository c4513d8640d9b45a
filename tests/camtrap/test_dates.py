"""Wherever an error advises date_order, following the advice works."""

import conservai_camtrap as camtrap
import pandas as pd
import pytest
from conservai_camtrap.plugin import CamtrapPlugin

from conservai_geo import InputError
from tests.camtrap.scenes import SMALL, coat, station
from tests.camtrap.test_megadetector import FOX, SPECIES, box
from tests.support import assert_refused

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
CLOCK = "folder,camera_time,true_time\nA,01/03/2024 06:00,02/03/2024 06:00\n"
STATIONS = "station,latitude,longitude,start,Last look\nA,45,15,01/03/2024,09/03/2024\n"


def write(path, text):
    path.write_text(text)
    return path


def follow_advice(command, *arguments):
    assert_refused(command(*arguments), "--date-order")
    process = command(*arguments, "--date-order", "dmy")
    assert process.returncode == 0, process.stderr


def test_run_and_a_study(results, tmp_path, command):
    inputs = {
        "results": results([box(0.9, FOX)], **SPECIES),
        "clock": write(tmp_path / "clock.csv", CLOCK),
        "deployments": write(tmp_path / "d.csv", STATIONS),
    }
    flags = [word for name, path in inputs.items() for word in (f"--{name}", path)]
    flags += ["--columns", "end=Last look", "--out", tmp_path / "out"]
    follow_advice(command, "run", tmp_path / "images", *flags)
    assert pd.read_csv(tmp_path / "out/predictions.csv")["timestamp"][0].startswith("2024-03-02")
    written = pd.read_csv(tmp_path / "out/camtrap-dp/deployments.csv")
    assert written["deploymentEnd"][0].startswith("2024-03-09")

    inputs |= {"images": tmp_path / "images", "columns": {"end": "Last look"}}
    with pytest.raises(InputError, match="date_order"):
        CamtrapPlugin().check(CamtrapPlugin.options(**inputs))
    survey = CamtrapPlugin().check(CamtrapPlugin.options(**inputs, date_order="dmy"))
    assert survey.detections["timestamp"].item() == pd.Timestamp("2024-03-02 06:00")


def test_histories(tmp_path, command):
    rows = "file,station,timestamp,individual\n1,A,04/03/2024 06:00,Ada\n"
    options = ["--deployments", write(tmp_path / "d.csv", STATIONS), "--columns", "end=Last look"]
    options += ["--species", "tiger", "--out", tmp_path / "out"]
    follow_advice(command, "histories", write(tmp_path / "m.csv", rows), *options)
    assert pd.read_csv(tmp_path / "out/detections.csv")["timestamp"][0].startswith("2024-03-04")


def test_training_identifying_and_evaluating(tmp_path, command):
    station(tmp_path / "images/A", [coat(n // 2, n) for n in range(8)])
    rows = [f"images/A/00{n}.jpg,{n // 2},{n // 4},0{n + 1}/03/2024 06:00\n" for n in range(8)]
    labels = write(tmp_path / "l.csv", "".join(["file,identity,label,timestamp\n", *rows]))
    small = ["--backbone", SMALL["backbone"], "--side", 32]
    follow_advice(command, "train", labels, *small, "--out", tmp_path / "species")
    follow_advice(command, "train-reid", labels, *small, "--out", tmp_path / "reid")
    options = ["--gallery", labels, "--clock", write(tmp_path / "clock.csv", CLOCK)]
    options += ["--model", tmp_path / "reid", "--out", tmp_path / "out"]
    follow_advice(command, "identify", tmp_path / "images", *options)
    # Scoring needs no times, so it does not ask how to read them.
    found = write(tmp_path / "p.csv", "file,best_label,best_confidence\nA/000.jpg,0,1\n")
    assert camtrap.evaluate(found, labels).accuracy == 1
