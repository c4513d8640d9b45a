"""The encoders. None mixes the records of a batch, so that DP-SGD's guarantee holds."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from conservai_hsa.model.backbones import BackboneNetwork
from conservai_hsa.plan import Backbone
from conservai_hsa.sensors import barcodes, tracks

DIMENSIONS = 256


class Encoder(nn.Module):
    """Maps a batch of prepared windows into the shared space."""

    def prepare(self, windows: Tensor) -> Tensor:
        """Do the part of the work that training does not change."""
        return windows

    def vary(self, inputs: Tensor, random: np.random.Generator) -> Tensor:
        """Alter a training batch in ways that should not change the answer."""
        return inputs


class AttentionPool(nn.Module):
    """A weighted mean over positions, with learned weights."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.score.weight)

    def forward(self, values: Tensor, present: Tensor) -> Tensor:
        scores = self.score(values).masked_fill(~present[..., None], -1e9)
        return (scores.softmax(1) * values).sum(1)


class BarcodeEncoder(Encoder):
    """K-mers, then 1-D convolutions, then attention over positions."""

    _WIDTH = 64
    _STRIDE = 16
    _SHORTEST_READ = 100

    def __init__(self) -> None:
        super().__init__()
        self.kmers = nn.Embedding(barcodes.TOKENS, self._WIDTH)
        nn.init.normal_(self.kmers.weight, std=0.1)
        self.convolutions = nn.Sequential(
            nn.Conv1d(self._WIDTH, self._WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv1d(self._WIDTH, self._WIDTH, 3, padding=1),
        )
        self.pool = AttentionPool(self._WIDTH)
        self.project = nn.Linear(self._WIDTH, DIMENSIONS)

    def vary(self, inputs: Tensor, random: np.random.Generator) -> Tensor:
        """Take either strand, and often only a fragment, as a field read would be."""
        varied = np.zeros_like(inputs.numpy())
        for target, tokens in zip(varied, inputs.numpy(), strict=True):
            whole = np.trim_zeros(tokens)[:: random.choice([1, -1])]
            drawn = int(random.integers(self._SHORTEST_READ, 2 * len(whole) + 200))
            length = min(len(whole), drawn)
            start = random.integers(len(whole) - length + 1)
            target[:length] = whole[start : start + length]
        return torch.from_numpy(varied)

    def forward(self, tokens: Tensor) -> Tensor:
        known = (tokens > 0).unflatten(1, (-1, self._STRIDE))
        kmers = self.kmers(tokens.long()).unflatten(1, (-1, self._STRIDE))
        stretches = (known[..., None, :].float() @ kmers).squeeze(2)
        stretches = stretches + self.convolutions(stretches.mT).mT * 0.25
        return self.project(_standardised(self.pool(stretches, known.any(2))))


class TransformerBlock(nn.Module):
    """Self-attention written with plain linear layers, whose gradients Opacus can split."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, steps: Tensor, present: Tensor) -> Tensor:
        parts = self.query_key_value(_standardised(steps)).unflatten(2, (3, self.heads, -1))
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(query, key, value, present[:, None, None])
        steps = steps + self.mix(seen.transpose(1, 2).flatten(2))
        return steps + self.feed(_standardised(steps))


class TrackEncoder(Encoder):
    """A Transformer over the steps of a track."""

    _WIDTH = 32

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(tracks.FEATURES, self._WIDTH)
        self.blocks = nn.ModuleList(TransformerBlock(self._WIDTH, heads=2) for _ in range(2))
        self.pool = AttentionPool(self._WIDTH)
        self.project = nn.Linear(self._WIDTH, DIMENSIONS)

    def forward(self, steps: Tensor) -> Tensor:
        present = steps[..., 0] > 0
        periods = torch.logspace(1, math.log2(2 * tracks.WINDOW), self._WIDTH // 2, base=2)
        angles = torch.arange(steps.shape[1])[:, None] * (2 * math.pi / periods)
        hidden = self.embed(steps) + 0.25 * torch.cat([angles.sin(), angles.cos()], 1).to(
            steps.device
        )
        for block in self.blocks:
            hidden = block(hidden, present)
        return self.project(_standardised(self.pool(hidden, present)))


class PictureEncoder(Encoder):
    """A backbone for images or spectrograms, and its projection.

    A frozen backbone runs once for each picture, in `prepare`, and its features are kept.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.frozen = backbone.frozen
        self.backbone = BackboneNetwork(backbone)
        self.project = nn.Linear(self.backbone.features, DIMENSIONS)

    @torch.no_grad()
    def prepare(self, windows: Tensor) -> Tensor:
        return self.backbone.eval()(windows) if self.frozen else windows

    def forward(self, inputs: Tensor) -> Tensor:
        return self.project(inputs if self.frozen else self.backbone(inputs))


def _standardised(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[-1:])
