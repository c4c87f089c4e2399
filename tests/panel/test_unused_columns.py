"""Columns, titles and names of files that change what a price means."""

import pytest

from tests.panel.support import column, read, refusal, times, warnings, write
from tests.panel.test_formats import zipped
from undercut import read_prices
from undercut.panel.export import export_panel
from undercut.panel.model import panel_digest


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,seller,price,Währung\n1,a,10,eur\n2,a,11,\n1,b,250,CZK\n", {}),
        ("time,seller,price,x\n1,a,10,€\n2,a,11,EUR\n1,b,250,CZK\n", {}),
        ("time,seller,price\n1,a,10 €\n2,a,EUR 11\n1,b,250 Kč\n", {}),
        ("time,a (EUR),b (CZK)\n1,10,250\n2,11,\n", {"wide": True}),
    ],
)
def test_each_currency_is_a_product(text, options):
    panel = read(text, **options)
    assert panel.frame.select("product", "price").rows() == [("CZK", 250), ("EUR", 10), ("EUR", 11)]
    assert "more than one currency: 'CZK', 'EUR'" in warnings(panel)
    assert panel_digest(read(export_panel(panel))) == panel_digest(panel)


def test_currencies_in_titles_of_files_and_in_the_list_of_sellers():
    files = [write(f"time,seller,sku,Price ({c})\n1,{c},p,2\n", f"{c}.csv") for c in ("CHF", "GBP")]
    assert column(read_prices(files), "product") == ["p", "p (GBP)"]
    sellers = write("seller,owner,currency\na,X,USD\nb,Y,CAD\n", "list.csv")
    assert column(read("time,seller,price\n1,a,1\n1,b,1\n", sellers=sellers), "product") == ["CAD", "USD"]


def test_a_quantity_beside_its_unit_is_a_pack_size_even_if_it_shrinks():
    rows = "".join(f"{day},a,2,{500 if day < 3 else 450},g\n" for day in range(6))
    panel = read("time,seller,price,quantity,unit\n" + rows)
    assert "quantity" not in panel.frame and "'450', '500'" in warnings(panel)


def test_one_currency_changes_nothing():
    panel = read("time,seller,price,currency\n1,a,1,USD\n1,b,1,$\n")
    assert (column(panel, "product"), panel.reading.warnings) == (["all", "all"], ())
    assert read("time,seller,price\n1,a,$1\n1,b,1 LTR\n").reading.products == 1


