"""The command `scale-analyze`: JSON in, JSON out. Bad input raises `ValueError`."""

from datetime import datetime
from typing import Self

from pydantic import model_validator

from ruhroh_assets.analysis.scale.contracts import ScaleExperiment, ScaleObservation
from ruhroh_assets.analysis.scale.design import Design, misfit
from ruhroh_assets.analysis.scale.targets import analyze_experiment
from ruhroh_assets.core.contract import Json, OpenContract, Opt, Timestamp, require
from ruhroh_assets.core.time import format_instant


class _Request(OpenContract):
    experiment: ScaleExperiment
    observations: list[ScaleObservation]
    created_at: Opt[Timestamp] = None

    @model_validator(mode="after")
    def _observations_fit_the_experiment(self) -> Self:
        first: dict[tuple[str, str, str], int] = {}
        for index, item in enumerate(self.observations):
            at, problem = f"observations[{index}]", misfit(self.experiment, item)
            require(not problem, f"{at}.{problem}")
            earlier = first.setdefault((item.target_id, item.level_id, item.sample_id), index)
            require(earlier == index, f"{at}.sampleId: repeats observations[{earlier}]")
        return self


def analyze_scale(request: Json, now: datetime) -> Json:
    """`now` stands in for a missing `createdAt`."""
    given = _Request.model_validate(request)
    created_at = given.created_at or format_instant(now)
    return analyze_experiment(Design.of(given.experiment), given.observations, created_at)
