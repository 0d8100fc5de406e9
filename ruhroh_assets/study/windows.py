"""The `windows:` of a study."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, model_validator

from ruhroh_assets.core.contract import Settings, require
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.core.window import WINDOW_ID_RULE, Window, is_window_id


def _window_id(text: str) -> str:
    require(is_window_id(text), f"becomes a folder's name, so it must be {WINDOW_ID_RULE}")
    require(text != "latest", "'latest' is how commands name the newest window")
    return text


def _bound(value: object) -> datetime:
    """Pydantic alone would read `2026` as seconds since 1970."""
    try:
        text = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", _iso_date, str(value).strip())
        return as_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        example = "2026-07-01 or 2026-07-01T09:00:00+02:00"
        raise ValueError(f"must be a date or time with the year first, like {example}") from None


def _iso_date(parts: re.Match[str]) -> str:
    return f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}"


WindowId = Annotated[str, AfterValidator(_window_id)]
Bound = Annotated[datetime, BeforeValidator(_bound)]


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
