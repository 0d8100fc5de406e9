"""Whether another target is a controlled counter-case, of equal quality and fully measured."""

import difflib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self, TypedDict

import pyarrow as pa
from pydantic import AfterValidator, Field, model_validator

from ruhroh_assets.analysis.difference import Withheld
from ruhroh_assets.analysis.findings.detectors import DetectorId
from ruhroh_assets.analysis.findings.patterns import Measured
from ruhroh_assets.analysis.findings.traces import family
from ruhroh_assets.analysis.paired import pass_rate_difference
from ruhroh_assets.analysis.task_sums import task_sums
from ruhroh_assets.core.contract import Settings, Text, is_distinct, require
from ruhroh_assets.core.stats import t_quantile
from ruhroh_assets.core.window import Margins
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import conflicting_targets

if TYPE_CHECKING:
    import pandas as pd

LEAST_FALL = 0.25  # of the pattern in a run
# The experiment changes the agent. What the agent is given, and how it is judged, must stay.
_FIXED = {
    "scenarioVersions": "task version",
    "environmentFingerprints": "environment",
    "judgeIdentities": "judge",
    "evaluatorModels": "grading model",
    "evaluatorPromptVersions": "grading prompt",
}
_SAME_TOKENS = ("cache_misuse", "unpinned_model_alias")  # removing these saves no tokens


class CounterCase(Settings):
    """An entry of `counter_cases` in study.yaml: an experiment that can confirm a finding."""

    detector: DetectorId
    target: Text
    against: Text  # the same agent, with the change that should remove the pattern
    quality_margin: Annotated[float, Field(gt=0, lt=1)] = Margins.quality

    @model_validator(mode="after")
    def _is_another_target(self) -> Self:
        require(self.against != self.target, "needs another target under `against`")
        return self


def _one_each(cases: list[CounterCase]) -> list[CounterCase]:
    # Trying several until one passes would confirm by chance.
    distinct = is_distinct((case.detector, case.target) for case in cases)
    require(distinct, "may name one counter-case for each target and detector")
    return cases


CounterCases = Annotated[list[CounterCase], AfterValidator(_one_each)]


class Comparison(TypedDict, total=False):
    """A target beside its counter-case. Each list has the target's figure, and then the other's."""

    sharedTasks: int
    patternPerRun: list[float]
    tokensPerRun: list[float]
    passRateDifferenceCi95: list[float]  # the lower and upper bound
    qualityMargin: float


@dataclass(frozen=True)
class CaseResult:
    """A counter-case's result. Each list says why one of Ruhroh's three flags is false."""

    uncontrolled: list[str]
    unequal: list[str]
    incomplete: list[str]
    figures: Comparison  # empty where nothing could be compared
    per_run: tuple[float, float] | None = None  # the pattern's size on each side

    @property
    def reasons(self) -> list[str]:
        return [*self.uncontrolled, *self.unequal, *self.incomplete]

    @property
    def flags(self) -> dict[str, bool]:
        compared = bool(self.figures)
        return {
            "present": not self.uncontrolled,
            "equalQuality": compared and not self.unequal,
            "relevantCoverageComplete": compared and not self.incomplete,
        }


def absent(name: str, targets: list[str]) -> str:
    """Say that a target has no runs, and which one may be meant."""
    close = difflib.get_close_matches(name, targets, n=1)
    return f"{name} has no runs in this window." + (f" Did you mean {close[0]}?" if close else "")


def _setting(runs: pa.Table) -> dict[str, set[str]]:
    controls = [json.loads(text) for text in runs["controls"].drop_null().unique().to_pylist()]
    fixed = {noun: {each[key] for each in controls if key in each} for key, noun in _FIXED.items()}
    return fixed | {"model": set(map(family, runs["model"].drop_null().unique().to_pylist()))}


def _differences(case: CounterCase, mine: pa.Table, theirs: pa.Table) -> Iterator[str]:
    one, other = _setting(mine), _setting(theirs)
    if changed := [n for n in one if one[n] and other[n] and one[n] != other[n]]:
        yield f"{case.against} also differs in its {listed(changed)}. Change one thing only."
    # An alias that moved is itself a conflict of identity.
    fixed = [theirs] if case.detector == "unpinned_model_alias" else [mine, theirs]
    for name in conflicting_targets(pa.concat_tables(fixed)):
        yield f"{name} is not one system: see the check `target_identity`."


def _gaps(name: str, runs: pa.Table, found: Measured, min_runs: int) -> Iterator[str]:
    if len(runs) < (least := max(2, min_runs)):
        yield f"{name} has {counted(len(runs), 'run')}, and needs {least}."
    rows = zip(runs["run_id"].to_pylist(), runs["token_coverage"].to_pylist(), strict=True)
    if lacking := sum(run not in found.complete or word != "complete" for run, word in rows):
        yield f"{name} is not fully measured in {lacking:,} of {counted(len(runs), 'run')}."


