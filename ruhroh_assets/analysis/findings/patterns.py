"""What each detector measures in one target's traces."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ruhroh_assets.analysis.findings.traces import Call, Trace, Version, family, versions
from ruhroh_assets.core.words import counted, listed

# Every agent sends its history again, so the pattern counts only where it is long and large.
_LEAST_CALLS = 4
_LEAST_CALLS_BETWEEN_FALLS = 8  # unrelated prompts often rise a few times by chance
_LEAST_REPEATED_SHARE = 0.25
_SHORTEST_CACHED_PROMPT = 1024
_CACHE_LIFETIME_US = 5 * 60 * 10**6
_LISTED_VERSIONS = 100


class Stake(NamedTuple):
    """A call that shows the pattern, and what it would have used without it."""

    call: Call
    tokens: int
    instead: Call | None = None  # None where it would not have been made


@dataclass
class Measured:
    """What one detector found in one target's traces."""

    observed: str = ""  # in plain words; empty if no trace had what the detector needs
    missing: str | None = None  # why it can't be judged, though something was observed
    measurements: dict[str, float | list[int] | list[str]] = field(default_factory=dict)
    examined: set[str] = field(default_factory=set)  # the traces that had what it needs
    complete: set[str] = field(default_factory=set)  # those that had it for all of their work
    stakes: dict[str, list[Stake]] = field(default_factory=lambda: defaultdict(list))  # by trace

    def saw(self, trace_id: str, *, complete: bool) -> None:
        self.examined.add(trace_id)
        if complete:
            self.complete.add(trace_id)

    @property
    def tokens_by_trace(self) -> dict[str, int]:
        return {name: sum(s.tokens for s in each) for name, each in self.stakes.items() if each}

    @property
    def tokens(self) -> int:
        return sum(self.tokens_by_trace.values())


def _share(part: float, whole: float) -> str:
    """Return a percentage that is 0 or 100 only if it is exactly so."""
    text = f"{part / whole if whole else 0:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < part < whole else text


def _size(call: Call) -> int:
    return call.input_tokens or 0


def _prompts(trace: Trace) -> tuple[list[list[Call]], bool]:
    """Return a trace's counted prompts by conversation, and whether it paid for no others."""
    prompts = [list(filter(_size, calls)) for calls in trace.conversations]
    complete = trace.whole and all(_size(call) or call.failed for call in trace.calls)
    return list(filter(None, prompts)), complete


def _continues(earlier: Call, later: Call) -> bool:
    return _size(earlier) <= _size(later) and later.follows(earlier)


