"""A study as Dagster definitions, and as a component for a `defs.yaml`."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg
from pydantic import Field

from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.io_manager import DUCKDB, StudyStore
from ruhroh_assets.defs.jobs import profiles_schedule, review_job
from ruhroh_assets.defs.keys import StudyKeys
from ruhroh_assets.defs.runs import evidence_job
from ruhroh_assets.defs.sensor import evidence_sensor
from ruhroh_assets.defs.source_assets import source_specs, study_file_check
from ruhroh_assets.io.bucket import locate


def build_definitions(
    study: str | Path, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """Return a study's assets, checks, jobs and sensor, to load or to merge into a project.

    `study` is the study's folder, and may be s3://... Each study of a project needs a `key_prefix`
    of its own. The graph is the same for every study: each run and tick reads study.yaml anew.
    """
    keys = StudyKeys((key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix or ()))
    folder = locate(study).resolve()
    job = evidence_job(folder, keys)
    return dg.Definitions(
        assets=[*source_specs(keys), *(asset.definition(keys) for asset in ASSETS.values())],
        asset_checks=[study_file_check(folder, keys)],
        jobs=[
            job,
            review_job(folder, keys),
        ],
        schedules=[profiles_schedule(folder, keys)],
        sensors=[evidence_sensor(job, folder, keys)],
        resources={
            keys.store: StudyStore(folder=str(folder), key_prefix=list(keys.prefix)),
            keys.duckdb: DUCKDB,
        },
    )


class StudyComponent(dg.Component, dg.Model, dg.Resolvable):
    """Adds a ruhroh-assets study to the project: its assets, checks, jobs and sensor."""

    study: str = Field(description="The study's folder, from the project's root, or s3://...")
    key_prefix: str | None = Field(
        default=None, description="Starts its asset keys and names. Each study needs its own."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        is_url = "://" in self.study
        folder = self.study if is_url else context.project_root / self.study
        return build_definitions(folder, self.key_prefix)
