"""A site, as a Flower client. It is the same in a simulation and over the network.

The coordinator's `fit` instruction has four stages: "prepare" brings the plan and the frozen
weights, once; "train" is a round; "profile" brings the final weights, and asks for the profiles
of the site's labels; "finish" brings those weights with every site's profiles.
"""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from flwr.client import Client
from flwr.common import (
    Code,
    FitIns,
    FitRes,
    GetPropertiesIns,
    GetPropertiesRes,
    Parameters,
    Status,
)
from safetensors.torch import load

from conservai_geo import InputError, warn
from conservai_hsa.model import profiles
from conservai_hsa.model.devices import usable_device
from conservai_hsa.model.network import Model, Tensors
from conservai_hsa.model.storage import MODEL_FILE, Header, to_bytes, write_tensors
from conservai_hsa.model.training import Examples, read_examples, train_locally
from conservai_hsa.plan import Declaration, Modality, Plan
from conservai_hsa.records.observations import Observations
from conservai_hsa.records.pairs import Pairs, find_pairs
from conservai_hsa.records.red_list import RedList

if TYPE_CHECKING:
    from conservai_hsa.model.privacy import Ledger, PrivateTraining

PROTOCOL = 1
_OK = Status(Code.OK, "")


def pack(tensors: Tensors) -> Parameters:
    return Parameters([to_bytes(tensors)], "safetensors")


def unpack(parameters: Parameters) -> Tensors:
    (content,) = parameters.tensors
    return load(content)


class Site(Client):
    """Trains on one table. With `privacy`, by DP-SGD; with `out`, it keeps the final model."""

    def __init__(
        self,
        observations: Observations,
        privacy: tuple[RedList, Ledger] | None = None,
        out: Path | None = None,
        device: str = "cpu",
    ) -> None:
        self.device = usable_device(device)
        self.observations = observations.labelled()
        self.out = out
        self.ledger = privacy[1] if privacy else None
        self.model: Model | None = None
        self.examples: dict[Modality, Examples] = {}
        self.pairs: Pairs = {}
        self.private: PrivateTraining | None = None
        own = self.observations
        species = {m: tuple(sorted(set(own.of(m)["label"]))) for m in own.modalities}
        if privacy:
            # Which species were really recorded is part of the secret.
            privacy[0].check_covers(own)
            species = dict.fromkeys(species, tuple(sorted(privacy[0].ranks)))
        epsilon = self.ledger.epsilon if self.ledger else None
        self.declaration = Declaration(species=species, epsilon=epsilon)

    def get_properties(self, ins: GetPropertiesIns) -> GetPropertiesRes:
        if ins.config.get("protocol") != PROTOCOL:
            raise InputError("The coordinator runs another version. Install the same at both ends.")
        return GetPropertiesRes(_OK, {"declaration": self.declaration.model_dump_json()})

    def fit(self, ins: FitIns) -> FitRes:
        tensors, stage = unpack(ins.parameters), ins.config["stage"]
        if stage == "prepare":
            self._prepare(Plan.model_validate_json(str(ins.config["plan"])), tensors)
        elif self.model is None:
            raise ConnectionError("The coordinator sent weights before a plan.")
        elif stage == "train":
            return self._train(self.model, tensors, ins)
        elif stage == "profile":
            return FitRes(_OK, pack(self._profiles(self.model, tensors)), 0, {})
        elif self.out is not None:
            plan = self.model.plan
            taught = {modality: plan.taught[modality] for modality in self.model.modalities}
            own = plan.model_copy(update={"taught": taught})
            header = Header(kind="federated model", plan=own, round=plan.training.rounds)
            write_tensors(self.out / MODEL_FILE, header, self.model.fixed() | tensors)
        return FitRes(_OK, pack({}), 0, {})

    def _profiles(self, model: Model, weights: Tensors) -> Tensors:
        if self.ledger is not None:  # A profile has no noise, so it would break the guarantee.
            return {}
        model.load_state_dict(model.fixed() | weights)
        measured = {
            m: profiles.measure(partial(model.encode, m), m, own.inputs, own.labels, own.rows)
            for m, own in self.examples.items()
        }
        return profiles.as_tensors(measured)

    def _prepare(self, plan: Plan, fixed: Tensors) -> None:
        if self.model is not None and self.model.plan == plan:
            return  # The coordinator is back after a break.
        model = Model(plan, self.observations.modalities)
        model.load_state_dict(model.trained() | fixed)
        model.to(self.device)
        usable = self._known_to(model)
        self.examples = {m: read_examples(model, usable, m) for m in usable.modalities}
        read = np.concatenate([own.rows for own in self.examples.values()])
        usable = usable.where(usable.rows.index.isin(read))
        aligned = plan.training.alignment > 0
        self.pairs = find_pairs(usable, plan.training.pair_minutes) if aligned else {}
        if self.ledger is not None:
            self.private = self._private_training(model, self.ledger)
        self.model = model

    def _known_to(self, model: Model) -> Observations:
        """Drop what the model has no place for, which happens to a site that joins late."""
        rows = self.observations.rows
        known = rows["modality"].isin(model.modalities)
        known &= np.array(model.plan.positions(rows["label"])) >= 0
        if not known.any():
            raise InputError(
                f"{self.observations.path}: training began without this site, and the model has "
                "none of its sensors and species. Ask the operator to start afresh."
            )
        reason = "training began without this site, and the model lacks the species or the sensor"
        self.observations.leave_out(rows.index[~known], reason)
        return self.observations.where(known)

    def _private_training(self, model: Model, ledger: Ledger) -> PrivateTraining:
        from conservai_hsa.model.privacy import PrivateTraining

        if self.pairs:
            warn(
                f"{self.observations.path}: pairs are not aligned in private training, "
                "because that loss ties one record's gradient to another's."
            )
        private = PrivateTraining(model, self.examples, ledger)
        if not ledger.affords(private.step):
            raise InputError(self._budget_spent(ledger))
        return private

    def _budget_spent(self, ledger: Ledger) -> str:
        return (
            f"{self.observations.path} has spent its privacy budget (ε = {ledger.spent():.2f} of "
            f"{ledger.epsilon:.2f}, in {ledger.path}), so it trains no more."
        )

    def _train(self, model: Model, start: Tensors, ins: FitIns) -> FitRes:
        trained = model.trained()
        with torch.no_grad():
            for name, weight in trained.items():
                weight.copy_(start[name])
        absent = torch.zeros(len(model.plan.species), dtype=torch.bool)
        absent[json.loads(str(ins.config["absent"]))] = True
        if self.private is None:
            random = np.random.default_rng([model.plan.training.seed, int(ins.config["round"])])
            train_locally(model, self.examples, self.pairs, absent, random)
            counts = {modality: len(own.rows) for modality, own in self.examples.items()}
        elif self.private.train(absent):
            counts = {modality: len(rows) for modality, rows in self.private.records.items()}
        else:
            warn(self._budget_spent(self.private.ledger))
            return FitRes(Status(Code.FIT_NOT_IMPLEMENTED, "budget spent"), pack({}), 0, {})
        update = {name: weight.cpu() - start[name] for name, weight in trained.items()}
        counts = dict.fromkeys(model.modalities, 0) | counts
        return FitRes(
            _OK, pack(update), sum(counts.values()), {str(m): n for m, n in counts.items()}
        )
