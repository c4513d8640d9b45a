import dataclasses

import pytest
import torch
from conservai_hsa.federation import simulation
from conservai_hsa.federation.checkpoints import read_checkpoint, write_checkpoint
from conservai_hsa.federation.site import Site, pack, unpack
from conservai_hsa.federation.strategy import ModalityStrategy, Update
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.storage import load_model
from conservai_hsa.plan import Declaration, Plan, Training
from conservai_hsa.records.observations import read_observations
from flwr.common import Parameters

from conservai_geo import DataWarning, InputError
from tests.hsa.synthetic import IMPALA, LION, OWL, ZEBRA, write_table


def site(folder, name, holdings, kind=Site):
    return kind(read_observations(write_table(folder / f"{name}.csv", holdings, each=3)))


def trained(sites, rounds=2):
    strategy = simulation.prepare(sites, BackboneChoice(), Training(rounds=rounds))
    simulation.train(strategy, sites)
    return strategy


def bare_strategy(names, rounds=10):
    plan = Plan.agree([Declaration(species={"genomic": ("a", "b")})], {}, Training(rounds=rounds))
    return ModalityStrategy(plan, {name: torch.zeros(3) for name in names}, {}, {})


def test_head_is_averaged_over_all_sites_and_an_encoder_over_its_own():
    def update(value, **counts):
        counts["head"] = sum(counts.values())
        return Update({f"{part}.w": torch.tensor(value) for part in counts}, counts)

    strategy = bare_strategy(["head.w", "visual.w", "genomic.w", "acoustic.w"])
    updates = [update(1.0, visual=10), update(2.0, visual=30, genomic=20), update(7.0, genomic=40)]
    means = {name: float(mean) for name, mean in strategy.average(updates).items()}
    assert means == pytest.approx({"head.w": 3.9, "visual.w": 1.75, "genomic.w": 32 / 6})


def test_the_coordinators_step_is_adams():
    strategy = bare_strategy(["head.w"])
    weight = torch.zeros(3)
    adam = torch.optim.Adam([weight], betas=(0.9, 0.99), maximize=True)
    for strategy.round, change in enumerate(torch.linspace(-1, 2, 30).cos().reshape(10, 3), 1):
        strategy.weights["head.w"] += strategy.step("head.w", change)
        adam.param_groups[0]["lr"], weight.grad = strategy._rate("head.w"), change
        adam.step()
    assert weight.abs().min() > 0
    torch.testing.assert_close(strategy.weights["head.w"], weight)


def test_sites_species_unite_with_one_spelling():
    sites = [
        Declaration(species={"genomic": ("PANTHERA LEO", "Bubo lacteus")}),
        Declaration(species={"trajectory": ("Panthera leo", "panthera_leo", "empty")}),
    ]
    plan = Plan.agree(sites, {}, Training())
    assert plan.species == ("Bubo lacteus", "Panthera leo", "empty")
    assert plan.taught["genomic"] == ("Bubo lacteus", "Panthera leo")
    assert plan.positions(["panthera  Leo", "Lynx lynx"]) == [1, -1]


def with_head(change):
    def spoil(reply):
        tensors = unpack(reply.parameters)
        return {"parameters": pack(tensors | {"head.weight": change(tensors["head.weight"])})}

    return spoil


FAULTS = {
    "nan": with_head(lambda head: head.index_fill(1, torch.tensor([5]), torch.nan)),
    "infinite": with_head(lambda head: head - torch.inf),
    "overflowing": with_head(lambda head: head + 1e30),
    "shape": with_head(lambda head: head[:1]),
    "type": with_head(lambda head: head.double()),
    "missing": lambda reply: {"parameters": pack({})},
    "another's encoder": lambda reply: {
        "parameters": pack(unpack(reply.parameters) | {"visual.project.bias": torch.ones(256)})
    },
    "garbage": lambda reply: {"parameters": Parameters([b"not tensors"], "safetensors")},
    "nothing": lambda reply: {"parameters": Parameters([], "safetensors")},
    "negative count": lambda reply: {"metrics": {"genomic": -5}},
    "nan count": lambda reply: {"metrics": {"genomic": float("nan")}},
    "no count": lambda reply: {"metrics": {}},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_update_changes_nothing(tmp_path, fault):
    class Faulty(Site):
        def fit(self, ins):
            reply = super().fit(ins)
            is_round = ins.config["stage"] == "train"
            return dataclasses.replace(reply, **FAULTS[fault](reply)) if is_round else reply

    holdings = {"genomic": [LION, IMPALA]}
    good = {"good": site(tmp_path, "good", holdings)}
    with pytest.warns(DataWarning, match="without bad: its update is rejected"):
        mixed = trained(good | {"bad": site(tmp_path, "bad", holdings, Faulty)})
    assert mixed.rounds_by_site == {"good": 2}
    torch.testing.assert_close(mixed.weights, trained(good).weights, rtol=0, atol=0)


def test_what_only_an_absent_site_knows_is_left_alone(tmp_path):
    here = {"here": site(tmp_path, "here", {"genomic": [LION, IMPALA]})}
    away = {"away": site(tmp_path, "away", {"trajectory": [ZEBRA]})}
    strategy = simulation.prepare(here | away, BackboneChoice(), Training(rounds=3))
    before = {name: tensor.clone() for name, tensor in strategy.weights.items()}
    simulation.train(strategy, here)
    moved = (strategy.weights["head.weight"] != before["head.weight"]).any(1)
    assert dict(zip(strategy.plan.species, moved.tolist(), strict=True)) == {
        LION: True,
        IMPALA: True,
        ZEBRA: False,
    }
    changed = {k.split(".")[0] for k in before if not torch.equal(before[k], strategy.weights[k])}
    assert changed == {"head", "genomic"}
    strategy.save_model(tmp_path, "federated model")
    assert load_model(tmp_path).plan.taught == {"genomic": (IMPALA, LION)}


def test_a_late_site_trains_on_what_the_model_has_room_for(tmp_path):
    first = {"first": site(tmp_path, "first", {"genomic": [LION, IMPALA]})}
    strategy = simulation.prepare(first, BackboneChoice(), Training(rounds=1))
    late = site(tmp_path, "late", {"genomic": [LION, OWL], "trajectory": [LION]})
    strategy.sites["late"] = late.declaration
    with pytest.warns(DataWarning, match="rows 5, 6, 7, 8, 9, 10: training began without"):
        late.fit(strategy.preparation("late"))
    simulation.train(strategy, first | {"late": late})
    assert strategy.rounds_by_site == {"first": 1, "late": 1}


def test_no_model_is_saved_without_an_update(tmp_path):
    with pytest.raises(ConnectionError, match="No site gave a usable update"):
        bare_strategy(["head.w"]).save_model(tmp_path, "simulated model")
    assert not any(tmp_path.iterdir())


def test_a_checkpoint_is_not_resumed_with_other_settings(tmp_path):
    write_checkpoint(tmp_path, bare_strategy(["head.w"], rounds=10))
    with pytest.raises(InputError, match="--rounds 10"):
        read_checkpoint(tmp_path, Training(rounds=20))
