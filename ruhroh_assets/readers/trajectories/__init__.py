"""The single calls inside a run's own files, for the detectors. Totals never come from these."""

from typing import Any

from ruhroh_assets.readers.base import Reader
from ruhroh_assets.readers.trajectories.atif import AtifReader
from ruhroh_assets.readers.trajectories.inspect_events import EventReader
from ruhroh_assets.readers.trajectories.ruhroh_events import ChangeReader

# By the format of the source.
TRAJECTORY_READERS: dict[str, Reader[Any]] = {
    reader.name: reader for reader in (AtifReader(), EventReader(), ChangeReader())
}
