"""Where a bill and the runs' records disagree by too much to rely on the bill.

docs/bills.md states the rules. A finding is public, so it never gives an estimated amount.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import USAGE_KINDS
from ruhroh_assets.billing.attribution import Attribution
from ruhroh_assets.billing.reports import unproven_last_days
from ruhroh_assets.billing.rows import IN_SCOPE, IS_CHARGE, IS_OWNED, NONZERO, Bill
from ruhroh_assets.billing.shares import ALWAYS, DAY, day_numbers, day_text, sum_by
from ruhroh_assets.billing.usage import (
    TOKEN_TYPES,
    WHOLE_COST,
    Parts,
    Usage,
    parts_of,
    row_times,
    times_of,
)
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import PUBLISHABLE_BASES, show_total, totals_by_currency
from ruhroh_assets.core.tables import Numbers, among, doubles, flags_of, sums
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.prices.usage import CURRENCY, PricedUsage
from ruhroh_assets.technical.totals import Gap

# The factor by which charges may differ from the records, either way.
_METERED_TOLERANCE, _ESTIMATED_TOLERANCE = 1.25, 1.5
# No rate is applied between these. The tolerance grows by a factor that has bounded their rates.
_NEAR_THE_DOLLAR = {"USD": 1.5, "EUR": 1.5, "GBP": 1.5, "CHF": 1.5}
_NEAR_THE_DOLLAR |= dict.fromkeys(("CAD", "AUD", "NZD", "SGD"), 2.0)
_UNRECORDED = 2  # times the dearest run: one without a figure often ran until it timed out
_UNUSED = 10  # the most that an unused commitment explains, as a multiple of the use
_NEGLIGIBLE = 0.01  # a difference in any currency, beyond the rounding of rows
_NEGLIGIBLE_DAY = 0.05  # what a day's rows may all round away
_MINUTE = 60_000_000  # microseconds
_SHARE_TOLERANCE = 0.05  # of a target's charges
_CACHE_SAVING = 0.9  # of the price of input

BY_REVIEW = (
    "If the bill is right as it is, `review --accept reconciled` releases the billed figures."
)
_FOR_AMOUNTS = (
    "Check that the export is whole, in main units and not cents, and scoped with `only`. If your "
    "rates are lower, set `discount` on the bill in study.yaml. The section Bill against records "
    f"has the difference by day. {BY_REVIEW}"
)
_FOR_DAYS = f"Export the bill again, for the whole window and after it has ended. {BY_REVIEW}"
_REASONS = {
    "no_cache_counts": "its share of the bill goes by tokens, and runs that share those rows "
    "don't say how many were cached",
    "not_recorded": "it shares charges for something that no run recorded, such as cache writes "
    "or a fee",
    "not_as_metered": "its share of the bill goes by tokens, which split it otherwise than the "
    "runs' metered cost does",
}
MAYBE_ITS_CALLS = "it shares rows with calls in no run, which may be its runs' own"


@dataclass(frozen=True)
class _Expected:
    """What each of `Usage.runs` should have been charged, as a range.

    The bounds are doubles, since they are only compared with a tolerance and never stored.
    """

    least: Numbers  # 0 where nothing is known
    most: Numbers  # NaN where the run has no complete figure
    currency: Numbers  # empty where it has no figure at all
    metered: Numbers  # whether the provider stated its whole cost


@dataclass(frozen=True)
class _Evidence:
    """The bills and the runs, summed as far as the comparison needs."""

    bills: Sequence[Bill]
    expected: _Expected
    first_day: Numbers  # of each run, in UTC days since 1970; NaN without a date
    last_day: Numbers
    has_rows: Numbers  # whether whole rows are joined to the run itself
    periods: pa.Table  # of the other rows: see `_periods`
    rounding: Mapping[str, float]  # by bill: the most that rounding moves a row

    def covered(self, runs: Numbers, periods: pa.Table) -> Numbers:
        """Return whether any of the periods has the day on which each run started or ended."""
        days, places = np.unique([self.first_day[runs], self.last_day[runs]], return_inverse=True)
        first, last = (np.asarray(periods[name]) for name in ("first_day", "last_day"))
        inside = ((first <= days[:, None]) & (days[:, None] <= last)).any(axis=1) | np.isnan(days)
        return np.asarray(inside[places.reshape(2, -1)].any(axis=0))


def compare_with_records(
    bills: Sequence[Bill], found: Attribution, usage: Usage, priced: PricedUsage
) -> tuple[list[Gap], dict[str, str]]:
    """Return where the bills disagree with the runs, and why any target's share is in doubt."""
    expected = _expected_costs(usage, priced, found.joins)
    gaps = _disagreements(bills, found, usage, expected)
    dollars = np.where(expected.currency == CURRENCY, expected.least, 0)
    are_whole = (expected.currency == CURRENCY) & ~np.isnan(expected.most)
    short = [] if gaps else unproven_last_days(bills, found, usage, dollars, are_whole)
    gaps += [Gap(gap.finding, f"{gap.remedy} {BY_REVIEW}") for gap in short]
    return gaps, _unseparated_targets(found, usage, expected)


