"""Reading and writing CSV files, and reading a column's cells as numbers, dates or labels."""

from erl.tables.csv_files import read_table, table_bytes
from erl.tables.table import Dialect, Table

__all__ = ["Dialect", "Table", "read_table", "table_bytes"]
