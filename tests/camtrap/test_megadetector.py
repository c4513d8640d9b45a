"""MegaDetector's format as it is specified, and batches that its package fails."""

import json
import sys

import conservai_camtrap as camtrap
import pandas as pd
import pytest
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.networks.runtime import Batcher
from conservai_camtrap.plugin import CamtrapPlugin

from conservai_geo import DataWarning, InputError, read_survey
from conservai_geo.errors import collect_notes
from tests.camtrap.scenes import deployments, station

SPECIES = {"classification_categories": {"7": "Vulpes vulpes", "8": "Dama dama", "9": "blank"}}
FOX, DEER, BLANK = "7", "8", "9"


def box(conf=0.9, label=None, score=0.95, category="1"):
    found = {"category": category, "conf": conf, "bbox": [0.2, 0.3, 0.25, 0.25]}
    return found | ({"classifications": [[label, score]]} if label else {})


def run(results, out="out", **options):
    folder = next(parent for parent in results.parents if (parent / "images").exists())
    return camtrap.run(folder / "images", folder / out, results=results, **options)


def counted(table):
    return list(zip(table["file"].str[4], table["label"], table["count"].fillna(0), strict=True))


@pytest.mark.filterwarnings("ignore:camtrap-dp/datapackage.json")
def test_each_species_in_a_frame_is_an_observation(results, tmp_path):
    mixed = [box(0.7, DEER, 0.85), box(0.9, FOX), box(0.99, category="2"), box(0.8, DEER, 0.9)]
    file = results([box(0.9, DEER)], [*mixed, box(0.1, FOX)], [], **SPECIES)
    table = run(file, deployments=deployments(tmp_path / "d.csv", "A"), utc_offset=0)
    expected = [("0", "Dama dama", 1), ("1", "Vulpes vulpes", 1), ("1", "Dama dama", 2)]
    assert counted(table) == [*expected, ("2", "empty", 0)]
    assert list(table["confidence"][:3]) == [0.95, 0.95, 0.9]

    package = tmp_path / "out/camtrap-dp"
    media, seen = (pd.read_csv(package / f"{name}.csv") for name in ("media", "observations"))
    assert (list(media["mediaID"]), list(seen["mediaID"])) == ([1, 2, 3], [1, 2, 2, 3])
    assert seen["observationID"].is_unique
    assert list(seen["count"][:3]) == [1, 1, 2]
    pd.testing.assert_frame_equal(run(tmp_path / "out/megadetector.json", "again"), table)

    (tmp_path / "true.csv").write_text("file,label\nA/001.jpg,Vulpes vulpes\n")
    assert camtrap.evaluate(tmp_path / "out", tmp_path / "true.csv").accuracy == 1


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_second_species_reaches_a_survey_and_check_sees_it(results, tmp_path):
    file = results([box(0.9, FOX), box(0.8, DEER), box(0.7, DEER)], **SPECIES)
    table = deployments(tmp_path / "d.csv", "A")

    def check(**keys):
        inputs = {"images": tmp_path / "images", "deployments": table, "results": file}
        return CamtrapPlugin().check(CamtrapPlugin.options(**inputs, **keys))

    run(file, deployments=table, utc_offset=0)
    for survey in (check(), read_survey(tmp_path / "out/camtrap-dp")):
        records = survey.detections.set_index("species")["count"].to_dict()
        assert records == {"Vulpes vulpes": 1, "Dama dama": 2}
    assert list(check(exclude="dama").detections["species"]) == ["Vulpes vulpes"]
    with pytest.raises(InputError, match="none of the images' stations"):
        check(station_level=0)
    results([box()])
    with pytest.raises(InputError, match=r"md\.json has none"):
        check()


def test_box_that_is_unlabelled_unsure_or_blank_is_not_counted_as_the_species(results):
    frames = [
        [box(0.9, FOX), box(0.8), box(0.7, DEER, 0.4), box(0.6, BLANK)],
        [box(0.9, BLANK)],
        [box(0.9), box(0.05, FOX)],
    ]
    assert counted(run(results(*frames, **SPECIES))) == [
        ("0", "Vulpes vulpes", 1),
        ("0", "animal", 1),
        ("0", "unknown", 0),
        ("1", "empty", 0),
        ("2", "animal", 1),
    ]


def test_one_label_for_several_animals_draws_a_warning(results, model):
    file = results([box(0.9, FOX), box(0.8, DEER)], **SPECIES)
    station(file.parent / "images/A", ["puma"])
    with collect_notes() as notes, pytest.warns(DataWarning, match=r"one label in A/000\.jpg"):
        assert counted(run(file, model=model)) == [("0", "puma", 2)]
    assert notes == ["md.json gives only the boxes. The model gives the labels."]


