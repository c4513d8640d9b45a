"""Finding the animal among a frame's patches, from labels of whole frames.

A squirrel fills two patches of 256, and is lost in the backbone's summary. So one linear score
rates each patch. The soft maximum of the scores is the log odds that the frame is not empty,
and their softmax pools the best patches into a second description of the frame. This is
multiple-instance learning: it needs no boxes.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

_BEST_PATCHES = 16
_BATCH = 32
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 8, 100, 4000


def spot(tokens: torch.Tensor, spotter: torch.Tensor, best: int = _BEST_PATCHES) -> torch.Tensor:
    """Return a row a frame: the summary, the pooled patches, and the log odds of presence.

    `spotter` holds the score's weights and then its bias.
    """
    weights, bias = spotter[:-1], spotter[-1]
    best = min(best, tokens.shape[1] - 1)
    with torch.no_grad():
        chosen = (tokens @ weights.to(tokens.dtype))[:, 1:].topk(best, dim=1).indices + 1
    patches = tokens[torch.arange(len(tokens), device=tokens.device)[:, None], chosen].float()
    scores = patches @ weights + bias
    pooled = (scores.softmax(1)[..., None] * patches).sum(1)
    presence = scores.logsumexp(1, keepdim=True) - math.log(best)
    return torch.cat([tokens[:, 0].float(), pooled, presence], 1)


def fit_spotter(
    tokens: NDArray[np.float16], rows: NDArray[np.int64], occupied: NDArray[np.bool_], seed: int
) -> tuple[torch.Tensor, NDArray[np.float32]]:
    """Learn the score from these rows, and return it with `spot` of every row of `tokens`.

    `tokens` may be a file on disk. With no empty frames to learn from, the score is zero, and
    the summary stands in for the pooled patches.
    """
    spotter = torch.zeros(tokens.shape[2] + 1, requires_grad=True)
    if occupied[rows].all():
        summary = tokens[:, 0].astype(np.float32)
        return spotter.detach(), np.column_stack([summary, summary, np.zeros(len(tokens), "f4")])
    random = np.random.default_rng(seed)
    per_epoch = math.ceil(len(rows) / _BATCH)
    steps = min(max(_EPOCHS * per_epoch, _FEWEST_STEPS), _MOST_STEPS)
    rate = 0.024 / float(_batch(tokens, random.choice(rows, _BATCH)).std())
    optimiser = torch.optim.AdamW([spotter], rate, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    order = np.concatenate([random.permutation(rows) for _ in range(steps // per_epoch + 1)])
    for step, batch in enumerate(
        np.array_split(order, per_epoch * (len(order) // len(rows)))[:steps]
    ):
        # Until the score means something, its best patches are arbitrary, so all take part.
        best = tokens.shape[1] if step < steps // _EPOCHS else _BEST_PATCHES
        presence = spot(_batch(tokens, batch), spotter, best)[:, -1]
        target = torch.from_numpy(occupied[batch]).float()
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(presence, target).backward()
        optimiser.step()
        schedule.step()
    spotter = spotter.detach()
    starts = range(0, len(tokens), _BATCH)
    spotted = [spot(_batch(tokens, slice(s, s + _BATCH)), spotter) for s in starts]
    return spotter, torch.cat(spotted).numpy()


def _batch(tokens: NDArray[np.float16], rows: NDArray[np.int64] | slice) -> torch.Tensor:
    return torch.from_numpy(np.asarray(tokens[rows])).float()
