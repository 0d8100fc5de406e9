"""A rebound assessment in the terminal."""

from collections.abc import Iterable
from fractions import Fraction

from ruhroh_assets.analysis.rebound.figures import percent, show
from ruhroh_assets.analysis.rebound.result import Assessment, Change, Decomposition
from ruhroh_assets.cli.terminal import say
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.words import listed

_STYLES = {"promoted": "green", "promoted_with_scope": "green", "reject": "red"}


def _moved(change: Change) -> str:
    return f"{show(change.baseline)} -> {show(change.observed)}"


def _why(parts: Decomposition) -> str:
    effects = {"volume": parts.volume, "mix": parts.mix, "unit efficiency": parts.unit_efficiency}
    if parts.dimension is None:
        del effects["mix"]
    terms = ", ".join(f"{name} {'+' * (x > 0)}{show(x)}" for name, x in effects.items())
    return f"Why{f', by {parts.dimension}' if parts.dimension else ''}: {terms}"


def _section(title: str, lines: Iterable[str]) -> None:
    if shown := list(lines):
        say(f"\n{title}", "bold")
    for line in shown:
        say(line, indent=2)


def _show_resources(assessment: Assessment) -> None:
    unmeasured: dict[str, list[str]] = {}
    for name, result in assessment.resources.items():
        if result.per_unit.baseline is None or result.per_unit.observed is None:
            unmeasured.setdefault(result.reason, []).append(name)
            continue
        fraction = assessment.rebound_fraction[name]
        rebound = f", rebound {percent(Fraction(fraction))}" if fraction else ""
        figures = f"Per unit {_moved(result.per_unit)}, total {_moved(result.total)}"
        lines = [result.reason, figures, *map(_why, result.decompositions)]
        _section(f"{name}: {result.disposition}{rebound}", lines)
    for reason, names in unmeasured.items():
        _section(f"{listed(names, 6)}: inconclusive", [reason])


def show_assessment(assessment: Assessment, warnings: list[str], receipt: Json) -> None:
    overall, cost, missing = (
        assessment.overall_disposition,
        assessment.total_cost,
        assessment.missing_evidence,
    )
    say(f"The document is valid. Overall: {overall}", f"bold {_STYLES.get(overall, 'yellow')}")
    for reason in assessment.reasons:
        if reason not in missing:
            say(reason, indent=2)
    say(f"\nVolume: {_moved(assessment.volume)}")
    if cost.per_governed_outcome != Change():
        bound = ", at least" if cost.lacks else ""
        review = "with" if cost.includes_review else "without"
        amounts = f"{_moved(cost.per_governed_outcome)} {cost.currency}"
        say(f"Total cost per accepted governed outcome{bound}: {amounts}, {review} review time")
    _show_resources(assessment)
    _section("Stop conditions that fired", (f"{x.name}: {x.finding}" for x in assessment.fired))
    _section("Simpson reversals", (item.finding for item in assessment.simpson_reversals))
    _section("Missing evidence", missing)
    _section("Notes", (*assessment.notes, *warnings))
    review = receipt["independent_review"]
    by = f" by {review['reviewer']}" if "reviewer" in review else ""
    say(f"\nInput sha256  {receipt['input_sha256']}", "dim")
    say(f"Output sha256 {receipt['output_sha256']}", "dim")
    say(f"Independent review: {review['status']}{by}. This changes no route.", "dim")
