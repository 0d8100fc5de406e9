"""`init`: says what it recognised, and writes study.yaml."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruhroh_assets.cli.terminal import nearby, say
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.io.files import source_root
from ruhroh_assets.sources.discovery import Discovery, discover, known_formats
from ruhroh_assets.sources.scaffold import study_text, survey
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.technical.suite import OBJECTIVES

_FAULTS_SHOWN = 5


def _proposal(options: Json) -> str:
    """Return which of a file's names were taken for which of ours."""
    names = compact({"target": options.get("target_name")}) | options.get("columns", {})
    names |= options.get("fields", {}) | compact({"shape": options.get("shape")})
    guesses = [f"{ours} = {theirs}" for ours, theirs in names.items()]
    return ", ".join(guesses + ["running totals"] * bool(options.get("running_totals")))


def _skipped(paths: Sequence[Path]) -> str:
    """Return the files' names, counting those that a harness leaves in every folder."""
    counts = Counter(path.name for path in paths)
    names = (
        nearby(path) if counts[path.name] == 1 else f"{counts[path.name]:,} named {path.name}"
        for path in paths
    )
    return listed(dict.fromkeys(names), 8)


def _located(fault: Fault) -> str:
    return str(replace(fault, file=nearby(Path(fault.file))))


def _say_choices(found: Discovery) -> None:
    """Say what was decided from the files' contents."""
    for target, variants in found.split.items():
        problem = f"{target} tried the same tasks in folders with different names"
        remedy = f"If they are one system, remove `variants` from {STUDY_FILE}."
        say(f"{problem}, so it is split: {listed(variants, 8)}. {remedy}", "yellow")
    for target, folders in found.pooled.items():
        problem = f"{target} tried different tasks in {listed(folders, 8)}"
        remedy = "If they are several systems, add `variants: {FOLDER: NAME}` to its source."
        say(f"{problem}, so they count as batches of one system. {remedy}", "yellow")
    if found.copies:
        names = _skipped(found.copies)
        say(f"Left out {counted(len(found.copies), 'file')} whose runs other files have: {names}")
    absent = [name for name in OBJECTIVES if name not in found.objectives]
    has_logs = any(source.reader.section == "agent_logs" for source in found.sources)
    if absent and not (found.suite or has_logs):
        chosen = listed(found.objectives) or "none"
        say(f"Objectives: {chosen}. The runs have no figures for {listed(absent)}.")
    for _, fault in found.set_aside:
        say(f"Not used, and a comment in {STUDY_FILE}: {_located(fault)}", "yellow")


def _say_faults(found: Discovery) -> None:
    """Say what would block the first run, and how to go on without a damaged file."""
    say(f"\nSettle this before the first run. Settings go on the source in {STUDY_FILE}.", "bold")
    alike: dict[tuple[str, str], Fault] = {}
    for _, fault in found.faults:
        alike.setdefault((fault.file, fault.remedy), fault)
    for fault in [*alike.values()][:_FAULTS_SHOWN]:
        say(_located(fault), "yellow", indent=2)
    if more := max(0, len(alike) - _FAULTS_SHOWN):
        say(f"And {more:,} more, which `run` lists.", indent=2)
    for source in found.sources:
        files = dict.fromkeys(Path(fault.file) for at, fault in found.faults if at is source)
        if 0 < len(files) < source.files and len(files) <= _FAULTS_SHOWN:
            names = [file.relative_to(source_root(source.path)).as_posix() for file in files]
            line = json.dumps([*source.options.get("skip", []), *names], ensure_ascii=False)
            hint = f"To count {nearby(source.path)} without {counted(len(files), 'file')}"
            say(f"{hint}, set `skip: {line}` on that source.", "cyan", indent=2)


def init_study(folder: Path, paths: Sequence[Path], by_folder: bool) -> None:
    """Write `folder`/study.yaml for the sources under `paths`, and say what was chosen."""
    file = folder / STUDY_FILE
    if file.exists():
        remedy = "Add the new sources to it, or name another folder."
        raise InputError(Fault(str(file), None, "exists, and is never overwritten", remedy))
    if folder.is_file():
        remedy = "Name the study's new folder first, then your files."
        raise InputError(Fault(str(folder), None, "is a file, not a folder for a study", remedy))
    found = discover(paths, by_folder)
    folder.mkdir(parents=True, exist_ok=True)
    survey(found, folder.resolve())
    with file.open("x", encoding="utf-8") as study:
        study.write(study_text(folder.resolve(), found))
    for source in found.sources:
        files = "" if source.reader.name == "git" else f", {counted(source.files, 'file')}"
        say(f"{nearby(source.path)}: {source.reader.title}{files}")
        if proposed := _proposal(source.options):
            say(f"Read as: {proposed}. Change that in {STUDY_FILE} if it is wrong.", indent=2)
        if source.header:
            line = "columns: {target: COLUMN, task: COLUMN, status: COLUMN}"
            say(f"Its columns are {listed(source.header, 30)}.", indent=2)
            say(f"Which hold the system, the task and the outcome? Add `{line}`.", "cyan", indent=2)
        if source.lone_target:
            name = source.lone_target.relative_to(source.path).parts[0]
            hint = f"If the targets are the folders in {nearby(source.lone_target)}"
            remedy = f"{hint}, make that the `path` in {STUDY_FILE}."
            say(f"All of them are one target, {name}. {remedy}", "yellow", indent=2)
    for fault in (*found.failed_readers.values(), *found.past_limits(), *found.unused):
        say(str(fault), "yellow", errors=True)
    _say_choices(found)
    if found.suite:
        say(f"{nearby(found.suite)}: the suite")
    if {"runs", "calls"} <= {source.reader.section for source in found.sources}:
        hint = f"add `run_key: FIELD` to their source in {STUDY_FILE}: the field with the run's id"
        say(f"To attach the calls to the runs, {hint}.", "cyan")
    if found.skipped:
        names = _skipped(found.skipped)
        say(f"Skipped {counted(len(found.skipped), 'file')} in no known format: {names}", "dim")
        say(f"The known formats are {known_formats()}.", "dim")
    if found.faults:
        _say_faults(found)
    step = "Then" if found.faults else "Next"
    say(f"\nWrote {file}. {step}: ruhroh-assets run {shlex.quote(str(folder))}", "bold")
