"""Step selection on real tracks, and C from it, beside an opinion of each species' habitat.

Run `python -m benchmarks.tracks`. Only the CPU times depend on the machine.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import rioxarray
import xarray as xr

from benchmarks.measure import SHARED, report
from conservai_geo.connectivity import connectivity_index, resistance_from_habitat
from conservai_geo.species import TracksModel, fit_tracks, read_tracks
from conservai_geo.species.tracks.ranking import against_control, blurred

RADIUS_CELLS = 20

# Each data set's tested species, and a habitat score that was not fitted to its tracks.
STUDIES: dict[str, tuple[str, Callable[[xr.Dataset], xr.DataArray]]] = {
    "setesdal-reindeer": (
        "Rangifer tarandus",
        lambda layers: np.minimum(layers["road_distance"], layers["cabin_distance"]) / 2000,
    ),
    "utah-cougar-coyote": ("Puma concolor", lambda layers: layers["tree_cover"] / 40),
}


def with_circuit(habitat: xr.DataArray, resistance: xr.DataArray) -> xr.Dataset:
    c = connectivity_index(resistance, habitat.fillna(0), radius=RADIUS_CELLS)["connectivity"]
    return xr.Dataset({"habitat": habitat, "blurred": blurred(habitat), "C": c})


def of_fold(layers: xr.Dataset, species: str, model: TracksModel) -> xr.Dataset:
    selection = model.map(layers, species=[species]).sel(species=species, drop=True).compute()
    return with_circuit(selection, 1 / selection.clip(1e-3))


def main() -> None:
    for name, (species, opinion) in STUDIES.items():
        folder = SHARED / "data/tracks" / name
        paths = sorted(folder.glob("*.tif"))
        layers = xr.Dataset({p.stem: rioxarray.open_rasterio(p, masked=True)[0] for p in paths})
        tracks, start = read_tracks(folder / "tracks.csv"), time.process_time()
        model = fit_tracks(tracks, layers)
        report(f"{species}: CPU seconds to fit", time.process_time() - start)
        skill = model.cross_validate().loc[species]
        for column in "animals", "steps", "auc", "auc_low", "auc_density":
            report(f"  {column}", skill[column])
        score = opinion(layers).clip(max=1)
        origins = {
            "the opinion": with_circuit(score, resistance_from_habitat(score)),
            "the fitted map": partial(of_fold, layers, species),
        }
        for origin, made in origins.items():
            animals = model.rank_layers(made, by_animal=True, density=True)
            table = against_control(animals, "blurred").set_index(["species", "layer"]).loc[species]
            for layer, auc in table["auc"].items():
                report(f"  from {origin}: auc of {layer}", auc)
            for column in "auc_low", "gain", "gain_low":
                report(f"  from {origin}: {column} of C", table[column]["C"])
            report("    animals above chance", (animals["auc"]["C"][species] > 0.5).sum())


if __name__ == "__main__":
    main()
