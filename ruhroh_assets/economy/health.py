"""A ledger's spend, caching, compression, escalation and alerts. It reads no file or clock."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from statistics import NormalDist, median
from typing import Literal, NotRequired, TypedDict

from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault
from ruhroh_assets.core.money import exact_sum, money_text
from ruhroh_assets.core.stats import Z_95, effective_count, wilson
from ruhroh_assets.core.time import EPOCH, format_instant
from ruhroh_assets.core.words import counted
from ruhroh_assets.economy.brief.document import COMPRESSION_TARGET
from ruhroh_assets.economy.entries import Basis, Call, Egress, Entry, attempts_of

Kind = Literal[
    "escalation_rate", "escalation_spike", "unstable_prefix", "cache_miss", "egress_mismatch"
]

_MIN_CACHEABLE = 1024  # tokens; providers cache no shorter prefix
_MIN_MISSES = 2  # one edit of a file in the brief is ordinary work

EGRESS_REMEDY = "Send every cloud call through the governor, and restore any line that was removed."

_ESCALATION_LIMIT = Fraction(40, 100)
_SPIKE = Fraction(15, 100)  # the least rise that matters

RECENT, BASELINE = timedelta(days=7), timedelta(days=28)


class Alert(TypedDict):
    """Something in a ledger that a person should look at."""

    kind: Kind
    model: NotRequired[str]
    section: NotRequired[str | None]
    taskType: NotRequired[str]
    message: str
    remedy: str


class Spend(TypedDict):
    """What some calls cost. Money is decimal text."""

    calls: int
    spendUsd: str
    spendCoverage: Coverage
    spendBasis: Basis | None
    callsOfUnknownCost: int
    reservedUsd: str
    cacheHitRate: float | None


class ModelSpend(Spend):
    tier: str
    provider: str
    model: str


class Compression(TypedDict):
    """The size of the cloud's briefs, as a share of their sessions."""

    target: float
    median: float | None
    measured: int
    aboveTarget: int
    notDistilled: int


class EscalationRate(TypedDict):
    turns: int
    escalated: int
    rate: float | None


class TaskTypeEscalation(EscalationRate):
    baseline: EscalationRate


class Escalation(EscalationRate):
    until: str | None
    byTaskType: dict[str, TaskTypeEscalation]


class EgressComparison(TypedDict):
    compared: bool
    mismatches: int
    findings: list[str]


class Health(Spend):
    """What `economy report --json` prints, and the `economy_health` asset stores."""

    version: str
    escalationRate: float | None
    alerts: list[Alert]
    models: list[ModelSpend]
    compression: Compression
    escalation: Escalation
    egress: EgressComparison
    tornLines: list[str]


def _hit_rate(calls: Iterable[Call]) -> float | None:
    """Return the share of input read from the cache, over the calls that report cache reads."""
    read = total = 0
    for usage in (call.usage for call in calls if call.usage):
        if usage.cache_read is not None and usage.uncached_in is not None:
            read += usage.cache_read
            total += usage.cache_read + (usage.cache_write or 0) + usage.uncached_in
    return read / total if total else None


def _missed(call: Call) -> bool:
    """Return whether the call missed the cache."""
    # Some providers report no writes, and then a miss shows as a prefix that wasn't read.
    if not call.usage or call.usage.cache_read is None:
        return False
    prefix = call.distillation.prefix_tokens if call.distillation else 0
    unread = prefix >= _MIN_CACHEABLE and call.usage.cache_read < prefix / 4
    return unread or (call.usage.cache_write or 0) > 3 * call.usage.cache_read


def _first_change(before: Call, after: Call) -> str | None:
    """Return the first section of the prefix that differs, which alone spoils the cache."""
    old, new = (
        call.distillation.prefix.items() if call.distillation else () for call in (before, after)
    )
    for was, now in itertools.zip_longest(old, new) if old and new else ():
        if was != now:
            return str((now or was)[0])
    return None


def _causes(session: Sequence[Call]) -> Iterator[str | bool]:
    """Yield each miss's section, or else whether hashes are known, if the session mostly misses."""
    pairs = list(itertools.pairwise(session))
    misses = [(before, after) for before, after in pairs if _missed(after)]
    if len(misses) >= _MIN_MISSES and 2 * len(misses) > len(pairs):
        for before, after in misses:
            hashed = all(call.distillation and call.distillation.prefix for call in (before, after))
            yield _first_change(before, after) or hashed


def _cache_alert(name: str, cause: str | bool, misses: int) -> Alert:
    missed = f"{name} missed its cache on {counted(misses, 'call')} that followed another"
    if isinstance(cause, str):
        return Alert(
            kind="unstable_prefix",
            model=name,
            section=cause,
            message=f"{missed}, because the section `{cause}` of the brief had changed.",
            remedy="Keep that section the same, byte for byte, and move what changes to the tail.",
        )
    if cause:
        return Alert(
            kind="cache_miss",
            model=name,
            message=f"{missed}, although the brief's prefix was the same.",
            remedy="Check whether the calls are further apart than the cache lasts.",
        )
    return Alert(
        kind="unstable_prefix",
        model=name,
        section=None,
        message=f"{missed}. They have no section hashes, so the section can't be named.",
        remedy="Keep the start of each request the same, or send briefs, which record their "
        "sections.",
    )


