"""The value of `comparisons`: each target's cost in each view, compared and ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    PUBLISHABLE_VIEWS,
    VIEWS,
    ComparisonsDocument,
    Cost,
    CostSource,
    Prices,
    Regressions,
    Scope,
    Target,
    Unattached,
    View,
    ViewFrontier,
)
from ruhroh_assets.analysis.comparisons.pairs import (
    Compared,
    Focus,
    Lack,
    Measure,
    compare,
    full_cost_measures,
    fuller_scenarios,
    measures_of,
    not_one_system,
)
from ruhroh_assets.analysis.comparisons.regression_check import changes_since, regression_verdict
from ruhroh_assets.analysis.cost_views import (
    HARNESS,
    PRICES,
    CostEvidence,
    Pricer,
    by_benchmark,
    cost_evidence,
    cost_range,
    frontier_on,
    run_costs,
)
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierDocument
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.analysis.full_cost import CostRates, HumanCosts, only
from ruhroh_assets.analysis.subscriptions.document import SubscriptionFees, TargetFee
from ruhroh_assets.billing.cost_reconciliation import Billed, CostReconciliation
from ruhroh_assets.core.artifact import Artifact, FileRef, PathsSummary
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import build, compact
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import money_text, totals_text
from ruhroh_assets.core.tables import count_distinct, look_up, to_parquet, where
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.prices.usage import PricedUsage, total_of, unpriced_models
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted, lacks
from ruhroh_assets.technical.suite import SuiteTerms
from ruhroh_assets.technical.totals import Totals, split_by, totals_by_target

_ANSWERS = {"cost_range", "by_benchmark", "full_cost"}
_RUN_COSTS = pa.schema(
    (name, pa.bool_() if name == "accepted" else pa.string())
    for name in (
        *("run_id", "target", "scenario", "task", "accepted"),
        *("view", "agent_cost", "partial_cost", "currency", "human_cost"),
    )
)


class ComparisonsSummary(PathsSummary, total=False):
    # Parts of the document, under their Python names. Read them from `Comparisons.document`.
    targets: dict[str, Mapping[str, object]]  # with the keys of `_ANSWERS`
    unassigned_time: Mapping[str, object]
    excluded_time: Mapping[str, object]


class ComparisonsDetails(TypedDict, total=False):
    not_assessed: str  # why the window was not compared with the baseline that it names


class Comparisons(Artifact):
    """A window's costs in each view, with the differences between targets and windows."""

    ASSET = "comparisons"
    FILE = "comparisons.json"
    RUN_COSTS = "restricted/run-costs.parquet"

    summary: ComparisonsSummary
    details: ComparisonsDetails

    @cached_property
    def document(self) -> ComparisonsDocument | None:
        """The comparisons, or None if the window has no runs or calls."""
        if not self.has(self.FILE):
            return None
        return ComparisonsDocument.model_validate(self.json(self.FILE))

    @cached_property
    def run_costs(self) -> pa.Table:
        """A row for each run and each `view` in use, with `agent_cost` and `human_cost`.

        Both are decimal text, and null unless they are complete. `currency` is the agent's, and
        human cost is in the rates'.
        """
        return self.table(self.RUN_COSTS) if self.has(self.RUN_COSTS) else _RUN_COSTS.empty_table()


def _of_runs(total: Totals, runs_with_cost: int | None = None) -> Cost:
    return build(
        Cost,
        coverage=total.cost_coverage,
        totals=totals_text(total.cost),
        per_accepted_outcome=totals_text(total.cost_per_accepted_outcome or {}) or None,
        runs_with_cost=runs_with_cost,
    )


def _behind(estimated: pa.Table, parts: pa.Table) -> pa.Table:
    """Return the parts that the estimated view rests on or lacks, with their `target`."""
    harness = (pc.field("cost_source") == HARNESS) & (pc.field("cost_coverage") == "complete")
    parts = where(parts, ~pc.field("run_id").isin(estimated.filter(harness)["run_id"].unique()))
    owners = look_up(parts["run_id"], estimated["run_id"], estimated["target"])
    return parts.append_column("target", owners)


