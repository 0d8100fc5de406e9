import copy
import json
import random
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.ruhroh.billing_commands import billing_reconcile, billing_reconcile_v2
from ruhroh_assets.ruhroh.billing_contracts import CostReconciliationV1, CostReconciliationV2
from ruhroh_assets.ruhroh.billing_records import row_sha256

NOW = datetime(2026, 9, 1, tzinfo=UTC)
REF = {"path": "evidence.json", "sha256": "0" * 64}
COMMANDS = {1: billing_reconcile, 2: billing_reconcile_v2}
OUTPUTS = {1: CostReconciliationV1, 2: CostReconciliationV2}


def fact(name, minute, request=None, workload="triage"):
    return {
        "version": "ruhroh_technical_economic_fact_v1",
        "factId": name,
        "runId": f"run-{name}",
        "benchmarkTargetId": "agent",
        "workloadId": workload,
        "occurredAt": f"2026-07-01T10:{minute:02}:00Z",
        "model": "small",
        "evidenceRef": REF,
    } | ({"providerRequestIdHash": sha256(request)} if request else {})


def record(name, amount="1", **more):
    return {"id": name, "net": amount, "code": "USD", "what": "use"} | more


def request(version, records, allocations=(), seconds=60):
    fields = {"sourceRowId": "id", "currency": "code", "kind": "what", "occurredAt": "when"}
    fields |= {"providerRequestId": "call", "model": "model"}
    return {
        "reconciliationId": "july",
        "benchmarkClaimRef": REF,
        "billingSourceRef": REF,
        "mappingProfileRef": REF,
        "billingSource": {
            "version": f"ruhroh_billing_source_manifest_v{version}",
            "sourceId": "synthetic",
            "format": "records",
            "externalSchemaVersion": "1",
            "billingPeriod": {
                "startedAt": "2026-07-01T00:00:00Z",
                "endedAt": "2026-08-01T00:00:00Z",
            },
            "currencies": ["USD"],
            "rowCount": len(records),
            "sourceRef": REF,
            "privacyClassification": "restricted",
        },
        "mappingProfile": {
            "version": f"ruhroh_billing_mapping_profile_v{version}",
            "profileId": "synthetic",
            "provider": "synthetic",
            "externalSchemaVersion": "1",
            "fields": fields | {"amount" if version == 1 else "amountDecimal": "net"},
            "kindValues": {"charge": ["use"], "credit": ["back"]},
            "matching": {"boundedWindowSeconds": seconds, "boundedFields": ["model"]},
            "allocations": list(allocations),
        }
        | ({"tolerance": 1e-6} if version == 1 else {}),
        "billing": {"format": "records", "records": records},
        "technicalFacts": [fact("b", 0, "call-1"), fact("a", 2), fact("c", 30, workload="review")],
    }


def split(version, row, parts):
    key = "weight" if version == 1 else "assignedAmountDecimal"
    targets = [{"workloadId": name, key: part} for name, part in parts.items()]
    return {"sourceRowId": row, "targets": targets}


def five_classes(version):
    at = {"model": "small", "when": "2026-07-01T10:01:00Z"}
    records = [
        record("exact", "1", call="call-1", **at),
        record("bounded", "2", call="unknown", model="small", when="2026-07-01T12:31:00+02:00"),
        record("allocated", "4", call="call-1"),
        record("ambiguous", "8", **at),
        record("unmatched", "-16", what="back", model="small", when="2026-07-01T10:31:00.001Z"),
    ]
    parts = {"triage": 0.25, "review": 0.75} if version == 1 else {"triage": "1", "review": "3"}
    return request(version, records, [split(version, "allocated", parts)])


