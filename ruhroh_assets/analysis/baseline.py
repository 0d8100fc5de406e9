"""An earlier window's planes, for the assets that compare with it."""

from dataclasses import dataclass

from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact, WindowFileRef
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.technical.outcomes import TechnicalOutcomes


@dataclass(frozen=True)
class NoBaseline:
    """Why there is nothing to compare with. Without a remedy, no comparison was asked for."""

    reason: str
    remedy: str | None = None

    @property
    def finding(self) -> str:
        return f"Not assessed. {self.reason}"

    def verdict(self, check: str, *, required: bool = True) -> Verdict:
        """Return the check's result. It fails only if there is a remedy, and `required` holds."""
        if self.remedy and required:
            return Verdict.failing(check, [self.finding], [self.remedy])
        return Verdict.passing(check, self.finding)


@dataclass(frozen=True)
class Baseline:
    """The first three planes of an earlier window, which has runs and is not blocked."""

    window: Window
    technical_outcomes: TechnicalOutcomes
    cost_reconciliation: CostReconciliation
    intervention_ledger: InterventionLedger

    def ref(self, plane: Artifact, path: str) -> WindowFileRef:
        """Return a reference to a file of one of its planes, by window, path and hash."""
        return {"window": self.window.id, **plane.ref(path)}
