"""The detectors on synthetic spans. Each expected amount is worked out in the test."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from ruhroh_assets.analysis.findings.counter_cases import CounterCase
from ruhroh_assets.analysis.findings.detectors import FindingsDocument
from ruhroh_assets.analysis.findings.traces import NO_RUN, Move, moves_table, with_lone_calls_summed
from ruhroh_assets.analysis.findings.wasted_work import estimated_cost, judge, measure
from ruhroh_assets.core.tables import to_table
from ruhroh_assets.prices.price_list import RateBook
from ruhroh_assets.prices.rates import parse_table
from ruhroh_assets.prices.usage import price_usage
from ruhroh_assets.technical.runs import Run, Span

START = datetime(2026, 7, 1, tzinfo=UTC)
CONTEXT, RETRY, CACHE = "context_amplification", "retry_loop_amplification", "cache_misuse"
REASONING, ALIAS = "unnecessary_reasoning", "unpinned_model_alias"
GROWING = (2000, 4000, 6000, 8000, 10_000)  # history: 2000 + 4000 + 6000
RATES = {"m": {"in": "2", "cachedIn": "0.2", "cacheWrite5m": "2.5", "out": "10"}}


def span(at, given=None, run="a-0", **changes):
    counts = (
        {"input_tokens": given, "output_tokens": 100, "total_tokens": given + 100} if given else {}
    )
    fields = {"kind": "inference", "status": "ok", "model": "m", "span_id": f"{run}-{at}"}
    fields |= {"started_at": START + timedelta(seconds=at), "trace_id": "t"} | counts | changes
    return Span(file="trace", run_id=run, **fields)


def talk(sizes, run="a-0", **changes):
    return [span(at, size, run, **changes) for at, size in enumerate(sizes)]


def runs_of(spans, **changes):
    totals = {}
    for item in spans:
        totals[item.run_id] = totals.get(item.run_id, 0) + (item.total_tokens or 0)
    return [
        Run(
            **{"file": "runs", "scenario": "s", "status": "passed", "score": 1, "model": "m"}
            | {"run_id": name, "target": name[0], "task": name[2:]}
            | {"total_tokens": total, "token_coverage": "complete"}
            | changes
        )
        for name, total in totals.items()
        if name
    ]


def examine(detector, spans, runs=None, cases=(), target="a"):
    """The result, the dispatcher's finding if there is one, and the cost at `RATES`."""
    runs = to_table(Run, runs_of(spans) if runs is None else runs)
    moves = moves_table(runs, to_table(Span, spans), to_table(Move))
    results = measure(runs, moves, cases, 5)
    document = judge(results, "0" * 64, START).wire()
    FindingsDocument.model_validate(document)
    [result] = [r for r in results if (r.detector, r.target) == (detector, target)]
    finding = {f["id"]: f for f in document["findings"]}.get(f"{detector}:{target}:suite")
    book = RateBook(parse_table(RATES, "rates"))
    cost = estimated_cost(result.found, moves, lambda r, c: price_usage(r, c, book))
    return result, finding, cost


def status(*arguments, **options):
    finding = examine(*arguments, **options)[1]
    return finding["status"] if finding else "clear"


def test_history_is_counted_without_the_opening_prompt():
    _, finding, cost = examine(CONTEXT, talk(GROWING))
    assert (finding["status"], finding["confidence"]) == ("candidate", "medium")
    assert finding["measurements"]["repeatedInputTokens"] == 12_000
    assert finding["scope"]["runIds"] == ["a-0"]
    assert cost == Decimal("0.024")


def test_history_that_the_cache_served_is_priced_at_the_cache_rate():
    spans = [span(at, size, cached_input_tokens=size - 2000) for at, size in enumerate(GROWING)]
    assert examine(CONTEXT, spans)[2] == Decimal("0.0024")


@pytest.mark.parametrize(
    "spans",
    [
        talk([1000, 9000, 20_000]),
        talk([20_000, 20_100, 20_200, 20_300, 20_400]),
        talk([*GROWING, *GROWING]),
        talk(GROWING, ended_at=START + timedelta(minutes=1)),
    ],
    ids=["short", "mostly its opening", "compacted", "parallel"],
)
def test_ordinary_conversations_are_clear(spans):
    assert status(CONTEXT, spans) == "clear"


def test_unrelated_prompts_are_not_history():
    draw = random.Random(1)
    assert status(CONTEXT, talk([draw.randint(100, 9000) for _ in range(300)])) == "clear"


