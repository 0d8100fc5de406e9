"""The fields of a loop result that are read. The rest, with its free text, is never copied."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ruhroh_assets.core.contract import Contract, Count, Json, NonNegative, Text, Timestamp

# Tables hold 64-bit integers, and Ruhroh's own numbers are doubles.
LARGEST_COUNT = 2**53
Tally = Annotated[Count, Field(le=LARGEST_COUNT)]


class _Part(BaseModel):
    model_config = Contract.model_config | ConfigDict(extra="ignore")


class Model(_Part):
    provider: Text | None = None
    model: Text | None = None
    canonical_id: Text | None = None
    version: Text | None = None
    prompt_version: Text | None = None


class Judge(_Part):
    kind: Text | None = None
    model: Text | None = None
    version: Text | None = None


class Evidenced(_Part):
    evidence_refs: list[Any] = []


class Vote(Evidenced):
    status: Any = None


class Agreement(_Part):
    unanimous: bool | None = None


class Command(_Part):
    exit_code: float | None = None


class Evaluation(Evidenced):
    status: Any = None
    confidence: Any = None
    unmet_criteria: list[Any] = []
    commands_run: list[Command] = []
    final_summary: str = ""
    criteria_results: list[Evidenced] = []
    judge: Judge | None = None
    judge_votes: list[Vote] = []
    judge_agreement: Agreement | None = None


class InputSummary(_Part):
    scenario_context_count: Count | None = None
    goal_rubric_count: Count | None = None
    evidence_guidance_count: Count | None = None
    calibration_case_count: Count | None = None
    private_asset_count: Count | None = None
    private_asset_path_hashes: list[Text] = []


class Evaluator(_Part):
    model: Model = Field(default_factory=Model)
    judge: Judge = Field(default_factory=Judge)
    input_summary: InputSummary = Field(default_factory=InputSummary)


class Fingerprint(_Part):
    method: Text | None = None
    sha256: Text | None = None


class Environment(_Part):
    fingerprint: Fingerprint = Field(default_factory=Fingerprint)


class Sample(_Part):
    id: Text | None = None
    seed: Text | None = None
    index: Tally | None = None
    count: Tally | None = None
    weight: float | None = None
    plan_weight: Any = None


class Scenario(_Part):
    scenario_version: Text | None = None


class Timing(_Part):
    started_at: Timestamp | None = None
    ended_at: Timestamp | None = None


class LegacyUsage(_Part):
    cost_usd: NonNegative | None = None
    input_tokens: Tally | None = None
    output_tokens: Tally | None = None
    total_tokens: Tally | None = None


class Agent(_Part):
    adapter_id: Text | None = None
    adapter_version: Text | None = None
    model: Model = Field(default_factory=Model)


class Manifest(_Part):
    run_id: Text | None = None
    scenario: Scenario = Field(default_factory=Scenario)
    timing: Timing = Field(default_factory=Timing)
    sample: Sample = Field(default_factory=Sample)
    run_agent: Agent = Field(default_factory=Agent)
    evaluator: Evaluator = Field(default_factory=Evaluator)
    environment: Environment = Field(default_factory=Environment)
    usage: LegacyUsage = Field(default_factory=LegacyUsage)
    benchmark_target: Any = None  # a malformed one stays inspectable, as no target
    effective_budget_sha256: Text | None = None
    effective_capabilities_sha256: Text | None = None


class LoopResult(_Part):
    version: Literal["ruhroh_loop_result_v1"]
    run_id: Text | None = None
    adapter: Text
    run_agent_adapter_id: Text | None = None
    scenario_id: Text
    score: float
    failure_kind: str | None = Field(None, alias="failure_kind")
    failure_bucket: str | None = None
    iterations_used: Tally | None = None
    implementation_iterations_used: Tally | None = None
    duration_ms: NonNegative | None = Field(None, alias="duration_ms")
    run_manifest: Manifest = Field(default_factory=Manifest)
    eval_result: Evaluation = Field(default_factory=Evaluation)
    artifact_paths: Json = {}


def dig(value: object, path: str) -> Any:
    """What lies at a dotted path, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, path: str) -> str | None:
    found = dig(value, path)
    return found if isinstance(found, str) and found.strip() else None
