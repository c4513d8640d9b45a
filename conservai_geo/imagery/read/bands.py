"""Reading one band of one scene onto a grid, as counts of 0.0001 reflectance."""

from __future__ import annotations

from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from conservai_geo.errors import InputError
from conservai_geo.imagery.indices import SCL
from conservai_geo.imagery.network import redact
from conservai_geo.imagery.read.access import with_file
from conservai_geo.imagery.read.gdal import Opener
from conservai_geo.imagery.read.kernels import Counts, subtract_offset
from conservai_geo.imagery.read.sampling import Sampler
from conservai_geo.imagery.scene import SCALE, Band, Scene


def read_classes(scene: Scene, sampler: Sampler) -> NDArray[np.uint8]:
    """Return the scene's class under each cell, with 0 where it has none."""
    values = read_values(scene, SCL, sampler)
    if values.dtype != np.uint8:
        values = np.where((values > 0) & (values < 256), values, 0).astype(np.uint8)
    return values


def read_counts(scene: Scene, band: str, sampler: Sampler, out: Counts | None = None) -> Counts:
    """Return a band's reflectance under each cell, with 0 for none."""
    values = read_values(scene, band, sampler, out)
    source = scene.bands[band]
    if values.dtype.kind == "f" and source.scale != 1 and _are_fractions(values):
        raise InputError(
            f"Scene {scene.id}: {redact(source.href)} holds reflectance from 0 to 1, but the scene "
            f"has a scale of {source.scale:g}. Index the files with `conservai catalog build`, and "
            "store all bands of a scene alike."
        )
    counts = to_counts(values, source)
    if out is None or counts is out:
        return counts
    out[:] = counts
    return out


def _are_fractions(values: NDArray[Any]) -> bool:
    # Counts over dark water may be near 1, but are not below it.
    return bool(values.max() < 2 and ((values > 0) & (values < 1)).sum() > (values >= 1).sum())


def to_counts(values: NDArray[Any], band: Band) -> Counts:
    """Turn stored values into counts, in place if they are uint16. 0 stays no data.

    Reflectance below one count is raised to one, as ESA did before baseline 04.00. That keeps old
    and new scenes alike, and keeps a ratio over dark water from changing sign.

    >>> to_counts(np.array([0, 990, 1300], np.uint16), Band("", scale=0.0001, offset=-0.1))
    array([  0,   1, 300], dtype=uint16)
    """
    gain, shift = round((band.scale or SCALE) / SCALE, 6), round((band.offset or 0) / SCALE, 3)
    if values.dtype == np.uint16 and gain == 1 and shift == round(shift) and -65535 < shift <= 0:
        if shift:
            subtract_offset(values.reshape(-1), np.uint16(-shift))
        return values
    counts = np.clip(np.rint(values * float(gain) + shift), 1, 65535)
    return np.where(values == 0, 0, counts).astype(np.uint16)


def read_values(
    scene: Scene, band: str, sampler: Sampler, out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Return the stored value under each cell, with 0 for none, in `out` if its type fits."""
    layer = scene.bands[band].layer

    def read(open_file: Opener) -> NDArray[Any]:
        # Classes never come from overviews: averaging cloud (8) and forest (4) makes water (6).
        with open_file() as dataset:
            check_file(scene, band, dataset)
            wkt, transform = dataset.crs.to_wkt(), dataset.transform
            level = None if band == SCL else _overview(dataset, layer, wkt, sampler)
            if level is None:
                return _sample(dataset, layer, wkt, transform, sampler, out)
            height, width = dataset.shape
        with open_file(overview_level=level) as dataset:
            coarser = transform @ Affine.scale(width / dataset.width, height / dataset.height)
            return _sample(dataset, layer, wkt, coarser, sampler, out)

    return with_file(scene, band, read)


def check_file(scene: Scene, band: str, dataset: Any) -> None:
    """Refuse a file that cannot be the band that the catalog says it is."""
    source = scene.bands[band]
    if source.layer > dataset.count:
        problem = f"has {dataset.count} layers, but the catalog puts {band} in {source.layer}"
    elif not dataset.crs:
        problem = "has no coordinate reference system"
    elif band != SCL and dataset.dtypes[source.layer - 1] == "uint8":
        problem = f"holds bytes, so it is a picture and not the reflectance of {band}"
    else:
        return
    raise InputError(
        f"Scene {scene.id}: {redact(source.href)} {problem}. Replace the file, or take the scene "
        "out of the catalog."
    )


def without_no_data(values: NDArray[Any], nodata: float | None) -> NDArray[Any]:
    """Set a file's own no-data value, and anything that is not a number, to 0 in place."""
    if values.dtype.kind == "f":
        values[~(np.abs(values) < 1e30)] = 0
    if nodata:
        values[values == nodata] = 0
    return values


def _overview(dataset: Any, layer: int, wkt: str, sampler: Sampler) -> int | None:
    """Choose the coarsest overview whose pixels are no larger than the cells."""
    ratio = sampler.pixels_per_cell(wkt, dataset.transform) * 1.01
    if ratio < 2:
        return None
    fitting = [(f, level) for level, f in enumerate(dataset.overviews(layer)) if f <= ratio]
    return max(fitting)[1] if fitting else None


def _sample(
    dataset: Any,
    layer: int,
    wkt: str,
    transform: Affine,
    sampler: Sampler,
    out: NDArray[Any] | None,
) -> NDArray[Any]:
    dtype = np.dtype(dataset.dtypes[layer - 1])
    if out is None or out.dtype != dtype:
        out = np.empty(sampler.shape, dtype)
    lookup = sampler.lookup(wkt, transform, dataset.shape)
    if lookup is None:
        out[:] = 0
    else:
        lookup.read(dataset, layer, out)
    return without_no_data(out, dataset.nodatavals[layer - 1])
