"""A bill in any table, through a mapping of its columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.amounts import KINDS, Kind
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.words import listed
from ruhroh_assets.human.work import after
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import (
    BillReader,
    BillSettings,
    account_hashes,
    bill_items,
    from_cents,
    hashes,
    unknown_amounts,
)
from ruhroh_assets.readers.tabular import Column, Table, header_key, load_table, sniff
from ruhroh_assets.readers.tabular.columns import (
    SHARED_SIGNS,
    as_yaml,
    convert_each,
    header_words,
    ignoring,
    unit_of,
)
from ruhroh_assets.readers.tabular.numbers import rough_figures
from ruhroh_assets.readers.tabular.times import are_dates, month_of
from ruhroh_assets.readers.tabular.totals import Figures

_AMOUNTS = ("billed_amount", "net_amount", "cost", "amount_usd", "cost_usd")
_STARTS = ("timestamp", "occurred_at", "created_at", "period_start", "start_time", "start_date")
_STARTS_ON = ("start", "usage_date", "date", "day", "time", "month", "billing_month")
_KIND = Column("kind", aliases=("charge_type", "charge_category", "type", "transaction_type"))
_COLUMNS = (
    Column("amount", "money", required=True, rivals=_AMOUNTS, measure="money"),
    Column("currency", aliases=("currency_code", "billing_currency")),
    Column("started_at", "time", rivals=_STARTS, aliases=_STARTS_ON, filled=True, months=True),
    Column("ended_at", "time", aliases=("period_end", "end_time", "end_date", "end"), months=True),
    _KIND,
    Column("provider"),
    Column("model", aliases=("model_id", "model_name")),
    Column("target", aliases=("target_id",)),
    Column("run_id", aliases=("run",), identifies=True),
    Column("request_id", aliases=("provider_request_id", "request"), identifies=True),
    Column("account", aliases=("account_id", "billing_account_id")),
    Column("api_key", aliases=("api_key_id", "api_key_name")),
)

_NET = {"net", "billed", "due", "payable", "charged", "final"}
_FINAL = {"total", "subtotal", "extended", *_NET}
_LOWERING = {"credit", "credits", "discount", "discounts", "refund", "refunds", "refunded"}
_LOWERING |= {"rebate", "rebates", "promotion", "promotions", "promo", "savings", "coupon"}
_LOWERING |= {"adjustment", "adjustments", "rabatt", "gutschrift", "remise", "descuento"}
_ADDED = {"tax", "vat", "fee", "fees", "surcharge"}
_PARTS = {"cost", "amount", "charge", *_ADDED}
_BEFORE = {"list", "gross", "before", "undiscounted"}
# With one of these words, a column holds no amount that the row adds to the bill.
_NO_AMOUNT = {"unit", "units", "per", "rate", "quantity", "qty", "count", "tokens", "requests"}
_NO_AMOUNT |= {"calls", "hours", "seconds", "id", "number", "no", "code", "date", "card", "center"}
_NO_AMOUNT |= {"balance", "running", "cumulative", "budget", "limit", "remaining", "unrounded"}
_NO_AMOUNT |= {"local", "original", *_BEFORE}
_SAMPLE = 50  # cells, which show whether a column has figures
_MOST_COMPARED = 20  # columns, whose pairs are each tried
_UNIT_HEADERS = {"unit", "units", "scale", "denomination"}
_CENTS = r"(?i)^(in )?(\pL{2,4} ?)?(cents?|¢|pence)$"
_VOID = r"(?i)^void(ed)?$"
_OWED = (
    r"(?i)^((un|partially )?paid|open|(over|past[ _])?due|final(i[sz]ed)?|issued|sent|posted"
    r"|settled|(un)?billed|invoiced|charged|closed|completed?|success(ful)?|succeeded|ok|2\d\d"
    r"|active|approved|processed|pending|outstanding)$"
)

_SYNONYMS: dict[Kind, tuple[str, ...]] = {
    "charge": ("charges", "usage", "purchase", "fee", "fees", "debit", "dr", "invoice"),
    "credit": (
        *("credits", "cr", "creditnote", "creditmemo"),
        *("discount", "discounts", "rebate", "rebates"),
    ),
    "refund": ("refunds",),
    "tax": ("taxes", "vat"),
}
_USUAL_KINDS = {word: kind for kind in KINDS for word in (kind, *_SYNONYMS.get(kind, ()))}
_GIVEN_BACK: tuple[Kind, ...] = ("credit", "refund")
_CLASSIFYING = {"type", "category", "kind", "class", "direction", "dr", "cr", "debit"}
_CLASSIFYING |= {"art", "typ", "tipo", "nature", "soort"}
# What is sold. Beside `Credit` in a column of categories, these are known to be charges.
_SERVICES = (
    r"(?i)^((api|ai|llm|model|inference|tokens?|input|output|cached?|batch|embeddings?|search"
    r"|compute|gpu|storage|network(ing)?|bandwidth|database|hosting|support|subscriptions?|seats?"
    r"|licen[cs]es?|services?|usage|calls|requests|charges?|fees?)[ _/&-]*)+$"
)
_CREDIT_WORD = (
    r"(?i)(^|[\s(\[/:])((credit|refund|discount|rebate|coupon|voucher|promotion|chargeback)(s|e?d)?"
    r"|promo|cashback|goodwill|reimburse\pL*|reversal|waive[dr]|payments? received|gutschrift\pL*"
    r"|compensation|make.?good|courtesy|waiver|concession|deduction|write.?off|money.?back|less:"
    r"|free (tier|trial)|allowance|grant|gift|bonus|overcharge|adjustment|correction|returned"
    r"|hyvity\pL*|alennus|korting|restitutie|terugbetaling|tegoed|sconto|rimborso|accredito|abono"
    r"|devoluci[oó]n|estorno|desconto|kredit\pL*|återbetalning|zwrot|rabat|sleva|dobropis|iade"
    r"|nachlass|guthaben|storno|skonto|réduction|возврат|скидка"
    r"|\pL*erstattung|\pL*rabatt|avoir|remise|remboursement|reembolso|descuento|crédito?)"
    r"($|[\s:,.;)\]/]|[-_](note|memo|applied))|^payments?$|^\pL+_(credit|refund|discount)s?$"
    r"|返金|割引|値引|退款|折扣|优惠|환불|할인"
)
_PURCHASE = (
    r"(?i)^(api|prepaid) credits$|credit card|credits? (purchase|top.?up)|purchase of .*credit"
)


def _check_statuses(table: Table, settings: BillSettings) -> None:
    """Leave out void rows, and refuse those with a status that may mean they aren't owed."""
    charges = pa.array(map(header_key, settings.kinds.get("charge", ())), pa.string())
    for name, cells in table.unread().items():
        if "status" not in header_words(name) and header_key(name) != "state":
            continue
        declared = pc.is_in(convert_each(cells, header_key, pa.string()).values, charges)
        table.leave_out(pc.and_not(pc.match_substring_regex(cells, _VOID), declared), "void")
        if "status" in header_words(name):  # a state may also be a place
            owed = pc.or_(pc.match_substring_regex(cells, _OWED), declared)
            unsure = pc.and_not(pc.not_equal(table.values["amount"], "0"), owed)
            remedy = (
                "If it isn't owed, remove the row. If it is, add "
                f"`kinds: {{charge: [THEIR_WORD]}}` to this source, or {ignoring(name)}."
            )
            table.refuse(unsure, name, "doesn't show that the amount is owed", remedy)


