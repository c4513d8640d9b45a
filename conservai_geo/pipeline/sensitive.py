"""Which species a public copy withholds."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.store.result import StoredResult
from conservai_geo.surveys.names import species_key
from conservai_geo.surveys.scientific_names import binomials, leading_binomial


def withheld_species(
    source: StoredResult, asked: Sequence[str], listed: Sequence[str]
) -> list[str]:
    """Return the result's own spelling of each species to withhold."""
    manifest = source.manifest
    present = list(source.table("species")["species"]) if "species" in manifest["tables"] else []
    records = [record for own in manifest["surfaces"].values() for record in own]
    mapped = sorted({name for r in records for name in r.get("layers") or [r["quantity"]]})
    present += mapped
    if "species_skill" in manifest["tables"]:
        known = set(map(species_key, present))
        drawn = source.table("species_skill")["species"]
        present += [name for name in drawn if species_key(name) not in known]
    named = [*asked, *listed]
    matched = {name: [own for own in present if _covers(name, own)] for name in named}
    found = [own for matches in matched.values() for own in matches]
    withheld = sorted({own for own in present if mentions(own, found)})
    target = manifest.get("learning", {}).get("target") or {}
    if mentions(target, [*named, *withheld]) or any(
        _covers(name, target.get("species", "")) for name in named
    ):
        raise InputError(
            "The weights were learned from a species that is withheld, so H maps its habitat. "
            "Run the study with declared weights, and publish that."
        )
    for name in named:
        if matched[name]:
            continue
        # A plugin's notes may name a species for which it has no map.
        if mentions(records, [_shortest(name)]):
            withheld.append(_shortest(name))
        missing = f"The result holds no species {name!r} to withhold. {suggest(name, present)}"
        if name in asked:
            raise InputError(missing)
        warn(missing)
    if named and (kept := [name for name in mapped if name not in withheld]):
        warn(
            f"The copy keeps the maps of: {', '.join(kept)}. If one shows a sensitive species "
            "under another name, withhold that name too."
        )
    return withheld


def _covers(name: str, own: str) -> bool:
    """Say whether a sensitive name stands for one of the result's, erring towards yes.

    The reader may have shortened a subspecies to its species, so the whole species is withheld.
    """
    return mentions(own, [name, _shortest(name)]) or (
        leading_binomial(name) == species_key(_shortest(own))
    )


def _shortest(name: str) -> str:
    return binomials([name], known_latin=False).get(name, name)


def mentions(value: Any, species: Sequence[str]) -> bool:
    """Say whether any of the names occurs as whole words, in any letter case."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    text = species_key(re.sub(r"\\[nrt]", " ", text))  # an escaped line break ends a word too
    return any(re.search(rf"(?<!\w){re.escape(species_key(name))}(?!\w)", text) for name in species)
