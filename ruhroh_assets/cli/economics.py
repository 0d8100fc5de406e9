"""`economics` and `schema`: read one file, dispatch once and print the answer.

Each summary imports its contract as it runs, so that a command loads only its own.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import typer
from pydantic import AliasChoices, Field, TypeAdapter
from pydantic_core import to_json

from ruhroh_assets import run_economics_command
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.contract import Excerpt, Json, RepeatedKey
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.json_text import Decoder, JsonPastLimit, check_limits, decoded
from ruhroh_assets.core.limits import FILE_BYTES
from ruhroh_assets.core.words import counted
from ruhroh_assets.io.files import read_argument
from ruhroh_assets.report.view import words
from ruhroh_assets.ruhroh import REQUEST_VERSION, Command
from ruhroh_assets.ruhroh.dispatch import NAMES, SCHEMAS, json_schema, result, without_collection

_LISTED = 20


def _each(label: str, items: Sequence[str]) -> Iterator[str]:
    yield from (f"{label}: {item}" for item in items[:_LISTED])
    if len(items) > _LISTED:
        yield f"and {len(items) - _LISTED:,} more, which --json shows"


class _Validation(Excerpt):
    supported: bool
    contract_version: str | None = None
    errors: list[str]


def _validation(output: object) -> Iterator[str]:
    report = _Validation.model_validate(output)
    if report.supported:
        yield f"{'Not a' if report.errors else 'A'} valid {report.contract_version}."


def _conformance(output: object) -> Iterator[str]:
    from ruhroh_assets.technical.adapters import ConformanceReport

    report = ConformanceReport.model_validate(output)
    yield f"{report.adapter_id} {report.adapter_version}"
    yield from (f"{check.name}: {check.status}" for check in report.checks)


def _scale(output: object) -> Iterator[str]:
    from ruhroh_assets.analysis.scale.experiments import AnalysisDocument

    for target in AnalysisDocument.model_validate(output).targets:
        if not target.fits:
            yield f"{target.target_id}: no fit ({words(target.classification_status)})"
            continue
        yield f"{target.target_id}: tokens fit {target.best_fit_candidate} best"
        for fit in target.fits:
            error, share = fit.leave_one_scale_out_error, fit.bootstrap_best_fit_stability
            yield f"  {fit.candidate:<9} error {error:.1%}, best in {share:.0%} of resamples"
    yield "A fit describes the measured sizes, and proves no complexity class."


def _findings(output: object) -> Iterator[str]:
    from ruhroh_assets.analysis.findings.detectors import FindingsDocument

    report = FindingsDocument.model_validate(output)
    yield ", ".join(f"{count:,} {words(status)}" for status, count in report.counts)
    for finding in report.findings:
        yield f"{finding.id}: {words(finding.status)}, confidence {finding.confidence}"
        if finding.status == "candidate":
            yield f"  to confirm it: {finding.suggested_experiment}"


def _drift(output: object) -> Iterator[str]:
    from ruhroh_assets.analysis.drift.rules import ProviderDriftReport

    report = ProviderDriftReport.model_validate(output)
    yield f"Against {report.baseline_id}: {', '.join(map(words, report.classifications))}"
    yield from _each("confounder", report.confounders)
    yield from _each("evidence", report.evidence)


def _packet(output: object) -> Iterator[str]:
    from ruhroh_assets.decision.packet_v1 import PacketDocument

    packet = PacketDocument.model_validate(output)
    yield f"{packet.packet_id}: {words(packet.readiness)}"
    for title, tier in packet.tiers.by_title.items():
        verdict = words(f"{tier.conclusion} ({tier.evidence_level})")
        yield f"{title}: {verdict}. {'; '.join(tier.reasons)}"
    yield from _each("unresolved", packet.unresolved_evidence)
    yield f"Decision: {packet.decision.action if packet.decision else 'none yet'}"


class _CurrencyTotals(Excerpt):
    """Decimal text in billing v2, and doubles in v1."""

    currency: str
    source: str | float = Field(validation_alias=AliasChoices("sourceTotalDecimal", "sourceTotal"))
    assigned: str | float = Field(
        validation_alias=AliasChoices("assignedTotalDecimal", "assignedTotal")
    )


class _Reconciliation(Excerpt):
    """Either version without its joins, which its own contract would add up again."""

    reconciliation_id: str
    ready: bool
    coverage: dict[str, int]
    currencies: list[_CurrencyTotals]
    blockers: list[str]


def _reconciliation(output: object) -> Iterator[str]:
    bill = _Reconciliation.model_validate(output)
    yield f"{bill.reconciliation_id}: {'ready' if bill.ready else 'not ready'}"
    rows = (f"{count:,} {key.removesuffix('Rows')}" for key, count in bill.coverage.items())
    yield f"Rows: {', '.join(rows)}"
    for totals in bill.currencies:
        source, assigned = (
            amount if isinstance(amount, str) else f"{amount:.12g}"
            for amount in (totals.source, totals.assigned)
        )
        yield f"{totals.currency}: {source} billed, {assigned} assigned"
    yield from _each("blocker", bill.blockers)


def _focus_validation(output: object) -> Iterator[str]:
    from ruhroh_assets.ruhroh.focus_contracts import ConformanceReport

    report = ConformanceReport.model_validate(output)
    yield f"{report.dataset} against FOCUS {report.focus_version}: {report.status}"
    yield "Rules: " + ", ".join(f"{count:,} {name}" for name, count in report.requirements)


def _focus_import(output: Mapping[str, object]) -> Iterator[str]:
    from ruhroh_assets.ruhroh.focus_contracts import ImportReport

    report = ImportReport.model_validate(output["report"])
    yield f"{report.report_id}: {words(report.readiness)}"
    for rows in report.datasets:
        yield f"{rows.dataset}: {counted(rows.source_rows, 'row')}, {rows.rejected_rows:,} rejected"
    for amounts in report.currencies:
        source, imported = amounts.source_amount_decimal, amounts.normalized_amount_decimal
        yield f"{amounts.currency}: {source} billed, {imported} imported"
    yield from _each("blocker", report.blockers)


def _focus_changes(output: Mapping[str, object]) -> Iterator[str]:
    from ruhroh_assets.ruhroh.focus_updates import Change

    changes = TypeAdapter(list[Change]).validate_python(output["changes"])
    yield counted(len(changes), "change")
    yield from _each("change", [f"{change.id}: {change.summary}" for change in changes])


def _focus_review(output: Mapping[str, object]) -> Iterator[str]:
    from ruhroh_assets.ruhroh.focus_updates import UpdateReview

    review = UpdateReview.model_validate(output)
    yield f"{review.review_id}: {words(review.recommendation)}"
    yield from _focus_changes(output)
    yield from _each("to decide", review.unresolved_decisions)


_SUMMARIES: dict[Command, Callable[[Mapping[str, object]], Iterator[str]]] = {
    "validate": _validation,
    "conformance": _conformance,
    "scale-analyze": _scale,
    "findings": _findings,
    "provider-drift": _drift,
    "decision-packet": _packet,
    "billing-reconcile": _reconciliation,
    "billing-reconcile-v2": _reconciliation,
    "focus-validate": _focus_validation,
    "focus-import": _focus_import,
    "focus-check-update": _focus_changes,
    "focus-propose-update": _focus_review,
}


def summary(command: Command, output: Mapping[str, object]) -> list[str]:
    """Return a command's output in a few lines, which restate it and judge nothing anew."""
    return list(_SUMMARIES[command](output))