def _stretches(calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
    """Yield the parts of a conversation over which the prompt never falls."""
    ends = [at for at, pair in enumerate(pairwise(calls), 1) if not _continues(*pair)]
    return (calls[start:end] for start, end in pairwise([0, *ends, len(calls)]))


def _history(stretch: Sequence[Call]) -> Iterator[Stake]:
    """Yield what an earlier call had already sent, except the opening prompt, which must stay."""
    opening = _size(stretch[0])
    for earlier, call in pairwise(stretch):
        if not (repeated := _size(earlier) - opening):
            continue
        # A cache holds the start of the prompt: the opening, and then the history.
        read = call.cached_input_tokens or 0
        read -= min(repeated, max(0, read - opening))
        left = _size(call) - repeated
        written = min(call.cache_write_tokens or 0, left - read)
        instead = call._replace(
            input_tokens=left, cached_input_tokens=read, cache_write_tokens=written
        )
        yield Stake(call, repeated, instead)


def context(traces: Sequence[Trace]) -> Measured:
    """Measure the history that long conversations send again."""
    found, sent, longest = Measured(), 0, 0
    worst: tuple[int, Sequence[Call]] = 0, ()
    for trace in traces:
        conversations, complete = _prompts(trace)
        for calls in conversations:
            found.saw(trace.id, complete=complete)
            sent, longest = sent + sum(map(_size, calls)), max(longest, len(calls))
            for stretch in _stretches(calls):
                least = _LEAST_CALLS if len(stretch) == len(calls) else _LEAST_CALLS_BETWEEN_FALLS
                stakes = list(_history(stretch)) if len(stretch) >= least else []
                repeated = sum(stake.tokens for stake in stakes)
                if repeated >= _LEAST_REPEATED_SHARE * sum(map(_size, stretch)):
                    found.stakes[trace.id] += stakes
                    worst = max(worst, (repeated, stretch), key=lambda pair: pair[0])
    if turns := list(map(_size, worst[1])):
        found.measurements = {"turnInputTokens": turns, "repeatedInputTokens": found.tokens}
        found.observed = (
            f"History that was sent again is {_share(found.tokens, sent)} of the input measured. "
            f"At worst, a prompt grew from {turns[0]:,} to {turns[-1]:,} tokens "
            f"over {len(turns):,} calls."
        )
    elif found.examined:
        found.observed = (
            "No long conversation spent a quarter of its input on history. "
            f"The longest has {counted(longest, 'call')}."
        )
    return found


def _cacheable(calls: Sequence[Call]) -> Iterator[Stake]:
    """Yield each call that could have read the prompt before it from the cache."""
    for earlier, call in pairwise(calls):
        gap = (call.started_at or 0) - (earlier.started_at or 0)
        prefix = _size(earlier)
        could_be_cached = prefix >= _SHORTEST_CACHED_PROMPT and gap <= _CACHE_LIFETIME_US
        if could_be_cached and _continues(earlier, call):
            written = min(call.cache_write_tokens or 0, _size(call) - prefix)
            instead = call._replace(cached_input_tokens=prefix, cache_write_tokens=written)
            yield Stake(call, prefix, instead)


def _has_count(call: Call) -> bool:
    return call.cached_input_tokens is not None


def cache(traces: Sequence[Trace]) -> Measured:
    """Measure the conversations that never read from the cache, though they could have."""
    found, eligible, read, uncounted = Measured(), 0, 0, 0
    cold: list[tuple[str, list[Stake]]] = []
    for trace in traces:
        conversations, complete = _prompts(trace)
        known = [
            calls
            for calls in conversations
            if any(map(_has_count, calls[1:] or calls)) and all(call.started_at for call in calls)
        ]
        earlier = uncounted
        for calls in known:
            chances = list(_cacheable(calls))
            stakes = [stake for stake in chances if _has_count(stake.call)]
            uncounted += len(chances) - len(stakes)
            eligible += sum(stake.tokens for stake in stakes)
            read += sum(min(stake.call.cached_input_tokens or 0, stake.tokens) for stake in stakes)
            missed = stakes and len(stakes) == len(chances)
            if missed and not any(call.cached_input_tokens for call in calls):
                cold.append((trace.id, stakes))
        if known:
            counted_all = len(known) == len(conversations) and uncounted == earlier
            found.saw(trace.id, complete=complete and counted_all)
    # Caches miss now and then, so one miss says nothing where others hit.
    cold = [(name, stakes) for name, stakes in cold if len(stakes) > 1 or not read]
    for name, stakes in cold:
        found.stakes[name] += stakes
    overall = f"The cache served {_share(read, eligible)} of {eligible:,} eligible tokens."
    if uncounted:
        overall += f" That leaves out {counted(uncounted, 'call')} with no cache count."
    if cold:
        found.measurements = {"cacheEligibleInputTokens": found.tokens, "cachedInputTokens": 0}
        found.observed = f"{overall} {counted(len(cold), 'conversation')} never read from it."
    elif read or (found.examined and not uncounted):
        found.measurements = {"cachedInputTokens": read}
        found.observed = overall if eligible else "No prompt was eligible for a cache."
    return found


def _loops(calls: Sequence[Call]) -> Iterator[Call]:
    """Yield the calls that did the same with the same result again: A A, or A B A B."""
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
    """Measure retries and loops. `stated` has the retries that runs count themselves."""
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
    elif found.examined or same:
        found.measurements = {"retryCount": total, "equivalentRetryCount": same}
        found.observed = "No retry or loop was recorded."
        if total:
            found.observed = (
                f"Of {counted(total, 'retry', 'retries')} and repeats, {same:,} sent the same "
                "prompt again or did the same with the same result."
            ) + (f" {unseen}" if unknown else "")
    return found


def _writing(call: Call) -> Stake:
    """Return the share of a call's output that wrote changes which didn't last."""
    output = call.output_tokens or 0
    lost = output * (call.undone or 0) // max(call.changes or 0, 1)
    reasoning = call.reasoning_tokens and min(call.reasoning_tokens, output - lost)
    return Stake(call, lost, call._replace(output_tokens=output - lost, reasoning_tokens=reasoning))


def rework(traces: Sequence[Trace]) -> Measured:
    """Measure the changes to files that were later reverted or replaced."""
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


def _thought(call: Call, kept: float = 0) -> Stake:
    used = call.reasoning_tokens or 0
    saved = round(used * (1 - kept))
    output = call.output_tokens and call.output_tokens - saved
    return Stake(call, saved, call._replace(output_tokens=output, reasoning_tokens=used - saved))


def reasoning(traces: Sequence[Trace]) -> Measured:
    """Measure reasoning tokens. All are at stake, until `against_lower_effort` shows how many."""
    found, output = Measured(), 0
    for trace in traces:
        calls = [call for call in trace.calls if call.reasoning_tokens is not None]
        complete = trace.whole and len(calls) == sum(bool(call.tokens) for call in trace.calls)
        if not calls and trace.totals and trace.totals.reasoning_tokens is not None:
            calls, complete = [trace.totals], True
        if calls:
            found.saw(trace.id, complete=complete)
            output += sum(call.output_tokens or 0 for call in calls)
            found.stakes[trace.id] = [_thought(call) for call in calls if call.reasoning_tokens]
    if used := found.tokens:
        of_output = f", {_share(used, output)} of the output" if output >= used else ""
        found.observed = f"Reasoning took {used:,} tokens{of_output}."
        found.missing = "the same tasks at a lower effort, with their reasoning tokens"
    elif found.examined:
        found.observed = "No reasoning tokens were used."
    return found


def against_lower_effort(found: Measured, used: float, lower: float) -> None:
    """Reduce the stakes to what a lower effort saved. Both figures are per run, on shared tasks."""
    found.missing = None
    found.measurements = {"reasoningTokens": used, "lowerReasoningTokens": lower}
    found.observed += f" That is {used:,.0f} a run, against {lower:,.0f} in the counter-case."
    kept = lower / used if lower < used else 1
    for name, stakes in found.stakes.items():
        found.stakes[name] = [_thought(stake.call, kept) for stake in stakes]


def alias(traces: Sequence[Trace]) -> Measured:
    """Measure the calls that a model's rarer versions answered."""
    found = Measured()
    answers: dict[str, list[tuple[Version, str, Call]]] = defaultdict(list)
    for trace in traces:
        answered = [call for call in trace.calls if not call.failed or call.tokens]
        calls = [call for call in answered if versions(call.model, call.fingerprint)]
        complete = trace.whole and len(calls) == len(answered)
        if not calls and trace.totals:
            calls, complete = [trace.totals], True
        for call in calls:
            for version in versions(call.model, call.fingerprint):
                found.saw(trace.id, complete=complete)
                answers[family(call.model)].append((version, trace.id, call))
    moved, steady, sentences = list[str](), list[str](), []
    for model, every in sorted(answers.items()):
        # Beside a dated version, a provider's fingerprint marks its servers and not the model.
        telling = [answer for answer in every if answer[0].dated] or every
        names = {version.key: version.name for version, _, _ in telling}
        counts = Counter(version.key for version, _, _ in telling)
        keys = sorted(counts, key=lambda key: (-counts[key], key))
        (moved if keys[1:] else steady).extend(names[key] for key in keys)
        if keys[1:]:
            sentences.append(
                f"{model or 'The model'} answered as {counted(len(keys), 'version')}: "
                f"{listed((names[key] for key in keys), 3)}."
            )
        rarer = {call.row: (trace_id, call) for v, trace_id, call in telling if v.key != keys[0]}
        for trace_id, call in rarer.values():
            found.stakes[trace_id].append(Stake(call, call.tokens))
    if answers:
        found.measurements = {"observedModelFingerprints": moved[:_LISTED_VERSIONS] or steady[:1]}
        found.observed = " ".join(sentences) or f"Each model kept one version: {listed(steady, 3)}."
    return found
