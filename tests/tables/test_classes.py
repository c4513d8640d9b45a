import logging

import numpy as np
import pytest

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.tables.classes import read_class_table, reclassify
from tests.tables.resaving import FORMS, WORKBOOKS, as_rows, write_workbook

CLEAN = "class,name,cost\n11,Open water,1500\n23,Ciudad pequeña,missing\n41,Oak,0.5\n"
VALUES = {11: 1500, 23: np.nan, 41: 0.5}
SAVED_FORMS = {
    "tabs": b"11\t100\n23\tmissing\n41\t0.5\n",
    "spaces and quotes": b'11   100\n23   "missing"\n41   0.5',
    "header and labels": b'class,name,value\n11,"Water, open",100\n23,Town,missing\n41,Oak,0.5\n',
    "semicolons": "Clé;Coût;\r\n11;100;Île\r\n23;MISSING;Cité\r\n41;0,5;Forêt\r\n;;\r\n".encode(
        "latin-1"
    ),
    "unicode text": "Table of 2020\n\n11\t100\r23\tmissing\r41\t0.5\r".encode("utf-16"),
    "byte order mark": "11,100\n23,missing\n41,0.5\n".encode("utf-8-sig"),
    "labels first": b"# mine\nOpen water 11 100\nTown 23 missing  # 2 lanes\nOld forest 41 0.5\n",
    "value first": b"resistance,class\n100,11\nmissing,23\n0.5,41\n",
    "a further number": b"code,cells,cost\n11,7,100\n23,8,missing\n41,9,0.5\n",
    "r's from, to, becomes": b"from,to,becomes\n11,11,100\n23,23,NA\n41,41,0.5\n",
    "r's is, becomes": b'"","is","becomes"\n"1",11,100\n"2",23,NA\n"3",41,0.5\n',
    "attribute table": b"OID,Value,Count,cost\n0,11,7,100\n1,23,8,missing\n2,41,9,0.5\n",
    "value as the value": b"ID,Value\n11,100\n23,missing\n41,0.5\n",
    "value before class": b"value,class\n100,11\nmissing,23\n0.5,41\n",
    "reversed in words": b"Cost for lynx;Land cover code\n100;11\nmissing;23\n0,5;41\n",
    "reversed with labels": b"cost name code\n100 Open water 11\nmissing Town 23\n0.5 Oak 41\n",
    "reversed in camel case": b"CostValue,ClassCode\n100,11\nmissing,23\n0.5,41\n",
    "a class of suitability": b"Suitability class,Value\n11,100\n23,missing\n41,0.5\n",
    "old and new": b"New class,Old class\n100,11\nmissing,23\n0.5,41\n",
    "colours": b"11,#0000ff,100\n23,#AA0000,missing\n41,#00aa00,0.5\n",
    "labels with numbers": b"0 - 10 %;11;100\n10 - 30 %;23;missing\n30 - 90 %;41;0,5\n",
    "tabs and spaces": b"11\t100\n23 missing\n41\t\t0.5\n",
    "spaces and decimal commas": b"11 100,0\n23 missing\n41 0,5\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "t.txt").write_bytes(SAVED_FORMS[form])
    np.testing.assert_equal(read_class_table(tmp_path / "t.txt"), {11: 100, 23: np.nan, 41: 0.5})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("11\t1OO\n41\t1\n", "line 1"),
        ("11\t100\n41\t1\n11\t5\n", "line 3: class 11"),
        ("11\t1,000\n41\t1\n", "1000 or 1.000"),
        ("0 10 1\n10 20 5\n", "found 3 numbers"),
        ("class,value\nn/a,100\n41,1\n", "line 2"),
        ("class,value\n41,1\n#REF!,100\n", "line 3"),
        ("class,value\n", "no rows"),
        ("class;cost\n11;1\n41;1.000\n", "line 3: 1.000 could be 1000 or 1"),
        ("11\t2,5\n23\t0.5\n41\t1.500\n", "line 3: 1.500 could be 1500 or 1.5"),
        ("from,to,becomes\n0,10,1\n10,20,5\n", "line 2: `from` and `to` give a range"),
        ("class,cost fox,cost deer\n11,1,2\n", "needs one column of classes and one of values"),
        ("Value,Count\n11,700\n41,900\n", "needs one column of classes and one of values"),
        ("class,slope,cost\n11,7,\n41,9,\n", "line 2: the value is empty"),
        ("class,cost\n11,1\n41,2,5\n", "line 3: there are more numbers than the header"),
        ('class,cost,note\n11,1,"deep\n41,2,old\n', "line 2: a quotation mark"),
    ],
)
def test_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_class_table(tmp_path / "t.txt")


@pytest.mark.filterwarnings("ignore:.*(sums up|row of units)")
@pytest.mark.parametrize("form", FORMS)
def test_resaved_table_gives_the_clean_values(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(FORMS[form](CLEAN))
    np.testing.assert_equal(read_class_table(tmp_path / "t.csv"), VALUES)


@pytest.mark.parametrize("suffix", WORKBOOKS)
def test_the_sheet_of_classes_is_found_and_the_others_are_named(tmp_path, suffix):
    sheets = {"About": [["Made by", "us"], ["Year", 2020]], "Lynx": as_rows(CLEAN)}
    with pytest.warns(DataWarning, match="sheet 'Lynx' was read. Sheets not used: About"):
        values = read_class_table(write_workbook(tmp_path / f"t{suffix}", sheets))
    np.testing.assert_equal(values, VALUES)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("class;resistance\n10;1\n20;2,5\n50;1.000\n", [1, 2.5, 1000]),
        ("10\t1\n20\t2.5\n50\t1,000\n", [1, 2.5, 1000]),
        ("10 1.000\n20 2.500\n50 100.000\n", [1, 2.5, 100]),
        ("10,1\n20,1.125\n50,inf\n", [1, 1.125, np.inf]),
    ],
)
def test_other_numbers_settle_what_a_mark_means(tmp_path, text, values):
    (tmp_path / "t.csv").write_text(text)
    assert read_class_table(tmp_path / "t.csv") == dict(zip([10, 20, 50], values, strict=True))


def test_the_columns_that_were_used_and_ignored_are_named(tmp_path, caplog):
    (path := tmp_path / "t.csv").write_text("ID,Value,cost\n1,10,7\n2,20,8\n")
    with pytest.warns(DataWarning, match="are 'Value', and their values 'cost'. Not used: 'ID'"):
        assert read_class_table(path) == {10: 7, 20: 8}
    path.write_text("Typ,Gewicht\n10,7\n")
    with caplog.at_level(logging.INFO, "conservai_geo"):
        assert read_class_table(path) == {10: 7}
    assert "the classes are 'Typ', and their values 'Gewicht'" in caplog.text


def test_classes_are_replaced_once_and_no_data_stays():
    values = np.array([[1, 2], [np.nan, 0.1]], np.float32)
    result = reclassify(values, {1: 2, 2: np.nan, 0.1: 7}, name="cover")
    np.testing.assert_equal(result, [[2, np.nan], [np.nan, 7]])


def test_unlisted_classes_are_named():
    with pytest.raises(InputError, match=r"cover\.tif .*: 0, 99\."):
        reclassify(np.array([0, 1, 99], np.uint8), {1: 1}, name="cover.tif")
