"""Harbor jobs: `<job>/<task>__<7 characters>/result.json`, at any depth."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import ValidationError

from ruhroh_assets.core.canonical import canonical_json, json_sha256, sha256
from ruhroh_assets.core.contract import Json, Text, compact, problems
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.harbor_trial import Trajectory, Trial, Usage
from ruhroh_assets.readers.names import error_type, provider_and_model
from ruhroh_assets.technical.runs import Run

_RESULT = "result.json"
_TRAJECTORY = "agent/trajectory.json"
_OUTPUT = r"(?:agent|verifier|artifacts|steps)/"
# A file that Harbor writes when a trial starts, or one that the trial's agent or tests left.
_IN_TRIAL = re.compile(
    rf"((?:.*?/)??[^/]+__[A-Za-z0-9]{{7}})/(?:config\.json$|trial\.log$|({_OUTPUT}))"
)
_TRIAL_NAME = re.compile(r"__[A-Za-z0-9]{7}$")
_JOB_KEYS = {"n_total_trials", "stats", "eval"}
_SNIFFED_BYTES = 1 << 16


class HarborSettings(SourceSettings):
    target: Literal["agent_and_model", "folder"] = "agent_and_model"
    scenario: Text | None = None
    reward: Text | None = None  # which one is the score, where a verifier gives several


class HarborReader(Reader[HarborSettings]):
    name = "harbor"
    title = "Harbor jobs"
    section = "runs"
    by_folder = True
    settings = HarborSettings
    # The sandbox, the copying of tests, and the provider's servers. An agent can itself cause a
    # verifier's timeout, a missing reward or a sandbox out of memory, so those aren't here.
    infrastructure_errors = (
        *("EnvironmentStartTimeoutError", "SandboxBuildFailedError", "HealthcheckError"),
        *("DaytonaError", "ImageRegistryUnavailableError", "GKEPodNotFoundError"),
        *("AddTestsDirError", "DownloadVerifierDirError"),
        *("ApiInternalServerError", "ApiOverloadedError", "ApiRateLimitError"),
    )

    def recognise(self, file: SourceFile) -> Json | None:
        is_trial = file.name == _RESULT and b'"trial_name"' in file.start(_SNIFFED_BYTES)
        return {} if is_trial else None

    def units(self, files: Sequence[SourceFile], settings: HarborSettings) -> Iterator[Unit]:
        by_path = {file.relative: file for file in files}
        results, begun = [], dict[str, SourceFile]()
        for file in files:
            if inside := _IN_TRIAL.match(file.relative):
                begun.setdefault(inside[1], file)
            elif file.name == _RESULT:
                results.append(file)
        for file in results:
            trajectory = by_path.get(file.relative.removesuffix(_RESULT) + _TRAJECTORY)
            yield Unit(file, [trajectory] if trajectory else [])
        # Also holds the jobs, since a job's name can look like a trial's.
        finished = {name for file in results for name in file.folder.split("/")}
        counted: set[str] = set()
        for folder, file in begun.items():
            name = folder.rpartition("/")[2]
            if f"{folder}/{_RESULT}" not in by_path:
                copy = name in finished or name in counted
                counted.add(name)
                yield Unit(file, facts={"unfinished": True, "copy": copy})

    def read(self, unit: Unit, settings: HarborSettings) -> Iterator[Item]:
        if unit.facts:
            copy = unit.facts["copy"]
            reason = "an unfinished copy of another" if copy else "a trial with no result"
            yield LeftOut(reason, duplicate=copy)
            return
        file, document = unit.main, unit.main.json()
        keys = document.keys() if isinstance(document, dict) else set()
        if "trial_name" not in keys and (keys & _JOB_KEYS or not _TRIAL_NAME.search(file.folder)):
            return  # a job's summary, which repeats its trials
        try:
            trial = Trial.model_validate(document)
        except ValidationError as error:
            place, _, problem = problems(error)[0].rpartition(": ")
            remedy = "Restore the file as Harbor wrote it, or take the trial out."
            raise file.error(place or None, problem, remedy) from None
        yield _run(unit, trial, settings)


def _target(file: SourceFile, trial: Trial, settings: HarborSettings) -> str:
    if settings.target == "agent_and_model":
        return "::".join(filter(None, [trial.agent_info.name, trial.model_name]))
    first, below, _ = file.folder.partition("/")
    if not below:
        remedy = "Point `path` at the folder above, or remove `target: folder`."
        raise file.error(None, "has no folder above its trial to name the target", remedy)
    return first


def _score(file: SourceFile, trial: Trial, name: str | None) -> float | None:
    rewards = trial.verifier_result.rewards if trial.verifier_result else None
    if not rewards or not trial.reward_valid:
        return None
    name = name or (next(iter(rewards)) if len(rewards) == 1 else "reward")
    if name not in rewards:
        remedy = "Set `reward` on this source to the name of the one that is the score."
        raise file.error("verifier_result.rewards", f"has no {name!r}", remedy)
    if (score := rewards[name]) is not None and not 0 <= score <= 1:
        remedy = "Set `reward` on this source to one for which 1 is full marks."
        raise file.error("verifier_result.rewards", "is not between 0 and 1", remedy)
    return score


def _logged_usage(unit: Unit, warnings: list[str]) -> Usage:
    """The trajectory's totals. Some agents write another format under the same name."""
    try:
        for file in unit.others:
            log = file.json()
            if isinstance(log, dict) and str(log.get("schema_version")).startswith("ATIF"):
                return Trajectory.model_validate(log).final_metrics or Usage()
    except (InputError, ValidationError):
        warnings.append("the trajectory can't be read")
    return Usage()


