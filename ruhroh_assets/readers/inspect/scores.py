"""Which scorer decides a sample's outcome, and what its value means."""

from decimal import Decimal, InvalidOperation

from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.eval_logs import plain_name
from ruhroh_assets.readers.inspect.log import Log

# As Inspect's own `value_to_float` reads them.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def scorer_name(name: str) -> str:
    """vitals names a scorer by its whole call, which may hold the grader's instructions."""
    return plain_name(name.partition("(")[0])


def chosen_scorer(log: Log, wanted: str | None) -> str | None:
    """One for the whole log, so that a second scorer never stands in for a first that failed."""
    used = dict.fromkeys(name for sample in log.samples.values() for name in sample.scores)
    declared = [scorer.name for scorer in log.header.eval.scorers or ()]
    names = list(dict.fromkeys([*(name for name in declared if name in used), *used]))
    fitting = [name for name in names if wanted in (None, name, scorer_name(name))]
    if names and not fitting:
        remedy = f"Set `scorer` on this source to one of {listed(map(scorer_name, names), 10)}."
        raise log.file.error(None, f"has no scorer {wanted!r}", remedy)
    return next(iter(fitting), None)


def score_of(log: Log, place: str, scorer: str | None, key: str | None) -> float | None:
    sample = log.samples[place]
    if scorer not in sample.scores or sample.invalidation:
        return None
    value, where = sample.scores[scorer].value, f"{place}, scorer {scorer_name(scorer)}"
    if isinstance(value, dict):
        if key not in value:
            remedy = f"Set `score_key` on this source to one of {listed(map(plain_name, value))}."
            raise log.file.error(where, "has several values", remedy)
        value = value[key]
    if value is None:
        return None
    text = str(value)
    if (grade := _GRADES.get(text, _WORDS.get(text.lower()))) is not None:
        return grade
    try:
        number = Decimal(text)
        if number.is_nan():  # Inspect's mark of a sample that the scorer couldn't judge
            return None
        if 0 <= number <= 1:
            return float(number)
    except InvalidOperation:
        pass
    remedy = "Set `scorer` on this source to one for which C or 1 is full marks."
    raise log.file.error(where, "is not C, P, I, N, yes, no or a number from 0 to 1", remedy)
