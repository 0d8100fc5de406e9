"""Many small daily windows: the first run, one with nothing new, one new day, and the sensor.

python benchmarks/windows.py [DAYS [PROGRAM]]     PROGRAM is another ruhroh-assets, to compare with
"""

import csv
import json
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import PROGRAM, measure
from workloads import runs, write_study

FIRST, RUNS_A_DAY = datetime(2025, 1, 1, 12, tzinfo=UTC), 20


def write_days(table: Path, days: int) -> None:
    """Write one target's runs of the same tasks on each day."""
    with table.open("w", newline="") as file:
        rows = csv.DictWriter(file, list(next(runs(1))))
        rows.writeheader()
        for number, run in enumerate(runs(days * RUNS_A_DAY)):
            day, task = divmod(number, RUNS_A_DAY)
            place = {"target": "agent", "scenario": "tickets", "task": f"task-{task}"}
            rows.writerow(run | place | {"started_at": FIRST + timedelta(days=day)})


def timed_runs(program: Path, study: Path, table: Path, days: int) -> Iterator[str]:
    write_days(table, days)
    for work, count in (("First time", days), ("Nothing new", days), ("One new day", days + 1)):
        if count > days:
            write_days(table, count)
        cost = measure(program, "run", study, "--json")
        windows = json.loads(cost.printed)["windows"]
        assert [w["targets"]["agent"]["runs"] for w in windows.values()] == [RUNS_A_DAY] * count
        yield f"| {work} | {cost.seconds:.1f} | {cost.wall_seconds:.1f} | {cost.peak_mib:,} |"


def timed_ticks(study: Path, table: Path, days: int) -> Iterator[str]:
    """Time the sensor's ticks until it has caught up, and then until it asks for a new day."""
    # Only now, because a child's peak memory starts at its parent's.
    import dagster as dg

    from ruhroh_assets.core.words import counted
    from ruhroh_assets.defs.definitions import build_definitions

    definitions, cursor = build_definitions(study), None
    sensor = definitions.resolve_sensor_def("new_evidence")
    with dg.DagsterInstance.local_temp(str(study / ".dagster")) as instance:
        for work, count in (("starts", 0), ("asks for a new day", 1)):
            if count:
                write_days(table, days + 2)
            time.sleep(4)  # the sensor waits for files that are being written
            walls, cpu, result = [], time.process_time(), None
            while not result or "next tick" in (result.skip_message or ""):
                context = dg.build_sensor_context(
                    instance, cursor, definitions=definitions, instance_ref=instance.get_ref()
                )
                started, result = time.monotonic(), sensor.evaluate_tick(context)
                cursor = result.cursor or cursor
                walls.append(time.monotonic() - started)
            assert len(result.run_requests) == count, result.skip_message
            ticks = f"{counted(len(walls), 'tick')}, the longest {max(walls):.0f} s"
            cpu = time.process_time() - cpu
            yield f"| The sensor {work} ({ticks}) | {cpu:.1f} | {sum(walls):.1f} | |"


def main(days: int, other: Path | None) -> None:
    for program in filter(None, (other, PROGRAM)):
        print(f"\n{program}\n\n| {days} windows | CPU s | Wall s | Peak MiB |\n|---|---|---|---|")
        with TemporaryDirectory() as scratch:
            table, rule = Path(scratch, "runs.csv"), {"every": "day", "baseline": "previous"}
            study = write_study(Path(scratch, "study"), table, "table", windows=rule)
            for row in timed_runs(program, study, table, days):
                print(row, flush=True)
            for row in timed_ticks(study, table, days) if program == PROGRAM else ():
                print(row, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30, Path(sys.argv[2]) if sys.argv[2:] else None)
