"""A run that crosses midnight, on each of its days by the time that it ran there."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.recorded import days_of
from ruhroh_assets.billing.usage import among
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.money import EXACT, money_text, per_unit

_MOST_DAYS = 31  # a longer run more likely has a wrong time
_TICK = timedelta(microseconds=1)


def _pieces(record: Json) -> Iterator[Json]:
    """Each is the difference of two running totals, so they sum exactly to the record."""
    start, end = record["started_at"], record["last_at"] + _TICK

    def spent(name: str, moment: datetime) -> Decimal:
        whole = Decimal(record[name])
        scaled = EXACT.multiply(whole, (moment - start) // _TICK)
        return whole if moment == end else per_unit(scaled, (end - start) // _TICK)

    opens = start
    while opens < end:
        closes = min(end, datetime.combine(opens.date(), time(), UTC) + timedelta(days=1))
        amounts = {
            name: money_text(EXACT.subtract(spent(name, closes), spent(name, opens)))
            for name in ("amount", "repriced")
        }
        place = {"started_at": opens, "day": opens.date(), "count": int(opens == start)}
        yield record | place | amounts
        opens = closes


def split_at_midnight(records: pa.Table, joins: pa.Table) -> pa.Table:
    """A run that has rows of its own stays whole, since they are moved to its day."""
    days = pc.days_between(records["day"], days_of(records["last_at"]))
    crosses = pc.and_(pc.greater(days, 0), pc.less_equal(days, _MOST_DAYS)).fill_null(False)
    whole = pc.and_not(records["complete"], among(records["run_id"], joins["owner_run_id"]))
    split = pc.and_(crosses, whole)
    pieces = [piece for own in records.filter(split).to_pylist() for piece in _pieces(own)]
    kept = records.filter(pc.invert(split))
    return pa.concat_tables([kept, pa.Table.from_pylist(pieces, records.schema)])
