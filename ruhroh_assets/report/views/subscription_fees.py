"""The view of `subscription_fees`."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from ruhroh_assets.analysis.subscriptions.document import (
    NO_USAGE,
    Line,
    PlanComparison,
    SubscriptionEntry,
    SubscriptionFees,
)
from ruhroh_assets.core.money import exact_sum, per_unit, show_cost, show_money, show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.prices.usage import CURRENCY
from ruhroh_assets.report.view import AssetView, TextTable, words
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

WITHOUT_FEE = "Estimated costs are at list prices, and leave out the declared fee."
_VERDICTS = {
    "subscription": "is cheaper than",
    "list_price": "is dearer than",
    "neither": "costs the same as",
}
_UNOWNED: dict[Line, str] = {
    "no_target": "is for calls in no run and runs left out, which no target pays",
    "not_spread": "could not be spread",
}
_Entries = Mapping[str, SubscriptionEntry]
_day = date.fromisoformat


class PlanAnswer(NamedTuple):
    """Which is cheaper, one subscription or list prices."""

    sentence: str
    provisos: str
    is_whole: bool  # it gives the cost of an accepted outcome for all of the window's runs


def _money(entry: SubscriptionEntry, amount: str | None) -> str:
    return "unknown" if amount is None else show_money(Decimal(amount), entry["currency"])


def _sides(compared: PlanComparison, *, each: bool) -> tuple[str, str]:
    """Return the declared fee and the list price, in all or for each accepted outcome."""
    declared, listed = compared["declared"], compared["list_price"]
    fee, price = (
        side.get("per_accepted_outcome", {}) if each else side["totals"]
        for side in (declared, listed)
    )
    mark = " (provisional)" if declared["coverage"] == "unknown" else ""
    shown = f"{show_total(fee)}{mark}" if fee else "withheld"
    return shown, show_cost(price, listed["coverage"]) or "unknown"


def _verdict(entry: SubscriptionEntry) -> str:
    """Return how a subscription stands against list prices, as far as that is known."""
    if "cheaper" in entry:
        return f"{_VERDICTS[entry['cheaper']]} list prices"
    if entry.get("cheaper_at_this_pace") == "subscription":
        return "is no cheaper than list prices so far, but would be at this pace"
    if "cheaper_at_this_pace" in entry:
        return "is no cheaper than list prices so far, nor would it be at this pace"
    fee = Decimal(entry["declared"]["totals"][entry["currency"]])
    price = entry["list_price"]["totals"].get(CURRENCY)
    is_in_doubt = entry["list_price"]["coverage"] == "unknown"
    if entry["currency"] != CURRENCY and fee and price and not is_in_doubt:
        rate = show_money(per_unit(Decimal(price), fee), CURRENCY)
        return f"is cheaper than list prices if 1 {entry['currency']} is worth less than {rate}"
    return f"can't be ranked against list prices, as {entry['withheld']}"


def _plan_sentence(name: str, entry: SubscriptionEntry) -> str:
    """Return which plan is cheaper, and what each costs."""
    if not entry["declared"]["totals"] or entry.get("withheld") == NO_USAGE:
        return f"The declared fee of {name} is not compared, as {entry['withheld']}."
    each = "per_accepted_outcome" in entry["declared"]
    fee, price = _sides(entry, each=each)
    unit = "per accepted outcome" if each else "in all"
    against = f", against {price}" if entry["list_price"]["totals"] else ""
    return f"The {name} plan {_verdict(entry)}: a declared {fee} {unit}{against}."


def _provisos(name: str, entry: SubscriptionEntry, runs: int) -> Iterator[str]:
    """Yield what a reader of that sentence must know too. The window has so many `runs`."""
    if "cheaper_at_this_pace" in entry:
        periods = [period for period in entry["periods"] if period["recorded_days"]]
        paid = sum((_day(period["end"]) - _day(period["start"])).days for period in periods)
        recorded = sum(period["recorded_days"] for period in periods)
        yield f"The records of {name} span {recorded:,} of {counted(paid, 'day')} paid for."
    if 0 < entry["runs"] < runs:
        yield f"{name} covers {entry['runs']:,} of {counted(runs, 'run')}."
    if entry.get("cheaper", entry.get("cheaper_at_this_pace")) in ("list_price", "neither"):
        seats = f" by all {entry['seats']:,} seats" if entry["seats"] > 1 else ""
        yield f"This assumes that the study has all use of {name}{seats}."
    unused = []
    if entry["unused_seats"]:
        unused.append(f"{entry['unused_seats']:,} of {counted(entry['seats'], 'seat')}")
    if idle := entry["lines"].get("no_usage"):
        unused.append(f"periods that cost {_money(entry, idle)}")
    if unused:
        yield f"Unused in {name}: {listed(unused)}."
    apart = Decimal(entry["lines"].get("no_records", 0)), Decimal(entry["fee_in_no_window"])
    if any(apart):
        amount = show_money(exact_sum(apart), entry["currency"])
        yield f"Not compared: a declared {amount} of {name}, for periods without recorded usage."


def _remarks(name: str, entry: SubscriptionEntry) -> Iterator[str]:
    seats = counted(entry["seats"], "seat")
    if entry["unused_seats"] is None:
        yield f"{name}: how many of its {seats} are unused is unknown. Declare `seats_in_use`."
    elif unused := entry["unused_seats"]:
        cost = _money(entry, entry["unused_seats_fee"])
        yield f"{name}: {unused:,} of {seats} declared unused. Their part of the fee is {cost}."
    for line, amount in entry["lines"].items():
        if line in _UNOWNED:
            yield f"{name}: {_money(entry, amount)} of the fee {_UNOWNED[line]}."
    if bounds := entry["lower_bound_weights"]:
        usage = counted(bounds, "run or call", "runs or calls")
        yield f"{name}: the fee is spread by recorded usage, which is incomplete for {usage}."


def _comparison_table(entries: _Entries) -> TextTable:
    rows = [
        [name, target, f"{compared['accepted']:,} of {compared['runs']:,}"]
        + [*_sides(compared, each=False)]
        + ([*_sides(compared, each=True)] if compared["accepted"] else ["", ""])
        + [words(compared.get("cheaper", "")) or f"withheld: {compared['withheld']}"]
        for name, entry in entries.items()
        if entry.get("withheld") != NO_USAGE
        for target, compared in [("(all that it covers)", entry), *entry["targets"].items()]
    ]
    columns = ["Subscription", "Target", "Accepted", "Declared fee", "At list prices"]
    columns += ["Declared per accepted", "List per accepted", "Cheaper"]
    note = (
        "A declared fee is no bill, and a list price is an estimate, so neither is published. "
        "They are alternatives: never add them. The fee includes unused seats. An accepted outcome "
        "doesn't pay for excluded runs, undecided work or other projects."
    )
    return TextTable("Declared fee against list prices", columns, rows, note)


def _period_table(entries: _Entries) -> TextTable:
    rows = [
        [
            name,
            f"{period['start']} to {_day(period['end']) - timedelta(days=1)}",
            _money(entry, entry["fee"]),
            _money(entry, period["in_window"]) + " (provisional)" * period["provisional"],
            words(entry["spread_by"]) if period["has_usage"] else "time: no usage",
            f"{entry['seats']:,}",
            "unknown" if entry["unused_seats"] is None else f"{entry['unused_seats']:,}",
        ]
        for name, entry in entries.items()
        for period in entry["periods"]
    ]
    columns = ["Subscription", "Period", "Declared fee", "In this window", "Spread by"]
    note = "Until a period ends, further usage lowers each share."
    is_open = any(entry["provisional"] for entry in entries.values())
    return TextTable("Periods", [*columns, "Seats", "Unused"], rows, note if is_open else None)


def _invoice_table(entries: _Entries) -> TextTable:
    rows = [[n, ref["path"], ref["sha256"]] for n, e in entries.items() for ref in e["invoices"]]
    note = "An invoice is only hashed. Nothing checks the declared fee against it."
    return TextTable("Invoices", ["Subscription", "File", "SHA-256"], rows, note)


def has_fee(state: WindowState) -> bool:
    """Say whether a declared fee pays for any of the window's usage."""
    return bool((fees := state.get(SubscriptionFees)) and fees.pays_for_usage)


