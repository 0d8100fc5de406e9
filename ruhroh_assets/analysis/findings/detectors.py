"""Ruhroh's findings and its six detectors, which the asset and the command `findings` share."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import (
    Contract,
    Count,
    Distinct,
    Json,
    NonNegative,
    OpenContract,
    Opt,
    RelativePath,
    SchemaUrl,
    Sha256,
    Text,
    Timestamp,
    build,
    require,
)
from ruhroh_assets.core.privacy import breaches
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted

DetectorId = Literal[
    "context_amplification",
    "retry_loop_amplification",
    "unnecessary_reasoning",
    "cache_misuse",
    "rework",
    "unpinned_model_alias",
]
Status = Literal["confirmed", "candidate", "not_observable"]
# An empty list would be of both kinds, which Ruhroh's schema refuses.
_Series = Annotated[list[float] | list[str], Field(min_length=1)]
_EACH_CALL = (
    "Keep Harbor's ATIF trajectories or Inspect's events, write one Ruhroh span for each call, "
    "or list traces or response logs under `calls:` with a `run_key`."
)
_SIZES_ONLY = "Prompts are never compared, only their sizes."


def _one_message(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """Give one error for a bad measurement, where pydantic would give one for each type."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError("must be a number, or a non-empty list of numbers or of names") from None


class FindingEvidence(Contract):
    artifact: RelativePath
    sha256: Sha256
    pointer: Opt[Text] = None


class Measurements(OpenContract):
    """What a detector measured. Findings are public, so no further one may be free text."""

    __pydantic_extra__: dict[str, Annotated[float | _Series, WrapValidator(_one_message)]]

    turn_input_tokens: Opt[list[NonNegative]] = None
    repeated_input_tokens: Opt[NonNegative] = None
    equivalent_retry_count: Opt[NonNegative] = None
    retry_count: Opt[NonNegative] = None
    reasoning_tokens: Opt[NonNegative] = None
    lower_reasoning_tokens: Opt[NonNegative] = None
    cache_eligible_input_tokens: Opt[NonNegative] = None
    cached_input_tokens: Opt[NonNegative] = None
    reverted_or_replaced_changes: Opt[NonNegative] = None
    observed_model_fingerprints: Opt[list[Text]] = None

    @model_validator(mode="after")
    def _holds_no_private_text(self) -> Self:
        texts = {
            name: value
            for name, value in self.__pydantic_extra__.items()
            if isinstance(value, list) and isinstance(value[0], str)
        }
        found = [str(breach) for breach in breaches(texts)]
        require(not found, "; ".join(found))
        return self


class Scope(Contract):
    benchmark_target_id: Text
    scenario_id: Opt[Text] = None
    run_ids: list[Text]


class FindingScope(Scope):
    run_ids: Distinct[Text]


class Countercase(OpenContract):
    """The same work under a condition that should remove the pattern."""

    present: bool
    equal_quality: bool
    relevant_coverage_complete: bool
    evidence_refs: list[FindingEvidence]


class Assessment(OpenContract):
    detector_id: DetectorId
    detector_version: Text = "1.0.0"
    scope: Scope
    measurements: Measurements
    evidence_refs: list[FindingEvidence]
    counter_evidence: list[Text] = []
    confounders: list[Text] = []
    controlled_countercase: Opt[Countercase] = None


class ConfirmationChecks(Contract):
    signature_observed: bool
    controlled_countercase: bool
    equal_quality: bool
    relevant_coverage_complete: bool


class Finding(Contract):
    version: Literal["ruhroh_finding_v1"]
    id: Text
    detector_id: DetectorId
    detector_version: Text
    status: Status
    scope: FindingScope
    signature: Text
    measurements: Measurements
    evidence_refs: Distinct[FindingEvidence]
    counter_evidence: list[Text]
    confounders: list[Text]
    confidence: Literal["none", "low", "medium", "high"]
    suggested_experiment: Text
    confirmation_checks: ConfirmationChecks

    @model_validator(mode="after")
    def _confirmed_has_its_evidence(self) -> Self:
        if self.status == "confirmed":
            for name, passed in self.confirmation_checks.wire().items():
                require(passed, f"the status confirmed needs confirmationChecks.{name}")
            require(self.evidence_refs, "the status confirmed needs evidenceRefs")
        return self


class FindingCounts(Contract):
    confirmed: Count
    candidate: Count
    not_observable: Annotated[Count, Field(alias="not_observable")]


