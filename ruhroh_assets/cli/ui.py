"""`ui`: Dagster's webserver and daemon for one study, and a server for its reports."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from ruhroh_assets.cli.terminal import say
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.defs.assets import ASSETS, LINEAGE
from ruhroh_assets.defs.keys import REPORTS_VARIABLE, STUDY_VARIABLE
from ruhroh_assets.defs.launch import dagster_home, open_instance
from ruhroh_assets.report.start_page import HOST, Graph, render_start_page, serving_reports
from ruhroh_assets.study.settings import Study


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [3000, 0]:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except OSError as error:
            problem = f"can't be used ({os.strerror(error.errno or 0)})"
    raise InputError(Fault(f"Port {wanted}", None, problem, "Choose another with --port."))


def _graph(port: int) -> Graph:
    groups = dict.fromkeys(["study", *(asset.group_name for asset in ASSETS.values())])
    expanded = ",".join(f"global@global:{group}" for group in groups)
    # Without the other sources, whose many edges would hide the assets.
    path = f"/asset-groups~not%20group%3Asources/?expanded={expanded}"
    kinds = {name: asset.kind for name, asset in ASSETS.items()}
    return Graph(LINEAGE, kinds, f"http://{HOST}:{port}", path)


def serve(study: Path, port: int | None) -> int:
    """Serve until interrupted, and return Dagster's exit status."""
    folder, port = Study.open(study).folder, _free_port(port)
    with open_instance(folder):
        home = dagster_home(folder).absolute()
    # `dagster dev` asks for `dg dev`, which needs thirty more packages.
    python = [sys.executable, "-W", "ignore", "-m", "dagster", "dev"]
    options = ["-m", "ruhroh_assets.defs.location", "-h", HOST, "-p", str(port)]
    quiet = ["--log-level", "warning", "--code-server-log-level", "warning"]
    graph = _graph(port)
    with serving_reports(folder, partial(render_start_page, folder, graph)) as reports:
        say(f"\nOpen {reports}", "bold")
        say(f"Dagster is up in a few seconds, at {graph.dagster_url}. Ctrl-C stops both.")
        sys.stdout.flush()
        ours = {"DAGSTER_HOME": str(home), STUDY_VARIABLE: str(folder), REPORTS_VARIABLE: reports}
        # Started in the background, we inherit an ignored SIGINT, and Dagster would in turn.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen([*python, *options, *quiet], cwd=home, env=os.environ | ours) as dev:
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, lambda *_: dev.send_signal(signal.SIGINT))
            return dev.wait()
