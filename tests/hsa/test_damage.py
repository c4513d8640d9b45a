"""Damaged tables, records, keys, ledgers and models are read or refused."""

import numpy as np
import pytest
import soundfile
from conservai_hsa.federation import keys
from conservai_hsa.federation.site import Site
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import new_model
from conservai_hsa.model.privacy import Ledger, Steps
from conservai_hsa.model.storage import MODEL_FILE, Header, load_model, write_tensors
from conservai_hsa.model.training import read_examples
from conservai_hsa.plan import Declaration, Training
from conservai_hsa.records.observations import read_observations
from conservai_hsa.records.pairs import find_pairs
from conservai_hsa.records.red_list import read_red_list
from conservai_hsa.surveys import check_source
from safetensors.torch import save_file

from tests.fuzzing import assert_survives_damage
from tests.hsa.synthetic import LION, OWL, barcode, call, movebank, write_image

TABLE = """modality,input,label,station,latitude,longitude,timestamp,start,end,pair
visual,a.jpg,Panthera leo,Pan,-24.5,31.5,2024-03-05 06:02,2024-03-01,2024-04-10,
acoustic,a.wav,Panthera leo,Pan,,,2024-03-05 06:00,2024-03-01,2024-04-10,
genomic,ACGTACGTACGTAC,Bubo lacteus,,-24.6,31.5,,2024-03-06,,7
trajectory,a.csv,Bubo lacteus,,,,,,,7
"""


def test_a_sites_table(tmp_path, model):
    write_tensors(
        tmp_path / MODEL_FILE, Header(kind="simulated model", plan=model.plan, round=1), {}
    )
    (path := tmp_path / "site.csv").write_text(TABLE)

    def read():
        find_pairs(Site(read_observations(path)).observations, 60)
        check_source(tmp_path, [path])

    assert_survives_damage(path, read, rounds=25)


@pytest.fixture(scope="module")
def model(backbone):
    site = Declaration(
        species=dict.fromkeys(["visual", "acoustic", "trajectory", "genomic"], (LION, OWL))
    )
    return new_model([site], BackboneChoice(str(backbone), str(backbone)), Training())


def write_fasta(path, random):
    path.write_text(f">a\n{barcode(LION, random, 40)}\n>b\n{barcode(OWL, random, 40)}\n")


def write_movebank(path, random):
    movebank(LION, random, fixes=5).to_csv(path, index=False)


def write_metres(path, random):
    path.write_text("t_seconds,x_m,y_m\n0,0,0\n60,5,1.5\n120,9,7\n180,2,30\n240,0,1\n")


def write_photo(path, random):
    write_image(path, LION, random)


def write_call(path, random):
    soundfile.write(path, call(OWL, random, rate=8000)[:200], 8000)


@pytest.mark.parametrize(
    ("modality", "name", "write"),
    [
        ("genomic", "a.fasta", write_fasta),
        ("trajectory", "a.csv", write_movebank),
        ("trajectory", "a.txt", write_metres),
        ("visual", "a.jpg", write_photo),
        ("visual", "a.png", write_photo),
        ("acoustic", "a.wav", write_call),
        ("acoustic", "a.flac", write_call),
    ],
)
def test_a_record(tmp_path, model, modality, name, write):
    write(tmp_path / name, np.random.default_rng(0))
    (tmp_path / "site.csv").write_text(f"modality,input,label\n{modality},{name},{LION}\n")
    observations = read_observations(tmp_path / "site.csv")

    def read():
        assert read_examples(model, observations, modality).inputs.isfinite().all()

    assert_survives_damage(tmp_path / name, read, rounds=25)


def test_a_red_list(tmp_path):
    (path := tmp_path / "red.csv").write_text(f"species,category\n{LION},VU\nempty,not wild\n")
    assert_survives_damage(path, lambda: read_red_list(path).epsilon(), rounds=40)


def test_a_ledger(tmp_path):
    Ledger(4.0, path := tmp_path / "ledger.json").charge(Steps(noise=3, sample_rate=1, count=2))
    assert_survives_damage(path, lambda: Ledger(4.0, path).spent())


def test_a_key(tmp_path):
    keys.make_keys(tmp_path / "keys")
    keys.enrol(tmp_path / "keys", "a", path := tmp_path / "a.pem")
    assert_survives_damage(path, lambda: keys.Identity.read(path).pem())


def test_a_models_header(tmp_path):
    site = Declaration(species={"trajectory": (LION, OWL)})
    new = new_model([site], BackboneChoice(), Training())
    header = Header(kind="simulated model", plan=new.plan, round=1)
    (text := tmp_path / "header.json").write_text(header.model_dump_json(indent=1))
    path, tensors = tmp_path / MODEL_FILE, new.state_dict()

    def read():
        header = text.read_bytes().decode(errors="replace")
        save_file(tensors, path, {"conservai_hsa_format": "1", "header": header})
        plan = load_model(path).plan
        assert -1 not in plan.positions(name for own in plan.taught.values() for name in own)

    assert_survives_damage(text, read)
