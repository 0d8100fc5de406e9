"""`evidence/index.html`: cost and pass rate across a study's windows, from their listings."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ruhroh_assets.analysis.comparisons.comparisons_v1 import VIEWS, View
from ruhroh_assets.analysis.production.planes import OBSERVED
from ruhroh_assets.core.canonical import collated
from ruhroh_assets.core.money import show_money
from ruhroh_assets.report.html import templates
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.listing import Listing, exported_listings
from ruhroh_assets.store.warehouse import not_ours, warehouse_lock
from ruhroh_assets.study.disk import EXPORT, read_if_there, write_atomically

_OVERVIEW = "index.html"
_SIGN = b'<meta name="generator" content="ruhroh-assets">'
# Okabe and Ito's colours, which stay apart for the colour-blind. More targets get a row each.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MOST_DOTS = 40
_LABEL_ROOM = 7  # for each character
_Series = dict[int, float]  # by the window's place on the axis


class _Measure(NamedTuple):
    """What one chart shows. No line joins two of them."""

    view: View
    currency: str
    is_full: bool = False

    @property
    def title(self) -> str:
        if self.is_full:
            return f"Full cost per accepted outcome: {self.view} and human time, {self.currency}"
        return f"{self.view.capitalize()} cost per accepted outcome, {self.currency}"


@dataclass(frozen=True)
class _Line:
    target: str
    colour: str
    path: str
    dots: str


@dataclass(frozen=True)
class _Chart:
    title: str
    ticks: Sequence[tuple[float, str]]
    lines: Sequence[_Line]


@dataclass(frozen=True)
class _Window:
    """A window's row in the table, and its marks in the charts."""

    id: str
    starts: str
    advice: str
    publishable: bool | None
    errors: Sequence[str]
    warnings: Sequence[str]  # that no review accepts
    decision: str
    is_signed: bool


def _advice(listing: Listing) -> str:
    choices = [choice for choice in listing["recommendations"] if choice["is_main"]]
    if not choices:
        return ""
    first = choices[0]
    where = f"On {first['benchmark']}: " if first["benchmark"] else ""
    if first.get("status") == "only_one":
        return f"{where}{first['target']}, with no rival"
    if chosen := next((choice for choice in choices if choice["chosen"]), None):
        return where + chosen["target"] + ("" if chosen["clear"] else ", but not clearly")
    is_unclear = not (choices[1:] or first.get("ever_clear", True))
    parts = [where + first["target"] + (", but not clearly" if is_unclear else "")]
    for choice in choices[1:]:
        cost = show_money(Decimal(choice["failure_cost_from"]), choice["currency"] or "")
        parts.append(f"{choice['target']} once a failure costs {cost}")
    return "; ".join(parts)


def _decision(listing: Listing) -> str:
    if not (decision := listing["decision"]):
        return ""
    said = f"signed “{decision['signed']}”" if decision["signed"] else "not signed"
    if decision["signed"] and not decision["signature_holds"]:
        said += ", but the evidence has changed since"
    rules = (f"a rule says {action}" for action in decision["fired"])
    return "; ".join([f"{decision['target']}: {said}", *rules])


def _window(listing: Listing) -> _Window:
    # `decision_ready` fails in every window that nobody has signed, which the decision shows.
    skipped = {"decision_ready", *listing["held_by"]}
    failed = (c["name"] for c in listing["checks"] if not c["passed"] and "accepted_by" not in c)
    return _Window(
        listing["window_id"],
        (listing["starts_at"] or "")[:16].replace("T", " ").removesuffix(" 00:00"),
        _advice(listing),
        listing["publishable"],
        listing["held_by"],
        [name for name in dict.fromkeys(failed) if name not in skipped],
        _decision(listing),
        bool(listing["decision"] and listing["decision"]["signature_holds"]),
    )


def _pass_rates(listings: Sequence[Listing]) -> dict[str, _Series]:
    rates = defaultdict[str, _Series](dict)
    for place, listing in enumerate(listings):
        for row in listing["targets"]:
            if row["runs"]:
                rates[row["target"]][place] = 100 * row["accepted"] / row["runs"]
    return rates


def _costs(listings: Sequence[Listing]) -> dict[_Measure, dict[str, _Series]]:
    """Return each target's costs, in every view that is its strongest in some window."""
    series = defaultdict[tuple[_Measure, str], _Series](dict)
    shown: set[tuple[_Measure, str]] = set()
    for place, listing in enumerate(listings):
        for row in listing["targets"]:
            name, currency, full = row["target"], row["currency"] or "", row["full_cost"]
            for view, cost in row["views"].items():
                if amount := cost.get("per_accepted"):
                    series[_Measure(view, currency), name][place] = float(amount)
            if row["cost_view"]:
                shown.add((_Measure(row["cost_view"], currency), name))
            if full and full["per_accepted"]:
                shown.add(key := (_Measure(full["view"], currency, is_full=True), name))
                series[key][place] = float(full["per_accepted"])
    measures = sorted({m for m, _ in shown}, key=lambda m: (m.is_full, VIEWS.index(m.view), m))
    costs: dict[_Measure, dict[str, _Series]] = {measure: {} for measure in measures}
    for measure, name in shown:
        costs[measure][name] = series[measure, name]
    return costs


def _round_step(highest: float, steps: int) -> float:
    """Return the smallest round step of which `steps` reach `highest`."""
    least = highest / steps if highest > 0 else 1
    power = 10.0 ** math.floor(math.log10(least))
    factors = 1, 1.5, 2, 2.5, 3, 4, 5, 10, 20
    return next(power * factor for factor in factors if power * factor >= least)