def _cache_alerts(calls: Iterable[Call]) -> Iterator[Alert]:
    """Yield an alert for each model's commonest cause of misses. `calls` are in order."""
    sessions: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
    for call in calls:
        if call.tier == "cloud" and call.usage:
            sessions[f"{call.provider}/{call.model}", call.session_id].append(call)
    causes: dict[str, Counter[str | bool]] = defaultdict(Counter)
    for (name, _), session in sessions.items():
        causes[name].update(_causes(session))
    for name in sorted(causes):
        for cause, misses in causes[name].most_common(1):
            yield _cache_alert(name, cause, misses)


@dataclass(frozen=True, order=True)
class Mismatch:
    """A call on which the ledger and the egress log disagree."""

    at: datetime
    finding: str


def _facts(line: Call | Egress) -> tuple[str, str, str | None]:
    return line.provider, line.model, line.brief_hash


def _mismatch(line: Call | Egress, problem: str) -> Mismatch:
    name = f"Call {line.call_id}" if line.call_id else "A call"
    where = f"{line.provider}/{line.model} at {format_instant(line.ts)}"
    return Mismatch(line.ts, f"{name} to {where} {problem}.")


def _compared(entries: Sequence[Entry], egress: Iterable[Egress]) -> Iterator[Mismatch]:
    calls = [call for call in attempts_of(entries) if call.tier == "cloud"]
    named = {call.call_id: call for call in calls if call.call_id}
    unsent = dict(named)
    loose: dict[object, deque[Egress]] = defaultdict(deque)
    for line in sorted(egress, key=lambda line: line.ts):
        if not line.call_id or line.call_id not in named:
            loose[_facts(line)].append(line)
        elif not (call := unsent.pop(line.call_id, None)):
            yield _mismatch(line, "is in the egress log more than once")
        elif _facts(call) != _facts(line):
            yield _mismatch(call, "has another provider, model or brief in the egress log")
    settled = {line.call_id for line in entries if isinstance(line, Call)}
    for call in (call for call in calls if not call.call_id or call.call_id in unsent):
        waiting = loose[_facts(call)]
        if waiting and not (waiting[0].call_id and call.call_id):
            waiting.popleft()
        elif call.call_id in settled:  # one that was only reserved may never have been sent
            yield _mismatch(call, "is in the ledger, and not in the egress log")
    for line in (line for waiting in loose.values() for line in waiting):
        yield _mismatch(line, "is in the egress log, and is no cloud call of the ledger")


def mismatches(entries: Sequence[Entry], egress: Iterable[Egress]) -> list[Mismatch]:
    """Compare the ledger with the egress log, by call id or else by provider, model and brief."""
    return sorted(_compared(entries, egress))


@dataclass(frozen=True)
class Turns:
    """Some turns, by session, and whether each reached the cloud."""

    sessions: tuple[tuple[bool, ...], ...] = ()  # whether each turn of each escalated

    def __add__(self, other: "Turns") -> "Turns":
        return Turns(self.sessions + other.sessions)

    @property
    def count(self) -> int:
        return sum(map(len, self.sessions))

    @property
    def escalated(self) -> int:
        return sum(map(sum, self.sessions))

    def __str__(self) -> str:
        return f"{self.escalated:,} of {counted(self.count, 'turn')} ({float(self.share):.1%})"

    @property
    def share(self) -> Fraction:
        return Fraction(self.escalated, self.count)

    def wire(self) -> EscalationRate:
        rate = float(self.share) if self.count else None
        return {"turns": self.count, "escalated": self.escalated, "rate": rate}


