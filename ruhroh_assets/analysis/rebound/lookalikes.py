"""The asset's assessment: the findings that hold however the runs are read.

A change of mix, a gap in a log and work that moved between targets can each pass for a gain or a
rebound. The rules are applied again without each, and what differs becomes inconclusive.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.analysis.rebound.accounting import Accounting, Assessment, Change, Resource
from ruhroh_assets.analysis.rebound.filling import Filling
from ruhroh_assets.analysis.rebound.overall import assess_samples
from ruhroh_assets.analysis.rebound.resources import COST
from ruhroh_assets.analysis.rebound.samples import Samples, mix_change
from ruhroh_assets.analysis.rebound.sides import (
    Days,
    Side,
    Sides,
    covered_days,
    named_scenarios,
    show_period,
    thin_days,
)
from ruhroh_assets.analysis.resampling import Flags
from ruhroh_assets.core.tables import is_among
from ruhroh_assets.core.words import listed
from ruhroh_assets.technical.runs import source_of

if TYPE_CHECKING:
    import pandas as pd

_MATERIAL_PART = 0.05  # of a window's runs, cost or tokens
_MATERIAL_MOVE = 0.05  # of the change in the subject's runs
_DECLARED_TOTALS = ("delivered_value", "verification_cost", "compute_seconds", "energy_kwh")
_STOPPED, _PROMOTED = ("hold", "reject"), ("promoted", "promoted_with_scope")
_REBOUNDS = ("strict_rebound", "rebound_below_100")
_UNLIKE = "which isn't clear like for like, with the mix of work held fixed."


@dataclass(frozen=True)
class _Gap:
    """Days or a source whose runs may be missing, though other runs cover the days.

    It may as well be a true start, end or pause, so it only puts findings in doubt.
    """

    period: int  # 0 in the baseline, and 1 in the observation
    finding: str
    days: frozenset[int] = frozenset()
    source: str | None = None  # that the whole window lacks


@dataclass(frozen=True)
class _Move:
    """Runs that moved between the subject and other targets, within a scenario."""

    targets: list[str]  # that gave the subject work, or took it
    scenarios: list[str]
    is_inward: bool


def _material(runs: pa.Table, names: pa.ChunkedArray) -> set[str]:
    figures = {x: runs[x].cast(pa.float64(), safe=False) for x in ("cost", "total_tokens")}
    sums = pa.table(figures | {"name": names}).to_pandas().assign(runs=1).groupby("name").sum()
    return set(sums.index[(sums / sums.sum() >= _MATERIAL_PART).any(axis=1)])


def _is_unreplaced(rate: float, others_beside: float, others_without: float) -> bool:
    """Return whether the other runs went on as ever, so that no work was handed over."""
    return others_without / 4 <= others_beside and others_without < others_beside + rate / 2


def _rate(days: Days, runs: pa.Table, among: set[int]) -> float:
    return float(days.counts(runs)[sorted(among)].mean())


def _on_days(period: int, side: Side, what: str, lacking: set[int]) -> _Gap:
    assert side.days
    spans = Days(side.days.period, frozenset(lacking)).spans(kept=False)
    dates = listed(map(show_period, spans), 3)
    return _Gap(period, f"There are few or no runs{what} from {dates}.", frozenset(lacking))


def _of_part(sides: Sides, windows: list[Days], name: str, inside: list[Flags]) -> Iterator[_Gap]:
    """Yield the days that one target or source lacks, in each window where it has runs."""
    parts = [side.runs.filter(mask) for side, mask in zip(sides, inside, strict=True)]
    present = [period for period, runs in enumerate(parts) if len(runs)]
    known = [Days(windows[p].period) for p in present], [parts[p] for p in present]
    for period, covered, thin in zip(present, covered_days(*known), thin_days(*known), strict=True):
        days, others = windows[period], sides[period].runs.filter(~inside[period])
        lacking = (thin | covered.left_out) - days.left_out
        if lacking and (rest := set(days.kept) - lacking):
            beside, without = (_rate(days, others, among) for among in (rest, lacking))
            if _is_unreplaced(_rate(days, parts[period], rest), beside, without):
                yield _on_days(period, sides[period], f" of {name}", lacking)


def _absent_source(
    sides: Sides, windows: list[Days], name: str, origins: list[pa.ChunkedArray]
) -> Iterator[_Gap]:
    """Yield the window that lacks a source, while its own sources go on in the other."""
    for lacks, has in ((0, 1), (1, 0)):
        if name not in (going_on := origins[lacks].unique().to_pylist()):
            rate, beside = (
                pc.sum(is_among(origins[has], names)).as_py() / len(windows[has].kept)
                for names in ([name], going_on)
            )
            if _is_unreplaced(rate, beside, len(origins[lacks]) / len(windows[lacks].kept)):
                finding = f"The source {name} has no runs in {sides[lacks].window_id}."
                yield _Gap(lacks, finding, source=name)


def _gaps(sides: Sides) -> Iterator[_Gap]:
    """Yield the gaps of the whole, and of each material target and source."""
    windows, runs = [side.days for side in sides if side.days], [side.runs for side in sides]
    if len(windows) < len(sides):
        return
    for period, thin in enumerate(thin_days(windows, runs)):
        if thin:
            yield _on_days(period, sides[period], "", thin)
    owners = {"target": [x["target"] for x in runs], "source": [*map(source_of, runs)]}
    for noun, names in owners.items():
        for name in sorted(set().union(*map(_material, runs, names))):
            inside = [np.asarray(pc.equal(each, name)) for each in names]
            if all(mask.all() for mask in inside):
                continue
            yield from _of_part(sides, windows, f"the {noun} {name}", inside)
            if noun == "source":
                yield from _absent_source(sides, windows, name, names)


def _without_gaps(sides: Sides, gaps: list[_Gap]) -> Sides:
    """Return both sides without the days and the sources that have a gap."""
    absent = [gap.source for gap in gaps if gap.source]

    def kept(runs: pa.Table) -> pa.Table:
        return runs.filter(pc.invert(is_among(source_of(runs), absent)))

    old, new = (
        replace(
            side,
            days=side.days
            and side.days.without({day for gap in gaps if gap.period == p for day in gap.days}),
            window_runs=kept(side.window_runs),
            window_costs={view: kept(costs) for view, costs in side.window_costs.items()},
        )
        for p, side in enumerate(sides)
    )
    return old, new


def _counts(sides: Sides, runs: list[pa.Table], scale: float) -> "pd.DataFrame":
    """Return the runs by target and scenario, with the baseline as long as the window."""
    import pandas as pd

    kept = (side.kept(table) for side, table in zip(sides, runs, strict=True))
    keys = (pa.table({"target": x["target"], "scenario": named_scenarios(x)}) for x in kept)
    old, new = (table.to_pandas().value_counts() for table in keys)
    return pd.concat({"old": old * scale, "new": new}, axis=1).fillna(0).sort_index()


def _move_of(sides: Sides, scale: float) -> _Move | None:
    """Return the other targets whose runs fell where the subject's rose, or the reverse."""
    old, new = sides
    growth = len(new.runs) - len(old.runs) * scale
    if old.other_runs is None or new.other_runs is None or abs(growth) < 1:
        return None
    sign = math.copysign(1, growth)
    subject = _counts(sides, [old.runs, new.runs], scale).groupby("scenario").sum()
    grown = sign * (subject["new"] - subject["old"])
    others = _counts(sides, [old.other_runs, new.other_runs], scale).reset_index()
    others["lost"] = sign * (others["old"] - others["new"])
    others["moved"] = np.minimum(others["lost"], others["scenario"].map(grown).astype(float))
    others = others[others["moved"] > 0]
    moved, runs = others["moved"].sum(), (others["old"] + others["new"]).sum()
    # A busy target's runs vary by chance, which matters only if it could explain the change.
    is_clear = others["lost"].sum() > 2 * math.sqrt(runs)
    if moved < abs(growth) * (_MATERIAL_MOVE if is_clear else 0.5):
        return None
    return _Move(sorted(set(others["target"])), sorted(set(others["scenario"])), growth > 0)


