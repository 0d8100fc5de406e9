"""`focus-import`, on synthetic datasets."""

import base64
import io
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from ruhroh_assets.billing.focus import RELATIONSHIPS
from ruhroh_assets.core.canonical import json_sha256, sha256
from ruhroh_assets.ruhroh.billing_contracts import NormalizedBillingRowV2
from ruhroh_assets.ruhroh.focus_contracts import DatasetBundle, ImportReport
from ruhroh_assets.ruhroh.focus_import import import_datasets

NOW = datetime(2026, 9, 1, tzinfo=UTC)
REF = {"path": "pinned.json", "sha256": "0" * 64}
OTHER = "1" * 64
RELEASE = {"focusVersion": "1.4", "releaseStatus": "ratified"}
VALIDATOR = {"repository": "synthetic", "version": "1", "commitSha": "a" * 40}
INVOICE = {"InvoiceId": "march", "InvoiceDetailId": "7"}
PERIOD = {
    "InvoiceIssuerName": "Synthetic",
    "BillingPeriodStart": "2026-03-01T00:00:00Z",
    "BillingPeriodEnd": "2026-04-01T00:00:00Z",
}
COMMITMENT = {"ContractId": "year", "ContractCommitmentId": "tokens"}
COST = {
    "BilledCost": "2.50",
    "BillingCurrency": "USD",
    "ChargeCategory": "Usage",
    "ChargeClass": None,
    "ChargePeriodStart": "2026-03-09T08:00:00Z",
    "SkuId": "input",
    **INVOICE,
    **PERIOD,
}
SUPPORTING = {"InvoiceDetail": INVOICE, "BillingPeriod": PERIOD, "ContractCommitment": COMMITMENT}
COLUMNS = {"CostAndUsage": [*COST, "ContractApplied", "Tags", "ResourceId"], **SUPPORTING}


def source(name, given):
    if isinstance(given, str):
        payload, digest = {"format": "csv", "text": given}, sha256(given)
    elif isinstance(given, bytes):
        payload = {"format": "parquet", "bytesBase64": base64.b64encode(given).decode()}
        digest = sha256(given)
    else:
        payload, digest = {"format": "records", "records": given}, json_sha256(given)
    return {"dataset": name, "sourceRef": {"path": name, "sha256": digest}, **payload}


def conformance_report(dataset):
    return {
        "version": "ruhroh_focus_conformance_report_v1",
        "reportId": "synthetic",
        "createdAt": "2026-04-02T00:00:00Z",
        **RELEASE,
        "dataset": dataset["dataset"],
        "inputRef": dataset["sourceRef"],
        "specLockRef": REF,
        "conformanceProfileRef": REF,
        "validator": VALIDATOR | {"executable": "validator"},
        "status": "passed",
        "requirements": {"evaluated": 1, "passed": 1, "failed": 0, "skipped": 0, "errors": 0},
        "rules": [{"ruleId": "one", "status": "passed", "count": 1}],
        "blockers": [],
    }


def catalog_column(name):
    return {
        "columnId": name,
        "dataType": "String",
        "requirement": "mandatory" if name in ("ChargeClass", "ContractId") else "optional",
        "applicabilityCriteria": [],
        "ruleIds": [],
    }


def request(costs=None, **supporting):
    given = {"CostAndUsage": costs or [COST]} | {name: [row] for name, row in SUPPORTING.items()}
    datasets = [source(name, entry) for name, entry in (given | supporting).items()]
    kept = {"disposition": "preserved_only", "requirementIds": [], "fixtureIds": []}
    document = {
        "bundleId": "march",
        "reportId": "march",
        **dict.fromkeys(("specLockRef", "catalogRef", "mappingPackRef", "bundleRef"), REF),
        "specLock": {
            "version": "ruhroh_focus_spec_lock_v1",
            "profileId": "synthetic",
            **RELEASE,
            "specification": {
                "repository": "synthetic",
                "ref": "v1.4",
                "commitSha": "b" * 40,
                "releaseAssets": [REF | {"name": "model", "upstreamDigest": REF["sha256"]}],
                "model": REF,
            },
            "validator": VALIDATOR,
            "datasets": list(COLUMNS),
            "retrievedAt": "2026-01-01T00:00:00Z",
        },
        "catalog": {
            "version": "ruhroh_focus_catalog_v1",
            "catalogId": "synthetic",
            "focusVersion": "1.4",
            "modelRef": REF,
            "datasets": [
                {"dataset": name, "columns": list(map(catalog_column, entry)), "ruleIds": []}
                for name, entry in COLUMNS.items()
            ],
        },
        "mappingPack": {
            "version": "ruhroh_focus_mapping_pack_v1",
            "mappingPackId": "synthetic",
            "focusVersion": "1.4",
            "dataset": "CostAndUsage",
            "specLockRef": REF,
            "catalogRef": REF,
            "mappings": [
                {"sourceColumn": name, "economicallyMaterial": False, **kept}
                for name in COLUMNS["CostAndUsage"]
            ],
            "unsupportedConcepts": [],
        },
        "conformanceReports": list(map(conformance_report, datasets)),
        "conformanceReportRefs": [REF] * 4,
        "datasets": datasets,
    }
    return json.loads(json.dumps(document))  # so that no two places share an object


