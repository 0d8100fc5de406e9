"""The spans of a Ruhroh trace whose `eventTypes` tell of changes to files."""

from collections.abc import Iterator, Sequence

from ruhroh_assets.analysis.findings.traces import Move
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.ruhroh.folder import TRACE
from ruhroh_assets.readers.ruhroh.reader import RuhrohReader, RuhrohSettings
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.traces import parse_trace

_UNDONE = {"change.reverted", "change.replaced"}


class ChangeReader(RuhrohReader):
    def units(self, files: Sequence[SourceFile], settings: RuhrohSettings) -> Iterator[Unit]:
        for unit in super().units(files, settings):
            trace = next((file for file in unit.others if file.name == TRACE), None)
            if trace and b'"change.' in trace.content:
                yield unit
            if trace:
                trace.release()

    def read(self, unit: Unit, settings: RuhrohSettings) -> Iterator[Item]:
        run = next(iter(super().read(unit, settings)), None)
        trace = next(file for file in unit.others if file.name == TRACE)
        for span in parse_trace(trace.content).spans:
            events = set(span.event_types or ())
            if isinstance(run, Run) and events & {"change.applied", *_UNDONE}:
                yield Move(
                    file=run.file,
                    run_id=run.run_id,
                    trace_id=span.trace_id,
                    span_id=f"change {span.span_id}",
                    kind="change",
                    status="ok",
                    changes=int("change.applied" in events),
                    undone=len(events & _UNDONE),
                )
