"""The tree of taxa above a classifier's labels."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_camtrap.labels import name_key
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
SPECIES_RANKS = ("species", "unranked")
"""An animal's label with no taxon is unranked, and is taken for a species."""
EMPTY_LABELS = ("empty", "blank", "background", "nothing", "no animal", "false trigger")
UNKNOWN = "unknown"
_AUTHORITY = re.compile(r" \(?[A-ZÀ-Þ][^()]*\d{4}\)?$")
_COLUMNS = {
    **{rank: [] for rank in RANKS[:-1]},
    "species": ["specific_epithet"],
    "label": [],
    "common_name": ["vernacular_name"],
}

Lineage = tuple[tuple[str, str], ...]
"""Pairs of rank and scientific name, from the kingdom down. Empty outside the tree."""


def lineage_of(names: Mapping[str, object]) -> Lineage:
    """Build a lineage from names by rank, in any letter case.

    >>> lineage_of({"genus": "puma", "species": "concolor"})
    (('kingdom', 'Animalia'), ('genus', 'Puma'), ('species', 'Puma concolor'))
    """
    given = {r: name_key(n) for r in RANKS if isinstance(n := names.get(r), str) and n.strip()}
    if not given:
        return ()
    if "species" in given and "genus" in given:
        genus = given["genus"]
        given["species"] = f"{genus} {given['species'].removeprefix(genus + ' ')}"
    given.setdefault("kingdom", "animalia")
    return tuple((rank, given[rank].capitalize()) for rank in RANKS if rank in given)


def place_labels(
    table: pd.DataFrame, source: Path, taxonomy: Path | None, fallback: Path | None = None
) -> dict[str, Lineage]:
    """Give each label of a table its lineage: by its ``taxon`` if it has one, else by name.

    With no taxonomy, `fallback` is a short one that supplies the ranks above the taxa it has.
    """
    known = _read_taxonomy(taxonomy) if taxonomy else {}
    taxa_known = _read_taxonomy(fallback) if fallback and not taxonomy else known
    scientific = {k: line for k, line in taxa_known.items() if line and k == name_key(line[-1][1])}
    by_name = known or {k: line for k, line in scientific.items() if line[-1][0] == "species"}
    lineages: dict[str, Lineage] = {}
    for label, rows in table.groupby("label"):
        taxa = rows.dropna(subset="taxon") if "taxon" in rows else rows.iloc[:0].assign(taxon="")
        taxa = taxa[~taxa["taxon"].map(name_key).duplicated()]
        if len(taxa) > 1:
            raise InputError(
                f"{source}, rows {taxa['row'].iloc[0]} and {taxa['row'].iloc[1]}: the label "
                f"'{label}' has two taxa. Give each taxon its own label."
            )
        if name_key(label) in EMPTY_LABELS:
            lineages[label] = ()
        elif taxa.empty:
            lineages[label] = by_name.get(name_key(label), ())
        elif lineage := _find_taxon(
            taxa["taxon"].iloc[0], known or scientific, complete=not taxonomy
        ):
            lineages[label] = lineage
        else:
            raise InputError(
                f"{source}, row {taxa['row'].iloc[0]}: '{taxa['taxon'].iloc[0]}' is not in "
                f"{taxonomy}. Check its spelling, or add a row for it there."
            )
    expected = (*EMPTY_LABELS, "vehicle", "human", "person")
    outside = [k for k, lineage in lineages.items() if not lineage and name_key(k) not in expected]
    if outside:
        warn(
            f"{source}: no taxon is known for {', '.join(outside)}. Each is taken for a species, "
            "with no higher rank to fall back to. Name its taxon in a 'taxon' column."
        )
    return lineages


def _find_taxon(taxon: str, known: Mapping[str, Lineage], *, complete: bool) -> Lineage:
    name = name_key(_AUTHORITY.sub("", taxon))
    key = re.sub(r" spp?\.?$", "", name)
    genus, _, epithet = key.partition(" ")
    if key in known:
        return known[key]
    if epithet and known.get(genus) and known[genus][-1][0] == "genus":
        return (*known[genus], ("species", key.capitalize()))
    if not complete:
        return ()
    if epithet:
        return lineage_of({"genus": genus, "species": epithet})
    is_genus = key != name and not key.endswith("ae")
    return lineage_of({"genus": genus} if is_genus else {"kingdom": "animalia"})


