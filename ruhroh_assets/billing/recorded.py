"""What the runs and calls say that they cost: their own figure, or else their priced usage."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.usage import call_keys, canonical_names, times_of
from ruhroh_assets.core.money import EXACT, money_text, per_unit
from ruhroh_assets.core.tables import (
    Column,
    Numbers,
    among,
    counts_of,
    days_of,
    flags_of,
    sums,
    with_column,
)
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage
from ruhroh_assets.technical.calls import IS_CALL

OWN, PRICES = "own", "prices"  # where a record's figure comes from
_MOST_DAYS = 31  # a longer run more likely has a wrong time
_TICK = timedelta(microseconds=1)


def _chosen_figures(
    records: pa.Table, stated_is_whole: Column, priced: pa.Table
) -> dict[str, Column]:
    """Choose each record's figure. A complete one wins, and between equals the stated one does."""
    priced_is_whole = priced["all_priced"].fill_null(False)
    stated = pc.and_(
        records["cost"].is_valid(), pc.or_(stated_is_whole, pc.invert(priced_is_whole))
    )
    known = priced["cost"].is_valid()
    in_dollars = pc.equal(records["currency"], CURRENCY).fill_null(False)
    amount = pc.if_else(stated, records["cost"], priced["cost"])
    return {
        "currency": pc.if_else(stated, records["currency"], pc.if_else(known, CURRENCY, None)),
        "amount": amount,
        "repriced": pc.if_else(pc.and_(in_dollars, priced_is_whole), priced["cost"], amount),
        "source": pc.if_else(stated, OWN, pc.if_else(known, PRICES, None)),
        "complete": pc.if_else(stated, stated_is_whole, pc.and_(known, priced_is_whole)),
    }


def _entries(
    records: pa.Table, requests: Column, last: Column, figures: dict[str, Column]
) -> pa.Table:
    names = canonical_names(records["model"], records["provider"])
    facts = {
        "run_id": records["run_id"],
        "target": records["target"],
        "request_id_hash": requests,
        "started_at": records["started_at"],
        "last_at": last.cast(records["started_at"].type),
        "day": days_of(records["started_at"]),
        "count": pa.repeat(1, len(records)),
    }
    return pa.table(facts | {name: names[name] for name in names.column_names} | figures)


def _of_calls(calls: pa.Table, of_run: pa.Table, priced: PricedUsage) -> pa.Table:
    """Return an entry for each call. Its run, in `of_run`, supplies what it doesn't say."""
    calls = calls.append_column("target", of_run["target"])
    for name in ("model", "started_at"):
        calls = with_column(calls, name, pc.coalesce(calls[name], of_run[name]))
    host = pc.if_else(pc.equal(calls["model"], of_run["model"]), of_run["provider"], None)
    calls = with_column(calls, "provider", pc.coalesce(calls["provider"], host))
    part = pc.index_in(call_keys(calls), call_keys(priced.parts).combine_chunks())
    costs = priced.wholes.take(part)
    figures = _chosen_figures(calls, calls["cost"].is_valid(), costs)
    return _entries(calls, calls["request_id_hash"], calls["started_at"], figures)


def _with_other_currencies(entries: pa.Table, other_costs: Column) -> pa.Table:
    """Return the entries, with one more for each further currency that a run was paid in."""
    several = pc.and_(other_costs.is_valid(), pc.equal(entries["source"], OWN))
    # Its priced usage is for all of them together, so it stands for none.
    repriced = pc.if_else(several.fill_null(False), entries["amount"], entries["repriced"])
    entries = with_column(entries, "repriced", repriced)
    rest = zip(*(side.filter(several).to_pylist() for side in (entries, other_costs)), strict=True)
    more = [
        entry | {"currency": currency, "amount": amount, "repriced": amount}
        for entry, others in rest
        for currency, amount in json.loads(others).items()
    ]
    return pa.concat_tables([entries, pa.Table.from_pylist(more, entries.schema)])


