"""Tables as people really save them: reading text and workbooks, and writing safe CSV."""

from conservai_geo.tables.reading import read_table
from conservai_geo.tables.rows import Row, Rows, read_rows
from conservai_geo.tables.writing import write_csv

__all__ = ["Row", "Rows", "read_rows", "read_table", "write_csv"]