def _in_whole_units(table: Table, currencies: pa.Array) -> pa.Array:
    """Return the amounts, divided where a column says cents. Other units of money are refused."""
    amounts, header = table.values["amount"].combine_chunks(), table.headers["amount"]
    power, cents = unit_of(header, "money").power, pa.repeat(False, len(amounts))
    for name, cells in table.unread().items():
        if _UNIT_HEADERS.isdisjoint(header_words(name)):
            continue
        remedy = (
            f"Put the amounts' unit in their header, as in `{header} (thousands)`, if they have "
            f"one. Then add {ignoring(name)} to this source."
        )
        said = pc.match_substring_regex(cells, _CENTS).fill_null(False)
        marked = pc.match_substring_regex(table.written("amount"), r"[^-+\d.,() ]")
        other = pc.and_(said, pc.or_(marked, bool(power))) if power != -2 else False
        cents = pc.or_(cents, said) if not power else cents
        for text in cells.filter(pc.invert(said)).drop_null().unique().to_pylist():
            unit = unit_of(text, "money")
            if unit.stem not in ("", "of") or text.isdigit():
                continue  # the unit of a quantity, such as 1M tokens
            code = None if unit.currency in SHARED_SIGNS else unit.currency
            foreign = pc.not_equal(currencies, pa.scalar(code, pa.string())).fill_null(False)
            differs = pc.or_(foreign, unit.power not in (0, power))
            other = pc.or_(other, pc.and_(pc.equal(cells, text).fill_null(False), differs))
        if other is not False:
            table.refuse(other, name, f"names another unit than that of {header}", remedy)
    if not cents.true_count:
        return amounts
    return pc.if_else(cents, from_cents(amounts), amounts)


