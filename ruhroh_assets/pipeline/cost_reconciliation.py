"""Plane 3 as an asset: the window's bill rows, joined to its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ruhroh_assets.billing.attribution import Bill, attribute
from ruhroh_assets.billing.readiness import Gap, blockers, coverage_gaps, undated_rows
from ruhroh_assets.billing.shares import shares_of
from ruhroh_assets.billing.statement import Statement, build_statement
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import totals_text
from ruhroh_assets.core.tables import to_parquet, to_table
from ruhroh_assets.pipeline import technical_outcomes
from ruhroh_assets.pipeline.bill_files import BILL_FILES, UNDATED, rows_of
from ruhroh_assets.pipeline.billing_panel import billing_panel
from ruhroh_assets.pipeline.step import Inputs, Step, gate_verdicts, refusal
from ruhroh_assets.readers.bills.base import BillSettings
from ruhroh_assets.study.product import Panel, Product
from ruhroh_assets.study.reading import Reading, storable
from ruhroh_assets.study.store import Stored
from ruhroh_assets.technical.runs import Run

FILE = "cost-reconciliation.json"
JOINS = "restricted/bill-joins.parquet"
SHARES = "restricted/bill-shares.parquet"
_CLAIM = "benchmark-claim.json"


@dataclass(frozen=True)
class Billed:
    """What one target was billed. Without complete coverage, `totals` is only a part of it."""

    totals: dict[str, Decimal]  # by currency
    coverage: Coverage
    per_accepted_outcome: dict[str, Decimal] | None  # None unless ready, complete and accepted


def billed_view(stored: Stored) -> dict[str, Billed] | None:
    """For each target with runs. None where the window has no bill."""
    if not stored.has(FILE):
        return None
    view = {}
    for name, own in Statement.model_validate(stored.json(FILE)).targets.items():
        each = {code: Decimal(text) for code, text in (own.per_accepted_outcome or {}).items()}
        view[name] = Billed(own.totals, own.coverage, each or None)
    return view


def _bill(reading: Reading) -> Bill:
    assert isinstance(reading.settings, BillSettings)
    return Bill(reading.id, rows_of(reading), reading.settings.match_within_seconds)


def _reconciled(gaps: Sequence[Gap], otherwise: str) -> Verdict:
    if not gaps:
        return Verdict.passing("reconciled", otherwise)
    return Verdict.failing("reconciled", [g.finding for g in gaps], (g.remedy for g in gaps))


def _without_rows(gates: list[Verdict], gaps: list[Gap], supplied: bool, has_runs: bool) -> Product:
    if not supplied:
        verdict = _reconciled([], "There is no bill.")
        return Product(Panel("Not supplied: the study names no bill."), {}, [*gates, verdict])
    if has_runs and not gaps:
        gaps = [Gap("This window has runs, but no bill rows.", "Add the bill for this period.")]
    verdict = _reconciled(gaps, "This window has neither runs nor bill rows.")
    return Product(Panel("No bill rows in this window."), {}, [*gates, verdict])


def _summary(statement: Statement) -> Json:
    targets = {
        name: {
            "billed": compact(
                {
                    "coverage": own.coverage,
                    "totals": totals_text(own.totals),
                    "per_accepted_outcome": own.per_accepted_outcome,
                }
            )
        }
        for name, own in statement.targets.items()
        if own.rows
    }
    totals = totals_text(statement.totals)
    return {
        "bills": {"rows": statement.rows, "totals": totals, "ready": statement.ready},
        "targets": targets,
        "artifacts": {"cost_reconciliation": FILE},
    }


def compute(inputs: Inputs) -> Product:
    evidence, until = inputs.read(BILL_FILES), inputs.window.end
    passed = "Every bill row was read." if evidence.supplied else "There is no bill."
    gates = gate_verdicts(evidence.faults, {"readable": passed})
    if refused := refusal(gates):
        return refused
    plane = technical_outcomes.load(inputs.upstream["technical_outcomes"])
    readings = [reading for reading in evidence.readings if len(rows_of(reading))]
    gaps = undated_rows(evidence.left_out.get(UNDATED, 0))
    if not readings:
        return _without_rows(gates, gaps, evidence.supplied, plane is not None)

    runs = plane.runs if plane else to_table(Run)
    spans = technical_outcomes.load_spans(inputs.upstream["technical_outcomes"])
    with inputs.duckdb() as connection:
        found = attribute(connection, [_bill(reading) for reading in readings], runs, spans, until)
    gaps += blockers(found.joins, plane is not None, until)
    shares = shares_of(found.joins)
    files = {JOINS: to_parquet(storable(found.joins)), SHARES: to_parquet(shares)}
    claim = inputs.upstream["benchmark_claim"]
    document = build_statement(
        [{"id": own.id, "format": own.settings.format, "files": own.refs} for own in readings],
        shares,
        runs,
        found.billed,
        [gap.finding for gap in gaps],
        {
            "benchmarkClaimRef": claim.ref(_CLAIM) if claim.has(_CLAIM) else None,
            "joinsRef": {"path": JOINS, "sha256": sha256(files[JOINS])},
            "sharesRef": {"path": SHARES, "sha256": sha256(files[SHARES])},
        },
    )
    statement = Statement.model_validate(document)
    # Rows that belong to nobody may well be the unbilled runs', so they come first.
    verdict = _reconciled(
        gaps or coverage_gaps(statement), "Every row has an owner, and every run is billed."
    )
    return Product(
        billing_panel(statement),
        {FILE: document_bytes(document)} | files,
        [*gates, verdict],
        _summary(statement),
    )


STEP = Step(
    name="cost_reconciliation",
    title="Bills",
    group="planes",
    description="Every row of the window's bills, joined to the run or target that caused it. "
    "Amounts are exact, keep their kind and sign, and are never added across currencies.",
    compute=compute,
    reads=("technical_outcomes", "benchmark_claim"),
    feeds=(BILL_FILES,),
    checks={
        "readable": "Every bill row's amount, currency, kind and time can be read.",
        "reconciled": "Every row belongs to one run or target, and every run is on a bill. "
        "Otherwise the billed cost per accepted outcome is withheld.",
    },
)
