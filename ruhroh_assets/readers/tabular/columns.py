"""What a reader asks of a table, and how a file's headers are matched to that."""

import re
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

from ruhroh_assets.core.contract import Text, require
from ruhroh_assets.readers.base import SourceSettings

Kind = Literal["text", "integer", "number", "money", "boolean", "time"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]


def _known_zone(name: str) -> str:
    require(name in zoneinfo.available_timezones(), "must be a zone such as Europe/Berlin")
    return name


ZoneName = Annotated[str, AfterValidator(_known_zone)]


class TableSettings(SourceSettings):
    columns: dict[str, Text] = {}  # our name to the file's header
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    timezone: ZoneName = "UTC"  # of times that have no offset
    sheet: Text | None = None


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "text"
    required: bool = False  # the file has the column, and every row has a value in it
    aliases: tuple[str, ...] = ()  # other headers that mean the same, the likeliest first


def header_key(text: str) -> str:
    """`Run ID`, `run_id` and `runId` are one header."""
    return re.sub(r"[\W_]+", "", text.casefold())


@dataclass(frozen=True)
class Header:
    """A file's column names, as it spells them."""

    names: Sequence[str]

    def positions(self, *candidates: str) -> list[int]:
        """Where the first of these names that the file has stands. Exact spelling wins a tie."""
        keys = [header_key(name) for name in self.names]
        for candidate in candidates:
            wanted = header_key(candidate)
            if alike := [index for index, key in enumerate(keys) if key == wanted]:
                return [index for index in alike if self.names[index] == candidate] or alike
        return []

    def has(self, *names: str) -> bool:
        """Whether all of them are there, in any spelling."""
        return all(self.positions(name) for name in names)

    def found(self, columns: Sequence[Column]) -> set[str]:
        """The names of the declared columns that are there without a mapping."""
        return {column.name for column in columns if self.positions(column.name, *column.aliases)}

    def fits(self, columns: Sequence[Column]) -> bool:
        return self.found(columns) >= {column.name for column in columns if column.required}
