"""The two tables of the human plane. Every log is read into them."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.tables import Row
from ruhroh_assets.human.work import EARLIEST, LATEST, Kind, Period, Verification, Work


def target_hash(name: str) -> str:
    return sha256(name.casefold())


@dataclass(slots=True, kw_only=True)
class WorkEvent(Row):
    """Something that a person did. Who it was, and why, is never read."""

    TABLE: ClassVar[str] = "human_work"

    event_hash: str | None = None  # of the log's own id for it, which may be free text
    kind: Kind
    started_at: datetime
    ended_at: datetime | None = None
    minutes: float | None = None
    # These are only compared. In a log, "Agent" may be a person and "Run" a remark.
    run_hash: str | None = None
    target_hash: str | None = None

    @property
    def work(self) -> Work:
        return Work(self.kind, self.started_at, self.ended_at, self.minutes)


@dataclass(slots=True, kw_only=True)
class LogScope(Row):
    """What one file says about itself. Without a period, it may concern any window."""

    TABLE: ClassVar[str] = "human_work_logs"

    complete: bool
    covers_from: datetime | None = None
    covers_until: datetime | None = None
    verification: Verification = "measured"
    workload: str | None = None

    @property
    def period(self) -> Period:
        return Period(self.covers_from or EARLIEST, self.covers_until or LATEST)
