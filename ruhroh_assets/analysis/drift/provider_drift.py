"""The value of `provider_drift`, with its check and each target's result in a sentence."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TypedDict

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.drift.rules import Classification
from ruhroh_assets.analysis.drift.targets import (
    METRIC_OF,
    SideEntry,
    TargetDrift,
    Terms,
    WindowRuns,
    assess,
)
from ruhroh_assets.core.artifact import Artifact, FileRef
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

METRIC_NAMES = {
    "quality": "pass rate",
    "latency": "p95 wall time",
    "consumption": "tokens per accepted outcome",
    "price": "price per million tokens",
}
_REMEDIES = {
    "confounded": "Run the baseline's set-up again, or make this window the new baseline.",
    "identity_drift": "Pin a dated model version, or accept it as the new baseline.",
}
_LOOK = "Compare the two windows' runs, and the provider's change log and prices."
_COMPARE = (
    "Run the same targets in both windows, under the same names and on enough tasks, or name "
    "another baseline."
)


class DriftDocument(TypedDict):
    version: str
    baselineRef: FileRef  # with its `window`
    technicalOutcomesRef: FileRef
    targets: dict[str, TargetDrift]


class DriftSummary(TypedDict, total=False):
    drift: dict[str, list[Classification]]  # by target
    artifacts: dict[str, str]


class DriftDetails(TypedDict, total=False):
    not_assessed: str  # why there is no document


class ProviderDrift(Artifact):
    """Whether each target changed since the window's baseline."""

    ASSET = "provider_drift"
    FILE = "provider-drift.json"

    summary: DriftSummary
    details: DriftDetails

    @cached_property
    def document(self) -> DriftDocument | None:
        """The document that docs/drift.md describes, or None where nothing was compared."""
        return self.json(self.FILE) if self.has(self.FILE) else None

    @property
    def targets(self) -> dict[str, TargetDrift]:
        return self.document["targets"] if self.document else {}


def compare_with_baseline(
    outcomes: TechnicalOutcomes, baseline: Baseline | NoBaseline, window: Window, declared: Declared
) -> ProviderDrift:
    """Compare each of the window's targets with the same target in the baseline."""
    if not outcomes.has_runs:
        # Where the baseline has none either, as in a study of bills, no comparison is missing.
        remedy = None if isinstance(baseline, NoBaseline) else "Add this window's runs."
        return _not_assessed(NoBaseline("This window has no runs.", remedy))
    if isinstance(baseline, NoBaseline):
        return _not_assessed(baseline)
    earlier = baseline.technical_outcomes
    before, after = (WindowRuns(plane.runs, plane.spans) for plane in (earlier, outcomes))
    targets = assess(before, after, Terms(baseline.window.id, window.id, window.margins, declared))
    document: DriftDocument = {
        "version": "ruhroh_assets_provider_drift_v1",
        "baselineRef": baseline.ref(earlier, earlier.FILE),
        "technicalOutcomesRef": outcomes.ref(outcomes.FILE),
        "targets": targets,
    }
    summary: DriftSummary = {
        "drift": {name: target["report"]["classifications"] for name, target in targets.items()},
        "artifacts": {"provider_drift": ProviderDrift.FILE},
    }
    files = {ProviderDrift.FILE: document_bytes(document)}
    return ProviderDrift(files, [_verdict(targets, baseline.window.id)], summary)


def _not_assessed(why: NoBaseline) -> ProviderDrift:
    finding = f"Not assessed. {why.reason}"
    if why.remedy:
        verdict = Verdict.failing("drift", [finding], [why.remedy])
    else:
        verdict = Verdict.passing("drift", finding)
    return ProviderDrift(verdicts=[verdict], details=DriftDetails(not_assessed=finding))


