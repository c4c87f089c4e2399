"""Our own parsers give a value or an InputError, whatever they are fed."""

import contextlib
import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.panel.support import read
from undercut import InputError, read_prices
from undercut.panel.dates import looks_like_date
from undercut.panel.parsing.columns import time_in_name
from undercut.panel.parsing.numbers import parse_number
from undercut.panel.table import RawTable

pytestmark = pytest.mark.slow


def texts(*pieces):
    odd = ["", " ", "\0", "\ufdd0", "٣", "²", "①", "９", "9" * 25, "0", "1", "00", "12", "-", ".", ",", "/"]
    return st.lists(st.sampled_from([*pieces, *odd]) | st.text(max_size=2), max_size=7).map("".join)


DATES = texts(
    "2024", "1970", "2024-03-15", "31/12/99", "53", ":", "T", "W", "Q", "M", "Mar", "PM", "Z", "+14", "e9"
)
NUMBERS = texts(
    "1,234", "1.234", "99", "€", "$", "p", "¢", " for ", "was ", "now", "e308", "e-400", "%", "(", "EUR"
)
KEYS = st.sampled_from(
    ["time", "seller", "price", "key", "data", "columns", "2024-01-02", "2024-01-03", "", "\ud800"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2.5, 1e400, "a", "2024-01-02", "price", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=14,
)


def assert_read_or_refused(reader, *arguments, **options):
    try:
        panel = reader(*arguments, **options)
    except InputError as error:
        assert "prices" in str(error)
    else:
        assert panel.frame["price"].is_finite().all() and panel.frame["price"].min() > 0


@settings(max_examples=60)
@given(
    st.sampled_from(["time", "week", "quarter", "year", "timeUTC"]), st.lists(DATES, min_size=1, max_size=3)
)
def test_dates(title, cells):
    frame = pl.DataFrame({title: cells, "seller": "a", "price": 1.0})
    assert_read_or_refused(read_prices, frame, time=title, timezone="Europe/Berlin")


@settings(max_examples=60)
@given(st.lists(NUMBERS, min_size=1, max_size=4))
def test_numbers(cells):
    assert_read_or_refused(
        read_prices, pl.DataFrame({"time": range(len(cells)), "seller": "a", "price": cells})
    )


@settings(max_examples=200)
@given(DATES, NUMBERS)
def test_single_cells(date, number):
    assert looks_like_date(date) in (True, False)
    assert not (parse_number(number).missing and parse_number(number).offer)
    with contextlib.suppress(InputError):
        assert time_in_name(RawTable(date, pl.DataFrame(), stem=date))[0]


@settings(max_examples=100)
@given(
    st.lists(VALUES, max_size=3) | st.dictionaries(KEYS, VALUES, max_size=4), st.sampled_from([None, "key"])
)
def test_json(document, seller):
    assert_read_or_refused(read, json.dumps(document), seller=seller)
