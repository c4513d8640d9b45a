"""What the classifier calls a species that it was not taught, and what doubting costs the rest.

    python -m benchmarks.camtrap_unknown [--cache FOLDER]

Each of NACTI's species with 50 frames or more is left out of training in turn, and then the rarer
ones together. Each model is trained and calibrated on four fifths of the days, a different fifth
being held out each time. It labels that fifth, and every frame of the species left out. The last
model, which knows no bird, also labels Porini's and ENA24's frames as two new stations.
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
from conservai_camtrap.frames import with_sequences
from conservai_camtrap.inference.engine import Engine, Recipe
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.labels import labelled_frames
from conservai_camtrap.learning import DEFAULT_BACKBONE
from conservai_camtrap.taxonomy import Tree, place_labels

from benchmarks.camtrap_species import LABELS, TAXONOMY
from benchmarks.camtrap_zeroshot import TAU, frames_of, share
from benchmarks.measure import report

BIRDS = ["wild_turkey", "Crow", "Chicken"]


def trial(frames, tokens, lineages, left_out, held, others):
    """Label the frames in `held` or `others`, and those left out, with and without doubt."""
    taught = {label: line for label, line in lineages.items() if label not in left_out}
    tree, new = Tree(list(taught), list(taught.values())), frames["label"].isin(left_out)
    train = np.flatnonzero(~held & ~new & frames["label"].isin(taught) & (frames["camera"] == 0))
    trainer = Trainer(frames, tokens, tree)
    fit, everything = trainer.fit(train, Design()), np.arange(len(frames))
    probabilities = np.exp(trainer.predict(fit.head, train, everything))
    likeness = trainer.likeness(fit.familiarity, train, everything)
    answers = tree.answers(probabilities, TAU, fit.familiarity.is_strange(likeness))
    before = tree.answers(probabilities, TAU)
    animals = [label for label, line in taught.items() if line]
    mammals = {n for line in taught.values() if ("class", "Mammalia") in line for _, n in line[1:]}
    table = pd.DataFrame({"truth": frames["label"], "new": new})
    for when, own in (("before", before), ("after", answers)):
        table[f"misnamed {when}"] = own["label"].isin(animals)
        table[f"right {when}"] = own["label"] == frames["label"]
        table[f"mammal {when}"] = own["taxon"].isin(mammals)
    stations = frames["station"].where(held | (frames["camera"] > 0))
    print(
        f"Without {', '.join(left_out)}: stations that look strange:",
        fit.familiarity.strange_stations(likeness, stations),
        flush=True,
    )
    return table.assign(known=held & frames["label"].isin(animals))[held | new | others]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    own = labelled_frames(LABELS, None)
    lineages = place_labels(own, LABELS, TAXONOMY)
    far = [
        frames_of(name, 0).rename(columns={"truth": "label"}).assign(camera=camera)
        for camera, name in enumerate(("porini", "ena24_boxes"), 1)
    ]
    frames = with_sequences(pd.concat([own, *far], ignore_index=True))
    counts = own["label"][own["label"].map(lineages).map(bool)].value_counts()
    groups = [[label] for label in counts.index[counts >= 50]] + [list(counts.index[counts < 50])]
    day = pd.Series(pd.factorize(own["timestamp"].dt.date, sort=True)[0]).reindex(frames.index)
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(arguments.cache or Path(scratch))) as store,
    ):
        seen = observe(frames, Engine(Recipe(backbone=DEFAULT_BACKBONE)), store)
        with token_file(seen, Path(scratch)) as tokens:
            table = pd.concat(
                trial(frames, tokens, lineages, g, day % 5 == i % 5, day.isna() & (g is groups[-1]))
                for i, g in enumerate(groups)
            )
    new, known = table[table["new"]], table[table["known"]]
    birds = table[table["truth"].isin(BIRDS) & ~table["known"]]
    columns = ["misnamed before", "misnamed after", "new"]
    print(new.groupby("truth")[columns].sum().to_string())
    share("misnamed with no unknown", new["misnamed before"])
    share("birds called mammals with no unknown", birds["mammal before"])
    lost = share("known before", known["right before"]) - share("after", known["right after"])
    met = [
        report("not taught, misnamed", share("misnamed", new["misnamed after"]), at_most=0.15),
        report("birds called mammals", share("mammals", birds["mammal after"]), at_most=0),
        report("points that known species lose", 100 * lost, at_most=3),
    ]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
