"""Step selection on real tracks, beside an opinion of each species' habitat.

Run `python -m benchmarks.tracks`. Only the CPU times depend on the machine.
"""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np
import rioxarray
import xarray as xr

from benchmarks.measure import SHARED, report
from conservai_geo.species import fit_tracks, read_tracks

# Each data set's tested species, and a habitat score that was not fitted to its tracks.
STUDIES: dict[str, tuple[str, Callable[[xr.Dataset], xr.DataArray]]] = {
    "setesdal-reindeer": (
        "Rangifer tarandus",
        lambda layers: np.minimum(layers["road_distance"], layers["cabin_distance"]) / 2000,
    ),
    "utah-cougar-coyote": ("Puma concolor", lambda layers: layers["tree_cover"] / 40),
}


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
        ranked = model.rank_layers(xr.Dataset({"opinion": opinion(layers).clip(max=1)}))
        report("  auc of the opinion", ranked["auc"]["opinion", species])


if __name__ == "__main__":
    main()