def _with_moved(side: Side, move: _Move) -> Side:
    """Return the side with the other targets' runs, and without what only the subject has."""

    def joined(runs: pa.Table, others: pa.Table | None) -> pa.Table:
        assert others is not None
        others = others.filter(pc.field("target").isin(move.targets))
        shared = is_among(named_scenarios(others), move.scenarios)
        return pa.concat_tables([runs, others.filter(shared)])

    return replace(
        side,
        window_runs=joined(side.window_runs, side.other_runs),
        window_costs={v: joined(x, side.other_costs[v]) for v, x in side.window_costs.items()},
        facts=side.facts.model_copy(update=dict.fromkeys(_DECLARED_TOTALS)),
        ledger=None,
    )


def _moved(change: Change) -> str:
    return "changed" if change.relative is None else f"moved by {change.relative:+,.0%}"


def _inconclusive(found: Assessment, reasons: dict[Resource, str]) -> Assessment:
    """Return the assessment with these resources inconclusive, each for its reason."""
    resources = dict(found.resources)
    for name, why in reasons.items():
        update = {"disposition": "inconclusive", "reason": why}
        resources[name] = resources[name].model_copy(update=update)
    dispositions = {name: result.disposition for name, result in resources.items()}
    return found.model_copy(
        update={"resources": resources, "disposition_by_resource": dispositions}
    )


