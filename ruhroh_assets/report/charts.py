"""Charts as SVG, for the report and the UI alike."""

import base64
import functools
import math
from collections.abc import Iterable

from ruhroh_assets.report import plots
from ruhroh_assets.report.markdown import escape, with_code
from ruhroh_assets.report.view import Chart

_MOST_ROWS = 12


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
        canvas, end = plots.scatter(chart) if is_scatter else plots.rows(chart, part)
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
