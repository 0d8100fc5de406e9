"""FOCUS 1.0 to 1.4. CostAndUsage gives the charges, and the other datasets only support them."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, field_validator

from ruhroh_assets.billing.amounts import Kind, cell_text
from ruhroh_assets.billing.focus import COLUMNS, KIND_OF_CATEGORY, RELATIONSHIPS, Dataset, json_cell
from ruhroh_assets.billing.focus_evidence import SupportingRecord, key_of, references_of
from ruhroh_assets.billing.rows import Delivery
from ruhroh_assets.core.contract import Json, Settings, Text, require
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.time import parse_instant
from ruhroh_assets.core.words import listed
from ruhroh_assets.readers.base import Item, SourceFile, Unit
from ruhroh_assets.readers.bills.reader import (
    BillReader,
    BillSettings,
    account_hashes,
    bill_items,
    dollars,
    fingerprints,
    hashes,
    is_descriptive,
    named_cells,
    row_items,
)
from ruhroh_assets.readers.tabular import (
    Column,
    Header,
    Table,
    TableSettings,
    header_key,
    load_table,
    sniff,
)
from ruhroh_assets.readers.tabular.columns import convert_each, text_for_each_row, unless
from ruhroh_assets.readers.tabular.grid import read_header, wanted_keys

MANIFEST = "manifest.json"
_PERIOD = (Column("BillingPeriodStart", "time"), Column("BillingPeriodEnd", "time"))
_ISSUER = Column("InvoiceIssuerName", aliases=("InvoiceIssuer",))
_INVOICE = (Column("InvoiceId"), Column("InvoiceDetailId"))
_CURRENCY = Column("BillingCurrency")

_COST_COLUMNS = (
    Column(COLUMNS["amount"], "money", True),
    Column(COLUMNS["currency"], required=True),
    Column(COLUMNS["kind"], required=True),
    Column(COLUMNS["occurred_at"], "time", True),
    Column("ChargePeriodEnd", "time"),
    *_PERIOD,
    Column("ServiceProviderName", aliases=("ProviderName", "Provider")),
    Column("BillingAccountId"),
    Column("SubAccountId"),
    Column("EffectiveCost", "money"),
    Column("ChargeClass"),
    Column("CommitmentDiscountId"),
    Column("CommitmentDiscountStatus"),
    Column("CapacityReservationId"),
    Column("CapacityReservationStatus"),
    Column("SkuPriceDetails"),
    Column("ContractApplied"),
    _ISSUER,
    *_INVOICE,
)
_SUPPORTING: Mapping[Dataset, Sequence[Column]] = {
    "BillingPeriod": (_ISSUER, *_PERIOD),
    "InvoiceDetail": (
        *_INVOICE,
        Column("BilledCost", "money"),
        Column("ChargeCategory"),
        _CURRENCY,
    ),
    "ContractCommitment": (
        Column("ContractId"),
        Column("ContractCommitmentId"),
        Column("ContractCommitmentCost", "money"),
        Column("ContractCommitmentCategory"),
        _CURRENCY,
    ),
}
_AMOUNTS = {
    "InvoiceDetail": ("BilledCost", "ChargeCategory"),
    "ContractCommitment": ("ContractCommitmentCost", "ContractCommitmentCategory"),
}
_ALL_COLUMNS = (*_COST_COLUMNS, *(column for columns in _SUPPORTING.values() for column in columns))
_WORDS = ("ChargeCategory", "ChargeClass", "CommitmentDiscountStatus", "CapacityReservationStatus")
# FOCUS has no column for most of these, so the study may name a column or a tag for each.
_NAMED = ("target", "run_id", "request_id", "model", "provider")
_STANDARD = frozenset(column.name for column in _COST_COLUMNS)
# Rows that differ in one of these are different charges.
_ITEM = ("ResourceId", "AllocatedResourceId", "SkuId", "ServiceName", "RegionId", "ChargeClass")
_NO_ITEM = "noitem:0"  # only FOCUS rows have an item, so one is needed even without those columns
# A later delivery may give a charge other values here, and in a provider's own `x_` columns.
_DETAILS = (
    *("ChargeDescription", "Tags", "AllocatedTags", "ResourceName", "AllocatedResourceName"),
    *("RegionName", "AvailabilityZone", "SkuMeter", "SkuPriceId", "PricingCategory"),
    *("CommitmentDiscountId", "CapacityReservationId", "PrincipalId", "CredentialId"),
    *("InvoiceIssuerName", "HostProviderName", "PublisherName", "SubAccountName"),
)
_SPREADSHEET_BYTES = 16 << 20
_FIRST_OF_A_MONTH = {"mdy": r"\d\d?/0?1/\d\d", "dmy": r"0?1/\d\d?/\d\d"}


class ValidatorSettings(Settings):
    path: Text  # of the program
    focus_version: Annotated[str, Field(pattern=r"^\d+(\.\d+)+$")] = "1.2"
    rules: Text | None = None  # a folder with model-<focus_version>.json
    timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 600


def _from_path(given: object) -> object:
    return {"path": given} if isinstance(given, str) else given


class FocusSettings(BillSettings):
    validator: Annotated[ValidatorSettings, BeforeValidator(_from_path)] | None = None

    @field_validator("columns")
    @classmethod
    def _known_names(cls, columns: dict[str, str]) -> dict[str, str]:
        rule = f"may name amount, {', '.join(_NAMED)}, or a FOCUS column that has another header"
        require(columns.keys() <= {"amount", *_NAMED, *_STANDARD}, rule)
        return columns


def _dataset_of(header: Header) -> Dataset | None:
    """Return the file's dataset. An invoice has BilledCost too, but no charge period."""
    if header.has("ChargePeriodStart") or header.has("ChargePeriodEnd"):
        return "CostAndUsage" if header.has("BilledCost") else None
    if header.has("InvoiceId", "InvoiceDetailId"):
        return "InvoiceDetail"
    if header.has("ContractId", "ContractCommitmentId"):
        return "ContractCommitment"
    is_period = header.has("BillingPeriodStart", "BillingPeriodEnd", "InvoiceIssuerName")
    return "BillingPeriod" if is_period and not header.has("BilledCost") else None