def _like_for_like(accounting: Accounting, samples: Samples) -> Assessment:
    """Return the assessment in which a change per run must also hold with the mix fixed."""
    found = assess_samples(accounting, samples)
    mixed = assess_samples(accounting, samples.as_mixed)
    reasons = {
        name: f"Use per unit {_moved(result.per_unit)}, {_UNLIKE}"
        for name, result in found.resources.items()
        if result.per_unit.baseline
        and result.per_unit.observed
        and samples(name, None).per(samples("runs", None)).rests_on_the_mix
    }
    # A reversal is a change of the whole that rests on the mix, so it is found with the mix.
    update: dict[str, object] = {"simpson_reversals": mixed.simpson_reversals}
    is_dearer = any(
        (x.measure, x.aggregate, x.every_stratum) == (COST, "improved", True)
        for x in mixed.simpson_reversals
    )
    per_outcome = samples("dollars", None).per(samples("governed", None))
    limits = [x.finding for x in mixed.simpson_reversals if x.aggregate == "improved"]
    if found.overall_disposition in _PROMOTED and limits:
        known = found.reasons if found.overall_disposition == "promoted_with_scope" else []
        update["overall_disposition"] = "promoted_with_scope"
        update["reasons"] = list(dict.fromkeys([*known, *limits]))
    elif found.overall_disposition == "inconclusive":
        if is_dearer and mixed.overall_disposition == "hold":
            update |= {"overall_disposition": "hold", "reasons": mixed.reasons}
        elif found.total_cost.view and per_outcome.rests_on_the_mix:
            cost = _moved(found.total_cost.per_governed_outcome)
            rest = [x for x in found.reasons if not x.startswith("Cost per governed outcome moved")]
            update["reasons"] = [f"Cost per governed outcome {cost}, {_UNLIKE}", *rest]
    return _inconclusive(found, reasons).model_copy(update=update)


def _disputed(found: Assessment, other: Assessment | None) -> list[Resource]:
    return [
        name
        for name, disposition in found.disposition_by_resource.items()
        if disposition != "inconclusive"
        and not (other and other.disposition_by_resource[name] == disposition)
    ]


def _withdrawn(
    found: Assessment, other: Assessment | None, reasons: dict[Resource, str], why: str
) -> Assessment:
    """Return the assessment without these findings. A stop stands if `other` has one too."""
    found = _inconclusive(found, reasons)
    fractions = found.rebound_fraction | dict.fromkeys(reasons)
    update: dict[str, object] = {"rebound_fraction": fractions}
    is_stopped = all(x and x.overall_disposition in _STOPPED for x in (found, other))
    is_stopped_anyway = found.overall_disposition in _STOPPED and not other and bool(found.fired)
    if not (is_stopped or is_stopped_anyway):
        update |= {"overall_disposition": "inconclusive", "reasons": [why]}
    return found.model_copy(update=update)


