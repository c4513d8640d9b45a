"""Fitting and calibrating a head on cached tokens."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp
from sklearn.model_selection import StratifiedGroupKFold

from conservai_camtrap.classifier.context import Timeline
from conservai_camtrap.classifier.familiarity import Familiarity, Likeness
from conservai_camtrap.classifier.head import Design, Head
from conservai_camtrap.metrics import Scores, best_temperature, score
from conservai_camtrap.networks.spotter import fit_spotter
from conservai_camtrap.taxonomy import Tree

CALIBRATION_FOLDS = 3
SMOOTHING = 0.05
_BATCH = 256
_CHUNK = 1024
_FEWEST_TO_CALIBRATE = 30
_SURE = 0.8

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Fit:
    """A calibrated head, and how it did on the groups held out to calibrate it."""

    head: Head
    steps: int
    held_out: Scores | None
    familiarity: Familiarity | None = None


@dataclass
class Trainer:
    """Labelled frames with their tokens. Each fit sees only the rows that it is given."""

    frames: pd.DataFrame
    tokens: NDArray[np.float16]
    tree: Tree
    seed: int = 0
    _spotted: dict[bytes, tuple[torch.Tensor, NDArray[np.float32]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.answers = pd.Index(self.tree.labels).get_indexer(self.frames["label"])

    def fit(
        self, rows: Rows, design: Design, advance: Callable[[int], None] = lambda n: None
    ) -> Fit:
        """Fit on the rows, with the temperature that suits groups held out from among them."""
        logs, tested, familiar, alike = [], [], [], []
        for train, test in self._calibration_folds(rows):
            logs.append(self.predict(self.fit_uncalibrated(train, design), train, test))
            tested.append(test)
            alike.append(self.likeness(self._familiarity(train), train, test))
            familiar.append(np.isin(self.answers[test], self.answers[train]))
            advance(1)
        head = self.fit_uncalibrated(rows, design)
        advance(1)
        if sum(map(np.sum, familiar)) < _FEWEST_TO_CALIBRATE:
            return Fit(head, _steps(rows), None)
        held, truth, known = np.vstack(logs), self.answers[np.hstack(tested)], np.hstack(familiar)
        # A label that a fold never saw says nothing of the confidence of a head that has seen it.
        temperature = fit_temperature(held[known], truth[known])
        head.temperature.fill_(temperature)
        labels, confidence = np.array(self.tree.labels), np.exp(log_softmax(held / temperature, 1))
        scores = score(labels[truth], labels[held.argmax(1)], confidence.max(1))
        right = (confidence[np.arange(len(truth)), truth] >= _SURE) & ~self.tree.empty[truth]
        familiarity = self._familiarity(rows)
        familiarity.calibrate(Likeness.joined(alike), truth, right)
        return Fit(head, _steps(rows), scores, familiarity)

    def likeness(self, familiarity: Familiarity, trained_on: Rows, rows: Rows) -> Likeness:
        spotted = self._spot(trained_on)[1][rows]
        return familiarity.likeness(self.frames.iloc[rows], spotted.__getitem__)

    def _familiarity(self, rows: Rows) -> Familiarity:
        spotted = self._spot(rows)[1][rows]
        return Familiarity.of(self.frames.iloc[rows], spotted, self.answers[rows], self.tree.empty)

    def predict(self, head: Head, trained_on: Rows, rows: Rows) -> NDArray[np.float32]:
        """Return log probabilities for rows, which are each other's only context."""
        spotted = self._spot(trained_on)[1][rows]
        logs = np.empty((len(rows), len(self.tree.labels)), np.float32)
        for chunk, values in classify(head, self.frames.iloc[rows], spotted.__getitem__):
            logs[chunk] = values
        return logs

    def _calibration_folds(self, rows: Rows) -> list[tuple[Rows, Rows]]:
        _, groups = held_out_groups(self.frames.iloc[rows])
        if min(len(set(groups)), np.bincount(self.answers[rows]).max()) < CALIBRATION_FOLDS:
            return []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            folds = list(
                StratifiedGroupKFold(CALIBRATION_FOLDS).split(rows, self.answers[rows], groups)
            )
        return [(rows[train], rows[test]) for train, test in folds if len(train) and len(test)]

    def _spot(self, rows: Rows) -> tuple[torch.Tensor, NDArray[np.float32]]:
        if rows.tobytes() not in self._spotted:
            occupied = ~self.tree.empty[self.answers]
            self._spotted[rows.tobytes()] = fit_spotter(self.tokens, rows, occupied, self.seed)
        return self._spotted[rows.tobytes()]

    def fit_uncalibrated(self, rows: Rows, design: Design) -> Head:
        spotter, everything = self._spot(rows)
        spotted = torch.from_numpy(everything[rows])
        smoothed = self.tree.smoothed_targets(SMOOTHING if design.hierarchical else 0)
        timeline = Timeline(self.frames.iloc[rows], design.sequences, design.within_s)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            head = Head(self.tokens.shape[2], self.tree, design)
            head.spotter.copy_(spotter)
            head.mean.copy_(spotted[:, :-1].mean(0))
            spread = spotted[:, :-1].std(0, correction=0)
            head.spread.copy_(spread + 0.1 * spread.mean() + 1e-6)
            _optimise(head, spotted, timeline, torch.from_numpy(smoothed), self.answers[rows])
        return head.eval()


