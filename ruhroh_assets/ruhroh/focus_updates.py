"""`focus-check-update` and `focus-propose-update`: what differs between two FOCUS releases."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import model_validator

from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.contract import (
    Contract,
    Json,
    OpenContract,
    Opt,
    Ref,
    Text,
    Timestamp,
    build,
    require,
)
from ruhroh_assets.core.time import format_instant
from ruhroh_assets.core.words import listed
from ruhroh_assets.ruhroh.focus_contracts import (
    Catalog,
    CatalogColumn,
    CatalogDataset,
    MappingPack,
    ReleaseStatus,
)

_SHAPE = "type_scale_unit_currency_nullability_applicability"
_PREVIEW = "The candidate is a preview: it can be compared, but not used for imports"


class Change(Contract):
    id: Text
    classification: Literal[
        "editorial",
        "additive_optional",
        "additive_conditional",
        "additive_mandatory",
        "type_scale_unit_currency_nullability_applicability",
        "rename_deprecation_removal",
        "normative",
        "dataset",
        "validator",
    ]
    source_path: Text
    summary: Text
    impacted_mappings: list[str]
    requires_human_review: bool

    @model_validator(mode="after")
    def _meaning_needs_review(self) -> Self:
        require(
            self.requires_human_review or self.classification == "editorial",
            "requiresHumanReview must be true unless the change is editorial",
        )
        return self


class Verification(Contract):
    name: Text
    status: Literal["passed", "failed", "not_run"]
    evidence: Opt[Ref] = None


def _nothing_to_review(
    candidate: ReleaseStatus, changes: Sequence[Change], verification: Sequence[Verification]
) -> bool:
    failed = any(check.status == "failed" for check in verification)
    return candidate == "ratified" and not changes and not failed


class UpdateReview(Contract):
    """The packet from which a person decides whether to adopt another FOCUS release."""

    version: Literal["ruhroh_focus_update_review_v1"]
    review_id: Text
    created_at: Timestamp
    from_spec_lock_ref: Ref
    to_spec_lock_ref: Ref
    candidate_release_status: ReleaseStatus
    changes: list[Change]
    generated_refs: list[Ref]
    unresolved_decisions: list[str]
    verification: list[Verification]
    recommendation: Literal["no_change", "review_required", "reject"]

    @model_validator(mode="after")
    def _no_change_is_earned(self) -> Self:
        require(
            self.recommendation != "no_change"
            or _nothing_to_review(self.candidate_release_status, self.changes, self.verification),
            "recommendation no_change needs a ratified candidateReleaseStatus, no changes and "
            "no failed verification",
        )
        return self


class _Catalogs(OpenContract):
    from_catalog: Catalog
    to_catalog: Catalog


class _EditorialChange(OpenContract):
    id: Text
    source_path: Text
    summary: Text


class _Proposal(_Catalogs):
    review_id: Text
    created_at: Opt[Timestamp] = None
    from_spec_lock_ref: Ref
    to_spec_lock_ref: Ref
    candidate_release_status: ReleaseStatus
    mapping_pack: Opt[MappingPack] = None
    validator_changed: bool = False
    editorial_changes: list[_EditorialChange] = []
    generated_refs: list[Ref] = []
    verification: list[Verification] = []


def check_update(request: Json, now: datetime) -> Json:
    """Return the changes from one catalog to another."""
    changes = _catalog_changes(_Catalogs.model_validate(request), {})
    return {"changes": [change.wire() for change in changes]}


def propose_update(request: Json, now: datetime) -> Json:
    """Return an `UpdateReview`. `now` stands in for a missing `createdAt`."""
    proposal = _Proposal.model_validate(request)
    candidate = proposal.candidate_release_status
    changes = _catalog_changes(proposal, _mapping_ids(proposal.mapping_pack))
    if proposal.validator_changed:
        summary = "The validator has another version or commit"
        changes.append(_change("validator:identity", "validator", "validator", summary))
    changes += [
        _change(edit.id, "editorial", edit.source_path, edit.summary)
        for edit in proposal.editorial_changes
    ]
    decisions = [_PREVIEW] if candidate == "preview" else []
    decisions += [change.summary for change in changes if change.requires_human_review]
    settled = _nothing_to_review(candidate, changes, proposal.verification)
    return build(
        UpdateReview,
        version="ruhroh_focus_update_review_v1",
        review_id=proposal.review_id,
        created_at=proposal.created_at or format_instant(now),
        from_spec_lock_ref=proposal.from_spec_lock_ref,
        to_spec_lock_ref=proposal.to_spec_lock_ref,
        candidate_release_status=candidate,
        changes=changes,
        generated_refs=proposal.generated_refs,
        unresolved_decisions=decisions,
        verification=proposal.verification,
        recommendation="no_change" if settled else "review_required",
    ).wire()


def _mapping_ids(pack: MappingPack | None) -> dict[str, list[str]]:
    """Return the mappings that rest on each column name, in whichever dataset it changes."""
    if pack is None:
        return {}
    columns = (mapping.source_column for mapping in pack.mappings)
    return {column: [f"{pack.mapping_pack_id}:{column}"] for column in columns}


def _change(key: str, kind: str, path: str, summary: str, impacted: Sequence[str] = ()) -> Change:
    return Change.model_validate(
        {
            "id": key,
            "classification": kind,
            "sourcePath": path,
            "summary": summary,
            "impactedMappings": list(impacted),
            "requiresHumanReview": kind != "editorial",
        }
    )


def _catalog_changes(catalogs: _Catalogs, mappings: dict[str, list[str]]) -> list[Change]:
    old = {entry.dataset: entry for entry in catalogs.from_catalog.datasets}
    new = {entry.dataset: entry for entry in catalogs.to_catalog.datasets}
    changes: list[Change] = []
    for name in old | new:
        if name in old and name in new:
            changes += _dataset_changes(old[name], new[name], mappings)
        else:
            summary = f"The dataset {name} is {'new' if name in new else 'gone'}"
            changes.append(_change(f"dataset:{name}", "dataset", f"datasets/{name}", summary))
    return sorted(changes, key=lambda change: collated(change.id))


def _dataset_changes(
    before: CatalogDataset, after: CatalogDataset, mappings: dict[str, list[str]]
) -> Iterator[Change]:
    dataset = before.dataset
    old = {column.column_id: column for column in before.columns}
    new = {column.column_id: column for column in after.columns}
    reported_rules: set[str] = set()
    for name in old | new:
        was, now = old.get(name), new.get(name)
        for suffix, kind, predicate in _column_changes(was, now):
            yield _change(
                f"{dataset}:{name}:{suffix}",
                kind,
                f"datasets/{dataset}/columns/{name}",
                f"{dataset}.{name} {predicate}",
                mappings.get(name, ()),
            )
            if suffix != "shape":
                reported_rules.update(*(column.rule_ids for column in (was, now) if column))

    # A dataset repeats its columns' rules, and a change to those is reported once, by column.
    old_rules, new_rules = (
        [rule for rule in side.rule_ids if rule not in reported_rules] for side in (before, after)
    )
    if old_rules != new_rules:
        summary = f"The dataset {dataset} has other rules"
        yield _change(f"dataset:{dataset}:rules", "normative", f"datasets/{dataset}", summary)


def _column_changes(
    old: CatalogColumn | None, new: CatalogColumn | None
) -> Iterator[tuple[str, str, str]]:
    """Yield the end of each change's id, its class, and what to say of the column."""
    if new is None:
        yield "removed", "rename_deprecation_removal", "is gone"
    elif old is None:
        yield "added", f"additive_{new.requirement}", f"is new and {new.requirement}"
    else:
        differs = {
            "type": old.data_type != new.data_type,
            "requirement": old.requirement != new.requirement,
            "applicability": old.applicability_criteria != new.applicability_criteria,
        }
        if aspects := [aspect for aspect, changed in differs.items() if changed]:
            yield "shape", _SHAPE, f"has another {listed(aspects)}"
        if old.rule_ids != new.rule_ids:
            yield "rules", "normative", "has other rules"
