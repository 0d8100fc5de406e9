"""What a team changed itself between two windows: a target's configuration, and its tasks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.claim.groups import NOUNS
from ruhroh_assets.core.canonical import plain
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import UNKNOWN, Declared, leaves_of

_NOUNS = NOUNS | {"scenarioVersions": "scenario version (or commit)", "priceTiers": "price tier"}
_IDENTITY = "identity."
_NAMED = 5  # values or tasks in the artifact; the run tables have the rest
_HASH = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{52}\b")  # a SHA-256 is shown by its start
_Tasks = Mapping[str, set[str]]  # for each value of a control, the tasks that ran with it


@dataclass(frozen=True)
class Change:
    """One difference between a target's set-up in two windows."""

    what: str  # one of a claim's cohort lists, `priceTiers`, `identity.<path>` or `tasks`
    noun: str
    message: str


class _SetUp(TypedDict):
    """The columns that say how a group of runs was set up."""

    controls: str | None
    identity: str | None
    connector: str | None
    model: str | None
    price_tier: str | None


def _values(facts: _SetUp, target: str, declared: Declared) -> dict[str, str]:
    """Return the value of each control for a group of runs."""
    recorded = json.loads(facts["controls"] or "{}")
    columns = {
        "agentModels": facts["model"],  # as its calls name it, where the run itself doesn't
        "executionAdapterIds": facts["connector"],
        "priceTiers": facts["price_tier"] or "standard",
    }
    known = {name: value for name, value in recorded.items() if value != UNKNOWN}
    values = compact(columns) | known | declared.controls_of(target, recorded)
    # The team chooses the requested model. Which version answers is the provider's doing.
    defined = leaves_of(json.loads(facts["identity"] or "{}"))
    if version := defined.pop("actualModel.version", None):
        for name in {"agentModels", "agentCanonicalModels"} & values.keys():
            values[name] = values[name].removesuffix(f"@{version}")
    return values | {_IDENTITY + path: value for path, value in defined.items()}


def _controls(runs: pa.Table, declared: Declared) -> dict[str, _Tasks]:
    target = runs["target"][0].as_py()
    # A run that failed before it learned what it was running contradicts nothing.
    identified = runs.filter(pc.field("identity").is_valid()) or runs
    groups = identified.group_by(list(_SetUp.__annotations__)).aggregate([("task", "distinct")])
    controls: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for facts in groups.to_pylist():
        for name, value in _values(facts, target, declared).items():
            controls[name][value].update(facts["task_distinct"])
    return dict(controls)


def _by_task(control: _Tasks) -> dict[str, set[str]]:
    values = defaultdict(set)
    for value, tasks in control.items():
        for task in tasks:
            values[task].add(value)
    return values


def _names(names: set[str]) -> str:
    return listed((_HASH.sub(r"\1", name) for name in sorted(names, key=plain)), _NAMED)


def _on_other_tasks(before: _Tasks, after: _Tasks) -> str | None:
    """Say how a control differs between mostly different tasks, unless each task has its own."""
    per_task = all(
        len(side) > 1 and all(len(tasks) == 1 for tasks in side.values())
        for side in (before, after)
    )
    if per_task or before.keys() == after.keys():
        return None
    return f"changed from {_names(set(before))} to {_names(set(after))}"


def _difference(before: _Tasks, after: _Tasks) -> str | None:
    """Say how a control differs, task by task, since each task may have its own version."""
    if not before and not after:
        return None
    if not before or not after:
        return f"is recorded only in {'the baseline' if before else 'this window'}"
    if len(before) == 1 and before.keys() == after.keys():
        return None
    old, new = _by_task(before), _by_task(after)
    shared = old.keys() & new.keys()
    if not (tasks := [task for task in shared if old[task] != new[task]]):
        few = 2 * len(shared) < min(len(old), len(new))
        return _on_other_tasks(before, after) if few else None
    was, now = (set().union(*(side[task] for task in tasks)) for side in (old, new))
    if was == now:
        return f"changed on {counted(len(tasks), 'task')}, among {_names(now)}"
    return f"changed from {_names(was)} to {_names(now)}"


def _noun(name: str) -> str:
    return _NOUNS.get(name) or f"target's {name.removeprefix(_IDENTITY)}"


def _changed(
    names: Iterable[str], old: Mapping[str, _Tasks], new: Mapping[str, _Tasks]
) -> Iterator[Change]:
    for name in names:
        if difference := _difference(old.get(name, {}), new.get(name, {})):
            yield Change(name, _noun(name), f"The {_noun(name)} {difference}.")


def _mixed(names: Iterable[str], controls: Mapping[str, _Tasks]) -> Iterator[Change]:
    for name in names:
        if len(values := set(controls.get(name, ()))) > 1:
            message = f"The {_noun(name)} varies within this window: {_names(values)}."
            yield Change(name, _noun(name), message)


def set_up_changes(before: pa.Table, after: pa.Table, declared: Declared) -> list[Change]:
    """Return what changed in one target's configuration, whatever became of its tasks."""
    old, new = _controls(before, declared), _controls(after, declared)
    identity = sorted(name for name in old.keys() | new.keys() if name.startswith(_IDENTITY))
    # A target's identity mostly repeats its controls, so it is named only if they say nothing.
    return (
        list(_changed(_NOUNS, old, new))
        or list(_changed(identity, old, new))
        or list(_mixed(["executionAdapterIds", *identity], new))
    )


def _task_mix(before: pa.Table, after: pa.Table) -> Iterator[Change]:
    """Yield the tasks that were added or dropped. Tasks weigh the same, whatever their trials."""
    old, new = (set(runs["task"].unique().to_pylist()) for runs in (before, after))
    parts = [
        f"{counted(len(tasks), 'task')} {verb} ({_names(tasks)})"
        for verb, tasks in (("added", new - old), ("dropped", old - new))
        if tasks
    ]
    if parts:
        yield Change("tasks", "task mix", f"The task mix changed: {listed(parts)}.")


def changes(before: pa.Table, after: pa.Table, declared: Declared) -> list[Change]:
    """Return what changed in one target's set-up and tasks. What neither records is unchanged."""
    return [*set_up_changes(before, after, declared), *_task_mix(before, after)]
