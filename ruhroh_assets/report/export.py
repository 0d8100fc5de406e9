"""`evidence/<window>/`: the current artifacts under their own names, and the report."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.window import is_window_id
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.report.html import render_report
from ruhroh_assets.report.overview import rebuild_overview
from ruhroh_assets.report.source_tables import intake_table, reviews_table
from ruhroh_assets.report.warehouse_listing import listing
from ruhroh_assets.report.window_json import REPORT
from ruhroh_assets.sources.intake import Strays, intakes
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import LISTING
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.store.warehouse import rebuild_warehouse
from ruhroh_assets.study.disk import EXPORT, code_version, remove_folder, replace_folder

_MARK = ".rebuildable"


def _mark_start(state: WindowState) -> bytes:
    notice = "ruhroh-assets replaces this folder on every run. Keep nothing of yours in it."
    version = digest_of([artifact.digest for artifact in state.current.values()])
    return f"{notice}\n{version}\n".encode()


def _mark(sources: Sources, state: WindowState, hashes: Mapping[str, str]) -> bytes:
    """Return the mark of an export whose other files have these hashes."""
    # What the report shows beside the artifacts.
    records = intake_table(intakes(sources, state.window)).rows, Strays.of(sources).notes
    reviews = reviews_table(state.standings).rows
    window = state.window.start, state.window.end, state.window.baseline
    version = digest_of(code_version(), window, records, reviews, hashes)
    return _mark_start(state) + f"{version}\n".encode()


def _files(sources: Sources, state: WindowState) -> Iterator[tuple[str, bytes]]:
    made = {LISTING: listing(state), REPORT: render_report(sources, state).encode()}
    hashes = {path: sha256(content) for path, content in made.items()}
    for stored in state.current.values():
        hashes |= stored.hashes
    yield _MARK, _mark(sources, state, hashes)
    yield from made.items()
    for stored in state.current.values():
        yield from ((path, stored.files[path]) for path in stored.hashes)


def export(sources: Sources, state: WindowState) -> None:
    """Replace a window's export with what is current. Hold the window's lock."""
    folder = sources.study.folder / EXPORT / state.window.id
    if folder.exists() and not (folder / _MARK).exists() and any(folder.iterdir()):
        problem = "holds files that ruhroh-assets didn't write, and a run would replace them"
        raise InputError(Fault(str(folder), None, problem, "Move that folder elsewhere."))
    replace_folder(folder, _files(sources, state))


def mend_export(sources: Sources, state: WindowState) -> None:
    """Export a window, unless its export has every byte that it would get. Hold its lock."""
    folder = sources.study.folder / EXPORT / state.window.id
    if not is_remote(folder) and is_exported(sources, state):  # in S3, reading is no cheaper
        files = (path for path in folder.rglob("*") if path.is_file() and path != folder / _MARK)
        with contextlib.suppress(OSError):
            hashes = {f.relative_to(folder).as_posix(): sha256(f.read_bytes()) for f in files}
            if (folder / _MARK).read_bytes() == _mark(sources, state, hashes):
                return
    export(sources, state)


def is_exported(sources: Sources, state: WindowState) -> bool:
    """Return whether a window's export was made from these artifacts."""
    mark = sources.study.folder / EXPORT / state.window.id / _MARK
    return mark.exists() and mark.read_bytes().startswith(_mark_start(state))


def rebuild_across_windows(sources: Sources) -> None:
    """Rebuild the warehouse and the overview from the exports as they now are."""
    rebuild_warehouse(sources)
    rebuild_overview(sources)


def retire_exports(sources: Sources, but: Collection[str] = ()) -> list[WindowState]:
    """Take what is no longer current out of the exports, and return the windows that were stale.

    No bundle may look current once its evidence has changed, or its window has left the study.
    The store keeps both. The windows in `but` are about to run, which sees to theirs.
    """
    store, stale, removed = Store(sources.study.folder), [], False
    for mark in sorted((sources.study.folder / EXPORT).glob(f"[!.]*/{_MARK}")):
        if (window_id := mark.parent.name) in but or not is_window_id(window_id):
            continue
        with store.lock(window_id):
            if not mark.exists():  # another run has just removed it
                continue
            if window_id not in sources.windows:
                remove_folder(mark.parent, _MARK)
                removed = True
            elif not is_exported(sources, WindowState.of(sources, sources.windows[window_id])):
                stale.append(WindowState.of(sources, sources.windows[window_id], intact=True))
                export(sources, stale[-1])
    if stale or removed:
        rebuild_across_windows(sources)
    return stale
