"""A study that release 7f180ee signed."""

import json
import tarfile

import pytest

from ruhroh_assets.decision.bundle import MANIFEST
from ruhroh_assets.decision.signature import SIGNATURE, STATEMENT, Basis
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.review.bundle_files import BILLS, Documents
from ruhroh_assets.review.figures import recount
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets_tests.review.signed import bundle_of, edited, new_key, run, sign, write
from ruhroh_assets_tests.studies import cli
from ruhroh_assets_tests.support import FIXTURES

pytestmark = pytest.mark.integration

LEAK = b"a-7-"  # how its run ids start


@pytest.fixture
def study(tmp_path):
    with tarfile.open(FIXTURES / "releases/synthetic-7f180ee.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "study"


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_its_bundle_verifies_with_a_warning(study):
    signers = study.with_name("allowed_signers")
    said = cli("verify", study / "decisions/july/1/public", "--signers", signers).stdout
    assert 'owner@example.com signed "continue"' in said and "An earlier version wrote" in said


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("currencies.USD.total", "total is 1, but byKind gives 12"),
        ("bills.0.currencies.USD.byMatchClass.exact", "the sum of its bills gives 1"),
    ],
)
def test_an_edit_of_its_bills_is_caught(study, path, cause):
    files = edited(files_in(study / "decisions/july/1/public"), BILLS, path, "1")
    [fault, *_] = verify_bundle(write(study / "edited", files)).errors
    assert "is not the evidence that was signed" in fault.finding

    names = files.keys() - {MANIFEST, STATEMENT, SIGNATURE}
    documents = Documents.of({name: json.loads(files[name]) for name in names})
    assert any(cause in fault.finding for fault in recount(documents).faults)


def test_its_signature_is_judged_by_the_same_inputs_and_conclusions(study):
    """No source, setting or review differs. The conclusions that do were corrected since."""
    assert window_json(run(study))["decision"]["signature"]["changes"] == [
        "business value went from supported to inconclusive.",
        "the cost per accepted outcome went from 0.6 USD to withheld.",
        "stop rule 2 went from fired to unchecked.",
        "the number of open items went from 0 to 3.",
        "the check reconciled of cost_reconciliation went from passed to failed.",
    ]


@pytest.mark.parametrize("holds", [True, False])
def test_it_is_no_longer_exported_and_signing_again_leaves_it_unchanged(study, monkeypatch, holds):
    changes = [] if holds else ["sources/a-7-1.csv changed."]
    monkeypatch.setattr(Basis, "changed_conclusions", lambda *_: changes)
    frozen = files_in(study / "decisions/july/1")
    assert any(LEAK in content for name, content in frozen.items() if name.startswith("public/"))
    state = run(study)
    assert window_json(state)["decision"]["signature"]["holds"] == holds
    assert "decisions/july/1/public should not be shared" in window_json(state)["bundle_warning"]
    assert view_of("public_bundle", state).lines[0] == window_json(state)["bundle_warning"]
    files = bundle_of(state)
    assert SIGNATURE not in files and not any(LEAK in content for content in files.values())
    assert not verify_bundle(write(study / "unsigned", files)).errors

    changes.clear()
    key = new_key(study, "owner")
    state = sign(study, state, key)
    files = bundle_of(state)
    assert "bundle_warning" not in window_json(state)
    assert not any(LEAK in content for content in files.values())
    result = verify_bundle(write(study / "signed", files), key.with_suffix(".signers"))
    assert not result.errors and not result.warnings
    assert files_in(study / "decisions/july/1") == frozen
