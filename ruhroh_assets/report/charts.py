"""Charts as SVG, for the report and the UI alike."""

import base64
import functools
import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from os.path import commonprefix
from typing import Literal
from xml.etree import ElementTree

from ruhroh_assets.report.markdown import escape, with_code
from ruhroh_assets.report.view import Axis, Chart, Mark, Point

_WIDTH = 440  # legible on a phone, and two fit side by side
_INK, _QUIET, _FAINT, _GRID, _PAPER = "#1b2430", "#596475", "#b9c1cc", "#e1e5eb", "#ffffff"
_COLOURS: dict[Mark, str] = {
    "solid": "#22577a",
    "hollow": _QUIET,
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
_MOST_STEPS = 5
_UNITS = {1e9: (1e9, "B"), 1e6: (1e6, "M"), 1e4: (1e3, "k"), 0: (1, "")}  # from a tick this large
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_ROW = 36  # its height
_MOST_ROWS = 12
_SMALL = 12  # a font size
_NEAR = 1.3  # times
_MOST_NAMED = 12
_WIDE, _LONGEST_LABEL = 640, 260
_FIRST_NAMED: tuple[Mark, ...] = ("chosen", "solid", "hollow", "alert", "apart")
# Where a label is tried, as steps across and down. Above and left of a frontier there is room.
# None is level or upright, where its line would look like an interval.
_DIRECTIONS = ((-1, -1), (1, 1), (1, -1), (-1, 1), (-0.3, -1), (0.3, 1), (-0.3, 1), (0.3, -1))
_GAPS = (7, 18, 32, 48, 66, 88, 112)
_Spot = tuple[float, float]
_Box = tuple[float, float, float, float]  # left, top, right, bottom


def width_of(text: str, size: float) -> float:
    """Return a generous guess of a width, since the reader's machine chooses the font."""

    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWm@%…→":
            return 0.95
        return 0.3 if letter in " .,:;()/-fijlrt" else 0.7 if letter.isupper() else 0.57

    return size * sum(map(ems, text))


def _fitted(text: str, size: float, room: float) -> str:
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


def _through(points: Sequence[_Spot]) -> str:
    """Return the path through the points, rounded so that it is alike on any CPU."""
    return "M " + " L ".join(f"{round(x, 1):g} {round(y, 1):g}" for x, y in points)


def _rectangle(left: float, top: float, right: float, bottom: float) -> str:
    return _through([(left, top), (right, top), (right, bottom), (left, bottom)]) + " z"


def printable(text: str) -> str:
    """Return text without the characters that XML can't hold, or that reorder what follows."""
    return _CONTROLS.sub(" ", text)


class _Canvas:
    """A picture in the making. `y` runs down from the top."""

    def __init__(self, width: int = _WIDTH) -> None:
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
        colour: str = _INK,
        anchor: Literal["start", "middle", "end"] = "start",
        *,
        bold: bool = False,
    ) -> None:
        style = f"font-size: {size}px; fill: {colour}; text-anchor: {anchor}"
        style += "; font-weight: bold" if bold else ""
        label = ElementTree.Element("text", x=str(round(x)), y=str(round(y)), style=style)
        label.text = printable(text)
        self._texts += [label] if text else []

    def line(
        self, points: Sequence[_Spot], colour: str, width: float = 1, *, dashed: bool = False
    ) -> None:
        layer = 0 if colour in (_GRID, _FAINT) else 2
        self._shapes[layer, "none", colour, width, dashed].append(_through(points))

    def bar(self, left: float, right: float, y: float, mark: Mark) -> None:
        start, length = min(left, right), max(abs(right - left), 1)
        fill = {"solid": "#7fa8c4", "hollow": _PAPER, "alert": "#f3d9cf"}.get(mark, _GRID)
        shape = _rectangle(start, y - 5, start + length, y + 5)
        self._shapes[1, fill, _COLOURS[mark], 0.8, mark == "alert"].append(shape)

    def clear(self, left: float, top: float, right: float, bottom: float) -> None:
        """Cover the faint lines behind a label."""
        self._shapes[1, _PAPER, "none", 0, False].append(_rectangle(left, top, right, bottom))

    def dot(self, x: float, y: float, mark: Mark) -> None:
        fill = _PAPER if mark == "hollow" else _COLOURS[mark]
        shape = f"{_through([(x, y)])} {_OUTLINES.get(mark, _CIRCLE)}"
        self._shapes[3, fill, _COLOURS[mark], 1.4, False].append(shape)

    def svg(self, height: int, title: str, description: str) -> str:
        size = {"width": str(self.width), "height": str(height)}
        size["viewBox"] = f"0 0 {self.width} {height}"
        font = {"font-family": "Helvetica, Arial, sans-serif"}
        kind = {"xmlns": "http://www.w3.org/2000/svg", "role": "img"}
        root = ElementTree.Element("svg", kind | size | font)
        ElementTree.SubElement(root, "title").text = printable(title)
        ElementTree.SubElement(root, "desc").text = printable(description)
        paper = _rectangle(0, 0, self.width, height)
        ElementTree.SubElement(root, "path", d=paper, style=f"fill: {_PAPER}")
        by_layer = sorted(self._shapes.items(), key=lambda shapes: shapes[0][0])
        for (_, fill, edge, width, dashed), paths in by_layer:
            style = f"fill: {fill}; stroke: {edge}; stroke-width: {width}"
            style += f"; stroke-dasharray: {3.7 * width:g} {1.6 * width:g}" if dashed else ""
            ElementTree.SubElement(root, "path", d=" ".join(paths), style=style)
        root.extend(self._texts)
        return ElementTree.tostring(root, "unicode")


