import json
import sys
import threading
from contextlib import closing

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
import torch
from conservai_camtrap import running
from conservai_camtrap.inference.engine import Engine, Job, Recipe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.networks.backbone import Backbone
from conservai_camtrap.networks.runtime import Batcher, choose_device, in_mixed_precision
from distributed import LocalCluster
from PIL import Image

from conservai_geo import DataWarning, InputError, read_survey
from tests.camtrap.scenes import START, deployments, save, scene, station
from tests.studies import digests
from tests.support import assert_refused

LABELS = ["puma", "lynx", "empty", "cattle"] * 3


@pytest.fixture
def images(tmp_path):
    station(tmp_path / "images/A", LABELS)
    return tmp_path / "images"


@pytest.fixture
def batches(monkeypatch):
    """Record the size of each batch that the backbone finishes, and let a test fail one."""
    real = Backbone.tokens

    class Sizes(list):
        def before(self, size):
            pass

    def tokens(self, pictures):
        sizes.before(len(pictures))
        sizes.append(len(pictures))
        return real(self, pictures)

    sizes = Sizes()
    monkeypatch.setattr(Backbone, "tokens", tokens)
    return sizes


def test_run_writes_predictions_and_megadetector_json(model, images, tmp_path):
    camtrap.run(images, tmp_path / "out", model=model)
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    assert list(table)[:5] == ["file", "label", "rank", "confidence", "best_label"]
    assert list(table["best_label"]) == list(table["label"]) == LABELS
    assert list(table["rank"][:3]) == ["species", "species", "none"]
    again = camtrap.run(images, tmp_path / "again", results=tmp_path / "out/megadetector.json")
    assert list(again["label"]) == LABELS


def test_broken_files_are_listed_and_the_rest_go_on(model, images, tmp_path, monkeypatch):
    files = sorted((images / "A").iterdir())
    files[0].write_bytes(files[0].read_bytes()[:1500])
    files[1].write_bytes(b"")
    files[2].write_text("a note")

    def ingest_then_lose_one(*arguments, **options):
        frames = camtrap.ingest(*arguments, **options)
        files[3].unlink()
        return frames

    monkeypatch.setattr(running, "ingest", ingest_then_lose_one)
    with pytest.warns(DataWarning) as caught:
        table = camtrap.run(images, tmp_path / "out", model=model)
    assert "4 of 12 images failed: A/000.jpg" in str(caught[-1].message)
    for failure, word in zip(
        table["failure"], ["truncated", "empty", "not an image", "gone"], strict=False
    ):
        assert word in failure
    assert table["label"][:4].isna().all()
    assert list(table["label"][4:]) == LABELS[4:]
    entries = json.loads((tmp_path / "out/megadetector.json").read_text())["images"]
    assert ["failure" in entry for entry in entries] == [True] * 4 + [False] * 8


