"""The `regression` check: a window against its baselines, and the result in words."""

from collections.abc import Sequence
from decimal import Decimal

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    VIEWS,
    Change,
    Reference,
    Regressions,
    Series,
    WindowRef,
)
from ruhroh_assets.analysis.comparisons.regressions import Period, pooled, regressions
from ruhroh_assets.analysis.cost_views import CostEvidence, Pricer, cost_evidence, run_costs
from ruhroh_assets.analysis.full_cost import CostRates, HumanCosts
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import Declared

_ACCEPT = "`ruhroh-assets review STUDY --window ID --accept regression --reason TEXT`"
_REMEDY = (
    "Compare the two windows' runs of the target, and undo or repair what changed. If the change "
    f"is meant, accept it with {_ACCEPT}, or widen the window's `margins` in study.yaml."
)
_TO_COMPARE = (
    "Give each target and scenario the same name in both windows, with `target` and `scenario` on "
    f"its source. If this window starts afresh, accept that with {_ACCEPT}."
)


def _period(window_id: str, evidence: CostEvidence, human: HumanCosts | None) -> Period:
    costs = {view: run_costs(view, evidence) for view in VIEWS}
    full = {view: human.added_to(runs) for view, runs in costs.items()} if human else {}
    return Period.of(window_id, evidence.runs, costs, full)


def changes_since(
    baseline: Baseline,
    earlier: Sequence[Baseline],
    window: Window,
    evidence: CostEvidence,
    human: HumanCosts | None,
    price: Pricer,
    declared: Declared,
    rates: CostRates,
) -> Regressions:
    """Compare a window's `evidence` with its baseline, and with the `earlier` windows together.

    Every side is priced at this window's rates, so that an upgrade of the list is no regression.
    Full cost is compared if the study has a rate, and this window or its baseline has a log.
    """
    has_log = bool(human and (human.time.has_log or baseline.intervention_ledger.document))

    def period(planes: Baseline) -> Period:
        outcomes = planes.technical_outcomes
        priced = cost_evidence(outcomes, planes.cost_reconciliation, price)
        time = HumanCosts.of(outcomes, planes.intervention_ledger, planes.window, rates)
        return _period(planes.window.id, priced, time if has_log else None)

    def ref(planes: Baseline) -> WindowRef:
        outcomes = planes.technical_outcomes
        return WindowRef.model_validate(planes.ref(outcomes, outcomes.FILE))

    pool = pooled([*map(period, earlier)]) if earlier else None
    now, margins = _period(window.id, evidence, human if has_log else None), window.margins
    changes = regressions(period(baseline), pool, now, margins, declared)
    reference = None
    if pool and changes.reference:
        reference = Reference(id=pool.id, refs=[*map(ref, earlier)], targets=changes.reference)
    return build(
        Regressions,
        baseline_id=baseline.window.id,
        baseline_ref=ref(baseline),
        quality_margin=margins.quality,
        consumption_margin=margins.consumption,
        assessed=changes.assessed,
        targets=changes.baseline,
        reference=reference,
    )


def regression_verdict(found: Regressions | NoBaseline) -> Verdict:
    """Return the check's verdict. Without a comparison, it passes only if none was asked for."""
    if isinstance(found, NoBaseline):
        finding = f"Not assessed. {found.reason}"
        if found.remedy is None:
            return Verdict.passing("regression", finding)
        return Verdict.failing("regression", [finding], [found.remedy])
    if worse := _findings(found):
        return Verdict.failing("regression", worse, [_REMEDY])
    if not found.assessed:
        return Verdict.failing("regression", [tally(found)], [_TO_COMPARE])
    return Verdict.passing("regression", tally(found))


def _noun(change: Change) -> str:
    if change.metric == FULL_COST:
        return "full cost"
    return "pass rate" if change.metric == PASS_RATE else "cost" if change.view else "tokens"


def change_subject(change: Change) -> str:
    """Return what changed, such as `billed cost per accepted outcome`."""
    if change.metric == PASS_RATE:
        return "pass rate"
    view = f"{change.view} " if change.view and change.baseline is not None else ""
    return f"{view}{_noun(change)} per accepted outcome"


def show_level(change: Change, value: float | None) -> str:
    """Return one side's figure, or nothing if it has none."""
    if value is None:
        return ""
    if change.currency:
        return show_total({change.currency: Decimal(str(value))})
    return f"{value:.0%}" if change.metric == PASS_RATE else f"{value:,.0f}"


def show_movement(change: Change) -> str:
    """Return `-12.0 points (-20.1 to -3.9)` or `+30.0% (+21.2% to +39.4%)`."""
    rate = change.metric == PASS_RATE
    shown = [
        f"{100 * value:+.1f}" if rate else f"{value - 1:+,.1%}"
        for value in (change.estimate, change.lower, change.upper)
        if value is not None
    ]
    interval = f" ({shown[1]} to {shown[2]})" if shown[1:] else ""
    return f"{shown[0]}{' points' if rate else ''}{interval}" if shown else ""


