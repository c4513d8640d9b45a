"""Which names count as species, and what is said of them."""

import pytest

from conservai_geo import surveys
from conservai_geo.errors import DataWarning, collect_notes
from conservai_geo.surveys.estimates.events import events_of
from conservai_geo.surveys.scientific_names import binomials
from tests.surveys.support import counts, read, reasons, write
from tests.surveys.test_untidy import of, records, species


def said(survey, kind):
    return " ".join(doubt.reason for doubt in survey.doubts if doubt.kind == kind)


def test_kept_names_are_listed_with_their_events(tmp_path):
    with collect_notes() as notes:
        read(write(tmp_path))
    assert notes[-1] == (
        "detections.csv: 2 species kept, with their events: Cuniculus paca 3, Puma concolor 1."
    )


def test_wild_ancestors_of_livestock_are_named_until_the_analyst_decides(tmp_path):
    names = ["Puma concolor", "Gallus gallus", "Bos primigenius", "Equus africanus", "Equus ferus"]
    survey = read(write(tmp_path, detections=of(*names)))
    assert "Bos primigenius" in said(survey, "domestic animals")
    warning = said(survey, "wild ancestor")
    assert "Gallus gallus (chickens), Equus africanus (donkeys), Equus ferus (horses)." in warning
    assert "--exclude" in warning
    survey = read(tmp_path, exclude="Equus", include="Gallus gallus")
    assert species(survey) == ["Gallus gallus", "Puma concolor"]
    assert not said(survey, "wild ancestor")


def test_labels_are_left_out_if_known_and_otherwise_named(tmp_path):
    wild = ["Castor fiber", "Lynx lynx", "Monodelphis domestica", "Puma concolor"]
    known = ["rider", "Camera Misfire", "Cachorro", "Vazio", "Não identificado", "Chien", "Inconnu"]
    unknown = ["MV", "Tyhjä", "Trail crew"]
    names = [*wild, *known, *unknown]
    survey = read(write(tmp_path, detections=of(*names)), include="Castor")
    assert species(survey) == sorted(wild + unknown)
    assert ": MV, Tyhjä, Trail crew. List any that is not one in exclude" in reasons(survey)


@pytest.mark.parametrize(
    "longer",
    [
        "Cervus elaphus nelsoni",
        '"Cervus elaphus (Linnaeus, 1758)"',
        "Cervus elaphus L.",
        "Cervus elaphus ssp. corsicanus",
        "Cervus (Cervus) elaphus",
        "CERVUS_ELAPHUS_NELSONI",
    ],
)
def test_subspecies_and_authors_join_their_species(longer, tmp_path):
    rows = [f"d1,{longer},2020-03-05 20:05", f"d1,{longer},2020-03-07 20:00"]
    for others in ([], ["d1,Cervus elaphus,2020-03-05 20:00"]):
        with collect_notes() as notes:
            survey = read(write(tmp_path, detections=records(*others, *rows)))
        assert counts(survey) == {("Caño", "Cervus elaphus"): 2}
        assert "' as Cervus elaphus." in notes[0]


def test_common_names_of_three_words_stay_apart(tmp_path):
    names = ["Black rat", "Black rat snake", "Mono aullador negro", "Mono aullador rojo"]
    assert species(read(write(tmp_path, detections=of(*names)))) == names


def test_an_included_form_does_not_join_its_wild_species(tmp_path):
    names = ["Canis lupus", "Canis lupus familiaris", "Cervus elaphus", "Cervus elaphus nelsoni"]
    write(tmp_path, detections=of(*names).replace("species", "scientific name"))
    assert species(read(tmp_path, include=names[1::2])) == names


def test_a_second_species_in_a_row_is_named(tmp_path):
    text = (
        "deployment,species,Species 2,timestamp\nd1,Puma concolor,Eira barbara,2020-03-05 10:00\n"
    )
    assert "row 2: a second species" in reasons(read(write(tmp_path, detections=text)))


def latin_column(*names):
    return of(*names).replace("species", "scientific name")


