"""Which species are mapped, from which evidence, and under what names."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from unicodedata import normalize

from conservai_geo.errors import InputError, note, suggest, warn
from conservai_geo.export.wording import listed, named
from conservai_geo.pipeline.steps.species.evidence import ENOUGH, Evidence
from conservai_geo.surveys.names import species_key
from conservai_geo.surveys.scientific_names import find_species
from conservai_geo.tables import read_table

_COLUMNS = {
    "species": ("scientific name", "latin name", "taxon"),
    "common_name": ("vernacularName", "english name", "local name", "name"),
    "status": ("threat status", "conservation status", "iucn", "iucn status", "redlistCategory"),
}
_RED_LIST = {
    "CR": "Critically Endangered",
    "EN": "Endangered",
    "VU": "Vulnerable",
    "NT": "Near Threatened",
    "LC": "Least Concern",
    "DD": "Data Deficient",
}
# Most file systems allow 255.
_STEM_BYTES = 150


def choose(evidence: Sequence[Evidence], asked: Sequence[str]) -> dict[Evidence, list[str]]:
    """Give each species to the first evidence that has enough of it, or else has the most."""
    holders: dict[str, list[tuple[Evidence, str]]] = {}
    found = {own: own.found for own in evidence}
    for own in evidence:
        if len(own.rows) >= ENOUGH:
            for name in found[own].index[found[own] > 0]:
                holders.setdefault(species_key(name), []).append((own, name))
        else:
            warn(
                f"No species is mapped from {own.name}: it has under {ENOUGH} usable {own.unit[1]}."
            )
    if not holders:
        raise InputError(
            f"[species]: a map needs {ENOUGH} stations, records or fixes in the study area. "
            "Add data, or remove the section."
        )
    recorded = sorted(pairs[0][1] for pairs in holders.values())
    keys = dict.fromkeys(species_key(_as_recorded(name, recorded)) for name in asked)

    chosen: dict[Evidence, list[str]] = {own: [] for own in evidence}
    too_rare = []
    for key in keys or sorted(holders):
        best, name = max(holders[key], key=lambda pair: min(found[pair[0]][pair[1]], ENOUGH))
        if not asked and found[best][name] < ENOUGH:
            too_rare.append(name)
            continue
        chosen[best].append(name)
        if others := [own.name for own, _ in holders[key] if own is not best]:
            note(f"{name} is mapped from {best.name}, and not from {listed(others)}.")
    if not any(chosen.values()):
        raise InputError(
            f"[species]: no species has {ENOUGH} stations, records or fixes. To map some all the "
            "same, list them under `names`."
        )
    if too_rare:
        note(f"Not mapped, with under {ENOUGH} stations, records or fixes: {named(too_rare)}.")
    for own, names in chosen.items():
        if not names and own.kind != "survey" and len(own.rows) >= ENOUGH:
            warn(f"[species]: no map uses {own.name}. A species' map rests on one source only.")
    return {own: names for own, names in chosen.items() if names}


def _as_recorded(name: str, recorded: Sequence[str]) -> str:
    if spelling := find_species(name, recorded):
        return spelling
    hint = suggest(name, recorded)
    raise InputError(f"[species] names: {name!r} was not recorded in the area. {hint}")


def read_labels(path: Path) -> dict[str, dict[str, str]]:
    """Read each species' common name and threat status, under its `species_key`."""
    table = read_table(path, _COLUMNS, required=["species"])
    if table.shape[1] == 1:
        raise InputError(f"{path.name} has no column 'common_name' or 'status'. Add one of them.")
    table = table.dropna(subset="species").reindex(columns=list(_COLUMNS)).astype(object).fillna("")
    labels: dict[str, dict[str, str]] = {}
    for row, name, common, status in table.itertuples():
        own = {"common_name": common, "status": _RED_LIST.get(status.upper(), status)}
        if labels.setdefault(species_key(name), own) != own:
            raise InputError(f"{path.name}, row {row}: {name} is listed twice. Keep one row.")
    return labels


def file_stem(name: str, taken: Collection[str]) -> str:
    """Return a name that any file system accepts, and that is none of those taken.

    >>> file_stem("Sus sp./hybrid", []), file_stem("Sus?", ["sus_"])
    ('Sus sp._hybrid', 'Sus_ 2')
    """
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*#%]|^\.', "_", normalize("NFC", name))
    stem = first = safe.encode()[:_STEM_BYTES].decode(errors="ignore")
    number, folded = 1, {other.casefold() for other in taken}
    while stem.casefold() in folded:
        stem = f"{first} {(number := number + 1)}"
    return stem
