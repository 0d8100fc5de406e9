"""Which files are Inspect logs, and which of them belong to one evaluation."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.eval_logs import opening, parsed, reordered
from ruhroh_assets.readers.inspect.archive import Archive
from ruhroh_assets.readers.inspect.evaluation import Evaluation
from ruhroh_assets.readers.inspect.log import Header, read_log

# Anchored, since the listing in a bundle of logs holds whole headers one level down.
_OPENING = re.compile(r'\s*\{\s*(?:"(?:version|status)"\s*:[^,{]+,\s*)*"eval"\s*:\s*\{')
_KEYS = ("version", "status", "eval", "plan", "results", "stats", "error", "samples", "reductions")
_IDS = [re.compile(rf'"{key}"\s*:\s*"([^"]+)"') for key in ("task_id", "run_id")]
# By its name, a log that was cut short before its header is still found, and reported.
_LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d[+-]\d\d-\d\d_.+_[A-Za-z0-9]{22}\.json")
_VITALS_TASK_ID = re.compile(r"[0-9a-f]+")


class InspectSettings(SourceSettings):
    scenario: Text | None = None
    scorer: Text | None = None  # the first by default
    score_key: Text | None = None  # where the scorer gives several values


class InspectReader(Reader[InspectSettings]):
    name = "inspect"
    title = "Inspect logs"
    section = "runs"
    by_folder = True
    settings = InspectSettings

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
        groups: dict[tuple[str, ...], list[SourceFile]] = defaultdict(list)
        logs = [file for file in files if self.recognise(file) is not None]
        # Without any log, reading a file says what is wrong with it.
        for file in logs or files[:1]:
            groups[_evaluation_of(file) or (file.ref,)].append(file)
        for *others, main in groups.values():
            yield Unit(main, others)

    def read(self, unit: Unit, settings: InspectSettings) -> Iterator[Item]:
        logs = [read_log(file) for file in (*unit.others, unit.main)]
        evaluation = Evaluation(unit.main, logs, settings.scenario or unit.main.source_id)
        return evaluation.items(settings.scorer, settings.score_key)


def _evaluation_of(file: SourceFile) -> tuple[str, ...] | None:
    """Retries keep the task's id. vitals gives the same one to every evaluation of a task."""
    try:
        if file.suffix == ".eval" and file.start(1):
            with file.path.open("rb") as stream:
                spec = parsed(Header, Archive(file, stream).header(), file).eval
        elif all(found := [key.search(opening(file)) for key in _IDS]):
            return _key(*(match[1] for match in found if match))
        else:
            spec = parsed(Header, file.json(), file).eval
    except (InputError, OSError):
        return None  # reading the file reports it
    finally:
        file.release()
    return _key(spec.task_id, spec.run_id)


def _key(task_id: str, run_id: str) -> tuple[str, ...]:
    return (task_id, run_id) if _VITALS_TASK_ID.fullmatch(task_id) else (task_id,)
