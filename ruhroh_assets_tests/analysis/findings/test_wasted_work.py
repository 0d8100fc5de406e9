"""The asset on files: synthetic trajectories, logs and traces, and real ones."""

import hashlib
import json
import shutil

import pytest

from ruhroh_assets.analysis.findings.wasted_work import Findings
from ruhroh_assets.readers.ruhroh import TRACE
from ruhroh_assets.report.views import view_of
from ruhroh_assets.sources.diagnostics import trajectories
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.analysis.findings.trajectories import (
    REFUSED,
    SECRET,
    WRITE,
    edit,
    harbor,
    shell,
    step,
)
from ruhroh_assets_tests.readers.eval_logs import example, stored_text, write_eval, write_json
from ruhroh_assets_tests.studies import cli, compute, run_row, table_study, write_settings
from ruhroh_assets_tests.support import FIXTURES, SHARED, needs_shared

pytestmark = pytest.mark.integration

LOOP = "retry_loop_amplification"


def advice(study):
    entries = compute(study, until="findings").get(Findings).entries
    return {entry["detector"]: entry for entry in reversed(entries)}


@pytest.mark.parametrize(
    ("steps", "tokens"),
    [
        ([shell("make")] * 3, 2000),
        ([shell("make"), shell("ls")] * 2, 1000),
        ([shell("make", "1 left"), shell("make", "done")], None),
        ([shell("make"), edit("a", "b"), shell("make")], None),
        ([shell("make"), shell("make") | {"is_copied_context": True}], None),
    ],
)
def test_loops_in_a_trajectory(tmp_path, steps, tokens):
    entry = advice(harbor(tmp_path, *steps))[LOOP]
    assert entry["status"] == ("candidate" if tokens else "clear")
    assert entry.get("atStake", {}).get("tokens") == tokens


@pytest.mark.parametrize(
    ("steps", "expected", "tokens"),
    [
        ([WRITE, edit("a", "b"), WRITE], "candidate", 200),
        ([edit("a", "b"), edit("b", "a")], "candidate", 100),
        ([shell("cat > /app/a.py << 'EOF'\n"), shell("cat <<E >/app/a.py\n")], "candidate", 100),
        ([WRITE, step("text_editor", command="undo_edit", path="/app/a.py")], "candidate", 100),
        ([WRITE, edit("a", "b"), edit("b", "c")], "clear", None),
        ([WRITE, shell("cat >> /app/a.py << EOF\n")], "clear", None),
        ([REFUSED, WRITE], "clear", None),
        ([shell("sed -i s/a/b/ a.py")], "not_observable", None),
    ],
)
def test_rework_in_a_trajectory(tmp_path, steps, expected, tokens):
    entry = advice(harbor(tmp_path, *steps))["rework"]
    assert (entry["status"], entry.get("atStake", {}).get("tokens")) == (expected, tokens)


def test_no_text_of_a_trajectory_is_kept(tmp_path):
    stored = stored_text(tmp_path / "study", harbor(tmp_path, WRITE, WRITE) / "jobs")
    assert "did not last" in stored
    assert SECRET not in stored
    assert "/app/a.py" not in stored


def test_a_changed_trajectory_is_read_again_and_a_strange_one_is_no_fault(tmp_path):
    assert advice(harbor(tmp_path, WRITE, WRITE))[LOOP]["status"] == "candidate"
    assert advice(harbor(tmp_path, WRITE, shell("ls")))[LOOP]["status"] == "clear"
    assert advice(harbor(tmp_path, WRITE, {"metrics": 3}))[LOOP]["status"] == "not_observable"


@pytest.mark.parametrize("write", [write_json, write_eval])
def test_inspect_events_without_graders_or_replays(tmp_path, write):
    def turn(number, **changes):
        used = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
        return [
            {"event": "model", "span_id": "solver", "output": {"usage": used}} | changes,
            {"event": "span_begin", "id": f"t{number}", "parent_id": "solver", "type": "tool"},
            {
                "event": "tool",
                "span_id": f"t{number}",
                "function": "bash",
                "arguments": {"cmd": "ls"},
            },
        ]

    log = example("inspect")
    log["samples"][0]["events"] = [
        {"event": "span_begin", "id": "solver", "type": "agent"},
        *turn(1),
        *turn(2),
        *turn(3, cache="read")[:1],
        {"event": "span_begin", "id": "scorer", "type": "scorer"},
        *turn(4, span_id="scorer")[:1],
        *turn(5, span_id="scorer")[:1],
    ]
    name = write(tmp_path / f"log.{write.__name__.removeprefix('write_')}", log).name
    write_settings(tmp_path, runs=[{"path": name, "format": "inspect"}])
    assert advice(tmp_path)[LOOP]["atStake"]["tokens"] == 1000


def test_a_ruhroh_span_can_tell_of_a_reverted_change(tmp_path):

    folder = shutil.copytree(FIXTURES / "ruhroh/results/fix-bug/large/1-of-3", tmp_path / "r/1")
    before = (folder / TRACE).read_bytes()
    after = before.replace(b'"kind"', b'"eventTypes":["change.reverted"],"kind"', 1)
    (folder / TRACE).write_bytes(after)
    old, new = (hashlib.sha256(content).hexdigest() for content in (before, after))
    for file in folder.glob("*.json"):
        file.write_text(file.read_text().replace(old, new))
    write_settings(tmp_path, runs=[{"path": "r", "format": "ruhroh"}])
    entry = advice(tmp_path)["rework"]
    assert (entry["status"], entry["traces"]["found"]) == ("candidate", 1)


