"""A synthetic study with every analysis: made-up scenes in a real STAC catalog, and a survey."""

from __future__ import annotations

from pathlib import Path

import geopandas as gpd
import numpy as np

from conservai_geo.arguments import checks_arguments
from conservai_geo.demo import landscape
from conservai_geo.demo.scenes import write_catalog
from conservai_geo.demo.survey import write_survey
from conservai_geo.errors import InputError
from conservai_geo.grid import crs_of
from conservai_geo.progress import progress_bar

__all__ = ["write_demo"]

_STUDY = Path(__file__).with_name("study.toml")


@checks_arguments
def write_demo(folder: str | Path) -> Path:
    """Write the synthetic study, without running it.

    Parameters
    ----------
    folder
        Where to write ``study.toml`` and ``inputs/``.

    Returns
    -------
    pathlib.Path
        The study file.

    Raises
    ------
    InputError
        If the folder holds another study, or its inputs.
    """
    folder = Path(folder)
    study, inputs = folder / "study.toml", folder / "inputs"
    ours = study.exists() and study.read_bytes() == _STUDY.read_bytes()
    if not ours and (study.exists() or inputs.exists()):
        raise InputError(
            f"{folder} holds a study.toml or inputs that the demo would overwrite. "
            f"Choose another folder, or run what is there: conservai run {study} --out {folder}"
        )
    inputs.mkdir(parents=True, exist_ok=True)
    study.write_bytes(_STUDY.read_bytes())
    with progress_bar("Making up a valley", 1):
        random = np.random.default_rng(7)
        cover = landscape.land_cover(random)
        write_catalog(inputs / "scenes", cover, random)
        write_survey(inputs / "survey", cover, random)
        for name, shapes in landscape.SHAPES.items():
            (inputs / f"{name}.gpkg").unlink(missing_ok=True)
            frame = gpd.GeoDataFrame({"name": list(shapes)}, geometry=list(shapes.values()))
            frame.geometry = frame.translate(*landscape.ORIGIN)
            frame.set_crs(crs_of(landscape.GRID).wkt).to_file(inputs / f"{name}.gpkg")
    return study
