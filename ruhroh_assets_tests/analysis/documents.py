"""Changing one field of a synthetic document, and reading why it is refused."""

from copy import deepcopy
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from ruhroh_assets.core.contract import problems

NOW = datetime(2026, 9, 1, tzinfo=UTC)
HASH = "a" * 64


def changed(document, path, value):
    """A copy with `value` at a path such as `levels.0.n`. `...` removes the field."""
    copy = holder = deepcopy(document)
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        holder = holder[key]
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    return copy


def refusal(function, *arguments):
    with pytest.raises(ValidationError) as caught:
        function(*arguments)
    return "\n".join(problems(caught.value))
