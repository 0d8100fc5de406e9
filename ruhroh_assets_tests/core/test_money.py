from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruhroh_assets.core.money import exact_sum, money_text, totals_by_currency

amounts = st.builds(lambda n, e: Decimal(f"{n}e{e}"), st.integers(), st.integers(-60, 60))


@given(st.lists(amounts))
def test_sums_are_exact_at_any_length(parts):
    assert Fraction(money_text(exact_sum(parts))) == sum(map(Fraction, parts))


@pytest.mark.parametrize(
    ("given_text", "text"),
    [("1.50", "1.5"), ("1E+3", "1000"), ("-0.00", "0"), ("1e-7", "0.0000001")],
)
def test_text_has_no_exponent_or_padding(given_text, text):
    assert money_text(Decimal(given_text)) == text


def test_currencies_stay_apart():
    rows = [("USD", Decimal("0.1")), ("EUR", Decimal(1)), ("USD", Decimal("0.2"))]
    assert totals_by_currency(rows) == {"EUR": 1, "USD": Decimal("0.3")}
