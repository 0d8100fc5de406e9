"""Where each mark and label of a chart goes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from os.path import commonprefix
from typing import Literal

from ruhroh_assets.report.canvas import (
    COLOURS,
    FAINT,
    GRID,
    INK,
    QUIET,
    WIDTH,
    Canvas,
    fitted,
    round_ticks,
    width_of,
)
from ruhroh_assets.report.view import Axis, Chart, Mark, Point

_ROW = 36
_SMALL = 12
_NEAR = 1.3
_MOST_NAMED = 12
_WIDE, _LONGEST_LABEL = 640, 260
_FIRST_NAMED: tuple[Mark, ...] = ("chosen", "solid", "hollow", "alert", "apart")
# Where a label is tried, as steps across and down. Above and left of a frontier there is room.
# None is level or upright, where its line would look like an interval.
_DIRECTIONS = ((-1, -1), (1, 1), (1, -1), (-1, 1), (-0.3, -1), (0.3, 1), (-0.3, 1), (0.3, -1))
_GAPS = (7, 18, 32, 48, 66, 88, 112)
Spot = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, right, bottom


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
        size, suffix = next(
            (unit for unit in ((1e9, "B"), (1e6, "M"), (1e4, "k")) if abs(tick) >= unit[0]), (1, "")
        )
        number = round(tick / (1000 if suffix == "k" else size), 12) or 0
        sign = "+" if self.axis.signed and number else ""
        return f"{number:{sign},.12g}{suffix}{self.axis.unit}"


def _x_axis(canvas: Canvas, x: _Scale, y: float) -> float:
    """Draw the axis, and return the height at which it ends."""
    canvas.line([(x.start, y), (x.end, y)], QUIET, 0.8)
    for tick in x.ticks:
        label = x.label(tick)
        half = width_of(label, _SMALL) / 2
        canvas.line([(x(tick), y), (x(tick), y + 4)], QUIET, 0.8)
        canvas.text(
            min(max(x(tick), half), canvas.width - half), y + 17, label, _SMALL, QUIET, "center"
        )
    canvas.text(canvas.width / 2, y + 34, fitted(x.title, _SMALL, WIDTH), _SMALL, QUIET, "center")
    return y + 34


def _key(canvas: Canvas, chart: Chart, y: float) -> float:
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
            canvas.line([(x + 8, y - 11), (x + 8, y + 3)], INK, dashed=True)
        elif chart.kind == "bars":
            canvas.bar(x, x + 14, y - 4, mark)
        else:
            canvas.dot(x + 8, y - 4, mark)
        canvas.text(x + 20, y, label, _SMALL, QUIET)
        x += room
    return y


def _name(chart: Chart, point: Point, size: float, room: float) -> str:
    """Return a label that fits the room, and keeps the part that tells it from the others."""
    label = point.label
    if (short := fitted(label, size, room)) == label:
        return label
    head, _, tail = short.partition("…")
    twins = [p.label for p in chart.points if p.label.startswith(head) and p.label.endswith(tail)]
    if not {*twins} - {label}:
        return short
    before, after = (len(commonprefix([x[::way] for x in twins])) for way in (1, -1))  # noqa: RUF071
    return fitted(f"…{label[max(before - 4, 0) : len(label) - after + 4]}…", size, room)


def _row(canvas: Canvas, chart: Chart, point: Point, x: _Scale, top: float) -> None:
    text = fitted(point.text, 13, WIDTH * 0.6)
    canvas.text(1, top + 13, _name(chart, point, 13, WIDTH - width_of(text, 13) - 20))
    colour = COLOURS["alert"] if point.mark == "alert" else INK
    canvas.text(WIDTH - 1, top + 13, text, 13, colour, "right", "bold")
    y, span = top + 24, point.x
    canvas.line([(x.start, y), (x.end, y)], GRID)
    for value, label in chart.x.lines:
        ends = [(x(value), y - 5), (x(value), y + 7)]
        canvas.line(ends, INK if label else QUIET, dashed=bool(label))
    if chart.kind == "bars":
        canvas.bar(x(point.start or 0), x(span.value), y, point.mark)
    else:
        if point.start is not None:
            canvas.line([(x(point.start), y), (x(span.value), y)], QUIET)
            canvas.dot(x(point.start), y, "hollow")
        canvas.dot(x(span.value), y, point.mark)
    if span.lower is not None and span.upper is not None:
        colour = INK if chart.kind == "bars" else COLOURS[point.mark]
        canvas.line([(x(span.lower), y), (x(span.upper), y)], colour, 1.6)


def rows(chart: Chart, points: Sequence[Point]) -> tuple[Canvas, float]:
    """Draw some of the chart's points, on the scale of them all."""
    values = [end for point in chart.points for end in point.x.ends]
    values += [point.start for point in chart.points if point.start is not None]
    x = _Scale.of(chart.x, values + [0] * (chart.kind == "bars"), 7, WIDTH - 7)
    canvas = Canvas()
    for place, point in enumerate(points):
        _row(canvas, chart, point, x, place * _ROW)
    return canvas, _key(canvas, chart, _x_axis(canvas, x, len(points) * _ROW + 4))


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _along(start: Spot, end: Spot) -> Iterator[Box]:
    """Yield small boxes that together cover a line."""
    steps = max(1, round(math.dist(start, end) / 5))
    for step in range(steps + 1):
        x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
        yield x - 1, y - 1, x + 1, y + 1