def _turns_by_type(calls: Iterable[Call]) -> dict[str, Turns]:
    """Group the turns by the task type of their first cloud call, or else of their first call."""
    deciding: dict[object, Call] = {}
    for position, call in enumerate(calls):
        turn = (call.session_id, call.run_id, call.turn_id) if call.turn_id else position
        if turn not in deciding or (deciding[turn].tier, call.tier) == ("local", "cloud"):
            deciding[turn] = call
    by_type: dict[str, dict[object, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for key, call in deciding.items():
        by_type[call.task_type][call.session_id or call.run_id or key].append(call.tier == "cloud")
    return {name: Turns(tuple(map(tuple, by_type[name].values()))) for name in sorted(by_type)}


def _spikes(now: Turns, before: Turns, types: int) -> bool:
    """Return whether the rise matters and is beyond chance, by Newcombe's interval.

    Turns of one session are alike, and each of the `types` is one more chance of a false alarm.
    """
    if now.share - before.share < _SPIKE:
        return False
    # A 95% Wilson interval on fewer turns is the one at Bonferroni's level.
    scale = (Z_95 / NormalDist().inv_cdf(1 - 0.025 / types)) ** 2
    new, old = float(now.share), float(before.share)
    below = new - wilson(new, scale * effective_count(now.sessions))[0]
    above = wilson(old, scale * effective_count(before.sessions))[1] - old
    return (new - old) ** 2 > below**2 + above**2


def escalation_alerts(recent: Mapping[str, Turns], earlier: Mapping[str, Turns]) -> Iterator[Alert]:
    """Yield an alert if too many turns escalate, and one for each task type that spikes."""
    total = sum(recent.values(), Turns())
    if total.count and total.share > _ESCALATION_LIMIT:
        remedy = "Check the verifier: one that rejects good local output sends everything on."
        if total.share == 1:
            remedy += " If local calls aren't governed, the rate is always 100%."
        limit = float(_ESCALATION_LIMIT)
        message = f"In 7 days, {total} went to the cloud. The limit is {limit:.0%}."
        yield Alert(kind="escalation_rate", message=message, remedy=remedy)
    tested = recent.keys() & earlier.keys()
    for task_type, now in recent.items():
        if task_type in tested and _spikes(now, before := earlier[task_type], len(tested)):
            yield Alert(
                kind="escalation_spike",
                taskType=task_type,
                message=f"`{task_type}` escalated in {now} in 7 days, against {before} in the 28 "
                "before.",
                remedy="Check what changed in that type's verifier, local model or tasks.",
            )


def _spend(calls: Sequence[Call], *, torn: bool = False) -> Spend:
    known = [call for call in calls if call.cost_usd is not None]
    unknown = [call for call in calls if call.cost_usd is None]
    incomplete: Coverage = "partial" if known else "unavailable"
    bases: set[Basis] = {call.cost_basis or "estimated" for call in known}
    return {
        "calls": len(calls),
        "spendUsd": money_text(exact_sum(filter(None, (call.cost_usd for call in known)))),
        "spendCoverage": incomplete if unknown or torn else "complete",
        "spendBasis": "estimated" if "estimated" in bases else next(iter(bases), None),
        "callsOfUnknownCost": len(unknown),
        "reservedUsd": money_text(exact_sum(filter(None, (call.counted_usd for call in unknown)))),
        "cacheHitRate": _hit_rate(calls),
    }


def _models(calls: Sequence[Call]) -> list[ModelSpend]:
    by_model: dict[tuple[str, str, str], list[Call]] = defaultdict(list)
    for call in calls:
        by_model[call.tier, call.provider, call.model].append(call)
    return [
        {"tier": tier, "provider": provider, "model": model, **_spend(model_calls)}
        for (tier, provider, model), model_calls in sorted(by_model.items())
    ]


def _compression(calls: Sequence[Call]) -> Compression:
    cloud = [call for call in calls if call.tier == "cloud"]
    measured = filter(None, (call.distillation for call in cloud))
    shares = [brief.brief_tokens / brief.raw_tokens for brief in measured if brief.raw_tokens]
    return {
        "target": COMPRESSION_TARGET,
        "median": median(shares) if shares else None,
        "measured": len(shares),
        "aboveTarget": sum(share > COMPRESSION_TARGET for share in shares),
        "notDistilled": sum(call.distilled is False for call in cloud),
    }


def assess_health(
    entries: Sequence[Entry],
    mismatches: Sequence[Mismatch] | None = None,
    torn: Sequence[Fault] = (),
    since: datetime | None = None,
) -> Health:
    """Return the ledger's health.

    Totals start at `since`, and the rolling days may reach before it. `mismatches` is None where
    there is no egress log.
    """
    attempts, last = attempts_of(entries), max((line.ts for line in entries), default=EPOCH)
    calls = [call for call in attempts if not since or call.ts >= since]
    recent = [call for call in attempts if last - call.ts < RECENT]
    now = _turns_by_type(recent)
    before = _turns_by_type(c for c in attempts if RECENT <= last - c.ts < RECENT + BASELINE)
    total = sum(now.values(), Turns()).wire()
    alerts = [*escalation_alerts(now, before), *_cache_alerts(recent)]
    if findings := [mismatch.finding for mismatch in mismatches or ()]:
        count = counted(len(findings), "call")
        message = f"The ledger and the egress log disagree on {count}. {findings[0]}"
        alerts.append(Alert(kind="egress_mismatch", message=message, remedy=EGRESS_REMEDY))
    return {
        "version": "ruhroh_assets_economy_health_v1",
        **_spend(calls, torn=bool(torn)),
        "escalationRate": total["rate"],
        "alerts": alerts,
        "models": _models(calls),
        "compression": _compression(calls),
        "escalation": {
            "until": format_instant(last) if entries else None,
            **total,
            "byTaskType": {
                name: {**turns.wire(), "baseline": before.get(name, Turns()).wire()}
                for name, turns in now.items()
            },
        },
        "egress": {
            "compared": mismatches is not None,
            "mismatches": len(findings),
            "findings": findings[:LISTED_FAULTS],
        },
        "tornLines": [fault.place for fault in torn if fault.place],
    }
