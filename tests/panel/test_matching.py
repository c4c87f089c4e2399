"""Matching products: what is joined, what is not, and what an audit then finds."""

from datetime import datetime, timedelta
from itertools import product as combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.panel.support import column, write
from undercut import InputError, audit_prices, match_products, read_prices
from undercut.report.audit.firms.answer import answer

BRANDS = ["Fernhill", "Okapi", "Marlowe", "Tresco"]
GOODS = ["Strawberry Yogurt", "Vanilla Yogurt", "Chocolate Biscuits", "Roasted Almonds", "Salted Almonds"]
RANGE = list(combinations(BRANDS, GOODS, [250, 500]))
PRICES = "time,seller,product,price\n1,A,Okapi Tea 500 g,2\n1,B,OKAPI TEA (0.5kg),2.1\n1,A,Jam,3\n1,B,Jam,3\n"


def plain(brand, good, grams):
    return f"{brand} {good} {grams} g"


def respelt(brand, good, grams):
    first, second = good.replace("Chocolate", "Choc").replace("Strawberry", "Strawbery").split()
    return f"{second}, {first} - {brand} ({grams / 1000}KG)".upper()


def status(one, other, prices=(None, None)):
    frame = pl.DataFrame(
        {"seller": ["A", "B"], "product": [one, other], "price": pl.Series(prices, dtype=pl.Float64)}
    )
    return next(iter(match_products(frame)["status"]), None)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Okapi Crème Fraîche 500 ml", "OKAPI CREME FRAICHE, 0,5L"),
        ("Okapi Potatoes 2.27 kg", "Potato - Okapi, 5 Pound"),
        ("Okapi Yogurt 4 x 100 g", "Okapi Yogurt (100g x 4)"),
        ("Okapi Cola 6x330ml", "Okapi Cola 330 ml, pack of 6"),
        ("Tresco Cordless Kettle In Black - KT4020B", "Tresco KT-4020/B Kettle"),
        ("Tech Craft Oak Stand", "Techcraft oak stand"),
        ("OKAPI 200MG TABS 24S", "Okapi Tablets 200 mg, Pack of 24"),
        ("Okapi Vitamin D3 1.000 IU Capsules x100", "Okapi Vitamin D3 1000iu 100 Caps"),
        ("Okapi Lotion SPF30 200ml", "Okapi Lotion SPF 30, 0.2 l"),
        ("OKAPI SCREW 3.5X40MM 100PK", "Okapi Screws 3.5mm x 4cm (Pack of 100)"),
        ('Okapi Ratchet 1/2"', "Okapi ½ inch Ratchet"),
        ("OKAPI MALT 12YO 70CL", "Okapi Malt 12 Years Old 0,7 l 40% vol"),
        ("Okapi Fish Pouches 40 x 85g", "Okapi Fish 85g (40 Pouches)"),
    ],
)
def test_other_spellings_are_sure(one, other):
    assert status(one, other) == "sure"


