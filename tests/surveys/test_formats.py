"""What is particular to each format."""

import json

import pytest

from conservai_geo.errors import InputError
from tests.surveys.support import counts, flagged, nights, read, reasons, times, write

WI_DEPLOYMENTS = """\
project_id,deployment_id,placename,longitude,latitude,start_date,end_date,camera_id,fuzzed
1,a,North,-73.77575,2.24057,2016-10-01 00:00:00,2016-10-31 00:00:00,7,false
1,b,South,-73.78123,2.21234,2016-10-01 00:00:00,2016-10-21 00:00:00,8,true
"""
WI_IMAGES = "project_id,deployment_id,image_id,is_blank,class,genus,species,common_name,timestamp\n"


def test_split_image_files_are_one_table(tmp_path):
    survey = read(
        write(
            tmp_path,
            WI_DEPLOYMENTS,
            None,
            images_1=WI_IMAGES + "1,a,i,0,Mammalia,Nasua,nasua,Coati,2016-10-02 10:00:00\n",
            images_2=WI_IMAGES
            + "1,a,j,0,Mammalia,Nasua,nasua solitaria,Coati,2016-10-02 10:10:00\n"
            + "1,b,k,0,Mammalia,Mazama,,Mazama Species,2016-10-02 10:10:00\n"
            + "1,b,l,0,Aves,Crax,alector,Curassow,2016-10-02 10:10:00\n"
            + "1,b,m,0,No CV Result,No CV Result,No CV Result,No CV Result,2016-10-02 10:10:00\n",
        ),
        taxon_class="mammalia",
    )
    assert counts(survey) == {("North", "Nasua nasua"): 1}
    assert "images_2.csv, rows 3, 5: not identified" in reasons(survey)
    assert "images_2.csv, row 4: not mammalia" in reasons(survey)
    assert flagged(survey, "fuzzed position") == [3]
    assert survey.deployments["coordinate_uncertainty"][1] > 10_000
    with pytest.raises(InputError, match="Did you mean 'Mammalia'"):
        read(tmp_path, taxon_class="Mamalia")


def test_sequences_stand_for_their_images(tmp_path):
    sequences = (
        "project_id,deployment_id,sequence_id,class,genus,species,start_time,end_time,group_size\n"
        "1,a,s,Mammalia,Nasua,nasua,2016-10-02 10:00:00,2016-10-02 10:50:00,4\n"
    )
    images = (
        WI_IMAGES
        + "1,a,i,0,Mammalia,Nasua,nasua,,2016-10-02 10:50:00\n"
        + "1,b,j,0,Mammalia,Eira,barbara,,2016-10-02 10:50:00\n"
    )
    survey = read(write(tmp_path, WI_DEPLOYMENTS, None, images=images, sequences=sequences))
    assert counts(survey) == {("North", "Nasua nasua"): 1, ("South", "Eira barbara"): 1}
    assert survey.detections["count"].max() == 4


def test_projects_may_reuse_a_deployment_id(tmp_path):
    images = WI_IMAGES + "2,a,i,0,Mammalia,Nasua,nasua,,2016-10-02 10:50:00\n"
    survey = read(write(tmp_path, WI_DEPLOYMENTS.replace("1,b", "2,a"), images))
    assert counts(survey) == {("South", "Nasua nasua"): 1}


def test_camtrap_dp_draft_takes_class_and_rank_from_its_descriptor(tmp_path):
    write(
        tmp_path,
        "deploymentID,locationID,locationName,longitude,latitude,start,end\n"
        "a,L1,,4.77,51.49,2020-05-30T04:00:00+02:00,2020-06-09T04:00:00+02:00\n"
        "b,L1,,4.77,51.49,2020-06-09T04:00:00+02:00,2020-06-19T04:00:00+02:00\n",
        "observationID,deploymentID,sequenceID,timestamp,observationType,scientificName\n"
        "1,a,s1,2020-05-31T23:00:00Z,animal,Vulpes vulpes\n"
        "2,b,s2,2020-06-10T23:00:00Z,animal,Ardea cinerea\n"
        "3,b,s3,2020-06-11T23:00:00Z,animal,Martes\n"
        "4,b,s4,2020-06-12T23:00:00Z,human,\n",
    )
    taxa = [
        {"scientificName": "Vulpes vulpes", "class": "Mammalia"},
        {"scientificName": "Ardea cinerea", "class": "Aves"},
        {"scientificName": "Martes", "class": "Mammalia", "taxonRank": "genus"},
    ]
    descriptor = tmp_path / "datapackage.json"
    descriptor.write_text(
        json.dumps({"resources": [], "taxonomic": taxa, "coordinatePrecision": 0.01})
    )
    survey = read(descriptor, taxon_class="Mammalia")
    assert (nights(survey), times(survey)) == ({"L1": 20}, ["2020-06-01 01:00:00"])
    assert flagged(survey, "fuzzed position") == [2, 3]
    assert descriptor in survey.files
    descriptor.write_text("{cut short")
    assert "datapackage.json: cannot be read" in reasons(read(tmp_path))


