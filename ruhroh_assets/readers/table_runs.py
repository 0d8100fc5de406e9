"""What a run table says of each run: its status, score, error, usage and cost."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.faults import Fault
from ruhroh_assets.core.money import CostBasis
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.json_fields import ERROR_TYPE, OTHER_ERROR
from ruhroh_assets.readers.tabular import Column, Header, Table, header_key
from ruhroh_assets.readers.tabular.columns import (
    as_yaml,
    convert_each,
    header_words,
    ignoring,
    text_for_each_row,
    truth_of,
    unit_of,
)
from ruhroh_assets.readers.tabular.numbers import rough_figures
from ruhroh_assets.technical.model_usage import Extra, extras_text, unknown_text
from ruhroh_assets.technical.runs import COST_BASES, Status
from ruhroh_assets.technical.usage_shapes import FIELDS, price_tier, region_of

STATUS = Column("status", rivals=("outcome", "success", "resolved"))
SCORE = Column("score", "number", rivals=("reward", "pass_rate"), measure="share")
# Beside a score, one of these may hold something else, such as the number of tests that passed.
_LAST_RESORTS = (
    *("passed", "pass", "succeeded", "solved", "correct", "result", "verdict"),
    *("is_resolved", "is_correct", "is_success"),
)
_PASSED = "pass success successful succeeded resolved solved correct ok"
_FAILED = "fail failure unsuccessful unresolved unsolved incorrect error errored timeout timedout"
_STATUSES: dict[str, Status] = {
    **{status.replace("_", ""): status for status in get_args(Status)},
    **dict.fromkeys(_PASSED.split(), "passed"),
    **dict.fromkeys((*_FAILED.split(), "notresolved", "notsolved", "notpassed"), "failed"),
}
# These may only say that the run came to its end.
_ENDED = {"success", "successful", "succeeded", "ok", "completed", "complete", "finished", "done"}
_BROKE_OFF = ("error", "errored", "timeout", "timedout", "infrafailed")
_MOST_WORDS = 20
_REPEAT = re.compile(r"(run|trial|attempt|repeat|epoch|seed|sample)?(id|index|idx|number|no)?")
_VERDICT_HEADERS = set(map(header_key, (*STATUS.rivals, *_LAST_RESORTS, "is_passed", "accepted")))
_OUTCOME_HEADERS = _VERDICT_HEADERS | set(map(header_key, (*SCORE.headers, STATUS.name)))
_NOTHING = ["none", "null", "nan", "n/a", "-"]

_COST = {"cost", "costs", "fee", "fees", "price", "spend", "charge", "charges", "surcharge"}
_COST |= {"billed", "credits", "discount", "refund"}
_TOKENS = {"token", "tokens", "tok", "toks"}
_USAGE = {"usage", "cache", "cached", "search", "searches", "audio", "images", "video", *_TOKENS}
# With one of these words, a column holds a limit, a rate or a statistic.
_NOT_USED = {"max", "min", "limit", "budget", "cap", "per", "rate", "ratio", "share", "percent"}
_NOT_USED |= {"pct", "avg", "average", "mean", "median", "peak", "cumulative", "running", "id"}
_NOT_USED |= {"ms", "time", "latency", "score", "remaining", "window", "version", "date"}
_NOT_USED |= {"memory", "cpu", "disk"}
_ANTHROPIC_CACHE = ("cachereadinputtokens", "cachecreationinputtokens")
# Columns with other uses too, and the cells that make them a tier.
_TIER_CELLS = {
    "speed": "fast",
    "tier": "batch|flex|priority",
    "batch": "true|yes",
    "isbatch": "true|yes|1",
}
_BASES: dict[str, str] = {basis: basis for basis in COST_BASES}


def _nested(*names: str) -> tuple[str, ...]:
    return (*names, *(f"usage.{name}" for name in names))


def count_column(name: str, *aliases: str) -> Column:
    """Return a column of counts, which is also found under the providers' names for it."""
    theirs = (path for fields in FIELDS.values() for path in fields.get(name, ()))
    return Column(name, "integer", aliases=_nested(*aliases, *theirs), measure="count")


