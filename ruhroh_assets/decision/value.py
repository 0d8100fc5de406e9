"""Business value: the typed value of the indicator, checked against the attached record."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ruhroh_assets.core.artifact import FileRef, file_ref
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import VersionedRef, build
from ruhroh_assets.core.money import money_text
from ruhroh_assets.decision.context import Gap
from ruhroh_assets.decision.declaration import Indicator, Observed
from ruhroh_assets.decision.packet_v1 import Conclusion, EvidenceLevel
from ruhroh_assets.decision.ruhroh_packet import ValueEvidence

RECORD_ROWS = "restricted/value-record.json"
TYPED_ONLY = "The value is only declared: it could not be read from the attached record."
_SHOWN_DIGITS = 12


@dataclass(frozen=True)
class ValueRecord:
    """A window's typed value, and what its outside record holds."""

    observed: Observed
    ref: FileRef | None = None  # None if the file can't be opened
    values: Sequence[Decimal] = ()  # of the indicator, in the window's rows
    why_unread: str = ""  # with the remedy. It may quote the file, so it stays out of the packet.
    rows_sha256: str | None = None  # of the window's rows, in a file that dates them

    @property
    def files(self) -> dict[str, bytes]:
        """The artifact that stands for a file with dates, which later windows will add to."""
        if not (self.ref and self.rows_sha256):
            return {}
        part = {"path": self.ref["path"], "rowsSha256": self.rows_sha256}
        document = {"version": "ruhroh_assets_value_record_v1", "record": part}
        return {RECORD_ROWS: document_bytes(document)}

    @property
    def evidence_refs(self) -> list[FileRef]:
        """What a packet refers to. Ruhroh's references can only name a whole file."""
        if rows := self.files.get(RECORD_ROWS):
            return [file_ref(RECORD_ROWS, rows)]
        return [self.ref] if self.ref else []


@dataclass(frozen=True)
class ObservedValue:
    """What `decision.observed` gives for one window."""

    record: ValueRecord | None
    gap: Gap | None  # a slip in study.yaml
    digest: str


class _Judged(NamedTuple):
    conclusion: Conclusion
    level: EvidenceLevel
    reasons: list[str]
    gaps: list[Gap]


def _statistic(indicator: Indicator, values: Sequence[Decimal]) -> Decimal:
    if indicator.statistic == "sum":
        return sum(values, Decimal())
    return statistics.median(values) if indicator.statistic == "median" else statistics.mean(values)


def _rounds_to(recorded: Decimal, typed: Decimal) -> bool:
    last_place = min(0, int(typed.as_tuple().exponent))
    return 2 * abs(recorded - typed) <= Decimal(1).scaleb(last_place)


def _amount(value: Decimal, unit: str) -> str:
    return f"{money_text(Decimal(f'{value:.{_SHOWN_DIGITS}g}'))} {unit}"


def _against_goal(indicator: Indicator, value: Decimal, unit: str, verb: str) -> str:
    side = "" if indicator.crossed_by(value) else "not "
    return f"{indicator.name} {verb} {_amount(value, unit)}, which is {side}{indicator.bound}."


def _typed(indicator: Indicator, record: ValueRecord) -> _Judged:
    """Return the tier of a value that wasn't read. It can admit a miss, but support nothing."""
    value, unit = record.observed.value, record.observed.unit
    reasons = [TYPED_ONLY, _against_goal(indicator, value, unit, "is said to be")]
    if not indicator.crossed_by(value):
        return _Judged("not_supported", "declared", reasons[::-1], [])
    gaps = [Gap(TYPED_ONLY, record.why_unread)] if record.why_unread else []
    return _Judged("inconclusive", "declared", reasons, gaps)


def _read(indicator: Indicator, record: ValueRecord) -> _Judged:
    typed, unit = record.observed.value, record.observed.unit
    recorded, rows = _statistic(indicator, record.values), len(record.values)
    source = f"the {indicator.statistic} of {rows:,} rows" if rows > 1 else "one row"
    if _rounds_to(recorded, typed):
        conclusion: Conclusion = "supported" if indicator.crossed_by(recorded) else "not_supported"
        reasons = [
            _against_goal(indicator, recorded, unit, "was"),
            f"That is {source} of the attached record.",
        ]
        return _Judged(conclusion, "measured", reasons, [])
    finding = (
        f"The attached record contradicts the typed value: {indicator.name} is "
        f"{_amount(recorded, unit)} there ({source}), and not {money_text(typed)}."
    )
    remedy = "Correct the value under `decision.observed`, or attach the right file."
    if rows > 1:
        remedy += " `decision.indicator.statistic` says how rows combine: mean, median or sum."
    return _Judged("inconclusive", "declared", [finding], [Gap(finding, remedy)])


def value_evidence(
    indicator: Indicator, record: ValueRecord, late_terms: Gap | None
) -> tuple[ValueEvidence, list[Gap]]:
    """Return Ruhroh's `businessValueEvidence`, and what it leaves open."""
    conclusion, level, reasons, gaps = (_read if record.values else _typed)(indicator, record)
    if late_terms:
        conclusion, reasons = "inconclusive", [late_terms.finding, *reasons]
    evidence = build(
        ValueEvidence,
        indicator_id=indicator.name,
        conclusion=conclusion,
        evidence_level=level,
        observed_value=float(record.observed.value),
        unit=record.observed.unit,
        evidence_refs=[VersionedRef.model_validate(ref) for ref in record.evidence_refs],
        reasons=reasons,
    )
    return evidence, gaps
