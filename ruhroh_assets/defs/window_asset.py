"""`@window_asset`: `dg.asset`, with a study's key prefix, partitions, IO manager and metadata."""

import inspect
import os
import typing
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

import dagster as dg
import yaml
from dagster_duckdb import DuckDBResource

from ruhroh_assets.analysis.baseline import Baseline
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import BLOCKING, ERRORS, Verdict
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.keys import INTERNAL, REPORTS_VARIABLE, RESULT_TAG, StudyKeys
from ruhroh_assets.defs.session import Blocked, Session, as_failure
from ruhroh_assets.report.charts import charts_markdown
from ruhroh_assets.report.lead import recommended, with_lead
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.report.views import BASELINE_EXCLUSIONS, view_of_value
from ruhroh_assets.review.open_items import NextStep, accepted_note, next_steps_for
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState, input_digests
from ruhroh_assets.study.disk import code_version
from ruhroh_assets.technical.outcomes import TechnicalOutcomes

Metadata = dict[
    str, dg.TableMetadataValue | dg.MarkdownMetadataValue | dg.UrlMetadataValue | float | str
]
REVIEW_JOB, REVIEW_OP = "review", "form"
_MOST_ROWS = 60


def tables_metadata(tables: Iterable[TextTable]) -> Metadata:
    """Return each table under its title. The UI would hide long Markdown behind a link."""
    metadata: Metadata = {}
    for table in tables:
        schema = dg.TableSchema([dg.TableColumn(name) for name in table.columns])
        rows = [dg.TableRecord(dict(zip(table.columns, row, strict=True))) for row in table.rows]
        metadata[table.title] = dg.TableMetadataValue(rows[:_MOST_ROWS], schema)
        cut = f"The first {_MOST_ROWS} rows. The report has all." if rows[_MOST_ROWS:] else None
        if note := " ".join(filter(None, [cut, table.note])):
            metadata[f"{table.title}: note"] = note
    return metadata


def value_metadata(value: Artifact, state: WindowState) -> Metadata:
    """Return an asset's view, and its files' hashes."""
    view = view_of_value(value, state)
    if isinstance(value, Recommendation) and (lead := recommended(value, state)):
        view = with_lead(view, lead)
    hashes = [TextTable("Artifacts", ["Path", "SHA-256"], list(value.hashes.items()))]
    lines = [TextTable("In short", ["Finding"], [[line] for line in view.lines])]
    charts = {"Charts": dg.MarkdownMetadataValue(charts_markdown(view.charts))}
    return {
        "Summary": view.headline,
        **(charts if view.charts else {}),
        **tables_metadata(lines if view.lines else []),
        **tables_metadata(view.tables),
        "dagster/row_count": view.row_count,
        **view.numbers,
        **tables_metadata(hashes if value.hashes else []),
    }


def _review_form(
    keys: StudyKeys, window_id: str, action: str, subject: str, reason: str = ""
) -> dg.UrlMetadataValue:
    """Return a link to the review job's form, filled in. `/guess` finds it in any code location."""
    fields = {"window": window_id, "action": action, "subject": subject, "reason": reason}
    config = yaml.safe_dump({"ops": {keys.name(REVIEW_OP): {"config": fields}}}, sort_keys=False)
    # The UI shows the address itself. With its spaces kept, it wraps instead of widening the page.
    query = quote(config, safe=": ")
    return dg.UrlMetadataValue(f"/guess/{keys.name(REVIEW_JOB)}/playground/setup?config={query}")


def revoke_link(keys: StudyKeys, window_id: str, review_id: int) -> Metadata:
    """Return a link to a form that needs only a click on Launch Run to revoke a review."""
    form = _review_form(keys, window_id, "revoke", str(review_id), "It no longer applies")
    return {f"Revoke review {review_id}": form}


def _steps_metadata(steps: Sequence[NextStep], window_id: str, keys: StudyKeys) -> Metadata:
    metadata: Metadata = {}
    for number, step in enumerate(steps, 1):
        label = f"Option {number}" if steps[1:] else "Option"
        metadata[label] = step.purpose
        metadata[f"{label}: command, in the study's folder"] = step.command(window_id)
        if step.action:
            metadata[f"{label}: form"] = _review_form(keys, window_id, step.action, step.subject)
    return metadata


def check_result(
    verdict: Verdict, value: Artifact, state: WindowState, keys: StudyKeys
) -> dg.AssetCheckResult:
    """Return a verdict on `value` with its next steps. An accepted warning passes."""
    window_id, accepted = state.window.id, accepted_note(verdict, state.reviews)
    metadata: Metadata = {"Window": window_id}
    if accepted and (review := state.reviews.acceptance(verdict)):
        metadata |= {"Accepted": accepted} | revoke_link(keys, window_id, review.id)
    metadata["Found"] = " ".join(verdict.findings)
    if verdict.remedies:
        metadata["To do"] = " ".join(verdict.remedies)
    runs = value if isinstance(value, TechnicalOutcomes) else state.get(TechnicalOutcomes)
    steps = next_steps_for(verdict, runs.summary if runs else {}, state.reviews)
    return dg.AssetCheckResult(
        asset_key=keys.asset(value.ASSET),
        check_name=verdict.name,
        passed=verdict.passed or bool(accepted),
        severity=dg.AssetCheckSeverity("ERROR" if verdict.name in ERRORS else "WARN"),
        description=escape(f"Window {window_id}: {accepted or next(iter(verdict.findings), '')}"),
        metadata=metadata | _steps_metadata(steps, window_id, keys),
    )


_DUCKDB = "duckdb"  # the one parameter that is a resource, and not an input


