"""The value of `public_bundle`: the artifacts that may leave the study, and their manifest."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, Literal, Self, TypedDict

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.analysis.comparisons.comparisons_v1 import ComparisonsDocument
from ruhroh_assets.core.artifact import Artifact, HashedFiles
from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.core.contract import Contract, Excerpt, Opt, Ref, Sha256, Text, Timestamp
from ruhroh_assets.core.privacy import is_public
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.public import comparison
from ruhroh_assets.decision.public.comparison import ClaimVerdict, PublicComparison
from ruhroh_assets.decision.public.fields import FIELDS
from ruhroh_assets.decision.public.redaction import Names, Pseudonyms, Redaction
from ruhroh_assets.decision.signature import (
    SIGNATURE,
    STATEMENT,
    Signed,
    SignedStatement,
    signed_packet,
    unsigned_packet,
)

MANIFEST, PACKET, CLAIM = "manifest.json", "decision-packet.json", "benchmark-claim.json"
_COMPARISONS = "comparisons.json"
FOLDER = "public"
INDEX, INDEX_VERSION = "restricted/evidence-index.json", "ruhroh_assets_evidence_index_v1"
ManifestVersion = Literal["ruhroh_assets_bundle_manifest_v1", "ruhroh_assets_bundle_manifest_v2"]
VERSION: Final = "ruhroh_assets_bundle_manifest_v2"
# Such a bundle holds the study's artifacts as they are, with their run ids and task names.
UNREDACTED = "ruhroh_assets_bundle_manifest_v1"
# As JSON spells them. An address, an API's route and a JSON pointer are no paths.
_HOST_PATH = re.compile(
    rb"""(?: (?<![\w./:*)\]-]) (?<!"pointer":\ ") | (?<=\w/) | (?<=file://) )
          /(?!v\d|api/)[\w.-]+/
        | (?<![\w.-]) [A-Za-z]:(?:\\\\|/(?!/))""",
    re.VERBOSE,
)


class Listed(Contract):
    role: Opt[Text] = None  # of a file in the bundle
    path: Text  # any text, so that one that leaves the bundle gets its own message
    sha256: Sha256


class Manifest(Contract):
    version: ManifestVersion
    created_at: Timestamp
    window: Text
    publishable: bool
    blockers: list[str]
    files: list[Listed]
    not_included: list[Listed]
    manifest_sha256: Sha256

    @property
    def hashes(self) -> dict[str, str]:
        """The hash of each file, and of each artifact that stays behind."""
        return {ref.path: ref.sha256 for ref in (*self.files, *self.not_included)}

    @property
    def own_hash(self) -> str:
        """The hash of its other fields, which it states since no other file hashes it."""
        rest = self.model_dump(by_alias=True, exclude_unset=True, exclude={"manifest_sha256"})
        return json_sha256(rest)


class _EvidenceIndex(Contract):
    version: str
    key: str
    artifacts: dict[str, str]  # the plain hash of each path
    pseudonyms: dict[str, str]  # the name behind each


class _Dated(Excerpt):
    created_at: str


class BundleSummary(TypedDict, total=False):
    artifacts: dict[str, str]
    bundle_warning: str


class PublicBundle(Artifact):
    """The files under `public/`, and the private index that leads back to the evidence."""

    ASSET = "public_bundle"
    MANIFEST = f"{FOLDER}/{MANIFEST}"
    COMPARISON = f"{FOLDER}/{comparison.FILE}"

    summary: BundleSummary

    @cached_property
    def manifest(self) -> Manifest:
        """The list of its files. A withheld bundle has none."""
        return Manifest.model_validate(self.json(self.MANIFEST))

    @cached_property
    def comparison(self) -> PublicComparison:
        """The costs and savings that it states."""
        return PublicComparison.model_validate(self.json(self.COMPARISON))

    def without_index(self) -> Self:
        """Return only what may be published. The index has the key of the pseudonyms."""
        return replace(self, files={path: self.files[path] for path in self.files if path != INDEX})

    @property
    def is_signed(self) -> bool:
        return self.has(f"{FOLDER}/{SIGNATURE}")


def role_of(path: str) -> str:
    """Return an artifact's role: its file's name, without the number that further ones have."""
    return "signature" if path == SIGNATURE else re.sub(r"(\.\d+)?\.json$", "", path)


def holds_host_path(content: bytes) -> bool:
    return bool(_HOST_PATH.search(content))


def showing_host_paths(files: Mapping[str, bytes]) -> list[str]:
    """Return the files that show a path on someone's machine."""
    # A signature is in Base64, whose slashes mean nothing.
    return [path for path in files if path != SIGNATURE and holds_host_path(files[path])]


def _is_included(path: str, version: ManifestVersion) -> bool:
    if version == UNREDACTED:
        return is_public(role_of(path))
    return role_of(path) in FIELDS or path in (comparison.FILE, STATEMENT, SIGNATURE)


def manifest(
    window_id: str,
    created_at: str,
    claim: ClaimVerdict,
    hashes: Mapping[str, str],
    version: ManifestVersion = VERSION,
) -> Manifest:
    """Return the manifest. `hashes` has the bundle's files, and the artifacts that stay behind."""
    files, behind = [], []
    for path, digest in sorted(hashes.items()):
        if _is_included(path, version):
            files.append(Listed(role=role_of(path), path=path, sha256=digest))
        else:
            behind.append(Listed(path=path, sha256=digest))
    # Unchecked, since it has no hash yet, and `verify` makes one of whatever a bundle says.
    unsealed = Manifest.model_construct(
        version=version,
        created_at=created_at,
        window=window_id,
        publishable=claim.publishable,
        blockers=claim.readiness.publication.blockers,
        files=files,
        not_included=behind,
        manifest_sha256="",
    )
    return unsealed.model_copy(update={"manifest_sha256": unsealed.own_hash})


def _with_manifest(
    window_id: str, files: Mapping[str, bytes], behind: Mapping[str, str], claim: ClaimVerdict
) -> dict[str, bytes]:
    hashes = {**behind, **{path: sha256(content) for path, content in files.items()}}
    created_at = _Dated.model_validate_json(files[PACKET]).created_at
    listing = manifest(window_id, created_at, claim, hashes)
    return {**dict(sorted(files.items())), MANIFEST: document_bytes(listing.wire())}


def relisted(
    files: Mapping[str, bytes], listing: Manifest, claim: ClaimVerdict
) -> dict[str, bytes]:
    """Return the files with `listing` made anew, after a signature was added or taken off."""
    behind = {ref.path: ref.sha256 for ref in listing.not_included}
    return _with_manifest(listing.window, files, behind, claim)


@dataclass(frozen=True)
class Bundle:
    """An unsigned bundle, and what its study keeps about it."""

    files: Mapping[str, bytes]
    pseudonyms: Pseudonyms
    unclassified: set[str]  # fields that stayed out because no rule knows them

    def index(self, hashes: Mapping[str, str]) -> bytes:
        """Return the private document that leads from the bundle back to the evidence."""
        index = _EvidenceIndex(
            version=INDEX_VERSION,
            key=self.pseudonyms.key.hex(),
            artifacts=dict(sorted(hashes.items())),
            pseudonyms=dict(sorted(self.pseudonyms.given.items())),
        )
        return document_bytes(index.wire())


def _comparison(redaction: Redaction, evidence: HashedFiles, claim: ClaimVerdict) -> bytes:
    compared = ComparisonsDocument.model_validate(json.loads(evidence[_COMPARISONS]))
    paths = _COMPARISONS, CLAIM, exclusions.FILE
    refs = [Ref(path=path, sha256=evidence.hashes[path]) for path in paths]
    figures = comparison.Figures.of(compared, refs, redaction)
    return document_bytes(comparison.judged(figures, claim).wire())


def unsigned_evidence(artifacts: Iterable[Artifact]) -> HashedFiles:
    """Return the files of the packet and its inputs, without any signature."""
    homes = {path: artifact for artifact in artifacts for path in artifact.hashes}
    packet = homes[PACKET].files[PACKET]
    if SIGNATURE in homes:
        packet = unsigned_packet(packet)
    hashes = {path: homes[path].hashes[path] for path in homes.keys() - {STATEMENT, SIGNATURE}}
    hashes[PACKET] = sha256(packet)
    return HashedFiles(
        hashes, lambda path, _: packet if path == PACKET else homes[path].files[path]
    )


def redacted_bundle(window_id: str, evidence: HashedFiles, names: Names) -> Bundle:
    """Return the bundle of a window's artifacts, which have no signature among them."""
    hashes = evidence.hashes
    # The packet follows from the rest, and its remarks on signatures should rename nothing.
    pseudonyms = Pseudonyms(names, {path: hashes[path] for path in hashes.keys() - {PACKET}})
    rules = {path: FIELDS[role_of(path)] for path in hashes if role_of(path) in FIELDS}
    redaction = Redaction(pseudonyms, rules, evidence)
    files = {path: redaction.file(path) for path in rules}
    claim = ClaimVerdict.model_validate_json(files[CLAIM])
    files[comparison.FILE] = _comparison(redaction, evidence, claim)
    behind = {path: pseudonyms.digest(hashes[path]) for path in hashes.keys() - rules.keys()}
    return Bundle(
        _with_manifest(window_id, files, behind, claim), pseudonyms, redaction.unclassified
    )


def covers_redacted_bundle(statement: SignedStatement) -> bool:
    """Return whether it signs a bundle of allowed fields, and not the artifacts as they are."""
    return INDEX in statement.hashes


def signed_files(statement: SignedStatement) -> dict[str, str]:
    """Return the hash of each file of the unsigned bundle that a statement covers."""
    hashes, prefix = statement.hashes, f"{FOLDER}/"
    return {path.removeprefix(prefix): hashes[path] for path in hashes if path.startswith(prefix)}


def signed_bundle(
    statement: bytes, signature: bytes, frozen: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return the bundle of the very bytes that were signed, whatever would be written today."""
    signed = SignedStatement.model_validate_json(statement)
    files = {path: frozen[f"{FOLDER}/{path}"] for path in signed_files(signed)}
    listing = Manifest.model_validate_json(files.pop(MANIFEST))
    packet = signed_packet(files[PACKET], signed.predicate, signature)
    files |= {STATEMENT: statement, SIGNATURE: signature, PACKET: packet}
    return relisted(files, listing, ClaimVerdict.model_validate_json(files[CLAIM]))


def _left_unsigned(revision: str) -> str:
    return (
        f"This bundle is not signed, and {revision}/{FOLDER} should not be shared unread: an "
        "earlier version signed that one, and it may show run ids, task names, estimated cost and "
        "other traffic's spend. Run `ruhroh-assets sign` again for a signed bundle without them."
    )


def build_bundle(
    window_id: str, artifacts: Sequence[Artifact], names: Names, signed: Signed | None
) -> PublicBundle:
    """Return the bundle of a packet and its inputs, or withhold it."""
    # Dagster runs on past a failed check that doesn't block, so the verdicts are read here.
    if errors := [
        f"{verdict.name} of {artifact.ASSET}"
        for artifact in sorted(artifacts, key=lambda artifact: artifact.ASSET)
        for verdict in artifact.verdicts
        if verdict.is_error
    ]:
        return PublicBundle(
            withheld=f"{listed(errors)} failed. That check says how to put it right."
        )
    paths = {path for artifact in artifacts for path in artifact.files}
    if PACKET not in paths:
        return PublicBundle(withheld="this window has no runs, so there is no claim to publish.")

    files: Mapping[str, bytes]
    # The packet has the signature only while that holds.
    if signed and SIGNATURE in paths and covers_redacted_bundle(signed.statement):
        files = signed_bundle(signed.files[STATEMENT], signed.files[SIGNATURE], signed.frozen)
        index = signed.frozen[INDEX]
    else:
        evidence = unsigned_evidence(artifacts)
        unsigned = redacted_bundle(window_id, evidence, names)
        files, index = unsigned.files, unsigned.index(evidence.hashes)
    if leaks := showing_host_paths(files):
        remedy = "Rename the target, model or scenario that is named by a path."
        return PublicBundle(
            withheld=f"{listed(leaks)} would show a path on someone's machine. {remedy}"
        )
    summary: BundleSummary = {"artifacts": {"public_bundle": FOLDER}}
    if signed and not covers_redacted_bundle(signed.statement):
        summary["bundle_warning"] = _left_unsigned(signed.folder)
    public = {f"{FOLDER}/{path}": content for path, content in files.items()}
    return PublicBundle(public | {INDEX: index}, summary=summary)
