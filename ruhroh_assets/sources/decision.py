"""The source assets of `decision:` and `public:` in study.yaml."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from ruhroh_assets.core.canonical import json_sha256
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.window import Window
from ruhroh_assets.core.words import listed
from ruhroh_assets.decision.context import DecisionTerms, Gap, PublicSettings
from ruhroh_assets.decision.grounds import ObservedValue, ValueRecord
from ruhroh_assets.decision.public.redaction import Names
from ruhroh_assets.readers.indicator import IndicatorRecord
from ruhroh_assets.sources.reading import digest_of, ref_of
from ruhroh_assets.sources.runs import run_files
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.terms import clock

_NAMED_COLUMNS = ["run_id", "sample_id", "task", "scenario", "target"]


@source_asset()
def decision_terms(sources: Sources, window: Window) -> DecisionTerms:
    """`decision:` in study.yaml: the target, its alternative, the goal, stop rules and owners."""
    decision = sources.study.settings.decision
    if not decision:
        return DecisionTerms(window.id, None, digest_of(None))
    terms = decision.model_copy(update={"observed": {}})  # which `value_records` has
    return DecisionTerms(window.id, terms, digest_of(terms.model_dump()))


def _value_record(sources: Sources, window: Window) -> tuple[ValueRecord | None, Gap | None]:
    """Return the window's record, and any slip in how study.yaml names it."""
    if not (decision := sources.study.settings.decision):
        return None, None
    if not (observed := decision.observed.get(window.id)):
        if unknown := sorted(decision.observed.keys() - sources.windows.keys()):
            finding = f"`decision.observed` names {listed(unknown)}, but no window has that id."
            return None, Gap(finding, f"The windows are {listed(sources.windows, 12)}.")
        return None, None
    file = sources.file(observed.file, "observed")
    remedy = f"Correct `decision.observed.{window.id}.file` in study.yaml."
    try:
        if not file.content.strip():
            raise file.error(None, "is empty, so it shows no value", remedy)
    except InputError as error:
        return ValueRecord(observed), Gap(error.faults[0].finding, remedy)
    record = ValueRecord(observed, ref_of(file))
    if not (period := clock.load(sources, window).observed):
        return record, None
    table = IndicatorRecord(file, decision, window, period, sources.windows.keys())
    with suppress(InputError):  # then the window depends on the whole file
        if (cells := table.cells()) is not None:
            record = replace(record, rows_sha256=json_sha256(cells))
    if observed.unit != decision.indicator.unit:  # the packet says so
        return record, None
    try:
        return replace(record, values=table.values()), None
    except InputError as error:
        return replace(record, why_unread=str(error.faults[0])), None


@source_asset()
def value_records(sources: Sources, window: Window) -> ObservedValue:
    """The outside record that shows the value of the decision's indicator in a window."""
    record, gap = _value_record(sources, window)
    if not record:
        return ObservedValue(None, gap, digest_of(gap))
    # Without the whole file's hash, which changes with other windows' rows.
    values = [money_text(value) for value in sorted(record.values)]
    digest = digest_of(record.observed, record.evidence_refs, values, record.why_unread, gap)
    return ObservedValue(record, gap, digest)


def with_baseline(sources: Sources, window: Window) -> list[Window]:
    baseline = sources.windows.get(window.baseline or "")
    return [window, baseline] if baseline else [window]


@dataclass(frozen=True)
class PublicNames:
    """The runs whose names a window's artifacts may quote, and which names may be shown."""

    window_id: str
    runs: pa.Table
    settings: PublicSettings
    digest: str

    @cached_property
    def names(self) -> Names:
        return Names.of(self.runs, self.settings)


@source_asset()
def public_names(sources: Sources, window: Window) -> PublicNames:
    """The names in the runs of the window and its baseline, excluded runs included, and which of
    them `public:` in study.yaml lets a bundle show.
    """
    given = [run_files.load(sources, each) for each in with_baseline(sources, window)]
    runs = pa.concat_tables(files.runs.select(_NAMED_COLUMNS) for files in given)
    settings = sources.study.settings.public or PublicSettings()
    digest = digest_of(settings.model_dump(), [files.digest for files in given])
    return PublicNames(window.id, runs, settings, digest)
