"""What a connector is asked, what it prints, and what a step of its check concludes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, Self, TypedDict

from pydantic import Field, ValidationError, field_validator, model_validator

from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import (
    Contract,
    Json,
    OpenContract,
    Opt,
    Ordinal,
    Settings,
    Text,
    is_relative_path,
    problems,
    require,
)
from ruhroh_assets.core.faults import Fault, Verdict
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.limits import DAMAGED_LINES, RECORDING_BYTES, too_large
from ruhroh_assets.core.privacy import breaches, breaches_in_fragment
from ruhroh_assets.technical.adapters import AdapterManifest
from ruhroh_assets.technical.budgets import BudgetOutcome, ResourceBudgets
from ruhroh_assets.technical.observations import Observation, normalize
from ruhroh_assets.technical.traces import TraceSpan, graph_errors, parse_trace


class RunAgentResult(OpenContract):
    """A turn's status, with the observations and spans that it adds to its run."""

    version: Literal["ruhroh_run_agent_result_v2"]
    status: Literal[
        "goal_satisfied",
        "continue",
        "cannot_satisfy",
        "policy_blocked",
        "out_of_scope",
        "runtime_failure",
        "infra_failure",
        "cancelled",
    ]
    run_id: Opt[Text] = None
    thread_id: Opt[Text] = None
    adapter_version: Opt[Text] = None
    model: Opt[Json] = None
    economics_observations: Opt[list[Observation]] = None
    economic_trace_spans: Opt[list[TraceSpan]] = None
    adapter_manifest: Opt[AdapterManifest] = None
    resource_budget_outcome: Opt[BudgetOutcome] = None
    artifacts: Opt[dict[str, str]] = None

    @model_validator(mode="after")
    def _its_evidence_holds_together(self) -> Self:
        series = normalize(self.economics_observations or []).errors
        graph = graph_errors(self.economic_trace_spans or [])
        errors = [f"economicsObservations{error.removeprefix('observations')}" for error in series]
        errors += [f"economicTraceSpans[{position}].{problem}" for position, problem in graph]
        require(not errors, "; ".join(errors[:10]))
        return self


Status = Literal["passed", "failed", "not_run"]
TURNS = 2

STEPS = ("privacy", "conformance", "live_run", "budget_refusal")

OUTPUT = "The command's output"
_REMOVE = "Have the connector leave that out, or write only its hash."
_FORMAT = "Write one ruhroh_run_agent_result_v2 on each line, in UTF-8, and nothing else."


class Connector(Settings):
    """A connector's YAML file. Its scalars arrive as text, so validate it with `strict=False`."""

    version: Literal["1"]
    manifest: AdapterManifest
    fixture: Text
    command: Annotated[list[str], Field(min_length=1)]
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> object:
        require(version == "1", "must be 1; a higher one needs a newer ruhroh-assets")
        return version

    @field_validator("command", mode="before")
    @classmethod
    def _is_no_shell_line(cls, command: object) -> object:
        require(isinstance(command, list), "must be a list such as [python3, agent.py]")
        return command


class Request(Contract):
    """What the command finds on its standard input."""

    version: Literal["ruhroh_assets_connector_request_v1"]
    run_id: Text
    turns: Ordinal
    budgets: Opt[ResourceBudgets] = None
    provider_url: Opt[Text] = None  # stands in for every provider


@dataclass(frozen=True)
class Execution:
    """One run of the command, as seen from outside."""

    run_id: str
    started_at: datetime
    ended_at: datetime
    printed: bytes = b""
    failure: str | None = None  # completes "The command ..."
    remedy: str = ""
    reached_provider: bool = False


class StepReport(TypedDict):
    name: str
    status: Status
    findings: list[str]
    remedies: list[str]
    evidence: list[FileRef]


class ConnectorReport(TypedDict):
    """What `connector check` stores, and prints with `--json`."""

    version: str
    adapterId: str
    adapterVersion: str
    manifestSha256: str
    descriptionSha256: str
    status: Literal["passed", "experimental"]
    steps: list[StepReport]


@dataclass(frozen=True)
class Evidence:
    """A file that shows why a step passed."""

    name: str  # with its file extension
    content: bytes

    def ref(self, folder: str) -> FileRef:
        """Return its path and hash. The name has the hash too, so no later check replaces it."""
        stem, _, extension = self.name.partition(".")
        digest = sha256(self.content)
        return {"path": f"{folder}/{stem}-{digest[:16]}.{extension}", "sha256": digest}


