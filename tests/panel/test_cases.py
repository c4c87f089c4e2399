"""Invented files, one for each kind of public file that is easily misread, with their right values."""

from pathlib import Path

import pytest

from tests.panel.support import warnings
from undercut import InputError, audit_prices, read_prices

CASES = Path(__file__).parent / "cases"
DAILY = sorted(CASES.glob("daily/*.csv"))
FUELS = {"seller": "id", "price": ["Prix Gazole", "Prix E10"]}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("one-typed-comma.xlsx", {}, {"rows_kept": 40, "range": (1.709, 1.789)}),
        ("one-typed-comma.xlsx", {"decimal": "comma"}, {"rows_kept": 40, "range": (1.709, 1.789)}),
        ("two-time-columns.csv", {}, {"rows_kept": 120, "start": "2024-03-01T12:34:00Z"}),
        ("time-for-each-fuel.csv", FUELS, {"rows_kept": 12, "start": "2024-03-03T10:01:00Z"}),
        (
            "time-for-each-fuel.csv",
            FUELS | {"time": "Prix Gazole mis à jour le"},
            {"rows_kept": 12, "start": "2024-03-03T10:01:00Z", "end": "2024-03-14T09:03:00Z"},
        ),
        ("year-and-week.csv", {"time": "year+week"}, {"rows_kept": 16, "end": "2024-02-19T00:00:00Z"}),
        ("year-and-week.csv", {}, {"rows_kept": 16, "end": "2024-02-19T00:00:00Z"}),
        ("week-with-hyphen.csv", {}, {"rows_kept": 32, "end": "2024-04-15T00:00:00Z"}),
        ("utc-in-the-title.csv", {"timezone": "Australia/Brisbane"}, {"start": "2024-03-13T06:21:00Z"}),
        ("only-9999.csv", {}, {"rows_kept": 15, "sellers": 3, "range": (1790, 2030)}),
        ("resaved-10000-times.csv", {}, {"rows_kept": 16, "range": (1220, 1390)}),
        ("deep-promotion.csv", {}, {"rows_kept": 48}),
        ("pounds-and-pence.csv", {}, {"rows_kept": 12, "range": (0.85, 1.15), "warnings": ()}),
        ("multibuy-and-was-now.csv", {}, {"rows_kept": 12, "range": (2.5, 3.49), "warnings": ()}),
        ("long-description.csv", {}, {"rows_kept": 4}),
        ("product-then-seller.json", {"seller": "key"}, {"rows_kept": 8, "names": (["Alder", "Birch"], 2)}),
        (
            "product-then-seller.json",
            {"seller": "key2", "product": "key1"},
            {"rows_kept": 8, "names": (["Alder", "Birch"], 2), "warnings": ()},
        ),
        (
            "hours-hide-prices.json",
            {"seller": "id", "price": "amount", "product": "fuelType"},
            {"rows_kept": 8, "sellers": 2, "products": 2},
        ),
        ("us-dollar.csv", {}, {"rows_kept": 24, "sellers": 3, "products": 1, "range": (60.88, 66.93)}),
        ("dong.csv", {}, {"rows_kept": 24, "range": (241_000, 290_000)}),
        ("barcode-zero.csv", {"product": "ean"}, {"rows_kept": 48, "sellers": 3, "products": 2}),
        ("hotel-nights.csv", {"seller": "Hotel", "time": "fetched_at", "product": "Date"}, {"products": 8}),
        ("shops-nested.json", {"seller": "outer title", "product": "sku"}, {"rows_kept": 48, "sellers": 2}),
        ("shops-nested.json", {"seller": "inner title", "product": "sku"}, {"sellers": 3}),
        (
            "fares-last-day.csv",
            {"seller": "airline", "product": "departure_date"},
            {"rows_kept": 24, "range": (46.97, 491.33)},
        ),
        ("routes-twice-daily.csv", {"market": "route"}, {"rows_kept": 32, "markets": 2}),
        ("keys-and-rows.json", {}, {"rows_kept": 4}),
        (
            "comma-in-json.json",
            {"seller": "IDEESS", "price": "Precio Gasoleo A"},
            {"rows_kept": 3, "range": (1.461, 1.463)},
        ),
    ],
)
def test_right_values(name, options, expected):
    panel = read_prices(CASES / name, **options)
    prices, sellers = panel.frame["price"], sorted(set(panel.frame["seller"]))
    facts = {"range": (prices.min(), prices.max()), "names": (sellers, panel.reading.products)}
    facts |= panel.reading.model_dump()
    assert {fact: facts[fact] for fact in expected} == expected


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("barcode-rounded.csv", {"product": "barcode"}, "column 'barcode'.*rounded"),
        ("hotel-nights.csv", {"seller": "Hotel"}, "--time 'fetched_at' and --product 'Date'"),
        (
            "shops-nested.json",
            {"seller": "title", "product": "sku"},
            "'outer title' or --seller 'inner title'",
        ),
        ("history-grew.json", {"price": "total", "seller": "key 1"}, "'weekend.total'"),
    ],
)
def test_what_cannot_be_settled_is_named(name, options, named):
    with pytest.raises(InputError, match=named):
        read_prices(CASES / name, **options)


def test_our_sales_are_not_our_rivals():
    sheet, prices = CASES / "own-sheet.csv", ["our_price", "rival_north", "rival_south"]
    sold = read_prices(sheet, wide=True, price=prices).frame.drop_nulls("quantity")
    assert set(sold["seller"]) == {"our_price"} and sold.height == 16
    rivals = read_prices(sheet, wide=True, price=prices[1:])
    assert "quantity" not in rivals.frame and "'qty'" in warnings(rivals)


def test_levels_are_not_compared_across_currencies():
    result = audit_prices(CASES / "currency-column.csv", peers=True, workers=1)
    assert "the column 'currency'" in " ".join(result.reading.warnings)
    assert result.outcome != "findings"
    assert {market.product for market in result.markets} == {"EUR", "GBP"}


def test_the_time_of_the_change_is_named():
    notes = read_prices(CASES / "two-time-columns.csv").reading.notes
    assert "from 'reported_at'" in notes[0] and "not from 'scraped_at'" in notes[0]
    assert "'reported_at'" in warnings(read_prices(CASES / "two-time-columns.csv", time="scraped_at"))


def test_a_pack_size_is_not_sales():
    panel = read_prices(CASES / "pack-size.csv", product="name")
    assert "quantity" not in panel.frame and "'quantity'" in warnings(panel)
    assert "quantity" in read_prices(CASES / "pack-size.csv", product="name", quantity="quantity").frame


def test_daily_snapshots():
    reading = read_prices(DAILY, time_from_filename=True).reading
    assert (reading.rows_kept, reading.start[:10], reading.end[:10]) == (6, "2024-03-13", "2024-03-15")
    with pytest.raises(InputError, match="--time-from-filename"):
        read_prices(DAILY)


@pytest.mark.parametrize(
    ("name", "expected"), [("tracker.db", "SQLite.*sqlite3 -header"), ("no-declaration.xml", "XML.*as CSV")]
)
def test_other_kinds_of_file_are_named(name, expected):
    with pytest.raises(InputError, match=expected):
        read_prices(CASES / name)


def test_a_seller_that_the_list_lacks_keeps_its_place():
    panel = read_prices(CASES / "places/prices.csv", sellers=CASES / "places/sellers.csv")
    assert panel.locations.row(2) == ("3", 48.103, 11.503)
