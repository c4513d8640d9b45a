"""The coordinator of a real federation: it admits sites, runs rounds and keeps checkpoints."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flwr.common import FitRes, GetPropertiesIns, ReconnectIns
from flwr.server import SimpleClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.superlink.fleet.grpc_bidi.grpc_bridge import GrpcBridgeClosed
from pydantic import ValidationError

from conservai_geo import InputError
from conservai_hsa.federation.checkpoints import (
    read_checkpoint,
    remove_checkpoint,
    write_checkpoint,
)
from conservai_hsa.federation.keys import Identity, enrolled
from conservai_hsa.federation.site import PROTOCOL
from conservai_hsa.federation.strategy import ModalityStrategy
from conservai_hsa.federation.transport import Report, serving
from conservai_hsa.model.backbones import DEFAULTS, BackboneChoice
from conservai_hsa.model.network import new_model
from conservai_hsa.plan import Declaration, Training

# A site reads all its records when it is given the plan. Only the first round waits for that.
_READING_S = 7 * 24 * 3600
_POLL_S = 0.05


@dataclass(frozen=True)
class WaitLimits:
    """How long to wait for every site at the start, and for each answer; and for how many."""

    wait_s: float = 600
    round_s: float = 600
    min_sites: int | None = None


class ConnectedSites(SimpleClientManager):
    """Connected sites. Each declares itself, is given the plan, and is then `ready` for rounds."""

    def __init__(self, answer_s: float, say: Report) -> None:
        super().__init__()
        self.answer_s, self.say = answer_s, say
        self.declared: dict[str, Declaration] = {}
        self.ready = SimpleClientManager()
        self.strategy: ModalityStrategy | None = None
        self._lock = threading.RLock()

    def register(self, client: ClientProxy) -> bool:
        with self._lock:
            if is_new := super().register(client):
                threading.Thread(target=self._admit, args=[client], daemon=True).start()
        return is_new

    def unregister(self, client: ClientProxy) -> None:
        with self._lock:
            if self._holds(client):
                super().unregister(client)
                self.ready.unregister(client)
                self.declared.pop(client.cid, None)

    def dismiss(self, name: str) -> None:
        client: Any = self.clients.get(name)
        if client is not None:
            client.bridge.close()
            self.unregister(client)

    def _holds(self, client: ClientProxy) -> bool:
        return self.clients.get(client.cid) is client

    def _admit(self, client: ClientProxy) -> None:
        name = client.cid
        try:
            reply = client.get_properties(
                GetPropertiesIns({"protocol": PROTOCOL}), self.answer_s, 0
            )
            declaration = Declaration.model_validate_json(str(reply.properties.get("declaration")))
            with self._lock:
                if self._holds(client):
                    self.declared[name] = declaration
            self.say(f"{name} joined, with {', '.join(declaration.species)}.")
            _wait_until(lambda: self.strategy is not None or not self._holds(client))
            if self.strategy is None:
                return
            self.strategy.sites[name] = declaration
            client.fit(self.strategy.preparation(name), _READING_S, 0)
            with self._lock:
                if self._holds(client):
                    self.ready.register(client)
        except GrpcBridgeClosed:
            self.say(f"{name} left before it was ready.")
        except ValidationError:
            self.say(f"{name} is refused: its declaration is malformed.")
            self.dismiss(name)


class Coordinator:
    """Trains a model into `out` with the sites that are enrolled in `keys`."""

    def __init__(self, keys: Path, out: Path, limits: WaitLimits, say: Report) -> None:
        Identity.read(keys / "coordinator.pem")
        self.keys, self.out, self.limits, self.say = keys, out, limits, say
        self.connected = ConnectedSites(limits.round_s, say)
        count = len(enrolled(keys))
        if count < (limits.min_sites or 1):
            raise InputError(
                f"{keys} has {count} enrolled sites, and {limits.min_sites or 1} must take part. "
                "Add sites with `conservai hsa enrol`."
            )

    def run(self, address: str, choice: BackboneChoice, training: Training) -> ModalityStrategy:
        strategy = read_checkpoint(self.out, training)
        if strategy is None:  # A mistyped backbone is better found before the sites have gathered.
            choice.fetch(m for m in DEFAULTS if getattr(choice, m))
        with serving(self.keys, address, self.connected, self.say) as bound:
            self.say(f"Listening on {bound}.")
            if strategy is None:
                strategy = self._begin(choice, training)
            else:
                self.say(f"Resuming after round {strategy.round}.")
                self.connected.strategy = strategy
                self._gather(strategy.sites.keys() & enrolled(self.keys).keys())
            self.say("The sites are reading their records.")
            _wait_until(self._all_ready)
            while strategy.round < training.rounds:
                self._run_round(strategy)
            self._finish(strategy)
        return strategy

    @property
    def _quorum(self) -> int:
        return self.limits.min_sites or max(1, math.ceil(len(enrolled(self.keys)) / 2))

    def _gather(self, expected: Collection[str]) -> None:
        """Wait for all these sites, or after a time for enough of them."""
        self.say(f"Waiting for {', '.join(sorted(expected))}.")
        declared = self.connected.declared
        _wait_until(lambda: all(name in declared for name in expected), self.limits.wait_s)
        _wait_until(lambda: len(declared) >= self._quorum)

    def _begin(self, choice: BackboneChoice, training: Training) -> ModalityStrategy:
        self._gather(enrolled(self.keys))
        sites = dict(self.connected.declared)
        model = new_model(sites.values(), choice, training)
        strategy = ModalityStrategy(model.plan, model.trained(), model.fixed(), sites)
        write_checkpoint(self.out, strategy)
        self.connected.strategy = strategy
        return strategy

    def _dismiss_revoked(self) -> None:
        for revoked in set(self.connected.all()) - set(enrolled(self.keys)):
            self.connected.dismiss(revoked)

    def _all_ready(self) -> bool:
        self._dismiss_revoked()
        return set(self.connected.declared) <= set(self.connected.ready.all())

    def _run_round(self, strategy: ModalityStrategy) -> None:
        self._dismiss_revoked()
        ready = self.connected.ready
        if len(ready) < self._quorum:
            self.say(f"Waiting: {len(ready)} sites are ready, and a round needs {self._quorum}.")
            _wait_until(lambda: len(ready) >= self._quorum)
            return
        before, updates = strategy.round, strategy.rounds_by_site.total()
        strategy.run_round(ready, self.limits.round_s, workers=len(ready) or 1)
        if strategy.round > before:
            write_checkpoint(self.out, strategy)
            self.say(
                f"Round {strategy.round} of {strategy.plan.training.rounds}: "
                f"{strategy.rounds_by_site.total() - updates} updates, "
                f"{strategy.round_bytes / 1e6:.1f} MB."
            )

    def _finish(self, strategy: ModalityStrategy) -> None:
        if not strategy.rounds_by_site:
            remove_checkpoint(self.out)  # Resuming from it could only fail again.

        def profile(site: ClientProxy) -> FitRes | None:
            with suppress(GrpcBridgeClosed):
                return site.fit(strategy.profile_request(site.cid), self.limits.round_s, 0)
            return None

        self._dismiss_revoked()
        ready = dict(self.connected.ready.all())
        with ThreadPoolExecutor() as pool:
            strategy.keep_profiles(dict(zip(ready, pool.map(profile, ready.values()), strict=True)))
        strategy.save_model(self.out, "federated model")
        remove_checkpoint(self.out)

        def disconnect(site: ClientProxy) -> None:
            with suppress(GrpcBridgeClosed):
                site.fit(strategy.final_weights(site.cid), self.limits.round_s, 0)
                site.reconnect(ReconnectIns(None), self.limits.round_s, 0)

        with ThreadPoolExecutor() as pool:
            list(pool.map(disconnect, list(self.connected.ready.all().values())))


def _wait_until(condition: Callable[[], bool], at_most_s: float = math.inf) -> None:
    deadline = time.monotonic() + at_most_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(_POLL_S)
