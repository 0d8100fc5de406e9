from datetime import UTC, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from ruhroh_assets.prices.amounts import price_rows
from ruhroh_assets.prices.call_cost import call_cost, most_cost
from ruhroh_assets.prices.rates import RATE_NAMES, Quote, Rates
from ruhroh_assets.technical.usage_shapes import TOKEN_FIELDS, Tokens

prices = st.integers(0, 10**7).map(lambda n: None if n % 11 == 5 else Decimal(n).scaleb(-5))
flat = dict.fromkeys(RATE_NAMES.values(), prices)
flat["per_call"] = st.sampled_from([Decimal(), Decimal("0.005")])
tiers = st.lists(st.tuples(st.just(1_500), st.builds(Rates, **flat)), max_size=1).map(tuple)
rates = st.builds(Rates, **flat, long_context=tiers)
evenings = st.lists(st.tuples(st.just(time(12)), rates), max_size=1).map(tuple)
quotes = st.builds(Quote, st.just("table"), st.none(), rates, evenings)
moments = st.sampled_from([datetime(2026, 5, 1, hour, tzinfo=UTC) for hour in (0, 11, 12)])
parts = st.none() | st.integers(0, 400)
wholes = st.sampled_from([1_500, 1_501, 1_000, 10**9, 300, None])
calls = st.tuples(st.builds(Tokens, wholes, parts, parts, parts, wholes, parts), moments)


@given(quotes, st.lists(calls, min_size=5, max_size=10))
def test_one_call_costs_what_its_row_in_a_table_does(quote, rows):
    columns = {
        name: pa.array([getattr(t, name) for t, _ in rows], pa.int64()) for name in TOKEN_FIELDS
    }
    facts = {"model": ["m"] * len(rows), "model_calls": [1] * len(rows)}
    usage = pa.table(columns | facts | {"started_at": [at for _, at in rows]})
    texts = price_rows(usage, [quote], np.zeros(len(rows), int))[0].text().to_pylist()
    assert [call_cost(quote, *row) for row in rows] == [text and Decimal(text) for text in texts]


@given(quotes, st.lists(calls, min_size=5, max_size=10), st.integers(0, 1_000))
def test_no_call_within_the_limits_costs_more_than_the_bound(quote, rows, slack):
    for tokens, at in rows:
        if (cost := call_cost(quote, tokens, at)) is not None:
            limits = tokens.input_tokens + slack, tokens.output_tokens + slack
            bound = most_cost(quote, *limits, hour_cache=bool(tokens.cache_write_1h_tokens))
            assert bound is None or cost <= bound
