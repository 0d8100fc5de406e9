"""The source asset of `subscriptions:` in study.yaml, with the usage that each one covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from decimal import Decimal
from pathlib import PurePath
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.subscriptions import (
    ONE_PAYER,
    NamedUsage,
    PeriodUsage,
    Subscription,
    SubscriptionSettings,
    WindowSubscriptions,
    from_sources,
)
from ruhroh_assets.billing.usage import TracedRuns
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import exact_sum, money_text
from ruhroh_assets.core.tables import among
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.sources.agent_work import agent_work
from ruhroh_assets.sources.reading import digest_of, ref_of
from ruhroh_assets.sources.runs import call_files, run_files
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import EVERYTHING, Source, Sources, computed_once
from ruhroh_assets.study.settings import STUDY_FILE, Recurrence
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.outcomes import spans_of
from ruhroh_assets.technical.sessions import SOURCE_ID, call_spans
from ruhroh_assets.technical.totals import Gap

_FREE_TO_CHANGE = {"end", "invoice", "fee_per_seat"}
_WITH_USAGE = ("runs", "calls", "agent_logs")
_OTHER_WORK = ("undecided", "other_projects")


@dataclass(frozen=True)
class _Declared:
    """A subscription over the whole study."""

    terms: SubscriptionSettings
    invoices: list[FileRef]
    periods: list[PeriodUsage]
    gaps: list[Gap]
    faults: list[Fault]


@computed_once
def _study_usage(sources: Sources) -> TracedRuns:
    given, calls = run_files.load(sources, EVERYTHING), call_files.load(sources, EVERYTHING)
    return TracedRuns(given.runs, spans_of(given, calls, given.runs).filter(IS_CALL))


def _invoices(
    sources: Sources, terms: SubscriptionSettings, faults: list[Fault]
) -> Iterator[FileRef]:
    remedy = f"Give `invoice` of the subscription {terms.id} the path of a file, from the study."
    names: set[str] = set()
    for number, path in enumerate(dict.fromkeys(terms.invoice), 1):
        name = PurePath(path).name  # which may be the same in each month's folder
        file = sources.file(path, f"subscriptions/{terms.id}" + f"/{number}" * (name in names))
        names.add(name)
        try:
            if not file.content:
                raise file.error(None, "is empty", remedy)
            yield ref_of(file)
        except InputError as error:
            faults += (Fault(f.file, f.place, f.problem, remedy) for f in error.faults)


def _named_sources(
    sources: Sources, names: Sequence[str], place: str, faults: list[Fault]
) -> list[Source]:
    """Return the sources that have one of these ids, paths or formats."""
    known, named = [s for s in sources.declared if s.section in _WITH_USAGE], list[Source]()
    for position, name in enumerate(names):
        found = [s for s in known if s.id == name] or [
            s
            for s in known
            if name == s.settings.format or PurePath(name) == PurePath(s.settings.path)
        ]
        if not found:
            ids = listed(source.id for source in known) or "none"
            problem = "is no source of runs, calls or agent logs"
            remedy = f"Give its path, its format or its id: the study has {ids}."
            faults.append(Fault(STUDY_FILE, f"{place}[{position}]", problem, remedy))
        named += found
    for agent in sorted(_agents(named) & _agents([s for s in known if s not in named])):
        problem = f"has only some of the logs of {agent}, which are read as one"
        remedy = f"Name {agent}, for all of them, or keep the others in a study of their own."
        faults.append(Fault(STUDY_FILE, place, problem, remedy))
    return named


def _agents(named: Sequence[Source]) -> set[str]:
    return {source.settings.format for source in named if source.section == "agent_logs"}


def _named_usage(sources: Sources, named: Sequence[Source], targets: Sequence[str]) -> NamedUsage:
    """Return the usage of some sources, or of any if none is named, and of these targets."""
    runs, calls = _study_usage(sources)
    if targets:
        runs = runs.filter(pc.field("target").isin(targets))
        calls = calls.filter(among(calls["run_id"], runs["run_id"]))
    ids = [s.id for s in named or sources.declared if s.section != "agent_logs"]
    whole, logged = from_sources(runs, ids), from_sources(calls, ids)
    # All agent logs are one source of rows, and one change may have the calls of several agents.
    if agents := _agents(named or sources.declared):
        made = [call for call in sources.agent_logs.logs.calls if call.agent in agents]
        logged = pc.or_(logged, among(calls["span_id"], call_spans(made)["span_id"]))
        callless = pc.and_not(
            from_sources(runs, [SOURCE_ID]), among(runs["run_id"], calls["run_id"])
        )
        for agent in agents:
            whole = pc.or_(whole, pc.and_(callless, pc.starts_with(runs["target"], f"{agent}/")))
    return NamedUsage.of(TracedRuns(runs, calls), whole, logged)


def _zone(sources: Sources, terms: SubscriptionSettings) -> tzinfo:
    rule = sources.study.settings.windows
    name = terms.timezone or (rule.timezone if isinstance(rule, Recurrence) else None)
    return ZoneInfo(name) if name else UTC


def _covers(terms: SubscriptionSettings, count: int) -> str:
    return f"{terms.id} covers {counted(count, 'run or call', 'runs or calls')}"


def _gaps(terms: SubscriptionSettings, usage: pa.Table, runs: pa.Table) -> Iterator[Gap]:
    ran = set(runs["target"].unique().to_pylist())
    if absent := set(terms.covers.targets) - ran:
        finding = f"{terms.id} covers {counted(len(absent), 'target')} that no run has."
        yield Gap(finding, f"Spell `covers.targets` as the runs do: {listed(sorted(ran), 12)}.")
    if undated := usage["started_at"].null_count:
        remedy = "Give them a start time, which decides whose period they are in."
        yield Gap(f"{_covers(terms, undated)} without a date.", remedy)


@computed_once
def _last_record(sources: Sources) -> datetime:
    times = (pc.max(rows["started_at"]).as_py() for rows in _study_usage(sources))
    return max(filter(None, times), default=sources.now)


def _read(sources: Sources, terms: SubscriptionSettings, place: str) -> _Declared:
    faults: list[Fault] = []
    invoices = sorted(_invoices(sources, terms, faults), key=lambda ref: tuple(ref.values()))
    named = _named_sources(sources, terms.covers.sources, f"{place}.covers.sources", faults)
    if faults:
        return _Declared(terms, [], [], [], faults)
    covered = _named_usage(sources, named, terms.covers.targets)
    until = max(sources.now, _last_record(sources))
    sources.changes_at(datetime.combine(terms.start, time(), _zone(sources, terms)))
    periods = [
        PeriodUsage(period, covered, sources.has_passed(period.end))
        for period in terms.periods(_zone(sources, terms), until)
    ]
    gaps = _gaps(terms, covered.index, _study_usage(sources).runs)
    return _Declared(terms, invoices, periods, [*gaps], faults)


@computed_once
def _declared(sources: Sources) -> list[_Declared]:
    entries = enumerate(sources.study.settings.subscriptions)
    return [_read(sources, terms, f"subscriptions[{index}]") for index, terms in entries]


@computed_once
def _covered_twice(sources: Sources, entry: PeriodUsage) -> int:
    """Return how many of a period's runs and calls another subscription covers too."""
    span = Window("period", entry.period.start, entry.period.end)
    periods = (p for found in _declared(sources) for p in found.periods)
    if not (others := [p.units for p in periods if p is not entry and p.period.overlaps(span)]):
        return 0
    twice = entry.units.filter(among(entry.units["unit"], pa.concat_tables(others)["unit"]))
    return len(pc.coalesce(twice["run_id"], twice["unit"]).unique())


