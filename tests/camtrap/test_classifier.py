import json
import shutil

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
import torch
from conservai_camtrap.classifier.context import REACH, TemporalAttention, Timeline
from conservai_camtrap.classifier.fitting import Trainer, fit_temperature
from conservai_camtrap.classifier.head import Design
from conservai_camtrap.frames import with_sequences
from conservai_camtrap.metrics import score
from conservai_camtrap.taxonomy import Tree
from scipy.special import softmax

from conservai_geo import InputError
from tests.camtrap.scenes import SMALL, START, station
from tests.support import assert_refused, shared


def frames_at(seconds, cameras=0):
    times = pd.Timestamp(START) + pd.to_timedelta(seconds, unit="s")
    return with_sequences(pd.DataFrame({"timestamp": times, "camera": cameras, "station": "A"}))


def test_window_keeps_to_its_camera_its_sequences_and_its_time():
    frames = frames_at([100, 0, 1, 50, 150, 200, 900, 101, None, None], [0] * 7 + [1, 0, 0])
    needed, windows = Timeline(frames, sequences=1, within_s=600).windows(np.arange(10))
    found = [
        set(needed[r[v]]) for r, v in zip(windows.rows.numpy(), windows.valid.numpy(), strict=True)
    ]
    assert found[0] == {0, 3, 4}
    assert found[1] == {1, 2, 3}
    assert found[5] == {4, 5}
    assert found[6:] == [{6}, {7}, {8}, {9}]


@torch.no_grad()
def test_attention_is_the_formula():
    torch.manual_seed(0)
    attention, features, presence = TemporalAttention(6).eval(), torch.randn(3, 6), torch.randn(3)
    for weights in attention.parameters():
        weights.normal_(std=0.5)
    _, windows = Timeline(frames_at([0, 1, 30]), 1, 600).windows(np.array([1]))
    assert windows.rows[0, REACH] == 1
    scores = attention.key(features) @ attention.query(features[1]) / 4
    scores += attention.time_bias[[8, 7, 4]] + attention.presence_gain * presence.sigmoid().log()
    value = (
        attention.value_gain * torch.eye(6) + attention.value_out.weight @ attention.value_in.weight
    )
    expected = features[1] + scores.softmax(0) @ features @ value.T
    torch.testing.assert_close(3 * attention(features, presence, windows)[0], expected)


def test_attention_beats_both_one_frame_and_the_burst_average():
    # Synthetic bursts: an animal in one patch of three frames, hard to name alone, then none.
    random, bursts = np.random.default_rng(0), 160
    species = np.repeat(random.integers(2, size=bursts), 5)
    present = np.tile([1, 1, 1, 0, 0], bursts).astype(bool)
    tokens = random.normal(size=(5 * bursts, 21, 8))
    tokens[present, 7, 0] += 8
    tokens[present, 7, 1] += 1.6 * (species[present] - 0.5)
    frames = frames_at(np.arange(5 * bursts) // 5 * 86_400 + np.arange(5 * bursts) % 5)
    frames["label"] = np.where(present, np.array(["a", "b"])[species], "empty")
    trainer = Trainer(frames, tokens.astype(np.float16), Tree(["a", "b", "empty"], [()] * 3))
    train, test = np.split(np.arange(len(frames)), 2)

    def accuracy(context):
        head = trainer.fit_uncalibrated(train, Design(context=context))
        return (trainer.predict(head, train, test).argmax(1) == trainer.answers[test]).mean()

    assert accuracy("attention") > accuracy("single") + 0.03 > accuracy("average") + 0.1


def test_temperature_recovers_known_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(size=(5000, 4))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, truth) == pytest.approx(3, rel=0.1)


def test_no_mistake_in_a_few_frames_is_not_certainty():
    logs = np.tile([3.0, 0, 0], (38, 1))
    temperature = fit_temperature(logs, np.zeros(38, int))
    assert softmax(logs[0] / temperature)[0] == pytest.approx(39 / 40, abs=1e-4)


def test_scores_match_a_hand_count():
    scores = score(list("aaab"), list("aaaa"), [0.9, 0.9, 0.5, 0.5])
    assert (scores.accuracy, scores.balanced_accuracy) == (0.75, 0.5)
    assert scores.calibration_error == pytest.approx(0.05)
    assert "b as a: 1" in str(scores)


def test_blank_and_empty_are_one_answer(tmp_path):
    (tmp_path / "p.csv").write_text("file,best_label,best_confidence\n1,empty,1\n2,Wild_pig,1\n")
    (tmp_path / "l.csv").write_text("file,label\n1,Blank\n2,wild pig\n")
    assert camtrap.evaluate(tmp_path / "p.csv", tmp_path / "l.csv").accuracy == 1


