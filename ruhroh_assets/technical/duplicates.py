"""Finds copied runs and cached replays, so that each run counts once."""

import itertools
from collections import Counter
from dataclasses import dataclass, fields
from datetime import datetime
from typing import TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.words import counted
from ruhroh_assets.technical.runs import Run

_REMEDY = "Remove one of them, or give each run its own id."
COPY = "a copy of another"
REPLAY = "a cached replay of another"
_FACTS = [field.name for field in fields(Run) if field.name not in ("file", "place", "system")]
_ANSWER = ("target", "identity", "answer_hash")
_VERDICT = ("status", "score", "error_type")


@dataclass(frozen=True)
class DistinctRuns:
    runs: pa.Table
    copies: pa.Table  # the same run again, in another file
    replays: pa.Table  # the answer of another run again, from a cache
    faults: list[Fault]


class _Answered(TypedDict):
    """The columns of a run that tell a replay from its original."""

    row: int
    file: str
    started_at: datetime | None
    replayed: bool | None
    status: str


def repeated_values(column: pa.ChunkedArray) -> pa.Array:
    """Return the values that a column has more than once."""
    counts = pc.value_counts(column.drop_null())
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


def split_off(runs: pa.Table, rows: list[int]) -> tuple[pa.Table, pa.Table]:
    """Return the runs that are at none of these positions, and those that are."""
    is_among = pc.is_in(pa.arange(0, len(runs)), pa.array(rows, pa.int64()))
    return runs.filter(pc.invert(is_among)), runs.filter(is_among)


def _differences(first: Run, again: Run) -> list[str]:
    """Return the columns in which two records of one run disagree."""
    return [name for name in _FACTS if getattr(first, name) != getattr(again, name)]


def _fault(first: Run, again: Run) -> Fault:
    other = ", ".join(filter(None, [first.file if first.file != again.file else "", first.place]))
    problem = f"run {again.run_id[:80]!r} is also in {other or 'this file'}"
    if differing := _differences(first, again):
        problem += f", with another {differing[0]}"
    # Either of the two may be the wrong one, so the fault is only placed where they agree.
    at = again.started_at if again.started_at == first.started_at else None
    return Fault(again.file, again.place, problem, _REMEDY, "consistent", at)


def _without_copies(runs: pa.Table) -> tuple[pa.Table, pa.Table, list[Fault]]:
    """Return each id's run, its copies, and a fault for each other repeat of an id.

    Planned samples are left to the cohort, where a second result blocks publication.
    """
    if not len(repeated := repeated_values(runs["run_id"])):
        return runs, runs.slice(0, 0), []
    numbered = runs.append_column("row", pa.arange(0, len(runs)))
    suspects = numbered.filter(pc.field("run_id").isin(repeated))
    suspects = suspects.sort_by([("run_id", "ascending"), ("file", "ascending")])
    copies, faults = [], []
    records = [(columns.pop("row"), Run(**columns)) for columns in suspects.to_pylist()]
    for (_, first), (row, again) in itertools.pairwise(records):
        if first.run_id != again.run_id:
            continue
        if first.file == again.file or _differences(first, again):
            faults.append(_fault(first, again))
        elif again.sample_id is None:
            copies.append(row)
    return *split_off(runs, copies), faults


def _by_answer(runs: pa.Table) -> dict[tuple[str, ...], list[_Answered]]:
    """Return the runs that share each answer: those that made it first, then by time."""
    facts = runs.select([*_ANSWER, *_VERDICT, "replayed", "started_at", "file", "run_id"])
    facts = facts.append_column("row", pa.arange(0, len(runs)))
    order = [(name, "ascending") for name in ("replayed", "started_at", "file", "run_id")]
    groups: dict[tuple[str, ...], list[_Answered]] = {}
    for run in facts.filter(pc.field("answer_hash").is_valid()).sort_by(order).to_pylist():
        groups.setdefault(tuple(run[name] for name in _ANSWER), []).append(run)
    return groups


def _warnings(runs: list[_Answered], fate: str) -> list[Fault]:
    files = Counter((run["file"], run["started_at"]) for run in runs)
    remedy = "Run the evaluation again without its cache, and use that file instead."
    return [
        Fault(file, None, f"has {counted(count, 'replayed result')} {fate}", remedy, "coverage", at)
        for (file, at), count in sorted(files.items(), key=str)
    ]


def _without_replays(runs: pa.Table) -> tuple[pa.Table, pa.Table, list[Fault]]:
    """Return the runs, the replays of their answers, and what `coverage` should say of replays."""
    if not pc.any(runs["replayed"]).as_py():
        return runs, runs.slice(0, 0), []
    replays, stand_ins, regraded = [], [], []
    for group in _by_answer(runs).values():
        kept = [run for run in group if not run["replayed"]]
        if not kept:
            kept = group[:1]
            stand_ins += kept
        again = group[len(kept) :]
        replays += [run["row"] for run in again]
        scored = [run for run in again if run["status"] != "unscored"]
        verdicts = {run["status"] for run in kept} - {"unscored"}
        verdicts = verdicts or {run["status"] for run in scored[:1]}
        regraded += [run for run in scored if run["status"] not in verdicts]
    faults = _warnings(stand_ins, "without the original, which alone shows what was spent")
    faults += _warnings(regraded, "graded otherwise than at first, and the first verdict counts")
    return *split_off(runs, replays), faults


def distinct_runs(runs: pa.Table) -> DistinctRuns:
    """Return each run once. Copied files and cached replays are harmless.

    An id repeated within a file, or with other facts, is a fault. Where only replays of an answer
    are there, the earliest stands for the run.
    """
    runs, copies, faults = _without_copies(runs)
    runs, replays, warnings = _without_replays(runs)
    return DistinctRuns(runs, copies, replays, faults + warnings)


def with_late_verdicts(runs: pa.Table, replays: pa.Table) -> pa.Table:
    """Return the runs, each unscored one with the first verdict that a replay of it was given."""
    late = _by_answer(replays.filter(pc.field("status") != "unscored")) if len(replays) else {}
    if not late:
        return runs
    verdicts = runs.select(_VERDICT).to_pylist()
    for answer, group in _by_answer(runs).items():
        # Of equal answers, the cache holds only one.
        if answer in late and all(run["status"] == "unscored" for run in group):
            verdicts[group[0]["row"]] = late[answer][0]
    for name in _VERDICT:
        column = pa.array([verdict[name] for verdict in verdicts], runs[name].type)
        runs = with_column(runs, name, column)
    return runs
