"""Recomputes what one file of a bundle says from what the others say.

Each file has passed its contract, which checks the sums within it.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import combinations

from pydantic.alias_generators import to_camel

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.analysis.claim.claim_v2 import (
    FALLBACK,
    ScenarioResult,
    TargetSummary,
    Usage,
    agrees,
)
from ruhroh_assets.analysis.claim.exclusions import Exclusions, TargetFigures
from ruhroh_assets.analysis.claim.pairs import by_task_figures, pair_count
from ruhroh_assets.analysis.comparisons.comparisons_v1 import PASS_RATE, Pair
from ruhroh_assets.analysis.frontier.frontier_v1 import (
    COST,
    TOKENS,
    FrontierTarget,
    Interval,
    ScenarioQuality,
)
from ruhroh_assets.billing.amounts import RESOLVED, ROW_CLASSES, RowClass
from ruhroh_assets.billing.statement import Amounts, Statement
from ruhroh_assets.core.contract import Bounds
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum, money_text, per_unit
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, wilson
from ruhroh_assets.decision.bundle import CLAIM, PACKET
from ruhroh_assets.decision.packet import DraftPacket, DraftTarget
from ruhroh_assets.decision.packet_v1 import Amount, TechnicalEvidence
from ruhroh_assets.decision.public import comparison
from ruhroh_assets.decision.public.comparison import PublicComparison, TargetCost, judged
from ruhroh_assets.review.bundle_files import (
    BILLS,
    BUDGETS,
    FINDINGS,
    FRONTIER,
    REVIEWS,
    SUITE,
    Documents,
    PublicReconciliation,
    fault,
)

_Bills = PublicReconciliation | Statement
_Counted = TargetCost | TargetFigures


class Recount:
    """The figures that were compared, those that differ, and what could not be checked."""

    def __init__(self, documents: Documents) -> None:
        self.documents, claim = documents, documents.claim
        # The claim's, by the names that the other files use.
        self.targets = {
            row.benchmark_target_id.removeprefix(FALLBACK): row for row in claim.target_summaries
        }
        self.rows = {(r.scenario_id, r.benchmark_target_id): r for r in claim.scenario_results}
        self.compared = 0
        self.faults: list[Fault] = []
        self.unchecked: list[str] = []

    def expect(self, file: str, at: str, stated: object, due: object, source: str) -> None:
        """Note a fault unless the figure that `file` states is the one that `source` gives."""
        self.compared += 1
        if not agrees(stated, due):
            plain = all(isinstance(value, int | float | str) for value in (stated, due))
            said = f"is {stated!s:.40}, but {source} gives {due!s:.40}"
            self.faults.append(fault(file, f"{at} {said if plain else f'differs from {source}'}"))

    @contextmanager
    def blaming(self, file: str, problem: str) -> Iterator[None]:
        """Note a fault if the block finds no such target or row, or can't compute a figure."""
        try:
            yield
        except (LookupError, ValueError, ArithmeticError):
            self.faults.append(fault(file, problem))


def _bounds(interval: Bounds | Interval) -> list[float]:
    return [interval.lower, interval.upper]


def _or_none(figure: float | None) -> float | str:
    return "none" if figure is None else figure


def _rate_interval(
    count: Recount, at: str, key: str, stated: Bounds, accepted: int, runs: int, size: float | None
) -> None:
    """Check a Wilson interval of the claim. Its sample size is the runs, unless it states fewer."""
    size = size or runs
    count.expect(CLAIM, f"{at}.effectiveRuns", size, min(size, runs), "its number of runs")
    due = list(wilson(accepted / runs if runs else 0, size))
    count.expect(CLAIM, f"{at}.{key}", _bounds(stated), due, "its counts")


def _row(
    count: Recount, at: str, row: ScenarioResult | TargetSummary, key: str, interval: Bounds
) -> None:
    _rate_interval(count, at, key, interval, row.accepted_outcomes, row.runs, row.effective_runs)
    usage = row.usage
    for name, mean, total, runs in (
        ("meanCostUsd", usage.mean_cost_usd, usage.total_cost_usd, usage.runs_with_cost),
        ("meanTotalTokens", usage.mean_total_tokens, usage.total_tokens, usage.runs_with_tokens),
    ):
        if mean is not None:
            due = total / runs if runs and total is not None else None
            count.expect(CLAIM, f"{at}.usage.{name}", mean, due, "its total")


