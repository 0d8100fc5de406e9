"""Appends to the ledger and the egress log under one lock, and keeps a tally for the caps."""

import json
import os
import sqlite3
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO
from zoneinfo import ZoneInfo

from filelock import FileLock
from pydantic import ValidationError
from pydantic_core import from_json

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.faults import NEWER, UPGRADE, Fault, InputError
from ruhroh_assets.core.money import EXACT
from ruhroh_assets.core.time import EPOCH, parse_instant
from ruhroh_assets.economy.caps import Account, Spend, Spending, usd
from ruhroh_assets.economy.entries import (
    EGRESS,
    LEDGER,
    Call,
    Entry,
    Event,
    Record,
    Reservation,
    is_newer,
    line_of,
    parse_entry,
)

_FAILURES_TO_OPEN, _OPEN_FOR = 3, timedelta(seconds=60)
_ZERO = Decimal()

_CHECKPOINT_FORMAT = 2
_CHECKPOINT_EVERY = 32_768  # bytes of ledger, which is the most that a new process has to read
_MARKED_BYTES = 1024
_thread = threading.local()

_Mark = tuple[int, str]  # an offset, and the hash of the bytes just before it
_START: _Mark = 0, sha256(b"")


class Tally:
    """What the caps and the breaker need from the ledger, kept up line by line.

    It is JSON values by key: those that changed since the checkpoint, over those that it stores.
    """

    def __init__(self, zone: tzinfo, stored: Callable[[str], Any]) -> None:
        self.changed: dict[str, Any] = {}
        self._zone, self._stored = zone, stored

    def _get(self, key: str, otherwise: Any = None) -> Any:
        value = self.changed[key] if key in self.changed else self._stored(key)
        return otherwise if value is None else value

    def _dearest(self) -> Decimal:
        return Decimal(self._get("dearest", 0))

    def _periods(self, at: datetime, session: str | None, turn: str | None) -> dict[str, str]:
        day = at.astimezone(self._zone).date()
        year, week, _ = day.isocalendar()
        periods = {"day": day.isoformat(), "week": f"{year:04}-W{week:02}"}
        if session:
            periods["session"] = session
        if turn:
            periods["turn"] = json.dumps([session, turn])
        return periods

    def _periods_of(self, entry: Reservation | Call) -> dict[str, str]:
        outer = {f"turn {n}": json.dumps(ids) for n, ids in enumerate(entry.outer_turns or ())}
        return self._periods(entry.ts, entry.session_id, entry.turn_id) | outer

    def _spend(self, name: str, period: str, shown: str) -> Spend:
        spent, reserved, unbounded = self._get(f"{name} {period}", (0, 0, 0))
        return Spend(shown, Decimal(spent), Decimal(reserved), unbounded, self._dearest())

    def spend_of(self, account: Account) -> Spend:
        if len(account) == 1:
            return self._spend("session", account[0], account[0])
        return self._spend("turn", json.dumps(account), account[-1])

    def spending(self, at: datetime, session: str, turn: str | None) -> Spending:
        found = {"turn": Spend("", _ZERO, _ZERO, 0, self._dearest())}
        for name, period in self._periods(at, session, turn).items():
            found[name] = self._spend(name, period, turn if turn and name == "turn" else period)
        return found

    def is_unsettled(self, call_id: str) -> bool:
        return self._get(f"open {call_id}") is not None

    def batch(self, batch_id: str) -> list[Reservation]:
        lines = (self._get(f"batched {call_id}") for call_id in self._get(f"batch {batch_id}", ()))
        return list(map(Reservation.model_validate_json, lines))

    def was_notified(self, details: Mapping[str, str]) -> bool:
        return bool(self._get(f"threshold {sorted(details.items())}"))

    def events(self, session: str | None, name: str) -> int:
        return int(self._get(f"events {[session, name]}", 0))

    def breaker_is_open(self, provider: str, now: datetime) -> bool:
        """Return whether calls to the provider are paused. After a pause, one failure renews it."""
        failures, last = self._get(f"failures {provider}", (0, 0))
        paused = timedelta(seconds=abs(now.timestamp() - last)) < _OPEN_FOR
        return bool(failures >= _FAILURES_TO_OPEN and paused)

    def add(self, line: bytes) -> None:
        """Count one line of the ledger."""
        if not (line := line.removeprefix(BOM_UTF8).strip()):
            return
        try:
            entry = parse_entry(line)
            if isinstance(entry, Reservation):
                self._reserve(entry, line)
            elif isinstance(entry, Call):
                self._settle(entry)
            elif isinstance(entry, Event):
                self._note(entry)
            self.changed["latest"] = entry.ts.timestamp()
        except (ValidationError, OverflowError) as error:
            if isinstance(error, ValidationError) and is_newer(error, line):
                # What it spent is unknown, so no cap could be kept.
                raise InputError(Fault(LEDGER, None, NEWER, UPGRADE)) from None
            self._salvage(line)

    def _charge(
        self, periods: Mapping[str, str], amount: Decimal | None, *, reserved: bool, sign: int = 1
    ) -> None:
        for name, period in periods.items():
            totals = list(self._get(key := f"{name.split()[0]} {period}", ("0", "0", 0)))
            if amount is None:
                totals[2] += sign
            else:
                totals[reserved] = str(EXACT.fma(amount, sign, Decimal(totals[reserved])))
            self.changed[key] = totals

    def _reserve(self, entry: Reservation, line: bytes) -> None:
        cloud, estimate = entry.tier == "cloud", entry.estimate_usd
        periods = self._periods_of(entry) if cloud else {}
        self._charge(periods, estimate, reserved=True)
        self.changed[f"open {entry.call_id}"] = periods, None if estimate is None else str(estimate)
        if entry.batch:
            self.changed[f"batched {entry.call_id}"] = line.decode()

    def _settle(self, call: Call) -> None:
        if unsettled := self._get(key := f"open {call.call_id}"):
            periods, estimate = unsettled
            self._charge(periods, estimate and Decimal(estimate), reserved=True, sign=-1)
            self.changed[key] = None
        if call.tier == "cloud":
            amount = call.counted_usd
            periods = self._periods_of(call)
            self._charge(periods, amount, reserved=False)
            if amount is not None and call.cost_usd is None and call.estimate_usd is None:
                self._charge(periods, None, reserved=False)  # the amount is only a lower bound
            if amount and amount > self._dearest():
                self.changed["dearest"] = str(amount)
        if call.batch or call.status == "cancelled":
            return
        # A request that the provider turned down as wrong shows that the provider is up.
        turned_down = call.http_status in range(400, 500) and call.http_status not in (408, 429)
        failures, _ = self._get(key := f"failures {call.provider}", (0, 0))
        ended = call.ts.timestamp() + (call.duration_ms or 0) / 1000
        self.changed[key] = (0 if call.status == "ok" or turned_down else failures + 1), ended

    def _note(self, event: Event) -> None:
        count = self.events(event.session_id, event.name)
        self.changed[f"events {[event.session_id, event.name]}"] = count + 1
        if event.name == "threshold":
            self.changed[f"threshold {sorted(event.details.items())}"] = True
        elif event.name == "batch" and {"batchId", "callIds"} <= event.details.keys():
            key = f"batch {event.details['batchId']}"
            self.changed[key] = [*self._get(key, ()), *event.details["callIds"].split()]

    def _salvage(self, line: bytes) -> None:
        """Charge a damaged line that may have been a paid call as the dearest call so far."""
        legible: dict[str, Any] = {}
        with suppress(ValueError, TypeError):
            legible = dict(from_json(line, allow_partial=True))
        text = {key: value for key, value in legible.items() if isinstance(value, str)}
        if text.get("kind") in ("run", "judgement", "event") or text.get("tier") == "local":
            return
        if self.is_unsettled(text.get("callId", "")):
            return  # its reservation stays charged
        amount = self._dearest()
        with suppress(ValueError):
            amount = max(amount, usd(legible.get("costUsd", text.get("estimateUsd")), "") or _ZERO)
        scope = text.get("sessionId"), text.get("turnId")
        try:
            periods = self._periods(parse_instant(text.get("ts", "")), *scope)
        except (ValueError, OverflowError):
            periods = self._periods(EPOCH + timedelta(seconds=self._get("latest", 0)), *scope)
        self._charge(periods, amount or None, reserved=False)


