"""`collect`: keeps what a study's agent logs show, before the agents delete them."""

import shlex
from pathlib import Path

from ruhroh_assets.cli.terminal import nearby, print_json, say
from ruhroh_assets.core.faults import LISTED_FAULTS, Fault, InputError
from ruhroh_assets.core.words import counted
from ruhroh_assets.sources.log_files import StudyLogs
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.disk import COLLECTED, KEY_FILE
from ruhroh_assets.study.settings import STUDY_FILE, Study
from ruhroh_assets.technical.sessions import AgentCall


def collect_study(folder: Path, forget_missing: bool, as_json: bool) -> None:
    """Add what is new to STUDY/collected. What can be read is kept even if the rest can't be."""
    study = Study.open(folder)
    if not study.settings.agent_logs:
        remedy = "Add `agent_logs: [{path: ~/.claude/projects, format: claude-code}]`."
        raise InputError(Fault(STUDY_FILE, None, "names no agent logs to collect", remedy))
    found = StudyLogs.read(study)
    files = found.collect()
    sessions = len(found.uncollected)
    calls = sum(isinstance(record, AgentCall) for record in found.fresh)
    if files and not as_json:
        kept = f"{counted(calls, 'call')} of {counted(sessions, 'session')}"
        say(f"Collected {kept} in {nearby(study.folder / COLLECTED)}, without their text.", "bold")
        say(f"Back it up with {KEY_FILE}. Teammates who collect need a copy of that key.")
    if found.faults:
        raise InputError(*found.faults[:LISTED_FAULTS])
    missing = found.missing(forget_missing)
    lost = len(missing["session"].unique()) if missing else 0
    if as_json:
        names = [f"{COLLECTED}/{path.name}" for path in files]
        counts = {"sessions": sessions, "calls": calls, "missing_sessions": lost}
        print_json({"version": "ruhroh_assets_collect_v1", **counts, "files": names})
        return
    if not files:
        say("Everything is collected already.")
    for place in found.empty:
        say(f"{STUDY_FILE}, {place}: holds no logs now.", "yellow")
    if lost and forget_missing:
        say(f"Forgot what {counted(lost, 'session')} lost. Totals now leave it out.", "yellow")
    elif lost:
        remedy = "Restore the logs, or add --forget-missing to go on with smaller totals."
        say(f"Gone before it was collected: work of {counted(lost, 'session')}. {remedy}", "yellow")


def collection_notes(sources: Sources) -> list[str]:
    """Return what to tell a person about logs that are not collected, or no longer there."""
    found = sources.agent_logs
    notes = [f"{place} holds no logs now, so what was collected counts." for place in found.empty]
    if found.uncollected:
        notes.append(
            f"Not yet collected: {counted(len(found.uncollected), 'session')}. Claude Code deletes "
            "logs after 30 days by default. To keep what they show, without their text: "
            f"ruhroh-assets collect {shlex.quote(str(sources.study.folder))}"
        )
    return notes