def _nearest(box: Box, dot: Spot) -> Spot:
    return min(max(dot[0], box[0]), box[2]), min(max(dot[1], box[1]), box[3])


class _Labels:
    """Places labels so that none covers a dot, the frontier or another label."""

    def __init__(self, canvas: Canvas, frame: Box, dots: Sequence[Spot], line: Sequence[Spot]):
        self._canvas, self._frame, self._dots = canvas, frame, dots
        self._labels: list[Box] = []
        self._taken: list[Box] = [(x - 6, y - 6, x + 6, y + 6) for x, y in dots]
        self._taken += (box for ends in pairwise(line) for box in _along(*ends))

    def _free(self, dot: Spot, width: float) -> Iterator[tuple[Box, bool]]:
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

    def add(self, point: Point, dot: Spot, *, with_line: bool) -> bool:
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
                self._canvas.line([dot, end], QUIET, 0.7)
            self._canvas.clear(*box)
            colour = {"chosen": COLOURS["chosen"], "solid": INK}.get(point.mark, QUIET)
            weight: Literal["bold", "normal"] = "bold" if is_chosen else "normal"
            # The width is a guess, so the text is set from the side of its dot.
            side: Literal["left", "right"] = "right" if box[2] <= dot[0] else "left"
            self._canvas.text(end[0], box[3] - 3, label, _SMALL, colour, side, weight)
            return True
        return False


def scatter(chart: Chart) -> tuple[Canvas, float]:
    """Draw every point with its intervals, and name those that there is room for.

    The chosen are named first and then the solid. In a crowd, others are named only on a wide
    chart, and where they stand alone. A name that finds no room becomes a number, with a key.
    """
    named = (replace(p, label=_name(chart, p, _SMALL, _LONGEST_LABEL)) for p in chart.points)
    points = [(point, point.y) for point in named if point.y]
    points.sort(key=lambda pair: (_FIRST_NAMED.index(pair[0].mark), -pair[1].value))
    crowded, is_wide = len(points) > _MOST_NAMED, chart.kind == "frontier"
    canvas = Canvas(_WIDE if is_wide else WIDTH)
    left, top, right, bottom = 46, 30, canvas.width - 7, 340 if crowded or is_wide else 260
    x = _Scale.of(chart.x, (end for point, _ in points for end in point.x.ends), left, right)
    y = _Scale.of(chart.y, (end for _, span in points for end in span.ends), bottom, top)
    dots = [(x(point.x.value), y(span.value)) for point, span in points]
    canvas.text(1, 13, y.title, _SMALL, QUIET)
    for tick in y.ticks:
        canvas.line([(left, y(tick)), (right, y(tick))], GRID)
        canvas.text(left - 6, y(tick) + 4, y.label(tick), _SMALL, QUIET, "right")
    frontier = []
    for (point, span), (across, down) in zip(points, dots, strict=True):
        leads = point.mark in ("chosen", "solid")
        colour = GRID if crowded and not leads else FAINT
        canvas.line([(x(end), down) for end in point.x.ends], colour, 1.2)
        canvas.line([(across, y(end)) for end in span.ends], colour, 1.2)
        canvas.dot(across, down, point.mark)
        frontier += [(across, down)] if leads and is_wide else []
    frontier.sort()
    if frontier[1:]:
        canvas.line(frontier, COLOURS["solid"], 1.6)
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
        canvas.text(canvas.width - 1, 13, said, _SMALL, QUIET, "right")
    return canvas, end
