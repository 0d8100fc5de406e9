"""A study's agent logs and collections together, with each record once."""

import shlex

from ruhroh_assets.core.words import counted
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.disk import study_key
from ruhroh_assets.technical.sessions import AgentLogs


def fingerprint_key(sources: Sources) -> bytes:
    """Return the key of the study's fingerprints. Raises `InputError` if its file is damaged."""
    return sources.once("fingerprint key", lambda: study_key(sources.study.folder))


def all_agent_logs(sources: Sources) -> AgentLogs:
    """Return what all the study's logs and collections show."""
    return sources.agent_logs.logs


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
