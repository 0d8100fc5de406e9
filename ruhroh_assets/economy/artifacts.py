"""The values of `economy_health` and `provider_profiles`, computed from a window's ledger lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

from ruhroh_assets.core.artifact import Artifact, SourceRef, blocking_verdicts
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.faults import Fault, Verdict
from ruhroh_assets.economy.entries import Entry, parse_entry
from ruhroh_assets.economy.health import EGRESS_REMEDY, Alert, Health, Mismatch, assess_health
from ruhroh_assets.economy.profiles import MeasuredProfile, recompute

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class LedgerFiles:
    """A window's ledger lines, and the earlier ones that its rolling figures reach back to."""

    lines: "pa.ChunkedArray"
    start: datetime | None  # of the window
    is_empty: bool  # no line is in the window itself
    mismatches: Sequence[Mismatch] | None  # None without an egress log
    faults: Sequence[Fault]
    refs: Sequence[SourceRef]
    names_runs: bool  # the study has a source of runs
    digest: str

    @cached_property
    def entries(self) -> list[Entry]:
        return list(map(parse_entry, self.lines.to_pylist()))


class _Headlines(TypedDict):
    spendUsd: str
    spendCoverage: str
    cacheHitRate: float | None
    escalationRate: float | None
    alerts: list[Alert]


class _HealthSummary(TypedDict, total=False):
    economy: _Headlines
    artifacts: dict[str, str]


class _HealthDetails(TypedDict, total=False):
    unread_runs: bool  # the ledger records runs, and the study reads it only for its calls


class EconomyHealth(Artifact):
    """A governed agent's spend, caching and escalation, by the rules of `economy report`."""

    ASSET = "economy_health"
    FILE = "economy-health.json"

    summary: _HealthSummary
    details: _HealthDetails

    @cached_property
    def document(self) -> Health | None:
        """The health, or None if the window has nothing of a ledger."""
        return self.json(self.FILE) if self.has(self.FILE) else None


class _ProfilesDetails(TypedDict, total=False):
    has_lines: bool


class ProviderProfiles(Artifact):
    """What the ledger measures of each cloud model, as it stood at the window's end."""

    ASSET = "provider_profiles"
    FILE = "provider-profiles.json"

    details: _ProfilesDetails

    @cached_property
    def profiles(self) -> list[MeasuredProfile]:
        return self.json(self.FILE)["profiles"] if self.has(self.FILE) else []


def compute_health(ledger: LedgerFiles) -> EconomyHealth:
    """Assess the window's ledger lines, and judge its three checks."""
    verdicts = blocking_verdicts(ledger.faults, {"readable": "Every ledger was read."})
    if any(verdict.blocks for verdict in verdicts):
        return EconomyHealth(verdicts=verdicts)
    torn = [fault for fault in ledger.faults if fault.check == "coverage"]
    if ledger.is_empty and not (ledger.mismatches or torn):
        unassessed = "Not assessed: there are no ledger lines."
        verdicts += [Verdict.passing(name, unassessed) for name in ("egress", "economy")]
        return EconomyHealth(verdicts=verdicts)
    health = assess_health(ledger.entries, ledger.mismatches, torn, ledger.start)
    headlines = _Headlines(
        spendUsd=health["spendUsd"],
        spendCoverage=health["spendCoverage"],
        cacheHitRate=health["cacheHitRate"],
        escalationRate=health["escalationRate"],
        alerts=health["alerts"],
    )
    has_runs = any(entry.kind == "run" for entry in ledger.entries)
    return EconomyHealth(
        {EconomyHealth.FILE: document_bytes({**health, "files": ledger.refs})},
        [*verdicts, _egress_verdict(ledger.mismatches, health), _economy_verdict(health)],
        _HealthSummary(economy=headlines, artifacts={EconomyHealth.ASSET: EconomyHealth.FILE}),
        _HealthDetails(unread_runs=has_runs and not ledger.names_runs),
    )


def egress_finding(health: Health) -> str:
    """Return what to say of the egress log where nothing disagrees with it."""
    if health["egress"]["compared"]:
        return "The ledger and the egress log agree."
    return "Not assessed: there is no egress.jsonl beside the ledger, so nothing was compared."


def _egress_verdict(mismatches: Sequence[Mismatch] | None, health: Health) -> Verdict:
    if mismatches:
        findings = [mismatch.finding for mismatch in mismatches]
        return Verdict.failing("egress", findings, [EGRESS_REMEDY])
    return Verdict.passing("egress", egress_finding(health))


def _economy_verdict(health: Health) -> Verdict:
    if alerts := [alert for alert in health["alerts"] if alert["kind"] != "egress_mismatch"]:
        findings = [alert["message"] for alert in alerts]
        return Verdict.failing("economy", findings, (alert["remedy"] for alert in alerts))
    rates = {"escalation": health["escalationRate"], "caching": health["cacheHitRate"]}
    findings = [
        f"Not assessed: {topic}, as the ledger has no figure for it."
        if rate is None
        else f"There is no alert on {topic}."
        for topic, rate in rates.items()
    ]
    return Verdict.passing("economy", " ".join(findings))


def compute_profiles(health: EconomyHealth, ledger: LedgerFiles) -> ProviderProfiles:
    """Measure each cloud model, if the window has ledger lines whose health was assessed."""
    if not health.document or ledger.is_empty:
        return ProviderProfiles()
    details = _ProfilesDetails(has_lines=True)
    if not (profiles := recompute([], ledger.entries)):
        return ProviderProfiles(details=details)
    document = {
        "version": "ruhroh_assets_provider_profiles_v1",
        "profiles": [profile.measured() for profile in profiles],
        "files": ledger.refs,
    }
    return ProviderProfiles(
        {ProviderProfiles.FILE: document_bytes(document)},
        summary={"artifacts": {ProviderProfiles.ASSET: ProviderProfiles.FILE}},
        details=details,
    )
