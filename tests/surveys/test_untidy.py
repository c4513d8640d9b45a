"""The faults that real surveys hold."""

import pytest

from conservai_geo.biodiversity import station_table
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.surveys import read_deployments, read_survey
from tests.surveys.support import (
    DEPLOYMENTS,
    DETECTIONS,
    EVENTS,
    NIGHTS,
    counts,
    flagged,
    nights,
    read,
    reasons,
    times,
    write,
)


def records(*rows):
    return "deployment,species,timestamp\n" + "".join(f"{row}\n" for row in rows)


def at(*stamps):
    return records(*(f"d1,Puma concolor,{stamp}" for stamp in stamps))


def of(*names):
    return records(*(f"d1,{name},2020-03-05 {hour:02d}:10" for hour, name in enumerate(names)))


def species(survey):
    return list(survey.detections["species"].cat.categories)


def test_day_and_month_are_settled_from_the_whole_column(tmp_path):
    day_first = read(write(tmp_path, detections=at("03/04/2020 10:00", "25/03/2020 10:00")))
    month_first = read(write(tmp_path, detections=at("03/04/2020 10:00", "03/25/2020 10:00")))
    assert times(day_first)[0] == "2020-04-03 10:00:00"
    assert times(month_first)[0] == "2020-03-04 10:00:00"


def test_ambiguous_dates_are_refused_until_told(tmp_path):
    write(tmp_path, detections=at("03/03/2020 10:00", "03/04/2020 10:00"))
    with pytest.raises(InputError, match=r"row 3: '03/04/2020 10:00' is ambiguous.*date_order"):
        read(tmp_path)
    assert times(read(tmp_path, date_order="mdy"))[1] == "2020-03-04 10:00:00"


def test_both_orders_in_one_column_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 2.*day first.*row 3.*month first"):
        read(write(tmp_path, detections=at("25/03/2020", "03/25/2020")))


def test_dates_half_converted_by_a_spreadsheet_are_refused(tmp_path):
    exchanged = [f"2020-{day:02d}-03 10:00" for day in range(4, 12)]
    with pytest.raises(InputError, match="exchanges day and month"):
        read(write(tmp_path, detections=at(*exchanged, "13/03/2020 10:00")))


def test_offset_on_some_rows_keeps_all_in_clock_time(tmp_path):
    stamps = ["2020-03-05T22:00:00-04:00", "2020-03-06 22:00", "2020-03-08T02:00:00Z"]
    survey = read(write(tmp_path, detections=at(*stamps)))
    assert times(survey) == [f"2020-03-0{day} 22:00:00" for day in (5, 6, 7)]


def test_records_in_another_zone_take_their_deployments_offset(tmp_path):
    deployments = DEPLOYMENTS.replace(":00,", ":00-04:00,")
    stamps = ["2020-03-06T02:00:00+00:00", "2020-03-06T07:30:00+05:30", "2020-03-05T22:00:00-03:00"]
    assert times(read(write(tmp_path, deployments, at(*stamps)))) == ["2020-03-05 22:00:00"] * 3


def test_winter_time_in_britain_is_not_utc(tmp_path):
    survey = read(
        write(tmp_path, detections=at("2020-03-28T09:00+00:00", "2020-03-30T09:00+01:00"))
    )
    assert times(survey) == ["2020-03-28 09:00:00", "2020-03-30 09:00:00"]


def test_impossible_times_are_named_and_the_rest_used(tmp_path):
    wrong = ["2020-55-20 10:00", "50024-03-05 10:00", "+01:00", "2020-02-30", "2020-03-05 25:00"]
    write(tmp_path, detections=DETECTIONS + at(*wrong, "").partition("\n")[2])
    with pytest.warns(DataWarning) as caught:
        survey = read_survey(tmp_path)
    assert "detections.csv, rows 7-11: not a valid date" in str(caught[0].message)
    assert flagged(survey, "no time") == [12]
    assert counts(survey) == EVENTS


