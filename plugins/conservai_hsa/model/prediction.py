"""Naming the species in observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from conservai_geo import warn
from conservai_hsa.model.network import Model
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


def predict(model: Model, observations: Observations) -> Predictions:
    """A row's answer is from the mean of its windows' probabilities."""
    given = observations.where(observations.rows["input"].notna())
    problems: dict[int, str] = {}
    rows, windows = [], []
    for modality in given.modalities:
        if modality in model.modalities:
            by_row, by_window = _predict_modality(model, given, modality, problems)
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
    model: Model, observations: Observations, modality: Modality, problems: dict[int, str]
) -> tuple[list[_Answer], list[_Answer]]:
    names = model.plan.taught[modality]
    if len(names) == 1:
        warn(
            f"The {modality} encoder was taught only {names[0]}, so that is its answer to anything."
        )
    taught = model.plan.positions(names)

    def answer(row: int, seconds: float, chances: NDArray[np.float64]) -> _Answer:
        return row, seconds, names[chances.argmax()], float(chances.max())

    windows = []
    sums: dict[int, tuple[NDArray[np.float64], int]] = {}
    for batch in read_windows(model, observations, modality, problems):
        # Not renormalised: belief in a species that this sensor never met lowers the confidence.
        chances = model.logits(model.embed(modality, batch.inputs)).softmax(1)[:, taught].numpy()
        for row, seconds, own in zip(batch.rows, batch.seconds, chances, strict=True):
            windows.append(answer(row, seconds, own))
            total, count = sums.get(row, (np.zeros(len(names)), 0))
            sums[row] = total + own, count + 1
    return [answer(row, 0, total / count) for row, (total, count) in sums.items()], windows


def _frame(answers: list[_Answer], problems: dict[int, str]) -> pd.DataFrame:
    kinds = {"row": int, "seconds": float, "label": object, "confidence": float}
    frame = pd.DataFrame(answers, columns=list(kinds)).astype(kinds).set_index("row")
    return frame[~frame.index.isin(list(problems))]