def _equal(one: Figures, other: Figures) -> bool:
    return bool(np.allclose(np.abs(one), np.abs(other), rtol=1e-9, atol=0))


def _follows(result: Figures, base: Figures, other: Figures) -> bool:
    """Return whether `result` is `base` with `other` taken off, added or multiplied in."""
    ways = (base - np.abs(other), base + other, base * other)
    slack = min(0.011, np.abs(result - base).max() / 100)
    return any(np.allclose(result, way, rtol=1e-9, atol=slack) for way in ways)


def _may_be_amount(name: str, header: str) -> bool:
    codes = {unit_of(text, "money").currency for text in (name, header)} - {None, *SHARED_SIGNS}
    words = header_words(name)
    is_quantity = "usage" in words and words <= {"usage", "amount", "total"}
    is_rate = words - {"usd"} == {"price"}
    return _NO_AMOUNT.isdisjoint(words) and len(codes) < 2 and not is_quantity and not is_rate


def _may_be_part(name: str) -> bool:
    words = header_words(name)
    is_money = bool(_PARTS & words or unit_of(name, "money").currency)
    return is_money and words.isdisjoint(_FINAL | _LOWERING)


def _other_amounts(table: Table, settings: BillSettings) -> pa.Array:
    """Return `BillRow.unknown_column`. Raises `InputError` if the amount may be the wrong one."""
    header, unread = table.headers["amount"], table.unread()

    def doubles(cells: pa.Array) -> Figures:
        return np.asarray(cells.cast(pa.float64()).fill_null(0))

    amounts = doubles(table.values["amount"])
    samples = {name: rough_figures(cells.drop_null()[:_SAMPLE]) for name, cells in unread.items()}
    numeric = (name for name, sample in samples.items() if sample.null_count < len(sample))
    figures = {name: doubles(rough_figures(unread[name])) for name in numeric}
    figures = {name: f for name, f in figures.items() if f.any() and not _equal(f, amounts)}
    pairs = list(itertools.permutations(list(figures)[:_MOST_COMPARED], 2))
    is_chosen, is_final = "amount" in settings.columns, bool(_FINAL & header_words(header))
    # What the amount is made from, such as a list price and its discount.
    inside = {
        name
        for base, other in pairs
        if is_chosen or _BEFORE & header_words(base)
        if _follows(amounts, figures[base], figures[other])
        for name in (base, other)
    }
    suspects = [name for name in figures if name not in inside and _may_be_amount(name, header)]
    parts = list(filter(_may_be_part, suspects))
    if parts and np.allclose(sum(figures[name] for name in parts), amounts, rtol=1e-3, atol=1e-6):
        suspects = [name for name in suspects if name not in parts]
    results = {a for a, b in pairs if not is_final and _follows(figures[a], amounts, figures[b])}
    lowering = [name for name in suspects if _LOWERING & header_words(name)]
    results |= {name for name in suspects if header_key(unit_of(name, "money").stem) == "cost"}
    rivals = [n for n in suspects if n in results or _FINAL & header_words(n) if n not in lowering]
    if rivals and not is_chosen:
        problem = f"has {listed(rivals)} beside {header}, and they differ"
        lines = (f"`columns: {{amount: {as_yaml(name)}}}`" for name in (*rivals, header))
        remedy = f"Which is the amount billed? Add {' or '.join(lines)} to this source."
        raise table.file.error("header", problem, remedy)
    if lowering and _NET.isdisjoint(header_words(header)):
        problem = f"has {listed(lowering)}, which may or may not be taken off {header} already"
        remedy = (
            f"If it is, add {ignoring(*lowering)} to this source. If not, add a column with what "
            "is left, and `columns: {amount: net_amount}`."
        )
        raise table.file.error("header", problem, remedy)
    # The study has chosen among the amounts, but a tax or a fee may come on top.
    unknown = [n for n in suspects if not (is_chosen or is_final) or _ADDED & header_words(n)]
    if is_chosen and is_final:
        unknown = []
    return unknown_amounts(table, [name for name in table.raw.column_names if name not in unknown])