@pytest.mark.parametrize(
    ("end", "kind"), [("2020-02-01", "end before start"), ("", "no end"), ("50024-01-01", "no end")]
)
def test_deployment_with_a_bad_end_keeps_records_and_counts_no_effort(end, kind, tmp_path):
    survey = read(write(tmp_path, DEPLOYMENTS.replace("2020-03-31 09:00", end)))
    assert flagged(survey, kind) == [2]
    assert (nights(survey), counts(survey)) == (NIGHTS | {"Caño": 0}, EVENTS)


def test_unreadable_time_of_day_does_not_cost_a_deployment_its_effort(tmp_path):
    deployments = "deployment,start date,start time,end date\nd1,2020-03-01,noonish,2020-03-31\n"
    survey = read(write(tmp_path, deployments, at("2020-03-05 10:00")))
    assert (nights(survey), flagged(survey, "unreadable time")) == ({"d1": 30}, [2])


def test_gap_between_deployments_is_not_effort(tmp_path):
    later = "d4,Caño,5.47591,-61.24341,2020-06-01,2020-06-11\n"
    assert nights(read(write(tmp_path, DEPLOYMENTS + later))) == NIGHTS | {"Caño": 40}


def test_repeated_rows_count_once(tmp_path):
    deployments, detections = (t + t.partition("\n")[2] for t in (DEPLOYMENTS, DETECTIONS))
    survey = read(write(tmp_path, deployments, detections))
    assert (nights(survey), counts(survey)) == (NIGHTS, EVENTS)
    assert flagged(survey, "repeated deployment") == [5, 6, 7]


def test_record_outside_its_deployment_stays_with_a_warning(tmp_path):
    survey = read(write(tmp_path, detections=at("2020-03-31 23:00", "2020-04-02 10:00")))
    assert (len(survey.detections), flagged(survey, "outside deployment")) == (2, [3])
    assert "2 days after its end" in reasons(survey)


def test_record_of_an_unknown_deployment_is_left_out(tmp_path):
    extra = "d11,Puma concolor,2020-03-05 10:00\nD2 ,Cuniculus paca,2020-04-02 01:30\n"
    survey = read(write(tmp_path, detections=DETECTIONS + extra))
    assert (counts(survey), flagged(survey, "unknown deployment")) == (EVENTS, [7])
    with pytest.raises(InputError, match=r"No record in detections.csv belongs to a deployment"):
        read(write(tmp_path, detections=DETECTIONS.replace("\nd", "\nx")))


def test_records_may_name_the_station_under_another_header(tmp_path):
    detections = DETECTIONS.replace("d1", "Caño").replace("d2", "Ridge")
    for name in ("deployment", "camera", "site"):
        survey = read(write(tmp_path, detections=detections.replace("deployment", name)))
        assert counts(survey) == EVENTS


def test_empty_location_names_stay_apart(tmp_path):
    survey = read(write(tmp_path, DEPLOYMENTS.replace("Caño", "").replace("Ridge", "NA")))
    assert nights(survey) == {"d1": 30, "d2": 50, "Ford": 20}


MOVED = """\
camera,lat,lon,start,end
C1,5.47591,-61.24341,2020-03-01,2020-03-31
C1,5.49913,-61.21548,2020-03-31,2020-04-10
C1,5.47593,-61.24345,2020-05-01,2020-05-06
"""
SEEN = "camera,species,date,time\nC1,PBE,2020-03-05,10:00\nC1,EGY,2020-04-05,10:00\n"


@pytest.mark.parametrize("name", ["camera", "station", "deployment"])
def test_camera_reused_at_several_places_gives_several_stations(name, tmp_path):
    survey = read(write(tmp_path, MOVED.replace("camera", name), SEEN.replace("camera", name)))
    assert nights(survey) == {"C1": 35, "C1 (2)": 10}
    assert counts(survey) == {("C1", "PBE"): 1, ("C1 (2)", "EGY"): 1}


