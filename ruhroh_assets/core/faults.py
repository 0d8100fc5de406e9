"""What is wrong with the evidence, and the verdicts that follow from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

# Evidence can't be trusted: nothing downstream is computed.
BLOCKING = ("readable", "hashes", "privacy", "consistent")
# These fail the command and withhold the public bundle. Every other check is a warning.
ERRORS = (*BLOCKING, "target_identity")
LISTED_FAULTS = 20
NEWER, UPGRADE = "is in a newer format", "Upgrade ruhroh-assets."
INTERRUPTED = "The run was interrupted. What was stored is unharmed, and the next run carries on."
NO_MEMORY = "There is not enough memory. Allow more, or split the input into smaller files."

CheckName = Literal["readable", "hashes", "privacy", "consistent", "target_identity", "coverage"]


@dataclass(frozen=True)
class Fault:
    """Something wrong with the input: where it is, which rule it breaks, and the remedy.

    It never quotes free text, which may be private.
    """

    file: str
    place: str | None
    problem: str
    remedy: str
    check: CheckName = "readable"  # the one that it fails
    at: datetime | None = None  # places it in a window; without it, every window has the fault

    @property
    def finding(self) -> str:
        return f"{self.file}{f', {self.place}' if self.place else ''}: {self.problem.rstrip('.')}."

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


class InputError(Exception):
    """Input that can't be used. People see its faults, never a traceback."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class RunFailed(Exception):
    """A window could not be computed. The message has the cause."""


class Refused(Exception):
    """A review is wrong as it was asked for, and nothing was recorded."""


def describe_os_error(error: OSError) -> str:
    """Return a failed write's message, with the remedy."""
    where = f"{error.filename}: " if error.filename else ""
    return (
        f"{where}{error.strerror or error}. Check that the disk has room and that you may write "
        "there, then run again. What was stored before is unharmed."
    )


@dataclass(frozen=True)
class Verdict:
    """The result of one check in one window."""

    name: str
    passed: bool
    findings: tuple[str, ...]
    remedies: tuple[str, ...] = ()

    @classmethod
    def passing(cls, name: str, finding: str) -> "Verdict":
        return cls(name, True, (finding,))

    @classmethod
    def failing(cls, name: str, findings: Sequence[str], remedies: Iterable[str]) -> "Verdict":
        listed = list(findings[:LISTED_FAULTS])
        if unlisted := len(findings) - len(listed):
            listed.append(f"And {unlisted:,} more.")
        return cls(name, False, tuple(listed), tuple(dict.fromkeys(remedies))[:LISTED_FAULTS])

    @classmethod
    def of(cls, name: str, faults: Iterable[Fault], otherwise: str) -> "Verdict":
        """Return the result of the check `name`, which fails if any of the faults is its own."""
        found = [fault for fault in faults if fault.check == name]
        if not found:
            return cls.passing(name, otherwise)
        return cls.failing(
            name, [fault.finding for fault in found], (fault.remedy for fault in found)
        )

    @property
    def blocks(self) -> bool:
        return not self.passed and self.name in BLOCKING

    @property
    def is_error(self) -> bool:
        return not self.passed and self.name in ERRORS

    @property
    def message(self) -> str:
        return " ".join((*self.findings, *self.remedies))