def _verdict(targets: Mapping[str, TargetDrift], baseline: str) -> Verdict:
    """Return the `drift` check. A change of set-up fails it only if something moved with it."""
    findings, remedies = [], []
    for name, target in targets.items():
        report = target["report"]
        if target["moved"]:
            details = " ".join([*report["evidence"], *report["confounders"]])
            findings.append(f"{name}: {listed(report['classifications'])}. {details}")
            remedies.append(_REMEDIES.get(report["classification"], _LOOK))
    if findings:
        return Verdict.failing("drift", findings, remedies)
    if not (assessed := sum(target["assessed"] for target in targets.values())):
        nothing = f"Not assessed: no target could be compared with {baseline}."
        reasons = [in_short(name, target) for name, target in targets.items()]
        return Verdict.failing("drift", [nothing, *reasons], [_COMPARE])
    remarks = [in_short(name, targets[name]) for name in notable(targets)[:5]]
    passed = f"No target is proven to have moved past a margin since {baseline}."
    if assessed < len(targets):
        passed += f" Only {assessed:,} of {counted(len(targets), 'target')} could be compared."
    return Verdict.passing("drift", " ".join([passed, *remarks]))


def notable(targets: Mapping[str, TargetDrift]) -> list[str]:
    """Return the targets that moved, those that may have, the confounded and the unassessed."""
    names = [name for name, target in targets.items() if target["moved"]]
    names += (name for name, target in targets.items() if target["suspected"])
    names += (name for name, target in targets.items() if target["changes"])
    names += (name for name, target in targets.items() if not target["assessed"])
    return list(dict.fromkeys(names))


def target_label(name: str, target: TargetDrift) -> str:
    """Return a target's name, marked where its comparison is unpaired."""
    return f"{name} (unpaired)" if target["assessed"] and target["design"] == "unpaired" else name


def in_short(name: str, target: TargetDrift) -> str:
    """Return what became of one target, in a sentence or a few."""
    report, moved, name = target["report"], target["moved"], target_label(name, target)
    if not (target["assessed"] or target["changes"]):
        return f"{name}: not assessed. {report['evidence'][0]}"
    metrics = [METRIC_OF[found] for found in moved if found in METRIC_OF]
    parts = ["the model fingerprint changed"] * ("identity_drift" in moved)
    if target["changes"]:
        first, *others = target["changes"]
        also = f" Also changed: {listed([each['noun'] for each in others], 3)}." if others else ""
        shown = dict.fromkeys(["quality", *metrics, *target["suspected"]])
        parts += (_movement(metric, target) for metric in shown)
        return f"{name} is confounded: {listed(parts)}. {first['message']}{also}"
    parts += (_movement(metric, target) for metric in metrics)
    sentences = (
        [f"{listed(parts)}."] if moved else [f"{report['classification']}.".replace("_", " ")]
    )
    if suspected := listed(_movement(metric, target) for metric in target["suspected"]):
        sentences.append(f"Significant, but not proven past the margin: {suspected}.")
    elif not moved:
        sentences.append(report["evidence"][0])
    sentences += filter(None, [target.get("mix")])
    return f"{name}: {' '.join(sentences)}"


def _movement(metric: str, target: TargetDrift) -> str:
    old, new = both_sides(metric, target)
    if old == new:
        return f"the {METRIC_NAMES[metric]} stayed at {new}"
    if metric == "quality":
        old, new = old + _counts(target["baseline"]), new + _counts(target["current"])
    return f"the {METRIC_NAMES[metric]} went from {old} to {new}"


def _counts(side: SideEntry) -> str:
    """Return the counts behind a pass rate, unless weighing the tasks equally gave another rate."""
    plain = math.isclose(side["accepted"] / side["runs"], side["passRate"], abs_tol=1e-6)
    return f" ({side['accepted']:,} of {side['runs']:,})" if plain else ""


def both_sides(metric: str, target: TargetDrift) -> list[str]:
    """Return a metric in the baseline and now, as text."""
    measurement = target["measurements"][metric]
    values = measurement.get("baseline"), measurement.get("current")
    if metric == "quality":  # each side has a pass rate, also where they share no task
        values = target["baseline"]["passRate"], target["current"]["passRate"]
    return [_figure(metric, value, target.get("currency")) for value in values]


def _figure(metric: str, value: float | None, currency: str | None) -> str:
    if value is None:
        return ""
    return {
        "quality": f"{value:.0%}",
        "latency": f"{value / 1000:,.4g} s" if value < 1e6 else f"{value / 1000:,.0f} s",
        "consumption": f"{value:,.0f}",
        "price": f"{value:,.4g} {currency}",
    }[metric]
