"""review.html in Chromium, worked by the keyboard alone, on synthetic frames."""

import csv
import json
import os
import shutil
from datetime import timedelta

import conservai_camtrap as camtrap
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from conservai_geo import DataWarning
from tests.camtrap.scenes import START, deployments, save, scene
from tests.camtrap.test_studies import STATIONS, run_study
from tests.export.browser import show
from tests.export.conftest import browser  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
BOX = [0.25, 0.5, 0.5, 0.25]


def survey(folder, frames):
    """Write images and their results, from rows of file, seconds, label and confidence."""
    labels, images = sorted({row[2] for row in frames}), []
    for file, seconds, label, confidence in frames:
        save(folder / "images" / file, "puma", START + timedelta(seconds=seconds))
        answer = [[str(labels.index(label)), confidence]]
        box = {"category": "1", "conf": 0.9, "bbox": BOX, "classifications": answer}
        images.append({"file": file, "detections": [box]})
    results = {"images": images, "classification_categories": dict(enumerate(labels))}
    (folder / "md.json").write_text(json.dumps(results))


def run(folder, **options):
    return camtrap.run(folder / "images", folder / "out", results=folder / "md.json", **options)


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self):
        show(self.driver, self.folder / "out/review.html", 1280)
        self.wait_for_start()

    def wait_for_start(self):
        WebDriverWait(self.driver, 30, 0.02).until(lambda _: self["progress"])

    def press(self, *keys, shift=False):
        chain = ActionChains(self.driver, duration=0)
        if shift:
            chain.key_down(Keys.SHIFT)
        chain.send_keys(*keys).key_up(Keys.SHIFT).perform()

    def __getitem__(self, name):
        return self.driver.find_element("id", name).get_attribute("textContent")

    def script(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def wait_for_picture(self):
        loaded = (
            "picture.complete && picture.naturalWidth && !!frame.style.getPropertyValue('--shape')"
        )
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.script(loaded))

    def save(self):
        downloads = self.folder / "downloads"
        shutil.rmtree(downloads, ignore_errors=True)
        behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.press("s")
        path = downloads / "corrections.csv"
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: path.exists() and path.stat().st_size)
        return path


def rows_of(path):
    return [row[:2] for row in csv.reader(path.read_text("utf-8-sig").splitlines())]


@pytest.fixture
def page(browser, tmp_path):  # noqa: F811
    browser.get_log("browser")
    yield Page(browser, tmp_path)
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture
def three_sequences(page, tmp_path):
    burst = [(f"A/b{i}.jpg", 100 + i, "puma", sure) for i, sure in enumerate([0.99, 0.82, 0.99])]
    survey(tmp_path, [("A/a.jpg", 0, "puma", 0.97), *burst, ("B/c.jpg", 0, "lynx", 0.9)])
    run(tmp_path)
    page.open()
    return page


def test_corrections_made_by_keyboard_change_b(page, tmp_path):
    # The model sees only pumas. In the west it is less sure of every second one, which is a lynx.
    frames = [
        (f"{name}/{day:02d}.jpg", day * 86_400, "puma", 0.85 if n % 3 == 0 and day % 2 else 0.99)
        for n, name in enumerate(STATIONS)
        for day in range(16)
    ]
    survey(tmp_path, [*frames, ("E/lynx.jpg", 3600, "lynx", 0.99)])
    deployments(tmp_path / "stations.csv", STATIONS)
    source = 'plugin = "camtrap"\nimages = "images"\ndeployments = "stations.csv"\n'
    source += 'results = "md.json"\n'
    before = run_study(tmp_path, source)
    run(tmp_path)
    page.open()
    page.press("l", "ly", Keys.ENTER, "2" * 23, Keys.ENTER)
    assert page["progress"] == "25 of 145 reviewed, 24 changed, 25 not yet saved"
    page.save()
    after = run_study(tmp_path, source + 'corrections = "downloads/corrections.csv"')
    west, east = np.s_[:, 25:35], np.s_[:, 68:80]
    assert abs(np.nanmean(before[west]) - np.nanmean(before[east])) < 0.05
    assert np.nanmean(after[west]) > np.nanmean(after[east]) + 0.2