@pytest.mark.parametrize("version", COMMANDS)
def test_each_row_gets_the_first_class_that_fits(version):
    output = COMMANDS[version](five_classes(version), NOW)
    assert [(join["matchClass"], join["technicalFactIds"]) for join in output["joins"]] == [
        ("exact", ["b"]),
        ("bounded", ["c"]),
        ("allocated", ["a", "b"]),
        ("allocated", ["c"]),
        ("ambiguous", ["a", "b"]),
        ("unmatched", []),
    ]
    (usd,) = output["currencies"]
    assert list(map(float, usd["byMatchClass"].values())) == [1, 2, 4, 8, -16]
    assert (float(usd["byFactKind"]["charge"]), float(usd["byFactKind"]["credit"])) == (15, -16)
    assert set(output["coverage"].values()) == {1}
    assert (output["ready"], output["createdAt"]) == (False, "2026-09-01T00:00:00.000Z")
    assert "call-1" not in json.dumps(output)
    OUTPUTS[version].model_validate(output)


def test_v2_is_exact_beyond_any_decimal_type():
    records = [record("big", "1e60", call="call-1"), record("small", "+1E-60", call="call-1")]
    output = billing_reconcile_v2(request(2, records), NOW)
    assert output["currencies"][0]["sourceTotalDecimal"] == f"1{'0' * 60}.{'0' * 59}1"
    assert output["ready"]


def test_a_window_longer_than_the_calendar_matches_everything():
    records = [record("old", model="small", when="0001-01-02T00:00:00Z")]
    (join,) = billing_reconcile_v2(request(2, records, seconds=1e300), NOW)["joins"]
    assert join["technicalFactIds"] == ["a", "b", "c"]


def test_allocations_that_miss_their_rows_block_or_refuse():
    records = [record("x", "5"), record("y", "5")]
    over, under = split(2, "x", {"triage": "6"}), split(2, "y", {"triage": "4"})
    stray = split(2, "z", {"triage": "1"})
    assert (
        len(billing_reconcile_v2(request(2, records, [over, under, stray]), NOW)["blockers"]) == 3
    )
    with pytest.raises(ValueError, match="assigned total in USD"):
        billing_reconcile_v2(request(2, records, [over]), NOW)


@pytest.mark.parametrize("version", COMMANDS)
@pytest.mark.parametrize(
    ("change", "place"),
    [
        *(({"net": text}, ".amount") for text in ("", "0x1f", "1,5", "NaN", "1e100001", "\u0661")),
        ({"code": "usd"}, ".currency"),
        ({"what": "Use"}, ".kind"),
        ({"id": " "}, ".sourceRowId"),
        ({"when": "2026-02-30T00:00:00Z"}, ".occurredAt"),
        ({"note": float("nan")}, ":"),
        ({"note": "\ud800"}, ":"),
    ],
)
def test_a_bad_record_is_named(version, change, place):
    with pytest.raises(ValueError, match=rf"records\[1\]{place}"):
        COMMANDS[version](request(version, [record("good"), record("bad") | change]), NOW)


def test_v1_reads_csv_and_ndjson_as_their_records():
    def joins(billing):
        return billing_reconcile(request(1, []) | {"billing": billing}, NOW)["joins"]

    row = record("7", "2.5", call="call-1", note="")
    expected = joins({"format": "records", "records": [row]})
    text = 'id,net,code,what,call,note\r\n\r\n,,\r\n7,"2.5",USD,use,call-1\r\n'
    assert joins({"format": "csv", "text": text}) == expected
    assert joins({"format": "ndjson", "text": f"\ufeff\n{json.dumps(row)}\n"}) == expected
    for broken in (text + '8,"1', text + "8,1,5,USD,use,call-1,note"):
        with pytest.raises(ValueError, match="line 5"):
            joins({"format": "csv", "text": broken})


def test_v2_does_not_publish_a_request_id_as_a_row_id():
    with pytest.raises(ValueError, match="would be published"):
        billing_reconcile_v2(request(2, [record("call-1", call="call-1")]), NOW)


def test_v2_tells_a_copy_of_the_principal_column_from_a_chance_match():
    def reconcile(*owners):
        given = request(2, [record(str(n), who=who) for n, who in enumerate(owners, 1)])
        given["mappingProfile"]["fields"]["principalRef"] = "who"
        return billing_reconcile_v2(given, NOW)

    assert [join["sourceRowId"] for join in reconcile("1", "1")["joins"]] == ["1", "2"]
    with pytest.raises(ValueError, match="is its principal"):
        reconcile("1", "2", "")


