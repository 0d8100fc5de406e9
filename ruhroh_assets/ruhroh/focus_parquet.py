"""A Parquet file given inline, as JSON records that lose no digit."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from ruhroh_assets.core.contract import Json, require, require_distinct
from ruhroh_assets.core.limits import INLINE_CELLS, PastLimit
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.tables import arrow_file, check_parquet_size
from ruhroh_assets.core.time import EPOCH

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def parquet_table(content: bytes) -> tuple[list[str], list[Json]]:
    """Return the column names and the records."""
    try:
        file = pyarrow.parquet.ParquetFile(arrow_file(content))
        cells = file.metadata.num_rows * file.metadata.num_columns
        require(cells <= INLINE_CELLS, f"has more than {INLINE_CELLS:,} cells; split the export")
        check_parquet_size("", content)
        table = file.read(use_threads=False)
    except PastLimit as error:
        raise ValueError(f"{error.faults[0].problem}; split the export") from None
    except (pa.ArrowException, OSError):
        raise ValueError("is not a readable Parquet file") from None
    names: list[str] = table.column_names
    require_distinct(names, "repeats a column")
    try:
        columns = [list(map(_cell, column)) for column in table.columns]
    except (OverflowError, UnicodeDecodeError):
        raise ValueError("has a time outside the calendar, or bytes that are not text") from None
    return names, [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _cell(scalar: Any) -> object:
    if not scalar.is_valid:
        return None
    match scalar:
        case pa.DictionaryScalar():
            return _cell(scalar.value)
        case pa.TimestampScalar():
            return _utc_text(scalar.value, _DIGITS[scalar.type.unit])
        case pa.Int64Scalar() | pa.UInt64Scalar():  # a double holds only 53 bits
            return str(scalar.as_py())
        case pa.MapScalar():
            return {str(_cell(pair[0])): _cell(pair[1]) for pair in scalar.values}
        case pa.ListScalar():
            return list(map(_cell, scalar.values))
        case pa.StructScalar():
            return {name: _cell(value) for name, value in scalar.items()}
    match value := scalar.as_py():
        case Decimal():
            return money_text(value)
        case bytes():
            return value.decode()
        case str() | int() | float():
            return value
    return str(value)


def _utc_text(ticks: int, digits: int) -> str:
    """Return a time as UTC text, without a zero fraction. FOCUS times without a zone are UTC."""
    seconds, fraction = divmod(ticks, 10**digits)
    whole = (EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")
    return whole + f".{fraction:0{digits}}".rstrip("0").removesuffix(".") + "Z"
