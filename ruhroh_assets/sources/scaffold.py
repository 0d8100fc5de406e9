"""A new study.yaml: `survey` reads the sources that `init` found, and `study_text` writes it."""

import itertools
import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import BLOCKING, Fault
from ruhroh_assets.core.tables import Row, to_table
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import EXAMPLE
from ruhroh_assets.io.files import source_root
from ruhroh_assets.readers.base import Section, SourceFile
from ruhroh_assets.readers.git import clone_faults
from ruhroh_assets.readers.json_fields import plain_name
from ruhroh_assets.readers.run_table import COLUMNS
from ruhroh_assets.readers.tabular import header_key, sniff
from ruhroh_assets.sources.discovery import Discovery, FoundSource
from ruhroh_assets.sources.listing import list_files
from ruhroh_assets.sources.parsing import parse_source
from ruhroh_assets.sources.reading import Reading
from ruhroh_assets.sources.study_sources import source_ids
from ruhroh_assets.sources.variants import UNNAMED, Attempt, Place, pooled_folders, variants_of
from ruhroh_assets.study.disk import CACHE
from ruhroh_assets.technical.runs import Run, Span
from ruhroh_assets.technical.suite import OBJECTIVES, ObjectiveName, SuiteSettings

_SUITE = """\
# What counts as good enough. Set chosen_after_runs to false only if you fixed this beforehand.
suite:
  quality_floor: {0.quality_floor}  # for the lower 95% bound of each scenario's pass rate
  min_runs: {0.min_runs}  # for each target and scenario
  objectives: [{objectives}]{absent}
  chosen_after_runs: true
  # Also lists of text: suitable_workloads, required_evidence, hidden_work, gaming_risks."""
_WINDOWS = """\
# A window holds what starts from `start` up to `end`. One without them holds everything.
# For windows that keep coming, replace the list: `windows: {every: week, baseline: previous}`.
windows:
  - {id: all}
  # - {id: july, start: 2026-07-01, end: 2026-08-01}"""
_BUDGETS = """\
# The most that one run may use. The check `budget` warns of runs that used more.
# budgets: {cost: 2.50 USD, tokens: 2000000, wall_time_s: 900}"""
_RUN_KEY = """\
# To attach calls to runs, add `run_key: FIELD` to a source: the field or attribute that holds
# the run's id. Without it, calls are counted and shown, but belong to no run."""
_SCOPE = """\
# If a bill also has other traffic, scope its source by any of its columns: `only: {api_key: NAME}`.
# If a row covers several runs, as a day's row does, share it among them: `allocate: true`."""
_VARIANTS = """\
# `variants` names the system in each folder. Give folders one name if they are repeats of one."""
_COLLECT = """\
# Agents delete old logs. `ruhroh-assets collect STUDY` keeps what they show, without their text."""
_HINTS: dict[Section, str] = {"agent_logs": _COLLECT, "calls": _RUN_KEY, "bills": _SCOPE}
_WHEN_ABSENT: dict[Section, str] = {
    "runs": "{path: runs.csv, format: table}",
    "calls": "{path: traces.json, format: otel}",
    "human_work": "{path: human-work.csv, format: ledger}",
    "bills": "{path: bill.csv, format: table}",
    "scale": "{path: experiment, format: ruhroh-scale}",
    "agent_logs": "{path: ~/.claude/projects, format: claude-code}",
    "changes": "{path: repo, format: git}",
}
_MEASURED = ("started_at", "total_tokens", "cost", "wall_time_ms")
_FIGURES: dict[ObjectiveName, str] = {
    "cost": "cost",
    "tokens": "total_tokens",
    "p95_wall_time": "wall_time_ms",
}
# These name every target themselves, by a plan or a leaderboard's entry.
_DECLARED = ("ruhroh", "swebench", "openhands", "cloud-ledger")


def _written(value: object, study: Path) -> object:
    """Return a path as relative to the study, so they can move together, if they share a folder."""
    if not isinstance(value, Path):
        return value
    near = len(Path(os.path.commonpath([value, study])).parts) > 1
    path = Path(os.path.relpath(value, study) if near else value).as_posix()
    return f"./{path}" if path.startswith("~") else path


