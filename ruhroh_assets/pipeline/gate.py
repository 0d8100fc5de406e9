"""Which failed checks make `run` exit 3."""

from collections.abc import Collection

from ruhroh_assets.core.faults import ERRORS, Verdict
from ruhroh_assets.pipeline.graph import STEPS
from ruhroh_assets.pipeline.state import WindowState

# People's CI files hold these names, so they stay valid whatever becomes of the steps.
_WARNINGS = ("coverage", "reconciled", "regression", "drift", "rebound", "budget", "decision_ready")
CHECKS = sorted({*ERRORS, *_WARNINGS, *(name for step in STEPS.values() for name in step.checks)})


def holding(state: WindowState, fail_on: Collection[str]) -> list[Verdict]:
    """Every failed error, and the failed warnings that `fail_on` names and no review accepts.

    The exit status, the summary and `--json` all follow this.
    """
    failed = [verdict for _, verdict in state.verdicts if not verdict.passed]
    errors = [verdict for verdict in failed if verdict.is_error]
    warnings = [verdict for verdict in failed if not verdict.is_error and verdict.name in fail_on]
    return errors + [verdict for verdict in warnings if not state.reviews.acceptance(verdict)]


def holding_names(state: WindowState, fail_on: Collection[str]) -> list[str]:
    """Each once, although several assets may have a check of that name."""
    return list(dict.fromkeys(verdict.name for verdict in holding(state, fail_on)))