class FindingsDocument(Contract):
    """Patterns of wasted work, each with its evidence and how far that carries it."""

    schema_url: SchemaUrl = None
    version: Literal["ruhroh_findings_v1"]
    created_at: Timestamp
    findings: list[Finding]
    counts: FindingCounts

    @model_validator(mode="after")
    def _counts_agree(self) -> Self:
        found: Counter[str] = Counter(finding.status for finding in self.findings)
        for status, count in self.counts.wire().items():
            require(count == found[status], f"counts.{status} must be {found[status]}, as listed")
        return self


class Reading(NamedTuple):
    """Whether measurements show a detector's pattern, and what they show in words."""

    has_signature: bool
    description: str


class Detector(NamedTuple):
    """A detector's rule, the measurements that it needs, and the experiment that confirms it."""

    read: Callable[[Measurements], Reading | None]  # None without the measurements that it needs
    needs: str
    experiment: str


class Advice(NamedTuple):
    """For people: what a detector needs, how to record that, and what else could explain it."""

    title: str
    needs: str
    record: str
    confounder: str


def _context(measured: Measurements) -> Reading | None:
    turns, repeated = measured.turn_input_tokens or [], measured.repeated_input_tokens
    if len(turns) < 2:
        return None
    rising = all(earlier <= later for earlier, later in pairwise(turns))
    trend = f"Input tokens {'never fell' if rising else 'fell'} over {len(turns):,} turns."
    repeats = "not measured" if repeated is None else f"{repeated:,.15g}"
    return Reading(rising and bool(repeated), f"{trend} Repeated input tokens: {repeats}.")


def _retries(measured: Measurements) -> Reading | None:
    retries, same = measured.retry_count, measured.equivalent_retry_count
    if retries is None or same is None:
        return None
    return Reading(same > 0, f"Retries that repeated an attempt: {same:,.15g} of {retries:,.15g}.")


def _reasoning(measured: Measurements) -> Reading | None:
    used, lower = measured.reasoning_tokens, measured.lower_reasoning_tokens
    if used is None or lower is None:
        return None
    return Reading(lower < used, f"Reasoning tokens: {used:,.15g}; at lower effort: {lower:,.15g}.")


def _cache(measured: Measurements) -> Reading | None:
    eligible, cached = measured.cache_eligible_input_tokens, measured.cached_input_tokens
    if eligible is None or cached is None:
        return None
    description = f"Input tokens read from the cache: {cached:,.15g} of {eligible:,.15g} eligible."
    return Reading(eligible > 0 and cached == 0, description)


def _rework(measured: Measurements) -> Reading | None:
    undone = measured.reverted_or_replaced_changes
    if undone is None:
        return None
    return Reading(undone > 0, f"Changes reverted or replaced: {undone:,.15g}.")


def _alias(measured: Measurements) -> Reading | None:
    distinct = len(set(measured.observed_model_fingerprints or ()))
    if not distinct:
        return None
    return Reading(distinct > 1, f"The runs show {counted(distinct, 'model fingerprint')}.")


DETECTORS: dict[DetectorId, Detector] = {
    "context_amplification": Detector(
        _context,
        "turnInputTokens for two or more turns",
        "Run the same tasks with the context compacted between turns.",
    ),
    "retry_loop_amplification": Detector(
        _retries,
        "retryCount and equivalentRetryCount",
        "Run the same tasks with a limit on retries that change nothing.",
    ),
    "unnecessary_reasoning": Detector(
        _reasoning,
        "reasoningTokens and lowerReasoningTokens",
        "Run the same tasks at a lower reasoning effort.",
    ),
    "cache_misuse": Detector(
        _cache,
        "cacheEligibleInputTokens and cachedInputTokens",
        "Run the same tasks with caching on and the start of the prompt kept fixed.",
    ),
    "rework": Detector(
        _rework,
        "revertedOrReplacedChanges",
        "Run the same tasks with each change checked before it is applied.",
    ),
    "unpinned_model_alias": Detector(
        _alias,
        "observedModelFingerprints",
        "Run the same tasks on a dated model version in place of the alias.",
    ),
}


