"""The table in docs/speed.md. Each row measures its own baseline, and checks what it times.

[TERMINAL_BENCH=FOLDER] python benchmarks/speed.py [ROW ...]
"""

import functools
import json
import os
import platform
import statistics
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest import mock

import dagster as dg
from measuring import PROGRAM, Cost, measure
from workloads import WEEKS, reported, write_study, write_table, write_trials

from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.definitions import build_definitions
from ruhroh_assets.defs.launch import open_instance, run_windows
from ruhroh_assets.defs.session import sharing
from ruhroh_assets.readers.harbor import HarborReader
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study

HERE, REPEATS = Path(__file__).parent, 3
PARSE = """
import json, pathlib, sys
files = pathlib.Path(sys.argv[1]).rglob("result.json")
documents = (json.loads(file.read_bytes()) for file in files)
print(len({trial["id"] for trial in documents if "trial_name" in trial}))
"""
Line = tuple[str, str, str, bool | None]  # the work, the figure, the target, and whether it is met


def frontier_step(_: Path) -> Iterator[Line]:
    """In a process of its own, because a child's peak memory starts at its parent's."""
    for count, most in ((10_000, 0.5), (100_000, 4), (1_000_000, 40)):
        table = measure(sys.executable, HERE / "frontier.py", str(count)).printed.decode()
        seconds = max(float(line.split("|")[-2]) for line in table.splitlines()[2:])
        yield f"The frontier of {count:,} runs", f"{seconds:.2f} s", f"{most} s", seconds <= most


