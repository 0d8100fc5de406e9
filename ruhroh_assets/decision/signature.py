"""What an owner signs, and whether that signature still holds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, Self, TypedDict

from pydantic import Field, model_validator

from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.core.contract import (
    Contract,
    Opt,
    Ordinal,
    RelativePath,
    Sha256,
    Text,
    Timestamp,
    VersionedRef,
    build,
    require,
)
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.json_text import load_json
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import Action
from ruhroh_assets.decision.packet_v1 import PacketDocument, Readiness, SignedDecision

STATEMENT, SIGNATURE = "signed-statement.json", "signature.sig"
BASIS = "decision-basis.json"
OPEN_ITEMS = "the number of open items"  # one of its conclusions
# A signature made for Git or for any other use doesn't pass for one of these, nor the reverse.
NAMESPACE = "ruhroh-assets-decision"
LAPSE = re.compile(r"Signature \d+ no longer holds: ")


class Digest(Contract):
    sha256: Sha256


class SignedFile(Contract):
    name: RelativePath
    digest: Digest


class StudyIds(Contract):
    """The ids in the packet's `workloadBinding`, which name a study wherever its folder is."""

    suite: Text
    workload: Text
    target: Text

    @classmethod
    def of(cls, packet: PacketDocument) -> Self:
        ids = packet.workload_binding
        return cls(suite=ids.project_id, workload=ids.workload_id, target=ids.experiment_id)


class SignedFacts(TypedDict):
    """A signature, as `--json` gives it."""

    revision: int
    action: Action
    rationale: str
    signed_at: str
    key: str  # its fingerprint


class Decision(Contract):
    study: StudyIds
    window: Text
    revision: Ordinal
    action: Action
    rationale: Text
    signed_at: Timestamp  # by the signer's own clock
    evidence_sha256: Sha256
    supersedes: Opt[Sha256] = None  # the statement of the revision before

    def facts(self, key: str) -> SignedFacts:
        return {
            "revision": self.revision,
            "action": self.action,
            "rationale": self.rationale,
            "signed_at": self.signed_at,
            "key": key,
        }


class SignedStatement(Contract):
    """An in-toto v1 Statement whose subjects cover a window's artifacts."""

    kind: Annotated[Literal["https://in-toto.io/Statement/v1"], Field(alias="_type")]
    subject: Annotated[list[SignedFile], Field(min_length=1)]
    predicate_type: Literal["urn:ruhroh-assets:decision:v1"]
    predicate: Decision

    @model_validator(mode="after")
    def _hashes_its_subjects(self) -> Self:
        require(len(self.hashes) == len(self.subject), "subject must not repeat a name")
        require(
            self.predicate.evidence_sha256 == json_sha256(self.hashes),
            "predicate.evidenceSha256 must be the hash of the subjects",
        )
        return self

    @property
    def hashes(self) -> dict[str, str]:
        return {artifact.name: artifact.digest.sha256 for artifact in self.subject}

    @classmethod
    def of(cls, hashes: Mapping[str, str], decision: Decision) -> "SignedStatement":
        """Return the statement of a decision on the files with these hashes."""
        return build(
            SignedStatement,
            kind="https://in-toto.io/Statement/v1",
            subject=[SignedFile(name=p, digest=Digest(sha256=hashes[p])) for p in sorted(hashes)],
            predicate_type="urn:ruhroh-assets:decision:v1",
            predicate=decision,
        )


class _Signable(TypedDict):
    """The keys of a packet that signing changes.

    The rest passes through no contract, so that it keeps its bytes whichever version wrote it.
    """

    readiness: Readiness
    unresolvedEvidence: list[str]
    decision: NotRequired[object]  # a `SignedDecision`, which is only ever set or taken off


def signed_readiness(unresolved: Sequence[str]) -> Readiness:
    """Return the readiness of a signed packet. What was unresolved stays so."""
    return "review_required" if unresolved else "decision_ready"


