"""What a bundle keeps back, and what a study may declare public."""

import json
import re

import pyarrow as pa
import pytest

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.decision.bundle import CLAIM, INDEX
from ruhroh_assets.decision.context import PublicSettings
from ruhroh_assets.decision.public.redaction import MESSAGE, WITHHELD, Names, Pseudonyms
from ruhroh_assets.review.signing import Proposal
from ruhroh_assets.review.verify import verify_bundle
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.review.making import review
from ruhroh_assets_tests.review.signed import bundle_of, new_key, ready_study, run, sign, write
from ruhroh_assets_tests.studies import MONTHS, compute, run_row, run_rows, table_study


def text_of(state):
    return b"".join(bundle_of(state).values()).decode()


def assert_verifies(state, folder):
    assert not verify_bundle(write(folder / "bundle", bundle_of(state))).errors


def scenario_per_task():
    return [
        run_row(
            target, task, trial=trial, scenario=f"task-{task}", run_id=f"r:{target}{task}{trial}"
        )
        for target in "ab"
        for task in range(8)
        for trial in range(2)
    ]


@pytest.mark.parametrize("scope", [{"only": {"api_key": "ours"}, "target": "a"}, {}])
@pytest.mark.integration
def test_no_id_task_estimate_or_other_spend_leaves(tmp_path, scope):
    rows = [
        run_row("a", n, month=month, cost="0.123457", cost_basis="estimated")
        | {"run_id": f"customer{month}{n}@example.com", "task": f"patient{month}{n}"}
        | {"input_tokens": 30_000 if n == 3 else 300, "status": "review" if n == 9 else "passed"}
        for month in (6, 7)
        for n in range(30)
    ]
    windows = [MONTHS[0], MONTHS[1] | {"baseline": "june"}]
    bills = [{"path": "patient71.csv", "format": "table"} | scope]
    table_study(tmp_path, rows, windows=windows, budgets={"tokens": 20_000}, bills=bills)
    bill = "date,api_key,amount_usd\n2026-07-02,ours,4\n2026-07-02,theirs,7719.31\n"
    (tmp_path / "patient71.csv").write_text(bill)
    compute(tmp_path, "july")
    reason = "Like patient62, customer71@example.com cost $7,719.31"
    state = review(tmp_path, "exclude-run", "customer71@example.com", window="july", reason=reason)
    assert not re.findall(
        r"example\.com|patient|0\.12345|3\.5802|7,?719\.3|7,?723\.3", text_of(state)
    )
    assert_verifies(state, tmp_path)


@pytest.mark.integration
def test_a_scenario_that_is_a_task_has_one_pseudonym_and_its_order_says_nothing(tmp_path):
    state = compute(table_study(tmp_path, scenario_per_task()))
    assert "task-" not in text_of(state)
    names = state.current["public_bundle"].json(INDEX)["pseudonyms"]
    claim = json.loads(bundle_of(state)[CLAIM])
    shown = claim["suite"]["scenarioIds"]
    assert (
        shown
        == sorted(shown)
        == [*dict.fromkeys(r["scenarioId"] for r in claim["scenarioResults"])]
    )
    assert sorted(names[pseudonym] for pseudonym in shown) == [f"task-{n}" for n in range(8)]
    assert_verifies(state, tmp_path)


@pytest.mark.parametrize(
    ("public", "shown"),
    [
        ({}, set()),
        ({"task_names": True}, {"task-3"}),
        ({"run_ids": True}, {"r:a00"}),
        ({"run_ids": True, "task_names": True}, {"task-3", "r:a00", "sources/table/runs.csv"}),
    ],
)
@pytest.mark.integration
def test_a_study_may_declare_them_public(tmp_path, public, shown):
    compute(table_study(tmp_path, scenario_per_task(), public=public))
    state = review(tmp_path, "exclude-run", "r:a00")
    assert {
        w for w in ("task-3", "r:a00", "sources/table/runs.csv") if w in text_of(state)
    } == shown
    assert_verifies(state, tmp_path)


@pytest.mark.integration
def test_no_hash_of_a_private_file_is_published_signed_or_not(tmp_path):
    study = ready_study(tmp_path)
    before = run(study)
    after = sign(study, before, new_key(tmp_path, "owner"))
    index = after.current["public_bundle"].json(INDEX)
    same = {sha256(content) for content in bundle_of(before).values()}
    private = {*index["artifacts"].values(), *(sha256(p.read_bytes()) for p in study.glob("*.csv"))}
    for text in (text_of(before), text_of(after)):
        assert not set(re.findall("[0-9a-f]{64}", text)) & ({index["key"], *private} - same)


@pytest.mark.integration
def test_the_same_evidence_gives_the_same_bytes_and_other_evidence_other_pseudonyms(tmp_path):
    rows = scenario_per_task()
    one, moved = (compute(table_study(tmp_path / name, rows)) for name in ("one", "far/away"))
    other = compute(table_study(tmp_path / "other", [rows[0] | {"run_id": "x"}, *rows[1:]]))
    assert bundle_of(one) == bundle_of(moved)
    first, second = (set(re.findall(r"anon-\w+", text_of(state))) for state in (one, other))
    assert first and not first & second


@pytest.mark.integration
def test_the_rationale_that_is_signed_names_no_run(tmp_path):
    study = ready_study(tmp_path)
    proposal = Proposal.of(Sources(Study.open(study)), run(study), "stop", "a-7-1-0 cost 5 USD.")
    assert re.fullmatch(r"anon-\w+ cost 5 USD\.", proposal.statement.predicate.rationale)


@pytest.mark.parametrize(
    ("text", "due"),
    [
        ("fix-bug/large, and (fix-bug).", "*/large, and (*)."),
        ("prefix-bugs stay", "prefix-bugs stay"),
        ("fix-bug-agent is a target", "fix-bug-agent is a target"),
        ("12 of 20 runs, such as the run 12", "12 of 20 runs, such as the run *"),
        ("0.4711 is a rate, 4711 a ticket", "0.4711 is a rate, * a ticket"),
        ("Ask José Núñez <j@x.org>!", "Ask *!"),
        ("1,204.50 USD or €3", "(amount withheld) or (amount withheld)"),
        ("sources/bills/of another team.csv is gone", WITHHELD),
    ],
)
def test_names_and_amounts_in_a_message(text, due):
    rows = [
        row | {"target": "fix-bug-agent", "sample_id": "José Núñez <j@x.org>", "task": task}
        for row, task in zip(run_rows(), ["fix-bug", "12", "4711"], strict=False)
    ]
    pseudonyms = Pseudonyms(Names.of(pa.Table.from_pylist(rows), PublicSettings()), {})
    assert re.sub(r"anon-\w+", "*", MESSAGE.text(pseudonyms, text)) == due
