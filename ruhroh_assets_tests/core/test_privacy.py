import pytest

from ruhroh_assets.core.privacy import BANNED_KEYS, MAX_DEPTH, breaches, breaches_in_fragment


@pytest.mark.parametrize("key", BANNED_KEYS)
def test_a_banned_key_is_found_at_any_depth_and_case_without_its_text(key):
    [breach] = breaches({"a": [1, {key.upper(): {"content": "a secret"}}]})
    assert breach.position == f"a[1].{key.upper()}"
    assert "secret" not in str(breach)


def test_values_and_longer_keys_are_not_banned():
    assert not list(breaches({"requestIdHash": "prompt", "outputTokens": ["userId"]}))


def test_a_key_that_reads_like_prose_is_not_repeated():
    [breach] = breaches({"my password is swordfish": {"raw": 1}})
    assert breach.position == "<key>.raw"


@pytest.mark.parametrize(("depth", "refused"), [(MAX_DEPTH, 0), (MAX_DEPTH + 1, 1), (5000, 1)])
def test_nesting_past_the_limit_is_refused(depth, refused):
    value = 1
    for _ in range(depth):
        value = [value]
    assert len(list(breaches(value))) == refused


def test_a_fragment_is_searched_for_keys_only():
    found = breaches_in_fragment(b'{"kind":"result","Prompt" : "a sec')
    assert [breach.position for breach in found] == ["Prompt"]
