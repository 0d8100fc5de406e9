"""A date or time as people type it in `study.yaml`."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator

from ruhroh_assets.core.time import as_utc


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


Bound = Annotated[datetime, BeforeValidator(_bound)]
