"""What B, C and the default score of NDVI do on real surveys.

Run `python -m benchmarks.field_data [diversity] [species] [ndvi]`.
"""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from benchmarks.measure import report
from conservai_geo.biodiversity import estimate_biodiversity, station_table
from conservai_geo.biodiversity.ground import Ground
from conservai_geo.connectivity import connectivity_index, resistance_from_habitat
from conservai_geo.errors import DataWarning
from conservai_geo.habitat import learn_weights
from conservai_geo.surveys import event_counts
from tests.biodiversity import real

# Each survey, and its target for B's R² in blocks left out.
SURVEYS = {
    "Swiss birds": (real.swiss_birds, 0.62),
    "Mongón": (real.mongon, 0.68),
    "Gran Sabana": (real.gran_sabana, 0.28),
    "Mara": (real.mara, None),
}
# The surveys whose layers cover the land between the stations, and the radius of their C in cells.
CONNECTED = {
    "Mongón": (real.mongon, 10),
    "Gran Sabana": (partial(real.gran_sabana, 120), 25),
    "Mara": (real.mara, 11),
}
MOST_SPECIES = 5


def diversity() -> list[bool]:
    met = []
    for name, (load, target) in SURVEYS.items():
        survey, grid, layers = load()
        estimate = partial(
            estimate_biodiversity,
            {"": [survey]},
            grid,
            {"": real.scores(layers)},
            covariates={"": layers},
        )
        own, kriged = (estimate(method=x).summary["periods"][""][0] for x in ("species", "kriging"))
        title = f"{name}, {own['stations']} stations: R² in blocks left out"
        met.append(report(title, own["block_r2"], at_least=target))
        report("  at stations left out", own["loo_r2"])
        met.append(
            report("  90% intervals cover", own["interval_coverage"], at_least=0.85, at_most=0.95)
        )
        met.append(report("  claims skill", own["has_skill"]) and own["has_skill"] == bool(target))
        report("  kriging: R² in blocks left out", kriged["block_r2"])
        report("  kriging: at stations left out", kriged["loo_r2"])
    return met


def species() -> list[bool]:
    """Learn H for each of the commonest species, with B and C and without them."""
    for name, (load, radius) in CONNECTED.items():
        survey, grid, layers = load()
        terms = real.scores(layers)
        habitat = next(iter(terms.values()))
        circuit = connectivity_index(resistance_from_habitat(habitat), habitat, radius=radius)
        terms["connectivity"] = circuit["connectivity"].compute()
        seen = event_counts(survey) > 0
        found = seen.sum()[seen.sum().between(10, len(seen) - 10)].nlargest(MOST_SPECIES)
        tests = [learn_weights(focal, terms, [survey], grid).validation for focal in found.index]
        auc = pd.DataFrame([test["without_effort"] for test in tests])
        gain = auc["model"] - auc["features alone"]
        report(
            f"{name}, {len(tests)} species: mean AUC of the features", auc["features alone"].mean()
        )
        report("  with B and C", auc["model"].mean())
        report("  standard error of the gain", gain.sem())
        report(
            "  species clearly better", sum("features alone" in x["clearly_beats"] for x in tests)
        )
    return []


def ndvi() -> list[bool]:
    survey, grid, layers = real.mongon()
    plots, ground = station_table(survey), Ground.of(grid)
    xy = ground.locate(plots["latitude"], plots["longitude"])
    around = ground.means([ground.blocked(layers["ndvi"])], xy, np.full(len(xy), 100.0))[:, 0]
    report(
        "Mongón: rank correlation of NDVI with richness", spearmanr(around, plots["richness"])[0]
    )
    report("  share of the land that scores 0 by default", float((layers["ndvi"] <= 0.2).mean()))
    return []


def main() -> int:
    parts = {"diversity": diversity, "species": species, "ndvi": ndvi}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    chosen = parser.parse_args().parts or parts
    os.environ["CONSERVAI_PROGRESS"] = "0"
    warnings.simplefilter("ignore", DataWarning)
    met = [figure for part in chosen for figure in parts[part]()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
