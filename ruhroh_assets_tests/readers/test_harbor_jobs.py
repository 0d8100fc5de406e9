"""Where a trial's own totals are not the whole story. All values are synthetic."""

import json
import shutil

import pytest

from ruhroh_assets.analysis.findings.traces import Move
from ruhroh_assets.readers.trajectories import AtifReader
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.duplicates import distinct_runs
from ruhroh_assets.technical.identity import conflicting_targets, parts_of
from ruhroh_assets.technical.reviews import lost_run_ids
from ruhroh_assets.technical.runs import Run
from ruhroh_assets_tests.readers.harbor_trials import READER, atif, facts, usage, write_trial
from ruhroh_assets_tests.readers.run_sources import read_source
from ruhroh_assets_tests.studies import compute, write_settings
from ruhroh_assets_tests.support import FIXTURES

FIGURES = ("total_tokens", "token_coverage", "cost", "cost_coverage")
CLAUDE = {"agent": {"model_name": "anthropic/claude-opus-4-6"}}


def runs_in(root, **options):
    reading = read_source(READER, root, **options)
    distinct = distinct_runs(reading.table(Run))
    assert reading.faults == distinct.faults == []
    return distinct.runs


def call(model, given, output, cached=0, second=0, **extra):
    metrics = {"prompt_tokens": given, "completion_tokens": output, "cached_tokens": cached}
    return {
        "source": "agent",
        "timestamp": f"2026-07-01T00:00:{second:02}Z",
        "model_name": model,
        "metrics": metrics | {"extra": extra},
    }


def trajectory(*calls, **more):
    return json.dumps({"schema_version": "ATIF-v1.7", "steps": calls} | more)


def write_steps(root, agent, results, logs=(), **config):
    steps = [{"step_name": f"s{n}", "agent_result": used} for n, used in enumerate(results)]
    changes = {"agent_info": {"name": agent}, "config": {"agent": config}, "step_results": steps}
    folder = write_trial(root, agent_result=None, **changes)
    for number, log in enumerate(logs):
        (folder / f"steps/s{number}/agent").mkdir(parents=True)
        (folder / f"steps/s{number}/agent/trajectory.json").write_text(log)


def by_model(root):
    parts = json.loads(*facts(root, "usage_by_model"))
    return [(part.get("model"), part["total_tokens"]) for part in parts]


def test_a_job_that_harbor_ran_against_a_mock():
    reading = read_source(READER, FIXTURES / "harbor-mock-job")
    steps, retried = reading.table(Run).to_pylist()
    assert (steps["total_tokens"], steps["token_coverage"]) == (2_100_000, "complete")
    assert [
        (part.get("model"), part["total_tokens"]) for part in json.loads(steps["usage_by_model"])
    ] == [
        (None, 220_000),
        ("claude-haiku-4-5", 1_880_000),
    ]
    assert (retried["retry_attempts"], retried["token_coverage"]) == (1, "partial")
    assert [(item.count, item.duplicate) for item in reading.left_out] == [(1, False)]


@pytest.mark.parametrize(
    ("agent", "second", "expected"),
    [
        ("codex", usage(300, 0, 10, 0.3), (310, "complete", "0.3", "complete")),
        ("claude-code", usage(300, 0, 10, 0.3), (310, "complete", "0.3", "partial")),
        ("opencode", usage(300, 0, 10, 0.3), (415, "complete", "0.4", "complete")),
        ("unheard-of", usage(300, 0, 10, 0.3), (310, "partial", "0.3", "partial")),
        ("codex", usage(30, 0, 1, 0.03), (105, "partial", "0.1", "partial")),
        ("codex", None, (105, "partial", "0.1", "partial")),
    ],
)
def test_resumed_steps(tmp_path, agent, second, expected):
    write_steps(tmp_path, agent, [usage(100, 0, 5, 0.1), second], resume_trajectory=True)
    assert facts(tmp_path, *FIGURES) == expected


def test_a_loaded_session_may_make_the_figures_too_high(tmp_path):
    write_trial(tmp_path, config={"agent": {"load_trajectory": "sessions/earlier.jsonl"}})
    assert facts(tmp_path, "token_coverage", "cost_coverage") == ("unknown", "unknown")


