"""Pull requests that were saved from GitHub, by `gh` or the REST API."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ruhroh_assets.analysis.production.history import PullRequest, Seconds
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.json_text import Decoder, checked, decoded
from ruhroh_assets.core.time import as_utc
from ruhroh_assets.readers.base import LeftOut, Reader, SourceFile, SourceSettings, json_faults
from ruhroh_assets.technical.sessions import (
    fingerprint_branch,
    fingerprint_repository,
    fingerprint_text,
)

SUFFIXES = (".json", ".jsonl", ".ndjson")
_ADDRESS = re.compile(r"https?://[^/]+/(?:.+/)?([^/]+/[^/]+)/pulls?/(\d{1,9})(?:[#/?].*)?")
_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_WHOLE = re.compile(r"([0-9]{1,15})(?:\.0*)?")
_SPACE = re.compile(r"\s*")
_LOOKS_LIKE = re.compile(r'"(?:html_url|url)"\s*:\s*"https?://[^"]+/pull/\d+[#"]')
_SAVE_AGAIN = "Save it again with the command in docs/formats/changes.md."
_GH_PAGE = 100  # `gh` lists no more of a pull request's commits or files


class GitHubReader(Reader[SourceSettings]):
    """The format's entry in the registry. `read_pull_requests` reads it, with the study's key."""

    name, title, section = "github", "GitHub pull requests", "changes"
    settings = SourceSettings
    by_folder = True

    def recognise(self, file: SourceFile) -> Json | None:
        if file.suffix not in SUFFIXES:
            return None
        # `gh` sorts the keys, so the address comes after any long discussion.
        start = decoded(file.start(1 << 20), errors="replace")
        if not _LOOKS_LIKE.search(start):
            return None
        items = read_pull_requests(file, b"")
        return {} if any(isinstance(item, PullRequest) for item in items) else None


def _records(file: SourceFile) -> Iterator[Any]:
    """Yield the records of a file. `gh api --paginate` writes one list after another."""
    with json_faults(file, _SAVE_AGAIN):
        text, decoder, at = checked(decoded(file.content)), Decoder(), 0
        while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            for page in value if isinstance(value, list) else [value]:
                yield from page if isinstance(page, list) else [page]
    if not text.strip():
        raise file.error(None, "is empty, as after a command that failed", _SAVE_AGAIN)


def _at(record: object, *paths: str) -> Any:
    """Return the first value that a record has under these dotted paths."""
    for path in paths:
        value = record
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is not None and value != "":
            return value
    return None


def _time(record: object, *paths: str) -> Seconds | None:
    value = _at(record, *paths)
    if value is None or str(value).startswith("0001-"):  # how Go writes "never"
        return None
    return as_utc(datetime.fromisoformat(str(value))).timestamp()


def _sha(record: object, *paths: str) -> str | None:
    value = _at(record, *paths)
    return value if isinstance(value, str) and _SHA.fullmatch(value) else None


def _count(value: object) -> int | None:
    if isinstance(value, list):
        return len(value) if len(value) < _GH_PAGE else None
    whole = _WHOLE.fullmatch(str(value))
    return int(whole[1]) if whole else None


def _author(record: object, key: bytes) -> int | None:
    login = _at(record, "author.login", "user.login")
    return fingerprint_text(key, str(login)) if login else None


def _reviews(reviews: Sequence[object], key: bytes) -> frozenset[tuple[str, int | None]]:
    """Return the commit and the author of each review that was submitted."""
    return frozenset(
        (_sha(review, "commit.oid", "commit_id") or str(submitted), _author(review, key))
        for review in reviews
        if (submitted := _time(review, "submittedAt", "submitted_at"))
    )


def _pull_request(record: Json, repository: int, number: int, key: bytes) -> PullRequest:
    merged = _time(record, "mergedAt", "merged_at", "pull_request.merged_at")
    created = _time(record, "createdAt", "created_at")
    closed = _time(record, "closedAt", "closed_at")
    state = str(record.get("state")).lower()
    is_merged = bool(merged) or state == "merged" or record.get("merged") is True
    if not (is_merged or state in ("open", "closed") or {"mergedAt", "merged_at"} & set(record)):
        raise KeyError("state")
    commits, reviews = record.get("commits"), record.get("reviews")
    listed = commits if isinstance(commits, list) else []
    authored = [_time(commit, "authoredDate") for commit in listed]
    updated = _time(record, "updatedAt", "updated_at")
    head, base = _at(record, "headRefName", "head.ref"), _at(record, "baseRefName", "base.ref")
    return PullRequest(
        repository=repository,
        number=number,
        state="merged" if is_merged else "closed" if state == "closed" or closed else "open",
        as_of=max(at or 0 for at in (updated, merged, closed, created)),
        created=created,
        closed=merged or closed,
        # Until the merge, the REST API gives the SHA of a trial merge here.
        merge_sha=_sha(record, "mergeCommit.oid", "merge_commit_sha") if is_merged else None,
        head_sha=_sha(record, "headRefOid", "head.sha"),
        branch=fingerprint_branch(key, str(head)) if head else None,
        base_branch=fingerprint_branch(key, str(base)) if base else None,
        authored=tuple(int(at) for at in authored if at) or None,
        commits=_count(commits),
        files=_count(_at(record, "changedFiles", "changed_files", "files")),
        added=_count(record.get("additions")),
        removed=_count(record.get("deletions")),
        author=_author(record, key),
        reviews=_reviews(reviews, key) if isinstance(reviews, list) else None,
    )


def read_pull_requests(file: SourceFile, key: bytes) -> Iterator[PullRequest | LeftOut]:
    """Yield a snapshot for each pull request or review in a file, or raise `InputError`."""
    for place, record in enumerate(_records(file), 1):
        address = _ADDRESS.fullmatch(str(_at(record, "html_url", "url", "pull_request_url")))
        is_review = _at(record, "submitted_at") is not None
        if not address or not (is_review or "number" in record or "#" not in address[0]):
            if _at(record, "headRefName", "mergedAt", "mergeCommit") is not None:
                raise file.error(f"record {place}", "has no `url`", _SAVE_AGAIN)
            yield LeftOut("not a pull request")
            continue
        repository, number = fingerprint_repository(key, address[1]), int(address[2])
        try:
            if is_review:
                reviews = _reviews([record], key)
                yield PullRequest(repository=repository, number=number, reviews=reviews)
            else:
                yield _pull_request(record, repository, number, key)
        except KeyError:
            raise file.error(f"record {place}", "has no `state`", _SAVE_AGAIN) from None
        except (ValueError, OverflowError):
            problem = "has a time that is not like 2026-07-01T12:00:00Z"
            raise file.error(f"record {place}", problem, _SAVE_AGAIN) from None
