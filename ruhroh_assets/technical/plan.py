"""Ruhroh's run plan and rerun ledger: what was meant to be run, and why some of it wasn't."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, field_validator

from ruhroh_assets.core.contract import Contract, Opt, Ordinal, Positive, Sha256, Text, require


class _Excerpt(Contract):
    """Only the fields that we check are read, so commands and environments have no way in."""

    model_config = ConfigDict(extra="ignore")


class Harness(_Excerpt):
    name: Text
    version: Opt[Text] = None


class Model(_Excerpt):
    model: Text
    provider: Opt[Text] = None
    canonical_id: Opt[Text] = None
    version: Opt[Text] = None
    protocol: Opt[Text] = None
    prompt_version: Opt[Text] = None


class ProviderPath(_Excerpt):
    provider: Opt[Text] = None
    protocol: Opt[Text] = None
    gateway: Opt[Text] = None
    base_url: Opt[Text] = None


class PlannedTarget(_Excerpt):
    target_id: Text
    requested_model: Model
    stream: Opt[Text] = None
    adapter_id: Opt[Text] = None
    harness: Opt[Harness] = None
    provider_path: Opt[Text | ProviderPath] = None


class PlannedSample(_Excerpt):
    sample_id: Text
    scenario_id: Text
    adapter: Text  # the target's id, despite its name
    sample_seed: Text
    run_index: Ordinal
    run_count: Ordinal
    weight: Opt[Positive] = None  # older plans have none
    benchmark_target: Opt[PlannedTarget] = None


class SuiteSource(_Excerpt):
    suite_sha256: Opt[Sha256] = None


class PlannedSuite(_Excerpt):
    id: Text
    suite_version: Text
    source: Opt[SuiteSource] = None


class RunPlan(_Excerpt):
    version: Literal["ruhroh_run_plan_v1"]
    suite: Opt[PlannedSuite] = None
    samples: list[PlannedSample]

    @field_validator("samples")
    @classmethod
    def _distinct(cls, samples: list[PlannedSample]) -> list[PlannedSample]:
        require(len({s.sample_id for s in samples}) == len(samples), "a sampleId is repeated")
        return samples


class LedgerEntry(_Excerpt):
    sample_id: Text
    decision: Literal["exclude", "rerun"]
    reason_kind: Literal["infrastructure", "invalid_artifact", "operator_error", "other"]
    reason: Text
    decided_by: Text
    decided_at: Text

    @property
    def excuses(self) -> bool:
        """Any other reason would let a target shed the runs that it failed."""
        return self.decision == "exclude" and self.reason_kind == "infrastructure"


class RerunLedger(_Excerpt):
    version: Literal["ruhroh_rerun_ledger_v1"]
    entries: list[LedgerEntry]


def _unlike(planned: Any, actual: Any, path: str) -> Iterator[str]:
    """The paths at which `actual` lacks or changes something that `planned` states."""
    if isinstance(planned, dict) and isinstance(actual, dict):
        for key, value in planned.items():
            yield from _unlike(value, actual.get(key), f"{path}.{key}")
    elif planned != actual:
        yield path


def target_departures(planned: PlannedTarget, identity: dict[str, Any]) -> list[str]:
    """The fields in which a result's `benchmarkTarget` is not the planned one."""
    requested, actual = planned.requested_model.wire(), identity.get("actualModel")
    return [
        *_unlike(planned.wire(), identity or None, "benchmarkTarget"),
        *_unlike(requested, actual, "actualModel"),
    ]
