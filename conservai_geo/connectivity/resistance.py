"""Resistance layers: made from a habitat score or from land cover, and checked before a solve."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.arguments import Values, checks_arguments
from conservai_geo.connectivity.checks import LARGEST, check_resistance, warn_if_degrees
from conservai_geo.connectivity.layers import like, on_one_grid
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.tables.classes import read_class_table, reclassify


@checks_arguments
def resistance_from_habitat(habitat: Values | float) -> Any:
    """Turn a habitat score of 0-1 into a resistance of 100 to 1.

    The curve is flat near 1, so that seasonal noise in good habitat does not read as lost
    connectivity.

    Parameters
    ----------
    habitat
        A number, an array or a layer. A lazy layer stays lazy, and NaN stays NaN.

    Returns
    -------
    float, numpy.ndarray or xarray.DataArray
        ``100 - 99 (1 - exp(-8 h)) / (1 - exp(-8))``, of the type that was given.

    Examples
    --------
    >>> resistance_from_habitat(np.array([0.0, 0.5, 1.0])).round(2).tolist()
    [100.0, 2.78, 1.0]
    """
    return 100 - 99 * (1 - np.exp(-8 * habitat)) / float(1 - np.exp(-8))


@checks_arguments
def resistance_from_classes(
    cover: xr.DataArray, table: Mapping[float, float] | TableSource
) -> xr.DataArray:
    """Give each land-cover class its resistance. A class that is ``missing`` becomes a barrier.

    Parameters
    ----------
    cover
        Class codes, with NaN for unknown. A lazy layer stays lazy.
    table
        A file or table of class and value, or a mapping in which NaN means ``missing``. Every
        class of `cover` must be in it.

    Returns
    -------
    xarray.DataArray
        Resistance on the grid of `cover`: infinity for a barrier, and NaN for unknown.

    Raises
    ------
    InputError
        If the table cannot be read, or lacks a class. A lazy layer raises the latter when it is
        computed.

    Examples
    --------
    >>> cover = xr.DataArray([[41, 11, np.nan]], dims=("y", "x"))
    >>> resistance_from_classes(cover, {41: 1, 11: np.nan}).values.tolist()
    [[1.0, inf, nan]]
    """
    given = as_path(table, "table", table=True)
    if not isinstance(given, Mapping):
        given = read_class_table(given, of_resistance=True)
    values = {code: np.inf if np.isnan(value) else value for code, value in given.items()}
    (classes,) = on_one_grid(cover=cover)
    look_up = partial(reclassify, table=values, name="The land-cover layer")
    if hasattr(classes, "map_blocks"):
        return like(cover, classes.map_blocks(look_up, meta=np.empty((0, 0))))
    return like(cover, look_up(classes))


def load_resistance(resistance: xr.DataArray) -> NDArray[np.float64]:
    """Return a resistance layer's checked values, in memory."""
    cells = np.asarray(on_one_grid(resistance=resistance)[0], dtype=np.float64)
    check_resistance(cells, "The resistance layer")
    check_projection(resistance)
    return np.where(cells > LARGEST, np.inf, cells)


def check_projection(resistance: xr.DataArray) -> None:
    """Warn of a resistance layer in degrees."""
    if min(resistance.shape[-2:]) > 1 and (grid := resistance.odc.geobox) is not None:
        crs = "" if grid.crs is None else grid.crs.to_wkt()
        warn_if_degrees("The resistance layer", crs, grid.boundingbox.bbox, abs(grid.affine.a))
