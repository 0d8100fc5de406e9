"""What a log tested and how: its scorer, its system and its controls."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.inspect.log import GRADER_ROLE, Call, Header, Headline, Log, Sample
from ruhroh_assets.readers.json_fields import fingerprint, known_text, plain_name
from ruhroh_assets.readers.systems import (
    endpoint_setting,
    harness_controls,
    identity_text,
    system_settings,
)
from ruhroh_assets.technical.usage_shapes import value_at

GRADER_FAILED = "grader_failed"
# As Inspect's own `value_to_float` reads them.
_GRADES = {"C": "1", "P": "0.5", "I": "0", "N": "0"}
_WORDS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
# Older versions grade a sample as incorrect when the grader gives no grade, and say so here.
_NO_GRADE = "Grade not found in model output"
_LABEL = re.compile(r"(?=.{1,60}$)[\w()%&/+-]+(?: [\w()%&/+-]+){1,4}")  # a few words
# These say how fast calls are sent, and not what is asked.
_TRANSPORT = ("max_connections", "adaptive_connections", "max_retries", "timeout")
# Nor do these change an answer. The last is the mock model's script.
_DELIVERY = (
    *("attempt_timeout", "stream_idle_timeout", "client_timeout", "streaming", "stream"),
    *("batch", "cache", "custom_outputs"),
)
# Tasks set these for themselves, so one system has different values on different tasks.
_SET_BY_TASKS = (
    *("system_message", "max_tokens", "temperature", "top_p", "top_k", "stop_seqs", "best_of"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "num_choices", "response_schema"),
    *("logprobs", "top_logprobs", "prompt_logprobs", "parallel_tool_calls", "internal_tools"),
    *("max_tool_output", "cache_prompt", "fail_on_refusal", "modalities"),
)
# A task's arguments that choose its samples, its grading or its sandbox. Those are controls.
_NOT_THE_SYSTEM = re.compile(
    r"(?:^|_)(?:datasets?|splits?|subsets?|shuffle|sample_ids?|epochs|subjects?"
    r"|categor(?:y|ies)|difficulty|grader|judge|scorer|sandbox)(?:_|$)|^limit$"
)
_LIMIT_KINDS = ("message", "token", "turn", "time", "working", "cost")


def _scorer_name(name: str) -> str:
    """Return a scorer's name without its arguments."""
    # vitals names a scorer by its whole call, which may hold the grader's instructions.
    return plain_name(name.partition("(")[0])


def _shown_key(key: str) -> str:
    """Return a score's key as it is typed in `score_key`. Prose goes by its hash."""
    return f'"{key}"' if _LABEL.fullmatch(key) else plain_name(key)


@dataclass(frozen=True)
class Judge:
    """The rule for one log's outcomes, so that no second scorer stands in for one that failed."""

    scorer: str | None
    key: str | None
    threshold: float | None

    @property
    def name(self) -> str:
        parts = [_scorer_name(self.scorer or ""), self.key and plain_name(self.key)]
        name = ".".join(filter(None, parts))
        return name if self.threshold is None else f"{name}@{self.threshold:g}"

    def failed_on(self, sample: Sample) -> bool:
        """Return whether the scorer says that it, or its grader, could not judge the sample."""
        score = sample.scores.get(self.scorer or "")
        if score is None:
            return False
        ungraded = score.value == "I" and str(score.explanation).startswith(_NO_GRADE)
        return ungraded or (score.reason in (GRADER_FAILED, "scoring_failed") and not score.history)

    def score(self, log: Log, place: str) -> float | None:
        """Return a sample's score from 0 to 1, or None if it was not judged."""
        sample = log.samples[place]
        if self.scorer not in sample.scores or sample.invalidation or self.failed_on(sample):
            return None
        value = sample.scores[self.scorer].value
        where = f"{place}, scorer {_scorer_name(self.scorer)}"
        if isinstance(value, dict):
            by_name = {plain_name(key): item for key, item in value.items()} | value
            if self.key not in by_name:
                keys = listed(map(_shown_key, value), 10)
                remedy = f"Set `score_key` on this source to one of {keys}."
                raise log.file.error(where, "has several values", remedy)
            value = by_name[self.key]
        if value is None:
            return None
        try:
            number = Decimal(_GRADES.get(text := str(value), _WORDS.get(text.lower(), text)))
        except InvalidOperation:
            remedy = "Set `scorer` on this source to one that gives a grade or a number."
            raise log.file.error(where, "is not C, P, I, N, yes, no or a number", remedy) from None
        if number.is_nan():  # Inspect's mark of a sample that wasn't judged
            return None
        if self.threshold is not None:
            return float(float(number) >= self.threshold)
        if not 0 <= number <= 1:
            remedy = (
                "Set `threshold` on this source to the lowest score that is accepted, "
                "such as `threshold: 7` on a scale of 0 to 10."
            )
            raise log.file.error(where, f"is {number:.6g}, so its scale is not 0 to 1", remedy)
        return float(number)


