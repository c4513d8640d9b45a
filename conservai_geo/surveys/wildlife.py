"""Telling wild species from blanks, people, vehicles, domestic animals and wider groups."""

from __future__ import annotations

import re
from collections.abc import Iterable

from conservai_geo.arguments import checks_arguments
from conservai_geo.errors import note, some, warn
from conservai_geo.surveys.estimates.events import events
from conservai_geo.surveys.names import as_list, species_key
from conservai_geo.surveys.scientific_names import genera
from conservai_geo.surveys.survey import WRITTEN_AS, Survey
from conservai_geo.tables.labels import is_no_value

BLANK, PEOPLE, VEHICLES = "blank", "people", "vehicles"
DOMESTIC, UNIDENTIFIED = "domestic animals", "not identified to species"

_DOMESTIC_EPITHETS = {
    "bos": "taurus indicus frontalis grunniens primigenius",  # the wild aurochs is extinct
    "bubalus": "bubalis",
    "camelus": "bactrianus dromedarius",
    "canis": "familiaris",
    "capra": "hircus",
    "equus": "asinus caballus",
    "felis": "catus",
    "lama": "glama",
    "ovis": "aries",
    "sus": "domesticus",
    "vicugna": "pacos",
}
_DOMESTIC_SPECIES = [
    f"{genus} {epithet}" for genus, own in _DOMESTIC_EPITHETS.items() for epithet in own.split()
]
# The domestic form named as a subspecies, as in Canis lupus familiaris.
_DOMESTIC_FORM = re.compile(
    r"(anas|anser|bos|canis|capra|equus|felis|gallus|ovis|sus)\b.* "
    r"(familiaris|catus|caballus|asinus|hircus|aries|taurus|domesticus|domestica)\b"
)
_WORDS = {
    BLANK: (
        "blank, blanks, empty, nothing, no animal, no animals, noanimal, false trigger, misfire, "
        "ghost, vegetation, setup, set up, pickup, setup pickup, camera setup, calibration, test, "
        "timelapse, time lapse, corrupt, corrupted, vacio, vacío, vacia, vacía, nada, vide, leer, "
        "vazio, vazia, rien, nichts, sin animal, sin animales, sem animal, disparo falso, "
        "falso disparo, camera check, camera test, maintenance, instalacion, instalación"
    ),
    PEOPLE: (
        "human, humans, person, persons, people, h sapiens, homo, woman, staff, researcher, "
        "team, camera trapper, ranger, hunter, poacher, hiker, tourist, cyclist, pedestrian, "
        "humano, persona, gente, humain, mensch, rider, horse rider, biker, jogger, runner, "
        "walker, dog walker, skier, field crew, staff setup, humanos, personas, cazador, pessoa, "
        "pessoas, caçador, equipe, pesquisador, investigador, homme, personne, chasseur"
    ),
    VEHICLES: (
        "vehicle, vehicles, car, truck, motorbike, motorcycle, bicycle, bike, atv, quad, tractor, "
        "snowmobile, boat, vehiculo, vehículo, veiculo, veículo, carro, moto, véhicule, voiture, "
        "fahrzeug, auto"
    ),
    DOMESTIC: (
        "dog, dogs, cat, cats, house cat, feral cat, feral dog, cow, cows, cattle, horse, horses, "
        "donkey, mule, sheep, goat, goats, chicken, livestock, perro, gato, vaca, ganado, caballo, "
        "perros, gallina, burro, oveja, cabra, cachorro, cão, gado, cavalo, galinha, "
        "chien, chat, vache, cheval, mouton, chèvre, hund, hauskatze, katze, kuh, rind, pferd, "
        "schaf, "
        + ", ".join(_DOMESTIC_SPECIES + [re.sub(r"(?<=^.)\S+", "", n) for n in _DOMESTIC_SPECIES])
    ),
    UNIDENTIFIED: (
        "animal, animalia, other, others, no cv result, no id, noid, unk, mammal, mammals, bird, "
        "birds, reptile, amphibian, fish, insect, rodent, rodents, small mammal, small rodent, "
        "bat, carnivore, ungulate, primate, canid, felid, mustelid, cervid, chordata, mammalia, "
        "aves, reptilia, amphibia, insecta, rodentia, carnivora, chiroptera, lagomorpha, primates, "
        "artiodactyla, cetartiodactyla, perissodactyla, didelphimorphia, cingulata, squamata"
    ),
}
_GROUP_OF = {word: group for group, words in _WORDS.items() for word in words.split(", ")}
_VAGUE = re.compile(
    r"\b(unknown|unidentif\w+|unid|unclassified|undetermined|undefined|indet\w*|desconocid[oa])\b"
    r"|\b(desconhecid[oa]|inconnue?|indét\w+|unbekannt|unbestimmt)\b"
    r"|\b(no|n[aã]o|non|not|sin) identif"
    r"|. (spp?|spec|species|family|order|genus|cf)\d*\b|^(spp?|other .*)$|[/?]| or "
    r"|^\w+(idae|inae|iformes)\b"
)
# Surveys often file livestock under the name of its wild ancestor.
DOMESTIC_FORM_OF = {
    "anas platyrhynchos": "ducks",
    "anser anser": "geese",
    "bos mutus": "yaks",
    "bubalus arnee": "water buffalo",
    "cairina moschata": "ducks",
    "camelus ferus": "camels",
    "canis lupus": "dogs",
    "capra aegagrus": "goats",
    "equus africanus": "donkeys",
    "equus ferus": "horses",
    "felis lybica": "cats",
    "felis silvestris": "cats",
    "gallus gallus": "chickens",
    "meleagris gallopavo": "turkeys",
    "numida meleagris": "guineafowl",
    "ovis gmelini": "sheep",
    "ovis orientalis": "sheep",
    "sus scrofa": "pigs",
}
_MOST_NOTED = 60


