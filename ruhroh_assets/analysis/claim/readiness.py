"""Whether a claim may be published. Each kind of blocker is one line, with its remedy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from ruhroh_assets.analysis.claim.claim_v2 import BlockerCode, Section
from ruhroh_assets.analysis.claim.exclusions import TargetExclusions
from ruhroh_assets.analysis.claim.groups import NOUNS, Group, in_words
from ruhroh_assets.analysis.claim.pairs import MOST_PAIRS, Comparison, pair_count
from ruhroh_assets.analysis.claim.wire import WireReadiness
from ruhroh_assets.core.stats import EVERY_PAIR_UP_TO
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.cohort import AcceptedExclusion
from ruhroh_assets.technical.identity import FILLS, Declared
from ruhroh_assets.technical.suite import SuiteTerms


class Blocker(NamedTuple):
    """One kind of reason why a claim can't be published."""

    code: BlockerCode
    finding: str
    remedy: str


@dataclass(frozen=True)
class Origin:
    """Where a cohort came from."""

    created_at: str
    source: Mapping[str, object]  # has the ref `runIndex`, and `runPlan` if there is a plan
    plan_warnings: Sequence[str]
    accepted_exclusions: Sequence[AcceptedExclusion]
    reviews: Sequence[str] = ()  # what reviewers did to the cohort, in words
    exclusions: Sequence[TargetExclusions] = ()
    lost: pa.Table | None = None  # the excluded runs that the infrastructure lost

    @property
    def has_plan(self) -> bool:
        return "runPlan" in self.source


@dataclass(frozen=True)
class Case:
    """All that readiness is judged on."""

    terms: SuiteTerms
    declared: Declared
    origin: Origin
    groups: Sequence[Group]
    pairs: Sequence[Comparison]
    conflicting: Sequence[str]  # targets that mix systems

    @property
    def possible_pairs(self) -> int:
        return pair_count(group.scenario for group in self.groups)


def _targets(groups: Iterable[Group]) -> str:
    return listed(dict.fromkeys(group.name for group in groups), 3)


def _nouns(lists: Iterable[Iterable[str]]) -> str:
    """Return in words each of a cohort's lists that any of `lists` names."""
    names = {name for names in lists for name in names}
    return in_words(name for name in NOUNS if name in names)


def _plan(case: Case) -> Iterator[Blocker]:
    if warnings := case.origin.plan_warnings:
        yield Blocker(
            "plan_departure",
            f"The runs depart from their plan: {listed(warnings, 3)}.",
            "Run each planned sample once, as planned, and enter those lost to infrastructure "
            "in the rerun ledger.",
        )
    runs = {(group.scenario, group.target_id): group.runs for group in case.groups}
    short = [
        f"{target} on {scenario} ({count:,})"
        for target in dict.fromkeys(group.target_id for group in case.groups)
        for scenario in case.terms.scenario_ids
        if (count := runs.get((scenario, target), 0)) < case.terms.min_runs
    ]
    if short:
        yield Blocker(
            "too_few_runs",
            f"Fewer than the suite's {counted(case.terms.min_runs, 'run')}: {listed(short, 3)}.",
            "Add runs until every target has enough in every scenario.",
        )
    if off := [group.label for group in case.groups if group.controls.off_lock]:
        yield Blocker(
            "scenario_version",
            f"The scenario's version is not the one that the suite locks: {listed(off, 3)}.",
            "Run the locked version, or make a new version of the suite.",
        )


def _exclusions(targets: Sequence[TargetExclusions]) -> Iterator[Blocker]:
    unexcused = [(row.target, x) for row in targets for x in row.exclusions if x.unexcused]
    if not unexcused:
        return
    reviews = sorted({x.review for _, x in unexcused if x.review})
    steps = [f"revoke review {listed(map(str, reviews))} (`review --revoke`)"] if reviews else []
    if any(x.review is None for _, x in unexcused):
        steps.append("take the samples that have such a result out of the rerun ledger")
    remedy = f"Count those runs: {' and '.join(steps)}."
    if any(x.by == "withdraw" for _, x in unexcused):
        remedy += " A target that mixes systems can be split instead (`review --split`)."
    if any(x.by != "withdraw" for _, x in unexcused):
        remedy += " In a run table, a run that the infrastructure lost has the status infra_failed."
    runs = counted(sum(x.unexcused for _, x in unexcused), "run")
    names = listed(dict.fromkeys(target for target, _ in unexcused), 3)
    yield Blocker(
        "unexcused_exclusion",
        f"Excluded or withdrawn, but not known as lost to the infrastructure: {runs} of {names}.",
        remedy,
    )


