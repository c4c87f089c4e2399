import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.panel.support import column, read, refusal, warnings, write
from undercut import read_prices
from undercut.panel.model import panel_digest
from undercut.panel.options import ReadOptions
from undercut.panel.parsing.identity import distinguishable

NAMED = "time,seller,price,Name\n1,1,1,Old\n2,1,1,North\n3,1,1,\n1,2,1,South\n1,3,1,SOUTH\n1,4,1,\n"


def test_a_label_is_the_latest_name_and_leaves_the_panel_alone():
    panel = read(NAMED, label="name")
    assert panel.labels == {"1": "North", "2": "South (2)", "3": "SOUTH (3)"}
    assert (panel_digest(panel), read(NAMED).labels) == (panel_digest(read(NAMED)), {})
    assert (panel.reading.columns["label"], panel.reading.unused_columns) == ("Name", ())
    assert read_prices(panel, only="seller=1").labels["1"] == "North"
    assert "label" not in ReadOptions().model_dump()


def test_a_label_may_come_from_the_list_of_sellers():
    sellers = write("seller,Street,Town\n1,High St,Bonn\n4,Low St,Ulm\n9,x,y\n", "list.csv")
    assert read(NAMED, sellers=sellers, label="street+town").labels == {
        "1": "High St Bonn",
        "4": "Low St Ulm",
    }
    assert "has no column 'shop'" in refusal(NAMED, label="shop")


@given(st.dictionaries(*[st.sampled_from(["a", "A", "b", "a (b)", "a (A)", "b (a)"])] * 2))
def test_no_two_sellers_show_one_name(labels):
    sellers = sorted({"a", "b", *labels})
    shown = distinguishable(sellers, labels)
    assert len({shown.get(seller, seller) for seller in sellers}) == len(sellers)


SHELVES = """time,seller,owner,product,price
1,a,X,Milk 1L,1.0
2,a,X,Milk 1L,1.1
1,b,Y,007,1.2
1,c,Z,007,3.0
1,c,Z,Bread,2.0
"""


def joined(table, prices=SHELVES, **options):
    return read(prices, products=write(table, "items.csv"), **options)


@pytest.mark.parametrize(
    "table",
    [
        "product,item,seller\nMilk 1L,milk,\n007,milk,b\n007,tea,\n",
        "Matches\n\nItem;SKU;Store\nmilk;MILK 1L;A\nmilk;7;y\nMilk;7;b\ntea;7;Z\n;Bread;c\n",
        "owner,product,item\nX,Milk 1L,milk\nY,007,milk\nZ,007,tea\n",
    ],
)
def test_products_become_their_items(table):
    panel = joined(table)
    assert panel.frame.select("product", "seller", "price").rows() == [
        ("Bread", "c", 2.0),
        ("milk", "a", 1.0),
        ("milk", "a", 1.1),
        ("milk", "b", 1.2),
        ("tea", "c", 3.0),
    ]
    assert (panel.reading.products, panel.reading.warnings) == (3, ())


def test_rows_that_match_nothing_are_named():
    panel = joined("product,item,seller\n007,tea,\nButter,fat,\nBread,loaf,a\n")
    assert "no price matches 2 rows, such as 'Butter', 'Bread of a'" in warnings(panel)


def test_one_sellers_products_are_joined_only_if_one_follows_the_other():
    prices = "time,seller,product,price\n1,a,old,1\n2,a,old,1\n3,a,old,1\n2,a,milk,2\n4,a,new,1.1\n"
    panel = joined("product,item\nold,milk\nnew,milk\n", prices)
    assert column(panel, "product") == ["milk"] * 4 + ["milk (2)"]
    assert column(panel, "price") == [1, 1, 1, 1.1, 2]
    assert "Kept apart: 1 product, such as 'milk' of 'a'" in warnings(panel)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("product,item\n007,tea\n007,milk\n", "'007' has more than one item"),
        ("product,item\nJam,jam\n", "is no product of the prices"),
        ("product,kind\n007,tea\n", "the item"),
    ],
)
def test_tables_that_cannot_be_used(table, expected):
    assert expected in refusal(SHELVES, products=write(table, "items.csv"))


@pytest.mark.slow
@given(
    st.sets(st.tuples(st.integers(1, 6), *map(st.sampled_from, ("mn", "ab", "pqr"))), max_size=20),
    st.lists(st.sampled_from("pqz"), min_size=3, max_size=3),
)
def test_joining_keeps_every_price_in_order_and_never_interleaves(keys, items):
    rows = [(*key, 1 + "pqr".index(key[3]) / 10) for key in keys | {(1, "m", "a", "p")}]
    prices = pl.DataFrame(rows, ["time", "market", "seller", "product", "price"], orient="row")
    frame = read_prices(prices, products=pl.DataFrame({"product": list("pqr"), "item": items})).frame
    order = frame.select("market", "product", "seller", "time").rows()
    assert order == sorted(set(order)) and len(order) == len(rows)
    series = frame.group_by("market", "product", "seller").agg(
        once=pl.col("price").rle_id().max() + 1 == pl.col("price").n_unique()
    )
    assert series["once"].all()
