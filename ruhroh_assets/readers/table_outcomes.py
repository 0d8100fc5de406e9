"""A run table's outcomes: its statuses, scores and errors."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.readers.json_fields import ERROR_TYPE, OTHER_ERROR
from ruhroh_assets.readers.tabular import Column, Header, Table, header_key
from ruhroh_assets.readers.tabular.cells import convert_each, truth_of
from ruhroh_assets.readers.tabular.columns import as_yaml, ignoring
from ruhroh_assets.technical.runs import Status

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
_ENDED = "success successful succeeded ok completed complete finished done"
_BROKE_OFF = ("error", "errored", "timeout", "timedout", "infrafailed")
_MOST_WORDS = 20
_REPEAT = re.compile(r"(run|trial|attempt|repeat|epoch|seed|sample)?(id|index|idx|number|no)?")
_VERDICT_HEADERS = set(map(header_key, (*STATUS.rivals, *_LAST_RESORTS, "is_passed", "accepted")))
_OUTCOME_HEADERS = _VERDICT_HEADERS | set(map(header_key, (*SCORE.headers, STATUS.name)))
_NOTHING = ["none", "null", "nan", "n/a", "-"]


def status_column(header: Header, mapped: Mapping[str, str]) -> Column:
    """Return the status column, with more headers if the table has no other outcome."""
    if header.found([STATUS, SCORE]) or "score" in mapped:
        return STATUS
    return replace(STATUS, rivals=_LAST_RESORTS)


def has_rival_outcomes(header: Header) -> bool:
    """Return whether a table has several columns that are named like an outcome."""
    return sum(header_key(name) in _OUTCOME_HEADERS for name in header.names) > 1


def _key(word: str) -> str:
    """Return the word without case or spacing. A number keeps its sign: -1 is not 1."""
    word = re.sub(r"(?<=[^\W\d])[-_ .!]+", "", word.casefold())
    return re.sub(r"(?<=\d)[.,]0+$", "", word)


def _meaning(word: str, known: Mapping[str, Status] = _STATUSES) -> Status | None:
    if (key := _key(word)) in known:
        return known[key]
    truth = None if key == "x" else truth_of(key)  # an x ticks a box, or marks a failure
    return None if truth is None else "passed" if truth else "failed"


def _verdict_columns(table: Table) -> dict[str, pa.Array]:
    """Return the unread columns that may hold passes and failures, as statuses."""
    found = {}
    for name, cells in table.unread().items():
        words = cells.drop_null().unique()
        if header_key(name) in _OUTCOME_HEADERS:
            fits = len(words) <= _MOST_WORDS and any(map(_meaning, words.to_pylist()))
            fits = fits and not any(w.isdigit() and int(w) > 1 for w in words.to_pylist())
        elif _REPEAT.fullmatch(header_key(name)):
            continue
        else:
            fits = len(words) == 2 and {*map(_meaning, words.to_pylist())} == {"passed", "failed"}
        if fits:
            found[name] = convert_each(cells, _meaning, pa.string()).values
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
    unjudged = all(_key(word) in _BROKE_OFF for word in others)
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
        words = table.unread()[name]
        ended = convert_each(words, lambda w: _key(w) in _ENDED.split(), pa.bool_()).values
        differs = pc.and_not(pc.not_equal(pc.equal(verdicts, "passed"), accepted), ended)
        headers = (table.headers[deciding], name)
        lines = " or ".join(f"`columns: {{{deciding}: {as_yaml(h)}}}`" for h in headers)
        remedy = f"Which is the outcome? Add {lines} to this source."
        table.refuse(differs, deciding, f"disagrees with {name}", remedy)


def _statuses(table: Table, words: Mapping[str, Status], *, is_mapped: bool) -> pa.Array:
    """Return the statuses. They are null where the score decides."""
    mapped = {_key(word): status for word, status in words.items()}
    known, endings = _STATUSES | mapped, set(_ENDED.split()) - mapped.keys()
    cells = table.values["status"].combine_chunks()
    statuses = table.meanings("status", lambda word: _meaning(word, known))
    ended = convert_each(cells, lambda w: _key(w) in endings, pa.bool_()).values.fill_null(False)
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
    return {
        "status": status,
        "score": score,
        "error_type": pc.if_else(no_error, None, errors),
    }
