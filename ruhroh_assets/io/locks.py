"""One writer at a time. A lock is freed when its holder is killed, so none is ever broken.

On disk it is the system's file lock. S3 has none, so there it is a PostgreSQL advisory lock.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import Fault, InputError, RunFailed

DATABASE_VARIABLE = "RUHROH_POSTGRES_URL"
# A machine that vanishes closes no connection. With these, both ends notice within a minute.
_PROBES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_locking_cursors: set[Any] = set()
_guard = threading.Lock()


def lock(path: Path) -> contextlib.AbstractContextManager[object]:
    """Return a context in which nobody else has the lock of this path."""
    from filelock import FileLock  # it loads asyncio, and `price` takes no lock

    return FileLock(path, thread_local=False) if isinstance(path, Path) else _advisory(str(path))


def is_locked(path: Path) -> bool:
    """Return whether anyone has the lock of this path, without waiting for it."""
    if not isinstance(path, Path):
        with _session() as cursor:
            cursor.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [_number(str(path))])
            return not cursor.fetchone()[0]
    from filelock import FileLock, Timeout

    try:
        with FileLock(path).acquire(blocking=False):
            return False
    except Timeout:
        return True


def confirm_locks() -> None:
    """Raise if a lock in PostgreSQL was lost. It is called before each write to S3."""
    # A process can outlive its connection, and so its lock.
    with _guard:
        for cursor in _locking_cursors:
            with _database_errors():
                cursor.execute("SELECT 1")


def _number(name: str) -> int:
    return int(sha256(name)[:15], 16)


@contextlib.contextmanager
def _database_errors() -> Iterator[None]:
    import psycopg2

    try:
        yield
    except psycopg2.ProgrammingError:  # its message may quote the password
        remedy = "Write it as postgresql+psycopg2://USER:PASSWORD@HOST/DATABASE."
        raise InputError(Fault(DATABASE_VARIABLE, None, "can't be used", remedy)) from None
    except psycopg2.Error as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = f"Check {DATABASE_VARIABLE} and the server, then run again."
        problem = f"No lock can be held in PostgreSQL ({cause}), so nothing more was written."
        raise RunFailed(f"{problem} {remedy}") from None


@contextlib.contextmanager
def _session() -> Iterator[Any]:
    if not (url := os.environ.get(DATABASE_VARIABLE)):
        problem = "is not set, and a study in S3 keeps its locks in PostgreSQL"
        remedy = "Set it as on the study's other machines; see docs/deployment.md."
        raise InputError(Fault(DATABASE_VARIABLE, None, problem, remedy))
    with _database_errors():
        import psycopg2

        address = url.replace("+psycopg2://", "://", 1)
        connection = psycopg2.connect(address, connect_timeout=30, **_PROBES)
        with contextlib.closing(connection):
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute("".join(f"SET tcp_{key} = {value};" for key, value in _PROBES.items()))
            yield cursor


@contextlib.contextmanager
def _advisory(name: str) -> Iterator[None]:
    with _session() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_number(name)])
        with _guard:
            _locking_cursors.add(cursor)
        try:
            yield
        finally:
            with _guard:
                _locking_cursors.remove(cursor)
