"""Damaged surveys in each format."""

import json
import shutil

import pytest

from conservai_geo.errors import InputError
from conservai_geo.surveys import event_counts, read_survey, trap_nights
from tests.fuzzing import assert_survives_damage
from tests.surveys import test_effort
from tests.surveys.support import DEPLOYMENTS, DETECTIONS, write
from tests.surveys.test_formats import RECORDS, STATIONS, WI_DEPLOYMENTS, WI_IMAGES

SURVEYS = {
    "plain": (DEPLOYMENTS, DETECTIONS, {}),
    "camtrapr": (STATIONS, RECORDS, {"crs": 32650}),
    "wildlife insights": (
        WI_DEPLOYMENTS,
        WI_IMAGES + "1,a,i,0,Mammalia,Nasua,nasua,Coati,2016-10-02 10:00:00\n",
        {"taxon_class": "Mammalia"},
    ),
    "camtrap dp": (
        "deploymentID,locationID,latitude,longitude,coordinateUncertainty,deploymentStart,"
        "deploymentEnd\na,L1,51.491,4.771,10,2020-05-01T10:00+02:00,2020-06-01T10:00+02:00\n",
        "deploymentID,eventID,eventStart,observationLevel,observationType,scientificName,count\n"
        "a,e1,2020-05-02T10:00:00Z,event,animal,Vulpes vulpes,1\n"
        "a,e1,2020-05-02T10:45:00Z,media,animal,Vulpes vulpes,2\n",
        {},
    ),
}


def tabulate(path, **options):
    survey = read_survey(path, **options)
    return event_counts(survey), trap_nights(survey)


@pytest.mark.parametrize("table", ["deployments", "detections"])
@pytest.mark.parametrize("name", SURVEYS)
def test_a_damaged_table_is_read_or_refused(tmp_path, name, table):
    deployments, detections, options = SURVEYS[name]
    write(tmp_path, deployments, detections)
    assert_survives_damage(tmp_path / f"{table}.csv", lambda: tabulate(tmp_path, **options), 12)


@pytest.mark.parametrize("form", ["problem table", "matrix through Excel"])
def test_damaged_downtime_is_read_or_flagged(tmp_path, form):
    name, text = test_effort.DOWNTIME[form]
    write(tmp_path, test_effort.CAMERAS, test_effort.RECORDS, **{name: text})

    def read():
        for doubt in read_survey(tmp_path).doubts:
            raise InputError(str(doubt))

    assert_survives_damage(tmp_path / f"{name}.csv", read, 12)


def test_a_damaged_zip_is_read_or_refused(tmp_path):
    shutil.make_archive(tmp_path / "survey", "zip", write(tmp_path / "tables"))
    assert_survives_damage(tmp_path / "survey.zip", lambda: tabulate(tmp_path / "survey.zip"), 30)


def test_a_damaged_mapping_is_read_or_refused(tmp_path):
    path = write(tmp_path) / "columns.toml"
    path.write_text(
        '[columns]\nstation = "station"\nstart = ["start"]\n'
        '[columns.detections]\nfile = "det*"\ntimestamp = "timestamp"\n'
    )
    assert_survives_damage(path, lambda: tabulate(tmp_path, columns=path), 30)


def test_a_damaged_descriptor_is_read_or_flagged(tmp_path):
    path = write(tmp_path, *SURVEYS["camtrap dp"][:2]) / "datapackage.json"
    taxa = [{"scientificName": "Vulpes vulpes", "class": "Mammalia", "taxonRank": "species"}]
    path.write_text(json.dumps({"resources": [], "taxonomic": taxa, "coordinatePrecision": 0.01}))

    def read():
        for doubt in read_survey(tmp_path).doubts:
            if doubt.kind == "unread file":
                raise InputError(str(doubt))

    assert_survives_damage(path, read, 12)