def _flow_yaml(value: object) -> str:
    """Return the value as YAML on one line."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10_000
    )
    return str(text.strip()[1:-1])


def _entry_of(source: FoundSource, study: Path) -> dict[str, object]:
    """Return the source's settings, as study.yaml will have them."""
    entry = {"path": source.path, "format": source.reader.name} | source.options
    return {key: _written(item, study) for key, item in entry.items()}


def _entry_line(source: FoundSource, study: Path) -> str:
    return f"  - {_flow_yaml(_entry_of(source, study))}"


def _section_text(section: Section, study: Path, found: Discovery) -> str:
    sources = [source for source in found.sources if source.reader.section == section]
    aside = [
        textwrap.indent(f"Can't be read yet: {fault.problem}. {fault.remedy}", "# ")
        + f"\n{textwrap.indent(_entry_line(source, study), '# ')}"
        for source, fault in found.set_aside
        if source.reader.section == section
    ]
    if not sources:
        return "\n".join([f"# {section}:", *(aside or [f"#   - {_WHEN_ABSENT[section]}"])])
    hint = _VARIANTS if section == "runs" and found.split else _HINTS.get(section)
    entries = (_entry_line(source, study) for source in sources)
    return "\n".join(filter(None, [hint, f"{section}:", *entries, *aside]))


def study_text(study: Path, found: Discovery) -> str:
    """Return the text of study.yaml for the folder `study`."""
    default = SuiteSettings()
    absent = [name for name in OBJECTIVES if name not in found.objectives]
    note = f"  # the runs have no figures for {listed(absent)}" if absent else ""
    if not absent and any(source.reader.section == "runs" for source, _ in found.faults):
        note = "  # some runs couldn't be read yet: remove any that they have no figures for"
    suite = _SUITE.format(default, objectives=", ".join(found.objectives), absent=note)
    blocks = [
        "# Relative paths start at this folder. Sources are only ever read.\nversion: 1",
        f"suite: {_flow_yaml(_written(found.suite, study))}" if found.suite else suite,
        *(_section_text(section, study, found) for section in _WHEN_ABSENT),
        _WINDOWS,
        _BUDGETS,
        "# The decision that this evidence is for. Without it, the packet can't be signed.\n"
        + textwrap.indent(EXAMPLE.strip(), "# "),
    ]
    return "\n\n".join(blocks) + "\n"


@dataclass(frozen=True)
class _FileRows:
    """The runs, or else the calls, that one file gives."""

    path: Path
    format: str
    rows: pa.Table

    def counts(self, *columns: str) -> Counter[tuple[object, ...]]:
        return Counter(zip(*(self.rows[name].to_pylist() for name in columns), strict=True))

    @cached_property
    def facts(self) -> Counter[tuple[object, ...]]:
        return self.counts("target", "task", "status", *_MEASURED)


def _counts_in(files: Sequence[_FileRows], *columns: str) -> Counter[tuple[object, ...]]:
    counts: Counter[tuple[object, ...]] = Counter()
    for file in files:
        counts.update(file.counts(*columns))
    return counts


def _has_same_figures(file: _FileRows, results: Sequence[_FileRows]) -> bool:
    """Return whether the results have all its token counts or costs. One value may be chance."""
    for column in ("total_tokens", "cost"):
        figures = file.counts(column)
        del figures[(None,)]
        if len(figures) > 1 and figures <= _counts_in(results, column):
            return True
    return False


def _has_same_ids(table: _FileRows, results: Sequence[_FileRows]) -> bool:
    known = {name for names in _counts_in(results, "run_id", "alias_hash") for name in names}
    return all(name in known or sha256(str(name)) in known for (name,) in table.counts("run_id"))


def _sums_up_its_folder(table: _FileRows, results: Sequence[_FileRows]) -> bool:
    """Return whether it has just the outcomes of the results around it, under a name of theirs."""
    near = [file for file in results if file.path.is_relative_to(table.path.parent)]
    names = " ".join(header_key(str(target)) for (target,) in _counts_in(near, "target"))
    return table.counts("task", "status") == _counts_in(near, "task", "status") and all(
        len(key := header_key(part)) > 2 and key in names
        for (target,) in table.counts("target")
        for part in str(target).split("::")
    )