ADVICE: dict[DetectorId, Advice] = {
    "context_amplification": Advice(
        "Context amplification",
        "the input tokens and time of each single call",
        _EACH_CALL,
        f"{_SIZES_ONLY} The agent may need its history.",
    ),
    "retry_loop_amplification": Advice(
        "Retry loops",
        "the status, input tokens and time of each single call",
        _EACH_CALL,
        "Waiting for a slow command looks like a loop, and a retry may answer a passing fault.",
    ),
    "unnecessary_reasoning": Advice(
        "Unnecessary reasoning",
        "reasoning tokens",
        "Record the provider's count on each call, or as `reasoning_tokens` in a run table.",
        "Harder tasks may need the higher effort.",
    ),
    "cache_misuse": Advice(
        "Cache misuse",
        "the input tokens, cached tokens and time of each single call",
        f"{_EACH_CALL} Record cached tokens also when they are 0.",
        f"{_SIZES_ONLY} The host may have no cache, or a recorder may write 0 for no count.",
    ),
    "rework": Advice(
        "Rework",
        "the changes that the agent made to files",
        "Keep trajectories with their tool calls, or give Ruhroh spans the event types "
        "`change.applied`, `change.reverted` and `change.replaced`.",
        "Replacing a draft can be the cheapest way to a right answer.",
    ),
    "unpinned_model_alias": Advice(
        "Unpinned model alias",
        "the version of the model that answered",
        "Log each response's dated `model` or its `system_fingerprint`, or set "
        "`inference.modelVersion` on Ruhroh spans.",
        "The agent may ask for several versions on purpose, and a `system_fingerprint` also "
        "changes with the provider's servers.",
    ),
}


class _Request(OpenContract):
    assessments: list[Assessment]
    created_at: Opt[Timestamp] = None


def _overlap(one: FindingEvidence, other: FindingEvidence) -> bool:
    """Return whether two references are to the same bytes, and not to separate parts of them."""
    outer, inner = sorted((f"{ref.pointer or ''}/" for ref in (one, other)), key=len)
    return one.sha256 == other.sha256 and (outer == "/" or inner.startswith(outer))


def _finding(assessment: Assessment) -> Finding:
    """Return an assessment's finding, which is confirmed only by an independent counter-case."""
    detector, scope = DETECTORS[assessment.detector_id], assessment.scope
    reading = detector.read(assessment.measurements)
    counter = assessment.controlled_countercase
    refs, counter_refs = assessment.evidence_refs, counter.evidence_refs if counter else []
    scenario = scope.scenario_id or "suite"
    checks = build(
        ConfirmationChecks,
        signature_observed=bool(reading and reading.has_signature),
        controlled_countercase=bool(counter and counter.present),
        equal_quality=bool(counter and counter.equal_quality),
        relevant_coverage_complete=bool(counter and counter.relevant_coverage_complete),
    )
    # One trace can't confirm itself, whatever the flags say.
    independent = any(not any(_overlap(theirs, ref) for ref in refs) for theirs in counter_refs)
    if reading is None:
        status, confidence = "not_observable", "none"
    elif independent and all(checks.wire().values()):
        status, confidence = "confirmed", "high"
    else:
        status, confidence = "candidate", "medium" if reading.has_signature else "low"
    finding = {
        "version": "ruhroh_finding_v1",
        "id": ":".join((assessment.detector_id, scope.benchmark_target_id, scenario)),
        "detectorId": assessment.detector_id,
        "detectorVersion": assessment.detector_version,
        "status": status,
        "scope": {**scope.wire(), "runIds": sorted(set(scope.run_ids), key=plain)},
        "signature": reading.description if reading else f"Needs {detector.needs}.",
        "measurements": assessment.measurements,
        "evidenceRefs": list(dict.fromkeys(refs + counter_refs)),
        "counterEvidence": assessment.counter_evidence,
        "confounders": assessment.confounders,
        "confidence": confidence,
        "suggestedExperiment": detector.experiment,
        "confirmationChecks": checks,
    }
    return Finding.model_validate(finding)


def findings_of(assessments: Iterable[Assessment], created_at: str) -> FindingsDocument:
    """Return one finding for each assessment."""
    findings = [_finding(assessment) for assessment in assessments]
    counts = Counter(finding.status for finding in findings)
    document = {
        "version": "ruhroh_findings_v1",
        "createdAt": created_at,
        "findings": findings,
        "counts": {status: counts[status] for status in get_args(Status)},
    }
    return FindingsDocument.model_validate(document)


def build_findings(request: Json, now: datetime) -> Json:
    """Run the command `findings`. `now` is the default `createdAt`."""
    given = _Request.model_validate(request)
    return findings_of(given.assessments, given.created_at or format_instant(now)).wire()
