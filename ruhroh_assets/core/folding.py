"""Applies a rule that is written for one record to thousands of like records at once.

Like records are folded into one, which has a `_Varying` wherever their values differ. The rule
reads that record as it would any other, and whatever it works out from a `_Varying` is worked out
for each of its values. Where the records would take different branches, they are split into groups
and the rule starts again on each. Where it can't go on at all, it is given one record at a time.
So folding changes only the time that a rule takes, and no rule needs a second version for columns.

A rule must have no side effects, and must ask for a type with `isinstance`, not `type`.
"""

import dataclasses
import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import repeat
from types import NoneType
from typing import Any, Generic, NoReturn, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_FEWEST = 3  # fewer records are read faster one by one
_CONTAINERS = (dict, list, tuple)
_UNREAD = object()


class _Split(Exception):
    """The folded records don't all give the same answer to something that the rule asks."""

    def __init__(self, answers: Iterable[Hashable]) -> None:
        self.answers = answers

    def groups(self) -> Iterable[list[int]]:
        """Return the positions of the records that give each answer."""
        groups = defaultdict(list)
        for position, answer in enumerate(self.answers):
            groups[answer].append(position)
        return groups.values()


def _agreed(answers: list[Any]) -> Any:
    if answers.count(answers[0]) < len(answers):
        raise _Split(answers)
    return answers[0]


