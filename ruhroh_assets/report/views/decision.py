"""The views of the decision's terms, its packet and its bundle, and the review checklist."""

from collections.abc import Sequence
from decimal import Decimal

from ruhroh_assets.analysis.findings.wasted_work import DETECTORS_RAN
from ruhroh_assets.analysis.rebound.verdict import IN_PACKET
from ruhroh_assets.core.money import show_money, show_total
from ruhroh_assets.core.words import counted
from ruhroh_assets.decision.assessment import reviews_bearing_on
from ruhroh_assets.decision.bundle import PublicBundle
from ruhroh_assets.decision.context import DecisionContext, Owners
from ruhroh_assets.decision.grounds import Upstream
from ruhroh_assets.decision.packet import (
    DecisionPacket,
    DraftPacket,
    SignatureSummary,
    signature_sentence,
)
from ruhroh_assets.decision.packet_v1 import PacketDocument, UnitEconomics
from ruhroh_assets.decision.public.comparison import VIEW_NAMES, PublicComparison, standing
from ruhroh_assets.decision.stop_rules import CheckedRule, fired_finding
from ruhroh_assets.decision.subject import ALTERNATIVE, PacketFullCost
from ruhroh_assets.report.source_tables import reviews_table
from ruhroh_assets.report.view import AssetView, TextTable, words
from ruhroh_assets.store.listing import ChecklistEntry
from ruhroh_assets.store.state import WindowState

_MOST_ROWS = 20
_MOST_LINES = 3


def context_view(value: DecisionContext, state: WindowState) -> AssetView:
    """Return the declared terms, or why the window has none."""
    if gap := value.gap:
        return AssetView(f"Not supplied. {gap.finding} {gap.remedy}", idle=True)
    context = value.document
    assert context  # or else there is a gap
    envelope, window = context.quality_envelope, context.observation_window
    quality = f"pass rate of at least {envelope.minimum_pass_rate_wilson_lower:g} (95% lower bound)"
    if (limit := envelope.maximum_p95_implementation_wall_time_ms) is not None:
        quality += f", p95 wall time of at most {limit:,.0f} ms"
    rework = counted(context.intervention_policy.rework_window_days, "day")
    owners = zip(Owners.model_fields, context.owners.wire().values(), strict=True)
    terms = [
        ["Hypothesis", context.value.hypothesis],
        ["It holds with", value.details["goal"]],
        ["Quality envelope", quality],
        ["Observed", f"{window.started_at[:10]} until {window.ended_at[:10]}"],
        ["Rework counts for", f"{rework} after that"],
        *([f"Rule to {rule.action}", rule.condition] for rule in context.stop_rules),
        *([f"{role.capitalize()} owner", owner] for role, owner in owners),
    ]
    headline = (
        f"Deciding on {context.workload_binding.experiment_id} against "
        f"{value.details['alternative']}, on terms declared {context.authored_at[:10]}."
    )
    return AssetView(headline, [TextTable("Terms", ["Term", "As declared"], terms)], len(terms))


def _cost(economics: UnitEconomics) -> list[str]:
    cost = economics.cost_per_accepted_outcome
    shown = show_money(Decimal(str(cost.amount)), cost.currency) if cost else "withheld"
    return [shown, " ".join(economics.reasons)]


def _full_cost_row(cost: PacketFullCost) -> list[str]:
    shown = show_total(cost.per_accepted_outcome or cost.at_least or {}, whole=not cost.at_least)
    return ["Full cost per accepted outcome", shown, cost.remark]


def _rule_row(rule: CheckedRule) -> list[str]:
    shown = "unknown"
    if text := rule.get("value") or rule.get("lowerBound"):
        figure = f"{Decimal(text):,.4f}".rstrip("0").rstrip(".")
        shown = figure if "value" in rule else f"≥ {figure}"
    return [rule["condition"], shown, rule["status"], rule["action"]]


def rules_sentence(rules: Sequence[CheckedRule]) -> str:
    """Return which stop rules fired, and how many can't be checked."""
    said = [fired_finding(rule) for rule in rules if rule["status"] == "fired"]
    if unchecked := sum(rule["status"] == "unchecked" for rule in rules):
        said.append(f"{unchecked} of {counted(len(rules), 'stop rule')} can't be checked.")
    return " ".join(said) or "No stop rule fired."


def _declared(value: DecisionPacket, packet: PacketDocument) -> tuple[str, list[TextTable]]:
    evidence, rules = packet.technical_evidence, value.summary["decision"]["stop_rules"]
    containment, found = evidence.containment, evidence.trace_findings
    rows = [
        ["Cost per accepted outcome", *_cost(evidence.unit_economics)],
        ["Budget", words(containment.budget_status), " ".join(containment.reasons)],
        [
            "Findings",
            f"{found.confirmed} confirmed, {counted(found.candidate, 'candidate')}",
            " ".join(value.remarks(DETECTORS_RAN)),
        ],
    ]
    if full_cost := value.full_cost:
        rows.insert(1, _full_cost_row(full_cost))
    if log := value.details.get("work"):
        work, least = packet.human_work, "" if log["minutes_are_final"] else "≥ "
        count = ("" if log["count_is_final"] else "≥ ") + f"{work.disqualifying_interventions:,}"
        rework = f"Rework took {least}{work.attributable_rework_minutes:,.0f} minutes."
        note = rework if log["has_rows"] else "No log has timed rows."
        rows.append(["Interventions", count, note])
    columns = ["Rule", "Value", "Result", "Action"]
    return f"{packet.workload_binding.experiment_id}: {rules_sentence(rules)}", [
        TextTable("Stop rules", columns, [*map(_rule_row, rules)], artifact=value.STOP_RULES),
        TextTable("Figures", ["Figure", "Value", "Note"], rows),
    ]