TOKEN_COLUMNS = (
    count_column("input_tokens", "gross_input_tokens", "n_input_tokens", "prompt_tokens"),
    count_column("output_tokens", "n_output_tokens", "completion_tokens"),
    count_column("total_tokens"),
    count_column("cached_input_tokens", "cached_tokens", "n_cache_tokens", "cache_read_tokens"),
    count_column("cache_write_tokens", "cache_creation_tokens"),
    count_column("reasoning_tokens"),
)
USAGE_COLUMNS = (
    count_column("cache_write_5m_tokens", "ephemeral_5m_input_tokens"),
    count_column("cache_write_1h_tokens", "ephemeral_1h_input_tokens"),
    count_column(
        "web_searches",
        "web_search_requests",
        "web_search_calls",
        "server_tool_use.web_search_requests",
    ),
    count_column("file_searches", "file_search_calls"),
    Column("service_tier", aliases=_nested("service_tier", "price_tier", "traffic_type")),
    Column("inference_geo", aliases=("usage.inference_geo",)),
)


def status_column(header: Header, mapped: Mapping[str, str]) -> Column:
    """Return the status column, with more headers if the table has no other outcome."""
    if header.found([STATUS, SCORE]) or "score" in mapped:
        return STATUS
    return replace(STATUS, rivals=_LAST_RESORTS)


def has_rival_outcomes(header: Header) -> bool:
    """Return whether a table has several columns that are named like an outcome."""
    return sum(header_key(name) in _OUTCOME_HEADERS for name in header.names) > 1


def _status_key(word: str) -> str:
    """Return the word without case or spacing. A number keeps its sign: -1 is not 1."""
    word = re.sub(r"(?<=[^\W\d])[-_ .!]+", "", word.casefold())
    return re.sub(r"(?<=\d)[.,]0+$", "", word)


def _says(cells: pa.Array, words: set[str]) -> pa.Array:
    return convert_each(cells, lambda word: _status_key(word) in words, pa.bool_()).values


def _status_of(word: str, known: Mapping[str, Status] = _STATUSES) -> Status | None:
    if (key := _status_key(word)) in known:
        return known[key]
    truth = None if key == "x" else truth_of(key)  # an x ticks a box, or marks a failure
    return None if truth is None else "passed" if truth else "failed"


def _verdict_columns(table: Table) -> dict[str, pa.Array]:
    """Return the unread columns that may hold passes and failures, as statuses."""
    found = {}
    for name, cells in table.unread().items():
        words = cells.drop_null().unique()
        if header_key(name) in _OUTCOME_HEADERS:
            fits = len(words) <= _MOST_WORDS and any(map(_status_of, words.to_pylist()))
            fits = fits and not any(w.isdigit() and int(w) > 1 for w in words.to_pylist())
        elif _REPEAT.fullmatch(header_key(name)):
            continue
        else:
            fits = len(words) == 2 and {*map(_status_of, words.to_pylist())} == {"passed", "failed"}
        if fits:
            found[name] = convert_each(cells, _status_of, pa.string()).values
    return found


def _with_verdicts(table: Table, statuses: pa.Array, ended: pa.Array) -> pa.Array | None:
    """Return the statuses, with a column such as `is_correct` judging the runs that `ended`.

    None if there is no such column. A pass that another column may deny is refused.
    """
    columns, judged = _verdict_columns(table), None
    named = [name for name in columns if header_key(name) in _VERDICT_HEADERS]
    if named:
        judged = statuses = pc.if_else(ended, columns[named[0]].fill_null("unscored"), statuses)
    # Where the status only says `ok` or `error`, any column of yes and no may be the outcome.
    passed = pc.equal(statuses, "passed")
    others = pc.filter(table.values["status"], pc.invert(ended)).drop_null().unique().to_pylist()
    unjudged = all(_status_key(word) in _BROKE_OFF for word in others)
    for name in named or (columns if unjudged else ()):
        remedy = (
            f"If that is the outcome, add `columns: {{score: {as_yaml(name)}}}` to this source. "
            f"If not, add {ignoring(name)}."
        )
        denied = pc.and_(passed, pc.equal(columns[name], "failed"))
        table.refuse(denied, "status", f"reads as a pass, but {name} says no", remedy)
    return judged