def _estimate(runs: pa.Table, total: Totals, gaps: pa.Table | None, priced: PricedUsage) -> Cost:
    """Return a target's estimated cost. `gaps` are its parts without a complete price."""
    sources: tuple[CostSource, ...] = (HARNESS, PRICES)
    doubts = [] if gaps is None else [doubt["reason"] for doubt in priced.doubts_among(gaps)]
    return build(
        Cost,
        coverage=total.cost_coverage,
        totals=totals_text(total.cost),
        per_accepted_outcome=totals_text(total.cost_per_accepted_outcome or {}) or None,
        runs_by_source={
            source: pc.sum(pc.equal(runs["cost_source"], source), min_count=0).as_py()
            for source in sources
        },
        unpriced_models=[] if gaps is None else unpriced_models(gaps),
        doubts=doubts or None,
    )


def _fee(fee: TargetFee) -> Cost:
    return build(
        Cost,
        coverage=fee["coverage"],
        totals=fee["totals"],
        per_accepted_outcome=fee.get("per_accepted_outcome"),
        doubts=[fee["withheld"]] if "withheld" in fee else None,
    )


def _bill(bill: Billed) -> Cost:
    return build(
        Cost,
        coverage=bill.coverage,
        totals=totals_text(bill.totals),
        per_accepted_outcome=totals_text(bill.per_accepted_outcome or {}) or None,
    )


def _views(
    costs: Mapping[View, pa.Table],
    billed: Mapping[str, Billed],
    fees: Mapping[str, TargetFee],
    priced: PricedUsage,
    parts: pa.Table,
) -> dict[str, dict[View, Cost]]:
    """Return each target's cost in each view."""
    reported = totals_by_target(costs["reported"])
    incomplete = (pc.field("coverage") != "complete") & pc.field("target").is_valid()
    gaps = split_by(parts.filter(incomplete), "target")
    views: dict[str, dict[View, Cost]] = {}
    for name, runs in split_by(costs["estimated"], "target").items():
        views[name] = {
            "estimated": _estimate(runs, Totals.of(runs), gaps.get(name), priced),
            "reported": _of_runs(reported[name], reported[name].runs_with_cost),
        }
        if name in fees:
            views[name]["declared"] = _fee(fees[name])
        if name in billed:
            views[name]["billed"] = _bill(billed[name])
    return views


def _targets(
    outcomes: TechnicalOutcomes,
    views: Mapping[str, dict[View, Cost]],
    used: Mapping[View, pa.Table],
    human: HumanCosts | None,
    full: Mapping[View, pa.Table],
) -> dict[str, Target]:
    """Return each target with its `views`, and its full cost, range and cost by benchmark."""
    split = {view: split_by(runs, "target") for view, runs in used.items()}
    runs_of = {name: {view: split[view][name] for view in split} for name in views}
    full_runs = {view: split_by(runs, "target") for view, runs in full.items()}
    benchmarks, excluded, targets = by_benchmark(runs_of), outcomes.excluded, {}
    for name, runs in runs_of.items():
        view = min(runs, key=lambda view: _gaps(runs[view]))  # on a tie, the strongest
        agent = Totals.of(runs[view])
        targets[name] = build(
            Target,
            runs=agent.runs,
            accepted=agent.accepted,
            tokens_per_accepted_outcome=agent.tokens_per_accepted_outcome,
            views=views[name],
            excluded=excluded.get(name),
            cost_range=cost_range(runs),
            by_benchmark=benchmarks.get(name) or None,
            full_cost=human.full_cost(name, view, agent, full_runs[view][name]) if human else None,
        )
    return targets


def _gaps(runs: pa.Table) -> tuple[int, int]:
    return pc.sum(lacks(runs, "cost")).as_py(), runs["cost"].null_count


