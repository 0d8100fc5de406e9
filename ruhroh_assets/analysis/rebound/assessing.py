"""From a document to its assessment."""

from ruhroh_assets.analysis.rebound.contract import Accounting
from ruhroh_assets.analysis.rebound.result import Assessment
from ruhroh_assets.core.contract import Json


class Contradiction(ValueError):
    """The figures or claims of a document disagree."""


def assess(accounting: Accounting) -> Assessment:
    """Totals, dispositions, stop conditions, decompositions and reversals."""
    raise NotImplementedError


def completed(accounting: Accounting, assessment: Assessment) -> Json:
    """The document with its figures per unit, rates and dispositions filled in."""
    raise NotImplementedError