def _repeats_tables(table: _FileRows, others: Sequence[_FileRows]) -> bool:
    """Return whether other tables have all its rows. Runs with ids are counted once anyway."""
    file = SourceFile(table.path, "", table.path.name)
    if not others or "run_id" in sniff(file, COLUMNS).found(COLUMNS):
        return False
    if all(table.rows[name].null_count == len(table.rows) for name in _MEASURED):
        # Bare outcomes may well come again, so only `runs.csv` beside `runs.jsonl` is a copy.
        others = [o for o in others if o.path.with_suffix("") == table.path.with_suffix("")]
    return all(sum(o.facts[row] for o in others) >= count for row, count in table.facts.items())


def _copies_among(runs: Sequence[_FileRows], calls: Sequence[_FileRows]) -> Iterator[Path]:
    """Yield the files to leave out. A harness's own file is kept, since it says the most."""
    results = [file for file in runs if file.format != "table"]
    tables = {file.path: file for file in runs if file.format == "table"}
    # A table that merges those in the folders below it goes first: the folders may name systems.
    for path in sorted(tables, key=lambda path: (-len(path.parts), path), reverse=True):
        table = tables.pop(path)
        tests = (_has_same_ids, _has_same_figures, _sums_up_its_folder) if results else ()
        is_summary = any(test(table, results) for test in tests)
        if is_summary or _repeats_tables(table, [*tables.values()]):
            yield path
        else:
            tables[path] = table
    for log in calls:
        if log.format == "mapped" and _has_same_figures(log, results):
            yield log.path


def _within_source(ref: str) -> str:
    return ref.split("/", 2)[2]


@dataclass(frozen=True)
class _Read:
    source: FoundSource
    reading: Reading

    @cached_property
    def root(self) -> Path:
        return source_root(self.source.path)

    def path(self, ref: str) -> Path:
        return self.root / _within_source(ref)

    @property
    def faults(self) -> list[Fault]:
        """Return the faults that would block a run, each with the file's own path."""
        blocking = (fault for fault in self.reading.faults if fault.check in BLOCKING)
        if self.source.reader.section == "changes":
            return list(blocking)
        return [replace(fault, file=str(self.path(fault.file))) for fault in blocking]

    @property
    def has_rows(self) -> bool:
        return any(map(len, self.reading.tables.values()))

    def files(self, kind: type[Row]) -> Iterator[_FileRows]:
        rows, start = self.reading.table(kind), 0
        for ref, alike in itertools.groupby(rows["file"].to_pylist()):  # sorted by file
            count = sum(1 for _ in alike)
            yield _FileRows(self.path(ref), self.source.reader.name, rows.slice(start, count))
            start += count


def _read(source: FoundSource, source_id: str, study: Path, found: Discovery) -> _Read:
    """Parse a source as `run` will, into the study's cache, so that no file is parsed twice."""
    reader = source.reader
    settings = reader.settings.model_validate(_entry_of(source, study))
    if reader.section == "changes":  # only `run` reads them, with the logs
        faults = clone_faults(source.path) if reader.name == "git" else []
        return _Read(source, Reading(source_id, settings, reader, faults=faults))
    files = list_files(source.path, source_id, found.study_paths)
    cache = study / CACHE / f"{source_id}.zip"
    return _Read(source, parse_source(source_id, settings, reader, files, cache))


def _without_unreadable(reads: Sequence[_Read], found: Discovery) -> list[_Read]:
    """Return the sources without the files that only looked like one.

    Part of a source is never set aside, since the rest would then pass for complete.
    """
    readable = {read.source.reader for read in reads if read.has_rows}
    kept = []
    for read in reads:
        source = read.source
        is_named = source.path in found.named
        stands_alone = readable and source.reader not in readable and not source.reader.by_folder
        is_named |= source.reader.section == "changes"  # without it, all work would be undecided
        if read.faults and (stands_alone or (readable and source.header)) and not is_named:
            found.set_aside.append((source, read.faults[0]))
        else:
            kept.append(read)
            found.faults += [(source, fault) for fault in read.faults]
    return kept


def _without_copies(reads: Sequence[_Read], study: Path, found: Discovery) -> list[_Read]:
    runs = [file for read in reads for file in read.files(Run)]
    logs = (read for read in reads if read.source.reader.section == "calls")
    found.copies += _copies_among(runs, [file for read in logs for file in read.files(Span)])
    kept = []
    for read in reads:
        refs = [ref for ref in read.reading.hashes if read.path(ref) in found.copies]
        if not refs:
            kept.append(read)
        elif len(refs) < len(read.reading.hashes):
            read.source.options["skip"] = [_within_source(ref) for ref in refs]
            kept.append(_read(read.source, read.reading.id, study, found))
    return kept


