"""The `budgets:` block of a study, or of one of its run sources."""

import re
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, field_validator

from ruhroh_assets.core.contract import Settings
from ruhroh_assets.core.money import EXACT, money_text

# A comma could be either mark, and `$` is the sign of many currencies.
_AMOUNT = r"(?P<amount>\d{1,15}(\.\d{1,15})?)"
_CURRENCY = r"(?P<currency>[A-Z]{3})"


class DeclaredLimit(NamedTuple):
    resource: Literal["cost", "totalTokens", "wallTimeMs"]  # by Ruhroh's names
    max: Decimal
    currency: str | None = None


class BudgetSettings(Settings):
    """The most that one run may use."""

    cost: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**15)] | None = None
    wall_time_s: Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=3)] | None = None

    @field_validator("cost", mode="before")
    @classmethod
    def _amount_and_currency(cls, cost: object) -> str:
        for pattern in (rf"{_AMOUNT}\s*{_CURRENCY}", rf"{_CURRENCY}\s*{_AMOUNT}"):
            if found := re.fullmatch(pattern, str(cost).strip().upper()):
                return f"{money_text(Decimal(found['amount']))} {found['currency']}"
        raise ValueError("must be an amount and its currency, such as 2.50 USD")

    def limits(self) -> list[DeclaredLimit]:
        limits = []
        if self.cost is not None:
            amount, currency = self.cost.split()
            limits.append(DeclaredLimit("cost", Decimal(amount), currency))
        if self.tokens is not None:
            limits.append(DeclaredLimit("totalTokens", Decimal(self.tokens)))
        if self.wall_time_s is not None:
            limits.append(DeclaredLimit("wallTimeMs", EXACT.multiply(self.wall_time_s, 1000)))
        return limits


def limits_of(*blocks: BudgetSettings | None) -> list[DeclaredLimit]:
    """A later block's limit takes the place of an earlier one on the same resource."""
    by_resource = {limit.resource: limit for block in blocks if block for limit in block.limits()}
    return list(by_resource.values())
