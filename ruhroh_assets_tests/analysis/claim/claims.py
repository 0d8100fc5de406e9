"""Claims from synthetic runs. Every one must also pass the contract."""

import json

from ruhroh_assets.analysis.claim.benchmark_claim import build_claim
from ruhroh_assets.analysis.claim.claim_v2 import ClaimDocument
from ruhroh_assets.analysis.claim.readiness import Origin
from ruhroh_assets.analysis.frontier.outcome_frontier import build_frontier
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.technical.identity import FILLS, Declared
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.analysis.frontier.cohorts import runs_of, terms_for

INDEX = {"path": "run-index.json", "sha256": "0" * 64}
EVERYTHING = dict.fromkeys(FILLS, "v1") | {"stream": "native-stack"}


def rivals(**fields):
    """Two targets whose pass rates can be told apart. `fields` are those of the weaker one."""
    return runs_of("a") + runs_of("b", failed=6, **fields)


def controls(**values):
    return json.dumps(values)


def claim_of(runs, declare=EVERYTHING, terms=None):
    table, terms = to_table(Run, runs), terms or terms_for(runs)
    origin = Origin("2026-07-01T00:00:00.000Z", {"runIndex": INDEX}, [], [])
    claim = build_claim(table, terms, build_frontier(table, terms), Declared(**declare), origin)
    claim = json.loads(claim)
    ClaimDocument.model_validate(claim)
    return claim


def blockers(claim):
    return " ".join(claim["readiness"]["publication"]["blockers"])
