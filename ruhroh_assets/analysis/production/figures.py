"""The value of `production`: what an accepted change costs, and where the other money went."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal, NotRequired, TypedDict, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.cost_views import Pricer
from ruhroh_assets.analysis.full_cost import MINUTES_PER_HOUR, CostRates, ratio_interval
from ruhroh_assets.analysis.production.planes import AgentWork, PlacedWork
from ruhroh_assets.analysis.production.work import ChangeState, SpendKind
from ruhroh_assets.billing.amounts import RESOLVED
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.shares import apportion, before_credits, sum_by
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Coverage, roll_up_cost
from ruhroh_assets.core.money import EXACT, exact_sum, money_text, per_unit, totals_text
from ruhroh_assets.core.tables import storable, to_parquet, to_table, with_column
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.window import Calendar
from ruhroh_assets.prices.usage import CURRENCY, unpriced_models
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.sessions import session_ref

Amounts = dict[str, str]  # decimal text, by currency; empty where nothing has a price
_Pieces = Sequence[PlacedWork]

LINKS = pa.schema(
    [
        *((name, pa.string()) for name in ("session_id", "commit_sha", "method", "change_id")),
        ("lines", pa.int64()),
    ]
)
SPEND_KINDS: tuple[SpendKind, ...] = get_args(SpendKind)
DECIDED = SPEND_KINDS[:4]  # what an accepted change is charged with
_MOST_WEEKS, _MOST_ABANDONED = 6, 5
# How far the bill's rate for calls in no run may be from its rate for the runs. Beyond that, it
# lacks some of those calls or has others.
_RATE_TOLERANCE = Decimal("0.1")
_RESOLUTION = 10**12


class Interval(TypedDict):
    """A 95% interval, in which a session's work counts as one observation."""

    lower: Amounts
    upper: Amounts


class PerChange(TypedDict, total=False):
    """Accepted, reverted and abandoned work and talk without edits, over accepted changes."""

    per_accepted_change: Amounts
    interval: Interval
    prompts_per_accepted_change: float


class Period(PerChange):
    """A week or a month of the window, by when the work began."""

    period: str
    accepted: int
    coverage: Coverage


class TargetWork(TypedDict):
    """A target's runs, without the talk that is in no run."""

    target: str
    accepted: int
    reverted: int
    abandoned: int
    spend: Amounts
    coverage: Coverage
    prompts: int
    median_lines: NotRequired[float]  # added and removed, of its accepted changes


class Abandoned(TypedDict):
    """One session's edits that reached no change."""

    session_id: str
    target: str
    started_at: str | None
    spend: Amounts
    calls: int
    prompts: int


class ReworkSums(TypedDict):
    """The lines of accepted changes whose rework period has passed."""

    changes: int
    lines: int
    rewritten: int
    share: float
    days: int


class DeclaredSteering(TypedDict):
    """Steering at the minutes that the study declares, over accepted changes."""

    basis: Literal["declared"]
    minutes_per_accepted_change: float
    per_accepted_change: NotRequired[Amounts]  # with `costs.human_per_hour`


class Besides(TypedDict, total=False):
    """What a window's work shows besides its cost, where the evidence has it."""

    unlinked_share: float  # of this project's spend
    rework: ReworkSums
    steering: DeclaredSteering
    clone_ends_at: str  # its newest commit, where work is undecided for want of later ones


class Figures(PerChange, Besides):
    """A window's `production` in `run --json`."""

    calls: int
    tokens: int
    prompts: int
    interrupts: int
    rejections: int
    changes: dict[ChangeState, int]
    spend: dict[SpendKind, Amounts]
    basis: Literal["estimated", "billed"]
    coverage: Coverage  # of the cost per accepted change; with `partial` it is a lower bound
    spend_coverage: dict[SpendKind, Coverage]


class ProductionDocument(Figures):
    """production.json."""

    version: Literal["ruhroh_assets_production_v1"]
    has_changes: bool  # the study names a history or pull requests
    has_bill: bool
    unpriced_models: list[str]
    trend: list[Period]
    targets: list[TargetWork]
    dearest_abandoned: list[Abandoned]
    links_by_method: dict[str, int]
    pull_requests_left_out: dict[str, int]  # by reason


class ProductionDetails(TypedDict, total=False):
    supplied: bool  # the study names agent logs