def test_capitals_accents_rotation_and_grey_are_read(model, tmp_path):
    folder = tmp_path / "Forêt  d'été"
    save(folder / "a ñ.JPG", "puma", START)
    save(
        folder / "b.jpeg",
        scene("lynx").rotate(90, expand=True),
        START.replace(day=2),
        Orientation=6,
    )
    save(folder / "c.jpg", scene("cattle").convert("L"), START.replace(day=3))
    camtrap.run(folder, folder / "out", model=model)
    table = pd.read_csv(folder / "out/predictions.csv")
    assert list(table["file"]) == ["a ñ.JPG", "b.jpeg", "c.jpg"]
    assert list(table["best_label"]) == ["puma", "lynx", "cattle"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_latin_1_name_and_absurd_year_do_not_stop_a_run(model, tmp_path):
    save(tmp_path / "A" / b"for\xeat.jpg".decode(errors="surrogateescape"), "puma", START)
    save(tmp_path / "A/late.jpg", "lynx", START.replace(year=9999))
    table = camtrap.run(tmp_path / "A", tmp_path / "out", model=model)
    assert list(table["label"]) == ["puma", "lynx"]


def test_untimed_frame_is_classified_alone_and_reported(model, images, tmp_path):
    save(images / "A/0005.jpg", scene("lynx"))
    save(tmp_path / "alone/1.jpg", scene("lynx"), START)
    with pytest.warns(DataWarning, match=r"No EXIF time in A/0005\.jpg"):
        row = camtrap.run(images, tmp_path / "out", model=model).set_index("file").loc["A/0005.jpg"]
    alone = camtrap.run(tmp_path / "alone", tmp_path / "out1", model=model).iloc[0]
    assert row["label"] == "lynx"
    assert row["confidence"] == pytest.approx(alone["confidence"], abs=1e-3)


def test_interrupted_run_resumes_and_only_changed_files_are_redone(
    model, images, tmp_path, batches
):
    def interrupt(size):
        if len(batches) == 2:
            raise KeyboardInterrupt

    batches.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        camtrap.run(images, tmp_path / "out", model=model, batch_size=4)
    del batches.before
    resumed = camtrap.run(images, tmp_path / "out", model=model, batch_size=4)
    assert list(resumed["label"]) == LABELS
    assert batches == [4, 4, 4]
    save(images / "A/000.jpg", "cattle", START)
    assert camtrap.run(images, tmp_path / "out", model=model)["label"][0] == "cattle"
    assert batches == [4, 4, 4, 1]


@pytest.mark.parametrize("name", ["predictions.csv", "megadetector.json", "camtrap-cache.sqlite"])
def test_foreign_file_is_not_overwritten(model, images, tmp_path, command, name, batches):
    (tmp_path / name).write_text("another tool's work")
    assert_refused(command("run", images, "--model", model, "--out", tmp_path), name, "Move it")
    assert (tmp_path / name).read_text() == "another tool's work"
    assert not batches


def test_corrected_predictions_are_not_overwritten(model, images, tmp_path):
    camtrap.run(images, tmp_path, model=model)
    (tmp_path / "predictions.csv").write_text("corrected")
    with pytest.raises(InputError, match="has been edited"):
        camtrap.run(images, tmp_path, model=model)


def test_source_images_stay_untouched(model, images, tmp_path):
    def state():
        return digests(images), [path.stat().st_mtime_ns for path in sorted(images.rglob("*"))]

    before = state()
    camtrap.run(images, tmp_path / "out", model=model)
    assert state() == before


def test_batch_shrinks_when_memory_runs_out(model, images, tmp_path, batches):
    def run_out(size):
        if size > 3:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    batches.before = run_out
    assert list(camtrap.run(images, tmp_path, model=model, batch_size=8)["label"]) == LABELS
    assert batches == [2] * 6


def test_real_allocation_failure_is_recognised_and_other_errors_pass():
    def greedy(items):
        torch.empty(2**60 if len(items) > 1 else 1, dtype=torch.uint8)
        return items

    assert Batcher(4).map(greedy, [1, 2, 3]) == [1, 2, 3]
    with pytest.raises(MemoryError, match="One image"):
        Batcher(4).map(lambda items: greedy([0, 0]), [1, 2])
    with pytest.raises(RuntimeError, match="size"):
        Batcher(4).map(lambda items: torch.ones(2) + torch.ones(3), [1, 2])


def test_device_choice_prefers_a_gpu_that_works(monkeypatch):
    real, asked = torch.ones, []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda size, device: asked.append(device) or real(size))
    assert choose_device() == torch.device("cuda") == asked[0]
    with pytest.raises(InputError, match="Choose from: auto, cuda, cuda:0"):
        choose_device("cuda:1")

    def too_old(size, device):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch, "ones", too_old)
    with pytest.warns(DataWarning, match="too old.* The CPU is used"):
        assert choose_device().type == "cpu"
    with pytest.raises(InputError, match="too old"):
        choose_device("cuda")


def test_overflow_in_16_bits_is_computed_again_and_never_passes_for_a_result():
    outputs = iter([torch.nan, 2.0, torch.inf, torch.nan])
    cpu, network = torch.device("cpu"), lambda: [torch.tensor(next(outputs))]
    assert in_mixed_precision(cpu, network) == [2]
    with pytest.raises(InputError, match="not numbers"):
        in_mixed_precision(cpu, network)