def _consumption(unit: Unit, trial: Trial, warnings: list[str]) -> Json:
    parts = [step.agent_result or Usage() for step in trial.steps]
    own = Usage.total(parts) if parts[1:] else parts[0]
    logged = _logged_usage(unit, warnings)
    usage, whole = own, all(part.tokens for part in parts)
    if logged.tokens and not own.tokens:
        usage, whole = logged, True
    elif logged.tokens and own.tokens and logged.tokens != own.tokens:
        warnings.append("the trajectory's token counts differ from the trial's")
        whole &= logged.tokens < own.tokens
    facts: Json = {}
    if usage.n_input_tokens or usage.n_output_tokens:
        given, cached, total = usage.n_input_tokens, usage.n_cache_tokens, usage.tokens
        if given is not None and total and cached and cached > given:
            # Such an adapter leaves cache writes out too, so the mended sum is a lower bound.
            warnings.append("the input count leaves out cached tokens")
            given, total, whole = given + cached, total + cached, False
        facts |= {"input_tokens": given, "cached_input_tokens": cached, "total_tokens": total}
        facts["output_tokens"] = usage.n_output_tokens
        if total:
            facts["token_coverage"] = "complete" if whole else "partial"
    if cost := own.cost_usd or logged.cost_usd:  # 0 stands for a model without a price
        priced = not own.cost_usd or all(part.cost_usd for part in parts)
        facts |= {"cost": money_text(cost), "currency": "USD", "cost_basis": "estimated"}
        facts["cost_coverage"] = "complete" if priced else "partial"
    return facts


@functools.lru_cache(1024)
def _provenance(
    agent: str,
    version: str | None,
    model: str | None,
    commit: str | None,
    budget: tuple[float | None, ...],
    environment: tuple[tuple[str, Any], ...] | None,
) -> tuple[str, str]:
    """`identity` and `controls`, which most trials of a job share."""
    harness = compact({"name": agent, "version": version})
    identity = compact({"harness": harness, "requestedModel": model and {"model": model}})
    controls = {
        "scenarioVersions": commit,
        "adapterVersions": version,
        "harnesses": f"{agent}@{version}" if version else agent,
        "agentModels": model,
        "providerPaths": model.partition("/")[0] if model and "/" in model else None,
        "effectiveBudgetHashes": json_sha256(budget) if any(budget) else None,
        "environmentFingerprints": environment and f"sha256:{json_sha256(dict(environment))}",
    }
    return canonical_json(identity).decode(), canonical_json(compact(controls)).decode()


def _run(unit: Unit, trial: Trial, settings: HarborSettings) -> Run:
    file, config, agent, name = unit.main, trial.config, trial.agent_info, trial.model_name
    budget = (
        config.agent_timeout_multiplier or config.timeout_multiplier,
        config.agent.override_timeout_sec,
        config.agent.max_timeout_sec,
    )
    version = None if agent.version in ("", "unknown") else agent.version
    # Harbor learns the version by installing the agent, so a failed set-up contradicts nothing.
    never_ran = trial.exception_type and not any(step.agent_execution for step in trial.steps)
    identity, controls = _provenance(
        agent.name,
        version,
        name,
        config.task.git_commit_id if config.task else None,
        budget,
        tuple(vars(config.environment).items()) if config.environment else None,
    )
    own_endpoint = any(vars(config.agent.endpoint).values()) if config.agent.endpoint else False
    provider, model = provider_and_model(name, own_endpoint=own_endpoint) if name else (None, None)
    score, warnings = _score(file, trial, settings.reward), list[str]()
    consumption = _consumption(unit, trial, warnings)
    spans = [t.milliseconds if (t := step.agent_execution) else None for step in trial.steps]
    return Run(
        file=file.ref,
        run_id=trial.id,
        alias_hash=trial.trial_name and sha256(trial.trial_name),
        target=_target(file, trial, settings),
        connector=agent.name,
        scenario=settings.scenario or file.source_id,
        task=trial.task_name,
        started_at=trial.started_at,
        ended_at=trial.finished_at,
        status="unscored" if score is None else "passed" if score == 1 else "failed",
        score=score,
        error_type=error_type(error) if (error := trial.exception_type) else None,
        provider=provider,
        model=model,
        wall_time_ms=None if None in spans else sum(filter(None, spans), 0.0),
        duration_ms=trial.milliseconds,
        identity=None if never_ran and not version else identity,
        controls=controls,
        audit=canonical_json({"artifactWarnings": warnings}).decode() if warnings else None,
        **consumption,
    )
