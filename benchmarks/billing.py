"""CPU time of `economics billing-reconcile-v2`, as a whole process, on a synthetic bill.

python benchmarks/billing.py [ROWS ...]
"""

import hashlib
import json
import random
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from measuring import PROGRAM, measure

REPEATS = 5
COMMAND = [PROGRAM, "economics", "billing-reconcile-v2"]
REF = {"path": "synthetic.json", "sha256": "0" * 64}
# Calls are a minute apart, and a row may lie 40 s from its call. Midway, it fits two.
SECONDS_LATE = {"exact": 2, "bounded": 2, "ambiguous": 30, "unmatched": 2}
MIX = ["exact"] * 12 + ["bounded"] * 6 + ["ambiguous", "unmatched"]


def minute(number: int, seconds: int = 0) -> str:
    moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number, seconds=seconds)
    return moment.isoformat()


def fact(call: int) -> dict:
    return {
        "version": "ruhroh_technical_economic_fact_v1",
        "factId": f"call-{call}",
        "runId": f"run-{call // 8}",
        "benchmarkTargetId": f"agent-{call // 8 % 3}",
        "workloadId": "tickets",
        "occurredAt": minute(call),
        "providerRequestIdHash": hashlib.sha256(f"request-{call}".encode()).hexdigest(),
        "model": "large",
        "evidenceRef": REF,
    }


def record(row: int, join: str, call: int, amount: Decimal) -> dict:
    return {
        "line": f"line-{row}",
        "net": f"{amount:f}",
        "unit": "EUR" if row % 3 == 0 else "USD",
        "type": "inference",
        "time": minute(call, SECONDS_LATE[join]),
        "engine": "small" if join == "unmatched" else "large",
    } | ({"call": f"request-{call}"} if join == "exact" else {})


def workload(rows: int) -> tuple[dict, Counter]:
    """The command's input, with half as many facts as rows, and the right coverage."""
    draw, calls = random.Random(0), rows // 2
    joins = draw.choices(MIX, k=rows)
    records = [
        record(row, join, draw.randrange(calls - 1), Decimal(draw.getrandbits(33)).scaleb(-11))
        for row, join in enumerate(joins)
    ]
    fields = {"sourceRowId": "line", "amountDecimal": "net", "currency": "unit", "kind": "type"}
    return {
        "reconciliationId": "synthetic",
        **dict.fromkeys(["benchmarkClaimRef", "billingSourceRef", "mappingProfileRef"], REF),
        "billingSource": {
            "version": "ruhroh_billing_source_manifest_v2",
            "sourceId": "synthetic",
            "format": "records",
            "externalSchemaVersion": "1",
            "billingPeriod": {"startedAt": minute(0), "endedAt": minute(calls)},
            "currencies": ["EUR", "USD"],
            "rowCount": rows,
            "sourceRef": REF,
            "privacyClassification": "restricted",
        },
        "mappingProfile": {
            "version": "ruhroh_billing_mapping_profile_v2",
            "profileId": "synthetic",
            "provider": "synthetic",
            "externalSchemaVersion": "1",
            "fields": fields
            | {"occurredAt": "time", "providerRequestId": "call", "model": "engine"},
            "kindValues": {"charge": ["inference"]},
            "matching": {"boundedWindowSeconds": 40, "boundedFields": ["model"]},
            "allocations": [],
        },
        "billing": {"format": "records", "records": records},
        "technicalFacts": list(map(fact, range(calls))),
    }, Counter(f"{join}Rows" for join in joins)


def cpu_seconds(rows: int, file: Path) -> list[float]:
    given, coverage = workload(rows)
    file.write_text(json.dumps(given))
    totals = defaultdict(Decimal)
    for line in given["billing"]["records"]:
        totals[line["unit"]] += Decimal(line["net"])
    costs = [measure(*COMMAND, file, "--json") for _ in range(REPEATS)]
    output = json.loads(costs[-1].printed)["output"]
    assert Counter(output["coverage"]) == coverage
    assert {
        c["currency"]: Decimal(c["assignedTotalDecimal"]) for c in output["currencies"]
    } == totals
    return [cost.seconds for cost in costs]


if __name__ == "__main__":
    print("| Rows | Facts | CPU s, median | Least to most |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in [int(text) for text in sys.argv[1:]] or [20_000, 200_000]:
            seconds = cpu_seconds(rows, Path(folder, "input.json"))
            figures = f"{statistics.median(seconds):.2f} | {min(seconds):.2f} to {max(seconds):.2f}"
            print(f"| {rows:,} | {rows // 2:,} | {figures} |", flush=True)