def _draft(packet: DraftPacket) -> tuple[str, list[TextTable]]:
    rows = [
        [name, words(target.technical_outcome.conclusion), *_cost(target.unit_economics)]
        for name, target in packet.targets.items()
    ]
    columns = ["Target", "Technical outcome", "Cost per accepted", "Note"]
    headline = f"{packet.tiers.technical_outcome.reasons[0]} {packet.unresolved_evidence[0]}"
    return headline, [TextTable("Targets", columns, rows)]


def _signature_table(signature: SignatureSummary, evidence_sha256: str) -> TextTable:
    rows = [
        ["Action", signature["action"]],
        ["Rationale", signature["rationale"]],
        ["Signed at", signature["signed_at"]],
        ["Key", signature["key"]],
        ["Evidence", evidence_sha256],
        ["Frozen in", signature["folder"]],
        *(["Changed since", change] for change in signature.get("changes", [])),
    ]
    note = "`ruhroh-assets verify --signers` checks whose key this is."
    return TextTable(f"Signature {signature['revision']}", ["What", "As signed"], rows, note)


def packet_view(value: DecisionPacket, state: WindowState) -> AssetView:
    """Return the packet for the person who decides: the tiers, the rules and what is open."""
    if not (packet := value.document):
        return AssetView("No packet: this window has no runs.", idle=True)
    tiers = [
        [title, words(tier.conclusion), words(tier.evidence_level), " ".join(tier.reasons)]
        for title, tier in packet.tiers.by_title.items()
    ]
    if isinstance(packet, DraftPacket):
        (headline, tables), lines = _draft(packet), []
    else:
        headline, tables = _declared(value, packet)
        lines = [f"{title}: {conclusion}." for title, conclusion, *_ in tiers]
        lines += value.remarks(ALTERNATIVE, IN_PACKET)
    columns = ["Tier", "Conclusion", "Evidence", "Why"]
    tables.insert(0, TextTable("What can be claimed", columns, tiers))

    missing = [[gap.finding, gap.remedy] for gap in value.gaps]
    still_open = counted(len(missing), "thing is", "things are") if missing else "Nothing is"
    headline += f" {still_open} still open."
    if missing:
        tables.append(TextTable("Still open", ["What", "How to settle it"], missing))
    if signature := value.signature:
        headline += f" {signature_sentence(signature)}"
        tables.append(_signature_table(signature, value.details["signed_evidence"]))
    if value.has(value.REVIEWS):
        verdicts = [*Upstream.among(state.get).verdicts, *value.verdicts]
        tables.append(reviews_table(reviews_bearing_on(verdicts, state.reviews)))
    return AssetView(headline, tables, len(tiers), {"open_items": len(missing)}, lines)


def _first_rows(title: str, columns: list[str], rows: list[list[str]], path: str) -> TextTable:
    more = f"{path.rpartition('/')[2]} lists them all." if len(rows) > _MOST_ROWS else None
    return TextTable(title, columns, rows[:_MOST_ROWS], more, path)


def _comparison_tables(public: PublicComparison) -> list[TextTable]:
    claims = [
        [c.cheaper, c.than, VIEW_NAMES[c.view], f"{c.ratio:.2f}", standing(c.blockers)]
        for c in sorted(public.claims, key=lambda claim: not claim.publishable)
    ]
    costs = [
        [c.target, VIEW_NAMES[c.view], show_total(c.per_accepted_outcome), standing(c.blockers)]
        for c in public.costs
        if c.per_accepted_outcome
    ]
    claim_columns = ["Target", "Compared with", "View", "Cost ratio", "Publishable"]
    cost_columns = ["Target", "View", "Cost", "Publishable"]
    return [
        _first_rows("Cheaper at no worse quality", claim_columns, claims, PublicBundle.COMPARISON),
        _first_rows("Cost per accepted outcome", cost_columns, costs, PublicBundle.COMPARISON),
    ]


def bundle_view(value: PublicBundle, state: WindowState) -> AssetView:
    """Return what the bundle holds, and what of it is publishable."""
    files, blockers = value.manifest.files, value.manifest.blockers
    signed = "signed" if value.is_signed else "not signed"
    headline = f"{counted(len(files), 'file')} and a manifest, {signed}. The claim is "
    if value.manifest.publishable:
        headline += "publishable."
    else:
        headline += f"not publishable: it has {counted(len(blockers), 'blocker')}."
    if published := value.comparison.published:
        headline += f" The public comparison has {counted(len(published), 'publishable saving')}."
    kept_back = counted(len(value.manifest.not_included), "artifact")
    note = f"Named by keyed hash, but kept back: {kept_back}."
    hashes, reasons = [[file.path, file.sha256] for file in files], [[text] for text in blockers]
    tables = [
        *_comparison_tables(value.comparison),
        TextTable("Files", ["File", "SHA-256"], hashes, note, value.MANIFEST),
        _first_rows("Why the claim is not publishable", ["Blocker"], reasons, value.MANIFEST),
    ]
    lines = [*filter(None, [value.summary.get("bundle_warning")]), *published[:_MOST_LINES]]
    shown = [table for table in tables if table.rows]
    return AssetView(headline, shown, len(files), {"blockers": len(blockers)}, lines)


def checklist_table(entries: Sequence[ChecklistEntry]) -> TextTable:
    """Return a review checklist as a table."""
    rows = [
        [entry["line"], words(entry["result"]), entry["reason"], entry.get("remedy", "")]
        for entry in entries
    ]
    return TextTable("Review checklist", ["To confirm", "Result", "Reason", "Remedy"], rows)
