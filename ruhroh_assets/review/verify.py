"""The stages of `verify`. Each relies on those before it, so the first that fails ends it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ruhroh_assets.analysis.claim import exclusions
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import is_relative_path
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.privacy import is_public
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision.bundle import (
    CLAIM,
    MANIFEST,
    PACKET,
    UNREDACTED,
    VERSION,
    Manifest,
    manifest,
    relisted,
    role_of,
    showing_host_paths,
    signed_files,
)
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.public import comparison
from ruhroh_assets.decision.signature import (
    NAMESPACE,
    SIGNATURE,
    STATEMENT,
    SignedFacts,
    SignedStatement,
    StudyIds,
    signed_packet,
    unsigned_packet,
)
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.review.bundle_files import (
    BILLS,
    REQUIRED,
    Documents,
    checked,
    fault,
    parse,
    read_folder,
    references_in,
)
from ruhroh_assets.review.figures import recount

_UNSIGNED = (
    "This bundle is not signed, so it proves only that it is consistent. Anyone could have made "
    "it, or changed it and recomputed its hashes."
)
_ANY_KEY = (
    "Whose key signed it. Anyone can make a key, so pass --signers with those that you trust."
)
_UNREDACTED = (
    "An earlier version wrote this bundle. It may show run ids, task names, estimated cost and "
    "other traffic's spend, so read it before you share it, or run and sign the study again."
)
# What rests on evidence that stays behind, by the file that states it.
_BEYOND_REACH = {
    CLAIM: "That the counts and usage are those of the runs, and what needs single runs: "
    "bootstrap intervals, p95 times and findings. Nor are significance tests repeated.",
    BILLS: "That the amounts are those of the bill's rows, and how rows were joined to runs.",
    comparison.FILE: "The estimate and standard error of each compared pair, which need the runs.",
    exclusions.FILE: "That no other runs were left out, and why the excluded ones failed.",
    "provider-drift.json": "Drift, which needs the baseline's runs.",
    "rebound-verdict.json": "The rebound verdict, whose accounting stays behind.",
    "scale-index.json": "The fits of the scale analysis, which need its sessions.",
}


class SignatureFacts(SignedFacts):
    signer: str | None  # known only with a list of allowed signers


@dataclass
class Verification:
    """What `verify` found. Its fields are the keys of `--json`."""

    window: str | None = None
    publishable: bool | None = None
    readiness: str | None = None
    signature: SignatureFacts | None = None
    claims: list[str] = field(default_factory=list)  # those that are publishable, in words
    costs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    errors: list[Fault] = field(default_factory=list)

    @property
    def proves(self) -> str:
        if self.errors:
            return "This bundle does not verify. Rely on nothing in it."
        if not self.signature:
            return _UNSIGNED
        who = self.signature["signer"] or f"the holder of the key {self.signature['key']}"
        return f'This bundle is consistent, and {who} signed "{self.signature["action"]}" on it.'


def _require_none(faults: Iterable[Fault]) -> None:
    if found := list(faults):
        raise InputError(*found)


def _manifest(content: bytes) -> Manifest:
    document = parse(MANIFEST, content)
    if document.get("version") not in (UNREDACTED, VERSION):
        remedy = "If a newer ruhroh-assets wrote the bundle, upgrade. Otherwise get a fresh copy."
        raise InputError(fault(MANIFEST, "is not in a format that this version knows", remedy))
    listing = checked(MANIFEST, Manifest, document)
    _require_none(
        fault(MANIFEST, f"names {ref.path[:80]!r}, a path that leaves the bundle")
        for ref in (*listing.files, *listing.not_included)
        if not is_relative_path(ref.path)
    )
    is_as_written = content == document_bytes(document) and [*document][-1] == "manifestSha256"
    if not is_as_written or listing.manifest_sha256 != listing.own_hash:
        raise InputError(fault(MANIFEST, "has changed: it no longer has its own hash"))
    return listing


def _file_faults(listing: Manifest, files: Mapping[str, bytes]) -> Iterator[Fault]:
    hashes = {ref.path: ref.sha256 for ref in listing.files}
    added = () if listing.version == UNREDACTED else (comparison.FILE, exclusions.FILE)
    for path in sorted({*hashes, *files, *REQUIRED, *added}):
        if path not in files:
            yield fault(path, "is missing")
        elif path not in hashes:
            yield fault(path, "was added: the manifest does not list it", "Remove it.")
        elif sha256(files[path]) != hashes[path]:
            yield fault(path, "has changed: it no longer has the hash in the manifest")
        elif not is_public(role_of(path)):
            yield fault(path, "is not a public artifact, so no bundle holds it")


def _resolve(listing: Manifest, documents: Mapping[str, object], result: Verification) -> None:
    """Follow every reference, and require that each file has one that leads to it."""
    hashes = listing.hashes
    faults, named, outside, resolved = [], {PACKET, comparison.FILE}, set(), 0
    for name, document in documents.items():
        # An experiment is its author's document, and names the author's files.
        foreign = role_of(name) == "scale-experiment"
        for path, digest, window in references_in(document):
            if window is not None:
                path = f"windows/{window}/{path}"
            if not is_relative_path(path):
                faults.append(fault(name, f"names {path[:80]!r}, a path that leaves the bundle"))
            elif foreign or path.startswith(("sources/", "windows/")):
                outside.add(path)
            elif path not in hashes:
                faults.append(fault(name, f"refers to {path}, which the manifest does not name"))
            elif digest != hashes[path]:
                faults.append(fault(name, f"refers to {path} by another hash than it has"))
            else:
                named.add(path)
                resolved += 1
    faults += [
        fault(name, "was added: nothing refers to it") for name in sorted(documents.keys() - named)
    ]
    _require_none(dict.fromkeys(faults))
    result.checked.append(f"{counted(resolved, 'hashed reference')} between artifacts agree.")
    result.not_checked.append(
        f"The content of {counted(len(listing.not_included), 'artifact')} and "
        f"{counted(len(outside), 'source file')}, which are named by hash but stay behind."
    )


def _restated(listing: Manifest, content: bytes, documents: Documents) -> Iterator[Fault]:
    """Yield a fault if the manifest says anything that does not follow from the files."""
    packet, claim = documents.packet, documents.claim_details
    window_id = packet.packet_id.removeprefix("packet-")
    due = manifest(window_id, packet.created_at, claim, listing.hashes, listing.version).wire()
    if content != document_bytes(due):
        stated = listing.wire()
        key = next((key for key in due if stated[key] != due[key]), "its layout")
        yield fault(MANIFEST, f"{key} does not follow from the packet, the claim and the files")


def _statement_in(files: Mapping[str, bytes], window_id: str) -> tuple[SignedStatement, str] | None:
    """Return the statement and its key's fingerprint, or None without a whole signature."""
    if not {STATEMENT, SIGNATURE} <= files.keys():
        return None
    key = ssh_keygen.signing_key(files[STATEMENT], files[SIGNATURE], NAMESPACE)
    if not key:
        problem = f"does not fit {STATEMENT}: one of them was changed or replaced after the signing"
        raise InputError(fault(SIGNATURE, problem))
    statement = checked(STATEMENT, SignedStatement, parse(STATEMENT, files[STATEMENT]))
    if (signed_for := statement.predicate.window) != window_id:
        problem = f"was signed for another window: {signed_for}, and this bundle is of {window_id}"
        raise InputError(fault(STATEMENT, problem, "Ask its sender for this window's signature."))
    return statement, key


