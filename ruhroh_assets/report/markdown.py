"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable

from ruhroh_assets.study.product import Figures


def escape(text: str) -> str:
    """Any ASCII punctuation may be escaped. That also keeps an address from becoming a link."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"


def markdown_table(table: Figures) -> str:
    lines = [_line(table.columns), "|---" * len(table.columns) + "|", *map(_line, table.rows)]
    return "\n".join([*lines, "", escape(table.note)] if table.note else lines)
