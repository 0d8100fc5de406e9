"""Views and check results as Dagster metadata."""

from collections.abc import Iterable, Sequence
from urllib.parse import quote

import dagster as dg
import yaml

from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import ERRORS, Verdict
from ruhroh_assets.defs.keys import StudyKeys
from ruhroh_assets.report.charts import charts_markdown
from ruhroh_assets.report.lead import recommended, with_lead
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.report.views import view_of_value
from ruhroh_assets.review.next_steps import NextStep, accepted_note, next_steps_for
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

Metadata = dict[
    str, dg.TableMetadataValue | dg.MarkdownMetadataValue | dg.UrlMetadataValue | float | str
]
REVIEW_JOB, REVIEW_OP = "review", "form"
_MOST_ROWS = 60


def tables_metadata(tables: Iterable[TextTable]) -> Metadata:
    """Return each table under its title. The UI would hide long Markdown behind a link."""
    metadata: Metadata = {}
    for table in tables:
        schema = dg.TableSchema([dg.TableColumn(name) for name in table.columns])
        rows = [dg.TableRecord(dict(zip(table.columns, row, strict=True))) for row in table.rows]
        metadata[table.title] = dg.TableMetadataValue(rows[:_MOST_ROWS], schema)
        cut = f"The first {_MOST_ROWS} rows. The report has all." if rows[_MOST_ROWS:] else None
        if note := " ".join(filter(None, [cut, table.note])):
            metadata[f"{table.title}: note"] = note
    return metadata


def value_metadata(value: Artifact, state: WindowState) -> Metadata:
    """Return an asset's view, and its files' hashes."""
    view = view_of_value(value, state)
    if isinstance(value, Recommendation) and (lead := recommended(value, state)):
        view = with_lead(view, lead)
    hashes = [TextTable("Artifacts", ["Path", "SHA-256"], list(value.hashes.items()))]
    lines = [TextTable("In short", ["Finding"], [[line] for line in view.lines])]
    charts = {"Charts": dg.MarkdownMetadataValue(charts_markdown(view.charts))}
    return {
        "Summary": view.headline,
        **(charts if view.charts else {}),
        **tables_metadata(lines if view.lines else []),
        **tables_metadata(view.tables),
        "dagster/row_count": view.row_count,
        **view.numbers,
        **tables_metadata(hashes if value.hashes else []),
    }


def _review_form(
    keys: StudyKeys, window_id: str, action: str, subject: str, reason: str = ""
) -> dg.UrlMetadataValue:
    """Return a link to the review job's form, filled in. `/guess` finds it in any code location."""
    fields = {"window": window_id, "action": action, "subject": subject, "reason": reason}
    config = yaml.safe_dump({"ops": {keys.name(REVIEW_OP): {"config": fields}}}, sort_keys=False)
    # The UI shows the address itself. With its spaces kept, it wraps instead of widening the page.
    query = quote(config, safe=": ")
    return dg.UrlMetadataValue(f"/guess/{keys.name(REVIEW_JOB)}/playground/setup?config={query}")


def revoke_link(keys: StudyKeys, window_id: str, review_id: int) -> Metadata:
    """Return a link to a form that needs only a click on Launch Run to revoke a review."""
    form = _review_form(keys, window_id, "revoke", str(review_id), "It no longer applies")
    return {f"Revoke review {review_id}": form}


def _steps_metadata(steps: Sequence[NextStep], window_id: str, keys: StudyKeys) -> Metadata:
    metadata: Metadata = {}
    for number, step in enumerate(steps, 1):
        label = f"Option {number}" if steps[1:] else "Option"
        metadata[label] = step.purpose
        metadata[f"{label}: command, in the study's folder"] = step.command(window_id)
        if step.action:
            metadata[f"{label}: form"] = _review_form(keys, window_id, step.action, step.subject)
    return metadata


def check_result(
    verdict: Verdict, value: Artifact, state: WindowState, keys: StudyKeys
) -> dg.AssetCheckResult:
    """Return a verdict on `value` with its next steps. An accepted warning passes."""
    window_id, accepted = state.window.id, accepted_note(verdict, state.reviews)
    metadata: Metadata = {"Window": window_id}
    if accepted and (review := state.reviews.acceptance(verdict)):
        metadata |= {"Accepted": accepted} | revoke_link(keys, window_id, review.id)
    metadata["Found"] = " ".join(verdict.findings)
    if verdict.remedies:
        metadata["To do"] = " ".join(verdict.remedies)
    runs = value if isinstance(value, TechnicalOutcomes) else state.get(TechnicalOutcomes)
    steps = next_steps_for(verdict, runs.summary if runs else {}, state.reviews)
    return dg.AssetCheckResult(
        asset_key=keys.asset(value.ASSET),
        check_name=verdict.name,
        passed=verdict.passed or bool(accepted),
        severity=dg.AssetCheckSeverity("ERROR" if verdict.name in ERRORS else "WARN"),
        description=escape(f"Window {window_id}: {accepted or next(iter(verdict.findings), '')}"),
        metadata=metadata | _steps_metadata(steps, window_id, keys),
    )
