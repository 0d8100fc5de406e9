"""The base of every wire contract, and the field types that they share.

A contract is read with `Model.model_validate(document)`, made with `build(Model, field=...)` and
written with `.wire()`.
"""

import re
import zoneinfo
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from decimal import Decimal
from typing import Annotated, Any, Literal, ParamSpec, Protocol, Self, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, ErrorDetails

from ruhroh_assets.core.time import parse_instant

Coverage = Literal["complete", "partial", "unknown", "unavailable"]


def roll_up(statuses: Iterable[Coverage]) -> Coverage:
    """Return a cohort's coverage: the status that all its runs share, or else `partial`."""
    distinct = set(statuses) or {"unavailable"}
    return distinct.pop() if len(distinct) == 1 else "partial"


def roll_up_cost(statuses: Collection[Coverage]) -> Coverage:
    """Return the coverage of a sum of priced costs. One that may be too high spoils a bound."""
    return "unknown" if "unknown" in statuses else roll_up(statuses)


Json = dict[str, Any]
Location = tuple[int | str, ...]  # of a value within a document
T = TypeVar("T")
# Apart from the rest, since mypy checks no field's name in a model where it sees this.
_CAMEL_CASE = ConfigDict(alias_generator=to_camel)


class Contract(BaseModel):
    """A closed JSON object with camelCase keys. Booleans and numeric strings are not numbers."""

    model_config = ConfigDict(
        **_CAMEL_CASE,
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )

    def wire(self) -> Json:
        """Return the document as JSON values, without the keys that were never set."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class OpenContract(Contract):
    """A contract whose schema allows further keys."""

    model_config = ConfigDict(extra="allow")


class Excerpt(Contract):
    """A part of one of Ruhroh's documents. Other keys aren't read, so their text has no way in."""

    model_config = ConfigDict(extra="ignore")


_Fields = ParamSpec("_Fields")
_Built = TypeVar("_Built", bound=Contract, covariant=True)


class _Kind(Protocol[_Fields, _Built]):
    """A contract's class, whose `model_construct` shows mypy the fields' names and types."""

    def model_construct(self, *_: _Fields.args, **fields: _Fields.kwargs) -> _Built: ...


def build(kind: _Kind[_Fields, _Built], /, *_: _Fields.args, **fields: _Fields.kwargs) -> _Built:
    """Return a validated contract from its fields' Python names. `None` leaves a field out."""
    return cast(type[_Built], kind).model_validate(compact(fields), by_alias=False, by_name=True)


class Settings(BaseModel):
    """A block of `study.yaml`. Every YAML scalar arrives as text, so amounts stay exact."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )


class _NeverNull:
    def __get_pydantic_core_schema__(self, kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(kind)
        inner: CoreSchema = schema["schema"] if schema["type"] == "nullable" else schema
        return inner


def _whole(value: object) -> object:
    """Return `3.0` as `3`, since JSON has one number type."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _timestamp(text: str) -> str:
    parse_instant(text)
    return text


def is_distinct(values: Iterable[Hashable]) -> bool:
    """Return whether no value is repeated."""
    items = list(values)
    return len(set(items)) == len(items)


def is_relative_path(text: str) -> bool:
    """Return whether a path stays within the folder that it starts from, on any system."""
    return not re.match(r"[/\\]|[A-Za-z]:", text) and ".." not in re.split(r"[/\\]", text)


def _relative(text: str) -> str:
    require(is_relative_path(text), "must be a relative path without a drive or a '..' segment")
    return text


def _distinct(items: list[T]) -> list[T]:
    require_distinct(items, "must not repeat an item")
    return items


