"""Field types for other programs' JSON, of which only the declared fields are read."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ruhroh_assets.core.contract import require
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.technical.usage_shapes import MAX_TOKENS


def _instant(moment: datetime) -> datetime:
    require(1 < moment.year < 9999, "must be a real date")
    return as_utc(moment)


def _whole(count: object) -> object:
    """pandas and R write a count as 1200.0."""
    if isinstance(count, Decimal) and 0 <= count <= MAX_TOKENS and count == int(count):
        return int(count)
    return count


Name = Annotated[str, Field(pattern=r"\S", max_length=500)]
Label = Annotated[str, Field(max_length=500)]
Instant = Annotated[datetime, AfterValidator(_instant)]
Tokens = Annotated[int, Field(ge=0, le=MAX_TOKENS, strict=True), BeforeValidator(_whole)]
Dollars = Annotated[Decimal, Field(ge=0, max_digits=100)]


class Part(BaseModel):
    model_config = ConfigDict(
        allow_inf_nan=False, defer_build=True, hide_input_in_errors=True, protected_namespaces=()
    )
