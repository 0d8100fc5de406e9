"""The two detectors of how a model was used: its reasoning, and its versions."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ruhroh_assets.analysis.findings.measured import Measured, Stake, share
from ruhroh_assets.analysis.findings.traces import DATED, Call, Trace, family
from ruhroh_assets.core.words import counted, listed

_LISTED_VERSIONS = 100


def _thought(call: Call, kept: float = 0) -> Stake:
    used = call.reasoning_tokens or 0
    saved = round(used * (1 - kept))
    output = call.output_tokens and call.output_tokens - saved
    return Stake(call, saved, call._replace(output_tokens=output, reasoning_tokens=used - saved))


def reasoning(traces: Sequence[Trace]) -> Measured:
    """All of it is at stake, until `against_lower_effort` shows how much was needed."""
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
        of_output = f", {share(used, output)} of the output" if output >= used else ""
        found.observed = f"Reasoning took {used:,} tokens{of_output}."
        found.missing = "the same tasks at a lower effort, with their reasoning tokens"
    elif found.fed:
        found.observed = "No reasoning tokens were used."
    return found


def against_lower_effort(found: Measured, used: float, lower: float) -> None:
    """Both figures are for one run, on the tasks that the two targets share."""
    found.missing = None
    found.measurements = {"reasoningTokens": used, "lowerReasoningTokens": lower}
    found.observed += f" That is {used:,.0f} a run, against {lower:,.0f} in the counter-case."
    kept = lower / used if lower < used else 1
    for name, stakes in found.stakes.items():
        found.stakes[name] = [_thought(stake.call, kept) for stake in stakes]


class _Version(NamedTuple):
    dated: bool
    key: str  # the same however a date is spelled
    name: str


@functools.lru_cache(4096)
def _versions(model: str | None, fingerprint: str | None) -> list[_Version]:
    """A run's own fingerprint may list several. One that repeats the name tells nothing."""
    name = (model or "").rpartition("/")[2]
    marks = [name] if re.search(DATED, name) else (fingerprint or "").split(",")
    dates = {mark: re.search(DATED, f"-{mark}") for mark in marks}
    return [
        _Version(bool(date), re.sub(r"\D", "", date[0]) if date else mark, mark)
        for mark, date in dates.items()
        if date or mark not in ("", name)
    ]


def alias(traces: Sequence[Trace]) -> Measured:
    found = Measured()
    answers: dict[str, list[tuple[_Version, str, Call]]] = defaultdict(list)
    for trace in traces:
        answered = [call for call in trace.calls if not call.failed or call.tokens]
        calls = [call for call in answered if _versions(call.model, call.fingerprint)]
        complete = trace.whole and len(calls) == len(answered)
        if not calls and trace.totals:
            calls, complete = [trace.totals], True
        for call in calls:
            for version in _versions(call.model, call.fingerprint):
                found.saw(trace.id, complete=complete)
                answers[family(call.model)].append((version, trace.id, call))
    moved, steady, sentences = list[str](), list[str](), []
    for model, every in sorted(answers.items()):
        # Beside a dated version, a provider's fingerprint marks its servers and not the model.
        own = [answer for answer in every if answer[0].dated] or every
        names = {version.key: version.name for version, _, _ in own}
        counts = Counter(version.key for version, _, _ in own)
        keys = sorted(counts, key=lambda key: (-counts[key], key))
        (moved if keys[1:] else steady).extend(names[key] for key in keys)
        if keys[1:]:
            sentences.append(
                f"{model or 'The model'} answered as {counted(len(keys), 'version')}: "
                f"{listed((names[key] for key in keys), 3)}."
            )
        rarer = {call.row: (trace_id, call) for v, trace_id, call in own if v.key != keys[0]}
        for trace_id, call in rarer.values():
            found.stakes[trace_id].append(Stake(call, call.tokens))
    if answers:
        found.measurements = {"observedModelFingerprints": moved[:_LISTED_VERSIONS] or steady[:1]}
        found.observed = " ".join(sentences) or f"Each model kept one version: {listed(steady, 3)}."
    return found
