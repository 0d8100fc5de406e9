"""Logs of human work: a spreadsheet, or Ruhroh's intervention ledger."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from ruhroh_assets.core.canonical import json_sha256
from ruhroh_assets.core.contract import Json, problems
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.human.contracts import InterventionLedger
from ruhroh_assets.human.events import LogScope, WorkEvent
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit

_CONTRACT = b'"ruhroh_intervention_ledger_v1"'


class LedgerSettings(SourceSettings):
    pass


def _ruhroh_ledger(file: SourceFile) -> Iterator[Item]:
    try:
        ledger = InterventionLedger.model_validate(file.json(exact=False))
    except ValidationError as error:
        remedy = "Correct it to fit ruhroh_intervention_ledger_v1."
        yield from (Fault(file.ref, None, problem, remedy) for problem in problems(error))
        return
    yield LogScope(
        file=file.ref,
        complete=ledger.coverage.complete,
        covers_from=ledger.coverage.period.start,
        covers_until=ledger.coverage.period.end,
        verification=ledger.verification,
        workload=ledger.workload_binding.workload_id,
    )
    for event in ledger.events:
        yield WorkEvent(
            file=file.ref,
            event_hash=json_sha256([event.workflow_instance_id, event.event_id]),
            run_id=event.run_id,
            **vars(event.work),
        )


class LedgerReader(Reader[LedgerSettings]):
    name = "ledger"
    title = "logs of human work"
    section = "human_work"
    settings = LedgerSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if file.suffix == ".json" and _CONTRACT in file.content else None

    def read(self, unit: Unit, settings: LedgerSettings) -> Iterable[Item]:
        return _ruhroh_ledger(unit.main)
