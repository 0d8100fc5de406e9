"""Dagster's SQLite event log, in the same files, with connections that stay open.

Dagster makes a new engine for each of a run's thousand statements. It then compiles each anew, and
SQLite syncs its log at every close. That took more time than all else in a small study's run.
"""

import contextlib
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import sqlalchemy
import yaml
from dagster._core.storage.event_log.sqlite.sqlite_event_log import (
    INDEX_SHARD_NAME,
    SqliteEventLogStorage,
)
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from dagster._serdes import ConfigurableClassData


def _sync_rarely(connection: sqlite3.Connection, _: object) -> None:
    """A power cut may lose the history's last events, but can't damage it. It holds no evidence."""
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")


class OpenEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}  # the index's, and the latest run's
        self._tables: set[str] = set()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]
    ) -> "OpenEventLog":
        return cls(config_value["base_dir"], inst_data)

    def _engine(self, shard: str) -> sqlalchemy.Engine:
        if shard not in self._engines:
            if shard != INDEX_SHARD_NAME:
                self._close(self._engines.keys() - {INDEX_SHARD_NAME})
            engine = sqlalchemy.create_engine(
                self.conn_string_for_shard(shard),
                connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS},
            )
            sqlalchemy.event.listen(engine, "connect", _sync_rarely)
            self._initdb(engine)
            self._engines[shard] = engine
        return self._engines[shard]

    def _close(self, shards: set[str]) -> None:
        for shard in shards:
            self._engines.pop(shard).dispose()

    @contextlib.contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock, self._engine(shard).begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def dispose(self) -> None:
        super().dispose()
        self._close(set(self._engines))


def open_event_log(home: Path) -> dict[str, Any]:
    """What to override in `home`'s dagster.yaml: nothing, if that chooses any storage itself."""
    chosen = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
    if any("storage" in key for key in chosen):
        return {}
    config = {"base_dir": str(home / "history" / "runs")}  # where Dagster keeps it by default
    storage = {"module": __name__, "class": OpenEventLog.__name__, "config": config}
    return {"event_log_storage": storage}
