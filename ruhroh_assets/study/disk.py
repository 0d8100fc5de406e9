"""What is kept where in a study's folder, its key, and writes that happen whole or not at all."""

import functools
import re
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

import ruhroh_assets
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.io import bucket
from ruhroh_assets.io import files as atomic
from ruhroh_assets.io.locks import lock

# What the product keeps in a study's folder. None of it is ever read as a source.
STORE, EXPORT, CACHE, DAGSTER_HOME = "store", "evidence", ".cache", ".dagster"
DECISIONS, WAREHOUSE = "decisions", "warehouse.duckdb"
COLLECTED, KEY_FILE = "collected", "fingerprint.key"
WRITTEN_PATHS = (
    *(STORE, EXPORT, DECISIONS, CACHE, DAGSTER_HOME, WAREHOUSE, f"{WAREHOUSE}.wal"),
    KEY_FILE,
)
_KEY_FORM = re.compile(rb"ruhroh_assets_key_v1 ([0-9a-f]{64})")


@functools.cache
def code_version() -> str:
    """Return a hash of the product and its plugins, whose change makes all saved work stale."""
    from ruhroh_assets.readers.registry import plugins  # which loads every reader

    files = sorted(Path(ruhroh_assets.__file__).parent.rglob("*"))
    code = b"".join(file.read_bytes() for file in files if file.suffix in (".py", ".sql"))
    return sha256(code + "\n".join(plugins().versions).encode())


def rates_path(study_folder: Path, window_id: str) -> Path:
    """Return the file of a window's kept list rates. They outlast its artifacts."""
    return study_folder / STORE / "rates" / f"{window_id}.json"


def manifest_paths(study_folder: Path) -> list[Path]:
    """Return the manifest of each window that has ever run."""
    return sorted((study_folder / STORE / "windows").glob("*.json"))


def read_if_there(path: Path) -> bytes | None:
    try:
        return bucket.get(path) if bucket.is_remote(path) else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file whole or not at all, on disk or in S3."""
    if bucket.is_remote(path):
        bucket.put(path, content)
    else:
        atomic.write_atomically(path, content, mode)


def remove_folder(folder: Path, last: str) -> None:
    """Remove a folder. The file `last` marks it as ours, so it must outlast a kill."""
    if bucket.is_remote(folder):
        bucket.replace(folder, [(last, b"")])
        (folder / last).unlink()
    else:  # out of sight first, so that a kill leaves no part of it there
        discard(old := folder.with_name(f".{folder.name}.old"))
        discard(folder.rename(old))


def discard(path: Path) -> None:
    """Remove a file or a local folder, if it is there."""
    if not bucket.is_remote(path) and path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def replace_folder(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Replace a folder's files, so that no reader finds a mix. Hold the window's lock."""
    if bucket.is_remote(folder):
        bucket.replace(folder, files)
        return
    new, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
    try:
        shutil.rmtree(new, ignore_errors=True)  # left by a run that was killed
        shutil.rmtree(old, ignore_errors=True)
        new.mkdir(parents=True)
        for name, content in files:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(content)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def study_key(study_folder: Path) -> bytes:
    """Return the secret that keys the study's fingerprints. It is made on first use.

    Without it, no line or path can be guessed from a fingerprint.
    """
    path = study_folder / KEY_FILE
    if (content := read_if_there(path)) is None:
        with lock(study_folder / CACHE / "key.lock"):
            if (content := read_if_there(path)) is None:
                content = f"ruhroh_assets_key_v1 {secrets.token_hex(32)}\n".encode()
                write_atomically(path, content, mode=0o600)
    if not (found := _KEY_FORM.search(content)):
        remedy = "Restore it from a teammate or a backup: what was collected needs it."
        raise InputError(Fault(KEY_FILE, None, "holds no key", remedy))
    return bytes.fromhex(found[1].decode())


def key_id(key: bytes) -> str:
    """Return a name for the key that doesn't give it away."""
    return sha256(key)[:16]
