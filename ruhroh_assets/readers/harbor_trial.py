"""A Harbor trial's `result.json`, and the system that it ran. Prompts and messages are ignored."""

import functools
import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from ruhroh_assets.core.canonical import json_sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Label,
    Name,
    Part,
    TokenCount,
    fingerprint,
    known_text,
)
from ruhroh_assets.readers.systems import (
    endpoint_setting,
    endpoints_in,
    harness_controls,
    identity_text,
    nested_settings,
    provider_and_model,
    region_at,
    system_settings,
)
from ruhroh_assets.technical.usage_shapes import price_tier, region_of

# Secrets live in the environment under any name, so only variables like these are looked at.
_STEERING = re.compile(
    r"(?:^|_)(?:MODEL|EFFORT|THINKING|REASONING|TEMPERATURE|VERBOSITY|TOKENS|TURNS|TIER)(?:_|$)",
    re.IGNORECASE,
)
_API_VARIABLE = re.compile(r"(?:^|_)(?:API_BASE|BASE_URL|OPENAI_ENDPOINT)$", re.IGNORECASE)
# What Harbor's own agents call these settings.
_HARBOR_OPTIONS = {
    *("reasoning_effort", "max_thinking_tokens", "temperature", "max_turns"),
    *("disable_web_search", "prompt_template_path", "version"),
}


class Counts(Part, extra="allow"):  # to name usage that we don't know
    n_input_tokens: TokenCount | None = None  # includes cache reads and writes
    n_cache_tokens: TokenCount | None = None  # reads
    n_output_tokens: TokenCount | None = None
    cost_usd: Dollars | None = None


class _Metadata(Part, extra="allow"):  # an agent may note its usage here
    acp_target_usage: Json | None = None  # the agent's, where a simulated user talks to it


class AgentResult(Counts):
    model_usage: dict[Label, Counts] | None = None
    metadata: _Metadata | None = None
    rollout_details: Any = None  # the token ids behind the counts


class _Timing(Part):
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

    @property
    def known_version(self) -> str | None:
        return None if self.version in ("", "unknown") else self.version


class _AgentConfig(Part):
    name: Label | None = None
    import_path: str | None = None
    model_name: Label | None = None
    base_url: str | None = None
    override_timeout_sec: float | None = None
    max_timeout_sec: float | None = None
    resume_trajectory: bool = False
    load_trajectory: str | None = None
    extra_allowed_hosts: list[str] | None = None
    skills: list[Any] | None = None
    mcp_servers: list[Any] | None = None
    arguments: Annotated[Json | None, Field(alias="kwargs")] = None
    env: Json | None = None


class _Environment(Part):
    type: Label | None = None
    override_cpus: float | None = None
    override_memory_mb: float | None = None
    override_storage_mb: float | None = None
    override_gpus: float | None = None


class _Task(Part):
    git_commit_id: Label | None = None


class _SourceTrial(Part):
    trial_id: Name | None = None


class _Config(Part):
    agent: _AgentConfig = Field(default_factory=_AgentConfig)
    user_agent: _AgentConfig | None = None
    environment: _Environment | None = None
    task: _Task | None = None
    timeout_multiplier: float | None = None
    agent_timeout_multiplier: float | None = None
    extra_instructions: list[Any] | None = None
    extra_instruction_paths: list[Any] | None = None
    install_only: bool = False
    source_trial: _SourceTrial | None = None  # the trial whose work this one grades again


class _Verdict(Part):
    rewards: dict[str, float | None] | None = None


class _Exception(Part):
    exception_type: str


class TrialStep(Part):
    step_name: str | None = None
    agent_result: AgentResult | None = None
    agent_execution: _Timing | None = None
    verifier_result: _Verdict | None = None
    exception_info: _Exception | None = None


class Trial(TrialStep, _Timing):
    """A trial's `result.json`."""

    schema_version: int = 1
    id: Name
    trial_name: Name | None = None
    task_name: Name
    agent_info: _AgentInfo
    config: _Config = Field(default_factory=_Config)
    reward_valid: bool = True  # newer versions void the reward after some errors
    step_results: list[TrialStep] | None = None

    @property
    def steps(self) -> list[TrialStep]:
        """Return the parts with usage and time: a task's several steps, or else the trial."""
        return [self] if self.agent_result or not self.step_results else self.step_results

    @property
    def graded_id(self) -> str:
        """Return the id of the trial whose work was graded: its own, unless it is a regrade."""
        source = self.config.source_trial
        return (source and source.trial_id) or self.id

    @property
    def rewards(self) -> dict[str, float | None]:
        valid = self.verifier_result if self.reward_valid else None
        return (valid and valid.rewards) or {}

    @property
    def exception_type(self) -> str | None:
        raised = (part.exception_info for part in (self, *(self.step_results or ())))
        return next((error.exception_type for error in raised if error), None)

    @property
    def failed_in_setup(self) -> bool:
        return bool(self.exception_type) and not any(step.agent_execution for step in self.steps)

    @property
    def model_name(self) -> str | None:
        info = self.agent_info.model_info
        reported = info and info.name and "/".join(filter(None, [info.provider, info.name]))
        return self.config.agent.model_name or reported or None


