"""A window's fees: whose they are, whether usage is paid twice, and which plan is cheaper."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.subscriptions.document import (
    CHECK,
    NO_USAGE,
    PARTLY_COVERED,
    PROVISIONAL,
    SHARES,
    UNSETTLED,
    FeesDocument,
    Figure,
    Line,
    Plan,
    PlanComparison,
    SubscriptionEntry,
    SubscriptionFees,
    TargetFee,
    WhichIsCheaper,
)
from ruhroh_assets.analysis.subscriptions.shares import (
    PeriodPart,
    Share,
    SharedPrices,
    period_parts,
)
from ruhroh_assets.billing.amounts import UNRESOLVED
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.subscriptions import (
    ONE_PAYER,
    Subscription,
    WindowSubscriptions,
    paid_units,
)
from ruhroh_assets.billing.usage import TracedRuns
from ruhroh_assets.core.artifact import blocking_verdicts
from ruhroh_assets.core.canonical import collated, document_bytes
from ruhroh_assets.core.contract import Coverage, roll_up_cost
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import (
    EXACT,
    exact_sum,
    money_text,
    per_unit,
    totals_by_currency,
    totals_text,
)
from ruhroh_assets.core.tables import among, to_parquet
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.prices.usage import CURRENCY
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import Gap


def _second_charges(
    name: str, parts: Sequence[PeriodPart], bills: CostReconciliation
) -> Iterator[Gap]:
    """Yield a gap for each way in which the provider charges for a subscription's usage too."""
    shares = [share for part in parts for share in part.shares]
    # Wherever in the period it is, such usage takes a share that this window's then lacks.
    if charged := sum(part.spread.charged for part in parts if part.shares):
        usage = counted(charged, "run or call", "runs or calls")
        finding = f"{name} covers {usage} with a billed or metered cost, which would be paid twice."
        yield Gap(finding, f"{ONE_PAYER} If that cost is a list price, mark it as estimated.")
    if bills.shares is None or not shares:
        return
    run, target = pc.field("run_id"), pc.field("target")
    run_ids, targets = (
        pa.array({name for name in names if name}, pa.string())
        for names in ((s.use.run_id for s in shares), (s.use.ran_as for s in shares))
    )
    owed = run.isin(run_ids) | run.is_null() & target.isin(targets)
    # A bill is not joined to covered usage, so rows for that usage are left over.
    left_over = pc.field("match_class").isin(UNRESOLVED)
    rows = bills.shares.filter((pc.field("amount") != "0") & (owed | left_over))
    for bill in sorted(rows["bill"].unique().to_pylist()):
        finding = f"The bill {bill} has charges that may be for usage that {name} covers."
        yield Gap(finding, f"Scope the bill with `only` or `target`, or remove it. {ONE_PAYER}")


