"""A governor at synthetic rates, with a clock that a test sets, and calls that need no server."""

from datetime import datetime
from decimal import Decimal

from ruhroh_assets.economy import Governor
from ruhroh_assets.economy.attempts import Attempt, Outcome
from ruhroh_assets.technical.usage_shapes import Tokens
from ruhroh_assets_tests.economy.mock_provider import MODEL, PRICES


class Clock:
    def __init__(self, at="2026-03-09T12:00:00Z"):
        self.at = at

    def __call__(self):
        return datetime.fromisoformat(self.at)


def governor_in(folder, **options):
    return Governor(folder, **{"prices": PRICES, "clock": Clock()} | options)


def _output_worth(usd):
    return int(Decimal(usd) * 100_000)


def costing_up_to(usd, **facts):
    limits = {"max_input_tokens": 0, "max_output_tokens": _output_worth(usd)}
    return Attempt(**{"provider": "openai", "model": MODEL} | limits | facts)


def costing(usd):
    return Outcome(tokens=Tokens(input_tokens=0, output_tokens=_output_worth(usd)))


def spend(governor, usd, **facts):
    return governor.settle(governor.reserve(costing_up_to(usd, **facts)), costing(usd))


def lines(governor, kind):
    return [entry for entry in governor.entries() if entry.kind == kind]


def committed(governor, period="day"):
    return governor.spending()[period].committed
