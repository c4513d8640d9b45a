import io
import os
import shutil

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import soundfile
import timm
import torch
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import new_model
from conservai_hsa.model.storage import MODEL_FILE, read_header, read_tensors
from conservai_hsa.plan import Declaration, Training
from safetensors.torch import save_file

from conservai_geo import DataWarning
from tests.hsa.synthetic import HOLDINGS, IMPALA, LION, OWL, ZEBRA, barcode, call, write_table
from tests.support import assert_refused, require, shared


def predicted(hsa, *arguments):
    process = hsa("predict", *arguments)
    assert process.returncode == 0, process.stderr
    return pd.read_csv(io.StringIO(process.stdout))


def accuracy(hsa, model, table):
    return (predicted(hsa, model, table)["label"] == pd.read_csv(table)["label"]).mean()


@pytest.mark.parametrize("site", HOLDINGS)
def test_one_model_names_new_records_of_every_sensor(tmp_path, hsa, simulated, site):
    table = write_table(tmp_path / "new.csv", HOLDINGS[site], each=2, seed=1)
    answers = predicted(hsa, simulated, table)
    assert list(answers["label"]) == list(pd.read_csv(table)["label"])
    assert answers["confidence"].between(0.5, 1).all()


def test_three_sites_with_a_third_of_24_real_species_each_learn_them_all(tmp_path, hsa):
    barcodes = pd.read_csv(shared("data/wildlife/coi_barcodes/barcodes.csv"))
    species = barcodes["species"].value_counts().index[:24]
    table = barcodes[barcodes["species"].isin(species)]
    table = table.rename(columns={"species": "label", "sequence": "input"}).assign(
        modality="genomic"
    )
    is_test = table.groupby("label").cumcount() % 4 == 0
    table[is_test].to_csv(tmp_path / "test.csv", index=False)
    sites = [tmp_path / f"{number}.csv" for number in range(3)]
    for number, path in enumerate(sites):
        table[~is_test & table["label"].isin(species[number::3])].to_csv(path, index=False)
    assert hsa("simulate", *sites, "--out", tmp_path / "model").returncode == 0
    assert accuracy(hsa, tmp_path / "model", tmp_path / "test.csv") >= 0.8


def test_real_sound_is_learned_with_the_default_backbone(tmp_path, hsa):
    folder = shared("data/wildlife/esc10_audio")
    clips = pd.read_csv(folder / "labels.csv").groupby(["label", "fold"]).head(3)
    clips = clips.assign(modality="acoustic", input=[folder / file for file in clips.pop("file")])
    for name, keep in {"train": clips["fold"] < 5, "test": clips["fold"] == 5}.items():
        clips[keep].to_csv(tmp_path / f"{name}.csv", index=False)
    require(BackboneChoice().fetch(["acoustic"])["acoustic"][1], "ResNet-18 cannot be downloaded")
    process = hsa("simulate", tmp_path / "train.csv", "--out", tmp_path / "model")
    assert "resnet18, pretrained (timm/resnet18.a1_in1k), frozen" in process.stdout
    assert accuracy(hsa, tmp_path / "model", tmp_path / "test.csv") >= 0.75


def test_windows_follow_a_long_recording(tmp_path, hsa, simulated):
    random = np.random.default_rng(1)
    sound = np.concatenate([call(name, random) for name in (OWL, LION, OWL)])
    soundfile.write(tmp_path / "night.flac", sound, 16_000)
    (tmp_path / "new.csv").write_text("modality,input\nacoustic,night.flac\n")
    windows = predicted(hsa, simulated, tmp_path / "new.csv", "--windows")
    assert windows[["seconds", "label"]].to_numpy().tolist() == [[0, OWL], [5, LION], [10, OWL]]
    assert list(predicted(hsa, simulated, tmp_path / "new.csv")["label"]) == [OWL]


def test_unreadable_inputs_keep_their_rows_and_the_rest_goes_on(tmp_path, hsa, simulated):
    good = pd.read_csv(write_table(tmp_path / "new.csv", {"visual": [LION]}, each=1))["input"][0]
    (tmp_path / "cut.jpg").write_bytes((tmp_path / good).read_bytes()[:700])
    (tmp_path / "empty").touch()
    rows = [
        ("visual", "cut.jpg", "damaged"),
        ("visual", "gone.jpg", "there is no file"),
        ("visual", "empty", "the file is empty"),
        ("visual", "new.csv", "not an image"),
        ("acoustic", "empty", "damaged"),
        ("trajectory", "empty", "empty"),
        ("genomic", "ACGT" * 200 + "X", "neither a file nor a sequence"),
        ("genomic", "", "no input"),
        ("visual", good, ""),
    ]
    pd.DataFrame(rows, columns=["modality", "input", "note"]).to_csv(
        tmp_path / "new.csv", index=False
    )
    answers = predicted(hsa, simulated, tmp_path / "new.csv").fillna("")
    assert list(answers["label"]) == [""] * 8 + [LION]
    for (*_, words), problem in zip(rows, answers["problem"], strict=True):
        assert words in problem


