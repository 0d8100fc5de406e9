"""The known formats: ours, and those that other packages add."""

import contextlib
import dataclasses
import functools
import inspect
import pkgutil
import re
import traceback
import typing
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError

from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, problems
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.tables import Row, to_table
from ruhroh_assets.readers.base import (
    Item,
    LeftOut,
    Reader,
    Section,
    SourceFile,
    SourceSettings,
    Unit,
)
from ruhroh_assets.technical.runs import Consumption, Run

# In the order that `init` tries them: the most specific first.
_BUILT_IN = (
    "ruhroh:RuhrohReader",
    "harbor:HarborReader",
    "agent_logs.reader:ClaudeCodeReader",
    "agent_logs.reader:CodexReader",
    "inspect:InspectReader",
    "promptfoo:PromptfooReader",
    "scale:ScaleReader",
    "cloud_ledger:LedgerRunsReader",
    "cloud_ledger:LedgerCallsReader",
    "bills.anthropic:AnthropicReader",
    "bills.openai:OpenAiReader",
    "bills.openrouter:OpenRouterReader",
    "calls.otel:OtelReader",
    "calls.litellm:LiteLlmReader",
    "calls.responses:ResponsesReader",
    "git:GitReader",
    "github:GitHubReader",
    "calls.mapped:MappedReader",
    "swebench:SweBenchReader",
    "openhands:OpenHandsReader",
    "bills.focus:FocusReader",
    "human_work:HumanWorkReader",
    "run_table:RunTableReader",
    "bills.table:BillTableReader",
)
_GROUP = "ruhroh_assets.readers"
_REMEDY = "Update or uninstall that package, or tell its authors."
_AMOUNT = re.compile(r"\d{1,100}(\.\d{1,100})?", re.ASCII)


class PluginError(InputError):
    """A fault of another package's reader, and not of the file."""


class _Mistake(Exception):
    """What a plugin did wrong, in our own words, so that it holds nothing private."""


@dataclasses.dataclass
class Plugins:
    readers: list[Reader[Any]] = dataclasses.field(default_factory=list)
    broken: dict[str, Fault] = dataclasses.field(default_factory=dict)  # by format
    versions: list[str] = dataclasses.field(default_factory=list)  # for keying saved work


@functools.cache
def _built_in() -> tuple[Reader[Any], ...]:
    return tuple(pkgutil.resolve_name(f"ruhroh_assets.readers.{name}")() for name in _BUILT_IN)


def all_readers() -> tuple[Reader[Any], ...]:
    """Return every reader. Plugins come first, since their files may pass for a plain table."""
    return (*plugins().readers, *_built_in())


def readers_of(section: Section) -> dict[str, Reader[Any]]:
    return {reader.name: reader for reader in all_readers() if reader.section == section}


@functools.cache
def plugins() -> Plugins:
    """Return other packages' readers. A broken one is set aside, so other studies still run."""
    found, points = Plugins(), entry_points(group=_GROUP)
    names = [reader.name for reader in _built_in()] + [point.name for point in points]
    for point in sorted(points, key=_origin):
        try:
            _expect(names.count(point.name) == 1, "another reader has the same name")
            kind = _reader_class(point)
            guarded = type(kind.__name__, (_Guarded, kind), {"origin": _origin(point)})
            # The module's bytes too, since an editable install changes under one version.
            code = sha256(Path(inspect.getfile(kind)).read_bytes())
            found.readers.append(guarded())
            found.versions.append(f"{_origin(point)} {code}")
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, _Mistake) else f"{type(error).__name__}: {error}"
            problem = f"can't be loaded ({cause})"
            found.broken[point.name] = Fault(f"The {_origin(point)}", None, problem, _REMEDY)
    return found


def _origin(point: EntryPoint) -> str:
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
    return f"reader {point.name} of the package {package}"


def _expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise _Mistake(otherwise)


def _is_subclass(value: object, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)


