"""What became of each source's records, so that none is dropped silently."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted
from ruhroh_assets.pipeline.bill_files import BILL_FILES
from ruhroh_assets.pipeline.call_files import CALL_FILES, all_calls, placing_times
from ruhroh_assets.pipeline.run_files import RUN_FILES, all_runs
from ruhroh_assets.readers.base import Section
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.reading import Reading
from ruhroh_assets.study.settings import SECTIONS
from ruhroh_assets.study.sources import EVERYTHING, Sources
from ruhroh_assets.technical.calls import IS_CALL
from ruhroh_assets.technical.runs import Run


@dataclass(frozen=True)
class Intake:
    """One source. What was read is what counts, plus what was deduplicated or left out."""

    reading: Reading
    noun: str
    rows: int
    copies: int  # among the rows

    def _reasons(self, duplicate: bool) -> dict[str, int]:
        counts = Counter({"a copy of another": self.copies} if duplicate else {})
        for item in self.reading.left_out:
            if item.duplicate == duplicate:
                counts[item.reason] += item.count
        return dict(sorted((+counts).items()))

    def wire(self) -> Json:
        return {
            "format": self.reading.reader.name,
            "files": len(self.reading.refs),
            "record": self.noun,
            "read": self.rows + sum(item.count for item in self.reading.left_out),
            "counted": self.rows - self.copies,
            "deduplicated": self._reasons(duplicate=True),
            "left_out": self._reasons(duplicate=False),
        }

    def cells(self) -> list[str]:
        facts = self.wire()
        return [
            self.reading.id,
            self.reading.reader.title,
            f"{facts['files']:,}",
            f"{facts['read']:,}",
            counted(facts["counted"], self.noun),
            *(
                "; ".join(f"{count:,} ({reason})" for reason, count in facts[key].items())
                for key in ("deduplicated", "left_out")
            ),
        ]


def _intakes(sources: Sources, window: Window, section: Section) -> Iterator[Intake]:
    if section == "runs":
        runs = sources.gather(RUN_FILES.gather, window)
        for part in runs.evidence.readings:
            yield Intake(part, "run", len(part.table(Run)), len(part.rows_among(runs.copies)))
    elif section == "calls":
        calls = sources.gather(CALL_FILES.gather, window)
        for part in calls.evidence.readings:
            kept, copies = (
                len(part.rows_among(spans).filter(IS_CALL)) for spans in (calls.spans, calls.copies)
            )
            yield Intake(part, "call", kept + copies, copies)
    elif section == "bills":
        for part in sources.gather(BILL_FILES.gather, window).readings:
            yield Intake(part, "row", sum(map(len, part.tables.values())), 0)
    else:
        for part in sources.evidence(section).within(window).readings:
            yield Intake(part, "row", sum(map(len, part.tables.values())), 0)


def intakes(
    sources: Sources, window: Window = EVERYTHING, sections: Iterable[Section] = SECTIONS
) -> list[Intake]:
    return [intake for section in sections for intake in _intakes(sources, window, section)]


def intake_table(sources: Iterable[Intake]) -> Figures:
    columns = ["Source", "Format", "Files", "Read", "Counted", "Deduplicated", "Left out"]
    return Figures("Sources", columns, [source.cells() for source in sources])


@dataclass(frozen=True)
class Strays:
    """What no window holds."""

    count: int  # of runs
    undated: int
    left_out: dict[str, int]  # records that gave no row, by reason
    calls: int

    @classmethod
    def of(cls, sources: Sources) -> "Strays":
        runs, windows = all_runs(sources).select(["started_at"]), sources.windows.values()
        times = placing_times(all_calls(sources).filter(IS_CALL), all_runs(sources))
        calls = pa.table({"started_at": times})
        for window in windows:
            runs, calls = runs.filter(~window.condition), calls.filter(~window.condition)
        left_out: Counter[str] = Counter()
        for reading in sources.evidence("runs").readings:
            for item in reading.left_out:
                if not any(window.holds(item.at) for window in windows):
                    left_out[item.reason] += item.count
        undated = pc.count(runs["started_at"], "only_null").as_py()
        return cls(len(runs), undated, dict(sorted(left_out.items())), len(calls))

    @property
    def notes(self) -> list[str]:
        undated = f" ({self.undated:,} without a start time)" if self.undated else ""
        runs = (
            f"Outside every window: {counted(self.count, 'run')}{undated}. To include them, widen "
            "a window in study.yaml, or add one without a start and an end."
        )
        calls = f"Outside every window, or without a time: {counted(self.calls, 'call')}."
        return (
            [runs] * bool(self.count)
            + [calls] * bool(self.calls)
            + [
                f"Left out, and in no window: {counted(count, 'record')}, {reason}."
                for reason, count in self.left_out.items()
            ]
        )
