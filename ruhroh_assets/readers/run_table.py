"""Reads a table with one run in each row, and names the target that made each run."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Currency, Json, Text, compact, require
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import CostBasis
from ruhroh_assets.core.tables import is_among, schema_of, with_column
from ruhroh_assets.readers.base import Batch, Item, Reader, SourceFile, Unit
from ruhroh_assets.readers.json_fields import known_text, plain_name
from ruhroh_assets.readers.systems import system_settings
from ruhroh_assets.readers.table_runs import (
    SCORE,
    STATUS,
    TOKEN_COLUMNS,
    USAGE_COLUMNS,
    cost_figures,
    count_column,
    has_rival_outcomes,
    outcomes,
    status_column,
    tiers_and_searches,
    token_figures,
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
from ruhroh_assets.readers.tabular.columns import RecordSettings, text_for_each_row
from ruhroh_assets.readers.tabular.grid import read_header, wanted_keys
from ruhroh_assets.technical.runs import Run, Status

_HEADER = re.compile(r"\{([^{}]+)\}")
# By `header_key`. An empty name is unknown, and an empty setting is the default.
_NAME = re.compile(
    r"(agent|harness|scaffold(ing)?|framework|(llm|base)?model|llm|engine)(name|id)?"
)
_SETTING = re.compile(
    r"(config|settings?|params|options|model|llm|agent)?"
    r"((reasoning|thinking)?effort|(reasoning|thinking)(level|budget|mode|enabled)|temperature|top[pk]"
    r"|verbosity|max(turns|steps|iterations|(output|thinking)?tokens)|quantization|variant|mode)"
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
_SCALE_COUNTS = (
    *("n", "changes_passed", "critical_regressions"),
    *("child_agent_max_depth", "child_agent_max_fanout"),
)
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
    *TOKEN_COLUMNS,
    *map(count_column, ("model_calls", "tool_calls", "retry_attempts")),
    *(Column(name, "integer") for name in _SCALE_COUNTS),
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
        name = None if "target" in found else _proposed_target_name(header)
        if "target" not in found and not name:
            return None
        if any(f"{{{other}}}" not in (name or "") for other in _system_headers(header)):
            with contextlib.suppress(InputError):  # reading the table reports it
                settings = RunTableSettings(path=file.name, format=self.name, target_name=name)
                name = _split_target_name(load_runs(file, settings), name)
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
        given |= _labels(table, settings)
        given |= outcomes(table, settings.statuses, settings.columns) | _times(table)
        given |= token_figures(table, settings.input_excludes_cache)
        given |= cost_figures(table, settings.cost_basis, settings.currency)
        given = with_unknown_usage(table, given | tiers_and_searches(table))
        given["identity"] = _identities(table, settings.may_vary)
        given["system"] = _stated_systems(table, settings.may_vary)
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
        template = _proposed_target_name(header)
    if not template:
        return load_table(file, settings, columns)
    columns = [replace(c, required=False, aliases=()) if c is _TARGET else c for c in columns]
    table = load_table(file, settings, columns)
    table.values = with_column(table.values, "target", _targets(table, template))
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


def _controls(cells: Mapping[str, str | None]) -> str | None:
    said = {name: text.replace("\x1f", " ") for name, text in cells.items() if text}
    if {"harness", "harness_version"} <= said.keys():
        said["harness"] += f"@{said['harness_version']}"
    return known_text({_CONTROLS[name]: text for name, text in said.items()})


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
    controls = table.values.select([name for name in _CONTROLS if name in table.headers])
    return {
        "task": table.meanings("task", plain_name),  # people also put the prompt itself there
        "run_id": pc.coalesce(ids, _derived_ids(table)) if ids.null_count else ids,
        "scenario": scenarios.fill_null(settings.scenario or table.file.source_id),
        "controls": text_for_each_row(controls, _controls) if controls.columns else None,
    }


def _times(table: Table) -> dict[str, pa.Array]:
    values = table.values
    backwards = pc.less(values["ended_at"], values["started_at"])
    table.refuse(backwards, "ended_at", "is before the run's start", "Correct one of the two.")
    from_seconds = pc.round(pc.multiply(values["wall_time_s"], 1000), 6)
    return {"wall_time_ms": pc.coalesce(values["wall_time_ms"], from_seconds)}


def _is_name(header: str) -> bool:
    return bool(_NAME.fullmatch(header_key(header)))


def _system_headers(header: Header) -> list[str]:
    """Return the headers of the columns that say which system made a run."""
    names = dict.fromkeys(header.names)
    return [name for name in names if _is_name(name) or _SETTING.fullmatch(header_key(name))]


def _system_columns(table: Table, varying: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    header = Header(table.raw.column_names).without([*table.ignored, *varying])
    model = {table.headers.get("model"), table.headers.get("harness")}
    names = dict.fromkeys([*_system_headers(header), *(n for n in header.names if n in model)])
    return {name: table.raw.column(header.names.index(name)) for name in names}


def _mixed_targets(
    table: Table, cells: pa.ChunkedArray, name: str, keys: Sequence[pa.Array]
) -> set[str]:
    """Return the targets for which the cells differ between rows that have the same `keys`."""
    if not _is_name(name):
        cells = cells.fill_null("")
    if len(cells.unique()) < 2:
        return set()
    by = {"target": table.values["target"]} | {str(n): key for n, key in enumerate(keys)}
    groups = pa.table(by | {"cells": cells}).group_by(list(by))
    counts = groups.aggregate([("cells", "count_distinct")])
    return set(counts.filter(pc.field("cells_count_distinct") > 1)["target"].unique().to_pylist())


def _tasks(table: Table) -> list[pa.Array]:
    return [table.values["scenario"], table.values["task"]]


def _split_target_name(table: Table, template: str | None) -> str | None:
    """Return a `target_name` that keeps apart the systems that the table's targets would pool.

    Without a `template` the table declares its targets, so only a task's runs must agree.
    """
    name = stem = template or f"{{{table.headers['target']}}}"
    keys = [] if template else _tasks(table)
    for header, cells in _system_columns(table, ()).items():
        if _mixed_targets(table, cells, header, keys):
            empty = "unknown" if _is_name(header) else "default"
            name += f"::{{{header}|{empty}}}" if cells.null_count else f"::{{{header}}}"
            keys.append(cells)
    return template if name == stem else name


def _identity(cells: Mapping[str, str]) -> str | None:
    names = {key: text for key, text in cells.items() if _is_name(key)}
    if not all(names.values()):
        return None
    settings = system_settings({key: text for key, text in cells.items() if key not in names})
    settings |= {header_key(key): plain_name(text) for key, text in names.items()}
    return known_text({"settings": settings})


def _identities(table: Table, varying: Sequence[str]) -> pa.Array:
    """Return the identity of each run whose target ran one task under several systems.

    Other runs have none: a router may give each task to another model.
    """
    found = pa.nulls(len(table.values), pa.string())
    systems = _system_columns(table, varying)
    tasks = _tasks(table)
    mixed = {name: _mixed_targets(table, cells, name, tasks) for name, cells in systems.items()}
    by_columns: dict[tuple[str, ...], list[str]] = {}
    for target in set().union(*mixed.values()):
        by_columns.setdefault(tuple(n for n in mixed if target in mixed[n]), []).append(target)
    for names, targets in by_columns.items():
        texts = text_for_each_row(pa.table({name: systems[name] for name in names}), _identity)
        found = pc.if_else(is_among(table.values["target"], targets), texts, found)
    return found


def _stated_system(cells: Mapping[str, str | None]) -> str | None:
    stated = {}
    for key, text in cells.items():
        if _NAME.fullmatch(key):
            stated[key] = text and plain_name(text)
        else:
            stated[key] = "".join(system_settings({key: text}).values()) if text else "default"
    return known_text(stated)


def _stated_systems(table: Table, varying: Sequence[str]) -> pa.Array | None:
    """Return what each row says of its system, under names that other tables share."""
    shared = {table.headers.get(name): name for name in ("model", "harness")}
    systems = _system_columns(table, varying).items()
    columns = {shared.get(name) or header_key(name): cells for name, cells in systems}
    return text_for_each_row(pa.table(columns), _stated_system) if columns else None


def _proposed_target_name(header: Header) -> str | None:
    """Return a `target_name` from the columns for agent, provider, model and variant."""

    def part(*candidates: str) -> str | None:
        positions = header.positions(*candidates)
        return f"{{{header.names[positions[0]]}}}" if positions else None

    agent = part("agent", "agent_name", "agent_id")
    model = part("model", "model_name", "model_id", "llm")
    if model and (provider := part("provider")):
        model = f"{provider}/{model}"
    # Beside a named agent, `config` is more often its settings than a name.
    variant = part("variant", "mode") if agent else part("variant", "config", "mode")
    return "::".join(filter(None, [agent, model, variant])) or None


def _targets(table: Table, template: str) -> pa.Array:
    """Return each row's target. `{effort|default}` gives a text for an empty cell.

    A row with any other empty part is refused: it would leave its target's totals unnoticed.
    """
    parts: list[str | pa.ChunkedArray] = [pa.repeat("", len(table.values))]
    for index, text in enumerate(_HEADER.split(template)):
        header, _, default = text.rpartition("|")
        if index % 2 == 0:
            parts.append(text)
        elif header and (cells := table.cells(header)) is not None:
            parts.append(cells.fill_null(default))
        elif (cells := table.cells(text)) is None:
            remedy = "Correct `target_name` on this source."
            raise table.file.error("header", f"has no column {text}", remedy)
        else:
            remedy = "Fill it in, or take that column out of `target_name` on this source."
            table.refuse(cells.is_null(), text, "is empty, and the target is named by it", remedy)
            parts.append(cells)
    return pc.binary_join_element_wise(*parts, "")