def test_training_names_the_rows_that_it_leaves_out(tmp_path, hsa):
    table = write_table(tmp_path / "site.csv", {"genomic": [LION, OWL]}, each=1)
    table.write_text(f"{table.read_text()}genomic,gone.fasta,{LION}\ngenomic,{'ACGT' * 9},\n")
    process = hsa("simulate", table, "--out", tmp_path / "model", "--rounds", 1)
    assert process.returncode == 0
    assert "row 4: 'gone.fasta'" in process.stderr
    assert "row 5: no label" in process.stderr


def test_a_spreadsheets_table_gives_the_clean_tables_answers(tmp_path, hsa, simulated):
    sequence = barcode(IMPALA, np.random.default_rng(1))
    (tmp_path / "étang 1").mkdir()
    (tmp_path / "étang 1" / "a.fasta").write_text(f">a\n{sequence}\n")
    text = "Samples\r\n\r\n Modality ;INPUT;Latitude\r\neDNA;étang 1\\a.fasta;-24,5\r\n;;\r\n"
    text += f"Genomic;{sequence};"
    (tmp_path / "new.csv").write_text(text, "utf-8-sig", newline="")
    answers = predicted(hsa, simulated, tmp_path / "new.csv")
    assert answers[["row", "label"]].to_numpy().tolist() == [[4, IMPALA], [6, IMPALA]]


def test_date_order_settles_a_sites_table_and_its_tracks(tmp_path, hsa, simulated):
    fixes = "".join(f"04/03/2024 0{hour}:00,31.5{hour},-24.5\n" for hour in range(6))
    (tmp_path / "a.csv").write_text(f"timestamp,longitude,latitude\n{fixes}")
    rows = "".join(f"trajectory,a.csv,{name},04/03/2024\n" for name in (LION, ZEBRA))
    (table := tmp_path / "site.csv").write_text(f"modality,input,label,timestamp\n{rows}")
    simulate = ["simulate", table, "--out", tmp_path / "model", "--rounds", 1]
    for command in (simulate, ["predict", simulated, table]):
        assert_refused(hsa(*command), "--date-order")
        assert hsa(*command, "--date-order", "dmy").returncode == 0
    hsa("keys", tmp_path / "keys")
    hsa("enrol", tmp_path / "keys", "a", "--out", tmp_path / "a.pem")
    site = ["site", table, "--key", tmp_path / "a.pem", "--address", "no address"]
    assert_refused(hsa(*site), "--date-order")
    assert_refused(hsa(*site, "--date-order", "dmy"), "HOST:PORT")


