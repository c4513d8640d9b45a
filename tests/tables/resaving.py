"""Ways in which people save a small table."""

import re
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyogrio

WORKBOOKS = [".xlsx", ".ods"]
# Nothing that the tests need can write this format, so xlwt wrote XLS_SHEETS to it once.
XLS = Path(__file__).with_name("synthetic.xls")
XLS_SHEETS = {
    "cameras": [
        ["deployment", "latitude", "longitude", "start", "end", "score"],
        ["d1", 5.5, -61.25, datetime(2020, 3, 1), datetime(2020, 3, 31, 9), 3],
    ],
    "photos": [
        ["deployment", "species", "timestamp"],
        ["d1", "Puma concolor", datetime(2020, 3, 4, 22, 10, 7)],
    ],
    "costs": [["class", "cost"], [11, 100], [41, 0.5]],
    "traps": [["Detector", "x", "y"], ["A", 0, 0], ["B", 99.5, 0]],
    "captures": [["Session", "ID", "Occasion", "Detector"], [1, "a", 2, "B"]],
}


def _saved(change, encoding="utf-8"):
    return lambda text: change(text).encode(encoding)


def _continental(text):
    text = text.replace(",", ";").replace(".", ",")
    return re.sub(r"(?<=\d)(?=(\d{3})+\b)", ".", text)


def _each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


FORMS = {
    "decimal commas and points for thousands": _saved(_continental),
    "tabs": _saved(lambda t: t.replace(",", "\t")),
    "bars": _saved(lambda t: t.replace(",", "|")),
    "bare carriage returns": _saved(lambda t: t.replace("\n", "\r")),
    "windows": _saved(lambda t: t.replace("\n", "\r\n"), "cp1252"),
    "utf-8 with a mark": _saved(str, "utf-8-sig"),
    "unicode text": _saved(lambda t: t.replace(",", "\t"), "utf-16"),
    "empty rows": _saved(lambda t: t.replace("\n", "\n\n,,\n  \n")),
    "title": _saved(lambda t: "Survey of 2020,,\nExported,2021\n\n" + t),
    "separator line": _saved(lambda t: "sep=;\n" + t.replace(",", ";")),
    "quotes and spaces": _saved(lambda t: re.sub(r"[^,\n]+", r' "\g<0> "', t)),
    "trailing separators": _saved(_each_line(lambda line: f"{line},,")),
    "an empty first column": _saved(_each_line(lambda line: f",{line}")),
    "capital headers": _saved(lambda t: re.sub(".*", lambda m: m[0].upper(), t, count=1)),
    "typographic minus": _saved(lambda t: t.replace(",-", ",−")),
    "totals": _saved(lambda t: t + "Total,1500,12,3\n"),
    "units": _saved(lambda t: t.replace("\n", "\n,(m),(m)\n", 1)),
}


def as_rows(text):
    """Split CSV into cells, with numbers as numbers."""
    return [
        [float(cell) if re.fullmatch(r"-?[\d.]+", cell) else cell for cell in line.split(",")]
        for line in text.splitlines()
    ]


def write_workbook(path, sheets):
    """Write rows by sheet: .xlsx with openpyxl, and .ods with GDAL."""
    if path.suffix == ".ods":
        for title, (header, *rows) in sheets.items():
            names = [f"{name:g}" if isinstance(name, float) else str(name) for name in header]
            table = pd.DataFrame(rows, columns=names)
            pyogrio.write_dataframe(table, path, layer=title, append=path.exists())
        return path
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path