@pytest.mark.filterwarnings("error::conservai_geo.DataWarning")
def test_detectors_own_categories_are_species(results):
    names = {"1": "badger", "2": "otter", "3": "Human", "4": "animals"}
    boxes = [box(0.5, category="2"), box(0.4, category="2"), box(0.3), box(0.9, category="3")]
    frames = [boxes, [box(category="3")], [box(category="4")]]
    assert counted(run(results(*frames, detection_categories=names))) == [
        ("0", "otter", 2),
        ("0", "badger", 1),
        ("1", "person", 0),
        ("2", "animal", 1),
    ]


@pytest.mark.parametrize(
    "info",
    [
        {"detector_metadata": {"typical_detection_threshold": 0.8}},
        {"detector": "md_v4.1.0.pb"},
        {"detector": "megadetector_v4.1", "detector_metadata": None},
    ],
)
def test_files_own_threshold_holds_unless_one_is_given(results, tmp_path, info):
    file = results([box(0.6)], [box(0.85)], info=info)
    with collect_notes() as notes:
        assert list(run(file)["label"]) == ["empty", "animal"]
    assert notes == ["md.json: boxes count from its detector's threshold, 0.8."]
    assert list(run(tmp_path / "out/megadetector.json", "again")["label"]) == ["empty", "animal"]
    assert list(run(file, threshold=0.5)["label"]) == ["animal", "animal"]
    with pytest.warns(DataWarning, match=r"left out: A/000\.jpg"):
        assert len(read_annotations(file, tmp_path / "images")) == 1


def test_version_5_keeps_the_usual_threshold(results):
    assert run(results([box(0.25)], info={"detector": "md_v5a.0.0.pt"}))["label"][0] == "animal"


def test_empty_and_unlisted_categories_are_no_detection(results):
    frames = [[box(category="0")], [box(category="5"), box(category=5)], [box(category=1)]]
    file = results(*frames, detection_categories={"0": "Empty", "1": "animal"})
    with pytest.warns(DataWarning, match=r"category 5, so its boxes \(2\) count as no detection"):
        assert list(run(file)["label"]) == ["empty", "empty", "animal"]


@pytest.mark.parametrize("names", [{}, {FOX: None}, {FOX: ""}])
def test_classification_with_no_name_is_refused(results, names):
    with pytest.raises(InputError, match="image 1: classification_categories has no name for '7'"):
        run(results([box(0.9, FOX)], classification_categories=names))


def test_what_a_run_does_not_use_is_said(results, tmp_path):
    info = {"classifier_metadata": {"typical_classification_threshold": 0.6}}
    file = results([box(0.9, FOX)], [], info=info, **SPECIES)
    (tmp_path / "images/A/001.jpg").unlink()
    document = json.loads(file.read_text())
    file.write_text(json.dumps(document | {"images": document["images"] * 2}), "utf-16")
    with collect_notes() as notes, pytest.warns(DataWarning) as caught:
        run(file, crs=32633)
    assert "A label needs tau = 0.8. md.json suggests 0.6." in notes
    assert "1 of its 2 results are used" in notes[-1]
    assert "two results for A/000.jpg" in str(caught[0].message)
    assert "no effect without deployments" in str(caught[1].message)


class Package:
    """Has the signatures of MegaDetector's package, which catches errors and marks the images."""

    def __init__(self, room):
        self.room, self.batches = room, []

    def load_detector(self, model_file, detector_options=None):
        return self

    def generate_detections_one_batch(self, img_original, image_id=None, detection_threshold=1e-5):
        assert isinstance(img_original, list) and len(image_id) == len(img_original)
        self.batches.append(len(image_id))
        failed = {"detections": None, "failure": "inference failure"}
        found = {"detections": [box(0.25, category="2")]}
        return [failed if len(image_id) > self.room else found] * len(image_id)


def test_batch_that_the_package_fails_is_tried_again_smaller(tmp_path, monkeypatch):
    def label(package, out):
        monkeypatch.setitem(sys.modules, "megadetector.detection.run_detector", package)
        options = {"detector": "megadetector:MDV5A", "batch_size": 8}
        return camtrap.run(tmp_path / "A", tmp_path / out, **options)

    station(tmp_path / "A", ["empty"] * 14)
    assert list(label(package := Package(room=3), "out")["label"]) == ["person"] * 14
    assert package.batches == [8, 4] + [2] * 7
    with pytest.raises(InputError, match="the detector failed on it"):
        label(Package(room=0), "none")
    with pytest.raises(InputError, match=r"pip install megadetector, on Python 3\.13 .* hsa extra"):
        label(None, "absent")


def test_one_bad_image_fails_alone_and_leaves_the_batch_size():
    batcher = Batcher(4)
    found = batcher.map(lambda items: [None if 2 in items else n for n in items], range(8))
    assert (found, batcher.size) == ([0, 1, None, 3, 4, 5, 6, 7], 4)
