"""The source of the economy's assets: the lines of every governor's ledger in a study."""

import pyarrow.compute as pc

from ruhroh_assets.core.tables import rows_sha256
from ruhroh_assets.core.window import Window
from ruhroh_assets.economy.artifacts import LedgerFiles
from ruhroh_assets.economy.health import BASELINE, RECENT, Mismatch
from ruhroh_assets.readers.cloud_ledger import FORMAT, LedgerRow, MismatchRow
from ruhroh_assets.sources.reading import Evidence, digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Source, Sources


def ledger_sources(sources: Sources) -> list[Source]:
    """Return the study's ledgers, whether it lists them as runs or as calls."""
    return [source for source in sources.declared if source.settings.format == FORMAT]


@source_asset()
def ledger_files(sources: Sources, window: Window) -> LedgerFiles:
    """A governor's ledger of calls, and its egress log."""
    sections = dict.fromkeys(source.section for source in ledger_sources(sources))
    parts = (part for section in sections for part in sources.evidence(section).readings)
    everything = Evidence([part for part in parts if part.reader.name == FORMAT])
    evidence = everything.within(window)
    reach = Window(window.id, window.start and window.start - RECENT - BASELINE, window.end)
    rows = reach.select(everything.table(LedgerRow))
    names_runs = bool(sources.study.settings.runs)
    return LedgerFiles(
        lines=rows["line"],
        start=window.start,
        is_empty=not len(evidence.table(LedgerRow)),
        mismatches=_mismatches(evidence),
        faults=evidence.faults,
        refs=evidence.refs,
        names_runs=names_runs,
        digest=digest_of(evidence.digest, rows_sha256(rows), window.start, names_runs),
    )


def _mismatches(evidence: Evidence) -> list[Mismatch] | None:
    rows = evidence.table(MismatchRow).to_pylist()
    if not rows and not pc.any(evidence.table(LedgerRow)["has_egress_log"]).as_py():
        return None
    return sorted(Mismatch(row["started_at"], row["finding"]) for row in rows)
