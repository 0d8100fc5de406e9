"""What reviewers have ruled, whether it still applies, and whose failure an error was."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal, NotRequired, Self, TypedDict, cast

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, model_validator

from ruhroh_assets.core.canonical import json_sha256
from ruhroh_assets.core.contract import Ordinal, Settings, Sha256, Text, Timestamp, require
from ruhroh_assets.core.faults import ERRORS, Fault, Verdict
from ruhroh_assets.core.tables import is_among, rows_sha256
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.technical.identity import Parts, conflicting_targets, parts_of, with_parts_named
from ruhroh_assets.technical.runs import accepted, accepted_count, rows_of_source

Action = Literal["exclude-error", "exclude-run", "withdraw", "split", "accept", "revoke"]
Status = Literal["in_force", "lapsed", "revoked"]
DEFAULT_ROLE = "reviewer"
EXCLUSIONS = ("exclude-error", "exclude-run")

# Stored hashes depend on this list. A file's name isn't in it, so results may be moved.
_FACTS = [
    *("run_id", "target", "identity", "connector", "scenario", "task", "started_at"),
    *("status", "score", "error_type", "total_tokens", "cost", "currency", "wall_time_ms"),
]
_DEEDS = {
    "exclude-error": "excludes {runs} with {subject}",
    "exclude-run": "excludes the run {subject}",
    "withdraw": "withdraws {subject}",
    "split": "splits {subject} by identity",
    "accept": "accepts the warning {subject}",
}
_INFRA_FAILED = "infra_failed"
_RAN_OUT = re.compile(
    r"time.?out|timed.?out|limit|exceeded|context|budget|memory|refusal|content.?policy", re.I
)
_NOT_THE_AGENT = re.compile(r"sandbox|environment|rate.?limit|quota|connect|network", re.I)


def one_line(text: str) -> str:
    return " ".join(text.split())


_Line = Annotated[Text, AfterValidator(one_line)]


class Review(Settings):
    """One entry of reviews.yaml."""

    id: Ordinal
    at: Timestamp
    window: Text
    action: Action
    subject: Text  # an error type, a run, a target, a check, or the id of another review
    role: _Line
    reason: _Line
    sha256: Sha256  # of what was reviewed
    runs: tuple[Text, ...] = ()  # all that an exclusion will ever cover

    @model_validator(mode="after")
    def _names_its_runs(self) -> Self:
        require(bool(self.runs) == (self.action in EXCLUSIONS), "only an exclusion lists runs")
        return self


def revoked_ids(reviews: Iterable[Review]) -> set[str]:
    return {review.subject for review in reviews if review.action == "revoke"}


def runs_sha256(runs: pa.Table) -> str:
    """Return the hash by which a review knows its runs."""
    facts = runs.select(_FACTS)
    return rows_sha256(facts.sort_by([(name, "ascending") for name in _FACTS]))


def runs_named(runs: pa.Table, run_ids: Iterable[str]) -> pa.Table:
    return runs.filter(is_among(runs["run_id"], run_ids))


@dataclass(frozen=True)
class Rulings:
    """The reviews of runs that are in force, as the cohort needs them."""

    covered: dict[int, pa.Table] = field(default_factory=dict)  # each one's runs, by its id
    excluded: dict[str, Review] = field(default_factory=dict)  # by run
    withdrawn: set[str] = field(default_factory=set)  # targets
    splits: dict[str, Parts] = field(default_factory=dict)  # by target
    withdrawn_runs: dict[str, Review] = field(default_factory=dict)  # by run

    def renamed(self, runs: pa.Table) -> pa.Table:
        """Return the runs, with each split target's parts under their own names."""
        for target, parts in self.splits.items():
            runs = with_parts_named(runs, target, parts)
        return runs

    def runs_of(self, target: str, runs: pa.Table) -> pa.Table:
        """Return the runs of a target, or of a part of one that was split."""
        named = pc.equal(self.renamed(runs)["target"], target)
        return runs.filter(pc.or_(pc.equal(runs["target"], target), named))


def _applies(review: Review, reviewed: pa.Table) -> bool:
    """Return whether the runs are those that were reviewed."""
    # The hash is of the runs alone, so what an edited entry says of them is tested too.
    if not len(reviewed) or runs_sha256(reviewed) != review.sha256:
        return False
    if review.action == "split":
        return review.subject in conflicting_targets(reviewed)
    return not review.runs or pc.count_distinct(reviewed["run_id"]).as_py() == len(review.runs)


