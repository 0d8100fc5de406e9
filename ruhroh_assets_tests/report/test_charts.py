import base64
import re
from itertools import combinations
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from ruhroh_assets.report.charts import charts_markdown, pictures, round_ticks, width_of
from ruhroh_assets.report.view import Axis, Chart, Point, Span

HOSTILE = ["<img src=x onerror=alert(1)>", "=1+1", "a|b", r"$\frac{a$ $x^2$", "](x) ![y", "模型"]
SVG = "{http://www.w3.org/2000/svg}"


def chart_of(names, kind="dots", **options):
    points = [
        Point(name, f"{n} USD", Span(n, n / 2, 2 * n), y=Span(10 * n))
        for n, name in enumerate(names, 1)
    ]
    return Chart(f"Against {names[0]}", kind, tuple(points), **options)


def texts(svg):
    return {element.text: element for element in ElementTree.fromstring(svg).iter(f"{SVG}text")}


@pytest.mark.parametrize("kind", ["bars", "dots", "scatter"])
def test_names_stay_text_in_a_chart(kind):
    [svg] = pictures(chart_of([*HOSTILE, "bell\x07"], kind))
    root = ElementTree.fromstring(svg)
    assert {element.tag.removeprefix(SVG) for element in root} == {"title", "desc", "path", "text"}
    assert root.findtext(f"{SVG}title") == f"Against {HOSTILE[0]}"
    assert {*HOSTILE, "bell "} <= {re.sub(r"^\d\. ", "", text) for text in texts(svg)}
    assert not any("id" in element.attrib for element in root.iter())  # so none can clash in a page


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text_in_the_markdown_of_the_ui(name):
    chart = chart_of([name], withheld=(f"Withheld for {name}.",), note=name)
    parser = MarkdownIt("commonmark")
    parser.validateLink = lambda _: True  # as the UI does, it takes an SVG in a data URI
    tokens = parser.parse(charts_markdown([chart]))
    parts = [part for token in tokens for part in token.children or ()]
    [image] = (part for part in parts if part.type != "text")
    assert image.attrs["src"].startswith("data:image/svg+xml;base64,")
    shown = [part.content for part in parts if part.type == "text"]
    assert shown == [f"Against {name}", f"Withheld for {name}.", name]


def test_a_mark_stands_at_its_value():
    chart = Chart("Ratio", "dots", (Point("a", "ten", Span(10, 3, 100)),), Axis(log=True))
    [svg] = pictures(chart)
    paths = ElementTree.fromstring(svg).iter(f"{SVG}path")
    [interval] = (
        element.get("d").split() for element in paths if "stroke-width: 1.6" in element.get("style")
    )
    assert float(interval[1]) == float(texts(svg)["3"].get("x"))
    across = (float(texts(svg)["10"].get("x")) - float(interval[1])) / 426
    assert across == pytest.approx(0.343, abs=0.003)  # log(10 / 3) / log(100 / 3)


def test_forty_targets_are_all_named_in_parts_on_one_scale():
    names = [f"some-organisation/a-long-harness-name/a-long-model-name-{n}" for n in range(40)]
    first, second = map(texts, pictures(chart_of(names, "bars")))
    assert len({text for text in [*first, *second] if text.startswith("some-")}) == 40
    assert first["40"].get("x") == second["40"].get("x")


def test_a_crowded_frontier_draws_every_target_and_names_those_on_it():
    points = tuple(
        Point(f"agent-{n}", "", Span(n), "hollow" if n % 10 else "solid", Span(50 - n))
        for n in range(1, 41)
    )
    [svg] = pictures(Chart("Frontier", "scatter", points))
    named = {text.split()[-1] for text in texts(svg) if "agent-" in text}
    assert named == {"agent-10", "agent-20", "agent-30", "agent-40"}
    assert "The tables name the other 36." in texts(svg)
    paths = ElementTree.fromstring(svg).iter(f"{SVG}path")
    assert (
        sum(
            element.get("d").count("M") for element in paths if "width: 1.4" in element.get("style")
        )
        == 40
    )


def test_a_cut_name_keeps_the_parts_that_tell_it_apart():
    start = "some_organisation_with_a_long_name-alternative_agents"
    names = [f"{start}/{agent}/claude-opus-4-6" for agent in ("acp-claude", "subagents")]
    points = tuple(Point(name, "34% in commit0", Span(1)) for name in names)
    cut = [text for text in texts(pictures(Chart("Cut", "dots", points))[0]) if "…" in text]
    assert [text.rsplit("/", 2)[-2][-9:] for text in cut] == ["cp-claude", "subagents"]


@pytest.mark.parametrize("value", [0, 1e-9, -5, 1e15, 1e20])
def test_one_figure_without_a_range_is_drawn(value):
    point = Point("a", "text", Span(value), y=Span(value))
    for kind in ("bars", "dots", "scatter"):
        [svg] = pictures(Chart("One", kind, (point,), Axis(log=True)))
        assert "nan" not in svg and "a" in texts(svg)


def test_the_ui_shows_the_reports_picture():
    chart = chart_of(["a", "b"])
    assert base64.b64encode(pictures(chart)[0].encode()).decode() in charts_markdown([chart])


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [
        (0, 100, [0, 20, 40, 60, 80, 100]),
        (0.1, 0.3, [0.1, 0.15, 0.2, 0.25, 0.3]),
        (-7, 12, [-10, -5, 0, 5, 10, 15]),
        (0, 3e-9, [0, 1e-9, 2e-9, 3e-9]),
    ],
)
def test_ticks_are_round_and_enclose_the_range(low, high, ticks):
    assert round_ticks(low, high) == ticks


@pytest.mark.parametrize("count", [2, 12, 50])
def test_the_frontier_names_its_targets_and_no_label_covers_another(count):
    marks = ["chosen", "solid", "solid", *["hollow"] * count]
    points = tuple(
        Point(f"some-agent/model-{n}", "", Span(1.1**n), marks[n], Span(50 + (7 * n) % 23))
        for n in range(count)
    )
    [svg] = pictures(Chart("Cost", "frontier", points, Axis(log=True)))
    boxes = {}
    for text, element in texts(svg).items():
        if "some-agent" in text:
            width = width_of(text, 12)
            left = float(element.get("x")) - width * ("text-anchor: end" in element.get("style"))
            boxes[text.split()[-1]] = left, left + width, float(element.get("y"))
    assert {point.label for point in points[: 3 if count > 12 else count]} <= boxes.keys()
    for a, b in combinations(boxes.values(), 2):
        assert a[1] <= b[0] + 1 or b[1] <= a[0] + 1 or abs(a[2] - b[2]) >= 12


@pytest.mark.parametrize("kind", ["bars", "scatter"])
def test_long_names_keep_the_part_that_differs(kind):
    [svg] = pictures(chart_of([f"{'a' * 90}-{size}-{'z' * 90}" for size in ("S1", "L2")], kind))
    assert all(any(size in text for text in texts(svg)) for size in ("S1", "L2"))


@pytest.mark.parametrize(
    ("values", "tick"), [((1.000001, 1.000003), "1.000002"), ((0.0004, 0.0004), "0.0005")]
)
def test_ticks_suit_close_and_equal_values(values, tick):
    points = tuple(Point(f"p{n}", "", Span(value)) for n, value in enumerate(values))
    [svg] = pictures(Chart("Cost", "dots", points))
    assert tick in texts(svg)