def is_locked_here() -> bool:
    """Return whether this thread is within `Ledger.locked`."""
    return getattr(_thread, "locked", False)


@lru_cache
def _file_lock(path: Path, process: int) -> FileLock:
    """Return this process's lock, which excludes threads too. A forked process needs a new one."""
    return FileLock(path)


def _mark(file: BinaryIO, offset: int) -> _Mark:
    start = file.seek(max(offset - _MARKED_BYTES, 0))
    return offset, sha256(file.read(offset - start))


def _end_torn_line(file: BinaryIO) -> None:
    """End a last line that was cut short, so that it doesn't take the next one with it."""
    if size := file.seek(0, os.SEEK_END):
        file.seek(size - 1)
        if file.read(1) != b"\n":
            file.write(b"\n")
            file.flush()


def _append(path: Path, records: Iterable[Record], *, durable: bool = False) -> None:
    with path.open("a+b") as file:
        _end_torn_line(file)
        file.write(b"".join(map(line_of, records)))
        if durable:
            file.flush()
            os.fsync(file.fileno())


class Ledger:
    """The files in a governor's folder, which any number of processes may share."""

    def __init__(self, folder: Path, zone: ZoneInfo) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self._egress, self._lock = folder / LEDGER, folder / EGRESS, folder / ".lock"
        self.path.touch()
        self._egress.touch()
        # Days depend on the zone, so each zone has its own.
        name = f".checkpoint-{_CHECKPOINT_FORMAT}-{zone.key.replace('/', '-')}.sqlite"
        self._checkpoint = folder / name
        self._tally = Tally(zone, self._stored)
        self._database: sqlite3.Connection | None = None
        self._base = _START  # where the checkpoint ends
        self._read: _Mark | None = None  # where the tally does

    def entries(self) -> Iterator[Entry]:
        """Yield every line that can be read, oldest first."""
        with self.path.open("rb") as file:
            for line in file:
                with suppress(ValidationError):
                    yield parse_entry(line.removeprefix(BOM_UTF8))

    @contextmanager
    def locked(self) -> Iterator[Tally]:
        """Yield the tally of every line so far. Nobody else writes until the block ends."""
        _thread.locked = True
        try:
            with _file_lock(self._lock, os.getpid()).acquire(poll_interval=0.002):
                try:
                    try:
                        self._open()
                    except sqlite3.DatabaseError:
                        self._discard_checkpoint()
                        self._open()
                    yield self._tally
                except sqlite3.DatabaseError:
                    self._discard_checkpoint()
                    raise
                finally:
                    self._close()
        finally:
            _thread.locked = False

    def append(self, *entries: Entry, durable: bool = False) -> None:
        """Write the entries, and add them to the tally. Call it within `locked`."""
        _append(self.path, entries, durable=durable)
        self._catch_up()

    def append_egress(self, records: Iterable[Record]) -> None:
        _append(self._egress, records)

    def _open(self) -> None:
        # A connection for each block is cheap, and safe across threads and forks.
        self._database = sqlite3.connect(self._checkpoint)
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS tally (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID"
        )
        found = self._database.execute("SELECT value FROM tally WHERE key = 'mark'").fetchone()
        base = tuple(json.loads(found[0])) if found else _START
        with self.path.open("a+b") as file:
            _end_torn_line(file)
            if _mark(file, base[0]) != base:
                raise sqlite3.DatabaseError("the checkpoint is of another ledger")
            if base != self._base or not self._read or _mark(file, self._read[0]) != self._read:
                self._tally.changed.clear()
                self._base = self._read = base
        self._catch_up()
        if self._read and self._read[0] - self._base[0] > _CHECKPOINT_EVERY:
            self._save(self._database, self._read)

    def _catch_up(self) -> None:
        assert self._read
        offset, self._read = self._read[0], None  # if this is interrupted, it starts over
        with self.path.open("rb") as file:
            file.seek(offset)
            for line in file:
                self._tally.add(line)
            self._read = _mark(file, file.tell())

    def _stored(self, key: str) -> Any:
        if not self._database or self._base == _START:
            return None
        found = self._database.execute("SELECT value FROM tally WHERE key = ?", [key]).fetchone()
        return json.loads(found[0]) if found else None

    def _save(self, database: sqlite3.Connection, mark: _Mark) -> None:
        changed = self._tally.changed | {"mark": mark}
        kept = ((key, json.dumps(value)) for key, value in changed.items() if value is not None)
        gone = ([key] for key, value in changed.items() if value is None)
        with database:
            database.executemany("INSERT OR REPLACE INTO tally VALUES (?, ?)", kept)
            database.executemany("DELETE FROM tally WHERE key = ?", gone)
        self._tally.changed.clear()
        self._base = mark

    def _discard_checkpoint(self) -> None:
        self._close()
        self._checkpoint.unlink(missing_ok=True)
        self._read = None

    def _close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