def _key_cells(table: Table, names: Sequence[str]) -> pa.Table:
    """Return these columns as text, with times written the same from CSV as from Parquet."""

    def text(cells: pa.Array) -> pa.Array:
        if not pa.types.is_timestamp(cells.type):
            return cells
        distinct = cells.dictionary_encode()
        times = pa.array((time.isoformat() for time in distinct.dictionary.to_pylist()), "string")
        return times.take(distinct.indices)

    return pa.table({name: text(table.values[name].combine_chunks()) for name in names})


def _read_supporting(file: SourceFile, dataset: Dataset, settings: TableSettings) -> Iterator[Item]:
    table = load_table(file, settings.model_copy(update={"columns": {}}), _SUPPORTING[dataset], ())
    relationship = next(link for link in RELATIONSHIPS if link.dataset == dataset)
    keys = _key_cells(table, relationship.key_columns)
    columns = {
        "dataset": dataset,
        "key": text_for_each_row(keys, lambda record: key_of(relationship, record)),
        "record": text_for_each_row(keys, json.dumps),
    }
    if dataset in _AMOUNTS:
        amount, category = _AMOUNTS[dataset]
        columns |= {"amount": table.values[amount], "category": table.values[category]}
        columns["currency"] = table.currencies(amount, _CURRENCY.name, None)
    yield from row_items(SupportingRecord, table, columns)


def _refined(row: Mapping[str, str | None], drawdowns: bool) -> Kind:
    """Return the kind of a usage or purchase row, whose amounts come as `-`, `0` or `+`."""
    cell = {name: (text or "").casefold() for name, text in row.items()}
    bought = cell["ChargeCategory"] == "purchase"
    billed, effective = cell["BilledCost"], cell["EffectiveCost"]
    if cell["ChargeClass"] == "correction" and billed == "-":
        return "refund"
    # Use that a commitment or a reservation covered is still a charge.
    if (bought and cell["CommitmentDiscountId"]) or cell["CommitmentDiscountStatus"] == "unused":
        return "commitment"
    if (bought and cell["CapacityReservationId"]) or cell["CapacityReservationStatus"] == "unused":
        return "capacity"
    # FOCUS moves a prepayment's effective cost to the later use, which is then billed at 0.
    if bought:
        return "prepaid" if (billed, effective) == ("+", "0") else "charge"
    return "prepaid" if drawdowns and (billed, effective) == ("0", "+") else "charge"