def _lifted(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    """Return a method that works on each value in turn."""
    return lambda *operands: _apply(function, operands[::-1] if reflected else operands)


def _shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a method whose answer must be the same for each value."""
    return lambda *operands: _agreed(_results(function, operands))


class _Varying:
    """A value for each of the folded records. None is `None` or a bool, which `is` could tell."""

    __slots__ = ("_kind", "_values")

    def __init__(self, values: Sequence[Any], kind: type | _Split) -> None:
        self._values = values
        self._kind = kind  # their one type, or how they differ in type or in form

    @property  # type: ignore[misc]  # this is how an object answers `isinstance`
    def __class__(self) -> type:
        if isinstance(self._kind, _Split):
            raise _Split(self._kind.answers)
        return self._kind

    def __getattr__(self, name: str) -> Any:
        isinstance(self, dict)  # splits containers by their form, so that they can be folded
        return _apply(getattr, (self, name))

    def __reduce__(self) -> tuple[Any, ...]:  # only results are sent on, to be unfolded
        return _Varying, (self._values, object)

    def __iter__(self) -> NoReturn:
        isinstance(self, dict)
        raise _Split(map(repr, self._values))

    __call__, __getitem__ = _lifted(operator.call), _lifted(operator.getitem)
    __add__, __radd__ = _lifted(operator.add), _lifted(operator.add, reflected=True)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, reflected=True)
    __eq__, __ne__, __contains__ = map(_shared, (operator.eq, operator.ne, operator.contains))
    __lt__, __le__ = map(_shared, (operator.lt, operator.le))
    __gt__, __ge__ = map(_shared, (operator.gt, operator.ge))
    __bool__, __len__, __hash__ = map(_shared, (operator.truth, len, hash))
    __str__, __repr__, __format__ = map(_shared, (str, repr, format))


def _opened(containers: Sequence[Any]) -> Any:
    """Return containers of one type as one, or raise `_Split` if they are not alike."""
    if (kind := type(containers[0])) is dict:
        keys = _agreed(list(map(tuple, containers)))
        columns = zip(*map(dict.values, containers), strict=True)
        return dict(zip(keys, map(_fold, columns), strict=True))
    _agreed(list(map(len, containers)))
    return kind(map(_fold, zip(*containers, strict=True)))


def _fold(values: Sequence[Any], kind: type | None = None) -> Any:
    """Return one value that stands for all of these. `kind` is their type, if that is known."""
    if not kind:
        if len(kinds := set(map(type, values))) > 1:
            if kinds & {NoneType, bool}:
                raise _Split(v if v is None or type(v) is bool else ... for v in values)
            return _Varying(values, _Split(map(type, values)))
        kind = kinds.pop()
    if kind in _CONTAINERS:
        try:
            return _opened(values)
        except _Split as split:  # which matters only if the rule looks inside
            return _Varying(values, _Split(split.answers))
    # Equal values of other types may still differ, as the decimals 1.0 and 1.00 do in text.
    same = operator.eq if kind in (str, int) else operator.is_
    if all(map(same, values, repeat(values[0]))):
        return values[0]
    if kind is bool:
        raise _Split(values)
    return _Varying(values, kind)


def _narrowed(folded: Any, pick: Callable[[Sequence[Any]], Sequence[Any]]) -> Any:
    """Return what stands for only some of the folded values."""
    if (kind := type(folded)) is _Varying:
        known = None if isinstance(folded._kind, _Split) else folded._kind
        return _fold(pick(folded._values), known)
    if kind is dict:
        return {key: _narrowed(item, pick) for key, item in folded.items()}
    return kind(_narrowed(item, pick) for item in folded) if kind in _CONTAINERS else folded


def _columns(parts: Iterable[Any]) -> list[Iterable[Any]] | None:
    """Return each part's value in each record, or None if none of them varies."""
    found = [(_unfolded(part), part) for part in parts]
    if all(values is None for values, _ in found):
        return None
    return [repeat(part) if values is None else values for values, part in found]


def _unfolded(folded: Any) -> Iterable[Any] | None:
    """Return each record's own value, or None if they all have this one."""
    if (kind := type(folded)) is _Varying:
        return cast(Sequence[Any], folded._values)
    if kind is dict:
        columns = _columns(folded.values())
        return columns and map(dict, map(zip, repeat(folded), zip(*columns, strict=False)))
    if kind in _CONTAINERS:
        return (columns := _columns(folded)) and map(kind, zip(*columns, strict=False))
    if dataclasses.is_dataclass(kind):
        columns = _columns(getattr(folded, field.name) for field in dataclasses.fields(kind))
        return columns and map(kind, *columns)
    return None


def _fails(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        function(*arguments)
    except Exception:
        return True
    return False


def _results(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
    columns = _columns(arguments)
    assert columns
    try:
        return list(map(function, *columns))
    except Exception:  # the rule must not take it for an error in every record
        raise _Split(list(map(_fails, repeat(function), *_columns(arguments) or ()))) from None


def _apply(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return _fold(_results(function, arguments))


def per_value(function: Callable[P, R]) -> Callable[P, R]:
    """Return the function, made to run on each folded value in turn.

    It is for what needs a real text or number, as hashes and regular expressions do.
    """

    @functools.wraps(function)
    def on_each(*arguments: Any) -> Any:
        for argument in arguments:
            kind = type(argument)
            if kind is _Varying or (kind in _CONTAINERS and _unfolded(argument)):
                return _apply(function, arguments)
        return cast(Callable[..., R], function)(*arguments)

    return cast(Callable[P, R], on_each)


@per_value
def matches(pattern: re.Pattern[str], text: str) -> bool:
    """Return whether the pattern matches all of the text."""
    return bool(pattern.fullmatch(text))


@dataclasses.dataclass
class Folded(Generic[R]):
    """A rule's results. They pickle as columns, so another process can send them quickly."""

    count: int
    groups: list[tuple[Sequence[int], Any]] = dataclasses.field(default_factory=list)
    alone: dict[int, R] = dataclasses.field(default_factory=dict)  # by position

    @classmethod
    def of(cls, rule: Callable[[T], R], records: Sequence[T]) -> "Folded[R]":
        """Apply the rule to each group of like records. The others are left `unread`."""
        results = cls(len(records))
        pending: list[tuple[Sequence[int], Any]] = []
        if len(records) >= _FEWEST:
            pending.append((range(len(records)), _fold(records)))
        while pending:
            positions, folded = pending.pop()
            try:
                results.groups.append((positions, rule(folded)))
            except _Split as split:
                groups = (g for g in split.groups() if _FEWEST <= len(g) < len(positions))
                picks = (operator.itemgetter(*group) for group in groups)
                pending += [(pick(positions), _narrowed(folded, pick)) for pick in picks]
            except Exception:  # if it is no fault of folding, one record alone raises it again
                pass
        return results

    @property
    def unread(self) -> set[int]:
        return set(range(self.count)).difference(self.alone, *(group for group, _ in self.groups))

    def unfolded(self) -> list[R]:
        """Return each record's own result."""
        results: list[Any] = list(map(self.alone.get, range(self.count), repeat(_UNREAD)))
        for positions, result in self.groups:
            for position, one in zip(positions, _unfolded(result) or repeat(result), strict=False):
                results[position] = one
        return results


def map_folded(rule: Callable[[T], R], records: Sequence[T]) -> Iterator[R]:
    """Yield what `map(rule, records)` would, and raise where it would.

    A record is made of dicts, lists and tuples. A result may also have dataclasses.
    """
    for record, result in zip(records, Folded.of(rule, records).unfolded(), strict=True):
        yield rule(record) if result is _UNREAD else result