def imported(document):
    output = import_datasets(document, NOW)
    bundle = DatasetBundle.model_validate(output["bundle"])
    report = ImportReport.model_validate(output["report"])
    assert bundle.blockers == report.blockers
    assert report.readiness == ("review_required" if report.blockers else "ready")
    for row in output["normalizedRows"]:
        NormalizedBillingRowV2.model_validate(row)
    return output


def blockers(document):
    return "\n".join(imported(document)["report"]["blockers"])


def changed(document, path, value):
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    inner = document
    for key in parents:
        inner = inner[key]
    if value is None:
        del inner[last]
    else:
        inner[last] = value
    return document


def parquet(**columns):
    cells = {name: [cell] for name, cell in COST.items()}
    pyarrow.parquet.write_table(pa.table(cells | columns), file := io.BytesIO())
    return file.getvalue()


def test_identical_rows_are_separate_charges_and_a_mandatory_column_may_be_null():
    output = imported(request([COST, COST]))
    report, origin = output["report"], json_sha256([COST, COST])
    assert (report["readiness"], report["createdAt"]) == ("ready", "2026-09-01T00:00:00.000Z")
    assert output["normalizedRows"] == [
        {
            "version": "ruhroh_normalized_billing_row_v2",
            "sourceRowId": sha256(f"CostAndUsage\n{origin}\n{ordinal}\n{json_sha256(COST)}"),
            "sourceRowSha256": json_sha256(COST),
            "amountDecimal": "2.5",
            "currency": "USD",
            "kind": "charge",
            "occurredAt": "2026-03-09T08:00:00Z",
            "sku": "input",
        }
        for ordinal in (1, 2)
    ]
    assert [entry["dataset"] for entry in output["preservedDatasets"]] == list(COLUMNS)
    for document in (report, output["bundle"]):
        assert [entry["dataset"] for entry in document["datasets"]] == sorted(COLUMNS)


def test_each_category_has_its_kind_and_totals_are_exact():
    amounts = {"Usage": "1e40", "Purchase": "1e-40", "Tax": "3", "Credit": "-3", "Adjustment": "-0"}
    costs = [
        COST | {"ChargeCategory": name, "BilledCost": entry} for name, entry in amounts.items()
    ]
    output = imported(request([*costs, COST | {"BillingCurrency": "EUR"}]))
    kinds = [row["kind"] for row in output["normalizedRows"]]
    assert kinds == ["charge", "charge", "tax", "credit", "adjustment", "charge"]
    totals = [entry["normalizedAmountDecimal"] for entry in output["report"]["currencies"]]
    assert totals == ["2.5", f"1{'0' * 40}.{'0' * 39}1"]


@pytest.mark.parametrize(
    ("column", "cell", "difference"),
    [
        ("ChargeCategory", "private", "-2.5"),
        ("ChargeCategory", "usage", "-2.5"),
        ("ChargePeriodStart", "2026-02-30T00:00:00Z", "-2.5"),
        ("BilledCost", 2.5, "0"),
        ("BilledCost", "private", "0"),
        ("BilledCost", None, "0"),
        ("BillingCurrency", "private", "0"),
    ],
)
def test_a_rejected_row_is_named_and_never_quoted(column, cell, difference):
    report = imported(request([COST, COST | {column: cell}]))["report"]
    assert report["blockers"][0].startswith(f"CostAndUsage row 2: {column} must")
    assert len(report["blockers"]) == 1 + (difference != "0")
    assert report["datasets"][2]["rejectedRows"] == 1
    assert report["currencies"][0]["differenceDecimal"] == difference
    assert "private" not in json.dumps(report)