def _comparability(case: Case) -> Iterator[Blocker]:
    if nameless := [group for group in case.groups if not group.is_named]:
        yield Blocker(
            "target_not_named",
            f"Some runs of {_targets(nameless)} name no benchmark target.",
            "Run them again with a planned target, or take them out.",
        )
    if mixed := [g for g in case.groups if g.controls.mixed or g.name in case.conflicting]:
        what = _nouns(group.controls.mixed for group in mixed) or "identity"
        yield Blocker(
            "mixed_conditions",
            f"Runs of one target differ in {what}: {_targets(mixed)}.",
            "Give each set-up its own target, or take the stray runs out.",
        )
    if lacking := [group for group in case.groups if group.controls.unknown and group.is_named]:
        unknown = {name for group in lacking for name in group.controls.unknown}
        keys = listed((key for key, names in FILLS.items() if unknown & set(names)), len(FILLS))
        yield Blocker(
            "conditions_not_recorded",
            f"The runs of {_targets(lacking)} don't record all that makes them comparable.",
            f"Under `declare:` in study.yaml, state their {keys}.",
        )


def _total(counts: Iterable[Counter[str]]) -> str:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    commonest = sorted(total.items(), key=lambda item: (-item[1], item[0]))
    return listed((f"{text.rstrip('.')} ({counted(n, 'run')})" for text, n in commonest), 3)


def _judging(case: Case) -> Iterator[Blocker]:
    remarks = [group.remarks for group in case.groups]
    if required := sum(remark.review_required for remark in remarks):
        yield Blocker(
            "review_required",
            f"A person must review {counted(required, 'run')} without a settled verdict.",
            "Evaluate them again, or exclude those lost to infrastructure in a review.",
        )
    if odd := [group for group in case.groups if group.remarks.mismatches]:
        count = counted(sum(group.remarks.mismatches for group in odd), "run")
        yield Blocker(
            "status_and_score_disagree",
            f"Status and score disagree in {count} of {_targets(odd)}.",
            "Correct the evaluator, so that a run passes exactly when its score is 1.",
        )
    if weak := _total(remark.eval_warnings for remark in remarks):
        yield Blocker(
            "weak_evaluation",
            f"The evaluation is weak: {weak}.",
            "Correct the evaluator, and evaluate again.",
        )
    if missing := _total(remark.artifact_warnings for remark in remarks):
        yield Blocker(
            "incomplete_results",
            f"Results are incomplete: {missing}.",
            "Restore the files beside each result, or run those samples again.",
        )


def _comparisons(case: Case) -> Iterator[Blocker]:
    pairs, possible = case.pairs, case.possible_pairs

    def share(some: Sequence[Comparison]) -> str:
        return f"{len(some):,} of {counted(len(pairs), 'pair')}, such as {some[0].label}"

    if possible and not pairs:
        yield Blocker(
            "too_many_pairs",
            f"No pair was compared: there are {possible:,}, and a claim holds {MOST_PAIRS:,}.",
            "Compare fewer targets, or pool tasks into fewer scenarios.",
        )
    if unfair := [pair for pair in pairs if pair.confounds]:
        yield Blocker(
            "confounded_pair",
            f"Not like for like in {share(unfair)}: {unfair[0].confounds[0]}.",
            "Vary only what the benchmark stream compares.",
        )
    if unlike := [pair for pair in pairs if pair.mismatch == "tasks"]:
        first = unlike[0]
        yield Blocker(
            "different_tasks",
            f"The targets ran different tasks in {share(unlike)}: {first.tasks[0]:,} and "
            f"{first.tasks[1]:,} tasks, of which they share {first.shared_tasks:,}.",
            "Run every target on every task. Until then, pairs are compared on what they share.",
        )
    if uneven := [pair for pair in pairs if pair.mismatch == "weights"]:
        yield Blocker(
            "different_weights",
            f"The same tasks have different weights or numbers of trials in {share(uneven)}.",
            "Give each task the same share of every target's trials. Until then, pairs are "
            "compared with each task weighing the same.",
        )
    if close := [pair for pair in pairs if not pair.separated]:
        yield Blocker(
            "pass_rates_not_separated",
            f"Pass rates can't be told apart in {share(close)}.",
            "A claim ranks its targets by quality, so compare fewer targets or add runs, of new "
            "tasks where a scenario has several. The frontier doesn't depend on this.",
        )


