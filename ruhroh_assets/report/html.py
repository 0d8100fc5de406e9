"""report.html: one self-contained page for a window, held or not."""

import functools

import jinja2

from ruhroh_assets.core.time import show_instant
from ruhroh_assets.pipeline.graph import STEPS
from ruhroh_assets.pipeline.intake import Strays, intake_table, intakes
from ruhroh_assets.pipeline.offers import accepted_note
from ruhroh_assets.pipeline.state import WindowState
from ruhroh_assets.study.sources import Sources


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ruhroh_assets.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["instant"] = show_instant
    environment.globals["accepted_note"] = accepted_note
    return environment


def render_report(sources: Sources, state: WindowState) -> str:
    template = _templates().get_template("report.html")
    intake = intake_table(intakes(sources, state.window))
    return template.render(
        intake=intake, state=state, steps=STEPS.values(), strays=Strays.of(sources)
    )
