"""No table or chart is shown without the number of runs that were excluded from it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.pipeline import technical_outcomes
from ruhroh_assets.pipeline.baseline import BASELINE, Baseline, baseline_of
from ruhroh_assets.pipeline.step import Inputs, Step
from ruhroh_assets.study.product import Product

_PLANE = "technical_outcomes"


def _counts(step: Step, inputs: Inputs) -> Iterator[tuple[str, Mapping[str, int]]]:
    yield "Excluded", technical_outcomes.excluded(inputs.upstream[_PLANE])
    if BASELINE in step.feeds and isinstance(baseline := baseline_of(inputs), Baseline):
        earlier = baseline.inputs
        yield (
            f"Excluded in {earlier.window.id}",
            technical_outcomes.excluded(earlier.upstream[_PLANE]),
        )


def _note(
    own: str | None, words: Iterable[str], counts: Mapping[str, Mapping[str, int]], *, leads: bool
) -> str | None:
    """What leads a step is about all the runs. The rest is about the targets that it names."""
    text, notes = "\n".join(words), []
    for label, excluded in counts.items():
        named = [
            f"{counted(count, 'run')} of {target}"
            for target, count in excluded.items()
            if leads or re.search(rf"(?<![\w-]){re.escape(target)}(?![\w-])", text)
        ]
        notes += [f"{label}: {listed(named, len(named))}."] if named else []
    return " ".join(filter(None, [*notes, own])) or None


def with_exclusions(step: Step) -> Step:
    """Done here for every step that reads the runs, so that a new one can't forget it."""

    def compute(inputs: Inputs) -> Product:
        product = step.compute(inputs)
        if not (product.panel.tables or product.panel.charts):
            return product
        counts = dict(_counts(step, inputs))
        tables = [
            replace(t, note=_note(t.note, chain([t.title], *t.rows), counts, leads=not place))
            for place, t in enumerate(product.panel.tables)
        ]
        charts = [
            replace(chart, note=_note(chart.note, (), counts, leads=True))
            for chart in product.panel.charts
        ]
        return replace(product, panel=replace(product.panel, tables=tables, charts=charts))

    return replace(step, compute=compute) if _PLANE in step.reads else step
