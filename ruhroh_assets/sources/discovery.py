"""Which sources lie under the paths that a person gives to `init`."""

import contextlib
import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.limits import FILE_BYTES, PastLimit
from ruhroh_assets.core.words import listed
from ruhroh_assets.io.files import check_file, hidden_in, read_file
from ruhroh_assets.io.git import git_folder
from ruhroh_assets.readers.agent_logs.reader import AgentLogReader
from ruhroh_assets.readers.base import Reader, SourceFile
from ruhroh_assets.readers.bills.reports import ReportReader
from ruhroh_assets.readers.calls.log import LogReader
from ruhroh_assets.readers.calls.records import ROTATED, is_log
from ruhroh_assets.readers.registry import PluginError, all_readers, plugins, readers_of
from ruhroh_assets.readers.run_table import COLUMNS
from ruhroh_assets.readers.tabular import sniff
from ruhroh_assets.sources.listing import list_files
from ruhroh_assets.study.disk import WRITTEN_PATHS
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.technical.suite import OBJECTIVES, ObjectiveName

# A reader with one of these settings gets the file of that name, in or beside its results.
_COMPANIONS = {"plan": "ruhroh-run-plan.json", "rerun_ledger": "ruhroh-rerun-ledger.json"}
# Where one run keeps all that it wrote. A log of calls in there repeats the run's own usage.
_TRIAL = re.compile(r".+__[A-Za-z0-9]{7}")
_TRIAL_OUTPUT = ("agent", "verifier", "artifacts", "steps")
_ROTATES = re.compile(rf"(?i)(.*?)(\.(?:jsonl|ndjson|log|out)){ROTATED}")
_TASK_WORDS = {"task", "case", "instance", "problem", "question", "sample", "scenario", "test"}
_OUTCOME_WORDS = {
    "passed",
    "success",
    "resolved",
    "solved",
    "correct",
    "accuracy",
    "reward",
    "score",
}


@dataclass(frozen=True)
class FoundSource:
    path: Path
    reader: Reader[Any]
    options: Json  # a `Path` is written relative to the study
    files: int
    lone_target: Path | None = None  # where its files lie, if by folder they make one target
    header: Sequence[str] = ()  # of a table of runs whose columns the person has yet to name


@dataclass
class Discovery:
    sources: list[FoundSource] = field(default_factory=list)
    suite: Path | None = None
    skipped: list[Path] = field(default_factory=list)
    refused: dict[Path, Fault] = field(default_factory=dict)  # past a limit, for some reader
    failed_readers: dict[str, Fault] = field(default_factory=lambda: dict(plugins().broken))
    named: set[Path] = field(default_factory=set)  # the paths that the person gave
    study_paths: list[Path] = field(default_factory=list)  # what a study among them has written
    unused: list[Fault] = field(default_factory=list)  # why a named path gave no source
    # From reading the sources, which `survey` does.
    copies: list[Path] = field(default_factory=list)
    set_aside: list[tuple[FoundSource, Fault]] = field(default_factory=list)
    faults: list[tuple[FoundSource, Fault]] = field(default_factory=list)
    split: dict[str, list[str]] = field(default_factory=dict)  # a target to its variants
    pooled: dict[str, list[str]] = field(default_factory=dict)  # an unsplit target to its folders
    objectives: list[ObjectiveName] = field(default_factory=lambda: list(OBJECTIVES))

    def past_limits(self) -> list[Fault]:
        """Return why some of the skipped files could not be looked at."""
        return [self.refused[path] for path in self.skipped if path in self.refused][:LISTED_FAULTS]


def _recognised(
    reader: Reader[Any], files: Sequence[SourceFile], found: Discovery
) -> list[tuple[SourceFile, Json]]:
    matches = []
    for file in files:
        try:
            if (options := reader.recognise(file)) is not None:
                matches.append((file, options))
        except PluginError as error:
            found.failed_readers.setdefault(reader.name, error.faults[0])
        except PastLimit as error:
            found.refused.setdefault(file.path, replace(error.faults[0], file=str(file.path)))
        except InputError:
            pass
        file.release()
    return matches