def _tests_by_task(count: Recount) -> None:
    claim, pairs = count.documents.claim, count.documents.claim_details.pairwise_comparisons
    family = pair_count(row.scenario_id for row in claim.scenario_results if row.tasks)
    by_task = {n: pair.shared_tasks.difference for n, pair in enumerate(pairs) if pair.shared_tasks}
    for n, figures in zip(by_task, by_task_figures([*by_task.values()], family), strict=True):
        stated = pairs[n].wire()
        for key, due in figures.items():
            at = f"pairwiseComparisons[{n}].{key}"
            count.expect(CLAIM, at, stated.get(key), due, "its sharedTasks")
    if by_task:
        count.unchecked.append("Effective sample sizes and standard errors: they need the tasks.")


def _pairs(count: Recount) -> None:
    rows, details = count.rows, count.documents.claim_details
    for n, pair in enumerate(details.pairwise_comparisons):
        at = f"pairwiseComparisons[{n}]"
        baseline = rows[pair.scenario_id, pair.baseline_benchmark_target_id]
        contender = rows[pair.scenario_id, pair.contender_benchmark_target_id]
        stated = {
            "baseline": [pair.baseline_runs, pair.baseline_passes, pair.baseline_pass_rate],
            "contender": [pair.contender_runs, pair.contender_passes, pair.contender_pass_rate],
        }
        for side, row in (("baseline", baseline), ("contender", contender)):
            due = [row.runs, row.accepted_outcomes, row.pass_rate]
            count.expect(CLAIM, f"the {side} of {at}", stated[side], due, "its row")
        if pair.shared_tasks and (pair.warnings or details.evidence.accepted_exclusions):
            continue  # its sides may differ in their tasks, and the difference is on those shared
        delta = contender.pass_rate - baseline.pass_rate
        count.expect(CLAIM, f"{at}.passRateDelta", pair.pass_rate_delta, delta, "its pair of rows")


def _claim(count: Recount) -> None:
    claim = count.documents.claim
    for n, result in enumerate(claim.scenario_results):
        _row(count, f"scenarioResults[{n}]", result, "passRateCi95", result.pass_rate_ci95)
    pooled = "runWeightedPassRateCi95"
    for n, target in enumerate(claim.target_summaries):
        _row(count, f"targetSummaries[{n}]", target, pooled, target.run_weighted_pass_rate_ci95)
    summary = claim.summary
    counts = summary.total_accepted_outcomes, summary.total_runs, summary.effective_runs
    _rate_interval(count, "summary", pooled, summary.run_weighted_pass_rate_ci95, *counts)
    _tests_by_task(count)
    _pairs(count)


def _quality(count: Recount, at: str, target: FrontierTarget, result: ScenarioQuality) -> None:
    """Check a target's pass rate in one scenario against the claim's row, if it has one."""
    row = count.rows.get((result.scenario_id, target.benchmark_target_id))
    weighted = count.documents.claim_details.evidence.run_plan_present
    interval = _bounds(result.pass_rate_ci95)
    if tasks := target.task_count(result.scenario_id):
        due = list(wilson(result.pass_rate, min(tasks.effective_runs, result.runs)))
        count.expect(FRONTIER, f"passRateCi95 of {at}", interval, due, "its effectiveRuns")
        count.expect(FRONTIER, f"tasks of {at}", tasks.tasks, row and row.tasks, CLAIM)
    runs, accepted = (row.runs, row.accepted_outcomes) if row else (0, 0)
    count.expect(FRONTIER, f"runs of {at}", result.runs, runs, CLAIM)
    count.expect(FRONTIER, f"acceptedOutcomes of {at}", result.accepted_outcomes, accepted, CLAIM)
    if row and not weighted and (not tasks or tasks.equal_trials):
        count.expect(FRONTIER, f"passRate of {at}", result.pass_rate, row.pass_rate, CLAIM)
        due = _bounds(row.pass_rate_ci95)
        count.expect(FRONTIER, f"passRateCi95 of {at}", interval, due, CLAIM)


def _objectives(count: Recount, at: str, target: FrontierTarget, usage: Usage) -> None:
    ratios = {COST: usage.cost_per_accepted_outcome, TOKENS: usage.tokens_per_accepted_outcome}
    for objective, value in target.values_on_all_runs.items():
        if objective in ratios:
            due = ratios[objective]
            close = due is not None and math.isclose(value, due, rel_tol=1e-9)
            count.expect(FRONTIER, f"{objective} of {at}", due if close else value, due, CLAIM)


