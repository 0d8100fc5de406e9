"""A SQLAlchemy dialect that lets SQLite engines share their connections and compiled statements.

Dagster's SQLite storage makes a new engine for each of a run's thousand statements. Left alone,
each would open the file, compile its statement and sync the log: most of a small run's time.
"""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

from sqlalchemy import Connection, Engine
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.engine.interfaces import ReflectedColumn

_MOST_IDLE = 8  # each run has a file of its own, so the oldest connections must go
_idle: list["_FileConnection"] = []
_guard = threading.Lock()
_compiled: dict[Any, Any] = {}


class _FileConnection(sqlite3.Connection):
    def __init__(self, file: str, **options: Any) -> None:
        options["check_same_thread"] = False  # one thread has it at a time
        super().__init__(file, **options)
        self.file = file
        self.tables: set[str] = set()  # that were asked for, and are there
        self.columns: dict[str, list[ReflectedColumn]] = {}  # of the tables that were asked for
        # With Dagster's write-ahead log, a power cut may lose the last events but damages nothing.
        self.execute("PRAGMA synchronous = NORMAL")


def _known(connection: Connection) -> _FileConnection:
    return cast(_FileConnection, connection.connection.dbapi_connection)


class SharingDialect(SQLiteDialect_pysqlite):
    supports_statement_cache = True

    # A compiled statement is cached under its dialect.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, SharingDialect)

    def __hash__(self) -> int:
        return hash(SharingDialect)

    @classmethod
    def engine_created(cls, engine: Engine) -> None:
        engine.update_execution_options(compiled_cache=_compiled)

    def connect(self, *arguments: Any, **options: Any) -> Any:
        with _guard:
            for connection in _idle:
                if connection.file == arguments[0]:
                    _idle.remove(connection)
                    return connection
        return _FileConnection(*arguments, **options)

    def on_connect(self) -> Any:
        """Add no SQL functions. Dagster uses none, and adding one drops prepared statements."""

    def do_close(self, dbapi_connection: Any) -> None:
        if dbapi_connection.in_transaction:  # it was interrupted
            dbapi_connection.close()
            return
        with _guard:
            _idle.append(dbapi_connection)
            if _idle[_MOST_IDLE:]:
                _idle.pop(0).close()

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> bool:
        known = _known(connection).tables
        look: Callable[..., bool] = super().has_table
        if table_name not in known and look(connection, table_name, schema, **options):
            known.add(table_name)
        return table_name in known

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> list[ReflectedColumn]:
        """Return a table's columns, which Dagster asks for before most statements."""
        known = _known(connection).columns
        if table_name not in known:
            reflect: Callable[..., list[ReflectedColumn]] = super().get_columns
            known[table_name] = reflect(connection, table_name, schema, **options)
        return known[table_name]


@contextlib.contextmanager
def sharing_connections() -> Iterator[None]:
    """Make SQLite engines use this dialect. It acts on the whole process, which must be ours."""
    registry.register("sqlite", __name__, SharingDialect.__name__)
    try:
        yield
    finally:
        usual = SQLiteDialect_pysqlite
        registry.register("sqlite", usual.__module__, usual.__name__)
        while _idle:
            _idle.pop().close()