@pytest.mark.parametrize(
    ("one", "other", "prices"),
    [
        ("Okapi Tea 250 g", "Okapi Tea 500 g", (2, 2)),
        ("Okapi Cola 330 ml", "Okapi Cola 6 x 330 ml", (None, None)),
        ("Okapi Eggs 6 Count", "Okapi Eggs 1 dozen", (2, 2)),
        ("Okapi Tea", "Okapi Tea 500 g", (2, 3.5)),
        ("Okapi Milk 1% 1 L", "Okapi Milk 2% 1 L", (2, 2)),
        ("Okapi Salted Butter 250 g", "Okapi Unsalted Butter 250 g", (2, 2)),
        ("Okapi Carrots 1 kg", "Okapi Organic Carrots 1 kg", (2, 2)),
        ("Okapi Chicken, Boneless", "Okapi Chicken, Bone-in", (2, 2)),
        ("Tresco Kettle KT4020", "Tresco Kettle KT4030", (2, 2)),
        ("Tresco Phone 14 128GB", "Tresco Phone 15 128GB", (2, 2)),
        ("Tresco Kettle KT4020 Red", "Tresco Kettle KT4020 Blue", (2, 2)),
        ("Tresco Camera DC4020", "Battery for Tresco Camera DC4020", (300, 20)),
        ("Tresco Camera DC4020", "Refurbished Tresco Camera DC4020", (300, 250)),
        ("Tresco Toner TN4020", "Tresco Toner TN4020, 2 pack", (30, 55)),
        ("Tresco Remote Harmony1", "Tresco Remote Harmony 1000", (None, None)),
        ("Okapi 200mg 16 Tablets", "Okapi 200mg 16 Capsules", (2, 2)),
        ("Okapi Cola 330ml 6 cans", "Okapi Cola 330ml 6 bottles", (2, 2)),
        ("Okapi Cola 6 x 330ml", "Okapi Cola 2 l", (2, 2)),
        ("Okapi Cream 10mg 30g", "Okapi Cream 20mg 30g", (2, 2)),
        ("Okapi Codamol 8mg/500mg 32 tablets", "Okapi Codamol 30mg/500mg 32 tablets", (2, 2)),
        ("Okapi Food for 10kg Dogs 400g", "Okapi Food for 10kg Dogs 800g", (2, 2)),
        ("Okapi Nappies Size 4, 44 pack", "Okapi Nappies Size 4+, 44 pack", (2, 2)),
        ("Okapi Tea 78 bags", "Okapi Tea 80 bags", (2, 2)),
        ("Okapi Screws 4 x 40mm", "Okapi Screws 5 x 40mm", (2, 2)),
        ('Okapi Ratchet 1/2"', 'Okapi Ratchet 1 1/2"', (2, 2)),
        ("Okapi Sport 4 205/55 R16", "Okapi Sport 5 205/55R16", (2, 2)),
        ("Okapi 304XL Ink Black", "Okapi 304XL Ink Tri-colour", (2, 2)),
        ("Okapi Gloves M", "Okapi Gloves", (2, 2)),
        ("Okapi Vitamin D3 4000IU 60 tablets", "Okapi Calcium 4000IU 60 tablets", (2, 2)),
        ("Okapi Drill 18V 5.0Ah", "Okapi Sander 18V 5.0Ah", (2, 2)),
        ("Okapi Lotion SPF50 200ml", "Tresco Lotion SPF50 200ml", (2, 2)),
        ("Okapi Drill DCD796 Body Only", "Okapi Drill DCD796 with Battery", (80, 150)),
    ],
)
def test_other_sizes_variants_and_models_are_never_sure(one, other, prices):
    assert status(one, other, prices) != "sure"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Quill Bin 28 Shiraz 75cl", "Quill Bin 128 Shiraz 75cl"),
        ("Quill Edge 5W-30 Oil 1 Litre", "QUILL EDGE OIL 0W30 1L"),
        ("Okapi Roasted Salted Almonds Yogurt 250 g", "Okapi Roasted Salted Almonds Biscuits 250 g"),
        ("Quill Estate Shiraz 75cl", "Quill Estate Shiraz 2019 75cl"),
        ("Quill Daily Vitamin A 60 tablets", "Quill Daily Vitamin D 60 tablets"),
        ("Quill Smoked Almonds 250 g", "Quill Smoked Salted Almonds 250 g"),
    ],
)
def test_a_shared_range_does_not_make_variants_sure(one, other):
    names = [plain(*each) for each in RANGE], [respelt(*each) for each in RANGE]
    rows = [(seller, name) for seller, own in zip("AB", names, strict=True) for name in own]
    found = match_products(
        pl.DataFrame([*rows, ("A", one), ("B", other)], ["seller", "product"], orient="row")
    )
    assert sorted(found.filter(status="review")["product"]) == sorted([one, other])


def test_a_code_that_several_products_have_does_not_settle_a_match():
    rows = [
        ("A", "Tresco KT4020 Blade 1"),
        ("B", "Tresco KT4020 Blade 2"),
        ("B", "Tresco KT4020 Carrying Case"),
    ]
    assert "sure" not in match_products(pl.DataFrame(rows, ["seller", "product"], orient="row"))["status"]


def test_codes_with_one_name_are_sure_only_if_a_column_tells_them_apart():
    ours = pl.DataFrame(
        {"seller": "A", "sku": ["1", "2"], "name": "Okapi Rioja", "vintage": ["2019", "2020"]}
    )
    theirs = pl.DataFrame({"seller": ["B"], "product": ["Rioja Okapi 2020"]})
    assert set(match_products([ours, theirs]).filter(status="sure")["product"]) == {"2", "Rioja Okapi 2020"}
    theirs = theirs.with_columns(product=pl.lit("Rioja, Okapi"))
    assert set(match_products([ours.drop("vintage"), theirs])["status"]) == {"review"}