def _cacheable(usage: Usage, parts: Parts) -> Numbers:
    """Return the fraction of each run's priced usage that is input without cache counts."""
    weights = parts.weights[:, [TOKEN_TYPES.index("input"), WHOLE_COST]].astype(float)
    weights[~parts.lacks_cache, 0] = 0
    inputs, whole = sums(weights, np.asarray(parts.table["owner"]), len(usage.owners))[:-1].T
    return np.asarray(inputs / np.maximum(whole, 1))


def _expected_costs(usage: Usage, priced: PricedUsage, joins: pa.Table) -> _Expected:
    """Return each run's metered cost, or else the range of its estimate and its priced usage.

    Where the bills show cache reads, input without cache counts may have been cached.
    """
    runs = usage.runs
    stated, listed = doubles(runs["cost"]), doubles(priced.runs["cost"])
    stated_whole = flags_of(pc.equal(runs["cost_coverage"], "complete")) & ~np.isnan(stated)
    stated_whole &= np.asarray(runs["other_costs"].is_null())
    metered = stated_whole & np.asarray(pc.is_in(runs["cost_basis"], pa.array(PUBLISHABLE_BASES)))
    fallback = np.where(np.isnan(listed), "", CURRENCY)
    currency = np.where(np.isnan(stated), fallback, np.asarray(runs["currency"].fill_null("")))
    listed = np.where(metered | (currency != CURRENCY), np.nan, listed)
    listed_whole, cheapest = np.asarray(priced.runs["all_priced"]), listed
    cache_reads = IN_SCOPE & NONZERO & (pc.field("token_type") == "cache_read")
    if len(joins.select(["token_type", "amount", "other_traffic"]).filter(cache_reads)):
        cheapest = listed * (1 - _CACHE_SAVING * _cacheable(usage, parts_of(usage, priced)))
    firm = np.where(stated_whole, stated, np.nan)
    least = np.fmin(firm, np.where(listed_whole, cheapest, np.nan))
    least = np.where(np.isnan(least), np.fmin(stated, cheapest), least)
    most = np.fmax(firm, np.where(listed_whole, listed, np.nan))
    return _Expected(np.nan_to_num(least), most, currency.astype(str), metered)


def _periods(joins: pa.Table) -> pa.Table:
    """Return the sums of the rows that are no one run's, by bill, target and UTC days.

    `metering` tells charges for the usage from fees, commitments and rows of 0.
    """
    owned = pc.field("kind").isin(USAGE_KINDS) & IS_OWNED
    rows = joins.filter(owned & pc.field("owner_run_id").is_null())
    opens, closes = row_times(rows, _MINUTE).values()
    itemised = among(rows["bill"], rows["bill"].filter(rows["model"].is_valid()))
    charge = pc.and_(pc.equal(rows["kind"], "charge"), pc.not_equal(rows["amount"], "0"))
    keys = {
        "bill": rows["bill"],
        "target": rows["owner_target"],
        "first_day": np.asarray(opens.fill_null(-ALWAYS)) // DAY,
        "last_day": np.asarray(closes.fill_null(ALWAYS)) // DAY,
        "metering": pc.and_not(charge, pc.and_(itemised, rows["model"].is_null())),
        "currency": rows["currency"],
    }
    return sum_by(pa.table(keys | {"amount": rows["amount"]}), *keys)


def _evidence(
    bills: Sequence[Bill], found: Attribution, usage: Usage, expected: _Expected
) -> _Evidence:
    first, last = map(day_numbers, times_of(usage.runs).values())
    charged = found.joins.filter(pc.field("kind").isin(USAGE_KINDS))
    has_rows = np.asarray(among(usage.runs["run_id"], charged["owner_run_id"]))
    units = {bill.id: bill.rows["resolution"].drop_null().unique().to_pylist() for bill in bills}
    rounding = {name: max(map(float, found), default=0) / 2 for name, found in units.items()}
    return _Evidence(bills, expected, first, last, has_rows, _periods(found.joins), rounding)


