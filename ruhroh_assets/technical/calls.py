"""Each logged call counts once, and belongs to at most one run."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import sha256

IS_CALL = pc.field("kind") == "inference"
# A streamed response is logged as it grows, so the record with the most in it is the last.
_FULLEST_FIRST = ("total_tokens", "output_tokens", "cost", "cached_input_tokens", "ended_at")


@dataclass(frozen=True)
class Attached:
    spans: pa.Table  # each once, with its run's own id or none; no key is kept
    copies: pa.Table  # the other records of those spans
    ambiguous: pa.Array  # ids of the spans that have no run because their key fits several


def look_up(keys: pa.ChunkedArray, known: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.Array:
    """For each key, the value beside its first place in `known`, or null."""
    found = pc.index_in(keys, known.combine_chunks(), skip_nulls=True)
    return values.take(found).combine_chunks()


def with_column(table: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def _run_keys(runs: pa.Table) -> pa.Table:
    """The hash of each name that a run goes by, and that run: none if the name fits several."""
    ids = runs["run_id"].to_pylist()
    owners: dict[str, str | None] = {}
    samples = (sample and sha256(sample) for sample in runs["sample_id"].to_pylist())
    for names in (samples, runs["alias_hash"].to_pylist()):
        for name, run_id in zip(names, ids, strict=True):
            if name is not None:
                owners[name] = run_id if owners.get(name, run_id) == run_id else None
    owners |= {sha256(run_id): run_id for run_id in ids}
    schema = pa.schema([("key", pa.string()), ("run_id", pa.string())])
    return pa.table([list(owners), list(owners.values())], schema=schema)


def _firsts(keys: pa.ChunkedArray) -> pa.Array:
    """For each row, the first row with its key."""
    return look_up(keys, keys, pa.chunked_array([pa.arange(0, len(keys))]))


def _shared(spans: pa.Table, key: str, column: str) -> pa.ChunkedArray:
    """What any record of a span says, the fullest first."""
    known = spans.select([key, column]).drop_null()
    return pc.coalesce(look_up(spans[key], known[key], known[column]), spans[column])


def _inherited(spans: pa.Table) -> pa.Array:
    """The run of the nearest ancestor that has one. Each pass looks twice as far up."""
    runs = spans["run_id"].combine_chunks()
    above = pc.index_in(spans["parent_span_id"], spans["span_id"].combine_chunks(), skip_nulls=True)
    for _ in range(len(spans).bit_length()):  # enough for any chain, and an end to any cycle
        if above.null_count == len(above):
            break
        runs, above = pc.coalesce(runs, runs.take(above)), above.take(above)
    return runs


def _without_echoes(spans: pa.Table) -> tuple[pa.Table, pa.ChunkedArray]:
    """A trace and a response log give one call different span ids, but the same request id."""
    request = pc.if_else(pc.equal(spans["kind"], "inference"), spans["request_id_hash"], None)
    source = pc.list_element(pc.split_pattern(spans["file"], "/", max_splits=2), 1)
    echo = pc.not_equal(source, source.take(_firsts(request))).fill_null(False)
    owners = _shared(pa.table({"request": request, "run": spans["run_id"]}), "request", "run")
    return with_column(spans, "run_id", pc.coalesce(spans["run_id"], owners)), echo


def attach(records: pa.Table, runs: pa.Table) -> Attached:
    """`records` are spans as call readers give them, whose `run_id` is the hash of a run key."""
    if not len(records):
        return Attached(records, records, pa.array([], pa.string()))
    rest = [name for name in records.column_names if name not in (*_FULLEST_FIRST, "place")]
    order = [(name, "descending") for name in _FULLEST_FIRST] + [(n, "ascending") for n in rest]
    records, keys = records.sort_by(order), _run_keys(runs)
    several = keys.filter(pc.field("run_id").is_null())["key"].combine_chunks()
    ambiguous = records.filter(pc.field("run_id").isin(several))["span_id"].unique()
    owners = look_up(records["run_id"], keys["key"], keys["run_id"])
    records = with_column(records, "run_id", owners)
    for column in ("run_id", "parent_span_id", "request_id_hash", "started_at"):
        records = with_column(records, column, _shared(records, "span_id", column))
    records = with_column(records, "run_id", _inherited(records))
    again = pc.not_equal(_firsts(records["span_id"]), pa.arange(0, len(records)))
    spans, echo = _without_echoes(records.filter(pc.invert(again)))
    copies = pa.concat_tables([records.filter(again), spans.filter(echo)])
    return Attached(spans.filter(pc.invert(echo)), copies, ambiguous)
