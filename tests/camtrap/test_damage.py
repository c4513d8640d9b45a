"""Each file that the plugin reads is accepted or refused, however it is damaged."""

import json
import shutil

import conservai_camtrap as camtrap
import pandas as pd
import pytest
from conservai_camtrap.classifier.model import Classifier
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.formats.megadetector import write_megadetector
from conservai_camtrap.formats.results import read_results
from conservai_camtrap.inference.observing import Observations
from conservai_camtrap.labels import labelled_frames
from conservai_camtrap.outputs import LEDGER, claim, staging
from conservai_camtrap.predictions import predict
from conservai_camtrap.taxonomy import Tree, place_labels

from conservai_geo.plugin.tools import read_image
from tests.camtrap.scenes import START, TAXONOMY, deployments, save, scene, station
from tests.fuzzing import assert_survives_damage

PUMA, LYNX = "1;mammalia;carnivora;felidae;puma;concolor;puma", "2;mammalia;carnivora;felidae;;;cat"
BOX = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.2, 0.3, 0.4]}
MEGADETECTOR = {
    "info": {"detector": "md", "detector_metadata": {"typical_detection_threshold": 0.3}},
    "detection_categories": {"1": "animal", "2": "elk"},
    "classification_categories": {"0": "puma"},
    "classification_category_descriptions": {"0": PUMA},
    "images": [
        {"file": "1.jpg", "detections": [BOX | {"classifications": [["0", 0.9]]}, BOX]},
        {"file": "2.jpg", "detections": []},
    ],
}
SPECIESNET = {
    "predictions": [
        {"filepath": "1.jpg", "detections": [BOX], "prediction": PUMA, "prediction_score": 0.9},
        {"filepath": "2.jpg", "classifications": {"classes": [PUMA, LYNX], "scores": [0.6, 0.3]}},
    ]
}
COCO = {
    "images": [{"id": 1, "file_name": "000.jpg", "width": 128, "height": 96}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [10, 20, 30, 40]}],
    "categories": [{"id": 3, "name": "puma"}],
}


def written(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


@pytest.mark.parametrize("document", [MEGADETECTOR, SPECIESNET], ids=["megadetector", "speciesnet"])
def test_result_file(tmp_path, document):
    path, frames = (
        written(tmp_path / "r.json", document),
        pd.DataFrame({"file": ["1.jpg", "2.jpg"]}),
    )

    def read():
        results = read_results(path).of_frames(frames)
        failures, boxes = [r.failure for r in results], [r.boxes for r in results]
        if not all(failures):
            seen = Observations(failures, boxes, [None] * 2, None)
            table = predict(frames, seen, None, results, 0.2, 0.8)
            write_megadetector(tmp_path / "again.json", table, boxes, {})

    assert_survives_damage(path, read, 150)


def test_coco_boxes(tmp_path):
    station(tmp_path, ["puma"])
    path = written(tmp_path / "c.json", COCO)
    assert_survives_damage(path, lambda: read_annotations(path, None), 300)


@pytest.mark.parametrize("damaged", ["l.csv", "t.csv"])
def test_labels_and_taxonomy(tmp_path, damaged):
    station(tmp_path, ["puma", "lynx"])
    rows = "000.jpg,puma,Puma concolor,A,2024-03-01 06:00\n001.jpg,bobcat,,A,\n"
    labels = written(tmp_path / "l.csv", f"file,label,taxon,station,timestamp\n{rows}")
    taxonomy = written(tmp_path / "t.csv", TAXONOMY)

    def read():
        lineages = place_labels(labelled_frames(labels, None), labels, taxonomy)
        Tree(list(lineages), list(lineages.values())).smoothed_targets(0.1)

    assert_survives_damage(tmp_path / damaged, read, 25)


def test_clock_checks(tmp_path):
    station(tmp_path / "A", ["puma"])
    rows = "A,2024-03-01 06:00,2024-03-01 07:00\nA,2024-03-03 06:00,2024-03-03 07:10\n"
    path = written(tmp_path / "c.csv", f"folder,camera_time,true_time\n{rows}")
    assert_survives_damage(path, lambda: camtrap.ingest(tmp_path, clock=path), 30)


def test_predictions(tmp_path):
    path = written(tmp_path / "p.csv", "file,best_label,best_confidence\n1,elk,0.9\n2,empty,1\n")
    labels = written(tmp_path / "l.csv", "file,label\n1,elk\n2,fox\n")
    assert_survives_damage(path, lambda: str(camtrap.evaluate(path, labels)), 30)


def test_matches(tmp_path):
    rows = "1,A,2024-03-25 06:00,1,Ada\n2,B,2024-03-26 06:00,2,Bo\n"
    path = written(tmp_path / "m.csv", f"file,station,timestamp,sequence,individual\n{rows}")
    options = {"deployments": deployments(tmp_path / "d.csv", "AB"), "species": "tiger"}
    assert_survives_damage(
        path, lambda: camtrap.capture_histories(path, tmp_path / "out", **options), 15
    )


def test_model_settings(model, tmp_path):
    for name in ("camtrap.json", "model.safetensors", "familiarity.safetensors"):
        shutil.copy(model / name, tmp_path)
    assert_survives_damage(tmp_path / "camtrap.json", lambda: Classifier.load(tmp_path))


def test_ledger(tmp_path):
    with staging(tmp_path) as draft:
        (draft / "a.csv").write_text("ours")
    assert_survives_damage(tmp_path / LEDGER, lambda: claim(tmp_path, ["a.csv"]))


@pytest.mark.filterwarnings("ignore")
def test_image_and_its_exif(tmp_path):
    path = save(tmp_path / "1.jpg", scene("puma").resize((8, 8)), START, Orientation=6, Make="x")

    def read():
        camtrap.ingest(tmp_path)
        read_image(path)

    assert_survives_damage(path, read, 60)
