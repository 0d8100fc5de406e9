"""The study's sources as external assets, and the observations that give them data versions."""

import contextlib
from pathlib import Path

import dagster as dg

from ruhroh_assets.core.artifact import SourceRef
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.signature import SIGNATURE, STATEMENT
from ruhroh_assets.defs.keys import DATA_VERSION_TAG, StudyKeys
from ruhroh_assets.defs.window_asset import Metadata, revoke_link, tables_metadata
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.report.markdown import escape
from ruhroh_assets.report.source_tables import intake_table
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.sources.catalog import SOURCE_ASSETS
from ruhroh_assets.sources.cloud_ledger import ledger_sources
from ruhroh_assets.sources.intake import intakes
from ruhroh_assets.sources.reading import Evidence
from ruhroh_assets.sources.reviews import REVIEWS_FILE
from ruhroh_assets.sources.source_asset import SourceAsset, Versioned, study_file
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.decisions import Revision
from ruhroh_assets.study.settings import STUDY_FILE, Study

_READABLE = "readable"
_MOST_FILES = 60


def source_specs(keys: StudyKeys) -> list[dg.AssetSpec]:
    """Return an external asset for each source asset, which the study's IO manager loads."""
    return [
        dg.AssetSpec(
            keys.asset(name),
            description=source.description,
            group_name=keys.name("study" if source is study_file else "sources"),
            kinds={"yaml" if source is study_file else "file"},
            partitions_def=keys.windows,
        ).with_io_manager_key(keys.store)
        for name, source in SOURCE_ASSETS.items()
    ]


def study_file_check(folder: Path, keys: StudyKeys) -> dg.AssetChecksDefinition:
    """Return the check that shows a mistake in study.yaml. The sensor keeps it up to date."""

    @dg.asset_check(
        asset=keys.asset(study_file.name),
        name=_READABLE,
        description="study.yaml and the store can be read, and there is at least one window.",
    )
    def readable() -> dg.AssetCheckResult:
        try:
            for window in Sources(Study.open(folder)).select():
                Store(folder).manifest(window.id)
        except InputError as error:
            return dg.AssetCheckResult(passed=False, description=escape(str(error)))
        return dg.AssetCheckResult(passed=True)

    return readable


def report_study_file(instance: dg.DagsterInstance, keys: StudyKeys, error: str | None) -> None:
    """Record the result of that check without a run."""
    evaluation = dg.AssetCheckEvaluation(
        keys.asset(study_file.name), _READABLE, not error, description=error and escape(error)
    )
    instance.report_runless_asset_event(evaluation)


def _single_files(name: str, sources: Sources, window: Window) -> list[object]:
    """Return the paths, where the study has them, of the files that no reader lists."""
    settings, decision = sources.study.settings, sources.study.settings.decision
    match name:
        case "study_file":
            return [STUDY_FILE]
        case "reviews":
            return [REVIEWS_FILE]
        case "run_files":
            keys = ("plan", "rerun_ledger")
            return [settings.suite, *(getattr(s, key, None) for s in settings.runs for key in keys)]
        case "price_table":
            return [settings.prices]
        case "subscription_files":
            return [path for plan in settings.subscriptions for path in plan.invoice]
        case "strata_table" if settings.rebound and settings.rebound.strata:
            return [settings.rebound.strata.path]
        case "value_records" if decision and window.id in decision.observed:
            return [decision.observed[window.id].file]
        case "decision_terms" | "rebound_settings":
            return [STUDY_FILE]
        case "signatures" if revision := Revision.latest(sources.study.folder, window.id):
            return [f"{revision.name}/{file}" for file in (STATEMENT, SIGNATURE)]
    return []


def _shown_hash(ref: SourceRef) -> str:
    if "sha256" in ref:
        return ref["sha256"]
    return f"{ref['rowsSha256']} (this window's rows)"


def _files(source: SourceAsset[Versioned], sources: Sources, window: Window) -> list[list[str]]:
    """Return the path and SHA-256 of each file behind a source asset's value in a window."""
    readings = list(sources.evidence(source.section).readings) if source.section else []
    for ledger in ledger_sources(sources) if source.name == "ledger_files" else ():
        readings += [r for r in sources.evidence(ledger.section).readings if r.id == ledger.id]
    rows = [[ref["path"], _shown_hash(ref)] for ref in Evidence(readings).within(window).refs]
    for path in _single_files(source.name, sources, window):
        if isinstance(path, str):
            with contextlib.suppress(InputError):  # it is optional, or a check reports it
                file = SourceFile(sources.study.resolve(path), source.name, path)
                rows.append([path, file.sha256])
    return rows


def _metadata(
    source: SourceAsset[Versioned], keys: StudyKeys, sources: Sources, state: WindowState
) -> Metadata:
    """Return a source asset's files in the window, by hash, and what became of their records."""
    window, tables, links = state.window, [], Metadata()
    if files := _files(source, sources, window):
        more = f"And {len(files) - _MOST_FILES:,} more. " if len(files) > _MOST_FILES else ""
        note = f"{more}The hashes are from when this asset's part of the files last changed."
        tables.append(TextTable("Files", ["Path", "SHA-256"], files[:_MOST_FILES], note))
    if source.section and sources.evidence(source.section).supplied:
        tables.append(intake_table(intakes(sources, window, [source.section])))
    if source.name == "reviews" and (standings := state.standings):
        # Whether a review has lapsed is known only after the run, so the report says that.
        rows = [[str(s.review.id), s.review.action, s.review.reason] for s in standings]
        tables.append(TextTable("Reviews", ["Id", "Action", "Reason"], rows))
        for standing in standings:
            if standing.status != "revoked":
                links |= revoke_link(keys, window.id, standing.review.id)
    return {"Window": window.id} | links | tables_metadata(tables)


def observe_sources(
    instance: dg.DagsterInstance, keys: StudyKeys, sources: Sources, state: WindowState
) -> None:
    """Record each source asset whose data version in this window is new to Dagster."""
    window = state.window

    def recorded(name: str) -> str | None:
        wanted = dg.AssetRecordsFilter(keys.asset(name), asset_partitions=[window.id])
        latest = (r.asset_observation for r in instance.fetch_observations(wanted, limit=1).records)
        return next((seen.tags.get(DATA_VERSION_TAG) for seen in latest if seen), None)

    is_new = recorded(next(iter(SOURCE_ASSETS))) is None
    for name, source in SOURCE_ASSETS.items():
        key, version = keys.asset(name), source.load(sources, window).digest
        if is_new or recorded(name) != version:
            metadata, tags = _metadata(source, keys, sources, state), {DATA_VERSION_TAG: version}
            # Dagster judges staleness by observations, but a partition's page shows only
            # materializations. A step records the latest of those, so it must come second.
            observation = dg.AssetObservation(key, partition=window.id, tags=tags)
            instance.report_runless_asset_event(observation)
            shown = dg.AssetMaterialization(key, metadata=metadata, partition=window.id, tags=tags)
            instance.report_runless_asset_event(shown)
