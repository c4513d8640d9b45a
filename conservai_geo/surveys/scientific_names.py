"""Telling scientific names from other labels by their form, since no taxonomy is built in."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from conservai_geo.surveys.names import species_key

# Endings that most epithets have, and those that few words of a living language have.
_LATIN_EPITHET = re.compile(r"[a-z]{2,}(us|a|is|um|i|ae|or|ex|es|ans|ens|ax|o|on)")
_ONLY_LATIN = re.compile(r"[a-z]+(us|is|um|ae|ii|ys|yx|ex|ax|ans|ens|ops)")
_WITH_MORE = re.compile(r"([A-Z][a-z]+)(?: \([A-Z][a-z]+\))? ([a-z-]{3,})((?! [x×] )[ ,].+)?")
_AUTHOR_OR_RANK = re.compile(r"\b(1[789]|20)\d\d\)?$|^ L\.$|^ (ssp|subsp|var)\b")


def genera(names: Iterable[str]) -> set[str]:
    """Return the first words of the names that look like Latin binomials, as keys."""
    words = [species_key(name).split() for name in names]
    return {w[0] for w in words if len(w) > 1 and len(w[0]) > 2 and _LATIN_EPITHET.fullmatch(w[1])}


def is_binomial(name: str, *, known_latin: bool = False) -> bool:
    """Tell whether a name looks like a genus, or its initial, and an epithet.

    >>> [is_binomial(name) for name in ("Lynx lynx", "C.paca", "Trail runner", "PBE")]
    [True, True, False, False]
    """
    key = species_key(name)
    if not re.fullmatch(r"[a-z]+ [a-z-]{2,}", key):
        return False
    genus, epithet = key.split()
    looks_latin = any(map(_ONLY_LATIN.fullmatch, key.split())) or _LATIN_EPITHET.fullmatch(epithet)
    return known_latin or len(genus) == 1 or genus == epithet or bool(looks_latin)


def binomials(names: Collection[str], *, known_latin: bool) -> dict[str, str]:
    """Return the species of each name that also has a subspecies, a subgenus or an author.

    Common names can have the same form, so names that are not known to be Latin must look it.

    >>> binomials(["Cervus elaphus nelsoni", "Black rat", "Black rat snake"], known_latin=False)
    {'Cervus elaphus nelsoni': 'Cervus elaphus'}
    """
    keys = set(map(species_key, names))
    long_names = [key.split() for key in keys if " " in key]
    latin_count = sum(any(map(_ONLY_LATIN.fullmatch, words)) for words in long_names)
    mostly_latin = 3 * latin_count >= len(long_names)
    species = {}
    for name in names:
        text = name.replace("_", " ")
        match = _WITH_MORE.fullmatch(
            text.capitalize() if text.isupper() or text.islower() else text
        )
        if not match or (binomial := f"{match[1]} {match[2]}").lower() == text.lower():
            continue
        has_support = mostly_latin or species_key(binomial) in keys
        has_author = _AUTHOR_OR_RANK.search(match[3] or "")
        if known_latin or has_author or (has_support and is_binomial(binomial)):
            species[name] = binomial
    return species