@dataclass(frozen=True)
class _Scale:
    axis: Axis
    ticks: Sequence[float]
    low: float
    high: float
    log: bool
    start: float
    end: float

    @classmethod
    def of(cls, axis: Axis, values: Iterable[float], start: float, end: float) -> "_Scale":
        shown = [*values, *(value for value, _ in axis.lines)]
        if axis.ends:
            free = cls.of(replace(axis, ends=None), axis.ends, start, end)
            low, high = axis.ends
            within = [tick for tick in free.ticks if low <= tick <= high]
            return cls(axis, within, low, high, free.log, start, end)
        low, high = min(shown), max(shown)
        if not (axis.log and 0 < 4 * low < high):
            ticks = round_ticks(low, high if high > low else low + (abs(low) or 1))
            return cls(axis, ticks, ticks[0], ticks[-1], False, start, end)
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        steps = (1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,)
        ticks = [step * 10.0**power for power in powers for step in steps]
        # It ends at a tick only if one is near: the next may be ten times as far.
        first = max((tick for tick in ticks if low / _NEAR <= tick <= low), default=low / _NEAR)
        last = min((tick for tick in ticks if high <= tick <= high * _NEAR), default=high * _NEAR)
        return cls(axis, [t for t in ticks if first <= t <= last], first, last, True, start, end)

    def __call__(self, value: float) -> float:
        low, at, high = (math.log(x) if self.log else x for x in (self.low, value, self.high))
        return self.start + (self.end - self.start) * (at - low) / (high - low)

    @property
    def title(self) -> str:
        return f"{self.axis.title} (log scale)" if self.log else self.axis.title

    def label(self, tick: float) -> str:
        size, suffix = next(unit for least, unit in _UNITS.items() if abs(tick) >= least)
        number = round(tick / size, 12) or 0
        sign = "+" if self.axis.signed and number else ""
        return f"{number:{sign},.12g}{suffix}{self.axis.unit}"