def _refuse_disputes(table: Table, accepted: pa.Array) -> None:
    """Refuse the runs that an unread column, such as `passed`, judges otherwise."""
    deciding = next(name for name in ("score", "status") if name in table.headers)
    for name, verdicts in _verdict_columns(table).items():
        if header_key(name) not in _OUTCOME_HEADERS:
            continue
        ended = _says(table.unread()[name], _ENDED)
        differs = pc.and_not(pc.not_equal(pc.equal(verdicts, "passed"), accepted), ended)
        headers = (table.headers[deciding], name)
        lines = " or ".join(f"`columns: {{{deciding}: {as_yaml(h)}}}`" for h in headers)
        remedy = f"Which is the outcome? Add {lines} to this source."
        table.refuse(differs, deciding, f"disagrees with {name}", remedy)


def _statuses(table: Table, words: Mapping[str, Status], *, is_mapped: bool) -> pa.Array:
    """Return the statuses. They are null where the score decides."""
    mapped = {_status_key(word): status for word, status in words.items()}
    known, endings = _STATUSES | mapped, _ENDED - mapped.keys()
    cells = table.values["status"].combine_chunks()
    statuses = table.meanings("status", lambda word: _status_of(word, known))
    ended = _says(cells, endings).fill_null(False)
    has_rivals = has_rival_outcomes(Header(table.raw.column_names))
    is_chosen = is_mapped and has_rivals and not ended.true_count
    if table.values["score"].null_count < len(cells):
        cells = pc.if_else(ended, None, cells)
        zero = pc.equal(table.values["score"].combine_chunks(), 0).fill_null(False)
        statuses = pc.if_else(pc.and_(ended, zero), None, statuses)
    elif not is_chosen and (judged := _with_verdicts(table, statuses, ended)) is not None:
        statuses = judged
    if pc.and_(statuses.is_null(), cells.is_valid()).true_count:
        given = pc.and_not(cells.is_valid(), pc.is_in(pc.utf8_lower(cells), pa.array(_NOTHING)))
        remedy = (
            f"Write one of {', '.join(get_args(Status))}, or map your word on this source: "
            "`statuses: {THEIR_WORD: failed}`."
        )
        problem = "is not known as a pass or a failure"
        table.refuse(pc.and_(given, statuses.is_null()), "status", problem, remedy)
    return statuses


def outcomes(
    table: Table, words: Mapping[str, Status], mapped: Mapping[str, str]
) -> dict[str, pa.Array]:
    """Return each run's status, score and error, given the source's `statuses` and `columns`."""
    status, score = _statuses(table, words, is_mapped="status" in mapped), table.values["score"]
    beyond = pc.or_(pc.less(score, 0), pc.greater(score, 1))
    remedy = "Scale it so that 1 is full marks. If it is in percent, put % in the header."
    table.refuse(beyond, "score", "is not between 0 and 1", remedy)
    passed = pc.equal(status, "passed")
    if score.null_count == len(score):
        score = pc.if_else(passed, 1.0, pc.if_else(pc.equal(status, "failed"), 0.0, None))
    remedy = "Give its score: only a passed run with score 1 is accepted."
    table.refuse(pc.and_(passed, score.is_null()), "score", "is empty on a passed run", remedy)
    scored = pc.if_else(pc.equal(score, 1), "passed", "failed")
    status = pc.coalesce(status, scored, "unscored")
    if not mapped.keys() & {"status", "score"}:
        accepted = pc.and_(pc.equal(status, "passed"), pc.equal(score, 1))
        _refuse_disputes(table, accepted)
    errors = table.values["error_type"]
    no_error = pc.is_in(pc.utf8_lower(errors), pa.array(_NOTHING))
    errors = pc.if_else(pc.match_substring_regex(errors, ERROR_TYPE), errors, OTHER_ERROR)
    return {"status": status, "score": score, "error_type": pc.if_else(no_error, None, errors)}


def _cache_writes(table: Table) -> pa.ChunkedArray:
    """Return the writes of both lifetimes."""
    short, long = (table.values[f"cache_write_{life}_tokens"] for life in ("5m", "1h"))
    stated = table.values["cache_write_tokens"]
    parts = pc.coalesce(pc.add(short, long), short, long)
    problem = "is less than the writes by lifetime, which it should include"
    remedy = "If it has only the 5-minute writes, name it `cache_write_5m_tokens` in `columns`."
    table.refuse(pc.less(stated, parts), "cache_write_tokens", problem, remedy)
    return pc.coalesce(stated, parts)


