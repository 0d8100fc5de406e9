"""Every two targets of a scenario: do their pass rates differ, and was the comparison fair?"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruhroh_assets.analysis.claim.controls import NOUNS, in_words
from ruhroh_assets.analysis.claim.groups import Group
from ruhroh_assets.analysis.frontier.contract import interval
from ruhroh_assets.analysis.resampling import Floats
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.stats import Z_95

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


@functools.lru_cache(maxsize=64)
def _log_ways(runs: int) -> Floats:
    """log C(runs, k) for every k."""
    from scipy.special import gammaln

    log_factorials = gammaln(np.arange(1, runs + 2, dtype=np.float64))
    return np.asarray(log_factorials[-1] - (log_factorials + log_factorials[::-1]))


def fisher_p(passes: int, runs: int, other_passes: int, other_runs: int) -> float:
    """Two-sided: the odds of a table at most as likely as the observed one, ties included.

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
    return float(f"{p:.12g}")  # the last bits of `exp` differ between processors


@dataclass(frozen=True)
class Comparison:
    label: str
    separated: bool  # by both the interval and the exact test
    confounds: list[str]
    wire: Json


def _variables(baseline: Group, contender: Group) -> Json:
    found: Json = {}
    kinds: dict[str, list[str]] = {"varied": [], "controlled": [], "unknown": []}
    for name in _VARIABLES:
        ours, theirs = baseline.controls.known(name), contender.controls.known(name)
        known = bool(ours and theirs)
        changed = known and ours != theirs
        found[name] = {"baseline": ours, "contender": theirs, "changed": changed, "known": known}
        kinds["varied" if changed else "controlled" if known else "unknown"].append(NOUNS[name])
    return found | kinds


def _confounds(variables: Json) -> list[str]:
    streams = {
        *variables["benchmarkStreams"]["baseline"],
        *variables["benchmarkStreams"]["contender"],
    }
    shared = {*_ALWAYS_SHARED, *(n for s in streams for n in _SHARED_IN_STREAM.get(s, ()))}
    found = []
    if differing := [name for name in _VARIABLES if name in shared and variables[name]["changed"]]:
        found.append(f"the targets should share, but differ in, {in_words(differing)}")
    model = variables["agentCanonicalModels"]
    if "model-controlled" in streams and model["known"] and not model["changed"]:
        found.append("the stream compares models, but both targets have the same one")
    return found


def _compare(baseline: Group, contender: Group) -> Comparison:
    sides = (baseline, contender)
    delta = contender.pass_rate - baseline.pass_rate
    margin = Z_95 * math.sqrt(sum(s.pass_rate * (1 - s.pass_rate) / s.runs for s in sides))
    lower, upper = max(-1.0, delta - margin), min(1.0, delta + margin)
    conclusion = (
        "contender_higher" if lower > 0 else "baseline_higher" if upper < 0 else "inconclusive"
    )
    p = fisher_p(baseline.accepted, baseline.runs, contender.accepted, contender.runs)
    variables = _variables(baseline, contender)
    confounds = _confounds(variables)
    doubts = ["the 95% interval of the difference includes 0"] if lower <= 0 <= upper else []
    doubts += [f"Fisher's exact test is not significant at {ALPHA}"] if p >= ALPHA else []
    inherited = [f"{side.name} has statisticalWarnings" for side in sides if side.warnings]
    wire = {
        "scenarioId": baseline.scenario,
        "baselineAdapter": baseline.name,
        "contenderAdapter": contender.name,
        "baselineRuns": baseline.runs,
        "contenderRuns": contender.runs,
        "baselinePasses": baseline.accepted,
        "contenderPasses": contender.accepted,
        "baselinePassRate": baseline.pass_rate,
        "contenderPassRate": contender.pass_rate,
        "passRateDelta": delta,
        "passRateDeltaCi95": interval("normal_approximation", lower, upper),
        "significance": {
            "method": "fisher_exact_two_sided",
            "alpha": ALPHA,
            "pValue": p,
            "significant": p < ALPHA,
        },
        "conclusion": conclusion,
        "comparisonVariables": variables,
        "warnings": [*doubts, *inherited, *confounds],
        "baselineBenchmarkTargetId": baseline.target_id,
        "contenderBenchmarkTargetId": contender.target_id,
    }
    label = f"{baseline.name} and {contender.name} on {baseline.scenario}"
    return Comparison(label, not doubts, confounds, wire)


def pair_count(groups: Sequence[Group]) -> int:
    return sum(math.comb(n, 2) for n in Counter(group.scenario for group in groups).values())


def compare_pairs(groups: Sequence[Group]) -> list[Comparison]:
    """The earlier name is the baseline. Past `MOST_PAIRS` none is made, which blocks the claim."""
    if pair_count(groups) > MOST_PAIRS:
        return []
    return [
        _compare(*pair)
        for _, rivals in itertools.groupby(groups, lambda group: group.scenario)
        for pair in itertools.combinations(rivals, 2)
    ]