@functools.cache
def first_run(scratch: Path, count: int) -> Cost:
    """The median one, each in a new study so that nothing is cached. The million runs once."""
    table, costs = scratch / f"{count}.csv", []
    totals = write_table(table, count)
    for number in range(1 if count > 100_000 else REPEATS):
        study = write_study(scratch / f"{count}-{number}", table, "table")
        costs.append(measure(PROGRAM, "run", study, "--json"))
        document = json.loads(costs[-1].printed)
        assert reported(document) == totals
        assert "public_bundle" in document["windows"]["all"]["artifacts"]
    return sorted(costs)[len(costs) // 2]


def _growth(scratch: Path, count: int, most: int) -> Line:
    small, large = (first_run(scratch, each).seconds for each in (count // 10, count))
    figure = f"{large:.1f} s, {large / small:.1f} times the {small:.1f} s for {count // 10:,}"
    return f"`run` on {count:,} runs", figure, f"{most} times", large / small <= most


def hundred_thousand(scratch: Path) -> Iterator[Line]:
    yield _growth(scratch, 100_000, 4)


def million(scratch: Path) -> Iterator[Line]:
    yield _growth(scratch, 1_000_000, 12)
    peak = first_run(scratch, 1_000_000).peak_mib * 2**20 / 1e9
    yield "Its peak memory", f"{peak:.1f} GB", "4 GB", peak <= 4


def _empty_run(scratch: Path) -> float:
    graph, home = [], Path(mkdtemp(dir=scratch))
    for name, asset in ASSETS.items():
        ins, deps = sorted(ASSETS.keys() & asset.inputs), sorted({*asset.inputs} - ASSETS.keys())
        graph.append({"name": name, "ins": ins, "deps": deps, "checks": list(asset.checks)})
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    cost = measure(sys.executable, HERE / "empty_run.py", json.dumps(graph), home)
    assert int(cost.printed) == len(ASSETS)
    return cost.seconds


def terminal_bench(scratch: Path) -> Iterator[Line]:
    if not (folder := os.environ.get("TERMINAL_BENCH")):
        skipped = "Skipped: set TERMINAL_BENCH to the folder of its submissions"
        yield "`init` and `run` on Terminal-Bench", skipped, "3 times", None
        return
    rounds = []
    for number in range(REPEATS):
        study, parse = scratch / f"trials-{number}", measure(sys.executable, "-c", PARSE, folder)
        init = measure(PROGRAM, "init", study, folder, "--target-by", "folder")
        run = measure(PROGRAM, "run", study, "--json", exits=(0, 3))  # some targets are mixed
        window = json.loads(run.printed)["windows"]["all"]
        trials = sum(target["runs"] for target in window["targets"].values())
        assert trials == int(parse.printed) and "decision_packet" in window["artifacts"]
        rounds.append((init.seconds + run.seconds, parse.seconds, _empty_run(scratch)))
    ours, parsing, empty = map(statistics.median, zip(*rounds, strict=True))
    times = ours / (parsing + empty)
    figure = f"{ours:.1f} s, {times:.1f} times parsing ({parsing:.1f} s) "
    work = f"`init` and `run` on {trials:,} Terminal-Bench trials"
    yield work, f"{figure}plus an empty run ({empty:.1f} s)", "3 times", times <= 3


def one_new_file(scratch: Path) -> Iterator[Line]:
    write_trials(jobs := scratch / "jobs", 10_000)
    study = write_study(scratch / "growing", jobs, "harbor", windows={"every": "week"})
    measure(PROGRAM, "run", study)
    totals, started = write_trials(jobs, 10_001), time.process_time()
    with mock.patch.object(HarborReader, "read", wraps=HarborReader().read) as read:
        sources = Sources(Study.open(study))
        states = run_windows(sources, sources.select())
    seconds = time.process_time() - started
    assert reported({"windows": {each.window.id: window_json(each) for each in states}}) == totals
    with open_instance(study) as instance:
        counts = read.call_count, instance.get_runs_count() - WEEKS
    figure = "{} parsed, and {} of {} windows recomputed".format(*counts, len(states))
    yield (
        "One new result among 10,000 files",
        f"{figure}, in {seconds:.1f} s",
        "1 and 1",
        counts == (1, 1),
    )


def idle_tick(scratch: Path) -> Iterator[Line]:
    totals = write_trials(jobs := scratch / "watched-jobs", 100_000)
    study = write_study(scratch / "watched", jobs, "harbor")
    assert reported(json.loads(measure(PROGRAM, "run", study, "--json").printed)) == totals
    now, cursor = datetime.now(UTC), None
    defs = build_definitions(study)
    sensor = defs.resolve_sensor_def("new_evidence")

    def tick(expected: str | None) -> float:
        nonlocal cursor, now
        now += timedelta(seconds=5)
        context = dg.build_sensor_context(
            instance, cursor, definitions=defs, instance_ref=instance.get_ref()
        )
        started = time.process_time()
        with sharing(Sources(Study.open(study), now)):
            result = sensor.evaluate_tick(context)
        cursor = result.cursor
        assert (result.skip_message, len(result.run_requests)) == (expected, int(not expected))
        return time.process_time() - started

    # One tick, however long, so that the figure is all of its work.
    unlimited = mock.patch("ruhroh_assets.defs.sensor.BUDGET_SECONDS", 3600)
    with open_instance(study) as instance, unlimited:
        thorough = tick("All is up to date.")
        idle = statistics.median(tick("No source has changed.") for _ in range(REPEATS))
        find = measure("find", jobs, "-type", "f", "-size", "+1000000").seconds
        write_trials(jobs, 100_001)
        now = datetime.now(UTC) + timedelta(seconds=5)
        tick(None)  # a new file does end the idleness
    figure = f"{idle:.1f} s, where `find` takes {find:.1f} s"
    yield "An idle sensor tick over 100,000 files", figure, "3 s", idle < 3
    yield "The tick that hashes them all, every ten minutes", f"{thorough:.1f} s", "None", None


ROWS = {
    "frontier": frontier_step,
    "100k": hundred_thousand,
    "million": million,
    "terminal-bench": terminal_bench,
    "new-file": one_new_file,
    "sensor": idle_tick,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - set(ROWS):
        sys.exit(f"No row {', '.join(sorted(unknown))}. The rows are {', '.join(ROWS)}.")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|", flush=True)
    loads = []
    with TemporaryDirectory() as scratch:
        for name in names or ROWS:
            for *cells, met in ROWS[name](Path(scratch)):
                verdict = {True: "Yes", False: "**No**", None: ""}[met]
                print(f"| {' | '.join(cells)} | {verdict} |", flush=True)
                loads.append(os.getloadavg()[0])
    machine = f"{os.cpu_count()} cores, Python {platform.python_version()}"
    print(
        f"\nCPU seconds, on {machine}, at a load average of {min(loads):.0f} to {max(loads):.0f}."
    )


if __name__ == "__main__":
    main(sys.argv[1:])