def show_margin(found: Regressions, rate: bool) -> str:
    """Return the margin of the pass `rate`, or else that of consumption."""
    if rate:
        return f"{100 * found.quality_margin:g} points"
    return f"{100 * (found.consumption_margin - 1):.6g}%"


def _worse(found: Regressions, series: Series, change: Change) -> str:
    rate = change.metric == PASS_RATE
    old, new = (show_level(change, value) for value in (change.baseline, change.current))
    if rate and series.runs and series.accepted:
        old += f" ({series.accepted[0]:,}/{series.runs[0]:,})"
        new += f" ({series.accepted[1]:,}/{series.runs[1]:,})"
    moved = f"{change_subject(change)} {'fell' if rate else 'rose'} from {old} to {new}"
    margin = show_margin(found, rate)
    return f"{moved}, which is {show_movement(change)} and past the margin of {margin}"


def _undecided(series: Series) -> list[str]:
    """Return the measures for which a regression is not ruled out."""
    changes = (c for part in series.parts for c in part.having("inconclusive", "not_judged"))
    return list(dict.fromkeys(map(_noun, changes)))


def _regressed(found: Regressions) -> dict[str, tuple[str, Series]]:
    """Return each target that regressed, with the nearest period that shows it."""
    periods = [(found.baseline_id, found.targets)]
    if found.reference:
        periods.append((found.reference.id, found.reference.targets))
    worse: dict[str, tuple[str, Series]] = {}
    for period, targets in periods:
        for name, series in targets.items():
            if part := next((part for part in series.parts if part.having("regressed")), None):
                worse.setdefault(name, (period, part))
    return worse


def _findings(found: Regressions) -> list[str]:
    """Return a finding for each target that regressed."""
    lines = []
    for name, (period, series) in _regressed(found).items():
        assert series.tasks
        said = "; ".join(_worse(found, series, change) for change in series.having("regressed"))
        tasks = counted(series.tasks[1], "task")
        basis, mix = f"on {tasks} shared with {period}", ""
        if series.design == "unpaired":
            basis = f"unpaired on {tasks} against {series.tasks[0]:,} in {period}"
            mix = f" {series.mix}" if series.mix else ""
        also = f" Changed with it: {listed(series.set_up, 3)}." if series.set_up else ""
        lines.append(f"{name}, {basis}: {said}.{also}{mix}")
    return lines


def in_brief(found: Regressions) -> list[str]:
    """Return one measure for each target that regressed: its cost, if that is among them."""
    lines = []
    for name, (period, series) in _regressed(found).items():
        change = min(series.having("regressed"), key=lambda change: not change.view)
        old, new = (show_level(change, value) for value in (change.baseline, change.current))
        when = "" if period == found.baseline_id else f" in {period}"
        design = ", unpaired" if series.design == "unpaired" else ""
        lines.append(f"{name}: {change_subject(change)} went from {old}{when} to {new}{design}.")
    return lines


def _opening(found: Regressions) -> str:
    by_period: dict[str, list[str]] = {}
    for name, (period, _) in _regressed(found).items():
        by_period.setdefault(period, []).append(name)
    if by_period:
        return " ".join(f"Regressed since {p}: {listed(names)}." for p, names in by_period.items())
    if found.assessed:
        return f"No regression is shown since {found.baseline_id}."
    some = any(series.changes for series in found.targets.values())
    what = "some of the work is new, and could not" if some else "nothing could"
    return f"Regression was not assessed: {what} be compared with {found.baseline_id}."


def tally(found: Regressions) -> str:
    """Return the result in a few sentences, in which a lack of evidence is never a clean result."""
    worse = _regressed(found)
    rest = {name: series for name, series in found.targets.items() if name not in worse}
    unsure = [f"{n} ({', '.join(nouns)})" for n, s in rest.items() if (nouns := _undecided(s))]
    apart: dict[str, list[str]] = {}
    for name, series in rest.items():
        if series.reason:
            apart.setdefault(series.reason, []).append(name)
    parts = [_opening(found)]
    if unsure:
        parts.append(f"Too little evidence to rule one out for {listed(unsure, 3)}.")
    parts += [f"Not compared: {listed(names, 3)}. {why}" for why, names in [*apart.items()][:2]]
    if others := sum(map(len, [*apart.values()][2:])):
        parts.append(f"The report has {counted(others, 'more target')} that weren't.")
    if steady := len(rest) - len(unsure) - sum(map(len, apart.values())):
        parts.append(f"{counted(steady, 'target')} stayed within the margins.")
    if unpaired := [name for name, series in rest.items() if series.design == "unpaired"]:
        parts.append(f"Unpaired, as few tasks repeat: {listed(unpaired, 3)}.")
    parts += [f"{name}: {series.mix}" for name, series in rest.items() if series.mix][:1]
    return " ".join(parts)
