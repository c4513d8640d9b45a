"""Damaged tables."""

import gzip
import zipfile
from itertools import chain

import pytest

from conservai_geo.errors import InputError
from conservai_geo.tables import read_table
from conservai_geo.tables.files import files_by_depth
from conservai_geo.tables.sites import read_sites
from tests.fuzzing import assert_survives_damage
from tests.tables.resaving import WORKBOOKS, XLS, XLS_SHEETS, write_workbook

TEXT = """\
Sites
name;lat;lon;score;when
"Caño; east";5°28'30N;-61,25;3,5;25/03/2020 10:00
Ridge;5,48;-61,22;1.200;2020-03-04T10:00-04:00
"""


@pytest.mark.parametrize("name", ["utf-8.csv", "utf-16.csv", "utf-8.csv.gz"])
def test_damaged_text_is_read_or_refused(tmp_path, name):
    path, content = tmp_path / name, TEXT.encode(name.partition(".")[0])
    path.write_bytes(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)

    def read():
        columns = {"name": [], "score": [], "when": []}
        read_table(path, columns, times=["when"], numbers=["score"], verbatim=["name"])
        read_sites(path, "score")

    assert_survives_damage(path, read, rounds=40)


@pytest.mark.parametrize("suffix", [".xls", *WORKBOOKS])
def test_a_damaged_workbook_is_read_or_refused(tmp_path, suffix):
    path = tmp_path / f"sites{suffix}"
    if suffix == ".xls":
        path.write_bytes(XLS.read_bytes())
    else:
        write_workbook(path, XLS_SHEETS)
    assert_survives_damage(path, lambda: read_sites(path, "score"), rounds=20)


@pytest.mark.parametrize("packing", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_zip_with_any_one_byte_wrong_is_read_or_refused(tmp_path, packing):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("año.csv"), TEXT, packing)
    good, refused = path.read_bytes(), 0
    for at in range(len(good)):
        path.write_bytes(good[:at] + b"\xff" + good[at + 1 :])
        try:
            for file in chain.from_iterable(files_by_depth(path)):
                with file.open() as stream:
                    assert stream.read() == TEXT.encode()
        except InputError:
            refused += 1
    assert refused > len(good) / 2