@dataclass(frozen=True)
class _Frame:
    """The area that a page's charts share. Windows are evenly spaced, in order."""

    windows: Sequence[_Window]
    height: int
    steps: int  # between the ticks of the upright axis
    left: int = 52
    width: int = 420
    top: int = 10

    @property
    def slot(self) -> float:
        return self.width / len(self.windows)

    def x(self, place: int) -> float:
        return round(self.left + self.slot * (place + 0.5), 1)

    @property
    def labels(self) -> list[tuple[float, str]]:
        """As many windows' ids as fit, counted back from the last."""
        names = [w.id if len(w.id) <= 16 else f"{w.id[:15]}…" for w in self.windows]
        every = math.ceil((max(map(len, names)) + 2) * _LABEL_ROOM / self.slot)
        return [(self.x(place), names[place]) for place in range(len(names) - 1, -1, -every)]

    @property
    def marks(self) -> dict[str, str]:
        """A path for each kind of mark: ticks under the chart, and lines across it."""
        foot, paths = self.top + self.height, defaultdict[str, str](str)
        for place, window in enumerate(self.windows):
            if window.errors or window.warnings:
                paths["error" if window.errors else "warning"] += f"M{self.x(place)} {foot + 3}v8"
            if window.is_signed:
                paths["signed"] += f"M{self.x(place)} {self.top}V{foot}"
        return paths

    def _line(self, target: str, colour: str, series: _Series, ceiling: float) -> _Line:
        path, dots = [], []
        # Neighbours keep the same distance from their rank, so a withheld figure ends a stretch.
        for _, ranked in groupby(enumerate(sorted(series)), key=lambda pair: pair[1] - pair[0]):
            points = [
                f"{self.x(place):g} {self.top + self.height * (1 - series[place] / ceiling):.1f}"
                for _, place in ranked
            ]
            path += ["M" + "L".join(points)] if points[1:] else []
            if len(self.windows) <= _MOST_DOTS or not points[1:]:
                dots += [f"M{point}h0" for point in points]
        return _Line(target, colour, "".join(path), "".join(dots))

    def chart(
        self, title: str, series: Mapping[str, _Series], colours: Mapping[str, str], unit: str = ""
    ) -> _Chart:
        """Return the chart, from zero, of the targets that have a colour."""
        names = [name for name in colours if name in series]
        highest = max((max(series[name].values()) for name in names), default=0)
        step = 100 / self.steps if unit == "%" else _round_step(highest, self.steps)
        ticks = [
            (self.top + self.height * (1 - n / self.steps), f"{n * step:,.6g}{unit}")
            for n in range(self.steps + 1)
        ]
        lines = [self._line(name, colours[name], series[name], step * self.steps) for name in names]
        return _Chart(title, ticks, lines)


def _change_charts(listings: Sequence[Listing], frame: _Frame) -> list[_Chart]:
    """Return the cost of an accepted change across windows, for each view and currency."""
    series = defaultdict[str, _Series](dict)
    for place, listing in enumerate(listings):
        if changes := listing.get("changes"):
            for code, amount in changes["per_accepted"].items():
                title = f"{changes['view'].capitalize()} cost per accepted change, {code}"
                series[title][place] = float(amount)
    name = "All targets"
    return [frame.chart(title, {name: each}, {name: "#1b2430"}) for title, each in series.items()]


def _groups(targets: Collection[str]) -> Iterator[dict[str, str]]:
    """Yield the targets that share charts, with their colours."""
    names = sorted(targets, key=collated)
    if len(names) > len(_COLOURS):
        yield from ({name: _COLOURS[0]} for name in names)
    elif names:
        yield dict(zip(names, _COLOURS, strict=False))


def render_overview(listings: Sequence[Listing]) -> str:
    """Return the page of these windows, which are in the order of their starts."""
    # A window without bounds holds all the others, so it is no point in time.
    dated = [listing for listing in listings if listing["starts_at"] or listing["ends_at"]]
    plotted = dated if dated[1:] else listings
    rates, costs = _pass_rates(plotted), _costs(plotted)
    apart = len(rates) > len(_COLOURS)
    frame = _Frame([_window(listing) for listing in plotted], *((70, 2) if apart else (190, 4)))
    groups = []
    for colours in _groups(rates):
        charts = [frame.chart(measure.title, series, colours) for measure, series in costs.items()]
        charts = [chart for chart in charts if chart.lines]
        pass_rate = frame.chart("Pass rate", rates, colours, "%")
        groups.append((colours, charts[0] if charts else None, [pass_rate, *charts[1:]]))
    windows = [_window(listing) for listing in reversed(listings)]
    page = templates().get_template("overview.html")
    has_logs = any("changes" in listing for listing in plotted)
    changes = {"charts": _change_charts(plotted, frame), "note": OBSERVED} if has_logs else None
    return page.render(frame=frame, groups=groups, apart=apart, windows=windows, changes=changes)


def overview_path(study_folder: Path) -> str | None:
    """Return the page's path within the study, or None if it has none."""
    content = read_if_there(path) if (path := study_folder / EXPORT / _OVERVIEW).is_file() else None
    return f"{EXPORT}/{_OVERVIEW}" if content and _SIGN in content else None


def rebuild_overview(sources: Sources) -> None:
    """Write the page once two windows have run, and remove it when fewer are left."""
    folder = sources.study.folder
    path = folder / EXPORT / _OVERVIEW
    if _OVERVIEW in map(str.lower, sources.windows):  # that window's export has the name
        return
    with warehouse_lock(folder):  # runs take turns, so the last one sees every export
        listings, before = exported_listings(folder, sources.windows), read_if_there(path)
        if not listings[1:]:
            if before and _SIGN in before:
                path.unlink()
        elif before and _SIGN not in before:
            raise not_ours(path)
        elif (content := render_overview(listings).encode()) != before:
            write_atomically(path, content)
