"""The `windows:` of a study."""

from typing import Annotated

from pydantic import AfterValidator, model_validator

from ruhroh_assets.core.bound import Bound
from ruhroh_assets.core.contract import Settings, require
from ruhroh_assets.core.window import WINDOW_ID_RULE, Window, is_window_id


def _window_id(text: str) -> str:
    require(is_window_id(text), f"becomes a folder's name, so it must be {WINDOW_ID_RULE}")
    require(text != "latest", "'latest' is how commands name the newest window")
    return text


WindowId = Annotated[str, AfterValidator(_window_id)]


class WindowSettings(Settings):
    id: WindowId
    start: Bound | None = None
    end: Bound | None = None
    baseline: WindowId | None = None

    @model_validator(mode="after")
    def _has_length(self) -> "WindowSettings":
        require(not (self.start and self.end) or self.start < self.end, "end must be after start")
        return self

    def window(self) -> Window:
        return Window(self.id, self.start, self.end, self.baseline)
