import json
from datetime import timedelta

import conservai_camtrap as camtrap
import pandas as pd
import pytest
from conservai_camtrap.classifier.examples import training_frames

from conservai_geo import DataWarning, InputError, read_survey
from tests.camtrap.scenes import SMALL, START, deployments, labelled_scenes, save, station
from tests.camtrap.test_videos import visit
from tests.support import assert_refused


def write(path, *rows, header="file,label"):
    path.write_text("\n".join([header, *rows]), "utf-8")
    return path


def animal(*labels):
    boxes = [{"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.2, 0.2]} for _ in labels]
    return [box | {"classifications": [[one, 0.9]]} for box, one in zip(boxes, labels, strict=True)]


@pytest.fixture
def run(results, tmp_path):
    """Run on a deer, two deer, a deer beside a fox, and an empty frame."""
    frames = animal("1"), animal("1", "1"), animal("1", "2"), []
    file = results(*frames, classification_categories={"1": "deer", "2": "fox"})

    def again(*rows, header="file,label", out="out", **options):
        given = write(tmp_path / "c.csv", *rows, header=header) if rows else None
        images = tmp_path / "images"
        return camtrap.run(images, tmp_path / out, results=file, corrections=given, **options)

    return again


def test_a_label_means_the_models_own_taxon_however_it_is_spelled(model, tmp_path):
    station(tmp_path / "images/A", ["puma"] * 7)
    labels = ["LYNX", "lynx rufus", "Felidae", "Blank", "person", "unknown"]
    given = write(tmp_path / "c.csv", *(f"a\\{i:03d}.JPG,{one}" for i, one in enumerate(labels)))
    stations = deployments(tmp_path / "d.csv", "A")
    options = {"model": model, "corrections": given, "deployments": stations, "utc_offset": 0}
    table = camtrap.run(tmp_path / "images", tmp_path / "out", **options)
    assert list(table["label"][:5]) == ["lynx", "lynx", "Felidae", "empty", "person"]
    assert list(table["rank"]) == ["species"] * 2 + ["family"] + ["none"] * 3 + ["species"]
    assert list(table["reviewed"]) == [True] * 6 + [False]
    assert set(table["best_label"]) == {"puma"}
    seen = pd.read_csv(tmp_path / "out/camtrap-dp/observations.csv")
    assert list(seen["observationType"][2:6]) == ["animal", "blank", "human", "unknown"]
    assert list(seen["classificationMethod"]) == ["human"] * 6 + ["machine"]
    assert seen["classificationProbability"][:6].isna().all()
    species = read_survey(tmp_path / "out/camtrap-dp").detections["species"]
    assert (species == "Lynx rufus").sum() == 2


def test_counts_and_boxes_follow_the_corrections(run, tmp_path):
    rows = "A/000.jpg,empty,", "A/001.jpg,fox,", "A/002.jpg,fox,", "A/003.jpg,deer,4"
    table = run(*rows, "A/003.jpg,fox,", header="file,label,count")
    assert list(table["count"].fillna(0)) == [0, 2, 1, 4, 0]
    written = tmp_path / "out/megadetector.json"
    assert json.loads(written.read_text())["images"][0]["detections"] == []
    again = camtrap.run(tmp_path / "images", tmp_path / "again", results=written)
    assert list(again["label"]) == list(table["label"]) == ["empty", "fox", "fox", "deer", "fox"]


def test_running_again_keeps_every_correction_and_the_newest_wins(run, tmp_path):
    run("A/000.jpg,fox,3", "A/001.jpg,fox,", "A/003.jpg,fox,", header="file,label,count")
    (tmp_path / "images/A/003.jpg").rename(tmp_path / "away.jpg")
    with pytest.warns(DataWarning) as caught:
        run("A/000.jpg,fox", "A/001.jpg,empty")
    messages = " ".join(str(warning.message) for warning in caught)
    assert "images that are not here: A/003.jpg" in messages
    assert "changes earlier corrections: A/001.jpg from fox to empty. " in messages
    (tmp_path / "away.jpg").rename(tmp_path / "images/A/003.jpg")
    table = run()
    assert list(table["label"]) == ["fox", "empty", "deer", "fox", "fox"]
    assert table["count"][0] == 3
    write(tmp_path / "out/corrections-applied.csv", "A/001.jpg,empty")
    assert list(run()["label"][:2]) == ["deer", "empty"]


def test_every_replaced_correction_is_kept_once(run, tmp_path):
    run("A/000.jpg,fox,3", header="file,label,count")
    with pytest.warns(DataWarning, match="changes earlier"):
        for label in ("deer", "deer", "empty"):
            run(f"A/000.jpg,{label}")
    replaced = pd.read_csv(tmp_path / "out/corrections-replaced.csv").fillna(0)
    assert replaced[["label", "count"]].to_numpy().tolist() == [["fox", 3], ["deer", 0]]


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_a_correction_stays_with_its_image_and_not_with_its_name(run, tmp_path):
    run("A/000.jpg,fox", "A/001.jpg,fox", "A/003.jpg,fox")
    folder = tmp_path / "images/A"
    (folder / "card1").mkdir()
    (folder / "000.jpg").rename(folder / "card1/000.jpg")
    for name in ("000.jpg", "001.jpg"):  # The next card has the same names.
        save(folder / name, "cattle", START + timedelta(days=30))
    with (folder / "003.jpg").open("ab") as file:
        file.write(b"keywords that another program added")
    with pytest.warns(DataWarning, match=r"no longer the images that were reviewed: A/001.jpg\."):
        table = run()
    assert list(table["file"][table["reviewed"]]) == ["A/003.jpg", "A/card1/000.jpg"]
    assert list(pd.read_csv(tmp_path / "out/corrections-replaced.csv")["file"]) == ["A/001.jpg"]


def test_a_label_changed_beside_its_old_taxon_is_not_the_old_species(model, tmp_path):
    station(tmp_path / "images/A", ["puma"] * 3)
    rows = [f"A/00{i}.jpg,{x},Puma concolor" for i, x in enumerate(["lynx", "empty", "cougar"])]
    given = write(tmp_path / "c.csv", *rows, header="file,label,taxon")
    with pytest.warns(DataWarning) as caught:
        table = camtrap.run(tmp_path / "images", tmp_path / "out", model=model, corrections=given)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "give 'lynx' the taxon Puma concolor" in messages
    assert "'cougar' counts as 'puma'" in messages
    assert list(table["taxon"]) == ["Lynx rufus", "", "Puma concolor"]


def test_a_lone_label_counts_the_boxes_that_had_no_species(results, tmp_path):
    boxes = animal("1", "1", "1")
    boxes[2]["classifications"] = [["1", 0.5]]
    file = results(boxes, classification_categories={"1": "deer"})
    given = write(tmp_path / "c.csv", "A/000.jpg,deer")
    table = camtrap.run(tmp_path / "images", tmp_path / "out", results=file, corrections=given)
    assert list(table["count"]) == [3]


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
@pytest.mark.parametrize(("labels", "counts"), [(["deer", "fox"], [3, 2]), (["elk"], [3])])
def test_a_reviewed_video_keeps_its_counts(tmp_path, labels, counts):
    visit(tmp_path / "images/A/v.mp4", ["puma"])
    shown = {0: animal("1"), 1: animal("1", "1", "1"), 2: animal("2", "2")}
    shown[0][0]["classifications"] = [["1", 0.99]]
    boxes = [box | {"frame_number": number} for number, own in shown.items() for box in own]
    images, names = [{"file": "A/v.mp4", "detections": boxes}], {"1": "deer", "2": "fox"}
    file = tmp_path / "md.json"
    file.write_text(json.dumps({"images": images, "classification_categories": names}))
    given = write(tmp_path / "c.csv", *(f"A/v.mp4,{label}" for label in labels))
    table = camtrap.run(tmp_path / "images", tmp_path / "out", results=file, corrections=given)
    assert list(table["count"]) == counts


def test_a_new_label_is_flagged_unless_it_has_a_taxon(run):
    rows = "A/000.jpg,deeer,", "A/001.jpg,badger,meles meles", "A/002.jpg,Canidae,"
    with pytest.warns(DataWarning, match=r"does not: 'deeer' \(is it 'deer'\?\)\. Each"):
        table = run(*rows, "A/003.jpg,Badger,", header="file,label,taxon")
    assert list(table["taxon"]) == ["deeer", "Meles meles", "Canidae", "Meles meles"]
    assert list(table["rank"]) == ["unranked", "species", "family", "species"]


def test_rows_that_cannot_be_used_are_named(run):
    with pytest.warns(DataWarning) as caught:
        table = run("A/000.jpg,fox", "B/9.jpg,fox", "A/001.jpg,")
    messages = " ".join(str(warning.message) for warning in caught)
    assert "label are left out: 4" in messages
    assert "rows 3: no image, or more than one, matches B/9.jpg" in messages
    assert table["reviewed"].sum() == 1


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["B/1.jpg,fox,"], "names none of these images"),
        (["A/000.jpg,fox,", "A/000.jpg,blank,"], "rows 2, 3: A/000.jpg is both empty and not"),
        (["A/000.jpg,fox,1.5"], "row 2: the count must be a whole number"),
    ],
)
def test_bad_corrections_are_refused_before_anything_is_written(run, tmp_path, rows, words):
    with pytest.raises(InputError, match=words):
        run(*rows, header="file,label,count")
    assert not (tmp_path / "out").exists()


