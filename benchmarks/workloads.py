"""Seeded synthetic runs. Each writer returns the totals that `run` must report."""

import csv
import json
import random
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

TARGETS, SCENARIOS, WEEKS = 4, 5, 4
MONDAY = datetime(2026, 7, 6, tzinfo=UTC)
Totals = dict[str, Counter]


def runs(count: int) -> Iterator[dict]:
    """Every target tries every task once, so the paired comparisons have the most to do."""
    draw = random.Random(0)
    for number in range(count):
        task, target = divmod(number, TARGETS)
        tokens, passed = int(draw.lognormvariate(10, 0.7)), draw.random() < 0.7 + target / 20
        yield {
            "run_id": str(uuid.UUID(int=draw.getrandbits(128))),
            "target": f"agent-{target}",
            "scenario": f"scenario-{task % SCENARIOS}",
            "task": f"task-{task}",
            "started_at": MONDAY + timedelta(seconds=draw.randrange(WEEKS * 7 * 86_400)),
            "score": int(passed),
            "cost": Decimal(tokens * (2 + target)).scaleb(-6),
            "currency": "USD",
            "cost_basis": "metered",
            "input_tokens": tokens - tokens // 10,
            "output_tokens": tokens // 10,
            "wall_time_ms": int(draw.lognormvariate(11, 0.4)),
        }


def _add(totals: Totals, run: dict) -> None:
    tokens = run["input_tokens"] + run["output_tokens"]
    totals[run["target"]].update(runs=1, accepted=run["score"], cost=run["cost"], tokens=tokens)


def reported(document: dict) -> Totals:
    """The same totals from `run --json`, over all of its windows."""
    totals: Totals = defaultdict(Counter)
    for window in document["windows"].values():
        for name, own in window["targets"].items():
            cost, tokens = Decimal(own["cost"]["totals"]["USD"]), own["tokens"]["total"]
            totals[name].update(runs=own["runs"], accepted=own["accepted"])
            totals[name].update(cost=cost, tokens=tokens)
    return totals


def write_study(folder: Path, source: Path, form: str, **settings: object) -> Path:
    folder.mkdir()
    document = {"version": 1, "runs": [{"path": str(source), "format": form}], **settings}
    (folder / "study.yaml").write_text(json.dumps(document))
    return folder


def write_table(path: Path, count: int) -> Totals:
    totals: Totals = defaultdict(Counter)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(next(runs(1)))
        for run in runs(count):
            table.writerow(run.values())
            _add(totals, run)
    return totals


def _trial(run: dict, name: str) -> dict:
    end = run["started_at"] + timedelta(milliseconds=run["wall_time_ms"])
    times = {"started_at": run["started_at"].isoformat(), "finished_at": end.isoformat()}
    return {
        "id": run["run_id"],
        "trial_name": name,
        "task_name": run["task"],
        "agent_info": {"name": run["target"], "version": "1"},
        "agent_result": {
            "n_input_tokens": run["input_tokens"],
            "n_output_tokens": run["output_tokens"],
            "cost_usd": float(run["cost"]),
        },
        "verifier_result": {"rewards": {"reward": run["score"]}},
        "agent_execution": times,
        **times,
    }


def write_trials(folder: Path, count: int) -> Totals:
    """A Harbor result in a folder of its own for each run. Those that exist are left alone."""
    totals: Totals = defaultdict(Counter)
    for number, run in enumerate(runs(count)):
        name = f"{run['task']}__{run['run_id'][:7]}"
        trial = folder / run["target"] / f"job-{number // 2000}" / name
        if not trial.exists():
            trial.mkdir(parents=True)
            (trial / "result.json").write_text(json.dumps(_trial(run, name)))
        _add(totals, run)
    return totals
