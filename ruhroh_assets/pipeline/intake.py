"""What became of each source's records, so that none is dropped silently."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow.compute as pc

from ruhroh_assets.core.words import counted
from ruhroh_assets.pipeline.run_files import all_runs
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.reading import Evidence, Reading
from ruhroh_assets.study.sources import Sources


def _row(reading: Reading) -> list[str]:
    reasons = Evidence([reading]).left_out
    return [
        reading.id,
        reading.reader.title,
        f"{len(reading.refs):,}",
        f"{sum(map(len, reading.tables.values())):,}",
        "; ".join(f"{count:,} ({reason})" for reason, count in reasons.items()),
    ]


def intake_table(readings: Iterable[Reading]) -> Figures:
    columns = ["Source", "Format", "Files", "Read", "Left out"]
    return Figures("Sources", columns, [_row(reading) for reading in readings])


@dataclass(frozen=True)
class Strays:
    """The runs that no window holds."""

    count: int
    undated: int

    @classmethod
    def of(cls, sources: Sources) -> "Strays":
        runs = all_runs(sources).select(["started_at"])
        for window in sources.windows.values():
            runs = runs.filter(~window.condition)
        return cls(len(runs), pc.count(runs["started_at"], "only_null").as_py())

    def __str__(self) -> str:
        undated = f" ({self.undated:,} without a start time)" if self.undated else ""
        return (
            f"Outside every window: {counted(self.count, 'run')}{undated}. To include them, widen "
            "a window in study.yaml, or add one without a start and an end."
        )
