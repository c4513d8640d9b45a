"""Whether an animal, or a whole station, is like anything that a classifier was taught.

A softmax gives its probability to some label, whatever the frame shows. So a frame's features,
averaged over its burst, are also compared with the mean of that label's training frames. The
directions in which one label's frames vary, such as day and night, count for less.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd
from torch import nn
from torch.nn import functional

from conservai_camtrap.classifier.context import REACH, Timeline, bursts_of, weighted_sum

_FLAGGED = 0.015
"""The share of right answers on held-out frames that may become unknown."""
_HIGHEST_LIMIT = 0.8
"""A frame with this share of its label's usual likeness is never unknown."""
_DIRECTIONS = 128
_SCENES = 512
_CHUNK = 1024
_FEWEST_OF_A_STATION = 10

Floats = NDArray[np.floating]
Rows = NDArray[np.int64]
Features = Callable[[Rows], Floats]


@dataclass(frozen=True)
class Likeness:
    """For some frames, cosines with each label's mean, and with the nearest training scene.

    `to_labels` is of a frame's burst, and `alone` of the frame itself. `solitude` is 1 for a
    burst of one clear frame, and falls to 0 at three.
    """

    to_labels: Floats
    alone: Floats
    solitude: Floats
    to_scenes: Floats

    @classmethod
    def joined(cls, parts: Sequence[Likeness]) -> Likeness:
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


class Familiarity(nn.Module):
    mean: torch.Tensor
    spread: torch.Tensor
    directions: torch.Tensor
    centres: torch.Tensor
    scenes: torch.Tensor
    limits: torch.Tensor
    scene_limit: torch.Tensor

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        shapes = {
            "mean": (2 * width,),
            "spread": (2 * width,),
            "directions": (_DIRECTIONS, 2 * width),
            "centres": (labels, 2 * width),
            "scenes": (_SCENES, width),
            "limits": (2, labels),
            "scene_limit": (),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    @classmethod
    def of(
        cls, frames: pd.DataFrame, spotted: Floats, answers: Rows, empty: NDArray[np.bool_]
    ) -> Familiarity:
        """Learn from training frames. `empty` marks the label that means no animal."""
        self = cls(spotted.shape[1] // 2, len(empty))
        timeline, everything = bursts_of(frames), np.arange(len(frames))
        chunks = np.split(everything, range(_CHUNK, len(frames), _CHUNK))
        bursts = torch.cat([_read(timeline, rows, spotted.__getitem__)[0] for rows in chunks])
        spread = bursts.std(0, correction=0)
        self.mean, self.spread = bursts.mean(0), spread + 0.1 * spread.mean() + 1e-6
        sample = np.resize(np.random.default_rng(0).permutation(everything), _SCENES)
        self.scenes = self._scene(torch.from_numpy(spotted[sample]).float())
        if not (occupied := ~empty[answers]).any():
            return self
        bursts, labels = bursts[torch.from_numpy(occupied)], torch.from_numpy(answers[occupied])
        standard = self._place(bursts)
        counts = labels.bincount(minlength=len(empty)).clamp(min=1)[:, None]
        within = standard - (self.centres.index_add(0, labels, standard) / counts)[labels]
        _, sizes, axes = randomized_svd(within.numpy(), _DIRECTIONS, n_iter=3, random_state=0)
        floor = float(within.square().sum(0).mean()) + 1e-6
        shrinkage = 1 - np.sqrt(floor / (sizes**2 + floor))
        self.directions[: len(axes)] = torch.from_numpy(np.sqrt(shrinkage)[:, None] * axes)
        placed = functional.normalize(self._place(bursts))
        self.centres = functional.normalize(self.centres.index_add(0, labels, placed))
        return self

    def likeness(self, frames: pd.DataFrame, features: Features) -> Likeness:
        timeline = bursts_of(frames)
        to_labels, alone = np.empty((2, len(frames), len(self.centres)), np.float32)
        solitude, to_scenes = np.empty((2, len(frames)), np.float32)
        for start in range(0, len(frames), _CHUNK):
            chunk = timeline.order[start : start + _CHUNK]
            bursts, own, weights = _read(timeline, chunk, features)
            for cosines, seen in ((to_labels, bursts), (alone, own[:, :-1])):
                cosines[chunk] = (functional.normalize(self._place(seen)) @ self.centres.T).numpy()
            solitude[chunk] = (1.5 * weights.square().sum(1) - 0.5).clamp(0, 1).numpy()
            to_scenes[chunk] = (self._scene(own) @ self.scenes.T).amax(1).numpy()
        return Likeness(to_labels, alone, solitude, to_scenes)

    def calibrate(self, held_out: Likeness, truth: Rows, right: NDArray[np.bool_]) -> None:
        """Set the limits from frames that were held out. `right` marks sure, right answers."""
        self.scene_limit.fill_(min(float(np.quantile(held_out.to_scenes, 0.05)), 0.95))
        limits = [_limits(own[right], truth[right]) for own in (held_out.to_labels, held_out.alone)]
        self.limits = torch.from_numpy(np.stack(limits)).float()

    def is_strange(self, likeness: Likeness) -> NDArray[np.bool_]:
        """Frames by labels: whether the frame is unlike that label's training frames."""
        in_burst, alone = self.limits.numpy()
        # One frame is noisier than a burst's mean, so less is asked of it.
        return likeness.to_labels < in_burst + likeness.solitude[:, None] * (alone - in_burst)

    def strange_stations(self, likeness: Likeness, stations: pd.Series) -> list[str]:
        """Name those where most frames are further from training than 95% of held-out ones."""
        by_station = pd.Series(likeness.to_scenes).groupby(stations.to_numpy())
        enough = by_station.size() >= _FEWEST_OF_A_STATION
        return list(enough.index[enough & (by_station.median() < float(self.scene_limit))])

    def _place(self, bursts: torch.Tensor) -> torch.Tensor:
        standard = (bursts - self.mean) / self.spread
        return standard - standard @ self.directions.T @ self.directions

    def _scene(self, spotted: torch.Tensor) -> torch.Tensor:
        return functional.normalize(spotted[:, : self.scenes.shape[1]])


def _limits(cosines: Floats, truth: Rows) -> Floats:
    """Give each label a limit at one share of its usual likeness."""
    own = pd.Series(cosines[np.arange(len(truth)), truth])
    if own.empty or not (overall := own.median()) > 0:
        return np.full(cosines.shape[1], -1.0)
    medians = own.groupby(truth).median().reindex(range(cosines.shape[1]))
    usual = 0.7 * medians.fillna(overall).clip(lower=0).to_numpy() + 0.3 * overall
    # Of few frames, the lowest is still above that of many new ones.
    shares = own / usual[truth]
    return usual * min(shares.quantile(_FLAGGED) - 1 / np.sqrt(len(own)), _HIGHEST_LIMIT)


def _read(timeline: Timeline, rows: Rows, features: Features) -> tuple[torch.Tensor, ...]:
    """Return features averaged over neighbours with an animal, the frames' own, and the weights."""
    needed, windows = timeline.windows(rows)
    spotted = torch.from_numpy(features(needed)).float()
    presence = functional.logsigmoid(spotted[:, -1])[windows.rows]
    weights = presence.masked_fill(~windows.valid, -torch.inf).softmax(1)
    bursts = weighted_sum(spotted[:, :-1].contiguous(), windows, weights)
    return bursts, spotted[windows.rows[:, REACH]], weights