def recorded_costs(runs: pa.Table, spans: pa.Table, priced: PricedUsage) -> pa.Table:
    """Return each run once, whole or call by call, and each call that has no run.

    An `amount` without `complete` is a lower bound. Where there is none, `currency` and `source`
    are null too. `repriced` is the priced usage, or else `amount`. Models and providers have the
    names that the join compares.
    """
    calls = spans.filter(IS_CALL)
    # A call that failed before it used anything is not charged for.
    calls = calls.filter(
        (pc.field("status") != "error")
        | pc.field("total_tokens").is_valid()
        | pc.field("cost").is_valid()
    )
    owner = pc.index_in(calls["run_id"], runs["run_id"].combine_chunks(), skip_nulls=True)
    of_run = runs.select(["target", "model", "provider", "started_at"]).take(owner)
    single = _of_calls(calls, of_run, priced)
    figures = _chosen_figures(runs, pc.equal(runs["cost_coverage"], "complete"), priced.runs)
    whole = _entries(runs, pa.nulls(len(runs), pa.string()), times_of(runs)["latest"], figures)

    owners = np.asarray(owner.fill_null(len(runs)))  # the spare place is for calls in no run

    def by_run(values: Column) -> Numbers:
        return sums(counts_of(values), owners, len(runs) + 1)[:-1]

    cells = whole.select(["day", "model"]).take(owner)
    same = pc.and_(*(pc.equal(single[name], cells[name]) for name in cells.column_names))
    count, has_figure = by_run(owner.is_valid()), by_run(single["amount"].is_valid()) > 0
    short = by_run(calls["total_tokens"]) < counts_of(runs["total_tokens"])
    short |= count < counts_of(runs["model_calls"])
    all_there = (by_run(single["complete"]) == count) & ~short
    # Calls replace a run's own figure only where they lose nothing and place it better.
    finer = (by_run(pc.equal(single["source"], OWN)) == count) | (by_run(same) < count)
    complete = np.asarray(whole["complete"])
    stated = complete & flags_of(pc.equal(whole["source"], OWN))
    by_calls = has_figure & np.where(stated, all_there & finer, all_there | ~complete)

    # Calls are only a part of a run that counted more, or whose log is torn.
    torn = np.asarray(pc.equal(runs["token_coverage"], "partial")) & ~stated
    intact = np.append(~(short | torn), True)[owners]
    single = with_column(single, "complete", pc.and_(single["complete"], intact))
    others = runs["other_costs"].filter(~by_calls)
    whole = _with_other_currencies(whole.filter(~by_calls), others)
    return pa.concat_tables([single.filter(np.append(by_calls, True)[owners]), whole])


def _pieces(
    start: datetime, last: datetime, amount: str, repriced: str
) -> Iterator[dict[str, object]]:
    """Yield each day's part of the amounts. As differences of running totals, they sum exactly."""
    end = last + _TICK

    def spent(whole: str, moment: datetime) -> Decimal:
        scaled = EXACT.multiply(Decimal(whole), (moment - start) // _TICK)
        return Decimal(whole) if moment == end else per_unit(scaled, (end - start) // _TICK)

    opens = start
    while opens < end:
        closes = min(end, datetime.combine(opens.date(), time(), UTC) + timedelta(days=1))
        amounts = {
            name: money_text(EXACT.subtract(spent(whole, closes), spent(whole, opens)))
            for name, whole in (("amount", amount), ("repriced", repriced))
        }
        yield {"started_at": opens, "day": opens.date(), "count": int(opens == start), **amounts}
        opens = closes


def split_at_midnight(records: pa.Table, joins: pa.Table) -> pa.Table:
    """Divide each run that crosses midnight among its days, by the time that it ran there.

    A run that has rows of its own stays whole, since they are moved to its day.
    """
    days = pc.days_between(records["day"], days_of(records["last_at"]))
    crosses = pc.and_(pc.greater(days, 0), pc.less_equal(days, _MOST_DAYS)).fill_null(False)
    whole = pc.and_not(records["complete"], among(records["run_id"], joins["owner_run_id"]))
    split = pc.and_(crosses, whole)
    pieces = [
        run | piece
        for run in records.filter(split).to_pylist()
        for piece in _pieces(run["started_at"], run["last_at"], run["amount"], run["repriced"])
    ]
    kept = records.filter(pc.invert(split))
    return pa.concat_tables([kept, pa.Table.from_pylist(pieces, records.schema)])