def test_a_retailers_export_and_a_scrape_need_no_columns_named():
    ours = write("Date;Item No.;Retail Price incl. VAT\n01/02/2025;7;2,50\n13/02/2025;7;2,60\n", "ours.csv")
    theirs = write("date,website,Product Title,price\n02/01/2025,B,Jam,3\n02/13/2025,B,Jam,4\n", "rivals.csv")
    panel = read_prices([ours, theirs], table={"ours.csv": {"seller_name": "A"}})
    assert set(zip(column(panel, "product"), column(panel, "price"), strict=True)) == {
        ("7", 2.5),
        ("7", 2.6),
        ("Jam", 3),
        ("Jam", 4),
    }
    assert "Read the dates of 'rivals.csv' in the order mdy." in panel.reading.notes


def test_a_name_with_no_size_does_not_bridge_two_sizes():
    frame = pl.DataFrame(
        {"seller": list("ABC"), "product": ["Okapi Tea 250 g", "Tea, Okapi", "Okapi Tea 500 g"]}
    )
    assert match_products(frame).filter(status="sure").height <= 2


def test_barcodes_come_before_names_and_each_file_has_its_own_columns():
    ours = write(
        "sku,title,ean\n17,House blend,0491827300014\n18,Okapi Tea 500 g,5901234123457\n", "ours.csv"
    )
    rivals = write(
        "shop;name;upc\nB;Kaffee Nr. 1;491827300014\nB;Okapi Tea 500 g;4006381333931\n", "rivals.csv"
    )
    own = {"ours.csv": {"seller_name": "Us"}, "rivals.csv": {"product": "name"}}
    found = match_products([ours, rivals], table=own)
    assert set(found.filter(status="sure")["product"]) == {"17", "Kaffee Nr. 1"}
    assert set(found.filter(status="review")["product"]) == {"18", "Okapi Tea 500 g"}


def test_codes_that_sellers_share_and_codes_that_collide():
    def warned(*names):
        frame = pl.DataFrame({"seller": list("AB"), "sku": ["1", "1"], "title": names})
        found = match_products(frame, warn=(warnings := []).append)
        return [warning.code for warning in warnings], found.height

    assert warned("Okapi Green Tea", "Tea, green (Okapi), loose") == ([], 2)
    assert warned("Okapi Green Tea", "Tresco Kettle") == (["codes_collide"], 0)


@given(st.randoms(use_true_random=False))
def test_neither_the_order_of_rows_nor_of_prices_matters(random):
    rows = [("A", plain(*one), p) for one in RANGE[:6] for p in (2, 3, 4)]
    rows += [("B", respelt(*one), p) for one in RANGE[3:9] for p in (2, 3, 4)]
    random.shuffle(rows)
    frame = pl.DataFrame(rows, ["seller", "product", "price"], orient="row").with_row_index("time")
    sure = (
        match_products(frame).filter(status="sure").group_by("item").agg(pl.col("product").sort_by("seller"))
    )
    assert sorted(sure["product"].to_list()) == sorted([plain(*one), respelt(*one)] for one in RANGE[3:6])


@pytest.mark.parametrize(
    ("tea", "jam", "items"), [("sure", "sure", 2), ("Yes", "sure", 2), ("review", "sure", 3), ("no", "no", 4)]
)
def test_only_sure_and_yes_rows_are_joined(tea, jam, items):
    rows = f"A,Okapi Tea 500 g,Tea,1,{tea}\nB,OKAPI TEA (0.5kg),Tea,1,{tea}\n"
    rows += f"A,Jam,Jam,1,sure\nB,Jam,Jam,1,{jam}\n"
    panel = read_prices(write(PRICES), products=write("seller,product,item,score,status\n" + rows, "m.csv"))
    assert panel.reading.products == items and sum(panel.reading.matches.values()) == 4


def test_a_product_that_gave_the_item_its_name_is_not_drawn_in():
    rows = "A,Okapi Tea 500 g,Okapi Tea 500 g,review\nB,OKAPI TEA (0.5kg),Okapi Tea 500 g,yes\n"
    panel = read_prices(write(PRICES), products=write("seller,product,item,status\n" + rows, "m.csv"))
    assert len(set(column(panel, "product"))) == 3


def test_a_mistyped_status_is_refused():
    with pytest.raises(InputError, match="'maybe' is no status"):
        read_prices(write(PRICES), products=write("product,item,status\nJam,Jam,maybe\n", "m.csv"))


