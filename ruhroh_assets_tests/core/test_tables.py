import sys

import pyarrow as pa

from ruhroh_assets.core import tables
from ruhroh_assets.core.tables import arrow_file


def test_arrow_holds_no_reference_to_pythons_bytes():
    content = bytes(range(200))
    references = sys.getrefcount(content)
    file = arrow_file(content)
    assert sys.getrefcount(content) == references
    assert file.read() == content


def test_a_large_file_keeps_the_version_in_its_schema(monkeypatch):
    monkeypatch.setattr(tables, "_GROUP_ROWS", 2)
    table = pa.table({"id": ["a", "b", "c"]}, metadata={"version": "v1"})
    assert tables.from_parquet(tables.to_parquet(table)).equals(table, check_metadata=True)
