"""Figures that a document states twice, or that follow from others, must agree."""

import math
from collections.abc import Hashable, Iterable, Mapping

from ruhroh_assets.core.contract import field_path, require

_TOLERANCE = 1e-6


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def agrees(one: object, other: object) -> bool:
    """JSON equality, but for rounding."""
    match one, other:
        case dict(left), dict(right):
            return left.keys() == right.keys() and all(agrees(left[k], right[k]) for k in left)
        case list(left), list(right):
            return len(left) == len(right) and all(map(agrees, left, right))
        case (int(a) | float(a), int(b) | float(b)) if _is_number(a) and _is_number(b):
            try:
                return math.isclose(a, b, rel_tol=1e-12, abs_tol=_TOLERANCE)
            except OverflowError:
                return False
    return type(one) is type(other) and one == other


def is_quotient(stated: float, total: float, count: float) -> bool:
    try:
        return agrees(stated, total / count if count else 0)
    except OverflowError:
        return False


def require_same(at: str, stated: Mapping[str, object], due: Mapping[str, object], of: str) -> None:
    """`stated` has all that is `due`, which comes from `of`. Only numbers are quoted."""
    for key, value in due.items():
        if not agrees(stated.get(key), value):
            path = f"{at}.{field_path((key,))}".removeprefix(".")
            figure = f"{str(value).removesuffix('.0')}, " if _is_number(value) else ""
            raise ValueError(f"{path} must be {figure}as in {of}")


def require_distinct(values: Iterable[Hashable], message: str) -> None:
    listed = list(values)
    require(len(set(listed)) == len(listed), message)
