"""A site's declared species, and the privacy budget that the most threatened of them sets."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from conservai_geo import InputError, tables
from conservai_hsa.plan import LONGEST_LABEL, species_key
from conservai_hsa.records.observations import Observations

EPSILON_MAX = 8.0
GAMMA = 1.0
_CATEGORIES = {
    1: (
        *("cr", "critically endangered", "ew", "extinct in the wild", "ex", "extinct"),
        # A species that nobody could assess is treated as if the worst were true.
        *("dd", "data deficient", "ne", "not evaluated", ""),
    ),
    2: ("en", "endangered"),
    3: ("vu", "vulnerable"),
    4: ("nt", "near threatened", "lr/nt", "lr/cd"),
    5: ("lc", "least concern", "lr/lc"),
    6: ("not wild", "domestic"),
}
_RANKS = {word: rank for rank, words in _CATEGORIES.items() for word in (*words, str(rank))}
_COLUMNS = {
    "species": ("label", "scientificName"),
    "category": ("redlistCategory", "red_list", "status", "rank"),
}


@dataclass(frozen=True)
class RedList:
    """Each declared species' rank, from 1 (critically endangered) to 6."""

    path: Path
    ranks: dict[str, int]

    def epsilon(self, epsilon_max: float = EPSILON_MAX, gamma: float = GAMMA) -> float:
        """Return the site's ε.

        >>> RedList(Path(), {"Panthera leo": 3, "Aepyceros melampus": 5}).epsilon()
        4.0
        """
        if not (0 < epsilon_max <= 1000 and 0 <= gamma <= 10):
            raise InputError("--epsilon-max is above 0 and up to 1000, and --gamma from 0 to 10.")
        return epsilon_max * (min(self.ranks.values()) / 6) ** gamma

    def check_covers(self, observations: Observations) -> None:
        declared = set(map(species_key, self.ranks))
        for row, label in observations.rows["label"].items():
            if species_key(label) not in declared:
                raise InputError(
                    f"{observations.path}, row {row}: {label} is not in {self.path}. Declare every "
                    "label there; one that is no wild species takes the category 'not wild'."
                )


def read_red_list(path: Path) -> RedList:
    table = tables.read_table(path, _COLUMNS, required=tuple(_COLUMNS)).dropna(subset="species")
    ranks: dict[str, int] = {}
    for row, species, category in table[list(_COLUMNS)].astype(object).itertuples():
        word = category.casefold() if isinstance(category, str) else ""
        if word not in _RANKS:
            raise InputError(
                f"{path}, row {row}: the category is {category!r}. "
                "Choose from: CR, EN, VU, NT, LC, DD, NE, not wild."
            )
        if len(species) > LONGEST_LABEL:
            raise InputError(f"{path}, row {row}: the name has over {LONGEST_LABEL} characters.")
        ranks[species] = min(_RANKS[word], ranks.get(species, 6))
    if not ranks:
        raise InputError(f"{path} lists no species.")
    return RedList(path, ranks)
