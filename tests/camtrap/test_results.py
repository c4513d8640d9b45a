import json

import conservai_camtrap as camtrap
import pytest
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.formats.results import read_results

from conservai_geo import DataWarning, InputError
from tests.camtrap.scenes import SMALL, START, save, scene, station
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")


def run_on(tmp_path, results, names, **options):
    for name in names:
        save(tmp_path / "images" / name, "empty", START)
    return camtrap.run(tmp_path / "images", tmp_path / "out", results=results, **options).set_index(
        "file"
    )


def write_boxes(path, boxes):
    images = [
        {"file": file, "detections": [{"category": c, "conf": p, "bbox": b} for c, p, b in own]}
        for file, own in boxes.items()
    ]
    path.write_text(json.dumps({"images": images}))
    return path


def test_real_megadetector_output_filters_empties_and_keeps_its_boxes(tmp_path):
    folder = shared("data/wildlife/lila_sampler")
    original = folder / "megadetector_v5_output.json"
    table = camtrap.run(folder / "images", tmp_path, results=original)
    assert (len(table), (table["label"] != "empty").sum()) == (31, 17)
    before, after = (read_results(f).by_name for f in (original, tmp_path / "megadetector.json"))
    for file, result in before.items():
        assert after[file].boxes == pytest.approx(result.boxes, abs=2e-4)


def test_megadetector_classifications_and_failures_are_read(tmp_path):
    results = shared("data/wildlife/tool_outputs/megadetector_format_example.json")
    names = ["corrupted_image.jpg", "empty_image.jpg", "example.jpg", "example2.jpg", "other.jpg"]
    table = run_on(tmp_path, results, names)
    assert list(table["label"].fillna("")) == ["", "empty", "bear", "wolf", ""]
    assert table["failure"].dropna().tolist() == ["Failure image access", f"not in {results.name}"]


@pytest.mark.parametrize(
    ("kind", "taxa", "counts"),
    [
        ("ensemble", ["Loxodonta africana", "Ursus americanus"], [6, 1]),
        ("classifier", ["Loxodonta africana", "Ursus americanus"], [0, 0]),
        ("detector", ["Animalia", "Animalia"], [6, 1]),
    ],
)
def test_speciesnet_files_are_read(tmp_path, kind, taxa, counts):
    results = shared(f"data/wildlife/tool_outputs/speciesnet_{kind}.json")
    table = run_on(tmp_path, results, ["african_elephants.jpg", "bear.jpg"])
    assert (list(table["taxon"]), list(table["count"].fillna(0))) == (taxa, counts)


def test_speciesnet_scores_fall_back_to_a_higher_rank(tmp_path):
    results = shared("data/wildlife/tool_outputs/speciesnet_classifier.json")
    assert run_on(tmp_path, results, ["bear.jpg"], tau=0.995)["label"].item() == "Ursus"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"images": [{"file": "1.jpg", "detec', "not a whole JSON"),
        ("[]", "not a result file"),
        (
            '{"images": [{"file": "1.jpg", "detections": [{"conf": 1}]}]}',
            "image 1: it lacks 'bbox'",
        ),
        (
            '{"images": [{"file": "1.jpg", "detections": [{"conf": 1, "bbox": [9, 9, 50, 50]}]}]}',
            "fractions",
        ),
        ('{"images": [{"file": "2.jpg", "detections": []}]}', "no result for any"),
    ],
)
def test_bad_result_file_is_refused(tmp_path, text, words):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=words):
        run_on(tmp_path, tmp_path / "r.json", ["1.jpg"])


def test_boxes_gate_the_classifier_and_temperature_moves_the_gate(model, tmp_path):
    station(tmp_path / "A", ["puma"] * 3)
    box = [0.1, 0.1, 0.5, 0.5]
    boxes = {
        "000.jpg": [("1", 0.9, box)],
        "001.jpg": [("1", 0.1, box)],
        "002.jpg": [("2", 0.9, box)],
    }
    options = {"model": model, "results": write_boxes(tmp_path / "r.json", boxes)}
    assert list(camtrap.run(tmp_path / "A", tmp_path, **options)["label"]) == [
        "puma",
        "empty",
        "person",
    ]
    assert camtrap.run(tmp_path / "A", tmp_path, temperature=2, **options)["label"][1] == "puma"


