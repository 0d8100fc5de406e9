"""The value of `bill_gap`. It holds estimates, so it is in neither the packet nor the bundle."""

from datetime import date
from functools import cached_property
from typing import Literal, NotRequired, TypedDict

import pyarrow.compute as pc

from ruhroh_assets.analysis.cost_views import CostEvidence, run_costs
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.gap import Cell, Gap, GapAmounts, added, by_currency, explain
from ruhroh_assets.billing.recorded import recorded_costs, split_at_midnight
from ruhroh_assets.billing.usage import OtherRuns, UsagePrices, usage_of
from ruhroh_assets.core.artifact import Artifact, FileRef, PathsSummary
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import EXACT, totals_text
from ruhroh_assets.core.window import Window
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.totals import totals_by_target

Absence = Literal["no_bill", "no_records", "no_prices", "all_other_traffic"]


class Place(TypedDict, total=False):
    """The days and the model of a line, where it has them."""

    firstDay: str
    lastDay: str
    model: str


class GapLine(Place, GapAmounts):
    currency: str


class PartlyCompared(GapAmounts):
    """A total of which some lines lack a figure."""

    compared: GapAmounts  # the sum of the others


class TargetCost(TypedDict):
    coverage: Coverage
    totals: dict[str, str]


class TargetGap(TypedDict):
    billed: TargetCost
    estimated: TargetCost
    difference: NotRequired[dict[str, str]]  # where both are complete, in the same currencies


class GapDocument(TypedDict):
    version: str
    reconciliationRef: FileRef
    totals: dict[str, GapAmounts | PartlyCompared]
    targets: dict[str, TargetGap]
    lines: list[GapLine]


class GapDetails(TypedDict, total=False):
    absent: Absence  # why nothing was compared


class BillGap(Artifact):
    """Why a window's bills differ from what its runs and calls recorded."""

    ASSET = "bill_gap"
    FILE = "bill-gap.json"

    summary: PathsSummary
    details: GapDetails

    @cached_property
    def document(self) -> GapDocument | None:
        """The stored gap, or None where nothing was compared."""
        return self.json(self.FILE) if self.has(self.FILE) else None

    @cached_property
    def lines(self) -> dict[Cell, Gap]:
        """The gap of each period, model and currency, in order."""
        stored = self.document["lines"] if self.document else []
        return {_cell(line): Gap.from_wire(line) for line in stored}


def explain_bill(
    bills: CostReconciliation,
    outcomes: TechnicalOutcomes,
    other_runs: OtherRuns,
    prices: UsagePrices,
    window: Window,
) -> BillGap:
    """Set the bill rows in scope against the records, and split the difference by cause."""
    if bills.joins is None:
        return _absent("no_bill")
    usage = usage_of(outcomes, other_runs)
    if not len(usage.runs) and not len(usage.calls):
        return _absent("no_records")
    if prices.faults:
        return _absent("no_prices")
    joins = bills.joins.filter(~pc.field("other_traffic"))
    priced = prices.price(usage.runs, usage.spans)
    records = split_at_midnight(recorded_costs(usage.runs, usage.spans, priced), joins)
    if window.start:  # of a run that began earlier, only the later part counts
        began = pc.field("started_at")
        records = records.filter(began.is_null() | (began >= window.start))
    if not (lines := explain(joins, records)):
        return _absent("all_other_traffic")
    document: GapDocument = {
        "version": "ruhroh_assets_bill_gap_v1",
        "reconciliationRef": bills.ref(bills.FILE),
        "totals": {code: _total([*gaps.values()]) for code, gaps in by_currency(lines).items()},
        "targets": _targets(bills, outcomes, prices),
        "lines": [_line(cell, gap) for cell, gap in lines.items()],
    }
    summary: PathsSummary = {"artifacts": {"bill_gap": BillGap.FILE}}
    return BillGap({BillGap.FILE: document_bytes(document)}, summary=summary)


def _absent(reason: Absence) -> BillGap:
    return BillGap(details={"absent": reason})


def _line(cell: Cell, gap: Gap) -> GapLine:
    place: Place = {}
    if cell.period:
        place["firstDay"], place["lastDay"] = map(str, cell.period)
    if cell.model is not None:
        place["model"] = cell.model
    return {**place, "currency": cell.currency, **gap.wire()}


def _cell(line: GapLine) -> Cell:
    period = None
    if "firstDay" in line:
        period = date.fromisoformat(line["firstDay"]), date.fromisoformat(line["lastDay"])
    return Cell(period, line.get("model"), line["currency"])


def _total(gaps: list[Gap]) -> GapAmounts | PartlyCompared:
    complete = [gap for gap in gaps if not gap.lacking]
    if 0 < len(complete) < len(gaps):
        return PartlyCompared(**added(gaps).wire(), compared=added(complete).wire())
    return added(gaps).wire()


def _targets(
    bills: CostReconciliation, outcomes: TechnicalOutcomes, prices: UsagePrices
) -> dict[str, TargetGap]:
    """Return what each target paid, beside its estimated cost."""
    evidence = CostEvidence(outcomes.runs, prices.price(outcomes.runs, outcomes.spans))
    targets: dict[str, TargetGap] = {}
    for name, estimate in totals_by_target(run_costs("estimated", evidence)).items():
        paid = bills.billed_view[name].after_credits or bills.billed_view[name]
        whole = name in bills.fully_billed
        coverage = "partial" if paid.totals and not whole else paid.coverage
        targets[name] = {
            "billed": {"coverage": coverage, "totals": totals_text(paid.totals)},
            "estimated": {"coverage": estimate.cost_coverage, "totals": totals_text(estimate.cost)},
        }
        comparable = estimate.cost_coverage == "complete" and set(paid.totals) == set(estimate.cost)
        if whole and comparable:
            difference = {c: EXACT.subtract(paid.totals[c], x) for c, x in estimate.cost.items()}
            targets[name]["difference"] = totals_text(difference)
    return targets
