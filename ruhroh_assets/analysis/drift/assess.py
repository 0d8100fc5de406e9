"""Each target against its baseline, from the runs. The rules are the dispatcher's."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.drift.configuration import changes
from ruhroh_assets.analysis.drift.contracts import Classification, Margins, Metrics
from ruhroh_assets.analysis.drift.fingerprints import Fingerprints
from ruhroh_assets.analysis.drift.measure import Measured, measure
from ruhroh_assets.analysis.drift.rules import classify, holm_results, report
from ruhroh_assets.analysis.paired.series import NEW_TARGET, SAME_RUNS, paired_runs
from ruhroh_assets.core import window
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.declared import Declared
from ruhroh_assets.technical.runs import accepted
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
_MIX = {"output_tokens": "Output", "cached_input_tokens": "Cached input"}
_MIX_SHIFT = 0.01  # of all tokens


@dataclass(frozen=True)
class Evidence:
    """One window's."""

    runs: pa.Table
    spans: pa.Table


@dataclass(frozen=True)
class Terms:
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


def _metrics(measured: Measured, old: Fingerprints, new: Fingerprints) -> tuple[Metrics, Metrics]:
    """A provider may answer with several fingerprints at once. Only an unseen one is a change."""
    was = new.seen if new.seen and set(new.seen) <= set(old.seen) else old.seen
    marks: list[Json] = [
        {"observedModelFingerprint": listed(seen, len(seen))} for seen in (was, new.seen)
    ]
    found = measured.metrics
    tests: Json = {
        "p95ImplementationWallTimeRatioCi95": found["latency"].bounds,
        "tokenRatioCi95": found["consumption"].bounds,
        "priceRatioCi95": found["price"].bounds,
        "metricTestPValues": compact({name: each.p_value for name, each in found.items()}),
    }
    before, after = (
        Metrics.model_validate(rate | {key: value for key, value in more.items() if value})
        for rate, more in zip(measured.pass_rates, (marks[0], marks[1] | tests), strict=True)
    )
    return before, after


def _past_margin(measured: Measured, tests: list[Json], margins: window.Margins) -> Iterator[str]:
    """The metrics whose test is significant and whose estimate is past the margin."""
    for metric in (test["metric"] for test in tests if test["significant"]):
        estimate, margin = measured.metrics[metric].found.estimate, asdict(margins)[metric]
        assert estimate is not None  # it was tested
        size = {"quality": -estimate, "price": max(estimate, 1 / (estimate or 1))}
        if size.get(metric, estimate) > margin:
            yield metric


def _mix_shifts(before: pa.Table, after: pa.Table) -> Iterator[str]:
    """Kinds of token have their own rates, so their mix moves the price too."""
    for column, kind in _MIX.items():
        if not (before[column].null_count or after[column].null_count):
            old, new = (
                pc.sum(runs[column]).as_py() / pc.sum(runs["total_tokens"]).as_py()
                for runs in (before, after)
            )
            if abs(new - old) >= _MIX_SHIFT:
                yield f"{kind} went from {old:.0%} to {new:.0%} of tokens, which moves the price."


def _counts(runs: pa.Table, marks: Fingerprints) -> Json:
    passed = pc.sum(accepted(runs)).as_py()
    return {"runs": len(runs), "accepted": passed, "fingerprints": marks.seen}


def _compared(before: Evidence, after: Evidence, terms: Terms) -> Json:
    measured = measure(before.runs, after.runs, (terms.baseline_id, terms.window_id))
    margins = terms.contract_margins
    old, new = (Fingerprints.of(side.runs, side.spans) for side in (before, after))
    baseline, current = _metrics(measured, old, new)
    tests = holm_results(current)
    found, evidence = classify(margins, baseline, current)
    moved = [name for name in found if name not in _NO_CHANGE]
    if "price_change" in moved:
        evidence += _mix_shifts(before.runs, after.runs)
    proven = {METRIC_OF.get(name) for name in moved}
    suspected = [m for m in _past_margin(measured, tests, terms.margins) if m not in proven]
    doubts = [_SUSPECTED.format(metric) for metric in suspected]
    movements = [*(evidence if moved else []), *doubts]
    if moved:
        evidence = movements
    else:
        if old.seen and new.seen and (bare := old.lacking + new.lacking):
            doubts.append(f"There is no model fingerprint on {counted(bare, 'run')}.")
        if doubts:
            evidence = doubts if found == ["no_drift"] else [*doubts, *evidence]
            found = ["inconclusive"]
    changed = changes(before.runs, after.runs, terms.declared)
    if confounders := [change.message for change in changed]:
        found, evidence, tests = ["confounded"], [*movements, _CONFOUNDED], []
    elif moved and "identity_drift" not in moved:
        evidence.append(_BEHAVIOUR)
    return compact(
        {
            "report": report(terms.baseline_id, margins, found, evidence, tests, confounders),
            "moved": moved,
            "suspected": suspected,
            "changes": [change.wire() for change in changed],
            "baseline": _counts(before.runs, old) | measured.pass_rates[0],
            "current": _counts(after.runs, new) | measured.pass_rates[1],
            "measurements": {name: each.wire() for name, each in measured.metrics.items()},
            "currency": measured.currency,
        }
    )


def _not_compared(reason: str, terms: Terms) -> Json:
    found: list[Classification] = ["inconclusive"]
    wire = report(terms.baseline_id, terms.contract_margins, found, [reason], [])
    return {"report": wire, "moved": [], "suspected": [], "changes": [], "measurements": {}}


def assess(baseline: Evidence, current: Evidence, terms: Terms) -> dict[str, Json]:
    """For each of the current window's targets. `docs/drift.md` describes the fields."""
    earlier, targets = split_by(baseline.runs, "target"), {}
    for name, runs in split_by(current.runs, "target").items():
        if name not in earlier:
            targets[name] = _not_compared(NEW_TARGET, terms)
            continue
        before, after = paired_runs(earlier[name], runs)
        if not len(before):
            targets[name] = _not_compared(SAME_RUNS, terms)
            continue
        sides = Evidence(before, baseline.spans), Evidence(after, current.spans)
        targets[name] = _compared(*sides, terms)
    return targets
