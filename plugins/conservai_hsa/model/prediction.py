"""Naming the species in observations."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from conservai_geo import note, warn
from conservai_hsa.model.network import Model
from conservai_hsa.model.profiles import UNKNOWN
from conservai_hsa.model.windows import read_windows
from conservai_hsa.plan import Modality
from conservai_hsa.records.observations import Observations


@dataclass(frozen=True, eq=False)
class Predictions:
    """Labels and confidences for each readable row, and for each of its windows.

    Both frames are indexed by row number. `windows` also has `seconds` into the recording.
    """

    rows: pd.DataFrame
    windows: pd.DataFrame
    problems: dict[int, str]

    def table(self, observations: Observations, by_window: bool) -> pd.DataFrame:
        """Return every row of the observations in order, the unreadable ones too."""
        table = observations.rows[["modality", "input"]].join(
            self.windows if by_window else self.rows
        )
        problems = [self.problems.get(row, "") for row in table.index]
        return table.assign(problem=problems).rename_axis("row").reset_index()


def predict(model: Model, observations: Observations, unknown: bool = True) -> Predictions:
    """A row's answer is from the mean of its windows' probabilities.

    With `unknown`, it is `UNKNOWN` if most of the windows with that label are unlike its profiles.
    """
    given = observations.where(observations.rows["input"].notna())
    problems: dict[int, str] = {}
    rows, windows = [], []
    for modality in given.modalities:
        if modality in model.modalities:
            by_row, by_window = _predict_modality(model, given, modality, problems, unknown)
            rows += by_row
            windows += by_window
        else:
            problem = f"the model has no {modality} encoder, only {', '.join(model.plan.taught)}."
            problems |= dict.fromkeys(given.of(modality).index, problem)
    given.report(dict(sorted(problems.items())), len(given.rows))
    no_input = observations.rows.index.difference(given.rows.index)
    return Predictions(
        _frame(rows, problems).drop(columns="seconds"),
        _frame(windows, problems),
        problems | dict.fromkeys(no_input, "no input."),
    )


_Answer = tuple[int, float, str, float]


@torch.no_grad()
def _predict_modality(
    model: Model,
    observations: Observations,
    modality: Modality,
    problems: dict[int, str],
    unknown: bool,
) -> tuple[list[_Answer], list[_Answer]]:
    names = model.plan.taught[modality]
    profiles = model.profiles.get(modality) if unknown else None
    if unknown and profiles is None:
        note(f"This model has no {modality} profiles, so it never answers {UNKNOWN} for them.")
    if len(names) == 1:
        warn(
            f"The {modality} encoder was taught only {names[0]}, so that is its answer to anything."
        )
    taught = model.plan.positions(names)

    def answer(row: int, seconds: float, chances: NDArray[np.float64], known: bool) -> _Answer:
        return row, seconds, names[chances.argmax()] if known else UNKNOWN, float(chances.max())

    windows = []
    sums: dict[int, tuple[NDArray[np.float64], int]] = {}
    votes: Counter[tuple[int, int]] = Counter()
    for batch in read_windows(model, observations, modality, problems):
        embeddings = model.encode(modality, batch.inputs)
        # Not renormalised: belief in a species that this sensor never met lowers the confidence.
        chances = model.logits(normalize(embeddings)).softmax(1).cpu()[:, taught].numpy()
        recognised = np.ones(len(chances), bool)
        if profiles is not None:
            labels = torch.tensor(taught)[chances.argmax(1)]
            recognised = profiles.recognise(embeddings, batch.inputs, labels)
        for row, seconds, own, known in zip(
            batch.rows, batch.seconds, chances, recognised, strict=True
        ):
            windows.append(answer(row, seconds, own, known))
            votes[row, int(own.argmax())] += 1 if known else -1
            total, count = sums.get(row, (np.zeros(len(names)), 0))
            sums[row] = total + own, count + 1
    return [
        answer(row, 0, total / count, votes[row, int(total.argmax())] >= 0)
        for row, (total, count) in sums.items()
    ], windows


def _frame(answers: list[_Answer], problems: dict[int, str]) -> pd.DataFrame:
    kinds = {"row": int, "seconds": float, "label": object, "confidence": float}
    frame = pd.DataFrame(answers, columns=list(kinds)).astype(kinds).set_index("row")
    return frame[~frame.index.isin(list(problems))]
