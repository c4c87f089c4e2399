import json

import pytest

from tests.panel.support import column, read, refusal, warnings
from undercut.panel.model import panel_digest

DAYS = ["2024-01-01", "2024-01-02"]
PRICES = {"a": [1.5, 1.625], "b": [1.7, 1.8]}
ROWS = [[day, seller, price] for seller in PRICES for day, price in zip(DAYS, PRICES[seller], strict=True)]
CLEAN = "time,seller,price\n" + "".join("{},{},{}\n".format(*row) for row in ROWS)
HOURS = [{"day": day, "time": "08:00"} for day in "MTWTFSS"]


def log(seller):
    return [{"date": day, "price": price} for day, price in zip(DAYS, PRICES[seller], strict=True)]


def by_seller(make):
    return {seller: make(seller) for seller in PRICES}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "options"),
    [
        (by_seller(log) | {"c": []}, {"seller": "key"}),
        (by_seller(lambda s: {"store": s, "history": log(s)}), {}),
        ([{"store": s, "price": 9, "hours": HOURS, "history": log(s)} for s in PRICES], {}),
        ([{"store": s, "hours": HOURS, "prices": log(s) if s in PRICES else []} for s in "abc"], {}),
        (by_seller(lambda s: dict(zip(DAYS, PRICES[s], strict=True))), {"wide": True}),
        (by_seller(lambda s: dict(zip(DAYS, PRICES[s], strict=True))), {"seller": "key", "price": "value"}),
        (
            {day: by_seller(lambda s, n=n: PRICES[s][n]) for n, day in enumerate(DAYS)} | {"2024-01-03": {}},
            {"seller": "key"},
        ),
        (
            {day: by_seller(lambda s, n=n: {"price": PRICES[s][n]}) for n, day in enumerate(DAYS)},
            {"seller": "key"},
        ),
        (by_seller(lambda s: {"date": DAYS, "price": PRICES[s]}), {"seller": "key"}),
        (
            by_seller(lambda s: list(zip(DAYS, PRICES[s], strict=True))),
            {"seller": "key", "columns": "time,price"},
        ),
        ({"result": {"fields": [{"id": n} for n in ("date", "store", "price")], "records": ROWS}}, {}),
        ({str(n): dict(zip(("date", "store", "price"), row, strict=True)) for n, row in enumerate(ROWS)}, {}),
        ([[record | {"store": s} for record in log(s)] for s in PRICES], {"decimal": "comma"}),
        ({"dates": DAYS, "series": [{"store": s, "price": PRICES[s]} for s in PRICES]}, {}),
    ],
    ids=range(14),
)
def test_layouts(document, options):
    assert panel_digest(read(json.dumps(document), **options)) == panel_digest(read(CLEAN))


@pytest.mark.parametrize(
    ("document", "names"),
    [
        ({"meta": {"n": 2}, "data": by_seller(log)}, ["data.a", "data.b"]),
        (by_seller(lambda s: {"hours": HOURS, "history": log(s)}), ["a.history", "b.history"]),
        ({"pages": [{"shops": by_seller(log)}]}, ["shops.a", "shops.b"]),
        ({"Shell": {"a": log("a")}, "BP": {"b": log("b")}}, ["BP.b", "Shell.a"]),
    ],
)
def test_a_key_that_names_the_seller_keeps_its_released_spelling(document, names):
    panel = read(json.dumps(document), seller="key")
    assert column(panel, "seller")[::2] == names
    assert (set(column(panel, "product")), warnings(panel)) == ({"all"}, "")


@pytest.mark.parametrize("inner", [[{"name": "post", "price": 4.9}], [{"sku": s, "price": 7} for s in "xy"]])
def test_a_list_never_hides_its_records_price_in_silence(inner):
    text = json.dumps([{"date": d, "seller": s, "price": p, "extras": inner} for d, s, p in ROWS])
    assert "--price 'outer price'" in warnings(read(text))
    panel = read(text, price="outer price")
    assert (panel_digest(panel), warnings(panel)) == (panel_digest(read(CLEAN)), "")


def test_three_levels_of_keys():
    document = {town: {product: by_seller(log) for product in "pq"} for town in "xy"}
    panel = read(json.dumps(document), market="key1", product="key2", seller="key3")
    assert panel.frame.select("market", "product", "seller").row(-1) == ("y", "q", "b")
    assert (panel.reading.rows_kept, warnings(panel)) == (16, "")
    assert "'key 1'" in refusal(
        json.dumps(document).replace("1.5", "1.4", 2).replace("1.7", "1.6", 2), seller="key3", product="key2"
    )


def test_a_level_that_is_not_used_is_named():
    document = {name: [{"date": day, "store": "a", "price": 1}] for name in "pq" for day in DAYS[:1]}
    assert "the level 'key'" in warnings(read(json.dumps(document)))


def test_objects_within_a_record_stay_columns():
    document = [{"date": DAYS[0], "store": "a", "e5": {"price": 1.5}, "e10": {"price": 1.4}}]
    assert column(read(json.dumps(document), price=["e5.price", "e10.price"]), "price") == [1.4, 1.5]


def test_a_price_outside_the_list_is_doubted():
    document = [{"store": "a", "price": 2, "history": [{"date": day, "value": 1} for day in DAYS]}]
    assert "outside the list" in warnings(read(json.dumps(document)))
    assert column(read(json.dumps(document), price="value"), "price") == [1, 1]


@pytest.mark.parametrize("document", [{"products": [{"csv": [[1, 2, 3, 4], None]}]}, {"a": [1, 2], "b": [3]}])
def test_an_unknown_layout_is_named(document):
    assert "this JSON's layout" in refusal(json.dumps(document))
