"""The field types of a rebound document, which people type by hand."""

import decimal
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic import model_validator as validator

from ruhroh_assets.core.contract import Contract, Json, require
from ruhroh_assets.core.money import money_text

MAX_DIGITS = 60  # on each side of the point

Resource = Literal[
    "dollars",
    "tokens",
    "compute_seconds",
    "energy_kwh",
    "wall_clock_seconds",
    "human_review_minutes",
]
Dimension = Literal[
    "task_class", "complexity", "risk_tier", "route", "repository", "tool_surface", "retry_count"
]
Disposition = Literal[
    "unit_gain_total_gain",
    "rebound_below_100",
    "strict_rebound",
    "resource_substitution",
    "inconclusive",
]
Overall = Literal["promoted", "promoted_with_scope", "hold", "reject", "needs_evidence"]
Period = Literal["baseline", "observed"]

RESOURCES: tuple[Resource, ...] = get_args(Resource)
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
PERIODS: tuple[Period, ...] = get_args(Period)
# What the specification's template has where nothing was filled in yet.
_UNFILLED = ("", "|".join(get_args(Disposition)), "|".join(get_args(Overall)))
# What people type where they have no answer.
_NOTHING = ("none", "no", "false", "n/a", "na", "unknown", "tbd", "?", "_")


class Block(Contract):
    """Keys are snake_case, a number may be text, and a blank or null value is one left out."""

    model_config = ConfigDict(strict=False, alias_generator=None, coerce_numbers_to_str=True)

    @validator(mode="before")
    @classmethod
    def _without_blanks(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: item
            for key, item in value.items()
            if item is not None and not (isinstance(item, str) and item.strip() in _UNFILLED)
        }

    def wire(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


def as_word(text: object) -> object:
    """A word from a fixed list may be typed in any letter case, and with spaces or hyphens."""
    return re.sub(r"[\s-]+", "_", text.strip().lower()) if isinstance(text, str) else text


def says_nothing(text: object) -> bool:
    return as_word(str(text)) in _NOTHING


def _number(value: object) -> Decimal:
    """Keeps the digits as they were given: they say how far the figure was rounded."""
    require(not says_nothing(value), "must be a number, or be left blank if it isn't known")
    try:
        number = Decimal(str(value))
    except decimal.InvalidOperation:
        number = Decimal("NaN")
    require(number.is_finite(), "must be a finite number like 1234.5, without a unit or commas")
    is_short = number.adjusted() < MAX_DIGITS and -int(number.as_tuple().exponent) <= MAX_DIGITS
    require(is_short, f"must have at most {MAX_DIGITS} digits on each side of the point")
    return number


def _amount(value: object) -> Decimal:
    require((number := _number(value)) >= 0, "must not be negative")
    return number


def _share(value: object) -> Decimal:
    rule = "must be from 0 to 1, like 0.85 for 85%"
    require("%" not in str(value), rule)
    require((number := _amount(value)) <= 1, rule)
    return number


def _schema(**bounds: int) -> WithJsonSchema:
    return WithJsonSchema({"type": ["number", "string"], **bounds})


_AS_GIVEN = PlainSerializer(lambda number: format(number, "f"), when_used="json")
Delta = Annotated[Decimal, BeforeValidator(_number), _AS_GIVEN, _schema()]
Amount = Annotated[Decimal, BeforeValidator(_amount), _AS_GIVEN, _schema(minimum=0)]
Share = Annotated[Decimal, BeforeValidator(_share), _AS_GIVEN, _schema(minimum=0, maximum=1)]
Length = Annotated[Amount, Field(gt=0)]
# A computed amount, written as canonical decimal text.
Exact = Annotated[Decimal, PlainSerializer(money_text, when_used="json")]
AnyCase = BeforeValidator(as_word)
Capitals = BeforeValidator(lambda code: code.strip().upper() if isinstance(code, str) else code)