def _rulings_of(reviews: Sequence[Review], runs: pa.Table) -> Rulings:
    """Return the reviews whose runs, among all of the window's, are unchanged."""
    rulings, revoked = Rulings(), revoked_ids(reviews)
    # Splits come first, because a withdrawal may name one of their parts.
    for review in sorted(reviews, key=lambda review: review.action != "split"):
        if review.action in ("accept", "revoke") or str(review.id) in revoked:
            continue
        reviewed = (
            runs_named(runs, review.runs) if review.runs else rulings.runs_of(review.subject, runs)
        )
        if not _applies(review, reviewed):
            continue
        rulings.covered[review.id] = reviewed
        if review.action == "split":
            rulings.splits[review.subject] = parts_of(review.subject, runs)
        elif review.action == "withdraw":
            rulings.withdrawn.add(review.subject)
            rulings.withdrawn_runs.update(dict.fromkeys(reviewed["run_id"].to_pylist(), review))
        else:
            for run_id in review.runs:
                rulings.excluded.setdefault(run_id, review)
    return rulings


class Attribution(TypedDict):
    """Who made an entry, when and why."""

    id: int
    at: str
    role: str
    reason: str


class StandingEntry(Attribution):
    """A review with its status, as `reviews.json` and `--json` have it."""

    window: str
    action: Action
    subject: str
    sha256: str
    runs: NotRequired[list[str]]
    status: Status
    warning: NotRequired[str]
    revocation: NotRequired[Attribution]


@dataclass(frozen=True)
class Standing:
    """A review, and whether it is in force."""

    review: Review
    status: Status
    warning: str | None = None
    revoked_by: Review | None = None

    @property
    def deed(self) -> str:
        runs = counted(len(self.review.runs), "run")
        return _DEEDS[self.review.action].format(runs=runs, subject=self.review.subject)

    @property
    def sentence(self) -> str:
        review = self.review
        if self.status == "lapsed":
            return f"Review {review.id}, which {self.deed}, has lapsed: that evidence has changed."
        if by := self.revoked_by:
            return f"Review {review.id}, which {self.deed}, was revoked ({signed(by)})."
        said = f"Review {review.id} {self.deed} ({signed(review)})."
        return f"{said} {self.warning}" if self.warning else said

    @property
    def public_sentence(self) -> str:
        """What a review in force did, without the name of any run or error."""
        review = self.review
        deed = f"excludes {counted(len(review.runs), 'run')}" if review.runs else self.deed
        return f"Review {review.id} {deed} ({signed(review)})."

    def wire(self) -> StandingEntry:
        entry = cast(StandingEntry, self.review.model_dump(mode="json", exclude_defaults=True))
        entry["status"] = self.status
        if self.warning:
            entry["warning"] = self.warning
        if by := self.revoked_by:
            entry["revocation"] = {"id": by.id, "at": by.at, "role": by.role, "reason": by.reason}
        return entry


def signed(review: Review) -> str:
    """Return who made a review and why: its role and reason."""
    return f"{review.role}: {review.reason.rstrip('.')}"


def standings_of(reviews: Sequence[Review], in_force: Mapping[int, str | None]) -> list[Standing]:
    """Return where each review stands. `in_force` has each unchanged one's warning, or None."""
    revocations = {review.subject: review for review in reviews if review.action == "revoke"}
    standings = []
    for review in (review for review in reviews if review.action != "revoke"):
        by = revocations.get(str(review.id))
        status: Status = "revoked" if by else "in_force" if review.id in in_force else "lapsed"
        standings.append(Standing(review, status, in_force.get(review.id), by))
    return standings


