"""`sign`: show the owner what they sign, sign it, and run the window. Nothing else can sign."""

import sys
from pathlib import Path
from typing import NoReturn

import typer

from ruhroh_assets.analysis.findings.wasted_work import DETECTORS_RAN
from ruhroh_assets.cli.run import CHECK_FAILED, computed_windows
from ruhroh_assets.cli.show import on_this_machine, show_table
from ruhroh_assets.cli.terminal import nearby, say
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.bundle import PACKET, holds_host_path
from ruhroh_assets.decision.context import Action, DecisionContext
from ruhroh_assets.decision.packet import DecisionPacket
from ruhroh_assets.decision.packet_v1 import PacketDocument
from ruhroh_assets.decision.signature import BASIS, NAMESPACE, Basis
from ruhroh_assets.decision.subject import ALTERNATIVE
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.report.view import TextTable
from ruhroh_assets.report.views import view_of
from ruhroh_assets.report.window_json import fatal_checks, fatal_verdicts, window_json
from ruhroh_assets.review.open_items import command_line
from ruhroh_assets.review.signing import Proposal
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.store.warehouse import rebuild_warehouse
from ruhroh_assets.study.settings import Study

_LONGEST_RATIONALE = 4000


def checked_rationale(text: str) -> str:
    """Return the rationale, or raise if it is not fit to be read and published."""
    text, problem = text.strip(), None
    if not text:
        problem = "must say why."
    elif len(text) > _LONGEST_RATIONALE:
        problem = f"may have {_LONGEST_RATIONALE:,} characters."
    elif not all(letter.isprintable() or letter.isspace() for letter in text):
        problem = "has a character that can't be shown, so you could not see what you sign."
    elif holds_host_path(document_bytes(text)):
        problem = "is published, so it may not hold a path on your machine."
    if problem:
        raise typer.BadParameter(problem, param_hint="--rationale")
    return text


def _refuse(reason: str, status: int = 1) -> NoReturn:
    say(f"{reason} Nothing was signed.", "red", errors=True)
    raise typer.Exit(status)


def _require_signable(sources: Sources, state: WindowState) -> None:
    """Exit unless the window is current, free of errors and has a context."""
    # It doesn't run the window first: the owner signs only evidence that they could have read.
    name = state.window.id
    if errors := fatal_verdicts(state, ()):
        checks = listed(fatal_checks(state, ()))
        cause = on_this_machine(sources, errors[0].message)
        _refuse(f"Window {name} failed the check {checks}. {cause}", CHECK_FAILED)
    if not state.up_to_date:
        command = command_line("run", nearby(sources.study.folder), name)
        _refuse(f"The evidence of {name} is not current. Run `{command}` and read its report.")
    if (context := state.get(DecisionContext)) and (gap := context.gap):
        _refuse(f"Window {name} has no decision context. {gap.finding} {gap.remedy}")


def _show(sources: Sources, state: WindowState, proposal: Proposal) -> None:
    """Print what the owner is about to sign."""
    decision, evidence = proposal.statement.predicate, proposal.evidence
    packet, terms = state.get(DecisionPacket), sources.study.settings.decision
    assert packet and terms  # or else there is no context
    say(f"Window {decision.window}, signature {decision.revision}", "bold underline")
    say(view_of("decision_context", state).headline)
    found = Basis.model_validate_json(evidence[BASIS]).conclusions
    rows = [[name, value] for name, value in found.items() if not name.startswith("the check")]
    show_table(TextTable("", ["The evidence on", "Says"], rows))
    unsigned = PacketDocument.model_validate_json(evidence[PACKET])
    for remark in packet.remarks(ALTERNATIVE, DETECTORS_RAN):
        say(remark)
    warnings = [f"Stop rule fired, to {r['action']}: {r['condition']}." for r in packet.fired]
    failed = [v for _, v in state.verdicts if not v.passed and v.name != "decision_ready"]
    warnings += [f"Warning {verdict.name}: {verdict.findings[0]}" for verdict in failed]
    warnings += [f"Still open: {finding}" for finding in unsigned.unresolved_evidence]
    if last := packet.signature:
        warnings.append(f'This supersedes signature {last["revision"]} ("{last["action"]}").')
        warnings += [f"Since then: {change}" for change in last.get("changes", [])]
    say()
    for warning in warnings:
        say(on_this_machine(sources, warning), "yellow")
    say(f"You sign as the accountable owner, {terms.owners.accountable}:", "bold")
    say(f"Action:    {decision.action}", indent=2)
    say(f"Rationale: {decision.rationale}", indent=2)
    files = counted(len(evidence), "file")
    say(f"Evidence:  {files}, SHA-256 {decision.evidence_sha256}", indent=2)
    say("The action, the rationale and your public key go into the public bundle.", "dim")


def _show_result(sources: Sources, state: WindowState) -> None:
    ready = next((v for _, v in state.verdicts if v.name == "decision_ready"), None)
    if ready and ready.passed:
        say("The packet is decision_ready.", "bold green")
    else:
        cause = ready.message if ready else state.absence("decision_packet")
        say(f"The packet stays in review. {on_this_machine(sources, cause)}", "yellow")
    if public := window_json(state)["artifacts"].get("public_bundle"):
        say(f"The bundle, for `ruhroh-assets verify`: {nearby(sources.study.folder / public)}")


def sign_window(folder: Path, window_id: str, action: Action, rationale: str, key: Path) -> None:
    """Show the evidence, sign it, freeze the revision and run the window again."""
    if not key.exists():
        _refuse(f"{key}: there is no such key. `ssh-keygen -t ed25519` makes one.")
    sources = Sources(Study.open(folder))
    state = WindowState.of(sources, sources.window(window_id))
    _require_signable(sources, state)
    rebuild_warehouse(sources)  # so that what would stop the run afterwards stops it now
    proposal = Proposal.of(sources, state, action, rationale)
    _show(sources, state, proposal)
    if sys.stdin.isatty() and not typer.confirm("Sign this?"):
        _refuse("You declined.")
    signature = ssh_keygen.sign(proposal.content, key, NAMESPACE)
    proposal.record(signature)
    fingerprint = ssh_keygen.signing_key(proposal.content, signature, NAMESPACE)
    say(f"\nSigned with the key {fingerprint}, and frozen in {nearby(proposal.revision.folder)}.")
    sources = Sources(Study.open(folder))  # the first has read the window as unsigned
    _show_result(sources, computed_windows(sources, state.window.id)[0])
