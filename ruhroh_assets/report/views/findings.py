"""The view of `findings`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from ruhroh_assets.analysis.findings.detectors import ADVICE
from ruhroh_assets.analysis.findings.wasted_work import DetectorEntry, Findings, extent, trace_noun
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.store.state import WindowState

_LINES = 3
_CEILINGS = (
    "An amount is the most that removing the pattern could save in the runs measured, or for an "
    "alias what its rarer versions used. Amounts overlap, so don't add them. Money is estimated."
)


def view(value: Findings, state: WindowState) -> AssetView:
    """Show the largest findings first, then what is clear and what couldn't be examined."""
    if not (entries := value.entries):
        return AssetView("Nothing to examine: this window has no runs or calls.", idle=True)
    unused = value.details["unused_counter_cases"]
    confirmed, candidates, clear, unexamined = (
        [entry for entry in entries if entry["status"] == status]
        for status in ("confirmed", "candidate", "clear", "not_observable")
    )
    found = [*_largest_first(confirmed), *_largest_first(candidates)]
    parts = ((_found, found), (_clear, clear), (_unexamined, unexamined))
    tables = [table(group) for table, group in parts if group]
    headline = "Not examined: the detectors need single calls, and this window has none."
    if found or clear:
        tally = f"{len(confirmed):,} confirmed, {counted(len(candidates), 'candidate')}."
        partial = unexamined or any(e["traces"]["measured"] < e["traces"]["all"] for e in clear)
        none = "None found in what could be examined." if partial else "None found."
        headline = " ".join([tally if found else none, *extent(entries)])
    lines = [
        f"{entry['target']}: {_title(entry).lower()} ({entry['status']}) in "
        f"{_found_in(entry)}, with {_stake(entry)} at stake. {_next(entry)}"
        for entry in found[:_LINES]
    ]
    lines += [f"The report's table has {len(found) - _LINES:,} more."] if found[_LINES:] else []
    lines += [f"A counter-case was not used: {reason}" for reason in unused]
    numbers = {"confirmed": len(confirmed), "candidates": len(candidates)}
    is_idle = not (found or clear or lines)
    return AssetView(headline, tables, len(found), numbers, lines, is_idle)


def _largest_first(entries: Sequence[DetectorEntry]) -> list[DetectorEntry]:
    return sorted(entries, key=lambda e: -e["atStake"]["tokens"] if "atStake" in e else 0)


def _title(entry: DetectorEntry) -> str:
    return ADVICE[entry["detector"]].title


def _traces(entry: DetectorEntry, key: Literal["found", "measured"]) -> str:
    return f"{entry['traces'][key]:,} of {counted(entry['traces']['all'], trace_noun(entry))}"


def _found_in(entry: DetectorEntry) -> str:
    counts = entry["traces"]
    found, measured, every = counts["found"], counts["measured"], counts["all"]
    if not found <= measured < every:
        return _traces(entry, "found")
    return f"{found:,} of the {counted(measured, trace_noun(entry))} measured (of {every:,})"


def _stake(entry: DetectorEntry) -> str:
    if not (stake := entry.get("atStake")):
        return "an unrecorded amount"
    cost = show_total(stake.get("estimatedCost", {}))
    return f"{counted(stake['tokens'], 'token')} ({f'{cost}, estimated' if cost else 'no price'})"


def _next(entry: DetectorEntry) -> str:
    if not (counter := entry.get("counterCase")):
        return entry["experiment"]
    if entry["status"] != "confirmed":
        return " ".join(counter["reasons"])
    return f"Confirmed by {counter['target']} on {counted(counter['sharedTasks'], 'task')}."


def _found(entries: Sequence[DetectorEntry]) -> TextTable:
    rows = [
        [
            entry["target"],
            f"{_title(entry)}: {entry['status']}",
            f"{entry['observed']} Found in {_found_in(entry)}. See {entry['examples'][0]['file']}.",
            _stake(entry),
            _next(entry),
        ]
        for entry in entries
    ]
    columns = ["Target", "Finding", "Evidence", "At stake", "Next"]
    return TextTable("Found", columns, rows, _CEILINGS)


def _clear(entries: Sequence[DetectorEntry]) -> TextTable:
    rows = [[e["target"], _title(e), _traces(e, "measured"), e["observed"]] for e in entries]
    return TextTable("Looked for, and not found", ["Target", "Detector", "Measured", "Seen"], rows)


def _unexamined(entries: Sequence[DetectorEntry]) -> TextTable:
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for entry in entries:
        reasons = entry["counterCase"]["reasons"] if "counterCase" in entry else []
        missing = [f"It needs {entry['missing']}.", entry.get("observed"), *reasons]
        key = _title(entry), " ".join(filter(None, missing)), entry["remedy"]
        alike[key].append(entry["target"])
    rows = [[title, listed(names), *texts] for (title, *texts), names in alike.items()]
    return TextTable("Could not be examined", ["Detector", "Targets", "Missing", "To do"], rows)