def _companions(reader: Reader[Any], folder: Path) -> Json:
    places = (folder.parent, folder)  # the nearer one wins
    return {
        setting: place / name
        for setting, name in _COMPANIONS.items()
        for place in places
        if setting in reader.settings.model_fields and (place / name).is_file()
    }


def _suite(folder: Path, plan: Path | None) -> Path | None:
    """Return the folder's suite: among several, the one that the plan names. It never guesses."""
    home = plan.parent if plan else folder
    suites = [*home.glob("suite.json"), *sorted(home.glob("suites/*/suite.json"))]
    if len(suites) > 1 and plan:
        text = read_file(plan, str(plan), FILE_BYTES)
        suites = [path for path in suites if f'"{path.parent.name}"'.encode() in text] or suites
    if len(suites) > 1:
        remedy = "Move the others away for now, or write study.yaml by hand."
        problem = f"has several suites ({listed(path.parent.name for path in suites)})"
        raise InputError(Fault(str(home), None, problem, remedy))
    return next(iter(suites), None)


def _with_rotations(logs: Sequence[Path]) -> str | None:
    """Return a pattern for these logs' names, and for those that rotation will give them."""
    names = [found for log in logs if (found := _ROTATES.match(log.name))]
    stems, suffixes = ({found[part] for found in names} for part in (1, 2))
    if len(names) < len(logs) or len(suffixes) > 1:
        return None
    return f"{glob.escape(stems.pop()) if len(stems) == 1 else '*'}{suffixes.pop()}*"


def _file_sources(
    path: Path,
    reader: Reader[Any],
    matches: Sequence[tuple[SourceFile, Json]],
    study_paths: list[Path],
) -> list[FoundSource]:
    """Return a source for each file, or a pattern that fits just these and so next week's too."""
    if matches and path.is_dir() and not glob.has_magic(str(path)):
        (first, options), paths = matches[0], [file.path for file, _ in matches]
        folder = Path(os.path.commonpath([item.parent for item in paths]))
        depth = "" if all(item.parent == folder for item in paths) else "**/"
        alike = all(given == options for _, given in matches)
        if alike and isinstance(reader, LogReader) and (name := _with_rotations(paths)):
            found = list_files(pattern := folder / f"{depth}{name}", "new", study_paths)
            if [file.path for file in found if is_log(file)] == paths:
                return [FoundSource(pattern, reader, options, len(paths))]
        pattern = folder / f"{depth}*{first.path.suffix}"
        fits = [file.path for file in list_files(pattern, "new", study_paths)] == paths
        # A provider's folder gets further pages and exports, though it may have only one so far.
        will_grow = isinstance(reader, ReportReader) and len(list_files(folder, "new")) == 1
        if alike and fits and (len(paths) > 1 or will_grow):
            return [FoundSource(pattern, reader, options, len(paths))]
    return [FoundSource(file.path, reader, given, 1) for file, given in matches]


def _join_neighbours(found: Discovery) -> None:
    """Replace files that were named one by one with a pattern that fits no others."""
    for reader in (reader for reader in all_readers() if reader.read_together):
        named = [part for part in found.sources if part.reader is reader and part.path.is_file()]
        for folder in dict.fromkeys(part.path.parent for part in named):
            parts = [part for part in named if part.path.parent == folder]
            pattern = folder / "*.json"
            if len(parts) == 1 or glob.has_magic(str(folder)):
                continue
            fits = _recognised(reader, list_files(pattern, "new"), found)
            if {file.path for file, _ in fits} == {part.path for part in parts}:
                found.sources = [part for part in found.sources if part not in parts]
                found.sources.append(FoundSource(pattern, reader, parts[0].options, len(parts)))


def _join_logs(found: Discovery) -> None:
    """Make a folder's logs one source, since a trace or a running total may span files."""
    groups: dict[tuple[str, Path], list[FoundSource]] = {}
    for part in found.sources:
        if part.reader.section == "calls" and part.path.is_file():
            groups.setdefault((part.reader.name, part.path.parent), []).append(part)
    for (_, folder), parts in groups.items():
        parts.sort(key=lambda part: part.path)
        files = [(SourceFile(part.path, "new", part.path.name), part.options) for part in parts]
        if len(joined := _file_sources(folder, parts[0].reader, files, [])) == 1:
            kept = (part for part in found.sources if part not in parts[1:])
            found.sources = [joined[0] if part is parts[0] else part for part in kept]


