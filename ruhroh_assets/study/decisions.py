"""`decisions/<window>/<n>/`: each signed revision, frozen with its evidence. Only ever added to."""

import json
import re
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from ruhroh_assets.core.artifact import HashedFiles
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Contract
from ruhroh_assets.core.faults import UPGRADE, Fault, InputError
from ruhroh_assets.decision.bundle import INDEX, INDEX_VERSION, covers_redacted_bundle
from ruhroh_assets.decision.signature import (
    BASIS,
    NAMESPACE,
    SIGNATURE,
    STATEMENT,
    Basis,
    Signed,
    SignedStatement,
)
from ruhroh_assets.io import bucket, ssh_keygen
from ruhroh_assets.study.disk import DECISIONS, write_atomically

C = TypeVar("C", bound=Contract)
FROZEN = "evidence"
_RESTORE = "Restore that folder from your backup or version control, or sign again."


@dataclass(frozen=True)
class Revision:
    """The folder of a window's nth signature."""

    study: Path
    window_id: str
    number: int

    @classmethod
    def latest(cls, study: Path, window_id: str) -> "Revision | None":
        """Return the revision with the highest number, or None if nothing was signed."""
        names = {path.name for path in (study / DECISIONS / window_id).glob("*")}
        if bucket.is_remote(study):
            unfinished = (study / DECISIONS / window_id).glob(f"*/{bucket.UNFINISHED}")
            names -= {path.parent.name for path in unfinished}
        numbers = [int(name) for name in names if re.fullmatch(r"[1-9][0-9]*", name)]
        return cls(study, window_id, max(numbers)) if numbers else None

    @property
    def name(self) -> str:
        return f"{DECISIONS}/{self.window_id}/{self.number}"

    @property
    def folder(self) -> Path:
        return self.study / self.name

    def read(self, path: str) -> bytes:
        try:
            return (self.folder / path).read_bytes()
        except OSError:
            raise self._error(path, "is missing, or can't be read") from None

    def freeze(self, files: Mapping[str, bytes]) -> None:
        """Write the folder whole or not at all, and never over another."""
        problem, remedy = "was signed in the meantime", "Read it, and sign again if need be."
        if bucket.is_remote(self.folder):
            if not bucket.create(self.folder, files.items()):
                raise InputError(Fault(self.name, None, problem, remedy))
            return
        draft = self.folder.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            for path, content in files.items():
                write_atomically(draft / path, content)
                (draft / path).chmod(0o444)
            draft.rename(self.folder)  # which the system refuses if that folder has files
        except OSError:
            if not self.folder.exists():
                raise
            raise InputError(Fault(self.name, None, problem, remedy)) from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def open(self) -> Signed:
        """Return the signed decision. Raises `InputError` if any file of it has changed."""
        files = {path: self.read(path) for path in (STATEMENT, SIGNATURE)}
        key = ssh_keygen.signing_key(files[STATEMENT], files[SIGNATURE], NAMESPACE)
        if not key:
            raise self._error(STATEMENT, f"is not what {SIGNATURE} signs")
        statement = self._parsed(SignedStatement, STATEMENT, files[STATEMENT])
        decision = statement.predicate
        if (decision.window, decision.revision) != (self.window_id, self.number):
            signed_for = f"window {decision.window}, as its revision {decision.revision}"
            raise self._error(STATEMENT, f"was signed for {signed_for}")
        hashes = self._frozen_hashes(statement)
        for path, digest in hashes.items():
            self._frozen(path, digest)
        basis = self._parsed(Basis, f"{FROZEN}/{BASIS}", self._frozen(BASIS, hashes.get(BASIS)))
        return Signed(self.name, files, statement, key, HashedFiles(hashes, self._frozen), basis)

    def _parsed(self, model: type[C], path: str, content: bytes) -> C:
        try:
            return model.model_validate_json(content)
        except ValidationError:
            raise self._unknown_format(path) from None

    def _frozen_hashes(self, statement: SignedStatement) -> dict[str, str]:
        """Return each frozen file's hash, from the statement or from the index that it signs."""
        subjects = statement.hashes
        if not covers_redacted_bundle(statement):
            return subjects
        index = json.loads(self._frozen(INDEX, subjects[INDEX]))
        if index["version"] != INDEX_VERSION:
            raise self._unknown_format(f"{FROZEN}/{INDEX}")
        return {**index["artifacts"], **subjects}

    def _frozen(self, path: str, digest: str | None) -> bytes:
        content = self.read(f"{FROZEN}/{path}")
        if sha256(content) != digest:
            raise self._error(f"{FROZEN}/{path}", "has changed since it was signed")
        return content

    def _error(self, path: str, problem: str, remedy: str = _RESTORE) -> InputError:
        return InputError(Fault(f"{self.name}/{path}", None, problem, remedy))

    def _unknown_format(self, path: str) -> InputError:
        return self._error(path, "is in a format that this version can't read", UPGRADE)
