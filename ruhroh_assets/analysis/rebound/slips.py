"""Slips of the hand in a typed document, each with what to type instead."""

import difflib
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cache
from typing import get_args, get_origin

from pydantic_core import ErrorDetails

from ruhroh_assets.analysis.rebound.contract import KEY, Accounting
from ruhroh_assets.analysis.rebound.fields import RESOURCES, Block, Disposition, as_word
from ruhroh_assets.analysis.rebound.invariants import Problem
from ruhroh_assets.core.contract import Json, describe

OF_ONE_RESOURCE = "a rebound is of one resource, never of an aggregate."
# No other receipt has these.
_OWN = ("demand", "resources", "downstream", "quality_and_value", "stratification")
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
_SHAPES = {
    "list_type": "Put it in [brackets].",
    "string_type": "Write it as one line of text.",
}


def outside(document: Json) -> list[str]:
    """The block's fields that it lacks, and that stand beside it."""
    block = document.get(KEY)
    if not isinstance(block, dict):
        return []
    return [key for key in Accounting.model_fields if key in document and key not in block]


def misplaced(document: Json) -> Iterator[Problem]:
    """A field that lost its indent would be ignored. In a receipt it may be the receipt's own."""
    if KEY not in document:
        for key in (key for key in document if as_word(key) == KEY):
            yield Problem((key,), f"must be spelled {KEY}.")
    is_receipt = bool(document.keys() - {KEY, *Accounting.model_fields})
    for key in outside(document):
        if key in _OWN or not (is_receipt or key.endswith(("_ref", "_refs"))):
            yield Problem((key,), f"is outside {KEY}. Indent it.")


def _blocks(kind: object, at: str) -> Iterator[tuple[type[Block], str]]:
    if isinstance(kind, type) and issubclass(kind, Block):
        yield kind, at
    for inner in get_args(kind):
        yield from _blocks(inner, f"{at}.<name>" if get_origin(kind) is dict else at)


@cache
def _homes() -> Mapping[str, str]:
    """The path of each field. Where two share a name, it is the one nearer the top."""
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


def problem_of(error: ErrorDetails) -> Problem:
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
