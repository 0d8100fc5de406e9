"""Dates and times as people write them. None is completed from today's date."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.time import EPOCH
from ruhroh_assets.readers.tabular.columns import BadCell, Converted, DateOrder, convert_each

_INSTANT = pa.timestamp("us", "UTC")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_CLOCK = re.compile(
    r",? (?:at )?(?P<hour>\d\d?)"
    r"(?:(?P<mark>[-:.h]?)(?P<minute>\d\d)(?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?(?: utc)?",
    re.ASCII,
)
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?:(\d{4})(\d\d)(\d\d)|(\w+)([-/.,]? ?)\b(\w+)[-/.,]? ?\b(\d{4}|\d\d?))",
    re.ASCII,
)
_MONTH = re.compile(
    r"(?P<year>\d{4})[-/. ](?P<month>\d\d?|[a-z]+)|(?P<name>\d\d?|[a-z]+)[-/.,]? ?\b(?P<of>\d{4})",
    re.ASCII,
)
_TIME_OF_DAY = r"(?i)^\d\d?(:\d\d(:\d\d)? ?([ap]\.?m\.?)?| ?[ap]\.?m\.?)$"
_DATE_ALONE = r"^([^:T]{6,10}|[^:]*[A-Za-z]{3}[^:]*|[^:]*[ T]0?0:00(:00(\.0+)?)?)$"
# No agent's record is from before 2020, so a year of two digits that comes first is 20 or more.
_FIRST_YEAR = 20
_EVIDENCE: dict[DateOrder, str] = {
    "dmy": r"^((1[3-9]|2\d|3[01])[-/]\d\d?[-/]\d{4}|1[3-9][-/]\d\d?[-/]\d\d"
    r"|[01]?\d\.(0?\d|1[0-2])\.\d\d\b|\d\d[-/.]\d\d?[-/.](3[2-9]|[4-9]\d)\b)",
    "mdy": r"^(0?\d|1[0-2])(/(1[3-9]|2\d|3[01])/\d\d|[-.](1[3-9]|2\d|3[01])[-.]\d{4})",
}
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_NOT_A_TIME = (
    "is not a date or time that can be read",
    "Write it like 2026-07-01, 2026-07-01 12:00 or 2026-07-01T12:00:00+02:00.",
)


def orders_shown(columns: Iterable[pa.Array]) -> set[DateOrder]:
    """Return the orders that some date can only be read in, as 13/02/2026 shows day first."""
    return {
        order
        for cells in columns
        for order, pattern in _EVIDENCE.items()
        if pc.any(pc.match_substring_regex(cells, pattern)).as_py()
    }


def _date(year: str, month: str, day: str) -> date:
    if len(year) not in (2, 4):
        raise ValueError
    return date(int(year) + 2000 * (len(year) == 2), _MONTHS.get(month) or int(month), int(day))


def _day(match: re.Match[str], order: DateOrder | None) -> date:
    """Return the date. Without an `order`, raise `BadCell` if it can be read in several."""
    if match[1]:
        return _date(match[1], match[2], match[3])
    first, mark, second, third = match.group(4, 5, 6, 7)
    parts = {"dmy": (third, second, first), "mdy": (third, first, second)}
    parts["ymd"] = (first, second, third)
    if first in _MONTHS:
        return _date(*parts["mdy"])
    if len(first) == 4 or (order == "ymd" and len(third) < 4):
        return _date(*parts["ymd"])
    if second in _MONTHS:
        return _date(*parts["dmy"])
    if order:
        return _date(*parts[order])
    orders = ["dmy"] if "." in mark else ["dmy", "mdy"]  # with dots, the month is never first
    readings = {}
    for name in [*orders, "ymd"] if len(third) < 4 and int(first) >= _FIRST_YEAR else orders:
        with contextlib.suppress(ValueError):
            readings[name] = _date(*parts[name])
    if len(days := set(readings.values())) > 1:
        problem = f"is {match[0]}, which could be {' or '.join(map(str, sorted(days)))}"
        choices = " or ".join(f"`date_order: {name}`" for name in readings)
        raise BadCell(problem, f"Set {choices} on this source.")
    return min(days)  # a ValueError if it is no date in any order


def _clock(text: str) -> time:
    if not text:
        return time()
    match = _CLOCK.fullmatch(text)
    if not match or not (match["minute"] or match["half"]):
        raise ValueError
    hour, zone = int(match["hour"]), UTC if match["utc"] else None
    if match["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (match["half"] == "p")
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        zone = timezone(-offset if match["sign"] == "-" else offset)
    microsecond = int((match["part"] or "").ljust(6, "0")[:6])
    return time(hour, int(match["minute"] or 0), int(match["second"] or 0), microsecond, zone)


def _moment(text: str, order: DateOrder | None) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # a spreadsheet's count of days
        seconds = round(Decimal(text.replace(",", ".")) * 86_400)
        return datetime.combine(_SPREADSHEET_DAY_ZERO, time()) + timedelta(seconds=seconds)
    if unix := re.fullmatch(r"(\d{10})(?:((?:\d{3}){1,3})(?:\.0+)?|\.(\d+))?", text):
        fraction = (unix[2] or unix[3] or "").ljust(6, "0")[:6]
        return EPOCH + timedelta(seconds=int(unix[1]), microseconds=int(fraction))
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", " ".join(text.lower().split()))
    # A `T` between date and time would join two words.
    text = re.sub(r"(?<=\d)[t_](?=\d)", " ", text)
    if not (day := _DAY.match(text)):
        raise ValueError
    clock = _clock(text[day.end() :])
    return datetime.combine(_day(day, order), clock)


def month_of(text: str) -> date | None:
    """Return the first day of the month, if the text is one: `2026-07`, `7/2026` or `July 2026`."""
    if match := _MONTH.fullmatch(text.lower()):
        with contextlib.suppress(ValueError):
            return _date(match["year"] or match["of"], match["month"] or match["name"], "1")
    return None


def parse_time(text: str, order: DateOrder | None, zone: tzinfo) -> datetime:
    """Return the moment in UTC, or raise `BadCell`. One without an offset is in `zone`."""
    try:
        moment = _moment(text[:100], order)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone)
            # Where the clocks change at midnight, a date still has its day.
            if moment.utcoffset() != moment.replace(fold=1).utcoffset() and moment.time() != time():
                problem = f"falls in an hour that the clocks of {zone} skip or repeat"
                raise BadCell(problem, "Write the time with its offset, such as +02:00.")
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadCell(*_NOT_A_TIME) from None


def iso_times(cells: pa.Array, zone: str) -> pa.Array | None:
    """Return the instants quickly if the column is ISO 8601 throughout, or else None."""
    for kind in (_INSTANT, pa.timestamp("us")) if zone == "UTC" else (_INSTANT,):
        with contextlib.suppress(pa.ArrowInvalid):
            cells.drop_null()[:1].cast(kind)  # Arrow is slow to fail on a whole column
            times = cells.cast(kind).cast(_INSTANT)
            with contextlib.suppress(OverflowError, ValueError):
                pc.min_max(times).as_py()  # Arrow also takes the year 0, which Python can't hold
                return times
    return None


def _all_match(cells: pa.Array, pattern: str) -> bool:
    parts = (cells[:99], cells)  # most columns fail on their first cells
    matches = (pc.all(pc.match_substring_regex(part, pattern), min_count=0) for part in parts)
    return cells.null_count < len(cells) and all(match.as_py() for match in matches)


def are_dates(cells: pa.Array) -> bool:
    """Return whether no cell has a time of day. A workbook gives a date as its midnight."""
    return _all_match(cells, _DATE_ALONE)


def are_times_of_day(cells: pa.Array) -> bool:
    return _all_match(cells, _TIME_OF_DAY)


def at_times_of_day(dates: pa.Array, clocks: pa.Array) -> pa.Array:
    """Return each date with its time of day, or null where it has none."""
    days = pc.replace_substring_regex(dates, r"[ T]0?0:00(:00(\.0+)?)?$", "")
    return pc.binary_join_element_wise(days, clocks, " ")


def convert_times(
    cells: pa.Array, order: DateOrder | None, zone: str, day_zone: str, *, months: bool
) -> Converted:
    """Return the instants. A date alone starts at midnight in `day_zone`."""
    clock, calendar = ZoneInfo(zone), ZoneInfo(day_zone)

    def parse(text: str) -> datetime:
        if first := month_of(text):
            if not months:
                raise BadCell("is a month, and doesn't say which day", "Write it like 2026-07-01.")
            text = first.isoformat()
        return parse_time(text, order, clock if ":" in text else calendar)

    return convert_each(cells, parse, _INSTANT)