def test_csv_and_parquet_give_the_same_records():
    text = f"\ufeff{','.join(COST)}\r\n\r\n{','.join(cell or '' for cell in COST.values())}\r\n"
    for given in (text, parquet()):
        output = imported(request(given))
        (row,) = output["preservedDatasets"][0]["rows"]
        assert (row["record"], row["sourceRowSha256"]) == (COST, json_sha256(COST))
        assert output["report"]["readiness"] == "ready"


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        (pa.array([Decimal("1" * 45 + ".50")], pa.decimal256(60, 4)), "1" * 45 + ".5"),
        (pa.array([2**53 + 1]), "9007199254740993"),
        (pa.array([7], pa.int32()), 7),
        (pa.array([60_000], pa.timestamp("ms", "Asia/Tokyo")), "1970-01-01T00:01:00Z"),
        (pa.array([-10], pa.timestamp("ns")), "1969-12-31T23:59:59.99999999Z"),
        (pa.array([date(2026, 3, 9)]), "2026-03-09"),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array([[("team", 1)]], pa.map_(pa.string(), pa.int64())), {"team": "1"}),
        (pa.array([{"all": [Decimal("0.10"), None]}]), {"all": ["0.1", None]}),
    ],
)
def test_a_parquet_cell_loses_nothing(column, cell):
    (row,) = imported(request(parquet(Tags=column)))["preservedDatasets"][0]["rows"]
    assert row["record"]["Tags"] == cell


def test_attribution_copies_hashes_and_reads_tags():
    selectors = [
        ("ResourceId", "providerRequestId", "identity"),
        ("ResourceId", "principalRef", "sha256"),
        ("Tags", "workloadId", "tag_value"),
    ]
    names = ("sourceColumn", "destination", "transform")
    profile = {
        "version": "ruhroh_focus_attribution_profile_v1",
        "profileId": "synthetic",
        "provider": "synthetic",
        "focusVersion": "1.4",
        "sourceSelectors": [dict(zip(names, entry, strict=True)) for entry in selectors],
        "privacyClassification": "restricted",
    }
    full = COST | {"ResourceId": " call ", "Tags": '{"z": "triage", "a": "other"}'}
    empty = COST | {"ResourceId": " ", "Tags": "not JSON"}
    costs = [full, empty, COST | {"Tags": '{"huge": 1e999}'}]
    rows = imported(request(costs) | {"attributionProfile": profile})["normalizedRows"]
    found = [[row.get(name) for _, name, _ in selectors] for row in rows]
    assert found == [["call", sha256("call"), "triage"], [None] * 3, [None] * 3]


@pytest.mark.parametrize("write", [json.dumps, lambda value: value])
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"Elements": [x]}])
def test_commitments_are_found_in_every_shape(write, wrap):
    applied = [COMMITMENT, COMMITMENT | {"ContractId": "gone"}, {"ContractId": "year"}]
    costs = [COST | {"ContractApplied": write(wrap(entry))} for entry in applied]
    report = imported(request(costs))["report"]
    coverage = report["relationshipCoverage"][2]
    assert (coverage["referenced"], coverage["matched"], coverage["missing"]) == (2, 1, 1)
    assert report["readiness"] == "review_required"


def test_references_are_counted_from_groups():
    costs = [(("a", "1"), 900), ((" a", 1), 100), (("b", "1"), 20), (("c", "1"), 3), (("d", ""), 5)]
    found = RELATIONSHIPS[0].coverage(costs, [(("a", "1"), 1), (("b", "1"), 2)])
    assert (found.referenced, found.matched, found.ambiguous, found.missing) == (1023, 1000, 20, 3)


@pytest.mark.parametrize(
    ("datasets", "blocker"),
    [
        ({"InvoiceDetail": []}, "invoice_detail has 1 missing"),
        ({"BillingPeriod": [PERIOD, PERIOD]}, "billing_period has 0 missing and 1 ambiguous"),
        ({"costs": [COST | {"BillingPeriodEnd": "2026-04-01T00:00:00.0Z"}]}, "has 1 missing"),
        ({"costs": [COST | {"x_Own": "", "Zone": ""}]}, "outside the catalog: Zone and x_Own"),
        ({"ContractCommitment": [COMMITMENT, {}]}, "row 2: the mandatory column ContractId"),
        ({"ContractCommitment": "ContractCommitmentId\n"}, "lacks the mandatory column ContractId"),
    ],
)
def test_data_that_falls_short_needs_review(datasets, blocker):
    assert blocker in blockers(request(**datasets))


