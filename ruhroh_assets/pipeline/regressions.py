"""The `regression` check of `comparisons`, and its part of the artifact and of the panel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow.compute as pc

from ruhroh_assets.analysis.comparisons.contract import VIEWS, Regressions
from ruhroh_assets.analysis.comparisons.regressions import Period, regressions
from ruhroh_assets.analysis.cost_views import CostEvidence, run_costs
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.pipeline import technical_outcomes
from ruhroh_assets.pipeline.baseline import NoBaseline, baseline_of
from ruhroh_assets.pipeline.regressions_panel import changes_table, findings, tally
from ruhroh_assets.pipeline.step import Inputs
from ruhroh_assets.study.product import Figures, Panel
from ruhroh_assets.technical.declared import Declared

REGRESSION = {
    "regression": "No target is shown to be worse than in the baseline by more than a margin, in "
    "pass rate or in cost or tokens per accepted outcome."
}
_REMEDY = (
    "Compare the two windows' runs of the target, and undo or repair what changed. If the change "
    "is meant, make this window the baseline, or widen its `margins` in study.yaml."
)


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    document: Json | None = None
    line: str | None = None
    table: Figures | None = None

    def added_to(self, panel: Panel) -> Panel:
        """The first table stays first, because the terminal and the summary show that one."""
        tables = [*panel.tables[:1], *filter(None, [self.table]), *panel.tables[1:]]
        return replace(panel, tables=tables, lines=[*filter(None, [self.line]), *panel.lines])


def _not_assessed(why: NoBaseline) -> Judged:
    """Lack of evidence is no regression. A baseline that can't be read fails `drift`."""
    said = " ".join(filter(None, [why.reason, why.remedy]))
    line = f"Regression was not assessed. {said}" if why.remedy else None
    return Judged(Verdict.passing("regression", f"Not assessed. {said}"), line=line)


def _period(window_id: str, evidence: CostEvidence) -> Period:
    costs = {view: run_costs(view, evidence) for view in VIEWS}
    used = {view: runs for view, runs in costs.items() if pc.count(runs["cost"]).as_py()}
    return Period(window_id, evidence.runs, used)


def judge(
    inputs: Inputs, evidence: CostEvidence, evidence_of: Callable[[Inputs], CostEvidence]
) -> Judged:
    """For a step with the feed `BASELINE`. `evidence` is this window's."""
    if not len(evidence.runs):
        return _not_assessed(NoBaseline("This window has no runs."))
    if isinstance(baseline := baseline_of(inputs), NoBaseline):
        return _not_assessed(baseline)
    window, earlier = inputs.window, baseline.inputs.window.id
    # Both sides use this window's kept list, so that an upgrade of the list is no regression.
    before = _period(earlier, evidence_of(replace(baseline.inputs, window=window)))
    declared = inputs.sources.study.settings.declare or Declared()
    document = {
        "baselineId": earlier,
        "baselineRef": baseline.ref("technical_outcomes", technical_outcomes.FILE),
        "qualityMargin": window.margins.quality,
        "consumptionMargin": window.margins.consumption,
        "targets": regressions(before, _period(window.id, evidence), window.margins, declared),
    }
    found = Regressions.model_validate(document)
    line, worse = tally(found), findings(found)
    verdict = Verdict.passing("regression", line)
    if worse:
        verdict = Verdict.failing("regression", worse, [_REMEDY])
    return Judged(verdict, document, line, changes_table(found))
