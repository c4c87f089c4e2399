"""Files that once gave a wrong value, or passed over something that matters, with no word."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.panel.support import column, read, refusal, series, times, warnings, write
from undercut import read_prices


def two_sellers(header, row):
    rows = (row.format(day=day, seller="ab"[n], n=n) for day in (1, 2, 3, 4) for n in (0, 1))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        (["$10.50", "C$14.20"], [10.5, 14.2]),
        (["$2.10", "1.99 c/u"], [2.1, 1.99]),
        (["€2.10", "1.99 p.st."], [2.1, 1.99]),
        (["$1.30", "129.9 c/L"], [1.3, 1.299]),
        (["£1.10", "95p each"], [1.1, 0.95]),
    ],
)
def test_only_pence_and_cents_are_hundredths(cells, right):
    assert column(read(series(cells)), "price") == right


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        ("_12stores", "00:00"),
        (" at 2.30 PM", "14:30"),
        ("_9h05", "09:05"),
        ("_14h", "14:00"),
        ("_2", "00:00"),
    ],
)
def test_the_hour_in_a_files_name(name, clock):
    file = write("seller,price\na,1.5\n", f"2024-03-01{name}.csv")
    assert times(read_prices(file, time_from_filename=True)) == [f"2024-03-01 {clock}:00"]


@pytest.mark.parametrize(
    ("title", "last", "warned"),
    [
        ("vecka", "01-22", False),
        ("kvartal", "10-01", False),
        ("Monat", "04-01", False),
        ("hét", "04-01", True),
    ],
)
def test_a_number_beside_the_year_is_a_month_only_by_name_or_with_a_warning(title, last, warned):
    text = two_sellers(f"year,{title},seller,price", "2024,{day},{seller},1.5")
    panel = read(text, time=f"year+{title}")
    assert (times(panel)[-1][5:10], "a year and a month" in warnings(panel)) == (last, warned)


def test_a_zone_in_the_title_with_no_single_offset():
    text = two_sellers("time (ET),seller,price", "2024-07-0{day} 12:00,{seller},1.5")
    assert "--timezone" in warnings(read(text))
    assert warnings(read(text, timezone="America/New_York")) == ""


@pytest.mark.parametrize(
    ("title", "cell", "warned"),
    [
        ("Gebinde", "5{n}0 g", True),
        ("Gebinde", "500 g", False),
        ("incl_vat", "{n}", True),
        ("incl_vat", "1", False),
    ],
)
def test_sizes_under_any_title_and_prices_before_tax(title, cell, warned):
    panel = read(two_sellers(f"time,seller,price,{title}", "{day},{seller},1.5," + cell))
    assert (f"'{title}'" in warnings(panel)) == warned


@pytest.mark.parametrize("padding", ["", "\n", "\0" * 500])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("title", ["ÅÄÖ", "a", "\xadé"])
def test_bytes_that_could_pass_for_utf_16(title, encoding, padding):
    text = f"{title},time,seller,price\n" + "".join(f"x,{day},Ã§ª¤,1.5\n" for day in range(4)) + padding
    assert set(column(read(text.encode(encoding)), "seller")) == {"Ã§ª¤"}


@pytest.mark.parametrize(
    ("cells", "right", "products"),
    [
        (["US $5.10", "$5.20", "USD 5.30", "5.40 US$", "$.99"], [5.1, 5.2, 5.3, 5.4, 0.99], 1),
        (["CDN$ 5.10", "C $5.20", "CA$5.30", "5.40 $ CAD"], [5.1, 5.2, 5.3, 5.4], 1),
        (["US $5.10", "AU $5.20"], [5.2, 5.1], 2),
        (["U.S. $5.10", "$US 5.20", "$5.30"], [5.1, 5.2, 5.3], 1),
        (["5.10 $ US", "5.20 $ CA"], [5.2, 5.1], 2),
        (["$5.10", "$5.20/lb", "$5.30/kg", "$5.40 EA", "$5.50/mo"], [5.1, 5.2, 5.3, 5.4, 5.5], 1),
        (["₹510", "Rs. 520"], [510, 520], 1),
        (["RM5.10", "RM 5.20"], [5.1, 5.2], 1),
        (["S/. 5.10", "S/ 5.20"], [5.1, 5.2], 1),
        (["Rs.510", "Rs. 520"], [510, 520], 1),
        (["Rp 12.500", "Rp13.000"], [12_500, 13_000], 1),
        (["276.000đ", "280.000 VND"], [276_000, 280_000], 1),
        (['"₩1,500"', '"1,600원"'], [1500, 1600], 1),
        (["1.329 €", "1.339 €"], [1.329, 1.339], 1),
        (["KWD 1.250", "KWD 1.300"], [1.25, 1.3], 1),
    ],
)
def test_currencies_as_they_are_written(cells, right, products):
    panel = read(series(cells))
    assert (column(panel, "price"), panel.reading.products) == (right, products)


def test_a_currency_with_no_fractions_in_the_title_or_a_column():
    assert column(read("time,seller,price (CLP)\n1,a,12.990\n"), "price") == [12_990]
    assert column(read("time,seller,price,currency\n1,a,12.990,COP\n"), "price") == [12_990]


@given(st.integers(10**10, 10**12 - 1), st.sampled_from(["{:013}", "{:014}", "{}.0", "'{:013}", "{:.12E}"]))
def test_a_barcode_is_one_product_however_it_was_saved(code, style):
    panel = read(f"time,seller,product,price\n1,a,{code},2\n1,b,{style.format(code)},3\n1,b,007,1\n1,a,7,1\n")
    assert panel.reading.products == 3


def test_an_isbn_that_lost_its_zero():
    assert read("time,seller,product,price\n1,a,0306406152,2\n1,b,306406152,3\n").reading.products == 1


@pytest.mark.parametrize(
    ("prices", "dropped"),
    [
        ([199, 199, 219, 249, 249, 999], []),
        ([199, 199, 999, 219, 249, 249], [999]),
        ([5, 5, 6, 5, 6, 999], [999]),
        ([50, 51, 510, 50, 51, 50], [510]),
        ([50, 51, 430, 50, 51, 50], []),
    ],
)
def test_only_placeholders_and_slips_are_dropped(prices, dropped):
    assert column(read(series(map(str, prices))), "price") == [p for p in prices if p not in dropped]


def test_rounded_codes_that_were_filled_up_with_zeros():
    assert "rounded" in refusal("time,seller,sku,price\n1,a,4009880000000,2\n1,a,5901240000000,3\n")


@pytest.mark.parametrize("row", ["{day},c,ask us", "soon,c,2"])
def test_a_seller_that_cannot_be_read_stops_the_reading(row):
    text = two_sellers("time,shop,price", "2024-01-0{day},{seller},1.5")
    text += "".join("\n" + row.format(day=f"2024-01-0{day}") for day in (1, 2))
    assert "'c' would lose 2 of its 2 rows" in (message := refusal(text)) and "--only 'shop!=c'" in message
    assert read(text, only="shop!=c").reading.sellers == 2


def test_a_seller_with_no_prices_is_named():
    text = two_sellers("time,seller,price", "{day},{seller},1.5")
    assert "such as 'c'" in warnings(read(text + "\n1,c,sold out\n2,c,0\n"))


@pytest.mark.parametrize(
    ("header", "options", "with_cost"),
    [
        ("our price,rival,cost", {}, ["our price"]),
        ("a,b,cost", {}, []),
        ("a,b,cost", {"cost": "cost"}, ["a", "b"]),
        ("our price,rival,wholesale cost", {}, ["our price", "rival"]),
    ],
)
def test_whose_cost_a_wide_sheet_holds(header, options, with_cost):
    frame = read(f"time,{header}\n1,3,4,2\n", wide=True, **options).frame
    assert (frame.drop_nulls("cost")["seller"].to_list() if "cost" in frame else []) == with_cost
