"""Change in H between two periods, and where it exceeds the noise.

Sun angle, haze and season move a whole scene a little. So the scene's median change is taken as a
shift, the spread about it as noise, and only what stands out from both counts as loss or gain.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Mapped, Summary, draw_layer
from conservai_geo.errors import InputError
from conservai_geo.grid import thin
from conservai_geo.habitat.index import Term, contributions, normalised, require_one_grid, total
from conservai_geo.habitat.uncertainty import biodiversity_sd_in_h

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A shift beyond this is more than season or haze can explain, and the rest of it counts as change.
LARGEST_SHIFT = 0.05
# The ceiling keeps a fire over half of the area from passing as noise.
_THRESHOLD_LIMITS = (0.05, 0.2)
_MAD_TO_SD = 1.4826
# Up to this, a shift of all the land alike may still be a dry year or a change of sensor.
_LARGEST_SCENE_WIDE_SHIFT = 0.15
_LEAST_SHARE_UNMOVED = 0.1


@dataclass(frozen=True)
class Change(Mapped):
    """The change in H between two periods, as `habitat_change` returns it.

    Attributes
    ----------
    layers
        ``habitat`` (after minus before), each term's part of that under the term's name, and
        ``significant``: -1 for loss, 1 for gain, else 0.
    median
        The median change over the area.
    noise
        The standard deviation of the change, from its median absolute deviation.
    threshold
        The least change that counts, beyond the median.
    mean_by_term
        The mean of each term's part.
    """

    layers: xr.Dataset
    median: float
    noise: float
    threshold: float
    mean_by_term: dict[str, float]

    def _summary(self) -> Summary:
        facts = {"Median": self.median, "Noise": self.noise, "Threshold": self.threshold}
        return (
            "Change in H",
            facts,
            pd.Series(self.mean_by_term).to_frame("mean part of the change"),
        )

    def _maps(self) -> dict[Any, xr.DataArray]:
        return {"habitat": self.layers["habitat"], **self.layers}  # type: ignore[dict-item]

    def _draw(self, ax: Axes, layer: Any = None, **style: Any) -> None:
        title, caption = {
            "habitat": ("Change in H", "after minus before"),
            "significant": ("Change beyond the noise", "−1 loss, 1 gain"),
        }.get(layer, (f"Part of the change from {layer}", "change in H"))
        draw_layer(ax, self.layers[layer], title, caption, "change", **style)


@checks_arguments
def habitat_change(
    before: xr.Dataset,
    after: xr.Dataset,
    terms: Mapping[str, Term],
    *,
    threshold: float | None = None,
) -> Change:
    """Compare two periods, and mark the cells whose change in H stands out from the noise.

    Parameters
    ----------
    before, after
        Each period's layers as (y, x), on one grid, as `habitat_index` takes them. With B, add
        ``biodiversity_sd`` to have its uncertainty counted.
    terms
        Each layer's weight and scale.
    threshold
        The least change that counts, in place of the one found from the noise.

    Returns
    -------
    Change
        The layers of change, lazy if the inputs are, and the figures behind the threshold.

    Raises
    ------
    InputError
        If the periods lie on different grids, or `habitat_index` would refuse the terms.

    Examples
    --------
    >>> before = xr.Dataset({"cover": (("y", "x"), [[80, 80, 80, 80]])})
    >>> after = xr.Dataset({"cover": (("y", "x"), [[80, 81, 79, 10]])})
    >>> habitat_change(before, after, {"cover": Term(1, 0, 100)}).layers["significant"].values
    array([[ 0.,  0.,  0., -1.]], dtype=float32)
    """
    if threshold is not None and not threshold >= 0:
        raise InputError(f"The threshold is {threshold}. Give a change in H, such as 0.1.")
    terms = normalised(terms, before, after)
    periods = {"before": before, "after": after}
    weighted = [name for name, term in terms.items() if term.weight]
    require_one_grid({f"{x} {when}": own[x] for when, own in periods.items() for x in weighted})
    parts = contributions(after, terms) - contributions(before, terms)
    difference = total(parts)
    earlier, later = (contributions(thin(own[weighted]), terms) for own in (before, after))
    sampled = later - earlier
    cells = total(sampled).values
    median, noise = spread(cells[np.isfinite(cells)])
    if threshold is None:
        threshold = threshold_for(noise)

    limit: float | xr.DataArray = threshold
    if "biodiversity" in parts:
        # A B that both periods share cannot add noise to their difference.
        variance = sum(biodiversity_sd_in_h(layers, terms) ** 2 for layers in (before, after))
        limit = (threshold**2 + 4 * variance * (parts["biodiversity"] != 0)) ** 0.5
    shift = float(np.clip(median, -LARGEST_SHIFT, LARGEST_SHIFT))
    gain, loss = difference > max(shift, 0) + limit, difference < min(shift, 0) - limit
    significant = (gain.astype(np.float32) - loss).where(difference.notnull())
    means = {str(name): float(part.mean()) for name, part in sampled.items()}
    layers = parts.assign(habitat=difference, significant=significant)
    return Change(layers, median, noise, threshold, means)


def spread(differences: NDArray[Any]) -> tuple[float, float]:
    """Return the median, and the standard deviation from the median absolute deviation."""
    if not differences.size:
        return np.nan, np.nan
    median = float(np.median(differences))
    return median, _MAD_TO_SD * float(np.median(abs(differences - median)))


def threshold_for(noise: float, comparisons: int = 1) -> float:
    """Return three standard deviations, or more if a cell has many chances of a false alarm.

    >>> [round(threshold_for(0.02, comparisons), 3) for comparisons in (1, 5, 100)]
    [0.06, 0.069, 0.084]
    """
    normal = NormalDist()
    deviations = -normal.inv_cdf(normal.cdf(-3) / comparisons)
    return float(np.clip(deviations * noise, *_THRESHOLD_LIMITS))


def general_shift(before: NDArray[Any], differences: NDArray[Any], threshold: float) -> float:
    """Return the median change, unless it is a wide real change: larger, or sparing some land."""
    if not differences.size:
        return 0
    median = float(np.median(differences))
    # Land at the end of the scale had no room to move.
    with_room = (before - np.median(before)) * np.sign(median) <= threshold
    moved = differences[with_room] * np.sign(median)
    unmoved = (moved < abs(median) - threshold) & (abs(moved) < threshold)
    if abs(median) <= _LARGEST_SCENE_WIDE_SHIFT and unmoved.mean() < _LEAST_SHARE_UNMOVED:
        return median
    return float(np.clip(median, -LARGEST_SHIFT, LARGEST_SHIFT))
