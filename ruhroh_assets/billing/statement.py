"""The stored reconciliation, and the same by target as a CSV for finance."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Final, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import (
    KINDS,
    OTHER_TRAFFIC,
    RESOLVED,
    ROW_CLASSES,
    UNRESOLVED,
    CanonicalAmount,
    Kind,
    RowClass,
)
from ruhroh_assets.billing.attribution import Attribution
from ruhroh_assets.billing.focus_evidence import FocusEntry
from ruhroh_assets.billing.rows import IS_OWNED, Bill
from ruhroh_assets.billing.shares import sum_by
from ruhroh_assets.billing.usage import Usage
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Coverage,
    Currency,
    Json,
    Opt,
    Ref,
    RelativePath,
    Sha256,
    Text,
)
from ruhroh_assets.core.money import exact_sum, money_text, per_unit, totals_text
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.window import Window
from ruhroh_assets.technical.runs import accepted

_VERSION: Final = "ruhroh_assets_cost_reconciliation_v1"
_FINANCE_VERSION = "ruhroh_assets_billed_by_target_v1"
_UNOWNED: tuple[RowClass, ...] = (*UNRESOLVED, OTHER_TRAFFIC)
_SUMMED = ("currency", "kind", "match_class")
_COLUMNS = (
    *("window", "start", "end", "line", "target", "currency", "billed"),
    *("runs", "billed_runs", "accepted", "billed_per_accepted_outcome", "withheld"),
    *RESOLVED,
    *KINDS,
    "version",
)
# Where a spreadsheet may start a cell: it splits at semicolons and tabs in some languages.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_Cells = dict[str, str | int | None]  # of a line of the CSV, by column


class RowsRef(Contract):
    """The rows of a file that belong to one window."""

    path: RelativePath
    rows: Count
    rows_sha256: Sha256


class _Stated(Contract):
    """A part of the statement. It is built by its fields' names, with None for what is absent."""

    def wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class CurrencyTotal(Contract):
    total: CanonicalAmount
    by_kind: Mapping[Kind, CanonicalAmount]
    by_match_class: Mapping[RowClass, CanonicalAmount]


class Amounts(_Stated):
    """Sums of rows. As the first base of a contract, they follow the fields of its other base."""

    rows: Count
    rows_by_match_class: Mapping[RowClass, Count]
    currencies: Mapping[Currency, CurrencyTotal]

    @property
    def totals(self) -> dict[str, Decimal]:
        return {currency: Decimal(entry.total) for currency, entry in self.currencies.items()}

    def of_class(self, name: RowClass) -> dict[str, str]:
        """Return the total of one class of rows, in the currencies where it is not zero."""
        amounts = {code: entry.by_match_class[name] for code, entry in self.currencies.items()}
        return {code: amount for code, amount in amounts.items() if amount != "0"}


class _BillSource(Contract):
    id: Text
    format: Text
    files: list[Ref | RowsRef]


class BillEntry(Amounts, _BillSource):
    """What one source's rows come to."""


class Charges(Contract):
    """What a target's usage was charged, before credits and tax."""

    totals: Mapping[Currency, CanonicalAmount]
    per_accepted_outcome: Opt[Mapping[Currency, CanonicalAmount]] = None


class _TargetFigures(Contract):
    runs: Count
    billed_runs: Count
    accepted: Count
    coverage: Coverage
    per_accepted_outcome: Opt[Mapping[Currency, CanonicalAmount]] = None
    unseparated: Opt[Text] = None  # why its share of the rows can't be relied on
    before_credits: Opt[Charges] = None  # only where that differs from what was paid


class TargetEntry(Amounts, _TargetFigures):
    """What one target owes. A shared row is among the `rows` of each target with a part of it."""

    @property
    def charges(self) -> Charges:
        """Return the figures that comparisons and decisions use."""
        return self.before_credits or Charges.model_construct(
            totals=totals_text(self.totals), per_accepted_outcome=self.per_accepted_outcome
        )


class _Readiness(Contract):
    version: Literal["ruhroh_assets_cost_reconciliation_v1"]
    ready: bool
    blockers: list[Text]


class Statement(Amounts, _Readiness):
    """A window's reconciliation. It is public, so it has sums and counts and refers to the rest."""

    bills: list[BillEntry]
    targets: Mapping[str, TargetEntry]
    no_target: Amounts  # of calls in no run, and of runs that the cohort leaves out
    benchmark_claim_ref: Opt[Ref] = None  # absent without runs
    joins_ref: Ref
    shares_ref: Ref
    focus: Opt[FocusEntry] = None

    def withheld(self, target: str) -> str | None:
        """Return why a target has no cost per accepted outcome, or None if it has one."""
        entry = self.targets[target]
        if entry.per_accepted_outcome:
            return None
        if not self.ready:
            return "not reconciled"
        if entry.coverage != "complete":
            return f"{entry.runs - entry.billed_runs:,} unbilled"
        if entry.unseparated:
            return "share not established"
        if not entry.accepted:
            return "none accepted"
        return "credits exceed charges" if entry.charges.totals else "no charge for usage"


class References(NamedTuple):
    """What a statement refers to."""

    claim: Ref | None
    joins: Ref
    shares: Ref
    focus: FocusEntry | None


