import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.agents.language.prompting import Form, PriceList, PriceRange, UnusableReply

FORM = Form(("plans",), {"price": PriceRange(0, 4.5)})


@pytest.mark.parametrize(
    "text",
    [
        '{"plans": "hold", "price": 1.8}',
        '```json\n{"Plans": "hold", "PRICE": "$1.80", "mood": "calm"}\n```',
        '<think>Perhaps {"price": 3}?</think> Here it is: {"plans": "hold", "price": "1.8"}',
    ],
)
def test_the_ways_that_models_wrap_an_answer_read_alike(text):
    answer = FORM.read(text)
    assert (answer.notes, answer.choices) == ({"plans": "hold"}, {"price": 1.8})


@pytest.mark.parametrize(
    "price", ["4.51", "-1", "NaN", "1e999", "9" * 400, "true", "null", "[1.8]", '"about 1.8"', '"1,80"']
)
def test_a_value_that_is_not_a_valid_price_is_never_rounded_into_one(price):
    with pytest.raises(UnusableReply):
        FORM.read(f'{{"plans": "", "price": {price}}}')


@pytest.mark.parametrize(
    "text",
    [
        "1.8",
        '{"price": 1.8}',
        '{"plans": 3, "price": 1.8}',
        '{"plans": "", "price": 1} {"plans": "", "price": 2}',
    ],
)
def test_an_incomplete_or_ambiguous_reply_is_unusable(text):
    with pytest.raises(UnusableReply):
        FORM.read(text)


@pytest.mark.slow
@given(st.text(), st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists))
def test_any_reply_is_a_valid_answer_or_unusable(noise, value):
    try:
        price = FORM.read(noise + json.dumps({"plans": noise, "price": value})).choices["price"]
    except UnusableReply:
        return
    assert 0 <= price <= 4.5


@given(st.lists(st.floats(0, 1000), min_size=2, max_size=40, unique=True))
def test_each_price_on_a_list_is_spelt_so_that_it_reads_back_exactly(prices):
    choice = PriceList(tuple(prices))
    assert [choice.read(json.loads(spelling)) for spelling in choice.spellings] == prices


@pytest.mark.slow
@given(st.floats(0, 1000), st.floats(1e-4, 1e7))
def test_a_range_of_any_size_offers_a_modest_number_of_valid_amounts(lowest, span):
    choice = PriceRange(lowest, lowest + span)
    assert 99 <= len({choice.read(json.loads(spelling)) for spelling in choice.spellings}) <= 10_001


def test_an_ordinary_range_offers_every_cent():
    assert PriceRange(0, 4.5).spellings[::150] == ("0.00", "1.50", "3.00", "4.50")