@pytest.mark.parametrize(
    ("path", "value", "blocker"),
    [
        ("specLock.focusVersion", "1.3", "must pin the ratified"),
        ("catalog.focusVersion", "1.3", "catalog.focusVersion"),
        ("catalog.modelRef.sha256", OTHER, "catalog.modelRef"),
        ("specLockRef.sha256", OTHER, "another lock"),
        ("catalogRef.sha256", OTHER, "another catalog"),
        ("conformanceReportRefs.0", None, "one ref for each"),
        ("mappingPack.mappings.0", None, "leaves out: BilledCost"),
        ("datasets.3", None, "ContractCommitment is missing"),
        ("datasets.3.dataset", "BillingPeriod", "BillingPeriod is given more than once"),
        ("datasets.0.records.0.SkuId", "edited", "does not have the SHA-256"),
        ("conformanceReports.0", None, "CostAndUsage has 0 conformance reports"),
        ("conformanceReports.1.dataset", "CostAndUsage", "CostAndUsage has 2 conformance reports"),
        ("conformanceReports.0.status", "unavailable", "has the status unavailable"),
        ("conformanceReports.0.rules.0.status", "failed", "lists a failed rule"),
        ("conformanceReports.0.requirements.errors", 1, "lists a failed rule"),
        ("conformanceReports.0.focusVersion", "1.3", "another FOCUS release"),
        ("conformanceReports.0.releaseStatus", "preview", "another FOCUS release"),
        ("conformanceReports.0.validator.version", "2", "another validator"),
        ("conformanceReports.0.validator.commitSha", "c" * 40, "another validator"),
        ("conformanceReports.0.inputRef.sha256", OTHER, "other bytes"),
    ],
)
def test_evidence_that_is_not_pinned_needs_review(path, value, blocker):
    assert blocker in blockers(changed(request(), path, value))


def test_a_preview_lock_needs_review():
    document = changed(request(), "specLock.releaseStatus", "preview")
    assert "ratified" in blockers(changed(document, "specLock.specification.ref", "b" * 40))


@pytest.mark.parametrize(
    ("costs", "path", "value", "message"),
    [
        ("a", "text", "a,a\n", "text: the header repeats"),
        ("a", "text", 'a\n"open', "text: line 2 is not CSV"),
        ("a", "text", None, "text\n  Field required"),
        (b"a", "bytesBase64", "YWJj", "bytesBase64: is not a readable Parquet"),
        (b"a", "bytesBase64", "?", "bytesBase64: is not base64"),
        (None, "records.0.Tags", float("nan"), "records: has a number"),
        (None, "sourceRef.path", "/bill.csv", "must be a relative path"),
    ],
)
def test_unreadable_input_is_refused(costs, path, value, message):
    with pytest.raises(ValueError, match=message):
        import_datasets(changed(request(costs), f"datasets.0.{path}", value), NOW)


def test_parquet_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ruhroh_assets.ruhroh.focus_parquet.INLINE_CELLS", len(COST) - 1)
    with pytest.raises(ValueError, match="split the export"):
        import_datasets(request(parquet()), NOW)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("report.releaseStatus", "preview"),
        ("report.blockers", ["something"]),
        ("report.datasets.0.sourceRows", 2),
        ("report.datasets.0.unknownColumns", ["x_Own"]),
        ("report.currencies.0.sourceAmountDecimal", "3"),
        ("report.currencies.0.sourceAmountDecimal", "2.50"),
        ("report.relationshipCoverage.0.missing", 1),
        ("bundle.datasets.0.dataset", "CostAndUsage"),
    ],
)
def test_a_document_that_contradicts_itself_is_invalid(path, value):
    output, name = changed(imported(request()), path, value), path.partition(".")[0]
    with pytest.raises(ValueError, match=r"must|can't be ready"):
        {"report": ImportReport, "bundle": DatasetBundle}[name].model_validate(output[name])


@pytest.mark.integration
def test_only_parquet_loads_pyarrow():
    script = "import sys, ruhroh_assets.ruhroh.focus_import; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
