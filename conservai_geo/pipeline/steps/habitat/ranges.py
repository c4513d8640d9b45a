"""Default ranges that do not suit the land, and ranges that would."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from conservai_geo.export.atlas import Atlas
from conservai_geo.export.report.blocks import Caution, Code, Part, Section, Table, Text
from conservai_geo.export.wording import capital, figure, listed, percent, term_name
from conservai_geo.grid import thin
from conservai_geo.habitat.index import Term
from conservai_geo.pipeline.step import Run
from conservai_geo.store.manifest import Manifest, Record

# A range that is narrower than this would turn a sensor's noise into scores.
_NARROWEST = 0.2
_SAMPLE_CELLS = 100_000


def unsuited_ranges(run: Run) -> dict[str, Record]:
    """Find the weighted indices whose default range leaves most land at a score of 0 or 1."""
    study, terms = run.plan.study, run.terms
    indices = study.imagery.indices if study.imagery else ()
    names = [name for name in indices if name not in study.ranges and terms[name].weight]
    if not names:
        return {}
    samples = [thin(layers[names], _SAMPLE_CELLS) for layers in run.layers.values()]
    found = {}
    for name in names:
        values = np.concatenate([sample[name].values.ravel() for sample in samples])
        values, term = values[np.isfinite(values)], terms[name]
        scores = (values - term.low) / (term.high - term.low)
        at_0, at_1 = float(np.mean(scores < 0)), float(np.mean(scores > 1))
        # Dry land is meant to score 0 for open water.
        if at_1 + (0 if name == "ndwi" else at_0) > 0.5:
            found[name] = {"share_at_0": at_0, "share_at_1": at_1, "range": _fitted(values, term)}
    return found


def _fitted(values: NDArray[np.float32], term: Term) -> list[float]:
    low, high = np.quantile(values, (0.02, 0.98)).tolist()
    # It widens towards the default, and so never beyond what the index can be.
    if low + high > term.low + term.high:
        low = min(low, high - _NARROWEST)
    else:
        high = max(high, low + _NARROWEST)
    ends = [math.floor(20 * low + 1e-4) / 20, math.ceil(20 * high - 1e-4) / 20]
    return ends if term.low < term.high else ends[::-1]


def _to_paste(manifest: Manifest) -> list[str]:
    found = manifest["suggested_ranges"].items()
    return ["[ranges]", *(f"{name} = {own['range']}" for name, own in found)]


def summary(manifest: Manifest) -> Iterator[str]:
    if found := manifest.get("suggested_ranges"):
        yield (
            f"The default ranges do not suit this land: most of it falls off the range of "
            f"{listed(found)}. To tell its parts apart, put this in the study file and run again:"
        )
        yield from _to_paste(manifest)


def report(atlas: Atlas) -> Iterator[Part]:
    manifest, terms = atlas.manifest, atlas.manifest["terms"]
    if not (found := manifest.get("suggested_ranges")):
        return
    names = [term_name(manifest, name) for name in found]
    yield Caution(
        f"Most of it lies beyond the default range of {listed(names)}, where better and worse "
        "land get the same score. See “Ranges for this land”.",
        "The default ranges do not suit this land.",
    )
    rows = [
        [
            capital(term_name(manifest, name)),
            " to ".join(map(figure, (terms[name]["low"], terms[name]["high"]))),
            percent(own["share_at_0"]),
            percent(own["share_at_1"]),
            " to ".join(map(figure, own["range"])),
        ]
        for name, own in found.items()
    ]
    headers = ["Measure", "Default range", "Land held at 0", "Land held at 1", "Suggested range"]
    text = (
        "Each measure scores 0 at one end of its range and 1 at the other. The suggested ranges "
        "cover nearly all of this land in all periods. They would rank its parts against each "
        "other, so a low score would mean poor for this area, and the hectares of good habitat "
        "would change. To use them, put this in the study file and run it again:"
    )
    table = Table("Where the land falls off a default range", headers, rows)
    blocks = table, Text(text), Code("\n".join(_to_paste(manifest)))
    yield Section("ranges", "Ranges for this land", blocks)
