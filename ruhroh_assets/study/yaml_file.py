"""YAML as people type it: scalars stay text, and every value remembers its line."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from ruhroh_assets.core.contract import Location, field_path
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import (
    DEPTH,
    REVIEWS_BYTES,
    SETTINGS_BYTES,
    YAML_VALUES,
    PastLimit,
    size_text,
    too_large,
)


def _check_limits(name: str, mark: Any, depth: int, values: int, characters: int = 0) -> None:
    if depth > DEPTH:
        problem = f"is nested more than the limit of {DEPTH} levels deep"
    elif values > YAML_VALUES or characters > REVIEWS_BYTES:
        most = f"{YAML_VALUES:,} values or {size_text(REVIEWS_BYTES)}"
        problem = f"has more than the limit of {most}, with its aliases written out"
    else:
        return
    remedy = "Flatten or shorten it, or use fewer aliases."
    raise PastLimit(Fault(name, f"line {mark.line + 1}", problem, remedy))


class _Loader(yaml.SafeLoader):
    """A loader that stops at a limit while it reads, since PyYAML is slow and recursive."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self._file, self._depth, self._values = name, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += index is not None  # a key has none
        _check_limits(self._file, self.get_mark(), self._depth, self._values)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


@dataclass
class YamlFile:
    """A parsed YAML file whose scalars are all text.

    YAML's types would turn `0.10` into a float, `no` into false and `2026-07` into text but
    `2026-07-01` into a date. The models that read the values know better.
    """

    name: str
    value: Any = None
    _lines: dict[Location, int] = field(default_factory=dict)
    _characters: int = 0

    @classmethod
    def parse(cls, name: str, content: bytes, most_bytes: int = SETTINGS_BYTES) -> "YamlFile":
        file = cls(name)
        if len(content) > most_bytes:
            raise too_large(name, most_bytes, remedy="Shorten it.")
        try:
            node = _Loader(name, content).get_single_node()
        except yaml.MarkedYAMLError as error:
            remedy = "Indent with spaces, close each bracket and quote, and quote text with ': '."
            raise file._error(error.problem_mark, f"is not YAML: {error.problem}", remedy) from None
        except yaml.YAMLError:
            raise file._error(None, "is not UTF-8 or UTF-16 text", "Save it as UTF-8.") from None
        except (ValueError, OverflowError):  # from `chr` and `int`, within PyYAML's scanner
            problem = "has an escape that is no character, or a directive that is no version"
            raise file._error(None, problem, "Put such text in single quotes.") from None
        file.value = node and file._convert(node, ())
        return file

    def line(self, location: Location) -> int:
        """Return the line of a value or, if it is absent, of the nearest one around it."""
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def place(self, location: Location) -> str:
        """Return where a value is, for a message: `line 5, suite.min_runs`."""
        return ", ".join(filter(None, [f"line {self.line(location)}", field_path(location)]))

    def _convert(self, node: yaml.Node, at: Location) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        _check_limits(self.name, node.start_mark, len(at), len(self._lines), self._characters)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at)
        return None if node.tag.endswith(":null") else self._text(node)

    def _text(self, node: yaml.Node) -> str:
        self._characters += len(node.value)
        # JSON escapes a rare character as two halves, which PyYAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _mapping(self, node: yaml.MappingNode, at: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode) or (name := self._text(key)) in mapping:
                raise self._error(key.start_mark, "repeats a key or has no plain one", "Keep one.")
            if node.flow_style and name.isdecimal() and item.tag.endswith(":null"):
                problem = "has a comma in a number, where it would end the number"
                raise self._error(key.start_mark, problem, "Write it like 1234.5.")
            self._lines[(*at, name)] = key.start_mark.line + 1
            mapping[name] = self._convert(item, (*at, name))
        # A key with nothing after it is a key left out.
        return {key: value for key, value in mapping.items() if value is not None}

    def _error(self, mark: Any, problem: str, remedy: str) -> InputError:
        return InputError(Fault(self.name, mark and f"line {mark.line + 1}", problem, remedy))
