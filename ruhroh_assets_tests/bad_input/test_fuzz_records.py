"""The parsers that no source reaches: what the governor, the validator and `verify` read."""

import json
import random
from contextlib import suppress
from datetime import UTC

import pytest

from ruhroh_assets.billing.focus import read_outcomes
from ruhroh_assets.cli.economy import report
from ruhroh_assets.decision.bundle import MANIFEST
from ruhroh_assets.economy.ledger import Tally
from ruhroh_assets.economy.profiles import read_profiles, seed
from ruhroh_assets.economy.sdk.replies import EventWatcher, json_object, outcome_of
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets.ruhroh.billing_records import csv_records, ndjson_records
from ruhroh_assets_tests.bad_input.mutations import SCALE, SEED, mutated
from ruhroh_assets_tests.bad_input.test_fuzz import assert_clear, fuzz
from ruhroh_assets_tests.economy import ledgers
from ruhroh_assets_tests.review import signed
from ruhroh_assets_tests.support import FIXTURES

pytestmark = pytest.mark.integration


def variants(name, clean, rounds):
    chance = random.Random(f"{SEED} {name}")
    return (mutated(name, clean, chance) for _ in range(round(rounds * SCALE)))


def test_a_ledger_as_the_report_and_the_governor_read_it(tmp_path):
    call = ledgers.row(callId="c", sessionId="s", turnId="t", durationMs=5, estimateUsd="0.2")
    brief = {"rawTokens": 9, "briefTokens": 5, "prefixTokens": 3, "prefix": {"rules": "a"}}
    lines = [call | {"kind": "reservation", "batch": True}, call | {"distillation": brief}]
    lines += [call | {"kind": "judgement", "verified": True}, ledgers.row("local")]
    lines += [call | {"kind": "event", "name": "batch", "details": {"batchId": "b"}}]
    ledger = ledgers.write_lines(tmp_path / "cloud-ledger.jsonl", lines)
    egress = ledgers.write_lines(tmp_path / "egress.jsonl", [call | {"bytesSent": 9}])

    def govern():
        tally = Tally(UTC, {}.get)
        for line in ledger.read_bytes().splitlines():
            tally.add(line)
        assert tally.spending(ledgers.END, "s", "t")["day"]
        tally.breaker_is_open("acme", ledgers.END)
        return []

    assert fuzz("ledger", [ledger, egress], 30, govern, lambda: report(ledger, False) or [])


def test_a_profile(tmp_path):
    profile = seed("openai", "gpt-5-mini")
    (path := tmp_path / "profiles" / profile.file_name).parent.mkdir()
    path.write_bytes(profile.to_bytes())
    assert fuzz("profile", [path], 30, lambda: read_profiles(tmp_path) and [])


@pytest.mark.parametrize("shape", ["openai_chat", "openai_responses", "anthropic"])  # the SDKs'
def test_a_providers_stream(shape):
    usage = {"input_tokens": 9, "prompt_tokens": 9, "output_tokens": 2, "completion_tokens": 2}
    usage |= {"cost": 0.1, "prompt_tokens_details": {"cached_tokens": 1}, "promptTokenCount": 9}
    events = [{"type": "message_start", "message": {"model": "m", "usage": usage}}]
    events += [{"choices": [{"finish_reason": "stop"}], "usage": usage, "service_tier": "flex"}]
    for lines in variants("a.jsonl", "\n".join(map(json.dumps, events)).encode(), 60):
        stream = b"".join(b"data: %s\n\n" % line for line in lines.splitlines())
        watcher = EventWatcher(shape, hide_usage=False)
        assert watcher.feed(stream[:99]) + watcher.feed(stream[99:]) + watcher.flush() == stream
        assert outcome_of(shape, watcher.reply, "openrouter").status in ("ok", "error")


def test_a_number_past_all_bounds_in_a_reply_is_no_error_for_the_caller():
    assert json_object(b'{"cost": 1e%s}' % (b"9" * 30)) == {}


JUNIT = b'<?xml version="1.0" encoding="utf-8"?><testsuite failures="1"><testcase name="A :: x">'
TEXTS = {
    "a.xml": (read_outcomes, JUNIT + b"<failure/></testcase></testsuite>"),
    "a.csv": (csv_records, (FIXTURES / "bills/synthetic-bill.csv").read_bytes()),
    "a.jsonl": (ndjson_records, (FIXTURES / "tables/runs.jsonl").read_bytes()),
}


@pytest.mark.parametrize("name", TEXTS)
def test_the_validators_answer_and_a_bill_given_inline(name):
    parse, clean = TEXTS[name]

    def read(content):
        return list(parse(content if name == "a.xml" else content.decode(errors="replace")))

    assert read(clean)
    for content in variants(name, clean, 60):
        with suppress(ValueError):  # its caller makes that the message
            read(content)


@pytest.mark.slow
def test_a_bundle_whose_hashes_were_put_right(tmp_path):
    study, key = signed.ready_study(tmp_path), signed.new_key(tmp_path, "owner")
    before = signed.run(study)
    for state in (before, signed.sign(study, before, key)):
        clean, refused = signed.bundle_of(state), 0
        for name in clean:
            for content in variants(name, clean[name], 2):
                files = clean | {name: content}
                if name != MANIFEST:
                    files = signed.rehashed(clean, name, content)
                folder = signed.write(tmp_path / "bundle", files)
                refused += assert_clear(lambda own=folder: verify_bundle(own).errors)
        assert refused
