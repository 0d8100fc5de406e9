"""`evidence/<window>/`: the current artifacts under their own names, a listing and the report."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, Target, View
from ruhroh_assets.analysis.production.figures import Production
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.window import is_window_id
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.human.ledger import target_hash
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.report.html import render_report
from ruhroh_assets.report.overview import rebuild_overview
from ruhroh_assets.report.source_tables import intake_table, reviews_table
from ruhroh_assets.report.views import SECTIONS
from ruhroh_assets.report.views.target_costs import why_withheld
from ruhroh_assets.report.window_json import REPORT, TargetJson, fatal_checks, window_json
from ruhroh_assets.review.checklist import checklist_entries
from ruhroh_assets.sources.intake import Strays, intakes
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import (
    LISTING,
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
from ruhroh_assets.store.store import Store
from ruhroh_assets.store.warehouse import rebuild_warehouse
from ruhroh_assets.study.disk import EXPORT, code_version, remove_folder, replace_folder

_OTHER_CURRENCY = "in another currency"
_MARK = ".rebuildable"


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
    if not ((compared := state.document(Comparisons)) and (target := compared.targets.get(name))):
        yield row
        return
    currencies = {code for cost in target.views.values() for code in cost.totals}
    if target.full_cost:  # human time may be priced in a currency of its own
        currencies.update(target.full_cost.per_accepted_outcome or ())
    bill = summary.get("billed")
    paid, paid_each = (bill["totals"], bill.get("per_accepted_outcome", {})) if bill else ({}, {})
    for currency in sorted(currencies) or [""]:
        views = (view for view, each in target.costs.items() if currency in each)
        yield row | {
            "tokens_per_accepted": target.tokens_per_accepted_outcome,
            "currency": currency or None,
            "views": {view: _cost(target, view, currency) for view in VIEWS},
            "cost_view": next(views, None),
            "paid": {"total": paid.get(currency), "per_accepted": paid_each.get(currency)},
            "full_cost": _full_cost(target, currency),
            "cost_range": _cost_range(target, currency),
        }


def _choices(state: WindowState) -> Iterator[ListedChoice]:
    answers = advice["benchmarks"] if (advice := state.document(Recommendation)) else []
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


def _listing(state: WindowState) -> bytes:
    """Return the bytes of a window's listing."""
    window, summary, claim = state.window, window_json(state), state.document(BenchmarkClaim)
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
        "publishable": claim.publishable if claim else None,
        "decision": _decision(state),
    }
    if figures := state.document(Production):
        each = figures.get("per_accepted_change", {}) if figures["coverage"] == "complete" else {}
        document["changes"] = {"view": figures["basis"], "per_accepted": each}
    return document_bytes(document)


def _mark_start(state: WindowState) -> bytes:
    notice = "ruhroh-assets replaces this folder on every run. Keep nothing of yours in it."
    version = digest_of([artifact.digest for artifact in state.current.values()])
    return f"{notice}\n{version}\n".encode()


def _mark(sources: Sources, state: WindowState, hashes: Mapping[str, str]) -> bytes:
    """Return the mark of an export whose other files have these hashes."""
    # What the report shows beside the artifacts.
    records = intake_table(intakes(sources, state.window)).rows, Strays.of(sources).notes
    reviews = reviews_table(state.standings).rows
    window = state.window.start, state.window.end, state.window.baseline
    version = digest_of(code_version(), window, records, reviews, hashes)
    return _mark_start(state) + f"{version}\n".encode()


def _files(sources: Sources, state: WindowState) -> Iterator[tuple[str, bytes]]:
    made = {LISTING: _listing(state), REPORT: render_report(sources, state).encode()}
    hashes = {path: sha256(content) for path, content in made.items()}
    for stored in state.current.values():
        hashes |= stored.hashes
    yield _MARK, _mark(sources, state, hashes)
    yield from made.items()
    for stored in state.current.values():
        yield from ((path, stored.files[path]) for path in stored.hashes)


def export(sources: Sources, state: WindowState) -> None:
    """Replace a window's export with what is current. Hold the window's lock."""
    folder = sources.study.folder / EXPORT / state.window.id
    if folder.exists() and not (folder / _MARK).exists() and any(folder.iterdir()):
        problem = "holds files that ruhroh-assets didn't write, and a run would replace them"
        raise InputError(Fault(str(folder), None, problem, "Move that folder elsewhere."))
    replace_folder(folder, _files(sources, state))


def mend_export(sources: Sources, state: WindowState) -> None:
    """Export a window, unless its export has every byte that it would get. Hold its lock."""
    folder = sources.study.folder / EXPORT / state.window.id
    if not is_remote(folder) and is_exported(sources, state):  # in S3, reading is no cheaper
        files = (path for path in folder.rglob("*") if path.is_file() and path != folder / _MARK)
        with contextlib.suppress(OSError):
            hashes = {f.relative_to(folder).as_posix(): sha256(f.read_bytes()) for f in files}
            if (folder / _MARK).read_bytes() == _mark(sources, state, hashes):
                return
    export(sources, state)


def is_exported(sources: Sources, state: WindowState) -> bool:
    """Return whether a window's export was made from these artifacts."""
    mark = sources.study.folder / EXPORT / state.window.id / _MARK
    return mark.exists() and mark.read_bytes().startswith(_mark_start(state))


def rebuild_across_windows(sources: Sources) -> None:
    """Rebuild the warehouse and the overview from the exports as they now are."""
    rebuild_warehouse(sources)
    rebuild_overview(sources)


def retire_exports(sources: Sources, but: Collection[str] = ()) -> list[WindowState]:
    """Take what is no longer current out of the exports, and return the windows that were stale.

    No bundle may look current once its evidence has changed, or its window has left the study.
    The store keeps both. The windows in `but` are about to run, which sees to theirs.
    """
    store, stale, removed = Store(sources.study.folder), [], False
    for mark in sorted((sources.study.folder / EXPORT).glob(f"[!.]*/{_MARK}")):
        if (window_id := mark.parent.name) in but or not is_window_id(window_id):
            continue
        with store.lock(window_id):
            if not mark.exists():  # another run has just removed it
                continue
            if window_id not in sources.windows:
                remove_folder(mark.parent, _MARK)
                removed = True
            elif not is_exported(sources, WindowState.of(sources, sources.windows[window_id])):
                stale.append(WindowState.of(sources, sources.windows[window_id], intact=True))
                export(sources, stale[-1])
    if stale or removed:
        rebuild_across_windows(sources)
    return stale