def test_common_names_stay_apart_among_latin_ones(tmp_path):
    latin = ["Cuniculus paca", "Leopardus pardalis", "Tapirus terrestris", "Lepus europaeus"]
    common = [
        *("Zarigueya oreja negra", "Zarigueya oreja blanca", "Venado cola blanca"),
        *("Paloma cabeza gris", "Paloma cabeza blanca", "Ardilla roja", "Ardilla roja amazonica"),
        *("Sri lanka junglefowl", "Sri lanka spurfowl", "Zorro gris", "Zorro gris patagonica"),
        *("Angola colobus monkey", "Ibis cara roja"),
    ]
    survey = read(write(tmp_path, detections=of(*latin, *common)))
    assert species(survey) == sorted(latin + common)
    assert "'Ardilla roja', 'Ardilla roja amazonica' start alike" in reasons(survey)


@pytest.mark.parametrize(
    "name",
    [
        *("Vulpes vulpes, Meles meles", "Cervus elaphus + Sus scrofa", "Vulpes vulpes Meles meles"),
        *("vulpes vulpes meles meles", "Vulpes vulpes & Meles meles 2020", "Lynx lynx x rufus"),
        *("Canis lupus familiaris", "Canis lupus dingo", "Canis lupus dingo Meyer, 1793"),
        *("Sus scrofa domesticus", "Sus scrofa var. domestica", "Felis silvestris catus"),
        *("Mustela putorius furo", "Columba livia domestica", "Canis lupus Dingo"),
    ],
)
def test_two_species_and_domestic_forms_are_never_joined(name):
    assert binomials([name], known_latin=True) == binomials([name], known_latin=False) == {}


@pytest.mark.parametrize(
    "author",
    ["(É. Geoffroy Saint-Hilaire, 1803)", "Thomas & de Winton 1900", "(d'Orbigny,1838)", "(L.)"],
)
def test_authors_are_written_in_many_ways(author):
    name = f"Castor fiber {author}"
    assert binomials([name], known_latin=False) == {name: "Castor fiber"}


def test_a_guess_that_joins_names_and_a_subspecies_left_apart_are_both_warned_of(tmp_path):
    names = ["Cervus elaphus", "Cervus elaphus nelsoni", "Panthera leo", "Panthera leo persica"]
    survey = read(write(tmp_path, detections=of(*names)))
    assert species(survey) == [names[0], *names[2:]]
    assert said(survey, "joined names").startswith("'Cervus elaphus nelsoni': taken for a")
    assert said(survey, "names kept apart").startswith("'Panthera leo', 'Panthera leo persica'")
    survey = read(write(tmp_path, detections=latin_column(*names)))
    assert species(survey) == names[::2]
    assert not said(survey, "joined names") + said(survey, "names kept apart")


def test_including_a_wild_species_leaves_its_domestic_form_out(tmp_path):
    write(tmp_path, detections=latin_column("Canis lupus", "Canis lupus familiaris"))
    assert species(read(tmp_path, include="Canis lupus")) == ["Canis lupus"]


def test_a_name_works_as_the_file_spells_it(tmp_path):
    malayan, other = "Panthera tigris jacksoni", "Panthera tigris corbetti"
    write(tmp_path, detections=of(malayan, malayan, other, "Canis lupus"))
    survey = read(tmp_path)
    assert len(events_of(surveys.events(survey), malayan)) == 3  # as every estimate finds them
    moved = survey.deployments.assign(station="Far", latitude=0.0)[:1]
    elsewhere = surveys.Survey(moved, survey.detections[["deployment", "species", "timestamp"]][3:])
    for rest in (
        survey.without(malayan.upper()),
        surveys.pool([survey, elsewhere]).without(malayan),
        surveys.only_wildlife(survey, exclude=malayan),
        read(tmp_path, exclude=malayan),
    ):
        assert (rest.detections["species"] == "Panthera tigris").sum() == 1
    assert species(survey.without("Panthera tigris")) == ["Canis lupus"]
    assert surveys.find_species("Canis lupus familiaris", species(survey)) is None
    with pytest.warns(DataWarning, match="taken to mean Black rat,"):
        assert surveys.find_species("Black rat snake", ["Black rat"]) == "Black rat"
