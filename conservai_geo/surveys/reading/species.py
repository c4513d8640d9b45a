"""Each record's species, and the records that the filters leave out."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conservai_geo.errors import InputError, note, some, suggest
from conservai_geo.surveys import wildlife
from conservai_geo.surveys.formats.descriptor import Taxon
from conservai_geo.surveys.names import species_key
from conservai_geo.surveys.scientific_names import binomials, genera, is_binomial, leading_binomial
from conservai_geo.surveys.survey import WRITTEN_AS
from conservai_geo.tables.cells import Cells
from conservai_geo.tables.labels import combinations, fold, is_no_value, is_yes

FIELDS = ("species", "genus", "common_name", "class", "rank", "type", "blank")
_TYPES = {
    "human": wildlife.PEOPLE,
    "vehicle": wildlife.VEHICLES,
    "blank": wildlife.BLANK,
    "empty": wildlife.BLANK,
    "unknown": wildlife.UNIDENTIFIED,
    "unclassified": wildlife.UNIDENTIFIED,
}
_WIDER_RANKS = ("kingdom", "phylum", "class", "order", "family", "subfamily", "genus")
_MOST_LISTED = 40
_MOST_COMPARED = 300


@dataclass(frozen=True)
class Filters:
    """The analyst's choice of species."""

    taxon_class: str | None
    exclude: Sequence[str]
    include: Sequence[str]


@dataclass
class _Label:
    """One distinct way in which records name what they show."""

    name: str
    species: str
    common_name: str
    taxon_class: str
    marked_blank: bool
    group: str | None
    records: int = 0

    def is_called(self, wanted: Sequence[str]) -> bool:
        """Tell whether a name, or a genus, among those wanted covers this one."""
        return self._has_common_name(wanted) or any(
            wildlife.is_called(name, wanted) for name in (self.name, self.species)
        )

    def is_included(self, include: Sequence[str]) -> bool:
        return self._has_common_name(include) or wildlife.is_included(self.name, include)

    def _has_common_name(self, wanted: Sequence[str]) -> bool:
        common = species_key(self.common_name)
        return bool(common) and common in map(species_key, wanted)


def read_species(
    records: Cells,
    usable: NDArray[np.bool_],
    filters: Filters,
    taxa: Sequence[Taxon],
    *,
    latin_names: bool,
) -> dict[str, pd.Categorical]:
    """Return each record's species, and its name as written if any name joined its species.

    The species is missing, with a warning, where the record is left out.
    """
    fields = [field for field in FIELDS if field in records]
    numbers, distinct = combinations([records[field] for field in fields])
    by_key = {species_key(taxon.name): taxon for taxon in taxa}
    labels = [_label(dict(zip(fields, row, strict=True)), by_key, latin_names) for row in distinct]
    wider = genera(label.name for label in labels if label.group is None)
    _join_subspecies(records, labels, filters, by_key, latin_names)
    for label in labels:
        if label.group is None and species_key(label.name) in wider:
            label.group = wildlife.UNIDENTIFIED
        if label.name and label.is_included(filters.include):
            label.group = None
        if label.group is None and label.is_called(filters.exclude):
            label.group = "excluded"
    _flag_unmatched(records, labels, filters)
    if filters.taxon_class:
        _filter_class(records, labels, filters.taxon_class)
    rows = np.where(usable, numbers, -1)
    for label, count in zip(
        labels, np.bincount(rows + 1, minlength=len(labels) + 1)[1:], strict=True
    ):
        label.records = count
    _flag_groups(records, rows, labels)
    _flag_kept_names(records, labels, filters, latin_names)
    _flag_shared_binomials(records, labels, filters, latin_names)
    _flag_misspellings(records, rows, labels)
    columns = {"species": [None if label.group else label.species for label in labels]}
    joined = [None if each.group or each.name == each.species else each.name for each in labels]
    if any(joined):
        columns[WRITTEN_AS] = joined
    return {column: _by_record(names, numbers) for column, names in columns.items()}


def _by_record(names: Sequence[str | None], numbers: NDArray[np.intp]) -> pd.Categorical:
    codes, distinct = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(codes[numbers], distinct, validate=False)