def test_commands_learn_real_frames_and_score_days_held_out(tmp_path, command):
    folder = shared("data/wildlife/nacti_ca01")
    table = pd.read_csv(folder / "labels.csv").query("label in ['bobcat', 'cattle', 'empty']")
    table = table.groupby("label").sample(36, random_state=0)
    held = (
        table.groupby("label")["datetime"].transform(lambda t: pd.factorize(t.str[:10])[0]) % 3 == 1
    )
    held = table["datetime"].str[:10].isin(table["datetime"].str[:10][held])
    table[~held].to_csv(tmp_path / "train.csv", index=False)
    table[held].to_csv(tmp_path / "test.csv", index=False)
    (tmp_path / "new").mkdir()
    for file in table["file"][held]:
        shutil.copy(folder / file, tmp_path / "new")
    taxonomy = shared("data/wildlife/taxonomy/speciesnet_taxonomy.csv")
    model, out = tmp_path / "model", tmp_path / "out"
    options = ["--taxonomy", taxonomy, "--images", folder, "--side", 140, "--out", model]
    trained = command("train", tmp_path / "train.csv", *options)
    assert trained.returncode == 0, trained.stderr
    assert "Held-out days" in trained.stdout
    assert command("run", tmp_path / "new", "--model", model, "--out", out).returncode == 0
    assert "Balanced accuracy" in command("evaluate", out, tmp_path / "test.csv").stdout
    scores = camtrap.evaluate(out, tmp_path / "test.csv")
    assert scores.frames == held.sum()
    assert scores.balanced_accuracy > 0.75


def test_model_is_safetensors_with_a_card_and_no_local_path(model):
    files = [path for path in model.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".md"}
    assert len({path.stat().st_mode for path in files}) == 1
    assert "puma (18)" in (model / "README.md").read_text()
    assert not any(model.parent.name in p.read_text() for p in files if p.suffix != ".safetensors")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"training_steps": 0}, "never trained"),
        ({"version": 2}, "newer"),
        ({"kind": "reid"}, "not a classifier"),
        ({"labels": 1}, "damaged"),
        ({"side": 0}, "damaged"),
        ({"design": {"context": "atention"}}, "damaged"),
        ({"width": 5}, "another model"),
    ],
)
def test_unusable_model_is_refused(model, tmp_path, change, words):
    settings = json.loads((model / "camtrap.json").read_text())
    (tmp_path / "camtrap.json").write_text(json.dumps(settings | change))
    shutil.copy(model / "model.safetensors", tmp_path)
    with pytest.raises(InputError, match=words):
        camtrap.run(model.parent / "images", tmp_path / "out", model=tmp_path)


def test_backbone_with_only_pickled_weights_is_refused(model, tmp_path):
    shutil.copytree(
        model / "backbone", tmp_path / "old", ignore=shutil.ignore_patterns("*.safetensors")
    )
    torch.save({}, tmp_path / "old/pytorch_model.bin")
    with pytest.raises(InputError, match="with safetensors weights"):
        camtrap.train(model.parent / "labels.csv", tmp_path / "model", backbone=tmp_path / "old")


def test_backbone_that_cannot_take_the_side_is_refused_at_once(model, tmp_path):
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    tiny = ViTConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=12, patch_size=56)
    ViTModel(tiny).save_pretrained(tmp_path)
    ViTImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="cannot describe an image of 32 pixels"):
        camtrap.train(model.parent / "labels.csv", tmp_path / "m", backbone=tmp_path, side=32)


def test_two_labels_and_no_empty_frames_train_uncalibrated(tmp_path, command):
    paths = station(tmp_path / "A", ["puma", "lynx"] * 2)
    pd.DataFrame({"file": paths, "label": ["PU", "LY"] * 2}).to_csv(tmp_path / "l.csv")
    options = ("--backbone", SMALL["backbone"], "--side", 64, "--out", tmp_path / "m")
    assert "not calibrated" in command("train", tmp_path / "l.csv", *options).stderr
    table = camtrap.run(tmp_path / "A", tmp_path / "out", model=tmp_path / "m")
    assert list(table["taxon"]) == ["PU", "LY"] * 2
    assert set(table["rank"]) == {"unranked"}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("file,kind\nA/000.jpg,x", "no column 'label'"),
        ("file,label\nA/000.jpg,x", "two labels"),
        ("file,label\nB/1.jpg,x", "--images"),
        ("file,label\nA/000.jpg,empty\nA/001.jpg,blank", "each mean an empty"),
    ],
)
def test_bad_labels_are_refused_before_any_long_step(tmp_path, command, rows, words):
    station(tmp_path / "A", ["puma", "lynx"])
    (tmp_path / "l.csv").write_text(rows)
    assert_refused(command("train", tmp_path / "l.csv", "--out", tmp_path / "m"), "l.csv", words)
    assert not (tmp_path / "m").exists()