def test_the_command_names_a_missing_corrections_file(command, results, tmp_path):
    options = "--results", results([]), "--out", tmp_path / "out"
    assert_refused(command("run", tmp_path / "images", *options, "--corrections", "c.csv"), "c.csv")


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_training_takes_corrected_labels_and_new_images(tmp_path):
    labels, taxonomy = labelled_scenes(tmp_path)
    station(tmp_path / "images/new", ["lynx"] * 2)
    rows = "00-0.jpg,Lynx", "00-1.jpg,blank", "00-2.jpg,unknown", "new/000.jpg,lynx"
    given = write(tmp_path / "c.csv", *rows)
    card = camtrap.train(labels, tmp_path / "m", taxonomy=taxonomy, corrections=given, **SMALL)
    assert "lynx (20), empty (19), cattle (18), puma (15)" in card
    alone = training_frames(given, tmp_path / "images", None, None)
    assert list(alone["label"]) == ["Lynx", "blank", "Lynx"]


def test_training_never_guesses_between_two_surveys_with_the_same_names(tmp_path):
    for year in ("2023", "2024"):
        station(tmp_path / year / "A", ["puma"])
    labels = write(tmp_path / "l.csv", "2023/A/000.jpg,puma")
    with pytest.raises(InputError, match=r"could be in .*2023, .*2024"):
        training_frames(labels, None, write(tmp_path / "c.csv", "A/000.jpg,lynx"), None)