# A key that may be left out but may not be null: `field: Opt[Text] = None`.
Opt = Annotated[T | None, _NeverNull()]
Text = Annotated[str, Field(pattern=r"\S")]
Sha256 = Annotated[str, Field(pattern=r"^[a-f0-9]{64}$")]
Currency = Annotated[str, Field(pattern=r"^[A-Z]{3}$")]
Timestamp = Annotated[
    str, AfterValidator(_timestamp), Field(json_schema_extra={"format": "date-time"})
]
RelativePath = Annotated[Text, AfterValidator(_relative)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Rate = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Ordinal = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
# A list of texts or flat contracts, each at most once.
Distinct = Annotated[
    list[T], AfterValidator(_distinct), Field(json_schema_extra={"uniqueItems": True})
]
SchemaUrl = Annotated[Opt[str], Field(alias="$schema")]
# Some contracts must have a `$schema`. Which URL it holds is at most a warning.
StatedSchemaUrl = Annotated[str, Field(alias="$schema")]


class Ref(Contract):
    """Finalized bytes, named by relative path and hash."""

    path: RelativePath
    sha256: Sha256


class VersionedRef(Ref):
    version: Opt[Text] = None


class Bounds(Contract):
    lower: float
    upper: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require(self.lower <= self.upper, "lower must not be above upper")
        return self


def require(condition: object, message: str) -> None:
    """Raise `ValueError` unless a rule across fields is met.

    `message` names the fields, and never quotes their text.
    """
    if not condition:
        raise ValueError(message)


def require_distinct(values: Iterable[Hashable], message: str) -> None:
    """Require that no value repeats."""
    require(is_distinct(values), message)


class RepeatedKey(ValueError):
    """A JSON object has a key twice, which would hide its first value from every check."""


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Return the pairs as a dict, or raise `RepeatedKey`. It is a hook for `json.loads`."""
    document = dict(pairs)
    if len(document) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise RepeatedKey(f"has the key {field_path((key,))} twice in one object")
    return document


def compact(document: Json) -> Json:
    """Return the document without its `None` values: on the wire, absent is not null."""
    return {key: value for key, value in document.items() if value is not None}


def schema_url(name: str) -> str:
    """Return the `$schema` of one of Ruhroh's contracts, such as `outcome-frontier-v1`."""
    return f"https://lumicorp.github.io/ruhroh/schemas/{name}.schema.json"


def field_path(location: Location) -> str:
    """Return a location as `a.b[0].c`, hiding a key that reads like prose and may be private."""
    parts = (
        f"[{part}]"
        if isinstance(part, int)
        else f".{part if re.fullmatch(r'[A-Za-z0-9_$:/.-]{1,64}', part) else '<key>'}"
        for part in location
    )
    return "".join(parts).removeprefix(".")


def describe(error: ErrorDetails) -> str:
    """Return what is wrong with one field, without its value."""
    match error["type"]:
        case "missing":
            return "is required"
        case "extra_forbidden":
            return "is not a known field"
        case "model_type" | "dict_type" | "model_attributes_type":
            return "must be an object"
        case "string_pattern_mismatch" if error["ctx"]["pattern"] == r"\S":
            return "must not be blank"
        case "union_tag_invalid":
            return f"{error['ctx']['discriminator']} must be one of {error['ctx']['expected_tags']}"
    message = error["msg"].removeprefix("Value error, ")
    return re.sub(r"^(Input|String|List|Dictionary|Value) should", "must", message)


def problems(error: ValidationError) -> list[str]:
    """Return one line for each fault, starting with the path of its field."""
    return [
        f"{field_path(item['loc'])}: {describe(item)}".removeprefix(": ")
        for item in error.errors(include_url=False, include_input=False)
    ]


def _currency(value: object) -> str:
    code = str(value).strip().upper()
    require(re.fullmatch("[A-Z]{3}", code), "must be a three-letter code, such as USD or EUR")
    return code


def _amount(value: object) -> Decimal:
    text = str(value).strip()
    require(not text.startswith("-"), "must not be negative")
    rule = "must be a plain amount such as 90 or 87.50, without a currency, unit or commas"
    require(re.fullmatch(r"[0-9]{1,15}(\.[0-9]{0,15})?|\.[0-9]{1,15}", text), rule)
    return Decimal(text)


def _known_zone(name: str) -> str:
    require(name in zoneinfo.available_timezones(), "must be a zone such as Europe/Berlin")
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]
CurrencySetting = Annotated[str, BeforeValidator(_currency)]
MoneySetting = Annotated[Decimal, BeforeValidator(_amount)]
