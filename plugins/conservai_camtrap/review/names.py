"""What a reviewer's label means: one of the run's own labels, a taxon, or a new species."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

import pandas as pd

from conservai_camtrap.boxes import ANIMAL, category_of
from conservai_camtrap.corrections import NO_ANSWER
from conservai_camtrap.labels import name_key
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import EMPTY_LABELS, SPECIES_RANKS, UNKNOWN, Lineage
from conservai_geo import warn

_RANK_BY_SPELLING = {
    "family": r"([a-z]+idae)",
    "genus": r"([a-z]+) spp?\.?",
    "order": r"([a-z]+iformes)",
}
_NO_TAXON = ("none", "unranked")


@dataclass(frozen=True)
class Name:
    label: str
    rank: str
    taxon: str


class Names:
    """Every answer that a run can give, by its label and by its taxon."""

    def __init__(self, taught: Iterable[tuple[str, Lineage]], predictions: pd.DataFrame) -> None:
        lineages = dict(taught)
        given = predictions[["label", "rank", "taxon"]].dropna().drop_duplicates()
        own = [Name(*row) for row in given.itertuples(index=False)]
        own += [
            Name(label, *line[-1]) if line else _bare(label) for label, line in lineages.items()
        ]
        empty = next((name for name in own if name_key(name.label) in EMPTY_LABELS), _bare("empty"))
        self.labels = list(dict.fromkeys(name.label for name in own))
        self.empty = empty.label
        self.taxa = {name.label: name.taxon for name in own if name.rank not in _NO_TAXON}
        higher = [Name(taxon, rank, taxon) for line in lineages.values() for rank, taxon in line]
        # Later entries win, so that a label means what the run meant by it.
        self._known = {"animal": Name("animal", "kingdom", "Animalia")}
        self._known |= {name_key(name.taxon): name for name in [*higher, *own] if name.taxon}
        self._known |= {name_key(name.label): name for name in reversed(own)}
        self._known |= dict.fromkeys(EMPTY_LABELS, empty)
        self._known |= dict.fromkeys(NO_ANSWER, Name(UNKNOWN, "none", ""))

    def of(self, corrections: pd.DataFrame) -> list[Name]:
        """Name each row. A label's taxon need be given on only one of its rows."""
        keys = corrections["label"].map(name_key)
        taxa = corrections["taxon"].groupby(keys).first().dropna()
        labels = corrections["label"].groupby(keys).first()
        names = {key: self._name(label, taxa.get(key)) for key, label in labels.items()}
        new = [
            n.label for key, n in names.items() if n.rank == "unranked" and key not in self._known
        ]
        if new:
            warn(
                f"The corrections have labels that the run does not: "
                f"{some(map(self._with_likeliest, new), 10)}. Each counts as a species of its own. "
                "Check the spelling, or give the scientific name in a 'taxon' column."
            )
        return [names[key] for key in keys]

    def _name(self, label: str, taxon: str | None) -> Name:
        key, own = name_key(taxon or label), self._known.get(name_key(label))
        known = self._known.get(key)
        # A label that was changed in a spreadsheet often stands beside the old label's taxon.
        if own and (known or own.rank in ("species", "none")):
            if taxon and name_key(own.taxon) != name_key(known.taxon if known else taxon):
                warn(
                    f"The corrections give '{label}' the taxon {taxon}, which is not the run's "
                    "taxon for it. The label is used. Clear that cell, or change the label."
                )
            return own
        if known:
            if known.rank in SPECIES_RANKS:
                warn(
                    f"The corrections' label '{label}' counts as '{known.label}', whose taxon it "
                    "has. If it is another animal, change its taxon."
                )
            return Name(label, known.rank, known.taxon)
        for rank, spelling in _RANK_BY_SPELLING.items():
            if found := re.fullmatch(spelling, key):
                return Name(label, rank, found[1].capitalize())
        if taxon:
            # One word is some taxon above the species, and so never counts in B.
            return Name(label, "species" if " " in key else "higher", key.capitalize())
        return _bare(label)

    def _with_likeliest(self, label: str) -> str:
        close = get_close_matches(name_key(label), self._known, 1, 0.8)
        return f"'{label}'" + (f" (is it '{self._known[close[0]].label}'?)" if close else "")


def _bare(label: str) -> Name:
    if name_key(label) in EMPTY_LABELS or category_of(label) != ANIMAL:
        return Name(label, "none", "")
    return Name(label, "unranked", label)
