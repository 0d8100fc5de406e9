"""Recomputes what one file of a bundle says from what the others say.

Each file has passed its contract, which checks the sums within it.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.analysis.claim.claim_v2 import FALLBACK, agrees
from ruhroh_assets.analysis.claim.pairs import TaskDifference, by_task_figures, pair_count
from ruhroh_assets.analysis.frontier.frontier_v1 import FrontierTarget
from ruhroh_assets.billing.amounts import RESOLVED, ROW_CLASSES
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum, money_text, per_unit
from ruhroh_assets.core.stats import wilson
from ruhroh_assets.decision.bundle import CLAIM, PACKET
from ruhroh_assets.decision.public import comparison
from ruhroh_assets.decision.public.comparison import judged
from ruhroh_assets.review.bundle_files import fault

FRONTIER, SUITE, FINDINGS = "outcome-frontier.json", "suite.json", "findings.json"
BILLS, BUDGETS = "cost-reconciliation.json", "budget-outcomes.json"
_REVIEWS = "reviews.json"
REQUIRED = (PACKET, CLAIM, FRONTIER, SUITE, FINDINGS, "run-index.json")


@dataclass
class Recount:
    """The figures that were compared, those that differ, and what could not be checked."""

    compared: int = 0
    faults: list[Fault] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def expect(self, file: str, at: str, stated: object, due: object, source: str) -> None:
        """Note a fault unless the figure that `file` states is the one that `source` gives."""
        self.compared += 1
        if not agrees(stated, due):
            plain = all(isinstance(value, int | float | str) for value in (stated, due))
            said = f"is {stated!s:.40}, but {source} gives {due!s:.40}"
            self.faults.append(fault(file, f"{at} {said if plain else f'differs from {source}'}"))


def _bounds(interval: Json) -> list[float]:
    return [interval["lower"], interval["upper"]]


def _rate_interval(count: Recount, at: str, row: Json, key: str, accepted: int, runs: int) -> None:
    """Check a Wilson interval of the claim. Its sample size is the runs, unless it states fewer."""
    size = row.get("effectiveRuns", runs)
    count.expect(CLAIM, f"{at}.effectiveRuns", size, min(size, runs), "its number of runs")
    due = list(wilson(accepted / runs if runs else 0, size))
    count.expect(CLAIM, f"{at}.{key}", _bounds(row[key]), due, "its counts")


def _claim_rows(claim: Json) -> Iterator[tuple[str, Json, str]]:
    for key, rate in (("scenarioResults", "passRate"), ("targetSummaries", "runWeightedPassRate")):
        yield from ((f"{key}[{n}]", row, f"{rate}Ci95") for n, row in enumerate(claim[key]))


def _claim(count: Recount, claim: Json) -> None:
    for at, row, interval in _claim_rows(claim):
        _rate_interval(count, at, row, interval, row["acceptedOutcomes"], row["runs"])
        usage = row["usage"]
        for mean, total, runs in (
            ("meanCostUsd", "totalCostUsd", "runsWithCost"),
            ("meanTotalTokens", "totalTokens", "runsWithTokens"),
        ):
            if mean in usage:
                each = usage[total] / usage[runs] if usage[runs] and total in usage else None
                count.expect(CLAIM, f"{at}.usage.{mean}", usage[mean], each, "its total")
    summary = claim["summary"]
    totals = summary["totalAcceptedOutcomes"], summary["totalRuns"]
    _rate_interval(count, "summary", summary, "runWeightedPassRateCi95", *totals)
    _pairs(count, claim)


def _pairs(count: Recount, claim: Json) -> None:
    pairs = dict(enumerate(claim["pairwiseComparisons"]))
    by_task = {
        n: TaskDifference.read(p["sharedTasks"]) for n, p in pairs.items() if "sharedTasks" in p
    }
    family = pair_count(row["scenarioId"] for row in claim["scenarioResults"] if "tasks" in row)
    for n, figures in zip(by_task, by_task_figures([*by_task.values()], family), strict=True):
        for key, due in figures.items():
            at = f"pairwiseComparisons[{n}].{key}"
            count.expect(CLAIM, at, pairs[n][key], due, "its sharedTasks")
    if by_task:
        count.unchecked.append("Effective sample sizes and standard errors: they need the tasks.")
    rows = _by_scenario(claim)
    for n, pair in pairs.items():
        rates = {}
        for side in ("baseline", "contender"):
            row = rows[pair["scenarioId"], pair[f"{side}BenchmarkTargetId"]]
            rates[side] = row["passRate"]
            said = [pair[f"{side}{key}"] for key in ("Runs", "Passes", "PassRate")]
            counted = [row["runs"], row["acceptedOutcomes"], row["passRate"]]
            count.expect(CLAIM, f"the {side} of pairwiseComparisons[{n}]", said, counted, "its row")
        if n in by_task and (pair["warnings"] or claim["evidence"]["acceptedExclusions"]):
            continue  # its sides may differ in their tasks, and the difference is on those shared
        at, delta = (
            f"pairwiseComparisons[{n}].passRateDelta",
            rates["contender"] - rates["baseline"],
        )
        count.expect(CLAIM, at, pair["passRateDelta"], delta, "its pair of rows")


def _by_scenario(claim: Json) -> dict[tuple[str, str], Json]:
    return {(r["scenarioId"], r["benchmarkTargetId"]): r for r in claim["scenarioResults"]}


def _frontier(count: Recount, frontier: Json, claim: Json, suite: Json) -> None:
    count.expect(FRONTIER, "the frontier", frontier, claim["outcomeFrontier"], f"that in {CLAIM}")
    if "methodology" in frontier:
        stated = frontier["methodology"]["qualityFloor"]["threshold"]
        floor = suite.get("efficiency", {}).get("qualityFloor")
        count.expect(FRONTIER, "the quality floor", stated, floor, SUITE)
    rows, weighted = _by_scenario(claim), claim["evidence"].get("runPlanPresent")
    usages = {row["benchmarkTargetId"]: row["usage"] for row in claim["targetSummaries"]}
    for n, target in enumerate(frontier["targets"]):
        name, judged = target["benchmarkTargetId"], FrontierTarget.model_validate(target)
        for result in target["quality"]["scenarioResults"]:
            row = rows.get((result["scenarioId"], name), {})
            at = f"targets[{n}] in {result['scenarioId']}"
            tasks = judged.task_count(result["scenarioId"])
            plain = row and not weighted and (not tasks or tasks.equal_trials)
            if tasks:
                size = min(tasks.effective_runs, result["runs"])
                stated, due = (
                    _bounds(result["passRateCi95"]),
                    list(wilson(result["passRate"], size)),
                )
                count.expect(FRONTIER, f"passRateCi95 of {at}", stated, due, "its effectiveRuns")
                count.expect(FRONTIER, f"tasks of {at}", tasks.tasks, row["tasks"], CLAIM)
            for key in ["runs", "acceptedOutcomes", *(["passRate"] if plain else [])]:
                count.expect(FRONTIER, f"{key} of {at}", result[key], row.get(key, 0), CLAIM)
            if plain:
                stated, due = _bounds(result["passRateCi95"]), _bounds(row["passRateCi95"])
                count.expect(FRONTIER, f"passRateCi95 of {at}", stated, due, CLAIM)
        if "sharedTasks" in target["quality"]:
            count.unchecked.append(f"The frontier's figures for {name} on the shared tasks.")
        for objective, value in () if weighted else judged.values_on_all_runs.items():
            noun, _, ratio = objective.partition("_per_")
            if ratio:
                each = usages[name].get(f"{noun}PerAcceptedOutcome")
                at = f"{objective} of targets[{n}]"
                close = each is not None and math.isclose(value, each, rel_tol=1e-9)
                count.expect(FRONTIER, at, each if close else value, each, CLAIM)
    if weighted:
        count.unchecked.append(
            "The frontier's rates and ratios: their weights are in the run plan."
        )


def _total(amounts: Sequence[str]) -> str:
    return money_text(exact_sum(map(Decimal, amounts)))


def _class_total(parts: Sequence[Json], currency: str, name: str) -> str:
    amounts = [part["currencies"].get(currency) for part in parts]
    return _total([amount["byMatchClass"].get(name, "0") for amount in amounts if amount])


def _splits(count: Recount, parts: Mapping[str, Json]) -> None:
    for at, part in parts.items():
        rows = sum(part["rowsByMatchClass"].values())
        count.expect(BILLS, f"{at}rows", part["rows"], rows, "rowsByMatchClass")
        for code, amounts in part["currencies"].items():
            for split in ("byKind", "byMatchClass"):
                due = _total(list(amounts[split].values()))
                count.expect(BILLS, f"{at}currencies.{code}.total", amounts["total"], due, split)


def _whole_bills(count: Recount, whole: Json) -> None:
    bills, owners = whole["bills"], [*whole["targets"].values(), whole["noTarget"]]
    parts = {"": whole, "noTarget.": whole["noTarget"]}
    parts |= {f"bills[{n}].": bill for n, bill in enumerate(bills)}
    _splits(count, parts)
    count.expect(
        BILLS, "rows", whole["rows"], sum(b["rows"] for b in bills), "the sum of its bills"
    )
    for code in sorted({code for part in (whole, *bills, *owners) for code in part["currencies"]}):
        for name in ROW_CLASSES:
            at, stated = f"the {name} amount in {code}", _class_total([whole], code, name)
            count.expect(BILLS, at, stated, _class_total(bills, code, name), "the sum of its bills")
            due = _class_total(owners, code, name)
            count.expect(BILLS, at, stated if name in RESOLVED else "0", due, "its targets' sum")


def _bills(count: Recount, whole: Json, targets: Mapping[str, Json]) -> None:
    if "noTarget" in whole:  # only an earlier version's bundle has the totals of whole bills
        _whole_bills(count, whole)
    _splits(count, {f"targets.{name}.": target for name, target in whole["targets"].items()})
    count.expect(BILLS, "ready", whole["ready"], not whole["blockers"], "its list of blockers")
    for name, target in whole["targets"].items():
        row = targets.get(name, {})
        count.expect(BILLS, f"targets.{name}.runs", target["runs"], row.get("runs"), CLAIM)
        accepted = row.get("acceptedOutcomes")
        count.expect(BILLS, f"targets.{name}.accepted", target["accepted"], accepted, CLAIM)
        carried = whole["ready"] and target["billedRuns"] == target["runs"] and target["accepted"]
        paid = {code: amounts.get("total") for code, amounts in target["currencies"].items()}
        charged = target.get("beforeCredits", {})
        for at, stated, totals in (
            (f"targets.{name}", target, paid),
            (f"targets.{name}.beforeCredits", charged, charged.get("totals", {})),
        ):
            for code, each in stated.get("perAcceptedOutcome", {}).items():
                due = "none"
                if carried and (total := totals.get(code)):
                    due = money_text(per_unit(Decimal(total), target["accepted"]))
                why = "its total over its accepted runs"
                count.expect(BILLS, f"{at}.perAcceptedOutcome.{code}", each, due, why)


def _cost(count: Recount, name: str, cost: Json, usage: Json, billed: Json | None) -> None:
    at, currency = f"the cost per accepted outcome of {name}", cost["currency"]
    if billed:
        due = float(billed[currency]) if currency in billed else "none"
        count.expect(PACKET, at, cost["amount"], due, BILLS)
    elif currency == "USD":
        count.expect(PACKET, at, cost["amount"], usage.get("costPerAcceptedOutcome", "none"), CLAIM)
    else:
        count.expect(PACKET, at, "none", usage.get("costPerAcceptedOutcome", "none"), CLAIM)
        count.unchecked.append(f"The packet's cost for {name}: a claim has totals in USD only.")


def _subject(count: Recount, name: str, said: Json, row: Json, files: Mapping[str, Json]) -> None:
    economics, usage = said["unitEconomics"], row["usage"]
    if cost := economics.get("costPerAcceptedOutcome"):
        billed = files.get(BILLS, {}).get("targets", {}).get(name, {}).get("perAcceptedOutcome")
        _cost(count, name, cost, usage, billed)
    if (tokens := economics.get("tokensPerAcceptedOutcome")) is not None:
        at, due = (
            f"the tokens per accepted outcome of {name}",
            usage.get("tokensPerAcceptedOutcome"),
        )
        count.expect(PACKET, at, tokens, due, CLAIM)
    found = (f for f in files[FINDINGS]["findings"] if f["scope"].get("benchmarkTargetId") == name)
    statuses = Counter(finding["status"].replace("_o", "O") for finding in found)
    for status, number in said["traceFindings"].items():
        count.expect(PACKET, f"{status} findings of {name}", number, statuses[status], FINDINGS)
    if budgets := files.get(BUDGETS, {}).get("targets", {}).get(name):
        runs = sum(budgets["runs"].values()) + budgets["runsWithoutBudget"]
        count.expect(BUDGETS, f"the number of runs of {name}", runs, row["runs"], CLAIM)
        # Scale sessions can make it worse than its runs, but nothing can make it better.
        if said.get("containment", {}).get("budgetStatus") == "within":
            due = "unobservable" if budgets["runsWithoutBudget"] else budgets["status"]
            count.expect(PACKET, f"the budget status of {name}", "within", due, BUDGETS)
    # A declared decision may have its own floor, which stays behind. A draft has the suite's.
    if said.get("technicalOutcome", {}).get("conclusion") == "supported":
        at = f"the quality floor of {name}"
        count.expect(PACKET, at, "passed", row["qualityFloorStatus"], CLAIM)


def _counts(count: Recount, file: str, at: str, stated: Json, row: Json) -> None:
    count.expect(file, f"{at}.runs", stated["runs"], row.get("runs", 0), CLAIM)
    accepted = row.get("acceptedOutcomes", 0)
    count.expect(file, f"{at}.accepted", stated["accepted"], accepted, CLAIM)


def _reported(count: Recount, file: str, at: str, totals: Json, row: Json) -> None:
    if totals.keys() == {"USD"}:
        due = row["usage"].get("totalCostUsd", "none")
        count.expect(file, at, float(Decimal(totals["USD"])), due, CLAIM)
    else:
        count.unchecked.append("Totals as reported in other currencies: a claim has USD only.")


def _billed(count: Recount, at: str, cost: Json, bills: Json) -> None:
    target = bills["targets"][cost["target"]]
    paid = {code: amounts["total"] for code, amounts in target["currencies"].items()}
    covered = target["billedRuns"] == target["runs"] and "unseparated" not in target
    due = (
        target.get("beforeCredits", {}).get("totals", paid) if bills["ready"] and covered else None
    )
    count.expect(comparison.FILE, at, cost["totals"], due, BILLS)


def _public_pairs(count: Recount, pairs: Sequence[Json], rows: Mapping[str, Json]) -> None:
    rates = {(p["a"], p["b"]): p["estimate"] for p in pairs if p["metric"] == "pass_rate"}
    for index, pair in enumerate(pairs):
        at, names = f"pairs[{index}]", (pair["a"], pair["b"])
        sides = zip(pair["tasks"], names, strict=True)
        fit = all(pair["sharedTasks"] <= tasks <= rows[name]["runs"] for tasks, name in sides)
        fit = fit or pair["design"] == "unpaired"
        count.expect(comparison.FILE, f"whether the tasks of {at} fit its runs", fit, True, CLAIM)
        if "passRates" in pair:
            first, second = pair["passRates"]
            at = f"the difference of {at}.passRates"
            count.expect(comparison.FILE, at, second - first, rates[names], "the pair's pass rate")


def _comparison(count: Recount, files: Mapping[str, Json], rows: Mapping[str, Json]) -> None:
    file = comparison.FILE
    stated = files[file]
    for index, cost in enumerate(stated["costs"]):
        at, row = f"costs[{index}]", rows[cost["target"]]
        _counts(count, file, at, cost, row)
        if "totals" in cost and cost["view"] == "billed":
            _billed(count, f"{at}.totals", cost, files[BILLS])
        elif "totals" in cost:
            _reported(count, file, f"{at}.totals", cost["totals"], row)
    _public_pairs(count, stated["pairs"], rows)
    due = judged(stated, files[CLAIM])
    for part in ("pairs", "costs", "claims"):
        count.expect(file, f"the number of {part}", len(stated[part]), len(due[part]), "the rest")
        for index, (said, derived) in enumerate(zip(stated[part], due[part], strict=False)):
            for key in said | derived:
                at = f"{part}[{index}].{key}"
                count.expect(file, at, said.get(key), derived.get(key), "its recomputation")


def _exclusions(count: Recount, files: Mapping[str, Json], rows: Mapping[str, Json]) -> None:
    file = exclusions.FILE
    targets = files[file]["targets"]
    missing = sorted(rows.keys() - {target["target"] for target in targets})
    count.expect(file, "its list of targets", [], missing, CLAIM)
    reviews = {
        review["id"]: review["action"]
        for review in files.get(_REVIEWS, {}).get("reviews", ())
        if review["status"] == "in_force"
    }
    for index, target in enumerate(targets):
        at, row = f"targets[{index}]", rows.get(target["target"], {})
        _counts(count, file, f"{at}.after", target["after"], row)
        if totals := target["after"].get("cost"):
            _reported(count, file, f"{at}.after.cost", totals, row)
        for exclusion in (entry for entry in target["exclusions"] if "review" in entry):
            due = reviews.get(exclusion["review"], "none")
            count.expect(file, f"the review of {at}", exclusion["by"], due, _REVIEWS)
    if exclusions.Exclusions.model_validate(files[file]).unexcused:
        codes = files[CLAIM]["readiness"]["publication"]["blockerCodes"]
        blocked = "unexcused_exclusion" in codes and not files[CLAIM]["publishable"]
        count.expect(CLAIM, "whether an exclusion blocks it", blocked, True, file)


def recount(files: Mapping[str, Json]) -> Recount:
    """Compare every figure that follows from another in these documents, given by file name."""
    count, claim, packet = Recount(), files[CLAIM], files[PACKET]
    targets = {r["benchmarkTargetId"].removeprefix(FALLBACK): r for r in claim["targetSummaries"]}
    subjects = packet.get("targets")
    if subjects is None:
        subjects = {packet["workloadBinding"]["experimentId"]: packet["technicalEvidence"]}
    try:
        _claim(count, claim)
        _frontier(count, files[FRONTIER], claim, files[SUITE])
        if BILLS in files:
            _bills(count, files[BILLS], targets)
        for name, said in subjects.items():
            _subject(count, name, said, targets[name], files)
    except (LookupError, TypeError, ArithmeticError):
        # Ruhroh's contracts leave some rows open, so they may hold anything.
        problem = "lacks a target, row or figure that it or another file relies on"
        count.faults.append(fault(CLAIM, problem))
    for file, check in ((comparison.FILE, _comparison), (exclusions.FILE, _exclusions)):
        try:
            if file in files:
                check(count, files, targets)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            count.faults.append(fault(file, "has a target or figure that the other files lack"))
    return count
