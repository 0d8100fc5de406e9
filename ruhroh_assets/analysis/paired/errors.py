"""Standard errors and their degrees of freedom, from arrays with one value for each task."""

import math

import numpy as np

from ruhroh_assets.analysis.resampling import Floats

Error = tuple[float, float]


def of_rate_difference(differences: Floats, step: float) -> Error:
    """The paired t test's, but never less than if one run had gone the other way."""
    tasks = len(differences)
    return max(float(differences.std(ddof=1)) / math.sqrt(tasks), step / tasks), tasks - 1


def of_log_ratio(top_a: Floats, bottom_a: Floats, top_b: Floats, bottom_b: Floats) -> Error:
    """The jackknife: how far the logarithm moves as each task is left out."""
    a, per_a, b, per_b = (1 - x / x.sum() for x in (top_a, bottom_a, top_b, bottom_b))
    moves = np.log(b * per_a / (a * per_b))
    return float(moves.std()) * math.sqrt(len(moves) - 1), len(moves) - 1
