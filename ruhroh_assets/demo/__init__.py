"""The demo: a seeded, synthetic study of four agents that fix support tickets.

Every figure is invented. The models' names are real, so that the price list knows them, and the
results say nothing about them.
"""

import csv
import io
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib import resources
from itertools import cycle
from pathlib import Path
from typing import Final, TypedDict

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets.study.settings import STUDY_FILE

DEFAULT_FOLDER = "demo-study"
STORY = """\
The demo's data is synthetic, and its warnings are staged. As first written, it shows that:
  - in June, medium is the one to use, and the claim may be published;
  - June's decision to move from large to medium lacks only a signature, which `sign` adds;
  - in July, medium is cheaper per run and dearer in total, so `rebound` flags the switch;
  - in July, another model answers for small, which `drift` and `regression` both catch."""

_SCENARIOS = ("bug-fixes", "data-requests")
_TASKS = 96  # in each scenario: enough to tell all pass rates apart, as a claim must
_DAYS = 24
_MINUTES = {"approval": 2, "guidance": 3, "correction": 4, "passive oversight": 2, "rework": 7}


@dataclass(frozen=True)
class Model:
    name: str  # in the API
    on_bill: str
    input_usd: int  # per million tokens. A cache read is a tenth of it, and output five times.


@dataclass(frozen=True)
class _Agent:
    name: str
    model: Model
    skill: float  # the chance of solving an average task
    tokens: int  # for an average task
    seconds: int
    trials: tuple[int, int] = (2, 2)  # of each task, by scenario
    fingerprint: str = "synthetic-1"


OPUS = Model("claude-opus-4-6", "Claude Opus 4.6", 5)
SONNET = Model("claude-sonnet-4-6", "Claude Sonnet 4.6", 3)
_HAIKU = Model("claude-haiku-4-5", "Claude Haiku 4.5", 1)
_LARGE = _Agent("large", OPUS, 0.97, 850_000, 150)
_MEDIUM = _Agent("medium", SONNET, 0.76, 550_000, 95)
_RETRY = _Agent("medium-retry", SONNET, 0.88, 1_800_000, 210)
_SMALL = _Agent("small", _HAIKU, 0.49, 900_000, 70)
# In July, medium takes over, and something else answers for small.
_MONTHS = {
    6: (_LARGE, _MEDIUM, _RETRY, _SMALL),
    7: (
        replace(_MEDIUM, trials=(5, 3)),
        _RETRY,
        replace(_SMALL, skill=0.2, fingerprint="synthetic-2"),
    ),
}
# Medium also gets work that nobody did in June.
_ADDED_DEMAND = {7: (replace(_MEDIUM, trials=(6, 4)),)}
# The help desk's own record, outside the agents' results.
_TICKETS = b"month,tickets_closed,minutes_per_ticket\n2026-06,660,14\n2026-07,980,17\n"


def _charges(model: Model, given: int, cached: int, output: int) -> dict[str, Decimal]:
    """Return what the tokens cost, by the bill's types of token."""
    each = Decimal(model.input_usd).scaleb(-6)
    return {
        "input_no_cache": each * (given - cached),
        "input_cache_read": each * cached / 10,
        "output": each * output * 5,
    }


class _Run(TypedDict):
    """A row of the table of runs."""

    run_id: str
    target: str
    model: str
    fingerprint: str
    scenario: str
    task: str
    started_at: str
    status: str
    score: int
    cost: str
    currency: str
    cost_basis: str
    input_tokens: int
    cached_input_tokens: int
    output_tokens: int
    wall_time_ms: int


def _runs(draw: random.Random) -> Iterator[_Run]:
    tasks = [
        (scenario, number, draw.lognormvariate(0, 0.5))
        for scenario in _SCENARIOS
        for number in range(_TASKS)
    ]
    for month, agents in (*_MONTHS.items(), *_ADDED_DEMAND.items()):
        for agent in agents:
            trials = dict(zip(_SCENARIOS, agent.trials, strict=True))
            for scenario, number, size in (task for task in tasks for _ in range(trials[task[0]])):
                start = datetime(2026, month, 1 + number % _DAYS, 8, tzinfo=UTC)
                start += timedelta(seconds=draw.randrange(9 * 3600))
                tokens = round(agent.tokens * size * draw.lognormvariate(0, 0.2))
                passed = draw.random() < agent.skill ** (size**0.5)
                given, output = tokens - tokens // 10, tokens // 10
                cached = given * 3 // 5
                cost = sum(_charges(agent.model, given, cached, output).values(), Decimal())
                yield {
                    "run_id": f"run-{draw.getrandbits(40):010x}",
                    "target": agent.name,
                    "model": agent.model.name,
                    "fingerprint": agent.fingerprint,
                    "scenario": scenario,
                    "task": f"{scenario}-{number:02}",
                    "started_at": format_instant(start),
                    "status": "passed" if passed else "failed",
                    "score": int(passed),
                    "cost": money_text(cost),
                    "currency": "USD",
                    "cost_basis": "metered",
                    "input_tokens": given,
                    "cached_input_tokens": cached,
                    "output_tokens": output,
                    "wall_time_ms": round(agent.seconds * size * draw.uniform(800, 1200)),
                }


