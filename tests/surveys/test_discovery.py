"""Which of a folder's tables are read, and what is said of the rest."""

import json
import re

import pytest

from conservai_geo.errors import InputError, collect_notes
from tests.surveys.support import (
    DEPLOYMENTS,
    DETECTIONS,
    EVENTS,
    NIGHTS,
    counts,
    nights,
    read,
    reasons,
    times,
    write,
)

LONGER = DEPLOYMENTS.replace("2020-03-31", "2020-05-31") + "d4,Moor,5.4,-61.2,2020-03-01,2020-03-09"
MORE = "deployment,species,timestamp\nd3,Panthera onca,2020-03-20 03:10\n"


@pytest.mark.parametrize("given", ["", "datapackage.json"])
@pytest.mark.parametrize("path", ["b.csv", "./b.csv", ["b.csv"], "https://example.org/files/b.csv"])
def test_the_descriptor_decides_which_tables_are_read(given, path, tmp_path):
    notes = "camera,lat,lon,start,end,note\nK1,5.4,-61.2,2020-03-01,2020-03-11," + "long " * 200
    write(tmp_path, LONGER, b=DEPLOYMENTS, a=MORE, notes=notes)
    resources = {"deployments": path, "observations": "detections.csv"}
    package = {"resources": [{"name": name, "path": at} for name, at in resources.items()]}
    (tmp_path / "datapackage.json").write_text(json.dumps(package))
    survey = read(tmp_path / given)
    assert (nights(survey), counts(survey)) == (NIGHTS, EVENTS)
    assert all(f"{name}.csv" in reasons(survey) for name in ("a", "deployments", "notes"))
    (tmp_path / "b.csv").unlink()
    assert "lists b.csv as deployments, but that is not there" in reasons(read(tmp_path))


def test_without_a_descriptor_the_table_that_joins_is_chosen(tmp_path):
    notes = "camera,lat,lon,start,end,note\nK1,5.4,-61.2,2020-03-01,2020-03-11," + "long " * 200
    survey = read(write(tmp_path, None, sites=DEPLOYMENTS, notes=notes))
    assert nights(survey) == NIGHTS
    assert "notes.csv: also holds deployments" in reasons(survey)


@pytest.mark.parametrize("name", ["Copy of {}", "{}_backup", "{}_old"])
def test_copies_are_not_read(name, tmp_path):
    copies = {name.format("deployments"): LONGER, name.format("detections"): MORE}
    survey = read(write(tmp_path, **copies))
    assert (nights(survey), counts(survey)) == (NIGHTS, EVENTS)
    assert all(f"{copy}.csv: is named as a copy" in reasons(survey) for copy in copies)


def test_tables_in_a_subfolder_are_named(tmp_path):
    write(tmp_path / "april", None, MORE)
    (tmp_path / "README.txt").write_text("Photos, by station\n")
    (doubt,) = read(write(tmp_path)).doubts
    assert str(doubt).startswith("april/detections.csv: not read")


def test_columns_that_were_and_were_not_used_are_listed(tmp_path):
    with collect_notes() as notes:
        read(write(tmp_path, detections=MORE.replace("\nd3", ",Sex,Age\nd3")))
    assert notes[1] == (
        "detections.csv gives the detections, from the columns deployment, species, timestamp. "
        "Not used: Sex, Age."
    )


def test_each_error_says_what_is_still_lacking_and_its_advice_works(tmp_path):
    sheet = "Paikka,Start,Stop,Laji,Aika\nHill,2022-06-10,2022-06-30,Gulo gulo,2022-06-11 21:00\n"
    write(tmp_path, None, None, sheet=sheet)
    headers = {"station": "Paikka", "species": "Laji", "timestamp": "Aika"}
    given = {}
    for field, header in headers.items():
        lacking = ", ".join(name for name in headers if name not in given)
        with pytest.raises(InputError, match=f"for: {lacking}. Its headers are: Paikka,") as error:
            read(tmp_path, columns=given)
        assert re.search(rf'--columns "(\w+\.)?{field}=HEADER"', str(error.value))
        given[field] = header
    survey = read(tmp_path, columns=given)
    assert (nights(survey), times(survey)) == ({"Hill": 20}, ["2022-06-11 21:00:00"])


def test_tables_that_do_not_join_list_their_headers(tmp_path):
    with pytest.raises(InputError, match=r"(?s)detections.deployment=HEADER.*has the headers: d"):
        read(write(tmp_path, detections=DETECTIONS.replace("\nd", "\nx")))
