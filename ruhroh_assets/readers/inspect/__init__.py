"""Inspect's logs: which files they are, and which of them belong to one evaluation."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field

from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.inspect.conditions import (
    GRADER_FAILED,
    changed_settings,
    judges_of,
    task_revision,
)
from ruhroh_assets.readers.inspect.evaluation import CANCELLED, Evaluation
from ruhroh_assets.readers.inspect.log import Archive, Header, Spec, read_log
from ruhroh_assets.readers.json_fields import opening, parsed, reordered

# Anchored, since the listing in a bundle of logs holds whole headers one level down.
_OPENING = re.compile(r'\s*\{\s*(?:"(?:version|status)"\s*:[^,{]+,\s*)*"eval"\s*:\s*\{')
_KEYS = ("version", "status", "eval", "plan", "results", "stats", "error", "samples", "reductions")
_IDS = [re.compile(rf'"{key}"\s*:\s*"([^"]+)"') for key in ("task_id", "run_id")]
# By its name, a log that was cut short before its header is still found, and reported.
_LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d[+-]\d\d-\d\d_.+_[A-Za-z0-9]{22}\.json")
_VITALS_TASK_ID = re.compile(r"[0-9a-f]+")


class InspectSettings(SourceSettings):
    scenario: Text | None = None
    scorer: Text | None = None  # the log's headline by default
    score_key: Text | None = None  # where the scorer gives several values
    threshold: Annotated[float, Field(allow_inf_nan=False)] | None = None  # the least accepted


class InspectReader(Reader[InspectSettings]):
    name = "inspect"
    title = "Inspect logs"
    section = "runs"
    by_folder = True
    settings = InspectSettings
    infrastructure_errors = (CANCELLED, GRADER_FAILED)

    def recognise(self, file: SourceFile) -> Json | None:
        if file.suffix == ".eval" or _LOG_NAME.fullmatch(file.name):
            return {}
        start = opening(file)
        if _OPENING.match(start) and any(key.search(start) for key in _IDS):
            return {}
        spec = reordered(file, _KEYS).get("eval")
        file.release()
        return {} if isinstance(spec, dict) and "task_id" in spec else None

    def units(self, files: Sequence[SourceFile], settings: InspectSettings) -> Iterator[Unit]:
        logs = [file for file in files if self.recognise(file) is not None]
        if len(logs) < 2:  # without any log, reading a file says what is wrong with it
            yield from map(Unit, logs or files[:1])
            return
        evaluations: dict[tuple[str, ...], list[SourceFile]] = defaultdict(list)
        headers: dict[tuple[str, ...], Header] = {}
        for file in logs:
            if header := _header_of(file):
                evaluations[key := _evaluation_key(header.eval)].append(file)
                headers.setdefault(key, header)
            else:
                yield Unit(file)
        # An evaluation is compared only with earlier ones, so a new log changes no older run.
        firsts: dict[tuple[str, ...], Header] = {}
        for key, header in sorted(headers.items(), key=lambda item: _order(item[1])):
            *others, main = evaluations[key]
            of_task = firsts.setdefault((header.eval.model, header.eval.task), header)
            of_revision = firsts.setdefault(task_revision(header), header)
            yield Unit(main, others, changed_settings(of_task, of_revision, header))

    def read(self, unit: Unit, settings: InspectSettings) -> Iterator[Item]:
        logs = [read_log(file) for file in (*unit.others, unit.main)]
        judges = judges_of(logs, settings.scorer, settings.score_key, settings.threshold)
        scenario = settings.scenario or unit.main.source_id
        return Evaluation(unit.main, logs, judges, scenario, unit.facts).items()


def _header_of(file: SourceFile) -> Header | None:
    try:
        if file.suffix == ".eval" and file.start(1):
            with file.path.open("rb") as stream:
                return parsed(Header, Archive(file, stream).header(), file)
        return parsed(Header, file.json(), file)
    except (InputError, OSError):
        return None  # reading the file reports it
    finally:
        file.release()


def _evaluation_key(spec: Spec) -> tuple[str, ...]:
    """Return what the logs of one evaluation share."""
    # Retries keep the task's id. vitals gives the same one to every evaluation of a task.
    if _VITALS_TASK_ID.fullmatch(spec.task_id):
        return (spec.task_id, spec.run_id)
    return (spec.task_id,)


def _order(header: Header) -> tuple[datetime, str]:
    return header.eval.created, header.eval.task_id
