"""How far the classifier's accuracy depends on which days it is tested on.

    python -m benchmarks.camtrap_folds [--cache FOLDER]

The classifier's settings were chosen on the folds of benchmarks.camtrap_species. This scores those
folds, and then five runs of consecutive days, on which nothing was chosen. Intervals come from
resampling whole days.
"""

from __future__ import annotations

import argparse
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from conservai_camtrap.classifier.fitting import Trainer
from conservai_camtrap.classifier.head import Design
from conservai_camtrap.classifier.training import token_file
from conservai_camtrap.inference.engine import Engine, Recipe
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.labels import labelled_frames
from conservai_camtrap.learning import DEFAULT_BACKBONE
from conservai_camtrap.taxonomy import Tree, place_labels
from sklearn.model_selection import KFold, StratifiedGroupKFold

from benchmarks.camtrap_species import LABELS, TAXONOMY


def describe(name, trainer, folds, days):
    right, taught = np.zeros((2, len(days)), bool)
    for train, test in folds:
        head = trainer.fit_uncalibrated(train, Design())
        right[test] = trainer.predict(head, train, test).argmax(1) == trainer.answers[test]
        taught[test] = np.isin(trainer.answers[test], trainer.answers[train])
    hits, frames = np.bincount(days, right), np.bincount(days)
    print(f"{name}: {right.mean():.1%}; by fold", *(f"{right[t].mean():.1%}" for _, t in folds))
    print(f"  {(~right).sum()} mistakes, {(~taught).sum()} of a label that training lacked")
    for count in (len(frames), len(frames) // 4):
        drawn = np.random.default_rng(0).integers(len(frames), size=(10_000, count))
        low, high = np.quantile(hits[drawn].sum(1) / frames[drawn].sum(1), [0.025, 0.975])
        print(f"  95% of samples of {count} days: {low:.1%} to {high:.1%}")
    recall = pd.Series(right).groupby(trainer.frames["label"]).agg(["sum", "size"])
    print(" ", ", ".join(f"{label} {a} of {b}" for label, a, b in recall.itertuples()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    frames = labelled_frames(LABELS, None)
    lineages = place_labels(frames, LABELS, TAXONOMY)
    days = pd.factorize(frames["timestamp"].dt.date, sort=True)[0]
    runs = [np.isin(days, own) for _, own in KFold(5).split(np.unique(days))]
    splits = {
        "The usual folds": list(StratifiedGroupKFold(5).split(frames, frames["label"], days)),
        "Consecutive days": [(np.flatnonzero(~run), np.flatnonzero(run)) for run in runs],
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(arguments.cache or Path(scratch))) as store,
    ):
        seen = observe(frames, Engine(Recipe(backbone=DEFAULT_BACKBONE)), store)
        with token_file(seen, Path(scratch)) as tokens:
            trainer = Trainer(frames, tokens, Tree(list(lineages), list(lineages.values())))
            for name, folds in splits.items():
                describe(name, trainer, folds, days)


if __name__ == "__main__":
    main()
