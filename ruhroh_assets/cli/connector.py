"""`connector check`: read the description, take the four steps, keep the evidence and print."""

from pathlib import Path

from pydantic import ValidationError

from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import describe
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import RECORDING_BYTES, SETTINGS_BYTES
from ruhroh_assets.io.connector import ConnectorRunner
from ruhroh_assets.io.files import read_argument, read_file
from ruhroh_assets.ruhroh.connector.protocol import (
    Connector,
    ConnectorReport,
    Evidence,
    Outcome,
    Recording,
    all_evidence,
    build_report,
    reserved,
)
from ruhroh_assets.ruhroh.connector.steps import (
    judge_conformance,
    judge_live_run,
    judge_privacy,
    judge_refusal,
)
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets.study.yaml_file import YamlFile

_EVIDENCE = "connector-evidence"
_STYLES = {"passed": "green", "failed": "red", "not_run": "yellow"}


def _describe(name: str, content: bytes) -> Connector:
    document = YamlFile.parse(name, content)
    try:
        return Connector.model_validate(document.value or {}, strict=False)
    except ValidationError as error:
        faults = []
        for item in error.errors():
            remedy = "Add it." if item["type"] == "missing" else "See docs/connectors.md."
            faults.append(Fault(name, document.place(item["loc"]), describe(item), remedy))
        raise InputError(*faults) from None


def _steps(connector: Connector, folder: Path, live: bool) -> dict[str, Outcome]:
    name, manifest = connector.fixture, connector.manifest
    try:
        fixture = Recording.parse(name, read_file(folder / name, name, RECORDING_BYTES))
    except InputError as error:
        fixture = Recording(name, b"", faults=list(error.faults))
    runner = ConnectorRunner(connector, folder)
    unasked = Outcome.not_run("A live run may spend money.", "Add --live to allow it.")
    return {
        "privacy": judge_privacy(fixture),
        "conformance": judge_conformance(manifest, fixture),
        "budget_refusal": judge_refusal(manifest, runner.watched),
        "live_run": judge_live_run(manifest, runner.live()) if live else unasked,
    }


def _show(report: ConnectorReport, folder: Path, kept: FileRef) -> None:
    for step in report["steps"]:
        say(f"{step['name']}: {step['status']}".replace("_", " "), _STYLES[step["status"]])
        for line in (*step["findings"], *step["remedies"]):
            say(line, indent=2)
        for item in step["evidence"]:
            say(f"sha256 {item['sha256']}  {folder / item['path']}", "dim", indent=2)
    proven = sum(step["status"] == "passed" for step in report["steps"])
    verdict = "passed" if report["status"] == "passed" else "stays experimental"
    name = f"{report['adapterId']} {report['adapterVersion']}"
    say()
    say(f"{name} {verdict}: {proven} of {len(report['steps'])} steps have evidence.", "bold")
    say(f"Report: {folder / kept['path']}")


def check_connector(file: Path, live: bool, as_json: bool) -> int:
    """Check the connector that `file` describes, and return the exit status."""
    file = file / "connector.yaml" if file.is_dir() else file
    folder, description = file.parent, read_argument(file, SETTINGS_BYTES)
    connector = _describe(str(file), description)
    (folder / _EVIDENCE).mkdir(exist_ok=True)  # before anything is spent
    outcomes = reserved(connector.manifest) or _steps(connector, folder, live)
    report = build_report(connector.manifest, description, outcomes, _EVIDENCE)
    kept = Evidence("report.json", document_bytes(report))
    for item in (*all_evidence(outcomes), kept):
        write_atomically(folder / item.ref(_EVIDENCE)["path"], item.content)
    if as_json:
        print_json(report)
    else:
        _show(report, folder, kept.ref(_EVIDENCE))
    return 0 if report["status"] == "passed" else 3
