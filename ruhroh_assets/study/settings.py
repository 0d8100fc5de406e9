"""`study.yaml`: its shape, its windows, and messages that say where it is wrong."""

import difflib
import os
import typing
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pyarrow as pa
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from ruhroh_assets.analysis.findings.counter_cases import CounterCases
from ruhroh_assets.billing.subscriptions import SubscriptionSettings
from ruhroh_assets.core.contract import (
    CurrencySetting,
    Location,
    MoneySetting,
    Settings,
    ZoneName,
    describe,
    require,
    require_distinct,
)
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import SETTINGS_BYTES
from ruhroh_assets.core.money import EXACT, money_text
from ruhroh_assets.core.time import Bound
from ruhroh_assets.core.window import WINDOW_ID_RULE, Calendar, Every, Margins, Window, is_window_id
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import DecisionSettings, PublicSettings
from ruhroh_assets.io.bucket import joined, locate
from ruhroh_assets.io.files import read_file
from ruhroh_assets.readers.base import Section, SourceSettings
from ruhroh_assets.readers.registry import plugins, readers_of
from ruhroh_assets.readers.strata import ReboundSettings
from ruhroh_assets.study.disk import WRITTEN_PATHS
from ruhroh_assets.study.yaml_file import YamlFile
from ruhroh_assets.technical.budgets import BudgetSettings
from ruhroh_assets.technical.identity import Declared
from ruhroh_assets.technical.suite import SuiteSettings

STUDY_FILE = "study.yaml"
SECTIONS: tuple[Section, ...] = typing.get_args(Section)
LATEST = "latest"
_PREVIOUS = "previous"


def _window_id(text: str) -> str:
    require(is_window_id(text), f"becomes a folder's name, so it must be {WINDOW_ID_RULE}")
    require(text.lower() != LATEST, "'latest' is how commands name the newest window")
    return text


def _fall(value: float) -> float:
    require(0 < value < 1, "must be above 0 and below 1, such as 0.05 for a fall of five points")
    return value


def _ratio(value: float) -> float:
    require(value >= 1, "must be a ratio of at least 1, such as 1.2 for 20% more")
    return value


WindowId = Annotated[str, AfterValidator(_window_id)]
_Ratio = Annotated[float, AfterValidator(_ratio)]


class MarginSettings(Settings):
    """The smallest changes against a baseline that count."""

    quality: Annotated[float, AfterValidator(_fall)] = Margins.quality
    latency: _Ratio = Margins.latency
    consumption: _Ratio = Margins.consumption
    price: _Ratio = Margins.price

    def margins(self) -> Margins:
        return Margins(**dict(self))


class WindowSettings(Settings):
    """One listed window."""

    id: WindowId
    start: Bound | None = None
    end: Bound | None = None
    baseline: WindowId | None = None
    margins: MarginSettings | None = None

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        require(not (self.start and self.end) or self.start < self.end, "end must be after start")
        return self

    @model_validator(mode="after")
    def _margins_have_a_baseline(self) -> Self:
        problem = "has margins and no baseline; they belong on the window that names the baseline"
        require(self.baseline or not self.margins, problem)
        return self

    def window(self) -> Window:
        margins = self.margins.margins() if self.margins else Margins()
        return Window(self.id, self.start, self.end, self.baseline, margins)


