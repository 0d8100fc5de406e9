"""`focus-validate`: the pinned validator's verdict on one dataset, as a report fit to share."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from ruhroh_assets.billing.focus import Dataset, Outcome, Unavailable, arguments, outcomes_in
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Ref, Text, Timestamp
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.ruhroh.focus_contracts import ConformanceProfile, SpecLock

_HOUR_MS = 3_600_000


class Runner(Protocol):
    """The files and programs that validation needs. A program that fails is `Unavailable`."""

    def exists(self, path: str) -> bool: ...

    def file_sha256(self, path: str) -> str | None:
        """Return the hash of a file's bytes, or None where there is no readable file."""

    def probe(self, command: list[str], timeout_s: float) -> str:
        """Return what the version probe prints."""

    def validate(self, command: Callable[[str], list[str]], timeout_s: float) -> bytes:
        """Return what the validator writes. `command` is given the path to write to."""


class _VersionProbe(OpenContract):
    executable: Text
    arguments: list[str] = []
    expected_output: Text


class _Program(OpenContract):
    executable: Text
    prefix_arguments: list[str] = []
    timeout_ms: float = 120_000
    version_probe: _VersionProbe


class _Request(OpenContract):
    report_id: Text
    created_at: Opt[Timestamp] = None
    dataset: Dataset
    # The three paths are places on the caller's machine. None of them enters the report.
    data_file_path: Text
    model_file_path: Text
    rule_set_path: Text
    input_ref: Ref
    spec_lock: SpecLock
    spec_lock_ref: Ref
    conformance_profile: ConformanceProfile
    conformance_profile_ref: Ref
    runner: Opt[_Program] = None


def validate_dataset(request: Json, now: datetime, runner: Runner) -> Json:
    """Return a conformance report, which has no `blockers` exactly when it has `passed`."""
    job = _Request.model_validate(request)
    try:
        outcomes = _run(job, runner)
        blockers = _rule_blockers(outcomes, job.conformance_profile)
        status = "failed" if blockers else "passed"
    except Unavailable as reason:
        outcomes, blockers, status = [], [str(reason)], "unavailable"
    counts = Counter(outcome.status for outcome in outcomes)
    return {
        "version": "ruhroh_focus_conformance_report_v1",
        "reportId": job.report_id,
        "createdAt": job.created_at or format_instant(now),
        "focusVersion": job.spec_lock.focus_version,
        "releaseStatus": job.spec_lock.release_status,
        "dataset": job.dataset,
        "inputRef": job.input_ref.wire(),
        "specLockRef": job.spec_lock_ref.wire(),
        "conformanceProfileRef": job.conformance_profile_ref.wire(),
        "validator": {
            **job.spec_lock.validator.wire(),
            "executable": job.runner.executable if job.runner else "unavailable",
        },
        "status": status,
        "requirements": {
            "evaluated": counts["passed"] + counts["failed"],
            "passed": counts["passed"],
            "failed": counts["failed"],
            "skipped": counts["skipped"],
            "errors": counts["error"],
        },
        "rules": [{"ruleId": rule, "status": result, "count": 1} for rule, result in outcomes],
        "blockers": blockers,
    }


def _run(job: _Request, runner: Runner) -> list[Outcome]:
    program = job.runner
    if program is None:
        raise Unavailable("runner: is absent, so nothing was validated; name the FOCUS validator")
    _check_files(job, runner)
    if not 1 <= program.timeout_ms <= _HOUR_MS:
        raise Unavailable(f"runner.timeoutMs: must be from 1 to {_HOUR_MS}, which is one hour")
    timeout_s = program.timeout_ms / 1000
    probe = program.version_probe
    printed = runner.probe([probe.executable, *probe.arguments], timeout_s)
    _check_version(printed, probe.expected_output, job.spec_lock.validator.version)
    return outcomes_in(runner.validate(lambda path: _command(job, program, path), timeout_s))


def _check_files(job: _Request, runner: Runner) -> None:
    """Raise `Unavailable` unless the data and the model are the bytes that the report will name."""
    data = runner.file_sha256(job.data_file_path)
    if data is None:
        raise Unavailable("dataFilePath: is not a readable file")
    model = runner.file_sha256(job.model_file_path)
    if model is None:
        raise Unavailable("modelFilePath: is not a readable file")
    if not runner.exists(job.rule_set_path):
        raise Unavailable("ruleSetPath: does not exist")
    if model != job.spec_lock.specification.model.sha256:
        raise Unavailable("modelFilePath: its hash is not specLock.specification.model.sha256")
    if model != job.conformance_profile.model_sha256:
        raise Unavailable("modelFilePath: its hash is not conformanceProfile.modelSha256")
    # The validator is never told of modelFilePath: it reads the model from the rule set.
    name = f"model-{job.conformance_profile.focus_version}.json"
    if runner.file_sha256(f"{job.rule_set_path}/{name}") not in (model, None):
        raise Unavailable(f"ruleSetPath: its {name} is not the pinned model; copy that there")
    if data != job.input_ref.sha256:
        raise Unavailable("dataFilePath: its hash is not inputRef.sha256")


def _check_version(printed: str, expected: str, locked: str) -> None:
    if expected not in printed:
        raise Unavailable("runner.versionProbe: did not print its expectedOutput")
    # As a whole number, so that neither 2.2.10 nor 12.2.1 passes for 2.2.1.
    if not re.search(rf"(?<!\d)(?<!\d\.){re.escape(locked)}(?!\.?\d)", printed):
        raise Unavailable("runner.versionProbe: did not print specLock.validator.version")


def _command(job: _Request, program: _Program, destination: str) -> list[str]:
    criteria = job.conformance_profile.applicability_criteria
    version = job.conformance_profile.focus_version
    return [
        program.executable,
        *program.prefix_arguments,
        *arguments(job.data_file_path, version, job.dataset, job.rule_set_path, destination),
        *(("--applicability-criteria", ",".join(criteria)) if criteria else ()),
    ]


def _rule_blockers(outcomes: list[Outcome], profile: ConformanceProfile) -> list[str]:
    excused = {Outcome(skip.rule_id, "skipped") for skip in profile.allowed_skips}
    faults = {
        "failed": "failed",
        "error": "could not be evaluated",
        "skipped": "skipped without an entry in conformanceProfile.allowedSkips",
    }
    blockers = []
    for status, wording in faults.items():
        rules = [item.rule_id for item in outcomes if item.status == status and item not in excused]
        if rules:
            blockers.append(f"{counted(len(rules), 'rule')} {wording}: {listed(rules)}")
    return blockers
