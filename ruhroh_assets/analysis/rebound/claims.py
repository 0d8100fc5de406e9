"""What a document asserts, tested against what follows from its figures."""

from collections.abc import Iterator

from ruhroh_assets.analysis.rebound.contract import Accounting, Claim
from ruhroh_assets.analysis.rebound.fields import RESOURCES
from ruhroh_assets.analysis.rebound.invariants import Problem
from ruhroh_assets.analysis.rebound.result import Assessment
from ruhroh_assets.analysis.rebound.slips import OF_ONE_RESOURCE

_WITHHOLDING = ("hold", "reject", "needs_evidence")
_REMEDY = "Correct the claim, or leave it out."


def unfounded(accounting: Accounting, assessment: Assessment) -> Iterator[Problem]:
    for name in RESOURCES:
        claimed = getattr(accounting.disposition_by_resource, name, None)
        found = assessment.resources[name]
        if claimed and claimed != found.disposition:
            message = f"claims {claimed}, but {found.disposition} follows. {found.reason} {_REMEDY}"
            yield Problem(("disposition_by_resource", name), message)
    for index, claim in enumerate(accounting.claims):
        if objection := _objection(claim, accounting, assessment):
            yield Problem(("claims", index), objection)
    claimed, overall = accounting.overall_disposition, assessment.overall_disposition
    # While evidence is missing, the figures can't refute a different way of saying "not now".
    is_open = assessment.missing_evidence and claimed in _WITHHOLDING and overall in _WITHHOLDING
    if claimed and claimed != overall and not is_open:
        why = " ".join(assessment.reasons[:3])
        message = f"claims {claimed}, but {overall} follows. {_REMEDY} The grounds: {why}"
        yield Problem(("overall_disposition",), message)


def _objection(claim: Claim, accounting: Accounting, assessment: Assessment) -> str | None:
    if claim.kind == "wider_authority":
        widened = [change for change in accounting.control_changes or () if change.widens_authority]
        if widened and all(change.decision_ref for change in widened):
            return None
        return (
            "a safety control can't justify wider authority. "
            "Decide that separately, and cite it as the control change's decision_ref."
        )
    if claim.resource is None:
        return f"{OF_ONE_RESOURCE} Name the resource."
    if (found := assessment.disposition_by_resource[claim.resource]) != "strict_rebound":
        return f"needs a strict rebound, but {claim.resource} is {found}. Withdraw the claim."
    if claim.kind == "jevons" and assessment.causality != "evidence_cited":
        return (
            "arithmetic can't show that the gain caused the demand. Cite a study of real use, "
            "with its confounders, under demand.induced_demand_evidence."
        )
    return None
