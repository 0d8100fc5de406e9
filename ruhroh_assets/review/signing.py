"""What a person is asked to sign: a window's current evidence, and their decision on it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ruhroh_assets.core.artifact import HashedFiles
from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.core.contract import build
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.decision.assessment import conclusions
from ruhroh_assets.decision.bundle import (
    FOLDER,
    INDEX,
    PACKET,
    redacted_bundle,
    showing_host_paths,
    signed_bundle,
    unsigned_evidence,
)
from ruhroh_assets.decision.context import Action
from ruhroh_assets.decision.grounds import Upstream
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.signature import (
    BASIS,
    SIGNATURE,
    STATEMENT,
    Basis,
    Decision,
    SignedStatement,
    StudyIds,
    unsigned_packet,
)
from ruhroh_assets.sources.decision import public_names
from ruhroh_assets.sources.signatures import basis_inputs
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.decisions import FROZEN, Revision


def _evidence(sources: Sources, state: WindowState) -> dict[str, bytes]:
    """Return all that a bundle holds or names, as it would be had nothing ever been signed."""
    upstream, packet = Upstream.among(state.get), state.get(DecisionPacket)
    assert packet and packet.stop_rules  # the window is up to date, and has a context
    unsigned = unsigned_packet(packet.files[PACKET])
    found = conclusions(
        PacketDocument.model_validate_json(unsigned), packet.stop_rules["rules"], upstream
    )
    basis = Basis(**dict(basis_inputs(sources, state.window)), conclusions=found)
    files = dict(unsigned_evidence([*upstream, packet]))
    return files | {PACKET: unsigned, BASIS: document_bytes(basis.wire())}


@dataclass(frozen=True)
class Proposal:
    """A statement that waits for its signature, with the evidence to freeze."""

    revision: Revision
    statement: SignedStatement
    evidence: Mapping[str, bytes]

    @classmethod
    def of(cls, sources: Sources, state: WindowState, action: Action, rationale: str) -> "Proposal":
        """Propose a decision on a window that is up to date, has a context and no error."""
        folder, window_id = sources.study.folder, state.window.id
        last, superseded = Revision.latest(folder, window_id), None
        with suppress(InputError):  # signing again is the remedy for a damaged revision
            superseded = sha256(last.read(STATEMENT)) if last else None
        revision = Revision(folder, window_id, last.number + 1 if last else 1)
        evidence = _evidence(sources, state)
        hashes = {path: sha256(content) for path, content in evidence.items()}
        artifacts = {path: hashes[path] for path in hashes.keys() - {BASIS}}
        names = public_names.load(sources, state.window).names
        public = redacted_bundle(
            window_id, HashedFiles(artifacts, lambda path, _: evidence[path]), names
        )
        # The statement is published, so it names private files only through their index.
        subjects = {f"{FOLDER}/{path}": content for path, content in public.files.items()}
        subjects[INDEX] = public.index(hashes)
        covered = {path: sha256(content) for path, content in subjects.items()}
        decision = build(
            Decision,
            study=StudyIds.of(PacketDocument.model_validate_json(public.files[PACKET])),
            window=window_id,
            revision=revision.number,
            action=action,
            rationale=public.pseudonyms.in_text(rationale),
            signed_at=format_instant(sources.now),
            evidence_sha256=json_sha256(covered),
            supersedes=superseded,
        )
        return cls(revision, SignedStatement.of(covered, decision), evidence | subjects)

    @property
    def content(self) -> bytes:
        """The bytes to sign."""
        return document_bytes(self.statement.wire())

    def record(self, signature: bytes) -> None:
        """Freeze the revision with its bundle, which then verifies whatever the study does."""
        files = {STATEMENT: self.content, SIGNATURE: signature}
        files |= {f"{FROZEN}/{path}": content for path, content in self.evidence.items()}
        public = signed_bundle(self.content, signature, self.evidence)
        if not showing_host_paths(public):
            files |= {f"{FOLDER}/{path}": content for path, content in public.items()}
        self.revision.freeze(files)
