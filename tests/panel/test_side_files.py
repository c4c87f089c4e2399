import polars as pl
import pytest

from tests.panel.support import column, read, refusal, warnings, workbook, write
from undercut import InputError, read_prices
from undercut.panel.options import ReadOptions
from undercut.panel.side_tables.costs import read_costs
from undercut.panel.side_tables.pricing_model import read_decisions, read_features

PRICES = "time,station,price\n2024-01-02,007,1.5\n2024-01-02,b,1.6\n2024-01-02,c,1.7\n"
LIST = "Stations\n\nID;Brand;Town;Lat;Lng\n7;X;Bonn;50,735;7,1\nB;;Köln;50.9 N;6.9 E\nz;X;Bonn;1;1\n"


def test_the_list_gives_owners_and_places_and_reports_what_it_lacks():
    panel = read(PRICES, sellers=write(LIST, "list.csv"), owner="brand")
    assert column(panel, "owner") == ["X", "b", "c"]
    assert panel.locations.rows() == [("007", 50.735, 7.1), ("b", 50.9, 6.9)]
    assert panel.reading.suspect == {"seller not in the list": 1}
    assert "list.csv: lacks 1 seller of the prices, such as 'c'" in warnings(panel)
    assert [source.name for source in panel.sources] == ["prices.csv", "list.csv"]


def test_a_seller_with_no_market_is_left_out():
    panel = read(PRICES, sellers=write(LIST, "list.csv"), market="town")
    assert (column(panel, "market"), panel.reading.dropped) == (
        ["Bonn", "Köln"],
        {"seller not in the list": 1},
    )


def test_so_is_one_whose_market_is_blank():
    panel = read(PRICES, sellers=write("station,market\n007,x\nb,x\nc,\n", "list.csv"))
    assert panel.reading.dropped == {"seller with no market in the list": 1}


def test_only_can_test_a_column_of_the_list():
    assert column(read(PRICES, sellers=write(LIST, "list.csv"), only="town=köln"), "seller") == ["b"]


def test_a_panel_can_be_joined_later():
    sellers = write(LIST, "list.csv")
    later = read_prices(read(PRICES + "2024-01-03,b,\n"), sellers=sellers, owner="brand")
    assert later.frame.equals(read(PRICES, sellers=sellers, owner="brand").frame)
    assert (later.reading.rows_read, later.reading.dropped) == (4, {"blank price": 1})


@pytest.mark.parametrize("place", ["0,0", "95,7", "7.1,50.7", "north,7", "50.7,"])
def test_bad_coordinates_are_counted(place):
    prices = "time,seller,price\n" + "".join(f"1,s{n},1\n" for n in range(21))
    good = "".join(f"s{n},50.{n},7.{n}\n" for n in range(20))
    panel = read(prices, sellers=write(f"seller,latitude,longitude\n{good}s20,{place}\n", "list.csv"))
    assert panel.locations.height == 20
    assert panel.reading.repaired == {"bad coordinates, taken as blank": 1}
    assert "list.csv, row 22" in warnings(panel)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "station,owner\nb,X\nb,Y\n",
            "row 3, column 'owner': 'Y' differs from an earlier row for seller 'b'",
        ),
        ("station,owner\nx,X\n", "none of its columns"),
        ("station,brand\nb,X\n", "--owner or --market"),
        ("station,latitude\nb,1\n", "the longitude"),
    ],
)
def test_lists_that_cannot_be_used(text, expected):
    assert expected in refusal(PRICES, sellers=write(text, "list.csv"))


def side(reader, text, **options):
    return reader(write(text, "side.csv"), ReadOptions(**options), read(PRICES))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("time,seller,cost\n2024-01-01,b,1.3\n2024-01-01,007,1.2\n", {}),
        ("Costs\nDatum;Station;Cost (EUR)\n01.01.2024;7;1,20 €\n;B;1,3\n;z;1\n", {"fill_down": True}),
        ("date,007,b,mean\n2024-01-01,1.2,1.3,1.25\n", {}),
        ("date,seller,net,gross\n2024-01-01,007,1,1.2\n2024-01-01,b,1,1.3\n", {"cost": "gross"}),
        (
            "time,seller,fuel,cost\n2024-01-01,b,x,1.3\n2024-01-01,007,x,1.2\n2024-01-01,b,y,1\n",
            {"only": "fuel=x"},
        ),
    ],
)
def test_costs(text, options):
    frame = side(read_costs, text, **options).frame
    assert frame.columns == ["seller", "time", "cost"]
    assert frame.drop("time").rows() == [("007", 1.2), ("b", 1.3)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,cost\n1,1.2\n", "numbered periods"),
        ("time,cost\n2025-01-01,1.2\n", "start after the last price"),
        ("time,seller,cost\n2024-01-01,z,1.2\n", "is no seller of the prices"),
        ("time,x,y\n2024-01-01,1,2\n", "--cost COLUMN"),
    ],
)
def test_costs_that_cannot_be_used(text, expected):
    with pytest.raises(InputError, match=expected):
        side(read_costs, text)


def test_costs_in_another_unit_get_a_warning():
    assert "one unit" in warnings(side(read_costs, "time,cost\n2024-01-01,120\n"))


@pytest.mark.parametrize("sheet", [(), ("Prices", "Costs", "Sites")])
def test_one_workbook_can_hold_everything(sheet):
    book = write(
        workbook(
            Prices=[["time", "seller", "price"], [1, "a", 1.5]],
            Costs=[["time", "wholesale"], [1, 1.2]],
            Sites=[["seller", "owner"], ["a", "X"]],
        )
    )
    panel = read_prices(book, sellers=book, sheet=sheet)
    assert column(panel, "owner") == ["X"]
    assert column(read_costs(book, ReadOptions(sheet=sheet), panel), "cost") == [1.2]


def test_decisions():
    rows = [
        "13/01/2024;b;1,5;1,6;Yes",
        "12/01/2024;B;1,5;1,4;FALSE",
        "13/01/2024;b;1,5;1,6;1",
        "14/01/2024;b;1;1;maybe",
    ]
    table = side(read_decisions, "Time;Seller;Previous Price;recommendedPrice;Accepted\n" + "\n".join(rows))
    assert table.frame.drop("time").rows() == [("b", 1.5, 1.4, False), ("b", 1.5, 1.6, True)]
    assert table.frame.schema["accepted"] == pl.Boolean
    assert table.reading.dropped == {"unreadable accepted": 1, "duplicate row": 1}


def test_features():
    table = side(read_features, "Model inputs\nSeller,Feature,Granularity\nz,stock,\nb,price,Daily\n")
    assert table.frame.columns == ["seller", "name", "provenance", "granularity", "age_days"]
    assert table.frame.rows() == [("b", "price", None, "daily", None), ("z", "stock", None, None, None)]
    assert "'z' is not a seller in the prices" in warnings(table)


def test_a_mistyped_owner_column_is_answered_with_the_lists_columns():
    problem = refusal(PRICES, sellers=write(LIST, "list.csv"), owner="brnad", market="town")
    assert "no column 'brnad'" in problem and "'Brand'" in problem.partition("a column of list.csv")[2]