def _run_costs(used: Mapping[View, pa.Table], human: HumanCosts | None) -> pa.Table:
    tables = []
    for view, runs in used.items():
        # One amount can't stand for a run that was paid in several currencies.
        is_mixed = runs["other_costs"].is_valid()
        lacking = pc.or_(lacks(runs, "cost"), is_mixed)
        partial = pc.and_not(pc.equal(runs["cost_coverage"], "partial"), is_mixed)
        times = human.by_run if human else [None] * len(runs)
        columns = [
            *runs.select(_RUN_COSTS.names[:4]).columns,
            accepted(runs),
            pa.repeat(view, len(runs)),
            pc.if_else(lacking, None, runs["cost"]),
            pc.if_else(partial, runs["cost"], None),
            pc.if_else(pc.and_not(lacking, partial), None, runs["currency"]),
            [None if cost is None else money_text(cost) for cost in times],
        ]
        tables.append(pa.table(columns, schema=_RUN_COSTS))
    return pa.concat_tables(tables)


def _scenario(
    measures: list[Measure], barred: Mapping[str, Lack], margin: float, focus: Focus
) -> Scope:
    costs = {measure.view: totals_by_target(measure.runs) for measure in measures if measure.view}
    targets = {
        name: build(
            Target,
            runs=total.runs,
            accepted=total.accepted,
            tokens_per_accepted_outcome=total.tokens_per_accepted_outcome,
            views={view: _of_runs(totals[name]) for view, totals in costs.items()},
        )
        for name, total in totals_by_target(measures[0].runs).items()
    }
    pairs, unjudged, selection = compare(measures, barred, margin, focus)
    return build(Scope, targets=targets, pairs=pairs, unjudged=unjudged, selection=selection)


def _pairs(
    evidence: CostEvidence,
    costs: Mapping[View, pa.Table],
    full: Mapping[View, pa.Table],
    margin: float,
    focus: Focus,
) -> tuple[Compared, dict[str, Scope]]:
    """Return the pairs of the whole window, and the scenarios that are compared alone."""
    runs, doubts = evidence.runs, evidence.doubts
    measures, barred = measures_of(runs, costs, doubts), not_one_system(runs)
    fuller = fuller_scenarios(measures, barred)
    scenarios = {name: _scenario(within, barred, margin, focus) for name, within in fuller.items()}
    if doubts:  # so that their pairs give that reason, and not a lack of rows
        covered = replace(evidence, fully_billed=evidence.fully_billed.union(doubts))
        measures = measures_of(runs, {**costs, "billed": run_costs("billed", covered)}, doubts)
    measures += full_cost_measures(measures, full)
    return compare(measures, barred, margin, focus), scenarios


def _cleared(frontier: FrontierDocument | None) -> set[str]:
    """Return the targets that clear the quality floor in each scenario that they ran."""
    return {
        target.benchmark_target_id
        for target in (frontier.targets if frontier else ())
        if all(r.floor_status == "passed" for r in target.quality.scenario_results if r.runs)
    }


def _frontiers(
    costs: Mapping[View, pa.Table], terms: SuiteTerms, reported: FrontierDocument
) -> list[ViewFrontier]:
    """Return each view's frontier. The one on cost as reported is an asset already."""
    return [
        build(
            ViewFrontier,
            view=view,
            publishable_cost=view in PUBLISHABLE_VIEWS,
            frontier=reported if view == "reported" else frontier_on(costs[view], terms),
        )
        for view in VIEWS
        if view == "reported" or view in costs
    ]


def _unattached(outcomes: TechnicalOutcomes, calls: pa.Table) -> Unattached | None:
    if not len(calls):
        return None
    totals, coverage = total_of(calls)
    if totals and coverage != "unknown" and (logged := outcomes.unattached_calls):
        coverage = "partial" if logged["tokens"]["coverage"] == "partial" else coverage  # if torn
    estimate = build(
        Cost, coverage=coverage, totals=totals_text(totals), unpriced_models=unpriced_models(calls)
    )
    return Unattached(calls=count_distinct(calls["span_id"]), views={"estimated": estimate})


