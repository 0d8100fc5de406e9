"""Makes a window's listing from its current artifacts."""

from collections import Counter
from collections.abc import Iterator

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, Target, View
from ruhroh_assets.analysis.production.document import Production
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.human.ledger import target_hash
from ruhroh_assets.report.views import SECTIONS
from ruhroh_assets.report.views.target_costs import why_withheld
from ruhroh_assets.report.window_json import TargetJson, fatal_checks, window_json
from ruhroh_assets.review.checklist import checklist_entries
from ruhroh_assets.store.listing import (
    VERSION,
    ListedChoice,
    ListedCost,
    ListedDecision,
    ListedFullCost,
    ListedRange,
    ListedTarget,
    Listing,
)
from ruhroh_assets.store.state import WindowState

_OTHER_CURRENCY = "in another currency"


def _cost(target: Target, view: View, currency: str) -> ListedCost:
    cost = target.views.get(view)
    if not cost or not (cost.totals or cost.unpriced_models or view == "declared"):
        return {"coverage": "unavailable", "withheld": f"no {view} cost"}
    ratios = cost.per_accepted_outcome or {}
    withheld = _OTHER_CURRENCY if ratios else why_withheld(target, view)
    return {
        "total": cost.totals.get(currency),
        "coverage": cost.coverage,
        "per_accepted": ratios.get(currency),
        "withheld": None if currency in ratios else withheld,
    }


def _full_cost(target: Target, currency: str) -> ListedFullCost | None:
    if not (full := target.full_cost):
        return None
    figure = (full.per_accepted_outcome or {}).get(currency)
    return {
        "view": full.view,
        "basis": full.basis,
        "per_accepted": figure,
        # Without the whole, a part may be only a lower bound.
        "agent": figure and full.parts["agent"].get(currency),
        "human": figure and full.parts["human"].get(currency),
        "lower": full.interval.lower.get(currency) if full.interval else None,
        "upper": full.interval.upper.get(currency) if full.interval else None,
        "withheld": None if figure else full.reason or _OTHER_CURRENCY,
    }


def _cost_range(target: Target, currency: str) -> ListedRange | None:
    if not (span := target.cost_range) or currency not in span.upper:
        return None
    lower, upper = span.lower.get(currency), span.upper[currency]
    return {"view": span.view, "missing": span.missing, "lower": lower, "upper": upper}


def _target_rows(state: WindowState, name: str, summary: TargetJson) -> Iterator[ListedTarget]:
    """Yield a target's row in each currency. `summary` is its part of `run --json`."""
    row: ListedTarget = {
        "target": name,
        "runs": summary["runs"],
        "accepted": summary["accepted"],
        "excluded": summary.get("excluded", 0),
        "tokens": summary["tokens"].get("total"),
        "token_coverage": summary["tokens"]["coverage"],
        "tokens_per_accepted": None,
        "currency": None,
        "views": {view: {"withheld": state.obstacle("comparisons")} for view in VIEWS},
        "cost_view": None,
        "paid": {},
        "full_cost": None,
        "cost_range": None,
    }
    compared = state.get(Comparisons)
    if not (compared and compared.document and (target := compared.document.targets.get(name))):
        yield row
        return
    currencies = {code for cost in target.views.values() for code in cost.totals}
    if target.full_cost:  # human time may be priced in a currency of its own
        currencies.update(target.full_cost.per_accepted_outcome or ())
    paid = summary.get("billed")
    for currency in sorted(currencies) or [""]:
        yield row | {
            "tokens_per_accepted": target.tokens_per_accepted_outcome,
            "currency": currency or None,
            "views": {view: _cost(target, view, currency) for view in VIEWS},
            "cost_view": next(
                (view for view, each in target.costs.items() if currency in each), None
            ),
            "paid": {
                "total": paid["totals"].get(currency) if paid else None,
                "per_accepted": paid.get("per_accepted_outcome", {}).get(currency)
                if paid
                else None,
            },
            "full_cost": _full_cost(target, currency),
            "cost_range": _cost_range(target, currency),
        }


def _choices(state: WindowState) -> Iterator[ListedChoice]:
    advice = state.get(Recommendation)
    answers = advice.document["benchmarks"] if advice and advice.document else []
    for answer in answers:
        for choice in answer["by_failure_cost"]:
            chosen = answer["target"] == choice["target"] if "target" in answer else None
            yield {
                "benchmark": answer["benchmark"],
                "is_main": answer is answers[0],
                "target": choice["target"],
                "failure_cost_from": choice["from"],
                "failure_cost_to": choice["to"],
                "cost_view": answer["view"],
                "currency": answer["currency"],
                "chosen": chosen,
                "clear": answer.get("clear") if chosen else None,
                "status": answer["status"],
                "ever_clear": "clear_within" in choice,
            }


def _decision(state: WindowState) -> ListedDecision | None:
    if not ((packet := state.get(DecisionPacket)) and packet.stop_rules):
        return None
    return {
        "target": packet.stop_rules["target"],
        "fired": sorted({rule["action"] for rule in packet.fired}),
        "signed": packet.signature["action"] if packet.signature else None,
        "signature_holds": bool(packet.signature and packet.signature["holds"]),
    }


def listing(state: WindowState) -> bytes:
    """Return the bytes of a window's listing."""
    window, summary, claim = state.window, window_json(state), state.get(BenchmarkClaim)
    targets = {name: target for name, target in summary["targets"].items() if "runs" in target}
    hashes = {name: target_hash(name) for name in targets}
    sharing = Counter(hashes.values())  # a log can't tell names apart by their letter case
    document: Listing = {
        "version": VERSION,
        "window_id": window.id,
        "starts_at": format_instant(window.start) if window.start else None,
        "ends_at": format_instant(window.end) if window.end else None,
        "baseline": window.baseline,
        "held_by": fatal_checks(state, ()),
        "not_computed": [name for name in SECTIONS if state.obstacle(name)],
        "artifacts": [
            {"asset": name, "path": path, "sha256": stored.hashes[path]}
            for name, stored in state.current.items()
            for path in sorted(stored.hashes)
        ],
        "checks": summary["checks"],
        "checklist": checklist_entries(state),
        "targets": [row for name in targets for row in _target_rows(state, name, targets[name])],
        "target_hashes": [
            {"target_hash": digest, "target": name}
            for name, digest in hashes.items()
            if sharing[digest] == 1
        ],
        "recommendations": list(_choices(state)),
        "publishable": claim.document.publishable if claim and claim.document else None,
        "decision": _decision(state),
    }
    if (production := state.get(Production)) and (figures := production.document):
        each = figures.get("per_accepted_change", {}) if figures["coverage"] == "complete" else {}
        document["changes"] = {"view": figures["basis"], "per_accepted": each}
    return document_bytes(document)