def _with_pattern(runs: pa.Table, found: Measured, unit: str) -> pa.Table:
    sizes = found.tokens_by_trace
    if unit == "changes":
        sizes = {name: sum(s.call.undone or 0 for s in each) for name, each in found.stakes.items()}
    per_run = [
        sizes.get(run, 0) if run in found.examined else None for run in runs["run_id"].to_pylist()
    ]
    return runs.append_column("pattern", pa.array(per_run, pa.float64()))


def _is_clear_of_noise(savings: "pd.Series[float]") -> bool:
    """Return whether the 95% interval of the tasks' mean saving lies above zero."""
    if len(savings) < 2:
        return False
    error = savings.std() / math.sqrt(len(savings))
    return bool(savings.mean() > t_quantile(len(savings) - 1, 0.975) * error)


def try_counter_case(
    case: CounterCase, runs: Mapping[str, pa.Table], found: Mapping[str, Measured], min_runs: int
) -> CaseResult:
    """Test a counter-case for control, quality and coverage. `runs` and `found` are by target."""
    names = case.target, case.against
    if case.against not in runs:
        return CaseResult([absent(case.against, list(runs))], [], [], {})
    unit = "changes" if case.detector == "rework" else "tokens"
    both = pa.concat_tables(_with_pattern(runs[name], found[name], unit) for name in names)
    sums = task_sums(both, ("pattern", "total_tokens"))
    a, b = (sums[name] for name in names)
    shared = a.tasks.index.intersection(b.tasks.index)
    if not len(shared):
        return CaseResult([f"{case.against} ran none of its tasks."], [], [], {})

    def by_task(column: str) -> list["pd.Series[float]"]:
        return [(side.tasks[column] / side.tasks["runs"]).loc[shared] for side in (a, b)]

    def per_run(column: str) -> tuple[float, float] | None:
        """Return each side's mean over tasks, or None unless every run has the figure."""
        x, y = by_task(column)
        return None if x.hasnans or y.hasnans else (float(x.mean()), float(y.mean()))

    def falls(column: str, by: float = 0) -> bool:
        before, after = by_task(column)
        return _is_clear_of_noise(before * (1 - by) - after)

    pattern, tokens = per_run("pattern"), per_run("total_tokens")
    uncontrolled = list(_differences(case, *(runs[name] for name in names)))
    if case.detector == "unpinned_model_alias":
        if found[case.against].stakes:
            uncontrolled.append(f"{case.against} also answered as several versions.")
    elif pattern and not pattern[1] < pattern[0] * (1 - LEAST_FALL):
        uncontrolled.append(
            f"{case.against} doesn't cut the pattern by more than a quarter: "
            f"{pattern[1]:,.1f} {unit} a run, against {pattern[0]:,.1f}."
        )
    elif pattern and found[case.against].measurements.get("cachedInputTokens") == 0:
        uncontrolled.append(f"{case.against} also has work that never read from the cache.")
    elif tokens and case.detector not in _SAME_TOKENS and tokens[1] >= tokens[0]:
        uncontrolled.append(
            f"{case.against} saves nothing overall: "
            f"{tokens[1]:,.0f} tokens a run, against {tokens[0]:,.0f}."
        )
    elif pattern and not falls("pattern", LEAST_FALL):
        uncontrolled.append("A cut of a quarter in the pattern may be noise. Run more tasks.")
    elif tokens and case.detector not in _SAME_TOKENS and not falls("total_tokens"):
        uncontrolled.append("The saving in tokens overall may be noise. Run more tasks.")

    incomplete = [gap for name in names for gap in _gaps(name, runs[name], found[name], min_runs)]
    if unrun := len(a.tasks) - len(shared):
        incomplete.append(f"{case.against} didn't run {unrun:,} of its {len(a.tasks):,} tasks.")

    quality, unequal, bounds = pass_rate_difference(a, b), [], None
    if isinstance(quality, Withheld):
        unequal.append(f"Quality can't be compared. {quality.reason} {quality.remedy}")
    elif not (quality.a and quality.b):
        unequal.append("Quality can't be called equal without an accepted outcome on each side.")
    elif (bounds := quality.interval())[0] < -case.quality_margin:
        worse = quality.estimate < -case.quality_margin
        unequal.append(
            f"{case.against} passes {quality.b:.0%} against {quality.a:.0%}, and may be "
            f"{-100 * bounds[0]:.1f} points worse, where {100 * case.quality_margin:g} are allowed."
            + ("" if worse else " Run more tasks.")
        )
    figures: Comparison = {"sharedTasks": len(shared)}
    if pattern:
        figures["patternPerRun"] = [round(side, 2) for side in pattern]
    if tokens:
        figures["tokensPerRun"] = [round(side, 2) for side in tokens]
    if bounds:
        figures["passRateDifferenceCi95"] = [round(bound, 6) for bound in bounds]
    figures["qualityMargin"] = case.quality_margin
    return CaseResult(uncontrolled, unequal, incomplete, figures, pattern)
