"""Making a review: from what a person asks for to entries in reviews.yaml."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import ERRORS, InputError, Refused, RunFailed
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.sources.reviews import (
    append_reviews,
    read_reviews,
    reviews_lock,
    unfit_to_publish,
)
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import LATEST
from ruhroh_assets.technical.identity import conflicting_targets
from ruhroh_assets.technical.outcomes import TechnicalOutcomes
from ruhroh_assets.technical.reviews import (
    Action,
    Review,
    Standing,
    error_counts,
    error_names,
    revoked_ids,
    runs_named,
    runs_sha256,
)

_LISTED = 20


@dataclass(frozen=True)
class Request:
    """A review as a person asks for it."""

    window: str | None  # may be left out to revoke, or where the study has only one
    action: Action
    subjects: tuple[str, ...]  # each gets an entry of its own
    reason: str
    role: str

    def __post_init__(self) -> None:
        """Refuse words that can't be published, since the file keeps its entries for good."""
        if why := unfit_to_publish("reason", self.reason) or unfit_to_publish("role", self.role):
            raise Refused(why)
        if not self.subjects:
            raise Refused(f"Say what to {self.action.partition('-')[0]}.")


@dataclass(frozen=True)
class _Match:
    subject: str
    sha256: str
    runs: tuple[str, ...] = ()


def _nothing(problem: str, kind: str, there: Iterable[str]) -> Refused:
    return Refused(f"{problem} {kind}: {listed(there, _LISTED) or 'none'}.")


def _spelled(typed: str, names: Iterable[str]) -> str | None:
    """Return the name that was typed, in any letter case that leaves no doubt."""
    alike = [name for name in names if name.strip().casefold() == typed.strip().casefold()]
    return typed if typed in alike else alike[0] if len(alike) == 1 else None


def _cohort(state: WindowState) -> pa.Table:
    """Return the runs that can be reviewed: those that count, while they can be trusted."""
    if obstacle := state.obstacle("technical_outcomes"):
        raise RunFailed(f"The runs of window {state.window.id} can't be reviewed. {obstacle}")
    outcomes = state.get(TechnicalOutcomes)
    if not (outcomes and outcomes.has_runs):
        raise Refused(f"No run counts in window {state.window.id}.")
    return outcomes.runs


def _exclusion(state: WindowState, subject: str, runs: pa.Table) -> _Match:
    ids = tuple(sorted(runs["run_id"].unique().to_pylist()))
    return _Match(subject, runs_sha256(runs_named(state.reviews.runs, ids)), ids)


def _by_error(state: WindowState, cohort: pa.Table, typed: str) -> _Match:
    counts = error_counts(cohort)
    if not (name := _spelled(typed, counts)):
        there = (f"{name} ({count:,})" for name, count in counts.items())
        raise _nothing(f"No run that counts has the error {typed[:80]!r}.", "Error types", there)
    return _exclusion(state, name, cohort.filter(pc.equal(error_names(cohort), name)))


def _by_run(state: WindowState, cohort: pa.Table, typed: str) -> _Match:
    """Find a run by its id, or else by its other name, such as a Harbor trial's folder."""
    runs = runs_named(cohort, [typed, typed.strip()])
    runs = runs if len(runs) else cohort.filter(pc.field("alias_hash") == sha256(typed.strip()))
    if len(ids := runs["run_id"].unique().to_pylist()) > 1:
        raise _nothing(f"{counted(len(ids), 'run')} are named {typed[:80]!r}.", "Their ids", ids)
    if not ids:
        there = cohort["run_id"].take(pc.sort_indices(error_names(cohort).is_null())).to_pylist()
        raise _nothing(f"No run that counts is named {typed[:80]!r}.", "Runs, errors first", there)
    return _exclusion(state, ids[0], runs)


def _target(state: WindowState, cohort: pa.Table, typed: str, action: Action) -> _Match:
    is_split = action == "split"
    names = conflicting_targets(cohort) if is_split else cohort["target"].unique().to_pylist()
    if not (name := _spelled(typed, names)):
        mixes = " that mixes systems" if is_split else ""
        problem = f"There is no target {typed[:80]!r}{mixes}."
        raise _nothing(problem, "Mixed targets" if is_split else "Targets", sorted(names))
    return _Match(name, runs_sha256(state.reviews.rulings.runs_of(name, state.reviews.runs)))


