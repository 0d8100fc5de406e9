"""Which of a target's folders hold different systems, and which only repeats or batches."""

import calendar
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile

Place = tuple[str, ...]  # the names of the folders that lead to a run
UNNAMED = "other"  # the variant of folders whose names say nothing

_MONTHS = "|".join(filter(None, [*calendar.month_name, *calendar.month_abbr]))
_REPEATS = (
    "(?:re-?)?run|job|trial|batch|shard|part|seed|rep|repeat|replicate|attempt|retry|try|round|"
    f"day|week|month|{_MONTHS}"
)
# What tells one repeat from the next, and says nothing of the system. A number after any other
# word, as in `temp-0`, may be a setting.
_OCCASION = re.compile(
    r"(?<![a-z\d])(?:"
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,}"  # an id
    r"|1[6-9]\d{8}(?:\d{3})?"  # seconds or milliseconds since 1970
    r"|(?:20\d\d[-_.]?\d\d[-_.]?\d\d|\d\d?[-_.]\d\d?[-_.]20\d\d)"
    r"(?:[-_t ]*\d\d(?:[-_:.]?\d\d){1,2}(?:[-_.]\d{3,6})?z?)?"
    r"|20\d\d[-_](?:\d\d|w\d\d?|q\d)"
    rf"|(?:{_REPEATS})s?(?:[-_ ]?\d+)?"
    r"|partial|final|resumed?|latest|backup|copy|archived?|first|second|third"
    r")(?![a-z\d])",
    re.IGNORECASE,
)
# What names a model, a version or a setting, and so no batch of tasks.
_SYSTEM = re.compile(
    r"(?<![a-z\d])(?:"
    r"(?:gpt|claude|opus|sonnet|haiku|gemini|gemma|llama|qwen|mistral|deepseek|grok|kimi|glm)"
    r"[a-z]*(?:[-_.]?\d+[a-z]?)*|o\d|v\d+(?:\.\d+)*|\d+b|mini|nano|flash"
    r"|(?:model|agent|system|prompt|variant|config|temp|temperature|effort|step|checkpoint|ckpt)"
    r"(?:[-_=][a-z\d.]+|\d[a-z\d.]*|[a-z])|base(?:line)?|(?:fine-?)?tuned|distilled|sft|lora|control|treatment|candidate"
    r"|before|after|with(?:out)?|(?:no-?)?thinking"
    r")(?![a-z\d])",
    re.IGNORECASE,
)
_SEPARATORS = "-_ .()"


@dataclass(frozen=True)
class Attempt:
    run_id: str
    task: str
    place: Place


def _without_occasion(name: str, tasks: Iterable[str]) -> str:
    for task in sorted(tasks, key=len, reverse=True):
        name = re.sub(rf"(?<![A-Za-z\d]){re.escape(task)}(?![A-Za-z\d])", "", name)
    name = re.sub(r"([-_ .])[-_ .]+", r"\1", _OCCASION.sub("", name)).strip(_SEPARATORS)
    return name if any(map(str.isalpha, name)) or re.fullmatch(r"\d\.\d+", name) else ""


def _labels(attempts: Collection[Attempt]) -> dict[Place, Place]:
    """Return what each place says of the system, without dates, counters and its one task."""
    tasks: dict[Place, set[str]] = defaultdict(set)
    for attempt in attempts:
        tasks[attempt.place].add(attempt.task)
    levels = zip(*tasks, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    names = {
        place: [_without_occasion(name, () if len(seen) > 1 else seen) for name in place[shared:]]
        for place, seen in tasks.items()
    }
    labels = {place: tuple(filter(None, label)) for place, label in names.items()}
    # Folders that hold the very same run are copies of one job.
    first: dict[str, Place] = {}
    for attempt in attempts:
        kept, other = labels[first.setdefault(attempt.run_id, attempt.place)], labels[attempt.place]
        if kept != other:
            labels = {place: kept if label == other else label for place, label in labels.items()}
    return labels


def variants_of(attempts: Collection[Attempt]) -> dict[Place, str]:
    """Return the system's name for each place of one target, or nothing if it is one system.

    Places are different systems where they tried the same task, under names that differ in more
    than a date or a counter. Places with different tasks are batches of one system, unless their
    names differ in a model, a version or a setting.
    """
    labels = _labels(attempts)
    by_task: dict[str, set[Place]] = defaultdict(set)
    for attempt in attempts:
        by_task[attempt.task].add(labels[attempt.place])
    rivals = {frozenset(group) for group in by_task.values() if len(group) > 1}
    if not rivals:
        # A batch may be named after its tasks, such as `gpt2-codegolf`.
        of_tasks = {word for task in by_task for word in _SYSTEM.findall(task.lower())}
        said = {
            place: [w for w in _SYSTEM.findall("/".join(label).lower()) if w not in of_tasks]
            for place, label in labels.items()
        }
        names = {place: "-".join(words) or UNNAMED for place, words in said.items()}
        return names if len(set(names.values())) > 1 else {}

    def named(label: Place, depths: Collection[int]) -> str:
        return "/".join(name for depth, name in enumerate(label) if depth in depths)

    needed = set(range(max(map(len, labels.values()))))
    for depth in sorted(needed, reverse=True):
        fewer = needed - {depth}
        if all(len({named(label, fewer) for label in group}) == len(group) for group in rivals):
            needed = fewer
    return {place: named(label, needed) or UNNAMED for place, label in labels.items()}


def pooled_folders(attempts: Collection[Attempt]) -> list[str]:
    """Return the names of an unsplit target's folders, if they differ in more than the occasion."""
    names = sorted({"/".join(label) or "." for label in _labels(attempts).values()})
    return names if len(names) > 1 else []
