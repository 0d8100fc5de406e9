"""The view of `technical_outcomes`: the table of targets. Their cost is in `comparisons`."""

from collections.abc import Mapping, Sequence

from ruhroh_assets.core.contract import Coverage
from ruhroh_assets.core.money import show_total
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.view import AssetView, TextTable
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.budgets import STATUSES, TargetBudgets, budget_name, enforcement_notes
from ruhroh_assets.technical.calls import CallSums
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.reviews import Standing
from ruhroh_assets.technical.totals import RunSums

_MOST_REVIEWS = 8


def view(outcomes: TechnicalOutcomes, state: WindowState) -> AssetView:
    """Return each target's runs, with their coverage, caveats, budgets and reviews."""
    sentences = ["Not supplied: the study names no runs."]
    tables, numbers = list[TextTable](), dict[str, int]()
    if outcomes.has_runs:
        targets = outcomes.document["targets"].values()
        numbers = {key: sum(sums[key] for sums in targets) for key in ("runs", "accepted")}
        sentences = _counts(outcomes, numbers["runs"], numbers["accepted"])
        tables = [targets_table(outcomes), _coverage_table(outcomes)]
    elif outcomes.details["supplied"]:
        sentences = ["No runs in this window."]
    if caveats := outcomes.details.get("caveats"):
        tables.append(TextTable("Caveats", ["Finding"], [[finding] for finding in caveats]))
    if outcomes.budgets:
        tables.append(_budgets_table(outcomes.budgets))
    if count := outcomes.summary.get("harness_tokens_in_no_run"):
        whose = "of graders, or of attempts that no result shows"
        sentences.append(f"In no run: {counted(count, 'token')} {whose}.")
    if (unattached := outcomes.unattached_calls) and unattached["calls"]:
        sentence, table = _calls_in_no_run(unattached)
        sentences.append(sentence)
        tables.append(table)
    lines = _review_lines(state.reviews.of_runs, outcomes.summary.get("likely_infrastructure", {}))
    return AssetView(" ".join(sentences), tables, numbers.get("runs", 0), numbers, lines)


def _counts(outcomes: TechnicalOutcomes, runs: int, accepted: int) -> list[str]:
    targets, left_out = outcomes.document["targets"], outcomes.document["leftOut"]
    whose = counted(len(targets), "target")
    counts = [f"{counted(runs, 'run')} of {whose}, {accepted:,} accepted."]
    if errors := sum(sums["errors"] for sums in targets.values()):
        counts.append(f"{errors:,} had an error, and count like any other.")
    return counts + [f"Left out: {count:,} ({reason})." for reason, count in left_out.items()]


def _tokens_per_accepted(sums: RunSums, runs_with_tokens: int) -> str:
    if not runs_with_tokens:
        return "not recorded"
    if sums["tokens"]["coverage"] == "complete":
        total, accepted = sums["tokens"]["total"], sums["accepted"]
        return f"{total / accepted:,.0f}" if accepted else "withheld: none accepted"
    if unrecorded := sums["runs"] - runs_with_tokens:
        return f"withheld: {unrecorded:,} unrecorded"
    return "withheld: incomplete"


def targets_table(outcomes: TechnicalOutcomes) -> TextTable:
    """Return each target's runs, accepted outcomes and tokens."""
    targets = outcomes.document["targets"]
    rows = [
        [
            target,
            f"{sums['runs']:,}" + (f" ({n:,} excluded)" if (n := sums.get("excluded")) else ""),
            f"{sums['accepted']:,} ({sums['accepted'] / sums['runs']:.0%})",
            _tokens_per_accepted(sums, outcomes.details["runs_with_tokens"][target]),
        ]
        for target, sums in targets.items()
    ]
    gone = [
        f"{t} ({count:,} excluded)" for t, count in outcomes.excluded.items() if t not in targets
    ]
    note = f"No run is left of {listed(gone)}." if gone else None
    return TextTable("Targets", ["Target", "Runs", "Accepted", "Tokens per accepted"], rows, note)


def _covered(known: int, runs: int, coverage: Coverage) -> str:
    if coverage == "complete" or not known:
        return "complete" if known else "not recorded"
    return f"{known:,} of {runs:,} runs" if known < runs else "every run, some only in part"


def _coverage_table(outcomes: TechnicalOutcomes) -> TextTable:
    details = outcomes.details
    rows = [
        [
            target,
            _covered(details["runs_with_cost"][target], sums["runs"], sums["cost"]["coverage"]),
            sums["cost"].get("basis", ""),
            _covered(details["runs_with_tokens"][target], sums["runs"], sums["tokens"]["coverage"]),
            f"{sums['errors']:,}",
        ]
        for target, sums in outcomes.document["targets"].items()
    ]
    columns = ["Target", "Own cost", "Its basis", "Tokens", "Errors"]
    note = "A figure per accepted outcome needs every run. Prices or a bill can supply a cost."
    return TextTable("Coverage by target", columns, rows, note)


def _budgets_table(targets: Mapping[str, TargetBudgets]) -> TextTable:
    rows = [
        [
            target,
            budget_name(budget).removeprefix("the budget of "),
            "yes" if budget["enforced"] else "no",
            *(f"{budget['runs'].get(status, 0):,}" for status in STATUSES),
        ]
        for target, outcome in targets.items()
        for budget in outcome["budgets"]
    ]
    columns = ["Target", "Budget for a run", "Enforced", *map(str.capitalize, STATUSES)]
    note = " ".join([*enforcement_notes(targets), "A budget's status changes no run's outcome."])
    return TextTable("Budgets", columns, rows, note, TechnicalOutcomes.BUDGETS)


def _calls_in_no_run(sums: CallSums) -> tuple[str, TextTable]:
    """Return a sentence and a table about the calls that are in no target's figures."""
    tokens = cost = "not recorded"
    if (total := sums["tokens"].get("total")) is not None:
        tokens = f"{'' if sums['tokens']['coverage'] == 'complete' else '≥ '}{total:,}"
    if totals := sums["cost"]["totals"]:
        cost = show_total(totals, whole=sums["cost"]["coverage"] == "complete")
    row = [f"{sums['calls']:,}", tokens, cost, sums["cost"].get("basis", "")]
    note = "To attach calls, set their source's `run_key` to the field that holds the run's id."
    table = TextTable("Calls in no run", ["Calls", "Tokens", "Cost", "Basis"], [row], note)
    return f"In no run: {counted(sums['calls'], 'call')} (tokens {tokens}, cost {cost}).", table


def _review_lines(standings: Sequence[Standing], lost: Mapping[str, int]) -> list[str]:
    live = [standing for standing in standings if standing.status != "revoked"]
    # Reviews that have lapsed or have a warning come first, so that they aren't the ones cut.
    live.sort(key=lambda standing: standing.status == "in_force" and not standing.warning)
    lines = [standing.sentence for standing in live[:_MOST_REVIEWS]]
    if rest := len(live[_MOST_REVIEWS:]):
        lines.append(f"`ruhroh-assets review --list` has {counted(rest, 'more review')}.")
    if lost:
        commonest_first = sorted(lost.items(), key=lambda item: (-item[1], item[0]))
        kinds = listed(f"{count:,} {name}" for name, count in commonest_first)
        lines.append(
            f"Likely lost to the infrastructure: {kinds}. "
            "They count unless `ruhroh-assets review --exclude-error` excludes them."
        )
    return lines