def test_model_trained_on_crops_looks_only_inside_the_box(tmp_path):
    station(tmp_path / "known", ["puma", "lynx"] * 3)
    files = {f"known/00{day}.jpg": label for day, label in enumerate(["puma", "lynx"] * 3)}
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *map(",".join, files.items())]))
    whole = write_boxes(tmp_path / "w.json", {file: [("1", 1, [0, 0, 1, 1])] for file in files})
    camtrap.train(tmp_path / "labels.csv", tmp_path / "crops", results=whole, **SMALL)
    pair = scene("empty").resize((256, 96))
    pair.paste(scene("puma"))
    pair.paste(scene("lynx"), (128, 0))
    save(tmp_path / "A/1.jpg", pair, START)
    for left, label in ((0, "puma"), (0.5, "lynx")):
        half = write_boxes(tmp_path / "h.json", {"1.jpg": [("1", 1, [left, 0, 0.5, 1])]})
        table = camtrap.run(
            tmp_path / "A", tmp_path / "out", model=tmp_path / "crops", results=half
        )
        assert table["best_label"].item() == label
    with pytest.raises(InputError, match="trained on crops"):
        camtrap.run(tmp_path / "A", tmp_path / "out", model=tmp_path / "crops")


def test_only_sure_results_are_learned_from(tmp_path):
    station(tmp_path, ["puma"] * 3)
    boxes = {f"00{i}.jpg": [("1", p, [0, 0, 1, 1])] for i, p in enumerate([0.9, 0.3, 0.05])}
    table = read_annotations(write_boxes(tmp_path / "r.json", boxes), None)
    assert dict(zip(table["file"], map(len, table["boxes"]), strict=True)) == {
        "000.jpg": 1,
        "002.jpg": 0,
    }


def test_boxes_struck_out_as_repeats_do_not_count(tmp_path):
    box = [0.1, 0.1, 0.5, 0.5]
    boxes = {"rock.jpg": [("1", -0.9, box)], "deer.jpg": [("1", -0.9, box), ("1", 0.6, box)]}
    table = run_on(tmp_path, write_boxes(tmp_path / "r.json", boxes), boxes)
    assert table["label"].to_dict() == {"deer.jpg": "animal", "rock.jpg": "empty"}


def test_animal_keeps_its_label_beside_a_surer_person(tmp_path):
    found = [
        {"category": kind, "conf": conf, "bbox": [0, 0, 1, 1], "classifications": [[kind, 0.9]]}
        for kind, conf in (("2", 0.99), ("1", 0.7))
    ]
    names = {"classification_categories": {"1": "fox", "2": "human"}}
    document = {"images": [{"file": "1.jpg", "detections": found}]} | names
    (tmp_path / "r.json").write_text(json.dumps(document))
    assert run_on(tmp_path, tmp_path / "r.json", ["1.jpg"])["label"].item() == "fox"


def test_a_person_counts_beside_a_box_that_was_classified_as_blank(tmp_path):
    box = {"conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2]}
    found = [box | {"category": "1", "classifications": [["0", 0.99]]}, box | {"category": "2"}]
    images = [{"file": "1.jpg", "detections": found}, {"file": "2.jpg", "detections": found[:1]}]
    path = tmp_path / "results.json"
    path.write_text(json.dumps({"classification_categories": {"0": "blank"}, "images": images}))
    assert run_on(tmp_path, path, ["1.jpg", "2.jpg"])["label"].tolist() == ["person", "empty"]


def test_only_the_detectors_own_name_gives_its_version(tmp_path):
    path = tmp_path / "results.json"
    for name, threshold in ("C:/md_v4/md_v5a.0.0.pt", None), ("models/md_v4.1.0.pb", 0.8):
        path.write_text(json.dumps({"info": {"detector": name}, "images": []}))
        assert read_results(path).box_threshold == threshold


@pytest.mark.parametrize(
    "info", ["exported", {"detector_metadata": {"typical_detection_threshold": "unknown"}}]
)
def test_an_odd_header_does_not_lose_the_results(tmp_path, info):
    path = tmp_path / "results.json"
    path.write_text(json.dumps({"info": info, "images": [{"file": "1.jpg", "detections": []}]}))
    with pytest.warns(DataWarning, match="gives no thresholds"):
        results = read_results(path)
    assert (list(results.by_name), results.box_threshold) == (["1.jpg"], None)


def test_one_coco_box_with_no_area_loses_only_its_image(tmp_path):
    def read(*boxes):
        images = [{"id": i, "file_name": f"00{i}.jpg", "width": 128, "height": 96} for i in (0, 1)]
        notes = [{"image_id": i, "category_id": 1, "bbox": box} for i, box in enumerate(boxes)]
        coco = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "elk"}]}
        (tmp_path / "c.json").write_text(json.dumps(coco))
        return read_annotations(tmp_path / "c.json", None)

    station(tmp_path, ["puma"] * 2)
    assert list(read([0, 0, 0, 0], [8, 8, 40, 40])["file"]) == ["001.jpg"]
    with pytest.raises(InputError, match="are fractions"):
        read([0, 0, 0.5, 0.5], [0, 0, 1, 1])
