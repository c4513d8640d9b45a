"""Aggregation by modality: the one Flower strategy of simulations and real federations."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from flwr.common import Code, FitIns, FitRes, Parameters, Scalar
from flwr.server import ClientManager, Server
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import Strategy
from safetensors import SafetensorError
from torch import Tensor

from conservai_geo import warn
from conservai_hsa.federation.site import pack, unpack
from conservai_hsa.model import profiles
from conservai_hsa.model.network import HEAD, Tensors, part_of, share_of
from conservai_hsa.model.storage import MODEL_FILE, Header, write_tensors
from conservai_hsa.plan import Declaration, Modality, Plan

logging.getLogger("flwr").setLevel(logging.WARNING)

_MOMENTUM, _SQUARES = 0.9, 0.99
_WARM_UP_ROUNDS = 5
# Far above any honest step, and far below what would overflow when squared.
_LARGEST_CHANGE = 1e3
_MOST_EXAMPLES = 10**9


@dataclass(frozen=True)
class Update:
    """A site's change to each tensor, and the number of examples behind each part."""

    changes: Tensors
    counts: dict[str, int]


class ModalityStrategy(Strategy):
    """Averages the head over all sites, and each encoder over the sites that have its sensor.

    The average is applied with Adam (Reddi et al. 2021), whose state is `moments`.
    """

    def __init__(
        self, plan: Plan, weights: Tensors, fixed: Tensors, sites: dict[str, Declaration]
    ) -> None:
        self.plan, self.fixed, self.sites = plan, fixed, dict(sites)
        self.weights = {name: tensor.detach().clone() for name, tensor in weights.items()}
        self.moments: Tensors = {}
        self.profiles: dict[Modality, profiles.Profiles] = {}
        self.round = 0
        self.rounds_by_site: Counter[str] = Counter()
        self.round_bytes = 0
        self._asked: list[str] = []
        self._warned: set[tuple[str, str]] = set()

    def run_round(
        self, sites: ClientManager, timeout: float | None = None, workers: int | None = None
    ) -> list[BaseException]:
        """Run the next round, and return what went wrong. If no site answers, it does not count."""
        server = Server(client_manager=sites, strategy=self)
        server.set_max_workers(workers)
        outcome = server.fit_round(self.round + 1, timeout)
        failures = outcome[2][1] if outcome else []
        return [failure for failure in failures if isinstance(failure, BaseException)]

    def preparation(self, site: str) -> FitIns:
        plan = self.plan.model_dump_json()
        return FitIns(pack(self._share(self.fixed, site)), {"stage": "prepare", "plan": plan})

    def final_weights(self, site: str) -> FitIns:
        tensors = self._share(self.weights, site) | self._profiles_of(self.sites[site].species)
        return FitIns(pack(tensors), {"stage": "finish"})

    def profile_request(self, site: str) -> FitIns:
        return FitIns(pack(self._share(self.weights, site)), {"stage": "profile"})

    def keep_profiles(self, replies: Mapping[str, FitRes | None]) -> None:
        """Keep the profiles that the sites gave of their own labels, with the final weights."""
        given = []
        for site in sorted(self.rounds_by_site):
            try:
                given.append(self._checked_profiles(site, replies.get(site)))
            except ValueError as error:
                warn(f"Records unlike those of {site} may not be answered Unknown: {error}.")
        self.profiles = profiles.united(given)

    def _checked_profiles(
        self, site: str, reply: FitRes | None
    ) -> dict[Modality, profiles.Profiles]:
        if reply is None:
            raise ValueError("it was not there when training ended")
        try:
            tensors = unpack(reply.parameters)
        except (SafetensorError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError("its profiles are not safetensors") from error
        given = profiles.from_tensors(tensors, len(self.plan.species))
        for modality, own in given.items():
            declared = self.plan.positions(self.sites[site].species.get(modality, ()))
            if not Counter(own.labels.tolist()) <= Counter(declared):
                raise ValueError("its profiles are not of its own labels")
        return given

    def _profiles_of(self, modalities: Collection[Modality]) -> Tensors:
        return profiles.as_tensors({m: own for m, own in self.profiles.items() if m in modalities})

    def save_model(self, folder: Path, kind: Any) -> None:
        """Write the model, which claims nothing that only sites without an update declared."""
        if not self.rounds_by_site:
            raise ConnectionError("No site gave a usable update, so there is no model.")
        plan = self.plan.taught_by([self.sites[site] for site in self.rounds_by_site])
        header = Header(kind=kind, plan=plan, round=self.round)
        tensors = share_of(self.fixed | self.weights, plan.taught) | self._profiles_of(plan.taught)
        write_tensors(folder / MODEL_FILE, header, tensors)

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> list[tuple[ClientProxy, FitIns]]:
        sites = dict(client_manager.all())
        self._asked = sorted(sites)
        absent = json.dumps(self._absent_species(sites))
        config: dict[str, Scalar] = {"stage": "train", "round": server_round, "absent": absent}
        orders = [
            (sites[s], FitIns(pack(self._share(self.weights, s)), config)) for s in self._asked
        ]
        self.round_bytes = sum(len(order.parameters.tensors[0]) for _, order in orders)
        return orders

    def aggregate_fit(
        self,
        server_round: int,
        results: list[tuple[ClientProxy, FitRes]],
        failures: list[tuple[ClientProxy, FitRes] | BaseException],
    ) -> tuple[None, dict[str, Scalar]]:
        declined = [failure for failure in failures if isinstance(failure, tuple)]
        replies = {proxy.cid: reply for proxy, reply in results + declined}
        updates = {}
        for site in self._asked:  # In order of name, so that sums do not depend on who was first.
            try:
                updates[site] = self._checked(site, replies.get(site))
                self.round_bytes += len(replies[site].parameters.tensors[0])
            except ValueError as error:
                if (site, str(error)) not in self._warned:
                    self._warned.add((site, str(error)))
                    warn(f"Round {server_round} goes on without {site}: {error}.")
        if replies:
            self.round = server_round
            self.rounds_by_site.update(updates.keys())
            for name, change in self.average(updates.values()).items():
                self.weights[name] += self.step(name, change)
        return None, {}

    def average(self, updates: Collection[Update]) -> Tensors:
        """Return the mean change of each tensor that some site trained, by sample count."""
        means = {}
        for name in self.weights:
            part = part_of(name)
            trained = [update for update in updates if update.counts.get(part)]
            if total := sum(update.counts[part] for update in trained):
                shares = [u.changes[name] * (u.counts[part] / total) for u in trained]
                means[name] = sum(shares[1:], shares[0])
        return means

    def step(self, name: str, change: Tensor) -> Tensor:
        """Return Adam's move of one tensor. Each counts its own steps, as one may miss a round."""
        mean, square, steps = (
            self.moments.setdefault(f"{moment}/{name}", torch.zeros(shape))
            for moment, shape in (("mean", change.shape), ("square", change.shape), ("steps", ()))
        )
        count = int(steps.add_(1))
        mean.lerp_(change, 1 - _MOMENTUM)
        square.lerp_(change.square(), 1 - _SQUARES)
        spread = (square / (1 - _SQUARES**count)).sqrt() + 1e-8
        return self._rate(name) / (1 - _MOMENTUM**count) * mean / spread

    def _rate(self, name: str) -> float:
        training = self.plan.training
        warm_up = min(1, self.round / _WARM_UP_ROUNDS)
        decay = (1 + math.cos(math.pi * (self.round - 1) / training.rounds)) / 2
        rate = training.rate * warm_up * decay
        if ".backbone." not in name:
            return rate
        is_pretrained = self.plan.backbones[part_of(name)].weights  # type: ignore[index]
        return rate * (0.02 if is_pretrained else 0.1)

    def _share(self, tensors: Tensors, site: str) -> Tensors:
        return share_of(tensors, self.sites[site].species)

    def _absent_species(self, sites: Collection[str]) -> list[int]:
        names = {
            name for site in sites for own in self.sites[site].species.values() for name in own
        }
        return sorted(set(range(len(self.plan.species))) - set(self.plan.positions(names)))

    def _checked(self, site: str, reply: FitRes | None) -> Update:
        if reply is None:
            raise ValueError("it did not answer")
        if reply.status.code != Code.OK:
            raise ValueError("it declined, as a site does once its privacy budget is spent")
        try:
            changes = unpack(reply.parameters)
        except (SafetensorError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError("its update is rejected, as it is not safetensors") from error
        sent = self._share(self.weights, site)
        if _layout(changes) != _layout(sent):
            raise ValueError("its update is rejected, as it has other tensors than were sent")
        if not all((change.abs() <= _LARGEST_CHANGE).all() for change in changes.values()):
            raise ValueError("its update is rejected, as it is not finite or is absurdly large")
        counts: dict[str, Any] = {p: reply.metrics.get(p) for p in set(map(part_of, sent)) - {HEAD}}
        is_count = [type(n) is int and 0 <= n <= _MOST_EXAMPLES for n in counts.values()]
        if not all(is_count) or not sum(counts.values()):
            raise ValueError("its update is rejected, as its sample counts are impossible")
        return Update(changes, counts | {HEAD: sum(counts.values())})

    # Flower asks for these too. The weights stay here, and no site's scores are collected.

    def initialize_parameters(self, client_manager: ClientManager) -> Parameters:
        return pack(self.weights)

    def configure_evaluate(self, *_: Any, **__: Any) -> list[Any]:
        return []

    def aggregate_evaluate(self, *_: Any, **__: Any) -> tuple[None, dict[str, Scalar]]:
        return None, {}

    def evaluate(self, *_: Any, **__: Any) -> None:
        return None


def _layout(tensors: Tensors) -> dict[str, tuple[torch.Size, torch.dtype]]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
