"""Copies an artifact by rules, with pseudonyms. A field without a rule stays out."""

import hmac
import json
import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ruhroh_assets.core.artifact import HashedFiles
from ruhroh_assets.core.canonical import canonical_json, document_bytes, sha256
from ruhroh_assets.core.contract import Json, compact
from ruhroh_assets.decision.context import PublicSettings

if TYPE_CHECKING:
    import pyarrow as pa

WITHHELD = "A message that names a source file stays with the study."
_NUMBER = r"\d(?:[\d,.]*\d)?"
_AMOUNT = re.compile(rf"(?:[$€£¥]|\bUSD|\bEUR|\bGBP) ?{_NUMBER}|{_NUMBER} ?(?:[A-Z]{{3}}\b|[$€£¥])")
# A name in a text starts and ends where one of these does: a decimal, a word or a sign.
_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+|\S")
# In a text, 12 is a count unless it is introduced as a name.
_SMALL_NUMBER = re.compile(r"\d{1,3}")
_INTRODUCES_NAME = re.compile(r"(?:\b(?:run|task|sample|scenario|ticket) |\bruns:|#)$", re.I)


def _values(runs: "pa.Table", *columns: str) -> set[str]:
    return {name for column in columns for name in runs[column].unique().drop_null().to_pylist()}


@dataclass(frozen=True)
class Names:
    """The names in a window's runs, by whether a bundle may show them."""

    settings: PublicSettings
    private: Set[str]
    targets: Set[str]
    scenarios: Set[str]  # those that are public

    @classmethod
    def of(cls, runs: "pa.Table", settings: PublicSettings) -> "Names":
        """Return the names in `runs`, which has the excluded runs and the baseline's too."""
        tasks = _values(runs, "task")
        sizes = runs.group_by("scenario").aggregate([("task", "count_distinct")]).to_pylist()
        # A scenario of one task, as each of Ruhroh's is, names that task.
        groups = {row["scenario"] for row in sizes if row["task_count_distinct"] > 1} - tasks
        private = set() if settings.run_ids else _values(runs, "run_id", "sample_id")
        if not settings.task_names:
            private |= tasks | (_values(runs, "scenario") - groups)
        return cls(settings, private, _values(runs, "target"), groups)


class Pseudonyms:
    """Stands in for private names and hashes, with a key made from all of the evidence.

    So no name or file can be guessed on its own.
    """

    def __init__(self, names: Names, hashes: Mapping[str, str]) -> None:
        self.names = names
        self.key = hmac.digest(b"ruhroh-assets-bundle", canonical_json(dict(hashes)), "sha256")
        self.given: dict[str, str] = {}  # each pseudonym's name
        self._longest = max(map(len, (*names.private, *names.targets, *names.scenarios)), default=0)
        self._texts: dict[str, str] = {}

    def digest(self, sha256: str) -> str:
        """Return the keyed hash of a file that stays behind."""
        return hmac.digest(self.key, sha256.encode(), "sha256").hex()

    def of(self, name: str) -> str:
        """Return a name's pseudonym, and note it for the private index."""
        pseudonym = "anon-" + hmac.digest(self.key, f"name:{name}".encode(), "sha256").hex()[:16]
        self.given[pseudonym] = name
        return pseudonym

    def in_text(self, text: str) -> str:
        """Return the text with a pseudonym for each private name in it."""
        if text not in self._texts:
            self._texts[text] = self._replaced(text)
        return self._texts[text]

    def _replaced(self, text: str) -> str:
        spans = [match.span() for match in _TOKEN.finditer(text)]
        parts, done = [], 0
        for index, (start, _) in enumerate(spans):
            if start < done:
                continue
            ends = (end for _, end in reversed(spans[index : index + self._longest]))
            for name in (text[start:end] for end in ends if end - start <= self._longest):
                if name in self.names.targets or name in self.names.scenarios:
                    shown = name
                elif name in self.names.private and not _is_count(name, text[:start]):
                    shown = self.of(name)
                else:
                    continue
                parts += [text[done:start], shown]
                done = start + len(name)
                break
        return "".join([*parts, text[done:]])


def _is_count(name: str, before: str) -> bool:
    return bool(_SMALL_NUMBER.fullmatch(name)) and not _INTRODUCES_NAME.search(before)


@dataclass(frozen=True)
class Leaf:
    """The rule for a text, or for each text of a list. Numbers and booleans pass unchanged."""

    text: Callable[[Pseudonyms, str], str | None]


@dataclass(frozen=True)
class Keyed:
    """The rule for an object whose keys are data."""

    key: Leaf
    value: "Rule"


@dataclass(frozen=True)
class Sorted:
    """The rule for a list whose order follows private names, and so would help to guess them."""

    item: "Rule"
    by: str | None = None  # the field of each item that has the name


@dataclass(frozen=True)
class Prepared:
    """The rule for an object in which one field decides what another may show."""

    prepare: Callable[[Pseudonyms, Json], Json]
    fields: "Fields"


@dataclass(frozen=True)
class Reference:
    """The rule for a hashed reference."""

    to_runs: bool = False


@dataclass(frozen=True)
class Out:
    """The rule for a field that is known, and stays behind."""


Fields: TypeAlias = Mapping[str, "Rule"]
Rule: TypeAlias = Leaf | Keyed | Sorted | Prepared | Reference | Out | Fields


def _run_id(pseudonyms: Pseudonyms, name: str) -> str:
    if pseudonyms.names.settings.run_ids:
        return pseudonyms.in_text(name)
    return _opaque(pseudonyms, name)