def test_only_v1_forbids_repeats_in_a_stored_reconciliations_lists():
    def repeating(version, pick):
        output = COMMANDS[version](five_classes(version), NOW)
        pick(output).append(pick(output)[0])
        return output

    for pick in (
        lambda stored: stored["joins"][0]["technicalFactIds"],
        lambda stored: stored["joins"][0]["workloadIds"],
        lambda stored: stored["blockers"],
        lambda stored: stored["unsupportedConcepts"],
    ):
        stored = repeating(2, pick)
        assert CostReconciliationV2.model_validate(stored).wire() == stored
        with pytest.raises(ValueError, match="must not repeat"):
            CostReconciliationV1.model_validate(repeating(1, pick))


@pytest.mark.parametrize("version", COMMANDS)
def test_a_reconciliation_must_follow_from_its_joins(version):
    output = COMMANDS[version](five_classes(version), NOW)
    for change in (
        lambda stored: stored["joins"].pop(),
        lambda stored: stored["joins"][0].update(kind="tax"),
        lambda stored: stored["coverage"].update(exactRows=2),
        lambda stored: stored["currencies"].clear(),
        lambda stored: stored.update(ready=True, blockers=[]),
    ):
        change(changed := copy.deepcopy(output))
        with pytest.raises(ValueError, match="must"):
            OUTPUTS[version].model_validate(changed)


@pytest.mark.parametrize("more", [{}, {"\uffff": "", "\U0001f600": ""}, {"n": [1e21, 3.0, None]}])
def test_the_row_hash_is_canonical(more):
    cells = {chr(code): chr(code + 64) + "\u2028\U0001f600" for code in range(127, -1, -1)}
    cells |= {"controls": "".join(map(chr, range(64)))} | more
    assert row_sha256(cells) == json_sha256(cells)


@pytest.mark.integration
def test_contracts_load_no_table_library_and_a_command_no_pandas():
    script = """
import datetime, json, sys
from ruhroh_assets.ruhroh.billing_commands import billing_reconcile_v2
print("duckdb" in sys.modules or "pyarrow" in sys.modules)
billing_reconcile_v2(json.load(sys.stdin), datetime.datetime.now())
print("pandas" in sys.modules)
"""
    given = json.dumps(five_classes(2))
    printed = subprocess.check_output([sys.executable, "-c", script], input=given, text=True)
    assert printed.split() == ["False", "False"]


@pytest.mark.integration
def test_v1_output_validates_whatever_the_tolerance():
    draw, readiness = random.Random(5), set()
    for tolerance in (0, 1e-9, 1e-7, 1e-6, 2e-6, 1e-3, 0.5):
        for share in (-0.999, -0.3, 0, 0.999):
            amounts = [str(draw.uniform(-1, 1) * 10 ** draw.randrange(-2, 7)) for _ in "xy"]
            weights = {"triage": 0.5 + share * tolerance, "review": 0.5}
            allocations = [split(1, row, weights) for row in "xy"]
            given = request(1, list(map(record, "xy", amounts)), allocations)
            given["mappingProfile"]["tolerance"] = tolerance
            output = billing_reconcile(given, NOW)
            readiness.add(CostReconciliationV1.model_validate(output).ready)
    assert readiness == {True, False}


def test_v1_scales_weights_that_a_loose_tolerance_lets_through():
    given = request(1, [record("x", "90")], [split(1, "x", dict.fromkeys("abc", 0.33))])
    given["mappingProfile"]["tolerance"] = 0.02
    output = billing_reconcile(given, NOW)
    assert [join["assignedAmount"] for join in output["joins"]] == pytest.approx([30] * 3)
    assert output["ready"]


def test_v1_refuses_rows_that_its_joins_could_not_tell_apart():
    row = {"version": "ruhroh_normalized_billing_row_v1", "sourceRowSha256": "0" * 64}
    row |= {"amount": 1, "currency": "USD", "kind": "charge"}
    rows = [row | {"sourceRowId": name} for name in "xy"]
    given = request(1, rows) | {"billing": {"format": "normalized_rows", "rows": rows}}
    with pytest.raises(ValueError, match=r"\[0\] and \[1\] have the same sourceRowSha256"):
        billing_reconcile(given, NOW)
