"""References and validation in the reconciliation. A small program stands in for the validator."""

import gzip
import json
import sys

import pytest

from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.billing.focus_evidence import SUPPORTING
from ruhroh_assets.core.tables import from_parquet
from ruhroh_assets.report.views import view_of
from ruhroh_assets.sources.focus import focus_evidence
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.focus_bills import JULY, PRIVATE, charges, focus_study, invoice
from ruhroh_assets_tests.studies import MONTHS, compute, write_csv

pytestmark = pytest.mark.integration

BY_TAG = {"columns": {"target": "Tags.agent"}}
STAND_IN = """
import pathlib, sys
given = lambda flag: pathlib.Path(sys.argv[sys.argv.index(flag) + 1])
assert "--block-download" in sys.argv and pathlib.Path("focus_validator/codes.csv").exists()
bill = given("--data-file").read_text()
assert given("--data-file").suffix == ".csv" and "BilledCost" in bill
pathlib.Path("validator.log").write_text(bill)
def answer(mark):
    tests = f'<testcase name="A-1 :: x"/><testcase name="B-2 :: x">{mark}</testcase>'
    given("--output-destination").write_text(f"<testsuite>{tests}</testsuite>")
"""


def reconcile(study, window="all"):
    """Return the value and its `reconciled`, after checking that no public part is private."""
    state = compute(study, window)
    stored, view = state.get(CostReconciliation), view_of("cost_reconciliation", state)
    public = [stored.files.get(stored.FILE), stored.verdicts, stored.summary, stored.details, view]
    assert PRIVATE not in str(public)
    return stored, next(verdict for verdict in stored.verdicts if verdict.name == "reconciled")


def shown(study, window="all"):
    sources = Sources(Study.open(study))
    return view_of("cost_reconciliation", WindowState.of(sources, sources.window(window)))


def counts(stored):
    return {
        entry["relationship"]: (entry["matched"], entry["missing"], entry["ambiguous"])
        for entry in stored.json(stored.FILE)["focus"]["relationships"]
    }


def test_supporting_files_are_checked_and_never_summed(tmp_path):
    applied = json.dumps({"Elements": [{"ContractId": "c", "ContractCommitmentId": "1"}]})
    period = {"InvoiceIssuerName": "Nimbus", **JULY}
    files = {
        "costs.csv": charges(InvoiceId=PRIVATE, InvoiceDetailId="1", ContractApplied=applied),
        "invoice.csv": [invoice("1")],
        "periods.csv": [period | {"BillingPeriodStart": "2026-07-01 02:00+02:00"}],
        "periods-again.csv": [period],
        "contracts.csv": [{"ContractId": "c", "ContractCommitmentId": "1"}],
    }
    stored, verdict = reconcile(focus_study(tmp_path, files, BY_TAG, windows=MONTHS), "july")
    assert verdict.passed
    assert list(counts(stored).values()) == [(2, 0, 0)] * 3
    assert stored.json(stored.FILE)["currencies"]["USD"]["total"] == "20"
    assert "777" in from_parquet(stored.files[SUPPORTING])["amount"].to_pylist()
    assert {file["status"] for file in stored.json(stored.FILE)["focus"]["files"]} == {
        "not validated"
    }
    assert shown(tmp_path, "july").headline.endswith("FOCUS files: 5 not validated.")


def test_broken_references_in_scope_are_counted_and_withhold_the_figure(tmp_path):
    lines = {"one": "bench", "twice": "bench", "lost": "bench", "theirs": "chat"}
    costs = [
        row
        for line, team in lines.items()
        for row in charges(InvoiceId=PRIVATE, InvoiceDetailId=line, x_Team=team)
    ]
    files = {"costs.csv": costs, "invoice.csv": [invoice("one"), *[invoice("twice")] * 2]}
    study = focus_study(tmp_path, files, BY_TAG | {"only": {"x_Team": "bench"}})
    stored, verdict = reconcile(study)
    assert counts(stored) == {"cost_to_invoice_detail": (2, 2, 2)}
    assert "Of 6 references to InvoiceDetail, 2 found no record and 2 found" in verdict.message
    assert not stored.json(stored.FILE)["ready"]


def test_a_changed_invoice_makes_a_dated_window_stale(tmp_path):
    files = {"costs.csv": charges(), "invoice.csv": [invoice("1")]}
    study = focus_study(tmp_path, files, BY_TAG, windows=MONTHS)
    reconcile(study, "july")
    write_csv(study / "focus" / "invoice.csv", [invoice("2")])
    sources = Sources(Study.open(study))
    assert "cost_reconciliation" not in WindowState.of(sources, sources.window("july")).current