def _frontier(count: Recount) -> None:
    frontier, claim, suite = count.documents.frontier, count.documents.claim, count.documents.suite
    embedded = claim.outcome_frontier.wire()
    count.expect(FRONTIER, "the frontier", frontier.wire(), embedded, f"that in {CLAIM}")
    if frontier.methodology:
        stated = frontier.methodology.quality_floor.threshold
        floor = suite.efficiency.quality_floor if suite.efficiency else None
        count.expect(FRONTIER, "the quality floor", stated, floor, SUITE)
    weighted = count.documents.claim_details.evidence.run_plan_present
    usages = {row.benchmark_target_id: row.usage for row in claim.target_summaries}
    for n, target in enumerate(frontier.targets):
        name = target.benchmark_target_id
        for result in target.quality.scenario_results:
            _quality(count, f"targets[{n}] in {result.scenario_id}", target, result)
        if target.quality.shared_tasks:
            count.unchecked.append(f"The frontier's figures for {name} on the shared tasks.")
        if not weighted:
            _objectives(count, f"targets[{n}]", target, usages[name])
    if weighted:
        count.unchecked.append(
            "The frontier's rates and ratios: their weights are in the run plan."
        )


def _total(amounts: Iterable[str]) -> str:
    return money_text(exact_sum(map(Decimal, amounts)))


def _class_total(parts: Sequence[Amounts], currency: str, name: RowClass) -> str:
    amounts = (part.currencies.get(currency) for part in parts)
    return _total(amount.by_match_class.get(name, "0") for amount in amounts if amount)


def _splits(count: Recount, at: str, part: Amounts) -> None:
    rows = sum(part.rows_by_match_class.values())
    count.expect(BILLS, f"{at}rows", part.rows, rows, "rowsByMatchClass")
    for code, amounts in part.currencies.items():
        for name, split in (("byKind", amounts.by_kind), ("byMatchClass", amounts.by_match_class)):
            due = _total(split.values())
            count.expect(BILLS, f"{at}currencies.{code}.total", amounts.total, due, name)


def _whole_bills(count: Recount, whole: Statement) -> None:
    bills, owners = whole.bills, [*whole.targets.values(), whole.no_target]
    _splits(count, "", whole)
    _splits(count, "noTarget.", whole.no_target)
    for n, bill in enumerate(bills):
        _splits(count, f"bills[{n}].", bill)
    count.expect(BILLS, "rows", whole.rows, sum(b.rows for b in bills), "the sum of its bills")
    for code in sorted({code for part in (whole, *bills, *owners) for code in part.currencies}):
        for name in ROW_CLASSES:
            at, stated = f"the {name} amount in {code}", _class_total([whole], code, name)
            count.expect(BILLS, at, stated, _class_total(bills, code, name), "the sum of its bills")
            due = _class_total(owners, code, name)
            count.expect(BILLS, at, stated if name in RESOLVED else "0", due, "its targets' sum")


def _paid(target: Amounts) -> dict[str, str]:
    return {code: amounts.total for code, amounts in target.currencies.items()}


def _per_outcome(
    count: Recount, at: str, stated: Mapping[str, str] | None, totals: Mapping[str, str], by: int
) -> None:
    """Check billed amounts per accepted outcome. `by` is 0 where there may be none."""
    for code, each in (stated or {}).items():
        due = money_text(per_unit(Decimal(totals[code]), by)) if by and code in totals else "none"
        why = "its total over its accepted runs"
        count.expect(BILLS, f"{at}.perAcceptedOutcome.{code}", each, due, why)


def _bills(count: Recount, bills: _Bills) -> None:
    if isinstance(bills, Statement):  # only an earlier version's bundle has whole bills' totals
        _whole_bills(count, bills)
    for name, target in bills.targets.items():
        _splits(count, f"targets.{name}.", target)
    count.expect(BILLS, "ready", bills.ready, not bills.blockers, "its list of blockers")
    for name, target in bills.targets.items():
        at, row = f"targets.{name}", count.targets.get(name)
        count.expect(BILLS, f"{at}.runs", target.runs, row and row.runs, CLAIM)
        count.expect(BILLS, f"{at}.accepted", target.accepted, row and row.accepted_outcomes, CLAIM)
        by = target.accepted if bills.ready and target.billed_runs == target.runs else 0
        _per_outcome(count, at, target.per_accepted_outcome, _paid(target), by)
        if charged := target.before_credits:
            each = charged.per_accepted_outcome
            _per_outcome(count, f"{at}.beforeCredits", each, charged.totals, by)


