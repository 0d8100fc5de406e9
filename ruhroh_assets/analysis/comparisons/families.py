"""The pairs that were corrected together, as seen from each target."""

from dataclasses import dataclass, field
from decimal import Decimal

from ruhroh_assets.analysis.comparisons.comparisons_v1 import (
    FULL_COST,
    PASS_RATE,
    VIEWS,
    Metric,
    Pair,
    Quality,
    Scope,
    Selection,
    Target,
    Unjudged,
    View,
)
from ruhroh_assets.core.canonical import collated

_KINDS: list[tuple[Metric, View | None]] = [
    (PASS_RATE, None),
    *(("cost_per_accepted_outcome", view) for view in VIEWS),
    ("tokens_per_accepted_outcome", None),
]


@dataclass
class Standing:
    """One target against each of the others, best first, with the pair that says so."""

    name: str
    target: Target
    better_than: dict[str, Pair] = field(default_factory=dict)  # uses less, or passes more often
    worse_than: dict[str, Pair] = field(default_factory=dict)
    level_with: dict[str, Pair] = field(default_factory=dict)

    def cheaper_at(self, quality: Quality) -> list[str]:
        """Return the targets that it is cheaper than at that quality."""
        return [name for name, pair in self.better_than.items() if pair.cheaper_quality == quality]

    @property
    def is_undercut(self) -> bool:
        """Whether another is cheaper, and isn't shown to pass less often."""
        return any(pair.cheaper_quality != "worse" for pair in self.worse_than.values())


@dataclass(frozen=True)
class Family:
    """The pairs that were corrected together."""

    metric: Metric
    view: View | None
    scenario: str | None
    pairs: list[Pair]
    unjudged: list[Unjudged]
    standings: list[Standing]  # of the targets in `pairs`, by their own figure
    unreported: int  # pairs
    selection: Selection | None  # if there are such pairs

    @property
    def frontier(self) -> list[Standing]:
        """The standings that pass more often than all that use less, by the figures alone."""
        leading = self.standings[:1]
        for standing in self.standings:
            if standing.target.pass_rate > leading[-1].target.pass_rate:
                leading.append(standing)
        return leading


def _order(target: Target, metric: Metric, view: View | None) -> list[tuple[str, Decimal | float]]:
    if view:
        each = target.cost_in(metric, view)
        return [(currency, Decimal(amount)) for currency, amount in each.items()]
    if metric == PASS_RATE:
        return [("", -target.pass_rate)]
    return [("", target.tokens_per_accepted_outcome or 0)]


def _family(scope: Scope, scenario: str | None, metric: Metric, view: View | None) -> Family:
    pairs = [pair for pair in scope.pairs if (pair.metric, pair.view) == (metric, view)]
    names = sorted(
        {name for pair in pairs for name in (pair.a, pair.b)},
        key=lambda name: (_order(scope.targets[name], metric, view), collated(name)),
    )
    rank = {name: place for place, name in enumerate(names)}
    pairs.sort(key=lambda pair: sorted((rank[pair.a], rank[pair.b])))
    standings = {name: Standing(name, scope.targets[name]) for name in names}
    for pair in pairs:
        a, b = standings[pair.a], standings[pair.b]
        if pair.verdict == "indistinguishable":
            a.level_with[b.name] = b.level_with[a.name] = pair
        else:
            b_is_better = pair.verdict == ("b_higher" if metric == PASS_RATE else "b_lower")
            better, worse = (b, a) if b_is_better else (a, b)
            better.better_than[worse.name] = worse.worse_than[better.name] = pair
    unjudged = [entry for entry in scope.unjudged if (entry.metric, entry.view) == (metric, view)]
    unreported = scope.unreported(metric, view)
    chosen = unreported, scope.selection if unreported else None
    return Family(metric, view, scenario, pairs, unjudged, list(standings.values()), *chosen)


def families(scope: Scope, scenario: str | None = None) -> list[Family]:
    """Return the families of the pass rate, each view of cost from the strongest, and tokens."""
    entries: list[Pair | Unjudged] = [*scope.pairs, *scope.unjudged]
    present = {(entry.metric, entry.view) for entry in entries}
    return [_family(scope, scenario, *kind) for kind in _KINDS if kind in present]


def full_cost_family(scope: Scope) -> Family | None:
    """Return the family of full cost with the most pairs, in the strongest view on a tie."""
    found = [_family(scope, None, FULL_COST, view) for view in VIEWS]
    present = [family for family in found if family.pairs or family.unjudged]
    return max(present, key=lambda family: len(family.pairs), default=None)
