"""A FOCUS dataset given inline, read into rows that each have an identity."""

import base64
import binascii
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from ruhroh_assets.billing.focus.contracts import Dataset
from ruhroh_assets.billing.records import csv_table, raw_sha256, row_sha256
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.core.contract import Json, OpenContract, Ref


class _Source(OpenContract):
    dataset: Dataset
    source_ref: Ref


class _Csv(_Source):
    format: Literal["csv"]
    text: str

    def read(self) -> tuple[str, list[str], list[Json]]:
        return sha256(self.text), *csv_table(self.text, None)


class _Records(_Source):
    format: Literal["records"]
    records: list[Json]

    def read(self) -> tuple[str, list[str], list[Json]]:
        columns = dict.fromkeys(name for record in self.records for name in record)
        return raw_sha256(self.records), list(columns), self.records


class _Parquet(_Source):
    format: Literal["parquet"]
    bytes_base64: str

    def read(self) -> tuple[str, list[str], list[Json]]:
        from ruhroh_assets.billing.focus.parquet import parquet_table  # imports pyarrow

        try:
            content = base64.b64decode("".join(self.bytes_base64.split()), validate=True)
        except binascii.Error:
            raise ValueError("is not base64") from None
        return sha256(content), *parquet_table(content)


Source = Annotated[_Csv | _Records | _Parquet, Field(discriminator="format")]
_PAYLOAD = {"csv": "text", "records": "records", "parquet": "bytesBase64"}


@dataclass(frozen=True)
class Table:
    source: Source
    sha256: str  # of what was given, which may not be what `source` claims
    columns: list[str]
    records: list[Json]
    identities: list[dict[str, str]]  # one for each record

    def heading(self) -> Json:
        own = self.source
        return {"dataset": own.dataset, "format": own.format, "sourceRef": own.source_ref.wire()}

    def preserved(self) -> Json:
        pairs = enumerate(zip(self.identities, self.records, strict=True), 1)
        rows = [{**ids, "ordinal": ordinal, "record": record} for ordinal, (ids, record) in pairs]
        return {**self.heading(), "rows": rows}


def read_table(source: Source, place: str) -> Table:
    try:
        digest, columns, records = source.read()
        identities = [_identity(source, ordinal, row) for ordinal, row in enumerate(records, 1)]
    except ValueError as error:
        raise ValueError(f"{place}.{_PAYLOAD[source.format]}: {error}") from None
    return Table(source, digest, columns, records, identities)


def _identity(source: Source, ordinal: int, record: Json) -> dict[str, str]:
    """The ordinal keeps identical rows apart: they are separate charges."""
    digest = row_sha256(record)
    row_id = sha256(f"{source.dataset}\n{source.source_ref.sha256}\n{ordinal}\n{digest}")
    return {"sourceRowId": row_id, "sourceRowSha256": digest}
