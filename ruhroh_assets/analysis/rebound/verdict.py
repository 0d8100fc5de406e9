"""The value of `rebound` and its check, with the study's `rebound:` block."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypedDict

from pydantic import BeforeValidator, Field

from ruhroh_assets.analysis.rebound.accounting import (
    KEY,
    Accounting,
    Amount,
    AnyCase,
    Assessment,
    Condition,
    ControlChange,
    Criteria,
    DemandEvidence,
    Dimension,
    Disposition,
    Downstream,
    HardGate,
    Judgement,
    Length,
    Margins,
    Pricing,
    Resource,
    ServiceLevel,
)
from ruhroh_assets.analysis.rebound.figures import Pair
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.contract import Settings, Text
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.words import listed
from ruhroh_assets.human.work import Period

# The columns of a table of tasks, beside `task` and `scenario`. No other dimension is a task's.
OF_TASKS: tuple[Dimension, ...] = (
    "task_class",
    "complexity",
    "risk_tier",
    "repository",
    "tool_surface",
)
IN_PACKET = "Rebound against"
_OF_WINDOW = "rebound.observed.{window}."
# A document's field, or the start of one, and where a study gives it.
_KEYS = {
    r"(?=downstream|hard_gates|service_levels|control_changes|pricing)": _OF_WINDOW,
    r"demand\.(?=demand_change)": _OF_WINDOW,
    r"cost_scope\.dollars_per_human_minute": "costs.human_per_hour, in the agent's currency",
    r"periods\.(?=minimum)|cost_scope\.(?=includes_verification)": "rebound.",
    r"quality_and_value\.delivered_value_metric": "rebound.value_metric",
    r"stratification": "rebound.strata",
}
_LEFT_OUT = "The cohort leaves out some attempts, so the totals lack what those used."
_REVIEW = (
    "Before you widen the route, settle each finding or cap its volume. "
    "Nothing here changes a route."
)
_NAMES = {
    "dollars": "Cost",
    "tokens": "Tokens",
    "compute_seconds": "Compute time",
    "energy_kwh": "Energy",
    "wall_clock_seconds": "Wall time",
    "human_review_minutes": "Human work",
}


class Switch(Settings):
    """A move of work from one target to another. Both targets' runs count in both windows."""

    old: Text = Field(alias="from")
    new: Text = Field(alias="to")


def _switch(value: object) -> object:
    return {"from": value, "to": value} if isinstance(value, str) else value


Subject = Annotated[Switch, BeforeValidator(_switch)]


class WindowFacts(Settings):
    """What the study declares of the subject's work in one window."""

    # These are read in the window, and again when it is another's baseline.
    delivered_value: Amount | None = None
    verification_cost: Amount | None = None
    compute_seconds: Amount | None = None
    energy_kwh: Amount | None = None
    runs_failing_gates: list[Text] = []
    runs_complete: bool = False  # so days with few or no runs are as they were
    # These describe the window against its baseline.
    subject: Subject | None = None
    downstream: Downstream = Downstream()
    hard_gates: list[HardGate] | None = None
    service_levels: list[ServiceLevel] | None = None
    control_changes: list[ControlChange] | None = None
    criteria: Criteria | None = None
    pricing: Pricing | None = None
    demand_change_explanation: Text | None = None
    induced_volume_estimate: Amount | None = None
    induced_demand_evidence: list[DemandEvidence] = []


class ReboundTerms(Settings):
    subject: Subject | None = None  # or else all of the window's runs
    # Or else as the runs' format suggests.
    volume: Annotated[Literal["demand", "planned"], AnyCase] | None = None
    minimum_days: Length | None = None
    dollars_per_human_minute: Amount | None = None  # `costs.human_per_hour` has replaced it
    includes_verification: bool | None = None
    value_metric: Text | None = None
    circuit_breaker: Text | None = None
    margins: Margins = Margins()
    observed: dict[str, WindowFacts] = {}  # by window

    def of(self, window_id: str) -> WindowFacts:
        return self.observed.get(window_id) or WindowFacts()


@dataclass(frozen=True)
class ReboundContext:
    """What `rebound` needs of a study for one window, beside the planes and the strata."""

    terms: ReboundTerms  # with the facts of this window and its baseline only
    asked: bool = False  # the study has a `rebound` block, so it asks whether to promote a route
    unknown_windows: tuple[str, ...] = ()  # that `rebound.observed` names
    workload: str | None = None  # of the decision, whose human work alone counts
    benchmark_sources: tuple[str, ...] = ()  # the ids of those whose runs a harness planned
    baseline_period: Period | None = None
    rate_currency: str | None = None  # of human time, whose rate is in `terms`; or else the money's
    digest: str = ""


class PublicVerdict(TypedDict):
    """What a packet may say. It is in words, and follows from no estimate."""

    version: str
    subject: str | None
    target: str | None  # None where the subject is all runs
    baselineId: str | None
    overallDisposition: Judgement
    dispositionByResource: dict[Resource, Disposition]
    firedConditions: list[Condition]
    costView: str | None


class ReboundSummary(TypedDict, total=False):
    rebound: dict[Resource, Disposition]
    rebound_overall: Judgement
    artifacts: dict[str, str]


class ReboundDetails(TypedDict, total=False):
    not_assessed: str  # why there is no document
    remarks: list[str]  # on how the document was filled