def logged(folder, **settings):
    """Two targets, whose response logs differ only in the cache."""
    rows = [
        run_row(target, task, input_tokens=9000, output_tokens=300)
        for target in ("cold", "warm")
        for task in range(60)
    ]
    responses = [
        {
            "run": row["run_id"],
            "id": f"chatcmpl-{row['run_id']}-{turn}",
            "object": "chat.completion",
            "model": "m",
            "created": 1_783_000_000 + turn,
            "usage": {
                "prompt_tokens": 1000 * turn,
                "completion_tokens": 100,
                "prompt_tokens_details": {"cached_tokens": 1024 * (row["target"] == "warm")},
            },
        }
        for row in rows
        for turn in (2, 3, 4)
    ]
    calls = [{"path": "calls.jsonl", "format": "responses", "run_key": "run"}]
    prices = {"m": {"in": 2, "cachedIn": 0.2, "out": 10}}
    table_study(folder, rows, calls=calls, prices=prices, **settings)
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, responses)))
    return folder


CASE = {"detector": "cache_misuse", "target": "cold", "against": "warm"}


def test_only_a_named_counter_case_confirms(tmp_path):
    assert "counter_cases" in advice(logged(tmp_path))["cache_misuse"]["experiment"]
    entry = advice(logged(tmp_path, counter_cases=[CASE]))["cache_misuse"]
    assert entry["status"] == "confirmed"
    assert entry["atStake"] == {"tokens": 60 * 5000, "estimatedCost": {"USD": "0.54"}}


def test_findings_lead_to_their_evidence_and_hold_no_estimate(tmp_path):
    stored = compute(logged(tmp_path, counter_cases=[CASE])).get(Findings)
    [finding] = [f for f in stored.document.findings if f.status == "confirmed"]
    results = stored.json(Findings.EVIDENCE)["results"]
    cited = [results[int(ref.pointer.rpartition("/")[2])] for ref in finding.evidence_refs]
    assert [entry["target"] for entry in cited] == ["cold", "warm"]
    assert {ref.sha256 for ref in finding.evidence_refs} == {
        stored.ref(Findings.EVIDENCE)["sha256"]
    }
    assert b"USD" not in stored.files[Findings.FILE] + stored.files[Findings.EVIDENCE]


def test_a_misspelt_target_is_named(tmp_path):
    state = compute(logged(tmp_path, counter_cases=[CASE | {"target": "could"}]))
    assert "Did you mean cold?" in view_of("findings", state).lines[-1]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([CASE | {"against": "cold"}], "another target"),
        ([CASE, CASE | {"against": "other"}], "one counter-case"),
        ([CASE | {"detector": "cache"}], "cache_misuse"),
    ],
)
def test_bad_counter_cases(tmp_path, cases, message):
    output = cli("run", table_study(tmp_path, counter_cases=cases), exits=1).output
    assert message in " ".join(output.split())


def test_runs_alone_say_what_each_detector_lacks(tmp_path):
    entries = advice(table_study(tmp_path)).values()
    assert [entry["status"] for entry in entries] == ["not_observable"] * 6
    assert all(entry["missing"] and entry["remedy"] for entry in entries)


def test_finding_nothing_says_how_little_was_examined(tmp_path):
    rows = [run_row("a", task, fingerprint="fp" * (task < 2)) for task in range(12)]
    assert view_of("findings", compute(table_study(tmp_path, rows))).headline == (
        "None found in what could be examined. Detectors that ran: 1 of 6. Examined in 2 of 12 "
        "runs: unpinned model alias. Not examined, for lack of evidence: context amplification, "
        "retry loops, unnecessary reasoning, cache misuse and rework."
    )


@needs_shared
def test_real_trajectories(tmp_path):
    jobs = SHARED / "data/harbor-mi"
    history = 0
    for file in jobs.glob("**/*_final/**/trajectory.json"):
        steps = json.loads(file.read_text())["steps"]
        prompts = [step["metrics"]["prompt_tokens"] for step in steps if "metrics" in step]
        history += sum(size - prompts[0] for size in prompts[:-1])
    write_settings(tmp_path, runs=[{"path": str(jobs), "format": "harbor"}])
    state = compute(tmp_path)
    stored = state.get(Findings)
    assert "in 2 of the 3 runs measured (of 14)" in view_of("findings", state).lines[0]
    found = stored.document.findings
    [candidate] = [finding for finding in found if finding.status == "candidate"]
    assert candidate.measurements.repeated_input_tokens == history


def test_a_changed_trajectory_changes_the_data_version(tmp_path):
    def digest(*steps):
        sources = Sources(Study.open(harbor(tmp_path, *steps)))
        return trajectories.load(sources, sources.window("all")).digest

    assert digest(shell("make")) == digest(shell("make")) != digest(shell("ls"))