def test_each_steps_trajectory_stands_in_for_its_figures(tmp_path):
    write_steps(tmp_path, "any", [None, None], [atif(100, 5, 0.25), atif(200, 5, 0.5)])
    assert facts(tmp_path, *FIGURES) == (310, "complete", "0.75", "complete")


@pytest.mark.parametrize(("resumed", "inputs"), [(True, [10, 20]), (False, [10, 10, 20])])
def test_the_detectors_see_each_call_of_each_step_once(tmp_path, resumed, inputs):
    first, second = call("m", 10, 1), call("m", 20, 1, second=1)
    logs = [trajectory(first), trajectory(first, second)]
    write_steps(tmp_path, "codex", [None, None], logs, resume_trajectory=resumed)
    assert read_source(AtifReader(), tmp_path).table(Move)["input_tokens"].to_pylist() == inputs


def test_a_continued_trajectory_is_read_to_its_end(tmp_path):
    folder = write_trial(tmp_path, agent_result=None, trajectory=atif(100, 5, 0.25))
    (folder / "agent/trajectory.cont-1.json").write_text(atif(300, 9, 0.5))
    assert facts(tmp_path, *FIGURES) == (309, "complete", "0.5", "complete")


RETRYING = "Trial task__0000002 failed with exception ApiError. Retrying in 1.00 seconds...\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"result.json": '{"stats": {"n_retries": 0}}'}, ["complete", "complete"]),
        ({"result.json": '{"stats": {"n_retries": 1}}'}, ["partial", "partial"]),
        ({"result.json": '{"stats": {}, "status": {"n_retries": 1}}'}, ["partial", "partial"]),
        ({"result.json": '{"stats": {"n_retries": 2}}', "job.log": RETRYING}, ["partial"] * 2),
        ({"result.json": '{"stats": {}}', "job.log": RETRYING}, ["complete", "partial"]),
        ({"config.json": '{"orchestrator": {"retry": {"max_retries": 2}}}'}, ["partial"] * 2),
        ({"config.json": '{"retry": {"max_retries": 2}}', "job.log": ""}, ["complete"] * 2),
        ({"task__0000003/config.json": "{}"}, ["complete", "complete"]),
        ({"task__0000003/agent/output.txt": "work"}, ["partial", "partial"]),
    ],
)
def test_lost_attempts_leave_lower_bounds_in_every_copy_of_the_job(tmp_path, files, expected):
    write_trial(tmp_path), write_trial(tmp_path, 2)
    job = tmp_path / "target/job"
    shutil.copytree(job, job.with_name("earlier-copy"))
    for name, text in files.items():
        (job / name).parent.mkdir(parents=True, exist_ok=True)
        (job / name).write_text(text)
    runs = runs_in(tmp_path)
    assert runs["cost_coverage"].to_pylist() == runs["token_coverage"].to_pylist() == expected


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"inputTokens": 600, "outputTokens": 20, "cachedReadTokens": 50}, (670, "partial")),
        (None, (None, "unavailable")),
    ],
)
def test_a_simulated_users_usage_is_not_the_agents(tmp_path, reported, expected):
    result = usage(40, 0, 3, 0.01) | {"metadata": {"acp_target_usage": reported}}
    write_trial(tmp_path, agent_result=result, config={"user_agent": {"name": "user"}})
    assert facts(tmp_path, *FIGURES) == (*expected, None, "unavailable")


def regrade(root, number, source, reward):
    config = {"source_trial": {"action": "regrade", "trial_id": f"trial-{source}"}}
    verdict = None if reward is None else {"rewards": {"reward": reward}}
    changes = {"finished_at": f"2026-08-0{number}T00:00:00Z", "agent_execution": None}
    return write_trial(root, number, config=config, verifier_result=verdict, **changes)


