import numpy as np
import pandas as pd
import pytest
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.plan import Training
from conservai_hsa.records.observations import read_observations
from conservai_hsa.records.pairs import find_pairs

from conservai_geo import DataWarning
from tests.hsa.synthetic import IMPALA, LION, ZEBRA, write_table


def pairs_in(folder, text):
    (folder / "site.csv").write_text(text)
    found = find_pairs(read_observations(folder / "site.csv"), minutes=60)
    return {modalities: rows.tolist() for modalities, rows in found.items()}


def test_records_of_one_species_place_and_hour_co_occur(tmp_path):
    text = """modality,input,label,station,latitude,longitude,timestamp
visual,a,Lion,Pan,,,2024-01-01 10:00
acoustic,near,lion,PAN,,,2024-01-01 10:50
acoustic,late,Lion,Pan,,,2024-01-01 11:10
acoustic,elsewhere,Lion,Ridge,,,2024-01-01 10:00
acoustic,another,Owl,Pan,,,2024-01-01 10:00
acoustic,undated,Lion,Pan,,,
visual,b,Owl,,-24.5001,31.5,2024-01-01 10:00
genomic,by position,Owl,,-24.5,31.5001,2024-01-01 10:00
genomic,nowhere,Lion,,,,2024-01-01 10:00
"""
    expected = {("visual", "acoustic"): [[2, 3]], ("visual", "genomic"): [[8, 9]]}
    assert pairs_in(tmp_path, text) == expected


def test_the_pair_column_joins_rows_of_one_label(tmp_path):
    text = "modality,input,label,pair\nvisual,a,Lion,1\nvisual,b,Lion,1\ngenomic,c,Lion,1\n"
    with pytest.warns(DataWarning, match="different labels"):
        found = pairs_in(tmp_path, f"{text}genomic,d,Owl,1\ngenomic,e,Lion,NA\nvisual,f,Lion,NA\n")
    assert found == {("visual", "genomic"): [[2, 4], [3, 4]]}


def test_alignment_draws_modalities_together_and_keeps_species_apart(tmp_path, backbone):
    path = write_table(
        tmp_path / "a.csv", dict.fromkeys(["visual", "genomic"], (LION, IMPALA, ZEBRA)), 3
    )
    pd.read_csv(path).assign(pair=np.tile(range(9), 2)).to_csv(path, index=False)
    within, between = {}, {}
    usual = Training().alignment
    for weight in (0, usual):
        sites = {"a": (site := Site(read_observations(path)))}
        training = Training(rounds=25, alignment=weight)
        simulation.train(simulation.prepare(sites, BackboneChoice(str(backbone)), training), sites)
        with torch.no_grad():
            photos, barcodes = (site.model.embed(m, e.inputs) for m, e in site.examples.items())
        same = site.examples["visual"].labels[:, None] == site.examples["genomic"].labels
        distances = torch.cdist(photos, barcodes)
        within[weight], between[weight] = distances[same].mean(), distances[~same].min()
    assert within[usual] < 0.7 * within[0]
    assert between[usual] > 1
