"""Ruhroh's scale experiments and their observations, in one file or in several."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from ruhroh_assets.analysis.scale.experiments import ScaleExperiment, ScaleObservation
from ruhroh_assets.analysis.scale.scale_analysis import ExperimentRow, SessionRow
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Timestamp, problems
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.time import Bound, parse_instant
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.calls.records import log_files, records

_VERSION = re.compile(rb'"version"\s*:\s*"ruhroh_scale_(experiment|observation)_v')
_REMEDY = "Correct it to fit ruhroh_scale_experiment_v1 or ruhroh_scale_observation_v1."
_KNOWN: dict[str, Any] = dict.fromkeys(ScaleObservation.model_fields, True) | {
    "change_results": {"__all__": {"request_id", "status"}}
}


class ScaleSettings(SourceSettings):
    date: Bound | None = None  # an observation has no time of its own to place it in a window


class _Collection(OpenContract):
    """Such as the input of `scale-analyze`."""

    experiment: Opt[ScaleExperiment] = None
    observations: list[ScaleObservation] = []
    created_at: Opt[Timestamp] = None


def _experiment(file: SourceFile, place: str, given: ScaleExperiment) -> ExperimentRow:
    return ExperimentRow(file=file.ref, place=place, document=json.dumps(given.wire()))


def _session(
    file: SourceFile, place: str, given: ScaleObservation, date: datetime | None
) -> SessionRow:
    # No session uses nothing: a harness writes 0 when it wasn't told.
    unrecorded = set() if given.total_tokens else {"total_tokens"}
    document = given.model_dump_json(
        by_alias=True, include=_KNOWN, exclude=unrecorded, exclude_unset=True
    )
    return SessionRow(file=file.ref, place=place, document=document, started_at=date)


def _rows(file: SourceFile, place: str, value: Json, date: datetime | None) -> Iterator[Item]:
    if value.keys() & {"experiment", "observations"}:
        whole = _Collection.model_validate(value)
        date = date or (parse_instant(whole.created_at) if whole.created_at else None)
        if whole.experiment:
            yield _experiment(file, place, whole.experiment)
        for index, item in enumerate(whole.observations):
            yield _session(file, f"observations[{index}]", item, date)
    elif "levels" in value:
        yield _experiment(file, place, ScaleExperiment.model_validate(value))
    else:
        yield _session(file, place, ScaleObservation.model_validate(value), date)


class ScaleReader(Reader[ScaleSettings]):
    name = "ruhroh-scale"
    title = "scale experiments"
    section = "scale"
    settings = ScaleSettings
    by_folder = True

    def recognise(self, file: SourceFile) -> Json | None:
        is_json = re.search(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$", file.name)
        return {} if is_json and _VERSION.search(file.log_text()) else None

    def units(self, files: Sequence[SourceFile], settings: ScaleSettings) -> Iterable[Unit]:
        """Return the one file that the study names, or a folder's that name either contract."""
        return [Unit(f) for f in log_files(files) if len(files) == 1 or self.recognise(f) == {}]

    def read(self, unit: Unit, settings: ScaleSettings) -> Iterator[Item]:
        for record in records(unit.main):
            if isinstance(record, Fault):  # a lost session would change the fit unseen
                yield replace(record, check="readable", remedy="Export the file again.")
                continue
            try:
                value = json.loads(json.dumps(record.value, default=float))
                yield from _rows(unit.main, record.place, value, settings.date)
            except ValidationError as error:
                yield from (Fault(unit.main.ref, record.place, p, _REMEDY) for p in problems(error))
