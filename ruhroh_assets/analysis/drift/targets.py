"""Each target against its baseline, from the runs, by the rules of `provider-drift`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.drift.configuration import changes, set_up_changes
from ruhroh_assets.analysis.drift.measurements import (
    Measured,
    MetricEntry,
    PassRate,
    measure,
)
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
from ruhroh_assets.analysis.paired import Design
from ruhroh_assets.analysis.paired.compare import NEW_TARGET, SAME_RUNS, paired_runs
from ruhroh_assets.core import window
from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.stats import holm
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.runs import accepted_count
from ruhroh_assets.technical.totals import split_by

METRIC_OF = {
    "quality_regression": "quality",
    "latency_regression": "latency",
    "consumption_change": "consumption",
    "price_change": "price",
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
        return Margins.model_validate(
            {
                "qualityPassRateDelta": self.margins.quality,
                "latencyRatio": self.margins.latency,
                "consumptionRatio": self.margins.consumption,
                "priceRatio": self.margins.price,
            }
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
    found, evidence = classify(
        margins, baseline, current, -rise["upper"] if rise else 0, significant
    )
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
