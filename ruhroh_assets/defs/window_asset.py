"""`@window_asset`: `dg.asset`, with a study's key prefix, partitions and IO manager."""

import inspect
import os
import typing
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dagster as dg
from dagster_duckdb import DuckDBResource

from ruhroh_assets.analysis.baseline import Baseline
from ruhroh_assets.core.artifact import Artifact
from ruhroh_assets.core.faults import BLOCKING
from ruhroh_assets.core.words import listed
from ruhroh_assets.defs.keys import REPORTS_VARIABLE, StudyKeys
from ruhroh_assets.defs.metadata import check_result, value_metadata
from ruhroh_assets.defs.session import Blocked, Session, as_failure
from ruhroh_assets.report.views import BASELINE_EXCLUSIONS
from ruhroh_assets.study.disk import code_version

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
            ins={name: dg.AssetIn(keys.asset(name)) for name in self.inputs},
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
            if value.blocked or value.withheld:
                session.record(window, value)
            else:
                metadata = value_metadata(value, state)
        if metadata:
            version = dg.DataVersion(value.digest)
            yield dg.MaterializeResult(
                asset_key=key, value=value, metadata=metadata, data_version=version
            )
        for verdict in value.verdicts:
            yield check_result(verdict, value, state, keys)
        if failed := [verdict for verdict in value.verdicts if verdict.blocks]:
            names, reasons = listed(v.name for v in failed), " ".join(v.message for v in failed)
            raise Blocked(f"Window {window.id} is blocked by the check {names}. {reasons}")
        if value.withheld:
            yield from _withhold(context, key, value.withheld)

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
    context: dg.AssetExecutionContext, key: dg.AssetKey, reason: str
) -> Iterator[dg.AssetObservation]:
    """Say why there is no value. Dagster can't unmaterialize one, so an earlier one fails."""
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[context.partition_key])
    earlier = context.instance.fetch_materializations(wanted, limit=1).records
    summary = f"{'Withdrawn' if earlier else 'Withheld'}: {reason}"
    yield dg.AssetObservation(key, summary, {"Summary": summary}, context.partition_key)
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