def test_namesakes_whose_records_cannot_be_told_apart_stay_one(tmp_path):
    survey = read(write(tmp_path, MOVED.replace("2020-03-31,2020-04", "2020-03-01,2020-04"), SEEN))
    assert list(nights(survey)) == ["C1"]
    assert "ran at the same time" in reasons(survey)


def test_record_that_fits_two_stations_is_left_out(tmp_path):
    deployments = (
        "station,camera,start,end\nA,C1,2020-03-01,2020-03-31\nB,C1,2020-03-01,2020-04-30\n"
    )
    survey = read(write(tmp_path, deployments, SEEN))
    assert (counts(survey), flagged(survey, "ambiguous deployment")) == ({("B", "EGY"): 1}, [2])


def test_station_in_two_letter_cases_is_one_only_at_one_place(tmp_path):
    again = "d4,RIDGE,5.48632,-61.22427,2020-06-01,2020-06-11\n"
    assert nights(read(write(tmp_path, DEPLOYMENTS + again))) == NIGHTS | {"Ridge": 60}
    assert "RIDGE" in nights(read(write(tmp_path, DEPLOYMENTS.replace("Ford", "RIDGE"))))


@pytest.mark.parametrize(
    ("position", "words"),
    [
        ("-61.23011,5.48123", "look swapped"),
        ("5.48123,61.23011", "longitude's sign"),
        ("6.48123,-61.23011", "km from the other stations"),
        ("548123,-61.23011", "not a position"),
        ("0,0", "not a position"),
        (",", "not a position"),
    ],
)
def test_wrong_coordinates_draw_a_warning(position, words, tmp_path):
    survey = read(write(tmp_path, DEPLOYMENTS + f"d4,Far,{position},2020-03-01,2020-03-11\n"))
    (doubt,) = survey.doubts
    assert list(doubt.rows) == [5]
    assert words in doubt.reason
    assert nights(survey) == NIGHTS | {"Far": 10}


def test_mistyped_digit_neither_splits_nor_moves_a_station(tmp_path):
    typo = "d0,Ridge,5.48632,-62.22427,2020-01-01,2020-01-11\nd1,"
    survey = read(write(tmp_path, DEPLOYMENTS.replace("d1,", typo)))
    assert flagged(survey, "mistyped position") == [2]
    assert station_table(survey).set_index("station")["longitude"]["Ridge"] == -61.22427


def test_rounded_coordinates_are_marked_as_uncertain(tmp_path):
    survey = read(write(tmp_path, DEPLOYMENTS.replace("5.47591,-61.24341", "5.5,-61.2")))
    assert flagged(survey, "fuzzed position") == [2]
    uncertainty = station_table(survey).set_index("station")["coordinate_uncertainty"]
    assert uncertainty.dropna().to_dict() == {"Caño": 11_132}


def test_degrees_minutes_and_seconds_are_read(tmp_path):
    write(tmp_path, DEPLOYMENTS.replace("5.47591,-61.24341", "5°28'30\"N,W 61 14.7"))
    position = read_deployments(tmp_path / "deployments.csv").loc[0, ["latitude", "longitude"]]
    assert position.tolist() == pytest.approx([5.475, -61.245])


def test_one_species_in_two_letter_cases_is_one(tmp_path):
    names = of("PUMA CONCOLOR", " Puma  concolor ", "puma concolor", "Puma_concolor")
    assert counts(read(write(tmp_path, detections=names))) == {("Caño", "Puma concolor"): 4}


def test_misspelt_species_is_flagged(tmp_path):
    names = of("Cuniculus paca", "Cuniculus paca", "Cuniculs paca", "Canis lupus", "Canis rufus")
    assert flagged(read(write(tmp_path, detections=names)), "similar names") == [4]


