"""Views as data: how an asset is shown, with its tables and charts. A float only places a mark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from ruhroh_assets.core.money import show_money
from ruhroh_assets.core.words import counted

# Each has a shape of its own, so that none is told by colour alone.
Mark = Literal["solid", "hollow", "alert", "chosen", "apart"]


@dataclass(frozen=True)
class Span:
    value: float
    lower: float | None = None
    upper: float | None = None

    @property
    def ends(self) -> list[float]:
        return [end for end in (self.lower, self.value, self.upper) if end is not None]


@dataclass(frozen=True)
class Point:
    label: str
    text: str  # its figures, as a person reads them
    x: Span
    mark: Mark = "solid"
    y: Span | None = None  # in a scatter
    start: float | None = None  # where a bar begins, or a second, hollow dot


@dataclass(frozen=True)
class Axis:
    title: str = ""
    unit: str = ""  # follows each tick's number
    signed: bool = False
    log: bool = False
    lines: tuple[tuple[float, str], ...] = ()  # such as a floor, each with its label
    ends: tuple[float, float] | None = None  # or else round ones that hold every value


@dataclass(frozen=True)
class Chart:
    """A chart, which `report/charts.py` draws. Without points, `withheld` stands in its place.

    `bars` and `dots` give each point a row. A `frontier` is a wide `scatter`, with a line through
    its solid and chosen points.
    """

    title: str
    kind: Literal["bars", "dots", "scatter", "frontier"]
    points: tuple[Point, ...]
    x: Axis = Axis()
    y: Axis = Axis()
    key: tuple[tuple[Mark, str], ...] = ()
    view: str | None = None  # of the cost that it shows
    note: str | None = None
    withheld: tuple[str, ...] = ()  # what is not drawn, each with its reason and remedy
    artifact: str | None = None  # that has its figures, unless that is the asset's first file


@dataclass(frozen=True)
class TextTable:
    """A table for people. Cells are plain text; each place that shows them escapes them."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str | None = None
    artifact: str | None = None  # that has its figures, unless that is the asset's first file


@dataclass(frozen=True)
class AssetView:
    """How an asset is shown, in the Dagster UI and in the report alike. Nothing restricted."""

    headline: str
    tables: Sequence[TextTable] = ()
    row_count: int = 0
    numbers: Mapping[str, float] = field(default_factory=dict)  # plotted across windows
    # What it found, as a few plain sentences under the headline. `--verbose` prints these too.
    lines: Sequence[str] = ()
    idle: bool = False  # the study gave it nothing to work on, so `--verbose` only names it
    charts: Sequence[Chart] = ()


def words(code: str) -> str:
    """Return a code such as `not_assessed` as words."""
    return code.replace("_", " ")


def show_number(amount: Decimal | str) -> str:
    """Return an amount of money without its currency."""
    return show_money(Decimal(amount), "").rstrip()


def runs_of(counts: Mapping[str, int]) -> list[str]:
    """Return `3 runs of a` for each target."""
    return [f"{counted(count, 'run')} of {target}" for target, count in counts.items()]