def fit_temperature(logs: NDArray[np.float32], truth: Rows) -> float:
    """Return the temperature with the lowest log loss.

    If none of n frames is wrong, that loss asks for certainty, and no answer would ever fall back
    to a higher rank. Then, as in Platt's scaling, each is taken to be wrong once in n + 2.
    """
    own = np.arange(logs.shape[1]) == truth[:, None]
    error_rate = 1 / (len(truth) + 2) if (logs.argmax(1) == truth).all() else 0

    def loss(temperature: float) -> float:
        scaled = log_softmax(logs / temperature, 1)
        wrong = logsumexp(np.where(own, -np.inf, scaled), 1)
        return -((1 - error_rate) * scaled[own] + error_rate * wrong).mean()

    return best_temperature(loss)


def _steps(rows: Rows) -> int:
    return int(np.clip(len(rows) // 8, 120, 6000))


def _optimise(
    head: Head, spotted: torch.Tensor, timeline: Timeline, targets: torch.Tensor, answers: Rows
) -> None:
    attention, edges, steps = head.attention, head.softmax.edges, _steps(answers)
    maps = [attention.query, attention.key, attention.value_in, attention.value_out]
    scalars = [head.presence_line, edges.bias, *attention.parameters(recurse=False)]
    optimiser = torch.optim.Adam(
        [
            {"params": [edges.weight], "lr": 3e-3, "weight_decay": 6e-3},
            {"params": scalars, "lr": 1e-2},
            {"params": [weights for layer in maps for weights in layer.parameters()], "lr": 1e-4},
        ]
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        batch = torch.randint(len(answers), (min(_BATCH, len(answers)),)).numpy()
        needed, windows = timeline.windows(batch)
        logs = head(spotted[needed], windows)
        optimiser.zero_grad()
        (-(targets[answers[batch]] * logs).sum(1).mean()).backward()
        optimiser.step()
        schedule.step()


def held_out_groups(frames: pd.DataFrame) -> tuple[str, Rows]:
    """Group frames so that near copies stay together, by the widest unit that there are six of."""
    days = frames["timestamp"].dt.strftime("%F").fillna(frames["sequence"].astype(str))
    for name, keys in (("stations", ["station"]), ("days", ["station", days])):
        groups = frames.groupby(keys).ngroup().to_numpy()
        if groups.max() >= 2 * CALIBRATION_FOLDS - 1:
            timed = name == "stations" or frames["timestamp"].notna().any()
            return name if timed else "single frames", groups
    return "sequences", frames["sequence"].to_numpy()


def classify(
    head: Head, frames: pd.DataFrame, features: Callable[[Rows], NDArray[np.floating]]
) -> Iterator[tuple[Rows, NDArray[np.float32]]]:
    """Yield positions of frames and their log probabilities, fetching features by the chunk."""
    timeline = Timeline(frames, head.design.sequences, head.design.within_s)
    for start in range(0, len(frames), _CHUNK):
        chunk = timeline.order[start : start + _CHUNK]
        needed, windows = timeline.windows(chunk)
        with torch.no_grad():
            logs = head(torch.from_numpy(features(needed)).float(), windows)
        yield chunk, logs.numpy()
