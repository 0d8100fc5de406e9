"""What may be published: the keys that public evidence can't have, and each artifact's role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ruhroh_assets.core.contract import Location, field_path

MAX_DEPTH = 32
_BANNED = {
    "prompts and message content": "prompt prompts message messages content",
    "tool payloads and raw output": "arguments toolArguments toolResult result output raw",
    "people's ids": "principalId userId",
    "raw request ids": "requestId",
}
BANNED_KEYS = {key.casefold(): kind for kind, keys in _BANNED.items() for key in keys.split()}
_QUOTED_KEY = re.compile(rf'"({"|".join(BANNED_KEYS)})"\s*:'.encode(), re.IGNORECASE)


@dataclass(frozen=True)
class Breach:
    """The position and rule of something private, never its text."""

    position: str  # such as `agent.userId`
    rule: str

    def __str__(self) -> str:
        return f"{self.position}: {self.rule}"


def _banned(location: Location, key: str) -> Breach:
    return Breach(field_path((*location, key)), f"{BANNED_KEYS[key.casefold()]} are private")


def breaches(value: object, location: Location = ()) -> Iterator[Breach]:
    """Yield each banned key, at any depth and in any letter case, and nesting too deep to check."""
    if not isinstance(value, dict | list):
        return
    if len(location) >= MAX_DEPTH:
        yield Breach(field_path(location[:1]), f"is nested more than {MAX_DEPTH} levels deep")
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, str) and key.casefold() in BANNED_KEYS:
            yield _banned(location, key)
        else:
            yield from breaches(item, (*location, key))


def breaches_in_fragment(fragment: bytes) -> list[Breach]:
    """Return the banned keys in JSON text that can't be parsed, such as a line that was cut off."""
    return [_banned((), key.decode()) for key in dict.fromkeys(_QUOTED_KEY.findall(fragment))]


Publicity = Literal["public", "review_only", "restricted"]

_ROLES: dict[Publicity, str] = {
    "public": """
        adapter-manifest adapter-conformance economics-envelope economic-trace resource-budgets
        resource-budget-outcome suite compare benchmark-claim benchmark-summary outcome-frontier
        scale-experiment scale-analysis findings provider-baseline provider-drift workload-profile
        control-surface decision-packet product-engineering-decision-view cost-reconciliation
        cost-reconciliation-v2 focus-spec-lock focus-mapping-pack focus-catalog
        focus-conformance-profile focus-conformance-report focus-import-report focus-update-review
        publish-check bundle-manifest claim-index publication
    """,
    "review_only": """
        run-agent-result economics-observation workload-binding intervention-ledger decision-context
    """,
    "restricted": """
        billing-source-manifest billing-source-manifest-v2 billing-mapping-profile
        billing-mapping-profile-v2 normalized-billing-row normalized-billing-row-v2
        technical-economic-fact focus-validator-output focus-source-dataset focus-dataset-bundle
        focus-attribution-profile
    """,
}
PUBLICITY = {role: publicity for publicity, roles in _ROLES.items() for role in roles.split()}
# Not among Ruhroh's roles. The indexes have hashed references, and the others count runs.
_ADDED_PUBLIC_ROLES = (
    "run-index",
    "scale-index",
    "budget-outcomes",
    "rebound-verdict",
    "findings-evidence",
    "reviews",
    "exclusions",
    "public-comparison",
    "signed-statement",
    "signature",
)

_AT_V2 = (
    "run-agent-result",
    "suite",
    "compare",
    "benchmark-claim",
    "benchmark-summary",
    "publish-check",
    "claim-index",
    "publication",
)
_IRREGULAR = {
    "economic-trace": "ruhroh_economic_trace_span_v1",
    "provider-drift": "ruhroh_provider_drift_report_v1",
    "bundle-manifest": "ruhroh_publish_bundle_v2",
    "focus-validator-output": "focus_validator_junit_raw",
    "focus-source-dataset": "focus_source_dataset_raw",
}


def contract_of(role: str) -> str:
    """Return the `version` of the contract that an artifact in this role has."""
    stem = role.removesuffix("-v2")
    version = 2 if stem != role or role in _AT_V2 else 1
    return _IRREGULAR.get(role, f"ruhroh_{stem.replace('-', '_')}_v{version}")


def is_public(role: str) -> bool:
    """Return whether an artifact in this role may be published. An unknown role may not."""
    return PUBLICITY.get(role) == "public" or role in _ADDED_PUBLIC_ROLES
