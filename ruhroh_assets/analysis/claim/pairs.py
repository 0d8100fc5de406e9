"""Two targets of a scenario: do their pass rates differ, and was the comparison fair?"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ruhroh_assets.analysis.claim.groups import NOUNS, Group, in_words
from ruhroh_assets.analysis.claim.wire import (
    Conclusion,
    WirePair,
    WireSharedTasks,
    WireTest,
    WireVariable,
    interval,
)
from ruhroh_assets.analysis.resampling import Floats, significant
from ruhroh_assets.analysis.tasks import Tally, task_rates, trial_divisors
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO, Z_95, chosen_pairs, holm, t_cdf, t_quantile

Mismatch = Literal["tasks", "weights", "lost_runs"]
_UNLIKE: dict[Mismatch | None, str] = {
    "tasks": "the targets ran different tasks",
    "weights": "the targets weigh their tasks differently",
}
ALPHA = 0.05
MOST_PAIRS = 20_000  # each takes about 3 kB of the claim
_VARIABLES = (
    "benchmarkStreams",
    "harnesses",
    "providerPaths",
    "agentCanonicalModels",
    "agentPromptVersions",
    "environmentFingerprints",
)
_ALWAYS_SHARED = ("benchmarkStreams", "environmentFingerprints")
_SHARED_IN_STREAM = {
    "model-controlled": ("harnesses", "providerPaths", "agentPromptVersions"),
    "harness-controlled": ("agentCanonicalModels", "providerPaths"),
}
# Equally likely tables must not be told apart by rounding error.
_TIE = 1e-7

METHOD = "paired_t_by_task"
# Half a task won by each side is added to the squares, as in Agresti and Min's paired interval.
# Otherwise a few tasks that happen to agree would give an interval of no width.
_DOUBT = 1.0


@dataclass(frozen=True)
class TaskDifference:
    """Two pass rates on the tasks that both ran. With fewer than two of those, it says nothing."""

    tasks: int
    baseline: float
    contender: float
    error: float
    freedom: float

    @classmethod
    def of(cls, baseline: Tally, contender: Tally) -> "TaskDifference":
        _, ours, theirs = np.intersect1d(baseline.tasks, contender.tasks, True, True)
        if len(ours) < 2:
            return cls(len(ours), 0, 0, 0, 0)
        trials = baseline.trials[ours], contender.trials[theirs]
        # Where both tried the tasks in the same proportions, the rates stay those of their rows.
        alike = np.array_equal(trials[0] * trials[1].sum(), trials[1] * trials[0].sum())
        shares = trials[0] / trials[0].sum() if alike else np.full(len(ours), 1 / len(ours))
        passes, rates = (baseline.accepted[ours], contender.accepted[theirs]), []
        for accepted, runs in zip(passes, trials, strict=True):
            divisors = runs if alike else trial_divisors(runs, accepted)
            rates.append(task_rates(accepted / divisors, runs / divisors, shares))
        first, second = (math.fsum(shares * rate) for rate in rates)
        tasks = 1 / math.fsum(shares**2)
        squares = math.fsum((shares * (rates[1] - rates[0] - (second - first))) ** 2)
        freedom = max(1.0, tasks - 1)
        error = math.sqrt((squares + _DOUBT / tasks**2) * tasks / freedom)
        return cls(len(ours), *map(significant, (first, second, error, freedom)))

    def wire(self) -> WireSharedTasks:
        if not self.assessed:
            return {"tasks": self.tasks}
        return {
            "tasks": self.tasks,
            "baselinePassRate": self.baseline,
            "contenderPassRate": self.contender,
            "standardError": self.error,
            "degreesOfFreedom": self.freedom,
        }

    @property
    def assessed(self) -> bool:
        return self.tasks > 1

    @property
    def delta(self) -> float:
        return significant(self.contender - self.baseline)

    @property
    def bounds(self) -> tuple[float, float]:
        if not self.assessed:
            return -1, 1
        margin = t_quantile(self.freedom, 0.975) * self.error
        lower, upper = significant(self.delta - margin), significant(self.delta + margin)
        return max(-1.0, lower), min(1.0, upper)

    @property
    def p(self) -> float:
        if not self.assessed:
            return 1
        return significant(2 * t_cdf(self.freedom, -abs(self.delta) / self.error))


@functools.lru_cache(maxsize=64)
def _log_ways(runs: int) -> Floats:
    """Return log C(runs, k) for every k."""
    from scipy.special import gammaln

    log_factorials = gammaln(np.arange(1, runs + 2, dtype=np.float64))
    return np.asarray(log_factorials[-1] - (log_factorials + log_factorials[::-1]))


def fisher_p(passes: int, runs: int, other_passes: int, other_runs: int) -> float:
    """Return Fisher's two-sided p: the odds of a table at most as likely as the observed one.

    `scipy.stats.fisher_exact` gives the same, but takes too long for thousands of pairs.
    """
    total = passes + other_passes
    least, most = max(0, total - other_runs), min(runs, total)
    logs = (
        _log_ways(runs)[least : most + 1]
        + _log_ways(other_runs)[total - most : total - least + 1][::-1]
    )
    odds = np.exp(logs - logs.max())
    p = odds[logs <= logs[passes - least] + _TIE].sum() / odds.sum()
    return significant(p)


@dataclass(frozen=True)
class Comparison:
    """Two targets in one scenario."""

    label: str
    separated: bool  # nothing casts doubt on the difference
    confounds: list[str]
    mismatch: Mismatch | None
    tasks: tuple[int, int]  # how many each side ran
    shared_tasks: int
    wire: WirePair


def _variables(baseline: Group, contender: Group) -> dict[str, WireVariable]:
    """Return each condition's known values on both sides, and whether they differ."""
    found: dict[str, WireVariable] = {}
    for name in _VARIABLES:
        ours, theirs = baseline.controls.known(name), contender.controls.known(name)
        known = bool(ours and theirs)
        changed = known and ours != theirs
        found[name] = {"baseline": ours, "contender": theirs, "changed": changed, "known": known}
    return found


