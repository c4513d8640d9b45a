from datetime import timedelta
from importlib.util import find_spec

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
from conservai_camtrap.deployments import place

import conservai_geo as cg
from conservai_geo.plugin.testing import check_plugin
from tests.camtrap.scenes import START, coat, deployments, save, station
from tests.studies import read, write_raster
from tests.support import require

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
STATIONS = "ABCDEFGHI"


def run_study(folder, source):
    write_raster(
        folder / "cover.tif", np.random.default_rng(0).uniform(40, 90, (70, 100)).astype("f4")
    )
    (folder / "study.toml").write_text(
        '[area]\nlike = "cover.tif"\n[periods]\n2024 = ["2024-01-01", "2024-12-31"]\n'
        '[features.cover]\npath = "cover.tif"\nrange = [0, 100]\n'
        f"[weights]\ncover = 1\nbiodiversity = 1\n[[biodiversity.sources]]\n{source}"
    )
    cg.run(folder / "study.toml", folder / "result")
    return read(folder / "result/layers/2024/biodiversity.tif")


def test_plugin_keeps_the_contract_and_leaves_out_stations_with_no_image(model, tmp_path):
    station(tmp_path / "images/A", ["puma", "lynx", "empty"])
    station(tmp_path / "images/B", ["empty"])
    table = deployments(tmp_path / "d.csv", "ABC")
    options = {
        "images": tmp_path / "images",
        "deployments": table,
        "model": model,
        "exclude": "lynx",
    }
    with pytest.warns(cg.DataWarning, match="no usable image are left out: C"):
        (survey,) = check_plugin("camtrap", options)
    assert list(survey.deployments["station"]) == ["A", "B"]
    assert list(survey.detections["species"]) == ["Puma concolor"]


def test_frames_go_to_the_deployment_that_was_running(tmp_path):
    (tmp_path / "d.csv").write_text(
        "deployment,station,latitude,longitude,start,end\n"
        "spring,A,45,15,2024-03-01,2024-03-31\nsummer,A,45,15,2024-04-01,2024-06-30\n"
    )
    times = pd.to_datetime(
        ["2024-03-31 23:00", "2024-04-01 01:00", "2025-01-01 00:00", "2024-03-05 00:00"]
    )
    frames = pd.DataFrame({"file": list("wxyz"), "station": list("AAAB"), "timestamp": times})
    table = cg.surveys.read_deployments(tmp_path / "d.csv")
    with pytest.warns(cg.DataWarning) as caught:
        assert list(place(frames, table, tmp_path / "d.csv").of_frame) == [
            "spring",
            "summer",
            "summer",
        ]
    messages = " ".join(str(warning.message) for warning in caught)
    assert "lacks the stations B" in messages
    assert "outside the dates in d.csv: y." in messages


def test_study_goes_from_image_folders_to_b(model, tmp_path):
    for number, name in enumerate(STATIONS):
        second = "lynx" if number % 3 == 0 else "cattle"
        station(tmp_path / "images" / name, ["puma", second] * 15)
    deployments(tmp_path / "stations.csv", STATIONS)
    keys = f'images = "images"\ndeployments = "stations.csv"\nmodel = "{model.as_posix()}"'
    b = run_study(tmp_path, f'plugin = "camtrap"\n{keys}')
    # Two wild species live in the west. Cattle do not make a second in the east.
    assert np.nanmean(b[:, 25:35]) > np.nanmean(b[:, 68:80]) + 0.2


def test_study_goes_from_images_through_identities_and_secr(reid_model, tmp_path):
    require(find_spec("pymc"), "the secr extra is absent")
    random, truth = np.random.default_rng(1), {}
    places = np.column_stack(np.divmod(np.arange(9), 3))
    for animal, centre in enumerate(random.uniform(-0.3, 2.3, (8, 2))):
        chance = 0.2 * np.exp(-np.square(places - centre).sum(1) / (2 * 0.6**2))
        for day, trap in np.argwhere(random.random((30, 9)) < chance).tolist():
            for frame in range(3):
                file = f"{STATIONS[trap]}/{day}-{animal}-{frame}.jpg"
                time = START + timedelta(days=day, hours=animal, seconds=frame)
                save(tmp_path / "images" / file, coat(20 + animal, 3 * day + frame), time)
                truth[file] = animal
    matches = camtrap.identify(tmp_path / "images", tmp_path / "matched", model=reid_model)
    pairs = set(zip(matches["individual"], matches["file"].map(truth), strict=True))
    assert len(pairs) == matches["individual"].nunique() == len(set(truth.values()))
    table = deployments(tmp_path / "stations.csv", STATIONS)
    camtrap.capture_histories(
        tmp_path / "matched/matches.csv",
        tmp_path / "tigers",
        deployments=table,
        species="Panthera tigris",
    )
    b = run_study(tmp_path, 'plugin = "secr"\nsurvey = "tigers"\nbuffer = 1500\nmethod = "ml"')
    # Eight animals were placed in 3 km², with none beyond.
    assert 1 < np.nanmean(b) < 4
