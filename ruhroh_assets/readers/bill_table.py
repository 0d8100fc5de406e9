"""A bill in any table, through a mapping of its columns."""

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.base import Reader, SourceFile, SourceSettings


class BillTableReader(Reader[SourceSettings]):
    name = "table"
    title = "bill tables"
    section = "bills"
    settings = SourceSettings
    appendable = True

    def recognise(self, file: SourceFile) -> Json | None:
        return None