def _kinds_of(cells: pa.Array, words: Mapping[str, Kind]) -> pa.Array:
    return convert_each(cells, lambda word: words.get(header_key(word)), pa.string()).values


def _described_kinds(table: Table, unsaid: pa.Array, mapped: Mapping[str, Kind]) -> pa.Array:
    """Return the kinds that other columns give. A row that only may be a credit is refused."""
    named = [name for name in ("model", "provider") if name in table.headers]
    texts = table.unread() | {table.headers[name]: table.written(name) for name in named}
    usual = {word: kind for word, kind in _USUAL_KINDS.items() if word != "credits"}  # or bought
    kinds, classifying = pa.nulls(len(unsaid), pa.string()), []
    for name, cells in texts.items():
        if "status" in header_words(name):
            continue
        if _CLASSIFYING & header_words(name) and pc.count(_kinds_of(cells, usual)).as_py():
            classifying.append(name)
        elif not mapped:
            continue
        given = _kinds_of(cells, {**usual, **mapped} if name in classifying else mapped)
        # One column may say Usage where another says Credit.
        is_open = pc.equal(kinds, "charge").fill_null(True)
        kinds = pc.if_else(is_open, pc.coalesce(given, kinds), kinds)
    positive = pc.match_substring_regex(table.values["amount"].combine_chunks(), "^[0.]*[1-9]")
    unsure = pc.and_(pc.and_(unsaid, kinds.is_null()), positive)
    for name, cells in texts.items():
        distinct = cells.unique()
        hints = (pc.match_substring_regex(distinct, words) for words in (_CREDIT_WORD, _PURCHASE))
        described = pc.is_in(cells, distinct.filter(pc.and_not(*hints)))
        problem = "is described as a credit or the like, and the amount is positive"
        remedy = (
            "If it lowers the bill, add `kinds: {credit: [THE_CELL'S_TEXT]}` to this source, or "
            "write the amount as negative. If not, add `kinds: {charge: [THE_CELL'S_TEXT]}`."
        )
        table.refuse(pc.and_(unsure, described), name, problem, remedy)
    for name in classifying:
        unknown = pc.and_not(unsure, pc.match_substring_regex(texts[name], _SERVICES))
        remedy = (
            "Map it on this source, as in `kinds: {charge: [THEIR_WORD]}` or "
            f"`kinds: {{credit: [THEIR_WORD]}}`, or add {ignoring(name)}."
        )
        table.refuse(unknown, name, "is not a known kind, and other rows have theirs here", remedy)
    return kinds.fill_null("charge")


def _load(file: SourceFile, settings: BillSettings) -> tuple[Table, pa.Array]:
    """Return the table, and each row's kind."""
    mapped = settings.kind_by_word
    known = _USUAL_KINDS | mapped
    negating = frozenset(word for word, kind in known.items() if kind in _GIVEN_BACK)
    column = replace(_KIND, words=frozenset(known), negating=negating)
    table = load_table(file, settings, [column if c is _KIND else c for c in _COLUMNS])
    _check_statuses(table, settings)
    kinds = table.meanings("kind", lambda word: known.get(header_key(word)))
    unsaid = table.values["kind"].combine_chunks().is_null()
    if unsaid.true_count:
        kinds = pc.if_else(unsaid, _described_kinds(table, unsaid, mapped), kinds)
    remedy = f"Write one of {', '.join(KINDS)}, or map it: `kinds: {{charge: [THEIR_WORD]}}`."
    table.refuse(kinds.is_null(), "kind", "is not a known kind of amount", remedy)
    return table, kinds


