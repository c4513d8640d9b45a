"""Telling scientific names from other labels by their form, since no taxonomy is built in."""

from __future__ import annotations

import re
from collections.abc import Iterable

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import note, warn
from conservai_geo.surveys.names import species_key

# Endings that most epithets have, and those that few words of a living language have.
_LATIN_EPITHET = re.compile(r"[a-z]{2,}(us|a|is|um|i|ae|or|ex|es|ans|ens|ax|o|on)")
_ONLY_LATIN = re.compile(r"[a-z]+(us|is|um|ae|ii|ys|yx|ex|ax|ans|ens|ops)")
_NOT_ONLY_LATIN = re.compile(r"gris|ibis|souris|[a-z]*(ois|ais|ous|possum)")
_LATIN_SUBSPECIES = re.compile(r"[a-z]{2,}(us|a|is|um|i|ae|or|ex|es|ans|ens|ax|ops)")
_BINOMIAL = r"(?P<genus>[A-Z][a-z]+)(?: \([A-Z][a-z]+\))? (?P<epithet>[a-z-]{3,})"
# Of an author's words only particles are in lower case, so a second binomial is never one.
_SURNAME = r"(?:(?:d')?[A-ZÀ-Þ][\w.'’-]*|&|and|et|al\.|in|ex|d[aeu]|de[lnr]|l[ae]|v[ao]n)"
_AUTHORS = rf"{_SURNAME}(?:,? {_SURNAME})*"
_YEAR = r"(?:1[789]|20)\d\d"
_FULL_NAME = re.compile(
    rf"{_BINOMIAL}(?: (?P<rank>(?:ssp|subsp|var)\.? )?(?P<subspecies>[a-z-]{{3,}}))??"
    rf"(?:,? \(?(?P<author>(?:{_AUTHORS}|[a-z]+)[ ,] ?{_YEAR}|[Ll]\.)\)?"
    rf"| \(?(?P<undated>{_SURNAME})\)?)?"
)
# Domestic and feral forms, which are often named as a subspecies of their wild ancestor.
_NOT_WILD = re.compile(
    r"domestic\w*|feral|hybrid\w*|familiaris|dingo|hallstromi|catus|caballus|asinus|hircus|aries"
    r"|taurus|frontalis|grunniens|bubalis|bactrianus|glama|pacos|furo|porcellus"
)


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


def leading_binomial(name: str) -> str:
    """Return the key of a name's first two words, passing over a subgenus.

    >>> leading_binomial("Cervus (Cervus) elaphus, stag")
    'cervus elaphus'
    """
    return " ".join(re.findall(r"[\w-]+", re.sub(r"^(\w+) \(\w+\)", r"\1", species_key(name)))[:2])


def binomials(names: Iterable[str], *, known_latin: bool, guess: bool = True) -> dict[str, str]:
    """Return the species of each name that also has a subspecies, a subgenus or an author.

    Common names can have three words too. Unless the names are known to be Latin, such a name
    must look it by itself, and with ``guess=False`` that is not enough. A domestic form is never
    given its wild species.

    >>> binomials(["Cervus elaphus nelsoni", "Black rat", "Black rat snake"], known_latin=False)
    {'Cervus elaphus nelsoni': 'Cervus elaphus'}
    """
    species = {}
    for name in names:
        text = name.replace("_", " ")
        parts = _FULL_NAME.fullmatch(
            text.capitalize() if text.isupper() or text.islower() else text
        )
        if not parts:
            continue
        genus, epithet, subspecies = parts["genus"], parts["epithet"], parts["subspecies"] or ""
        binomial = f"{genus} {epithet}"
        last = subspecies or (parts["undated"] or "").lower()
        if binomial.lower() == text.lower() or (last != epithet and _NOT_WILD.fullmatch(last)):
            continue
        is_marked = parts["author"] or parts["rank"] or not last  # or it has just a subgenus
        if known_latin or is_marked or (guess and _looks_latin(genus.lower(), epithet, subspecies)):
            species[name] = binomial
    return species


def _looks_latin(genus: str, epithet: str, subspecies: str) -> bool:
    if not _LATIN_SUBSPECIES.fullmatch(subspecies):
        return False
    in_genus, in_epithet, in_subspecies = (
        bool(_ONLY_LATIN.fullmatch(word)) and not _NOT_ONLY_LATIN.fullmatch(word)
        for word in (genus, epithet, subspecies)
    )
    repeats = epithet in (genus, subspecies)
    supported = in_genus or bool(_LATIN_EPITHET.fullmatch(epithet))
    return repeats or in_epithet or (in_subspecies and supported)


@checks_arguments
def find_species(name: str, species: Iterable[str]) -> str | None:
    """Find a species as a survey spells it, from its name as the user's file does.

    Letter case does not matter. A subspecies, or a name with its author, that is not among
    `species` finds its binomial, since `read_survey` counts it so. A domestic form does not.

    Parameters
    ----------
    name : str
        The name to look for.
    species : iterable of str
        The names to look among.

    Returns
    -------
    str or None
        The one of `species` that was meant, or None if there is none.

    Examples
    --------
    >>> find_species("Panthera tigris jacksoni", ["Panthera tigris", "Rusa unicolor"])
    'Panthera tigris'
    """
    by_key = {species_key(each): each for each in species}
    if found := by_key.get(species_key(name)):
        return found
    name = " ".join(name.split())
    binomial = binomials([name], known_latin=True).get(name)
    if binomial and (found := by_key.get(species_key(binomial))):
        say = note if binomials([name], known_latin=False) else warn
        say(f"'{name}' is taken to mean {found}, with all the records of that species.")
    return found
