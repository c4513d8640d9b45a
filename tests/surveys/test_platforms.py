"""One small survey under the headers of other platforms and languages."""

import pytest

from tests.surveys.support import counts, nights, read, reasons, times, write

PLACE, DATES, SEEN = "4.1231,9.1231", "2022-06-14,2022-06-24", "2022-06-15 21:00"
SURVEYS = {
    "eMammal": (
        "Camera.Deployment.ID,Camera.Site.Name,Actual.Latitude,Actual.Longitude,"
        f"Camera.Deployment.Begin.Date,Camera.Deployment.End.Date\nd7,Hill,{PLACE},{DATES}",
        f"Deployment.ID,Genus.Species,Date_Time\nd7,Eira barbara,{SEEN}",
    ),
    "eMammal's download": (
        f"deployment_id,actual_lat,actual_long,actual_date_out,retrieval_date\nHill,{PLACE},{DATES}",
        "Deployment Name,Deploy ID,Begin Time,End Time,Species Name,Actual Lat,Actual Lon\n"
        f"Upper trail,Hill,{SEEN},2022-06-15 21:01,Eira barbara,{PLACE}",
    ),
    "WildTrax": (
        "location,location_id,latitude,longitude,image_set_start_date_time,"
        f"image_set_end_date_time\nHill,71,{PLACE},{DATES}",
        "location,location_id,image_date_time,species_scientific_name,species_rank\n"
        f"Hill,71,{SEEN},Eira barbara,Species\nHill,71,{SEEN},ODOCOILEUS,Genus",
    ),
    "Wild.ID": (
        "Deployment ID,Depolyment Location ID,Latitude Resolution,Longitude Resolution,"
        "Camera Deployment Begin Date,Camera Deployment End Date\n"
        f"P_Hill,Hill,{PLACE},2022-June-14th,2022-June-24th",
        f"Deployment ID,Location,Genus Species,Date_Time Captured\n"
        f"P_Hill,a/1.JPG,Eira barbara,{SEEN}",
    ),
    "TEAM": (
        None,
        "Site.Name,Sampling.Unit.Name,Latitude,Longitude,Photo.Date,Photo.Time,Genus,Species,"
        f"Camera.Start.Date,Camera.End.Date\nPark,Hill,{PLACE},2022-06-15,21:00,Eira,barbara,{DATES}",
    ),
    "Spanish": (
        f"Estación,Latitud,Longitud,Fecha_colocación,Fecha de retiro\nHill,{PLACE},{DATES}",
        "Estación,Nombre científico,Fecha,Hora\nHill,Eira barbara,15/06/2022,21:00",
    ),
    "Portuguese": (
        f"Ponto,Latitude,Longitude,Data de instalação,Data de retirada\nHill,{PLACE},{DATES}",
        "Ponto,Espécie,Data,Horário\nHill,Eira barbara,15/06/2022,21:00",
    ),
    "French": (
        f"Site,Latitude,Longitude,Date de pose,Date de retrait\nHill,{PLACE},{DATES}",
        "Site,Espèce,Date,Heure\nHill,Eira barbara,15/06/2022,21h00",
    ),
    "German": (
        f"Standort,Breitengrad,Längengrad,Aufbau,Abbau\nHill,{PLACE},{DATES}",
        "Standort,Tierart,Datum,Uhrzeit\nHill,Eira barbara,15.06.2022,21:00",
    ),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_headers_are_understood(name, tmp_path):
    survey = read(write(tmp_path, *SURVEYS[name]))
    assert (nights(survey), counts(survey)) == ({"Hill": 10}, {("Hill", "Eira barbara"): 1})
    assert (times(survey), survey.deployments["latitude"][0]) == ([f"{SEEN}:00"], 4.1231)


def test_emammals_sequences_are_records_and_not_deployments(tmp_path):
    survey = read(write(tmp_path, None, SURVEYS["eMammal's download"][1]))
    assert counts(survey) == {("Hill", "Eira barbara"): 1}
    assert "no deployment dates" in reasons(survey)


def test_wildtrax_images_out_of_range_are_named(tmp_path):
    records = f"location,image_date_time,species,image_fov\nHill,{SEEN},Eira barbara,OOR"
    survey = read(write(tmp_path, SURVEYS["WildTrax"][0], records))
    assert "row 2: the camera's field of view" in reasons(survey)


@pytest.mark.parametrize("stations", [f"station,start,end\n1,{DATES}\n2,{DATES}", None])
@pytest.mark.parametrize("paths", [(r"1\card1", r"2\card1\100MEDIA"), ("2022/1/1", "2022/2/1")])
def test_station_is_a_folder_of_the_timelapse_path(stations, paths, tmp_path):
    rows = [f"p,I.JPG,{path}, {SEEN},{name}" for path, name in zip(paths, "AB", strict=True)]
    write(tmp_path, stations, "\n".join(["RootFolder,File,RelativePath,DateTime,Species", *rows]))
    for columns in (None, {"detections": {"station": "RelativePath"}}):
        assert counts(read(tmp_path, columns=columns)) == {("1", "A"): 1, ("2", "B"): 1}


def test_a_station_may_have_a_slash_in_its_name(tmp_path):
    stations = f"station,start,end\n1,{DATES}\n1/2,{DATES}"
    survey = read(write(tmp_path, stations, f"station,species,timestamp\n1/2,A,{SEEN}"))
    assert counts(survey) == {("1/2", "A"): 1}
