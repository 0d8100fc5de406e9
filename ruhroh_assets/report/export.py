"""`evidence/<window>/`: the current artifacts under their own names, and the report."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.pipeline.state import REPORT, WindowState
from ruhroh_assets.report.html import render_report
from ruhroh_assets.study.disk import EXPORT, replace_folder
from ruhroh_assets.study.sources import Sources
from ruhroh_assets.study.store import Store

_MARK = ".rebuildable"


def _files(state: WindowState) -> Iterator[tuple[str, bytes]]:
    yield _MARK, b"ruhroh-assets replaces this folder on every run. Keep nothing of yours in it.\n"
    yield REPORT, render_report(state).encode()
    for stored in state.current.values():
        yield from ((path, stored.content(path)) for path in stored.entry.files)


def export(study_folder: Path, state: WindowState) -> None:
    """Hold the window's lock. What is no longer current, such as a bundle, disappears."""
    folder = study_folder / EXPORT / state.window.id
    if folder.exists() and not (folder / _MARK).exists() and any(folder.iterdir()):
        problem = "holds files that ruhroh-assets didn't write, and a run would replace them"
        raise InputError(Fault(str(folder), None, problem, "Move that folder elsewhere."))
    replace_folder(folder, _files(state))


def retire_exports(sources: Sources) -> None:
    """A window that has left study.yaml keeps its store, but no bundle that looks current."""
    for manifest in Store(sources.study.folder).manifests():
        folder = sources.study.folder / EXPORT / manifest.stem
        if manifest.stem not in sources.windows and (folder / _MARK).exists():
            shutil.rmtree(folder)
