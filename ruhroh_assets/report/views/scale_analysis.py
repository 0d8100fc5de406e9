"""The view of `scale_analysis`."""

from collections.abc import Iterator

from ruhroh_assets.analysis.scale.experiments import TargetAnalysis
from ruhroh_assets.analysis.scale.fitting import clear_fit, curve_name, describe_growth, growth_of
from ruhroh_assets.analysis.scale.scale_analysis import ScaleAnalysis
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.store.state import WindowState

_NOT_SUPPLIED = "Not supplied: this window has no scale experiment, and no run has an `n`."
_NO_PROOF = "A fit describes five batch sizes, and proves no complexity class."
_FIT_COLUMNS = ["Target", "Ranked first", "Clear", "Error", "Stability", "Runner-up", "Its error"]
_LEVEL_COLUMNS = ["Target", "n", "Sessions", "Changes passed", "Median tokens", "Budget"]


def view(value: ScaleAnalysis, state: WindowState) -> AssetView:
    """Show each target's curve, and the batches that it was fitted to."""
    notes = value.details["notes"]
    if not value.entries:
        return AssetView(" ".join(notes) or _NOT_SUPPLIED, idle=not notes)
    targets = [
        (f"{target.target_id} in {entry['id']}" if value.entries[1:] else target.target_id, target)
        for entry, target in value.results
    ]
    fits = [_fit_row(name, target) for name, target in targets if target.fits]
    levels = [row for name, target in targets for row in _level_rows(name, target)]
    tables = [
        TextTable("Growth of tokens with n", _FIT_COLUMNS, fits, _NO_PROOF),
        TextTable("Batches", _LEVEL_COLUMNS, levels),
    ]
    clear = sum(bool(clear_fit(target)) for _, target in targets)
    return AssetView(
        f"The growth curve is clear for {clear:,} of {counted(len(targets), 'target')}.",
        [table for table in tables if table.rows],
        len(levels),
        lines=[*(_sentence(name, target) for name, target in targets), *notes],
    )


def _sentence(name: str, target: TargetAnalysis) -> str:
    parts = [f"{name}: {describe_growth(target)}"]
    for status, verb in (("exhausted", "exhausted"), ("overrun", "overran")):
        sizes = [f"{at.n:g}" for at in target.levels if at.budget_status_counts.get(status)]
        if sizes:
            sessions = counted(growth_of(target)["budgets"][status], "session")
            parts.append(f"{sessions} {verb} a budget, at n = {listed(sizes)}.")
    return " ".join(parts)


def _fit_row(name: str, target: TargetAnalysis) -> list[str]:
    best, second = target.fits[:2]
    stability = growth_of(target).get("stability")
    return [
        name,
        curve_name(best.candidate),
        "yes" if clear_fit(target) else "no",
        f"{best.leave_one_scale_out_error:.1%}",
        "unknown" if stability is None else f"{stability:.0%}",
        curve_name(second.candidate),
        f"{second.leave_one_scale_out_error:.1%}",
    ]


def _level_rows(name: str, target: TargetAnalysis) -> Iterator[list[str]]:
    for level in (level for level in target.levels if level.samples):
        passed = f"{level.completed_changes:,} of {level.requested_changes:,}"
        if level.critical_regressions:
            passed += f", {counted(level.critical_regressions, 'critical regression')}"
        tokens = f"{level.p50_total_tokens:,.0f}" if level.complete_token_coverage else "withheld"
        budgets = ", ".join(f"{n:,} {status}" for status, n in level.budget_status_counts.items())
        yield [name, f"{level.n:g}", f"{level.samples:,}", passed, tokens, budgets]
