"""Reading and writing whole tables."""

import io
import logging

import conservai_secr as secr
import openpyxl
import pandas as pd
import pytest

from conservai_geo import read_survey
from conservai_geo.errors import DataWarning, InputError
from conservai_geo.files.text import decode
from conservai_geo.tables import read_table, write_csv
from conservai_geo.tables.classes import read_class_table
from conservai_geo.tables.sites import read_sites
from tests.tables.resaving import WORKBOOKS, XLS, XLS_SHEETS, write_workbook


def test_sites_are_read_from_an_untidy_file(tmp_path):
    text = "Estado del hábitat\r\rLat;Long;Score\r5,1;-61,2;3,5\r;;\r5,2;-61,3;good\r95;-61;1\r"
    (tmp_path / "sites.csv").write_bytes(text.encode("latin-1"))
    with pytest.warns(DataWarning) as caught:
        sites = read_sites(tmp_path / "sites.csv", "score")
    assert sites.to_dict("index") == {4: {"latitude": 5.1, "longitude": -61.2, "value": 3.5}}
    assert "row 6: Score is not a number: 'good'" in " ".join(str(w.message) for w in caught)


def test_sites_are_found_on_a_later_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "sites.xlsx") as book:
        pd.DataFrame({"note": ["see next"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"lat": [5.1], "lon": [-61.2], "score": [1e-7]}).to_excel(book, sheet_name="B")
    with pytest.warns(DataWarning, match="Sheets not used: About"):
        assert read_sites(tmp_path / "sites.xlsx", "score")["value"].tolist() == [1e-7]
    with pytest.raises(InputError, match=r"sheet 'B' has no column 'scor'. Did you mean 'score'"):
        read_sites(tmp_path / "sites.xlsx", "scor")


def test_columns_are_typed_and_file_names_stay_as_written(tmp_path):
    (tmp_path / "a.csv").write_text("File,When,n,Who\na  b.jpg,25/03/2020 10:00,NA,x  y\n,,2,\n")
    columns = {"file": [], "time": ["when"], "n": [], "who": [], "absent": []}
    table = read_table(
        tmp_path / "a.csv", columns, times=["time"], numbers=["n"], verbatim=["file"]
    )
    assert table.loc[2].dropna().to_dict() == {
        "file": "a  b.jpg",
        "time": pd.Timestamp("2020-03-25 10:00"),
        "who": "x y",
    }
    assert table.loc[3].dropna().to_dict() == {"n": 2}
    with pytest.raises(InputError, match=r"a.csv, row 2: Who 'x y' is not a number"):
        read_table(tmp_path / "a.csv", columns, numbers=["who"])


def test_accent_far_into_a_large_file_settles_its_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b"name\n" + b"plain text\n" * 200_000 + "Caño\n".encode("cp1252")
    )
    with pytest.warns(DataWarning, match="Western European"):
        assert read_table(tmp_path / "a.csv", {"name": []})["name"][200_002] == "Caño"


def test_letters_survive_the_ends_of_blocks(tmp_path):
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / "a.csv").write_bytes(("name\r\n" + "犬ĊÑ→\r\n" * 110_000).encode(encoding))
        names = read_table(tmp_path / "a.csv", {"name": []})["name"]
        assert names.value_counts().to_dict() == {"犬ĊÑ→": 110_000}
        assert names.index[-1] == 110_001


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("cell", ['<?xml version="1.0" encoding="koi8-r"?>', "<meta charset=big5>"])
def test_a_declaration_in_the_text_does_not_set_its_encoding(encoding, cell):
    assert decode(f"{cell},Caño €".encode(encoding), "a.csv") == f"{cell},Caño €"


def test_bytes_that_no_code_page_has_are_never_left_to_a_guess():
    assert decode(b'<?xml encoding="koi8-r"?>Ca\xf1o\x81', "a.csv").endswith("Caño\x81")
    assert decode(b"", "a.csv") == decode(b"\xef\xbb\xbf", "a.csv") == ""


def test_unused_columns_are_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("site,rain,wind\nRidge,4,2\n")
    with caplog.at_level(logging.INFO, "conservai_geo"):
        read_table(tmp_path / "a.csv", {"site": []})
        read_table(tmp_path / "a.csv", {"rain": []}, note_unused=False)
    assert caplog.messages == ["a.csv: columns not used: rain, wind."]


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
@pytest.mark.parametrize("suffix", [".xls", *WORKBOOKS])
def test_every_kind_of_table_is_read_from_every_kind_of_workbook(tmp_path, suffix):
    path = XLS if suffix == ".xls" else write_workbook(tmp_path / f"a{suffix}", XLS_SHEETS)
    assert read_class_table(path) == {11: 100, 41: 0.5}
    assert read_sites(path, "score").to_numpy().tolist() == [[5.5, -61.25, 3]]
    survey = read_survey(path)
    assert survey.deployments["end"].tolist() == [pd.Timestamp("2020-03-31 09:00")]
    assert survey.detections["timestamp"].tolist() == [pd.Timestamp("2020-03-04 22:10:07")]
    captures = secr.read_captures(path, path, "proximity")
    assert (captures.xy[captures.trap].tolist(), captures.occasion.tolist()) == ([[99.5, 0]], [1])


def test_a_stray_cell_far_from_the_table_does_not_fill_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "site", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"a\.xlsx cannot be read"):
        read_table(tmp_path / "a.xlsx", {"site": []})


def test_text_is_guarded_and_numbers_are_not():
    names = ["=A1", " +1", "＝1", "\t=1", "x\r=1", "plain"]
    table = pd.DataFrame({"@head": names, "kind": pd.Categorical(["-a"] * 6), "lon": -61.5})
    stream = io.StringIO()
    write_csv(table, stream)
    written = pd.read_csv(io.StringIO(stream.getvalue()))
    assert written["'@head"].tolist() == ["'=A1", "' +1", "'＝1", "'\t=1", "x\n=1", "plain"]
    assert written.loc[0, ["kind", "lon"]].tolist() == ["'-a", -61.5]
    assert table["@head"].tolist() == names
