"""Any folder that holds a loop result is one run. Folder names mean nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.readers.base import Item, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.ruhroh.controls import controls_of
from ruhroh_assets.readers.ruhroh.folder import RunFolder
from ruhroh_assets.readers.ruhroh.remarks import RESULT, audit_of, bucket_of, status_of
from ruhroh_assets.readers.ruhroh.result import LoopResult, Sample, text_at
from ruhroh_assets.readers.ruhroh.usage import instant, run_figures, span_rows
from ruhroh_assets.technical.budgets import BudgetOutcome
from ruhroh_assets.technical.envelope import Envelope
from ruhroh_assets.technical.runs import Run

# The evaluator's verdicts on the work. Any other bucket says that something broke.
_VERDICT_BUCKETS = ("none", "goal_mismatch", "review_required")


class RuhrohSettings(SourceSettings):
    plan: Text | None = None
    rerun_ledger: Text | None = None


def _weight(sample: Sample, *, planned: bool) -> float | None:
    if sample.weight is not None:
        return sample.weight if sample.weight > 0 else None
    return None if planned or sample.id or sample.plan_weight is not None else 1.0


def _json_text(value: object) -> str:
    try:
        return canonical_json(value).decode()
    except ValueError:
        # The library's own message would quote the value.
        raise ValueError("runManifest has a number or text that JSON can't carry exactly") from None


def _run(folder: RunFolder, result: LoopResult, envelope: Envelope | None, planned: bool) -> Run:
    manifest, bucket = result.run_manifest, bucket_of(result)
    agent, sample = manifest.run_agent, manifest.sample
    connector = agent.adapter_id or result.run_agent_adapter_id or result.adapter
    target = text_at(manifest.benchmark_target, "targetId")
    iterations = result.implementation_iterations_used
    return Run(
        file=folder.result.ref,
        run_id=result.run_id or manifest.run_id or f"result-{folder.result.sha256[:16]}",
        target=target or connector,
        target_declared=target is not None,
        connector=connector,
        provider=agent.model.provider,
        model=agent.model.model,
        fingerprint=text_at(manifest.benchmark_target, "actualModel.version"),
        scenario=result.scenario_id,
        task=result.scenario_id,
        sample_id=sample.id,
        sample_seed=sample.seed,
        weight=_weight(sample, planned=planned),
        started_at=folder.started_at,
        ended_at=instant(manifest.timing.ended_at),
        status=status_of(result),
        score=result.score,
        error_type=None if bucket in _VERDICT_BUCKETS else bucket or None,
        iterations=result.iterations_used if iterations is None else iterations,
        duration_ms=result.duration_ms,
        identity=_json_text(manifest.benchmark_target) if target else None,
        controls=_json_text(controls_of(manifest)),
        audit=_json_text(audit_of(result, folder.warnings)),
        **run_figures(envelope, manifest.usage),
    )


class RuhrohReader(Reader[RuhrohSettings]):
    name = "ruhroh"
    title = "Ruhroh results"
    section = "runs"
    by_folder = True
    settings = RuhrohSettings

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if file.name == RESULT else None

    def units(self, files: Sequence[SourceFile], settings: RuhrohSettings) -> Iterator[Unit]:
        beside: dict[str, list[SourceFile]] = defaultdict(list)
        for file in files:
            if file.name != RESULT:
                beside[file.folder].append(file)
        return (Unit(file, beside[file.folder]) for file in files if file.name == RESULT)

    def read(self, unit: Unit, settings: RuhrohSettings) -> Iterable[Item]:
        """A run with a fault gives only its faults, so nothing of it is stored."""
        folder = RunFolder(unit)
        result = folder.validated(LoopResult, folder.document)
        envelope = folder.embedded(Envelope, "economics")
        budget = folder.embedded(BudgetOutcome, "resourceBudgetOutcome")
        spans = folder.spans(envelope)
        if result:
            folder.check_target(result.run_manifest.benchmark_target)
        if result and not folder.faults:
            try:
                run = _run(folder, result, envelope, settings.plan is not None)
                run.budget_status = budget.status if budget else None
                return [run, *span_rows(run, spans, envelope)]
            except ValueError as error:
                folder.refuse(None, str(error), "readable")
        return folder.faults