def test_a_product_is_spelt_as_in_its_file():
    prices = write(PRICES.replace("Okapi Tea", "Okapi  Tea"))
    assert "Okapi  Tea 500 g" in match_products(prices, out="m.csv")["product"]
    assert read_prices(prices, products="m.csv").reading.products == 2


def test_scores_survive_a_spreadsheet():
    write("seller; product; item; score; status\nA; Jam; Jam; 0,95; yes\nB; Jam; Jam; ; yes\n", "m.csv")
    assert match_products(write(PRICES), out="m.csv").filter(item="Jam")["score"].to_list() == [0.95, None]


def test_no_matches_at_all_is_a_valid_file():
    prices = write("time,seller,product,price\n1,A,Tea,2\n1,B,Soap,2\n")
    assert match_products(prices, out="m.csv").is_empty()
    assert read_prices(prices, products="m.csv").reading.products == 2


def test_decisions_survive_matching_new_data(cli):
    assert "--products m.csv" in cli("match", write(PRICES), "--out", "m.csv").out
    first = pl.read_csv("m.csv")
    decisions = pl.col("product").replace_strict({"Jam": "yes", "OKAPI TEA (0.5kg)": "no"}, default="sure")
    first.with_columns(status=decisions).write_csv("m.csv", separator=";")
    later = write(PRICES.replace("Jam", "Soap") + "1,C,Tea Okapi 500g,2\n", "later.csv")
    assert cli("match", later, "--out", "m.csv").status == 0
    found = {(seller, name): (item, mark) for seller, name, item, _, mark in pl.read_csv("m.csv").rows()}
    assert found["B", "OKAPI TEA (0.5kg)"][1] == "no" and found["A", "Jam"][1] == "yes"
    assert found["C", "Tea Okapi 500g"] == found["A", "Okapi Tea 500 g"] and ("B", "Soap") in found


def test_another_file_is_never_overwritten(cli):
    refused = cli("match", write(PRICES), "--out", "prices.csv")
    assert refused.status == 2 and Path("prices.csv").read_text() == PRICES


def histories(rng, theirs, copies):
    """Alder has half of the range. Birch has `theirs` under other spellings, and may copy within the hour."""

    def walk():
        hours = np.append(0, np.sort(rng.uniform(0, 120 * 24, 25)))
        return hours, (3 * np.exp(np.cumsum(rng.choice([-1, 1], 26) * rng.uniform(0.02, 0.05, 26)))).round(2)

    ours = {one: walk() for one in RANGE[:20]}
    series = [("Alder", plain(*one), *own) for one, own in ours.items()]
    for one in theirs:
        hours, prices = ours[one] if copies else walk()
        series.append(("Birch", respelt(*one), hours + rng.uniform(0.2, 1, 26), prices))
    rows = [
        (datetime(2024, 1, 1) + timedelta(hours=hour), seller, name, price)
        for seller, name, hours, prices in series
        for hour, price in zip(hours, prices, strict=True)
    ]
    return pl.DataFrame(rows, ["time", "seller", "product", "price"], orient="row")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("theirs", "copies", "matched"), [(RANGE[:20], True, 40), (RANGE[:20], False, 40), (RANGE[20:], False, 0)]
)
def test_matching_reveals_a_copier_and_invents_none(theirs, copies, matched):
    prices = histories(np.random.default_rng(3), theirs, copies)
    matches = match_products(prices)
    assert matches.filter(status="sure").height == matched
    assert answer(audit_prices(prices, workers=1)).verdict.startswith(
        "None of the 40 items could be compared."
    )
    result = audit_prices(prices, products=matches, workers=1)
    named = [pair.follower for pair in result.firms if pair.status in ("follows", "finding")]
    assert named == ["Birch"] * copies and (copies or result.outcome != "findings")


@pytest.mark.slow
def test_abt_buy(real_data):
    found = match_products(real_data / "products/abt-buy.parquet")
    pairs = found.filter(seller="Abt").join(found.filter(seller="Buy"), "item")
    truth = set(pl.read_parquet(real_data / "products/abt-buy-matches.parquet").rows())
    proposed, sure = (
        set(some.select("product", "product_right").rows())
        for some in (pairs, pairs.filter(status="sure", status_right="sure"))
    )
    assert len(sure & truth) >= max(0.98 * len(sure), 0.85 * len(truth))
    assert len(proposed & truth) >= 0.95 * len(truth)
