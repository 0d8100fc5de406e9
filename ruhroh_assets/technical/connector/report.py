"""A step's outcome, and the report of all four."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault, Verdict
from ruhroh_assets.technical.adapters import AdapterManifest

STEPS = ("privacy", "conformance", "live_run", "budget_refusal")


@dataclass(frozen=True)
class Evidence:
    name: str  # with its file extension
    content: bytes

    def ref(self, folder: str) -> Json:
        """Named after its hash, so that a later check never replaces it."""
        stem, _, extension = self.name.partition(".")
        digest = sha256(self.content)
        return {"path": f"{folder}/{stem}-{digest[:16]}.{extension}", "sha256": digest}


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "not_run"]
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
    """Any file can borrow the name, and a pass would be read as a pass of the real Kestrel."""
    if "kestrel" not in manifest.adapter_id.casefold():
        return None
    finding = "Kestrel isn't available to this project, so nothing is passed under its name."
    return dict.fromkeys(STEPS, Outcome.not_run(finding, "Give your connector its own adapterId."))


def all_evidence(outcomes: Mapping[str, Outcome]) -> Iterable[Evidence]:
    return (item for outcome in outcomes.values() for item in outcome.evidence)


def build_report(
    manifest: AdapterManifest, description: bytes, outcomes: Mapping[str, Outcome], folder: str
) -> Json:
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
