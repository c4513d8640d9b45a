"""Labels from a species list, with no training, and what happens to a species left off the list.

    python -m benchmarks.camtrap_zeroshot [--cache FOLDER] [--bursts N]

The prompts and settings were chosen on every third day of NACTI's camera, so those days are left
out. --bursts takes a seeded sample of the rest: a frame costs about 3 seconds of one core. Each
data set's list is its own labels and taxa, as they are spelled there.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from conservai_camtrap.frames import with_exif, with_sequences
from conservai_camtrap.inference.detection import Detection
from conservai_camtrap.inference.observing import observe
from conservai_camtrap.inference.store import Store
from conservai_camtrap.predictions import predict
from conservai_camtrap.running import Labeller
from conservai_camtrap.zeroshot.labelling import DEFAULT_DETECTOR, ZeroShot
from conservai_camtrap.zeroshot.species_list import SpeciesList

from benchmarks.measure import SHARED, report

WILDLIFE = SHARED / "data/wildlife"
TAU = 0.8


def frames_of(name, bursts):
    if name == "ena24_boxes":
        coco = json.loads((WILDLIFE / name / "annotations.json").read_text())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        # One frame has two species, and takes the larger animal's.
        boxes = sorted(coco["annotations"], key=lambda box: box["bbox"][2] * box["bbox"][3])
        largest = {box["image_id"]: names[box["category_id"]] for box in boxes}
        table = pd.DataFrame(
            {"file": image["file_name"], "label": largest[image["id"]]} for image in coco["images"]
        )
        table["datetime"] = None
    else:
        table = pd.read_csv(WILDLIFE / name / "labels.csv")
    if name == "nacti_ca01":
        burst = pd.factorize(table["seq_id"])[0]
        order = pd.Series(np.random.default_rng(0).permutation(burst.max() + 1)[burst])
        order = order[pd.factorize(table["datetime"].str[:10], sort=True)[0] % 3 != 0]
        table = table.loc[order.index[order.rank(method="dense") <= bursts]]
    frames = pd.DataFrame({"file": table["file"], "truth": table["label"], "station": name})
    frames["path"] = [str(WILDLIFE / name / file) for file in table["file"]]
    frames["timestamp"] = pd.to_datetime(table["datetime"])
    return with_sequences(with_exif(frames.reset_index(drop=True)))


class Trial:
    """One data set's boxes and crops, which any list can then label."""

    def __init__(self, name, bursts, store, scratch):
        taxa = pd.read_csv(WILDLIFE / "taxonomy/labels.csv").query("dataset == @name")
        self.rows, self.path, self.store = taxa[["label", "taxon"]], scratch / "list.csv", store
        self.full = self.listed(self.rows)
        self.birds = list(taxa["label"][taxa["class"] == "aves"])
        self.detection = Detection.of(DEFAULT_DETECTOR, None)
        self.engine = Labeller.of(None, self.detection, TAU, self.path).engine("auto", None)
        self.frames = frames_of(name, bursts)
        self.seen = observe(self.frames, self.engine, store)
        tree = self.full.tree
        self.lineages = dict(zip(tree.labels, tree.lineages, strict=True))

    def listed(self, rows):
        rows.to_csv(self.path, index=False)
        return SpeciesList.read(self.path)

    def label(self, species):
        namer = ZeroShot.of(species, self.engine, self.store)
        table = predict(self.frames, self.seen, namer, None, self.detection.threshold, TAU)
        table = table[~table.index.duplicated()]
        above = [{name for _, name in self.lineages[truth]} for truth in table["truth"]]
        true_taxon = [taxon in own for taxon, own in zip(table["taxon"], above, strict=True)]
        return table.assign(
            animal=[bool(self.lineages[truth]) for truth in table["truth"]],
            best_right=table["best_label"] == table["truth"],
            named_right=table["label"] == table["truth"],
            right=(table["label"] == table["truth"]) | np.array(true_taxon),
            named=table["label"].isin([k for k, line in self.lineages.items() if line]),
        )

    def left_off(self, *, strict):
        """Label each species' frames without it. If strict, no common animal's name is its own."""
        for label in self.frames["truth"].unique():
            if self.lineages[label]:
                species = self.listed(self.rows[self.rows["label"] != label])
                species = replace(species, unlisted=self.full.unlisted) if strict else species
                yield self.label(species).query("truth == @label")

    def birds_among_mammals(self):
        table = self.label(self.listed(self.rows[~self.rows["label"].isin(self.birds)]))
        lines = [line for line in self.lineages.values() if ("class", "Mammalia") in line]
        mammals = {name for line in lines for _, name in line[1:]}
        return table["taxon"][table["truth"].isin(self.birds)].isin(mammals)


def share(name, hits):
    print(f"{name}: {hits.sum()} of {len(hits)}")
    return hits.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--bursts", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Store(arguments.cache or Path(scratch))) as store,
    ):
        names = ("porini", "ena24_boxes", "nacti_ca01")
        trials = [Trial(name, arguments.bursts, store, Path(scratch)) for name in names]
        table = pd.concat(trial.label(trial.full) for trial in trials)
        closed = pd.concat(t.label(replace(t.full, unlisted=[])) for t in trials)
        off, strict = (
            pd.concat(part for trial in trials for part in trial.left_off(strict=strict))
            for strict in (False, True)
        )
        birds = pd.concat(trial.birds_among_mammals() for trial in trials)
    table["given"] = table["label"] != "unknown"
    columns = ["best_right", "named_right", "given", "right"]
    for keys in (["station", "truth"], "station"):
        counts = table.groupby(keys)[columns].sum().assign(frames=table.groupby(keys).size())
        print(counts.to_string())
    misnamed = off["named"] & ~off["right"]
    print(misnamed.groupby([off["station"], off["truth"]]).agg(["sum", "size"]).to_string())
    share("misnamed when no common animal is the species", strict["named"] & ~strict["right"])
    nacti, animals = table["station"] == "nacti_ca01", table["animal"].to_numpy()
    before = share("animals named with no unknown", closed["named_right"][animals])
    after = share("animals named", table["named_right"][animals])
    figures = [
        ("NACTI, right", table["best_right"][nacti], {"at_least": 0.85}),
        ("Porini and ENA24, right", table["best_right"][~nacti & animals], {"at_least": 0.8}),
        ("labels given, right", table["right"][table["given"]], {"at_least": 0.95}),
        ("left off the list, misnamed", misnamed, {"at_most": 0.15}),
        ("birds called mammals", birds, {"at_most": 0}),
    ]
    met = [report(name, share(name, hits), **bound) for name, hits, bound in figures]
    met.append(report("points that listed species lose", 100 * (before - after), at_most=3))
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
