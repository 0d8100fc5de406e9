"""The cost views, for people. It reads only the stored document."""

from collections.abc import Iterator

from ruhroh_assets.analysis.cost_views import HARNESS, PRICES
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted
from ruhroh_assets.pipeline.prices_panel import price_notes, rates_table, source_names
from ruhroh_assets.study.product import Figures, Panel

_TO_PUBLISH = (
    "An estimate can't be published, and stays out of the frontier and the packet. For a cost "
    "that can, add the provider's bill under `bills:` in study.yaml."
)
_ORIGINS = {HARNESS: "the harness", PRICES: "priced tokens"}


def _shown(target: Json) -> Json:
    """The views with a figure. Without a complete one, also the estimate, which says why not."""
    views: Json = target["views"]
    settled = any(view["coverage"] == "complete" for view in views.values())
    shown = {name: view for name, view in views.items() if view["totals"]}
    wanting = not settled and (not shown or views["estimated"]["unpricedModels"])
    return {"estimated": views["estimated"]} | shown if wanting else shown


def _why_withheld(target: Json, name: str, view: Json) -> str:
    if view["coverage"] == "complete":
        return "not reconciled" if target["accepted"] else "none accepted"
    if name == "billed":
        return "not all billed"
    if view.get("unpricedModels"):
        return "no price"
    recorded = view["runsWithCost"] if name == "reported" else sum(view["runsBySource"].values())
    lacking = target["runs"] - recorded
    return f"{lacking:,} unrecorded" if lacking else "incomplete"


def _origin(name: str, view: Json) -> str:
    if name != "estimated":
        return "the bill" if name == "billed" else "the provider's charges"
    used = {_ORIGINS[source]: runs for source, runs in view["runsBySource"].items() if runs}
    return ", ".join(f"{origin} ({n:,})" if len(used) > 1 else origin for origin, n in used.items())


def _cost(view: Json) -> str:
    return show_total(view["totals"], whole=view["coverage"] == "complete") or "unknown"


def _rows(document: Json) -> Iterator[list[str]]:
    for label, target in document["targets"].items():
        for name, view in _shown(target).items():
            each = show_total(view.get("perAcceptedOutcome", {}))
            each = each or f"withheld: {_why_withheld(target, name, view)}"
            yield [label, name, _cost(view), each, _origin(name, view)]
    if loose := document.get("unattached"):
        view = loose["views"]["estimated"]
        origin = _ORIGINS[PRICES] if view["totals"] else ""
        yield [
            f"({counted(loose['calls'], 'call')} in no run)",
            "estimated",
            _cost(view),
            "",
            origin,
        ]


def _note(document: Json) -> str | None:
    prices, targets = document["prices"], document["targets"].values()
    notes = [f"Prices are from {sources}."] if (sources := source_names(prices)) else []
    shown = [_shown(target) for target in targets]
    shown.append(document.get("unattached", {}).get("views", {}))
    # A target that needs no estimate needs no price.
    named = {model for own in shown for model in own.get("estimated", {}).get("unpricedModels", ())}
    unpriced = [entry for entry in prices["unpriced"] if entry.get("model") in named]
    notes += price_notes(prices | {"unpriced": unpriced}, "under `prices:` in study.yaml")
    if any(map(_needs_a_bill, targets)):
        notes.append(_TO_PUBLISH)
    return " ".join(notes) or None


def _needs_a_bill(target: Json) -> bool:
    views = target["views"]
    return views["reported"]["coverage"] != "complete" and not views.get("billed", {}).get("totals")


def _headline(document: Json) -> str:
    targets = document["targets"].values()
    if not targets:
        return "An estimate for calls that belong to no run, so with no cost per accepted outcome."
    counts = {
        name: sum("perAcceptedOutcome" in own["views"].get(name, ()) for own in targets)
        for name in ("estimated", "reported", "billed")
    }
    known = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"
    return f"Targets with a cost per accepted outcome, of {len(targets):,}: {known}."


def comparisons_panel(document: Json) -> Panel:
    columns = ["Target", "View", "Cost", "Cost per accepted", "From"]
    tables = [Figures("Cost by target", columns, list(_rows(document)), _note(document))]
    if document["prices"]["rates"]:
        tables.append(rates_table(document["prices"]))
    return Panel(_headline(document), tables, len(document["targets"]))
