"""report.html: one self-contained page for a window, blocked or not."""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta

import jinja2
from markupsafe import Markup

from ruhroh_assets.core.time import show_instant
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.report.answer import answer_of
from ruhroh_assets.report.charts import pictures, printable
from ruhroh_assets.report.markdown import CODE
from ruhroh_assets.report.source_tables import intake_table, reviews_table
from ruhroh_assets.report.view import AssetView, words
from ruhroh_assets.report.views import SECTIONS, view_of
from ruhroh_assets.report.views.decision import checklist_table
from ruhroh_assets.review.checklist import checklist_entries
from ruhroh_assets.review.open_items import open_items
from ruhroh_assets.sources.intake import Strays, intakes
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState

# In the order of a reader's questions. Every other asset follows in the order of the graph.
_FIRST = (
    "production",
    "recommendation",
    "comparisons",
    "subscription_fees",
    "outcome_frontier",
    "technical_outcomes",
    "bill_gap",
    "cost_reconciliation",
    "intervention_ledger",
    "provider_drift",
    "rebound",
    "findings",
)
_RESULTS = ("failed", "passed", "not assessed", "not applicable")


@dataclass(frozen=True)
class _Section:
    id: str
    title: str
    view: AssetView
    files: Mapping[str, str]  # each one's hash, by path

    @property
    def is_one_line(self) -> bool:
        return not (self.view.tables or self.view.charts or self.view.lines or self.files)


def _sections(sources: Sources, state: WindowState) -> list[_Section]:
    reviews, sections = reviews_table(state.standings), []
    for name in dict.fromkeys([*_FIRST, *SECTIONS]):
        view = view_of(name, state)
        files: Mapping[str, str] = {}
        if stored := state.current.get(name):
            # Reviews have their own section, since a blocked window has no packet to list them.
            tables = [table for table in view.tables if table.title != reviews.title]
            view, files = replace(view, tables=tables), stored.hashes
        sections.append(_Section(name, SECTIONS[name].title, view, files))
    ruled = AssetView("No one has reviewed this window's evidence.")
    if reviews.rows:
        ruled = AssetView(f"{counted(len(reviews.rows), 'review')} of this window.", [reviews])
    entries = checklist_entries(state)
    checks, intake = checklist_table(entries), intake_table(intakes(sources, state.window))
    results = Counter(words(entry["result"]) for entry in entries)
    tally = listed(f"{results[result]} {result}" for result in _RESULTS if results[result])
    strays = Strays.of(sources).notes
    return [
        *sections,
        _Section("reviews", reviews.title, ruled, {}),
        _Section("checklist", checks.title, AssetView(f"{tally}.", [checks]), {}),
        _Section("sources", intake.title, AssetView("", [intake], lines=strays), {}),
    ]


def _period(window: Window) -> str:
    def is_midnight(moment: datetime) -> bool:
        return moment.astimezone(UTC).time() == time()

    start, end = window.start, window.end
    if start and end and is_midnight(start) and is_midnight(end):
        last = end - timedelta(days=1)
        return f"{start.astimezone(UTC).date()} to {last.astimezone(UTC).date()}, UTC"
    bounds = [f"{word} {show_instant(at)}" for word, at in (("from", start), ("before", end)) if at]
    return ", ".join(bounds) or "all the study's evidence, whatever its date"


def _prose(text: str) -> Markup:
    """Return text escaped, with its `commands` set as code."""
    start, *rest = CODE.split(text)
    spans = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    marked = (Markup("<code>{}</code>{}{}").format(code[1:-1], *after) for code, *after in spans)
    return Markup().join([start, *marked])


@functools.cache
def templates() -> jinja2.Environment:
    """Return the HTML templates, which escape every value."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ruhroh_assets.report"),
        autoescape=True,
        finalize=lambda value: Markup(printable(Markup.escape(value))),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["prose"] = _prose
    environment.globals |= {"counted": counted}
    environment.globals["pictures"] = lambda chart: [Markup(svg) for svg in pictures(chart)]
    return environment


def render_report(sources: Sources, state: WindowState) -> str:
    """Return a window's page."""
    page = templates().get_template("report.html")
    return page.render(
        state=state,
        period=_period(state.window),
        answer=answer_of(state),
        files={path: sha for found in state.current.values() for path, sha in found.hashes.items()},
        open_items=open_items(state),
        sections=_sections(sources, state),
    )