def _folded(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class Recurrence(Settings):
    """A window for each day, week or month that has runs."""

    every: Annotated[Every, BeforeValidator(_folded)]
    timezone: ZoneName = "UTC"
    baseline: str | None = None
    margins: MarginSettings | None = None

    @field_validator("baseline")
    @classmethod
    def _names_a_period(cls, baseline: str, info: ValidationInfo) -> str:
        if baseline.lower() == _PREVIOUS or "every" not in info.data:
            return _PREVIOUS
        calendar = Calendar(info.data["every"])
        example = f"a {calendar.every}'s id, such as {calendar.name(date(2026, 7, 1))}"
        require(calendar.is_name(baseline.upper()), f"must be {_PREVIOUS} or {example}")
        return baseline.upper()

    @model_validator(mode="after")
    def _margins_have_a_baseline(self) -> Self:
        require(self.baseline or not self.margins, "has margins and no baseline to apply them to")
        return self

    def windows(self, starts: pa.Array) -> list[Window]:
        """Return a window for each period that has one of these start times, in order."""
        margins = self.margins.margins() if self.margins else Margins()
        windows: list[Window] = []
        for window in Calendar(self.every, ZoneInfo(self.timezone)).periods(starts):
            baseline = self.baseline
            if baseline == _PREVIOUS:
                baseline = windows[-1].id if windows else None
            # Against a later baseline, an improvement would read as a regression.
            if baseline is not None and baseline < window.id:
                window = replace(window, baseline=baseline, margins=margins)
            windows.append(window)
        return windows


def _listed_or_rule(value: object) -> Recurrence | list[WindowSettings]:
    if isinstance(value, dict):
        return Recurrence.model_validate(value)
    problem = "must list at least one window, or be a rule such as {every: week}"
    require(isinstance(value, list) and value, problem)
    windows = TypeAdapter(list[WindowSettings]).validate_python(value)
    # Folded, because some file systems can't tell `July` from `july`.
    ids = Counter(window.id.lower() for window in windows)
    require(max(ids.values()) == 1, f"two windows have the id {ids.most_common(1)[0][0]}")
    for window in windows:
        others = [other.id for other in windows if other is not window]
        problem = f"the baseline of {window.id} must be another window's id"
        require(window.baseline in [None, *others], problem)
    return windows


_Windows = Annotated[Recurrence | list[WindowSettings], PlainValidator(_listed_or_rule)]


def _source(value: Any, info: ValidationInfo) -> SourceSettings:
    """Validate a source with the settings of its format's reader."""
    readers = readers_of(typing.cast(Section, info.field_name))
    name = str(value.get("format") if isinstance(value, dict) else None).lower()
    formats = ", ".join(readers)
    if name not in readers and (broken := plugins().broken.get(name)):
        raise InputError(broken)
    require(name in readers, f"needs a path and a format, which is one of {formats}")
    reader = readers[name]
    settings: SourceSettings = reader.settings.model_validate(value | {"format": reader.name})
    require(info.field_name == "runs" or not settings.budgets, "can't have budgets: only runs do")
    require(info.field_name == "runs" or not settings.variants, "can't have variants: only runs do")
    return settings


def _suite(value: object) -> SuiteSettings | str:
    return value if isinstance(value, str) else SuiteSettings.model_validate(value)


_Source = Annotated[SerializeAsAny[SourceSettings], PlainValidator(_source)]


class SteeringMinutes(Settings):
    """The minutes that a person is taken to spend on each event in agent logs."""

    prompt: MoneySetting
    interrupt: MoneySetting
    rejection: MoneySetting


class CostSettings(Settings):
    """What a person's time and a failed task cost."""

    currency: CurrencySetting | None = None
    human_per_hour: MoneySetting | None = None
    per_failure: MoneySetting | None = None
    minutes_per: SteeringMinutes | None = None

    @model_validator(mode="after")
    def _rates_have_a_currency(self) -> Self:
        has_rate = self.human_per_hour is not None or self.per_failure is not None
        require(self.currency or not has_rate, "needs its rates' currency, such as `currency: USD`")
        return self


def _rebound_per_hour(rebound: ReboundSettings | None) -> Decimal | None:
    # The block stays as it was typed, because signed decisions hold its hash.
    per_minute = rebound.dollars_per_human_minute if rebound else None
    return None if per_minute is None else EXACT.multiply(per_minute, 60)


class StudySettings(Settings):
    """All of study.yaml."""

    version: Literal["1"]
    suite: Annotated[SuiteSettings | str, PlainValidator(_suite)] = Field(
        default_factory=SuiteSettings
    )
    runs: list[_Source] = []
    calls: list[_Source] = []
    human_work: list[_Source] = []
    bills: list[_Source] = []
    scale: list[_Source] = []
    agent_logs: list[_Source] = []
    changes: list[_Source] = []
    subscriptions: list[SubscriptionSettings] = []
    windows: _Windows = Field(default_factory=lambda: [WindowSettings(id="all")])
    prices: str | dict[str, Any] | None = None  # the path of a price table, or the table
    budgets: BudgetSettings | None = None
    declare: Declared | None = None
    counter_cases: CounterCases = []
    rebound: ReboundSettings | None = None
    costs: CostSettings | None = None
    decision: DecisionSettings | None = None
    public: PublicSettings | None = None

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> object:
        require(version == "1", "must be 1; a higher one needs a newer ruhroh-assets")
        return version

    @field_validator("prices", mode="before")
    @classmethod
    def _path_or_table(cls, prices: object) -> object:
        require(isinstance(prices, str | dict), "must be a file's path, or map models to rates")
        return prices

    @field_validator("costs")
    @classmethod
    def _has_one_rate(cls, costs: CostSettings | None, info: ValidationInfo) -> CostSettings | None:
        earlier = _rebound_per_hour(info.data.get("rebound"))
        if costs and costs.human_per_hour is not None and earlier is not None:
            require(
                earlier == costs.human_per_hour,
                f"has a human_per_hour of {money_text(costs.human_per_hour)}, but "
                f"rebound.dollars_per_human_minute makes it {money_text(earlier)}; there is one "
                "rate, so delete the line under rebound and keep the right one here",
            )
        return costs

    @property
    def human_per_hour(self) -> Decimal | None:
        """The one rate of human time, which earlier releases had under `rebound`."""
        stated = self.costs.human_per_hour if self.costs else None
        return _rebound_per_hour(self.rebound) if stated is None else stated

    @model_validator(mode="after")
    def _has_sources(self) -> Self:
        sources = [source for section in SECTIONS for source in getattr(self, section)]
        require(sources, f"needs at least one source, under one of {', '.join(SECTIONS)}")
        ids = (source.id for source in sources if source.id)
        require_distinct(ids, "two sources have the same id")
        plans = (plan.id for plan in self.subscriptions)
        require_distinct(plans, "two subscriptions have the same id")
        return self


@dataclass(frozen=True)
class Study:
    """A study's folder and its settings."""

    folder: Path
    settings: StudySettings

    @classmethod
    def open(cls, path: Path) -> "Study":
        """Read a study from its folder or its `study.yaml`, which may be `s3://...`."""
        path = locate(path)
        file = path if path.name == STUDY_FILE else path / STUDY_FILE
        remedy = "Check the path, or start a study with `ruhroh-assets init STUDY PATH...`."
        document = YamlFile.parse(str(file), read_file(file, str(file), SETTINGS_BYTES, remedy))
        try:
            return cls(file.parent.resolve(), StudySettings.model_validate(document.value or {}))
        except ValidationError as error:
            raise InputError(*(_fault(document, item) for item in error.errors())) from None

    @property
    def written_paths(self) -> list[Path]:
        """What the product writes in the study, which is never read as a source."""
        return [self.folder / name for name in WRITTEN_PATHS]

    def resolve(self, path: str) -> Path:
        """Return a path that study.yaml names. A relative one starts at the study."""
        return joined(self.folder, os.path.expanduser(path))


def _fault(document: YamlFile, error: ErrorDetails) -> Fault:
    at = error["loc"]
    remedy = "Add it." if error["type"] == "missing" else "Correct it."
    if error["type"] == "extra_forbidden":
        known = _keys_at(document.value, at[:-1])
        close = difflib.get_close_matches(str(at[-1]).lower(), known, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"The keys here are {listed(known, 20)}."
    return Fault(document.name, document.place(at), describe(error), remedy)


def _models_in(hint: Any) -> Iterator[type[BaseModel]]:
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        yield hint
    for part in typing.get_args(hint):
        yield from _models_in(part)


def _keys_at(document: Any, at: Location) -> list[str]:
    """Return the keys that are allowed at a place in the document."""
    model: type[BaseModel] = StudySettings
    for depth, key in enumerate(at):
        if depth == 1 and (section := at[0]) in SECTIONS:
            model = readers_of(section)[document[section][key]["format"].lower()].settings
        elif at[0] == "windows" and isinstance(key, int):
            model = WindowSettings
        elif isinstance(key, str) and key in model.model_fields:
            model = next(_models_in(model.model_fields[key].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]
