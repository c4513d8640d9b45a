"""DP-SGD with Opacus, and the ledger of what a site has spent.

The protected unit is a row of the site's table. A row belongs to one modality and gives at most
one window to a step, so the modalities' steps compose in parallel: a round costs one step.
"""

from __future__ import annotations

import warnings
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.accountants import RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from pydantic import BaseModel, Field
from torch import Tensor

from conservai_geo import InputError
from conservai_geo.plugin.tools import atomic_write
from conservai_hsa.model.network import Model, share_of
from conservai_hsa.model.training import Examples, species_losses
from conservai_hsa.plan import Modality

DELTA = 1e-5
CLIP = 1.0
_EXPECTED_BATCH = 128
_ORDERS = [*RDPAccountant.DEFAULT_ALPHAS, 128, 256, 512]


class Steps(BaseModel):
    noise: Annotated[float, Field(ge=1e-3, le=1e9)]
    sample_rate: Annotated[float, Field(ge=1e-9, le=1)]
    count: Annotated[int, Field(ge=0, le=10**12)]


class _LedgerFile(BaseModel):
    format: Literal[1]
    epsilon_spent: float
    delta: float
    steps: list[Steps]


class Ledger:
    """Every noisy step that a site's records have taken. Without a path, it is not kept."""

    def __init__(self, epsilon: float, path: Path | None = None) -> None:
        self.epsilon = epsilon
        self.path = path
        self.steps: list[Steps] = []
        if path is not None and path.exists():
            try:
                file = _LedgerFile.model_validate_json(path.read_bytes())
                self.steps = file.steps
                if not self.spent() >= 0.99 * file.epsilon_spent:
                    raise ValueError("The steps fall short of the total.")
            except ValueError as error:
                raise InputError(
                    f"{path} is damaged, or is no privacy ledger of this version. Restore it: "
                    "without it, what was spent is unknown."
                ) from error

    def spent(self, *more: Steps) -> float:
        """Return ε at `DELTA` so far, or after some more steps."""
        steps = [*self.steps, *more]
        if not steps:
            return 0.0
        total = sum(_step_cost(each.noise, each.sample_rate) * each.count for each in steps)
        with warnings.catch_warnings(action="ignore"):  # of a bound that may not be the tightest
            return float(get_privacy_spent(orders=_ORDERS, rdp=total, delta=DELTA)[0])

    def affords(self, step: Steps) -> bool:
        return self.spent(step) <= self.epsilon

    def charge(self, step: Steps) -> None:
        """Record a step. This comes before the step is taken, so a crash cannot hide one."""
        for earlier in self.steps:
            if (earlier.noise, earlier.sample_rate) == (step.noise, step.sample_rate):
                earlier.count += step.count
                break
        else:
            self.steps.append(step.model_copy())
        if self.path is not None:
            file = _LedgerFile(format=1, epsilon_spent=self.spent(), delta=DELTA, steps=self.steps)
            with atomic_write(self.path, durable=True) as draft:
                draft.write_text(file.model_dump_json(indent=2), "utf-8")


@cache
def _step_cost(noise: float, sample_rate: float) -> Any:
    return compute_rdp(q=sample_rate, noise_multiplier=noise, steps=1, orders=_ORDERS)


class _NoisyOptimizer(DPOptimizer):
    """Opacus's optimizer with noise from NumPy: torch's seed of 32 bits could be searched."""

    random: np.random.Generator

    def add_noise(self) -> None:
        for weight in self.params:
            noise = torch.from_numpy(self.random.standard_normal(weight.shape, np.float32))
            noise = noise.to(weight.device)
            weight.grad = weight.summed_grad + self.noise_multiplier * self.max_grad_norm * noise


class PrivateTraining:
    """One step of DP-SGD a round, with the noise that spreads ε over the plan's rounds.

    The sample and the noise are seeded by the operating system. `seed` is for experiments only:
    whoever knows it can take the noise away.
    """

    def __init__(
        self,
        model: Model,
        examples: dict[Modality, Examples],
        ledger: Ledger,
        seed: int | None = None,
    ) -> None:
        _refuse_unsound(model)
        self.model, self.examples, self.ledger = model, examples, ledger
        self.random = np.random.default_rng(seed)
        self.records = {modality: np.unique(own.rows) for modality, own in examples.items()}
        rate = min(1.0, _EXPECTED_BATCH / max(map(len, self.records.values())))
        noise = _noise_for(ledger.epsilon, rate, model.plan.training.rounds)
        self.step = Steps(noise=noise, sample_rate=rate, count=1)
        for part in model.children():
            GradSampleModule(part, loss_reduction="sum", strict=False)
        self.optimizers = {modality: self._optimizer(modality) for modality in examples}

    def train(self, absent: Tensor) -> bool:
        """Take the round's step, unless the budget is spent."""
        if not self.ledger.affords(self.step):
            return False
        self.ledger.charge(self.step)
        for modality, optimizer in self.optimizers.items():
            records, own = self.records[modality], self.examples[modality]
            drawn = records[self.random.random(len(records)) < self.step.sample_rate]
            # An empty sample must give noise too, so one record goes through and counts for 0.
            chosen = own.one_window_of(drawn if len(drawn) else records[:1], self.random)
            optimizer.zero_grad(set_to_none=True)
            losses = species_losses(self.model, modality, own, chosen, absent, self.random)
            with warnings.catch_warnings(action="ignore"):  # of hooks on layers fed by constants
                (losses.sum() * bool(len(drawn))).backward()
            optimizer.step()
        return True

    def _optimizer(self, modality: Modality) -> DPOptimizer:
        weights = share_of(self.model.trained(), [modality]).values()
        optimizer = _NoisyOptimizer(
            torch.optim.SGD(weights, lr=self.model.plan.training.site_rate),
            noise_multiplier=self.step.noise,
            max_grad_norm=CLIP,
            expected_batch_size=self.step.sample_rate * len(self.records[modality]),
        )
        optimizer.random = self.random
        return optimizer


def _noise_for(epsilon: float, sample_rate: float, steps: int) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):
            return get_noise_multiplier(
                target_epsilon=epsilon,
                target_delta=DELTA,
                sample_rate=sample_rate,
                steps=steps,
                epsilon_tolerance=epsilon / 200,
                alphas=_ORDERS,
            )
    except ValueError as error:
        raise InputError(f"No noise reaches ε = {epsilon:.3g}. Raise --epsilon-max.") from error


def _refuse_unsound(model: Model) -> None:
    for modality, backbone in model.plan.backbones.items():
        if modality in model.modalities and not backbone.frozen:
            raise InputError(
                f"Private training needs a frozen, pretrained backbone, and the {modality} one is "
                f"{backbone}. Choose one with --{modality}-backbone, without --fine-tune."
            )
