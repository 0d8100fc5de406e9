"""Remembers the records of agent logs that a study has relied on, and notices when they go."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.production.planes import ByDay
from ruhroh_assets.analysis.production.work import SETTLING, Piece, Work
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.tables import from_parquet, to_parquet
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.io.locks import lock
from ruhroh_assets.study.disk import CACHE, STORE, read_if_there, write_atomically
from ruhroh_assets.study.settings import Recurrence, Study
from ruhroh_assets.technical.session_records import Records
from ruhroh_assets.technical.sessions import (
    AgentCall,
    CommitCall,
    Edit,
    Steering,
    Total,
    session_ref,
)

# In the store, because the cache may be deleted at any time.
SEEN_FILE = f"{STORE}/agent-logs-seen.parquet"
_SCHEMA = pa.schema(
    [("id", pa.string()), ("session", pa.string()), ("started_at", pa.timestamp("us", "UTC"))],
    metadata={"version": "ruhroh_assets_seen_records_v1"},
)
_COUNTED = (AgentCall, Steering, Edit, CommitCall, Total)
_REMEDY = (
    "Restore the logs or their collection, and run `ruhroh-assets collect STUDY` in time from "
    "now on. To go on with smaller totals, run `ruhroh-assets collect STUDY --forget-missing`."
)


def _table(records: Records) -> pa.Table:
    # A replay doesn't stand in for its original, whose time it lacks.
    events = [event for event in records if isinstance(event, _COUNTED) and not event.copied]
    columns = [[e.id for e in events], [e.session for e in events], [e.at for e in events]]
    return pa.table(columns, schema=_SCHEMA)


def seen_records(study_folder: Path) -> pa.Table:
    """Return the records that earlier runs counted. Read it before the logs, which may grow."""
    if (content := read_if_there(study_folder / SEEN_FILE)) is None:
        return _SCHEMA.empty_table()
    try:
        table = from_parquet(content)
        if table.schema.equals(_SCHEMA) and table.schema.metadata == _SCHEMA.metadata:
            return table
    except (pa.ArrowException, OSError):
        pass
    problem = "is damaged or in a newer format, so lost logs would go unnoticed"
    raise InputError(Fault(SEEN_FILE, None, problem, "Upgrade ruhroh-assets, or delete it."))


def _not_in(rows: pa.Table, others: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["id"], others["id"].combine_chunks())))


def remember(study_folder: Path, seen: pa.Table, records: Records, forget: bool) -> pa.Table:
    """Note these records, and return those of `seen` that they lack. `forget` drops those."""
    present = _table(records)
    missing = _not_in(seen, present)
    if len(_not_in(present, seen)) or (forget and len(missing)):
        with lock(study_folder / CACHE / "agent-logs-seen.lock"):
            others = _not_in(seen_records(study_folder), present)  # another run may have added some
            kept = pa.concat_tables([present, _not_in(others, missing) if forget else others])
            write_atomically(study_folder / SEEN_FILE, to_parquet(kept))
    return missing


def vanished(study: Study, missing: pa.Table) -> Iterator[Fault]:
    """Yield a fault for each session that has lost records, in each window that had them."""
    given = study.settings.windows
    if isinstance(given, Recurrence):
        windows = given.windows(missing["started_at"].combine_chunks()) if len(missing) else []
    else:
        windows = [entry.window() for entry in given]
    for window in windows:
        yield from _lost_in(window, missing)


def _lost_in(window: Window, missing: pa.Table) -> Iterator[Fault]:
    sessions = window.select(missing).group_by("session")
    sums = sessions.aggregate([("id", "count_distinct"), ("started_at", "min")])
    for row in sums.sort_by("session").to_pylist():
        lost = counted(row["id_count_distinct"], "call or event", "calls and events")
        problem = f"has lost {lost} that an earlier run counted, and that no collection has"
        ref, at = session_ref(row["session"]), row["started_at_min"]
        yield Fault(ref, None, problem, _REMEDY, "consistent", at and as_utc(at))


def _may_rest_on(piece: Piece, session: str, span: tuple[datetime, datetime], work: Work) -> bool:
    """Return whether a session's lost records, by their first and last time, bore on some work."""
    first, last = span
    if not (piece.started_at and piece.ended_at):
        return False
    if session in piece.sessions and last >= piece.started_at:
        return True
    end = piece.change.landed_at if piece.change else piece.ended_at
    if piece.change and first <= (piece.change.revisited_at or end) and last >= piece.started_at:
        return True
    # They may have been the latest evidence, by which it was decided.
    return piece.kind == "undecided" and (work.latest or end) < end + SETTLING <= last


def reached_by(missing: pa.Table, work: Work, windows: Iterable[Window]) -> Iterator[Fault]:
    """Yield a fault for each window that lost no record itself, but whose work may have.

    A change has all its calls in the window where it began, whenever they were made.
    """
    sums = missing.drop_null().group_by("session")
    rows = sums.aggregate([("started_at", "min"), ("started_at", "max")]).sort_by("session")
    spans = {
        row["session"]: (as_utc(row["started_at_min"]), as_utc(row["started_at_max"]))
        for row in rows.to_pylist()
    }
    problem = "has lost records of another window, which may bear on work that began in this one"
    by_day = ByDay(work.pieces, lambda piece: [piece.started_at])
    for window in (window for window in windows if not len(window.select(missing))):
        pieces = [piece for piece in by_day.near(window) if window.holds(piece.started_at)]
        for session, span in spans.items():
            if hit := next((p for p in pieces if _may_rest_on(p, session, span, work)), None):
                ref = session_ref(session)
                yield Fault(ref, None, problem, _REMEDY, "consistent", hit.started_at)
