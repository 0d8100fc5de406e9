"""The value of `provider_drift`: each target against its baseline, with the check."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.baseline import Baseline, NoBaseline
from ruhroh_assets.analysis.difference import Design
from ruhroh_assets.analysis.drift.configuration import changes, set_up_changes
from ruhroh_assets.analysis.drift.measurements import Measured, MetricEntry, PassRate, measure
from ruhroh_assets.analysis.drift.rules import (
    ALPHA,
    Classification,
    Margins,
    Metrics,
    ReportEntry,
    classify,
    holm_results,
    report,
)
from ruhroh_assets.analysis.paired import NEW_TARGET, SAME_RUNS, paired_runs
from ruhroh_assets.core import window
from ruhroh_assets.core.artifact import Artifact, FileRef, WindowFileRef
from ruhroh_assets.core.canonical import document_bytes, plain
from ruhroh_assets.core.contract import build, compact
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import accepted_count
from ruhroh_assets.technical.totals import split_by

METRIC_OF = {
    "quality_regression": "quality",
    "latency_regression": "latency",
    "consumption_change": "consumption",
    "price_change": "price",
}
METRIC_NAMES = {
    "quality": "pass rate",
    "latency": "p95 wall time",
    "consumption": "tokens per accepted outcome",
    "price": "price per million tokens",
}
_NO_CHANGE = ("inconclusive", "no_drift")
_CONFOUNDED = "The set-up changed, so no difference can be laid on the provider."
_BEHAVIOUR = "No change of fingerprint is on record, so this can't be laid on the provider."
_SUSPECTED = "The {} changed, but it takes more runs to prove that it passed its margin."
_UNPROVEN = "The {} is past its margin, but the runs are too few to tell that from chance."
_UNPAIRED = "Unpaired: the windows share few tasks or none, so other work may explain a difference."
_MIX = {"output_tokens": "Output", "cached_input_tokens": "Cached input"}
_MIX_SHIFT = 0.01  # of all tokens
_CONSTANT = {"fp_ollama"}  # Ollama sends this for every model
_REMEDIES = {
    "confounded": "Run the baseline's set-up again, or make this window the new baseline.",
    "identity_drift": "Pin a dated model version, or accept it as the new baseline.",
}
_LOOK = "Compare the two windows' runs, and the provider's change log and prices."
_COMPARE = (
    "Run the same targets in both windows, under the same names and on enough tasks, or name "
    "another baseline."
)


class ChangeEntry(TypedDict):
    what: str
    noun: str
    message: str


class SideEntry(PassRate):
    runs: int
    accepted: int
    fingerprints: list[str]


class TargetDrift(TypedDict):
    """One target in `provider-drift.json`. It has sides only if both windows have its runs."""

    report: ReportEntry
    assessed: bool
    design: NotRequired[Design]
    mix: NotRequired[str]
    moved: list[Classification]
    suspected: list[str]
    changes: list[ChangeEntry]
    baseline: NotRequired[SideEntry]
    current: NotRequired[SideEntry]
    measurements: dict[str, MetricEntry]
    currency: NotRequired[str]


class DriftDocument(TypedDict):
    version: str
    baselineRef: WindowFileRef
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


@dataclass(frozen=True)
class WindowRuns:
    """One window's runs and their spans."""

    runs: pa.Table
    spans: pa.Table


@dataclass(frozen=True)
class Terms:
    """The two windows' ids, and what the study declares for comparing them."""

    baseline_id: str
    window_id: str
    margins: window.Margins
    declared: Declared

    @property
    def contract_margins(self) -> Margins:
        return build(
            Margins,
            quality_pass_rate_delta=self.margins.quality,
            latency_ratio=self.margins.latency,
            consumption_ratio=self.margins.consumption,
            price_ratio=self.margins.price,
        )


@dataclass(frozen=True)
class _Fingerprints:
    """The provider's marks of what answered a target's runs."""

    seen: list[str]
    lacking: int  # runs that ended without an error, and have none

    @classmethod
    def of(cls, runs: pa.Table, spans: pa.Table) -> "_Fingerprints":
        """Collect them from the runs and their calls. A cell may list several, with commas."""
        columns = ["run_id", "fingerprint"]
        calls = spans.select(columns).filter(pc.field("run_id").isin(runs["run_id"].unique()))
        marked = pa.concat_tables([runs.select(columns), calls]).drop_null()
        cells = marked["fingerprint"].unique().to_pylist()
        seen = {mark.strip() for cell in cells for mark in cell.split(",")} - _CONSTANT - {""}
        bare = ~pc.field("run_id").isin(marked["run_id"].unique())
        lacking = runs.select(["run_id", "error_type"]).filter(
            bare & pc.field("error_type").is_null()
        )
        return cls(sorted(seen, key=plain), len(lacking))