def _summary(document: ComparisonsDocument) -> ComparisonsSummary:
    summary = ComparisonsSummary(artifacts={"comparisons": Comparisons.FILE})
    answers: dict[str, Mapping[str, object]] = {
        name: target.model_dump(mode="json", include=_ANSWERS, exclude_none=True)
        for name, target in document.targets.items()
    }
    if any(answers.values()):
        summary["targets"] = answers
    if document.unassigned_time:
        summary["unassigned_time"] = document.unassigned_time.model_dump(mode="json")
    if document.excluded_time:
        summary["excluded_time"] = document.excluded_time.model_dump(mode="json")
    return summary


def compare_window(
    window: Window,
    outcomes: TechnicalOutcomes,
    frontier: OutcomeFrontier,
    bills: CostReconciliation,
    work: InterventionLedger,
    *,
    fees: SubscriptionFees,
    rates: CostRates,
    baseline: Baseline | NoBaseline,
    earlier: Sequence[Baseline],
    declared: Declared,
    price: Pricer,
    price_earlier: Pricer,
    table_ref: FileRef | None,
    readable: Verdict,
) -> Comparisons:
    """Compare a window's targets with each other, and each with its earlier self.

    `price` is for this window's usage, and `price_earlier` for that of the others.
    `table_ref` names the study's price table if that is a file, and `readable` is its check.
    """
    evidence = cost_evidence(outcomes, bills, price)
    human = HumanCosts.of(outcomes, work, window, rates)
    since: Regressions | NoBaseline
    if not outcomes.has_runs:
        remedy = "Add this window's runs, or check its dates." if window.baseline else None
        since = NoBaseline("This window has no runs.", remedy)
    elif isinstance(baseline, NoBaseline):
        since = baseline
    else:
        since = changes_since(
            baseline, earlier, window, evidence, human, price_earlier, declared, rates
        )
    verdicts, priced = [readable, regression_verdict(since)], evidence.priced
    if not len(priced.parts):
        return Comparisons(verdicts=verdicts)

    # After the regressions: a fixed fee per outcome follows the volume of work, not the target.
    evidence = replace(evidence, fees=fees.run_fees)
    costs = {view: run_costs(view, evidence) for view in VIEWS}
    # With no cost of any kind, the estimate is the view that says what is missing.
    used = {view: runs for view, runs in costs.items() if pc.count(runs["cost"]).as_py()}
    used = used or {"estimated": costs["estimated"]}
    parts = _behind(costs["estimated"], priced.parts)
    full = {view: human.added_to(runs) for view, runs in used.items()} if human else {}
    views = _views(costs, bills.billed_view, fees.targets, priced, parts)
    currencies = {code for runs in used.values() for code in runs["currency"].unique().to_pylist()}
    currency = only(currencies - {None})
    margin, reported = window.margins.quality, frontier.document
    logged = full if human and human.time.has_log else {}
    focus = Focus(_cleared(reported), rates.subject)
    whole, scenarios = _pairs(evidence, used, logged, margin, focus)
    prices = {**compact({"tableRef": table_ref}), **priced.explain(parts)}
    document = build(
        ComparisonsDocument,
        version="ruhroh_assets_comparisons_v1",
        targets=_targets(outcomes, views, used, human, full),
        pairs=whole.pairs,
        unjudged=whole.unjudged,
        selection=whole.selection,
        scenarios=scenarios,
        quality_margin=margin,
        frontiers=_frontiers(used, outcomes.terms, reported) if reported else [],
        unattached=_unattached(outcomes, priced.unattached),
        unassigned_time=human.apart(human.time.unassigned, currency) if human else None,
        excluded_time=human.apart(human.time.excluded, currency) if human else None,
        regressions=since if isinstance(since, Regressions) else None,
        prices=Prices.model_validate(prices),
    )
    details: ComparisonsDetails = {}
    if isinstance(since, NoBaseline) and since.remedy:
        details["not_assessed"] = since.reason
    # The version leads, and a model's rates keep the order of the price table.
    stored = {"version": document.version} | document.wire() | {"prices": prices}
    files = {Comparisons.FILE: document_bytes(stored)}
    if outcomes.has_runs:
        files[Comparisons.RUN_COSTS] = to_parquet(_run_costs(used, human))
    return Comparisons(files, verdicts, _summary(document), details)
