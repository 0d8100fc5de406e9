import pytest

from ruhroh_assets.analysis.findings.detectors import FindingsDocument, build_findings
from ruhroh_assets_tests.analysis.documents import NOW, changed, refusal
from ruhroh_assets_tests.analysis.findings.samples import ASSESSMENT, FLAGS, OTHER, TRACE

SEEN, UNSEEN, BLIND = ("confirmed", "high"), ("candidate", "low"), ("not_observable", "none")


def build(*assessments):
    document = build_findings({"assessments": list(assessments)}, NOW)
    FindingsDocument.model_validate(document)
    return document


def verdict(assessment):
    (finding,) = build(assessment)["findings"]
    return finding["status"], finding["confidence"]


@pytest.mark.parametrize(
    ("detector", "measurements", "expected"),
    [
        ("context_amplification", {"turnInputTokens": [5, 5, 6], "repeatedInputTokens": 1}, SEEN),
        ("context_amplification", {"turnInputTokens": [5, 7, 6], "repeatedInputTokens": 1}, UNSEEN),
        ("context_amplification", {"turnInputTokens": [5, 6], "repeatedInputTokens": 0}, UNSEEN),
        ("context_amplification", {"turnInputTokens": [5, 6]}, UNSEEN),
        ("context_amplification", {"turnInputTokens": [5], "repeatedInputTokens": 1}, BLIND),
        ("retry_loop_amplification", {"retryCount": 2, "equivalentRetryCount": 1}, SEEN),
        ("retry_loop_amplification", {"retryCount": 0, "equivalentRetryCount": 0}, UNSEEN),
        ("retry_loop_amplification", {"equivalentRetryCount": 1}, BLIND),
        ("unnecessary_reasoning", {"reasoningTokens": 9, "lowerReasoningTokens": 0}, SEEN),
        ("unnecessary_reasoning", {"reasoningTokens": 9, "lowerReasoningTokens": 9}, UNSEEN),
        ("unnecessary_reasoning", {"reasoningTokens": 9}, BLIND),
        ("cache_misuse", {"cacheEligibleInputTokens": 9, "cachedInputTokens": 0}, SEEN),
        ("cache_misuse", {"cacheEligibleInputTokens": 9, "cachedInputTokens": 1}, UNSEEN),
        ("cache_misuse", {"cacheEligibleInputTokens": 0, "cachedInputTokens": 0}, UNSEEN),
        ("cache_misuse", {"cacheEligibleInputTokens": 9}, BLIND),
        ("rework", {"revertedOrReplacedChanges": 1.7e308}, SEEN),
        ("rework", {"revertedOrReplacedChanges": 0}, UNSEEN),
        ("rework", {}, BLIND),
        ("unpinned_model_alias", {"observedModelFingerprints": ["fp", "FP"]}, SEEN),
        ("unpinned_model_alias", {"observedModelFingerprints": ["fp", "fp"]}, UNSEEN),
        ("unpinned_model_alias", {"observedModelFingerprints": []}, BLIND),
    ],
)
def test_detectors(detector, measurements, expected):
    assert verdict({**ASSESSMENT, "detectorId": detector, "measurements": measurements}) == expected


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("", ...),
        *((f".{flag}", False) for flag in FLAGS),
        (".evidenceRefs", []),
        (".evidenceRefs", [TRACE]),
        (".evidenceRefs", [{**TRACE, "artifact": "copy.jsonl"}]),
        (".evidenceRefs", [{**TRACE, "pointer": "/3"}]),
    ],
)
def test_only_a_full_countercase_with_its_own_evidence_confirms(path, value):
    weakened = changed(ASSESSMENT, f"controlledCountercase{path}", value)
    assert verdict(weakened) == ("candidate", "medium")


@pytest.mark.parametrize(("pointer", "status"), [("/10", "confirmed"), ("/1/cost", "candidate")])
def test_separate_parts_of_one_file_are_separate_evidence(pointer, status):
    pointed = changed(ASSESSMENT, "evidenceRefs", [{**TRACE, "pointer": "/1"}])
    both = changed(pointed, "controlledCountercase.evidenceRefs", [{**TRACE, "pointer": pointer}])
    assert verdict(both)[0] == status


def test_findings_keep_their_order_and_merge_their_evidence():
    blind = changed({**ASSESSMENT, "detectorId": "cache_misuse"}, "scope.scenarioId", "edits")
    document = build(ASSESSMENT, blind)
    first, second = document["findings"]
    assert (first["id"], second["id"]) == ("rework:synthetic:suite", "cache_misuse:synthetic:edits")
    assert first["scope"]["runIds"] == ["Z", "a", "b"]
    assert first["evidenceRefs"] == [TRACE, OTHER]
    assert first["measurements"] == ASSESSMENT["measurements"]
    assert first["detectorVersion"] == "1.0.0"
    assert second["confirmationChecks"]["equalQuality"] is True
    assert document["counts"] == {"confirmed": 1, "candidate": 0, "not_observable": 1}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("detectorId", "secret"),
        ("scope", ...),
        ("measurements.note", "secret"),
        ("measurements.Messages", ["secret"]),
        ("measurements.note", {"text": "secret"}),
        *(("measurements.files", value) for value in (True, None, [], float("inf"), [10**400])),
        ("measurements.retryCount", -1),
        ("evidenceRefs.0.sha256", "secret"),
        *(("evidenceRefs.0.artifact", path) for path in ("/secret", "a/../secret", "C:\\secret")),
    ],
)
def test_bad_input_is_refused_without_quoting_it(path, value):
    said = refusal(build, changed(ASSESSMENT, path, value))
    assert said.startswith("assessments[0].")
    assert path.split(".")[-1] in said
    assert "secret" not in said
    assert len(said.splitlines()) == 1


def test_created_at_must_be_a_real_time():
    request = {"assessments": [], "createdAt": "2026-02-30T00:00:00Z"}
    assert refusal(build_findings, request, NOW).startswith("createdAt")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("counts.confirmed", 2),
        ("counts.not_observable", 1),
        ("findings.0.confirmationChecks.equalQuality", False),
        ("findings.0.evidenceRefs", []),
        ("findings.0.evidenceRefs", [TRACE, TRACE]),
    ],
)
def test_stored_findings_must_agree_with_themselves(path, value):
    stored = changed(build(ASSESSMENT), path, value)
    assert path.split(".")[-1] in refusal(FindingsDocument.model_validate, stored)
