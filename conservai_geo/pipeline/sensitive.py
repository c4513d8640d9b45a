"""Which species a public copy withholds."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from conservai_geo.errors import InputError, suggest, warn
from conservai_geo.store.result import StoredResult
from conservai_geo.surveys.names import species_key


def withheld_species(
    source: StoredResult, asked: Sequence[str], listed: Sequence[str]
) -> list[str]:
    """Return the result's own spelling of each species to withhold."""
    manifest = source.manifest
    present = list(source.table("species")["species"]) if "species" in manifest["tables"] else []
    records = [record for own in manifest["surfaces"].values() for record in own]
    mapped = sorted({name for r in records for name in r.get("layers") or [r["quantity"]]})
    present += mapped
    named = [*asked, *listed]
    withheld = sorted({name for name in present if mentions(name, named)})
    if mentions(manifest.get("learning", {}).get("target"), [*named, *withheld]):
        raise InputError(
            "The weights were learned from a species that is withheld, so H maps its habitat. "
            "Run the study with declared weights, and publish that."
        )
    for name in named:
        if not mentions(present, [name]):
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


def mentions(value: Any, species: Sequence[str]) -> bool:
    """Say whether any of the names occurs as whole words, in any letter case."""
    text = species_key(json.dumps(value, ensure_ascii=False, default=str))
    return any(re.search(rf"(?<!\w){re.escape(species_key(name))}(?!\w)", text) for name in species)
