"""Synthetic records of species that the model was not taught."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site, pack, unpack
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.privacy import Ledger
from conservai_hsa.model.storage import read_header, read_tensors, write_tensors
from conservai_hsa.plan import Training
from conservai_hsa.records.observations import read_observations
from conservai_hsa.records.red_list import read_red_list
from conservai_hsa.surveys import predicted_surveys

from conservai_geo import DataWarning
from tests.hsa.synthetic import IMPALA, LION, OWL, ZEBRA, barcode, write_table
from tests.hsa.test_study import observations
from tests.support import assert_refused

TAUGHT = [LION, IMPALA, ZEBRA, OWL]


def answers(hsa, model, folder, sequences, *options):
    pd.DataFrame({"modality": "genomic", "input": sequences}).to_csv(folder / "new.csv")
    done = hsa("predict", model, folder / "new.csv", *options)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))["label"]


def test_untaught_species_are_unknown_and_short_reads_of_taught_ones_are_not(
    hsa, simulated, tmp_path
):
    random = np.random.default_rng(5)
    strangers = [barcode(f"stranger {i}", random) for i in range(40)]
    assert (answers(hsa, simulated, tmp_path, strangers) == "Unknown").mean() >= 0.85
    assert set(answers(hsa, simulated, tmp_path, strangers, "--no-unknown")) <= set(TAUGHT)
    for length in (200, 100):
        reads = [barcode(name, random)[:length] for name in TAUGHT * 10]
        assert (answers(hsa, simulated, tmp_path, reads) == TAUGHT * 10).mean() >= 0.9


def test_unknown_is_no_species_in_b(simulated, tmp_path):
    table = observations(tmp_path, [("genomic", name, {}) for name in (ZEBRA, "Gorilla gorilla")])
    with pytest.warns(DataWarning, match="1 of 2 predictions are Unknown"):
        (survey,) = predicted_surveys(simulated, [table], 0, ())
    assert list(survey.detections["species"]) == [ZEBRA]
    assert len(predicted_surveys(simulated, [table], 0, (), unknown=False)[0].detections) == 2


def test_damaged_profiles_are_refused(hsa, simulated, tmp_path):
    path = simulated / "model.safetensors"
    tensors = read_tensors(path)
    del tensors["profiles.genomic.limits"]
    write_tensors(tmp_path / "model.safetensors", read_header(path), tensors)
    table = write_table(tmp_path / "new.csv", {"genomic": [LION]})
    assert_refused(hsa("predict", tmp_path, table), "profiles have the wrong shape")


def test_only_sound_profiles_of_enough_public_records_are_kept(tmp_path):
    def table(name, species, each=6):
        return read_observations(
            write_table(tmp_path / f"{name}.csv", {"genomic": [species]}, each)
        )

    (tmp_path / "list.csv").write_text(f"species,category\n{IMPALA},LC\n")
    sites = {
        "open": Site(table("open", LION)),
        "private": Site(
            table("private", IMPALA), (read_red_list(tmp_path / "list.csv"), Ledger(8, None))
        ),
        "small": Site(table("small", ZEBRA, each=2)),
        "faulty": Site(table("faulty", OWL)),
    }
    strategy = simulation.prepare(sites, BackboneChoice(), Training(rounds=2))
    simulation.train(strategy, sites)
    replies = {name: site.fit(strategy.profile_request(name)) for name, site in sites.items()}
    assert unpack(replies["private"].parameters) == unpack(replies["small"].parameters) == {}
    faulty = unpack(replies["faulty"].parameters)
    faulty["profiles.genomic.limits"] = faulty["profiles.genomic.limits"] * torch.nan
    replies["faulty"].parameters = pack(faulty)
    with pytest.warns(DataWarning, match="faulty .* impossible numbers"):
        strategy.keep_profiles(replies)
    assert strategy.profiles["genomic"].labels.tolist() == strategy.plan.positions([LION])