def test_only_wild_species_are_kept(tmp_path):
    wild = [
        "C.paca",
        "Fox",
        "Fox squirrel",
        "Mazama americana",
        "PBE",
        "Passer domesticus",
        "Sus scrofa",
    ]
    others = {
        "blank": ["Blank", "", "NA"],
        "people": ["Homo sapiens", "human"],
        "vehicles": ["Vehicle"],
        "domestic animals": ["Canis lupus familiaris", "B.taurus", "Domestic cat", "cattle"],
        "not identified to species": ["Mazama", "Dasypus sp.", "Felidae", "unknown bird", "Aves"],
    }
    names = [*wild, *(name for group in others.values() for name in group)]
    survey = read(write(tmp_path, detections=of(*names)))
    assert species(survey) == wild
    for kind, group in others.items():
        assert [names[row - 2] for row in flagged(survey, kind)] == group


def test_exclude_and_include_take_species_or_genera(tmp_path):
    write(tmp_path, detections=of("Sus scrofa", "Suso rex", "Felis catus", "Puma concolor"))
    survey = read(tmp_path, exclude=["sus", "Puma concolr"], include="Felis catus")
    assert species(survey) == ["Felis catus", "Puma concolor", "Suso rex"]
    assert "no record of 'Puma concolr', which exclude names. Did you mean" in reasons(survey)


def test_class_that_cannot_be_applied_is_reported(tmp_path):
    assert "cannot be applied" in reasons(read(write(tmp_path), taxon_class="Mammalia"))


def test_survey_without_records_keeps_its_effort(tmp_path):
    survey = read(write(tmp_path, detections=records()))
    assert (nights(survey), counts(survey)) == (NIGHTS, {})
    assert "has no record" in reasons(survey)


def test_many_warnings_of_one_kind_stay_readable(tmp_path):
    write(
        tmp_path, detections=DETECTIONS + "".join(f"x{n},A b,2020-03-05 10:00\n" for n in range(99))
    )
    with pytest.warns(DataWarning) as caught:
        survey = read_survey(tmp_path)
    assert len(caught) == 11
    assert "89 more warnings" in str(caught[-1].message)
    assert len(flagged(survey, "unknown deployment")) == 99


def test_one_bad_row_does_not_turn_degrees_into_metres(tmp_path):
    rows = ["d1,51.496,4.774", "d2,51.481,4.755", "d3,204.560,20.101"]
    deployments = "deployment,lat,lon,start,end\n" + "".join(
        f"{r},2020-03-01,2020-04-30\n" for r in rows
    )
    survey = read(write(tmp_path, deployments))
    assert survey.deployments["latitude"].fillna(0).tolist() == [51.496, 51.481, 0]


def test_two_stations_a_world_apart_draw_a_warning(tmp_path):
    swapped = DEPLOYMENTS.replace("5.48632,-61.22427", "-61.22427,5.48632").rpartition("d3")[0]
    assert flagged(read(write(tmp_path, swapped)), "far position") == [2, 3]


def test_empty_columns_of_a_template_give_way_to_filled_ones(tmp_path):
    detections = (
        "deployment,scientific name,species,timestamp,date,time\nd1,,Fox,,2020-03-04,10:00\n"
    )
    survey = read(write(tmp_path, detections=detections))
    assert (species(survey), times(survey)) == (["Fox"], ["2020-03-04 10:00:00"])


def test_cameras_of_one_area_are_separate_stations(tmp_path):
    rows = [
        f"Park,{camera},{latitude},-61.1231"
        for camera, latitude in enumerate([5.1231, 5.1331, 5.1351, 5.1452])
    ]
    deployments = "site,camera,lat,lon,start,end\n" + "".join(
        f"{r},2020-03-01,2020-03-31\n" for r in rows
    )
    survey = read(
        write(tmp_path, deployments, "site,camera,species,datetime\nPark,2,PBE,2020-03-04 10:00\n")
    )
    assert (list(nights(survey).values()), counts(survey)) == ([30] * 4, {("Park (3)", "PBE"): 1})


def test_class_may_come_from_a_list_of_species(tmp_path):
    write(
        tmp_path,
        detections=of("Puma concolor", "Crax alector"),
        taxa="Species,Class\nPuma concolor,Mammalia\nCrax alector,Aves\n",
    )
    assert species(read(tmp_path, taxon_class="Mammalia")) == ["Puma concolor"]