class Production(Artifact):
    """A window's spend on coding agents, by what became of their work."""

    ASSET = "production"
    FILE = "production.json"
    LINKS = "restricted/change-links.parquet"

    details: ProductionDetails

    @cached_property
    def document(self) -> ProductionDocument | None:
        """The figures, or None if no agent log has a record in the window."""
        return self.json(self.FILE) if self.has(self.FILE) else None


@dataclass(frozen=True)
class _WorkCosts:
    """The cost of each piece of work that has a priced call, by its id, in one currency."""

    basis: Literal["estimated", "billed"]
    currency: str
    amounts: Mapping[str, Decimal]
    coverages: Mapping[str, Coverage]  # of each piece that has calls
    unpriced_models: Sequence[str] = ()

    def total(self, pieces: Iterable[PlacedWork]) -> Decimal:
        return exact_sum(self.amounts.get(piece.id, Decimal()) for piece in pieces)

    def coverage(self, pieces: Iterable[PlacedWork]) -> Coverage:
        found = {self.coverages[piece.id] for piece in pieces if piece.id in self.coverages}
        return roll_up_cost(found) if found else "complete"

    def spend(self, pieces: _Pieces) -> Amounts:
        """Return the pieces' total, which is empty and not zero if no call has a price."""
        if any(p.calls for p in pieces) and not any(p.id in self.amounts for p in pieces):
            return {}
        return totals_text({self.currency: self.total(pieces)})


def _estimated(work: AgentWork, price: Pricer) -> _WorkCosts:
    calls = with_column(work.spans, "run_id", pa.nulls(len(work.spans), pa.string()))
    parts = price(to_table(Run), calls).parts
    owners = {call.id: piece.id for piece in work.pieces for call in piece.calls}
    costs, words = defaultdict[str, list[Decimal]](list), defaultdict[str, set[Coverage]](set)
    columns = (parts[name].to_pylist() for name in ("span_id", "cost", "coverage"))
    for call, cost, coverage in zip(*columns, strict=True):
        words[owners[call]].add(coverage)
        if cost is not None:
            costs[owners[call]].append(Decimal(cost))
    torn = {fault.file for fault in work.damage}
    for piece in work.pieces:
        is_short = piece.run and piece.run.token_coverage != "complete"
        if is_short or session_ref(piece.session) in torn:
            words[piece.id].add("partial")
    return _WorkCosts(
        "estimated",
        CURRENCY,
        {piece: exact_sum(amounts) for piece, amounts in costs.items()},
        {piece: roll_up_cost(found) for piece, found in words.items()},
        unpriced_models(parts),
    )


def _divided(amount: Decimal, weights: Mapping[str, Decimal]) -> dict[str, Decimal]:
    """Return exact parts of an amount, in proportion to the weights."""
    if not amount:
        return dict.fromkeys(weights, Decimal())
    names, most = pa.array(list(weights)), max(weights.values())
    claims = pa.table({"group": np.zeros(len(names), np.int64), "target": names, "run_id": names})
    units = np.array([int(weight / most * _RESOLUTION) for weight in weights.values()])
    parts = apportion(pa.chunked_array([[money_text(amount)]]), claims, units)
    return {part["run_id"]: Decimal(part["amount"]) for part in parts.to_pylist()}


def _billed(work: AgentWork, bills: CostReconciliation, estimate: _WorkCosts) -> _WorkCosts | None:
    """Return the charges before credits and tax, if the bills are known to cover all the work."""
    runs = [piece for piece in work.pieces if piece.run]
    others = [piece for piece in work.pieces if piece.calls and not piece.run]
    targets = {piece.run.target for piece in runs if piece.run}
    if bills.shares is None or not runs or not targets <= bills.fully_billed:
        return None
    shares = before_credits(bills.shares).filter(pc.field("match_class").isin(RESOLVED))
    ours = pc.field("run_id").isin([piece.id for piece in runs])
    unowned = pc.field("run_id").is_null() & pc.field("target").is_null()
    pooled = pc.field("run_id").is_null() & pc.field("target").isin(sorted(targets))
    owed = sum_by(shares.filter(ours | unowned), "run_id", "currency").to_pylist()
    currencies = {line["currency"] for line in owed}
    amounts = {line["run_id"]: Decimal(line["amount"]) for line in owed}
    rest = amounts.pop(None, Decimal())
    if len(currencies) != 1 or len(shares.filter(pooled)):
        return None
    if any(piece.calls and piece.id not in amounts for piece in runs):  # a review left it out
        return None
    if others:
        if estimate.coverage(work.pieces) != "complete" or not estimate.total(runs):
            return None
        expected = estimate.total(others) * exact_sum(amounts.values()) / estimate.total(runs)
        if abs(rest - expected) > _RATE_TOLERANCE * expected:
            return None
        amounts |= _divided(rest, {piece.id: estimate.amounts[piece.id] for piece in others})
    return _WorkCosts("billed", currencies.pop(), amounts, dict.fromkeys(amounts, "complete"))