def _coverage_faults(
    statement: SignedStatement, listing: Manifest, files: Mapping[str, bytes], documents: Documents
) -> Iterator[Fault]:
    """Yield where the statement, the evidence and the decision in the packet differ."""
    if not isinstance(packet := documents.packet, PacketDocument):
        yield fault(PACKET, "declares no decision, so it can't have been signed")
        return
    unsigned = unsigned_packet(files[PACKET])
    if listing.version == UNREDACTED:
        hashes, signed = listing.hashes | {PACKET: sha256(unsigned)}, statement.hashes
    else:
        evidence = {path: files[path] for path in files.keys() - {STATEMENT, SIGNATURE}}
        before = relisted(evidence | {PACKET: unsigned}, listing, documents.claim_details)
        hashes = {path: sha256(content) for path, content in before.items()}
        signed = signed_files(statement)
    for path in sorted((hashes.keys() | signed.keys()) - {STATEMENT, SIGNATURE}):
        if path not in hashes:
            yield fault(path, "was signed, but the manifest no longer names it")
        elif hashes[path] != signed.get(path):
            yield fault(path, "is not the evidence that was signed")
    decision = statement.predicate
    if files[PACKET] != signed_packet(unsigned, decision, files[SIGNATURE]):
        yield fault(PACKET, "states another decision or readiness than the one that was signed")
    if decision.study != StudyIds.of(packet):
        yield fault(STATEMENT, "was signed for another study or target than the packet's")