def _total(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = list(amounts)
    return None if None in known else exact_sum(filter(None, known))


@dataclass(frozen=True)
class _Cost:
    """What some usage costs under one plan."""

    currency: str
    coverage: Coverage
    total: Decimal | None
    of_outcomes: Decimal | None  # the part that accepted outcomes pay for, if there are any

    def figure(self, successes: int) -> Figure:
        figure: Figure = {"coverage": self.coverage, "totals": {}}
        if self.total is not None:
            figure["totals"] = totals_text({self.currency: self.total})
        if self.of_outcomes is not None:
            each = per_unit(self.of_outcomes, successes)
            figure["per_accepted_outcome"] = totals_text({self.currency: each})
        return figure


def _cheaper(fee: Decimal, price: Decimal) -> Plan:
    return "neither" if fee == price else "subscription" if fee < price else "list_price"


def _which_is_cheaper(declared: _Cost, list_price: _Cost, pace: Decimal) -> WhichIsCheaper:
    """Return which is cheaper. `pace` is the part of the fee that is for days with records."""
    if declared.total is None:
        return {"withheld": f"the check {CHECK} failed"}
    if list_price.total is None:
        return {"withheld": "the usage has no list price"}
    if list_price.coverage == "unknown":
        return {"withheld": "the list price may be too high"}
    if declared.currency != CURRENCY:
        return {"withheld": f"list prices are in {CURRENCY}, and no exchange rate is applied"}
    fee, price = declared.total, list_price.total
    if declared.of_outcomes is not None and list_price.of_outcomes is not None:
        fee, price = declared.of_outcomes, list_price.of_outcomes
    if fee < price:  # more usage can only lower the fee's share, and raise a lower bound
        return {"cheaper": "subscription"}
    if list_price.coverage != "complete":
        return {"withheld": "the list price is only a lower bound, and is not above the fee"}
    at_pace = _cheaper(EXACT.multiply(fee, pace), price)
    if declared.coverage != "complete":
        return {"withheld": "the period has not ended", "cheaper_at_this_pace": at_pace}
    # Days before the first record and after the last may have been idle, or only not logged.
    if at_pace == "subscription":
        reason = "records span only a part of the period"
        return {"withheld": reason, "cheaper_at_this_pace": at_pace}
    return {"cheaper": _cheaper(fee, price)}


def _compare(
    shares: Sequence[Share],
    fee: Decimal | None,
    currency: str,
    cohort: Mapping[str, bool],
    pace: Decimal,
) -> PlanComparison:
    """Return some usage under its `fee`, which is None if unknown, and at list prices."""
    outcomes = [cohort[run_id] for share in shares if (run_id := share.use.run_id or "") in cohort]
    successes, fee_of_outcomes = sum(outcomes), None
    rest = _total(share.amount for share in shares if not share.for_outcomes)
    if successes and fee is not None and rest is not None:
        fee_of_outcomes = EXACT.subtract(fee, rest)
    certainty: Coverage = "unknown" if any(share.provisional for share in shares) else "complete"
    declared = _Cost(currency, "unavailable" if fee is None else certainty, fee, fee_of_outcomes)

    def price(some: Iterable[Share]) -> Decimal | None:
        costs = [share.use.cost for share in some if share.use.cost is not None]
        return exact_sum(costs) if costs or not (shares or fee is None) else None

    coverage = roll_up_cost({share.use.coverage for share in shares} or {"complete"})
    of_outcomes = price(share for share in shares if share.for_outcomes) if successes else None
    list_price = _Cost(CURRENCY, coverage, price(shares), of_outcomes)
    verdict: WhichIsCheaper = {"withheld": NO_USAGE}
    if shares or fee is None:
        verdict = _which_is_cheaper(declared, list_price, pace)
    return {
        "runs": len(outcomes),
        "accepted": successes,
        "declared": declared.figure(successes),
        "list_price": list_price.figure(successes),
        **verdict,
    }


def _by_target(shares: Sequence[Share]) -> dict[str, list[Share]]:
    groups: dict[str, list[Share]] = {}
    for share in shares:
        if share.target is not None:
            groups.setdefault(share.target, []).append(share)
    return {name: groups[name] for name in sorted(groups, key=collated)}


class _ShareRow(NamedTuple):
    """A row of `SHARES`."""

    subscription: str
    period_start: str
    currency: str
    provisional: bool
    line: Line
    amount: str
    target: str | None = None
    run_id: str | None = None


def _rows(found: Subscription, part: PeriodPart) -> Iterator[_ShareRow]:
    """Yield the rows that add up to the window's part of the fee."""
    terms, start = found.terms, str(part.of.period.first_day)
    row = partial(_ShareRow, terms.id, start, terms.currency, not part.of.has_ended)
    if part.unowned:
        if part.amount is not None:
            yield row(part.unowned, money_text(part.amount))
        return
    for share in sorted((s for s in part.shares if s.target), key=lambda s: s.use.run_id or ""):
        yield row("target", money_text(share.amount or Decimal()), share.target, share.use.run_id)
    if rest := _total(share.amount for share in part.shares if not share.target):
        yield row("no_target", money_text(rest))


def _entry(
    found: Subscription, parts: Sequence[PeriodPart], cohort: Mapping[str, bool], *, is_sound: bool
) -> SubscriptionEntry:
    terms, shares = found.terms, [share for part in parts for share in part.shares]
    # Time before and after all usage may only lack records, so it is shown and not compared.
    recorded = [part for part in parts if part.recorded_days] or parts
    total, pace = _total(part.amount for part in recorded), Decimal(1)
    if total and any(part.recorded_days < part.of.period.days for part in recorded):
        paid = ((part.amount or Decimal(), part.recorded_days, part.of.period) for part in recorded)
        used = (per_unit(EXACT.multiply(fee, days), period.days) for fee, days, period in paid)
        pace = per_unit(exact_sum(used), total)

    def compare(some: Sequence[Share], fee: Decimal | None) -> PlanComparison:
        return _compare(some, fee if is_sound else None, terms.currency, cohort, pace)

    unused = None if terms.seats_in_use is None else terms.seats - terms.seats_in_use
    wasted = None
    if unused is not None and (whole := _total(part.amount for part in parts)) is not None:
        wasted = money_text(per_unit(EXACT.multiply(whole, unused), terms.seats))
    rows = [row for part in parts for row in _rows(found, part)]
    return {
        **compare(shares, total),
        "currency": terms.currency,
        "fee": money_text(terms.period_fee),
        "spread_by": terms.spread_by,
        "lower_bound_weights": sum(part.spread.bounds for part in parts if part.shares),
        "invoices": list(found.invoices),
        "seats": terms.seats,
        "unused_seats": unused,
        "unused_seats_fee": wasted,
        "provisional": any(share.provisional for share in shares),
        "periods": [
            {
                "start": str(part.of.period.first_day),
                "end": str(part.of.period.end_day),
                "provisional": not part.of.has_ended,
                "has_usage": bool(len(part.of.usage)),
                "recorded_days": part.recorded_days,
                "in_window": None if part.amount is None else money_text(part.amount),
            }
            for part in parts
        ],
        "lines": {
            line: money_text(exact_sum(Decimal(row.amount) for row in rows if row.line == line))
            for line in sorted({row.line for row in rows})
        },
        "fee_in_no_window": money_text(found.fee_in_no_window),
        "targets": {
            name: compare(some, _total(share.amount for share in some))
            for name, some in _by_target(shares).items()
        },
    }


def _partly_covered(outcomes: TechnicalOutcomes, given: WindowSubscriptions) -> set[str]:
    """Return the targets with a run or call that no subscription pays for."""
    runs = outcomes.runs.select(["run_id", "target"])
    units = paid_units(TracedRuns(runs, outcomes.spans.filter(IS_CALL)))
    paid = [p.units for found in given.subscriptions for p in found.periods if len(p.usage)]
    unpaid = units.filter(pc.invert(among(units["unit"], pa.concat_tables(paid)["unit"])))
    return set(runs["target"].filter(among(runs["run_id"], unpaid["run_id"])).to_pylist())


def _target_fee(entries: Sequence[PlanComparison], successes: int, *, is_whole: bool) -> TargetFee:
    """Return a target's declared cost, from its part in each subscription."""
    figures = [entry["declared"] for entry in entries]
    coverages = {figure["coverage"] for figure in figures}
    if "unavailable" in coverages:
        return {"coverage": "unavailable", "totals": {}, "withheld": UNSETTLED}
    amounts = (item for figure in figures for item in figure["totals"].items())
    totals = totals_by_currency((code, Decimal(text)) for code, text in amounts)
    if "unknown" in coverages:
        return {"coverage": "unknown", "totals": totals_text(totals), "withheld": PROVISIONAL}
    if not is_whole:
        return {"coverage": "partial", "totals": totals_text(totals), "withheld": PARTLY_COVERED}
    fee: TargetFee = {"coverage": "complete", "totals": totals_text(totals)}
    if successes:
        each = {code: per_unit(total, successes) for code, total in totals.items()}
        fee["per_accepted_outcome"] = totals_text(each)
    return fee


def spread_fees(
    given: WindowSubscriptions,
    outcomes: TechnicalOutcomes,
    bills: CostReconciliation,
    prices: SharedPrices,
    window: Window,
) -> SubscriptionFees:
    """Spread each period's fee over all of its usage, and return the window's part."""
    read = "Every invoice was hashed." if given.supplied else "There is no subscription."
    faults = [*given.faults, *(prices.faults if given.subscriptions else ())]
    verdicts = blocking_verdicts(faults, {"readable": read})
    if any(verdict.blocks for verdict in verdicts):
        return SubscriptionFees(verdicts=verdicts)
    if not given.subscriptions:
        verdicts.append(Verdict.passing(CHECK, "No subscription applies to this window."))
        return SubscriptionFees(verdicts=verdicts, details={"supplied": given.supplied})

    cohort: dict[str, bool] = {}  # whether each run was accepted
    if outcomes.has_runs:
        passed = accepted(outcomes.runs).to_pylist()
        cohort = dict(zip(outcomes.runs["run_id"].to_pylist(), passed, strict=True))
    entries, rows, gaps = dict[str, SubscriptionEntry](), list[_ShareRow](), list[Gap]()
    for found in sorted(given.subscriptions, key=lambda found: collated(found.terms.id)):
        parts = [*period_parts(found, prices, window, cohort, given.other_work)]
        doubts = [*found.gaps, *_second_charges(found.terms.id, parts, bills)]
        entries[found.terms.id] = _entry(found, parts, cohort, is_sound=not doubts)
        rows += (row for part in parts for row in _rows(found, part))
        gaps += [*doubts, *(p.spread.gap for p in parts if p.spread.gap and p.shares)]
    names = sorted({name for entry in entries.values() for name in entry["targets"]}, key=collated)
    partly = _partly_covered(outcomes, given) if names else set()
    targets = {
        name: _target_fee(
            [entry["targets"][name] for entry in entries.values() if name in entry["targets"]],
            outcomes.totals[name].accepted,
            is_whole=name not in partly,
        )
        for name in names
    }
    document: FeesDocument = {
        "version": "ruhroh_assets_subscription_fees_v1",
        "basis": "declared",
        "subscriptions": entries,
        "targets": targets,
    }
    verdict = Verdict.passing(CHECK, "Every fee is accounted for, and no usage is paid twice.")
    if gaps:
        verdict = Verdict.failing(CHECK, [g.finding for g in gaps], (g.remedy for g in gaps))
    shares = pa.Table.from_pylist([row._asdict() for row in rows], SHARES)
    files = {
        SubscriptionFees.FILE: document_bytes(document),
        SubscriptionFees.SHARES: to_parquet(shares),
    }
    summary = {
        "subscriptions": entries,
        "targets": {name: {"declared": fee} for name, fee in targets.items()},
        "artifacts": {"subscription_fees": SubscriptionFees.FILE},
    }
    return SubscriptionFees(files, [*verdicts, verdict], summary)