def listed_taxa(listed: Cells) -> list[Taxon]:
    """Read a table that gives each species its class."""
    rows = listed.frame.astype(object).fillna("").to_dict("records")
    labels = [_label(row, {}, latin_names=False) for row in rows]
    return [Taxon(label.name, taxon_class=label.taxon_class) for label in labels if label.name]


def _label(row: dict[str, str], taxa: dict[str, Taxon], latin_names: bool) -> _Label:
    said = {field: "" if is_no_value(row.get(field, "")) else row[field] for field in FIELDS}
    genus, name = said["genus"], said["species"]
    whole = " " in name and name[0].isupper()
    if genus and not whole:
        name = f"{genus} {name.lower()}".strip()
    taxon = taxa.get(species_key(name), Taxon(name))
    group = wildlife.group_of(name, said["common_name"])
    if group == wildlife.BLANK and not name and (said["class"] or fold(said["type"]) == "animal"):
        group = wildlife.UNIDENTIFIED
    if rank := said["rank"] or taxon.rank:
        too_wide = fold(rank) in _WIDER_RANKS
    else:
        is_code = said["species"].isupper() and not genus
        one_word = " " not in species_key(name) and not is_code
        too_wide = one_word and (latin_names or bool(genus))
    group = _TYPES.get(fold(said["type"])) or group or (wildlife.UNIDENTIFIED if too_wide else None)
    marked_blank = is_yes(said["blank"])
    if marked_blank and group == wildlife.UNIDENTIFIED:
        group = wildlife.BLANK
    taxon_class = said["class"] or taxon.taxon_class
    return _Label(name, name, said["common_name"], taxon_class, marked_blank, group)


def _join_subspecies(
    records: Cells,
    labels: Sequence[_Label],
    filters: Filters,
    taxa: dict[str, Taxon],
    latin_names: bool,
) -> None:
    """Count subspecies and names with authors as their species, but not a domestic form."""
    as_written = {key for key, taxon in taxa.items() if fold(taxon.rank) == "species"}
    as_written |= set(map(species_key, filters.include))
    wild = [label for label in labels if label.group is None]
    species = binomials({label.name: None for label in wild}, known_latin=latin_names)
    species = {name: own for name, own in species.items() if species_key(name) not in as_written}
    for label in wild:
        label.species = species.get(label.name, label.name)
    if joined := [f"'{name}' as {own}" for name, own in species.items()]:
        note(f"{records.name}: counted as their species: {some(joined)}.")


def _flag_shared_binomials(
    records: Cells, labels: Sequence[_Label], filters: Filters, latin_names: bool
) -> None:
    """Warn of names that start alike, if a guess joined them or nothing did."""
    alike: defaultdict[str, dict[str, _Label]] = defaultdict(dict)
    for label in labels:
        if label.records and not label.group:
            alike[leading_binomial(label.name)].setdefault(species_key(label.name), label)
    included = set(map(species_key, filters.include))
    for binomial, own in alike.items():
        joined = [each.name for each in own.values() if each.name != each.species]
        certain = binomials(joined, known_latin=latin_names, guess=False)
        if len(own) > 1 and (guessed := [f"'{name}'" for name in joined if name not in certain]):
            reason = (
                f"{some(guessed)}: taken for a subspecies, and counted with the other records of "
                f"{binomial.capitalize()}. To keep a name apart, list it in include (--include)."
            )
            records.flag_table("joined names", reason)
        apart = {species_key(each.species): each.species for each in own.values()}
        undecided = apart.keys() - included - {binomial}
        if len(apart) > 1 and undecided and is_binomial(binomial, known_latin=latin_names):
            listed = some([f"'{name[:60]}'" for name in apart.values()])
            reason = (
                f"{listed} start alike, and each counts as a species. If they are one, give them "
                "one name. Names in include (--include) draw no warning."
            )
            records.flag_table("names kept apart", reason)


