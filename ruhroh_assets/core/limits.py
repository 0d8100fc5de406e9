"""How much input is read. docs/limits.md states these, and a test compares the two."""

from ruhroh_assets.core.faults import Fault, InputError

MIB = 1 << 20

FILE_BYTES = 1024 * MIB  # of a file, and of what is unpacked from it at once
SETTINGS_BYTES = MIB  # what people type: YAML, and a model's profile
REVIEWS_BYTES = 8 * MIB  # an exclusion lists its runs
RECORDING_BYTES = 16 * MIB  # a connector's fixture, or what its command prints
VALIDATOR_BYTES = 64 * MIB  # what the FOCUS validator writes
BUNDLE_FILE_BYTES, BUNDLE_BYTES = 128 * MIB, 256 * MIB

# An archive may unpack to the larger of a size and a multiple of its own size.
# Tables pack to about a tenth. An agent's log repeats its conversation at every turn.
TABLE_ARCHIVE = (64 * MIB, 250)
LOG_ARCHIVE = (256 * MIB, 500)

LINE_BYTES = 64 * MIB
LEDGER_LINE_BYTES = MIB
ROWS = 10_000_000  # or lines
COLUMNS = 2_000
CELLS = 200_000_000
INLINE_CELLS = 10_000_000  # the dispatcher repeats every cell in its output
DAMAGED_LINES = 1_000  # that are named one by one

DEPTH = 100
DIGITS = 4_300  # of a number, written out in full. It is Python's own limit for a whole number.
JSON_VALUES = 20_000_000  # in a document or a line
YAML_VALUES = 200_000  # once aliases are expanded

SPLIT = "Split it into smaller files, or leave out what isn't needed."


class PastLimit(InputError):
    """Input that was not read because it is past a limit, whatever its format."""


def size_text(size: int) -> str:
    return f"{size // MIB:,} MiB" if size >= MIB else f"{size:,} bytes"


def too_large(file: str, most: int, verb: str = "is", remedy: str = SPLIT) -> PastLimit:
    problem = f"{verb} larger than the limit of {size_text(most)}"
    return PastLimit(Fault(file, None, problem, remedy))


def unpacked_limit(packed: int, rule: tuple[int, int] = TABLE_ARCHIVE) -> int:
    """Return the most bytes that an archive of this size may unpack to."""
    always, ratio = rule
    return max(always, ratio * packed)


def check_unpacked(file: str, size: int, packed: int) -> None:
    """Raise `PastLimit` if a table or log that is read whole unpacks to too much."""
    if size > (most := min(FILE_BYTES, unpacked_limit(packed))):
        remedy = f"If you trust it, save it uncompressed. Past {size_text(FILE_BYTES)}, split it."
        raise too_large(file, most, "unpacks to a size", remedy)


def check_shape(file: str, rows: int, columns: int) -> None:
    """Raise `PastLimit` if a table has too many rows, columns or cells."""
    for count, most, noun in (
        (columns, COLUMNS, "columns"),
        (rows, ROWS, "rows or lines"),
        (rows * columns, CELLS, "cells"),
    ):
        if count > most:
            raise PastLimit(Fault(file, None, f"has more than the limit of {most:,} {noun}", SPLIT))


def check_lines(file: str, text: bytes) -> None:
    """Raise `PastLimit` if a line is too long, or there are too many. It copies nothing."""
    start = 0
    while (end := start + LINE_BYTES + 1) <= len(text):
        if (found := max(text.rfind(mark, start, end) for mark in (b"\n", b"\r"))) < 0:
            number = text.count(b"\n", 0, start) + 1
            problem = f"is longer than the limit of {size_text(LINE_BYTES)}"
            remedy = "Write one record on each line, and leave out what isn't needed."
            raise PastLimit(Fault(file, f"line {number}", problem, remedy))
        start = found + 1
    if len(text) > ROWS:
        check_shape(file, text.count(b"\n") or text.count(b"\r"), 1)
