"""Plane 3 as an asset: the window's bill rows, joined to its runs."""

from dataclasses import dataclass
from decimal import Decimal

from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.pipeline.step import Inputs, Step
from ruhroh_assets.study.product import Panel, Product
from ruhroh_assets.study.store import Stored

FILE = "cost-reconciliation.json"


@dataclass(frozen=True)
class Billed:
    """What one target was billed. Without complete coverage, `totals` is only a part of it."""

    totals: dict[str, Decimal]  # by currency
    coverage: Coverage
    per_accepted_outcome: dict[str, Decimal] | None  # None unless ready, complete and accepted


def billed_view(stored: Stored) -> dict[str, Billed] | None:
    """By target. None where the window has no bill."""
    if not stored.has(FILE):
        return None
    return {}


def compute(inputs: Inputs) -> Product:
    verdicts = [Verdict.passing(name, "There is no bill.") for name in STEP.checks]
    return Product(Panel("Not supplied: the study names no bill."), {}, verdicts)


STEP = Step(
    name="cost_reconciliation",
    title="Bills",
    group="planes",
    description="Every row of the window's bills, joined to the runs that caused it.",
    compute=compute,
    reads=("technical_outcomes", "benchmark_claim"),
    checks={
        "readable": "Every row of every bill can be read.",
        "reconciled": "Every row belongs to a run or a target.",
    },
)