def test_a_regrade_is_a_new_verdict_and_no_new_run(tmp_path):
    original = write_trial(tmp_path)
    regrade(tmp_path, 2, 1, 0.25), regrade(tmp_path, 3, 2, 0.5), regrade(tmp_path, 4, 1, None)
    assert facts(tmp_path, "run_id", "score", "wall_time_ms") == ("trial-1", 0.5, 420_000)
    shutil.rmtree(original)
    assert facts(tmp_path, "run_id", "score") == ("trial-1", 0.5)


def test_an_installation_is_no_run_and_a_newer_format_is_refused(tmp_path):
    write_trial(tmp_path, config={"install_only": True}), write_trial(tmp_path, 2, schema_version=2)
    reading = read_source(READER, tmp_path)
    assert (len(reading.table(Run)), len(reading.left_out)) == (0, 1)
    assert [fault.place for fault in reading.faults] == ["schema_version"]


def test_full_marks_on_the_steps_before_a_crash_are_no_pass(tmp_path):
    steps = [{"verifier_result": {}}, {"exception_info": {"exception_type": "RuntimeError"}}]
    write_trial(tmp_path, step_results=steps)
    assert facts(tmp_path, "status") == ("unscored",)


def test_usage_by_model(tmp_path):
    models = {"claude-opus-4-6": usage(100, 0, 10, 1), "claude-haiku-4-5": usage(900, 0, 40, 0.5)}
    split = [(None, 110), ("claude-haiku-4-5", 940)]
    write_trial(tmp_path, config=CLAUDE, agent_result=usage(1000, 0, 50) | {"model_usage": models})
    assert by_model(tmp_path) == split
    assert facts(tmp_path, *FIGURES) == (1050, "complete", "1.5", "complete")
    # Totals that leave a subagent out
    write_trial(
        tmp_path, config=CLAUDE, agent_result=usage(100, 0, 10, 1) | {"model_usage": models}
    )
    assert facts(tmp_path, *FIGURES) == (1050, "complete", "1.5", "complete")
    # Totals that hold more than the models do
    write_trial(tmp_path, config=CLAUDE, agent_result=usage(1200, 0, 50) | {"model_usage": models})
    assert by_model(tmp_path) == [*split, (None, 200)]
    assert facts(tmp_path, "unknown_usage", "cost_coverage") == ("tokens_without_model", "partial")


def test_a_trajectorys_calls_show_models_cache_writes_and_searches(tmp_path):
    paid = {"cache_creation_input_tokens": 30, "server_tool_use": {"web_search_requests": 2}}
    subagent = {"agent": {"model_name": "claude-haiku-4-5"}, "steps": [call(None, 900, 40)]}
    log = trajectory(
        call("claude-opus-4-6", 100, 10, 50, service_tier="standard", duration_ms=9, **paid),
        subagent_trajectories=[subagent],
    )
    write_trial(tmp_path, config=CLAUDE, agent_result=usage(1000, 50, 50), trajectory=log)
    assert by_model(tmp_path) == [(None, 110), ("claude-haiku-4-5", 940)]
    names = ("cache_write_tokens", "extras", "unknown_usage", "price_tier")
    assert facts(tmp_path, *names) == (30, '{"web_searches": 2}', None, None)


@pytest.mark.parametrize(
    ("result", "extra", "expected"),
    [
        ({"n_searches": 3}, {}, ("n_searches", "partial")),
        ({"n_searches": 0, "note": "text"}, {}, (None, "complete")),
        ({}, {"audio_tokens": 4}, ("audio_tokens", "complete")),
        ({}, {"iterations": [{"type": "advisor_message"}]}, ("iterations", "complete")),
        ({"n_cache_tokens": 50}, {}, ("cache_write_tokens", "complete")),
    ],
)
def test_usage_that_we_cannot_price_is_named(tmp_path, result, extra, expected):
    log = trajectory(call("claude-opus-4-6", 100, 5, **extra))
    write_trial(tmp_path, config=CLAUDE, agent_result=usage(100, 0, 5, 1) | result, trajectory=log)
    assert facts(tmp_path, "unknown_usage", "cost_coverage") == expected


def test_a_requested_tier_and_endpoint(tmp_path):
    agent = {"model_name": "openai/gpt-5", "kwargs": {"llm_kwargs": {"service_tier": "priority"}}}
    write_trial(tmp_path, config={"agent": agent | {"env": {"OPENAI_BASE_URL": "gateway.example"}}})
    assert facts(tmp_path, "price_tier", "provider") == ("priority", None)


