"""A whole federation in one process, with the real strategy, sites and serialisation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from flwr.common import FitIns, FitRes
from flwr.server import SimpleClientManager
from flwr.server.client_proxy import ClientProxy

from conservai_geo import InputError, progress_bar
from conservai_hsa.federation.site import Site
from conservai_hsa.federation.strategy import ModalityStrategy
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.network import new_model
from conservai_hsa.plan import Training


@dataclass
class _LocalProxy:
    """The part of Flower's ClientProxy that a round uses, for a site in this process."""

    cid: str
    site: Site

    def fit(self, ins: FitIns, timeout: float | None, group_id: int | None) -> FitRes:
        return self.site.fit(ins)


def prepare(
    sites: Mapping[str, Site],
    choice: BackboneChoice,
    training: Training,
    strategy: type[ModalityStrategy] = ModalityStrategy,
) -> ModalityStrategy:
    """Make the untrained model, and have every site read its records."""
    declarations = {name: site.declaration for name, site in sites.items()}
    model = new_model(declarations.values(), choice, training)
    prepared = strategy(model.plan, model.trained(), model.fixed(), declarations)
    for name, site in sites.items():
        site.fit(prepared.preparation(name))
    return prepared


def train(strategy: ModalityStrategy, sites: Mapping[str, Site], until: int | None = None) -> None:
    """Run the remaining rounds, or those up to `until`."""
    manager = SimpleClientManager()
    for name, site in sites.items():
        manager.register(cast(ClientProxy, _LocalProxy(name, site)))
    rounds = (until or strategy.plan.training.rounds) - strategy.round
    with progress_bar("Training", rounds) as advance:
        for _ in range(rounds):
            for failure in strategy.run_round(manager, workers=1):
                raise failure
            advance(1)


def profile(strategy: ModalityStrategy, sites: Mapping[str, Site]) -> None:
    """Have every site profile its labels, once training has ended."""
    strategy.keep_profiles(
        {name: s.fit(strategy.profile_request(name)) for name, s in sites.items()}
    )


def site_names(paths: Sequence[Path]) -> list[str]:
    """Name sites after their files, or by their paths where those names clash.

    >>> site_names([Path("north.csv"), Path("data/south.csv")])
    ['north', 'south']
    """
    resolved = [path.resolve() for path in paths]
    for path in paths:
        if resolved.count(path.resolve()) > 1:
            raise InputError(f"{path} is given twice. Each site is one table.")
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))
