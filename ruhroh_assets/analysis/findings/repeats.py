"""The two detectors of work that was done twice: retries and loops, and rework."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from ruhroh_assets.analysis.findings.measured import Measured, Stake
from ruhroh_assets.analysis.findings.traces import Call, Trace
from ruhroh_assets.core.words import counted


def _loops(calls: Sequence[Call]) -> Iterator[Call]:
    """Calls that did the same with the same result again: A A, or A B A B."""
    for at, call in enumerate(calls):
        last = [earlier.action for earlier in calls[max(0, at - 3) : at + 1]]
        again = last[-2:-1] == last[-1:] or (all(last) and last[:2] == last[2:])
        if call.action and again:
            yield call


def _retries(trace: Trace) -> Iterator[tuple[Call, Call]]:
    for calls in trace.conversations:
        for attempt, call in pairwise(calls):
            if (attempt.failed or call.row in trace.retried) and call.follows(attempt):
                yield attempt, call


def retries(traces: Sequence[Trace], stated: Mapping[str, int]) -> Measured:
    """`stated` has the retries that runs count themselves."""
    found, total, same, unknown = Measured(), 0, 0, 0
    for trace in traces:
        pairs = list(_retries(trace))
        looped = {call.row: call for calls in trace.conversations for call in _loops(calls)}
        # An attempt was wasted if it was paid for and the same prompt was then sent again.
        sized = [(a, b) for a, b in pairs if a.input_tokens and b.input_tokens]
        resent = {b.row: a for a, b in sized if a.input_tokens == b.input_tokens}
        marked = sum(span.kind == "retry" for span in trace.spans)
        blind = max(len(pairs), marked, stated.get(trace.id, 0)) - len(sized)
        wasted = {call.row: call for call in (looped | resent).values()}
        total += blind + len({call.row for _, call in sized} | looped.keys())
        same, unknown = same + len(wasted), unknown + blind
        if any(call.input_tokens for calls in trace.conversations for call in calls):
            found.saw(trace.id, complete=trace.whole and not blind)
        if wasted:
            found.stakes[trace.id] = [Stake(call, call.tokens) for call in wasted.values()]
    unseen = f"{counted(unknown, 'retry', 'retries')} can't be compared with the attempt before."
    if unknown and not same:
        found.observed, found.missing = unseen, "the usage of each attempt, failed ones too"
    elif found.fed or same:
        found.measurements = {"retryCount": total, "equivalentRetryCount": same}
        found.observed = "No retry or loop was recorded."
        if total:
            found.observed = (
                f"Of {counted(total, 'retry', 'retries')} and repeats, {same:,} sent the same "
                "prompt again or did the same with the same result."
            ) + (f" {unseen}" if unknown else "")
    return found


def _writing(call: Call) -> Stake:
    """The share of the call's output that wrote changes which didn't last."""
    output = call.output_tokens or 0
    lost = output * (call.undone or 0) // max(call.changes or 0, 1)
    reasoning = call.reasoning_tokens and min(call.reasoning_tokens, output - lost)
    return Stake(call, lost, call._replace(output_tokens=output - lost, reasoning_tokens=reasoning))


def rework(traces: Sequence[Trace]) -> Measured:
    found, changes, undone = Measured(), 0, 0
    for trace in traces:
        if tracked := [span for span in trace.spans if span.changes is not None]:
            found.saw(trace.id, complete=trace.whole)
            changes += sum(span.changes or 0 for span in tracked)
            undone += sum(span.undone or 0 for span in tracked)
            if stakes := [_writing(span) for span in tracked if span.undone]:
                found.stakes[trace.id] = stakes
    if not changes and not undone:  # it may change files in a way that isn't recognised
        return Measured()
    found.measurements = {"revertedOrReplacedChanges": undone}
    found.observed = (
        f"Of {counted(max(changes, undone), 'recognised change')} to files, "
        f"{undone:,} did not last."
    )
    return found