def _cost(count: Recount, name: str, cost: Amount, usage: Usage) -> None:
    at, bills = f"the cost per accepted outcome of {name}", count.documents.bills
    owed = bills.targets.get(name) if bills else None
    reported = _or_none(usage.cost_per_accepted_outcome)
    if owed and (billed := owed.per_accepted_outcome):
        due = float(billed[cost.currency]) if cost.currency in billed else "none"
        count.expect(PACKET, at, cost.amount, due, BILLS)
    elif cost.currency == "USD":
        count.expect(PACKET, at, cost.amount, reported, CLAIM)
    else:
        count.expect(PACKET, at, "none", reported, CLAIM)
        count.unchecked.append(f"The packet's cost for {name}: a claim has totals in USD only.")


def _subject(count: Recount, name: str, said: DraftTarget | TechnicalEvidence) -> None:
    """Check what the packet says of one target."""
    row, documents = count.targets[name], count.documents
    if cost := said.unit_economics.cost_per_accepted_outcome:
        _cost(count, name, cost, row.usage)
    if (tokens := said.unit_economics.tokens_per_accepted_outcome) is not None:
        at = f"the tokens per accepted outcome of {name}"
        count.expect(PACKET, at, tokens, row.usage.tokens_per_accepted_outcome, CLAIM)
    findings = documents.findings.findings
    statuses = Counter[str](f.status for f in findings if f.scope.benchmark_target_id == name)
    for status, number in said.trace_findings:
        at = f"{to_camel(status)} findings of {name}"
        count.expect(PACKET, at, number, statuses[status], FINDINGS)
    if documents.budgets and (budgets := documents.budgets.targets.get(name)):
        runs = sum(budgets.runs.values()) + budgets.runs_without_budget
        count.expect(BUDGETS, f"the number of runs of {name}", runs, row.runs, CLAIM)
        # Scale sessions can make it worse than its runs, but nothing can make it better.
        if said.containment and said.containment.budget_status == "within":
            due = "unobservable" if budgets.runs_without_budget else budgets.status
            count.expect(PACKET, f"the budget status of {name}", "within", due, BUDGETS)
    # A declared decision may have its own floor, which stays behind. A draft has the suite's.
    if isinstance(said, DraftTarget) and said.technical_outcome.conclusion == "supported":
        at = f"the quality floor of {name}"
        count.expect(PACKET, at, "passed", row.quality_floor_status, CLAIM)


def _packet(count: Recount) -> None:
    if isinstance(packet := count.documents.packet, DraftPacket):
        for name, said in packet.targets.items():
            _subject(count, name, said)
    else:
        _subject(count, packet.workload_binding.experiment_id, packet.technical_evidence)


def _runs(count: Recount, file: str, at: str, stated: _Counted, row: TargetSummary | None) -> None:
    runs, accepted = (row.runs, row.accepted_outcomes) if row else (0, 0)
    count.expect(file, f"{at}.runs", stated.runs, runs, CLAIM)
    count.expect(file, f"{at}.accepted", stated.accepted, accepted, CLAIM)


def _reported(
    count: Recount, file: str, at: str, totals: Mapping[str, str], row: TargetSummary | None
) -> None:
    if totals.keys() == {"USD"}:
        due = _or_none(row.usage.total_cost_usd if row else None)
        count.expect(file, at, float(Decimal(totals["USD"])), due, CLAIM)
    else:
        count.unchecked.append("Totals as reported in other currencies: a claim has USD only.")


def _billed_totals(bills: _Bills | None, name: str) -> Mapping[str, str] | None:
    """Return what a target was charged, if the bills establish it."""
    if not (bills and bills.ready):
        return None
    target = bills.targets[name]
    if target.billed_runs != target.runs or target.unseparated:
        return None
    return target.before_credits.totals if target.before_credits else _paid(target)