@dataclass(frozen=True)
class Assessor:
    """Applies the rules to a filled document, and withdraws what a lookalike could explain."""

    filling: Filling

    @cached_property
    def _samples(self) -> Samples:
        return self.filling.samples()

    @cached_property
    def _gaps(self) -> list[_Gap]:
        """The gaps of the windows whose runs aren't planned or declared complete."""
        sides = self.filling.sides
        found = () if self.filling.planned else _gaps(sides)
        # The same days may be lacking for the whole, a target and its source.
        distinct = {(gap.period, gap.days, gap.source): gap for gap in found}
        return [gap for gap in distinct.values() if not sides[gap.period].facts.runs_complete]

    @cached_property
    def _move(self) -> _Move | None:
        return _move_of(self.filling.sides, float(self.filling.scale))

    def _reading(self, sides: Sides, view: str | None) -> Assessment | None:
        """Return the assessment of other runs in this view of cost, if both windows have any."""
        if not all(len(side.runs) for side in sides):
            return None
        old, new = (
            replace(side, window_costs={k: v for k, v in side.window_costs.items() if k == view})
            for side in sides
        )
        filling = replace(self.filling, windows=(old, new))
        return _like_for_like(filling.accounting(), filling.samples())

    @property
    def _gap_note(self) -> str:
        windows = sorted({self.filling.sides[gap.period].window_id for gap in self._gaps})
        keys = listed(f"`rebound.observed.{window}.runs_complete: true`" for window in windows)
        return (
            f"{' '.join(gap.finding for gap in self._gaps[:3])} Missing runs can't be told from a "
            f"change in demand. Add them or, if none is missing, set {keys}."
        )

    def _move_note(self, move: _Move) -> str:
        others, (way, change) = listed(move.targets), ("to", "a saving")
        if move.is_inward:
            way, change = "from", "added volume"
        remedy = "Leave out `subject` to compare all runs."
        subject = self.filling.subject
        if subject and subject.old == subject.new and move.is_inward and len(move.targets) == 1:
            remedy = f"To count both, set `rebound.subject: {{from: {others}, to: {subject.new}}}`."
        return f"Runs moved {way} {others} on the same kind of work, which isn't {change}. {remedy}"

    def _despite_gaps(self, found: Assessment, view: str | None) -> Assessment:
        other = self._reading(_without_gaps(self.filling.sides, self._gaps), view)
        reasons = dict.fromkeys(_disputed(found, other), self._gap_note)
        overall = found.overall_disposition
        is_upheld = overall not in (*_STOPPED, *_PROMOTED) or (
            other and other.overall_disposition == overall
        )
        if is_upheld and not reasons:
            return found
        return _withdrawn(found, other, reasons, self._gap_note)

    def _despite_move(self, found: Assessment, move: _Move, view: str | None) -> Assessment:
        old, new = (_with_moved(side, move) for side in self.filling.sides)
        other, note = self._reading((old, new), view), self._move_note(move)
        at_stake = _REBOUNDS if move.is_inward else ("unit_gain_total_gain",)
        others, reasons = listed(move.targets), {}
        for name in _disputed(found, other):
            if found.disposition_by_resource[name] in at_stake:
                reasons[name] = note
                if other and (total := other.resources[name].total).baseline:
                    reasons[name] = f"With {others}, the total {_moved(total)}. {note}"
        return _withdrawn(found, other, reasons, note) if reasons else found

    def of(self, accounting: Accounting) -> Assessment:
        """Return the assessment of the filled document, with or without its money."""
        found = _like_for_like(accounting, self._samples)
        view = found.total_cost.view
        if self._gaps:
            found = self._despite_gaps(found, view)
        return self._despite_move(found, self._move, view) if self._move else found

    def remarks(self) -> Iterator[str]:
        """Yield what may pass for a gain or a rebound in these runs."""
        if changed := mix_change(self._samples.periods, self._samples.kinds):
            yield f"{changed} A change per run counts only if it also holds like for like."
        if self._gaps:
            yield self._gap_note
        if self._move:
            yield self._move_note(self._move)
