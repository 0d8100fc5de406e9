"""Synthetic Ruhroh result folders. Unedited, they give a publishable claim.

    folder = RuhrohFolder()
    folder.sample("small", 3).manifest["sample"]["weight"] = 2
    folder.exclude(folder.sample("small", 9))
    folder.write(tmp_path)

Everything is a plain dict until `write`, which computes the hashes of the suite and the traces.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ruhroh_assets.core.canonical import canonical_json, document_bytes, sha256
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.readers.ruhroh import REQUIRED_FILES, RESULT, TRACE
from ruhroh_assets_tests import ruhroh_documents as documents
from ruhroh_assets_tests.ruhroh_documents import CONNECTOR, observation, span

SUITE = "suites/synthetic/suite.json"
PLAN = "ruhroh-run-plan.json"
LEDGER = "ruhroh-rerun-ledger.json"
START = datetime(2026, 7, 1, 9, tzinfo=UTC)


@dataclass
class Sample:
    id: str
    planned: dict  # its entry in the plan
    result: dict
    trace: list[dict] | bytes | None  # spans, the file's exact bytes, or no file

    @property
    def manifest(self):
        return self.result["runManifest"]

    @property
    def envelope(self):
        return self.result["runAgent"]["economics"]

    def observe(self, *observations):
        """Replace the observations, with totals and a trace that follow from them."""
        wall_time_ms = self.envelope["runtime"]["wallTimeMs"]
        envelope = documents.envelope(*observations, wall_time_ms=wall_time_ms)
        self.result["runAgent"]["economics"] = envelope
        self.trace[-1]["resourceObservationRefs"] = [o["observationId"] for o in observations]

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        result = json.loads(json.dumps(self.result))
        if (trace := self.trace) is not None:
            if isinstance(trace, list):
                trace = b"".join(canonical_json(item) + b"\n" for item in trace)
            (folder / TRACE).write_bytes(trace)
            ref = {
                "artifact": f"/installed-agent/{TRACE}",
                "sha256": sha256(trace),
                "spanCount": trace.count(b"\n"),
                "coverage": "unknown",
            }
            result["runAgent"].get("economics", {}).setdefault("traceRef", ref)
        contents = {"result": result, "runManifest": result.get("runManifest", {})}
        contents["evalResult"] = result.get("evalResult", {})
        for key, name in REQUIRED_FILES.items():
            (folder / name).write_bytes(document_bytes(contents.get(key, {})))
        return folder / RESULT


def _sample(scenario, target, index, count, *, passed, rank, start):
    """`rank` makes each target dearer and slower than the one after it."""
    sample_id = f"{scenario}/{target}/{index}-of-{count}"
    seed, run_id = sha256(sample_id)[:16], f"{scenario}-{target}-{index}"
    tokens, wall_time_ms = 10_000 * rank + 100 * index, 30_000 * rank + 500 * index
    duration_ms = wall_time_ms + 5_000
    started = format_instant(start)
    planned = {
        "label": sample_id,
        "scenarioId": scenario,
        "adapter": target,
        "sampleId": sample_id,
        "sampleSeed": seed,
        "weight": 1,
        "runIndex": index,
        "runCount": count,
        "forwardedEnvKeys": [],
        "harborCommand": {"bin": "harbor", "args": ["run"], "display": "harbor run"},
        "benchmarkTarget": documents.planned_target(target),
    }
    session = {"continuityLevel": "workspace_only", "sessionHandle": run_id, "runIds": [run_id]}
    agent = {"adapterId": CONNECTOR, "adapterVersion": "1.0.0"} | session
    manifest = {
        "version": "ruhroh_run_manifest_v1",
        "runId": run_id,
        "scenario": {"id": scenario, "scenarioVersion": "1.0.0"},
        "benchmark": {"dataset": "synthetic", "adapter": "ruhroh-harbor"},
        "timing": {
            "startedAt": started,
            "endedAt": format_instant(start + timedelta(milliseconds=duration_ms)),
            "durationMs": duration_ms,
        },
        "loop": {"maxIterations": 3, "implementationIterationsUsed": 1, "stoppedReason": "done"},
        "sample": {"id": sample_id, "index": index, "count": count, "seed": seed, "weight": 1},
        "runAgent": agent | {"model": documents.model(target)},
        "benchmarkTarget": documents.planned_target(target)
        | {"actualModel": documents.model(target)},
    } | documents.controls()
    call = observation("call-1", tokens=tokens, usd=tokens / 100_000)
    bucket = "none" if passed else "goal_mismatch"
    result = {
        "version": "ruhroh_loop_result_v1",
        "runId": run_id,
        "adapter": "ruhroh-harbor",
        "dataset": "synthetic",
        "scenarioId": scenario,
        "task_id": scenario,
        "status": "completed" if passed else "failed",
        "failure_kind": bucket,
        "failureBucket": bucket,
        "score": int(passed),
        "iterationsUsed": 1,
        "implementationIterationsUsed": 1,
        "implementationStoppedReason": "done",
        "stoppedReason": "done",
        "duration_ms": duration_ms,
        "runAgentAdapterId": CONNECTOR,
        **session,
        "implementationRuns": [],
        "runAgent": agent | {"economics": documents.envelope(call, wall_time_ms=wall_time_ms)},
        "runManifest": manifest,
        "evalResult": documents.evaluation(passed),
        "artifactPaths": {key: f"/installed-agent/{name}" for key, name in REQUIRED_FILES.items()},
    }
    shared = {"traceId": f"trace-{seed}", "startedAt": started, "iteration": 1}
    trace = [
        span("turn-0001", kind="agent_turn", **shared),
        span(
            "call-0001",
            parentSpanId="turn-0001",
            inference={"provider": "example-ai", "model": target, "requestIdHash": sha256(run_id)},
            resourceObservationRefs=["call-1"],
            **shared,
        ),
    ]
    return Sample(sample_id, planned, result, trace)


class RuhrohFolder:
    """`passes` gives each target's accepted runs per scenario; its first samples are those."""

    def __init__(self, passes=None, runs=10, scenarios=("fix-bug",), min_runs=8, floor=0.15):
        passes = passes or {"large": 10, "small": 4}
        self.suite = documents.suite(scenarios, min_runs, floor)
        self.ledger = []  # entries; without any, no ledger is written
        self.samples = []  # those with a result
        for scenario in scenarios:
            for position, (target, passed) in enumerate(passes.items()):
                self.samples += [
                    _sample(
                        scenario,
                        target,
                        index,
                        runs,
                        passed=index <= passed,
                        rank=len(passes) - position,
                        start=START + timedelta(minutes=10 * (len(self.samples) + index - 1)),
                    )
                    for index in range(1, runs + 1)
                ]
        locked = ("id", "title", "suiteVersion", "scenarioIds", "scenarioVersions")
        self.plan = {
            "version": "ruhroh_run_plan_v1",
            "createdAt": format_instant(START - timedelta(hours=1)),
            "selection": {
                "scenarioDir": "scenarios",
                "suiteDir": "suites",
                "runs": runs,
                "adapters": list(passes),
            },
            "suite": {key: self.suite[key] for key in locked},
            "generated": {"generatedDir": "generated", "datasetPath": "generated/harbor"},
            "scenarios": [{"id": name, "title": name, "tier": "smoke"} for name in scenarios],
            "samples": [sample.planned for sample in self.samples],
        }

    def sample(self, target, index=1, scenario=None):
        prefix = f"{scenario or self.suite['scenarioIds'][0]}/{target}/{index}-of-"
        return next(sample for sample in self.samples if sample.id.startswith(prefix))

    def exclude(self, sample, **entry):
        """Put the sample in the rerun ledger. Take it out of `samples` to lose its result too."""
        self.ledger.append(documents.ledger_entry(sample.id, **entry))

    def write(self, root):
        """Writes the suite, plan, ledger and `results/<sample id>/`, and returns `root`."""
        source = {"suitePath": SUITE, "suiteSha256": sha256(document_bytes(self.suite))}
        plan = self.plan | {"suite": {"source": source} | self.plan["suite"]}
        files = {SUITE: self.suite, PLAN: plan}
        if self.ledger:
            files[LEDGER] = {"version": "ruhroh_rerun_ledger_v1", "entries": self.ledger}
        for name, document in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(document_bytes(document))
        for sample in self.samples:
            sample.write(root / "results" / sample.id)
        return root
