from datetime import UTC, datetime

import pytest

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.bills.base import BillSettings
from ruhroh_assets.readers.bills.table import BillTableReader
from ruhroh_assets_tests.support import FIXTURES


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "bill.csv").write_text(text, encoding="utf-8")
        unit = Unit(SourceFile(tmp_path / "bill.csv", "bills", "bill.csv"))
        settings = BillSettings(path="bill.csv", format="table", **options)
        *faults, batch = BillTableReader().read(unit, settings)
        return batch.table.to_pylist(), faults

    return read


def test_usual_headers_need_no_mapping_and_identical_rows_stay(read):
    line = "2026-07-01 09:30,Usage,call-7,team-key,0.10\n"
    rows, faults = read("Timestamp,Charge Type,Request ID,Key,Cost (USD)\n" + line * 2)
    assert not faults
    assert [(row["amount"], row["currency"], row["kind"]) for row in rows] == [
        ("0.1", "USD", "charge")
    ] * 2
    assert (rows[0]["request_id_hash"], rows[0]["ended_at"]) == (sha256("call-7"), None)
    assert "call-7" not in str(rows)
    assert "team-key" not in str(rows)


def test_long_amounts_keep_every_digit_and_their_sign(read):
    amount = f"-{'9' * 40}.{'0' * 40}1"
    rows, _ = read(f"amount,kind\n{amount},refund\n2,credit\n", currency="eur", target="a")
    assert [(row["amount"], row["kind"]) for row in rows] == [(amount, "refund"), ("2", "credit")]
    assert {(row["currency"], row["target"]) for row in rows} == {("EUR", "a")}


def test_a_date_covers_its_day_in_the_bill_s_zone(read):
    (row,), _ = read("date,amount_usd\n2026-10-25,1\n", timezone="Europe/Berlin")
    assert row["started_at"] == datetime(2026, 10, 24, 22, tzinfo=UTC)
    assert row["ended_at"] == datetime(2026, 10, 25, 23, tzinfo=UTC)  # a day of 25 hours


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("2026-07-02,,charge,ten,USD", "amount"),
        ("2026-07-02,,charge,,USD", "amount"),
        ("2026-07-02,,charge,1,dollars", "currency"),
        ("2026-07-02,,charge,1,", "amount"),
        ("2026-02-30,,charge,1,USD", "date"),
        (",,,1,USD", "date"),
        ("2026-07-02,2026-07-01,charge,1,USD", "end"),
        ("2026-07-02,,gift,1,USD", "kind"),
    ],
)
def test_a_bad_cell_names_its_row(read, line, column):
    rows, faults = read(f"date,end,kind,amount,currency\n2026-07-01,,tax,1,USD\n{line}\n")
    assert [fault.place for fault in faults] == [f"row 3, column {column}"]
    assert len(rows) == 1


def test_a_total_line_is_not_a_charge(read):
    rows, faults = read("run,cost_usd\nr1,1\nSubtotal,1\nr2,2\nTotal,3\n")
    assert (len(rows), [fault.problem for fault in faults]) == (2, ["is a total of other rows"])


def test_one_word_cannot_have_two_kinds(read):
    with pytest.raises(ValueError, match="two kinds"):
        read("amount\n1\n", kinds={"charge": ["Fee"], "tax": ["fee"]})


def test_init_tells_a_bill_from_results():
    def recognised(path):
        return BillTableReader().recognise(SourceFile(FIXTURES / path, "any", path))

    assert recognised("bills/synthetic-bill.csv") == {}
    assert recognised("tables/runs.csv") is None
