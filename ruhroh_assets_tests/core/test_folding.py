"""Folded records give what the same records give one by one."""

import contextlib
import json
import re
from dataclasses import dataclass
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruhroh_assets.core.folding import map_folded, matches, per_value

LEAVES = st.sampled_from(
    [None, True, False, 0, 1, 2, Decimal("1.0"), Decimal("1.00"), "", "1", "a"]
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


@dataclass
class Found:
    value: object
    more: object = None


def walked(value):
    if isinstance(value, dict):
        return {key: walked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [walked(item) for item in value]
    return 1 + value if isinstance(value, int | Decimal) and value > 0 else (value or "nothing")


def forgiving(value):
    with contextlib.suppress(ValueError, TypeError):
        return per_value(int)(value)
    return "no number"


RULES = [
    walked,
    forgiving,
    lambda value: (
        value is None,
        value is True,
        value == 1,
        value in {"a", "b"} if isinstance(value, str) else 0,
    ),
    lambda value: f"{value}",
    lambda value: json.dumps(value, default=str),  # needs real values
    lambda value: isinstance(value, str) and (matches(re.compile("a"), value), value.upper()),
    lambda value: Found(value, per_value(repr)([value])),
]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(VALUES, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_any_rule_gives_what_it_gives_one_by_one(values, draw):
    records = [{"x": value} for value in values * 4]
    draw.shuffle(records)
    for rule in RULES:
        found = map_folded(lambda record, rule=rule: rule(record["x"]), records)
        assert repr(list(found)) == repr([rule(record["x"]) for record in records])


def test_a_rule_runs_once_for_each_branch_and_not_for_each_record():
    runs = []

    def rule(record):
        runs.append(1)
        return record["n"] - 1 if record["n"] > 500 else record["note"]

    records = [{"n": n, "note": f"#{n}", "unread": [[n] * (n % 9)]} for n in range(1000)]
    assert list(map_folded(rule, records))[499:503] == ["#499", "#500", 500, 501]
    assert len(runs) == 3


def test_an_error_comes_after_the_records_before_it():
    results = map_folded(per_value(int), ["1", "2", "3", "x", "5"])
    assert [next(results) for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ValueError, match="'x'"):
        next(results)