def _slack(evidence: _Evidence, lines: pa.Table) -> float:
    counts = zip(lines["bill"].to_pylist(), lines["rows"].to_pylist(), strict=True)
    return _NEGLIGIBLE + sum(evidence.rounding[bill] * rows for bill, rows in counts)


def _currencies(expected: _Expected, runs: Numbers) -> set[str]:
    return set(np.unique(expected.currency[runs]).tolist()) - {""}


def _comparable(
    expected: _Expected, runs: Numbers, lines: pa.Table
) -> Iterator[tuple[Numbers, pa.Table, float]]:
    """Yield the runs and lines that can be compared, with the factor that currencies may add."""
    recorded = _currencies(expected, runs)
    billed = set(lines["currency"].to_pylist())
    if billed and billed != recorded:
        if recorded and billed | recorded <= _NEAR_THE_DOLLAR.keys():
            yield runs, lines, max(_NEAR_THE_DOLLAR[code] for code in billed | recorded)
        return
    for code in sorted(recorded):
        alike = runs[np.isin(expected.currency[runs], [code, ""])]
        yield alike, lines.filter(pc.field("currency") == code), 1


def _far_apart(
    evidence: _Evidence, runs: Numbers, spare: Numbers, lines: pa.Table, leeway: float
) -> str | None:
    """Return how the charges differ from the runs' records, if by more than the tolerance.

    `spare` are runs outside the cohort, which the charges may include.
    """
    expected, payers = evidence.expected, set(lines["bill"].to_pylist())
    metered = bool(expected.metered[runs].all())
    tolerance = leeway * (_METERED_TOLERANCE if metered else _ESTIMATED_TOLERANCE)
    least, known = expected.least[runs].sum(), expected.most[np.concatenate([runs, spare])]
    unknown = np.inf if np.isnan(known).all() else np.nanmax(known) * _UNRECORDED
    most = np.where(np.isnan(known), unknown, known).sum()
    # An unused commitment explains a higher bill, and a used one lower charges.
    charged = doubles(lines["amount"]).sum()
    by_use = doubles(lines.filter(IS_CHARGE)["amount"]).sum()
    by_use = max(by_use, charged / _UNUSED)
    slack = _slack(evidence, lines)
    rates = {1.0, *(float(1 - bill.discount) for bill in evidence.bills if bill.id in payers)}
    if any(
        least * rate / tolerance <= charged + slack and by_use - slack <= most * rate * tolerance
        for rate in rates
    ):
        return None
    if metered and leeway == 1 and least > 0:
        size = f"{charged / least:.0%} of" if charged < least else f"{charged / least:,.1f} times"
        return f"{size} the runs' metered cost"
    basis = "metered" if metered else "estimated"
    return f"far {'below' if charged < least else 'above'} the runs' {basis} cost"


def _cut_short(evidence: _Evidence, bill: Bill, runs: Numbers) -> Iterator[Gap]:
    """Yield a gap if the bill's last day has under half of what `runs` recorded on it."""
    periods = evidence.periods.filter((pc.field("bill") == bill.id) & pc.field("metering"))
    if not len(periods):
        return
    day, least = pc.max(periods["last_day"]).as_py(), evidence.expected.least
    late = runs[(evidence.first_day[runs] == day) & (evidence.last_day[runs] == day)]
    lines = periods.filter(pc.field("last_day") == day)
    for alike, rows, leeway in _comparable(evidence.expected, late, lines):
        due = least[alike].sum() * float(1 - bill.discount) / (2 * leeway)
        material = least[alike].sum() > least[runs].sum() / 100
        if material and doubles(rows["amount"]).sum() + _slack(evidence, rows) < due:
            finding = f"its last day, {day_text(day)}, has under half of what that day's runs cost"
            yield Gap(f"The bill {bill.id} is incomplete: {finding}.", _FOR_DAYS)


def _skipped_days(evidence: _Evidence, name: str, runs: Numbers, periods: pa.Table) -> list[Gap]:
    """Return a gap if the target's runs cost something on days for which nothing is charged."""
    metering, runs = periods.filter(pc.field("metering")), runs[~evidence.has_rows[runs]]
    if not len(metering) or not len(runs):
        return []
    missed = runs[~evidence.covered(runs, metering)]
    days, places = np.unique(evidence.first_day[missed], return_inverse=True)
    days = days[np.bincount(places, evidence.expected.least[missed], len(days)) > _NEGLIGIBLE_DAY]
    finding = f"{name}: the bill is incomplete. It has no charge for {counted(len(days), 'day')}"
    finding += f" on which runs were paid for: {listed(map(day_text, days))}."
    return [Gap(finding, _FOR_DAYS)] if len(days) else []


