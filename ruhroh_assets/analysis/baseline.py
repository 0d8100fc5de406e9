"""An earlier window's planes, for the assets that compare with it."""

from dataclasses import dataclass

from ruhroh_assets.billing.cost_reconciliation import CostReconciliation
from ruhroh_assets.core.artifact import Artifact, FileRef
from ruhroh_assets.core.window import Window
from ruhroh_assets.human.ledger import InterventionLedger
from ruhroh_assets.technical.outcomes import TechnicalOutcomes


@dataclass(frozen=True)
class NoBaseline:
    """Why there is nothing to compare with. Without a remedy, no comparison was asked for."""

    reason: str
    remedy: str | None = None


@dataclass(frozen=True)
class Baseline:
    """The first three planes of an earlier window, which has runs and is not blocked."""

    window: Window
    technical_outcomes: TechnicalOutcomes
    cost_reconciliation: CostReconciliation
    intervention_ledger: InterventionLedger

    def ref(self, plane: Artifact, path: str) -> FileRef:
        """Return a reference to a file of one of its planes, by window, path and hash."""
        return {"window": self.window.id} | plane.ref(path)