def _signed_amounts(table: Table, amounts: pa.Array, kinds: pa.Array) -> pa.Array:
    """Return the amounts with credits and refunds negative, also where the bill writes no signs."""
    negative = pc.starts_with(amounts, "-")
    positive = pc.and_not(pc.not_equal(amounts, "0"), negative)
    given_back = pc.is_in(kinds, pa.array(_GIVEN_BACK))
    if not (unsigned := pc.and_(given_back, positive).fill_null(False)).true_count:
        return amounts
    if pc.and_(given_back, negative).true_count:
        problem = "is a positive credit or refund, and others in this bill are negative"
        remedy = "If it lowers the bill, write it as negative. If not, make its kind `adjustment`."
        table.refuse(unsigned, "amount", problem, remedy)
    return pc.if_else(unsigned, pc.binary_join_element_wise("-", amounts, ""), amounts)


def _later(moments: pa.Array, zone: tzinfo, step: Callable[[datetime], datetime]) -> pa.Array:
    """Return `step` of each moment, taken on the clock of `zone`."""
    distinct = moments.drop_null().unique()
    stepped = [step(moment.astimezone(zone)) for moment in distinct.to_pylist()]
    return pa.array(stepped, moments.type).take(pc.index_in(moments, distinct))


def _next_day(moment: datetime) -> datetime:
    return after(moment, days=1)


def _next_month(first: datetime) -> datetime:
    return after(first, days=31).replace(day=1)


def _day_ends(starts: pa.Array, zone: tzinfo) -> pa.Array:
    """Return the end of each row's day if every time in the bill is a midnight, or else nulls."""
    days = starts.drop_null().unique()
    for clock in (zone, UTC):
        if all(day.as_py().astimezone(clock).time() == time() for day in days):
            return _later(starts, clock, _next_day)
    return pa.nulls(len(starts), starts.type)


def _includes_last_day(starts: pa.Array, ends: pa.Array, zone: tzinfo) -> bool:
    """Return whether periods are written like 1 to 31 July, or 1 to 7 and then 8 to 14."""
    periods = pa.table({"start": starts, "end": ends}).drop_null().group_by(["start", "end"])
    spans = [
        (row["start"].astimezone(zone), row["end"].astimezone(zone))
        for row in periods.aggregate([]).to_pylist()
        if row["end"] - row["start"] > timedelta(hours=25)
    ]
    firsts = {start for start, _ in spans}
    return not any(end in firsts for _, end in spans) and any(
        _next_day(end) in firsts or _next_day(end).day == start.day for start, end in spans
    )


def _ends(table: Table, zone: tzinfo) -> pa.Array:
    """Return where each row's period ends, the end excluded."""
    start, end = (table.values[name].combine_chunks() for name in ("started_at", "ended_at"))
    table.refuse(pc.less(end, start), "ended_at", "is before the row's start", "Correct it.")
    if "started_at" not in table.headers:
        return pa.nulls(len(start), start.type)
    implied = _day_ends(start, zone)
    if implied.null_count < len(implied):
        written = table.written("started_at")
        monthly = convert_each(written, lambda text: bool(month_of(text)), pa.bool_()).values
        # A workbook holds a month as its first day.
        if "month" in header_key(table.headers["started_at"]):
            monthly = pc.equal(_later(start, zone, lambda day: day.replace(day=1)), start)
        implied = pc.if_else(monthly, _later(start, zone, _next_month), implied)
        if are_dates(table.written("ended_at")) and _includes_last_day(start, end, zone):
            end = _later(end, zone, _next_day)
    return pc.if_else(pc.greater(end, start).fill_null(False), end, implied)


class BillTableReader(BillReader):
    name = "table"
    title = "bill tables"
    columns = _COLUMNS

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, _COLUMNS)
        # A table of results has costs too, but nobody was billed for them.
        results = any(map(header.has, ("score", "passed", "task", "scenario")))
        is_bill = header.fits(_COLUMNS) and len(header.found(_COLUMNS)) > 1 and not results
        return {} if is_bill else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        table, kinds = _load(unit.main, settings)
        values, ends = table.values, _ends(table, ZoneInfo(settings.day_zone))
        currencies = table.currencies("amount", "currency", settings.currency)
        columns = {name: values[name] for name in values.column_names} | {
            "ended_at": ends,
            "currency": currencies,
            "amount": _signed_amounts(table, _in_whole_units(table, currencies), kinds),
            "unknown_column": _other_amounts(table, settings),
            "kind": kinds,
            "request_id_hash": hashes(values["request_id"]),
            "account_hash": account_hashes(table, ["account", "api_key"]),
        }
        yield from table.left_out
        yield from bill_items(table, settings, columns)
