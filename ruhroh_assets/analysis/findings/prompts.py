"""The two detectors that read how prompts grow: context amplification and cache misuse."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ruhroh_assets.analysis.findings.measured import Measured, Stake, share
from ruhroh_assets.analysis.findings.traces import Call, Trace
from ruhroh_assets.core.words import counted

# Every agent sends its history again, so the pattern counts only where it is long and large.
LEAST_CALLS = 4
LEAST_CALLS_BETWEEN_FALLS = 8  # unrelated prompts often rise a few times by chance
LEAST_REPEATED_SHARE = 0.25
SHORTEST_CACHED_PROMPT = 1024
CACHE_LIFETIME_US = 5 * 60 * 10**6


def _size(call: Call) -> int:
    return call.input_tokens or 0


def _prompts(trace: Trace) -> tuple[list[list[Call]], bool]:
    """Its conversations' counted prompts, and whether those are all that it paid for."""
    prompts = [list(filter(_size, calls)) for calls in trace.conversations]
    complete = trace.whole and all(_size(call) or call.failed for call in trace.calls)
    return list(filter(None, prompts)), complete


def _continues(earlier: Call, later: Call) -> bool:
    return _size(earlier) <= _size(later) and later.follows(earlier)


def _stretches(calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
    """The parts over which the prompt never falls."""
    ends = [at for at, pair in enumerate(pairwise(calls), 1) if not _continues(*pair)]
    return (calls[start:end] for start, end in pairwise([0, *ends, len(calls)]))


def _history(stretch: Sequence[Call]) -> Iterator[Stake]:
    """What an earlier call had already sent, apart from the opening prompt, which must stay."""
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
    found, sent, longest = Measured(), 0, 0
    worst: tuple[int, Sequence[Call]] = 0, ()
    for trace in traces:
        conversations, complete = _prompts(trace)
        for calls in conversations:
            found.saw(trace.id, complete=complete)
            sent, longest = sent + sum(map(_size, calls)), max(longest, len(calls))
            for stretch in _stretches(calls):
                least = LEAST_CALLS if len(stretch) == len(calls) else LEAST_CALLS_BETWEEN_FALLS
                stakes = list(_history(stretch)) if len(stretch) >= least else []
                repeated = sum(stake.tokens for stake in stakes)
                if repeated >= LEAST_REPEATED_SHARE * sum(map(_size, stretch)):
                    found.stakes[trace.id] += stakes
                    worst = max(worst, (repeated, stretch), key=lambda pair: pair[0])
    if turns := list(map(_size, worst[1])):
        found.measurements = {"turnInputTokens": turns, "repeatedInputTokens": found.tokens}
        found.observed = (
            f"History that was sent again is {share(found.tokens, sent)} of the input measured. "
            f"At worst, a prompt grew from {turns[0]:,} to {turns[-1]:,} tokens "
            f"over {len(turns):,} calls."
        )
    elif found.fed:
        found.observed = (
            "No long conversation spent a quarter of its input on history. "
            f"The longest has {counted(longest, 'call')}."
        )
    return found


def _cacheable(calls: Sequence[Call]) -> Iterator[Stake]:
    """A prompt that extends the one before it could have read that one from the cache."""
    for earlier, call in pairwise(calls):
        gap = (call.started_at or 0) - (earlier.started_at or 0)
        held = _size(earlier)
        if (
            held >= SHORTEST_CACHED_PROMPT
            and gap <= CACHE_LIFETIME_US
            and _continues(earlier, call)
        ):
            written = min(call.cache_write_tokens or 0, _size(call) - held)
            instead = call._replace(cached_input_tokens=held, cache_write_tokens=written)
            yield Stake(call, held, instead)


def _has_count(call: Call) -> bool:
    return call.cached_input_tokens is not None


def cache(traces: Sequence[Trace]) -> Measured:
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
    overall = f"The cache served {share(read, eligible)} of {eligible:,} eligible tokens."
    if uncounted:
        overall += f" That leaves out {counted(uncounted, 'call')} with no cache count."
    if cold:
        found.measurements = {"cacheEligibleInputTokens": found.tokens, "cachedInputTokens": 0}
        found.observed = f"{overall} {counted(len(cold), 'conversation')} never read from it."
    elif read or (found.fed and not uncounted):
        found.measurements = {"cachedInputTokens": read}
        found.observed = overall if eligible else "No prompt was eligible for a cache."
    return found
