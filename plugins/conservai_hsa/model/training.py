"""A site's share of a round: a few steps on its own records."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from conservai_hsa.model.network import Model, share_of
from conservai_hsa.model.windows import read_windows
from conservai_hsa.plan import Modality
from conservai_hsa.records.observations import Observations
from conservai_hsa.records.pairs import Pairs

_LONGEST_GRADIENT = 10.0


@dataclass(frozen=True, eq=False)
class Examples:
    """One modality's prepared windows, their rows in the head, and their ascending table rows."""

    inputs: Tensor
    labels: Tensor
    rows: NDArray[np.int64]

    def one_window_of(
        self, rows: NDArray[np.int64], random: np.random.Generator
    ) -> NDArray[np.int64]:
        return random.integers(self.rows.searchsorted(rows), self.rows.searchsorted(rows, "right"))


def read_examples(model: Model, observations: Observations, modality: Modality) -> Examples:
    problems: dict[int, str] = {}
    batches = list(read_windows(model, observations, modality, problems))
    table = observations.of(modality)
    observations.report(problems, len(table))
    rows = np.concatenate([batch.rows for batch in batches])
    whole = ~np.isin(rows, list(problems))
    labels = torch.tensor(model.plan.positions(table["label"].loc[rows[whole]]))
    inputs = torch.cat([batch.inputs for batch in batches])
    return Examples(inputs[torch.from_numpy(whole)], labels, rows[whole])


def train_locally(
    model: Model,
    examples: dict[Modality, Examples],
    pairs: Pairs,
    absent: Tensor,
    random: np.random.Generator,
) -> None:
    """Take the plan's steps of SGD, each on a batch of every modality and of every pairing."""
    training = model.plan.training
    weights = list(share_of(model.trained(), examples).values())
    for _ in range(training.local_steps):
        model.zero_grad()
        for modality, own in examples.items():
            chosen = random.choice(len(own.rows), min(training.batch, len(own.rows)), replace=False)
            species_losses(model, modality, own, chosen, absent, random).mean().backward()
        for modalities, rows in pairs.items():
            chosen = random.choice(rows, min(training.batch, len(rows)), replace=False)
            first, second = (
                model.embed(m, examples[m].inputs[examples[m].one_window_of(side, random)])
                for m, side in zip(modalities, chosen.T, strict=True)
            )
            (training.alignment * (first - second).square().sum(1).mean()).backward()
        nn.utils.clip_grad_norm_(weights, _LONGEST_GRADIENT)
        with torch.no_grad():
            for weight in weights:
                if weight.grad is not None:  # Pooling leaves some backbones' last layers unused.
                    weight -= training.site_rate * weight.grad


def species_losses(
    model: Model,
    modality: Modality,
    examples: Examples,
    chosen: NDArray[np.int64],
    absent: Tensor,
    random: np.random.Generator,
) -> Tensor:
    """Return each chosen window's cross-entropy.

    The softmax spans other sites' species too, or the model could not tell those from this
    site's. It leaves out the `absent` species, which no site in this round can speak for, so
    that they are not trained away.
    """
    inputs = model.encoder(modality).vary(examples.inputs[chosen], random)
    logits = model.logits(model.embed(modality, inputs)).masked_fill(absent.to(model.device), -1e4)
    labels = examples.labels[chosen].to(model.device)
    return nn.functional.cross_entropy(logits, labels, reduction="none")
