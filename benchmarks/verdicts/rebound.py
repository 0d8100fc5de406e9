"""The rebound asset, from runs to its check, between a month of 30 days and one of 31.

A false finding is any disposition, fired condition or failed check where nothing changed. Each
study declares all that a promotion needs, so only the runs decide.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from benchmarks.verdicts import (
    BALANCED,
    CLUSTERED,
    HEAVY_TAILED,
    UNBALANCED,
    UNPAIRED,
    Agent,
    Kind,
    Result,
    Study,
    draw,
)
from ruhroh_assets.analysis.rebound.accounting import Accounting, Assessment
from ruhroh_assets.analysis.rebound.filling import Filling
from ruhroh_assets.analysis.rebound.lookalikes import Assessor
from ruhroh_assets.analysis.rebound.sides import Days, Side
from ruhroh_assets.analysis.rebound.verdict import ReboundTerms, rebound_verdict
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.human.ledger import Ledger, LogScope
from ruhroh_assets.human.work import Period
from ruhroh_assets.technical.identity import Declared

_MONTHS = [Period(*(datetime(2026, m + n, 1, tzinfo=UTC) for n in (0, 1))) for m in (6, 7)]
_WEEK = np.array([1, 1, 1, 1, 1, 0.2, 0.2])
_DELTAS = ("coordination_minutes", "maintenance_liability", "defect_or_incident_exposure")
_DECLARED = {"hard_gates": [], "service_levels": [], "control_changes": []} | {
    "downstream": {f"{name}_delta": 0 for name in _DELTAS},
    "demand_change_explanation": "Synthetic.",
}
_TERMS = ReboundTerms.model_validate(
    {"minimum_days": 28, "includes_verification": True, "value_metric": "accepted runs"}
    | {"observed": {"july": _DECLARED}}
)
_LOG = LogScope(
    file="log.csv", complete=True, covers_from=_MONTHS[0].start, covers_until=_MONTHS[1].end
)
_NO_HUMAN_WORK = Ledger([], [_LOG])
_REFS = {"runs": {"path": "runs.csv", "sha256": "0" * 64}}


@dataclass(frozen=True)
class _Design:
    kind: Kind
    days_differ: float = 0.25  # the spread of the logarithm of a day's volume
    days_dearer: float = 0  # and of a day's use per run
    covered: tuple[slice, slice] = (slice(None), slice(None))  # the days that the export has
    least_power: float = 0.5


_TICKETS = replace(UNPAIRED, mixes=UNPAIRED.mixes[:1])
_DESIGNS = (
    *map(_Design, (BALANCED, UNBALANCED, CLUSTERED)),
    _Design(HEAVY_TAILED, least_power=0.2),  # a few tasks hold most of the cost
    _Design(_TICKETS),
    _Design(
        replace(_TICKETS, name="unpaired, heavy-tailed", spreads=(1.2, 0, 0.5)), least_power=0.2
    ),
    _Design(replace(BALANCED, name="days differ in cost"), days_dearer=0.2),
    _Design(replace(BALANCED, name="late start, early end"), covered=(slice(12, None), slice(21))),
)


def _month(study: Study, design: _Design, number: int, agent: Agent, volume: float) -> Side:
    """Return a month whose days differ in how many of the agent's runs they get."""
    random, days = study.random, Days(_MONTHS[number])
    # Three times the runs are drawn and thinned, so that the month's total is noisy too.
    drawn = [study.runs("agent", agent, side=0) for _ in range(round(3 * volume))]
    runs = pa.concat_tables(drawn)
    day = random.integers(days.count, size=len(runs))
    busy = _WEEK[[days.weekday(n) for n in range(days.count)]]
    busy *= random.lognormal(0, design.days_differ, days.count) / 2
    exported = np.isin(day, np.arange(days.count)[design.covered[number]])
    dearer = random.lognormal(0, design.days_dearer, days.count)[day]
    started = (int(days.period.start.timestamp()) + day * 86_400 + 43_200) * 10**6
    for name, values in (
        ("started_at", started),
        ("cost", (np.asarray(runs["cost"].cast(pa.float64())) * dearer).round(6).clip(1e-6)),
        ("total_tokens", np.ceil(np.asarray(runs["total_tokens"]) * dearer)),
    ):
        runs = with_column(runs, name, pa.array(values).cast(runs[name].type))
    runs = runs.filter(exported & (random.random(len(runs)) < busy[day]))
    name = ("june", "july")[number]
    value = int(np.asarray(runs["score"]).sum())
    facts = _TERMS.of(name).model_copy(update={"delivered_value": value})
    return Side(name, days, runs, {"reported": runs}, facts, _REFS, _NO_HUMAN_WORK)


def _assessed(old: Side, new: Side) -> tuple[Accounting, Assessment]:
    filling = Filling((old, new), None, _TERMS, None, Declared(), [])
    accounting = filling.accounting()
    return accounting, Assessor(filling).of(accounting)


def _finds_something(accounting: Accounting, found: Assessment) -> bool:
    return bool(
        set(found.disposition_by_resource.values()) - {"inconclusive"}
        or found.overall_disposition not in ("inconclusive", "needs_evidence")
        or {stop.name for stop in found.fired} - {"window_too_short"}
        or not rebound_verdict(accounting, found, asked=False).passed
    )


def simulate(studies: int) -> Iterator[Result]:
    usual, cheaper = Agent(), Agent(tokens=0.5)
    for design in _DESIGNS:
        name, least = design.kind.name, design.least_power
        check = Result(
            "Rebound: the check; half the cost at 4 times the runs", name, least_power=least
        )
        # After a real gain, a false finding is a rebound where the volume didn't change.
        gain = Result("Rebound: half the cost at the same volume", name, least_power=least)
        for number, study in enumerate(draw(design.kind, studies)):
            june = _month(study, design, 0, usual, 1)
            steady = _assessed(june, _month(study, design, 1, usual, 1))
            check.false_findings.append(_finds_something(*steady))
            if number % 4:  # the known changes take longer, and need less precision
                continue
            _, found = _assessed(june, _month(study, design, 1, cheaper, 4))
            check.power.append(found.disposition_by_resource["dollars"] == "strict_rebound")
            _, found = _assessed(june, _month(study, design, 1, cheaper, 1))
            given = found.disposition_by_resource
            gain.false_findings.append(
                bool({"strict_rebound", "rebound_below_100"} & set(given.values()))
                or found.overall_disposition in ("hold", "reject")
            )
            gain.power.append(given["dollars"] == "unit_gain_total_gain")
        yield from (check, gain)
