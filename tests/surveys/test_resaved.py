"""One survey, saved in the ways that people save it."""

import gzip
import io
import re
import zipfile

import openpyxl
import pandas as pd
import pyogrio
import pytest

from conservai_geo.errors import InputError
from conservai_geo.tables import files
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
    write,
)


def dates(spelling):
    pattern = r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?"
    return lambda text: re.sub(pattern, lambda m: pd.Timestamp(m[0]).strftime(spelling), text)


def serial(match):
    return f"{(pd.Timestamp(match[0]) - pd.Timestamp('1899-12-30')) / pd.Timedelta(days=1):.10f}"


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


FORMS = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "bare carriage returns": lambda t: t.replace("\n", "\r"),
    "windows line ends": lambda t: t.replace("\n", "\r\n"),
    "empty rows": lambda t: t.replace("\n", "\n\n,,\n  \n"),
    "latin-1": lambda t: t.encode("latin-1"),
    "utf-8 with a mark": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "typographic minus": lambda t: t.replace(",-", ",−"),
    "title": lambda t: "Camera survey, by station,,\n\n" + t,
    "separator line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "totals": lambda t: t + "Total,,16.4\n",
    "quotes and spaces": lambda t: re.sub(r"[^,\n]+", r' "\g<0> "', t),
    "trailing separators": lambda t: t.replace("\n", ",,\n"),
    "capital headers": header(str.upper),
    "units in headers": header(lambda h: h.replace("itude", "itude (WGS 84)")),
    "day first": dates("%d/%m/%Y %H:%M"),
    "month first": dates("%m/%d/%Y %I:%M:%S %p"),
    "dots": dates("%d.%m.%Y %H.%M"),
    "month names": dates("%d-%b-%y %H:%M"),
    "ordinal days": lambda t: dates("%Y-%B-%dth %H:%M")(t).replace("-01th", "-1st"),
    "year last": dates("%a %b %d %H:%M:%S CET %Y"),
    "exif": dates("%Y:%m:%d %H:%M:%S"),
    "iso": dates("%Y-%m-%dT%H:%M:%S.000-04:00"),
    "serial numbers": lambda t: re.sub(r"2020[-\d :]+", serial, t),
}


def assert_clean_result(survey, tmp_path):
    assert (nights(survey), counts(survey)) == (NIGHTS, EVENTS)
    clean = read(write(tmp_path / "clean"))
    assert not clean.doubts
    pd.testing.assert_frame_equal(survey.detections, clean.detections)
    pd.testing.assert_frame_equal(survey.deployments.iloc[:, :7], clean.deployments.iloc[:, :7])


@pytest.mark.parametrize("form", FORMS)
def test_resaved_tables_give_the_clean_result(form, tmp_path):
    survey = read(write(tmp_path / "saved", FORMS[form](DEPLOYMENTS), FORMS[form](DETECTIONS)))
    assert_clean_result(survey, tmp_path)


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes for the team"])
    for title, text in {"Fotos": DETECTIONS, "Hoja3": DEPLOYMENTS}.items():
        table = pd.read_csv(io.StringIO(text))
        for column in {"start", "end", "timestamp"} & set(table):
            table[column] = pd.to_datetime(table[column])
        sheet = book.create_sheet(title)
        for row in [["A title"], [], list(table), *table.to_numpy().tolist()]:
            sheet.append([None, *row])
    book.save(path)
    return path


def test_workbook_sheets_are_found_by_their_headers(tmp_path):
    assert_clean_result(read(workbook(tmp_path / "survey.XLSX")), tmp_path)


def test_an_opendocument_workbook_gives_the_clean_result(tmp_path):
    path = tmp_path / "survey.ods"
    for sheet, text in {"Cameras": DEPLOYMENTS, "Photos": DETECTIONS}.items():
        table = pd.read_csv(io.StringIO(text))
        pyogrio.write_dataframe(table, path, layer=sheet, append=path.exists())
    assert_clean_result(read(path), tmp_path)


