"""The runs or calls that `price` is given, read as a study of that one source would be."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pydantic import ValidationError

from ruhroh_assets.cli.price import FoundUsage, logged_usage, settings_error, with_settings
from ruhroh_assets.cli.show import on_this_machine
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import BLOCKING, LISTED_FAULTS, Fault, InputError
from ruhroh_assets.readers.base import Unit
from ruhroh_assets.sources.discovery import Discovery, discover
from ruhroh_assets.sources.intake import intakes
from ruhroh_assets.sources.listing import list_files
from ruhroh_assets.sources.passed_over import passed_over
from ruhroh_assets.sources.runs import call_files, run_files
from ruhroh_assets.sources.study_sources import EVERYTHING, Sources
from ruhroh_assets.study.settings import Study, StudySettings
from ruhroh_assets.technical.outcomes import spans_of


def discovered_usage(path: Path, given: Sequence[str]) -> FoundUsage:
    """Return the usage in whatever sources lie at `path`. `given` holds each `--set`."""
    discovery = discover([path], by_folder=False)
    if refused := discovery.past_limits():  # a total without them would pass for the folder's
        raise InputError(*refused)
    sections = {source.reader.section for source in discovery.sources}
    if "agent_logs" in sections:
        if sections & {"runs", "calls"}:
            problem = "holds both agent logs and other runs or calls, which may be the same usage"
            raise InputError(Fault(str(path), None, problem, "Price one of them."))
        found = logged_usage(list_files(path.resolve(), "new"), given)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sources = Sources(Study(Path(scratch), _settings(path, discovery, given)))
            runs, spans, faults = _usage(sources)
        counts = {intake.reading.id: intake.wire() for intake in intakes(sources)}
        found = FoundUsage(runs, spans, faults, counts)
    if not len(found.runs):
        found.faults.extend(_unread_logs(path, discovery, {f.file for f in found.faults}))
    return found


def _unread_logs(path: Path, discovery: Discovery, reported: Collection[str]) -> list[Fault]:
    """Return a fault for each file beside the priced ones that may hold calls, but isn't read."""
    files, skipped = list_files(path.resolve(), "new"), set(discovery.skipped)
    units = [Unit(file) for file in files if file.path not in skipped]
    readers = {source.reader.name: source.reader for source in discovery.sources}.values()
    unread = {file.path for reader in readers for file in passed_over(reader, files, units)}
    unread |= {log for log in skipped if log.suffix in (".jsonl", ".ndjson") and log.stat().st_size}
    problem = "is in no known format, so any calls in it are missing"
    remedy = "Unpack it, or save it like the other files. Or move it away."
    unread -= {Path(name).resolve() for name in reported}
    return [Fault(str(log), None, problem, remedy, "coverage") for log in sorted(unread)]


def _settings(path: Path, discovery: Discovery, given: Sequence[str]) -> StudySettings:
    sections: dict[str, list[Json]] = {"runs": [], "calls": []}
    found = [source for source in discovery.sources if not source.header] or discovery.sources
    for source in found:
        entry = {"path": source.path, "format": source.reader.name} | source.options
        if source.reader.section in sections:
            written = {key: str(v) if isinstance(v, Path) else v for key, v in entry.items()}
            sections[source.reader.section].append(with_settings(written, given))
    if not any(sections.values()):
        problem = f"holds no calls or runs to price, only {found[0].reader.title}"
        remedy = "Give a log of calls, a trace or a harness's results. For its totals, use `init`."
        raise InputError(Fault(str(path), None, problem, remedy))
    if all(sections.values()):
        problem = "holds both runs and logs of calls, which may be the same usage"
        remedy = "Price one of them, or attach the calls to the runs in a study."
        raise InputError(Fault(str(path), None, problem, remedy))
    try:
        return StudySettings.model_validate({"version": "1"} | sections)
    except ValidationError as error:
        raise settings_error(error) from None


def _usage(sources: Sources) -> tuple[pa.Table, pa.Table, list[Fault]]:
    """Return the runs, the spans, and the faults that make them incomplete."""
    given = run_files.load(sources, EVERYTHING)
    calls = call_files.load(sources, EVERYTHING)
    faults = [
        replace(
            fault,
            file=on_this_machine(sources, fault.file),
            remedy=fault.remedy.replace("on this source", "with --set KEY=VALUE"),
        )
        for fault in (*given.faults, *calls.faults)
    ]
    if refused := [fault for fault in faults if fault.check in BLOCKING]:
        raise InputError(*refused[:LISTED_FAULTS])
    return given.runs, spans_of(given, calls, given.runs), faults
