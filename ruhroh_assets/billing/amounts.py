"""A bill's amounts as exact text: their kinds, and how they join the runs. It needs no Arrow."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, Final, Literal, get_args

from pydantic import AfterValidator, Field

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import require

KindV1 = Literal["charge", "credit", "refund", "commitment", "tax", "prepaid", "capacity"]
Kind = Literal[KindV1, "adjustment"]
MatchClass = Literal["exact", "bounded", "allocated", "ambiguous", "unmatched"]

KINDS_V1: tuple[KindV1, ...] = get_args(KindV1)
KINDS: tuple[Kind, ...] = get_args(Kind)
MATCH_CLASSES: tuple[MatchClass, ...] = get_args(MatchClass)
# A row in one of these classes belongs to nobody, so its reconciliation is not ready.
UNRESOLVED: tuple[MatchClass, ...] = ("ambiguous", "unmatched")
RESOLVED: tuple[MatchClass, ...] = ("exact", "bounded", "allocated")
# A study's bill has one more class: the rows outside its scope, which are joined to nothing.
OTHER_TRAFFIC: Final = "other_traffic"
RowClass = Literal[MatchClass, "other_traffic"]
ROW_CLASSES: tuple[RowClass, ...] = get_args(RowClass)
# What the usage is charged, and so what windows and targets are compared on.
USAGE_KINDS: tuple[Kind, ...] = ("charge", "commitment", "capacity")
# These change what was paid, but don't show that a run's own use is on the bill.
NOT_FOR_USE: tuple[Kind, ...] = ("credit", "refund", "tax", "adjustment")

NOISE = Decimal("0.000001")  # of doubles, and of the digits that a spreadsheet keeps
_BEYOND_CHANCE = 4  # digits
_MAX_EXPONENT = 100_000
_DECIMAL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?0*([0-9]{1,6}))?")
_CANONICAL = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"


def parse_amount(text: str) -> Decimal:
    """Return decimal text as a number, exact at any length, or raise `ValueError`."""
    found = _DECIMAL.fullmatch(text)
    if not found or int(found[1] or 0) > _MAX_EXPONENT:
        raise ValueError(f"must be decimal text, with an exponent of at most {_MAX_EXPONENT}")
    return Decimal(text)


def digits_of(amount: Decimal) -> int:
    """Return how many significant digits an amount has above `NOISE`."""
    return len(f"{amount:.6f}".replace(".", "").strip("-0"))


def are_distinctive(amounts: Iterable[Decimal]) -> bool:
    """Return whether other charges would hardly come to these amounts too, as flat fees do."""
    seen, digits = set[str](), 0
    for amount in amounts:
        digits += 0 if (text := f"{amount:.6f}") in seen else digits_of(amount)
        seen.add(text)
        if digits >= _BEYOND_CHANCE:
            return True
    return False


def _canonical(text: str) -> str:
    rule = "must be canonical decimal text: no exponent, plus sign, padding zeros or -0"
    require(text != "-0" and re.fullmatch(_CANONICAL, text), rule)
    return text


CanonicalAmount = Annotated[
    str, AfterValidator(_canonical), Field(json_schema_extra={"pattern": _CANONICAL})
]


def trimmed_text(cell: object) -> str | None:
    """Return a cell's text without its margins, or None if it is blank or not text."""
    return cell.strip() or None if isinstance(cell, str) else None


def cell_text(cell: Any) -> str | None:
    """Return a cell as trimmed text, with a number as JSON writes it, or None if it is blank."""
    if type(cell) in (int, float) and math.isfinite(cell):
        return canonical_json(float(cell)).decode()
    return trimmed_text(cell)