@dataclass(frozen=True)
class WindowAsset:
    """An asset that is not yet bound to a study, since a project may have several."""

    function: Callable[..., Artifact]
    group_name: str
    checks: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    @property
    def inputs(self) -> list[str]:
        """The names of the assets and source assets that it reads."""
        return [name for name in self.parameters if name != _DUCKDB]

    @property
    def kind(self) -> str:
        """What computes it, for its badge in the UI."""
        return "duckdb" if _DUCKDB in self.parameters else "python"

    @cached_property
    def value_type(self) -> type[Artifact]:
        kind: type[Artifact] = typing.get_type_hints(self.function)["return"]
        assert self.name == kind.ASSET, f"{kind.__name__}.ASSET must be {self.name!r}"
        return kind

    def compute(self, inputs: Mapping[str, object], duckdb: DuckDBResource) -> Artifact:
        """Call the function with its inputs."""
        resources = {_DUCKDB: duckdb} if _DUCKDB in self.parameters else {}
        value = self.function(**inputs, **resources)
        # Every view of a comparison with the baseline names the runs that were excluded there.
        if isinstance(baseline := inputs.get("baseline_window"), Baseline):
            excluded = {baseline.window.id: baseline.technical_outcomes.excluded}
            value = replace(value, details={**value.details, BASELINE_EXCLUSIONS: excluded})
        return value

    def result_tags(self, value: Artifact, sources: Sources, state: WindowState) -> dict[str, str]:
        """Return the tag by which Dagster's record of a run is compared with the store."""
        # The data version leaves out what Dagster also shows: staleness, and accepted warnings.
        inputs = input_digests(self.inputs, sources, state.window, state.current)
        accepted = [accepted_note(verdict, state.reviews) for verdict in value.verdicts]
        return {RESULT_TAG: digest_of(value.digest, code_version(), inputs, accepted)[:32]}

    def definition(self, keys: StudyKeys) -> dg.AssetsDefinition:
        """Return Dagster's asset for one study."""

        reports = os.environ.get(REPORTS_VARIABLE)
        link = f"\n\n[Open the report]({reports})" if reports else ""

        @dg.asset(
            key=keys.asset(self.name),
            description=" ".join((inspect.getdoc(self.function) or "").split()) + link,
            group_name=keys.name(self.group_name),
            kinds={self.kind},
            partitions_def=keys.windows,
            ins={n: dg.AssetIn(keys.asset(n), metadata={INTERNAL: True}) for n in self.inputs},
            check_specs=self.check_specs(keys),
            code_version=code_version(),
            io_manager_key=keys.store,
            required_resource_keys={keys.store, keys.duckdb},
            output_required=False,  # a blocked or withheld value is not materialized
        )
        def asset(context: dg.AssetExecutionContext, **inputs: object) -> Iterator[Any]:
            yield from self.results(context, keys, inputs)

        return asset

    def results(
        self, context: dg.AssetExecutionContext, keys: StudyKeys, inputs: Mapping[str, object]
    ) -> Iterator[Any]:
        """Compute the value, and yield it with its check results. Raise if it is blocked."""
        session: Session = getattr(context.resources, keys.store).session
        key, metadata = keys.asset(self.name), None
        with as_failure():
            window = session.enter(context.partition_key)
            value = self.compute(inputs, getattr(context.resources, keys.duckdb))
            state = session.state(window)
            tags = self.result_tags(value, session.sources, state)
            if value.blocked or value.withheld:
                session.record(window, value)
            else:
                metadata = value_metadata(value, state)
        if metadata:
            version = dg.DataVersion(value.digest)
            yield dg.MaterializeResult(
                asset_key=key, value=value, metadata=metadata, data_version=version, tags=tags
            )
        for verdict in value.verdicts:
            yield check_result(verdict, value, state, keys)
        if failed := [verdict for verdict in value.verdicts if verdict.blocks]:
            names, reasons = listed(v.name for v in failed), " ".join(v.message for v in failed)
            raise Blocked(f"Window {window.id} is blocked by the check {names}. {reasons}")
        if value.withheld:
            yield from _withhold(context, key, value.withheld, tags)

    def check_specs(self, keys: StudyKeys) -> list[dg.AssetCheckSpec]:
        """Return the asset's check specs."""
        # They are inline, because a run can leave out a separate check.
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
            return [
                dg.AssetCheckSpec(
                    name,
                    asset=keys.asset(self.name),
                    description=description,
                    blocking=name in BLOCKING,
                    partitions_def=keys.windows,
                )
                for name, description in self.checks.items()
            ]


def _withhold(
    context: dg.AssetExecutionContext, key: dg.AssetKey, reason: str, tags: Mapping[str, str]
) -> Iterator[dg.AssetObservation]:
    """Say why there is no value. Dagster can't unmaterialize one, so an earlier one fails."""
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[context.partition_key])
    earlier = context.instance.fetch_materializations(wanted, limit=1).records
    summary = f"{'Withdrawn' if earlier else 'Withheld'}: {reason}"
    yield dg.AssetObservation(key, summary, {"Summary": summary}, context.partition_key, tags)
    if earlier:
        raise Blocked(summary)
    context.log.warning(summary)


def window_asset(
    group_name: str, checks: Mapping[str, str] | None = None
) -> Callable[[Callable[..., Artifact]], WindowAsset]:
    """Make a function an asset that is partitioned by window.

    Its parameters name the assets that it reads, and its docstring is the description. `checks`
    has each check's name and description; the value that it returns has a verdict for each.
    """
    return lambda function: WindowAsset(function, group_name, checks or {})
