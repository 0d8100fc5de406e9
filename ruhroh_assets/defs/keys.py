"""The names that one study has in a Dagster project."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg

from ruhroh_assets.core.canonical import sha256

PARTITION_TAG = "dagster/partition"
DATA_VERSION_TAG = "dagster/data_version"
STUDY_TAG = "ruhroh_assets/study"  # on the runs of a study's job
RESULT_TAG = "ruhroh_assets/result"  # on an asset's events: the version of all that its run showed
INTERNAL = "ruhroh_assets/internal"  # in the metadata of the inputs of a study's assets
STUDY_VARIABLE = "RUHROH_STUDY"  # the study that `defs.location` loads
REPORTS_VARIABLE = "RUHROH_REPORTS_URL"  # where `evidence/` is served, for links to the reports
_PART = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def study_id(folder: Path) -> str:
    """Return what tells a study's runs from those of a job of the same name elsewhere."""
    return sha256(str(folder.resolve()).encode(errors="replace"))[:12]


@dataclass(frozen=True)
class StudyKeys:
    """Asset keys, resource keys and names under a prefix, so that studies can share a project."""

    prefix: tuple[str, ...] = ()
    known_windows: tuple[str, ...] = ()  # where the definitions last for one command only

    def __post_init__(self) -> None:
        if wrong := [part for part in self.prefix if not _PART.fullmatch(part)]:
            raise dg.DagsterInvalidDefinitionError(
                f"The key prefix {wrong[0]!r} can't be part of a job's or resource's name. "
                "Start it with a letter, and use only letters, digits and underscores."
            )

    def asset(self, name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, name])

    def name(self, name: str) -> str:
        """Return the name of one of the study's jobs, groups, sensors or resources."""
        return "__".join([*self.prefix, name])

    @cached_property
    def windows(self) -> dg.PartitionsDefinition:
        # Dagster would look a dynamic partition up in its database 500 times in each run.
        # It takes "..." in a static one for a range.
        if self.known_windows and not any("..." in name for name in self.known_windows):
            return dg.StaticPartitionsDefinition(self.known_windows)
        return dg.DynamicPartitionsDefinition(name=self.name("windows"))

    @property
    def job(self) -> str:
        """The name of the job that materializes a window."""
        return self.name("evidence")

    @property
    def has_own_instance(self) -> bool:
        """Whether `defs.location` serves the study alone, and so runs every job in one process."""
        return not self.prefix and STUDY_VARIABLE in os.environ

    @property
    def store(self) -> str:
        """The resource key of the IO manager."""
        return self.name("ruhroh_store")

    @property
    def duckdb(self) -> str:
        return self.name("ruhroh_duckdb")
