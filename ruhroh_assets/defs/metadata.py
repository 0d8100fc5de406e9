"""How products and verdicts look in the Dagster UI."""

import re
from collections.abc import Iterable

import dagster as dg

from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.report.markdown import escape, markdown_table
from ruhroh_assets.study.product import Figures
from ruhroh_assets.study.store import Entry

Metadata = dict[str, dg.MarkdownMetadataValue | float | str]


def tables_metadata(tables: Iterable[Figures]) -> Metadata:
    return {
        re.sub(r"\W+", " ", table.title).strip(): dg.MetadataValue.md(markdown_table(table))
        for table in tables
    }


def product_metadata(entry: Entry) -> Metadata:
    panel = entry.panel
    hashes = [Figures("Artifacts", ["Path", "SHA-256"], list(entry.files.items()))]
    return {
        "Summary": panel.headline,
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
