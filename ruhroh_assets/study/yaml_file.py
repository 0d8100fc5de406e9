"""YAML as people type it: scalars stay text, and every value remembers its line."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from ruhroh_assets.core.faults import Fault, InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 200_000  # once aliases are expanded

Location = tuple[int | str, ...]


@dataclass
class YamlFile:
    """YAML's own types would turn `0.10` into a float, `no` into false and `2026-07` into text
    but `2026-07-01` into a date. The models that read the values know better."""

    name: str
    value: Any = None
    _lines: dict[Location, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, content: bytes, most_bytes: int = MAX_BYTES) -> "YamlFile":
        file = cls(name)
        if len(content) > most_bytes:
            raise file._error(None, f"is larger than {most_bytes:,} bytes", "Shorten it.")
        try:
            node = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            remedy = "Indent with spaces, close each bracket and quote, and quote text with ': '."
            raise file._error(error.problem_mark, f"is not YAML: {error.problem}", remedy) from None
        except yaml.YAMLError:
            raise file._error(None, "is not UTF-8 or UTF-16 text", "Save it as UTF-8.") from None
        except RecursionError:
            raise file._error(None, "is nested too deeply", "Flatten it.") from None
        file.value = node and file._convert(node, ())
        return file

    def line(self, location: Location) -> int:
        """The line of a value or, if it is absent, of the nearest one around it."""
        while location and location not in self._lines:
            location = location[:-1]
        return self._lines.get(location, 1)

    def _convert(self, node: yaml.Node, at: Location) -> Any:
        self._lines.setdefault(at, node.start_mark.line + 1)
        if len(at) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            problem = f"has more than {MAX_DEPTH} levels or {MAX_VALUES:,} values"
            raise self._error(node.start_mark, problem, "Flatten it, or use fewer aliases.")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*at, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at)
        if node.tag.endswith(":null"):
            return None
        # JSON escapes a rare character as two halves, which PyYAML leaves apart.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _mapping(self, node: yaml.MappingNode, at: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
                raise self._error(key.start_mark, "repeats a key or has no plain one", "Keep one.")
            if node.flow_style and key.value.isdecimal() and item.tag.endswith(":null"):
                problem = "has a comma in a number, where it would end the number"
                raise self._error(key.start_mark, problem, "Write it like 1234.5.")
            self._lines[(*at, key.value)] = key.start_mark.line + 1
            mapping[key.value] = self._convert(item, (*at, key.value))
        # A key with nothing after it is a key left out.
        return {key: value for key, value in mapping.items() if value is not None}

    def _error(self, mark: Any, problem: str, remedy: str) -> InputError:
        return InputError(Fault(self.name, mark and f"line {mark.line + 1}", problem, remedy))
