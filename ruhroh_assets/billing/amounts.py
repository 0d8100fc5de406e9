"""Amounts as billing v2 writes them: decimal text, exact at any length."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, Field

from ruhroh_assets.core.contract import require

MAX_EXPONENT = 100_000
_DECIMAL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?0*([0-9]{1,6}))?")
_CANONICAL = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"


def parse_amount(text: str) -> Decimal:
    found = _DECIMAL.fullmatch(text)
    if not found or int(found[1] or 0) > MAX_EXPONENT:
        raise ValueError(f"must be decimal text, with an exponent of at most {MAX_EXPONENT}")
    return Decimal(text)


def _canonical(text: str) -> str:
    rule = "must be canonical decimal text: no exponent, plus sign, padding zeros or -0"
    require(text != "-0" and re.fullmatch(_CANONICAL, text), rule)
    return text


CanonicalAmount = Annotated[
    str, AfterValidator(_canonical), Field(json_schema_extra={"pattern": _CANONICAL})
]