@dataclass(frozen=True)
class WindowReviews:
    """The value of the source asset `reviews`: a window's entries, and the runs under review."""

    entries: Sequence[Review]
    faults: Sequence[Fault]
    runs: pa.Table  # all of the window's, before any review
    # By source of runs, the error types that its format lays on the infrastructure.
    infrastructure_errors: Mapping[str, Collection[str]]
    digest: str

    @cached_property
    def marked(self) -> frozenset[str]:
        """The error types that any of the study's formats lays on the infrastructure."""
        return frozenset(name for names in self.infrastructure_errors.values() for name in names)

    @cached_property
    def lost(self) -> frozenset[str]:
        """The ids of the runs that their own format knows as lost to the infrastructure."""
        outcomes = self.runs.select(["run_id", "file", "status", "score", "error_type"])
        return frozenset(
            run_id
            for source_id, marked in self.infrastructure_errors.items()
            for run_id in lost_run_ids(rows_of_source(outcomes, source_id), marked)
        )

    @cached_property
    def rulings(self) -> Rulings:
        return _rulings_of(self.entries, self.runs)

    @cached_property
    def _runs_sha256(self) -> str:
        return runs_sha256(self.runs)

    def sha256_of(self, verdict: Verdict) -> str:
        """Return the hash that accepts a verdict: of its findings and of the window's runs."""
        return json_sha256([verdict.name, list(verdict.findings), self._runs_sha256])

    def acceptances(self, check: str) -> list[Review]:
        """Return the unrevoked reviews that accept a check, lapsed ones too."""
        revoked = revoked_ids(self.entries)
        return [
            review
            for review in self.entries
            if (review.action, review.subject) == ("accept", check)
            and str(review.id) not in revoked
        ]

    def acceptance(self, verdict: Verdict) -> Review | None:
        """Return the review that accepts this very warning. No entry can accept an error."""
        if verdict.passed or verdict.name in ERRORS:
            return None
        accepting = self.acceptances(verdict.name)
        return next((r for r in accepting if r.sha256 == self.sha256_of(verdict)), None)

    def standings(self, verdicts: Iterable[Verdict]) -> list[Standing]:
        """Return where each review stands, given the window's current verdicts."""
        accepting = {review.id for review in map(self.acceptance, verdicts) if review}
        in_force = accepting | self.rulings.covered.keys()
        return standings_of(
            self.entries, {r.id: self._warning(r) for r in self.entries if r.id in in_force}
        )

    @property
    def of_runs(self) -> list[Standing]:
        """The reviews that decide which runs count, and so need no verdicts."""
        return [item for item in self.standings([]) if item.review.action != "accept"]

    def _warning(self, review: Review) -> str | None:
        """Return a warning if the review may flatter a target."""
        if review.action == "split":
            return _split_warning(self.rulings.covered[review.id])
        if not review.runs:
            return None
        runs, warnings = self.rulings.covered[review.id], []
        if failures := _agent_failures(runs, self.marked):
            kinds = listed((f"{count:,} {name}" for name, count in failures.items()), 3)
            warnings.append(
                f"it covers what look like the agent's own failures ({kinds}), "
                "and leaving those out flatters the agent"
            )
        elif unexcused := len(set(review.runs) - self.lost) - accepted_count(runs):
            warnings.append(
                f"it covers {counted(unexcused, 'run')} not known as lost to the infrastructure"
            )
        if passed := accepted_count(runs):
            warnings.append(f"it covers {counted(passed, 'accepted run')}")
        return f"Warning: {'; '.join(warnings)}. That blocks the claim." if warnings else None


def _split_warning(runs: pa.Table) -> str | None:
    """Return a warning if some runs have no identity, since no known part is charged with them."""
    if unknown := runs["identity"].null_count:
        return f"Warning: {counted(unknown, 'run')} of unknown identity can't be given to a system."
    return None


def error_names(runs: pa.Table) -> pa.ChunkedArray:
    """Return each run's error type. The status `infra_failed` stands in where there is none."""
    lost = pc.if_else(pc.equal(runs["status"], _INFRA_FAILED), _INFRA_FAILED, None)
    return pc.coalesce(runs["error_type"], lost)


def _commonest_first(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])))


def error_counts(runs: pa.Table) -> dict[str, int]:
    return _commonest_first(error_names(runs).drop_null().to_pylist())


def _is_agents(name: str, marked: Collection[str]) -> bool:
    return name not in marked and bool(_RAN_OUT.search(name)) and not _NOT_THE_AGENT.search(name)


def likely_infrastructure(runs: pa.Table, marked: Collection[str]) -> dict[str, int]:
    """Count the errors that look like the infrastructure's, by type.

    `marked` are the types that the runs' formats lay on the infrastructure.
    """
    lost = error_counts(
        runs.select(["status", "error_type"]).filter(pc.field("status") == _INFRA_FAILED)
    )
    return {
        name: count
        for name, count in error_counts(runs).items()
        if name in marked or (lost.get(name) == count and not _is_agents(name, marked))
    }


def lost_run_ids(runs: pa.Table, marked: Collection[str]) -> list[str]:
    """Return the runs of one format that it knows as lost to the infrastructure.

    That takes an error type among its `marked` ones, or the status `infra_failed` without an error
    that names something the agent ran out of. An accepted run was not lost.
    """
    names = error_names(runs)
    agents = [name for name in error_counts(runs) if _is_agents(name, marked)]
    by_status = pc.and_not(pc.equal(runs["status"], _INFRA_FAILED), is_among(names, agents))
    lost = pc.or_(by_status, is_among(names, marked))
    return list(runs["run_id"].filter(pc.and_not(lost, accepted(runs))).to_pylist())


def targets_with(runs: pa.Table, error: str) -> list[str]:
    """Return the targets that have an error, the one with the most such runs first."""
    return list(
        _commonest_first(runs["target"].filter(pc.equal(error_names(runs), error)).to_pylist())
    )


def _agent_failures(runs: pa.Table, marked: Collection[str]) -> dict[str, int]:
    """Count the failures that look like the agent's: it ran out of something, or was judged."""
    names = zip(error_names(runs).to_pylist(), runs["status"].to_pylist(), strict=True)
    return _commonest_first(
        name or "failed with no error"
        for name, status in names
        if (_is_agents(name, marked) if name else status == "failed")
    )