def _flag_kept_names(
    records: Cells, labels: Sequence[_Label], filters: Filters, latin_names: bool
) -> None:
    """Warn of names that count as wild species, and may not be. No list knows every label."""
    kept = [each for each in labels if each.records and not each.group]
    kept = [each for each in kept if not each.is_called(filters.include)]
    kept.sort(key=lambda each: -each.records)
    advice = "in exclude (--exclude). Names in include (--include) draw no warning."
    odd = [each.species for each in kept if not is_binomial(each.species, known_latin=latin_names)]
    if odd:
        reason = (
            "these names are not scientific binomials, and each counts as a wild species: "
            f"{some([name[:60] for name in dict.fromkeys(odd)], _MOST_LISTED)}. "
            f"List any that is not one {advice}"
        )
        records.flag_table("not a binomial", reason)
    ancestors = {
        key: f"{label.species} ({wildlife.DOMESTIC_FORM_OF[key]})"
        for label in kept
        if (key := species_key(label.species)) in wildlife.DOMESTIC_FORM_OF
    }
    if ancestors:
        reason = (
            "these count as wild species, but are also used as names of domestic animals: "
            f"{', '.join(ancestors.values())}. List any that is not wild here {advice}"
        )
        records.flag_table("wild ancestor", reason)


def _flag_unmatched(records: Cells, labels: Sequence[_Label], filters: Filters) -> None:
    for option, names in (("exclude", filters.exclude), ("include", filters.include)):
        for name in names:
            if not any(label.is_called([name]) for label in labels):
                hint = suggest(name, [label.name for label in labels if label.name])
                reason = f"has no record of '{name}', which {option} names. {hint[:300]}".strip()
                records.flag_table("unmatched name", reason)


def _filter_class(records: Cells, labels: Sequence[_Label], wanted: str) -> None:
    classes = {label.taxon_class for label in labels if label.taxon_class}
    if not classes:
        reason = (
            f"does not give the species' classes, so class '{wanted}' cannot be applied and all "
            "species are kept. Name those to leave out in exclude (--exclude)."
        )
        records.flag_table("no class", reason)
        return
    if fold(wanted) not in map(fold, classes):
        hint = suggest(wanted, sorted(classes))
        raise InputError(f"{records.name} has no record of the class '{wanted}'. {hint}")
    of_species = {species_key(e.name): e.taxon_class for e in labels if e.taxon_class}
    for label in labels:
        its_class = label.taxon_class or of_species.get(species_key(label.name), "")
        if label.group is None and fold(its_class).rstrip(".") != fold(wanted):
            label.group = f"not {wanted}" if its_class else "no class given"


def _flag_groups(records: Cells, rows: NDArray[np.intp], labels: Sequence[_Label]) -> None:
    """`rows` holds each usable record's position among the labels, and -1 for the others."""
    for group in dict.fromkeys(label.group for label in labels if label.group):
        names: Counter[str] = Counter()
        for label in (label for label in labels if label.group == group and label.records):
            names[label.name or label.common_name or label.taxon_class or "no name"] += (
                label.records
            )
        listed = some([f"{name[:60]} {count:,}" for name, count in names.most_common()])
        members = _rows_of(rows, [label.group == group for label in labels])
        records.flag(members, group, f"{group} ({listed}). Left out.", left_out=True)
    contradicts = _rows_of(rows, [label.marked_blank and not label.group for label in labels])
    records.flag(contradicts, "marked blank", "marked as blank, but a species is named. Kept.")


def _flag_misspellings(records: Cells, rows: NDArray[np.intp], labels: Sequence[_Label]) -> None:
    """Warn of a long name that is a letter away from a commoner one."""
    keys = ["" if label.group else species_key(label.species) for label in labels]
    spelling = {key: label.species for key, label in zip(keys, labels, strict=True)}
    uses: Counter[str] = Counter()
    for key, label in zip(keys, labels, strict=True):
        if len(key) >= 10 and label.records and not any(map(str.isdigit, key)):
            uses[key] += label.records
    ranked = [key for key, _ in uses.most_common(_MOST_COMPARED)]
    for rank, key in enumerate(ranked):
        for usual in difflib.get_close_matches(key, ranked[:rank], 1, cutoff=1 - 1.05 / len(key)):
            reason = f"'{spelling[key]}' may be a misspelling of '{spelling[usual]}'. Kept apart."
            records.flag(_rows_of(rows, [each == key for each in keys]), "similar names", reason)


def _rows_of(rows: NDArray[np.intp], chosen: Sequence[bool]) -> NDArray[np.bool_]:
    return np.array([*chosen, False])[rows]
