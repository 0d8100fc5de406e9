"""The public bundle: which artifacts may leave the study, and the manifest that hashes them."""

import json
import re
from collections.abc import Callable, Mapping

from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.roles import is_public
from ruhroh_assets.decision.statement import SIGNATURE, STATEMENT, SignedStatement, signed_packet

MANIFEST, PACKET, CLAIM = "manifest.json", "decision-packet.json", "benchmark-claim.json"
# As JSON spells them. An address, an API's route and a JSON pointer are no paths.
_HOST_PATH = re.compile(
    rb"""(?: (?<![\w./:*)\]-]) (?<!"pointer":\ ") | (?<=\w/) | (?<=file://) )
          /(?!v\d|api/)[\w.-]+/
        | (?<![\w.-]) [A-Za-z]:(?:\\\\|/(?!/))""",
    re.VERBOSE,
)


def role_of(path: str) -> str:
    """An artifact's file is named after its role. Further ones of that role are numbered."""
    return "signature" if path == SIGNATURE else re.sub(r"(\.\d+)?\.json$", "", path)


def holds_host_path(content: bytes) -> bool:
    return bool(_HOST_PATH.search(content))


def showing_host_paths(files: Mapping[str, bytes]) -> list[str]:
    """A signature is in Base64, whose slashes mean nothing."""
    return [path for path in files if path != SIGNATURE and holds_host_path(files[path])]


def manifest(window_id: str, created_at: str, claim: Json, hashes: Mapping[str, str]) -> Json:
    """`hashes` has all of the window's artifacts. Those that stay behind are named by hash."""
    refs = [{"path": path, "sha256": hashes[path]} for path in sorted(hashes)]
    document = {
        "version": "ruhroh_assets_bundle_manifest_v1",
        "createdAt": created_at,
        "window": window_id,
        "publishable": claim["publishable"],
        "blockers": claim["readiness"]["publication"]["blockers"],
        "files": [{"role": role} | ref for ref in refs if is_public(role := role_of(ref["path"]))],
        "notIncluded": [ref for ref in refs if not is_public(role_of(ref["path"]))],
    }
    return sealed(document)


def sealed(document: Json) -> Json:
    """No other file hashes the manifest, so it carries the hash of its own other fields."""
    rest = {key: value for key, value in document.items() if key != "manifestSha256"}
    return rest | {"manifestSha256": json_sha256(rest)}


def bundle(
    window_id: str, hashes: Mapping[str, str], content: Callable[[str], bytes]
) -> dict[str, bytes]:
    """The bundle's files, by name. `content` is asked for public artifacts only."""
    files = {path: content(path) for path in sorted(hashes) if is_public(role_of(path))}
    created_at = json.loads(files[PACKET])["createdAt"]
    document = manifest(window_id, created_at, json.loads(files[CLAIM]), hashes)
    return files | {MANIFEST: document_bytes(document)}


def signed_bundle(
    statement: bytes, signature: bytes, frozen: Callable[[str], bytes]
) -> dict[str, bytes]:
    """Made of the very bytes that were signed, whatever a later version would write."""
    signed = SignedStatement.model_validate_json(statement)
    packet = signed_packet(json.loads(frozen(PACKET)), signed.predicate, signature)
    own = {STATEMENT: statement, SIGNATURE: signature, PACKET: document_bytes(packet)}
    hashes = signed.hashes | {path: sha256(content) for path, content in own.items()}
    return bundle(signed.predicate.window, hashes, lambda path: own.get(path) or frozen(path))
