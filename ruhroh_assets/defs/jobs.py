"""The jobs that materialize nothing themselves: a review, and the weekly profiles."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
from pydantic import Field

from ruhroh_assets.core.faults import InputError, RunFailed
from ruhroh_assets.defs.keys import StudyKeys
from ruhroh_assets.defs.runs import run_in_turn
from ruhroh_assets.defs.session import as_failure, open_sources
from ruhroh_assets.defs.status import Shown
from ruhroh_assets.defs.window_asset import REVIEW_JOB, REVIEW_OP, tables_metadata
from ruhroh_assets.economy.entries import LEDGER, PROFILES
from ruhroh_assets.economy.profiles import update_profiles
from ruhroh_assets.io.bucket import is_remote
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.cloud_ledger import Records
from ruhroh_assets.report.export import rebuild_across_windows
from ruhroh_assets.report.views.economy import profiles_table
from ruhroh_assets.review.record import Request, record, window_of
from ruhroh_assets.sources.cloud_ledger import ledger_files, ledger_sources
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.reviews import DEFAULT_ROLE, Action, Standing

RunWindow = Callable[[Sources, str], WindowState]


@dataclass(frozen=True)
class Reviewed:
    sources: Sources
    state: WindowState  # with the review applied
    standings: list[Standing]  # of what was added or revoked


def apply_review(
    open_sources: Callable[[], Sources], request: Request, run_window: RunWindow
) -> Reviewed:
    """The window is brought up to date, reviewed as it then stands, and computed again."""
    sources = open_sources()
    window_id = window_of(sources, request)
    added = record(sources, run_window(sources, window_id), request)
    sources = open_sources()
    try:
        state = run_window(sources, window_id)
    except RunFailed as error:
        raise RunFailed(f"The review is recorded, but its window failed. {error}") from None
    standings = [
        standing
        for standing in state.standings
        if standing.review in added or standing.revoked_by in added
    ]
    return Reviewed(sources, state, standings)


class ReviewForm(dg.Config):
    window: str = Field(description="The window's id, or `latest`.")
    action: Action = Field(
        description="Exclude infrastructure failures by error type or by run, withdraw a target "
        "or split it by identity, accept a warning, or revoke a review."
    )
    subject: str = Field(
        description="The error type, run, target, check, or review's id in quotes."
    )
    reason: str = Field(description="Why. It is published with the results.")
    role: str = Field(DEFAULT_ROLE, description="In what capacity you decide. Not your name.")


def review_job(folder: Path, keys: StudyKeys) -> dg.JobDefinition:
    @dg.op(
        name=keys.name(REVIEW_OP), description="Adds to reviews.yaml, and runs the window again."
    )
    def review(context: dg.OpExecutionContext, config: ReviewForm) -> None:
        def run(sources: Sources, window_id: str) -> WindowState:
            shown = Shown(context.instance, keys, sources)
            shown.sync_partitions()
            [state] = run_in_turn(shown, [sources.window(window_id)])
            rebuild_across_windows(sources)
            return state

        with as_failure():
            request = Request(
                config.window, config.action, (config.subject,), config.reason, config.role
            )
            done = apply_review(lambda: Sources(Study.open(folder)), request, run)
        for standing in done.standings:
            (context.log.warning if standing.warning else context.log.info)(standing.sentence)

    @dg.job(
        name=keys.name(REVIEW_JOB),
        description="Exclude runs, withdraw or split a target, accept a warning or revoke a "
        "review. Each failed check links to this form.",
        # The study's IO manager would lock a window, and this job stores no output.
        resource_defs={"io_manager": dg.mem_io_manager},
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        review()

    return job


PROFILES_JOB = "recompute_profiles"
_NOTHING = f"No ledger of this study has a folder `{PROFILES}` beside it."


def _ledgers(sources: Sources) -> dict[Path, SourceFile]:
    """Those that an agent routes from. Nothing is written beside a mere copy."""
    files = (file for source in ledger_sources(sources) for file in sources.files(source))
    local = (file for file in files if not is_remote(file.path))
    ledgers = {file.path.parent: file for file in local if file.name == LEDGER}
    return {folder: file for folder, file in ledgers.items() if (folder / PROFILES).is_dir()}


def profiles_schedule(study: Path, keys: StudyKeys) -> dg.ScheduleDefinition:
    @dg.op(
        name=keys.name("update"),
        description="Rewrites the measured figures in the profiles beside each ledger.",
    )
    def update(context: dg.OpExecutionContext) -> None:
        with as_failure():
            for folder, ledger in _ledgers(open_sources(study)).items():
                profiles = update_profiles(folder, Records.of(Unit(ledger)).entries)
                table = profiles_table(profile.measured() for profile in profiles)
                facts = {"Ledger": ledger.ref, **tables_metadata([table])}
                context.log_event(
                    dg.AssetObservation(keys.asset(ledger_files.name), metadata=facts)
                )

    @dg.job(
        name=keys.name(PROFILES_JOB),
        description="Recompute each cloud model's acceptance and cost per verified success.",
        # The study's IO manager would lock a window, and this job stores no output.
        resource_defs={"io_manager": dg.mem_io_manager},
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        update()

    @dg.schedule(
        name=keys.name("weekly_profiles"),
        job=job,
        cron_schedule="0 3 * * 1",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Every Monday, recomputes the profiles beside each ledger.",
    )
    def weekly_profiles() -> dg.RunRequest | dg.SkipReason:
        try:
            return dg.RunRequest() if _ledgers(open_sources(study)) else dg.SkipReason(_NOTHING)
        except InputError as error:
            return dg.SkipReason(str(error))

    return weekly_profiles
