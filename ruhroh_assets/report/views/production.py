"""The view of `production`: what an accepted change costs, and where the money went."""

from collections.abc import Iterator
from decimal import Decimal

from ruhroh_assets.analysis.production.figures import (
    DECIDED,
    SPEND_KINDS,
    Amounts,
    PerChange,
    Production,
    ProductionDocument,
    TargetWork,
)
from ruhroh_assets.analysis.production.planes import OBSERVED
from ruhroh_assets.analysis.production.work import SETTLING, SpendKind
from ruhroh_assets.core.contract import Coverage, roll_up_cost
from ruhroh_assets.core.money import per_unit, show_cost, show_total, totals_by_currency
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, Axis, Chart, Point, Span, TextTable, words
from ruhroh_assets.store.state import WindowState

_NAMES: dict[SpendKind, str] = {
    "accepted": "Accepted changes",
    "reverted": "Reverted changes",
    "abandoned": "Abandoned work",
    "no_edits": "Talk without edits",
    "undecided": "Undecided",
    "other_projects": "Other projects",
}


def _number(amounts: Amounts) -> Decimal:
    """Return the amount. A window's figures are all in one currency."""
    return sum(map(Decimal, amounts.values()), Decimal())


def _cost(amounts: Amounts, coverage: Coverage) -> str:
    return show_cost(amounts, coverage) or "no price"


def _interval(figures: PerChange) -> str:
    if not (ends := figures.get("interval")):
        return ""
    return f"{show_total(ends['lower']).rpartition(' ')[0]} to {show_total(ends['upper'])}"


def _without_a_figure(document: ProductionDocument) -> str:
    spend = [(code, Decimal(x)) for part in document["spend"].values() for code, x in part.items()]
    totals, calls = totals_by_currency(spend), counted(document["calls"], "call")
    said = f"{calls} could not be priced."
    if any(totals.values()):
        coverage = roll_up_cost(list(document["spend_coverage"].values()))
        said = f"{calls} cost {show_cost(totals, coverage)} ({document['basis']})."
    if accepted := document["changes"]["accepted"]:
        return f"{counted(accepted, 'change')} accepted, at a cost that isn't known. {said}"
    if not document["has_changes"]:
        return f"{said} Without a git history, it isn't known which work was kept."
    return f"No change is accepted yet. {said}"


def _headline(document: ProductionDocument) -> str:
    if not (each := document.get("per_accepted_change")):
        return _without_a_figure(document)
    bound = "at least " if document["coverage"] == "partial" else ""
    notes = [document["basis"] + (", and may be too high" * (document["coverage"] == "unknown"))]
    notes += [f"95% interval {ends}"] if (ends := _interval(document)) else []
    return f"An accepted change costs {bound}{show_total(each)} ({'; '.join(notes)})."


def _effort(document: ProductionDocument) -> Iterator[str]:
    if (prompts := document.get("prompts_per_accepted_change")) is None:
        kinds = document["prompts"], document["interrupts"], document["rejections"]
        counts = map(counted, kinds, ("prompt", "interrupt", "rejection"))
        yield f"The logs have {listed(counts)}."
        return
    accepted = counted(document["changes"]["accepted"], "accepted change")
    yield f"{accepted}, at {prompts:,.1f} prompts each."
    if rework := document.get("rework"):
        yield f"{rework['share']:.0%} of their lines were rewritten within {rework['days']} days."
    if steering := document.get("steering"):
        cost = f" ({show_total(x)} more)" if (x := steering.get("per_accepted_change")) else ""
        minutes = steering["minutes_per_accepted_change"]
        yield f"As declared, steering one takes {minutes:,.1f} minutes{cost}."


def _movement(document: ProductionDocument) -> Iterator[str]:
    periods = [period for period in document["trend"] if "interval" in period]
    if periods[1:]:
        ends = [period["interval"] for period in (periods[0], periods[-1])]
        overlap = max(_number(e["lower"]) for e in ends) <= min(_number(e["upper"]) for e in ends)
        doubt = "which may be chance" if overlap else "and the work may have changed too"
        first, last = (
            f"{_cost(period['per_accepted_change'], period['coverage'])} in {period['period']}"
            for period in (periods[0], periods[-1])
        )
        yield f"The cost went from {first} to {last}, {doubt}."
    for work in document["dearest_abandoned"][:1]:
        if work["spend"]:
            day = f" on {work['started_at'][:10]}" if work["started_at"] else ""
            yield (
                f"The dearest abandoned work cost {show_total(work['spend'])}{day} "
                f"(session {work['session_id'][:8]})."
            )


def _caveats(document: ProductionDocument) -> Iterator[str]:
    if end := document.get("clone_ends_at"):
        yield (
            f"The clone's newest commit is of {end[:10]}, and edits went on after it. They may "
            "have landed since, so they are undecided, as are those of the week before."
        )
    if models := document["unpriced_models"]:
        yield f"Without a price: {listed(models, 3)}. Add the rates under `prices:` in study.yaml."
    elif document["coverage"] == "partial":
        yield "Some usage is missing from the logs or has no rate, so costs are lower bounds."
    if document["has_bill"] and document["basis"] != "billed":
        yield "The bill isn't known to cover all this work, so these are estimates."
    if document["has_changes"] and (share := document.get("unlinked_share")) is not None:
        yield f"{share:.0%} of this project's spend is linked to no change."
    for reason, count in document["pull_requests_left_out"].items():
        yield f"Left out of the saved pull requests: {count:,} ({reason})."


