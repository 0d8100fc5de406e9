"""Time and size of a window as its targets grow, each on the same 40 synthetic tasks.

python -m benchmarks.targets [TARGETS ...]

It times every asset and the report, without Dagster, whose cost doesn't depend on the targets.
"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from ruhroh_assets.analysis.claim.benchmark_claim import BenchmarkClaim
from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.report.html import render_report
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import compute, run_row, table_study

TASKS = 40


def rows(targets: int) -> Iterator[dict]:
    draw = random.Random(0)
    for target in range(targets):
        price, skill = draw.lognormvariate(0, 0.6), draw.uniform(0.55, 0.95)
        for task in range(TASKS):
            tokens = int(draw.lognormvariate(10 + task % 5 / 4, 0.3))
            yield run_row(
                f"agent-{target:03}",
                task,
                passed=draw.random() < skill,
                cost=f"{tokens * price / 1e6:.6f}",
                input_tokens=tokens,
                wall_time_ms=int(draw.lognormvariate(11, 0.4)),
            )


def measured(targets: int) -> str:
    """Return a row of the table."""
    with TemporaryDirectory() as folder:
        study = table_study(Path(folder), list(rows(targets)))
        started = time.process_time()
        state = compute(study)
        page = render_report(Sources(Study.open(study)), state)
        seconds = time.process_time() - started
        claim, compared = state.get(BenchmarkClaim), state.get(Comparisons)
        assert claim.document.summary.total_runs == targets * TASKS
        pairs = len(claim.document.pairwise_comparisons), len(compared.document.pairs)
        sizes = len(claim.files[claim.FILE]), len(compared.files[compared.FILE]), len(page)
    cells = [f"{count:,}" for count in (targets, *pairs)]
    cells += [f"{figure:.1f}" for figure in (seconds, *(size / 1e6 for size in sizes))]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    measured(3)  # loads what is imported on first use
    print("| Targets | Claim pairs | Other pairs | CPU s | Claim MB | Others MB | Report MB |")
    print("|---" * 7 + "|")
    for count in [int(text) for text in sys.argv[1:]] or [25, 50, 100, 200]:
        print(measured(count), flush=True)
