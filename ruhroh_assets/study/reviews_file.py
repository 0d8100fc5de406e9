"""reviews.yaml: every review that was ever made. Entries are only ever added to its end."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import yaml
from filelock import FileLock
from pydantic import ValidationError, model_validator

from ruhroh_assets.bounded import read_file
from ruhroh_assets.core.contract import Settings, describe, field_path, require
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import REVIEWS_BYTES, YAML_VALUES, size_text
from ruhroh_assets.study.disk import STORE, write_atomically
from ruhroh_assets.study.yaml_file import YamlFile
from ruhroh_assets.technical.reviews import Review

REVIEWS_FILE = "reviews.yaml"
_HEADER = b"""\
# Written by `ruhroh-assets review`. To undo an entry, revoke it; don't edit it.
version: 1
reviews:
"""
_RESTORE = "Restore the file as `ruhroh-assets review` wrote it, or upgrade if a newer one did."


class _Document(Settings):
    version: Literal["1"]
    reviews: list[Review] = []

    @model_validator(mode="after")
    def _numbered(self) -> Self:
        seen: set[str] = set()
        for review in self.reviews:
            number = str(review.id)
            require(number not in seen, f"two reviews have the id {number}; renumber the later")
            known = review.action != "revoke" or review.subject in seen
            require(known, f"review {number} revokes one that doesn't come before it")
            seen.add(number)
        return self


def _parse(content: bytes) -> list[Review]:
    file = YamlFile.parse(REVIEWS_FILE, content, REVIEWS_BYTES)
    try:
        return _Document.model_validate(file.value).reviews if file.value else []
    except ValidationError as error:
        first = error.errors()[0]
        place = (
            f"line {file.line(first['loc'])}, {field_path(first['loc'])}" if first["loc"] else None
        )
        raise InputError(Fault(REVIEWS_FILE, place, describe(first), _RESTORE)) from None


def _content(folder: Path) -> bytes:
    path = folder / REVIEWS_FILE
    return read_file(path, REVIEWS_FILE, REVIEWS_BYTES) if path.exists() else b""


def read_reviews(folder: Path) -> list[Review]:
    return _parse(_content(folder))


def reviews_lock(folder: Path) -> FileLock:
    return FileLock(folder / STORE / "reviews.lock")


def _text(review: Review) -> str:
    entry = review.model_dump(mode="json", exclude_defaults=True)
    text = yaml.safe_dump([entry], sort_keys=False, allow_unicode=True, width=98)
    return textwrap.indent(text, "  ")


def append_reviews(folder: Path, reviews: Sequence[Review]) -> None:
    """Hold the lock. Earlier bytes stay as they are, and the result is read before it counts."""
    before = _content(folder)
    start = before.removesuffix(b"\n") + b"\n" if before.strip() else _HEADER
    content = start + "".join(map(_text, reviews)).encode()
    try:
        appended = _parse(content)[-len(reviews) :] == list(reviews)
    except InputError:
        appended = False
    if not appended:
        remedy = (
            "It must be UTF-8, end with the list `reviews:` indented by two spaces, "
            f"and stay under {size_text(REVIEWS_BYTES)} and {YAML_VALUES:,} excluded runs."
        )
        raise InputError(Fault(REVIEWS_FILE, None, "can't be added to, and is unchanged", remedy))
    write_atomically((folder / REVIEWS_FILE).resolve(), content)