def signed_packet(unsigned: bytes, decision: Decision, signature: bytes) -> bytes:
    """Return the packet with its decision."""
    packet: _Signable = load_json(unsigned)
    packet["readiness"] = signed_readiness(packet["unresolvedEvidence"])
    packet["decision"] = build(
        SignedDecision,
        action=decision.action,
        signer_role="accountable_decision_owner",
        signed_at=decision.signed_at,
        signature_ref=VersionedRef(path=SIGNATURE, sha256=sha256(signature)),
        rationale=decision.rationale,
    ).wire()
    return document_bytes(packet)


def lapse(revision: int, reason: str) -> str:
    return f"Signature {revision} no longer holds: {reason}"


def unsigned_packet(content: bytes) -> bytes:
    """Return the packet as it would be had nothing ever been signed."""
    packet: _Signable = load_json(content)
    packet.pop("decision", None)
    packet["readiness"] = "review_required"
    packet["unresolvedEvidence"] = [x for x in packet["unresolvedEvidence"] if not LAPSE.match(x)]
    return document_bytes(packet)


class SourceHashes(Contract):
    """A file's hashes. Either may change alone: by later windows' rows, or by a new reader."""

    sha256: Sha256
    rows_sha256: Opt[Sha256] = None  # of the window's rows, in a file that grows

    def same_as(self, other: "SourceHashes") -> bool:
        same_rows = self.rows_sha256 is not None and self.rows_sha256 == other.rows_sha256
        return same_rows or self.sha256 == other.sha256


def _said(names: Iterable[str], one: str, several: str) -> Iterator[str]:
    if found := sorted(names):
        yield (several if len(found) > 1 else one).format(listed(found))


class BasisInputs(Contract):
    """The sources, settings and reviews of a window, in terms that an upgrade leaves alone."""

    version: Literal["ruhroh_assets_decision_basis_v1"]
    sources: dict[str, SourceHashes]
    settings: dict[str, Sha256]  # by key in study.yaml, as far as they bear on the window
    reviews: dict[str, Sha256]  # by id

    def changes_since(self, signed: "BasisInputs") -> Iterator[str]:
        """Yield what differs from the inputs that were signed, in words."""
        now, then = self.sources, signed.sources
        edited = (name for name in now.keys() & then.keys() if not now[name].same_as(then[name]))
        yield from _said(edited, "{} changed.", "{} changed.")
        yield from _said(now.keys() - then.keys(), "{} is new.", "{} are new.")
        yield from _said(then.keys() - now.keys(), "{} is gone.", "{} are gone.")
        keys = {f"`{key}`" for key, _ in self.settings.items() ^ signed.settings.items()}
        yield from _said(keys, "the setting {} changed.", "the settings {} changed.")
        ids = {number for number, _ in self.reviews.items() ^ signed.reviews.items()}
        yield from _said(ids, "review {} is new or changed.", "reviews {} are new or changed.")


class Basis(BasisInputs):
    """What a signature rests on: the inputs, and what was concluded from them."""

    conclusions: dict[str, str]

    def changed_conclusions(self, now: Mapping[str, str]) -> Iterator[str]:
        """Yield each conclusion that is no longer the one that was signed, in words."""
        for name, value in now.items():
            # What only one version of the product concludes is no change.
            before = self.conclusions.get(name, value)
            # Versions split open items differently. The conclusion is whether there are any.
            if before != value and (name != OPEN_ITEMS or "0" in (before, value)):
                yield f"{name} went from {before} to {value}."


@dataclass(frozen=True)
class Signed:
    """A revision whose signature fits its statement, and whose statement fits its evidence."""

    folder: str  # within the study
    files: Mapping[str, bytes]  # the statement and the signature
    statement: SignedStatement
    key: str  # its fingerprint
    frozen: Mapping[str, bytes]  # the evidence, by path
    basis: Basis


@dataclass(frozen=True)
class Signatures:
    """A window's latest revision: either `signed`, or the `fault` that keeps it from opening."""

    digest: str
    latest: int = 0  # its number, or 0 if nothing was ever signed
    signed: Signed | None = None
    fault: Fault | None = None
    changed_inputs: Sequence[str] = ()  # since it was signed
