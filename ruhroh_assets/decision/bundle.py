"""The public bundle: which artifacts may leave the study, and the manifest that hashes them."""

import re
from collections.abc import Mapping

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.roles import is_public

MANIFEST = "manifest.json"
# As JSON spells them. An address, an API's route and a JSON pointer are no paths.
_HOST_PATH = re.compile(
    rb"""(?: (?<![\w./:*)\]-]) (?<!"pointer":\ ") | (?<=\w/) | (?<=file://) )
          /(?!v\d|api/)[\w.-]+/
        | (?<![\w.-]) [A-Za-z]:(?:\\\\|/(?!/))""",
    re.VERBOSE,
)


def role_of(path: str) -> str:
    """An artifact's file is named after its role. Further ones of that role are numbered."""
    return re.sub(r"(\.\d+)?\.json$", "", path)


def holds_host_path(content: bytes) -> bool:
    return bool(_HOST_PATH.search(content))


def manifest(window_id: str, created_at: str, claim: Json, hashes: Mapping[str, str]) -> Json:
    """`hashes` has all of the window's artifacts. Those that stay behind are named by hash."""
    refs = [{"path": path, "sha256": hashes[path]} for path in sorted(hashes)]
    return {
        "version": "ruhroh_assets_bundle_manifest_v1",
        "createdAt": created_at,
        "window": window_id,
        "publishable": claim["publishable"],
        "blockers": claim["readiness"]["publication"]["blockers"],
        "files": [{"role": role} | ref for ref in refs if is_public(role := role_of(ref["path"]))],
        "notIncluded": [ref for ref in refs if not is_public(role_of(ref["path"]))],
    }