def _fee_in_no_window(sources: Sources, declared: _Declared, window: Window) -> Decimal:
    """Return the fee without usage since the window before, and from the last window to `end`.

    A rule makes no window where nothing ran, and that fee would be seen nowhere. It goes to the
    later window, so that new usage changes no earlier one.
    """
    if not (isinstance(sources.study.settings.windows, Recurrence) and window.start and window.end):
        return Decimal()
    ends = [other.end for other in sources.windows.values() if other.end]
    previous = max((end for end in ends if end <= window.start), default=None)
    spans = [Window("before", previous, window.start)]
    if declared.terms.end and window.end == max(ends):
        spans.append(Window("after", window.end))
    fee, idle = declared.terms.period_fee, [p.period for p in declared.periods if not len(p.usage)]
    return exact_sum(period.part_by_time(fee, span) for period in idle for span in spans)


def _in_window(sources: Sources, found: _Declared, window: Window) -> Subscription:
    terms, gaps = found.terms, list(found.gaps)
    periods = [entry for entry in found.periods if entry.period.overlaps(window)]
    if not (window.end or terms.end):  # or else the clock alone would add a fee every month
        last = _last_record(sources)
        periods = [entry for entry in periods if entry.period.start <= last]
    if twice := sum(_covered_twice(sources, entry) for entry in periods):
        remedy = "If they are two kinds of seat, declare one subscription with both fees and seats."
        finding = f"{_covers(terms, twice)} that another subscription covers too."
        gaps.append(Gap(finding, f"{ONE_PAYER} {remedy}"))
    unseen = _fee_in_no_window(sources, found, window)
    return Subscription(terms, found.invoices, periods, gaps, unseen)


