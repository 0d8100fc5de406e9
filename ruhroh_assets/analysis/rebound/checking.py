"""Check a parsed document, and write the receipt of that check."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from ruhroh_assets.analysis.rebound.assessing import Contradiction, assess
from ruhroh_assets.analysis.rebound.contract import KEY, Accounting
from ruhroh_assets.analysis.rebound.fields import PERIODS, RESOURCES
from ruhroh_assets.analysis.rebound.figures import Pair, show
from ruhroh_assets.analysis.rebound.invariants import Problem
from ruhroh_assets.analysis.rebound.result import Assessment
from ruhroh_assets.analysis.rebound.slips import misplaced, outside, problem_of
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json

MAX_PROBLEMS = 50


@dataclass(frozen=True)
class Checked:
    assessment: Assessment | None = None
    problems: tuple[Problem, ...] = ()
    warnings: tuple[str, ...] = ()


def check(document: object) -> Checked:
    """The block may stand alone, or under its key beside the other fields of a receipt."""
    if not isinstance(document, dict) or not document:
        return Checked(problems=(Problem((), f"must be an object with the key {KEY}."),))
    if strays := tuple(misplaced(document)):
        return Checked(problems=strays)
    try:
        accounting = Accounting.model_validate(document.get(KEY, document))
        assessment = assess(accounting)
    except ValidationError as error:
        return Checked(problems=tuple(map(problem_of, error.errors()[:MAX_PROBLEMS])))
    except Contradiction as error:
        return Checked(problems=tuple(error.problems[:MAX_PROBLEMS]))
    unread = (f"{key}: is outside {KEY}, so it isn't read." for key in outside(document))
    return Checked(assessment, warnings=(*unread, *_warnings(accounting, assessment)))


def _warnings(accounting: Accounting, assessment: Assessment) -> Iterator[str]:
    claimed, overall = accounting.overall_disposition, assessment.overall_disposition
    if claimed and claimed != overall:
        yield f"overall_disposition: says {claimed}, but the evidence so far gives {overall}."
    if accounting.demand.induced_volume_estimate and not accounting.demand.induced_demand_evidence:
        yield "demand.induced_volume_estimate: has no induced_demand_evidence, so it isn't used."
    for name, period in itertools.product(RESOURCES, PERIODS):
        stated = getattr(accounting.resources.get(name), f"{period}_per_unit", None)
        used = getattr(assessment.resources[name].per_unit, period)
        both, margin = Pair.of(stated, used), accounting.margins.cost
        if both.rose(margin) or both.fell(margin):
            yield (
                f"resources.{name}.{period}_per_unit: is {stated:f}, but the total makes it "
                f"{show(used)}, which is used. Give more digits, or correct the total."
            )


def receipt(content: bytes, output: Json | None) -> Json:
    """It has no time or path, so a reviewer who repeats the check gets the same bytes."""
    return {
        "version": "ruhroh_assets_rebound_receipt_v1",
        "contract": f"{KEY}.v0.1",
        "input_sha256": sha256(content),
        "ok": output is not None,
        "output_sha256": output and json_sha256(output),
        "overall_disposition": output and output["overall_disposition"],
        "independent_review": {"status": "not reviewed"},
    }
