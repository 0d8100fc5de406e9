"""The views of `economy_health` and `provider_profiles`. `economy report` shares the first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal

from ruhroh_assets.core.money import show_money, show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.economy.artifacts import EconomyHealth, ProviderProfiles
from ruhroh_assets.economy.health import EscalationRate, Health, Spend
from ruhroh_assets.economy.profiles import MEMORY, MIN_JUDGED, MeasuredProfile
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.store.state import WindowState

_NOT_SUPPLIED = "Not supplied: this window has no line of a governor's ledger."
_AS_RUNS = "The ledger records runs. For a frontier, move it from `calls` to `runs` in study.yaml."


def _share(rate: float | None) -> str:
    return "not recorded" if rate is None else f"{rate:.1%}"


def _spend(spend: Spend) -> str:
    if (coverage := spend["spendCoverage"]) == "unavailable":
        return "unknown"
    total = show_total({"USD": spend["spendUsd"]}, whole=coverage == "complete")
    return f"{total} ({basis})" if (basis := spend["spendBasis"]) else total


def _turns(turns: EscalationRate) -> str:
    if not turns["turns"]:
        return "no turns"
    return f"{_share(turns['rate'])} ({turns['escalated']:,} of {turns['turns']:,})"


def _lines(health: Health) -> Iterator[str]:
    for tier, remedy in (("cloud", ""), ("local", " Give the governor a `local_rate`.")):
        models = (model for model in health["models"] if model["tier"] == tier)
        if count := sum(model["callsOfUnknownCost"] for model in models):
            yield f"The cost of {counted(count, f'{tier} call')} is unknown.{remedy}"
    if health["reservedUsd"] != "0":
        yield f"Calls of unknown cost have {show_total({'USD': health['reservedUsd']})} reserved."
    briefs = health["compression"]
    if briefs["measured"]:
        yield (
            f"The median brief is {_share(briefs['median'])} of its session. Above the target of "
            f"{briefs['target']:.0%}: {briefs['aboveTarget']:,} of {briefs['measured']:,}."
        )
    if briefs["notDistilled"]:
        yield f"Not distilled: {counted(briefs['notDistilled'], 'cloud call')}."
    if torn := health["tornLines"]:
        yield f"Cut short and left out: {listed(torn)}. Spend is a lower bound."


def ledger_view(health: Health) -> AssetView:
    """Return the view of a ledger's health, with or without a study."""
    escalation = health["escalation"]
    headline = (
        f"Spend: {_spend(health)}, on {counted(health['calls'], 'call')}. "
        f"Cache hits: {_share(health['cacheHitRate'])}. "
        f"Turns escalated in 7 days: {_turns(escalation)}."
    )
    rows = [
        [
            f"{model['provider']}/{model['model']}",
            model["tier"],
            f"{model['calls']:,}",
            _spend(model),
            _share(model["cacheHitRate"]),
        ]
        for model in health["models"]
    ]
    models = TextTable("Spend by model", ["Model", "Tier", "Calls", "Spend", "Cache hits"], rows)
    rows = [
        [name, _turns(turns), _turns(turns["baseline"])]
        for name, turns in escalation["byTaskType"].items()
    ]
    columns = ["Task type", "Escalated in 7 days", "In the 28 before"]
    note = f"The 7 days end at the last entry, {escalation['until']}."
    types = TextTable("Escalation by task type", columns, rows, note)
    numbers = {"Cache hit rate": health["cacheHitRate"], "Escalation rate": escalation["rate"]}
    return AssetView(
        headline,
        [table for table in (models, types) if table.rows],
        health["calls"],
        {name: value for name, value in numbers.items() if value is not None},
        list(_lines(health)),
    )


def health_view(value: EconomyHealth, state: WindowState) -> AssetView:
    """Return the view of `economy_health`."""
    if not value.document:
        return AssetView(_NOT_SUPPLIED, idle=True)
    view = ledger_view(value.document)
    return replace(view, lines=[*view.lines, _AS_RUNS]) if value.details["unread_runs"] else view


def _profile_row(profile: MeasuredProfile, task_type: str) -> list[str]:
    rate = profile["acceptanceRate"].get(task_type)
    cost = profile["avgCostPerVerifiedSuccess"].get(task_type)
    return [
        f"{profile['provider']}/{profile['model']}",
        task_type,
        f"{profile['judged'][task_type]:,}",
        "withheld" if rate is None else f"{rate:.0%}",
        "withheld" if cost is None else show_money(Decimal(cost), "USD"),
    ]


def profiles_table(profiles: Iterable[MeasuredProfile]) -> TextTable:
    """Return a row for each model and task type that has a verdict."""
    return TextTable(
        "Profiles",
        ["Model", "Task type", "Verdicts", "Acceptance", "Cost per verified success"],
        [_profile_row(profile, kind) for profile in profiles for kind in profile["judged"]],
        f"From the last {MEMORY.days} days. A figure needs {MIN_JUDGED} verdicts, and a cost "
        "needs a success and the cost of every attempt.",
    )


def profiles_view(value: ProviderProfiles, state: WindowState) -> AssetView:
    """Return the view of `provider_profiles`."""
    if not (profiles := value.profiles):
        why = "The ledger has no cloud calls." if value.details.get("has_lines") else _NOT_SUPPLIED
        return AssetView(why, idle=True)
    table, models = profiles_table(profiles), counted(len(profiles), "cloud model")
    verdicts = sum(count for profile in profiles for count in profile["judged"].values())
    headline = f"{models}, with {counted(verdicts, 'verdict')} on their output."
    if not verdicts:
        headline = f"{models}, and no verdict on any output. Record each with `governor.judge`."
    return AssetView(headline, [table] if table.rows else [], len(profiles))