def _scenario(pseudonyms: Pseudonyms, name: str) -> str:
    names = pseudonyms.names
    return name if names.settings.task_names or name in names.scenarios else pseudonyms.of(name)


def _opaque(pseudonyms: Pseudonyms, name: str) -> str:
    from ruhroh_assets.technical.identity import UNKNOWN  # it loads pyarrow, and `validate` can't

    return name if name == UNKNOWN else pseudonyms.of(name)


def _message(pseudonyms: Pseudonyms, text: str) -> str:
    if "sources/" in text:
        return WITHHELD
    return _AMOUNT.sub("(amount withheld)", pseudonyms.in_text(text))


def fixed(text: str) -> Leaf:
    """Return the rule for messages that quote private evidence: `text` stands for them all."""
    return Leaf(lambda *_: text)


PLAIN = Leaf(lambda _, text: text)  # a figure, a code, a time, or a target's or window's name
NAME = Leaf(Pseudonyms.in_text)  # of a system or a suite, or a text that is written to be published
MESSAGE = Leaf(_message)  # loses its amounts too, which may be estimates or other traffic's
RUN_ID = Leaf(_run_id)
SCENARIO = Leaf(_scenario)
OPAQUE = Leaf(_opaque)  # only shows whether two values are the same
DIGEST = Leaf(Pseudonyms.digest)
REF = Reference()
OUT = Out()


class Redaction:
    """The public form of one window's artifacts. `rules` has the public ones, `evidence` all."""

    def __init__(
        self, pseudonyms: Pseudonyms, rules: Mapping[str, Rule], evidence: HashedFiles
    ) -> None:
        self._pseudonyms, self._rules, self._evidence = pseudonyms, rules, evidence
        self._files: dict[str, bytes] = {}
        self._hashes: dict[str, str] = {}  # each of many targets may refer to one large file
        self.unclassified: set[str] = set()  # the fields that stayed out for want of a rule

    def file(self, path: str) -> bytes:
        """Return the public form of an artifact."""
        if path not in self._files:
            document = json.loads(self._evidence[path])
            self._files[path] = document_bytes(self.copy(document, self._rules[path], path))
        return self._files[path]

    def _hash(self, path: str) -> str:
        if path not in self._hashes:
            self._hashes[path] = sha256(self.file(path))
        return self._hashes[path]

    def copy(self, value: Any, rule: Rule, at: str) -> Any:
        """Return what `rule` allows of `value`, or None if that is nothing."""
        if value is None or isinstance(rule, Out):
            return None
        if isinstance(rule, Sorted):
            return self._sorted(value, rule, at)
        if isinstance(value, list):
            items = [item for old in value if (item := self.copy(old, rule, at)) is not None]
            is_text = all(isinstance(item, str) for item in items)
            return list(dict.fromkeys(items)) if is_text and items != value else items
        if isinstance(value, dict) == isinstance(rule, Leaf):
            self.unclassified.add(at)
            return None
        if isinstance(rule, Leaf):
            return rule.text(self._pseudonyms, value) if isinstance(value, str) else value
        if isinstance(rule, Reference):
            return self._reference(value, rule)
        if isinstance(rule, Keyed):
            return self._keyed(value, rule, at)
        if isinstance(rule, Prepared):
            value, rule = rule.prepare(self._pseudonyms, value), rule.fields
        self.unclassified.update(f"{at}:{key}" for key in value.keys() - rule.keys())
        known = (key for key in value if key in rule)
        return compact({key: self.copy(value[key], rule[key], f"{at}:{key}") for key in known})

    def _sorted(self, items: list[Any], rule: Sorted, at: str) -> Any:
        def name(item: Any) -> str:
            return str(item.get(rule.by, "") if rule.by else item)

        public = self.copy(items, rule.item, at)
        renamed = list(map(name, public)) != list(map(name, items))
        return sorted(public, key=name) if renamed else public

    def _keyed(self, value: Json, rule: Keyed, at: str) -> Json:
        public = {
            name: self.copy(item, rule.value, f"{at}:*")
            for key, item in value.items()
            if (name := rule.key.text(self._pseudonyms, key)) is not None
        }
        return compact(public if public.keys() == value.keys() else dict(sorted(public.items())))

    def _reference(self, ref: Json, rule: Reference) -> Json:
        """Return a reference by plain hash to a file of the bundle, and by keyed hash to others."""
        if rule.to_runs and self._pseudonyms.names.settings.run_files:
            return {key: ref[key] for key in ("path", "sha256", "rows", "rowsSha256") if key in ref}
        field = "artifact" if "artifact" in ref else "path"
        path, digest = ref[field], ref.get("sha256") or ref["rowsSha256"]
        if path in self._rules and "window" not in ref and self._evidence.hashes[path] == digest:
            digest = self._hash(path)
        else:
            digest = self._pseudonyms.digest(digest)
        if path not in self._evidence:
            path = f"sources/{self._pseudonyms.of(path)}"
        place = {"window": ref.get("window"), field: path}
        return compact(place | {"sha256": digest, "pointer": ref.get("pointer")})


def each(rule: Rule, names: str) -> dict[str, Rule]:
    """Return one rule for several fields."""
    return dict.fromkeys(names.split(), rule)


def plain(names: str) -> dict[str, Rule]:
    """Return the rules for fields that go out as they are."""
    return each(PLAIN, names)
