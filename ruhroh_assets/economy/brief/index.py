"""Finds the code that bears on an intent."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from ruhroh_assets.economy.brief.chunks import Chunk, chunks_of

# A chunk that scores less than this share of the best has only a common word in common.
_RELEVANT = 0.25


class Index(Protocol):
    def search(self, query: str, files: Mapping[str, str]) -> Iterable[Chunk]:
        """Chunks of `files`, which maps each delegated path to its text. The best come first."""
        ...


def words(text: str) -> list[str]:
    """Each identifier and its parts, since `cost` would not match `computeCost` otherwise."""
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
        documents = [document for own in parsed.values() for document in own]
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
    """A name that a chunk defines counts three times: its definition beats its uses."""
    return [
        (chunk, words(" ".join([path, chunk.slice.text, *[s.name for s in chunk.symbols] * 2])))
        for chunk in chunks_of(path, text)
    ]