def _bill(runs: Sequence[_Run], draw: random.Random) -> bytes:
    models = {agent.name: agent.model for agent in _MONTHS[6]}
    counts: Final = ("input_tokens", "cached_input_tokens", "output_tokens")
    uses = [
        (run["started_at"][:10], "agent-bench", models[run["target"]], [run[n] for n in counts])
        for run in runs
    ]
    for offset in range(61):  # another key serves customers on every day of both months
        day = datetime(2026, 6, 1, tzinfo=UTC) + timedelta(days=offset)
        size = draw.randrange(2, 6) * 10**6
        uses.append((f"{day:%Y-%m-%d}", "support-chat", SONNET, [size, size // 2, size // 8]))
    return bill_csv(uses)


def bill_csv(uses: Iterable[tuple[str, str, Model, Sequence[int]]]) -> bytes:
    """Return a bill like the Anthropic Console's, for each use's day, API key, model and tokens."""
    totals: dict[tuple[str, str, str, str], Decimal] = defaultdict(Decimal)
    for date, key, model, tokens in uses:
        for token_type, amount in _charges(model, *tokens).items():
            totals[date, model.on_bill, key, token_type] += amount
    rows = [
        {
            "usage_date_utc": date,
            "model": name,
            "workspace": "Synthetic",
            "api_key": key,
            "usage_type": "message",
            "token_type": token_type,
            "cost_usd": f"{amount:.2f}",
            "cost_type": "token",
        }
        for (date, name, key, token_type), amount in totals.items()
    ]
    return _csv(rows, "usage_date_utc")


def _human_work(runs: Sequence[_Run]) -> Iterator[dict[str, object]]:
    """Yield the work of people who look at some fixes, and at large's a little less often."""
    work = cycle(_MINUTES.items())
    for agent in _MONTHS[6]:
        fixes = [run for run in runs if run["score"] and run["target"] == agent.name]
        for run in fixes[:: 8 if agent is _LARGE else 7]:
            kind, minutes = next(work)
            named = {"started_at": run["started_at"], "run_id": run["run_id"], "target": agent.name}
            yield {**named, "kind": kind, "minutes": minutes}


def _csv(rows: Sequence[Mapping[str, object]], order: str = "started_at") -> bytes:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(sorted(rows, key=lambda row: str(row[order])))
    return text.getvalue().encode()


def ensure_demo(folder: Path) -> Path:
    """Write the demo's missing files, keep any edits to the others, and return the folder."""
    draw = random.Random(2026)
    runs = list(_runs(draw))
    files = {
        "synthetic-runs.csv": _csv(runs),
        "synthetic-human-work.csv": _csv(list(_human_work(runs))),
        "synthetic-tickets.csv": _TICKETS,
        "synthetic-bill.csv": _bill(runs, draw),
    }
    write_demo(folder, STUDY_FILE, files)
    return folder


def write_demo(folder: Path, settings_name: str, files: Mapping[str, bytes]) -> None:
    """Write the files that the folder lacks, and this package's settings of that name."""
    settings = resources.files(__name__).joinpath(settings_name).read_bytes()
    study = folder / STUDY_FILE
    is_demo = study.exists() and study.read_bytes().startswith(settings.splitlines()[0])
    if not is_demo and folder.exists() and any(folder.iterdir()):
        remedy = "Name a new folder: `ruhroh-assets demo FOLDER`."
        raise InputError(Fault(str(folder), None, "holds files that aren't the demo's", remedy))
    for name, content in ({STUDY_FILE: settings} | dict(files)).items():
        if not (folder / name).exists():
            write_atomically(folder / name, content)