def _signer_of(files: Mapping[str, bytes], key: str, signers: Path) -> str:
    if name := ssh_keygen.signer(files[STATEMENT], files[SIGNATURE], NAMESPACE, signers):
        return name
    problem = f"was made with the key {key}, which {signers} does not allow"
    remedy = (
        "If that key is the owner's, add the line `NAME PUBLIC_KEY` there, with no limit that "
        f"has expired or excludes {NAMESPACE}. Otherwise, don't trust this decision."
    )
    raise InputError(fault(SIGNATURE, problem, remedy))


def _check(folder: Path, signers: Path | None, result: Verification) -> None:
    files = read_folder(folder)
    content = files.pop(MANIFEST)
    listing = _manifest(content)
    result.window = listing.window
    # A signature from elsewhere is also a changed file, but its own message says more.
    result.errors += _file_faults(listing, files)
    signed = _statement_in(files, listing.window)
    if result.errors:
        return
    result.checked.append(
        f"The manifest and its {len(files)} files are unchanged, with none added."
    )

    names = files.keys() - ({STATEMENT, SIGNATURE} if signed else set())
    parsed = {name: parse(name, files[name]) for name in sorted(names)}
    documents = Documents.of(parsed)
    _require_none(fault(name, "shows a path on a machine") for name in showing_host_paths(files))
    result.checked.append("Each file is a public artifact, and meets its contract.")

    packet = documents.packet
    if signed:
        _require_none(_coverage_faults(signed[0], listing, files, documents))
    elif isinstance(packet, PacketDocument) and packet.decision:
        raise InputError(fault(PACKET, "states a decision, but the bundle lacks its signature"))
    _resolve(listing, parsed, result)
    _require_none(_restated(listing, content, documents))

    count = recount(documents)
    _require_none(count.faults)
    result.checked.append(f"{count.compared:,} totals, ratios and intervals were recomputed.")
    result.not_checked += [text for name, text in _BEYOND_REACH.items() if name in files]
    result.not_checked += dict.fromkeys(count.unchecked)
    if isinstance(packet, PacketDocument):
        terms = "The packet's tiers and stop rules, since the terms and the human work stay behind."
        result.not_checked.append(terms)

    if signed:
        statement, key = signed
        signer = _signer_of(files, key, signers) if signers else None
        result.signature = {**statement.predicate.facts(key), "signer": signer}
        result.checked.append("The signature covers the decision and every one of these artifacts.")
        result.not_checked += [] if signers else [_ANY_KEY]
        result.not_checked.append("When it was signed, and whether a later decision replaced it.")
    elif signers:
        remedy = "Ask its sender for a signed one, or leave out --signers to check consistency."
        raise InputError(fault(str(folder), "is not signed, so it has no signer to check", remedy))
    result.publishable, result.readiness = listing.publishable, packet.readiness
    if listing.version == UNREDACTED:
        result.warnings.append(_UNREDACTED)
    if public := documents.comparison:
        result.claims, result.costs = public.published, public.published_costs


def verify_bundle(folder: Path, signers: Path | None = None) -> Verification:
    """Check a bundle, and its signer if `signers` is given. Faults go into `errors`."""
    result = Verification()
    try:
        _check(folder, signers, result)
    except InputError as error:
        result.errors[:0] = error.faults
    if result.errors:
        result.not_checked = []
    return result
