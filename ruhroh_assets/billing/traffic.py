"""Whether the runs and calls hold all the traffic that a provider's usage export counted.

A shared bill row is divided among what was logged, so those runs would also pay for what was not.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.billing.agreement import BY_REVIEW
from ruhroh_assets.billing.daily_totals import accounts_of
from ruhroh_assets.billing.rows import IN_SCOPE, NONZERO, Bill
from ruhroh_assets.billing.shares import ALWAYS, DAY, day_text
from ruhroh_assets.billing.usage import Usage, canonical_names
from ruhroh_assets.core.tables import Numbers, appended, counts_of
from ruhroh_assets.core.words import listed
from ruhroh_assets.prices.usage import PricedUsage
from ruhroh_assets.technical.totals import Gap

ALL_SEEN = "The logs have the traffic that the usage export counted."
_TOLERANCE = 0.05  # of the provider's input tokens, and of its output tokens
_CHARGE_COLUMNS = ("started_at", "provider", "amount", "other_traffic")
_SIDES = ("input", "output")
_REMEDY = (
    "Add the missing runs or calls. If that is other traffic, scope the bill and the usage export "
    f"with `only`. {BY_REVIEW}"
)


@dataclass(frozen=True)
class _Block:
    """The rows of one usage export for a day, account and model."""

    source: int
    file: str
    declared: str | None  # the source's `account`
    account: dict[str, str]  # and the model, as far as the export is split by them
    start: datetime
    end: datetime
    tokens: int
    rows: list[int]

    def repeats(self, other: "_Block") -> bool:
        common = self.account.keys() & other.account.keys()
        apart = bool(self.declared and other.declared) and self.declared != other.declared
        apart |= any(self.account[name] != other.account[name] for name in common)
        overlap = self.start < other.end and other.start < self.end
        return self.file != other.file and not apart and overlap


def repeated_usage(tables: Sequence[pa.Table], accounts: Sequence[str | None]) -> list[Numbers]:
    """Return which rows of each source another export covers. Each day's fullest export counts."""
    days: dict[tuple[str, datetime], list[_Block]] = defaultdict(list)
    for source, rows in enumerate(tables):
        if not len(rows):
            continue
        day = pc.floor_temporal(rows["started_at"], unit="day")
        tokens = pc.add(rows["input_tokens"], rows["output_tokens"])
        rows = appended(rows, row=pa.arange(0, len(rows)), day=day, tokens=tokens)
        used = rows.filter(IN_SCOPE & (pc.field("tokens") > 0))
        keys = ["provider", "day", "file", "account_hash", "model"]
        groups = used.group_by(keys, use_threads=False)
        facts = [("started_at", "min"), ("ended_at", "max"), ("tokens", "sum"), ("row", "list")]
        for x in groups.aggregate(facts).to_pylist():
            split = accounts_of(x["account_hash"]) | ({"model": x["model"]} if x["model"] else {})
            owner = x["file"], accounts[source], split
            block = _Block(source, *owner, *(x["_".join(fact)] for fact in facts))
            days[x["provider"], x["day"]].append(block)
    copies = [np.zeros(len(rows), bool) for rows in tables]
    for blocks in days.values():
        sizes: dict[str, int] = defaultdict(int)
        for block in blocks:
            sizes[block.file] += block.tokens
        kept: list[_Block] = []
        for block in sorted(blocks, key=lambda block: (-sizes[block.file], block.file)):
            if any(map(block.repeats, kept)):
                copies[block.source][block.rows] = True
            else:
                kept.append(block)
    return copies


@dataclass(frozen=True)
class _Tokens:
    """Rows of tokens, under the price list's names."""

    providers: Numbers  # empty where it could be any
    models: Numbers  # empty where none is stated
    first_day: Numbers
    last_day: Numbers
    counts: Numbers  # a column for each of `_SIDES`

    @classmethod
    def of(cls, rows: pa.Table, ends: pa.ChunkedArray) -> "_Tokens":
        """Return the rows' tokens. What has no date may be of any day."""
        names = canonical_names(rows["model"], rows["provider"])
        starts = rows["started_at"].cast(pa.int64())
        return cls(
            np.asarray(pc.coalesce(names["provider"], names["maker"]).fill_null("")),
            np.asarray(names["model"].fill_null("")),
            np.asarray(starts.fill_null(-ALWAYS)) // DAY,
            np.asarray(ends.fill_null(ALWAYS)) // DAY,
            np.column_stack([counts_of(rows[f"{side}_tokens"]) for side in _SIDES]).astype(float),
        )

    def on(self, days: Numbers) -> Numbers:
        """Return which rows touch any of these sorted days."""
        before = np.searchsorted(days, self.first_day)
        return np.asarray(np.searchsorted(days, self.last_day, "right") > before)


def _unseen(
    counted: _Tokens, logged: _Tokens, provider: str, days: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the provider's tokens of these days that no log has, and all of them, by side.

    One model's surplus doesn't make up for another's lack, unless a side names no model.
    """
    theirs = (counted.providers == provider) & counted.on(days)
    ours = np.isin(logged.providers, [provider, ""]) & logged.on(days)
    lacking = np.zeros(len(_SIDES))
    for model in set(counted.models[theirs]) - {""}:
        due = counted.counts[theirs & (counted.models == model)].sum(axis=0)
        lacking += np.maximum(due - logged.counts[ours & (logged.models == model)].sum(axis=0), 0)
    lacking -= logged.counts[ours & (logged.models == "")].sum(axis=0)
    whole = counted.counts[theirs].sum(axis=0)
    return np.maximum(lacking, whole - logged.counts[ours].sum(axis=0)), whole


def unseen_traffic(reported: pa.Table, usage: Usage, priced: PricedUsage) -> list[Gap]:
    """Return a gap for each provider that counted tokens which no run or call has."""
    if not (len(usage.runs) or len(usage.calls)):  # bills alone are a whole study
        return []
    logged = _Tokens.of(priced.parts, usage.ends_of(priced.parts))
    counted, gaps = _Tokens.of(reported, reported["started_at"].cast(pa.int64())), []
    for provider in sorted(set(counted.providers)):
        days = np.unique(counted.first_day[counted.providers == provider])
        unseen, whole = _unseen(counted, logged, provider, days)
        if not (unseen > _TOLERANCE * whole).any():
            continue
        shares = [
            f"{lack / total:.0%} of its {total:,.0f} {side} tokens"
            for side, lack, total in zip(_SIDES, unseen, whole, strict=True)
            if lack > _TOLERANCE * total
        ]
        by_day = ((day, *_unseen(counted, logged, provider, np.array([day]))) for day in days)
        short = [day for day, lack, total in by_day if (lack > _TOLERANCE * total).any()]
        dates = listed(map(day_text, short))
        finding = f"The usage export of {provider} has traffic that no run or call has: "
        finding += " and ".join(shares) + (f", on {dates}." if dates else ".")
        gaps.append(Gap(finding, _REMEDY))
    return gaps


def unchecked_days(reported: pa.Table, bills: Sequence[Bill]) -> str:
    """Return a sentence on any days with charges that the usage export lacks."""
    charges = pa.concat_tables(bill.rows.select(_CHARGE_COLUMNS) for bill in bills)
    of_provider = pc.field("provider").isin(reported["provider"].unique())
    charges = charges.filter(IN_SCOPE & NONZERO & of_provider)
    charged, counted = (
        set(rows["started_at"].drop_null().cast(pa.date32()).unique().to_pylist())
        for rows in (charges, reported)
    )
    days = [str(day) for day in sorted(charged - counted)]
    return f" It has none of {listed(days)}, whose charges are unchecked." if days else ""