def test_a_label_is_never_a_formula(tmp_path, hsa):
    table = write_table(tmp_path / "site.csv", {"genomic": ["=1+1", "@A1"]}, each=1)
    hsa("simulate", table, "--out", tmp_path / "model", "--rounds", 1)
    assert set(predicted(hsa, tmp_path / "model", table)["label"]) <= {"'=1+1", "'@A1"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("modality,input,label\nsonar,a,b\n", "row 2: the modality is 'sonar'"),
        ("modality,label\nvisual,b\n", "input"),
        ("modality,input\nvisual,a\n", "no row with both"),
        ("modality,input,label\n", "site.csv"),
        ("", "site.csv"),
        ("modality,input,label\ngenomic,a.fa,Lion\ngenomic,b.fa,Owl\n", "row 2: 'a.fa'"),
        ("modality,input,label\ngenomic,a.fa,Lion\n", "two labels"),
        pytest.param(f"modality,input,label\ngenomic,a,{'ACGT' * 99}\n", "row 2", id="long label"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, hsa, text, words):
    (tmp_path / "site.csv").write_text(text)
    assert_refused(hsa("simulate", tmp_path / "site.csv", "--out", tmp_path / "model"), words)


def test_bad_arguments_are_refused_and_nothing_is_overwritten(tmp_path, hsa, reserves):
    simulate = ["simulate", reserves["east"], "--out", tmp_path]
    assert_refused(hsa(*simulate, "--rounds", 0), "--rounds")
    assert_refused(hsa(*simulate, "--alignment", "nan"), "--alignment")
    assert_refused(hsa(*simulate, reserves["east"]), "twice")
    assert_refused(hsa(*simulate, "--visual-backbone", "resnot"), "resnot")
    (tmp_path / MODEL_FILE).write_text("another tool's")
    assert_refused(hsa(*simulate), "not written by")
    assert_refused(hsa(*simulate[:-1], tmp_path / MODEL_FILE), "is a file")
    assert (tmp_path / MODEL_FILE).read_text() == "another tool's"


def test_what_is_no_model_is_refused(tmp_path, hsa, reserves, simulated):
    def predict():
        return hsa("predict", tmp_path, reserves["west"])

    assert_refused(predict(), "no finished model")
    torch.save({"head.weight": torch.ones(1)}, tmp_path / MODEL_FILE)
    assert_refused(predict(), "not written by")
    save_file({}, tmp_path / MODEL_FILE, {"conservai_hsa_format": "2"})
    assert_refused(predict(), "format 2", "Upgrade")
    shutil.copy(simulated / MODEL_FILE, tmp_path)
    os.truncate(tmp_path / MODEL_FILE, 100_000)
    assert_refused(predict(), "damaged")


@pytest.mark.parametrize(
    ("served", "used"),
    [
        ("efficientnet_b0", "efficientnet_b0, pre"),
        ("resnet18", "resnet18, pre"),
        ("-", "b0, not pre"),
    ],
)
def test_the_backbone_that_stands_in_is_stated(monkeypatch, recwarn, served, used):
    def download(repository, file, **options):
        if served not in repository:
            raise OSError("404")
        return file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    backbone, _ = BackboneChoice().fetch(["visual"])["visual"]
    assert used in str(backbone)
    said = [str(each.message) for each in recwarn if each.category is DataWarning]
    assert [used in message for message in said] == ([] if served == "efficientnet_b0" else [True])


def test_a_pretrained_efficientnet_gives_timms_own_features(tmp_path):
    network = timm.create_model("efficientnet_b0")
    pictures = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    mean, std = (
        torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
    )
    with torch.no_grad():
        for _ in range(30):  # Gives the batch norms statistics of their own.
            network(torch.randn(2, 3, 64, 64))
        expected = network.eval().forward_features((pictures / 255 - mean) / std).amax((2, 3))
    save_file(network.state_dict(), tmp_path / MODEL_FILE)
    (tmp_path / "config.json").write_text('{"architecture": "efficientnet_b0"}')
    site = Declaration(species={"visual": (LION, OWL)})
    model = new_model([site], BackboneChoice(str(tmp_path)), Training())
    features = model.encoder("visual").prepare(pictures.to(torch.uint8))
    expected = torch.nn.functional.layer_norm(expected, [1280])
    assert expected.std() > 0.5
    torch.testing.assert_close(features, expected, atol=1e-3, rtol=1e-3)
    assert not any("backbone" in name for name in model.trained())


def test_efficientnet_trains_from_scratch(tmp_path, hsa):
    table = write_table(tmp_path / "site.csv", {"visual": [LION, ZEBRA]}, each=1)
    choice = ["--visual-backbone", "untrained:efficientnet_b0"]
    process = hsa("simulate", table, "--out", tmp_path / "model", "--rounds", 6, *choice)
    assert "efficientnet_b0, not pretrained" in process.stdout
    assert accuracy(hsa, tmp_path / "model", table) == 1


def test_a_backbone_with_layers_after_its_pooling_trains(tmp_path, hsa):
    table = write_table(tmp_path / "site.csv", {"visual": [LION, ZEBRA]}, each=1)
    choice = ["--visual-backbone", "untrained:test_convnext"]
    process = hsa("simulate", table, "--out", tmp_path / "model", "--rounds", 1, *choice)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("fine_tune", [[], ["--fine-tune"]])
def test_only_fine_tuning_changes_a_pretrained_backbone(tmp_path, hsa, backbone, fine_tune):
    table = write_table(tmp_path / "site.csv", {"visual": [LION, ZEBRA]}, each=1)
    hsa(
        "simulate",
        table,
        "--out",
        tmp_path,
        "--rounds",
        2,
        "--visual-backbone",
        backbone,
        *fine_tune,
    )
    assert read_header(tmp_path / MODEL_FILE).plan.backbones["visual"].frozen != bool(fine_tune)
    now = read_tensors(tmp_path / MODEL_FILE)["visual.backbone.network.conv1.0.weight"]
    change = (now - read_tensors(backbone / MODEL_FILE)["conv1.0.weight"]).abs().max()
    assert 0 < change < 0.01 if fine_tune else change == 0