def _input_excludes_cache(table: Table, cache: pa.ChunkedArray) -> bool:
    """Return whether input leaves out the cache, as it does under Anthropic's own names.

    Other programs borrow those names and include it, so the counts must show which it is.
    """
    header = table.headers.get("cached_input_tokens") or table.headers.get("cache_write_tokens", "")
    given = table.values["input_tokens"]
    if not header_key(header).endswith(_ANTHROPIC_CACHE) or "input_tokens" not in table.headers:
        return False
    if header_key(table.headers["input_tokens"]) not in ("inputtokens", "usageinputtokens"):
        return False
    cached = pc.and_(pc.greater(cache, 0), given.is_valid())
    gap = pc.subtract(table.values["total_tokens"], pc.add(given, table.values["output_tokens"]))
    outside = pc.or_kleene(pc.greater(cache, given), pc.equal(gap, cache))
    if pc.any(pc.and_(cached, outside)).as_py():
        return True
    problem = f"may or may not include {header}"
    remedy = "Add `input_excludes_cache: true` to this source if it doesn't, or else `false`."
    unsure = pc.and_not(cached, pc.equal(gap, 0).fill_null(False))
    table.refuse(unsure, "input_tokens", problem, remedy)
    return False


def _coverage(figures: pa.Array) -> pa.Array:
    return pc.if_else(figures.is_valid(), "complete", "unavailable")


def token_figures(table: Table, excludes_cache: bool | None) -> dict[str, pa.Array]:
    """Return the token columns, with the cache inside the input, and refuse impossible counts."""
    names = (column.name for column in (*TOKEN_COLUMNS, *USAGE_COLUMNS))
    counts = {name: table.values[name] for name in names if name.endswith("_tokens")}
    counts["cache_write_tokens"] = _cache_writes(table)
    reads, writes = counts["cached_input_tokens"], counts["cache_write_tokens"]
    cache = pc.add(reads.fill_null(0), writes.fill_null(0))
    stated = counts["total_tokens"]
    if _input_excludes_cache(table, cache) if excludes_cache is None else excludes_cache:
        counts["input_tokens"] = pc.add(counts["input_tokens"], cache)
    table.refuse(
        pc.greater(cache, counts["input_tokens"]),
        "input_tokens",
        "is less than the cached tokens, which it should include",
        "If input leaves them out, set `input_excludes_cache: true` on this source.",
    )
    parts = pc.add(counts["input_tokens"], counts["output_tokens"])
    remedy = "Correct it, or remove the column to have it added up."
    table.refuse(pc.less(stated, parts), "total_tokens", "is less than input plus output", remedy)
    counts["total_tokens"] = pc.coalesce(stated, parts)
    # No run of an agent uses nothing: a harness writes 0 when it wasn't told.
    unrecorded = pc.equal(counts["total_tokens"], 0).fill_null(False)
    counts = {name: pc.if_else(unrecorded, None, column) for name, column in counts.items()}
    return counts | {"token_coverage": _coverage(counts["total_tokens"])}


def cost_figures(table: Table, basis: CostBasis, currency: str | None) -> dict[str, pa.Array]:
    """Return the cost columns, and refuse bad cells. `basis` and `currency` are the defaults."""
    cost = table.values["cost"]
    remedy = "Correct it. Credits and refunds belong in a bill."
    table.refuse(pc.starts_with(cost, "-"), "cost", "is negative", remedy)
    bases = table.meanings("cost_basis", lambda word: _BASES.get(header_key(word)))
    unknown = pc.and_(table.values["cost_basis"].is_valid(), bases.is_null())
    table.refuse(unknown, "cost_basis", "is not known", f"Write one of: {', '.join(COST_BASES)}.")
    bases = bases.fill_null(basis)
    # A harness with no price for a model writes 0. Only a bill, a meter or a person can mean it.
    unpriced = pc.and_(pc.equal(cost, "0"), pc.is_in(bases, pa.array(["estimated", "legacy"])))
    cost = pc.if_else(unpriced, None, cost)
    table.values = with_column(table.values, "cost", cost)
    currencies = table.currencies("cost", "currency", currency)
    return {
        "cost": cost,
        "currency": pc.if_else(cost.is_valid(), currencies, None),
        "cost_basis": pc.if_else(cost.is_valid(), bases, None),
        "cost_coverage": _coverage(cost),
    }


