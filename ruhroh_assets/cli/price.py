"""`price`: what the usage in one file costs."""

import contextlib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.prices.table import parse_table
from ruhroh_assets.prices.tally import tally
from ruhroh_assets.readers.base import Batch, Item, LeftOut, SourceFile
from ruhroh_assets.readers.registry import readers_of
from ruhroh_assets.study.discovery import known_formats
from ruhroh_assets.technical.calls import IS_CALL, attach
from ruhroh_assets.technical.runs import Run, Span


def price_file(path: Path, prices: Path | None, as_json: bool) -> None:
    table = None
    if prices:
        table = parse_table(SourceFile(prices, "prices", prices.name).json(), str(prices))
    items = list(_read(path))
    faults = [str(item) for item in items if isinstance(item, Fault)]
    left_out = sum(i.count for i in items if isinstance(i, LeftOut) and not i.duplicate)
    result = tally(_usage(items), table, whole=not faults)
    if as_json:
        print_json(result | {"left_out": left_out, "faults": faults})
        return
    amounts = [show_money(Decimal(total), currency) for currency, total in result["totals"].items()]
    bound = "at least " if amounts and result["coverage"] != "complete" else ""
    say(f"Estimated cost: {bound}{', '.join(amounts) or 'unknown'}", "bold")
    say(f"Calls: {result['calls']:,}. Runs: {result['runs']:,}. Records left out: {left_out:,}.")
    say(f"Coverage: {result['coverage']}. Prices: {result['prices']}.")
    if models := ", ".join(result["unpriced_models"]):
        say(f"A rate or a token count is missing for: {models}. Give rates with --prices.")
    for fault in faults:
        say(fault, "yellow")


def _read(path: Path) -> Iterable[Item]:
    file = SourceFile(path, "input", path.name)
    file.content  # noqa: B018 - a file that can't be opened is not an unknown format
    for reader in (*readers_of("calls").values(), *readers_of("runs").values()):
        options = None
        with contextlib.suppress(InputError):
            options = reader.recognise(file)
        if options is not None:
            entry = {"path": str(path), "format": reader.name, "id": "input", **options}
            settings = reader.settings.model_validate(entry)
            return (
                i for unit in reader.units([file], settings) for i in reader.read(unit, settings)
            )
    remedy = f"The known formats are {known_formats()}."
    raise InputError(Fault(str(path), None, "holds no calls or runs in a known format", remedy))


def _usage(items: list[Item]) -> list[Run | Span]:
    """The file's calls, each once, or else its runs."""

    def rows(kind: type[Run | Span]) -> pa.Table:
        single = to_table(kind, [item for item in items if isinstance(item, kind)])
        batches = [i.table for i in items if isinstance(i, Batch) and i.kind is kind]
        return pa.concat_tables([single, *batches])

    runs = rows(Run)
    calls = attach(rows(Span), runs).spans.filter(IS_CALL)
    if len(calls):
        return [Span(**row) for row in calls.to_pylist()]
    return [Run(**row) for row in runs.to_pylist()]
