"""What became of each source's records, so that none is dropped silently."""

from collections import Counter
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
    """What no window holds."""

    count: int  # of runs
    undated: int
    left_out: dict[str, int]  # records that gave no row, by reason

    @classmethod
    def of(cls, sources: Sources) -> "Strays":
        runs, windows = all_runs(sources).select(["started_at"]), sources.windows.values()
        for window in windows:
            runs = runs.filter(~window.condition)
        left_out: Counter[str] = Counter()
        for reading in sources.evidence("runs").readings:
            for item in reading.left_out:
                if not any(window.holds(item.at) for window in windows):
                    left_out[item.reason] += item.count
        undated = pc.count(runs["started_at"], "only_null").as_py()
        return cls(len(runs), undated, dict(sorted(left_out.items())))

    @property
    def notes(self) -> list[str]:
        undated = f" ({self.undated:,} without a start time)" if self.undated else ""
        runs = (
            f"Outside every window: {counted(self.count, 'run')}{undated}. To include them, widen "
            "a window in study.yaml, or add one without a start and an end."
        )
        return [runs] * bool(self.count) + [
            f"Left out, and in no window: {counted(count, 'record')}, {reason}."
            for reason, count in self.left_out.items()
        ]
