"""promptfoo's JSON output: one run for each test, prompt, provider and repeat."""

import re
from collections import Counter
from collections.abc import Iterator

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import Json, Text, compact
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import exact_sum, show_money
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.eval_logs import (
    estimated_cost,
    fingerprint,
    opening,
    parsed,
    plain_name,
    reordered,
    token_columns,
)
from ruhroh_assets.readers.names import provider_and_model
from ruhroh_assets.readers.promptfoo_output import Output, Provider, Result
from ruhroh_assets.technical.runs import Run, Span

_OPENING = re.compile(
    r'\s*\{\s*(?:"evalId"\s*:|"results"\s*:\s*\{\s*"version"\s*:\s*\d+\s*,\s*"timestamp")'
)
_KEYS = ("evalId", "results", "config", "shareableUrl", "metadata", "vars", "runtimeOptions")
# `vendor:model`, or `vendor:api:model`.
_MODEL = re.compile(r"([\w-]+):(?:(?:chat|completion|responses|messages|converse):)?(.+)")
_SCRIPTS = ("exec", "file", "golang", "python", "ruby", "webhook")


class PromptfooSettings(SourceSettings):
    scenario: Text | None = None
    by_prompt: bool = False  # each prompt of a provider is a target of its own
    count_replayed_cost: bool = False


class PromptfooReader(Reader[PromptfooSettings]):
    name = "promptfoo"
    title = "promptfoo results"
    section = "runs"
    settings = PromptfooSettings
    infrastructure_errors = ("provider_error",)

    def recognise(self, file: SourceFile) -> Json | None:
        start = opening(file)
        if _OPENING.match(start) and '"results"' in start:
            return {}
        summary = reordered(file, _KEYS).get("results")
        return {} if isinstance(summary, dict) and {"results", "stats"} <= summary.keys() else None

    def read(self, unit: Unit, settings: PromptfooSettings) -> Iterator[Item]:
        evaluation = _Evaluation(unit.main, parsed(Output, unit.main.json(), unit.main), settings)
        yield from evaluation.runs()
        yield from evaluation.grading()
        yield from evaluation.gaps()


def _task(row: Result) -> str:
    """By content, since a test's position changes with each repeat and each edit of the list."""
    test = row.test_case
    inputs = test.vars or row.vars or None
    content = (test.description, inputs) if test.description or inputs else (test.assertions,)
    return f"test-{fingerprint(*content)[:12]}"


def _model(provider: Provider) -> Json:
    named = _MODEL.fullmatch(plain_name(provider.id))
    if not named or named[1] in _SCRIPTS:
        return {}
    vendor, model = provider_and_model(f"{named[1]}/{named[2]}", own_endpoint=False)
    return {"provider": vendor, "model": model}