def test_sequences_come_least_sure_first_with_their_boxes(three_sequences):
    page, seen = three_sequences, []
    for _ in range(5):
        seen.append(page["file"])
        page.press(Keys.RIGHT)
    assert seen == ["A/b0.jpg", "A/b1.jpg", "A/b2.jpg", "B/c.jpg", "A/a.jpg"]
    page.wait_for_picture()
    picture, box = (page.driver.find_element("css selector", s).rect for s in ("img", "#boxes div"))
    assert picture["width"] / picture["height"] == pytest.approx(128 / 96, abs=0.01)
    place = [box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"]]
    assert np.divide(place, [picture["width"], picture["height"]] * 2) == pytest.approx(BOX, 0.01)


def test_only_the_images_on_show_are_accepted(page, tmp_path):
    survey(tmp_path, [(f"A/{i:02d}.jpg", i, "puma", 0.9) for i in range(13)])
    run(tmp_path)
    page.open()
    page.press(Keys.ENTER)
    assert (page["progress"][:8], page["file"]) == ("10 of 13", "A/10.jpg")


def test_progress_and_undo_survive_a_reload_and_another_run(three_sequences, tmp_path):
    page = three_sequences
    page.press("2", shift=True)
    page.press("e")
    save(tmp_path / "images/A/0.jpg", "empty", START - timedelta(days=1))
    run(tmp_path)
    page.driver.refresh()
    page.wait_for_start()
    assert (page["file"], page["progress"][:26]) == ("A/a.jpg", "4 of 5 reviewed, 4 changed")
    page.press("z")
    assert (page["file"], page["label"]) == ("B/c.jpg", "lynx")
    page.press("a", "Red fox", Keys.ENTER)
    burst = [[f"A/b{i}.jpg", "lynx"] for i in range(3)]
    both = [["B/c.jpg", "lynx"], ["B/c.jpg", "Red fox"]]
    assert rows_of(page.save()) == [["file", "label"], *burst, *both]


def test_a_second_review_elsewhere_saves_the_first_one_too(three_sequences, tmp_path):
    page = three_sequences
    page.press("e")
    run(tmp_path, corrections=page.save())
    page.script("localStorage.clear()")
    page.open()
    page.press(Keys.DOWN, "u")
    assert rows_of(page.save())[1:] == [["A/b0.jpg", "empty"], ["B/c.jpg", "unknown"]]


def test_a_later_file_overrules_saved_edits_but_not_unsaved_ones(three_sequences, tmp_path):
    page = three_sequences
    page.press("e")
    page.save()
    page.press("e")
    (tmp_path / "expert.csv").write_text("file,label\nA/b0.jpg,lynx\nA/b1.jpg,lynx\n")
    run(tmp_path, corrections=tmp_path / "expert.csv")
    page.open()
    assert rows_of(page.save())[1:] == [["A/b0.jpg", "lynx"], ["A/b1.jpg", "empty"]]


@pytest.mark.parametrize("run_between", [False, True])
def test_an_older_download_does_not_undo_a_newer_one(three_sequences, tmp_path, run_between):
    page = three_sequences
    page.press("e")
    older = page.save().rename(tmp_path / "older.csv")
    if run_between:
        run(tmp_path, corrections=older)
        page.open()
    page.press(Keys.HOME, "l", "lynx", Keys.ENTER)
    run(tmp_path, corrections=page.save())
    with pytest.warns(DataWarning, match="older than the corrections of A/b0.jpg"):
        table = run(tmp_path, corrections=older)
    assert list(table["label"][table["reviewed"]]) == ["lynx"]


def test_the_saved_file_alone_gives_the_same_result_after_folders_move(three_sequences, tmp_path):
    page, typed = three_sequences, tmp_path / "typed.csv"
    typed.write_text("file,label,taxon,count\nA/a.jpg,dog,Canis familiaris,4\nB/c.jpg,tit,Aves,\n")
    run(tmp_path, corrections=typed)
    page.open()
    page.press("e")
    saved, columns = page.save(), ["label", "rank", "taxon", "count", "reviewed"]
    expected = run(tmp_path, corrections=saved)[columns]
    assert expected.iloc[0].tolist() == ["dog", "species", "Canis familiaris", 4, True]
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "images/A").rename(tmp_path / "images/Alder")
    (tmp_path / "md.json").write_text((tmp_path / "md.json").read_text().replace("A/", "Alder/"))
    assert run(tmp_path, corrections=saved)[columns].equals(expected)


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
def test_names_stay_text_in_the_page_and_in_the_file(page, tmp_path):
    file = '=1+1/<img src=x onerror="window.ran=1"> #50%, é?.jpg'
    label = "</script><script>window.ran=1</script>"
    survey(tmp_path, [(file, 0, label, 0.85), ("007/NA.jpg", 0, "{{ 7 * 7 }}", 0.9)])
    run(tmp_path)
    page.open()
    page.wait_for_picture()
    assert (page["file"], page["label"]) == (file, label)
    page.press(Keys.ENTER, "l", '@SUM(1,"2")', Keys.ENTER)
    assert page.script("window.ran") is None
    saved = page.save()
    assert rows_of(saved)[1:] == [["007/NA.jpg", '\'@SUM(1,"2")'], [f"'{file}", label]]
    table = run(tmp_path, corrections=saved)
    assert list(table["label"]) == ['@SUM(1,"2")', label]
    assert table["reviewed"].all()


def test_a_tiff_is_shown_and_nothing_comes_from_the_web(page, tmp_path):
    (tmp_path / "images/A").mkdir(parents=True)
    scene("puma").save(tmp_path / "images/A/1.tif")
    (tmp_path / "md.json").write_text('{"images": [{"file": "A/1.tif", "detections": []}]}')
    run(tmp_path)
    page.driver.get_log("performance")
    page.open()
    page.wait_for_picture()
    events = [json.loads(one["message"])["message"] for one in page.driver.get_log("performance")]
    sent = [e["params"]["request"] for e in events if e["method"] == "Network.requestWillBeSent"]
    assert {request["url"].split(":")[0] for request in sent} - {"data"} == {"file"}
