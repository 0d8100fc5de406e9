"""Check a typed document, say how to mend its slips, and write the receipt of that check."""

import difflib
import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NotRequired, TypedDict, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ruhroh_assets.analysis.rebound.accounting import (
    KEY,
    PERIODS,
    RESOURCES,
    Accounting,
    Assessment,
    Block,
    Disposition,
    as_word,
)
from ruhroh_assets.analysis.rebound.figures import Pair, show
from ruhroh_assets.analysis.rebound.invariants import OF_ONE_RESOURCE, Problem
from ruhroh_assets.analysis.rebound.overall import Contradiction, assess
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.core.contract import Json, describe

# No other receipt has these.
_ONLY_OF_THE_BLOCK = ("demand", "resources", "downstream", "quality_and_value", "stratification")
_EXAMPLES = {
    "hard_gates": "[{name: privacy review, passed: true}]",
    "service_levels": "[{name: hours waiting, limit: 24, observed: 9}]",
    "control_changes": "[{description: a sandbox, widens_authority: false}]",
    "claims": "[{kind: strict_rebound, resource: tokens}]",
    "pricing": "{kind: free_tier, expires: 2026-12-31}",
    "resources": "tokens: {baseline_per_unit: 400, observed_per_unit: 200}",
    "stratification": "task_class: [{name: fixes, baseline_volume: 60, observed_volume: 90}]",
}
_NOT_A_BLOCK = ("list_type", "dict_type", "model_type")
_SHAPES = {"list_type": "Put it in [brackets].", "string_type": "Write it as one line of text."}
_MAX_PROBLEMS = 50


@dataclass(frozen=True)
class Checked:
    assessment: Assessment | None = None
    problems: tuple[Problem, ...] = ()
    warnings: tuple[str, ...] = ()


class IndependentReview(TypedDict):
    status: str
    reviewer: NotRequired[str]
    signature_sha256: NotRequired[str]


class Receipt(TypedDict):
    version: str
    contract: str
    input_sha256: str
    ok: bool
    output_sha256: str | None
    overall_disposition: str | None
    independent_review: IndependentReview


def check(document: object) -> Checked:
    """Check a parsed document. The block may stand alone, or under its key in a receipt."""
    if not isinstance(document, dict) or not document:
        return Checked(problems=(Problem((), f"must be an object with the key {KEY}."),))
    if strays := tuple(_misplaced(document)):
        return Checked(problems=strays)
    try:
        accounting = Accounting.model_validate(document.get(KEY, document))
        assessment = assess(accounting)
    except ValidationError as error:
        return Checked(problems=tuple(map(_problem_of, error.errors()[:_MAX_PROBLEMS])))
    except Contradiction as error:
        return Checked(problems=tuple(error.problems[:_MAX_PROBLEMS]))
    unread = (f"{key}: is outside {KEY}, so it isn't read." for key in fields_outside(document))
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
        if Pair.of(stated, used).moved(accounting.margins.cost):
            yield (
                f"resources.{name}.{period}_per_unit: is {stated:f}, but the total makes it "
                f"{show(used)}, which is used. Give more digits, or correct the total."
            )


def receipt(content: bytes, assessment: Assessment | None) -> Receipt:
    """Return a check's receipt. It has no time or path, so a repeat gives the same bytes."""
    return {
        "version": "ruhroh_assets_rebound_receipt_v1",
        "contract": f"{KEY}.v0.1",
        "input_sha256": sha256(content),
        "ok": assessment is not None,
        "output_sha256": json_sha256(assessment.wire()) if assessment else None,
        "overall_disposition": assessment.overall_disposition if assessment else None,
        "independent_review": {"status": "not reviewed"},
    }


def fields_outside(document: Json) -> list[str]:
    """Return the fields that the block lacks, and that stand beside it."""
    block = document.get(KEY)
    if not isinstance(block, dict):
        return []
    return [key for key in Accounting.model_fields if key in document and key not in block]


def _misplaced(document: Json) -> Iterator[Problem]:
    """Yield the fields that lost their indent, unless they may belong to a receipt around it."""
    if KEY not in document:
        for key in (key for key in document if as_word(key) == KEY):
            yield Problem((key,), f"must be spelled {KEY}.")
    is_receipt = bool(document.keys() - {KEY, *Accounting.model_fields})
    for key in fields_outside(document):
        if key in _ONLY_OF_THE_BLOCK or not (is_receipt or key.endswith(("_ref", "_refs"))):
            yield Problem((key,), f"is outside {KEY}. Indent it.")


def _blocks(kind: object, at: str) -> Iterator[tuple[type[Block], str]]:
    if isinstance(kind, type) and issubclass(kind, Block):
        yield kind, at
    for inner in get_args(kind):
        yield from _blocks(inner, f"{at}.<name>" if get_origin(kind) is dict else at)


@cache
def _homes() -> Mapping[str, str]:
    """Return the path of each field. Where two share a name, it is the one nearer the top."""
    homes: dict[str, str] = {}
    blocks = deque(_blocks(Accounting, KEY))
    while blocks:
        block, at = blocks.popleft()
        for name, field in block.model_fields.items():
            homes.setdefault(name, at.removeprefix(f"{KEY}."))
            blocks += _blocks(field.annotation, f"{at}.{name}")
    return homes


def _for_unknown(key: str) -> str:
    if key in RESOURCES:
        return "It belongs under resources."
    # One word, such as `observed`, is more likely a guess than a field out of place.
    if (home := _homes().get(key)) and ("_" in key or home == KEY):
        return f"It belongs under {home}."
    close = difflib.get_close_matches(key.lower(), _homes().keys() - {key}, n=1, cutoff=0.8)
    return f"Did you mean {close[0]}?" if close else "See docs/rebound/document.md."


def _problem_of(error: ErrorDetails) -> Problem:
    """Return a validation error with what to type instead."""
    at, kind = error["loc"], error["type"]
    if at[-1:] == ("[key]",):
        noun = "resource" if at[-3] == "resources" else "dimension"
        return Problem(at[:-1], f"is not a known {noun}. Use {error['ctx']['expected']}.")
    if kind == "extra_forbidden" and at[0] == "disposition_by_resource":
        return Problem(at, f"is not a known resource. Use one of {', '.join(RESOURCES)}.")
    is_whole = at in (("overall_disposition",), ("disposition_by_resource",))
    if is_whole and as_word(error["input"]) in get_args(Disposition):
        return Problem(at, f"{OF_ONE_RESOURCE} Claim it as disposition_by_resource.<resource>.")
    remedy = _SHAPES.get(kind, "Correct it.")
    if kind == "missing":
        remedy = "Add it."
    elif kind == "extra_forbidden":
        remedy = _for_unknown(str(at[-1]))
    elif kind in _NOT_A_BLOCK and 0 < len(at) < 3 and at[0] in _EXAMPLES:
        remedy = f"Write it like {_EXAMPLES[str(at[0])]}."
    return Problem(at, f"{describe(error)}. {remedy}")
