"""`verify`: check a bundle, and say what that proves and what it leaves open."""

from pathlib import Path

from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.faults import LISTED_FAULTS
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.review.verify import Verification, verify_bundle


def _show_failure(result: Verification) -> None:
    say(result.proves, "bold red")
    shown = result.errors[:LISTED_FAULTS]
    for fault in shown:
        say(fault.finding, "red", indent=2)
    if more := len(result.errors) - len(shown):
        say(f"And {more:,} more, which --json lists.", indent=2)
    for remedy in dict.fromkeys(fault.remedy for fault in shown):
        say(f"To do: {remedy}", "cyan")


def _show(result: Verification) -> None:
    for title, lines in (("Checked", result.checked), ("Not checked", result.not_checked)):
        say(f"{title}:", "bold")
        for line in lines:
            say(f"- {line}", indent=2)
    claim = "publishable" if result.publishable else "not publishable, and the manifest says why"
    say(f"\nWindow {result.window}. The packet is {result.readiness}. The claim is {claim}.")
    for noun, lines in (("savings", result.claims), ("costs", result.costs)):
        if lines:
            say(f"Publishable {noun}:", "bold")
        for line in lines:
            say(f"- {' '.join(line.split())}", indent=2)
    for warning in result.warnings:
        say(warning, "yellow")
    if signature := result.signature:
        # On one line, so that no part of it can pass for a verdict.
        rationale = " ".join(signature["rationale"].split())
        say(f"Signature {signature['revision']}, dated {signature['signed_at'][:10]}: {rationale}")
    say(result.proves, "bold green" if signature and signature["signer"] else "bold yellow")


def verify_folder(folder: Path, signers: Path | None, as_json: bool) -> int:
    """Verify a bundle, print the result, and return the exit status."""
    if signers:
        ssh_keygen.require_signers(signers)
    result = verify_bundle(folder, signers)
    if as_json:
        verdict = {"ok": not result.errors, "proves": result.proves}
        print_json(verdict | vars(result) | {"errors": list(map(str, result.errors))})
    else:
        (_show_failure if result.errors else _show)(result)
    return int(bool(result.errors))