def _scorers(log: Log) -> list[str]:
    """Return the scorers that gave a score, in the order in which the task declares them."""
    used = dict.fromkeys(name for sample in log.samples.values() for name in sample.scores)
    declared = [scorer.score_name or scorer.name for scorer in log.header.eval.scorers or ()]
    return list(dict.fromkeys([*(name for name in declared if name in used), *used]))


def _judge(log: Log, wanted: str | None, key: str | None, threshold: float | None) -> Judge:
    declared, results = log.header.eval.headline_metric, log.header.results
    headline = (results and results.headline) or declared or Headline()
    names = [name for name in _scorers(log) if wanted in (None, name, _scorer_name(name))]
    leading = headline.scorer or headline.score
    scorer = leading if leading in names else next(iter(names), None)
    # Without a declaration the headline is only the first key, which may be any aspect.
    if key is None and declared and scorer == leading != headline.score:
        key = headline.score
    return Judge(scorer, key, threshold)


def judges_of(
    logs: Sequence[Log], wanted: str | None, key: str | None, threshold: float | None
) -> list[Judge]:
    """Return the judge of each of an evaluation's logs. A scorer may be in a later copy alone."""
    judges = [_judge(log, wanted, key, threshold) for log in logs]
    names = dict.fromkeys(_scorer_name(name) for log in logs for name in _scorers(log))
    if names and not any(judge.scorer for judge in judges):
        remedy = f"Set `scorer` on this source to one of {listed(names, 10)}."
        raise logs[-1].file.error(None, f"has no scorer {wanted!r}", remedy)
    return judges


def _model_names(given: Any) -> list[str]:
    """Return the names in a scorer's `model` or a role's binding, which may be a list."""
    models = given if isinstance(given, list) else [given]
    names = (model.get("model") if isinstance(model, dict) else model for model in models)
    return [name for name in names if isinstance(name, str)]


def _scorer_options(header: Header, scorer: str | None = None) -> list[Any]:
    scorers = header.eval.scorers or ()
    return [item.options for item in scorers if scorer in (None, item.name, item.score_name)]


def grader_roles(header: Header) -> list[str]:
    roles = (value_at(options, "model_role") for options in _scorer_options(header))
    return list(dict.fromkeys([*(role for role in roles if isinstance(role, str)), GRADER_ROLE]))


def role_models(header: Header, role: str) -> list[str]:
    return _model_names(header.eval.model_roles.get(role))


def grader_models(header: Header, scorer: str | None = None) -> list[str]:
    """Return the models that the log names as graders, for one scorer or for all."""
    named = (_model_names(value_at(item, "model")) for item in _scorer_options(header, scorer))
    bound = (role_models(header, role) for role in grader_roles(header))
    return [name for names in (*named, *bound) for name in names]


def _task_settings(header: Header) -> dict[str, str]:
    roles = header.eval.model_roles.keys() - set(grader_roles(header))
    chosen = {name: value for name, value in header.generation.items() if name in _SET_BY_TASKS}
    chosen["roles"] = {role: role_models(header, role) for role in roles}
    chosen["solver_args"] = header.eval.solver_args
    given = header.eval.task_args if isinstance(header.eval.task_args, dict) else {}
    chosen["task_args"] = {k: v for k, v in given.items() if not _NOT_THE_SYSTEM.search(k)}
    steps = enumerate(header.plan.steps, 1)
    return system_settings(chosen | {f"step_{n}": step.get("params") for n, step in steps})