def _share_scenarios(found: Discovery) -> None:
    """Give the sources of one format one scenario, or their agents could not be compared."""
    counts = Counter(source.reader.name for source in found.sources if _has_scenario(source))
    for source in filter(_has_scenario, found.sources):
        if counts[source.reader.name] > 1:
            source.options.setdefault("scenario", source.reader.name)


def _has_scenario(source: FoundSource) -> bool:
    return "scenario" in source.reader.settings.model_fields


def _run_folders(
    reader: Reader[Any], path: Path, results: Sequence[SourceFile], files: Sequence[SourceFile]
) -> set[Path]:
    """Return the folders whose every file belongs to one of this reader's runs."""
    if reader.name not in ("harbor", "ruhroh"):
        return set()
    folders = {file.path.parent for file in results}
    # A trial that never finished, or the one around a Ruhroh result: Ruhroh runs on Harbor.
    within = files if reader.name == "harbor" else results
    above = {folder for file in within for folder in Path(file.relative).parents}
    folders |= {
        path / folder
        for folder in above
        if _TRIAL.fullmatch(folder.name)
        and any((path / folder / n).is_dir() for n in _TRIAL_OUTPUT)
    }
    # A person may keep a bill beside a lone result.
    return folders - {path} | {path / name for name in _TRIAL_OUTPUT if path in folders}


def _unmapped_runs(file: SourceFile) -> FoundSource | None:
    """Return a table that has tasks and outcomes under names that no reader knows."""
    try:
        header = sniff(file, COLUMNS).names
    except InputError:
        return None
    finally:
        file.release()
    names = [name for name in header if len(name.split()) <= 3]  # a line of prose is no header
    words = {word.lower() for name in names for word in re.findall("[A-Z]?[a-z]+", name)}
    if len(names) < 3 or words.isdisjoint(_TASK_WORDS) or words.isdisjoint(_OUTCOME_WORDS):
        return None
    return FoundSource(file.path, readers_of("runs")["table"], {}, 1, header=header)


def _sources_in(path: Path, by_folder: bool, found: Discovery) -> None:
    """Add a path's sources to `found`. Each file goes to the first reader that knows it."""
    study_paths = [study.parent / name for study in path.glob(STUDY_FILE) for name in WRITTEN_PATHS]
    found.study_paths += study_paths
    files = list_files(path, "new", study_paths)
    taken: list[SourceFile] = []  # they lie in the folder of another format's run
    for reader in all_readers():
        if reader is readers_of("bills")["table"]:  # it would take the runs' costs for a bill
            unmapped = {source.path: source for source in filter(None, map(_unmapped_runs, files))}
            found.sources += unmapped.values()
            files = [file for file in files if file.path not in unmapped]
        matches = _recognised(reader, files, found)
        used = {file.path for file, _ in matches}
        if matches and reader.by_folder and path.is_dir():
            options = matches[0][1] | _companions(reader, path)
            if by_folder and "target" in reader.settings.model_fields:
                options["target"] = "folder"
            if "plan" in reader.settings.model_fields:
                found.suite = found.suite or _suite(path, options.get("plan"))
            if theirs := _recognised(reader, taken, found):
                options["skip"] = [file.relative for file, _ in theirs]
            folders = _run_folders(reader, path, [file for file, _ in matches], files)
            inside = [file for file in files if not folders.isdisjoint(file.path.parents)]
            taken += inside
            if isinstance(reader, AgentLogReader):
                used |= {file.path for file in files if reader.keeps(file)}
            used |= {file.path for file in inside}
            plain = {key: item for key, item in options.items() if not isinstance(item, Path)}
            settings = reader.settings.model_validate(plain | {"path": ".", "format": reader.name})
            with contextlib.suppress(InputError):  # reading the source reports it
                units = reader.units(files, settings)
                used |= {file.path for unit in units for file in (unit.main, *unit.others)}
            used |= {item for item in (found.suite, *options.values()) if isinstance(item, Path)}
            common = Path(os.path.commonpath([file.path.parent for file, _ in matches]))
            lone = common if options.get("target") == "folder" and common != path else None
            found.sources.append(FoundSource(path, reader, options, len(matches), lone))
        else:
            found.sources += _file_sources(path, reader, matches, study_paths)
        files = [file for file in files if file.path not in used]
    found.skipped += [file.path for file in files]