def _place(read: _Read, ref: str, model: str | None) -> Place:
    path, source = read.path(ref), read.source
    if source.reader.name == "harbor":
        return path.parent.parent.parts  # a trial's folder has a random name
    # A table that names neither a target nor a model may do so in its own name.
    unnamed = "target_name" in source.options and not model
    return (*path.parent.parts, path.stem) if unnamed else path.parent.parts


def _fewest_folders(names: Mapping[Path, str | None]) -> dict[str, str]:
    """Return each name under the highest folder that has no other, so that later runs get it."""
    below: dict[Path, set[str | None]] = defaultdict(set)
    for path, name in names.items():
        for place in (path, *path.parents):
            below[place].add(name)
    return {
        next(p for p in (*reversed(path.parents), path) if len(below[p]) == 1).as_posix(): name
        for path, name in names.items()
        if name
    }


def _name_the_rest(names: dict[Place, set[str]], targets: Sequence[set[Place]]) -> None:
    """Name all of a target's places if one has a name, or `run` would refuse them as strays."""
    while unnamed := [
        place
        for places in targets
        if any(names.get(place) for place in places)
        for place in places
        if not names.get(place)
    ]:
        names.update({place: {UNNAMED} for place in unnamed})


def _split_targets(reads: Sequence[_Read], found: Discovery) -> None:
    """Give `variants` to each source whose folders are several systems under one name."""
    if sum(len(read.reading.hashes) for read in reads if "runs" in read.reading.tables) < 2:
        return
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    files: dict[tuple[int, str], Place] = {}
    for index, read in enumerate(reads):
        if read.source.reader.name in _DECLARED or read.source.options.get("target") == "folder":
            continue
        runs = read.reading.table(Run).select(["file", "target", "run_id", "task", "model"])
        for run in runs.to_pylist():
            if (key := (index, run["file"])) not in files:
                files[key] = _place(read, run["file"], run["model"])
            attempts[run["target"]].append(Attempt(run["run_id"], run["task"], files[key]))
    names: dict[Place, set[str]] = defaultdict(set)
    for target in sorted(attempts):
        if variants := variants_of(attempts[target]):
            found.split[target] = sorted(set(variants.values()))
            for place, name in variants.items():
                names[place].add(plain_name(name.replace(" ", "-")))
        elif pooled := pooled_folders(attempts[target]):
            found.pooled[target] = pooled
    _name_the_rest(names, [{attempt.place for attempt in runs} for runs in attempts.values()])
    by_source: dict[int, dict[Path, str | None]] = defaultdict(dict)
    for (index, ref), place in files.items():
        by_source[index][Path(_within_source(ref))] = "+".join(sorted(names[place])) or None
    for index, named in by_source.items():
        if folders := _fewest_folders(named):
            reads[index].source.options["variants"] = folders


def _ids(sources: Sequence[FoundSource]) -> list[str]:
    return source_ids([(source.reader.section, source.reader.name, None) for source in sources])


def survey(found: Discovery, study: Path) -> None:
    """Add to `found` what its files hold: faults, copies, pooled systems and figures."""
    ids = _ids(found.sources)
    reads = [_read(*pair, study, found) for pair in zip(found.sources, ids, strict=True)]
    reads = _without_copies(_without_unreadable(reads, found), study, found)
    found.sources = [read.source for read in reads]
    for read, default in zip(reads, _ids(found.sources), strict=True):
        if read.reading.id != default:  # an earlier source was left out, and the cache goes by id
            read.source.options["id"] = read.reading.id
    for unused in set(ids) - {read.reading.id for read in reads}:
        (study / CACHE / f"{unused}.zip").unlink(missing_ok=True)
    _split_targets(reads, found)
    runs = pa.concat_tables([to_table(Run), *(read.reading.table(Run) for read in reads)])
    if len(runs):
        found.objectives = [name for name, row in _FIGURES.items() if pc.count(runs[row]).as_py()]
    elif any(source.reader.section == "agent_logs" for source in found.sources):
        found.objectives = SuiteSettings().of_agent_logs().objectives
