"""A window's latest signed decision, and the inputs that a signature rests on.

Signed decisions keep the keys and values of `basis_inputs`. To change one is to reopen them all.
"""

from collections.abc import Iterator
from dataclasses import asdict
from decimal import Decimal

from pydantic import BaseModel

from ruhroh_assets.analysis.production.planes import TALK_REF
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import money_text
from ruhroh_assets.core.window import Margins, Window
from ruhroh_assets.decision.signature import BasisInputs, Signatures
from ruhroh_assets.sources.agent_work import (
    agent_call_readings,
    agent_run_readings,
    steering_readings,
    talk_sha256,
)
from ruhroh_assets.sources.bills import bill_files
from ruhroh_assets.sources.decision import value_records, with_baseline
from ruhroh_assets.sources.diagnostics import scale_files
from ruhroh_assets.sources.human_work import work_evidence
from ruhroh_assets.sources.prices import price_table
from ruhroh_assets.sources.reading import Evidence, Reading, digest_of
from ruhroh_assets.sources.reviews import reviews
from ruhroh_assets.sources.runs import call_evidence, run_evidence, run_files
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.subscriptions import period_terms, subscription_files
from ruhroh_assets.sources.terms import strata_table
from ruhroh_assets.study.decisions import Revision
from ruhroh_assets.study.settings import SECTIONS
from ruhroh_assets.technical.reviews import standings_of

# A source may move, and a log grows more complete each month. The conclusions have its coverage.
_FREE_TO_CHANGE = {"path", "complete"}


def _readings(sources: Sources, window: Window) -> list[Reading]:
    planes = [read(sources, window) for read in (run_evidence, call_evidence, work_evidence)]
    planes.append(scale_files.load(sources, window).evidence)
    planes.append(bill_files.load(sources, window))
    for read in (agent_run_readings, agent_call_readings, steering_readings):
        planes.append(Evidence(read(sources, window)))
    return [reading for plane in planes for reading in plane.readings if reading.hashes]


def _files(sources: Sources, window: Window) -> Iterator[tuple[str, dict[str, str]]]:
    for reading in _readings(sources, window):
        rows = {ref["path"]: ref.get("rowsSha256") for ref in reading.refs}
        for unit, files in reading.hashes.items():
            for path, digest in files.items():
                yield path, compact({"sha256": digest, "rowsSha256": rows.get(unit)})
    if talk := talk_sha256(sources, window):
        yield TALK_REF, {"sha256": talk}


def _named_files(sources: Sources, window: Window) -> Iterator[tuple[str, dict[str, str]]]:
    method = run_files.load(sources, window).method
    refs = [ref for role in method.refs.values() for ref in role]
    plans = subscription_files.load(sources, window).subscriptions
    refs += (ref for plan in plans if plan.periods for ref in plan.invoices)
    tables = price_table.load(sources, window).ref, strata_table.load(sources, window).ref
    yield from ((ref["path"], {"sha256": ref["sha256"]}) for ref in (*refs, *tables) if ref)
    if (record := value_records.load(sources, window).record) and record.ref:
        hashes = {"sha256": record.ref["sha256"], "rowsSha256": record.rows_sha256}
        yield record.ref["path"], compact(hashes)


def _stated(value: object) -> object:
    """Return only what the study says, so that a new setting or default changes nothing."""
    if isinstance(value, BaseModel):
        return {name: _stated(getattr(value, name)) for name in value.model_fields_set}
    if isinstance(value, dict):
        return {key: _stated(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_stated, value))
    return money_text(value) if isinstance(value, Decimal) else value


def _settings(sources: Sources, windows: list[Window]) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each setting that a decision on the first window rests on."""
    settings, current = sources.study.settings, windows[0]
    stated = {source.id: source.stated for source in sources.declared}
    for name in settings.model_fields_set - {"version", "windows", "subscriptions", *SECTIONS}:
        block = getattr(settings, name)
        if not isinstance(block, BaseModel):
            yield name, _stated(block)
            continue
        for key in block.model_fields_set - {"observed"}:
            yield f"{name}.{key}", _stated(getattr(block, key))
        observed = getattr(block, "observed", {})
        for window in windows[: 1 if name == "decision" else None]:
            yield f"{name}.observed.{window.id}", _stated(observed.get(window.id))
    for plan in subscription_files.load(sources, current).subscriptions:
        yield f"subscriptions.{plan.terms.id}", period_terms(plan) if plan.periods else None
    for source in sources.declared:  # a clone's other settings show in the runs
        if source.section == "changes" and "rework_days" in source.stated:
            days = getattr(source.settings, "rework_days", None)
            yield f"rework_days of source {source.id}", days
    yield f"windows.{current.id}", [current.start, current.end, current.baseline]
    for margin, value in asdict(current.margins).items():
        yield f"margins.{margin}", None if value == getattr(Margins(), margin) else value
    for window in windows:
        if window != current:
            yield f"windows.{window.id}", [window.start, window.end]
        for reading in _readings(sources, window):
            for key in stated.get(reading.id, frozenset()) - _FREE_TO_CHANGE:
                yield f"{key} of source {reading.id}", _stated(getattr(reading.settings, key))


def _review_hashes(sources: Sources, window: Window) -> Iterator[tuple[str, str]]:
    """Yield each review's id and hash, but no acceptance of `decision_ready` itself."""
    for standing in standings_of(reviews.load(sources, window).entries, {}):
        review = standing.review
        if (review.action, review.subject) != ("accept", "decision_ready"):
            yield str(review.id), digest_of(_stated(review), _stated(standing.revoked_by))


def basis_inputs(sources: Sources, window: Window) -> BasisInputs:
    """Return the hashes of the files, settings and reviews of a window and its baseline."""
    windows = with_baseline(sources, window)
    files = dict([*_files(sources, window), *_named_files(sources, window)])
    for baseline in windows[1:]:
        files |= {f"{path} (in {baseline.id})": found for path, found in _files(sources, baseline)}
    settings = {key: digest_of(v) for key, v in _settings(sources, windows) if v is not None}
    return BasisInputs.model_validate(
        {
            "version": "ruhroh_assets_decision_basis_v1",
            "sources": dict(sorted(files.items())),
            "settings": dict(sorted(settings.items())),
            "reviews": dict(pair for each in windows for pair in _review_hashes(sources, each)),
        }
    )


@source_asset()
def signatures(sources: Sources, window: Window) -> Signatures:
    """decisions/: each decision that an owner signed, frozen with its evidence. Only a person adds
    to it, with `ruhroh-assets sign`.
    """
    if not (revision := Revision.latest(sources.study.folder, window.id)):
        return Signatures(digest_of(None))
    try:
        signed = revision.open()
    except InputError as error:
        # An earlier revision never stands in for a damaged one, which may have reversed it.
        fault = error.faults[0]
        return Signatures(digest_of(revision.number, fault), revision.number, fault=fault)
    changes = list(basis_inputs(sources, window).changes_since(signed.basis))
    digest = digest_of([sha256(content) for content in signed.files.values()], changes)
    return Signatures(digest, revision.number, signed, changed_inputs=changes)
