"""A window's bills by target, as a CSV for finance. In each currency its lines sum to the bills."""

import csv
import io
import re
from collections.abc import Iterator

import pyarrow as pa

from ruhroh_assets.billing.statement import Amounts, CurrencyTotal, Statement, amounts_by
from ruhroh_assets.billing.vocabulary import KINDS, OTHER_TRAFFIC, RESOLVED, UNRESOLVED, RowClass
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.window import Window

VERSION = "ruhroh_assets_billed_by_target_v1"
_UNOWNED: tuple[RowClass, ...] = (*UNRESOLVED, OTHER_TRAFFIC)
_COLUMNS = (
    *("window", "start", "end", "line", "target", "currency", "billed"),
    *("runs", "billed_runs", "accepted", "billed_per_accepted_outcome", "withheld"),
    *RESOLVED,
    *KINDS,
    "version",
)
# Where a spreadsheet may start a cell: it splits at semicolons and tabs in some languages.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def _as_text(name: str) -> str:
    return _FORMULA.sub(r"\1'", name)


def _amounts(currency: str, own: CurrencyTotal) -> Json:
    by_class: Json = {name: own.by_match_class[name] for name in RESOLVED}
    by_kind: Json = {kind: own.by_kind[kind] for kind in KINDS}
    return {"currency": currency, "billed": own.total} | by_class | by_kind


def _lines(statement: Statement, shares: pa.Table) -> Iterator[Json]:
    for name, own in statement.targets.items():
        line = {"line": "target", "target": _as_text(name), "withheld": statement.withheld(name)}
        line_counts = {"runs": own.runs, "billed_runs": own.billed_runs, "accepted": own.accepted}
        if not own.currencies:
            yield line | line_counts
        for currency, total in own.currencies.items():
            each = {"billed_per_accepted_outcome": (own.per_accepted_outcome or {}).get(currency)}
            yield line | line_counts | _amounts(currency, total) | each
    for currency, total in statement.no_target.currencies.items():
        yield {"line": "no_target"} | _amounts(currency, total)
    by_class = amounts_by(shares.append_column("line", shares["match_class"]), "line")
    for row_class in _UNOWNED:
        for currency, total in Amounts.model_validate(by_class[row_class,]).currencies.items():
            yield {"line": row_class} | _amounts(currency, total)


def finance_csv(statement: Statement, shares: pa.Table, window: Window) -> bytes:
    bounds = {"start": window.start, "end": window.end}
    same = {name: format_instant(moment) for name, moment in bounds.items() if moment}
    same |= {"window": window.id, "version": VERSION}
    text = io.StringIO()
    table = csv.DictWriter(text, _COLUMNS)
    table.writeheader()
    table.writerows(same | line for line in _lines(statement, shares))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel garbles accents
