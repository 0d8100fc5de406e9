import sys

import pyarrow as pa
import pyarrow.compute as pc
import pytest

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


@pytest.mark.parametrize("group_rows", [1000, 1 << 18])
def test_large_tables_give_the_rows_that_arrow_does(monkeypatch, group_rows):
    monkeypatch.setattr(tables, "_GROUP_ROWS", group_rows)
    ids = [str(n) for n in range(5000)]
    whole = pa.table(
        {"n": range(5000), "id": ids, "twin": ids, "same": ["x"] * 5000, "zero": [0.0, -0.0] * 2500}
    ).append_column("none", pa.nulls(5000, pa.string()))
    table, n = pa.Table.from_batches(whole.to_batches(700)), pc.field("n")
    for rows in (range(9, 3000), range(0, 5000, 2), range(4999, 0, -3), [0, 0, 4999]):
        found, expected = tables.take(table, pa.array(rows)), whole.take(list(rows))
        assert str(found.to_pydict()) == str(expected.to_pydict())
    for condition in (n >= 0, n < 0, (n < 5) | (n > 3000), pc.field("none") == "x"):
        assert tables.where(table, condition) == whole.filter(condition)
    assert [tables.count_distinct(table[name]) for name in ("id", "same", "none")] == [5000, 1, 1]
    assert tables.to_parquet(table) == tables.to_parquet(whole)
    assert tables.from_parquet(tables.to_parquet(table)) == whole
    assert tables.from_parquet(tables.to_parquet(table), ["twin", "n"]) == whole.select([2, 0])