def _warnings(state: WindowState, typed: str) -> Iterator[_Match]:
    name, reviews = typed.strip().lower(), state.reviews
    failed = [v for _, v in state.verdicts if not (v.passed or v.is_error or reviews.acceptance(v))]
    there = dict.fromkeys(verdict.name for verdict in failed)
    if name not in there:
        problem = f"No warning {name[:80]!r} is open in window {state.window.id}."
        if name in ERRORS:
            problem = f"{name} is an error, which can't be accepted. Do what the check says."
        raise _nothing(problem, "Open warnings", there)
    return (_Match(name, reviews.sha256_of(verdict)) for verdict in failed if verdict.name == name)


def _to_revoke(reviews: list[Review], typed: str) -> Review:
    revoked = revoked_ids(reviews)
    known = {str(r.id): r for r in reviews if r.action != "revoke" and str(r.id) not in revoked}
    if review := known.get(typed.strip()):
        return review
    there = (f"{key} ({Standing(entry, 'in_force').deed})" for key, entry in known.items())
    raise _nothing(f"There is no review {typed[:80]!r} to revoke.", "Reviews", there)


def _revocation(state: WindowState, earlier: list[Review], typed: str) -> _Match:
    review = _to_revoke(earlier, typed)
    if review.window != state.window.id:
        raise Refused(
            f"Review {review.id} is of window {review.window}, not {state.window.id}. "
            "Revoke it by itself, without a window."
        )
    return _Match(str(review.id), review.sha256)


def _matches(state: WindowState, request: Request, earlier: list[Review]) -> Iterator[_Match]:
    action = request.action
    cohort = None if action in ("accept", "revoke") else _cohort(state)
    for typed in request.subjects:
        try:
            if action == "revoke":
                yield _revocation(state, earlier, typed)
            elif action == "accept":  # with commas too, as `--fail-on` takes them
                yield from (match for name in typed.split(",") for match in _warnings(state, name))
            elif action == "exclude-error":
                yield _by_error(state, cohort, typed)
            elif action == "exclude-run":
                yield _by_run(state, cohort, typed)
            else:
                yield _target(state, cohort, typed, action)
        except Refused as refusal:
            raise _done_before(state, action, typed) or refusal from None


def _done_before(state: WindowState, action: Action, typed: str) -> Refused | None:
    """Return a refusal if a review has done this. Several checks suggest the same command."""
    for standing in state.standings:
        review = standing.review
        is_alike = review.action == action and _spelled(typed, [review.subject])
        if is_alike and standing.status == "in_force":
            return Refused(f"Review {review.id} already {standing.deed}.")
    return None


def window_of(sources: Sources, request: Request) -> str:
    """Return the id of the window that a request is about."""
    earlier = read_reviews(sources.study.folder)  # a damaged file is refused before any work
    if request.window:
        sources.select()  # a study with no window at all is no fault of the request
        try:
            return sources.window(request.window).id
        except InputError as error:
            if request.window.lower() == LATEST:
                raise
            raise Refused(str(error)) from None
    if request.action == "revoke":
        return _to_revoke(earlier, request.subjects[0]).window
    if len(windows := sources.select()) > 1:
        raise _nothing("Name the window.", "Windows", (w.id for w in reversed(windows)))
    return windows[0].id


def record(sources: Sources, state: WindowState, request: Request) -> list[Review]:
    """Add all of a request to reviews.yaml, or none. `state` is what the person reviewed."""
    folder = sources.study.folder
    with reviews_lock(folder):
        earlier = read_reviews(folder)
        matches = dict.fromkeys(_matches(state, request, earlier))
        last = max((review.id for review in earlier), default=0)
        reviews = [
            Review(
                id=number,
                at=format_instant(sources.now),
                window=state.window.id,
                action=request.action,
                role=request.role,
                reason=request.reason,
                **vars(match),
            )
            for number, match in enumerate(matches, last + 1)
        ]
        append_reviews(folder, reviews)
    return reviews
