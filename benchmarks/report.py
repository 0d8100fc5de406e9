"""CPU seconds that the charts and the page add to a run, for the demo's July."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ruhroh_assets.report.charts import pictures
from ruhroh_assets.report.html import render_report
from ruhroh_assets.report.views import view_of
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import Study


def timed(label, work):
    start = time.process_time()
    result = work()
    print(f"{label}: {time.process_time() - start:.2f} CPU s")
    return result


with tempfile.TemporaryDirectory() as folder:
    command = [Path(sys.executable).with_name("ruhroh-assets"), "demo", folder, "--no-ui"]
    subprocess.run(command, check=True, capture_output=True)
    sources = Sources(Study.open(Path(folder)))
    state = WindowState.of(sources, sources.window("july"))
    charts = [chart for name in state.current for chart in view_of(name, state).charts]
    drawn = timed("Drawing", lambda: [svg for chart in charts for svg in pictures(chart)])
    page = timed("The page, with its checklist", lambda: render_report(sources, state))
    print(f"{len(drawn)} charts, {len(page.encode()) / 1024:.0f} KiB")