def _answer(command: Command, file: Path) -> Json:
    try:
        check_limits(text := decoded(read_argument(file, FILE_BYTES)))
        given = Decoder(distinct_keys=True).decode(text)  # the dispatcher refuses half a character
    except InputError as error:
        problem = f"{error.faults[0].problem}. {error.faults[0].remedy}"
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        problem = f"is not one JSON document ({place}: {error.msg}). Correct it there."
    except UnicodeError:
        problem = "is not Unicode text. Save it as UTF-8."
    except RepeatedKey as error:
        problem = f"{error}. Keep one of its values."
    except JsonPastLimit as error:
        problem = f"{error}. {error.remedy}"
    else:
        request = {"version": REQUEST_VERSION, "command": command, "input": given}
        return run_economics_command(request)
    return result(command, [f"{typer.format_filename(file)}: {problem}"])


@without_collection()
def run_command(command: Command, file: Path, as_json: bool) -> int:
    """Print the command's answer to the file, and return the exit status."""
    answer = _answer(command, file)
    if as_json:
        # `json` indents in Python, which takes ten times as long on a bill's joins.
        print(to_json(answer, indent=2, ensure_ascii=True).decode())
        return int(not answer["ok"])
    say(f"{command}: {'ok' if answer['ok'] else 'failed'}", "green" if answer["ok"] else "red")
    for line in summary(command, answer["output"]) if "output" in answer else ():
        say(line, indent=2)
    for warning in answer["warnings"]:
        say(f"warning: {warning}", "yellow", indent=2)
    for error in answer["errors"]:
        say(f"error: {error}", "red", indent=2)
    return int(not answer["ok"])


def show_schema(name: str | None) -> None:
    """Print a contract's JSON Schema, or without a name the list of contracts.

    `name` may also be a document's `version`, or the name of Ruhroh's schema file.
    """
    if name is None:
        return print("\n".join(SCHEMAS))
    name = NAMES.get(name, name.removesuffix(".schema.json"))
    if name not in SCHEMAS:
        hint = "is not a known contract. `ruhroh-assets schema` lists them."
        raise typer.BadParameter(f"{name!r} {hint}", param_hint="NAME")
    return print_json(json_schema(name))