def polled(header, changed):
    days = [(day, 1.5 + day // 3 / 10) for day in range(1, 13)]
    lines = (f"a,{price},2024-01-{day:02} 23:00,{changed(day)}\n" for day, price in days)
    return f"seller,price,{header}\n" + "".join(lines)


def with_the_price(day):
    return f"2024-01-{max(1, day // 3 * 3):02} 08:00"


@pytest.mark.parametrize("header", ["scraped_at,updated_at", "fetchedAt,lastChange", "timestamp_of_poll,maj"])
def test_the_time_of_the_change_is_preferred(header):
    assert times(read(polled(header, with_the_price)))[:2] == ["2024-01-01 08:00:00", "2024-01-03 08:00:00"]


@pytest.mark.parametrize("title", ["last_updated", "desde", "price_time"])
def test_a_second_time_that_may_be_the_change_is_named(title):
    assert f"unused column '{title}'" in warnings(read(polled(f"time,{title}", with_the_price)))


@pytest.mark.parametrize(
    ("header", "changed"),
    [
        ("scraped_at,site_modified", lambda day: "2020-05-05 10:00"),
        ("time,week_ending", lambda day: f"2024-02-{day:02}"),
        ("time,scraped_at", lambda day: f"2024-02-{day:02} 10:00"),
    ],
)
def test_other_dates_are_passed_over(header, changed):
    panel = read(polled(header, changed))
    assert (times(panel)[0], panel.reading.rows_kept, warnings(panel)) == ("2024-01-01 23:00:00", 12, "")


def test_the_hour_of_a_poll_is_preferred_to_the_day_of_a_change():
    panel = read(polled("scraped_at,changed", lambda day: with_the_price(day)[:10]))
    assert times(panel)[0] == "2024-01-01 23:00:00" and "'changed'" in warnings(panel)


def test_each_product_has_its_time_and_none_where_it_is_not_sold():
    text = (
        "id,e10_maj,e10_prix,gplc_maj,gplc_prix,e85_maj,e85_prix,e10_rupture\n"
        "1,2024-01-02,1.7,,,,,\n2,2024-01-03,1.8,2024-01-01,0.9,,,2023-01-01\n3,2024-01-04,1.9,,,,,\n"
    )
    panel = read(text, seller="id", price=["e10_prix", "gplc_prix", "e85_prix"])
    assert [time[8:10] for time in times(panel)] == ["02", "03", "04", "01"]
    assert (panel.reading.dropped, warnings(panel)) == ({"blank price": 5}, "")
    assert times(read(text, seller="id", price="gplc_prix")) == ["2024-01-01 00:00:00"]


@pytest.mark.parametrize(
    ("title", "zone", "hour"),
    [
        ("date_utc", "Asia/Tokyo", "12"),
        ("Time (GMT)", "Europe/London", "12"),
        ("Time (UTC+10)", None, "02"),
        ("Time (CET)", "Europe/Berlin", "10"),
        ("Time (CET)", None, "11"),
        ("Time (Europe/Berlin)", None, "10"),
        ("Time (local)", "Asia/Tokyo", "03"),
    ],
)
def test_a_zone_in_the_title(title, zone, hour):
    assert times(read(f"{title},seller,price\n2024-07-01 12:00,a,1\n", timezone=zone))[0][11:13] == hour


def test_day_zero_gets_a_warning_unless_the_history_runs_through_it():
    assert "1970" in warnings(read("time,seller,price\n1970-01-01,a,1\n2024-01-01,a,1\n"))
    assert "1970" in warnings(read("time,seller,price\n7000000,a,1\n7001000,a,1\n"))
    assert "1970" not in warnings(read("time,seller,price\n1969-06-01,a,1\n1970-01-01,a,1\n"))


@pytest.mark.parametrize(
    ("title", "cells", "warned"),
    [
        ("Pack size", ("500 g", "750 g"), True),
        ("Pack size", ("500 g", "500G"), False),
        ("pack_size_g", ("500", "750"), True),
        ("unit", ("kg", "each"), True),
        ("sale_price", ("", "$1.50"), True),
        ("sale_price", ("0", "2"), False),
        ("tz", ("+01:00", "+02:00"), True),
        ("tz", ("UTC", "UTC"), False),
    ],
)
def test_unused_columns_that_matter_are_named(title, cells, warned):
    text = "time,seller,price,{}\n2024-01-01,a,2,{}\n2024-01-01,b,2,{}\n".format(title, *cells)
    assert (f"unused column '{title}'" in warnings(read(text))) == warned


@pytest.mark.parametrize(
    "extra",
    [("quantity", "6 x 330 ml"), ("cost,Cost", "1,2"), ("notes", f'"{"x; y, " * 30_000}\nsize,2\n"')],
    ids=range(3),
)
def test_a_column_that_nobody_asked_for_never_refuses_a_file(extra):
    assert read("time,seller,price,{0}\n1,a,2,{1}\n2,a,2,{1}\n".format(*extra)).reading.rows_kept == 2


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("week", "202411", "03-11"),
        ("KW", "11/2024", "03-11"),
        ("Year-Week", "2024-11", "03-11"),
        ("time", "W11 2024", "03-11"),
        ("week ending", "2024-11-03", "11-03"),
        ("quarter", "2024-3", "07-01"),
        ("quarter", "2024-07", "07-01"),
        ("quarter", "20243", "07-01"),
        ("time", "Q3 2024", "07-01"),
        ("month", "2024-11", "11-01"),
        ("time", "2024M11", "11-01"),
        ("Quarter,Year", "2,2024", "04-01"),
        ("year,month", "2024,Nov", "11-01"),
        ("Jahr,KW", "2024,11", "03-11"),
        ("year,weeknr", "2024,11", "03-11"),
        ("day,month,year", "3,11,2024", "11-03"),
    ],
)
def test_periods_are_named_by_their_column(header, cells, expected):
    assert times(read(f"{header},seller,price\n{cells},a,1\n")) == [f"2024-{expected} 00:00:00"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2024-03-15-prices.csv", "03-15 00:00:00"),
        ("v2_20240315.csv", "03-15 00:00:00"),
        ("PriceFull7290027600007-001-202403151430.csv", "03-15 14:30:00"),
        ("prices 2024_03_15_14.csv.gz", "03-15 14:00:00"),
        ("2024-03-15T14-30-05Z.json", "03-15 14:30:05"),
        ("Preise 15.03.2024.csv", "03-15 00:00:00"),
        ("prices_15Mar2024.csv", "03-15 00:00:00"),
        ("price_history_mar_2024.csv", "03-01 00:00:00"),
        ("berlin-2024-W11.csv", "03-11 00:00:00"),
        ("snap-1710511509.csv", "03-15 14:05:09"),
    ],
)
def test_times_in_names_of_files(name, expected):
    panel = read_prices(write("seller,price\na,1\n", name), time_from_filename=True)
    assert times(panel) == [f"2024-{expected}"]


def test_a_name_may_give_the_seller_and_the_day_and_a_column_the_hour():
    file = write("time,price\n14:30,1\n", "Alder_2024-03-15.csv")
    panel = read_prices(file, time_from_filename=True, seller_from_filename=True)
    assert (times(panel), column(panel, "seller")) == (["2024-03-15 14:30:00"], ["Alder"])
    archive = zipped({"2024/03/15/prices.csv": "seller,price\na,1\n"})
    assert times(read(archive, time_from_filename=True)) == ["2024-03-15 00:00:00"]
    assert "finds no date" in refusal("seller,price\na,1\n", time_from_filename=True)


def test_a_seller_that_the_list_lacks_keeps_its_owner_and_market():
    sellers = write("seller,owner,market\na,X,north\n", "list.csv")
    panel = read("time,seller,price,owner,market\n1,a,1,Old,old\n1,b,1,Y,south\n", sellers=sellers)
    assert panel.frame.select("owner", "market").rows() == [("X", "north"), ("Y", "south")]