def _metrics(measured: Measured, old: _Fingerprints, new: _Fingerprints) -> tuple[Metrics, Metrics]:
    """Return both sides as the rules take them.

    A provider may answer with several fingerprints at once, so only an unseen one is a change.
    """

    def side(rate: PassRate, seen: list[str], **tests: object) -> Metrics:
        optional = {"observedModelFingerprint": listed(seen, len(seen)), **tests}
        return Metrics.model_validate({**rate} | {key: x for key, x in optional.items() if x})

    was = new.seen if new.seen and set(new.seen) <= set(old.seen) else old.seen
    (before, after), found = measured.pass_rates, measured.metrics
    return side(before, was), side(
        after,
        new.seen,
        p95ImplementationWallTimeRatioCi95=found["latency"].bounds,
        tokenRatioCi95=found["consumption"].bounds,
        priceRatioCi95=found["price"].bounds,
        metricTestPValues=compact({name: each.p_value for name, each in found.items()}),
    )


def _past_margin(measured: Measured, margins: window.Margins) -> Iterator[str]:
    """Yield the metrics whose estimate is past the margin, tested or not."""
    for metric, measurement in measured.metrics.items():
        if (estimate := measurement.found.estimate) is not None:
            size = {"quality": -estimate, "price": max(estimate, 1 / (estimate or 1))}
            if size.get(metric, estimate) > asdict(margins)[metric]:
                yield metric


def _mix_shifts(before: pa.Table, after: pa.Table) -> Iterator[str]:
    """Yield each shift between kinds of token. They have their own rates, so it moves the price."""
    for column, kind in _MIX.items():
        if not (before[column].null_count or after[column].null_count):
            old, new = (
                pc.sum(runs[column]).as_py() / pc.sum(runs["total_tokens"]).as_py()
                for runs in (before, after)
            )
            if abs(new - old) >= _MIX_SHIFT:
                yield f"{kind} went from {old:.0%} to {new:.0%} of tokens, which moves the price."


def _side(runs: pa.Table, marks: _Fingerprints, pass_rate: PassRate) -> SideEntry:
    passed = accepted_count(runs)
    return {"runs": len(runs), "accepted": passed, "fingerprints": marks.seen, **pass_rate}


def _compared(
    before: WindowRuns,
    after: WindowRuns,
    measured: Measured,
    adjusted: Mapping[str, float],
    terms: Terms,
) -> TargetDrift:
    """Return one target's entry. `adjusted` has its p-values, corrected for the whole window."""
    margins = terms.contract_margins
    old, new = (_Fingerprints.of(side.runs, side.spans) for side in (before, after))
    baseline, current = _metrics(measured, old, new)
    tests, significant = holm_results(current), [m for m, p in adjusted.items() if p <= ALPHA]
    rise = measured.metrics["quality"].bounds
    fall = -rise["upper"] if rise else 0
    found, evidence = classify(margins, baseline, current, fall, significant)
    moved = [name for name in found if name not in _NO_CHANGE]
    if "price_change" in moved:
        evidence += _mix_shifts(before.runs, after.runs)
    proven = {METRIC_OF.get(name) for name in moved}
    unproven = [m for m in _past_margin(measured, terms.margins) if m not in proven]
    suspected = sorted(metric for metric in unproven if metric in significant)
    doubts = [_SUSPECTED.format(metric) for metric in suspected]
    movements = [*(evidence if moved else []), *doubts]
    if moved:
        evidence = movements
    elif not adjusted:
        why = measured.metrics["quality"].entry(None)["withheld"]
        found, evidence = ["inconclusive"], [f"{why['reason']} {why['remedy']}"]
    else:
        doubts += (_UNPROVEN.format(metric) for metric in unproven if metric not in suspected)
        if old.seen and new.seen and (bare := old.lacking + new.lacking):
            doubts.append(f"There is no model fingerprint on {counted(bare, 'run')}.")
        if doubts:
            evidence = doubts if found == ["no_drift"] else [*doubts, *evidence]
            found = ["inconclusive"]
        if untested := [metric for metric in measured.metrics if metric not in adjusted]:
            evidence.append(f"Not assessed: {listed(untested)}.")
    # Other tasks are what an unpaired comparison is for.
    unpaired = measured.design == "unpaired"
    changed = (set_up_changes if unpaired else changes)(before.runs, after.runs, terms.declared)
    if confounders := [change.message for change in changed]:
        found, evidence, tests = ["confounded"], [*movements, _CONFOUNDED], []
    elif moved and "identity_drift" not in moved:
        evidence.append(_BEHAVIOUR)
    if unpaired and adjusted:
        evidence += filter(None, [_UNPAIRED, measured.mix])
    target: TargetDrift = {
        "report": report(terms.baseline_id, margins, found, evidence, tests, confounders),
        "assessed": bool(adjusted or moved),
        "design": measured.design,
        "mix": measured.mix or "",
        "moved": moved,
        "suspected": suspected,
        "changes": [{"what": c.what, "noun": c.noun, "message": c.message} for c in changed],
        "baseline": _side(before.runs, old, measured.pass_rates[0]),
        "current": _side(after.runs, new, measured.pass_rates[1]),
        "measurements": {
            metric: each.entry(adjusted.get(metric)) for metric, each in measured.metrics.items()
        },
    }
    if not measured.mix:
        del target["mix"]
    if measured.currency:
        target["currency"] = measured.currency
    return target


