"""`run` on a synthetic FOCUS bill, beside a bare DuckDB job that hashes each row into Parquet.

python benchmarks/focus_bill.py [ROWS]
"""

import csv
import json
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import PROGRAM, measure

HOURS, TARGETS, REPEATS = 30 * 24, 8, 3
JULY = datetime(2026, 7, 1, tzinfo=UTC)
STAMPS = [f"{JULY + timedelta(hours=hour):%Y-%m-%dT%H:%M:%SZ}" for hour in range(HOURS + 25)]
BARE = """
import duckdb
duckdb.sql('''
    COPY (SELECT *, sha256(to_json(bill)) FROM read_csv('bill.csv', all_varchar = true) bill)
    TO 'bare.parquet'
''')
"""
BILL = {"path": "bill.csv", "format": "focus"}
STUDIES = {
    "the bill alone": {"bills": [BILL]},
    "scoped by tag, joined to runs, in a dated window": {
        "runs": [{"path": "runs.csv", "format": "table"}],
        "bills": [BILL | {"only": {"Tags.team": "bench"}, "columns": {"target": "Tags.agent"}}],
        "windows": [{"id": "july", "start": "2026-07-01", "end": "2026-08-01"}],
    },
}


def charge(draw: random.Random) -> dict[str, str]:
    category = draw.choices(["Usage", "Tax", "Credit"], [95, 3, 2])[0]
    amount = f"{'-' * (category == 'Credit')}0.{draw.randrange(1, 10**10):011}"
    hour, team = draw.randrange(HOURS), draw.choice(["bench", "bench", "chat"])
    return {
        **dict.fromkeys(["BilledCost", "EffectiveCost", "ContractedCost", "ListCost"], amount),
        "BillingAccountId": "synthetic-1",
        "BillingAccountName": "Synthetic",
        "BillingCurrency": draw.choice(["USD", "USD", "USD", "EUR"]),
        "BillingPeriodStart": STAMPS[0],
        "BillingPeriodEnd": STAMPS[-1],
        "ChargeCategory": category,
        "ChargeDescription": "Tokens, on demand",
        "ChargePeriodStart": STAMPS[hour],
        "ChargePeriodEnd": STAMPS[hour + 1],
        **dict.fromkeys(["InvoiceIssuerName", "ServiceProviderName", "HostProviderName"], "Nimbus"),
        "PricingQuantity": str(draw.randrange(10**6)),
        "PricingUnit": "Tokens",
        "ServiceCategory": "AI and Machine Learning",
        "ServiceName": "Models",
        "SkuId": f"sku-{draw.randrange(50)}",
        "Tags": f'{{"team": "{team}", "agent": "agent-{draw.randrange(TARGETS)}"}}',
    }


def write_bill(path: Path, rows: int) -> dict[str, Decimal]:
    draw, totals = random.Random(0), Counter()
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(charge(draw))
        for _ in range(rows):
            row = charge(draw)
            table.writerow(row.values())
            totals[row["BillingCurrency"]] += Decimal(row["BilledCost"])
    return dict(totals)


def write_runs(path: Path) -> None:
    lines = [
        f"run-{target}-{hour},agent-{target},task-{hour},{STAMPS[hour]},{int(hour % 5 > 0)}\n"
        for target in range(TARGETS)
        for hour in range(0, HOURS, 6)
    ]
    path.write_text("".join(["run_id,target,task,started_at,score\n", *lines]))


def first_run(folder: Path, settings: dict, totals: dict[str, Decimal]) -> tuple[float, int]:
    """In a new study, so that nothing is cached."""
    with TemporaryDirectory() as name:
        for source in ("bill.csv", "runs.csv"):
            Path(name, source).symlink_to(folder / source)
        Path(name, "study.yaml").write_text(json.dumps({"version": 1} | settings))
        seconds, _, peak, printed = measure(PROGRAM, "run", name, "--json")
    [window] = json.loads(printed)["windows"].values()
    assert {code: Decimal(text) for code, text in window["bills"]["totals"].items()} == totals
    return seconds, peak


def main(rows: int) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        totals = write_bill(folder / "bill.csv", rows)
        write_runs(folder / "runs.csv")
        results = {label: [] for label in ("bare DuckDB", *STUDIES)}
        for _ in range(REPEATS):
            bare = measure(sys.executable, "-c", BARE, folder=folder)
            results["bare DuckDB"].append((bare.seconds, bare.peak_mib))
            for label, settings in STUDIES.items():
                results[label].append(first_run(folder, settings, totals))
        print(f"{rows:,} rows, {(folder / 'bill.csv').stat().st_size >> 20} MiB\n")
    medians = {label: sorted(own)[REPEATS // 2][0] for label, own in results.items()}
    print("| Work | CPU s | Times the bare job | Peak MiB |\n|---|---|---|---|")
    for label, seconds in medians.items():
        peak = max(own for _, own in results[label])
        print(f"| {label} | {seconds:.1f} | {seconds / medians['bare DuckDB']:.1f} | {peak:,} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
