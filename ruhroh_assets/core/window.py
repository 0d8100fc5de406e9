"""Observation windows: half-open spans of time, which may overlap."""

import re
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

WINDOW_ID_RULE = "letters, digits, '.', '_' and '-', starting with a letter or digit, up to 64"


def is_window_id(text: str) -> bool:
    """An id becomes a folder's name, and Dagster accepts any text as a partition key."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", text)) and ".." not in text


@dataclass(frozen=True)
class Margins:
    """The smallest changes against a baseline that matter in practice."""

    quality: float = 0.05  # a fall in the pass rate; the others are ratios
    latency: float = 1.25  # of the p95 wall time
    consumption: float = 1.1  # of what an accepted outcome uses
    price: float = 1.05  # of money per token, up or down


@dataclass(frozen=True)
class Window:
    """Holds what starts in [start, end). Without bounds it holds everything, undated rows too."""

    id: str
    start: datetime | None = None
    end: datetime | None = None
    baseline: str | None = None
    margins: Margins = Margins()  # against that baseline

    @property
    def bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def holds(self, moment: datetime | None) -> bool:
        if moment is None:
            return not self.bounded
        return (not self.start or self.start <= moment) and (not self.end or moment < self.end)

    @property
    def condition(self) -> pc.Expression:
        """`holds`, for a table with a `started_at` column."""
        started, inside = pc.field("started_at"), pc.scalar(True)
        if self.start:
            inside &= started.is_valid() & (started >= self.start)
        if self.end:
            inside &= started.is_valid() & (started < self.end)
        return inside

    def select(self, table: pa.Table) -> pa.Table:
        return table.filter(self.condition) if self.bounded else table
