"""Small synthetic surveys, and the field studies."""

from dataclasses import replace

import conservai_secr as secr
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from tests.support import shared

GRID = [(x, y) for x in range(0, 600, 100) for y in range(0, 600, 100)]
PLANTED = {
    "density_km2": 60,
    "effect[sigma~sex=M]": 0.5,
    "effect[g0~b]": 0.8,
    "share[sex=M]": 0.4,
}


def simulated(detector="proximity", traps=GRID, **changes):
    truth = {"density_km2": 80, "sigma_m": 60, "g0": 0.25, "occasions": 5}
    return secr.simulate(traps, detector, **truth | changes)


def small_mask(captures):
    return secr.make_mask(captures, buffer=270, spacing=45)


def field_study(name, detector="proximity", cell_area=None):
    folder = shared(f"data/secr/{name}")
    captures = secr.read_captures(folder / "capt.txt", folder / "trap.txt", detector)
    return captures, secr.make_mask(captures, folder / "mask.csv", cell_area=cell_area)


def planted(seed, detector="proximity", behaviour="b", density_km2=PLANTED["density_km2"]):
    """Simulate, an occasion at a time, the effects in PLANTED. A quarter of sexes are unknown."""
    rng, xy = np.random.default_rng(seed), np.array(GRID, float)
    centres = rng.uniform(-400, 900, (rng.poisson(density_km2 * 1.3**2), 2))
    male = rng.random(len(centres)) < PLANTED["share[sex=M]"]
    sigma = 50 * np.exp(PLANTED["effect[sigma~sex=M]"] * male)
    shape = np.exp(-cdist(centres, xy, "sqeuclidean") / (2 * sigma[:, None] ** 2))
    seen, records = np.zeros(shape.shape, bool), []
    for occasion in range(8):
        responds = seen if behaviour == "bk" else seen.any(axis=1, keepdims=True)
        p = expit(logit(0.15) + PLANTED["effect[g0~b]"] * responds) * shape
        waits = rng.exponential(size=p.shape) / np.maximum(-np.log1p(-p), 1e-300)
        now = waits < 1
        if detector == "multi":
            now &= waits == waits.min(axis=1, keepdims=True)
        records += [(animal, occasion, trap) for animal, trap in np.argwhere(now)]
        seen |= now
    animal, occasion, trap = np.array(records).T
    animals, animal = np.unique(animal, return_inverse=True)
    sex = np.where(rng.random(len(animals)) < 0.25, "", np.where(male[animals], "M", "F"))
    found = {"animals": animals.astype(str), "animal": animal, "occasion": occasion, "trap": trap}
    design = simulated(detector, occasions=8, density_km2=1)
    return replace(design, **found, died=np.zeros(len(trap), bool), sex=sex)
