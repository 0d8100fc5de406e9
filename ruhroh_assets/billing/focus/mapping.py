"""How a CostAndUsage row becomes a billing v2 row. It is fixed, whatever a mapping pack says."""

import json
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from ruhroh_assets.billing.amounts import parse_amount
from ruhroh_assets.billing.focus.import_contracts import SourceSelector
from ruhroh_assets.billing.records import CURRENCY, cell_text
from ruhroh_assets.billing.vocabulary import Kind
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.core.words import listed

# For each field of a billing row, the column that holds it.
COLUMNS = {
    "amount": "BilledCost",
    "currency": "BillingCurrency",
    "kind": "ChargeCategory",
    "occurred_at": "ChargePeriodStart",
    "sku": "SkuId",
}
# FOCUS has no category for a refund, commitment, prepayment or capacity, and none is inferred.
KIND_OF_CATEGORY: Mapping[str, Kind] = {
    "Usage": "charge",
    "Purchase": "charge",
    "Tax": "tax",
    "Credit": "credit",
    "Adjustment": "adjustment",
}


def json_cell(cell: object) -> object:
    """A JSON cell, given inline or as text. None if the text is not JSON."""
    try:
        return json.loads(cell, parse_int=float) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        return None


def _hashed(cell: object) -> str | None:
    text = cell_text(cell)
    return text and sha256(text)


def _tag_value(cell: object) -> str | None:
    tags = json_cell(cell)
    return cell_text(next(iter(tags.values()), None)) if isinstance(tags, dict) else None


TRANSFORMS: Mapping[str, Callable[[Any], str | None]] = {
    "identity": cell_text,
    "sha256": _hashed,
    "tag_value": _tag_value,
}


def billed(record: Json) -> tuple[str, Decimal]:
    """A row's currency and amount. A JSON number is refused: it may already be rounded."""
    amount, currency = record.get(COLUMNS["amount"]), cell_text(record.get(COLUMNS["currency"]))
    if not currency or not CURRENCY.fullmatch(currency):
        raise ValueError(f"{COLUMNS['currency']} must be three capital letters")
    try:
        return currency, parse_amount(amount.strip() if isinstance(amount, str) else "")
    except ValueError as error:
        raise ValueError(f"{COLUMNS['amount']} {error}") from None


def billing_fields(record: Json, selectors: Iterable[SourceSelector]) -> Json:
    """A billing v2 row without its identity. Raises `ValueError`, which never quotes a cell."""
    currency, amount = billed(record)
    category, at, sku = (cell_text(record.get(COLUMNS[n])) for n in ("kind", "occurred_at", "sku"))
    if not category or category not in KIND_OF_CATEGORY:
        raise ValueError(f"{COLUMNS['kind']} must be one of {listed(KIND_OF_CATEGORY)}")
    try:
        if at:
            parse_instant(at)
    except ValueError as error:
        raise ValueError(f"{COLUMNS['occurred_at']} {error}") from None
    fields = {
        "amountDecimal": money_text(amount),
        "currency": currency,
        "kind": KIND_OF_CATEGORY[category],
        "occurredAt": at,
        "sku": sku,
    }
    for selector in selectors:
        if value := TRANSFORMS[selector.transform](record.get(selector.source_column)):
            fields[selector.destination] = value
    return compact(fields)