class Rebound(Artifact):
    """Whether a lower cost for each run lowered the total since the baseline."""

    ASSET = "rebound"
    FILE = "rebound-accounting.json"
    ASSESSMENT = "rebound-assessment.json"
    ARITHMETIC = "rebound-arithmetic.json"
    RECEIPT = "rebound-receipt.json"
    VERDICT = "rebound-verdict.json"

    summary: ReboundSummary
    details: ReboundDetails

    @cached_property
    def accounting(self) -> Accounting | None:
        """The filled document, or None where rebound was not assessed."""
        return Accounting.model_validate(self.json(self.FILE)[KEY]) if self.has(self.FILE) else None

    @cached_property
    def assessment(self) -> Assessment | None:
        """What follows from it once noise and lookalikes are allowed for. It may have estimates."""
        if not self.has(self.ASSESSMENT):
            return None
        return Assessment.model_validate(self.json(self.ASSESSMENT))

    @cached_property
    def public_verdict(self) -> PublicVerdict | None:
        return self.json(self.VERDICT) if self.has(self.VERDICT) else None


def label(name: Resource, found: Assessment) -> str:
    """Return a resource's name for people. Money's says which view it came from."""
    view = found.total_cost.view
    return f"{view.capitalize()} cost" if name == "dollars" and view else _NAMES[name]


def overall(accounting: Accounting, found: Assessment) -> str:
    """Say what the overall disposition is."""
    said = found.overall_disposition.replace("_", " ")
    return f'The verdict on {accounting.subject_ref} is "{said}".'


def missing_in_study(accounting: Accounting, found: Assessment) -> list[str]:
    """Return the missing evidence, with each field named as study.yaml names it."""
    lines = []
    for line in found.missing_evidence:
        field = line.partition(":")[0]
        name = field.removeprefix("resources.")
        if use := next((u for n, u in accounting.resources.items() if n == name and u), None):
            line = use.reason or line.replace(f"{field}: an", "An")
        elif field == "cost_scope.includes_retries":
            line = _LEFT_OUT
        for pattern, key in _KEYS.items():
            if start := re.match(pattern, line):
                line = key.format(window=accounting.observation_period) + line[start.end() :]
                break
        lines.append(line)
    return list(dict.fromkeys(lines))


def in_packet(verdict: PublicVerdict | None, target: str) -> list[str]:
    """Return what a stored verdict has to say about a target."""
    if not verdict or verdict["target"] not in (None, target):
        return []
    strict = [
        f"{verdict['costView']} cost" if name == "dollars" else _NAMES[name].lower()
        for name, disposition in verdict["dispositionByResource"].items()
        if disposition == "strict_rebound"
    ]
    parts: dict[str, Sequence[str]] = {
        "Cheaper per run and dearer in total": strict,
        "Fired": verdict["firedConditions"],
    }
    details = "".join(f" {lead}: {listed(names, 8)}." for lead, names in parts.items() if names)
    said = f"{verdict['overallDisposition']}.{details}".replace("_", " ")
    return [f"{IN_PACKET} {verdict['baselineId']}, for {verdict['subject']}: {said}"]


def clear_gains(accounting: Accounting, found: Assessment) -> list[Resource]:
    """Return the resources whose use per run fell by more than the noise and the margin."""
    margin = accounting.margins.cost
    return [
        name
        for name, result in found.resources.items()
        if result.expected_saving is not None
        and Pair.of(result.per_unit.baseline, result.per_unit.observed).fell(margin)
    ]


def strict_rebounds(accounting: Accounting, found: Assessment) -> list[Resource]:
    """Return the resources that got clearly cheaper per run, and dearer in total."""
    gains = clear_gains(accounting, found)
    return [name for name in gains if found.disposition_by_resource[name] == "strict_rebound"]


def rebound_verdict(accounting: Accounting, found: Assessment, *, asked: bool) -> Verdict:
    """Return the `rebound` check. It is stricter if the study `asked` about promoting a route."""
    gains, verdict = clear_gains(accounting, found), found.overall_disposition
    findings = [
        f"{label(name, found)} has a strict rebound. {found.resources[name].reason}"
        for name in strict_rebounds(accounting, found)
    ]
    said = overall(accounting, found)
    remedies = [_REVIEW] if findings else []
    stopped = verdict in ("hold", "reject") or (verdict == "promoted_with_scope" and found.fired)
    is_open = verdict == "inconclusive" and found.missing_evidence
    if stopped and (asked or gains):
        first, *others = found.reasons
        findings = [f"{said} {first}", *findings, *others]
        remedies = [_REVIEW]
    elif verdict == "inconclusive" and asked and gains and not found.missing_evidence:
        findings = [" ".join([said, *found.reasons]), *findings]
        remedies.append("Compare longer windows, or run more tasks.")
    elif asked and (verdict == "needs_evidence" or is_open):
        fired = [stop.finding for stop in found.fired]
        why = found.reasons[:1] if verdict == "inconclusive" else []
        findings = [" ".join([said, *why, *fired]), *findings, *missing_in_study(accounting, found)]
        remedies.append("Supply what is missing. docs/rebound/asset.md has each setting.")
    if findings:
        return Verdict.failing("rebound", findings, remedies)
    if verdict == "inconclusive":
        said += f" {found.reasons[0]}"
    if found.resources["dollars"].per_unit.observed is None:
        said += f" Cost was not judged. {found.resources['dollars'].reason}"
    return Verdict.passing(
        "rebound", f"Nothing is clearly cheaper per run and dearer in total. {said}"
    )