def _read_taxonomy(path: Path) -> dict[str, Lineage]:
    table = read_table(path, _COLUMNS, required=["family", "genus", "species"])
    ancestors, own, common = (dict[str, Lineage]() for _ in range(3))
    for row in reversed(table.to_dict("records")):
        lineage = lineage_of(row)
        ancestors |= {name_key(name): lineage[: i + 1] for i, (_, name) in enumerate(lineage)}
        if lineage:
            own[name_key(lineage[-1][1])] = lineage
        names = (row.get(column) for column in ("label", "common_name"))
        common |= {name_key(name): lineage for name in names if isinstance(name, str)}
    return common | ancestors | own


def common_names(taxonomy: Path) -> dict[str, Lineage]:
    table = read_table(taxonomy, _COLUMNS, note_unused=False)
    rows = [row for row in table.to_dict("records") if isinstance(row.get("common_name"), str)]
    return {row["common_name"]: lineage_of(row) for row in rows}


@dataclass(frozen=True)
class Tree:
    """Labels as leaves under their taxa.

    A label at an inner rank, such as "canid", is a leaf of its own under Canidae, and a label
    outside the taxonomy, such as "empty", hangs from the root. Nodes are the labels, in order,
    and then the taxa.
    """

    labels: Sequence[str]
    lineages: Sequence[Lineage]

    @cached_property
    def taxa(self) -> list[Lineage]:
        return sorted({line[: i + 1] for line in self.lineages for i in range(len(line))})

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """Each node's parent, as a position in `taxa`. The root comes after the last taxon."""
        position = {taxon: i for i, taxon in enumerate([*self.taxa, ()])}
        return np.array([position[p] for p in [*self.lineages, *(t[:-1] for t in self.taxa)]])

    @cached_property
    def paths(self) -> NDArray[np.float32]:
        """Nodes by labels: 1 where the node is on the way from the root to the label."""
        above = [[line[: len(taxon)] == taxon for line in self.lineages] for taxon in self.taxa]
        return np.vstack([np.eye(len(self.labels)), *above]).astype(np.float32)

    @property
    def empty(self) -> NDArray[np.bool_]:
        return np.array([name_key(label) in EMPTY_LABELS for label in self.labels])

    def flattened(self) -> Tree:
        return Tree(self.labels, [()] * len(self.labels))

    def smoothed_targets(self, epsilon: float) -> NDArray[np.float32]:
        """Return ``(1 − ε) y + ε softmax(−d)`` over the other labels, a row a label.

        d counts the ranks up to the nearest common taxon. Labels outside the tree neither give
        nor take any share.
        """
        inside = np.array([bool(line) for line in self.lineages])
        level = np.array([RANKS.index(taxon[-1][0]) + 1 for taxon in self.taxa])
        above = self.paths[len(self.labels) :]
        shared = np.array(
            [(above[:, [i]] * above * level[:, None]).max(0, initial=0) for i in range(len(inside))]
        )
        near = np.exp(shared - len(RANKS)) * np.outer(inside, inside)
        np.fill_diagonal(near, 0)
        others = epsilon * near / np.maximum(near.sum(1, keepdims=True), 1e-30)
        return (others + np.diag(1 - others.sum(1))).astype(np.float32)

    def answers(
        self,
        probabilities: NDArray[np.floating],
        tau: float,
        strange: NDArray[np.bool_] | None = None,
    ) -> pd.DataFrame:
        """Answer with the deepest node whose probability is at least `tau`, or "unknown".

        `strange` marks the labels that each frame is unlike. If the likeliest is one of them, and
        is not "empty", the frame is unknown with a confidence of 0, unless `tau` is 0.
        """
        lines = [*self.lineages, *self.taxa]
        depth = np.array([len(line) for line in lines]) + (np.arange(len(lines)) < len(self.labels))
        nodes = np.minimum(probabilities @ self.paths.T, 1)
        # Depth decides, and probability only breaks the ties that a tau under a half allows.
        chosen = np.where(nodes >= tau, depth + nodes / 2, -1).argmax(1)
        confidence = nodes[np.arange(len(nodes)), chosen]
        sure, best = confidence >= tau, probabilities.max(1)
        flagged = np.zeros(len(best), bool)
        if strange is not None and tau > 0:
            flagged = (strange & ~self.empty)[np.arange(len(best)), probabilities.argmax(1)]
        sure &= ~flagged
        ranks, taxa = np.array([line[-1] if line else ("none", "") for line in lines]).T
        names = np.array([*self.labels, *(taxon[-1][1] for taxon in self.taxa)])
        return pd.DataFrame(
            {
                "label": np.where(sure, names[chosen], UNKNOWN),
                "rank": np.where(sure, ranks[chosen], "none"),
                "confidence": np.where(sure, confidence, np.where(flagged, 0, best)),
                "best_label": names[probabilities.argmax(1)],
                "best_confidence": best,
                "taxon": np.where(sure, taxa[chosen], ""),
            }
        )
