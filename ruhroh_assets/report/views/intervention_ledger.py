"""The view of `intervention_ledger`: human work by kind, and the logs that it comes from."""

from ruhroh_assets.core.words import counted
from ruhroh_assets.human.ledger import InterventionLedger, LedgerDocument, Tally
from ruhroh_assets.human.work import KINDS
from ruhroh_assets.report.view import AssetView, TextTable, words
from ruhroh_assets.store.state import WindowState

_INCOMPLETE = (
    "Only a log that is declared complete can show zero touch. Once one holds all the work of a "
    "period, give its source `complete: {start: DATE, end: DATE}` in study.yaml."
)
_UNTIMED = (
    "Agent logs show events and no minutes. To count time, declare it in study.yaml, such as "
    "`costs: {minutes_per: {prompt: 3, interrupt: 2, rejection: 1}}`."
)


def view(work: InterventionLedger, _: WindowState) -> AssetView:
    """Return the human work by kind, and how complete its logs are."""
    if not work.details["supplied"]:
        return AssetView("Not supplied: the study names no log of human work.", idle=True)
    if not (document := work.document):
        return AssetView("Not supplied: no log of human work covers this window.")
    total, complete = work.summary["human_work"], all(log["complete"] for log in document["logs"])
    tables = [_kinds_table(document)] if total["events"] else []
    tables.append(_logs_table(document, complete))
    numbers: dict[str, float] = {"events": total["events"]}
    if "minutes" in total:
        numbers["minutes"] = total["minutes"]
    return AssetView(_headline(document, total, complete), tables, total["events"], numbers)


def _headline(document: LedgerDocument, total: Tally, complete: bool) -> str:
    headline = f"{counted(total['events'], 'event')} of human work"
    if "minutes" in total:
        headline += f", {'at least ' if total['untimed'] else ''}{total['minutes']:,.0f} minutes"
        if any(log["verification"] == "declared" for log in document["logs"]):
            headline += " (as declared for agent logs' events, and not timed)"
    if later := sum(tally["events"] for tally in document["inReworkPeriod"].values()):
        headline += f", {later:,} of the events in the rework period"
    headline += "." if complete else ". The log is not declared complete, so there may be more."
    if complete and not total["events"]:
        headline += " The log has no rows here, so that is only declared."
    left_out = document["leftOut"].items()
    return headline + "".join(f" Left out: {count:,} ({reason})." for reason, count in left_out)


def _cells(tally: Tally | None) -> list[str]:
    if not tally:
        return ["", ""]
    if "minutes" not in tally:
        return [f"{tally['events']:,}", "not recorded"]
    return [f"{tally['events']:,}", f"{'≥ ' if tally['untimed'] else ''}{tally['minutes']:,.1f}"]


def _kinds_table(document: LedgerDocument) -> TextTable:
    within, after = document["withinWindow"], document["inReworkPeriod"]
    columns = ["Kind", "Events", "Minutes", "Events after the end", "Minutes after the end"]
    width = len(columns) if after else 3
    rows = [
        [words(kind), *_cells(within.get(kind)), *_cells(after.get(kind))][:width]
        for kind in KINDS
        if kind in within or kind in after
    ]
    return TextTable("Human work", columns[:width], rows)


def _day(instant: str | None) -> str:
    return instant.removesuffix("T00:00:00.000Z") if instant else "not declared"


def _logs_table(document: LedgerDocument, complete: bool) -> TextTable:
    rows = [
        [
            log["path"],
            "yes" if log["complete"] else "no",
            _day(log.get("startedAt")),
            _day(log.get("endedAt")),
        ]
        for log in document["logs"]
    ]
    gaps = {log["verification"] for log in document["logs"] if not log["complete"]}
    note = None if complete else _UNTIMED if gaps == {"declared"} else _INCOMPLETE
    return TextTable("Logs", ["File", "Complete", "From", "Until"], rows, note)
