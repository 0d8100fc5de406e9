"""OpenRouter's activity export: a row for each call."""

from collections.abc import Iterator

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.base import (
    BillReader,
    BillSettings,
    bill_items,
    dollars,
    hashes,
    rounded_to,
)
from ruhroh_assets.readers.tabular import Column, load_table, sniff

COLUMNS = (
    Column("generation_id", required=True),
    Column("created_at", "time", required=True),
    Column("cost_total", "money", required=True),
    Column("model", aliases=("model_permaslug",)),
    Column("api_key", aliases=("api_key_name",)),  # so that `only` may use either name
)


class OpenRouterReader(BillReader):
    name = "openrouter"
    title = "OpenRouter activity exports"
    columns = COLUMNS

    def recognise(self, file: SourceFile) -> Json | None:
        return {} if sniff(file, COLUMNS).fits(COLUMNS) else None

    def read(self, unit: Unit, settings: BillSettings) -> Iterator[Item]:
        table = load_table(unit.main, settings, COLUMNS)
        columns = {
            "started_at": table.values["created_at"],
            "amount": table.values["cost_total"],
            "currency": dollars(table, "cost_total"),
            "provider": "openrouter",  # `provider_name` served the call, but didn't send this bill
            "model": table.values["model"],
            "request_id_hash": hashes(table.values["generation_id"]),
            "resolution": rounded_to(table.values["cost_total"], places=6),
        }
        return bill_items(table, settings, columns)