def _signs(amounts: pa.ChunkedArray) -> pa.ChunkedArray:
    signs = pc.if_else(pc.starts_with(amounts, "-"), "-", "+")
    return pc.if_else(pc.equal(amounts, "0"), "0", signs)


def _is_usage(table: Table) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_lower(table.values["ChargeCategory"]), "usage")


def _corrections_of_use(table: Table) -> pa.ChunkedArray:
    """Return which rows take back usage. FOCUS has another category for credits."""
    negative = pc.starts_with(table.values["BilledCost"], "-")
    return pc.and_(_is_usage(table), negative).fill_null(False)


def _partly_prepaid(table: Table) -> pa.ChunkedArray:
    """Return which usage is billed for less than it cost, by more than rounding explains."""
    billed = table.values["BilledCost"].cast(pa.float64())
    effective = table.values["EffectiveCost"].cast(pa.float64())
    # Some exports round the effective cost to whole units.
    rounding = pc.if_else(pc.equal(effective, pc.round(effective)), 0.5, 0.01)
    short = pc.greater(effective, pc.add(pc.multiply(billed, 1.01), rounding))
    return pc.and_(pc.and_(_is_usage(table), pc.greater(billed, 0)), short).fill_null(False)


def _kinds_of(table: Table, mapped: Mapping[str, Kind], drawdowns: bool) -> pa.Array:
    """Return each row's kind. With `drawdowns`, use that was paid for in advance is `prepaid`."""
    known = {header_key(word): kind for word, kind in KIND_OF_CATEGORY.items()}
    known |= mapped

    def kind_of(row: Mapping[str, str | None]) -> Kind | None:
        kind = known.get(header_key(row["ChargeCategory"] or ""))
        return _refined(row, drawdowns) if kind == "charge" else kind

    values = table.values
    facts = {name: values[name] for name in _WORDS}
    facts |= {name: _signs(values[name]) for name in ("BilledCost", "EffectiveCost")}
    for name in ("CommitmentDiscountId", "CapacityReservationId"):
        facts[name] = pc.if_else(values[name].is_valid(), "given", "")
    kinds = text_for_each_row(pa.table(facts), kind_of)
    problem = f"is not one of {listed(KIND_OF_CATEGORY)}"
    remedy = "Correct it, or map it: `kinds: {charge: [THEIR_WORD]}`."
    table.refuse(kinds.is_null(), "ChargeCategory", problem, remedy)
    return kinds


def _date_order(file: SourceFile) -> dict[str, str]:
    """Return the `date_order` in which billing periods such as 4/1/25 are whole months."""
    if file.path.stat().st_size > _SPREADSHEET_BYTES:
        return {}
    columns = [Column("BillingPeriodStart"), Column("BillingPeriodEnd")]
    try:
        values = load_table(file, TableSettings(path=file.name, format="focus"), columns, ()).values
    except InputError:  # `run` says what is wrong with it
        return {}
    days = {day for cells in values.columns for day in cells.drop_null().unique().to_pylist()}
    fitting = [
        order
        for order, pattern in _FIRST_OF_A_MONTH.items()
        if all(re.match(pattern, day) for day in days)
    ]
    return {"date_order": fitting[0]} if len(fitting) == 1 else {}


def _details(headers: Sequence[str]) -> list[str]:
    custom = (name for name in headers if name.lower().startswith("x_") and is_descriptive(name))
    nested = (name for name in headers if name.startswith("Tags."))  # from a Parquet struct
    return [*_DETAILS, *custom, *nested]


def _load(file: SourceFile, header: Header, settings: FocusSettings) -> Table:
    mapped = settings.columns
    renamed = {COLUMNS.get(name, name): mapped[name] for name in mapped.keys() - set(_NAMED)}
    asked = [mapped.get(name, name) for name in (*(settings.only or ()), *mapped)]
    others = [name if header.has(name) else name.partition(".")[0] for name in asked]
    if header_key(mapped.get("amount", "")).startswith("pricingcurrency"):
        renamed.setdefault(COLUMNS["currency"], "PricingCurrency")
    wanted = [*others, *_ITEM, *_details(header.names)]
    return load_table(
        file,
        settings.model_copy(update={"columns": renamed}),
        _COST_COLUMNS,
        wanted if header.has(*others) else None,  # so that the message can list every column
    )


