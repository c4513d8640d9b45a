"""A user's list of species, and the other animals that a crop might show instead."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from conservai_camtrap.boxes import ANIMAL, CATEGORIES, category_of
from conservai_camtrap.labels import COLUMNS, name_key
from conservai_camtrap.paths import some
from conservai_camtrap.taxonomy import (
    EMPTY_LABELS,
    UNKNOWN,
    Lineage,
    Tree,
    common_names,
    place_labels,
)
from conservai_geo import InputError, warn
from conservai_geo.tables import read_table

COMMON_ANIMALS = Path(__file__).with_name("animals.csv")
_HEADERS = {
    "label": [],
    "species": ["specific_epithet", "species_name"],
    "code": ["species_code", "name"],
    "genus": [],
    "taxon": [*COLUMNS["taxon"], "latin_name"],
    "common_name": ["vernacular_name", "english_name"],
}
_PLACEHOLDER = re.compile(r"(?i)[-–—?.`]+|#?n/?a|nan|null")
_CODE = re.compile(r"[A-Z]{2,6}|[A-Za-z]*[ -]?\d+")


@dataclass(frozen=True)
class SpeciesList:
    """The listed animals, and after them the labels for an empty frame, a person and a vehicle.

    `names` are the listed animals in the words that the network reads. `unlisted` are common
    animals that are none of them: a crop that is more like one of those is unknown.
    """

    tree: Tree
    names: list[str]
    unlisted: list[str]
    unplaced: list[int]
    """The listed animals that have no taxon, and a name that no common animal shares."""

    @classmethod
    def read(cls, path: Path, taxonomy: Path | None = None) -> SpeciesList:
        return cls.of(_read_rows(path), path, taxonomy)

    @classmethod
    def of(cls, rows: pd.DataFrame, path: Path, taxonomy: Path | None) -> SpeciesList:
        others = {kind: kind for kind in ("empty", "person", "vehicle")}
        kinds = pd.Series(map(_kind, rows["label"], rows["taxon"]), rows.index, object)
        others |= {k: label for k, label in zip(kinds, rows["label"], strict=True) if k in others}
        rows = rows[kinds == "animal"]
        if rows.empty:
            raise InputError(f"{path} lists no animal. Give a row for each species of the area.")
        lineages = place_labels(rows, path, taxonomy, fallback=COMMON_ANIMALS)
        rows = rows.groupby("label", sort=False, as_index=False).first()
        lines = [lineages[label] for label in rows["label"]]
        common = common_names(COMMON_ANIMALS)
        known = {line: name for name, line in (common_names(taxonomy) if taxonomy else {}).items()}
        known |= {line: name for name, line in common.items()}
        names = [
            _in_words(label, given, line, known)
            for label, given, line in zip(rows["label"], rows["common_name"], lines, strict=True)
        ]
        if odd := [n for n, line in zip(names, lines, strict=True) if _is_no_word(n, line, known)]:
            warn(
                f"{path}: the network reads English, and may make nothing of {some(odd, 10)}. "
                "Give their names in a 'common_name' column."
            )
        keys = pd.Series(map(name_key, names), rows["label"])
        if len(twice := keys[keys.duplicated(keep=False)]):
            first, second = twice.index[twice == twice.iloc[0]][:2]
            raise InputError(
                f"{path}: {first} and {second} are both '{twice.iloc[0]}', so they cannot be told "
                "apart. Give each its own common_name, or keep only one."
            )
        unlisted = [
            name
            for name, line in common.items()
            if not any(_overlap(name, line, *own) for own in zip(names, lines, strict=True))
        ]
        unplaced = [
            i
            for i, name in enumerate(names)
            if not lines[i] and not any(_same_name(name, other) for other in common)
        ]
        tree = Tree([*rows["label"], *others.values()], [*lines, (), (), ()])
        return cls(tree, names, unlisted, unplaced)


def _read_rows(path: Path) -> pd.DataFrame:
    table = read_table(path, _HEADERS)
    # A "species" column holds the labels, unless it stands beside a genus.
    choices = ["label", *([] if "genus" in table else ["species"]), "code", "common_name"]
    source = next((name for name in choices if name in table), "taxon")
    table = table.reindex(columns=list(_HEADERS)).astype(object)
    table = table.map(lambda cell: None if _PLACEHOLDER.fullmatch(str(cell)) else cell)
    table = table.dropna(how="all")
    binomials = pd.Series(map(_binomial, table["genus"], table["species"]), table.index, object)
    table["taxon"] = table["taxon"].astype(object).fillna(binomials)
    table["label"] = table[source].astype(object)
    if source == "common_name":
        table["label"] = table["label"].fillna(table["taxon"])
    if (blank := table["label"].isna()).any():
        raise InputError(f"{path}, row {blank.idxmax()}: the label is blank. Give the species one.")
    keys = table["label"].map(name_key)
    if (unknown := keys == UNKNOWN).any():
        warn(f"{path}, row {unknown.idxmax()} is left out: any crop can be '{UNKNOWN}' already.")
    table["label"] = table["label"].groupby(keys).transform("first")
    words = table["common_name"].map(name_key, na_action="ignore")
    if (twice := words.groupby(keys).transform("nunique") > 1).any():
        label = table["label"][twice].iloc[0]
        raise InputError(
            f"{path}, rows {some(table.index[table['label'] == label])}: the label '{label}' has "
            "two common names. Give each animal its own label."
        )
    return table[~unknown].rename_axis("row").reset_index()


def _binomial(genus: object, species: object) -> str | None:
    if not isinstance(genus, str):
        return None
    epithet = species if isinstance(species, str) else "sp."
    return epithet if " " in epithet and epithet[0].isupper() else f"{genus} {epithet.lower()}"


def _kind(label: str, taxon: object) -> str:
    if name_key(label) in EMPTY_LABELS:
        return "empty"
    return CATEGORIES[max(category_of(label), category_of(str(taxon)), ANIMAL)]


def _in_words(label: str, given: object, line: Lineage, known: dict[Lineage, str]) -> str:
    """Prefer a common name to a code or a scientific name, of which these networks know few."""
    name = given if isinstance(given, str) else label.replace("_", " ")
    return known.get(line, name) if _is_no_word(name, line, known) else name


def _is_no_word(name: str, line: Lineage, known: dict[Lineage, str]) -> bool:
    """Say whether a name is a taxon's, or a code such as EQQU, sp01 or equqag."""
    taxon = name_key(line[-1][1]) if line else ""
    is_binomial = " " in taxon and name_key(name) == taxon
    if not is_binomial and any(_same_name(name, common) for common in known.values()):
        return False
    codes = ["".join(word[:letters] for word in taxon.split()) for letters in (2, 3, 4)]
    return name_key(name) in (taxon, f"{taxon} sp.", *codes) or bool(_CODE.fullmatch(name))


def _overlap(name: str, line: Lineage, listed_name: str, listed_line: Lineage) -> bool:
    """Say whether one animal may be the other, or a kind of it, by name or by taxon."""
    # A taxon that could not be placed hangs from the kingdom, which says nothing.
    related = len(listed_line) > 1 and (line[-1] in listed_line or listed_line[-1] in line)
    return related or _same_name(name, listed_name)


def _same_name(*names: str) -> bool:
    """Say whether one name ends with the other.

    >>> _same_name("Skunks", "striped skunk"), _same_name("fox", "fox squirrel")
    (True, False)
    """
    short, long = sorted((f" {name_key(n)}".replace("-", " ").rstrip("s") for n in names), key=len)
    return long.endswith(short)