def test_cores_work_side_by_side_and_give_the_result_of_one(model, images, batches):
    engine = Engine(Recipe(backbone=str(model / "backbone"), side=64, device="cpu"))
    jobs = [Job(i, str(path)) for i, path in enumerate(sorted(images.rglob("*.jpg")))]
    threads, together = torch.get_num_threads(), threading.Barrier(3, timeout=30)
    alone = [job.features for batch in engine.work(jobs, cores=1) for job in batch]
    batches.before = lambda size: together.wait()
    shared = [job.features for batch in engine.work(jobs, cores=3) for job in batch]
    assert batches == [8, 4] + [2] * 6
    np.testing.assert_allclose(shared, alone, atol=0.02 * np.max(alone))
    assert torch.get_num_threads() == threads


def test_full_disk_names_the_cache_and_keeps_what_was_done(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.put([(b"done", np.ones(2))])
        store._database.execute("PRAGMA max_page_count = 4")
        with pytest.raises(OSError, match=r"cache\.sqlite cannot be written .*full"):
            store.put([(b"next", np.ones(10_000))])
        assert (b"done" in store, b"next" in store) == (True, False)


def test_cluster_gives_the_local_result(model, images, tmp_path, batches):
    local = camtrap.run(images, tmp_path / "local", model=model)
    batches.clear()
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        shared = camtrap.run(
            images, tmp_path / "far", model=model, scheduler=cluster.scheduler_address
        )
    assert not batches
    assert list(shared["label"]) == LABELS
    np.testing.assert_allclose(shared["confidence"], local["confidence"], atol=0.01)


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_deployments_give_camtrap_dp_that_reads_back(model, images, tmp_path):
    station(images / "007", ["lynx"])
    Image.new("RGB", (9, 9)).save(images / "A/untimed.png")
    table = deployments(tmp_path / "stations.csv", ["a", "7"])
    for _ in range(2):
        camtrap.run(images, tmp_path / "out", model=model, deployments=table, utc_offset=1)
    package = tmp_path / "out/camtrap-dp"
    media, seen = (pd.read_csv(package / f"{name}.csv") for name in ("media", "observations"))
    assert list(media["filePath"][:2]) == ["007/000.jpg", "A/000.jpg"]
    assert set(media["timestamp"][:2]) == {"2024-03-01T06:00:00+01:00"}
    assert list(seen["mediaID"]) == list(media["mediaID"])
    assert seen["observationType"].value_counts().to_dict() == {"animal": 10, "blank": 3}
    records = read_survey(package).detections
    assert records["species"].value_counts().to_dict() == {"Lynx rufus": 4, "Puma concolor": 3}


def test_formula_in_a_name_stays_text(model, tmp_path):
    station(tmp_path / "images/=1+1", ["puma"])
    camtrap.run(tmp_path / "images", tmp_path / "out", model=model)
    assert pd.read_csv(tmp_path / "out/predictions.csv")["station"][0] == "'=1+1"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--tau", 80], "tau"),
        (["--batch-size", 0], "batch size"),
        (["--device", "gpu"], "Choose from"),
        (["--threshold", 20], "threshold"),
        (["--detector", "md.pt"], "pickle"),
        (["--results", "none.json"], "none.json cannot be read"),
    ],
)
def test_bad_options_are_refused(model, images, tmp_path, command, options, words):
    assert_refused(command("run", images, "--model", model, "--out", tmp_path, *options), words)


@pytest.mark.filterwarnings("ignore:No EXIF time")
def test_thermal_frame_is_seen_as_its_8_bit_copy_is(model, tmp_path):
    greys = np.array(scene("cattle").convert("L"))
    greys[0, :2] = 0, 255
    Image.fromarray(greys).save(tmp_path / "8.png")
    Image.fromarray(7000 + greys.astype(np.uint16)).save(tmp_path / "16.png")
    table = camtrap.run(tmp_path, tmp_path / "out", model=model)
    assert list(table["best_label"]) == ["cattle"] * 2
    assert table["confidence"][0] == pytest.approx(table["confidence"][1], abs=1e-3)
