"""A run table's targets: named from its other columns, and checked for being one system each."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.readers.json_fields import plain_name
from ruhroh_assets.readers.systems import system_settings
from ruhroh_assets.readers.tabular import Header, Table, header_key
from ruhroh_assets.readers.tabular.cells import text_for_each_row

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


def system_headers(header: Header) -> list[str]:
    """Return the headers of the columns that say which system made a run."""
    keys = {name: header_key(name) for name in header.names}
    return [name for name, key in keys.items() if _NAME.fullmatch(key) or _SETTING.fullmatch(key)]


def _systems(table: Table, varying: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    header = Header(table.raw.column_names).without([*table.ignored, *varying])
    model = {table.headers.get("model"), table.headers.get("harness")}
    names = dict.fromkeys([*system_headers(header), *(n for n in header.names if n in model)])
    return {name: table.raw.column(header.names.index(name)) for name in names}


def _mixed(table: Table, cells: pa.ChunkedArray, name: str, keys: Sequence[pa.Array]) -> pa.Array:
    """Return the targets for which the cells differ between rows that have the same `keys`."""
    if not _NAME.fullmatch(header_key(name)):
        cells = cells.fill_null("")
    if len(cells.unique()) < 2:
        return pa.array([], pa.string())
    by = {"target": table.values["target"]} | {str(n): key for n, key in enumerate(keys)}
    groups = pa.table(by | {"cells": cells}).group_by(list(by))
    counts = groups.aggregate([("cells", "count_distinct")])
    return counts.filter(pc.field("cells_count_distinct") > 1)["target"].unique()


def _tasks(table: Table) -> list[pa.Array]:
    return [table.values["scenario"], table.values["task"]]


def split_name(table: Table, template: str | None) -> str | None:
    """Return a `target_name` that keeps apart the systems that the table's targets would pool.

    Without a `template` the table declares its targets, so only a task's runs must agree.
    """
    name = stem = template or f"{{{table.headers['target']}}}"
    keys = [] if template else _tasks(table)
    for header, cells in _systems(table, ()).items():
        if len(_mixed(table, cells, header, keys)):
            empty = "unknown" if _NAME.fullmatch(header_key(header)) else "default"
            name += f"::{{{header}|{empty}}}" if cells.null_count else f"::{{{header}}}"
            keys.append(cells)
    return template if name == stem else name


def _identity(cells: Mapping[str, str]) -> str | None:
    names = {key: text for key, text in cells.items() if _NAME.fullmatch(header_key(key))}
    if not all(names.values()):
        return None
    settings = system_settings({key: text for key, text in cells.items() if key not in names})
    settings |= {header_key(key): plain_name(text) for key, text in names.items()}
    return canonical_json({"settings": settings}).decode()


def identities(table: Table, varying: Sequence[str]) -> pa.Array:
    """Return the identity of each run whose target ran one task under several systems.

    Other runs have none: a router may give each task to another model.
    """
    found = pa.nulls(len(table.values), pa.string())
    systems = _systems(table, varying)
    mixed = {name: _mixed(table, cells, name, _tasks(table)) for name, cells in systems.items()}
    by_columns: dict[tuple[str, ...], list[str]] = {}
    sets = {name: set(targets.to_pylist()) for name, targets in mixed.items()}
    for target in set().union(*sets.values()):
        by_columns.setdefault(tuple(n for n in sets if target in sets[n]), []).append(target)
    for names, targets in by_columns.items():
        texts = text_for_each_row(pa.table({name: systems[name] for name in names}), _identity)
        rows = pc.is_in(table.values["target"], pa.array(targets, pa.string()))
        found = pc.if_else(rows, texts, found)
    return found


def _stated(cells: Mapping[str, str | None]) -> str | None:
    names = {key: text and plain_name(text) for key, text in cells.items() if _NAME.fullmatch(key)}
    settings = {key: text or "" for key, text in cells.items() if key not in names}
    stated = {key: name for key, name in names.items() if name} | {
        key: "".join(system_settings({key: text}).values()) if text else "default"
        for key, text in settings.items()
    }
    return canonical_json(stated).decode() if stated else None


def stated_systems(table: Table, varying: Sequence[str]) -> pa.Array | None:
    """Return what each row says of its system, under names that other tables share."""
    shared = {table.headers.get(name): name for name in ("model", "harness")}
    systems = _systems(table, varying).items()
    columns = {shared.get(name) or header_key(name): cells for name, cells in systems}
    return text_for_each_row(pa.table(columns), _stated) if columns else None


def proposed_name(header: Header) -> str | None:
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


def targets_of(table: Table, template: str) -> pa.Array:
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