@dataclass(frozen=True)
class Outcome:
    """What one step concluded."""

    status: Status
    findings: tuple[str, ...]
    remedies: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()

    @classmethod
    def passed(cls, finding: str, first: Evidence, *more: Evidence) -> Self:
        return cls("passed", (finding,), evidence=(first, *more))

    @classmethod
    def failed(cls, finding: str, remedy: str) -> Self:
        return cls("failed", (finding,), (remedy,))

    @classmethod
    def not_run(cls, finding: str, remedy: str) -> Self:
        return cls("not_run", (finding,), (remedy,))

    @classmethod
    def of(cls, faults: Sequence[Fault]) -> Self:
        findings = list(dict.fromkeys(fault.finding for fault in faults))
        short = Verdict.failing("", findings, (fault.remedy for fault in faults))
        return cls("failed", short.findings, short.remedies)


def reserved(manifest: AdapterManifest) -> dict[str, Outcome] | None:
    """Return every step as not run if the connector is named Kestrel, or else None."""
    # Any file can borrow the name, and a pass would be read as a pass of the real Kestrel.
    if "kestrel" not in manifest.adapter_id.casefold():
        return None
    finding = "Kestrel isn't available to this project, so nothing is passed under its name."
    return dict.fromkeys(STEPS, Outcome.not_run(finding, "Give your connector its own adapterId."))


def all_evidence(outcomes: Mapping[str, Outcome]) -> Iterable[Evidence]:
    return (item for outcome in outcomes.values() for item in outcome.evidence)


def build_report(
    manifest: AdapterManifest, description: bytes, outcomes: Mapping[str, Outcome], folder: str
) -> ConnectorReport:
    """Return the report. A connector stays experimental unless every step passed."""
    passed = all(outcomes[name].status == "passed" for name in STEPS)
    return {
        "version": "ruhroh_assets_connector_check_v1",
        "adapterId": manifest.adapter_id,
        "adapterVersion": manifest.adapter_version,
        "manifestSha256": json_sha256(manifest.wire()),
        "descriptionSha256": sha256(description),
        "status": "passed" if passed else "experimental",
        "steps": [
            {
                "name": name,
                "status": outcomes[name].status,
                "findings": list(outcomes[name].findings),
                "remedies": list(outcomes[name].remedies),
                "evidence": [item.ref(folder) for item in outcomes[name].evidence],
            }
            for name in STEPS
        ],
    }


def observations_of(turns: Sequence[RunAgentResult]) -> list[Observation]:
    return [item for turn in turns for item in turn.economics_observations or []]


def spans_of(turns: Sequence[RunAgentResult]) -> list[TraceSpan]:
    return [span for turn in turns for span in turn.economic_trace_spans or []]


def _private(document: object) -> list[str]:
    if found := list(breaches(document)):
        return list(map(str, found))
    spans = document.get("economicTraceSpans") if isinstance(document, dict) else None
    if not isinstance(spans, list):
        return []
    trace = parse_trace("".join(f"{json.dumps(span)}\n" for span in spans).encode())
    leaks = (error for error in trace.errors if error.check == "privacy")
    return [f"economicTraceSpans[{leak.line - 1}]: {leak.problem}" for leak in leaks]


def _loose_text(turn: RunAgentResult) -> Iterator[str]:
    """Yield where the turn could carry private text, since a result's contract is open."""
    if turn.model_extra:
        yield "has a key outside the result's contract, which could hold anything"
    if not all(map(is_relative_path, (turn.artifacts or {}).values())):
        yield "artifacts: has a path that is not relative"


@dataclass
class Recording:
    """A fixture, or what a command printed."""

    name: str
    content: bytes
    turns: list[RunAgentResult] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Recording":
        found = cls(name, content)
        if len(content) > RECORDING_BYTES:
            found.faults += too_large(name, RECORDING_BYTES, remedy="Keep a few short runs.").faults
            return found
        for number, line in enumerate(content.splitlines(), 1):
            if line.strip() and len(found.faults) < DAMAGED_LINES:
                found._add(f"line {number}", line)
        if not found.turns and not found.faults:
            found._refuse(None, ["has no turn"], _FORMAT)
        return found

    def _refuse(self, place: str | None, found: Sequence[object], remedy: str) -> None:
        self.faults += [Fault(self.name, place, str(problem), remedy) for problem in found]

    def _add(self, place: str, line: bytes) -> None:
        try:
            document = load_json(line, distinct_keys=True)
        except JsonPastLimit as error:
            return self._refuse(place, [error], error.remedy)
        except ValueError:
            self._refuse(place, breaches_in_fragment(line), _REMOVE)
            return self._refuse(place, ["is not JSON with each key once"], _FORMAT)
        if private := _private(document):
            return self._refuse(place, private, _REMOVE)
        try:
            self.turns.append(turn := RunAgentResult.model_validate(document))
        except ValidationError as error:
            return self._refuse(place, problems(error), _FORMAT)
        return self._refuse(place, list(_loose_text(turn)), _REMOVE)

    def runs(self) -> list[list[RunAgentResult]]:
        """Return the turns of each `runId`, in the order that they were written."""
        runs: dict[str | None, list[RunAgentResult]] = {}
        for turn in self.turns:
            runs.setdefault(turn.run_id, []).append(turn)
        return list(runs.values())