def test_supporting_files_alone_give_no_total(tmp_path):
    stored, _ = reconcile(focus_study(tmp_path, {"invoice.csv": [invoice("1")]}))
    assert not stored.has(stored.FILE)
    assert "1 InvoiceDetail row" in str(shown(tmp_path))


@pytest.mark.parametrize(("column", "total"), [("EffectiveCost", "20"), ("BilledCost", "0")])
def test_prepaid_use_is_not_free_until_the_study_chooses(tmp_path, column, total):
    files = {"costs.csv": charges(BilledCost="0")}
    stored, verdict = reconcile(focus_study(tmp_path, files, BY_TAG))
    assert not stored.json(stored.FILE)["ready"]
    assert "billed at 0 or in part: 2 rows" in verdict.message
    chosen = {"columns": BY_TAG["columns"] | {"amount": column}}
    statement = reconcile(focus_study(tmp_path, files, chosen))[0].json(CostReconciliation.FILE)
    assert statement["currencies"]["USD"]["total"] == total
    free = [f"{name} was charged 0.00 USD" for name in "ab" if total == "0"]
    assert [blocker.partition(",")[0] for blocker in statement["blockers"]] == free


def install(folder, ending):
    packages = folder / "lib" / "python3.12" / "site-packages"
    for path in (packages / "focus_validator", packages / "focus_validator-2.2.1.dist-info"):
        path.mkdir(parents=True, exist_ok=True)
    (packages / "focus_validator" / "codes.csv").touch()
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / "validate").write_text(f"#!{sys.executable} -S\n{STAND_IN}{ending}\n")
    (folder / "bin" / "validate").chmod(0o755)


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("answer('<skipped/>')", "passed", None),
        (f"answer('<failure>{PRIVATE}</failure>')", "failed", "fails 1 rule of the validator: B-2"),
        ("raise ValueError(bill)", "not validated", "(ValueError in <module>)"),
        ("given('--output-destination').write_text(bill)", "not validated", "not well-formed"),
    ],
)
def test_the_validators_result_is_stored_without_its_text(tmp_path, ending, status, said):
    install(tmp_path / "env", ending)
    options = BY_TAG | {"validator": "env/bin/validate"}
    study = focus_study(tmp_path, {"costs.csv": charges()}, options)
    plain = study / "focus" / "costs.csv"
    plain.rename(packed := plain.with_suffix(".csv.gz"))
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    stored, verdict = reconcile(study)
    [file] = stored.json(stored.FILE)["focus"]["files"]
    assert (file["status"], file["validatorVersion"]) == (status, "2.2.1")
    assert said in verdict.message if said else verdict.passed
    assert stored.json(stored.FILE)["ready"]
    assert not list(study.rglob("validator.log"))


def test_installing_a_missing_validator_makes_the_result_stale(tmp_path):
    options = BY_TAG | {"validator": {"path": "env/bin/validate"}}
    study = focus_study(tmp_path, {"costs.csv": charges()}, options)
    assert "not validated: there is no program" in reconcile(study)[1].message
    install(tmp_path / "env", "answer('')")
    sources = Sources(Study.open(study))
    assert "cost_reconciliation" not in WindowState.of(sources, sources.window("all")).current


def test_letting_the_validator_run_makes_the_result_stale(tmp_path):
    options = BY_TAG | {"validator": {"path": "env/bin/validate"}}
    study = focus_study(tmp_path, {"costs.csv": charges()}, options)
    install(tmp_path / "env", "answer('')")
    (program := tmp_path / "env/bin/validate").chmod(0o644)
    assert "could not start" in reconcile(study)[1].message
    program.chmod(0o755)
    sources = Sources(Study.open(study))
    assert "cost_reconciliation" not in WindowState.of(sources, sources.window("all")).current


def test_the_validator_runs_only_when_asked_and_once_for_all_windows(tmp_path):
    log = tmp_path / "started"
    install(tmp_path / "env", f"open({str(log)!r}, 'a').write('x'); answer('')")
    rows = charges() + charges(ChargePeriodStart="2026-06-01T00:00:00Z")
    options = BY_TAG | {"validator": "env/bin/validate"}
    study = focus_study(tmp_path, {"costs.csv": rows}, options, windows=MONTHS)
    sources = Sources(Study.open(study))
    files = [file for w in sources.select() for file in focus_evidence.load(sources, w).files]
    assert not log.exists()
    assert [file.validate().status for file in files] == ["passed"] * 2
    assert log.read_text() == "x"
