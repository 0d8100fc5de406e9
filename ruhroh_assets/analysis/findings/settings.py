"""`counter_cases` in study.yaml: the experiments that can confirm a finding."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ruhroh_assets.analysis.findings.contracts import DetectorId
from ruhroh_assets.core.contract import Settings, Text, require
from ruhroh_assets.core.window import Margins


class CounterCase(Settings):
    detector: DetectorId
    target: Text
    against: Text  # the same agent, with the change that should remove the pattern
    quality_margin: Annotated[float, Field(gt=0, lt=1)] = Margins.quality

    @model_validator(mode="after")
    def _is_another_target(self) -> Self:
        require(self.against != self.target, "needs another target under `against`")
        return self


def _one_each(cases: list[CounterCase]) -> list[CounterCase]:
    # Trying several until one passes would confirm by chance.
    distinct = {(case.detector, case.target) for case in cases}
    require(len(distinct) == len(cases), "may name one counter-case for each target and detector")
    return cases


CounterCases = Annotated[list[CounterCase], AfterValidator(_one_each)]