@pytest.mark.parametrize(
    ("agent", "conflicts"),
    [
        ({"kwargs": {"reasoning_effort": "low"}}, True),
        ({"kwargs": {"system_prompt": "SECRET"}}, True),
        ({"env": {"MAX_THINKING_TOKENS": "8000"}}, True),
        ({"skills": ["SECRET/skill"]}, True),
        ({"mcp_servers": [{"name": "search", "url": "https://SECRET.example"}]}, True),
        ({"import_path": "agents:Other"}, True),
        ({"kwargs": {"api_key": "SECRET", "run_id": "7"}}, False),
        ({"kwargs": {"api_base": "http://SECRET.example/v1"}}, True),
        ({"env": {"ANTHROPIC_BASE_URL": "https://SECRET.example"}}, True),
        ({"kwargs": {"api_base": "https://api.openai.com/v1"}}, False),
        ({"kwargs": {"prompt_template_path": "/tmp/SECRET.j2"}}, True),
        ({"kwargs": {"payload_dir": "/tmp/tmp.SECRET1234"}}, False),
        ({"env": {"DEPLOY": "SECRET", "MODEL_API_KEY": "SECRET"}, "n_concurrent": 2}, False),
    ],
)
def test_settings_are_identity_and_secrets_stay_out(tmp_path, agent, conflicts):
    write_trial(tmp_path, config={}), write_trial(tmp_path, 2, config={"agent": agent})
    runs = runs_in(tmp_path)
    assert bool(conflicting_targets(runs)) == conflicts
    assert "secret" not in str(runs.to_pylist()).lower()


def test_a_split_target_is_named_by_its_settings(tmp_path):
    write_trial(tmp_path, config={})
    write_trial(tmp_path, 2, config={"agent": {"kwargs": {"reasoning_effort": "low"}}})
    names = set(parts_of("target", runs_in(tmp_path, target="folder")).values())
    assert names == {"target (default settings)", "target (reasoning_effort=low)"}


@pytest.mark.parametrize(
    ("name", "target", "conflicts"),
    [("depth", "agent_and_model", True), ("depth", "folder", False), ("max_turns", "folder", True)],
)
def test_a_custom_agents_own_arguments(tmp_path, name, target, conflicts):
    for number in (1, 2):
        agent = {"import_path": "agents:Custom", "kwargs": {name: number}}
        write_trial(tmp_path, number, config={"agent": agent})
    runs = runs_in(tmp_path, target=target)
    assert bool(conflicting_targets(runs)) == conflicts
    assert (len(runs["controls"].unique()) == 2) != conflicts


def test_whose_failure_it_was(tmp_path):
    errors = ("ApiResponseStalledError", "Timeout", "AgentTimeoutError", "CancelledError")
    for number, error in enumerate(errors):
        changes = {"exception_info": {"exception_type": error}, "verifier_result": None}
        write_trial(tmp_path, number, **changes)
    assert lost_run_ids(runs_in(tmp_path), READER.infrastructure_errors) == ["trial-0", "trial-1"]


@pytest.mark.parametrize("windows", [[{"id": "all"}], {"every": "month"}])
def test_a_window_is_stale_once_its_job_shows_lost_attempts(tmp_path, windows):
    job = write_trial(tmp_path / "jobs").parent
    (job / "task__0000002").mkdir()
    (job / "task__0000002/config.json").write_text("{}")
    write_settings(tmp_path, runs=[{"path": "jobs", "format": "harbor"}], windows=windows)

    def stored():
        sources = Sources(Study.open(tmp_path))
        return WindowState.of(sources, *sources.windows.values())

    compute(tmp_path, stored().window.id, until="technical_outcomes")
    assert "technical_outcomes" in stored().current
    (job / "task__0000002/steps/one/agent").mkdir(parents=True)
    (job / "task__0000002/steps/one/agent/log.txt").write_text("work")
    assert "technical_outcomes" not in stored().current
