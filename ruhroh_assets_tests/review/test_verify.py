import json
import os
import subprocess
import sys

import pytest

from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.limits import BUNDLE_FILE_BYTES
from ruhroh_assets.core.privacy import _ADDED_PUBLIC_ROLES
from ruhroh_assets.decision.bundle import CLAIM, MANIFEST, PACKET, role_of
from ruhroh_assets.decision.signature import SIGNATURE, STATEMENT
from ruhroh_assets.review.bundle_files import BILLS, BUDGETS, FRONTIER, OUR_CONTRACTS
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets_tests.review.signed import (
    bundle_of,
    edited,
    new_key,
    ready_study,
    rehashed,
    run,
    sealed,
    sign,
    write,
)
from ruhroh_assets_tests.studies import cli, compute, table_study

pytestmark = pytest.mark.integration

COST = "technicalEvidence.unitEconomics.costPerAcceptedOutcome.amount"


@pytest.fixture
def errors(tmp_path):
    def check(files, signers=None):
        found = verify_bundle(write(tmp_path / "bundle", files), signers).errors
        return "\n".join(fault.finding for fault in found)

    return check


def relisted(files, change):
    listing = json.loads(files[MANIFEST])
    listing["files"] = sorted(change(listing["files"]), key=lambda entry: entry["path"])
    return files | {MANIFEST: document_bytes(sealed(listing))}


def test_it_says_what_each_kind_of_bundle_proves(july, tmp_path):
    said = cli("verify", write(tmp_path / "a", july.unsigned)).stdout
    assert "not signed, so it proves only that it is consistent" in said
    assert "Not checked:" in said and "named by hash but stay behind" in said
    assert (
        "is not signed" in cli("verify", tmp_path / "a", "--signers", july.signers, exits=1).stdout
    )
    assert "Whose key signed it" in cli("verify", write(tmp_path / "b", july.signed)).stdout
    said = cli("verify", tmp_path / "b", "--signers", july.signers).stdout
    assert 'owner@example.com signed "continue"' in said and "Whose key" not in said


@pytest.mark.parametrize("kind", ["unsigned", "signed"])
def test_changing_removing_or_adding_any_file_fails(july, errors, kind):
    files = getattr(july, kind)
    assert not errors(files)
    for name, content in files.items():
        assert name in errors(files | {name: content + b"\n"})
        assert name in errors({other: files[other] for other in files.keys() - {name}})
    for name in ("extra.json", ".hidden"):
        assert f"{name}: was added" in errors(files | {name: b"{}"})


def test_no_byte_of_the_manifest_can_change(july, errors):
    files, content = july.unsigned, july.unsigned[MANIFEST]
    for at in range(0, len(content), 29):
        changed = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        assert MANIFEST in errors(files | {MANIFEST: changed})


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        (PACKET, COST, 0.3, "outcome of a is 0.3, but cost-reconciliation.json gives 0.6"),
        (PACKET, "technicalEvidence.unitEconomics.tokensPerAcceptedOutcome", 5, "tokens per"),
        (PACKET, "technicalEvidence.traceFindings.notObservable", 0, "notObservable findings"),
        (PACKET, "technicalEvidence.containment.budgetStatus", "within", "budget status of a"),
        (PACKET, "readiness", "decision_ready", "decision_ready needs a signed decision"),
        (PACKET, "sourceRefs.findings.sha256", "0" * 64, "refers to findings.json by another"),
        (PACKET, "sourceRefs.findings.path", "other.json", "which the manifest does not name"),
        (BILLS, "targets.b.perAcceptedOutcome.USD", "0.1", "is 0.1, but its total over"),
        (BILLS, "targets.b.accepted", 12, "is 12, but benchmark-claim.json gives 10"),
        (BILLS, "targets.a.currencies.USD.total", "1", "total is 1, but byKind gives 6"),
        (CLAIM, "targetSummaries.0.usage.totalTokens", 1, "breaks its contract"),
        (CLAIM, "targetSummaries.0.usage.meanTotalTokens", 1, "meanTotalTokens is 1"),
        (CLAIM, "scenarioResults.0.passRateCi95.lower", 0.8, "differs from its counts"),
        (CLAIM, "pairwiseComparisons.0.passRateDelta", 0.5, "passRateDelta is 0.5"),
        (CLAIM, "pairwiseComparisons.0.scenarioId", "other", "lacks a target, row or figure"),
        (CLAIM, "pairwiseComparisons.0.scenarioId", [], "[0].scenarioId: must be a valid string"),
        (CLAIM, "tool.name", "/home/someone/tool", "shows a path on a machine"),
        (CLAIM, "version", ["x"], "has a version that is not known"),
        (FRONTIER, "targets.0.identity", {}, "differs from that in benchmark-claim.json"),
        (BUDGETS, "targets.a.status", "within", "status must be the worst"),
        ("suite.json", "efficiency.qualityFloor", 0.9, "but suite.json gives 0.9"),
        (CLAIM, "source.runIndex.path", "../x", "a path that leaves the bundle"),
        (MANIFEST, "publishable", True, "publishable does not follow"),
        (MANIFEST, "window", "june", "window does not follow"),
        (MANIFEST, "files.0.path", "../study/bill.csv", "a path that leaves the bundle"),
        (MANIFEST, "files.0.path", "/elsewhere", "a path that leaves the bundle"),
        (MANIFEST, "version", "ruhroh_assets_bundle_manifest_v3", "not in a format"),
    ],
)
def test_an_edit_is_caught_though_the_hashes_are_put_right(july, errors, name, path, value, cause):
    assert cause in errors(edited(july.unsigned, name, path, value))


