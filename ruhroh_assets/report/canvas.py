"""A picture as SVG, with real text and no ids, links or style sheet, so many can share a page."""

import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal
from xml.etree import ElementTree

from ruhroh_assets.report.view import Mark

WIDTH = 440  # legible on a phone, and two fit side by side
INK, QUIET, FAINT, GRID, PAPER = "#1b2430", "#596475", "#b9c1cc", "#e1e5eb", "#ffffff"
COLOURS: dict[Mark, str] = {
    "solid": "#22577a",
    "hollow": QUIET,
    "alert": "#b4431c",
    "chosen": "#17774a",
    "apart": "#8b95a3",
}
# Each mark's outline, in steps from its centre.
_CIRCLE = "m -4 0 a 4 4 0 0 0 8 0 a 4 4 0 0 0 -8 0 z"
_OUTLINES: dict[Mark, str] = {
    "alert": "m 0 -5.4 l 5.4 5.4 -5.4 5.4 -5.4 -5.4 z",
    "apart": "m -3.2 -3.2 l 6.4 6.4 m -6.4 0 l 6.4 -6.4",
    "chosen": "m 0 -7.6 l 2.2 4.5 5 .8 -3.6 3.5 .9 4.9 -4.5 -2.3 -4.5 2.3 .9 -4.9 -3.6 -3.5 "
    "5 -.8 z",
}
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_MOST_STEPS = 5
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def width_of(text: str, size: float) -> float:
    """Return a generous guess of a width, since the reader's machine chooses the font."""

    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWm@%…→":
            return 0.95
        return 0.3 if letter in " .,:;()/-fijlrt" else 0.7 if letter.isupper() else 0.57

    return size * sum(map(ems, text))


def fitted(text: str, size: float, room: float) -> str:
    """Cut before the middle, since names tend to share their start and differ at their end."""
    keep, short = min(len(text), int(room)), text
    while keep > 4 and width_of(short, size) > room:
        keep -= 1
        short = f"{text[: keep // 4]}…{text[keep // 4 - keep :]}"
    return short


def round_ticks(low: float, high: float) -> list[float]:
    """Return a few evenly spaced round numbers that enclose the range."""
    span = max(high - low, abs(high) * 1e-9)  # a smaller step would be lost in a float
    powers = itertools.count(math.floor(math.log10(span / _MOST_STEPS)))
    steps = ((digit, power) for power in powers for digit in (1, 2, 5))
    digit, power = next(s for s in steps if s[0] * 10.0 ** s[1] * _MOST_STEPS >= span)
    first, last = (round(end / (digit * 10.0**power), 9) for end in (low, high))
    counts = range(math.floor(first), max(math.ceil(last), math.floor(first) + 1) + 1)
    return [float(f"{count * digit}e{power}") for count in counts]


def _through(points: Sequence[tuple[float, float]]) -> str:
    """Return the path through the points, rounded so that it is alike on any CPU."""
    return "M " + " L ".join(f"{round(x, 1):g} {round(y, 1):g}" for x, y in points)


def _box(left: float, top: float, right: float, bottom: float) -> str:
    return _through([(left, top), (right, top), (right, bottom), (left, bottom)]) + " z"


def printable(text: str) -> str:
    """Return text without the characters that XML can't hold, or that reorder what follows."""
    return _CONTROLS.sub(" ", text)


class Canvas:
    """A picture in the making. `y` runs down from the top."""

    def __init__(self, width: int = WIDTH) -> None:
        self.width = width
        # By layer, fill, edge, width and dashing. Shapes of one style are drawn as one path.
        self._shapes: dict[tuple[int, str, str, float, bool], list[str]] = defaultdict(list)
        self._texts: list[ElementTree.Element] = []

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = 13,
        colour: str = INK,
        align: Literal["left", "center", "right"] = "left",
        weight: Literal["normal", "bold"] = "normal",
    ) -> None:
        style = f"font-size: {size}px; fill: {colour}; text-anchor: {_ANCHORS[align]}"
        style += "; font-weight: bold" if weight == "bold" else ""
        label = ElementTree.Element("text", x=str(round(x)), y=str(round(y)), style=style)
        label.text = printable(text)
        self._texts += [label] if text else []

    def line(
        self,
        points: Sequence[tuple[float, float]],
        colour: str,
        width: float = 1,
        *,
        dashed: bool = False,
    ) -> None:
        layer = 0 if colour in (GRID, FAINT) else 2
        self._shapes[layer, "none", colour, width, dashed].append(_through(points))

    def bar(self, left: float, right: float, y: float, mark: Mark) -> None:
        start, length = min(left, right), max(abs(right - left), 1)
        fill = {"solid": "#7fa8c4", "hollow": PAPER, "alert": "#f3d9cf"}.get(mark, GRID)
        shape = _box(start, y - 5, start + length, y + 5)
        self._shapes[1, fill, COLOURS[mark], 0.8, mark == "alert"].append(shape)

    def clear(self, left: float, top: float, right: float, bottom: float) -> None:
        """Cover the faint lines behind a label."""
        self._shapes[1, PAPER, "none", 0, False].append(_box(left, top, right, bottom))

    def dot(self, x: float, y: float, mark: Mark) -> None:
        fill = PAPER if mark == "hollow" else COLOURS[mark]
        shape = f"{_through([(x, y)])} {_OUTLINES.get(mark, _CIRCLE)}"
        self._shapes[3, fill, COLOURS[mark], 1.4, False].append(shape)

    def svg(self, height: int, title: str, description: str) -> str:
        size = {"width": str(self.width), "height": str(height)}
        size["viewBox"] = f"0 0 {self.width} {height}"
        font = {"font-family": "Helvetica, Arial, sans-serif"}
        kind = {"xmlns": "http://www.w3.org/2000/svg", "role": "img"}
        root = ElementTree.Element("svg", kind | size | font)
        ElementTree.SubElement(root, "title").text = printable(title)
        ElementTree.SubElement(root, "desc").text = printable(description)
        paper = _box(0, 0, self.width, height)
        ElementTree.SubElement(root, "path", d=paper, style=f"fill: {PAPER}")
        by_layer = sorted(self._shapes.items(), key=lambda shapes: shapes[0][0])
        for (_, fill, edge, width, dashed), paths in by_layer:
            style = f"fill: {fill}; stroke: {edge}; stroke-width: {width}"
            style += f"; stroke-dasharray: {3.7 * width:g} {1.6 * width:g}" if dashed else ""
            ElementTree.SubElement(root, "path", d=" ".join(paths), style=style)
        root.extend(self._texts)
        return ElementTree.tostring(root, "unicode")
