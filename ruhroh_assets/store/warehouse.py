"""warehouse.duckdb: views over the current artifacts of every window. It holds no data.

The views read the store's immutable files, so whoever has it open keeps one consistent state.
"""

import contextlib
import glob
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path

import duckdb
import pyarrow as pa

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.drift.provider_drift import ProviderDrift
from ruhroh_assets.analysis.production.figures import LINKS, Production
from ruhroh_assets.analysis.rebound.verdict import Rebound
from ruhroh_assets.analysis.subscriptions.document import SHARES, SubscriptionFees
from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.shares import SHARE_KEYS
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.tables import storable, to_parquet, to_table
from ruhroh_assets.human.ledger import InterventionLedger, WorkEvent
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.io.locks import lock
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import LISTING, VERSION, ListedFile, Listing, listing_files
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import EXPORT, STORE, WAREHOUSE, read_if_there, write_atomically
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.runs import Run, Span

_DOCUMENTS = {
    "listings": LISTING,
    "comparisons": Comparisons.FILE,
    "subscriptions": SubscriptionFees.FILE,
    "drift": ProviderDrift.FILE,
    "rebound": Rebound.ASSESSMENT,
}
_PARQUET = "read_parquet({}, filename = true, union_by_name = true, hive_partitioning = false)"
# DuckDB opens nothing under a folder whose name has a backslash, or isn't UTF-8.
_UNREADABLE = re.compile(r"[\\\ud800-\udfff]")
_GONE = "A file of this view is gone. Connect again, or run the study if it has moved."
_LARGEST = 2**26  # of a file that we wrote, in bytes, by far


def _tables() -> dict[str, tuple[str, pa.Table]]:
    """Return each artifact with an empty table, for its columns where no window has one."""
    shares = pa.schema((name, pa.string()) for name in (*SHARE_KEYS, "amount"))
    return {
        "runs": (TechnicalOutcomes.RUNS, storable(to_table(Run))),
        "spans": (TechnicalOutcomes.SPANS, storable(to_table(Span))),
        "interventions": (InterventionLedger.EVENTS, storable(to_table(WorkEvent))),
        "change_links": (Production.LINKS, LINKS.empty_table()),
        "fee_shares": (SubscriptionFees.SHARES, SHARES.empty_table()),
        "shares": (CostReconciliation.SHARES, shares.empty_table()),
    }


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _query(
    scan: str, columns: str, empty: Path, files: Mapping[str, Path], join: str = "JOIN"
) -> str:
    """Return the query of one kind of file. `files` is by window, and two may share one."""
    # DuckDB takes each path for a glob pattern.
    paths = ", ".join(_literal(glob.escape(str(path))) for path in sorted({empty, *files.values()}))
    owners = [f"({_literal(window)}, '{path.name}')" for window, path in files.items()]
    values = ", ".join(["('', '')", *owners])
    return (
        f"SELECT window_id, {columns} FROM {scan.format(f'[{paths}]')} AS scanned "
        f"{join} (VALUES {values}) AS owners(window_id, name) "
        "ON right(filename, 64) = owners.name WHERE window_id != ''"
    )


def _is_stored(store: Store, ref: ListedFile, export: Path) -> bool:
    """Return whether the store has a file. One that it has lost is put back from the export."""
    if store.get(ref["sha256"]) is not None:
        return True
    content = read_if_there(export / ref["path"])
    return content is not None and store.keep(content).name == ref["sha256"]


