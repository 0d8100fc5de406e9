"""`init`: says what it recognised, and writes study.yaml."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ruhroh_assets.cli.show import nearby
from ruhroh_assets.cli.terminal import say
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.study.discovery import discover, known_formats
from ruhroh_assets.study.scaffold import study_text
from ruhroh_assets.study.settings import STUDY_FILE


def init_study(folder: Path, paths: Sequence[Path], by_folder: bool) -> None:
    file = folder / STUDY_FILE
    if file.exists():
        remedy = "Add the new sources to it, or name another folder."
        raise InputError(Fault(str(file), None, "exists, and is never overwritten", remedy))
    if folder.is_file():
        remedy = "Name the study's new folder first, then your files."
        raise InputError(Fault(str(folder), None, "is a file, not a folder for a study", remedy))
    found = discover(paths, by_folder)
    folder.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as study:
        study.write(study_text(folder.resolve(), found))
    for source in found.sources:
        say(f"{nearby(source.path)}: {source.reader.title}, {counted(source.files, 'file')}")
    if found.suite:
        say(f"{nearby(found.suite)}: the suite")
    if found.skipped:
        names = listed(map(nearby, found.skipped), 8)
        say(f"Skipped {counted(len(found.skipped), 'file')} in no known format: {names}", "dim")
        say(f"The known formats are {known_formats()}.", "dim")
    say(f"\nWrote {file}. Next: ruhroh-assets run {shlex.quote(str(folder))}", "bold")
