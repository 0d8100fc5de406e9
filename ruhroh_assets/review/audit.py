"""Checks a window's artifacts against its stored runs and bytes, for the review checklist.

It trusts nothing of the assets that wrote them, so it reads them without their contracts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Required, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.claim.claim_v2 import agrees
from ruhroh_assets.analysis.claim.groups import Metric, shown_cost
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.frontier.frontier_v1 import COST, TOKENS
from ruhroh_assets.analysis.frontier.outcome_frontier import OutcomeFrontier
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.coverage import Coverage
from ruhroh_assets.decision.bundle import FOLDER
from ruhroh_assets.review.bundle_files import Reference, references_in
from ruhroh_assets.store.store import Store
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted
from ruhroh_assets.technical.totals import reported_cost, split_by

_COLUMNS = (
    *("target", "status", "score", "total_tokens", "token_coverage"),
    *("cost", "currency", "other_costs", "cost_basis", "cost_coverage"),
)
# Each artifact that has an entry for every target, and the key of those entries.
_STATED = {
    TechnicalOutcomes.FILE: "targets",
    OutcomeFrontier.FILE: "targets",
    BenchmarkClaim.FILE: "targetSummaries",
    CostReconciliation.FILE: "targets",
    Comparisons.FILE: "targets",
}
# Sources are hashed on every run, and signed revisions are checked by their signature.
_NOT_DERIVED = ("sources/", "decisions/")
# The index names only sources, and a bundle has references of its own, which `verify` follows.
_NOT_FOLLOWED = (TechnicalOutcomes.RUN_INDEX, f"{FOLDER}/")


@dataclass(frozen=True)
class Count:
    """One target's runs, counted again."""

    runs: int
    accepted: int
    passed: int
    tokens: Metric
    dollars: Metric  # its total is of any basis, and its status that of cost as reported

    @classmethod
    def of(cls, runs: pa.Table) -> "Count":
        return cls(
            len(runs),
            pc.sum(accepted(runs)).as_py(),
            pc.sum(pc.equal(runs["status"], "passed")).as_py(),
            Metric.of(runs["total_tokens"], runs["token_coverage"]),
            Metric.of(shown_cost(runs), reported_cost(runs)[1]),
        )


class _Ratios(TypedDict, total=False):
    costPerAcceptedOutcome: object
    tokensPerAcceptedOutcome: object


class _Usage(_Ratios, total=False):
    totalTokens: float
    totalCostUsd: float


class _Cost(TypedDict, total=False):
    coverage: Coverage
    perAcceptedOutcome: object


class _Objective(TypedDict, total=False):
    objective: Required[str]
    value: float


class _Entry(_Ratios, _Cost, total=False):
    """What an artifact states of one target. Each has its own choice of these keys."""

    runs: Required[int]
    accepted: int
    acceptedOutcomes: int
    usage: _Usage
    objectives: list[_Objective]
    views: dict[str, _Cost]


def _ratios(entry: _Entry) -> Iterator[str]:
    """Yield which of `cost`, as reported, and `tokens` an entry gives per accepted outcome."""
    valued = {each["objective"] for each in entry.get("objectives", ()) if "value" in each}
    ratios: _Ratios = entry.get("usage", entry)
    if "costPerAcceptedOutcome" in ratios or COST in valued:
        yield "cost"
    if "tokensPerAcceptedOutcome" in ratios or TOKENS in valued:
        yield "tokens"
    if "perAcceptedOutcome" in entry.get("views", {}).get("reported", {}):
        yield "cost"


@dataclass(frozen=True)
class Audit:
    """A window's current artifacts. Each public method yields what disagrees among them."""

    current: Mapping[str, Artifact]
    store: Store

    @cached_property
    def homes(self) -> dict[str, Artifact]:
        return {path: stored for stored in self.current.values() for path in stored.hashes}

    @cached_property
    def counts(self) -> dict[str, Count]:
        runs = self.homes[TechnicalOutcomes.RUNS].table(TechnicalOutcomes.RUNS, _COLUMNS)
        return {target: Count.of(part) for target, part in split_by(runs, "target").items()}

    @cached_property
    def _entries(self) -> list[tuple[str, str, _Entry]]:
        """Each file and target, with what the file states of that target."""
        entries = []
        for path, key in _STATED.items():
            if path in self.homes:
                rows = self.homes[path].json(path)[key]
                named = (
                    rows if isinstance(rows, dict) else {x["benchmarkTargetId"]: x for x in rows}
                )
                entries += [(path, name, named[name]) for name in self.counts if name in named]
        return entries

    def broken_references(self) -> Iterator[str]:
        for path, stored in self.homes.items():
            if self.store.get(stored.hashes[path]) is None:
                yield f"{path} is missing from the store, or its bytes have changed."
            elif path.endswith(".json") and not path.startswith(_NOT_FOLLOWED):
                for ref in references_in(stored.json(path)):
                    if not self._resolves(ref):
                        yield f"{path} refers to {ref.path} by a hash that no such artifact has."

    def _resolves(self, ref: Reference) -> bool:
        if ref.sha256 is None or ref.path.startswith(_NOT_DERIVED):
            return True
        if ref.path in self.homes and ref.window is None:
            return self.homes[ref.path].hashes[ref.path] == ref.sha256
        return self.store.get(str(ref.sha256)) is not None  # a baseline's

    def miscounted_outcomes(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            stated, due = entry.get("accepted", entry.get("acceptedOutcomes")), self.counts[name]
            if stated != due.accepted:
                yield f"{path} accepts {stated} of {name}'s runs, but {due.accepted:,} qualify."

    def missing_work(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            due, usage = self.counts[name], entry.get("usage", {})
            figures = {
                "runs": (entry["runs"], due.runs),
                "tokens": (usage.get("totalTokens"), due.tokens.total),
                "cost": (usage.get("totalCostUsd"), due.dollars.total),
            }
            for noun, (stated, total) in figures.items():
                if stated is not None and not agrees(stated, total):
                    yield f"{path} doesn't give the total {noun} of all of {name}'s runs."

    def uncovered_ratios(self) -> Iterator[str]:
        for path, name, entry in self._entries:
            due = self.counts[name]
            coverage = {"cost": due.dollars.status, "tokens": due.tokens.status}
            stated = [(noun, coverage[noun]) for noun in _ratios(entry)]
            views: Mapping[str, _Cost] = entry.get("views", {"billed": entry})
            stated += [
                (f"{view} cost", cost["coverage"])
                for view, cost in views.items()
                if view != "reported" and "perAcceptedOutcome" in cost
            ]
            for noun, status in stated:
                if status != "complete":
                    yield f"{path} gives {name}'s {noun} per outcome on {status} coverage."