def _not_compared(reason: str, terms: Terms) -> TargetDrift:
    return {
        "report": report(terms.baseline_id, terms.contract_margins, ["inconclusive"], [reason], []),
        "assessed": False,
        "moved": [],
        "suspected": [],
        "changes": [],
        "measurements": {},
    }


def _adjusted(measured: Mapping[str, Measured]) -> dict[str, dict[str, float]]:
    """Return each target's p-values, corrected as one family: any of them can fail the check."""
    raw = {
        (name, metric): p_value
        for name, target in measured.items()
        for metric, measurement in target.metrics.items()
        if (p_value := measurement.p_value) is not None
    }
    adjusted: dict[str, dict[str, float]] = {name: {} for name in measured}
    for (name, metric), p_value in zip(raw, holm(list(raw.values())), strict=True):
        adjusted[name][metric] = p_value
    return adjusted


def assess(baseline: WindowRuns, current: WindowRuns, terms: Terms) -> dict[str, TargetDrift]:
    """Return an entry for each of the current window's targets, as `docs/drift.md` describes."""
    earlier, later = split_by(baseline.runs, "target"), split_by(current.runs, "target")
    pairs = {name: paired_runs(earlier[name], later[name]) for name in later if name in earlier}
    names = terms.baseline_id, terms.window_id
    measured = {name: measure(old, new, names) for name, (old, new) in pairs.items() if len(old)}
    adjusted, targets = _adjusted(measured), {}
    for name in later:
        if name in measured:
            before, after = map(WindowRuns, pairs[name], (baseline.spans, current.spans))
            targets[name] = _compared(before, after, measured[name], adjusted[name], terms)
        else:
            targets[name] = _not_compared(SAME_RUNS if name in pairs else NEW_TARGET, terms)
    return targets


def compare_with_baseline(
    outcomes: TechnicalOutcomes, baseline: Baseline | NoBaseline, window: Window, declared: Declared
) -> ProviderDrift:
    """Compare each of the window's targets with the same target in the baseline."""
    if not outcomes.has_runs:
        # Where the baseline has none either, as in a study of bills, no comparison is missing.
        remedy = None if isinstance(baseline, NoBaseline) else "Add this window's runs."
        baseline = NoBaseline("This window has no runs.", remedy)
    if isinstance(baseline, NoBaseline):
        details = DriftDetails(not_assessed=baseline.finding)
        return ProviderDrift(verdicts=[baseline.verdict("drift")], details=details)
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
    lead = listed(parts) if moved else report["classification"].replace("_", " ")
    sentences = [f"{lead}."]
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
    is_plain = math.isclose(side["accepted"] / side["runs"], side["passRate"], abs_tol=1e-6)
    return f" ({side['accepted']:,} of {side['runs']:,})" if is_plain else ""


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