def plan_answers(fees: SubscriptionFees | None, state: WindowState) -> list[PlanAnswer]:
    """Return an answer for each subscription, the one with the most runs first."""
    if not (fees and fees.document):
        return []
    outcomes = state.get(TechnicalOutcomes)
    runs = len(outcomes.runs) if outcomes and outcomes.has_runs else 0
    entries = sorted(fees.document["subscriptions"].items(), key=lambda item: -item[1]["runs"])
    return [
        PlanAnswer(
            _plan_sentence(name, entry),
            " ".join(_provisos(name, entry, runs)),
            entry["runs"] == runs
            and "per_accepted_outcome" in entry["declared"]
            and not any(other["runs"] for _, other in entries[1:]),
        )
        for name, entry in entries
    ]


def view(fees: SubscriptionFees, state: WindowState) -> AssetView:
    """Return each fee beside list prices, with its periods, seats and invoices."""
    if not fees.document:
        if fees.details["supplied"]:
            return AssetView("No subscription has a period in this window.")
        return AssetView("Not supplied: the study declares no subscription.", idle=True)
    entries = fees.document["subscriptions"]
    headline, *lines = (f"{p.sentence} {p.provisos}".strip() for p in plan_answers(fees, state))
    lines += (remark for name, entry in entries.items() for remark in _remarks(name, entry))
    tables = [table(entries) for table in (_comparison_table, _period_table, _invoice_table)]
    return AssetView(headline, [table for table in tables if table.rows], lines=lines)