def test_camtrap_dp_uses_images_only_where_no_event_describes_them(tmp_path):
    survey = read(
        write(
            tmp_path,
            "deploymentID,latitude,longitude,deploymentStart,deploymentEnd\n"
            "a,51.491,4.771,2020-05-01,2020-06-01\nb,51.482,4.762,2020-05-01,2020-06-01\n",
            "deploymentID,eventID,eventStart,observationLevel,observationType,scientificName\n"
            "a,e1,2020-05-02T10:00:00,event,animal,Vulpes vulpes\n"
            "a,e1,2020-05-02T10:45:00,media,animal,Vulpes vulpes\n"
            "a,e2,2020-05-03T10:00:00,media,animal,Meles meles\n"
            "b,,2020-05-03T10:00:00,media,animal,Meles meles\n",
        )
    )
    assert flagged(survey, "second level") == [3]
    assert sum(counts(survey).values()) == 3


STATIONS = """\
Station,Camera,utm_y,utm_x,Setup_date,Retrieval_date,Problem1_from,Problem1_to,Problem2_from,Problem2_to
A,1,604000,526000,01/04/2009,21/04/2009,05/04/2009,07/04/2009,15/04/2009,21/04/2009
A,2,604010,526000,01/04/2009,21/04/2009,NA,NA,NA,NA
B,1,606000,523000,01/04/2009,21/04/2009,01/04/2009,21/04/2009,,
C,1,607000,525000,01/04/2009,21/04/2009,11/04/2009,,,
"""
RECORDS = """\
Station,Camera,Species,DateTimeOriginal
A,1,PBE,2009-04-10 00:40:00
A,2,PBE,2009-04-10 00:41:00
A,1,VTA,2009-04-06 00:40:00
"""


def test_problem_dates_are_not_effort_and_paired_cameras_share_events(tmp_path):
    survey = read(write(tmp_path, STATIONS, RECORDS), crs=32650)
    assert nights(survey) == {"A": (20 - 3 - 6) + 20, "B": 0, "C": 10}
    assert counts(survey) == {("A", "PBE"): 1, ("A", "VTA"): 1}
    assert flagged(survey, "outside deployment") == [4]
    assert flagged(survey, "problem dates") == [5]
    assert not flagged(survey, "overlap")


def test_projected_coordinates_need_a_fitting_crs(tmp_path):
    survey = read(write(tmp_path, STATIONS, RECORDS))
    assert survey.deployments["latitude"].isna().all()
    assert "--crs" in reasons(survey)
    with pytest.raises(InputError, match="in metres, but crs"):
        read(tmp_path, crs="EPSG:4326")
    with pytest.raises(InputError, match="crs 'zone 50' is not known"):
        read(tmp_path, crs="zone 50")


def test_positions_come_from_a_third_table(tmp_path):
    survey = read(
        write(
            tmp_path,
            "Site,Start,End\n7,2020-03-01,2020-03-11\n8,2020-03-01,2020-03-21\n",
            "Site,Species,Year,Month,Day,Hour,Minute\n7.0,PBE,2020,3,4,5,6\n",
            places="Site,Lat,Long\n007,5.47591,-61.24341\n",
        )
    )
    assert survey.deployments["latitude"].fillna(0).tolist() == [5.47591, 0]
    assert (times(survey), flagged(survey, "no position")) == (["2020-03-04 05:06:00"], [3])
