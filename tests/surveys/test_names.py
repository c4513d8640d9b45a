"""Which names count as species, and what is said of them."""

import pytest

from conservai_geo.errors import collect_notes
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
