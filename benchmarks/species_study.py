"""A whole study of 25 million synthetic cells, with and without maps of its survey's 30 species.

The results need some 10 GB in the temporary folder.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks import release
from benchmarks.measure import report
from conservai_geo.grid import crs_of, grid_of
from conservai_geo.store.geotiff import write_scratch
from tests.species import simulation

SPECIES, STATIONS = 30, 200


def write_study(folder: Path, side: int) -> str:
    """Write four layers of 30 m and a survey, and return the study without [species]."""
    layers, rng = simulation.waves(side, count=4), np.random.default_rng(0)
    files = write_scratch(layers, folder, "Synthetic layers")
    sites = simulation.sample(layers, rng, STATIONS)
    places = gpd.GeoSeries.from_xy(sites["x"], sites["y"], crs=crs_of(grid_of(layers)).wkt)
    stations = places.to_crs(4326).get_coordinates().set_axis(["longitude", "latitude"], axis=1)
    (folder / "survey").mkdir()
    stations.assign(start="2024-03-01", end="2024-05-01").to_csv(
        folder / "survey" / "deployments.csv", index_label="deployment"
    )
    counts = rng.poisson(np.exp(sites[list(layers)] @ rng.normal(size=(4, SPECIES)) - 1))
    station, species = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), SPECIES)
    times = pd.Timestamp("2024-03-02") + pd.to_timedelta(rng.uniform(0, 58, len(station)), "D")
    names = [f"Species {number + 1}" for number in species]
    pd.DataFrame({"deployment": station, "species": names, "timestamp": times.round("s")}).to_csv(
        folder / "survey" / "detections.csv", index=False
    )
    paths = [json.dumps(str(path)) for path in files.values()]
    return "\n".join(
        [
            f"format = 1\n[area]\nlike = {paths[0]}",
            *(f"[features.wave{k}]\npath = {x}\nrange = [-1, 1]" for k, x in enumerate(paths)),
            '[[biodiversity.sources]]\nplugin = "survey"\npath = "survey"\n',
        ]
    )


def run_study(study: Path, workers: int) -> int:
    """Return the number of species that were mapped."""
    from distributed import Client

    import conservai_geo as cg

    options = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": None}
    with tempfile.TemporaryDirectory() as out, Client(**options) if workers else nullcontext():
        return sum(len(x["species"]) for x in cg.run(study, out).manifest.get("species_maps", ()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=5000, help="cells along each side")
    runs = {}
    with tempfile.TemporaryDirectory() as name:
        study = Path(name) / "study.toml"
        text = write_study(study.parent, parser.parse_args().side)
        for label, (section, workers) in {
            "Without species maps": ("", 0),
            "With them": ("[species]", 0),
            "With them, on two workers": ("[species]", 2),
        }.items():
            study.write_text(text + section, encoding="utf-8")
            runs[label] = run = release.run(partial(run_study, study, workers))
            if run.result != (SPECIES if section else 0):
                raise RuntimeError(f"{label}: {run.result} species were mapped.")
            print(f"{label}: {run}", flush=True)
    report("CPU time with / without", runs["With them"].cpu_s / runs["Without species maps"].cpu_s)
    peak = max(run.peak_mb for run in runs.values()) * 2**20 / 1e9
    sys.exit(0 if report("Peak GB of any process", peak, at_most=3) else 1)


if __name__ == "__main__":
    main()