def _solver(header: Header) -> str:
    # vitals names a solver by its whole call.
    names = (str(step.get("solver")).partition("(")[0] for step in header.plan.steps)
    return plain_name("+".join(names))


def task_revision(header: Header) -> tuple[str, ...]:
    """Return what logs share when one model ran the same code. A task's edits are controls."""
    spec = header.eval
    commit = spec.revision.commit if spec.revision else ""
    return spec.model, spec.task, str(spec.task_version), commit


def changed_settings(of_task: Header, of_revision: Header, later: Header) -> dict[str, str]:
    """Return what a task may choose, where `later` differs from the first log of its revision.

    Another solver is another system in any revision, so it is compared with the task's first log.
    """
    before = _task_settings(of_revision) | {"solver": _solver(of_task)}
    after = _task_settings(later) | {"solver": _solver(later)}
    names = sorted(name for name in before | after if before.get(name) != after.get(name))
    return {name: after.get(name, "unset") for name in names}


def _effort_of_calls(header: Header, calls: Iterable[Call]) -> dict[str, str]:
    """Return the effort that the tested model was called with, which a solver may set itself."""
    used: dict[str, set[str]] = defaultdict(set)
    for call in calls:
        if not call.grading and call.model in (None, header.eval.model):
            for name, value in compact(call.effort).items():
                used[name].add(str(value))
    return {name: "-".join(sorted(values)) for name, values in used.items()}


def identity_of(header: Header, changed: Mapping[str, str], calls: Iterable[Call]) -> str | None:
    """Return the runs' `identity`: the model, and the settings that make it another system."""
    given = header.eval.model_args | header.generation | _effort_of_calls(header, calls)
    left_out = (*_TRANSPORT, *_DELIVERY, *_SET_BY_TASKS)
    settings = system_settings({k: value for k, value in given.items() if k not in left_out})
    settings |= endpoint_setting([header.endpoint_of(header.eval.model)])
    return identity_text(plain_name(header.eval.model), settings | dict(changed))


def controls_of(header: Header, judge: Judge) -> str | None:
    """Return the runs' `controls`: how they were produced and judged."""
    spec, plan, scorer = header.eval, header.plan, judge.scorer
    version = str(spec.task_version)
    if spec.revision:
        version += f"+{spec.revision.commit}{'-dirty' if spec.revision.dirty else ''}"
    release = spec.packages.get("inspect_ai")
    release = plain_name(str(release)) if release else None
    options = next((item.options for item in spec.scorers or () if item.name == scorer), None)
    steps = [(step.get("solver"), step.get("params")) for step in plan.steps]
    limits = [spec.config.get(f"{name}_limit") for name in _LIMIT_KINDS]
    sandbox = spec.sandbox.get("type") if isinstance(spec.sandbox, dict) else spec.sandbox
    model = plain_name(spec.model)
    generation = {k: value for k, value in header.generation.items() if k not in _TRANSPORT}
    controls = harness_controls("inspect", release, model) | {
        "scenarioVersions": plain_name(version),
        "providerPaths": model.partition("/")[0] if "/" in model else None,
        "agentPromptVersions": f"sha256:{fingerprint(steps, spec.task_args or None)}",
        "judgeIdentities": scorer and judge.name,
        "evaluatorModels": next(map(plain_name, grader_models(header, scorer)), None),
        "evaluatorPromptVersions": scorer and f"sha256:{fingerprint(scorer, options or None)}",
        "environmentFingerprints": f"sha256:{fingerprint(sandbox)}" if sandbox else None,
        "effectiveBudgetHashes": fingerprint(limits) if any(limits) else None,
        "effectiveCapabilitiesHashes": fingerprint(generation),
    }
    return known_text(controls)