def test_a_delegate_and_another_model_have_their_own_conversations():
    spans = [span(10 * at, size) for at, size in enumerate(GROWING)]
    spans += [span(11, kind="child_agent"), span(12, kind="other", parent_span_id="a-0-11")]
    spans += [span(13, 50, parent_span_id="a-0-12"), span(25, 60, model="small")]
    assert examine(CONTEXT, spans)[0].found.tokens == 12_000


def test_a_cycle_of_parents_ends():
    spans = [span(0, 9, parent_span_id="a-0-1"), span(1, 9, parent_span_id="a-0-0")]
    assert status(CONTEXT, [*spans, span(2, kind="tool")]) == "clear"


@pytest.mark.parametrize("detector", [CONTEXT, RETRY, CACHE])
def test_sums_and_undated_calls_are_not_prompts(detector):
    spans = talk(GROWING, cached_input_tokens=0)
    turns = runs_of(spans, file="trace", model_calls=20)
    assert status(detector, spans, turns) == "not_observable"
    assert status(detector, talk(GROWING, started_at=None)) == "not_observable"


def test_a_cold_cache_costs_the_difference_between_two_rates():
    _, finding, cost = examine(CACHE, talk(GROWING, cached_input_tokens=0))
    assert finding["measurements"]["cacheEligibleInputTokens"] == 20_000
    assert cost == Decimal("0.036")


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        (talk(GROWING), "not_observable"),
        (talk(GROWING, cached_input_tokens=1500), "clear"),
        (talk([200, 400, 600], cached_input_tokens=0), "clear"),
        ([span(600 * n, 2000, cached_input_tokens=0) for n in range(3)], "clear"),
        (
            talk(GROWING, cached_input_tokens=1500)
            + talk([2000, 3000], "a-1", cached_input_tokens=0),
            "clear",
        ),
        (
            talk(GROWING, cached_input_tokens=1500) + talk(GROWING, "a-1", cached_input_tokens=0),
            "candidate",
        ),
    ],
    ids=["no count", "hits", "too short", "expired", "one miss", "one cold run"],
)
def test_cache(spans, expected):
    assert status(CACHE, spans) == expected


def test_a_paid_attempt_that_is_sent_again_is_at_stake():
    spans = [span(0, 900, status="timeout"), span(1, 900, status="error"), span(2, 950)]
    _, finding, cost = examine(RETRY, spans)
    assert finding["measurements"] == {
        "retryCount": 2,
        "equivalentRetryCount": 1,
        "tokensAtStake": 1000,
    }
    assert cost == Decimal("0.0028")


def test_retries_need_a_failure_or_a_retry_span():
    assert status(RETRY, talk([900, 900, 900])) == "clear"
    assert status(RETRY, [*talk([900, 900]), span(1, kind="retry", span_id="r")]) == "candidate"
    assert status(RETRY, [span(0, status="error"), span(1, 900)]) == "not_observable"


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([("m", "v1"), ("m", "v1"), ("m", "v2")], "candidate"),
        ([("m-2026-01-01", None), ("m-2026-03-01", None)], "candidate"),
        ([("m-2026-01-01", "fp_1"), ("m-2026-01-01", "fp_2")], "clear"),
        ([("m-20260101", None), ("m", "2026-01-01"), ("m", "fp_1")], "clear"),
        ([("m", "v1"), ("small", "v2")], "clear"),
        ([("m", None), ("m", "m")], "not_observable"),
    ],
)
def test_versions(answers, expected):
    spans = [span(at, 50, model=name, fingerprint=mark) for at, (name, mark) in enumerate(answers)]
    assert status(ALIAS, spans) == expected


def test_calls_in_no_run_are_examined_by_trace():
    assert status(CONTEXT, talk(GROWING, None), target=NO_RUN) == "candidate"
    alone = [span(at, size, None, trace_id=str(at)) for at, size in enumerate(GROWING)]
    assert status(CONTEXT, alone, target=NO_RUN) == "not_observable"


SIDES = {
    CONTEXT: (lambda run: talk(GROWING, run), lambda run: talk([2000, 4000] * 3, run)),
    CACHE: tuple(lambda run, n=n: talk(GROWING, run, cached_input_tokens=n) for n in (0, 1500)),
    RETRY: (lambda run: talk([900, 900], run, status="error"), lambda run: talk([900], run)),
    REASONING: (
        lambda run: talk([900], run, reasoning_tokens=80),
        lambda run: talk([900], run, reasoning_tokens=20, output_tokens=40, total_tokens=940),
    ),
    ALIAS: (
        lambda run: talk([900], run, fingerprint=f"v{len(run)}"),
        lambda run: talk([900], run, model="m-2026-01-01"),
    ),
}