def _x_axis(canvas: _Canvas, x: _Scale, y: float) -> float:
    """Draw the axis, and return the height at which it ends."""
    canvas.line([(x.start, y), (x.end, y)], _QUIET, 0.8)
    for tick in x.ticks:
        label = x.label(tick)
        half = width_of(label, _SMALL) / 2
        canvas.line([(x(tick), y), (x(tick), y + 4)], _QUIET, 0.8)
        middle = min(max(x(tick), half), canvas.width - half)
        canvas.text(middle, y + 17, label, _SMALL, _QUIET, "middle")
    title = _fitted(x.title, _SMALL, _WIDTH)
    canvas.text(canvas.width / 2, y + 34, title, _SMALL, _QUIET, "middle")
    return y + 34


def _key(canvas: _Canvas, chart: Chart, y: float) -> float:
    """Draw the key of the marks and lines that the chart uses, and return where it ends."""
    used = {point.mark for point in chart.points}
    if chart.kind == "dots" and any(point.start is not None for point in chart.points):
        used.add("hollow")
    entries = [(mark, label) for mark, label in chart.key if mark in used]
    lines = [(None, label) for _, label in chart.x.lines if label]
    x = float(canvas.width)
    for mark, label in [*entries, *lines]:
        room = 38 + width_of(label, _SMALL)
        if x + room > canvas.width:
            x, y = 2, y + 20
        if mark is None:
            canvas.line([(x + 8, y - 11), (x + 8, y + 3)], _INK, dashed=True)
        elif chart.kind == "bars":
            canvas.bar(x, x + 14, y - 4, mark)
        else:
            canvas.dot(x + 8, y - 4, mark)
        canvas.text(x + 20, y, label, _SMALL, _QUIET)
        x += room
    return y


def _name(chart: Chart, point: Point, size: float, room: float) -> str:
    """Return a label that fits the room, and keeps the part that tells it from the others."""
    label = point.label
    if (short := _fitted(label, size, room)) == label:
        return label
    head, _, tail = short.partition("…")
    twins = [p.label for p in chart.points if p.label.startswith(head) and p.label.endswith(tail)]
    if not {*twins} - {label}:
        return short
    before, after = (len(commonprefix([x[::way] for x in twins])) for way in (1, -1))  # noqa: RUF071
    return _fitted(f"…{label[max(before - 4, 0) : len(label) - after + 4]}…", size, room)


def _row(canvas: _Canvas, chart: Chart, point: Point, x: _Scale, top: float) -> None:
    text = _fitted(point.text, 13, _WIDTH * 0.6)
    canvas.text(1, top + 13, _name(chart, point, 13, _WIDTH - width_of(text, 13) - 20))
    colour = _COLOURS["alert"] if point.mark == "alert" else _INK
    canvas.text(_WIDTH - 1, top + 13, text, 13, colour, "end", bold=True)
    y, span = top + 24, point.x
    canvas.line([(x.start, y), (x.end, y)], _GRID)
    for value, label in chart.x.lines:
        ends = [(x(value), y - 5), (x(value), y + 7)]
        canvas.line(ends, _INK if label else _QUIET, dashed=bool(label))
    if chart.kind == "bars":
        canvas.bar(x(point.start or 0), x(span.value), y, point.mark)
    else:
        if point.start is not None:
            canvas.line([(x(point.start), y), (x(span.value), y)], _QUIET)
            canvas.dot(x(point.start), y, "hollow")
        canvas.dot(x(span.value), y, point.mark)
    if span.lower is not None and span.upper is not None:
        colour = _INK if chart.kind == "bars" else _COLOURS[point.mark]
        canvas.line([(x(span.lower), y), (x(span.upper), y)], colour, 1.6)


def _rows(chart: Chart, points: Sequence[Point]) -> tuple[_Canvas, float]:
    """Draw some of the chart's points, on the scale of them all."""
    values = [end for point in chart.points for end in point.x.ends]
    values += [point.start for point in chart.points if point.start is not None]
    x = _Scale.of(chart.x, values + [0] * (chart.kind == "bars"), 7, _WIDTH - 7)
    canvas = _Canvas()
    for place, point in enumerate(points):
        _row(canvas, chart, point, x, place * _ROW)
    return canvas, _key(canvas, chart, _x_axis(canvas, x, len(points) * _ROW + 4))


