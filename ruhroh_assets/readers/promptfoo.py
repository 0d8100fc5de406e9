"""promptfoo's JSON output: one run for each test, prompt, provider and repeat."""

import re
from collections import Counter
from collections.abc import Iterator

from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.json_fields import (
    fingerprint,
    known_text,
    opening,
    parsed,
    plain_name,
    reordered,
    set_estimate,
    set_tokens,
    without_zeros,
)
from ruhroh_assets.readers.promptfoo_output import Output, Provider, Result, System, systems_of
from ruhroh_assets.readers.systems import harness_controls
from ruhroh_assets.technical.model_usage import unknown_text
from ruhroh_assets.technical.runs import Run, Span, status_for
from ruhroh_assets.technical.usage_shapes import value_at

_OPENING = re.compile(
    r'\s*\{\s*(?:"evalId"\s*:|"results"\s*:\s*\{\s*"version"\s*:\s*\d+\s*,\s*"timestamp")'
)
_KEYS = ("evalId", "results", "config", "shareableUrl", "metadata", "vars", "runtimeOptions")
_LONG_CACHE = re.compile(r"\bttl\W{1,8}\d+h\b")


class PromptfooSettings(SourceSettings):
    scenario: Text | None = None
    by_prompt: bool = False  # each prompt of a provider is a target of its own
    count_replayed_cost: bool = False


class PromptfooReader(Reader[PromptfooSettings]):
    name = "promptfoo"
    title = "promptfoo results"
    section = "runs"
    settings = PromptfooSettings
    infrastructure_errors = ("provider_error", "grader_error")

    def recognise(self, file: SourceFile) -> Json | None:
        start = opening(file)
        if _OPENING.match(start) and '"results"' in start:
            return {}
        summary = reordered(file, _KEYS).get("results")
        return {} if isinstance(summary, dict) and {"results", "stats"} <= summary.keys() else None

    def read(self, unit: Unit, settings: PromptfooSettings) -> Iterator[Item]:
        evaluation = _Evaluation(unit.main, parsed(Output, unit.main.json(), unit.main), settings)
        yield from evaluation.runs()
        yield from evaluation.other_models()
        yield from evaluation.gaps()


def _task(row: Result) -> str:
    """Return a test's name, from its content: its position changes with each repeat and edit."""
    test = row.test_case
    inputs = test.vars or row.vars or None
    content = (test.description, inputs) if test.description or inputs else (test.assertions,)
    return f"test-{fingerprint(*content)[:12]}"


def _unknown_usage(row: Result, system: System) -> list[str]:
    """Return the names of what the provider may charge for, and the result doesn't count."""
    names = [*row.usage.unknown, *system.paid_tools]
    if row.usage.tokens.cache_write_tokens and _LONG_CACHE.search(f"{row.prompt}{system.request}"):
        names.append("cache_control.ttl")
    return names