def _clones_in(path: Path) -> list[Path]:
    """Return the clones at or below a path, without looking inside one."""
    clones = []
    for parent, folders, _ in os.walk(path):
        if git_folder(Path(parent)):
            clones.append(Path(parent))
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith("."))
    return clones


def _agent_logs(found: Discovery) -> list[FoundSource]:
    return [source for source in found.sources if source.reader.section == "agent_logs"]


def _add_histories(found: Discovery) -> None:
    """Make each clone a history of what agents did, whose files are code and no evidence.

    Without agents' logs, a clone is only a folder that may hold results.
    """
    if not (logs := _agent_logs(found)):
        if others := [source for source in found.sources if source.reader.section != "changes"]:
            found.skipped += [source.path for source in found.sources if source not in others]
            found.sources = others
        return
    for clone in dict.fromkeys(clone for path in sorted(found.named) for clone in _clones_in(path)):
        if clone not in found.named and {".claude", ".codex"} & set(clone.parts):
            continue  # an agent's plugins
        found.sources = [
            source
            for source in found.sources
            if source in logs
            or source.path in found.named - {clone}
            or not source.path.is_relative_to(clone)
        ]
        found.skipped = [path for path in found.skipped if not path.is_relative_to(clone)]
        found.unused = [f for f in found.unused if not clone.is_relative_to(Path(f.file).resolve())]
        found.sources.append(FoundSource(clone, readers_of("changes")["git"], {}, 1))


def known_formats() -> str:
    return listed(dict.fromkeys(reader.title for reader in all_readers()), 30)


def _nothing_in(path: Path, given: Path, has_files: bool) -> Fault:
    """Return why `path` gave no source."""
    remedy = f"The known formats are {known_formats()}. Unpack any archive first."
    if path.is_file():
        return Fault(str(given), None, "is in no known format", remedy)
    problem = "holds no file of a known format" if has_files else "is empty"
    if git_folder(path):
        advice = "Name Claude Code's or Codex's logs too, to see what their changes cost."
        return Fault(str(given), None, f"is a git clone, and {problem}", f"{advice} {remedy}")
    if hidden := hidden_in(path):
        names = f"hidden files or folders, which are left out: {listed(hidden)}"
        problem = f"{problem}, and has {names}" if has_files else f"holds only {names}"
        advice = f"To read one, name it, as in {given / hidden[0]}."
        remedy = f"{advice} {remedy}" if has_files else advice
    return Fault(str(given), None, problem, remedy)


def discover(paths: Sequence[Path], by_folder: bool) -> Discovery:
    """Return the sources under `paths`. One path without any is no error while another has some."""
    found, nothing = Discovery(), []
    # Clones come last, since beside agents' logs their files needn't be looked at.
    named = {path.resolve(): path for path in sorted(paths, key=lambda p: bool(git_folder(p)))}
    for path, given in named.items():
        if not path.exists():
            raise InputError(Fault(str(given), None, "does not exist", "Check the path."))
        found.named.add(path)
        if _agent_logs(found) and git_folder(path):
            continue
        sources, skipped = len(found.sources), len(found.skipped)
        try:
            check_file(path, str(given), FILE_BYTES)
        except PastLimit as error:
            found.skipped.append(path)
            found.refused[path] = error.faults[0]
            continue
        _sources_in(path, by_folder, found)
        if len(found.sources) == sources:
            nothing.append(_nothing_in(path, given, len(found.skipped) > skipped))
            found.unused += nothing[-1:] if path.is_dir() else []
    _add_histories(found)
    if not found.sources:
        if refused := found.past_limits():
            raise PastLimit(*refused)
        raise InputError(*nothing[:LISTED_FAULTS], *found.failed_readers.values())
    if by_folder and not any("target" in source.options for source in found.sources):
        problem = "applies to none of these sources, which name their own targets"
        raise InputError(Fault("--target-by folder", None, problem, "Leave it out."))
    _join_neighbours(found)
    _join_logs(found)
    _share_scenarios(found)
    return found
