"""reviews.yaml, and its source asset. Entries are only ever added to the file's end."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import ValidationError, model_validator

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Settings, describe, require
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import REVIEWS_BYTES, YAML_VALUES, size_text
from ruhroh_assets.core.window import Window
from ruhroh_assets.decision.bundle import holds_host_path
from ruhroh_assets.io.files import read_file
from ruhroh_assets.io.locks import lock
from ruhroh_assets.sources.reading import digest_of
from ruhroh_assets.sources.runs import run_files
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources, computed_once
from ruhroh_assets.study.disk import STORE, write_atomically
from ruhroh_assets.study.yaml_file import YamlFile
from ruhroh_assets.technical.reviews import Review, WindowReviews, one_line

REVIEWS_FILE = "reviews.yaml"
_HEADER = b"""\
# Written by `ruhroh-assets review`. To undo an entry, revoke it; don't edit it.
version: 1
reviews:
"""
_RESTORE = "Restore the file as `ruhroh-assets review` wrote it, or upgrade if a newer one did."
_LONGEST = {"reason": 1000, "role": 60}


def unfit_to_publish(name: Literal["reason", "role"], typed: str) -> str | None:
    """Return why the public bundle can't show these words, or None if it can."""
    text, longest = one_line(typed), _LONGEST[name]
    if not any(map(str.isalnum, text)):
        return f"A review needs a {name}."
    if len(text) > longest or any(unicodedata.category(c) in ("Cc", "Cs") for c in text):
        return f"The {name} must be plain text of at most {longest:,} characters."
    if holds_host_path(document_bytes(text)):
        return f"The {name} goes into the public bundle, so it can't hold a path."
    if name == "role" and "@" in text:
        return "The role is published, so give one such as `operator`, not a person."
    return None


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
        reviews = _Document.model_validate(file.value).reviews if file.value else []
    except ValidationError as error:
        first = error.errors()[0]
        place = file.place(first["loc"]) if first["loc"] else None
        raise InputError(Fault(REVIEWS_FILE, place, describe(first), _RESTORE)) from None
    for index, review in enumerate(reviews):
        for name in ("reason", "role"):
            if remedy := unfit_to_publish(name, getattr(review, name)):
                place = file.place(("reviews", index, name))
                raise InputError(Fault(REVIEWS_FILE, place, "can't be published", remedy))
    return reviews


def _content(folder: Path) -> bytes:
    path = folder / REVIEWS_FILE
    return read_file(path, REVIEWS_FILE, REVIEWS_BYTES) if path.exists() else b""


def read_reviews(folder: Path) -> list[Review]:
    """Return every entry of a study's reviews.yaml, which may be absent."""
    return _parse(_content(folder))


def reviews_lock(folder: Path) -> AbstractContextManager[object]:
    return lock(folder / STORE / "reviews.lock")


def _text(review: Review) -> str:
    entry = review.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump([entry], sort_keys=False, allow_unicode=True, width=98)


def _start(before: bytes) -> bytes:
    """Return what new entries follow. Of a file without entries, only the comments are kept."""
    if _parse(before):
        return before.removesuffix(b"\n") + b"\n"
    comments = (line for line in before.splitlines() if line.startswith(b"#"))
    return b"".join(line + b"\n" for line in comments if line not in _HEADER) + _HEADER


def append_reviews(folder: Path, reviews: Sequence[Review]) -> None:
    """Add entries to the file, whose lock the caller has taken.

    Earlier entries keep their bytes, and the result is read back before it is written.
    """
    start = _start(_content(folder))
    first = re.search(rb"^( *)- ", start, re.MULTILINE)  # a formatter may have moved the list
    added = textwrap.indent("".join(map(_text, reviews)), first[1].decode() if first else "  ")
    content = start + added.encode()
    try:
        appended = _parse(content)[-len(reviews) :] == list(reviews)
    except InputError:
        appended = False
    if not appended:
        remedy = (
            "It must be UTF-8, end with the list `reviews:`, each entry after a dash, "
            f"and stay under {size_text(REVIEWS_BYTES)} and {YAML_VALUES:,} excluded runs."
        )
        raise InputError(Fault(REVIEWS_FILE, None, "can't be added to, and is unchanged", remedy))
    write_atomically((folder / REVIEWS_FILE).resolve(), content)


@computed_once
def _all_reviews(sources: Sources) -> tuple[list[Review], Sequence[Fault]]:
    try:
        return read_reviews(sources.study.folder), ()
    except InputError as error:
        return [], error.faults


@source_asset()
def reviews(sources: Sources, window: Window) -> WindowReviews:
    """reviews.yaml: runs excluded, targets withdrawn or split, and warnings accepted, each with a
    role, a reason and the hash of what was reviewed. The job `review` adds to it.
    """
    every_entry, faults = _all_reviews(sources)
    entries = [review for review in every_entry if review.window == window.id]
    reviewed, readings = run_files.load(sources, window), sources.evidence("runs").readings
    marked = {reading.id: reading.reader.infrastructure_errors for reading in readings}
    # Whether a review still applies depends on the runs.
    digest = digest_of([review.model_dump() for review in entries], faults, reviewed.digest)
    return WindowReviews(entries, faults, reviewed.runs, marked, digest)
