"""A table with one run in each row."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from ruhroh_assets.core.canonical import canonical_json, sha256
from ruhroh_assets.core.contract import Currency, Json, Text, compact, require
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import CostBasis
from ruhroh_assets.core.tables import schema_of
from ruhroh_assets.readers.base import Batch, Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.json_fields import plain_name
from ruhroh_assets.readers.table_outcomes import (
    SCORE,
    STATUS,
    has_rival_outcomes,
    outcomes,
    status_column,
)
from ruhroh_assets.readers.table_targets import (
    identities,
    proposed_name,
    split_name,
    stated_systems,
    system_headers,
    targets_of,
)
from ruhroh_assets.readers.table_usage import (
    USAGE_COLUMNS,
    cache_writes,
    count_column,
    input_excludes,
    tiers_and_searches,
    with_unknown_usage,
)
from ruhroh_assets.readers.tabular import (
    Column,
    Header,
    Table,
    header_key,
    load_table,
    sniff,
    table_units,
)
from ruhroh_assets.readers.tabular.columns import RecordSettings
from ruhroh_assets.readers.tabular.files import read_header, wanted_keys
from ruhroh_assets.technical.calls import with_column
from ruhroh_assets.technical.runs import COST_BASES, Run, Status, is_among

_SCALE_COLUMNS = (
    Column("n", "integer"),
    Column("changes_passed", "integer"),
    Column("critical_regressions", "integer"),
    Column("child_agent_max_depth", "integer"),
    Column("child_agent_max_fanout", "integer"),
)


_CONTROLS = {
    "model": "agentModels",
    "provider": "providerPaths",
    "harness": "harnesses",
    "harness_version": "adapterVersions",
    "prompt_version": "agentPromptVersions",
    "scenario_version": "scenarioVersions",
    "evaluator_model": "evaluatorModels",
    "evaluator_prompt_version": "evaluatorPromptVersions",
    "environment": "environmentFingerprints",
}
_TARGET = Column("target", required=True, aliases=("target_id", "target_name"))
TASK = Column(
    "task", required=True, rivals=("task_id", "task_name", "instance_id", "eval_id"), any_name=True
)


COLUMNS = (
    Column("run_id", aliases=("trial_id",)),
    _TARGET,
    Column("scenario"),
    TASK,
    Column("started_at", "time", aliases=("start_time", "timestamp", "ts", "date")),
    Column("ended_at", "time", aliases=("finished_at", "end_time")),
    STATUS,
    SCORE,
    Column("error_type", aliases=("exception_type",)),
    Column("cost", "money", rivals=("cost_usd", "total_cost_usd", "total_cost"), measure="money"),
    Column("currency"),
    Column("cost_basis"),
    count_column("input_tokens", "gross_input_tokens", "n_input_tokens", "prompt_tokens"),
    count_column("output_tokens", "n_output_tokens", "completion_tokens"),
    count_column("total_tokens"),
    count_column("cached_input_tokens", "cached_tokens", "n_cache_tokens", "cache_read_tokens"),
    count_column("cache_write_tokens", "cache_creation_tokens"),
    count_column("reasoning_tokens"),
    *map(count_column, ("model_calls", "tool_calls", "retry_attempts")),
    *_SCALE_COLUMNS,
    Column("wall_time_ms", "number", measure="ms"),
    Column(
        "wall_time_s",
        "number",
        aliases=("wall_time_sec", "wall_s", "execution_time_sec"),
        stems=("wall_time", "execution_time"),
        measure="s",
    ),
    Column("fingerprint", aliases=("system_fingerprint",)),
    *(Column(name, aliases=("model_name",) * (name == "model")) for name in _CONTROLS),
    *USAGE_COLUMNS,
)
_BASES: dict[str, str] = {basis: basis for basis in COST_BASES}
_TOKENS = [column.name for column in COLUMNS if column.name.endswith("_tokens")]
DERIVED_ID = re.compile(r"^[0-9a-f]{16}-\d+$")  # of a run whose row has none


class RunTableSettings(RecordSettings):
    scenario: Text | None = None
    currency: Currency | None = None
    cost_basis: CostBasis = "estimated"
    input_excludes_cache: bool | None = None
    may_vary: list[Text] = []  # headers such as `model`, where one system chooses among several
    statuses: dict[str, Status] = {}  # the table's own words for them
    target_name: Text | None = None  # made from the row's cells, as in "{agent}::{model}"

    @model_validator(mode="after")
    def _one_way_to_the_target(self) -> "RunTableSettings":
        both = self.target_name and "target" in self.columns
        require(not both, "has both target_name and a target in columns")
        return self


class RunTableReader(Reader[RunTableSettings]):
    name = "table"
    title = "run tables"
    section = "runs"
    settings = RunTableSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, COLUMNS)
        columns = _columns(header, {})
        found = header.found(columns)
        if "task" not in found or not found & {"status", "score"}:
            return None
        name = None if "target" in found else proposed_name(header)
        if "target" not in found and not name:
            return None
        if any(f"{{{other}}}" not in (name or "") for other in system_headers(header)):
            with contextlib.suppress(InputError):  # reading the table reports it
                settings = RunTableSettings(path=file.name, format=self.name, target_name=name)
                name = split_name(load_runs(file, settings), name)
        # Written out, so that a person sees each guess and can correct it. Where there are
        # several candidates, reading the table asks which.
        guesses = {
            column.name: header.names[positions[0]]
            for column in columns
            if len(positions := header.candidates(column, columns)) == 1
            if not header.has(column.name) and not (name and column is _TARGET)
            if column.name not in ("status", "score") or not has_rival_outcomes(header)
        }
        return compact({"target_name": name, "columns": guesses or None})

    def units(self, files: Sequence[SourceFile], settings: RunTableSettings) -> Iterable[Unit]:
        return table_units(files, COLUMNS, settings)

    def read(self, unit: Unit, settings: RunTableSettings) -> Iterator[Item]:
        table = load_runs(unit.main, settings)
        if not table.headers.keys() & {"status", "score"}:
            remedy = "Add one, or name it on this source: `columns: {score: THEIR_HEADER}`."
            raise unit.main.error("header", "has neither a status nor a score column", remedy)
        for column in COLUMNS:
            if column.kind in ("integer", "number") and column.name != "score":
                negative = pc.less(table.values[column.name], 0)
                table.refuse(negative, column.name, "is negative", "Correct it or leave it empty.")
        _check_batches(table)
        given = dict(zip(table.values.column_names, table.values.columns, strict=True))
        given |= (
            _labels(table, settings)
            | outcomes(table, settings.statuses, settings.columns)
            | _times(table)
        )
        given |= _tokens(table, settings) | _costs(table, settings) | tiers_and_searches(table)
        given = with_unknown_usage(table, given)
        given["identity"] = identities(table, settings.may_vary)
        given["system"] = stated_systems(table, settings.may_vary)
        given |= {"file": unit.main.ref, "place": table.places}
        given |= {"target_declared": True, "weight": 1.0}
        schema, rows = schema_of(Run), len(table.values)
        columns = [_column(given.get(field.name), field.type, rows) for field in schema]
        yield from table.faults
        yield from table.left_out
        yield Batch(Run, table.sound(pa.table(columns, schema=schema)))


def _columns(header: Header, mapped: dict[str, str]) -> list[Column]:
    return [status_column(header, mapped) if column is STATUS else column for column in COLUMNS]


def load_runs(file: SourceFile, settings: RunTableSettings) -> Table:
    """Load a table of runs. Without a column of targets, they are named from other columns."""
    header = read_header(file, wanted_keys(COLUMNS, settings.columns.values()))
    header = header.without(settings.ignore_columns)
    columns, template = _columns(header, settings.columns), settings.target_name
    if not template and "target" not in {*settings.columns, *header.found([_TARGET])}:
        template = proposed_name(header)
    if not template:
        return load_table(file, settings, columns)
    columns = [replace(c, required=False, aliases=()) if c is _TARGET else c for c in columns]
    table = load_table(file, settings, columns)
    table.values = with_column(table.values, "target", targets_of(table, template))
    return table


def _column(value: object, kind: pa.DataType, rows: int) -> pa.Array:
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.cast(kind)
    return pa.nulls(rows, kind) if value is None else pa.repeat(pa.scalar(value, kind), rows)


def _check_batches(table: Table) -> None:
    passed, critical, n = (table.values[c] for c in ("changes_passed", "critical_regressions", "n"))
    remedy = "Correct it: each of the n changes passes, fails or is a critical regression."
    table.refuse(pc.greater(critical, n), "critical_regressions", "is more than n", remedy)
    beyond = pc.greater(passed, pc.subtract(n, critical.fill_null(0)))
    table.refuse(beyond, "changes_passed", "is more than n, less any critical regressions", remedy)


def _coverage(figures: pa.Array) -> pa.Array:
    return pc.if_else(figures.is_valid(), "complete", "unavailable")


def _derived_ids(table: Table) -> pa.Array:
    """Return ids from the file's name and each row's facts, so that sorting changes none."""
    # Stored reviews name runs by ids that were made without these columns.
    values = table.values.drop_columns([column.name for column in USAGE_COLUMNS])
    texts = (column.cast(pa.string()).fill_null("") for column in values.columns)
    seen: Counter[str] = Counter()
    ids = []
    for facts in pc.binary_join_element_wise(table.file.ref, *texts, "\x1f").to_pylist():
        digest = sha256(facts)[:16]
        seen[digest] += 1
        ids.append(f"{digest}-{seen[digest]}")
    return pa.array(ids, pa.string())


def _controls(table: Table) -> pa.Array | None:
    if not (names := [name for name in _CONTROLS if name in table.headers]):
        return None
    texts = (table.values[name].fill_null("") for name in names)
    cells = (pc.replace_substring(column, "\x1f", " ") for column in texts)
    mixes = pc.binary_join_element_wise(*cells, "\x1f").combine_chunks().dictionary_encode()
    documents = []
    for mix in mixes.dictionary.to_pylist():
        said = {name: text for name, text in zip(names, mix.split("\x1f"), strict=True) if text}
        if {"harness", "harness_version"} <= said.keys():
            said["harness"] += f"@{said['harness_version']}"
        controls = {_CONTROLS[name]: text for name, text in said.items()}
        documents.append(canonical_json(controls).decode() if controls else None)
    return pa.array(documents, pa.string()).take(mixes.indices)


def _refuse_respellings(table: Table, column: str) -> None:
    """Refuse a name that is a commoner one but for its case or a full stop. It would split it."""
    found = table.values[column].drop_null().value_counts().to_pylist()
    counts = Counter({entry["values"]: entry["counts"] for entry in found})
    usual: dict[str, str] = {}
    for name, _ in counts.most_common():
        usual.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
    slips = sorted(counts.keys() - usual.values())
    problem = "differs from another row's only in letter case, width or a full stop"
    rows = is_among(table.values[column], slips)
    table.refuse(rows, column, problem, "Spell them alike, or give them clearly different names.")


def _labels(table: Table, settings: RunTableSettings) -> dict[str, pa.Array]:
    ids, scenarios = table.values["run_id"], table.values["scenario"]
    if "scenario" in table.headers and not settings.scenario:
        remedy = "Fill it in, or set `scenario` on this source."
        if scenarios.null_count < len(scenarios):
            table.refuse(scenarios.is_null(), "scenario", "is empty", remedy)
    for column in ("target", "scenario"):
        _refuse_respellings(table, column)
    tasks = table.values["task"].combine_chunks().dictionary_encode()
    names = pa.array(map(plain_name, tasks.dictionary.to_pylist()), pa.string())
    return {
        "task": names.take(tasks.indices),  # people also put the prompt itself there
        "run_id": pc.coalesce(ids, _derived_ids(table)) if ids.null_count else ids,
        "scenario": scenarios.fill_null(settings.scenario or table.file.source_id),
        "controls": _controls(table),
    }


def _times(table: Table) -> dict[str, pa.Array]:
    values = table.values
    backwards = pc.less(values["ended_at"], values["started_at"])
    table.refuse(backwards, "ended_at", "is before the run's start", "Correct one of the two.")
    from_seconds = pc.round(pc.multiply(values["wall_time_s"], 1000), 6)
    return {"wall_time_ms": pc.coalesce(values["wall_time_ms"], from_seconds)}


def _tokens(table: Table, settings: RunTableSettings) -> dict[str, pa.Array]:
    """Return the token columns, with the cache inside the input, and refuse impossible counts."""
    counts = {name: table.values[name] for name in _TOKENS}
    counts["cache_write_tokens"] = cache_writes(table)
    reads, writes = counts["cached_input_tokens"], counts["cache_write_tokens"]
    cache = pc.add(reads.fill_null(0), writes.fill_null(0))
    stated = counts["total_tokens"]
    declared = settings.input_excludes_cache
    if input_excludes(table, cache) if declared is None else declared:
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


def _costs(table: Table, settings: RunTableSettings) -> dict[str, pa.Array]:
    """Return the cost columns, and refuse negative amounts and unknown bases."""
    cost = table.values["cost"]
    remedy = "Correct it. Credits and refunds belong in a bill."
    table.refuse(pc.starts_with(cost, "-"), "cost", "is negative", remedy)
    bases = table.meanings("cost_basis", lambda word: _BASES.get(header_key(word)))
    unknown = pc.and_(table.values["cost_basis"].is_valid(), bases.is_null())
    table.refuse(unknown, "cost_basis", "is not known", f"Write one of: {', '.join(COST_BASES)}.")
    bases = bases.fill_null(settings.cost_basis)
    # A harness with no price for a model writes 0. Only a bill, a meter or a person can mean it.
    unpriced = pc.and_(pc.equal(cost, "0"), pc.is_in(bases, pa.array(["estimated", "legacy"])))
    cost = pc.if_else(unpriced, None, cost)
    table.values = with_column(table.values, "cost", cost)
    currencies = table.currencies("cost", "currency", settings.currency)
    return {
        "cost": cost,
        "currency": pc.if_else(cost.is_valid(), currencies, None),
        "cost_basis": pc.if_else(cost.is_valid(), bases, None),
        "cost_coverage": _coverage(cost),
    }