def _advisories(case: Case) -> Iterator[str]:
    groups = case.groups
    yield from case.origin.reviews
    if filled := [group for group in groups if group.controls.declared]:
        what = _nouns(group.controls.declared for group in filled)
        yield f"Declared by the study for {_targets(filled)}, not recorded by the runs: {what}."
    if strays := sorted(case.declared.targets.keys() - {group.name for group in groups}):
        yield f"`declare:` names {listed(strays)}, but no run here has such a target."
    if estimated := [group for group in groups if group.shows_estimates]:
        yield (
            f"totalCostUsd and meanCostUsd include cost that is neither billed nor metered for "
            f"{_targets(estimated)}. No cost per accepted outcome comes from it."
        )
    if thinned := sum(pair.mismatch == "lost_runs" for pair in case.pairs):
        yield (
            f"Runs lost to the infrastructure leave {counted(thinned, 'pair')} with unequal "
            "trials. Those are compared on the tasks that they share, each weighing the same."
        )
    if 0 < len(case.pairs) < case.possible_pairs:
        yield (
            f"Reported: {len(case.pairs):,} of {case.possible_pairs:,} pairs. In a scenario of "
            f"over {EVERY_PAIR_UP_TO} targets, each is compared with the highest pass rate and "
            "with its neighbours in pass rate, which is enough to rank them. Tests by task are "
            "corrected for all the pairs. Those of a scenario of one task are never corrected."
        )
    if case.terms.chosen_after_runs:
        yield "The suite was chosen after the runs."
    if not case.origin.has_plan:
        yield "There is no run plan, so nothing shows that every run was reported."
    if recommended := sum(group.remarks.review_recommended for group in groups):
        yield f"A review is recommended for {counted(recommended, 'run')}."


def _section(blockers: Sequence[str], advisories: Sequence[str] = ()) -> Section:
    return Section(ready=not blockers, blockers=list(blockers), advisories=list(advisories))


def readiness_of(case: Case, frontier_reasons: Sequence[str]) -> WireReadiness:
    """Return what the claim is ready for. Publication and the other three are judged apart."""
    blockers = [
        *_plan(case),
        *_exclusions(case.origin.exclusions),
        *_comparability(case),
        *_judging(case),
        *_comparisons(case),
    ]
    decided = any(pair.wire["conclusion"] != "inconclusive" for pair in case.pairs)
    warned = sum(bool(pair.wire["warnings"]) for pair in case.pairs)
    return {
        "publication": {
            "scope": "suite",
            "publishable": not blockers,
            "blockers": [blocker.finding for blocker in blockers],
            "blockerCodes": [blocker.code for blocker in blockers],
            "remedies": [blocker.remedy for blocker in blockers],
            "advisories": list(_advisories(case)),
        },
        "outcomeComparison": _section(
            [] if case.possible_pairs else ["No scenario has two targets."]
        ),
        "pairwiseSuperiority": _section(
            [] if decided else ["No comparison shows one target ahead of another."],
            [f"Warnings on {warned:,} of {counted(len(case.pairs), 'pair')}."] if warned else [],
        ),
        "efficiencyFrontier": _section(frontier_reasons),
    }