def group_of(name: str, common_name: str = "") -> str | None:
    """Say why a name is not a wild species, or return None if it may be one.

    >>> [group_of(name) for name in ("Canis lupus familiaris", "Mazama sp.", "C.paca")]
    ['domestic animals', 'not identified to species', None]
    """
    key = species_key(name)
    words = re.findall(r"\w+", key)
    if is_no_value(name) or not words:
        return group_of(common_name) or UNIDENTIFIED if common_name else BLANK
    if group := _GROUP_OF.get(" ".join(words)) or _GROUP_OF.get(key):
        return group
    if words[0] in ("homo", "human"):
        return PEOPLE
    if "misfire" in words or words[-1] == "trigger":
        return BLANK
    if words[-1] == "vehicle":
        return VEHICLES
    if (
        " ".join(words[:2]) in _DOMESTIC_SPECIES
        or _DOMESTIC_FORM.match(" ".join(words))
        or not {"domestic", "doméstico", "domestico", "doméstica", "domestique"}.isdisjoint(words)
        or species_key(common_name).startswith("domestic ")
    ):
        return DOMESTIC
    return UNIDENTIFIED if _VAGUE.search(key) else None


def note_species(survey: Survey, source: str) -> None:
    """Say which names count as species, the commonest first."""
    counts = events(survey)["species"].value_counts().sort_index()
    counts = counts.sort_values(ascending=False, kind="stable")
    if len(counts):
        listed = some(
            [f"{str(name)[:60]} {count:,}" for name, count in counts.items()], _MOST_NOTED
        )
        note(f"{source}: {len(counts):,} species kept, with their events: {listed}.")


def is_called(name: str, wanted: Iterable[str]) -> bool:
    """Tell whether a name, or its genus, is among those wanted."""
    own = f"{species_key(name)} "
    return any(own.startswith(f"{key} ") for key in map(species_key, wanted) if key)


def is_included(name: str, include: Iterable[str]) -> bool:
    """As `is_called`, but a wild species does not stand for its domestic form."""
    if group_of(name) == DOMESTIC:
        include = [each for each in include if species_key(each) not in DOMESTIC_FORM_OF]
    return is_called(name, include)


@checks_arguments
def only_wildlife(
    survey: Survey, *, exclude: str | Iterable[str] = (), include: str | Iterable[str] = ()
) -> Survey:
    """Drop blanks, people, vehicles, domestic animals and wider groups, with a warning.

    `read_survey` does this itself. Use it on a survey that was built another way.

    Parameters
    ----------
    survey : Survey
    exclude : str or iterable of str
        Species or genera to leave out as well.
    include : str or iterable of str
        Names to keep although they would be left out, such as feral ``"Felis catus"``.

    Returns
    -------
    Survey
        The same deployments, with the records of wild species.
    """
    names = list(survey.detections["species"].cat.categories)
    wider, exclude, include = genera(names), as_list(exclude), as_list(include)
    not_wild = [name for name in names if group_of(name) or species_key(name) in wider]
    not_wild = [name for name in not_wild if not is_included(name, include)]
    if not_wild:
        warn(f"Records that are not of a wild species are left out: {', '.join(not_wild)}.")
    kept = excluding(survey.without(not_wild) if not_wild else survey, exclude)
    note_species(kept, f"The {survey.sensor} survey")
    return kept


def excluding(survey: Survey, exclude: list[str]) -> Survey:
    """Drop the records of some species or genera."""
    names = list(survey.detections["species"].cat.categories)
    if WRITTEN_AS in survey.detections:
        names += list(survey.detections[WRITTEN_AS].dropna().unique())
    unwanted = [name for name in names if is_called(name, exclude)]
    return survey.without(unwanted) if unwanted else survey
