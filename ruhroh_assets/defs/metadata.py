"""How products and verdicts look in the Dagster UI."""

from collections.abc import Iterable

import dagster as dg

from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.store import Entry

Metadata = dict[str, dg.TableMetadataValue | dg.MarkdownMetadataValue | float | str]
_MOST_ROWS = 60


def tables_metadata(tables: Iterable[Figures]) -> Metadata:
    """As tables, which the UI shows at once and as text. Long Markdown hides behind a link."""
    metadata: Metadata = {}
    for table in tables:
        schema = dg.TableSchema([dg.TableColumn(name) for name in table.columns])
        rows = [dg.TableRecord(dict(zip(table.columns, row, strict=True))) for row in table.rows]
        metadata[table.title] = dg.TableMetadataValue(rows[:_MOST_ROWS], schema)
        cut = f"The first {_MOST_ROWS} rows. The report has all." if rows[_MOST_ROWS:] else None
        if note := " ".join(filter(None, [cut, table.note])):
            metadata[f"{table.title}: note"] = note
    return metadata


def product_metadata(entry: Entry) -> Metadata:
    panel = entry.panel
    hashes = [Figures("Artifacts", ["Path", "SHA-256"], list(entry.files.items()))]
    lines = [Figures("In short", ["Finding"], [[line] for line in panel.lines])]
    return {
        "Summary": panel.headline,
        **tables_metadata(lines if panel.lines else []),
        **tables_metadata(panel.tables),
        "dagster/row_count": panel.row_count,
        **panel.numbers,
        **tables_metadata(hashes if entry.files else []),
    }


def check_result(verdict: Verdict, severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    metadata: Metadata = {"Found": " ".join(verdict.findings)}
    if verdict.remedies:
        metadata["To do"] = " ".join(verdict.remedies)
    return dg.AssetCheckResult(
        check_name=verdict.name,
        passed=verdict.passed,
        severity=severity,
        description=escape(verdict.findings[0]) if verdict.findings else None,
        metadata=metadata,
    )
