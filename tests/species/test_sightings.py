import zipfile

import pandas as pd
import pytest

from conservai_geo.errors import DataWarning, InputError, collect_notes
from conservai_geo.species import read_records
from tests.fuzzing import assert_survives_damage

HEADER = (
    "gbifID|species|scientificName|locality|occurrenceStatus|decimalLatitude|decimalLongitude|"
    "coordinateUncertaintyInMeters|coordinatePrecision|year|basisOfRecord"
)
ROWS = """
1|Lynx lynx|Lynx lynx (L.)|"Old mill|PRESENT|45.67121|14.50431|30||2019|HUMAN_OBSERVATION
2|Lynx lynx|Lynx lynx carpathicus|Ridge|PRESENT|45.67122|14.50432|||2023|HUMAN_OBSERVATION
3|Ursus arctos|Ursus arctos L.|5" pipe|PRESENT|45.67121|14.50431|||2020|MACHINE_OBSERVATION
4||Martes Pinel|Ridge|PRESENT|45.61234|14.51234|||2020|HUMAN_OBSERVATION
5|Lynx lynx|Lynx lynx (L.)||ABSENT|45.71234|14.61234|||2020|HUMAN_OBSERVATION
6|Lynx lynx|Lynx lynx (L.)|Zoo|PRESENT|46.05234|14.47234|||2020|LIVING_SPECIMEN
7|Lynx lynx|Lynx lynx (L.)||PRESENT|45.81234|14.71234|27000||2020|HUMAN_OBSERVATION
8|Lynx lynx|Lynx lynx (L.)||PRESENT|45.85|14.75||0.1|2020|HUMAN_OBSERVATION
9|Lynx lynx|Lynx lynx (L.)||PRESENT|45.9|14.7|||2020|HUMAN_OBSERVATION
10|Lynx lynx|Lynx lynx (L.)||PRESENT|0|0|||2020|HUMAN_OBSERVATION
11|Lynx lynx|Lynx lynx (L.)||PRESENT|||||2020|PRESERVED_SPECIMEN
12|Lynx lynx|Lynx lynx (L.)||PRESENT|45.93|14.77||||PRESERVED_SPECIMEN
"""
GBIF = (HEADER + ROWS).replace("|", "\t")


@pytest.fixture
def download(tmp_path):
    (path := tmp_path / "0001.csv").write_text(GBIF)
    return path


def test_a_gbif_download_keeps_the_usable_records_and_counts_the_rest(download):
    with collect_notes() as notes:
        records = read_records(download)
    assert records["species"].to_dict() == {3: "Lynx lynx", 4: "Ursus arctos", 13: "Lynx lynx"}
    assert records.loc[13, "coordinate_uncertainty"] == pytest.approx(556.6)
    assert notes[-1] == (
        "0001.csv: kept 3 of 12 records: Lynx lynx (2), Ursus arctos (1). Records left out: 1 not "
        "named to species; 2 without a position; 1 of absence; 1 of fossils or captives; 3 less "
        "precise than 1000 m; 1 repeated within 100 m."
    )


def test_the_limits_can_be_set(download):
    assert list(read_records(download, max_uncertainty=6000, spacing=0.1).index) == [
        2,
        3,
        4,
        9,
        10,
        13,
    ]


@pytest.mark.parametrize("names", [["0001.csv"], ["verbatim.txt", "occurrence.txt", "rights.txt"]])
def test_a_zipped_download_gives_the_same(download, tmp_path, names):
    with zipfile.ZipFile(tmp_path / "0001.zip", "w") as archive:
        for name in names:
            archive.writestr(name, GBIF if name in ("0001.csv", "occurrence.txt") else "other")
    pd.testing.assert_frame_equal(read_records(tmp_path / "0001.zip"), read_records(download))


def test_a_plain_table_is_read_as_it_was_typed(tmp_path):
    (path := tmp_path / "vistas.csv").write_text(
        "Especie;Latitud;Longitud\nPuma concolor (Linnaeus, 1771);5,4712;-61,2434\n"
        "puma_concolor;5°30'15\" N;61,3012 W\n"
        "Puma concolor;612345;-61,2\n",
        "cp1252",
    )
    with pytest.warns(DataWarning, match="row 4: Latitud is not in degrees: '612345'"):
        records = read_records(path)
    assert set(records["species"]) == {"Puma concolor"} and "year" not in records
    assert records["latitude"].tolist() == pytest.approx([5.4712, 5.504167])
    assert records["longitude"].tolist() == [-61.2434, -61.3012]


@pytest.mark.parametrize(
    "text, message",
    [
        ("name,lat,lon\nlynx,45.1234,14.1234\n", "no column 'species'"),
        ("species,lat,lon\n", "no usable record"),
        ("species,lat,lon\nlynx,45,14\n", "1 less precise than 1000 m"),
        ("species,lat,lon,accuracy\nlynx,45.1234,14.1234,10 km\n", "accuracy is not a number"),
    ],
)
def test_a_table_with_no_usable_record_is_refused(tmp_path, text, message):
    (tmp_path / "seen.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_records(tmp_path / "seen.csv")


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
def test_a_damaged_download_is_read_or_refused(download):
    assert_survives_damage(download, lambda: read_records(download), rounds=60)
