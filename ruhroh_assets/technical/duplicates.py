"""Each run counts once."""

import itertools
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Fault

_REMEDY = "Remove one of them, or give each run its own id."


@dataclass(frozen=True)
class DistinctRuns:
    runs: pa.Table
    copies: pa.Table  # the same run again, in another file
    faults: list[Fault]


def _facts(run: Json) -> Json:
    return {key: value for key, value in run.items() if key not in ("file", "place", "row")}


def _fault(first: Json, again: Json) -> Fault:
    other = ", ".join(
        filter(None, [first["file"] != again["file"] and first["file"], first["place"]])
    )
    differing = [key for key, value in _facts(first).items() if again[key] != value]
    problem = f"run {again['run_id'][:80]!r} is also in {other or 'this file'}"
    problem += f", with another {differing[0]}" if differing else ""
    # Either of the two may be the wrong one, so the fault is only placed where they agree.
    at = again["started_at"] if again["started_at"] == first["started_at"] else None
    return Fault(again["file"], again["place"], problem, _REMEDY, "consistent", at)


def distinct_runs(runs: pa.Table) -> DistinctRuns:
    """A copied file is harmless. An id repeated within a file, or with other facts, is a fault.

    Planned samples are left to the cohort, where a second result blocks publication.
    """
    counts = pc.value_counts(runs["run_id"])
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    if not len(repeated):
        return DistinctRuns(runs, runs.slice(0, 0), [])
    numbered = runs.append_column("row", pa.arange(0, len(runs)))
    suspects = numbered.filter(pc.field("run_id").isin(repeated))
    suspects = suspects.sort_by([("run_id", "ascending"), ("file", "ascending")])
    copies, faults = [], []
    for _, group in itertools.groupby(suspects.to_pylist(), lambda run: run["run_id"]):
        for first, again in itertools.pairwise(group):
            if first["file"] == again["file"] or _facts(first) != _facts(again):
                faults.append(_fault(first, again))
            elif again["sample_id"] is None:
                copies.append(again["row"])
    is_copy = pc.is_in(numbered["row"], pa.array(copies, pa.int64()))
    return DistinctRuns(runs.filter(pc.invert(is_copy)), runs.filter(is_copy), faults)