def tiers_and_searches(table: Table) -> dict[str, pa.Array]:
    """Return each run's price tier, region and searches."""
    tiers = {"service_tier": table.values["service_tier"]}
    for name, cells in table.unread().items():
        key = header_key(name).removeprefix("usage")
        if words := _TIER_CELLS.get(key):
            is_tier = pc.match_substring_regex(cells, f"(?i)^({words})$")
            tiers[name] = pc.if_else(is_tier, "batch" if "batch" in key else cells, None)
    searches = table.values.select(["web_searches", "file_searches"])
    return {
        "price_tier": text_for_each_row(pa.table(tiers), lambda row: price_tier(*row.values())),
        "region": table.meanings("inference_geo", region_of),
        "extras": text_for_each_row(searches, lambda row: extras_text(cast(dict[Extra, int], row))),
    }


@dataclass(frozen=True)
class _UnreadColumn:
    """A column that is named like usage or cost, and that we don't read."""

    header: str
    rows: pa.Array  # where it isn't zero
    is_cost: bool
    is_tokens: bool


def _is_cost(header: str) -> bool:
    return bool(_COST & header_words(header) or unit_of(header, "money").currency)


def _unknown_columns(table: Table) -> list[_UnreadColumn]:
    """Return them without copies of a column that is read, and costs that add up to `cost`."""
    read = [table.written(name) for name in table.headers if name.endswith("_tokens")]
    figures = {
        name: np.asarray(rough_figures(cells).fill_null(0))
        for name, cells in table.unread().items()
        if _NOT_USED.isdisjoint(words := header_words(name))
        if _is_cost(name) or _USAGE & words
        if not any(map(cells.equals, read))
    }
    cost = np.asarray(table.values["cost"].cast(pa.float64()).fill_null(0))
    figures = {n: f for n, f in figures.items() if not (_is_cost(n) and np.array_equal(f, cost))}
    parts = sum((figures[name] for name in filter(_is_cost, figures)), np.zeros(len(cost)))
    beyond = ~np.isclose(parts, cost, rtol=1e-3, atol=1e-6) | (sum(map(_is_cost, figures)) < 2)
    found = []
    for name, column in figures.items():
        is_cost = _is_cost(name)
        if (rows := (column != 0) & (beyond | (not is_cost))).any():
            is_tokens = not is_cost and bool(_TOKENS & header_words(name))
            found.append(_UnreadColumn(name, pa.array(rows), is_cost, is_tokens))
    return found


def with_unknown_usage(table: Table, runs: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Return the runs' columns, with each figure that an unread column may add to as partial."""
    if not (unknown := _unknown_columns(table)):
        return runs
    runs, felt = dict(runs), []
    to_price = pc.and_(runs["cost"].is_null(), runs["input_tokens"].is_valid())
    added_up = pc.and_not(runs["total_tokens"].is_valid(), table.values["total_tokens"].is_valid())
    for column in unknown:
        costs = pc.and_(runs["cost"].is_valid(), column.is_cost)
        tokens = pc.and_(added_up, column.is_tokens)
        for name, rows in (("cost_coverage", costs), ("token_coverage", tokens)):
            runs[name] = pc.if_else(pc.and_(column.rows, rows), "partial", runs[name])
        if pc.any(pc.and_(column.rows, pc.or_(to_price, pc.or_(costs, tokens)))).as_py():
            felt.append(column.header)
    if felt:
        problem = f"has usage or cost in {listed(felt)}, which no figure includes"
        remedy = (
            "Add it to the cost or tokens, or name it in `columns`. Once it is part of them, or if "
            f"it is not the agent's, add {ignoring(*felt)} to this source."
        )
        table.faults.append(Fault(table.file.ref, "header", problem, remedy, "coverage"))
    flags = pa.table({re.sub(r"[^\w.-]+", "_", c.header)[:80]: c.rows for c in unknown})
    names = text_for_each_row(flags, lambda row: unknown_text(filter(row.get, row)))
    return runs | {"unknown_usage": names}