def _linked(on_bill: Numbers) -> list[list[int]]:
    """Return the bills in groups, of which no two share a run. `on_bill` is runs by bills."""
    groups: list[set[int]] = []
    for flags in np.unique(on_bill, axis=0):
        bills = set(np.flatnonzero(flags).tolist())
        merged = bills.union(*(group for group in groups if group & bills))
        groups = [group for group in groups if not group & bills] + [merged]
    return sorted(sorted(group) for group in groups if group)


def _amount_gaps(
    evidence: _Evidence, name: str, runs: Numbers, spare: Numbers, on_bill: Numbers, owed: pa.Table
) -> Iterator[Gap]:
    """Yield a gap for each bill, or bills that share runs, far from the target's records."""
    for group in _linked(on_bill):
        ids = [evidence.bills[place].id for place in group]
        lines = owed.filter(pc.field("bill").isin(ids))
        paid_for = runs[on_bill[:, group].any(axis=1)]
        comparable = [*_comparable(evidence.expected, paid_for, lines)]
        if not comparable and (recorded := _currencies(evidence.expected, paid_for)):
            billed = listed(sorted(set(lines["currency"].to_pylist())))
            finding = f"{name} was charged in {billed} and its runs' costs are in "
            finding += f"{listed(sorted(recorded))}, so the size of the bill can't be checked."
            yield Gap(finding, BY_REVIEW)
        for alike, rows, leeway in comparable:
            if how := _far_apart(evidence, alike, spare, rows, leeway):
                amounts = ((line["currency"], Decimal(line["amount"])) for line in rows.to_pylist())
                total = show_total(totals_by_currency(amounts)) or "nothing"
                where = f" on {listed(ids)}" if len(evidence.bills) > 1 else ""
                finding = f"{name} was charged {total}{where}, which is {how}."
                yield Gap(f"{finding} Nothing explains that.", _FOR_AMOUNTS)


def _short_of_upstream(evidence: _Evidence, found: Attribution, name: str) -> list[Gap]:
    """Return a gap if the providers' bills have far less than a gateway says that they charged."""
    routed = pc.field("upstream_amount").is_valid() & (pc.field("owner_target") == name)
    fees = found.joins.filter(routed)
    if not len(fees):
        return []
    elsewhere = (pc.field("target") == name) & ~pc.field("bill").isin(fees["bill"].unique())
    lines = sum_by(found.charges.filter(elsewhere), "bill", "currency")
    codes, payers = (set(lines[column].to_pylist()) for column in ("currency", "bill"))
    discount = max((bill.discount for bill in evidence.bills if bill.id in payers), default=0)
    if not codes <= _NEAR_THE_DOLLAR.keys():
        return []
    leeway = max((_NEAR_THE_DOLLAR[code] for code in codes - {"USD"}), default=1)
    tolerance = _ESTIMATED_TOLERANCE * leeway
    due = doubles(fees["upstream_amount"]).sum() * float(1 - discount) / tolerance
    if doubles(lines["amount"]).sum() + _slack(evidence, lines) >= due:
        return []
    finding = "its providers' bills are far below the gateway's figure for calls on your own key"
    return [Gap(f"{name}: {finding}.", _FOR_AMOUNTS)]


