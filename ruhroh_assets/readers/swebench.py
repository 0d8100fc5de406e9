"""The SWE-bench site's data: `leaderboards.json`, and `info_for_leaderboard.json` beside it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import (
    Field,
    RootModel,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from ruhroh_assets.core.contract import Json, Text
from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.words import counted, listed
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
from ruhroh_assets.readers.leaderboards import (
    FIRST_INSTANCE,
    Instances,
    Percent,
    Submission,
    resolved_count,
)

_BOARDS_FILE, _MODELS_FILE = "leaderboards.json", "info_for_leaderboard.json"
_BOARDS = re.compile(r'\s*\{\s*"leaderboards"\s*:\s*\[')
_MODELS = re.compile(rf'\s*\{{\s*"[^"]+"\s*:\s*(?=\{{[^}}]*"api_calls"){FIRST_INSTANCE}')
_VERIFIED = "verified"
_MODEL_TAG = "Model:"


class _Entry(Part):
    folder: Name
    tags: list[str] | None = None
    version: Annotated[str | None, Field(alias="mini-swe-agent_version")] = None
    resolved: Percent | None = None
    instance_cost: Dollars | None = None
    warning: object = None
    per_instance_details: Instances | None = None
    date: Instant | None = None  # after the details, which its validator reads

    @field_validator("date", mode="wrap")
    @classmethod
    def _date_if_needed(
        cls, stated: object, parse: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> object:
        """Return None for a mistyped date that places no run, so it doesn't cost the whole file."""
        try:
            return parse(stated)
        except ValidationError:
            if info.data.get("per_instance_details"):
                raise
            return None

    @property
    def model(self) -> str | None:
        """Return the model in the entry's tags, or None if they name none or several."""
        tags = [tag for tag in self.tags or () if tag.startswith(_MODEL_TAG)]
        return plain_name(tags[0].removeprefix(_MODEL_TAG).strip()) if len(tags) == 1 else None


class _Board(Part):
    name: Name
    results: list[_Entry]

    @property
    def benchmark(self) -> str:
        """Return the instances' name. The bash-only board ranks one agent on Verified's."""
        name = plain_name(self.name.lower())
        return _VERIFIED if name == "bash-only" else name


class _Boards(Part):
    leaderboards: list[_Board]


class SweBenchSettings(SourceSettings):
    scenario: Text | None = None


class SweBenchReader(Reader[SweBenchSettings]):
    name = "swebench"
    title = "SWE-bench leaderboards"
    section = "runs"
    settings = SweBenchSettings
    by_folder = True
    read_together = True

    def recognise(self, file: SourceFile) -> Json | None:
        # By name too, so that a damaged one is reported and not skipped.
        is_ours = _has_boards(file) or file.name == _MODELS_FILE or _MODELS.match(opening(file))
        return {} if is_ours else None

    def units(self, files: Sequence[SourceFile], settings: SweBenchSettings) -> Iterator[Unit]:
        recognised = [file for file in files if len(files) == 1 or self.recognise(file) is not None]
        boards = list(filter(_has_boards, recognised))
        return (Unit(file, [] if file in boards else boards) for file in recognised)

    def read(self, unit: Unit, settings: SweBenchSettings) -> Iterator[Item]:
        file, document = unit.main, unit.main.json(distinct_keys=True)
        scenario = settings.scenario or file.source_id
        if isinstance(document, dict) and "leaderboards" in document:
            yield from _read_boards(file, document, scenario)
        else:
            models = parsed(RootModel[dict[Name, Instances]], document, file).root
            yield from _read_models(unit, models, scenario)


def _has_boards(file: SourceFile) -> bool:
    return file.name == _BOARDS_FILE or bool(_BOARDS.match(opening(file)))


@dataclass
class _Listings:
    """One entry, on every board that has it."""

    board: _Board
    entries: list[_Entry] = field(default_factory=list)

    @property
    def detailed(self) -> list[tuple[_Entry, Instances]]:
        return [(e, e.per_instance_details) for e in self.entries if e.per_instance_details]


def _listings(file: SourceFile, document: object) -> list[_Listings]:
    found: dict[tuple[str, str], _Listings] = {}
    for board in parsed(_Boards, document, file).leaderboards:
        for entry in board.results:
            key = board.benchmark, entry.folder
            found.setdefault(key, _Listings(board)).entries.append(entry)
    return list(found.values())


def _read_boards(file: SourceFile, document: object, scenario: str) -> Iterator[Item]:
    """Yield the runs of each entry once, however many boards list it."""
    for listings in _listings(file, document):
        if not listings.detailed:
            reason = f"an entry without details, on the board {plain_name(listings.board.name)}"
            yield LeftOut(reason, at=listings.entries[0].date)
            continue
        (entry, instances), *repeats = listings.detailed
        target, benchmark = plain_name(entry.folder), listings.board.benchmark
        submission = Submission(
            file=file,
            place=f"entry {target}",
            target=target,
            benchmark=benchmark,
            scenario=scenario if benchmark == _VERIFIED else f"{scenario}-{benchmark}",
            instances=instances,
            at=entry.date,
            agent="mini-swe-agent" if entry.version else None,
            version=plain_name(entry.version) if entry.version else None,
            model=entry.model,
            scores=() if entry.resolved is None else (entry.resolved,),
            mean_cost=entry.instance_cost,
            flagged=bool(entry.warning),
        )
        yield from submission.items()
        for _, again in repeats:
            yield LeftOut("listed on another board too", len(again), entry.date, duplicate=True)
            if differing := _differing(instances, again):
                problem = f"is listed again with other details for {differing}"
                remedy = "The first listing is counted. Ask the publisher which is right."
                yield Fault(file.ref, submission.place, problem, remedy, "coverage", entry.date)


def _differing(first: Instances, second: Instances) -> str | None:
    count = sum(first.get(name) != second.get(name) for name in first.keys() | second.keys())
    return counted(count, "instance") if count else None


def _same_work(first: Instances, second: Instances) -> bool:
    """Return whether these are one attempt, by the cost and calls of every instance.

    The two files name a model differently, and can disagree on which instances it resolved.
    """
    return (
        first.keys() == second.keys()
        and any(item.cost for item in first.values())
        and all(
            (item.cost, item.api_calls) == (second[name].cost, second[name].api_calls)
            for name, item in first.items()
        )
        and resolved_count(first) == resolved_count(second)
    )


def _read_models(unit: Unit, models: dict[str, Instances], scenario: str) -> Iterator[Item]:
    """Yield the runs of each model that no board has already given."""
    file = unit.main
    entries = [
        listing
        for other in unit.others
        for listings in _listings(other, other.json(distinct_keys=True))
        for listing in listings.detailed
    ]
    disputed: list[str] = []
    for name, instances in models.items():
        target = plain_name(name)
        twin = next((pair for pair in entries if _same_work(pair[1], instances)), None)
        if not instances:
            yield LeftOut("a model without details")
        elif twin is None:
            yield from Submission(
                file=file,
                place=f"model {target}",
                target=target,
                benchmark=_VERIFIED,
                scenario=scenario,
                instances=instances,
            ).items()
        else:
            entry, details = twin
            yield LeftOut("listed in both files", len(instances), entry.date, duplicate=True)
            if differing := _differing(details, instances):
                disputed.append(f"{target} ({differing})")
    if disputed:
        problem = f"repeats leaderboard entries with other outcomes: {listed(disputed)}"
        remedy = "The leaderboard's entries are counted. Ask the publisher which are right."
        yield Fault(file.ref, None, problem, remedy, "coverage")