class _Evaluation:
    def __init__(self, file: SourceFile, output: Output, settings: PromptfooSettings) -> None:
        self._file, self._settings = file, settings
        summary, metadata = output.results, output.metadata
        self._rows, self._stats, self._at = summary.results, summary.stats, summary.timestamp
        self._id = fingerprint(output.eval_id, self._at) if self._at else file.sha256
        self._release = metadata.promptfoo_version if metadata else None
        self._systems = systems_of(output)
        providers = {(system.provider.id, system.provider.label) for system in self._systems}
        self._labels = Counter(name for name, _ in providers)
        self._tests = fingerprint(sorted({fingerprint(r.test_case.assertions) for r in self._rows}))
        checks = {(_task(row), fingerprint(row.test_case.assertions)) for row in self._rows}
        self._tests_of_task = Counter(task for task, _ in checks)
        shown = sum(row.usage.sides for row in self._rows)
        self._unexplained = max(0, self._stats.token_usage.sides - shown)

    def runs(self) -> Iterator[Run | LeftOut]:
        for index, (row, system) in enumerate(zip(self._rows, self._systems, strict=True)):
            if row.test_case.provider_output:
                yield LeftOut("an answer that its test supplied", 1, self._at)
                continue
            prompt = fingerprint(row.prompt_id or row.prompt)[:12]
            target = self._target(system.provider)
            score = float(row.success) if row.judged else None
            run = Run(
                file=self._file.ref,
                place=f"results.results[{index}]",
                run_id=plain_name(row.id) if row.id else f"{self._id[:16]}-{index}",
                answer_hash=self._answer(row),
                replayed=row.replayed,
                target=f"{target}::prompt-{prompt}" if self._settings.by_prompt else target,
                connector="promptfoo",
                scenario=self._settings.scenario or self._file.source_id,
                task=_task(row),
                started_at=self._at,
                status=status_for(score),
                score=score,
                error_type=row.error_type,
                wall_time_ms=None if row.replayed else row.latency_ms,
                identity=system.identity,
                controls=self._controls(system, prompt),
            )
            run.provider, run.model, run.price_tier, run.region = system.rates
            self._set_consumption(run, row, system)
            yield run

    def _answer(self, row: Result) -> str:
        """Return a hash that a result shares with its replays, also after an assertion's edit."""
        task, output = _task(row), row.response and row.response.output
        # Tests that differ only in what they assert are not replays of each other.
        assertions = row.test_case.assertions if self._tests_of_task[task] > 1 else None
        prompt = row.prompt_id, value_at(row.prompt, "raw")
        return fingerprint(task, assertions, prompt, row.repeat_index or 0, output)[:32]

    def _target(self, provider: Provider) -> str:
        """Return the target's name."""
        # The label tells apart two configurations of a model, and stands in for a URL or path.
        name, label = plain_name(provider.id), provider.label and plain_name(provider.label)
        if label and self._labels[provider.id] > 1:
            return f"{name}::{label}"
        return label if label and name != provider.id else name

    def _controls(self, system: System, prompt: str) -> str | None:
        release = self._release and plain_name(self._release)
        controls = harness_controls("promptfoo", release, plain_name(system.provider.id)) | {
            "agentPromptVersions": prompt,
            "evaluatorPromptVersions": f"sha256:{self._tests}",
            "effectiveCapabilitiesHashes": system.declaration_hash,
        }
        return known_text(controls)

    def _set_consumption(self, run: Run, row: Result, system: System) -> None:
        """Give the run its usage and cost. A replay's are missing: its outcome wasn't free."""
        usage, unknown = row.usage, _unknown_usage(row, system)
        tokens = usage.tokens
        whole = not self._unexplained and not (usage.sides and tokens.unexplained)
        if not row.replayed and (counts := without_zeros(tokens)).reported():
            set_tokens(run, counts)
            run.token_coverage = "complete" if whole and not usage.unknown else "partial"
            run.unknown_usage = unknown_text(unknown)
            if usage.sides and usage.cache_reads == 0:
                run.cached_input_tokens = 0
        spent = self._settings.count_replayed_cost or not row.replayed
        # 0 stands for a model without a price.
        if row.cost and spent and system.is_priced_by(self._release):
            set_estimate(run, row.cost)
            run.cost_coverage = "complete" if whole and not unknown else "partial"

    def other_models(self) -> Iterator[Span]:
        """Yield what graders, attackers and test generators used. It has no model and no run."""
        paid = self._stats.token_usage.incurred_token_usage or self._stats.token_usage
        parts = (paid.assertions, paid.attacker, paid.generation)
        used = [part for part in parts if part and part.sides]
        if used:
            yield Span(
                file=self._file.ref,
                run_id=None,
                trace_id=self._id[:32],
                span_id=self._id[32:48],
                kind="inference",
                status="ok",
                started_at=self._at,
                input_tokens=sum(part.prompt or 0 for part in used),
                output_tokens=sum(part.completion or 0 for part in used),
                total_tokens=sum(part.sides for part in used),
                summed=True,
            )

    def gaps(self) -> Iterator[Item]:
        """Yield what the file lacks: results, usage or prices."""
        stats, rows = self._stats, self._rows
        stated = stats.successes + stats.failures + stats.errors
        export = "Export the whole evaluation again with `promptfoo export eval`."
        if stated > len(rows):
            yield LeftOut("a result that its file doesn't hold", stated - len(rows), self._at)
            yield self._gap(f"holds {len(rows):,} of its {counted(stated, 'result')}", export)
        if self._unexplained:
            tokens = counted(self._unexplained, "token")
            yield self._gap(f"counts {tokens} in its totals that no result shows", export)
        pairs = zip(rows, self._systems, strict=True)
        paid = [(row, system) for row, system in pairs if row.usage.sides and not row.replayed]
        if unknown := sorted({name for pair in paid for name in _unknown_usage(*pair)}):
            problem = f"has usage that can't be priced ({listed(unknown)})"
            yield self._gap(problem, "Its cost is a lower bound. Add the bill for the whole cost.")
        unpriced = sorted({self._target(system.provider) for row, system in paid if not row.cost})
        if unpriced and any(row.cost for row in rows):
            remedy = "Give promptfoo a price for every provider, or use the estimated view."
            yield self._gap(f"has no cost for {listed(unpriced)}", remedy)

    def _gap(self, problem: str, remedy: str) -> Fault:
        return Fault(self._file.ref, None, problem, remedy, "coverage", self._at)
