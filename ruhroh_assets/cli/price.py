"""`price`: what the usage in a file or folder costs.

Reading agent logs takes less time than importing all the readers and views, so those load late.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.contract import Coverage, Json, problems
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.limits import MIB
from ruhroh_assets.core.money import (
    CostBasis,
    show_cost,
    show_total,
    totals_by_currency,
    totals_text,
)
from ruhroh_assets.core.tables import to_table, values_of, where
from ruhroh_assets.core.words import counted
from ruhroh_assets.io.workers import spread
from ruhroh_assets.prices.amounts import NO_MODEL, NO_TOKENS
from ruhroh_assets.prices.price_list import RateBook
from ruhroh_assets.prices.usage import PriceExplanation, price_usage, total_of, unpriced_models
from ruhroh_assets.readers.agent_logs.reader import (
    AgentLogReader,
    AgentLogSettings,
    ClaudeCodeReader,
    CodexReader,
)
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.sources.listing import list_files, size_of
from ruhroh_assets.sources.passed_over import passed_over, unread_fault
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.session_records import Records, settled
from ruhroh_assets.technical.sessions import SOURCE_ID, Record, call_spans

if TYPE_CHECKING:
    from ruhroh_assets.sources.intake import IntakeCounts

_READERS = ClaudeCodeReader(), CodexReader()
_WORTH_A_PROCESS = 400 * MIB  # of logs, whose usage takes as long to read as it does to start


class FoundUsage(NamedTuple):
    runs: pa.Table
    spans: pa.Table
    faults: list[Fault]  # they make it incomplete
    sources: "dict[str, IntakeCounts]"


class _PriceResult(TypedDict):
    """What `price --json` prints."""

    version: str
    basis: CostBasis
    calls: int
    runs: int
    tokens: int | None
    coverage: Coverage
    totals: dict[str, str]
    unpriced_models: list[str]
    prices: PriceExplanation
    sources: "dict[str, IntakeCounts]"
    faults: list[str]


def with_settings(source: Json, given: Sequence[str]) -> Json:
    """Return the source with each `key=value` set, or `key.name=value` within a mapping."""
    for setting in given:
        keys, _, value = setting.partition("=")
        key, _, name = keys.partition(".")
        earlier = source[key] if isinstance(source.get(key), dict) else {}
        source[key] = earlier | {name: value} if name else value
    return source


def settings_error(error: ValidationError) -> InputError:
    """Return the error for settings that `--set` made invalid."""
    remedy = "Write KEY=VALUE, with a setting that this format has in study.yaml."
    wrong = (re.sub(r"^\w+\[\d+\]\.?", "", problem) for problem in problems(error))
    return InputError(*(Fault("--set", None, problem, remedy) for problem in wrong))


def _reader_of(file: SourceFile) -> AgentLogReader | None:
    return next((reader for reader in _READERS if reader.recognise(file) is not None), None)


def _only_agent_logs(files: Sequence[SourceFile]) -> bool:
    """Return whether there are agent logs, and no file that could be another source."""
    others = (file for file in files if not any(reader.keeps(file) for reader in _READERS))
    return all(map(_reader_of, others)) and any(map(_reader_of, files))


def logged_usage(files: Sequence[SourceFile], given: Sequence[str]) -> FoundUsage:
    """Return each call of the agent logs among these files once. `given` holds each `--set`."""
    source = with_settings({"path": ".", "format": ""}, given)
    try:
        settings = AgentLogSettings.model_validate(source)
    except ValidationError as error:
        raise settings_error(error) from None
    logs = [(reader, file) for file in files if (reader := _reader_of(file))]
    jobs = [functools.partial(reader.records, file, None) for reader, file in logs]
    records, size = Records(), sum(size_of(file) for _, file in logs)
    with contextlib.closing(spread(jobs, size // _WORTH_A_PROCESS, list[Record])) as results:
        for (_, file), result in zip(logs, results, strict=True):
            try:
                for record in result():
                    records.add(record)
            except InputError as error:
                raise InputError(replace(error.faults[0], file=str(file.path))) from None
    found = settled(records)
    calls = list(map(settings.complete, found.calls)) if any(settings.facts) else found.calls
    counts: IntakeCounts = {
        "format": ", ".join(sorted({reader.name for reader, _ in logs})),
        "files": len(logs),
        "record": "call",
        "read": len(calls),
        "counted": len(calls),
        "deduplicated": {},
        "left_out": {},
    }
    units, readers = [Unit(file) for _, file in logs], dict.fromkeys(r for r, _ in logs)
    unread = {str(f.path): reader for reader in readers for f in passed_over(reader, files, units)}
    faults = [*found.faults, *itertools.starmap(unread_fault, sorted(unread.items()))]
    return FoundUsage(to_table(Run), call_spans(calls), faults, {SOURCE_ID: counts})


def _usage(path: Path, given: Sequence[str]) -> FoundUsage:
    files = list_files(path.resolve(), "new") if path.exists() else []
    if _only_agent_logs(files):
        return logged_usage(files, given)
    from ruhroh_assets.cli.price_study import discovered_usage

    return discovered_usage(path, given)


def _stated(runs: pa.Table, spans: pa.Table) -> str | None:
    """Return the file's own total, which may rest on counts or rates that it doesn't show."""
    rows = runs if len(runs) else where(spans, IS_CALL)
    costs = rows.select(["currency", "cost"]).drop_null()
    amounts = map(Decimal, values_of(costs["cost"]))
    totals = totals_by_currency(zip(values_of(costs["currency"]), amounts, strict=True))
    return show_total(totals, whole=len(costs) == len(rows))


def _book(path: Path | None) -> RateBook:
    if path is None:
        return RateBook()
    from ruhroh_assets.sources.prices import read_table

    try:
        return RateBook(read_table(SourceFile(path, "prices", path.name)))
    except InputError as error:
        raise InputError(*(replace(fault, file=str(path)) for fault in error.faults)) from None


def _show(result: _PriceResult, stated: str | None) -> None:
    from ruhroh_assets.analysis.comparisons.comparisons_v1 import Prices
    from ruhroh_assets.cli.show import show_table
    from ruhroh_assets.report.views.rates import price_notes, rates_table

    prices = result["prices"]
    cost = show_cost(result["totals"], result["coverage"]) or "unknown"
    counts = [
        counted(n, noun) for n, noun in ((result["runs"], "run"), (result["calls"], "call")) if n
    ]
    say(f"Estimated cost: {cost}, for {' and '.join(counts) or 'no calls'}.", "bold")
    say(f"Coverage: {result['coverage']}.")
    if stated:
        say(f"The source's own figures, which aren't used here, add up to {stated}.")
    for source in result["sources"].values():
        fates = {"Counted once": source["deduplicated"], "Left out": source["left_out"]}
        for fate, reasons in fates.items():
            for reason, count in reasons.items():
                say(f"{fate}: {count:,} ({reason}).")
    for reason in (NO_TOKENS, NO_MODEL):
        if count := sum(gap["count"] for gap in prices["unpriced"] if gap["reason"] == reason):
            say(f"Not priced: {count:,} with {reason}.", "yellow")
            if reason == NO_MODEL and SOURCE_ID in result["sources"]:
                say("Name it with --set model=NAME.", "yellow")
    explained = Prices.model_validate(prices)
    for note in (*price_notes(explained, "with --prices"), *result["faults"][:LISTED_FAULTS]):
        say(note, "yellow")
    if prices["rates"]:
        show_table(rates_table(explained))


def price_file(path: Path, prices: Path | None, given: Sequence[str], as_json: bool) -> None:
    """Print the estimated cost of the runs or calls at `path`. `given` holds each `--set`."""
    book, (runs, spans, faults, sources) = _book(prices), _usage(path, given)
    priced = price_usage(runs, spans, book)
    totals, coverage = total_of(priced.runs, priced.unattached)
    if faults and coverage == "complete":
        coverage = "partial"
    result: _PriceResult = {
        "version": "ruhroh_assets_price_v1",
        "basis": "estimated",
        "calls": len(where(spans, IS_CALL & ~pc.field("summed"))),
        "runs": len(runs),
        "tokens": pc.sum(priced.parts["total_tokens"]).as_py(),
        "coverage": coverage,
        "totals": totals_text(totals),
        "unpriced_models": unpriced_models(priced.parts),
        "prices": priced.explain(priced.parts),
        "sources": sources,
        "faults": list(map(str, faults)),
    }
    if as_json:
        print_json(result)
    else:
        _show(result, _stated(runs, spans))