def _of_kind(pieces: _Pieces, *kinds: SpendKind) -> list[PlacedWork]:
    return [piece for piece in pieces if piece.kind in kinds]


def _events(pieces: _Pieces, kind: str) -> int:
    return sum(event.kind == kind for piece in pieces for event in piece.steering)


def _changes(pieces: _Pieces, state: ChangeState = "accepted") -> int:
    return sum(piece.change is not None for piece in _of_kind(pieces, state))


def _per_change(decided: _Pieces, costs: _WorkCosts) -> PerChange:
    if not (accepted := _changes(decided)):
        return {}
    figures = PerChange(prompts_per_accepted_change=_events(decided, "prompt") / accepted)
    if not costs.spend(decided):
        return figures
    each = per_unit(costs.total(decided), accepted)
    figures["per_accepted_change"] = totals_text({costs.currency: each})
    # The changes of one session share its context and its person, so they aren't independent.
    sessions = defaultdict[str, list[PlacedWork]](list)
    for piece in sorted(decided, key=lambda piece: piece.session):
        sessions[piece.session].append(piece)
    spent = np.array([float(costs.total(pieces)) for pieces in sessions.values()])
    kept = np.array([float(_changes(pieces)) for pieces in sessions.values()])
    if ends := ratio_interval(spent, kept):
        lower, upper = ({costs.currency: end} for end in ends)
        figures["interval"] = Interval(lower=lower, upper=upper)
    return figures


def _trend(decided: _Pieces, costs: _WorkCosts) -> list[Period]:
    """Return the figures of each week or, where those are many, of each month."""
    for calendar in (Calendar("week"), Calendar("month")):
        periods = defaultdict[str, list[PlacedWork]](list)
        for piece in decided:
            if piece.started_at:
                periods[calendar.name(piece.started_at.date())].append(piece)
        if len(periods) <= _MOST_WEEKS:
            break
    return [
        {
            "period": name,
            "accepted": _changes(pieces),
            "coverage": costs.coverage(pieces),
            **_per_change(pieces, costs),
        }
        for name, pieces in sorted(periods.items())
    ]


def _targets(pieces: _Pieces, costs: _WorkCosts) -> Iterator[TargetWork]:
    targets = defaultdict[str, list[PlacedWork]](list)
    for piece in pieces:
        if piece.run:
            targets[piece.run.target].append(piece)
    for name, runs in sorted(targets.items(), key=lambda item: (-len(item[1]), item[0])):
        target = TargetWork(
            target=name,
            accepted=_changes(runs),
            reverted=_changes(runs, "reverted"),
            abandoned=len(_of_kind(runs, "abandoned")),
            spend=costs.spend(runs),
            coverage=costs.coverage(runs),
            prompts=_events(runs, "prompt"),
        )
        changes = [piece.change for piece in _of_kind(runs, "accepted") if piece.change]
        if sizes := [c.added + (c.removed or 0) for c in changes if c.added is not None]:
            target["median_lines"] = float(statistics.median(sizes))
        yield target


def _dearest_abandoned(pieces: _Pieces, costs: _WorkCosts) -> list[Abandoned]:
    ordered = sorted(_of_kind(pieces, "abandoned"), key=lambda p: (-costs.total([p]), p.id))
    return [
        Abandoned(
            session_id=piece.session,
            target=piece.run.target,
            started_at=format_instant(piece.started_at) if piece.started_at else None,
            spend=costs.spend([piece]),
            calls=len(piece.calls),
            prompts=_events([piece], "prompt"),
        )
        for piece in ordered[:_MOST_ABANDONED]
        if piece.run
    ]


