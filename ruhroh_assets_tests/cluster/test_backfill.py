"""The deployment of docs/deployment.md, from the files in deploy/, with a worker killed."""

import contextlib
import json
import os
import shutil
import signal
from collections import defaultdict

import pytest

from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.keys import STUDY_TAG, study_id
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets_tests.cluster.services import files_of, running, upload
from ruhroh_assets_tests.servers import BIN, eventually, graphql, serving
from ruhroh_assets_tests.studies import run_json, run_row, run_rows, table_study
from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.cluster

WINDOWS, BAD = [f"2025-{month:02}" for month in range(1, 9)], "2025-06"
PATIENCE = 900


def eight_months(folder):
    """Each is the next one's baseline. In June, two runs that differ have the same id."""
    rows = [*run_rows(months=range(1, 9)), run_row("a", 1, month=6, passed=False)]
    rows = [row | {"started_at": row["started_at"].replace("2026", "2025")} for row in rows]
    bills = [{"path": "bills/*.csv", "format": "table"}]
    table_study(folder, rows, bills=bills, windows={"every": "month", "baseline": "previous"})
    lines = [f"{row['run_id']},{row['started_at']},0.5,USD\n" for row in rows[:-1]]
    (folder / "bills").mkdir()
    (folder / "bills/all.csv").write_text("run_id,started_at,amount,currency\n" + "".join(lines))
    return folder


class Ui:
    def __init__(self, url, study):
        self.url, self.study = url, study_id(study)
        nodes = "nodes { name location { name } sensors { sensorState { id } } }"
        query = f"{{ repositoriesOrError {{ ... on RepositoryConnection {{ {nodes} }} }} }}"
        [own] = graphql(url, query)["repositoriesOrError"]["nodes"]
        location = own["location"]["name"]
        self.place = f'repositoryName: "{own["name"]}", repositoryLocationName: "{location}"'
        self.sensor = own["sensors"][0]["sensorState"]["id"]

    def ask(self, mutation):
        [answer] = graphql(self.url, f"mutation {{ {mutation} {{ __typename }} }}").values()
        assert "Error" not in answer["__typename"], answer

    def backfill(self):
        for window in WINDOWS:
            key = f'partitionsDefName: "windows", partitionKey: "{window}"'
            self.ask(f"addDynamicPartition(repositorySelector: {{{self.place}}}, {key})")
        job = f'partitionSetName: "evidence_partition_set", repositorySelector: {{{self.place}}}'
        what = f"selector: {{{job}}}, partitionNames: {json.dumps(WINDOWS)}"
        self.ask(f"launchPartitionBackfill(backfillParams: {{{what}}})")

    def runs(self):
        """By window, oldest first."""
        query = "{ runsOrError { ... on Runs { results { status tags { key value } } } } }"
        runs = defaultdict(list)
        for run in reversed(graphql(self.url, query)["runsOrError"]["results"]):
            tags = {tag["key"]: tag["value"] for tag in run["tags"]}
            # Other tests use the same database, and a run of `skipped_checks` has no window.
            if tags[STUDY_TAG] == self.study and "dagster/partition" in tags:
                runs[tags["dagster/partition"]].append(tags | {"status": run["status"]})
        return runs

    def statuses(self):
        return {window: [run["status"] for run in runs] for window, runs in self.runs().items()}

    def last_skip(self):
        selector = f'sensorSelector: {{{self.place}, sensorName: "new_evidence"}}'
        fields = "... on Sensor { sensorState { ticks(limit: 1) { skipReason } } }"
        sensor = graphql(self.url, f"{{ sensorOrError({selector}) {{ {fields} }} }}")
        return [tick["skipReason"] for tick in sensor["sensorOrError"]["sensorState"]["ticks"]]


def kill_part_way(ui, store, workers):
    """The window whose worker died with some of its assets recorded, if one is at that point."""
    for window, [run, *_] in ui.runs().items():
        if run["status"] != "STARTED" or window == BAD or not store.manifest(window).assets:
            continue
        [worker] = [own for log, own in workers.items() if task_of(run) in log.read_text()]
        os.killpg(worker.pid, signal.SIGSTOP)  # so that it can't finish while we look
        part_way = len(store.manifest(window).assets) < len(ASSETS) - 1 and store.is_locked(window)
        os.killpg(worker.pid, signal.SIGKILL if part_way else signal.SIGCONT)
        if part_way:
            return window
    return None


def task_of(run):
    return run["dagster-celery/task_id"]


def test_a_backfill_that_loses_a_worker_gives_the_bytes_of_a_local_run(remote, tmp_path):
    local, store = eight_months(tmp_path / "local"), Store(remote)
    upload(local, remote)
    # The sensor would run the windows itself. A store that it refuses holds it until it is off.
    write_atomically(obstacle := remote / "store/format.json", b"{}")
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    with contextlib.ExitStack() as stack:
        ui = Ui(stack.enter_context(serving(BIN / "ruhroh-assets", "ui", remote)), remote)
        ui.ask(f'stopSensor(id: "{ui.sensor}")')
        workers = {}
        for name in ("one", "two"):  # they share no folder, as on two machines
            (home := tmp_path / name).mkdir()
            shutil.copy(ROOT / "deploy/dagster.yaml", home)
            own = os.environ | {"DAGSTER_HOME": home, "RUHROH_STUDY": str(remote), "PATH": path}
            worker = running(home / "log", ROOT / "deploy/worker.sh", name, cwd=home, env=own)
            workers[home / "log"] = stack.enter_context(worker)
        eventually(lambda: all(" ready." in log.read_text() for log in workers), PATIENCE)
        eventually(lambda: None not in ui.last_skip())  # no tick is under way
        obstacle.unlink()
        ui.backfill()
        eventually(lambda: len(ui.runs()) == len(WINDOWS), PATIENCE)
        ui.ask(f'startSensor(sensorSelector: {{{ui.place}, sensorName: "new_evidence"}})')

        lost = eventually(lambda: kill_part_way(ui, store, workers), PATIENCE)
        assert not (remote / "evidence" / lost).exists()
        held = run_json(local, exits=3)["held_by"]  # while the cluster recovers
        eventually(lambda: ui.statuses()[lost][-1] == "SUCCESS", PATIENCE)
        eventually(lambda: ui.last_skip() == ["No source has changed."], PATIENCE)
        runs, statuses = ui.runs(), ui.statuses()

    assert held == {BAD: ["consistent"]}
    expected = {window: ["SUCCESS"] for window in WINDOWS}
    assert statuses == expected | {lost: ["CANCELED", "SUCCESS"], BAD: ["FAILURE"]}
    assert all("dagster/backfill" in runs[window][0] for window in WINDOWS)
    tasks = [task_of(run) for own in runs.values() for run in own]
    assert all(any(task in log.read_text() for task in tasks) for log in workers)

    for part in ("evidence", "store/windows"):
        ours = {name: own for name, own in files_of(local / part).items() if ".lock" not in name}
        assert files_of(remote / part) == ours
    bundles = [window for window in WINDOWS if (remote / "evidence" / window / "public").exists()]
    assert bundles == [window for window in WINDOWS if window != BAD]
    assert run_json(remote, exits=3)["held_by"] == held