def test_a_draft_packet_is_recomputed_from_the_claim(tmp_path, errors):
    files = bundle_of(compute(table_study(tmp_path / "study")))
    assert not errors(files)
    cheaper = edited(files, PACKET, "targets.a.unitEconomics.costPerAcceptedOutcome.amount", 0.1)
    assert "is 0.1, but benchmark-claim.json gives 0.271" in errors(cheaper)


def test_listing_an_added_file_or_unlisting_a_removed_one_does_not_help(july, errors):
    files = july.unsigned
    for name, cause in (("suite.2.json", "nothing refers"), ("stop-rules.2.json", "not a public")):
        entry = {"role": role_of(name), "path": name, "sha256": sha256(files["suite.json"])}
        added = relisted(files | {name: files["suite.json"]}, lambda listed, e=entry: [*listed, e])
        assert cause in errors(added)
    fewer = relisted(files, lambda listed: [entry for entry in listed if entry["path"] != BILLS])
    assert f"refers to {BILLS}" in errors({name: fewer[name] for name in fewer.keys() - {BILLS}})


def test_what_only_a_signature_can_catch(july, errors):
    reworded = (PACKET, "tiers.businessValue.reasons.0", "Better than ever.")
    assert not errors(edited(july.unsigned, *reworded))
    assert "is not the evidence that was signed" in errors(edited(july.signed, *reworded))
    assert f"{MANIFEST}: is not the evidence" in errors(
        edited(july.signed, MANIFEST, "notIncluded.0.sha256", "0" * 64)
    )
    assert "another decision" in errors(edited(july.signed, PACKET, "decision.action", "stop"))
    signing = (STATEMENT, SIGNATURE)
    bare = relisted(july.signed, lambda listed: [e for e in listed if e["path"] not in signing])
    assert "lacks its signature" in errors({name: bare[name] for name in bare.keys() - signing})


def test_half_a_character_in_a_signed_claim_is_a_fault_and_no_crash(july, errors):
    cut = july.signed[CLAIM].replace(b'"blockers": [\n', b'"blockers": ["\\ud800",\n', 1)
    assert cut != july.signed[CLAIM]
    assert f"{CLAIM}: is not the evidence" in errors(rehashed(july.signed, CLAIM, cut))


