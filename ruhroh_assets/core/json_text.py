"""Parses JSON from outside. The result is within the limits, and all of its text is Unicode."""

import json
import re
from array import array
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from ruhroh_assets.core import limits
from ruhroh_assets.core.contract import unique_keys
from ruhroh_assets.core.faults import Fault

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # 1 and -1
_BYTES = bytes(range(256))
_PIECE = 1 << 20
_HIGH, _LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rf"(\\\\|{_HIGH}{_LOW})|{_HIGH}|{_LOW}")


class JsonPastLimit(ValueError):
    """JSON that is too large or too deep to parse."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy

    def at(self, file: str, place: str | None = None) -> limits.PastLimit:
        return limits.PastLimit(Fault(file, place, str(self), self.remedy))


def _too_long() -> JsonPastLimit:
    problem = f"has a number longer than the limit of {limits.DIGITS:,} digits, written out"
    return JsonPastLimit(problem, "Correct it, or put it in quotes if it is not a figure.")


def exact_number(text: str) -> Decimal:
    """Return the number as a `Decimal`, or raise `JsonPastLimit` if it has too many digits."""
    # A few bytes such as `1e999999999` would fill the memory when they are added to.
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise _too_long() from None
    if len(text) > limits.DIGITS or abs(number.adjusted()) > limits.DIGITS:
        raise _too_long()
    return number


def _unquoted(text: str, marks: bytes) -> Iterator[bytes]:
    """Yield, in pieces, those of `marks` that stand outside strings."""
    plain = text.encode(errors="replace")
    if b"\\" in plain:
        plain = plain.replace(b"\\\\", b"").replace(b'\\"', b"")
    other = _BYTES.translate(None, b'"' + marks)
    kept, quoted = plain.translate(None, other).replace(b'""', b""), 0
    for start in range(0, len(kept), _PIECE):
        parts = kept[start : start + _PIECE].split(b'"')
        yield b"".join(parts[quoted::2])
        quoted = (quoted + len(parts) - 1) % 2


def _check_depth(text: str) -> None:
    """Raise `JsonPastLimit` if the text is nested too deeply."""
    # Python's own limit depends on the caller, and leaves no stack for the code that goes on.
    if text.count("[") + text.count("{") <= limits.DEPTH:
        return
    depth = 0
    for piece in _unquoted(text, b"[]{}"):
        steps = array("b", piece.translate(_STEPS))
        if max(accumulate(steps, initial=depth)) > limits.DEPTH:
            problem = f"is nested more than the limit of {limits.DEPTH} levels deep"
            raise JsonPastLimit(problem, "Flatten it, or leave out the deep field.")
        depth += sum(steps)


def check_limits(text: str) -> None:
    """Raise `JsonPastLimit` if the text has too many values, or is nested too deeply."""
    # A value as short as `[]` takes thirty times its length in memory, so they are counted.
    most = limits.JSON_VALUES
    if len(text) > most and sum(map(len, _unquoted(text, b",[{"))) > most:
        raise JsonPastLimit(f"has more than the limit of {most:,} values", limits.SPLIT)
    _check_depth(text)


def _mended(text: str) -> str:
    """Return the text with each lone surrogate escape replaced by U+FFFD."""
    # Text that was cut within a character ends in half of one, which nothing can store.
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda found: found[1] or r"\ufffd", text)


class Decoder(json.JSONDecoder):
    """A JSON decoder that keeps to the limits.

    `number` makes each fraction. With `distinct_keys`, a repeated key raises `RepeatedKey`.
    """

    def __init__(
        self, number: Callable[[str], Any] = float, *, distinct_keys: bool = False, **options: Any
    ) -> None:
        pairs = unique_keys if distinct_keys else None
        super().__init__(parse_float=number, object_pairs_hook=pairs, **options)

    def raw_decode(self, s: str, idx: int = 0) -> tuple[Any, int]:
        try:
            return super().raw_decode(s, idx)
        except ValueError as error:  # a plain one comes only from `int`
            raise _too_long() if type(error) is ValueError else error from None

    def load(self, content: str | bytes) -> Any:
        """Parse the content, or raise `ValueError`. Bytes may be UTF-8, 16 or 32."""
        text = content if isinstance(content, str) else decoded(content)
        return self.decode(checked(text))


_EXACT, _QUICK = Decoder(exact_number), msgspec.json.Decoder(float_hook=exact_number)


def load_exact(line: bytes) -> Any:
    """Parse a line of UTF-8 as `Decoder(exact_number)` does, but most lines much faster."""
    if len(line) <= limits.JSON_VALUES:
        if line.count(b"[") + line.count(b"{") > limits.DEPTH:
            _check_depth(line.decode(errors="replace"))
        try:
            return _QUICK.decode(line)
        except (ValueError, msgspec.DecodeError):  # it also refuses NaN, and half of a character
            pass
    return _EXACT.load(line.decode(errors="replace"))


def known_encoding(name: str) -> str:
    """Return the name, or raise `ValueError` if it is not a text encoding's."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError("must be a text encoding such as cp1252") from None
    return name


def decoded(content: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """Return the text. Unless an `encoding` is named, it is UTF-8, 16 or 32."""
    return content.decode(encoding or json.detect_encoding(content), errors)


def checked(text: str) -> str:
    """Return the text, ready for `Decoder.raw_decode`, or raise `JsonPastLimit`."""
    check_limits(text)
    return _mended(text)


def load_json(
    content: str | bytes, number: Callable[[str], Any] = float, *, distinct_keys: bool = False
) -> Any:
    """Parse one document with a new `Decoder`."""
    return Decoder(number, distinct_keys=distinct_keys).load(content)
