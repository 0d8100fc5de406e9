"""A window's usage, priced. The list's rates are kept, so that an upgrade changes no figure."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ruhroh_assets.core.artifact import FileRef
from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import RepeatedKey
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.window import Window
from ruhroh_assets.prices.price_list import RateBook, kept_document, parse_kept
from ruhroh_assets.prices.rates import PriceTable, Quotes, parse_table
from ruhroh_assets.prices.usage import PricedUsage, price_usage
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.sources.reading import digest_of, ref_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources, computed_once
from ruhroh_assets.study.disk import rates_path, write_atomically
from ruhroh_assets.study.settings import STUDY_FILE
from ruhroh_assets.study.yaml_file import YamlFile

_MOST_REMEMBERED = 10  # a baseline, the eight windows before it, and the next baseline
_Remembered = deque[tuple[pa.Table, pa.Table, PricedUsage]]


@dataclass(frozen=True)
class WindowPrices:
    """The study's own price table, over the list rates that the window has kept."""

    kept_path: Path
    digest: str
    table: PriceTable = field(default_factory=PriceTable)
    ref: FileRef | None = None  # where the table is a file
    faults: tuple[Fault, ...] = ()
    # Earlier windows' runs and spans as they were last priced, shared by a study's windows.
    remembered: _Remembered = field(default_factory=deque, compare=False, repr=False)

    def price(self, runs: pa.Table, spans: pa.Table) -> PricedUsage:
        """Price runs and calls, and keep any list rate that the window hasn't used before."""
        with self._book() as book:
            return price_usage(runs, spans, book)

    def price_earlier(self, runs: pa.Table, spans: pa.Table) -> PricedUsage:
        """Return what `price` does, but reuse a result whose rates are all this window's too.

        Regression prices each earlier window for up to nine later ones.
        """
        with self._book() as book:
            for known_runs, known_spans, priced in self.remembered:
                same = known_runs is runs and known_spans is spans
                if same and all(book.quote(*key) == was for key, was in priced.quotes.items()):
                    return priced
            priced = price_usage(runs, spans, book)
        self.remembered.append((runs, spans, priced))
        return priced

    def has_quotes(self, quotes: Quotes) -> bool:
        """Return whether what another window priced at these rates costs the same in this one."""
        with self._book() as book:
            return all(book.quote(*key) == was for key, was in quotes.items())

    @contextmanager
    def _book(self) -> Iterator[RateBook]:
        """Yield the window's rates, and keep those that the list adds to them."""
        assert not self.faults  # the asset has reported them
        book = RateBook(self.table, self._kept())
        known = len(book.kept)
        yield book
        if len(book.kept) > known:
            write_atomically(self.kept_path, document_bytes(kept_document(book.kept)))

    def _kept(self) -> Quotes:
        path = self.kept_path
        try:
            return parse_kept(json.loads(path.read_bytes()), str(path)) if path.exists() else {}
        except (InputError, ValueError, LookupError, TypeError, AttributeError):
            option = f"--window {path.stem} --reprice"
            remedy = f"Restore it, upgrade ruhroh-assets, or run with `{option}`."
            problem = "is damaged, or in a newer format"
            raise InputError(Fault(str(path), None, problem, remedy)) from None


def read_table(file: SourceFile) -> PriceTable:
    """Read a price table from a JSON or YAML file."""
    if file.suffix in (".yaml", ".yml"):
        return parse_table(YamlFile.parse(file.ref, file.content).value, file.ref)
    try:
        # Numbers stay text, as in YAML, and a model that is named twice is noticed.
        document = load_json(file.content, str, distinct_keys=True)
    except JsonPastLimit as error:
        raise error.at(file.ref) from None
    except RepeatedKey as error:
        raise file.error(None, str(error), "Keep one.") from None
    except ValueError as error:
        place = f"line {error.lineno}" if isinstance(error, json.JSONDecodeError) else None
        remedy = 'Write it as {"MODEL": {"in": 2, "out": 10}}, with no comment or trailing comma.'
        raise file.error(place, "is not valid JSON", remedy) from None
    return parse_table(document, file.ref)


@computed_once
def _study_table(sources: Sources) -> tuple[PriceTable, FileRef | None, tuple[Fault, ...]]:
    given = sources.study.settings.prices
    try:
        if isinstance(given, str):
            file = sources.file(given, "prices")
            return read_table(file), ref_of(file), ()
        return parse_table(given, STUDY_FILE, "prices") if given else PriceTable(), None, ()
    except InputError as error:
        return PriceTable(), None, error.faults


@source_asset()
def price_table(sources: Sources, window: Window) -> WindowPrices:
    """Your own rates, which win over the price list's for their models."""
    table, ref, faults = _study_table(sources)
    digest = digest_of(ref or sources.study.settings.prices, faults)
    remembered = sources.once("priced", lambda: _Remembered(maxlen=_MOST_REMEMBERED))
    kept_path = rates_path(sources.study.folder, window.id)
    return WindowPrices(kept_path, digest, table, ref, faults, remembered)