def _overlap(a: _Box, b: _Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _along(start: _Spot, end: _Spot) -> Iterator[_Box]:
    """Yield small boxes that together cover a line."""
    steps = max(1, round(math.dist(start, end) / 5))
    for step in range(steps + 1):
        x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
        yield x - 1, y - 1, x + 1, y + 1


def _nearest(box: _Box, dot: _Spot) -> _Spot:
    return min(max(dot[0], box[0]), box[2]), min(max(dot[1], box[1]), box[3])


class _Labels:
    """Places labels so that none covers a dot, the frontier or another label."""

    def __init__(self, canvas: _Canvas, frame: _Box, dots: Sequence[_Spot], line: Sequence[_Spot]):
        self._canvas, self._frame, self._dots = canvas, frame, dots
        self._labels: list[_Box] = []
        self._taken: list[_Box] = [(x - 6, y - 6, x + 6, y + 6) for x, y in dots]
        self._taken += (box for ends in pairwise(line) for box in _along(*ends))

    def _free(self, dot: _Spot, width: float) -> Iterator[tuple[_Box, bool]]:
        """Yield the free places, the nearest first, and whether each needs a line to its dot."""
        (x, y), (least_x, least_y, most_x, most_y) = dot, self._frame
        others = [other for other in self._dots if math.dist(other, dot) > 6]
        for gap, (across, down) in product(_GAPS, _DIRECTIONS):
            left = x + across * gap - (width if across < 0 else 0)
            top = y + down * gap - (14 if down < 0 else 0)
            box = left, top, left + width, top + 14
            inside = least_x <= left <= most_x - width and least_y <= top <= most_y - 14
            if not inside or any(_overlap(box, other) for other in self._taken):
                continue
            in_the_way = [*self._labels, *((a - 5, b - 5, a + 5, b + 5) for a, b in others)]
            leader = [*_along(dot, _nearest(box, dot))][1:]
            if not any(_overlap(part, other) for part in leader for other in in_the_way):
                is_near_another = any(math.dist(o, _nearest(box, o)) < 14 for o in others)
                yield box, gap > _GAPS[0] or is_near_another

    def add(self, point: Point, dot: _Spot, *, with_line: bool) -> bool:
        """Name a dot if there is room, and say whether there was."""
        is_chosen, label = point.mark == "chosen", point.label
        width = width_of(label, _SMALL) * (1.04 if is_chosen else 1)
        for box, has_line in self._free(dot, width):
            if has_line and not with_line:
                break
            end = _nearest(box, dot)
            self._labels.append(box)
            self._taken += [box, *_along(dot, end)]
            if has_line:
                self._canvas.line([dot, end], _QUIET, 0.7)
            self._canvas.clear(*box)
            colour = {"chosen": _COLOURS["chosen"], "solid": _INK}.get(point.mark, _QUIET)
            # The width is a guess, so the text is set from the side of its dot.
            side: Literal["start", "end"] = "end" if box[2] <= dot[0] else "start"
            self._canvas.text(end[0], box[3] - 3, label, _SMALL, colour, side, bold=is_chosen)
            return True
        return False


def _scatter(chart: Chart) -> tuple[_Canvas, float]:
    """Draw every point with its intervals, and name those that there is room for.

    The chosen are named first and then the solid. In a crowd, others are named only on a wide
    chart, and where they stand alone. A name that finds no room becomes a number, with a key.
    """
    named = (replace(p, label=_name(chart, p, _SMALL, _LONGEST_LABEL)) for p in chart.points)
    points = [(point, point.y) for point in named if point.y]
    points.sort(key=lambda pair: (_FIRST_NAMED.index(pair[0].mark), -pair[1].value))
    crowded, is_wide = len(points) > _MOST_NAMED, chart.kind == "frontier"
    canvas = _Canvas(_WIDE if is_wide else _WIDTH)
    left, top, right, bottom = 46, 30, canvas.width - 7, 340 if crowded or is_wide else 260
    x = _Scale.of(chart.x, (end for point, _ in points for end in point.x.ends), left, right)
    y = _Scale.of(chart.y, (end for _, span in points for end in span.ends), bottom, top)
    dots = [(x(point.x.value), y(span.value)) for point, span in points]
    canvas.text(1, 13, y.title, _SMALL, _QUIET)
    for tick in y.ticks:
        canvas.line([(left, y(tick)), (right, y(tick))], _GRID)
        canvas.text(left - 6, y(tick) + 4, y.label(tick), _SMALL, _QUIET, "end")
    frontier = []
    for (point, span), (across, down) in zip(points, dots, strict=True):
        leads = point.mark in ("chosen", "solid")
        colour = _GRID if crowded and not leads else _FAINT
        canvas.line([(x(end), down) for end in point.x.ends], colour, 1.2)
        canvas.line([(across, y(end)) for end in span.ends], colour, 1.2)
        canvas.dot(across, down, point.mark)
        frontier += [(across, down)] if leads and is_wide else []
    frontier.sort()
    if frontier[1:]:
        canvas.line(frontier, _COLOURS["solid"], 1.6)
    labels = _Labels(canvas, (left + 2, 16, right + 6, bottom - 1), dots, frontier)
    numbered, unnamed = list[Point](), 0
    for (point, _), dot in zip(points, dots, strict=True):
        is_wanted = point.mark in ("chosen", "solid") or not crowded
        if (is_wanted or is_wide) and labels.add(point, dot, with_line=is_wanted):
            continue
        number = replace(point, label=str(len(numbered) + 1))
        if is_wanted and len(numbered) < _MOST_NAMED and labels.add(number, dot, with_line=True):
            numbered.append(point)
        else:
            unnamed += 1
    names = [(point.mark, f"{n}. {point.label}") for n, point in enumerate(numbered, 1)]
    end = _key(canvas, chart, _x_axis(canvas, x, bottom) + 3)
    end = _key(canvas, replace(chart, key=tuple(names)), end)
    if unnamed:
        said = f"The tables name the other {unnamed:,}."
        canvas.text(canvas.width - 1, 13, said, _SMALL, _QUIET, "end")
    return canvas, end


@functools.lru_cache(maxsize=64)  # an asset's metadata asks first, and the report again
def pictures(chart: Chart) -> tuple[str, ...]:
    """Return a chart as SVG. A long one comes in parts on one scale, to stand side by side."""
    if not chart.points:
        return ()
    count, is_scatter = 1, chart.kind in ("scatter", "frontier")
    if not is_scatter and chart.points[_MOST_ROWS:]:
        count = 2 * math.ceil(len(chart.points) / (4 * _MOST_ROWS))
    size, drawn = math.ceil(len(chart.points) / count), []
    for first in range(0, len(chart.points), size):
        part = chart.points[first : first + size]
        canvas, end = _scatter(chart) if is_scatter else _rows(chart, part)
        description = " ".join(f"{point.label}: {point.text}." for point in part)
        drawn.append(canvas.svg(round(end) + 8, chart.title, description))
    return tuple(drawn)


def charts_markdown(charts: Iterable[Chart]) -> str:
    """Return charts as Markdown, with their pictures inline."""
    blocks = []
    for chart in charts:
        view = f" ({chart.view} view)" if chart.view else ""
        images = (
            f"![{escape(chart.title)}](data:image/svg+xml;base64,{base64.b64encode(svg).decode()})"
            for svg in map(str.encode, pictures(chart))
        )
        blocks += [f"### {escape(chart.title)}{view}", " ".join(images)]
        blocks += map(with_code, [*chart.withheld, chart.note or ""])
    return "\n\n".join(filter(None, blocks))
