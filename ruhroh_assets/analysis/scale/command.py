"""The command `scale-analyze`: JSON in, JSON out. Bad input raises `ValueError`."""

from datetime import datetime
from typing import Self

from pydantic import model_validator

from ruhroh_assets.analysis.scale.contracts import ScaleExperiment, ScaleObservation
from ruhroh_assets.analysis.scale.targets import analyze_target
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Timestamp, require
from ruhroh_assets.core.order import plain
from ruhroh_assets.core.stats import ROUNDS
from ruhroh_assets.core.time import format_instant


class _Request(OpenContract):
    experiment: ScaleExperiment
    observations: list[ScaleObservation]
    created_at: Opt[Timestamp] = None

    @model_validator(mode="after")
    def _observations_fit_the_experiment(self) -> Self:
        levels = {level.id: level for level in self.experiment.levels}
        first: dict[tuple[str, str, str], int] = {}
        for index, item in enumerate(self.observations):
            at = f"observations[{index}]"
            require(
                item.experiment_id == self.experiment.id,
                f"{at}.experimentId: must equal experiment.id",
            )
            require(item.level_id in levels, f"{at}.levelId: is not a level of the experiment")
            level = levels[item.level_id]
            require(item.n == level.n, f"{at}.n: must be its level's, {level.n}")
            require(
                [change.request_id for change in item.change_results] == level.request_ids,
                f"{at}.changeResults: must list each of the level's requests once, in its order",
            )
            earlier = first.setdefault((item.target_id, item.level_id, item.sample_id), index)
            require(earlier == index, f"{at}.sampleId: repeats observations[{earlier}]")
        return self


def analyze_scale(request: Json, now: datetime) -> Json:
    """`now` stands in for a missing `createdAt`."""
    given = _Request.model_validate(request)
    experiment = given.experiment
    observed: dict[str, list[ScaleObservation]] = {t: [] for t in experiment.controls.target_ids}
    for item in given.observations:
        observed.setdefault(item.target_id, []).append(item)
    return {
        "version": "ruhroh_scale_analysis_v1",
        "experimentId": experiment.id,
        "createdAt": given.created_at or format_instant(now),
        "methodology": {
            "finiteEmpiricalCandidateOnly": True,
            "qualityRule": "per_change_completion_floor_and_zero_critical_regressions",
            "bootstrapSamples": ROUNDS,
            "crossValidation": "leave_one_scale_out",
        },
        "targets": [
            analyze_target(experiment, target, observed[target])
            for target in sorted(observed, key=plain)
        ],
        "errors": [],
    }
