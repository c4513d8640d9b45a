"""Temporal context: each frame's window of neighbours, and attention over it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

REACH = 16
"""The most frames on either side. In a window the frame itself is at this position."""
_KEY_WIDTH = 16
_TIME_BINS = 7


@dataclass(frozen=True)
class Windows:
    """For some frames: the rows of the features that hold their neighbours, and the time gaps."""

    rows: torch.Tensor
    valid: torch.Tensor
    gaps_s: torch.Tensor


class Timeline:
    """Frames in order of camera and time.

    A frame's window is its own sequence, and up to `sequences` sequences either side within
    `within_s` seconds at the same camera. A frame with no time is alone in its window.
    """

    def __init__(self, frames: pd.DataFrame, sequences: int, within_s: float) -> None:
        self.sequences, self.within_s = sequences, within_s
        self._camera, self._sequence = frames["camera"].to_numpy(), frames["sequence"].to_numpy()
        times = frames["timestamp"].to_numpy("datetime64[s]")
        self._seconds = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        self.order = np.lexsort((self._seconds, self._sequence))
        self._rank = np.argsort(self.order)

    def windows(self, frames: NDArray[np.int64]) -> tuple[NDArray[np.int64], Windows]:
        """Return the frames whose features are needed, and windows that point into those."""
        own = frames[:, None]
        ranks = self._rank[own] + np.arange(-REACH, REACH + 1)
        others = self.order[ranks.clip(0, len(self.order) - 1)]
        gaps = self._seconds[own] - self._seconds[others]
        apart = np.abs(self._sequence[own] - self._sequence[others])
        near = (apart <= self.sequences) & (np.abs(gaps) <= self.within_s)
        valid = (apart == 0) | (near & (self._camera[own] == self._camera[others]))
        valid &= (ranks >= 0) & (ranks < len(self.order))
        needed, rows = np.unique(np.where(valid, others, own), return_inverse=True)
        arrays = rows.reshape(valid.shape), valid, np.nan_to_num(gaps).astype(np.float32)
        return needed, Windows(*map(torch.from_numpy, arrays))


class TemporalAttention(nn.Module):
    """``f̂ᵢ = fᵢ + Σⱼ αᵢⱼ W_V fⱼ``, with ``αᵢⱼ = softmaxⱼ(qᵢ·kⱼ/√d + b(tᵢ − tⱼ) + c log sⱼ)``.

    sⱼ is the probability that frame j is not empty, so that attention starts out on the frames
    with an animal. W_V is a multiple of the identity plus a matrix of low rank, as a few
    thousand frames cannot settle a full one. b is a step function of the signed log gap.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, _KEY_WIDTH), nn.Linear(width, _KEY_WIDTH)
        self.value_in = nn.Linear(width, _KEY_WIDTH, bias=False)
        self.value_out = nn.Linear(_KEY_WIDTH, width, bias=False)
        for weights in (self.query.weight, self.query.bias, self.value_out.weight):
            nn.init.zeros_(weights)
        self.value_gain = nn.Parameter(torch.tensor(2.0))
        self.presence_gain = nn.Parameter(torch.tensor(1.0))
        self.time_bias = nn.Parameter(torch.zeros(2 * _TIME_BINS + 1))

    def weights(
        self, features: torch.Tensor, presence: torch.Tensor, windows: Windows
    ) -> torch.Tensor:
        queries, keys = self.query(features[windows.rows[:, REACH]]), self.key(features)
        scores = (queries[:, None] * keys[windows.rows]).sum(-1) / math.sqrt(_KEY_WIDTH)
        steps = (windows.gaps_s.abs().add(1).log2() / 2).ceil().clamp(max=_TIME_BINS)
        scores = scores + self.time_bias[(windows.gaps_s.sign() * steps).long() + _TIME_BINS]
        scores = scores + self.presence_gain * functional.logsigmoid(presence)[windows.rows]
        valid = windows.valid
        if self.training:
            # Thinned windows, some down to the frame alone, prepare it for untimed frames.
            valid = valid & (torch.rand(valid.shape) < 2 * torch.rand(len(valid), 1) - 0.2)
            valid[:, REACH] = True
        return scores.masked_fill(~valid, -math.inf).softmax(1)

    def forward(
        self, features: torch.Tensor, presence: torch.Tensor, windows: Windows
    ) -> torch.Tensor:
        context = weighted_sum(features, windows, self.weights(features, presence, windows))
        value = self.value_gain * context + self.value_out(self.value_in(context))
        return (features[windows.rows[:, REACH]] + value) / 3


def bursts_of(frames: pd.DataFrame) -> Timeline:
    """Return the timeline over which features are averaged: a minute of one camera's frames."""
    return Timeline(frames, sequences=2, within_s=60.0)


def weighted_sum(features: torch.Tensor, windows: Windows, weights: torch.Tensor) -> torch.Tensor:
    return functional.embedding_bag(windows.rows, features, per_sample_weights=weights, mode="sum")
