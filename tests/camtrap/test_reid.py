import shutil

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
import torch
from conservai_camtrap.reid.matching import match
from conservai_camtrap.reid.network import MARGIN, fit_embedder, triplet_loss

from conservai_geo import DataWarning, InputError
from tests.camtrap.scenes import coat, deployments, save, scene, station
from tests.camtrap.test_results import write_boxes
from tests.support import shared


def test_triplet_loss_is_the_formula_on_the_hardest_pairs():
    points, identities = torch.tensor([[0.0], [1], [1.5], [5]]), torch.tensor([0, 0, 1, 1])
    expected = [max(0, p - n + MARGIN) for p, n in [(1, 1.5), (1, 0.5), (3.5, 0.5), (3.5, 4)]]
    assert triplet_loss(points, identities).item() == pytest.approx(np.mean(expected))


def test_training_carries_over_to_new_animals_and_lowers_the_loss():
    # Synthetic features, in which a few directions of pose drown each animal's own pattern.
    random, animals = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    features = random.normal(size=(40, 160))[animals] + random.normal(size=(240, 160))
    features = np.float32(
        features + 3 * random.normal(size=(240, 6)) @ random.normal(size=(6, 160))
    )

    def top_1(points):
        distances = torch.cdist(*[torch.from_numpy(points)] * 2).fill_diagonal_(np.inf)
        return (animals[120:][distances.argmin(1)] == animals[120:]).mean()

    start, trained = (fit_embedder(features[:120], animals[:120], 0, steps) for steps in (0, 100))
    assert trained.embed(features).shape == (240, 128)
    assert top_1(trained.embed(features[120:])) > top_1(features[120:]) + 0.3
    seen = torch.from_numpy(features[:120]), torch.from_numpy(animals[:120])
    assert triplet_loss(trained(seen[0]), seen[1]) < triplet_loss(start(seen[0]), seen[1])


def test_stranger_is_new_and_is_known_when_it_returns():
    angles = np.radians([0, 90, 5, 180, 185, 270])
    embeddings = np.float32([np.cos(angles), np.sin(angles)]).T
    found = list(match(embeddings, ["Ada", "New-001"], np.arange(2, 6)[:, None], threshold=0.3))
    assert [(one.individual, one.new) for one in found] == [
        ("Ada", False), ("new-002", True), ("new-002", False), ("new-003", True),
    ]  # fmt: skip
    assert found[0].candidates[0].distance == pytest.approx(2 * np.sin(np.radians(2.5)), abs=1e-4)


@pytest.mark.filterwarnings("ignore:No EXIF time")
def test_commands_match_real_zebras_left_out_of_training(tmp_path, command):
    folder = shared("data/wildlife/zebra_reid")
    photos = pd.read_csv(folder / "labels.csv")
    photos["file"] = [folder / file for file in photos["file"]]
    number = pd.factorize(photos["identity"])[0]
    photos[number < 10].groupby("identity").head(5).to_csv(tmp_path / "train.csv")
    held = photos[number >= 24]
    held[held["split"] == "gallery"].to_csv(tmp_path / "gallery.csv")
    (tmp_path / "new").mkdir()
    for file in held["file"][held["split"] == "query"]:
        shutil.copy(file, tmp_path / "new")
    trained = command("train-reid", tmp_path / "train.csv", "--out", tmp_path / "model")
    assert "New animals called new" in trained.stdout, trained.stderr
    options = ("--model", tmp_path / "model", "--gallery", tmp_path / "gallery.csv")
    assert (
        command("identify", tmp_path / "new", *options, "--out", tmp_path / "out").returncode == 0
    )
    table = pd.read_csv(tmp_path / "out/matches.csv")
    assert (table["nearest"] == table["file"].str.split("_").str[0]).mean() >= 0.75


def test_review_sheet_is_offline_and_keeps_names_as_text(reid_model, tmp_path):
    station(tmp_path / "images/<b>A", [coat(20), coat(21), coat(20, 1)])
    (tmp_path / "images/<b>A/002x.jpg").write_bytes(b"")
    with pytest.warns(DataWarning):
        table = camtrap.identify(tmp_path / "images", tmp_path / "out", model=reid_model)
    assert list(table["individual"].fillna("")) == ["new-001", "new-002", "new-001", ""]
    assert list(table["status"][2:]) == ["matched", "the file is empty"]
    page = (tmp_path / "out/review.html").read_text()
    assert page.count("<section>") == 3
    assert "&lt;b&gt;A/000.jpg" in page
    assert page.count("src=") == page.count('src="data:image/jpeg')


@pytest.mark.filterwarnings("ignore:No EXIF time")
def test_gallery_is_cropped_by_the_same_results_as_the_new_images(reid_model, tmp_path):
    for name, left in {"known/ada.jpg": 0, "images/new.jpg": 128}.items():
        frame = scene("empty").resize((192, 64))
        frame.paste(coat(20), (left, 0))
        save(tmp_path / name, frame)
    (gallery := tmp_path / "gallery.csv").write_text("file,identity\nknown/ada.jpg,Ada\n")
    boxes = {"images/new.jpg": [("1", 0.9, [2 / 3, 0, 1 / 3, 1])]}

    def distance():
        results = write_boxes(tmp_path / "boxes.json", boxes)
        options = {"model": reid_model, "gallery": gallery, "results": results}
        out = tmp_path / f"out{len(boxes)}"
        return camtrap.identify(tmp_path / "images", out, **options)["distance"][0]

    with pytest.warns(DataWarning, match="taken to be crops"):
        uncropped = distance()
    boxes["known/ada.jpg"] = [("1", 0.9, [0, 0, 1 / 3, 1])]
    assert distance() < uncropped / 2


def test_only_the_chosen_species_is_matched(reid_model, tmp_path):
    station(tmp_path / "images", [coat(20), coat(21)])
    (tmp_path / "p.csv").write_text(
        "file,label,taxon\n000.jpg,elk,\n001.jpg,tiger,Panthera tigris\n001.jpg,elk,\n"
    )
    options = {"model": reid_model, "predictions": tmp_path / "p.csv"}
    table = camtrap.identify(tmp_path / "images", tmp_path, species="panthera tigris", **options)
    assert list(table["file"]) == ["001.jpg"]
    with pytest.raises(InputError, match="It has: elk, tiger"):
        camtrap.identify(tmp_path / "images", tmp_path, species="lion", **options)


def test_histories_follow_the_reviewed_sheet(tmp_path):
    (tmp_path / "matches.csv").write_text(
        "file;station;timestamp;sequence;individual\n"
        "1;A;25/03/2024 06:00;1;Ada\n2;A;25/03/2024 06:00;1;Ada\n"
        "3;B;26/03/2024 06:00;2;ada\n4;B;27/03/2024 06:00;3;\n5;B;;4;Bo\n"
    )
    options = {"deployments": deployments(tmp_path / "d.csv", "ABC"), "species": "Panthera tigris"}
    with pytest.warns(DataWarning, match="rows 6"):
        survey = camtrap.capture_histories(tmp_path / "matches.csv", tmp_path / "out", **options)
    assert list(survey.detections["individual"]) == ["Ada", "Ada"]
    assert len(pd.read_csv(tmp_path / "out/deployments.csv")) == 3