def _by_kind(variables: Mapping[str, WireVariable]) -> dict[str, list[str]]:
    """Return the nouns of the conditions that differ, are shared and are unknown."""
    kinds: dict[str, list[str]] = {"varied": [], "controlled": [], "unknown": []}
    for name, variable in variables.items():
        kind = "varied" if variable["changed"] else "controlled" if variable["known"] else "unknown"
        kinds[kind].append(NOUNS[name])
    return kinds


def _confounds(variables: Mapping[str, WireVariable]) -> list[str]:
    """Return what makes the comparison unfair, given what its streams are meant to vary."""
    stream, models = variables["benchmarkStreams"], variables["agentCanonicalModels"]
    streams = {*stream["baseline"], *stream["contender"]}
    shared = {*_ALWAYS_SHARED, *(n for s in streams for n in _SHARED_IN_STREAM.get(s, ()))}
    found = []
    if differing := [name for name in _VARIABLES if name in shared and variables[name]["changed"]]:
        found.append(f"the targets should share, but differ in, {in_words(differing)}")
    if "model-controlled" in streams and models["known"] and not models["changed"]:
        found.append("the stream compares models, but both targets have the same one")
    return found


class _Test(NamedTuple):
    wire: WireTest
    doubts: list[str]


def _by_run(baseline: Group, contender: Group) -> _Test:
    """Return Ruhroh's test, for a scenario of one task."""
    sides = (baseline, contender)
    delta = contender.pass_rate - baseline.pass_rate
    margin = Z_95 * math.sqrt(sum(s.pass_rate * (1 - s.pass_rate) / s.runs for s in sides))
    lower, upper = max(-1.0, delta - margin), min(1.0, delta + margin)
    p = fisher_p(baseline.accepted, baseline.runs, contender.accepted, contender.runs)
    doubts = ["the 95% interval of the difference includes 0"] if lower <= 0 <= upper else []
    doubts += [f"Fisher's exact test is not significant at {ALPHA}"] if p >= ALPHA else []
    wire: WireTest = {
        "passRateDelta": delta,
        "passRateDeltaCi95": interval("normal_approximation", lower, upper),
        "significance": {
            "method": "fisher_exact_two_sided",
            "alpha": ALPHA,
            "pValue": p,
            "significant": p < ALPHA,
        },
        "conclusion": (
            "contender_higher" if lower > 0 else "baseline_higher" if upper < 0 else "inconclusive"
        ),
    }
    return _Test(wire, doubts)


def by_task_figures(differences: Sequence[TaskDifference], family: int) -> list[WireTest]:
    """Return what a claim states of each pair that is tested by task, of a `family` of so many."""
    p_values, figures = [difference.p for difference in differences], []
    for difference, p, adjusted in zip(differences, p_values, holm(p_values, family), strict=True):
        ahead: Conclusion = "contender_higher" if difference.delta > 0 else "baseline_higher"
        wire: WireTest = {
            "sharedTasks": difference.wire(),
            "passRateDeltaCi95": interval("normal_approximation", *difference.bounds),
            "significance": {
                "method": METHOD,
                "alpha": ALPHA,
                "pValue": p,
                "adjustedPValue": adjusted,
                "significant": adjusted < ALPHA,
            },
            "conclusion": ahead if adjusted < ALPHA else "inconclusive",
        }
        if difference.assessed:
            wire["passRateDelta"] = difference.delta
        figures.append(wire)
    return figures


def _by_task(figures: WireTest) -> _Test:
    if "passRateDelta" not in figures:
        return _Test(figures, ["the targets share too few tasks to be compared"])
    doubt = f"the paired test by task is not significant at {ALPHA}, given the number of pairs"
    return _Test(figures, [] if figures["significance"]["significant"] else [doubt])


