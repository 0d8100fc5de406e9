"""The packet, for the person who decides."""

from decimal import Decimal

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision import stop_rules
from ruhroh_assets.decision.review import Review
from ruhroh_assets.decision.stop_rules import RuleResult
from ruhroh_assets.pipeline.rebound_verdict import IN_PACKET
from ruhroh_assets.study.product import Figures, Panel

TIERS = {
    "technicalOutcome": "Technical outcome",
    "autonomousDeflection": "Autonomous deflection",
    "businessValue": "Business value",
}


def _words(code: str) -> str:
    return code.replace("_", " ")


def _cost(economics: Json) -> list[str]:
    cost = economics.get("costPerAcceptedOutcome")
    shown = show_money(Decimal(str(cost["amount"])), cost["currency"]) if cost else "withheld"
    return [shown, " ".join(economics["reasons"])]


def _rule(result: RuleResult) -> list[str]:
    value = "unknown"
    if result.value is not None:
        figure = f"{result.value:,.4f}".rstrip("0").rstrip(".")
        value = figure if result.measure.final else f"≥ {figure}"
    return [result.rule.condition, value, result.status, result.rule.action]


def _declared(review: Review) -> tuple[str, list[Figures]]:
    packet = review.packet
    evidence, work = packet["technicalEvidence"], packet["humanWork"]
    fired = [result.finding for result in review.rules if result.status == "fired"]
    checked = all(result.status == "clear" for result in review.rules)
    rules = " ".join(fired) or (
        "No stop rule fired." if checked else "Not every stop rule can be checked yet."
    )
    containment, found = evidence["containment"], evidence["traceFindings"]
    floor = "" if work["coverageComplete"] and work["observationWindowComplete"] else "≥ "
    blind = found["notObservable"]
    rows = [
        ["Cost per accepted outcome", *_cost(evidence["unitEconomics"])],
        ["Budget", _words(containment["budgetStatus"]), " ".join(containment["reasons"])],
        [
            "Findings",
            f"{found['confirmed']} confirmed, {counted(found['candidate'], 'candidate')}",
            f"{counted(blind, 'detector')} had nothing to measure." if blind else "",
        ],
    ]
    if "interventionLedger" in packet["sourceRefs"]:
        least = "≥ " if review.untimed_rework else floor
        rework = f"Rework took {least}{work['attributableReworkMinutes']:,.0f} minutes."
        rows.append(["Interventions", f"{floor}{work['disqualifyingInterventions']:,}", rework])
    return f"{packet['workloadBinding']['experimentId']}: {rules}", [
        Figures(
            "Stop rules",
            ["Rule", "Value", "Result", "Action"],
            [*map(_rule, review.rules)],
            artifact=stop_rules.FILE,
        ),
        Figures("Figures", ["Figure", "Value", "Note"], rows),
    ]


def _undeclared(review: Review) -> tuple[str, list[Figures]]:
    packet = review.packet
    rows = [
        [name, _words(target["technicalOutcome"]["conclusion"]), *_cost(target["unitEconomics"])]
        for name, target in packet["targets"].items()
    ]
    columns = ["Target", "Technical outcome", "Cost per accepted", "Note"]
    headline = f"{packet['tiers']['technicalOutcome']['reasons'][0]} {review.gaps[0].finding}"
    return headline, [Figures("Targets", columns, rows)]


def decision_panel(review: Review) -> Panel:
    headline, tables = _declared(review) if review.rules else _undeclared(review)
    tiers = [
        [TIERS[name], _words(t["conclusion"]), _words(t["evidenceLevel"]), " ".join(t["reasons"])]
        for name, t in review.packet["tiers"].items()
    ]
    missing = [[gap.finding, gap.remedy] for gap in review.gaps]
    reasons = review.packet["tiers"]["technicalOutcome"]["reasons"]
    rebound = [reason for reason in reasons if reason.startswith(IN_PACKET)]
    still_open = counted(len(missing), "thing is", "things are") if missing else "Nothing is"
    return Panel(
        f"{headline} {still_open} still open.",
        [
            Figures("What can be claimed", ["Tier", "Conclusion", "Evidence", "Why"], tiers),
            *tables,
            *([Figures("Still open", ["What", "How to settle it"], missing)] if missing else []),
        ],
        len(tiers),
        {"open_items": len(missing)},
        [*(f"{name}: {found}." for name, found, *_ in tiers), *rebound] if review.rules else [],
    )
