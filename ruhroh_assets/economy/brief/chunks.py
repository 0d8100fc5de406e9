"""Cuts files into chunks at their definitions, and finds the chunks that bear on an intent."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, Protocol

from ruhroh_assets.economy.brief.document import FileSlice, SymbolRef

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

MAX_LINES = 60
MAX_CHARACTERS = 3_000

# A chunk that scores less than this share of the best has only a common word in common.
_RELEVANT = 0.25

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
    """A slice of a file, and the symbols that it defines."""

    slice: FileSlice
    symbols: tuple[SymbolRef, ...] = ()


def chunks_of(path: str, text: str) -> list[Chunk]:
    """Cut a file at its definitions, or into plain runs of lines where no grammar knows it."""
    lines = text.split("\n")  # as the parser counts them; `splitlines` also cuts at a form feed
    cuts = {0, len(lines)}
    by_line: dict[int, list[SymbolRef]] = {}
    whole_until = 0  # a definition that fits in a chunk is not cut at those inside it
    for start, end, symbol in _definitions(path, text):
        by_line.setdefault(symbol.line - 1, []).append(symbol)
        if start >= whole_until and symbol.kind != "constant":
            cuts |= {start, min(end, len(lines))}
            whole_until = end if end - start <= MAX_LINES else 0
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
    """Yield runs of lines within the limits, without blank ends or minified lines."""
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
    """Return each definition's rows, half-open and from 0. An outer one comes first."""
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
    """Return a definition's rows, with its decorators and the comment just above it."""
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


class Index(Protocol):
    def search(self, query: str, files: Mapping[str, str]) -> Iterable[Chunk]:
        """Return chunks of `files`, best first. `files` maps each delegated path to its text."""
        ...


def words(text: str) -> list[str]:
    """Return each identifier and its parts, so that `cost` matches `computeCost`."""
    found: list[str] = []
    for name in re.findall(r"\w+", text):
        parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name))
        found += [*parts, "".join(parts)] if len(parts) > 1 else parts
    return [word.lower() for word in found if len(word) > 1]


class Bm25Index:
    """BM25 over definitions. Only a file that changed is parsed again."""

    def __init__(self) -> None:
        self._parsed: dict[tuple[str, str], list[tuple[Chunk, list[str]]]] = {}
        self._scorer: Any = None

    def search(self, query: str, files: Mapping[str, str]) -> list[Chunk]:
        import bm25s

        parsed = {file: self._parsed.get(file) or _parse(*file) for file in sorted(files.items())}
        documents = [document for chunks in parsed.values() for document in chunks]
        asked = sorted(set(words(query)).difference(bm25s.stopwords.STOPWORDS_EN_PLUS))
        if not asked or not any(terms for _, terms in documents):
            return []
        if parsed.keys() != self._parsed.keys():
            self._parsed, self._scorer = parsed, bm25s.BM25()
            self._scorer.index([terms for _, terms in documents], show_progress=False)
        scores = self._scorer.get_scores(asked).tolist()
        least = max(scores) * _RELEVANT
        best = sorted((-score, place) for place, score in enumerate(scores) if score > least)
        return [documents[place][0] for _, place in best]


def _parse(path: str, text: str) -> list[tuple[Chunk, list[str]]]:
    """Return each chunk with its words. A name that it defines counts three times, to beat uses."""
    return [
        (chunk, words(" ".join([path, chunk.slice.text, *[s.name for s in chunk.symbols] * 2])))
        for chunk in chunks_of(path, text)
    ]
