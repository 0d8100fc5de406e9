"""What a reader is: it groups a source's files into units, and turns each unit into rows."""

import contextlib
import functools
import gzip
import hashlib
import io
import json
import operator
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import pyarrow as pa
from pydantic import Field

from ruhroh_assets.core import limits
from ruhroh_assets.core.contract import Json, RepeatedKey, Settings, Text
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import JsonPastLimit, decoded, exact_number, load_json
from ruhroh_assets.core.tables import Row
from ruhroh_assets.io.files import check_file, read_file
from ruhroh_assets.technical.budgets import BudgetSettings

Section = Literal["runs", "calls", "human_work", "bills", "scale", "agent_logs", "changes"]
WORTH_A_PROCESS = 64 * limits.MIB  # of calls: parsing less takes no longer than starting one
GZIP = b"\x1f\x8b"
EXPORT_AGAIN = "Export or copy it again."
LIST_OF_RECORDS = re.compile(rb"\s*\[\s*\{")


class SourceSettings(Settings):
    """One entry of a source list in `study.yaml`. A reader subclasses it to add its options."""

    path: Text
    format: str
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")] | None = None
    budgets: BudgetSettings | None = None  # only on a source of runs
    # Left out of a dump while empty, since a signed decision records the dump's hash.
    skip: list[Text] = Field([], exclude_if=operator.not_)  # files or folders within the source
    variants: dict[Text, Text] = Field({}, exclude_if=operator.not_)  # a folder to its system


@dataclass
class SourceFile:
    """A user's file. It is only ever read, and its bytes are the ones that were hashed."""

    path: Path
    source_id: str
    relative: str  # within the source, with forward slashes

    @property
    def ref(self) -> str:
        """Return its name in artifacts and faults, which is the same wherever the study lies."""
        return f"sources/{self.source_id}/{self.relative}"

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def folder(self) -> str:
        return self.relative.rpartition("/")[0]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.relative).suffix.lower()

    @functools.cached_property
    def content(self) -> bytes:
        return read_file(self.path, self.ref, limits.FILE_BYTES)

    def start(self, size: int) -> bytes:
        """Return the first bytes, for `recognise`. They are empty where `content` would raise."""
        try:
            check_file(self.path, self.ref, limits.FILE_BYTES)
            with self.path.open("rb") as stream:
                return stream.read(size)
        except (InputError, OSError):
            return b""

    def unpacked(self) -> bytes:
        """Return the bytes, out of any gzip. One that is past the limit takes no memory."""
        if not self.content.startswith(GZIP):
            return self.content
        packed, size = io.BytesIO(self.content), 0
        try:
            with gzip.GzipFile(fileobj=packed) as stream:
                while piece := stream.read(limits.MIB):
                    limits.check_unpacked(self.ref, size := size + len(piece), packed.tell())
                stream.seek(0)
                return stream.read(size)
        except (OSError, EOFError, zlib.error):
            raise self.error(None, "is a damaged or cut-short archive", EXPORT_AGAIN) from None

    def log_text(self) -> bytes:
        """Return a log as UTF-8, in which a line may be torn within a character."""
        content = self.unpacked()
        if not LIST_OF_RECORDS.match(content):  # one document, whose lines mean nothing
            limits.check_lines(self.ref, content)
        is_plain = json.detect_encoding(content) == "utf-8"  # a large log is then not copied
        return content if is_plain else decoded(content, errors="replace").encode()

    @functools.cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @functools.cached_property
    def unpacked_sha256(self) -> str:
        """The hash that a file shares with its gzipped copy."""
        return hashlib.sha256(self.unpacked()).hexdigest()

    def release(self) -> None:
        """Free the bytes, and keep their hash."""
        self.__dict__.pop("content", None)

    def json(self, *, exact: bool = True, distinct_keys: bool = False) -> Any:
        """Return the parsed file. With `exact`, fractions are `Decimal`, so money is no float."""
        remedy = "Restore the file, or remove it if its run never finished."
        with json_faults(self, remedy):
            number = exact_number if exact else float
            return load_json(self.content, number, distinct_keys=distinct_keys)

    def error(self, place: str | None, problem: str, remedy: str) -> InputError:
        """Return the error to raise for a file that can't be used. It fails `readable`."""
        return InputError(Fault(self.ref, place, problem, remedy))


@contextlib.contextmanager
def json_faults(file: SourceFile, remedy: str) -> Iterator[None]:
    """Turn an error in parsing the file's JSON into `InputError`."""
    try:
        yield
    except JsonPastLimit as error:
        raise error.at(file.ref) from None
    except RepeatedKey as error:
        raise file.error(None, str(error), "Remove one of them.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise file.error(place, f"is not valid JSON ({error.msg})", remedy) from None
    except UnicodeError:
        raise file.error(None, "is not JSON text that can be read", remedy) from None


@dataclass(frozen=True)
class Progress:
    """What a reader made of a file's start, so that it can go on from there once the file grows.

    It is cached, so it holds no private text. The reader must check that the start is unchanged.
    """

    table: pa.Table
    notes: bytes


@dataclass(frozen=True)
class Unit:
    """Files that are read together. Its rows are cached for as long as none of them changes."""

    main: SourceFile  # rows give this one's `ref` as their `file`
    others: Sequence[SourceFile] = ()
    facts: Json = field(default_factory=dict)  # whatever else the rows depend on
    earlier: Progress | None = None  # what reading it last yielded


@dataclass(frozen=True)
class Batch:
    """Many rows at once, in the schema of `kind`: the fast way for a large table."""

    kind: type[Row]
    table: pa.Table


@dataclass(frozen=True)
class LeftOut:
    """Records that give no row. They are counted and shown, so nothing is dropped silently."""

    reason: str
    count: int = 1
    at: datetime | None = None
    duplicate: bool = False  # the record is counted elsewhere, so nothing is lost


Item = Row | Batch | Fault | LeftOut | Progress
S = TypeVar("S", bound=SourceSettings)


class Reader(Generic[S]):
    """A format. It copies only the fields that it knows, so prompts and names have no way in."""

    name: ClassVar[str]  # the `format` in study.yaml
    title: ClassVar[str]  # for people: "Harbor jobs"
    section: ClassVar[Section]
    settings: type[S]
    # True where one file grows across windows. A window then refers to its own rows by hash.
    appendable: ClassVar[bool] = False
    # True where results are many files. `init` then names their folder, not each of them.
    by_folder: ClassVar[bool] = False
    # True where only reading files together shows their repeats. `init` then gives them one source.
    read_together: ClassVar[bool] = False
    # True where parsing is slow enough that other processes should share many new files.
    spreads: ClassVar[bool] = False
    # The `error_type`s that are likely not the agent's doing. A reviewer is offered them.
    infrastructure_errors: ClassVar[tuple[str, ...]] = ()

    def recognise(self, file: SourceFile) -> Json | None:
        """Return the options that `init` writes if this is a unit's main file, or else None."""
        return None

    def units(self, files: Sequence[SourceFile], settings: S) -> Iterable[Unit]:
        """Return the groups of files that are read together. By default each file is one."""
        return map(Unit, files)

    def read(self, unit: Unit, settings: S) -> Iterable[Item]:
        """Yield a unit's rows, and a `Fault` where it can go on. Otherwise raise `InputError`."""
        raise NotImplementedError