def _mismatch(baseline: Group, contender: Group) -> Mismatch | None:
    """Return how their work differs. What only the infrastructure took away is excused."""
    if baseline.tally.same_weights(contender.tally):
        return None
    if baseline.attempted.same_weights(contender.attempted):
        return "lost_runs"
    return "weights" if baseline.tally.same_tasks(contender.tally) else "tasks"


def _compare(baseline: Group, contender: Group, test: _Test) -> Comparison:
    sides, mismatch = (baseline, contender), _mismatch(baseline, contender)
    variables = _variables(baseline, contender)
    confounds = _confounds(variables)
    unlike = [_UNLIKE[mismatch]] if mismatch in _UNLIKE else []
    inherited = [f"{side.name} has statisticalWarnings" for side in sides if side.warnings]
    wire: WirePair = {
        "scenarioId": baseline.scenario,
        "baselineAdapter": baseline.name,
        "contenderAdapter": contender.name,
        "baselineRuns": baseline.runs,
        "contenderRuns": contender.runs,
        "baselinePasses": baseline.accepted,
        "contenderPasses": contender.accepted,
        "baselinePassRate": baseline.pass_rate,
        "contenderPassRate": contender.pass_rate,
        "passRateDelta": contender.pass_rate - baseline.pass_rate,
        **test.wire,
        "comparisonVariables": {**variables, **_by_kind(variables)},
        "warnings": [*test.doubts, *unlike, *inherited, *confounds],
        "baselineBenchmarkTargetId": baseline.target_id,
        "contenderBenchmarkTargetId": contender.target_id,
    }
    return Comparison(
        label=f"{baseline.name} and {contender.name} on {baseline.scenario}",
        separated=not test.doubts,
        confounds=confounds,
        mismatch=mismatch,
        tasks=(len(baseline.tally.tasks), len(contender.tally.tasks)),
        shared_tasks=len(np.intersect1d(baseline.tally.tasks, contender.tally.tasks, True)),
        wire=wire,
    )


def pair_count(scenarios: Iterable[str]) -> int:
    """Return how many pairs some groups make within their scenarios, given each one's scenario."""
    return sum(math.comb(n, 2) for n in Counter(scenarios).values())


def _suspects(rivals: Sequence[Group], leader: Group) -> Iterator[list[int]]:
    """Yield the pairs that may be unfair although each side is like for like with the leader."""
    by_model: dict[tuple[str, ...], list[int]] = {}
    for place, group in enumerate(rivals):
        by_model.setdefault(tuple(group.controls.known("agentCanonicalModels")), []).append(place)
    yield from (same[:2] for same in by_model.values() if same[1:])
    # One did what the leader did, and the other was set what the leader was set.
    ran = [n for n, g in enumerate(rivals) if not g.tally.same_weights(leader.tally)]
    tried = [n for n, g in enumerate(rivals) if not g.attempted.same_weights(leader.attempted)]
    if ran and tried and ran[0] != tried[0]:
        yield sorted((ran[0], tried[0]))


def _chosen(rivals: Sequence[Group]) -> list[tuple[Group, Group]]:
    """Return the pairs of one scenario that the claim reports.

    Neighbours in pass rate that are told apart rank all the targets. Where all conditions are
    known and any pair is unfair, so is one of those returned.
    """
    ranked = sorted(range(len(rivals)), key=lambda place: -rivals[place].pass_rate)
    places = chosen_pairs(ranked, ranked[:1])
    for a, b in _suspects(rivals, rivals[ranked[0]]) if rivals[EVERY_PAIR_UP_TO:] else ():
        sides = rivals[a], rivals[b]
        if _confounds(_variables(*sides)) or _mismatch(*sides) in _UNLIKE:
            places.add((a, b))
    return [(rivals[a], rivals[b]) for a, b in sorted(places)]


def compare_pairs(groups: Sequence[Group]) -> list[Comparison]:
    """Compare the targets of each scenario, with the earlier name as the baseline.

    Past `MOST_PAIRS` none is compared, which blocks the claim.
    """
    scenarios = itertools.groupby(groups, lambda group: group.scenario)
    chosen = (pair for _, rivals in scenarios for pair in _chosen(list(rivals)))
    if len(pairs := list(itertools.islice(chosen, MOST_PAIRS + 1))) > MOST_PAIRS:
        return []
    differences = [TaskDifference.of(a.tally, b.tally) for a, b in pairs if a.by_task]
    family = pair_count(group.scenario for group in groups if group.by_task)
    figures = iter(by_task_figures(differences, family))
    return [
        _compare(a, b, _by_task(next(figures)) if a.by_task else _by_run(a, b)) for a, b in pairs
    ]