def _rework(pieces: _Pieces) -> ReworkSums | None:
    if not (found := [p.change.rework for p in pieces if p.change and p.change.rework]):
        return None
    lines, rewritten = sum(each.lines for each in found), sum(each.rewritten for each in found)
    return ReworkSums(
        changes=len(found),
        lines=lines,
        rewritten=rewritten,
        share=rewritten / lines,
        days=max(each.days for each in found),
    )


def _steering(work: AgentWork, currency: str, rates: CostRates) -> DeclaredSteering | None:
    decided = _of_kind(work.pieces, *DECIDED)
    if not (work.minutes and (accepted := _changes(decided))):
        return None
    minutes = exact_sum(work.minutes[event.kind] for piece in decided for event in piece.steering)
    each = float(per_unit(minutes, accepted))
    steering = DeclaredSteering(basis="declared", minutes_per_accepted_change=each)
    if rates.human_per_hour is not None:
        cost = per_unit(EXACT.multiply(minutes, rates.human_per_hour), MINUTES_PER_HOUR * accepted)
        steering["per_accepted_change"] = totals_text({rates.currency or currency: cost})
    return steering


def _besides(work: AgentWork, costs: _WorkCosts, rates: CostRates) -> Besides:
    figures = Besides()
    ours = _of_kind(work.pieces, *DECIDED, "undecided")
    if total := costs.total(ours):
        unlinked = costs.total(piece for piece in ours if not piece.is_linked)
        figures["unlinked_share"] = float(unlinked / total)
    if rework := _rework(work.pieces):
        figures["rework"] = rework
    if steering := _steering(work, costs.currency, rates):
        figures["steering"] = steering
    if end := next((piece.clone_ends_at for piece in work.pieces if piece.clone_ends_at), None):
        figures["clone_ends_at"] = format_instant(end)
    return figures


def _figures(work: AgentWork, costs: _WorkCosts, rates: CostRates) -> Figures:
    pieces, decided = work.pieces, _of_kind(work.pieces, *DECIDED)
    return {
        "calls": sum(not call.summed for piece in pieces for call in piece.calls),
        "tokens": sum(call.usage.total_tokens or 0 for piece in pieces for call in piece.calls),
        "prompts": _events(pieces, "prompt"),
        "interrupts": _events(pieces, "interrupt"),
        "rejections": _events(pieces, "rejection"),
        "changes": {state: _changes(pieces, state) for state in get_args(ChangeState)},
        "spend": {kind: costs.spend(_of_kind(pieces, kind)) for kind in SPEND_KINDS},
        "basis": costs.basis,
        "coverage": costs.coverage(decided),
        "spend_coverage": {kind: costs.coverage(_of_kind(pieces, kind)) for kind in SPEND_KINDS},
        **_per_change(decided, costs),
        **_besides(work, costs, rates),
    }


def compute_production(
    work: AgentWork, bills: CostReconciliation, price: Pricer, rates: CostRates
) -> Production:
    """Return a window's spend on coding agents by what became of their work."""
    details = ProductionDetails(supplied=work.supplied)
    if not work.pieces:
        return Production(details=details)
    # All costs are in one view, so that no sum mixes a bill with an estimate.
    estimate = _estimated(work, price)
    costs = _billed(work, bills, estimate) or estimate
    figures = _figures(work, costs, rates)
    document: ProductionDocument = {
        "version": "ruhroh_assets_production_v1",
        **figures,
        "has_changes": work.has_changes,
        "has_bill": bills.has_bill,
        "unpriced_models": list(costs.unpriced_models),
        "trend": _trend(_of_kind(work.pieces, *DECIDED), costs),
        "targets": [*_targets(work.pieces, costs)],
        "dearest_abandoned": _dearest_abandoned(work.pieces, costs),
        "links_by_method": dict(sorted(Counter(link.method for link in work.links).items())),
        "pull_requests_left_out": dict(work.left_out),
    }
    links = pa.Table.from_pylist([*map(asdict, work.links)], LINKS)
    files = {
        Production.FILE: document_bytes(document),
        Production.LINKS: to_parquet(storable(links)),
    }
    summary = {"production": figures, "artifacts": {"production": Production.FILE}}
    return Production(files, summary=summary, details=details)
