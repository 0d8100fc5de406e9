"""The demo's source files. Every figure is invented, and drawn from one seed."""

import csv
import io
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import format_instant

_SCENARIOS = ("bug-fixes", "data-requests")
_TASKS = 24  # in each scenario
_TRIALS = 2


@dataclass(frozen=True)
class _Agent:
    name: str
    skill: float  # the chance of solving an average task
    tokens: int  # for an average task
    usd_per_million: Decimal
    seconds: int


_AGENTS = (
    _Agent("large", 0.90, 60_000, Decimal(9), 150),
    _Agent("medium", 0.84, 75_000, Decimal(3), 95),
    _Agent("medium-retry", 0.86, 140_000, Decimal(3), 210),
    _Agent("small", 0.42, 90_000, Decimal("0.6"), 70),
)


def _runs(draw: random.Random) -> Iterator[Json]:
    tasks = [
        (scenario, number, draw.lognormvariate(0, 0.5))
        for scenario in _SCENARIOS
        for number in range(_TASKS)
    ]
    for month in (6, 7):
        for agent in _AGENTS:
            for scenario, number, size in tasks * _TRIALS:
                start = datetime(2026, month, 1 + number, 8, tzinfo=UTC)
                start += timedelta(seconds=draw.randrange(9 * 3600))
                tokens = round(agent.tokens * size * draw.lognormvariate(0, 0.2))
                passed = draw.random() < agent.skill ** (size**0.5)
                yield {
                    "run_id": f"run-{draw.getrandbits(40):010x}",
                    "target": agent.name,
                    "model": f"synthetic-{agent.name.partition('-')[0]}",
                    "scenario": scenario,
                    "task": f"{scenario}-{number:02}",
                    "started_at": format_instant(start),
                    "status": "passed" if passed else "failed",
                    "score": int(passed),
                    "cost": money_text((tokens * agent.usd_per_million).scaleb(-6)),
                    "currency": "USD",
                    "cost_basis": "metered",
                    "input_tokens": tokens - tokens // 10,
                    "output_tokens": tokens // 10,
                    "wall_time_ms": round(agent.seconds * size * draw.uniform(800, 1200)),
                }


def _bill(runs: Sequence[Json]) -> Iterator[Json]:
    """A gateway's line for each run, with a fee of 5% that the runs' own figures lack."""
    for run in runs:
        amount = money_text(Decimal(run["cost"]) * Decimal("1.05"))
        named = {key: run[key] for key in ("run_id", "started_at", "model", "currency")}
        yield named | {"amount": amount}


def _human_work(runs: Sequence[Json], draw: random.Random) -> Iterator[Json]:
    for run in draw.sample([run for run in runs if run["score"]], 30):
        kind = draw.choice(["approval", "guidance", "correction", "passive oversight", "rework"])
        named = {key: run[key] for key in ("started_at", "run_id", "target")}
        yield named | {"kind": kind, "minutes": draw.randrange(2, 45 if kind == "rework" else 12)}


def _csv(rows: Sequence[Json]) -> bytes:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(sorted(rows, key=lambda row: row["started_at"]))
    return text.getvalue().encode()


def source_files() -> dict[str, bytes]:
    draw = random.Random(2026)
    runs = list(_runs(draw))
    return {
        "synthetic-runs.csv": _csv(runs),
        "synthetic-bill.csv": _csv(list(_bill(runs))),
        "synthetic-human-work.csv": _csv(list(_human_work(runs, draw))),
    }
