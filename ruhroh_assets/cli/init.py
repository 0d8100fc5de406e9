"""`init`: says what it recognised, and writes study.yaml."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ruhroh_assets.cli.paths import nearby
from ruhroh_assets.cli.terminal import say
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.study.discovery import discover, known_formats
from ruhroh_assets.study.scaffold import study_text
from ruhroh_assets.study.settings import STUDY_FILE


def _proposal(options: Json) -> str:
    """Which of a file's names were taken for which of ours."""
    names = compact({"target": options.get("target_name")}) | options.get("columns", {})
    names |= options.get("fields", {}) | compact({"shape": options.get("shape")})
    guesses = [f"{ours} = {theirs}" for ours, theirs in names.items()]
    return ", ".join(guesses + ["running totals"] * bool(options.get("running_totals")))


def _skipped(paths: Sequence[Path]) -> str:
    """A harness leaves files of the same few names in every folder."""
    counts = Counter(path.name for path in paths)
    names = (
        nearby(path) if counts[path.name] == 1 else f"{counts[path.name]:,} named {path.name}"
        for path in paths
    )
    return listed(dict.fromkeys(names), 8)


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
        if proposed := _proposal(source.options):
            say(f"Read as: {proposed}. Change that in {STUDY_FILE} if it is wrong.", indent=2)
        if source.lone_target:
            name = source.lone_target.relative_to(source.path).parts[0]
            hint = f"If the targets are the folders in {nearby(source.lone_target)}"
            remedy = f"{hint}, make that the `path` in {STUDY_FILE}."
            say(f"All of them are one target, {name}. {remedy}", "yellow", indent=2)
    for fault in (*found.failed_readers.values(), *found.past_limits()):
        say(str(fault), "yellow", errors=True)
    if found.suite:
        say(f"{nearby(found.suite)}: the suite")
    if {"runs", "calls"} <= {source.reader.section for source in found.sources}:
        hint = f"add `run_key: FIELD` to their source in {STUDY_FILE}: the field with the run's id"
        say(f"To attach the calls to the runs, {hint}.", "cyan")
    if found.skipped:
        names = _skipped(found.skipped)
        say(f"Skipped {counted(len(found.skipped), 'file')} in no known format: {names}", "dim")
        say(f"The known formats are {known_formats()}.", "dim")
    say(f"\nWrote {file}. Next: ruhroh-assets run {shlex.quote(str(folder))}", "bold")
