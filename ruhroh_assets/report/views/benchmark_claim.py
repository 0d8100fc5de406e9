"""The view of the claim: whether it may be published, and what stands in the way."""

from collections import Counter
from collections.abc import Iterator
from statistics import multimode

import pyarrow as pa

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.claim.exclusions import Exclusions, TargetFigures
from ruhroh_assets.analysis.claim.groups import review_queue
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.suite import Efficiency
from ruhroh_assets.technical.totals import split_by

_NAMED = 10  # the claim is public and gives counts, so the view names the examples


def _risks(declared: Efficiency) -> TextTable:
    kinds = {
        "Suitable workloads": declared.suitable_workloads,
        "Required evidence": declared.required_evidence,
        "Hidden work": declared.hidden_work,
        "Gaming risks": declared.gaming_risks,
    }
    rows = [[kind, text] for kind, texts in kinds.items() for text in texts or ["Not declared"]]
    return TextTable("The suite's declared scope and risks", ["Kind", "As declared"], rows)


def _cells(figures: TargetFigures) -> list[str]:
    cost, rate = figures.cost_per_accepted_outcome, figures.pass_rate
    passed = "no runs" if rate is None else f"{figures.accepted:,} of {figures.runs:,} ({rate:.1%})"
    return [passed, show_total(cost) if cost else "withheld"]


def _before_and_after(excluded: Exclusions) -> TextTable:
    columns = ["Target", "Accepted before", "Cost each before", "Accepted after", "Cost each after"]
    changed = (row for row in excluded.targets if row.exclusions)
    rows = [[row.target, *_cells(row.before), *_cells(row.after)] for row in changed]
    return TextTable("What the exclusions changed", columns, rows)


def _task_gaps(runs: pa.Table) -> Iterator[list[str]]:
    """Yield the tasks that make targets unlike, which the public claim only counts."""
    runs = runs.select(["scenario", "target", "task"])
    for scenario, rivals in split_by(runs, "scenario").items():
        everyones = set(rivals["task"].unique().to_pylist())
        for target, part in split_by(rivals, "target").items():
            trials = Counter(part["task"].to_pylist())
            usual = min(multimode(trials.values()))
            odd = [task for task, count in trials.items() if count != usual]
            gaps = [listed(sorted(tasks), 3) for tasks in (everyones - trials.keys(), odd)]
            if any(gaps):
                yield [target, scenario, *gaps]


def _to_review(runs: pa.Table) -> list[list[str]]:
    required, _ = review_queue(runs)
    return [[run] for run in runs["run_id"].filter(required).sort()[:_NAMED].to_pylist()]


def view(value: BenchmarkClaim, state: WindowState) -> AssetView:
    """Return the view of a window's claim."""
    claim, excluded, outcomes = value.document, value.exclusions, state.get(TechnicalOutcomes)
    if not (claim and excluded and outcomes):
        return AssetView("No claim: this window has no runs to support one.", idle=True)
    totals, blockers = claim.summary, value.blockers
    verdict = f"Not publishable: {counted(len(blockers), 'blocker')}" if blockers else "Publishable"
    headline = (
        f"{verdict}. The claim covers {counted(totals.total_runs, 'run')} of "
        f"{counted(totals.target_count, 'target')} in {counted(totals.scenario_count, 'scenario')}."
    )
    departures = [[departure] for departure in outcomes.document["planWarnings"][:_NAMED]]
    # The runs are read only where a blocker needs examples.
    to_review = _to_review(outcomes.runs) if totals.review_required else []
    unlike = any(blocker.code in ("different_tasks", "different_weights") for blocker in blockers)
    advisories = [[advisory] for advisory in claim.readiness.publication.advisories]
    efficiency = outcomes.terms.efficiency
    blocking = [[blocker.finding, blocker.remedy] for blocker in blockers]
    tables = [
        TextTable("What blocks publication", ["Blocker", "Remedy"], blocking),
        TextTable("First departures from the plan", ["Departure"], departures),
        TextTable("First runs to review", ["Run"], to_review),
        TextTable(
            "Where the targets' tasks differ",
            ["Target", "Scenario", "Tasks not run", "Tried more or less often than its others"],
            [*_task_gaps(outcomes.runs)] if unlike else [],
        ),
        _before_and_after(excluded),
        TextTable("What a reader should know", ["Advisory"], advisories),
        *([_risks(efficiency)] if efficiency else []),
    ]
    shown = [table for table in tables if table.rows]
    return AssetView(headline, shown, len(claim.scenario_results), {"blockers": len(blockers)})