def spend_table(document: ProductionDocument) -> TextTable:
    """Return where the money went. The first four kinds add up to the cost of a change."""
    total = sum(map(_number, document["spend"].values()))
    accepted, rows = document["changes"]["accepted"], []
    for kind in SPEND_KINDS:
        spend, coverage = document["spend"][kind], document["spend_coverage"][kind]
        each = ""
        if accepted and kind in DECIDED:
            parts = {code: per_unit(Decimal(amount), accepted) for code, amount in spend.items()}
            each = show_total(parts, whole=coverage != "partial")
        share = f"{_number(spend) / total:.0%}" if total and spend else ""
        rows.append([_NAMES[kind], _cost(spend, coverage), share, each])
    note = f"Work is undecided until it is {SETTLING.days} days older than the latest evidence."
    if not document["has_changes"]:
        note = "Without a history, all work with edits is undecided."
    columns = ["Where the money went", "Spend", "Share", "Per accepted change"]
    width = 4 if accepted else 3
    return TextTable("Where the money went", columns[:width], [r[:width] for r in rows], note)


def apart_from_talk(document: ProductionDocument) -> str:
    """Return how a target's cost per accepted outcome relates to the cost of a change."""
    if not (each := document.get("per_accepted_change")):
        return ""
    talk = _cost(document["spend"]["no_edits"], document["spend_coverage"]["no_edits"])
    return (
        f"A target's figures cover its runs, and leave out talk without edits ({talk}). With that, "
        f"an accepted change costs {_cost(each, document['coverage'])} ({document['basis']})."
    )


def _target_row(target: TargetWork) -> list[str]:
    counts = target["accepted"], target["reverted"], target["abandoned"], target["prompts"]
    lines = f"{target['median_lines']:,.0f}" if "median_lines" in target else "unknown"
    spend = _cost(target["spend"], target["coverage"])
    return [target["target"], *(f"{count:,}" for count in counts), spend, lines]


def targets_table(document: ProductionDocument) -> TextTable:
    """Return each target's work, with the size of its changes."""
    counts = ["Accepted", "Reverted", "Abandoned", "Prompts"]
    columns = ["Target", *counts, "Spend", "Median lines per accepted change"]
    note = f"{OBSERVED} So none is recommended." if document["targets"][1:] else None
    rows = [*map(_target_row, document["targets"])]
    return TextTable("Work by target", columns, rows, note, Production.FILE)


def _abandoned_table(document: ProductionDocument) -> TextTable:
    rows = [
        [
            work["session_id"],
            (work["started_at"] or "")[:10],
            work["target"],
            show_total(work["spend"]) or "no price",
            f"{work['calls']:,}",
            f"{work['prompts']:,}",
        ]
        for work in document["dearest_abandoned"]
    ]
    columns = ["Session", "Began", "Target", "Spend", "Calls", "Prompts"]
    return TextTable("The dearest abandoned work", columns, rows)


def _links_table(document: ProductionDocument) -> TextTable:
    rows = [[words(name), f"{n:,}"] for name, n in document["links_by_method"].items()]
    note = "The warehouse's `change_links` has each one."
    return TextTable("Links from sessions to commits", ["Method", "Links"], rows, note)


def _charts(document: ProductionDocument) -> Iterator[Chart]:
    points, currency = [], ""
    for period in document["trend"]:
        if each := period.get("per_accepted_change"):
            [currency], ends = each, period.get("interval")
            bounds = [float(_number(ends["lower"])), float(_number(ends["upper"]))] if ends else []
            text = f"{_cost(each, period['coverage'])}, {period['accepted']:,} accepted"
            points.append(Point(period["period"], text, Span(float(_number(each)), *bounds)))
    if points[1:]:
        yield Chart(
            "Cost per accepted change, by when the work began",
            "dots",
            tuple(points),
            Axis(f"{currency} per accepted change", log=all(p.x.value > 0 for p in points)),
            view=document["basis"],
            note="Whiskers are 95% intervals, where there are enough sessions for one.",
            artifact=Production.FILE,
        )
    dearest = tuple(
        Point(
            f"{(work['started_at'] or '')[:10]} {work['session_id'][:8]}".strip(),
            f"{show_total(work['spend'])}, {counted(work['prompts'], 'prompt')}",
            Span(float(_number(work["spend"]))),
        )
        for work in document["dearest_abandoned"]
        if work["spend"]
    )
    if dearest:
        axis = Axis(next(iter(document["spend"]["abandoned"])))
        title, view = "The dearest abandoned work, by session", document["basis"]
        yield Chart(title, "bars", dearest, axis, view=view, artifact=Production.FILE)


def view(production: Production, _: WindowState) -> AssetView:
    """Return the cost of an accepted change, with the spend and the work behind it."""
    if not (document := production.document):
        if production.details["supplied"]:
            return AssetView("The agent logs have no work that belongs to this window.")
        return AssetView("Not supplied: the study names no agent logs.", idle=True)
    lines = [" ".join(_effort(document)), " ".join(_movement(document)), *_caveats(document)]
    tables = [of(document) for of in (spend_table, targets_table, _abandoned_table, _links_table)]
    numbers: dict[str, float] = {"accepted changes": document["changes"]["accepted"]}
    if document["coverage"] == "complete":
        for code, amount in document.get("per_accepted_change", {}).items():
            numbers[f"{document['basis']} {code} per accepted change"] = float(amount)
    return AssetView(
        _headline(document),
        [table for table in tables if table.rows],
        document["calls"],
        numbers,
        [*filter(None, lines)],
        charts=[*_charts(document)],
    )