def _disagreements(
    bills: Sequence[Bill], found: Attribution, usage: Usage, expected: _Expected
) -> list[Gap]:
    """Return what keeps the bills from being taken as whole, for the fully billed targets."""
    evidence, cohort = _evidence(bills, found, usage, expected), len(usage.cohort)
    shares = found.target_charges
    totals = sum_by(shares, "target", "bill", "currency", "kind")
    ids, by_run = pa.array(bill.id for bill in bills), shares.filter(pc.field("run_id").is_valid())
    on_bill = np.zeros((len(usage.runs), len(bills)), bool)
    places = np.asarray(pc.index_in(by_run["bill"], ids))
    on_bill[np.asarray(usage.owner_of(by_run["run_id"])), places] = True
    pooled = shares.filter(pc.field("run_id").is_null())
    gaps, judged = list[Gap](), np.zeros(len(usage.runs), bool)
    for name in sorted(set(totals["target"].to_pylist()) - found.unbilled_targets, key=collated):
        ran = np.flatnonzero(pc.equal(usage.runs["target"], name))
        runs, named = ran[ran < cohort], pc.field("target") == name
        periods = evidence.periods.filter(named | pc.field("target").is_null())
        as_a_whole = pooled.filter(named)["bill"].unique().to_pylist()
        for bill in as_a_whole:
            covered = evidence.covered(runs, periods.filter(pc.field("bill") == bill))
            on_bill[runs if not covered.any() else runs[covered], ids.index(bill).as_py()] = True
        spare = ran[ran >= cohort] if as_a_whole else ran[:0]
        gaps += _skipped_days(evidence, name, runs, periods)
        gaps += _amount_gaps(evidence, name, runs, spare, on_bill[runs], totals.filter(named))
        gaps += _short_of_upstream(evidence, found, name)
        judged[runs] = True
    if not gaps:
        alone = judged & ~evidence.has_rows & (on_bill.sum(axis=1) == 1)
        for place, source in enumerate(bills):
            gaps += _cut_short(evidence, source, np.flatnonzero(alone & on_bill[:, place]))
    return gaps


def _charged_over_metered(
    charges: dict[str, dict[str, float]], usage: Usage, expected: _Expected
) -> dict[str, tuple[tuple[str, str], float]]:
    """Return the two currencies and the ratio, for each target whose every run is metered."""
    ratios = {}
    for name, totals in charges.items():
        runs = np.flatnonzero(pc.equal(usage.cohort["target"], name))
        metered, codes = expected.least[runs].sum(), np.unique(expected.currency[runs])
        if expected.metered[runs].all() and metered > 0 and len(totals) == len(codes) == 1:
            ((code, charged),) = totals.items()
            ratios[name] = (code, str(codes[0])), charged / metered
    return ratios


def _of_loose_calls(found: Attribution) -> dict[str, float]:
    """Return what calls in no run took of the shared rows, by currency."""
    nobody = pc.field("target").is_null() & pc.field("run_id").is_null()
    shares = found.charges.filter(nobody & (pc.field("match_class") == "allocated"))
    return {x["currency"]: float(x["amount"]) for x in sum_by(shares, "currency").to_pylist()}


def _unseparated_targets(found: Attribution, usage: Usage, expected: _Expected) -> dict[str, str]:
    """Return the reason for each fully billed target whose share can't be relied on.

    Metered cost decides where all who share the rows have it. Otherwise a target's share fails
    if the rows that it shares blindly exceed the tolerance, as all or none of them may be its own.
    """
    lines = sum_by(found.target_charges, "target", "currency")
    charges: dict[str, dict[str, float]] = defaultdict(dict)
    for line, amount in zip(lines.to_pylist(), doubles(lines["amount"]), strict=True):
        charges[line["target"]][line["currency"]] = amount
    unbilled, ratios = found.unbilled_targets, _charged_over_metered(charges, usage, expected)
    blind: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    sharers: dict[str, set[str | None]] = defaultdict(set)
    causes: dict[str, set[str]] = defaultdict(set)
    for split in found.splits:
        for payer in filter(None, split.payers):
            sharers[payer] |= split.payers
            if split.doubt:
                blind[payer][split.currency] += abs(float(split.amount))
                causes[payer].add(split.doubt)
    loose, runs = _of_loose_calls(found), usage.cohort
    runs = runs.filter(pc.not_equal(runs["model_calls"], 0).fill_null(True))
    untraced = runs["target"].filter(pc.invert(among(runs["run_id"], usage.calls["run_id"])))
    doubled = {name for name in untraced.unique().to_pylist() if None in sharers.get(name, ())}
    reasons = {}
    for name in sorted(sharers.keys() - unbilled):
        metered = [ratios[other] for other in sharers[name] - unbilled if other in ratios]
        if len(metered) == len(sharers[name]) and len({codes for codes, _ in metered}) == 1:
            values = [ratio for _, ratio in metered]
            if max(values) > min(values) * (1 + _SHARE_TOLERANCE):
                reasons[name] = _REASONS["not_as_metered"]
        elif name in doubled and any(
            loose.get(code, 0) > _SHARE_TOLERANCE * amount for code, amount in charges[name].items()
        ):
            reasons[name] = MAYBE_ITS_CALLS
        elif any(
            x > _SHARE_TOLERANCE * charges[name].get(code, 0) for code, x in blind[name].items()
        ):
            reasons[name] = _REASONS[min(causes[name])]
    return reasons