def test_a_wrong_key_a_changed_byte_and_another_window_have_their_own_messages(
    july, errors, tmp_path
):
    stranger = new_key(tmp_path, "stranger").with_suffix(".signers")
    assert "which" in (said := errors(july.signed, stranger)) and "does not allow" in said
    stranger.write_text(july.signers.read_text().replace(" ", ' namespaces="git" ', 1))
    assert "does not allow" in errors(july.signed, stranger)

    assert errors(july.signed | {CLAIM: july.signed[CLAIM].replace(b"10", b"11", 1)}) == (
        f"{CLAIM}: has changed: it no longer has the hash in the manifest."
    )
    forged = edited(july.signed, STATEMENT, "predicate.action", "stop")
    assert "changed or replaced after the signing" in errors(forged, july.signers)

    study = ready_study(tmp_path)
    june = bundle_of(sign(study, run(study, "june"), july.key))
    copied = {name: june[name] for name in (STATEMENT, SIGNATURE)}
    mended = rehashed(rehashed(july.signed, STATEMENT, june[STATEMENT]), SIGNATURE, june[SIGNATURE])
    for files in (july.signed | copied, july.unsigned | copied, mended):
        first = errors(files, july.signers).splitlines()[0]
        assert first.endswith("was signed for another window: june, and this bundle is of july.")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.symlink_to(path.parent.parent / "outside"), "is a link"),
        (os.mkfifo, "is not a plain file"),
        (os.mkdir, "is not a plain file"),
        (lambda path: path.touch() or os.truncate(path, BUNDLE_FILE_BYTES + 1), "than the limit"),
    ],
)
def test_only_plain_files_of_a_bounded_size_are_read(july, tmp_path, make, cause):
    folder = write(tmp_path / "bundle", july.unsigned)
    (folder / CLAIM).rename(tmp_path / "outside")
    make(folder / CLAIM)
    assert cause in cli("verify", folder, exits=1).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[" * 100_000, "nested more than"),
        (b'{"a":' * 200 + b"1" + b"}" * 200, "nested more than"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'{"a": 1e999}', "not valid JSON"),
        (b"\xff", "not valid JSON"),
        (b"[]", "not a JSON object"),
    ],
    ids=range(7),
)
def test_text_that_is_no_document_is_named(july, errors, content, cause):
    assert cause in errors(rehashed(july.unsigned, "suite.json", content))
    assert cause in errors(july.unsigned | {MANIFEST: content})


def test_a_wrong_path_has_a_remedy_and_json_stays_one_document(july, tmp_path):
    assert "STUDY/evidence/WINDOW/public" in cli("verify", july.study, exits=1).stdout
    found = json.loads(cli("verify", tmp_path / "absent", "--json", exits=1).stdout)
    assert not found["ok"] and "can't be opened" in found["errors"][0]
    assert "can't be opened" in cli("verify", tmp_path, "--signers", tmp_path / "x", exits=1).output


@pytest.mark.parametrize(
    ("text", "encoding", "fault"),
    [
        ("", "utf-8", "has no key with a name before it"),
        ("{key}", "utf-8", "line 1: has no name before its key"),
        ("# me@example.com {key}", "utf-8", "has no key with a name before it"),
        ("me@example.com {key}", "utf-16", "line 1: is not UTF-8 text"),
        ('# Owners\r\nme@example.com namespaces="ruhroh-assets-decision"\t{key}', "utf-8", None),
    ],
)
def test_a_signers_file_that_names_no_key_is_blamed_and_not_the_bundle(
    july, tmp_path, text, encoding, fault
):
    key = july.key.with_suffix(".pub").read_text()
    (signers := tmp_path / "signers").write_text(text.format(key=key), encoding)
    folder = write(tmp_path / "bundle", july.signed)
    said = " ".join(
        cli("verify", folder, "--signers", signers, exits=1 if fault else 0).output.split()
    )
    assert (fault or "me@example.com signed") in said
    assert "does not verify" not in said


def test_each_of_our_public_roles_has_a_contract():
    assert set(_ADDED_PUBLIC_ROLES) <= {*OUR_CONTRACTS, role_of(STATEMENT), role_of(SIGNATURE)}


def test_it_loads_neither_dagster_nor_a_study(july, tmp_path):
    command = [sys.executable, "-X", "importtime", "-c", "import ruhroh_assets.cli as c; c.main()"]
    folder = write(tmp_path / "bundle", july.signed)
    done = subprocess.run([*command, "verify", folder], capture_output=True, text=True, check=True)
    assert "ruhroh_assets.review.verify" in done.stderr
    assert "dagster" not in done.stderr and "ruhroh_assets.study" not in done.stderr
