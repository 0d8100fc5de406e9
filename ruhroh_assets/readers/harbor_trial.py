"""The parts of Harbor's files that are read. Every other field is ignored, prompts included."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.readers.fields import Dollars, Instant, Label, Name, Part, Tokens


class Usage(Part):
    n_input_tokens: Tokens | None = None
    n_cache_tokens: Tokens | None = None
    n_output_tokens: Tokens | None = None
    cost_usd: Dollars | None = None

    @property
    def tokens(self) -> int | None:
        """None unless both sides are recorded. Adapters write 0 when they weren't told."""
        if self.n_input_tokens is None or self.n_output_tokens is None:
            return None
        return self.n_input_tokens + self.n_output_tokens or None

    @classmethod
    def total(cls, parts: list["Usage"]) -> "Usage":
        sums: dict[str, Any] = {}
        for name in cls.model_fields:
            if values := [v for part in parts if (v := getattr(part, name)) is not None]:
                sums[name] = exact_sum(values) if name == "cost_usd" else sum(values)
        return cls.model_construct(**sums)


class Timing(Part):
    started_at: Instant | None = None
    finished_at: Instant | None = None

    @property
    def milliseconds(self) -> float | None:
        if not self.started_at or not self.finished_at or self.finished_at < self.started_at:
            return None
        return (self.finished_at - self.started_at) / timedelta(milliseconds=1)


class _Model(Part):
    name: Label | None = None
    provider: Label | None = None


class _AgentInfo(Part):
    name: Name
    version: Label | None = None
    model_info: _Model | None = None


class _Endpoint(Part):
    api_base: Any = None
    base_url: Any = None


class _AgentConfig(Part):
    model_name: Label | None = None
    override_timeout_sec: float | None = None
    max_timeout_sec: float | None = None
    endpoint: Annotated[_Endpoint | None, Field(alias="kwargs")] = None


class _Environment(Part):
    type: Label | None = None
    override_cpus: float | None = None
    override_memory_mb: float | None = None
    override_storage_mb: float | None = None
    override_gpus: float | None = None


class _Task(Part):
    git_commit_id: Label | None = None


class _Config(Part):
    agent: _AgentConfig = Field(default_factory=_AgentConfig)
    environment: _Environment | None = None
    task: _Task | None = None
    timeout_multiplier: float | None = None
    agent_timeout_multiplier: float | None = None


class _Verdict(Part):
    rewards: dict[str, float | None] | None = None


class _Exception(Part):
    exception_type: str


class Step(Part):
    agent_result: Usage | None = None
    agent_execution: Timing | None = None
    exception_info: _Exception | None = None


class Trial(Step, Timing):
    """A trial's `result.json`."""

    id: Name
    trial_name: Name | None = None
    task_name: Name
    agent_info: _AgentInfo
    config: _Config = Field(default_factory=_Config)
    verifier_result: _Verdict | None = None
    reward_valid: bool = True  # newer versions void the reward after some errors
    step_results: list[Step] | None = None

    @property
    def steps(self) -> list[Step]:
        """A task of several steps records usage and time for each, and none for the trial."""
        return [self] if self.agent_result or not self.step_results else self.step_results

    @property
    def exception_type(self) -> str | None:
        raised = (part.exception_info for part in (self, *(self.step_results or ())))
        return next((error.exception_type for error in raised if error), None)

    @property
    def model_name(self) -> str | None:
        info = self.agent_info.model_info
        reported = info and info.name and "/".join(filter(None, [info.provider, info.name]))
        return self.config.agent.model_name or reported or None


class _FinalMetrics(Usage):
    n_input_tokens: Tokens | None = Field(None, alias="total_prompt_tokens")
    n_cache_tokens: Tokens | None = Field(None, alias="total_cached_tokens")
    n_output_tokens: Tokens | None = Field(None, alias="total_completion_tokens")
    cost_usd: Dollars | None = Field(None, alias="total_cost_usd")


class Trajectory(Part):
    """`agent/trajectory.json`, where it is in the Agent Trajectory Interchange Format."""

    final_metrics: _FinalMetrics | None = None