def _endpoints(agent: _AgentConfig) -> list[str]:
    env = {name: text for name, text in (agent.env or {}).items() if _API_VARIABLE.search(name)}
    return endpoints_in({"base_url": agent.base_url} | (agent.arguments or {}) | env)


def _requested(agent: _AgentConfig, *names: str) -> list[str]:
    """Return what the agent was told under these names, directly or in its model's options."""
    values = (value for name, value in nested_settings(agent.arguments) if name in names)
    return [value for value in values if isinstance(value, str) and value[:1].isalpha()]


def _settings(config: _Config, kwargs: Json) -> dict[str, str]:
    agent = config.agent
    given = {
        "import_path": agent.import_path,
        "skills": agent.skills,
        "mcp_servers": agent.mcp_servers,
        "resume_trajectory": agent.resume_trajectory,
        "load_trajectory": bool(agent.load_trajectory),  # each task may have its own
        "extra_instructions": config.extra_instructions,
        "extra_instruction_paths": config.extra_instruction_paths,
        "env": {name: text for name, text in (agent.env or {}).items() if _STEERING.search(name)},
    }
    # `version` only asks for what `agent_info` then states.
    chosen = {name: value for name, value in kwargs.items() if name != "version"}
    chosen |= {name: value for name, value in given.items() if value}
    return system_settings(chosen) | endpoint_setting(_endpoints(agent))


def _environment(config: _Config) -> dict[str, object]:
    user, hosts = config.user_agent, config.agent.extra_allowed_hosts
    around = {
        "user": user and fingerprint(user.name, user.import_path, user.model_name),
        "hosts": fingerprint(sorted(hosts)) if hosts else None,
    }
    return (vars(config.environment) if config.environment else {}) | compact(around)


@dataclass(frozen=True)
class System:
    """What a trial ran, under which conditions, and at which rates it asked to be served."""

    identity: str | None
    controls: str | None
    endpoint: str | None
    provider: str | None
    model: str | None
    tier: str | None
    region: str | None


@dataclass(frozen=True)
class _Setup:
    """A trial as a key of a cache: equal to the others with its agent and configuration."""

    key: str
    trial: Trial = field(compare=False)


def system_of(trial: Trial, *, named_by_user: bool) -> System:
    """Return the trial's system. If the user names it, a custom agent's arguments are controls."""
    key = trial.agent_info.model_dump_json() + trial.config.model_dump_json()
    return _system(_Setup(key, trial), named_by_user)


@functools.lru_cache(16)  # most trials of a job share one, and working it out is slow
def _system(setup: _Setup, named_by_user: bool) -> System:
    trial = setup.trial
    config, agent, name = trial.config, trial.config.agent, trial.model_name
    harness, version = trial.agent_info.name, trial.agent_info.known_version
    kwargs, custom = agent.arguments or {}, {}
    if named_by_user and agent.import_path:
        custom = system_settings({k: v for k, v in kwargs.items() if k not in _HARBOR_OPTIONS})
        kwargs = {key: value for key, value in kwargs.items() if key in _HARBOR_OPTIONS}
    agent_info = compact({"name": harness, "version": version})
    multiplier = config.agent_timeout_multiplier or config.timeout_multiplier
    budget = multiplier, agent.override_timeout_sec, agent.max_timeout_sec
    environment = _environment(config)
    controls = harness_controls(harness, version, name) | {
        "scenarioVersions": config.task.git_commit_id if config.task else None,
        "providerPaths": name.partition("/")[0] if name and "/" in name else None,
        "effectiveBudgetHashes": json_sha256(budget) if any(budget) else None,
        "effectiveCapabilitiesHashes": json_sha256(custom) if custom else None,
        "environmentFingerprints": f"sha256:{json_sha256(environment)}" if environment else None,
    }
    endpoint = next(iter(_endpoints(agent)), None)
    provider, model = provider_and_model(name, endpoint) if name else (None, None)
    return System(
        identity_text(name, _settings(config, kwargs), agent_info),
        known_text(controls),
        endpoint,
        provider,
        model,
        price_tier(*_requested(agent, "service_tier", "speed")),
        region_of(next(iter(_requested(agent, "inference_geo")), region_at(endpoint))),
    )
