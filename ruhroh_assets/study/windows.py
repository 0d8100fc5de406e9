"""The `windows:` of a study."""

from typing import Annotated

from pydantic import AfterValidator, model_validator

from ruhroh_assets.core.bound import Bound
from ruhroh_assets.core.contract import Settings, require
from ruhroh_assets.core.window import WINDOW_ID_RULE, Margins, Window, is_window_id


def _window_id(text: str) -> str:
    require(is_window_id(text), f"becomes a folder's name, so it must be {WINDOW_ID_RULE}")
    require(text != "latest", "'latest' is how commands name the newest window")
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
    quality: Annotated[float, AfterValidator(_fall)] = Margins.quality
    latency: _Ratio = Margins.latency
    consumption: _Ratio = Margins.consumption
    price: _Ratio = Margins.price

    def margins(self) -> Margins:
        return Margins(**dict(self))


class WindowSettings(Settings):
    id: WindowId
    start: Bound | None = None
    end: Bound | None = None
    baseline: WindowId | None = None
    margins: MarginSettings | None = None

    @model_validator(mode="after")
    def _has_length(self) -> "WindowSettings":
        require(not (self.start and self.end) or self.start < self.end, "end must be after start")
        return self

    @model_validator(mode="after")
    def _margins_have_a_baseline(self) -> "WindowSettings":
        problem = "has margins and no baseline; they belong on the window that names the baseline"
        require(self.baseline or not self.margins, problem)
        return self

    def window(self) -> Window:
        margins = self.margins.margins() if self.margins else Margins()
        return Window(self.id, self.start, self.end, self.baseline, margins)
