import numpy as np
import pytest

from conservai_geo.errors import InputError
from conservai_geo.tables.classes import read_class_table, reclassify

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
    ],
)
def test_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_class_table(tmp_path / "t.txt")


def test_classes_are_replaced_once_and_no_data_stays():
    values = np.array([[1, 2], [np.nan, 0.1]], np.float32)
    result = reclassify(values, {1: 2, 2: np.nan, 0.1: 7}, name="cover")
    np.testing.assert_equal(result, [[2, np.nan], [np.nan, 7]])


def test_unlisted_classes_are_named():
    with pytest.raises(InputError, match=r"cover\.tif .*: 0, 99\."):
        reclassify(np.array([0, 1, 99], np.uint8), {1: 1}, name="cover.tif")
