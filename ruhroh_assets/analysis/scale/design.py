"""What the analysis needs of an experiment, whether a contract or a run table describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruhroh_assets.analysis.scale.contracts import ScaleExperiment, ScaleObservation


@dataclass(frozen=True)
class Design:
    id: str
    level_ids: Mapping[int, str]  # by n, in the order that the bootstrap visits them
    floor: float  # for the share of changes that pass, at each level
    target_ids: Sequence[str] = ()  # analyzed even without an observation

    @classmethod
    def of(cls, experiment: ScaleExperiment) -> "Design":
        return cls(
            experiment.id,
            {level.n: level.id for level in experiment.levels},
            experiment.quality_floor.per_change_completion_rate,
            experiment.controls.target_ids,
        )


def misfit(experiment: ScaleExperiment, item: ScaleObservation) -> str | None:
    """The field in which an observation departs from its experiment, and how."""
    level = next((level for level in experiment.levels if level.id == item.level_id), None)
    if item.experiment_id != experiment.id:
        return "experimentId: must equal experiment.id"
    if not level:
        return "levelId: is not a level of the experiment"
    if item.n != level.n:
        return f"n: must be its level's, {level.n}"
    if [change.request_id for change in item.change_results] != level.request_ids:
        return "changeResults: must list each of the level's requests once, in its order"
    return None