def test_zip_with_a_top_folder_litter_and_other_tables(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/Export/._a.csv", b"\0\5\x16\7")
        archive.writestr("Export/.DS_Store", b"\0\0")
        archive.writestr("Export/weather.csv", "station,date,rain\nRidge,2020-03-01,4\n")
        archive.writestr("Export/a.csv", DEPLOYMENTS)
        archive.writestr("Export/records/b.csv.gz", gzip.compress(DETECTIONS.encode()))
    survey = read(tmp_path / "export.zip")
    assert_clean_result(survey, tmp_path)
    assert survey.files == (tmp_path / "export.zip",)
    assert [doubt.file for doubt in survey.doubts] == ["Export/weather.csv"]


def test_one_table_may_hold_both(tmp_path):
    both = pd.read_csv(io.StringIO(DEPLOYMENTS)).merge(pd.read_csv(io.StringIO(DETECTIONS)), "left")
    both.to_csv(tmp_path / "all.csv", index=False)
    assert_clean_result(read(tmp_path / "all.csv"), tmp_path)


def test_unusual_headers_are_named_and_can_be_mapped(tmp_path):
    folder = write(tmp_path / "saved", DEPLOYMENTS.replace("start,end", "Puesta,Retiro"))
    with pytest.raises(InputError, match=r"(?s)lacks a column for: start, end.*Puesta.*--columns"):
        read(folder)
    with pytest.raises(InputError, match=r"no column 'Puseta'. Did you mean 'Puesta'"):
        read(folder, columns={"start": "Puseta", "end": "Retiro"})
    with pytest.raises(InputError, match="Did you mean 'start'"):
        read(folder, columns={"stat": "Puesta"})
    assert_clean_result(read(folder, columns={"start": "puesta", "end": "Retiro"}), tmp_path)


def test_mistyped_mapping_of_an_optional_field_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column 'Sitio'"):
        read(write(tmp_path), columns={"station": "Sitio"})


def test_row_numbers_count_titles_empty_rows_and_multiline_cells(tmp_path):
    text = 'Title\n\ndeployment,species,timestamp,note\nd1,A b,2020-03-04,"x\ny"\n\nd1,A b,never,\n'
    assert flagged(read(write(tmp_path, detections=text)), "unreadable time") == [6]


@pytest.mark.parametrize("closing", ["", '"'])
def test_stray_quote_does_not_swallow_rows(closing, tmp_path):
    text = DETECTIONS.replace("Puma", '"Puma').replace("23:45:00", "23:45:00" + closing)
    with pytest.raises(InputError, match=r"detections.csv, row 4: a quotation mark"):
        read(write(tmp_path, detections=text))


def test_unquoted_decimal_commas_are_refused(tmp_path):
    with pytest.raises(InputError, match="more cells than the header"):
        read(write(tmp_path, DEPLOYMENTS.replace(".", ",")))


def test_two_surveys_in_one_folder_are_not_mixed(tmp_path):
    write(tmp_path / "2020"), write(tmp_path / "2021")
    with pytest.raises(InputError, match="several surveys, in 2020, 2021"):
        read(tmp_path)


def test_part_without_a_header_is_reported(tmp_path):
    survey = read(write(tmp_path, detections_2=DETECTIONS.partition("\n")[2], detections_3=""))
    assert "detections_2.csv: is named like a part" in reasons(survey)
    assert "detections_3.csv is empty" in reasons(survey)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.zip", b"PK\3\4 cut short", "not a whole zip"),
        ("a.xlsx", b"not a workbook", "cannot be read as an Excel workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("a.csv", b"", "is empty"),
        ("a.csv", bytes(range(256)), "not text"),
        ("a.csv", DEPLOYMENTS.encode(), "Give the folder"),
    ],
)
def test_unusable_file_is_refused_with_advice(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        read(tmp_path / name)


def test_zip_bomb_is_refused_without_unpacking(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("detections.csv", b"0" * 60_000_000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(InputError, match="more than 500 times its size"):
        read(tmp_path / "a.zip")


def test_zip_over_the_size_limit_is_refused_from_its_index(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("detections.csv", DETECTIONS)
        archive.getinfo("detections.csv").file_size = 5 * 10**9
    with pytest.raises(InputError, match=r"5.0 GB of tables, and the limit is 4 GB"):
        read(tmp_path / "a.zip")


def test_table_over_the_row_limit_is_refused_before_parsing(tmp_path, monkeypatch):
    write(tmp_path, detections=DETECTIONS.encode() + b"\n" * files.MAX_ROWS)
    monkeypatch.delattr(pd, "read_csv")
    with pytest.raises(InputError, match="20,000,000 rows"):
        read(tmp_path)
