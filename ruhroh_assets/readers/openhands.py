"""The OpenHands Index: `<folder>/instance_results/<benchmark>.json`, at any depth."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import PurePosixPath

from pydantic import RootModel

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import Item, LeftOut, Reader, SourceFile, SourceSettings, Unit
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Name,
    Part,
    opening,
    parsed,
    plain_name,
)
from ruhroh_assets.readers.leaderboards import FIRST_INSTANCE, Instances, Percent, Submission

_RESULTS, _METADATA, _SCORES = "instance_results", "metadata.json", "scores.json"
_OPENING = re.compile(rf"\s*{FIRST_INSTANCE}")


class _Metadata(Part):
    agent_name: Name | None = None
    model: Name | None = None
    tool_usage: Name | None = None


class _Components(Part):
    combined_accuracy: Percent | None = None


class _Score(Part):
    benchmark: Name
    score: Percent | None = None
    component_scores: _Components | None = None
    cost_per_instance: Dollars | None = None
    agent_version: str | None = None
    acp_agent_version: str | None = None  # `agent_version` is then that of the OpenHands SDK
    submission_time: Instant | None = None

    @property
    def readings(self) -> tuple[Decimal, ...]:
        """Return the scores that the instances may add up to."""
        # The multimodal score leaves out the unsolvable instances, which some files hold.
        combined = self.component_scores.combined_accuracy if self.component_scores else None
        return tuple(score for score in (self.score, combined) if score is not None)


class OpenHandsReader(Reader[SourceSettings]):
    name = "openhands"
    title = "OpenHands Index results"
    section = "runs"
    settings = SourceSettings
    by_folder = True

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if _is_result(file) and _OPENING.match(opening(file)) else None

    def units(self, files: Sequence[SourceFile], settings: SourceSettings) -> Iterator[Unit]:
        by_path = {file.relative: file for file in files}
        benchmarks: dict[PurePosixPath, list[str]] = {}
        for file in files:
            if _is_result(file) or (len(files) == 1 and file.name not in (_METADATA, _SCORES)):
                beside = (by_path.get(str(_home(file) / name)) for name in (_METADATA, _SCORES))
                benchmarks.setdefault(_home(file), []).append(_benchmark(file))
                yield Unit(file, list(filter(None, beside)))
        for file in files:
            home = PurePosixPath(file.folder)
            metadata = by_path.get(str(home / _METADATA))
            if file.name == _SCORES and metadata and '"agent_name"' in opening(metadata):
                yield Unit(file, [metadata], {"with_results": benchmarks.get(home, [])})

    def read(self, unit: Unit, settings: SourceSettings) -> Iterator[Item]:
        file = unit.main
        if unit.facts:
            for score in _scores(file):
                if score.benchmark not in unit.facts["with_results"]:
                    yield LeftOut("a score without instance results", at=score.submission_time)
            return
        instances = parsed(RootModel[Instances], file.json(distinct_keys=True), file).root
        metadata, score = _published(unit)
        if not instances:
            yield LeftOut("a benchmark without instances", at=score.submission_time)
            return
        benchmark = plain_name(_benchmark(file))
        versions = filter(None, [score.agent_version, score.acp_agent_version])
        tool_mode = None if metadata.tool_usage == "standard" else metadata.tool_usage
        yield from Submission(
            file=file,
            target=_target(file, metadata),
            benchmark=benchmark,
            scenario=benchmark,
            instances=instances,
            at=score.submission_time,
            agent=metadata.agent_name,
            version="+".join(map(plain_name, versions)) or None,
            model=metadata.model,
            settings={"tool_mode": tool_mode},
            scores=score.readings,
            mean_cost=score.cost_per_instance,
        ).items()


def _is_result(file: SourceFile) -> bool:
    return file.suffix == ".json" and file.path.parent.name == _RESULTS


def _home(file: SourceFile) -> PurePosixPath:
    """Return the submission's folder, within the source."""
    return PurePosixPath(file.folder).parent


def _benchmark(file: SourceFile) -> str:
    return PurePosixPath(file.name).stem


def _target(file: SourceFile, metadata: _Metadata) -> str:
    """Return the submission's folder, or its agent and model if the source is that folder."""
    named = "::".join(filter(None, [metadata.agent_name, metadata.model]))
    return "/".join(_home(file).parts) or named or file.source_id


def _scores(file: SourceFile) -> list[_Score]:
    return parsed(RootModel[list[_Score]], file.json(), file).root


def _published(unit: Unit) -> tuple[_Metadata, _Score]:
    metadata, score = _Metadata(), _Score(benchmark=_benchmark(unit.main))
    for file in unit.others:
        if file.name == _METADATA:
            metadata = parsed(_Metadata, file.json(), file)
        else:
            scores = _scores(file)
            score = next((item for item in scores if item.benchmark == score.benchmark), score)
    return metadata, score
