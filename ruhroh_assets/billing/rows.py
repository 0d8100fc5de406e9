"""The table of the billing plane. Every bill format is read into it."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from ruhroh_assets.billing.vocabulary import Kind
from ruhroh_assets.core.tables import Row


@dataclass(slots=True, kw_only=True)
class BillRow(Row):
    """One charge, or one amount given back. Identical rows of one export are separate charges."""

    TABLE: ClassVar[str] = "bill_rows"

    started_at: datetime | None = None
    ended_at: datetime | None = None  # exclusive, where the row covers a period such as a day
    amount: str  # canonical decimal text, with the sign as billed
    currency: str
    kind: Kind = "charge"
    provider: str | None = None
    model: str | None = None
    target: str | None = None
    run_id: str | None = None
    request_id_hash: str | None = None