def _stored_views(sources: Sources) -> Iterator[tuple[str, str]]:
    store, files = Store(sources.study.folder.resolve()), defaultdict[str, dict[str, Path]](dict)
    tables = _tables()
    wanted = {*_DOCUMENTS.values(), *(path for path, _ in tables.values())}
    for content in listing_files(sources.study.folder, sources.windows):
        window: Listing = json.loads(content)
        refs = [ref for ref in window["artifacts"] if ref["path"] in wanted]
        export = sources.study.folder / EXPORT / window["window_id"]
        # A window is whole or absent, so that no view counts what another lacks.
        if all(_is_stored(store, ref, export) for ref in refs):
            files[LISTING][window["window_id"]] = store.keep(content)
            for ref in refs:
                files[ref["path"]][window["window_id"]] = store.object_path(ref["sha256"])
    for name, path in _DOCUMENTS.items():
        # Unlike `read_parquet`, `read_text` passes over a file that is gone.
        columns = f"if(content IS NULL, error('{_GONE}'), content)::JSON AS content"
        yield name, _query("read_text({})", columns, store.keep(b"{}"), files[path], "RIGHT JOIN")
    for name, (path, empty) in tables.items():
        columns = "scanned.* EXCLUDE (filename)"
        yield name, _query(_PARQUET, columns, store.keep(to_parquet(empty)), files[path])


def _built(sources: Sources) -> bytes:
    views = [f"CREATE VIEW stored.{name} AS {query};" for name, query in _stored_views(sources)]
    views.append(f"CREATE VIEW stored.format AS SELECT '{VERSION}' AS version;")
    script = resources.files(__package__).joinpath("warehouse.sql").read_text(encoding="utf-8")
    sql = "\n".join(["BEGIN; CREATE SCHEMA stored;", *views, script, "COMMIT"])
    # Not in the study, because DuckDB can't write where a folder's name has a question mark.
    with tempfile.TemporaryDirectory() as scratch:
        with duckdb.connect(file := Path(scratch, WAREHOUSE)) as connection:
            connection.execute(sql)
        return file.read_bytes()


def _views_in(content: bytes) -> str | None:
    """Return a database's view definitions, or None if DuckDB can't open it."""
    # From a copy, because DuckDB can't open a file that an analyst has open for writing.
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, WAREHOUSE)).write_bytes(content)
        try:
            with duckdb.connect(copy, read_only=True) as connection:
                return str(connection.sql("SELECT sql FROM duckdb_views").fetchall())
        except duckdb.Error:
            return None


def not_ours(path: Path) -> InputError:
    """Return the error for someone's own file that lies where a run would write."""
    problem = "wasn't written by ruhroh-assets, and a run would replace it"
    return InputError(Fault(str(path), None, problem, "Move that file elsewhere."))


def _make_way(path: Path) -> None:
    """Refuse to replace someone's own database. What may be a damaged one is set aside."""
    if not path.exists():
        return
    if path.stat().st_size <= _LARGEST:
        if b"ruhroh_assets_warehouse_v" in (content := path.read_bytes()):
            return
        if _views_in(content) is None:
            write_atomically(path.parent / STORE / f"{WAREHOUSE}.damaged", content)
            return
    raise not_ours(path)


def warehouse_lock(folder: Path) -> contextlib.AbstractContextManager[object]:
    return lock(folder / STORE / "warehouse.lock")


def view_definitions(folder: Path) -> str:
    """Return the SQL of the warehouse's views, which names the files that they read."""
    path = folder / WAREHOUSE
    is_small = path.exists() and path.stat().st_size <= _LARGEST
    return (is_small and _views_in(path.read_bytes())) or ""


def rebuild_warehouse(sources: Sources) -> None:
    """Write the views over every export. Runs take turns here, so the last one sees them all."""
    folder = sources.study.folder.resolve()
    if is_remote(folder) or _UNREADABLE.search(folder.as_posix()):
        return
    with warehouse_lock(folder):
        _make_way(folder / WAREHOUSE)
        try:
            content = _built(sources)
        except duckdb.IOException as error:
            raise OSError(None, str(error), str(folder / WAREHOUSE)) from None
        # An analyst's log of changes belongs to the old file, and doesn't fit the new one.
        (folder / f"{WAREHOUSE}.wal").unlink(missing_ok=True)
        write_atomically(folder / WAREHOUSE, content)