def _reader_class(point: EntryPoint) -> type[Reader[Any]]:
    kind: type[Reader[Any]] = point.load()
    _expect(_is_subclass(kind, Reader), f"{point.value} is not a subclass of Reader")
    name, title, section, settings = (
        getattr(kind, key, None) for key in ("name", "title", "section", "settings")
    )
    _expect(name == point.name, "its `name` is not the entry point's")
    # The name becomes a source's id, and so a file's name.
    _expect(re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", point.name), "its name is not a lower-case word")
    _expect(isinstance(title, str), "it has no `title`")
    _expect(section in typing.get_args(Section), "its `section` is not one of study.yaml's")
    _expect(section not in ("agent_logs", "changes"), "its `section` takes only built-in readers")
    _expect(_is_subclass(settings, SourceSettings), "its `settings` is not a SourceSettings class")
    return kind


class _Guarded(Reader[Any]):
    """Wraps a plugin's reader, so that its mistakes are messages and never tracebacks."""

    origin: ClassVar[str]

    def recognise(self, file: SourceFile) -> Json | None:
        with self._blamed(file.relative):
            options = super().recognise(file)
            _expect(isinstance(options, dict | None), "`recognise` must return a dict or None")
            return options

    def units(self, files: Sequence[SourceFile], settings: Any) -> list[Unit]:
        with self._blamed(files[0].ref if files else settings.format):
            units = list(super().units(files, settings))
            _expect(all(isinstance(unit, Unit) for unit in units), "`units` must yield Units")
            mains = {unit.main.ref for unit in units}
            _expect(len(mains) == len(units), "two units have the same main file")
            return units

    def read(self, unit: Unit, settings: Any) -> list[Item]:
        with self._blamed(unit.main.ref):
            items = [_checked(item, unit) for item in super().read(unit, settings)]
            for kind in {type(item) for item in items if isinstance(item, Row)}:
                to_table(kind, [item for item in items if type(item) is kind])  # does it fit?
            return items

    @contextlib.contextmanager
    def _blamed(self, file: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            problem = f"the {self.origin} failed ({_cause(error)})"
            raise PluginError(Fault(file, None, problem, _REMEDY)) from None


def _cause(error: Exception) -> str:
    """Return an exception's type and line. Its message may quote the file."""
    if isinstance(error, _Mistake):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in frames if frame.filename != __file__), frames[-1])
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"


_adapter: Callable[[Any], TypeAdapter[Item]] = functools.cache(TypeAdapter)


def _checked(item: object, unit: Unit) -> Item:
    """Return a plugin's item if it keeps the rules for rows, since a slip would skew a total."""
    if not isinstance(item, Row | Fault | LeftOut):
        raise _Mistake("`read` must yield rows, Faults and LeftOuts")
    fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    try:
        sound: Item = _adapter(type(item)).validate_python(fields)
    except ValidationError as error:
        raise _Mistake(f"{type(item).__name__}.{problems(error)[0]}") from None
    if isinstance(sound, Row):
        _expect(sound.file == unit.main.ref, "a row's `file` must be `unit.main.ref`")
    if isinstance(sound, Consumption) and sound.cost is not None:
        _expect(_AMOUNT.fullmatch(sound.cost), "`cost` must be decimal text, such as 0.25")
        _expect(sound.currency and sound.cost_basis, "`cost` needs `currency` and `cost_basis`")
    if isinstance(sound, Run):
        _check_run(sound)
    return sound


def _check_run(run: Run) -> None:
    _expect(run.status != "passed" or run.score is not None, "a passed run needs a `score`")
    _expect(run.score is None or 0 <= run.score <= 1, "`score` must be between 0 and 1")
    for figure, coverage in (("cost", "cost_coverage"), ("total_tokens", "token_coverage")):
        absent, stated = getattr(run, figure) is None, getattr(run, coverage)
        wrong = "complete" if absent else "unavailable"
        _expect(stated != wrong, f"`{coverage}` is {stated}, which `{figure}` contradicts")
