"""Harbor jobs: `<job>/<task>__<7 characters>/result.json`, at any depth."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pydantic import ValidationError

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.harbor_trial import Trial, system_of
from ruhroh_assets.readers.harbor_usage import TRAJECTORY, set_consumption
from ruhroh_assets.readers.json_fields import error_type, known_text, parsed
from ruhroh_assets.technical.identity import RunAudit
from ruhroh_assets.technical.runs import Run, status_for
from ruhroh_assets.technical.usage_shapes import first_at

_RESULT = "result.json"
_SNIFFED_BYTES = 1 << 16
_JOB_LOG, _JOB_CONFIG = "job.log", "config.json"
_TRIAL_NAME = re.compile(r"__[A-Za-z0-9]{7}$")
_JOB_KEYS = {"n_total_trials", "stats", "eval"}
_OUTPUT = r"(?:agent|user-agent|verifier|artifacts|steps)/"
# A file that Harbor writes when a trial starts, or one that the trial's agent or tests left.
_IN_TRIAL = re.compile(
    rf"((?:.*?/)??[^/]+__[A-Za-z0-9]{{7}})/(?:config\.json$|trial\.log$|({_OUTPUT}))"
)
_RETRIED = re.compile(rb"Trial (\S+) failed with exception [^\n]*Retrying in")
_REGRADE = re.compile(rb'"source_trial"\s*:\s*\{')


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
    # An agent can itself cause a verifier's timeout, a missing reward, a bad request or a sandbox
    # out of memory, and a person can cancel a trial that goes badly, so those aren't here.
    infrastructure_errors = (
        # The sandbox, and what is copied to and from it
        *("EnvironmentStartTimeoutError", "SandboxBuildFailedError", "HealthcheckError"),
        *("ImageRegistryUnavailableError", "ImageMirrorError", "InfrastructureTimeout"),
        *("GKEPodNotFoundError", "GKEExecStreamClosedError", "SSHAccessError", "VercelScopeError"),
        *("DaytonaError", "DaytonaAuthenticationError", "DaytonaAuthorizationError"),
        *("DaytonaConflictError", "DaytonaNotFoundError", "DaytonaRateLimitError"),
        *("RuntimeRequestError", "ServiceOperationsUnsupportedError", "RequestThrottled"),
        *("AddTestsDirError", "DownloadVerifierDirError", "RegradeError"),
        # Setting the agent up
        *("AgentSetupTimeoutError", "MissingExtraError", "DspyImportError"),
        *("AgentAuthenticationError", "ModelNotFoundError", "ApiProviderResourceNotFoundError"),
        # The provider's servers and the way to them, as Harbor names it and as LiteLLM does
        *("ApiError", "UnknownApiError", "ApiInternalServerError", "ApiOverloadedError"),
        *("ApiRateLimitError", "ApiUsageLimitError", "ApiResponseStalledError"),
        *("ApiConnectionError", "ApiConnectionClosedError", "NetworkConnectionError"),
        *("APIError", "APIConnectionError", "InternalServerError", "ServiceUnavailableError"),
        *("RateLimitError", "Timeout", "AuthenticationError", "PermissionDeniedError"),
        "NotFoundError",
    )

    def recognise(self, file: SourceFile) -> Json | None:
        is_trial = file.name == _RESULT and b'"trial_name"' in file.start(_SNIFFED_BYTES)
        return {} if is_trial else None

    def units(self, files: Sequence[SourceFile], settings: HarborSettings) -> Iterator[Unit]:
        return _trial_units(files)

    def read(self, unit: Unit, settings: HarborSettings) -> Iterator[Item]:
        if "unfinished" in unit.facts:
            copy = unit.facts["copy"]
            reason = "an unfinished copy of another" if copy else "a trial with no result"
            yield LeftOut(reason, duplicate=copy)
            return
        file, document = unit.main, unit.main.json()
        keys = document.keys() if isinstance(document, dict) else set()
        if "trial_name" not in keys and (keys & _JOB_KEYS or not _TRIAL_NAME.search(file.folder)):
            # A job's summary, which otherwise repeats its trials.
            if retries := _retry_count(document):
                yield LeftOut("an attempt that Harbor retried and deleted", retries)
            return
        trial = _trial(file, document)
        if "regrade" in unit.facts:
            yield LeftOut("another grading of a trial", at=trial.started_at, duplicate=True)
        elif trial.config.install_only:
            yield LeftOut("a trial that only installed the agent", at=trial.started_at)
        else:
            yield _run(unit, trial, settings)


def _trial(file: SourceFile, document: object) -> Trial:
    remedy = "Restore the file as Harbor wrote it, or take the trial out."
    trial = parsed(Trial, document, file, remedy=remedy)
    if trial.schema_version != 1:
        remedy = "Upgrade ruhroh-assets, or take the trial out."
        raise file.error("schema_version", "is newer than 1, the one that can be read", remedy)
    return trial


def _target(file: SourceFile, trial: Trial, settings: HarborSettings) -> str:
    if settings.target == "agent_and_model":
        return "::".join(filter(None, [trial.agent_info.name, trial.model_name]))
    first, below, _ = file.folder.partition("/")
    if not below:
        remedy = "Point `path` at the folder above, or remove `target: folder`."
        raise file.error(None, "has no folder above its trial to name the target", remedy)
    return first


def _score(file: SourceFile, trial: Trial, name: str | None) -> float | None:
    if not (rewards := trial.rewards):
        return None
    name = name or (next(iter(rewards)) if len(rewards) == 1 else "reward")
    if name not in rewards:
        remedy = "Set `reward` on this source to the name of the one that is the score."
        raise file.error("verifier_result.rewards", f"has no {name!r}", remedy)
    if (score := rewards[name]) is not None and not 0 <= score <= 1:
        remedy = "Set `reward` on this source to one for which 1 is full marks."
        raise file.error("verifier_result.rewards", "is not between 0 and 1", remedy)
    # Harbor's mean skips a step that broke off before its tests, and the steps after it.
    cut_short = any(s.exception_info and not s.verifier_result for s in trial.step_results or ())
    return None if cut_short and score == 1 else score


def _run(unit: Unit, trial: Trial, settings: HarborSettings) -> Run:
    """Return a trial as a run, with the verdict of its last grading."""
    file = unit.main
    regrade = next((f for f in unit.others if f.relative == unit.facts.get("verdict")), None)
    graded = _trial(regrade, regrade.json()) if regrade else trial
    score = _score(regrade or file, graded, settings.reward)
    system = system_of(trial, named_by_user=settings.target == "folder")
    # Harbor learns the version by installing the agent, so a failed set-up contradicts nothing.
    unidentified = not trial.agent_info.known_version and trial.failed_in_setup
    spans = [t.milliseconds if (t := step.agent_execution) else None for step in trial.steps]
    run = Run(
        file=file.ref,
        run_id=trial.graded_id,
        alias_hash=trial.trial_name and sha256(trial.trial_name),
        target=_target(file, trial, settings),
        connector=trial.agent_info.name,
        scenario=settings.scenario or file.source_id,
        task=trial.task_name,
        started_at=trial.started_at,
        ended_at=trial.finished_at,
        status=status_for(score),
        score=score,
        error_type=error_type(error) if (error := graded.exception_type) else None,
        retry_attempts=unit.facts.get("retries"),
        wall_time_ms=None if None in spans else sum(filter(None, spans), 0.0),
        duration_ms=trial.milliseconds,
        identity=None if unidentified else system.identity,
        controls=system.controls,
        provider=system.provider,
        model=system.model,
    )
    if warnings := set_consumption(run, unit, trial, system):
        run.audit = known_text(RunAudit(artifactWarnings=warnings))
    return run


def _trial_units(files: Sequence[SourceFile]) -> Iterator[Unit]:
    """Yield a unit for each `result.json` of a trial or a job, and for each unfinished trial."""
    by_path = {file.relative: file for file in files}
    results, begun, worked = [], dict[str, SourceFile](), set[str]()
    logs = defaultdict[str, list[SourceFile]](list)
    for file in files:
        if inside := _IN_TRIAL.match(file.relative):
            begun.setdefault(inside[1], file)
            if inside[2] in ("agent/", "steps/"):
                worked.add(inside[1])
        elif file.name == _RESULT:
            results.append(file)
        if file.name.startswith("trajectory") and (log := TRAJECTORY.fullmatch(file.relative)):
            logs[log[1] + _RESULT].append(file)

    # Also holds the jobs, since a job's name can look like a trial's.
    counted = {name for file in results for name in file.folder.split("/")}
    unfinished, interrupted = [], set[str]()
    for folder, file in begun.items():
        if f"{folder}/{_RESULT}" not in by_path:
            job, _, name = folder.rpartition("/")
            unfinished.append(Unit(file, facts={"unfinished": True, "copy": name in counted}))
            if folder in worked and name not in counted:
                interrupted.add(job)
            counted.add(name)

    jobs = defaultdict[str, list[str]](list)
    for file in results:
        if file.folder:
            job, _, name = file.folder.rpartition("/")
            jobs[job].append(name)
    # By the trial's name, so that its copies in other jobs agree.
    losses = defaultdict[str, Json](dict)
    for job, names in jobs.items():
        for name, loss in _losses(_job_files(job, by_path), names, job in interrupted):
            losses[name] |= loss

    regrades = _regrades(results)
    for file in results:
        others, facts = logs.get(file.relative, []), losses.get(file.folder.rpartition("/")[2], {})
        if file.folder in jobs:
            others = [*others, *(f for f in _job_files(file.folder, by_path) if f is not file)]
        if file.relative in regrades:
            verdict = regrades[file.relative]
            facts = facts | ({"verdict": verdict.relative} if verdict else {"regrade": True})
            others = [*others, verdict] if verdict else others
        yield Unit(file, others, facts)
    yield from unfinished


def _job_files(job: str, by_path: Mapping[str, SourceFile]) -> list[SourceFile]:
    paths = (f"{job}/{name}".lstrip("/") for name in (_RESULT, _JOB_LOG, _JOB_CONFIG))
    return [by_path[path] for path in paths if path in by_path]


def _retry_count(summary: object) -> int | None:
    """Return how many attempts a job's `result.json` says were retried. Older ones don't say."""
    count = first_at(summary, ("stats.n_retries", "status.n_retries"))
    return count if type(count) is int and count >= 0 else None


def _losses(
    job_files: Sequence[SourceFile], trials: Sequence[str], interrupted: bool
) -> Iterator[tuple[str, Json]]:
    """Yield the trials whose figures leave out an attempt of their job, or may."""
    count, logged, allowed = None, None, False
    for file in job_files:
        with contextlib.suppress(InputError):  # a damaged summary is reported when it is read
            if file.name == _RESULT:
                count = _retry_count(file.json())
            elif file.name == _JOB_LOG:
                logged = Counter(_RETRIED.findall(file.content))
            else:
                paths = ("retry.max_retries", "orchestrator.retry.max_retries")
                allowed = bool(first_at(file.json(), paths))
    unplaced = (
        allowed and logged is None if count is None else count > (logged or Counter()).total()
    )
    for name in trials:
        retries = logged[name.encode()] if logged else 0
        loss = {"retries": retries, "job_retried": unplaced, "job_interrupted": interrupted}
        if loss := {key: value for key, value in loss.items() if value}:
            yield name, loss


def _regrades(results: Sequence[SourceFile]) -> dict[str, SourceFile | None]:
    """Return the file with the verdict on each regraded trial, and None for each later grading."""
    if not any(_REGRADE.search(file.start(_SNIFFED_BYTES)) for file in results):
        return {}
    trials: list[tuple[SourceFile, Trial]] = []
    for file in results:
        with contextlib.suppress(InputError, ValidationError):  # reported when it is read
            trials.append((file, Trial.model_validate(file.json())))
    graded = {trial.id: trial.graded_id for _, trial in trials}
    gradings = defaultdict[str, list[tuple[SourceFile, Trial]]](list)
    for file, trial in trials:
        chain = [trial.id]
        while (earlier := graded.get(chain[-1])) and earlier not in chain:
            chain.append(earlier)
        gradings[chain[-1]].append((file, trial))
    verdicts: dict[str, SourceFile | None] = {}
    for origin, group in gradings.items():
        group.sort(key=lambda pair: (pair[1].id != origin, pair[1].finished_at or EPOCH))
        first = group[0][1].id
        # A regrade that gave no reward, as when its verifier broke, replaces nothing.
        later = [file for file, trial in group if trial.id != first and trial.rewards]
        verdicts |= {file.relative: None for file, trial in group if trial.id != first}
        if later:
            verdicts |= {file.relative: later[-1] for file, trial in group if trial.id == first}
    return verdicts