def _public_pairs(count: Recount, pairs: Sequence[Pair]) -> None:
    rates = {(pair.a, pair.b): pair.estimate for pair in pairs if pair.metric == PASS_RATE}
    for index, pair in enumerate(pairs):
        at, names = f"pairs[{index}]", (pair.a, pair.b)
        sides = zip(pair.tasks, names, strict=True)
        fit = all(pair.shared_tasks <= tasks <= count.targets[name].runs for tasks, name in sides)
        fit = fit or pair.design == "unpaired"
        count.expect(comparison.FILE, f"whether the tasks of {at} fit its runs", fit, True, CLAIM)
        if pair.pass_rates:
            first, second = pair.pass_rates
            at = f"the difference of {at}.passRates"
            count.expect(comparison.FILE, at, second - first, rates[names], "the pair's pass rate")


def _left_out(public: PublicComparison) -> int:
    """Return how many pairs of complete costs have neither a test nor a reason for having none."""
    told = {(pair.view, frozenset((pair.a, pair.b))) for pair in public.pairs}
    told |= {(entry.view, frozenset(entry.targets)) for entry in public.unjudged}
    costs = [c for c in public.costs if c.totals and (c.view, frozenset([c.target])) not in told]
    return sum(
        one.view == other.view and (one.view, frozenset((one.target, other.target))) not in told
        for one, other in combinations(costs, 2)
    )


def _comparison(count: Recount, public: PublicComparison) -> None:
    file, documents = comparison.FILE, count.documents
    for index, cost in enumerate(public.costs):
        at, row = f"costs[{index}]", count.targets[cost.target]
        _runs(count, file, at, cost, row)
        if cost.totals is not None and cost.view == "billed":
            billed = _billed_totals(documents.bills, cost.target)
            count.expect(file, f"{at}.totals", cost.totals, billed, BILLS)
        elif cost.totals is not None:
            _reported(count, file, f"{at}.totals", cost.totals, row)
    _public_pairs(count, public.pairs)
    stated, due = public.wire(), judged(public, documents.claim_details).wire()
    is_chosen = "selection" in stated
    count.expect(file, "whether it has a selection", is_chosen, "selection" in due, "the rest")
    if len(count.targets) <= EVERY_PAIR_UP_TO:
        count.expect(file, "the number of pairs left out", _left_out(public), 0, "its costs")
    for part in ("pairs", "costs", "claims"):
        count.expect(file, f"the number of {part}", len(stated[part]), len(due[part]), "the rest")
        for index, (said, derived) in enumerate(zip(stated[part], due[part], strict=False)):
            for key in said | derived:
                at = f"{part}[{index}].{key}"
                count.expect(file, at, said.get(key), derived.get(key), "its recomputation")


def _exclusions(count: Recount, excluded: Exclusions) -> None:
    file, documents = exclusions.FILE, count.documents
    missing = sorted(count.targets.keys() - {target.target for target in excluded.targets})
    count.expect(file, "its list of targets", [], missing, CLAIM)
    reviews = documents.reviews.reviews if documents.reviews else []
    actions = {review.id: review.action for review in reviews if review.status == "in_force"}
    for index, target in enumerate(excluded.targets):
        at, row = f"targets[{index}]", count.targets.get(target.target)
        _runs(count, file, f"{at}.after", target.after, row)
        if totals := target.after.cost:
            _reported(count, file, f"{at}.after.cost", totals, row)
        for exclusion in target.exclusions:
            if exclusion.review:
                due = actions.get(exclusion.review, "none")
                count.expect(file, f"the review of {at}", exclusion.by, due, REVIEWS)
    if excluded.unexcused:
        claim = documents.claim_details
        codes = claim.readiness.publication.blocker_codes
        blocked = "unexcused_exclusion" in codes and not claim.publishable
        count.expect(CLAIM, "whether an exclusion blocks it", blocked, True, file)


def recount(documents: Documents) -> Recount:
    """Compare every figure that follows from another in these documents."""
    count = Recount(documents)
    with count.blaming(CLAIM, "lacks a target, row or figure that it or another file relies on"):
        _claim(count)
        _frontier(count)
        if documents.bills:
            _bills(count, documents.bills)
        _packet(count)
    unmatched = "has a target or figure that the other files lack"
    if documents.comparison:
        with count.blaming(comparison.FILE, unmatched):
            _comparison(count, documents.comparison)
    if documents.exclusions:
        with count.blaming(exclusions.FILE, unmatched):
            _exclusions(count, documents.exclusions)
    return count
