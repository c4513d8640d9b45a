"""The uncertainty of H, from its weights and from B."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.stats import qmc

from conservai_geo.grid import thin
from conservai_geo.habitat.index import Term, scores


def opinion_draws(terms: Mapping[str, Term]) -> pd.DataFrame:
    """Return weights that another analyst might declare: each from half to twice its value."""
    weights = np.array([term.weight for term in terms.values()])
    spread = qmc.Sobol(len(weights), scramble=False).random_base2(9)
    draws = weights * 2 ** (2 * spread - 1)
    return pd.DataFrame(draws / draws.sum(axis=1, keepdims=True), columns=list(terms))


def uncertainty(
    layers: xr.Dataset, terms: Mapping[str, Term], covariance: pd.DataFrame
) -> xr.Dataset:
    """Return H's standard deviation from the weights alone, and from the weights and B together.

    H is linear in its weights, so with scores s and the weights' covariance V its variance is sᵀVs.
    """
    varying = [name for name in terms if terms[name].weight or covariance.loc[name, name] > 0]
    variance = xr.apply_ufunc(
        _quadratic_form,
        *(terms[name].score(layers[name]) for name in varying),
        kwargs={"matrix": covariance.loc[varying, varying].to_numpy()},
        dask="parallelized",
        output_dtypes=[np.float32],
    )
    from_b = biodiversity_sd_in_h(layers, terms)
    return xr.Dataset(
        {"habitat_sensitivity": variance**0.5, "habitat_sd": (variance + from_b**2) ** 0.5}
    )


def biodiversity_sd_in_h(layers: xr.Dataset, terms: Mapping[str, Term]) -> Any:
    """Return B's standard deviation in units of H: a layer, or 0 if H holds no B."""
    term = terms.get("biodiversity")
    if term is None or not term.weight or "biodiversity_sd" not in layers:
        return 0.0
    return layers["biodiversity_sd"] * (term.weight / abs(term.high - term.low))


def _quadratic_form(*term_scores: NDArray[Any], matrix: NDArray[Any]) -> NDArray[np.float32]:
    values, vectors = np.linalg.eigh(matrix)
    root = (vectors * np.sqrt(values.clip(0))).astype(np.float32)
    projected = np.tensordot(root.T, np.stack(term_scores), axes=1)
    return np.einsum("kyx,kyx->yx", projected, projected)


def weight_sensitivity(
    layers: xr.Dataset, terms: Mapping[str, Term], breaks: Sequence[float]
) -> dict[str, dict[str, dict[str, float]]]:
    """Halve and double each weight in turn, and say how far the map moves.

    Gives the change in mean H, the share of the area that changes class, and the share of the
    top 10% of the land that is unchanged.
    """
    weighted = {name: term for name, term in terms.items() if term.weight}
    sampled = scores(thin(layers[list(weighted)], 250_000), weighted).to_dataarray().values
    cells = sampled.reshape(len(weighted), -1)
    cells = cells[:, np.isfinite(cells).all(axis=0)]
    if not cells.size:
        return {}
    weights = np.array([term.weight for term in weighted.values()])
    habitat = weights @ cells
    classes, top = np.digitize(habitat, breaks), _top_tenth(habitat)

    def moved(index: int, factor: float) -> dict[str, float]:
        changed = weights.copy()
        changed[index] *= factor
        other = changed / changed.sum() @ cells
        return {
            "mean_change": float(np.mean(other - habitat)),
            "class_changed": float(np.mean(np.digitize(other, breaks) != classes)),
            "best_tenth_kept": float(np.mean(_top_tenth(other)[top])),
        }

    return {
        name: {"halved": moved(index, 0.5), "doubled": moved(index, 2.0)}
        for index, name in enumerate(weighted)
    }


def _top_tenth(habitat: NDArray[Any]) -> NDArray[np.bool_]:
    return habitat >= np.quantile(habitat, 0.9) - 1e-9
