"""One run's folder, and the checks that its files must pass before they give rows."""

import contextlib
import re
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ruhroh_assets.core.contract import describe, field_path
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, Gate
from ruhroh_assets.core.limits import check_lines
from ruhroh_assets.core.privacy import breaches
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.ruhroh.remarks import file_warnings
from ruhroh_assets.readers.ruhroh.result import dig, text_at
from ruhroh_assets.readers.ruhroh.usage import instant
from ruhroh_assets.technical.envelope import Envelope
from ruhroh_assets.technical.traces import TraceSpan, parse_trace, unresolved_refs

TRACE = "ruhroh-economic-trace.jsonl"
M = TypeVar("M", bound=BaseModel)

_RESTORE = "Restore the run's files as Ruhroh wrote them, or run the sample again."
_REMEDIES: dict[Gate, str] = {
    "privacy": "Have the connector record only numbers, hashes and opaque ids, and run it again.",
}


class RunFolder:
    """Gathers faults, which hold a gate, and warnings, which only stop publication."""

    def __init__(self, unit: Unit) -> None:
        self.result = unit.main
        self.beside = {file.name: file for file in unit.others}
        self.document: Any = unit.main.json(exact=False)
        self.faults: list[Fault] = []
        self.warnings = file_warnings(self.beside)
        self.started_at: datetime | None = None
        with contextlib.suppress(ValueError):  # the result's own contract reports it
            self.started_at = instant(text_at(self.document, "runManifest.timing.startedAt"))

    def refuse(
        self, place: str | None, problem: str, gate: Gate, file: SourceFile | None = None
    ) -> None:
        name, remedy = (file or self.result).ref, _REMEDIES.get(gate, _RESTORE)
        self.faults.append(Fault(name, place or None, problem, remedy, gate, self.started_at))

    def validated(self, model: type[M], value: object, *location: str) -> M | None:
        """A wrong shape is unreadable. A broken rule across fields is inconsistent."""
        try:
            return model.model_validate(value)
        except ValidationError as error:
            for item in error.errors(include_url=False, include_input=False)[:LISTED_FAULTS]:
                across = item["type"] == "value_error" and not item["loc"]
                place = field_path((*location, *item["loc"]))
                self.refuse(place, describe(item), "consistent" if across else "readable")
            return None

    def embedded(self, model: type[M], key: str) -> M | None:
        """Ruhroh repeats a contract in up to four places, and the first one counts."""
        for holder in ("runAgent.", "runManifest.runAgent.", "runManifest.", ""):
            if (value := dig(self.document, holder + key)) is not None:
                return self.validated(model, value, *(holder + key).split("."))
        return None

    def check_target(self, target: object) -> None:
        """The target is published whole, so it is held to the rule for traces."""
        for breach in breaches(target):
            self.refuse(f"runManifest.benchmarkTarget.{breach.position}", breach.rule, "privacy")

    def spans(self, envelope: Envelope | None) -> list[TraceSpan]:
        ref = envelope.trace_ref if envelope else None
        file = self.beside.get(re.split(r"[/\\]", ref.artifact)[-1] if ref else TRACE)
        if file is None:
            if ref:
                self.refuse("traceRef", "names a trace that is not beside the result", "hashes")
            elif envelope:
                self.warnings.append(f"{TRACE} is missing")
            return []
        earlier = len(self.faults)
        if ref and ref.sha256 != file.sha256:
            self.refuse(None, "does not match traceRef.sha256 in the result", "hashes", file)
        check_lines(file.ref, file.content)
        trace = parse_trace(file.content)
        # Privacy first, so that a flood of other errors can't push it off the list.
        errors = sorted(trace.errors, key=lambda error: error.gate != "privacy")
        for error in errors[:LISTED_FAULTS]:
            self.refuse(f"line {error.line}", error.problem, error.gate, file)
        if trace.partial:
            self.warnings.append("the trace is partial: its last line was cut off")
        elif ref and len(self.faults) == earlier and ref.span_count != len(trace.spans):
            self.refuse("traceRef.spanCount", "is not the trace's number of spans", "consistent")
        if envelope and unresolved_refs(trace.spans, envelope.observations):
            self.warnings.append("a span cites an observation that the envelope lacks")
        return trace.spans