def _amounts(shares: pa.Table, condition: pc.Expression | None = None) -> Amounts:
    """Return the sums of the shares that meet the condition."""
    shares = shares if condition is None else shares.filter(condition)
    lines = sum_by(shares, *_SUMMED).to_pylist()

    def total(currency: str, **alike: str) -> str:
        wanted = (alike | {"currency": currency}).items()
        return money_text(exact_sum(Decimal(x["amount"]) for x in lines if wanted <= x.items()))

    return Amounts.model_construct(
        rows=sum(line["rows"] for line in lines),
        rows_by_match_class={
            name: sum(line["rows"] for line in lines if line["match_class"] == name)
            for name in ROW_CLASSES
        },
        currencies={
            code: CurrencyTotal.model_construct(
                total=total(code),
                by_kind={kind: total(code, kind=kind) for kind in KINDS},
                by_match_class={name: total(code, match_class=name) for name in ROW_CLASSES},
            )
            for code in dict.fromkeys(line["currency"] for line in lines)
        },
    )


def _per_outcome(totals: Mapping[str, Decimal], successes: int) -> dict[str, str] | None:
    if not (successes and totals) or any(total < 0 for total in totals.values()):
        return None
    return {code: money_text(per_unit(total, successes)) for code, total in totals.items()}


def _targets(
    found: Attribution, usage: Usage, ready: bool, unseparated: Mapping[str, str]
) -> Iterator[tuple[str, TargetEntry]]:
    parts = [(usage.cohort, found.billed)]
    if usage.subscribed:
        parts.append((usage.subscribed, pa.repeat(False, len(usage.subscribed))))
    flags = pa.concat_tables(
        pa.table({"target": runs["target"], "billed": billed, "accepted": accepted(runs)})
        for runs, billed in parts
    )
    sums = [("billed", "count"), ("billed", "sum"), ("accepted", "sum")]
    lines = flags.group_by("target").aggregate(sums).to_pylist()
    shares, charges = (sum_by(table, "target", *_SUMMED) for table in (found.shares, found.charges))
    for line in sorted(lines, key=lambda line: collated(line["target"])):
        name, successes = line["target"], line["accepted_sum"]
        owed, charged = (_amounts(table, pc.field("target") == name) for table in (shares, charges))
        complete, doubt = line["billed_sum"] == line["billed_count"], unseparated.get(name)
        divisor = successes if ready and complete and charged.totals and not doubt else 0
        uncredited = Charges.model_construct(
            totals=totals_text(charged.totals),
            per_accepted_outcome=_per_outcome(charged.totals, divisor),
        )
        entry = TargetEntry.model_construct(
            runs=line["billed_count"],
            billed_runs=line["billed_sum"],
            accepted=successes,
            coverage="complete" if complete else "partial" if owed.rows else "unavailable",
            per_accepted_outcome=_per_outcome(owed.totals, divisor),
            unseparated=doubt,
            before_credits=uncredited if charged.totals != owed.totals else None,
            **dict(owed),
        )
        yield name, entry


def _bill_entry(bill: Bill, amounts: Amounts) -> BillEntry:
    files = [(RowsRef if "rows" in file else Ref).model_validate(file) for file in bill.files]
    return BillEntry.model_construct(id=bill.id, format=bill.format, files=files, **dict(amounts))


def build_statement(
    bills: Sequence[Bill],
    found: Attribution,
    usage: Usage,
    unseparated: Mapping[str, str],
    refs: References,
    blockers: Sequence[str],
) -> Statement:
    """Return the window's statement, which is ready if nothing blocks it."""
    whole = sum_by(found.joins, "bill", *_SUMMED)
    return Statement.model_construct(
        version=_VERSION,
        ready=not blockers,
        blockers=list(blockers),
        bills=[_bill_entry(bill, _amounts(whole, pc.field("bill") == bill.id)) for bill in bills],
        targets=dict(_targets(found, usage, not blockers, unseparated)),
        no_target=_amounts(found.shares, IS_OWNED & pc.field("target").is_null()),
        benchmark_claim_ref=refs.claim,
        joins_ref=refs.joins,
        shares_ref=refs.shares,
        focus=refs.focus,
        **dict(_amounts(whole)),
    )


def _finance_amounts(amounts: Amounts) -> Iterator[_Cells]:
    for currency, total in amounts.currencies.items():
        yield {
            "currency": currency,
            "billed": total.total,
            **{name: total.by_match_class[name] for name in RESOLVED},
            **{kind: total.by_kind[kind] for kind in KINDS},
        }


def _finance_lines(statement: Statement, shares: pa.Table) -> Iterator[_Cells]:
    for name, entry in statement.targets.items():
        line: _Cells = {"line": "target", "target": _FORMULA.sub(r"\1'", name)}
        line |= {"runs": entry.runs, "billed_runs": entry.billed_runs, "accepted": entry.accepted}
        line["withheld"] = statement.withheld(name)
        if not entry.currencies:
            yield line
        for currency, cells in zip(entry.currencies, _finance_amounts(entry), strict=True):
            each = (entry.per_accepted_outcome or {}).get(currency)
            yield line | cells | {"billed_per_accepted_outcome": each}
    unowned = {name: _amounts(shares, pc.field("match_class") == name) for name in _UNOWNED}
    for name, amounts in (("no_target", statement.no_target), *unowned.items()):
        yield from (cells | {"line": name} for cells in _finance_amounts(amounts))


def finance_csv(statement: Statement, shares: pa.Table, window: Window) -> bytes:
    """Return the bills by target, as a CSV whose lines sum to the bills in each currency."""
    bounds = {"start": window.start, "end": window.end}
    same = {name: format_instant(moment) for name, moment in bounds.items() if moment}
    same |= {"window": window.id, "version": _FINANCE_VERSION}
    text = io.StringIO()
    table = csv.DictWriter(text, _COLUMNS)
    table.writeheader()
    table.writerows(same | line for line in _finance_lines(statement, shares))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents
