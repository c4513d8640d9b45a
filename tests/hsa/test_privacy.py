import json
import math

import numpy as np
import pytest
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import Model
from conservai_hsa.model.privacy import CLIP, DELTA, Ledger, PrivateTraining
from conservai_hsa.model.training import Examples, species_losses
from conservai_hsa.plan import Training
from conservai_hsa.records.observations import read_observations
from conservai_hsa.records.red_list import read_red_list
from opacus.accountants import PRVAccountant

from conservai_geo import DataWarning, InputError
from tests.hsa.synthetic import IMPALA, LION, OWL, ZEBRA, write_table
from tests.support import assert_refused

LISTED = {LION: "VU", IMPALA: "LC", ZEBRA: "NT", OWL: "LC", "empty": "not wild"}


def red_list(folder, categories=LISTED):
    lines = ["species,category", *(f"{name},{word}" for name, word in categories.items())]
    (folder / "red.csv").write_text("\n".join(lines))
    return folder / "red.csv"


def private_site(folder, holdings=None, each=4):
    table = write_table(folder / "site.csv", holdings or {"genomic": [LION, IMPALA]}, each)
    declared = read_red_list(red_list(folder))
    return Site(read_observations(table), (declared, Ledger(4.0, folder / "ledger.json")))


def run(site, rounds, until=None, choice=None):
    strategy = simulation.prepare({"a": site}, choice or BackboneChoice(), Training(rounds=rounds))
    simulation.train(strategy, {"a": site}, until)
    return strategy


@pytest.mark.parametrize(
    ("category", "rank"),
    [("CR", 1), ("Endangered", 2), ("vu", 3), ("NT", 4), ("LC", 5), ("not wild", 6)]
    + [(unassessed, 1) for unassessed in ("DD", "NE", "")],
)
def test_the_most_threatened_species_sets_epsilon(tmp_path, category, rank):
    declared = read_red_list(red_list(tmp_path, {"empty": "not wild", LION: category}))
    assert declared.epsilon() == pytest.approx(8 * rank / 6)
    assert declared.epsilon(4, 2) == pytest.approx(4 * (rank / 6) ** 2)


def test_an_unknown_category_or_an_undeclared_label_is_refused(tmp_path):
    with pytest.raises(InputError, match="row 2: the category is 'rare'"):
        read_red_list(red_list(tmp_path, {LION: "rare"}))
    with pytest.raises(InputError, match="row 2: Lynx lynx is not in"):
        private_site(tmp_path, {"genomic": ["Lynx lynx"]})


def test_a_private_site_declares_its_list_and_not_what_it_recorded(tmp_path):
    assert set(private_site(tmp_path).declaration.species["genomic"]) == set(LISTED)


def test_the_budget_is_spent_once_across_restarts(tmp_path):
    run(private_site(tmp_path), rounds=5, until=3)
    part = json.loads((tmp_path / "ledger.json").read_text())["epsilon_spent"]
    assert 0 < part < 3.5
    restarted = private_site(tmp_path)
    assert restarted.ledger.spent() == pytest.approx(part)
    with pytest.warns(DataWarning) as caught:
        assert run(restarted, rounds=5).rounds_by_site == {"a": 2}
    assert "has spent its privacy budget" in str(caught[0].message)
    assert 3.95 < Ledger(4.0, tmp_path / "ledger.json").spent() <= 4
    with pytest.raises(InputError, match="has spent its privacy budget"):
        run(private_site(tmp_path), rounds=5)


@pytest.mark.parametrize(
    "text", ["", '{"format": 1, "epsilon_spent": 3, "delta": 1e-5, "steps": []}']
)
def test_a_damaged_ledger_is_not_taken_for_an_empty_one(tmp_path, text):
    (tmp_path / "ledger.json").write_text(text)
    with pytest.raises(InputError, match="Restore it"):
        private_site(tmp_path)


def test_a_tighter_accountant_agrees_that_epsilon_holds(tmp_path):
    site = private_site(tmp_path, each=200)
    run(site, rounds=50, until=1)
    step = site.private.step
    assert step.sample_rate < 0.5
    accountant = PRVAccountant()
    accountant.history = [(step.noise, step.sample_rate, 50)]
    assert 3.4 < accountant.get_epsilon(DELTA, eps_error=0.05) <= 4


@pytest.fixture(scope="module")
def every_sensor(tmp_path_factory, backbone):
    holdings = dict.fromkeys(["visual", "trajectory", "genomic"], (LION, ZEBRA))
    folder = tmp_path_factory.mktemp("private")
    site = Site(read_observations(write_table(folder / "a.csv", holdings | {"acoustic": [OWL]}, 2)))
    simulation.prepare({"a": site}, BackboneChoice(str(backbone), str(backbone)), Training())
    return site


@pytest.mark.parametrize("modality", ["visual", "acoustic", "trajectory", "genomic"])
def test_an_update_is_each_rows_clipped_gradient_plus_the_calibrated_noise(every_sensor, modality):
    model = Model(every_sensor.model.plan, [modality])
    model.encoder(modality).vary = lambda inputs, random: inputs
    own = every_sensor.examples[modality]
    # Each row's first window three times over: a row must count once however long it is.
    first = np.unique(own.rows, return_index=True)[1]
    own = Examples(*(values[first.repeat(3)] for values in (own.inputs, own.labels, own.rows)))
    weights = list(model.trained().values())
    absent = torch.zeros(len(model.plan.species), dtype=torch.bool)
    expected = 0
    for window in range(0, len(own.rows), 3):
        loss = species_losses(model, modality, own, np.array([window]), absent, None).sum()
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights)])
        assert gradient.norm() > CLIP
        expected += gradient * CLIP / gradient.norm()

    before = torch.nn.utils.parameters_to_vector(weights).detach()
    private = PrivateTraining(model, {modality: own}, Ledger(4.0), seed=0)
    assert private.train(absent)
    clipped = torch.cat([weight.summed_grad.flatten() for weight in weights])
    torch.testing.assert_close(clipped, expected, atol=1e-4, rtol=1e-3)
    change = torch.nn.utils.parameters_to_vector(weights).detach() - before
    noise = -change * len(first) / model.plan.training.site_rate - expected
    spread = private.step.noise * CLIP
    assert noise.std() == pytest.approx(spread, rel=4 / math.sqrt(2 * len(noise)))


def test_the_noise_does_not_follow_the_coordinators_seed(tmp_path):
    heads = []
    for name in "ab":
        (tmp_path / name).mkdir()
        site = private_site(tmp_path / name)
        site.observations = private_site(tmp_path).observations
        heads.append(run(site, rounds=1).weights["head.weight"])
    assert not torch.allclose(*heads)


def test_a_backbone_that_would_be_trained_is_refused(tmp_path, backbone):
    site = private_site(tmp_path, {"visual": [LION, IMPALA]})
    with pytest.raises(InputError, match="needs a frozen, pretrained backbone"):
        run(site, rounds=1, choice=BackboneChoice(str(backbone), fine_tune=True))


def test_the_command_states_each_sites_epsilon(tmp_path, hsa, reserves):
    arguments = ["simulate", reserves["west"], "--out", tmp_path / "model", "--rounds", 2]
    assert "DP-SGD at epsilon 4.00" in hsa(*arguments, "--red-list", red_list(tmp_path)).stdout
    assert_refused(hsa(*arguments, "--epsilon-max", 2), "--red-list")
