"""What each label's training records look like, so that a record unlike them can be Unknown.

A profile is one site's summary of one label and modality: the mean direction of its embeddings, and
the limit that nearly all of them reach along that direction. Embeddings are taken before they are
scaled to length 1, because a record unlike any taught also has a shorter one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from conservai_hsa.model.encoders import DIMENSIONS
from conservai_hsa.plan import MODALITIES, Modality

UNKNOWN = "Unknown"
_PREFIX, _FIELDS = "profiles", ("labels", "directions", "limits")
_SHARE_BELOW_LIMIT = 0.02
# A few records understate a label's variety, so a limit is never closer to the median than this.
_HIGHEST_LIMIT = 0.9
# The mean of fewer would give a record away.
_FEWEST_ROWS = 3
_MOST_WINDOWS, _BATCH = 200, 32
# Short reads are less like their species than whole barcodes, so each length has its own limit.
_KMERS = (20, 60, 145, 300, 672)


@dataclass(frozen=True, eq=False)
class Profiles:
    """A modality's profiles: each one's row in the head, direction, and limit at each length."""

    labels: Tensor
    directions: Tensor
    limits: Tensor

    def recognise(self, embeddings: Tensor, inputs: Tensor, labels: Tensor) -> NDArray[np.bool_]:
        """Mark the windows that reach a profile of their label, or whose label has none."""
        limits = self.limits.T
        if len(limits) > 1:
            kmers = inputs.count_nonzero(1).numpy()
            shares = [np.interp(kmers, _KMERS, one) for one in np.eye(len(_KMERS))]
            limits = torch.from_numpy(np.array(shares, np.float32)).T @ limits
        own = labels[:, None] == self.labels
        return (
            ((embeddings.cpu() @ self.directions.T >= limits) & own).any(1) | ~own.any(1)
        ).numpy()


@torch.no_grad()
def measure(
    encode: Callable[[Tensor], Tensor],
    modality: Modality,
    inputs: Tensor,
    labels: Tensor,
    rows: NDArray[np.int64],
) -> Profiles:
    """Profile the labels of a site's windows, which come from these rows of its table."""
    random, kept, directions, reaches = np.random.default_rng(0), [], [], []
    for label in labels.unique().tolist():
        own = np.flatnonzero(labels == label)
        if len(set(rows[own])) >= _FEWEST_ROWS:
            windows = inputs[random.permutation(own)[:_MOST_WINDOWS]]
            forms = _reads(windows, random) if modality == "genomic" else [windows]
            embeddings = torch.stack(
                [torch.cat([*map(encode, f.split(_BATCH))]).cpu() for f in forms]
            )
            mean = torch.nn.functional.normalize(embeddings[-1]).mean(0)
            kept.append(label)
            directions.append(torch.nn.functional.normalize(mean, dim=0))
            reaches.append(embeddings @ directions[-1])
    if not kept:
        return _none(modality)
    # Labels share one limit, as a fraction of each one's median: most have too few records for two.
    medians = torch.stack([reach.median(1).values for reach in reaches]).clamp(min=1e-6)
    relative = torch.cat(
        [r / median[:, None] for r, median in zip(reaches, medians, strict=True)], 1
    )
    limit = relative.quantile(_SHARE_BELOW_LIMIT, dim=1).clamp(max=_HIGHEST_LIMIT)
    return Profiles(torch.tensor(kept), torch.stack(directions), medians * limit)


def _reads(barcodes: Tensor, random: np.random.Generator) -> list[Tensor]:
    """Cut a read of each length from every barcode, on either strand."""
    reads = np.zeros((len(_KMERS), *barcodes.shape), barcodes.numpy().dtype)
    for i, tokens in enumerate(barcodes.numpy()):
        whole = np.trim_zeros(tokens)[:: random.choice([1, -1])]
        for read, length in zip(reads[:, i], np.minimum(_KMERS, len(whole)), strict=True):
            start = random.integers(len(whole) - length + 1)
            read[:length] = whole[start : start + length]
    return list(torch.from_numpy(reads))


def _none(modality: Modality) -> Profiles:
    lengths = len(_KMERS) if modality == "genomic" else 1
    return Profiles(torch.zeros(0).long(), torch.zeros(0, DIMENSIONS), torch.zeros(0, lengths))


def as_tensors(profiles: Mapping[Modality, Profiles]) -> dict[str, Tensor]:
    return {
        f"{_PREFIX}.{modality}.{field}": getattr(own, field)
        for modality, own in profiles.items()
        if len(own.labels)
        for field in _FIELDS
    }


def from_tensors(tensors: Mapping[str, Tensor], species: int) -> dict[Modality, Profiles]:
    """Pick the profiles out of a file's or a site's tensors. Raise ValueError if malformed."""
    found = {}
    for modality in MODALITIES:
        parts = [tensors.get(f"{_PREFIX}.{modality}.{field}") for field in _FIELDS]
        if not (given := [part for part in parts if part is not None]):
            continue
        count, empty = given[0].numel(), vars(_none(modality)).values()
        if [(p.shape, p.dtype) for p in given] != [((count, *e.shape[1:]), e.dtype) for e in empty]:
            raise ValueError("its profiles have the wrong shape")
        own = Profiles(*given)
        in_head = ((own.labels >= 0) & (own.labels < species)).all()
        if not in_head or not all(part.isfinite().all() for part in given):
            raise ValueError("its profiles hold impossible numbers")
        found[modality] = own
    return found


def united(sites: Iterable[Mapping[Modality, Profiles]]) -> dict[Modality, Profiles]:
    """Keep every site's profiles, since a species can look different at each."""
    given, all_sites = list(sites), {}
    for modality in MODALITIES:
        if own := [site[modality] for site in given if modality in site]:
            parts = [torch.cat([getattr(one, field) for one in own]) for field in _FIELDS]
            # By label and then by direction, so that the order tells nothing of whose each is.
            order = np.lexsort((parts[1][:, 0].numpy(), parts[0].numpy()))
            all_sites[modality] = Profiles(*(part[order] for part in parts))
    return all_sites