class _Evaluation:
    def __init__(self, file: SourceFile, output: Output, settings: PromptfooSettings) -> None:
        self._file, self._output, self._settings = file, output, settings
        summary = output.results
        self._rows, self._stats, self._at = summary.results, summary.stats, summary.timestamp
        self._id = fingerprint(output.eval_id, self._at) if self._at else file.sha256
        providers = {(row.provider.id, row.provider.label) for row in self._rows}
        self._labels = Counter(name for name, _ in providers)
        self._tests = fingerprint(sorted({fingerprint(r.test_case.assertions) for r in self._rows}))
        shown = sum(row.usage.sides for row in self._rows)
        self._unexplained = max(0, self._stats.token_usage.sides - shown)

    def runs(self) -> Iterator[Run]:
        for index, row in enumerate(self._rows):
            prompt = fingerprint(row.prompt_id or row.prompt)[:12]
            target, model = self._target(row.provider), _model(row.provider)
            identity = {"requestedModel": {"model": plain_name(row.provider.id)}}
            yield Run(
                file=self._file.ref,
                place=f"results.results[{index}]",
                run_id=plain_name(row.id) if row.id else f"{self._id[:16]}-{index}",
                target=f"{target}::prompt-{prompt}" if self._settings.by_prompt else target,
                connector="promptfoo",
                scenario=self._settings.scenario or self._file.source_id,
                task=_task(row),
                started_at=self._at,
                status=("passed" if row.success else "failed") if row.judged else "unscored",
                score=float(row.success) if row.judged else None,
                error_type="provider_error" if row.errored else None,
                wall_time_ms=None if row.replayed else row.latency_ms,
                identity=canonical_json(identity).decode(),
                controls=self._controls(row.provider, prompt),
                **model,
                **self._consumption(row),
            )

    def _target(self, provider: Provider) -> str:
        """The label tells apart two configurations of a model, and stands in for a URL or path."""
        name, label = plain_name(provider.id), provider.label and plain_name(provider.label)
        if label and self._labels[provider.id] > 1:
            return f"{name}::{label}"
        return label if label and name != provider.id else name

    def _controls(self, provider: Provider, prompt: str) -> str:
        metadata, config = self._output.metadata, self._output.config
        release = metadata and metadata.promptfoo_version and plain_name(metadata.promptfoo_version)
        declared = config.providers if config and isinstance(config.providers, list) else []
        options = [
            item.get("config")
            for item in declared
            if isinstance(item, dict)
            and (item.get("id"), item.get("label") or None) == (provider.id, provider.label or None)
        ]
        controls = {
            "adapterVersions": release,
            "harnesses": f"promptfoo@{release}" if release else "promptfoo",
            "agentModels": plain_name(provider.id),
            "agentPromptVersions": prompt,
            "evaluatorPromptVersions": f"sha256:{self._tests}",
            "effectiveCapabilitiesHashes": fingerprint(options) if options else None,
        }
        return canonical_json(compact(controls)).decode()

    def _consumption(self, row: Result) -> Json:
        """A replayed row used nothing now, but its outcome wasn't free: so missing, not zero."""
        tokens, whole = row.usage.tokens, not self._unexplained
        facts = {} if row.replayed else token_columns(tokens)
        if facts:
            facts["token_coverage"] = "complete" if whole and not tokens.unexplained else "partial"
        # 0 stands for a model without a price.
        if row.cost and (self._settings.count_replayed_cost or not row.replayed):
            facts |= estimated_cost(row.cost)
            facts["cost_coverage"] = "complete" if whole else "partial"
        return facts

    def grading(self) -> Iterator[Span]:
        """The graders' tokens come with no model and no cost, so they stay out of every run."""
        usage = self._stats.token_usage.assertions
        if usage and usage.sides:
            yield Span(
                file=self._file.ref,
                run_id=None,
                trace_id=self._id[:32],
                span_id=self._id[32:48],
                kind="inference",
                status="ok",
                started_at=self._at,
                input_tokens=usage.prompt,
                output_tokens=usage.completion,
                total_tokens=usage.sides,
                summed=True,
            )

    def gaps(self) -> Iterator[Item]:
        stats, rows = self._stats, self._rows
        stated = stats.successes + stats.failures + stats.errors
        export = "Export the whole evaluation again with `promptfoo export eval`."
        if stated > len(rows):
            yield LeftOut("a result that its file doesn't hold", stated - len(rows), self._at)
            yield self._gap(f"holds {len(rows):,} of its {counted(stated, 'result')}", export)
        if self._unexplained:
            tokens = counted(self._unexplained, "token")
            yield self._gap(f"counts {tokens} in its totals that no result shows", export)
        if replayed := [row for row in rows if row.replayed]:
            problem = f"has {counted(len(replayed), 'result')} replayed from promptfoo's cache"
            if cost := exact_sum(row.cost for row in replayed if row.cost):
                fate = "is counted but" if self._settings.count_replayed_cost else "is left out: it"
                problem += f", whose cost of {show_money(cost, 'USD')} {fate} was not spent again"
            yield self._gap(problem, "For complete figures, run `promptfoo eval --no-cache`.")
        paid = [row for row in rows if row.usage.sides and not row.replayed]
        unpriced = sorted({self._target(row.provider) for row in paid if not row.cost})
        if unpriced and any(row.cost for row in rows):
            remedy = "Give promptfoo a price for every provider, or use the estimated view."
            yield self._gap(f"has no cost for {listed(unpriced)}", remedy)

    def _gap(self, problem: str, remedy: str) -> Fault:
        return Fault(self._file.ref, None, problem, remedy, "coverage", self._at)
