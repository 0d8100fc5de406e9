"""Cuts a file at its definitions, or into plain runs of lines where no grammar knows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ruhroh_assets.economy.brief.contract import FileSlice, SymbolRef

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

MAX_LINES = 60
MAX_CHARACTERS = 3_000
_GRAMMARS = {
    ".py": "python",
    ".pyi": "python",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
}
# TypeScript's own query leaves these out, and relies on JavaScript's for the rest.
_TYPES = """
(type_alias_declaration name: (type_identifier) @name) @definition.type
(enum_declaration name: (identifier) @name) @definition.enum
"""


@dataclass(frozen=True)
class Chunk:
    slice: FileSlice
    symbols: tuple[SymbolRef, ...] = ()


def chunks_of(path: str, text: str) -> list[Chunk]:
    lines = text.split("\n")  # as the parser counts them; `splitlines` also cuts at a form feed
    symbols, cuts = [], {0, len(lines)}
    whole_until = 0  # a definition that fits in a chunk is not cut at those inside it
    for start, end, symbol in _definitions(path, text):
        symbols.append(symbol)
        if start >= whole_until and symbol.kind != "constant":
            cuts |= {start, min(end, len(lines))}
            whole_until = end if end - start <= MAX_LINES else 0
    by_line: dict[int, list[SymbolRef]] = {}
    for symbol in symbols:
        by_line.setdefault(symbol.line - 1, []).append(symbol)
    return [
        Chunk(
            FileSlice(
                path=path, start_line=start + 1, end_line=end, text="\n".join(lines[start:end])
            ),
            tuple(symbol for row in range(start, end) for symbol in by_line.get(row, ())),
        )
        for low, high in pairwise(sorted(cuts))
        for start, end in _runs(lines, low, high)
    ]


def _runs(lines: list[str], start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Within the limits, and without blank ends. A line past the limit is minified, or data."""
    while start < stop:
        if not lines[start].strip() or len(lines[start]) > MAX_CHARACTERS:
            start += 1
            continue
        end, size = start, 0
        for row in range(start, min(stop, start + MAX_LINES)):
            if (size := size + len(lines[row])) > MAX_CHARACTERS:
                break
            end = row + 1 if lines[row].strip() else end
        yield start, end
        start = end


def _definitions(path: str, text: str) -> list[tuple[int, int, SymbolRef]]:
    """Each one's rows, half-open and counted from 0. An outer one comes before those inside it."""
    from tree_sitter import Parser, QueryCursor

    if not (grammar := _GRAMMARS.get(PurePosixPath(path).suffix.lower())):
        return []
    language, query = _grammar(grammar)
    tree = Parser(language).parse(text.encode())
    found = set()
    for _, captures in QueryCursor(query).matches(tree.root_node):
        for capture, (node, *_) in captures.items():
            if capture.startswith("definition."):
                name = captures["name"][0]
                start, end = _rows(node)
                kind = capture.removeprefix("definition.")
                found.add((start, -end, name.start_point.row, (name.text or b"").decode(), kind))
    return [
        (start, -end, SymbolRef(name=name, kind=kind, path=path, line=row + 1))
        for start, end, row, name, kind in sorted(found)
    ]


def _rows(node: "Node") -> tuple[int, int]:
    """With its decorators, and the comment just above it."""
    wrappers = ("decorated_definition", "export_statement", "lexical_declaration")
    while node.parent and node.parent.type in wrappers:
        node = node.parent
    first = node
    while (above := first.prev_sibling) and above.type == "comment":
        if above.end_point.row + 1 < first.start_point.row:
            break
        first = above
    return first.start_point.row, node.end_point.row + 1


@cache
def _grammar(name: str) -> tuple["Language", "Query"]:
    import tree_sitter_javascript as javascript
    import tree_sitter_python as python
    import tree_sitter_typescript as typescript
    from tree_sitter import Language, Query

    typed = javascript.TAGS_QUERY + typescript.TAGS_QUERY + _TYPES
    load, tags = {
        "python": (python.language, python.TAGS_QUERY),
        "javascript": (javascript.language, javascript.TAGS_QUERY),
        "typescript": (typescript.language_typescript, typed),
        "tsx": (typescript.language_tsx, typed),
    }[name]
    language = Language(load())
    return language, Query(language, tags)
