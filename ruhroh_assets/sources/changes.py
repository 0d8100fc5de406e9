"""What became of the work in a study's agent logs, by the sources under `changes`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec

from ruhroh_assets.analysis.production.history import History, Period, period_of
from ruhroh_assets.analysis.production.pull_requests import (
    PullRequest,
    latest_snapshots,
    repositories_of,
)
from ruhroh_assets.analysis.production.tracing import trace_work
from ruhroh_assets.analysis.production.work import Work
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.io import bucket
from ruhroh_assets.readers.base import LeftOut
from ruhroh_assets.readers.changes.git import GitSettings, Known, Unusable, read_history
from ruhroh_assets.readers.changes.github import SUFFIXES, read_pull_requests
from ruhroh_assets.sources.agent_logs import all_agent_logs, fingerprint_key
from ruhroh_assets.sources.log_files import load_cache, save_cache
from ruhroh_assets.sources.parsing import without
from ruhroh_assets.sources.study_sources import Source, Sources
from ruhroh_assets.study.disk import CACHE
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.technical.sessions import SOURCE_ID, Fingerprint

OTHER_REPOSITORY = "a pull request of another repository"


@dataclass(frozen=True)
class Kept:
    """What the sources under `changes` hold."""

    histories: Sequence[History]
    pulls: Sequence[PullRequest]  # the project's, each once
    repositories: set[Fingerprint]
    faults: Sequence[Fault]
    left_out: Sequence[tuple[str, datetime | None]]


def _history(sources: Sources, source: Source, pulls: Sequence[PullRequest]) -> History:
    """Return a clone's history. Only the commits that the cache doesn't have are read."""
    assert isinstance(source.settings, GitSettings)
    path, key = sources.study.resolve(source.settings.path), fingerprint_key(sources)
    if bucket.is_remote(path):
        raise Unusable("is not on this machine", "Name a local clone, by its whole path.")
    logs = all_agent_logs(sources)
    forever = float("inf")
    period = period_of(logs) or Period(0 if logs.edits else forever, forever)
    cache = sources.study.folder / CACHE / f"{source.id}.history"
    known = load_cache(cache, key, Known) or Known()
    sources.report("Reading the git history")
    before = known.tip, known.start, len(known.diffs)
    history = read_history(path, source.settings, key, period, pulls, known)
    if before != (known.tip, known.start, len(known.diffs)):
        save_cache(cache, key, known)
    return history


def _snapshots(sources: Sources, source: Source) -> list[PullRequest | LeftOut | Fault]:
    try:
        files = sources.files(source)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise Unusable(f"has a folder that can't be listed ({cause})", "Allow that.") from None
    found: list[PullRequest | LeftOut | Fault] = []
    wanted = without(files, source.settings.skip)
    for file in (file for file in wanted if file.suffix in SUFFIXES or len(files) == 1):
        try:
            found += read_pull_requests(file, fingerprint_key(sources))
        except InputError as error:
            found += error.faults
        file.release()
    # A repository may have no pull request yet, and its list is then empty.
    if not files or (found and all(isinstance(item, LeftOut) for item in found)):
        remedy = "Correct the path, which starts at the study's folder, or the format."
        raise Unusable("holds no GitHub pull requests", remedy)
    return found


def _read(sources: Sources) -> Kept:
    declared = [source for source in sources.declared if source.section == "changes"]
    items: list[PullRequest | LeftOut | Fault] = []
    histories = []

    @contextlib.contextmanager
    def reporting(source: Source) -> Iterator[None]:
        try:
            yield
        except Unusable as error:
            # Without the path, since a clone's folder may be named after a person or a client.
            items.append(Fault(STUDY_FILE, source.place, error.problem, error.remedy))
        except InputError as error:
            items.extend(error.faults)

    for source in (source for source in declared if source.settings.format == "github"):
        with reporting(source):
            items += _snapshots(sources, source)
    pulls = latest_snapshots(item for item in items if isinstance(item, PullRequest))
    for source in (source for source in declared if source.settings.format == "git"):
        with reporting(source):
            histories.append(_history(sources, source, pulls))
    repositories = repositories_of(histories, pulls)
    ours = [pull for pull in pulls if pull.repository in repositories]
    left_out = [(item.reason, item.at) for item in items if isinstance(item, LeftOut)]
    # Each is in the window where it was opened, so that a new one leaves the others as they are.
    others = (pull.created or pull.as_of for pull in pulls if pull.repository not in repositories)
    left_out += (
        (OTHER_REPOSITORY, datetime.fromtimestamp(at, UTC) if at else None) for at in others
    )
    faults = list(dict.fromkeys(item for item in items if isinstance(item, Fault)))
    return Kept(histories, ours, repositories, faults, left_out)


def _traced(sources: Sources, kept: Kept) -> Work:
    """Return what became of the work, from the cache if no log, commit or pull request is new."""
    logs, key = all_agent_logs(sources), fingerprint_key(sources)
    # The commits' ids stand for their diffs.
    histories = [replace(history, diffs={}) for history in kept.histories]
    pulls = [(replace(pull, reviews=None), pull.review_rounds) for pull in kept.pulls]
    given = sources.agent_logs.digests, histories, pulls, kept.repositories
    digest = sha256(msgspec.msgpack.encode(given, order="deterministic"))
    cache = sources.study.folder / CACHE / f"{SOURCE_ID}.work"
    if work := load_cache(cache, key, Work, digest):
        return work
    sources.report("Linking sessions to changes")
    work = trace_work(logs, kept.histories, kept.pulls, kept.repositories)
    save_cache(cache, key, work, digest)
    return work


def _work(sources: Sources) -> Work:
    kept = _read(sources)
    return replace(_traced(sources, kept), faults=kept.faults, left_out=kept.left_out)


def all_work(sources: Sources) -> Work:
    """Return the whole study's work, computed once."""
    return sources.once(_work, lambda: _work(sources))