def covered_ids(sources: Sources, traced: Sequence[TracedRuns]) -> list[list[str]]:
    """Return the ids of those runs and calls in no run that one fee pays for wholly, and then of
    those runs that it pays for in part.
    """
    tables = [p.usage for found in _declared(sources) for p in found.periods]
    if not tables:
        return []
    usage, (runs, calls) = pa.concat_tables(tables), zip(*traced, strict=True)

    def covered(rows: Sequence[pa.Table], column: str, condition: pc.Expression) -> list[str]:
        paid = usage.filter(condition)[column]
        ids = (table[column].filter(among(table[column], paid)) for table in rows)
        return sorted({name for found in ids for name in found.to_pylist()})

    mixed = pc.field("mixed")
    return [
        covered(runs, "run_id", ~mixed),
        covered(calls, "span_id", mixed.is_null()),
        covered(runs, "run_id", mixed),
    ]


def period_terms(subscription: Subscription) -> dict[str, object]:
    """Return what the study says of a window's periods. A later `end` changes none of it."""
    terms = subscription.terms.model_dump(exclude=_FREE_TO_CHANGE, exclude_unset=True)
    return terms | {
        "fee": money_text(subscription.terms.period_fee),
        "periods": [[p.period.start, p.period.end] for p in subscription.periods],
    }


@source_asset()
def subscription_files(sources: Sources, window: Window) -> WindowSubscriptions:
    """`subscriptions:` in study.yaml: each declared fee, its invoices by hash, and all the usage
    that it covers in the periods that overlap the window.
    """
    declared = _declared(sources)
    plans = (_in_window(sources, found, window) for found in declared)
    here = [plan for plan in plans if plan.periods or plan.fee_in_no_window]
    facts = [(period_terms(p), p.invoices, p.gaps, p.fee_in_no_window) for p in here]
    usage = [(entry.has_ended, entry.hashes) for plan in here for entry in plan.periods]
    pieces = agent_work.load(sources, window).pieces if here else ()
    other_work = {call.id for piece in pieces if piece.kind in _OTHER_WORK for call in piece.calls}
    faults = [fault for found in declared for fault in found.faults]
    digest = digest_of(bool(declared), facts, usage, faults, *sorted(other_work))
    return WindowSubscriptions(bool(declared), here, other_work, faults, digest)
