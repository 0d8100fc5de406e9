"""The one loader for tables: CSV, TSV, JSONL, Parquet and xlsx, as people save them.

A reader declares its `Column`s, recognises a file with `sniff`, and reads it with `load_table`.
"""

from ruhroh_assets.readers.tabular.columns import Column, Header, TableSettings, header_key
from ruhroh_assets.readers.tabular.grid import sniff, table_units
from ruhroh_assets.readers.tabular.loader import Table, load_table

__all__ = [
    "Column",
    "Header",
    "Table",
    "TableSettings",
    "header_key",
    "load_table",
    "sniff",
    "table_units",
]
