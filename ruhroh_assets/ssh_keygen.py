"""Signatures by SSH key. This is the one module that runs `ssh-keygen -Y`."""

import re
import subprocess
import tempfile
from pathlib import Path

from ruhroh_assets.bounded import read_file
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import SETTINGS_BYTES

_NAMED_KEY = re.compile(rb"^[ \t]*[^#\s]\S*[ \t].*\S[ \t]+AAAA", re.MULTILINE)


def _run(
    action: str, *options: str | Path, content: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    try:
        command = ["ssh-keygen", "-Y", action, *options]
        return subprocess.run(command, input=content, capture_output=True)
    except FileNotFoundError:
        remedy = "Install OpenSSH 8.2 or later, such as Debian's openssh-client."
        raise InputError(Fault("ssh-keygen", None, "is not on PATH", remedy)) from None


def _ask(action: str, signature: bytes, *options: str | Path, content: bytes = b"") -> str | None:
    """What it prints, if it agrees. It reads a copy, so it judges the bytes that the caller has."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(signature)
        file.flush()
        done = _run(action, "-s", file.name, *options, content=content)
    return None if done.returncode else done.stdout.decode(errors="replace")


def sign(content: bytes, key: Path, namespace: str) -> bytes:
    """ssh-keygen itself asks for a passphrase, or the agent for a key that it holds."""
    done = _run("sign", "-q", "-n", namespace, "-f", key, content=content)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].strip()
        remedy = (
            "Name an SSH private key that only you can read, or the public half of one in your "
            "agent. `ssh-keygen -t ed25519` makes one."
        )
        raise InputError(Fault(str(key), None, f"can't sign (ssh-keygen: {said})", remedy))
    return done.stdout


def signing_key(content: bytes, signature: bytes, namespace: str) -> str | None:
    """The fingerprint of the key that signed these very bytes, whoever owns it."""
    said = _ask("check-novalidate", signature, "-n", namespace, content=content)
    found = re.search(r"SHA256:\S+", said or "")
    return found[0] if found else None


def require_signers(signers: Path) -> None:
    """To ssh-keygen, a file that it can't make sense of only lacks the key."""
    remedy = "Name a UTF-8 file with a line `NAME PUBLIC_KEY` for each person whom you trust."
    if not _NAMED_KEY.search(read_file(signers, str(signers), SETTINGS_BYTES, remedy)):
        raise InputError(Fault(str(signers), None, "has no key with a name before it", remedy))


def signer(content: bytes, signature: bytes, namespace: str, signers: Path) -> str | None:
    """Who signed these very bytes, by a key that the allowed-signers file lists for this use."""
    for name in (_ask("find-principals", signature, "-f", signers) or "").splitlines():
        if _ask("verify", signature, "-f", signers, "-I", name, "-n", namespace, content=content):
            return name
    return None