def experiment(detector, tasks=60, change=None, against="b", other=None):
    mine, theirs = SIDES[detector]
    spans = [s for n in range(tasks) for s in (*mine(f"a-{n}"), *(other or theirs)(f"b-{n}"))]
    runs = runs_of(spans)
    for run in runs:
        for name, value in (change(run) or {}).items() if change else ():
            setattr(run, name, value)
    case = CounterCase(detector=detector, target="a", against=against)
    return examine(detector, spans, runs, [case])


@pytest.mark.parametrize("detector", SIDES)
def test_a_counter_case_confirms(detector):
    finding = experiment(detector)[1]
    assert (finding["status"], finding["counterEvidence"]) == ("confirmed", [])
    assert len(finding["evidenceRefs"]) == 2


def test_reasoning_is_judged_only_against_a_lower_effort():
    assert status(REASONING, talk([900], reasoning_tokens=80)) == "not_observable"
    assert status(REASONING, talk([900], reasoning_tokens=0)) == "clear"
    result, _, cost = experiment(REASONING)
    assert (result.found.tokens, cost) == (60 * 60, Decimal("0.036"))


def on(prefix, **changes):
    return {"change": lambda run: run.run_id.startswith(prefix) and changes}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tasks": 1}, "has 1 run, and needs 5"),
        ({"tasks": 8}, "Run more tasks"),
        ({"against": "bb"}, "Did you mean b?"),
        ({"other": SIDES[CONTEXT][0]}, "doesn't cut the pattern"),
        ({"other": lambda run: talk([40_000], run)}, "saves nothing overall"),
        (on("b-1", status="failed", score=0), "b passes 82% against 100%"),
        (on("", status="failed", score=0), "accepted outcome"),
        (on("b-7", token_coverage="partial"), "b is not fully measured in 1 of 60 runs"),
        (on("a-7", total_tokens=10**6), "a is not fully measured in 1 of 60 runs"),
        (on("b-7", task="other"), "didn't run 1 of its 60 tasks"),
        (on("b", task="other"), "none of its tasks"),
        (on("b", model="small"), "differs in its model"),
        (
            {"change": lambda run: {"controls": f'{{"judgeIdentities": "{run.target}"}}'}},
            "differs in its judge",
        ),
    ],
)
def test_a_weak_counter_case_leaves_a_candidate_and_says_why(options, reason):
    finding = experiment(CONTEXT, **options)[1]
    assert finding["status"] == "candidate"
    assert reason in " ".join(finding["counterEvidence"])


def test_a_saving_that_rests_on_one_task_confirms_nothing():
    def spans(run):
        return talk([n * 40 for n in GROWING] if run == "a-0" else GROWING, run)

    calls = [call for n in range(60) for side in "ab" for call in spans(f"{side}-{n}")]
    case = CounterCase(detector=CONTEXT, target="a", against="b")
    finding = examine(CONTEXT, calls, runs_of(calls), [case])[1]
    assert finding["status"] == "candidate"
    assert "may be noise" in " ".join(finding["counterEvidence"])


def test_many_trials_of_two_tasks_show_no_equal_quality():
    finding = experiment(CONTEXT, 200, lambda run: {"task": f"t{int(run.run_id[2:]) % 2}"})[1]
    assert finding["status"] == "candidate"
    assert "points worse" in " ".join(finding["counterEvidence"])


def test_the_order_of_spans_changes_nothing():
    spans = [*talk(GROWING, started_at=START), *talk(GROWING, "a-1")]
    assert examine(CONTEXT, spans)[1] == examine(CONTEXT, spans[::-1])[1]


@pytest.mark.parametrize("seed", range(5))
def test_summing_lone_calls_changes_no_result(seed):
    draw, spans = random.Random(seed), talk(GROWING) + talk(GROWING, None)
    models = [("m", None), ("m", "fp" if seed else None), ("n-20260101", "x"), (None, None)]
    for n in range(100, 200):
        model, mark = draw.choice([*models, ("n-20260202", None)] if seed % 2 else models)
        more = {"reasoning_tokens": draw.choice([None, 0, 40]), "summed": draw.random() < 0.1}
        more |= {"status": draw.choice(["ok", "ok", "error"]), "model": model, "fingerprint": mark}
        spans.append(span(n, draw.choice([None, n]), None, trace_id=f"t{n}", **more))
    runs, whole = to_table(Run, runs_of(spans)), to_table(Span, spans)
    summed = with_lone_calls_summed(whole)
    one_by_one, together = (
        [
            (result.evidence(), result.found.measurements, result.found.tokens)
            for result in measure(runs, moves_table(runs, table, to_table(Move)), [], 5)
        ]
        for table in (whole, summed)
    )
    assert together == one_by_one
    assert len(summed) < len(whole) - 10