def _model_id(cell: str) -> str | None:
    details = json_cell(cell)
    return cell_text(details.get("ModelId")) if isinstance(details, dict) else None


def _named(table: Table, settings: FocusSettings) -> dict[str, pa.Array]:
    details = table.values["SkuPriceDetails"].combine_chunks()
    found = {
        "model": convert_each(details, _model_id, pa.string()).values,
        "provider": table.values["ServiceProviderName"],
    }
    for name in _NAMED:
        if name in settings.columns:
            cells = named_cells(table.file, table.raw, settings.columns[name], "columns")
            cells = pc.utf8_trim_whitespace(cells)
            found[name] = unless(pc.is_in(cells, pa.array(["", "NULL"])), cells)
    if "request_id" in found:
        found["request_id_hash"] = hashes(pa.chunked_array([found.pop("request_id")]))
    return found


def _charges(table: Table, settings: FocusSettings, delivered: str | None) -> Iterator[Item]:
    values = table.values
    start, end = values[COLUMNS["occurred_at"]], values["ChargePeriodEnd"]
    table.refuse(pc.less(end, start), "ChargePeriodEnd", "is before its start", "Correct it.")
    keys = _key_cells(table, [name for link in RELATIONSHIPS for name in link.cost_columns])
    drawdowns = "amount" not in settings.columns
    # An open period has no invoice yet, so an empty column tells nothing apart.
    invoices = ["InvoiceId"] if values["InvoiceId"].null_count < len(values) else []
    in_dollars = header_key(settings.columns.get("amount", "")).endswith("usd")
    columns = {
        "started_at": start,
        "ended_at": unless(pc.equal(end, start), end),
        "amount": values[COLUMNS["amount"]],
        "currency": dollars(table, COLUMNS["amount"])
        if in_dollars
        else table.currencies(COLUMNS["amount"], COLUMNS["currency"], None),
        "kind": _kinds_of(table, settings.kind_by_word, drawdowns),
        "corrects_use": _corrections_of_use(table),
        "partly_prepaid": drawdowns and _partly_prepaid(table),
        "item_hash": fingerprints(table, _ITEM) or _NO_ITEM,
        "detail_hash": fingerprints(table, [*_details(table.raw.column_names), *invoices]),
        "account_hash": account_hashes(table, ["BillingAccountId", "SubAccountId"]),
        "billing_period": values["BillingPeriodStart"],
        "references": text_for_each_row(keys, references_of),
    }
    yield from bill_items(table, settings, columns | _named(table, settings))
    if len(values) and not table.faults:
        last_invoices = values["InvoiceId"].filter(pc.equal(start, pc.max(start)))
        yield Delivery(
            file=table.file.ref,
            delivered_at=parse_instant(delivered) if delivered else None,
            invoiced=last_invoices.null_count < len(last_invoices),
        )


def _delivered(file: SourceFile) -> str | None:
    """Return when the export was run, if Azure's manifest lies beside the file."""
    manifest = replace(file, path=file.path.with_name(MANIFEST))
    with contextlib.suppress(InputError, LookupError, TypeError, ValueError):
        return parse_instant(manifest.json()["runInfo"]["submittedTime"]).isoformat()
    return None


class FocusReader(BillReader):
    name = "focus"
    title = "FOCUS bills"
    settings = FocusSettings
    columns = _ALL_COLUMNS

    def recognise(self, file: SourceFile) -> Json | None:
        header = sniff(file, _ALL_COLUMNS)
        dataset = _dataset_of(header)
        if not dataset or (dataset == "CostAndUsage" and not header.fits(_COST_COLUMNS)):
            return None
        return _date_order(file)

    def units(self, files: Sequence[SourceFile], settings: BillSettings) -> Iterable[Unit]:
        units = super().units(files, settings)
        return [Unit(unit.main, facts={"delivered": _delivered(unit.main)}) for unit in units]

    def read(self, unit: Unit, settings: BillSettings) -> Iterable[Item]:
        assert isinstance(settings, FocusSettings)
        header = read_header(unit.main, wanted_keys(_ALL_COLUMNS))
        dataset = _dataset_of(header)
        if dataset and dataset != "CostAndUsage":
            return _read_supporting(unit.main, dataset, settings)
        return _charges(_load(unit.main, header, settings), settings, unit.facts.get("delivered"))
