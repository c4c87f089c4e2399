import pytest

from tests.panel.support import column, read, refusal, warnings, write
from undercut import InputError, read_prices
from undercut.panel.model import panel_digest

CLEAN = """time,seller,price
2024-01-01,a,1.5
2024-01-01,b,1.6
2024-01-02,a,1.7
2024-01-02,b,1.8
2024-01-03,a,1.9
"""
BODY = CLEAN.partition("\n")[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (" Date , Station ID ,Price (EUR)\n" + BODY, {}),
        ("Prices, January\n\nExported,2024-02-01\nProduct,E10\n" + CLEAN + "\nSource: a survey\n", {}),
        ("Report\nwann,wer,wieviel\n" + BODY, {"seller": "WER", "price": "wieviel"}),
        ("when,,what\n" + CLEAN, {}),
        (CLEAN.replace("price\n", "price\n,,EUR\n") + "Total,,8.5\n", {}),
        (CLEAN + CLEAN, {}),
        (CLEAN.replace("\n", ",,\n") + ",,\n", {}),
        (CLEAN.replace(",a,", ', "a" ,'), {}),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace(",", "|").replace("\n", "\r"), {}),
        (BODY, {"columns": "time, seller, price"}),
        (BODY.replace(",", ";").replace(".", ","), {"columns": "time,seller,price"}),
        ("x,y,z\n" + BODY, {"columns": ["time", "seller", "price"]}),
        (
            CLEAN.replace("2024-01-01,b", ",b").replace("2024-01-02,b", " ,b") + "Total,,9\n",
            {"fill_down": True},
        ),
        (",a,b\n2024-01-01,1.5,1.6\n2024-01-02,1.7,1.8\n2024-01-03,1.9,\n", {"wide": True}),
        ("seller,2024-01-01,2024-01-02,2024-01-03\na,1.5,1.7,1.9\nb,1.6,1.8,\n", {}),
        (CLEAN + "2024-01-01,c,1\n", {"only": ["Seller=A", "seller=b"]}),
    ],
)
def test_the_same_panel(text, options):
    assert panel_digest(read(text, **options)) == panel_digest(read(CLEAN))


def test_several_price_columns_are_products():
    panel = read("time,seller,e5,e10\n1,a,1.5,1.4\n2,a,0,1.3\n", price=["E5", "e10"])
    assert panel.frame.select("product", "price").rows() == [("e10", 1.4), ("e10", 1.3), ("e5", 1.5)]
    assert (panel.reading.rows_read, panel.reading.rows_kept) == (2, 3)
    assert column(
        read("time,seller,e5,e10\n1,a,1.5,1.4\n", price=["e5", "e10"], only={"product": "e5"}), "price"
    ) == [1.5]


def test_a_wide_file_names_the_seller_of_a_bad_cell_and_warns_of_an_average():
    panel = read("date,101,102,Average\n2024-01-01,1,shut,1\n", wide=True)
    assert "row 2, column '102': 'shut'" in warnings(panel)
    assert "'Average' may be a summary" in warnings(panel)


def test_a_decimal_comma_is_not_the_separator_of_a_file_with_no_header():
    text = "2024-01-01 10:00:01+02;1,519\n2024-01-02 10:00:01+02;1,529\n"
    assert column(read(text, columns="time,price", seller_from_filename=True), "price") == [1.519, 1.529]


def test_titles_are_never_patterns():
    assert column(read("time,*,^a.*$\n1,1,2\n", wide=True), "seller") == ["*", "^a.*$"]


def test_files_of_one_name_in_different_folders(tmp_path):
    files = [write(f"{day},1.5\n", tmp_path / str(day) / "007.csv") for day in (1, 2)]
    panel = read_prices(files, columns="time,price", seller_from_filename=True)
    assert column(panel, "seller") == ["007", "007"]
    assert [source.name for source in panel.sources] == ["007.csv", "007.csv (2)"]
    assert str(tmp_path) not in panel.reading.model_dump_json()


def test_files_may_spell_their_headers_differently_but_not_lack_a_key():
    first = write("date,station,price,product\n2024-01-01,a,1,x\n", "1.csv")
    second = write("PRODUCT;PRICE;SELLER;TIME\nx;2;a;2024-01-02\n", "2.csv")
    assert column(read_prices([first, second]), "price") == [1, 2]
    with pytest.raises(InputError, match=r"3\.csv: has no product column"):
        read_prices([first, write(CLEAN, "3.csv")])


@pytest.mark.parametrize("empty", ["", "time,seller,price\n", "[]"])
def test_an_empty_file_is_an_error_alone_and_a_warning_among_others(empty):
    assert "Export it again" in refusal(empty)
    assert "none.csv: has no rows" in warnings(read_prices([write(empty, "none.csv"), write(CLEAN)]))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("time,seller,amount\n" + BODY, {}, ["the price", "'time', 'seller', 'amount'", "--price"]),
        ("time,who,price\n" + BODY, {}, ["the seller", "'who'", "--seller"]),
        ("time,who,price\n2024-01-01 10:00,a,1\n2024-01-01 11:00,b,2\n", {}, ["the seller"]),
        ("from,to,seller,price\n2024-01-01,2024-01-07,a,1\n", {}, ["'from', 'to'", "--time"]),
        ("time,seller,price,Price\n1,a,1,2\n", {}, ["more than one column could be the price"]),
        ("time,seller,price,price\n1,a,1,2\n", {"price": "price"}, ["more than one column"]),
        (CLEAN, {"market": "town"}, ["no column 'town'", "--market"]),
        (BODY, {}, ["has no header", "--columns"]),
        (BODY, {"columns": "time,price"}, ["3 columns", "names 2"]),
        (CLEAN, {"wide": True}, ["not wide"]),
        ("time,a,a\n1,1,2\n", {"wide": True}, ["two columns named 'a'"]),
        (CLEAN, {"only": "seller=z"}, ["'z'", "'a', 'b'"]),
        (CLEAN, {"only": "town=z"}, ["no column 'town'"]),
        (CLEAN, {"only": "seller"}, ["COLUMN=VALUE"]),
        (CLEAN, {"selller": "x"}, ["'selller' is not a known setting"]),
        ("time,seller,price\n1,a,1\n2,,1\n3,,1\n4,,1\n", {}, ["row 3", "--fill-down"]),
        (CLEAN.replace(".", ","), {}, ["row 2", "more cells than the header"]),
        (CLEAN.replace(",b,1.6", ',"b,1.6'), {}, ["line 3", "never closed"]),
    ],
)
def test_refusals_name_the_cause_and_the_remedy(text, options, expected):
    message = refusal(text, **options)
    assert [part for part in expected if part not in message] == []


def test_one_row_with_a_stray_separator_is_counted():
    rows = "".join(f'{day},5" Deli,1.5\n' for day in range(40))
    panel = read(f"time,seller,price\n{rows}41,Shell, Bonn,1.5\n")
    assert panel.reading.dropped == {"more cells than the header": 1}
    assert (panel.reading.rows_read, panel.reading.rows_kept) == (41, 40)
    assert panel.reading.samples["more cells than the header"][0].row == 42


def test_the_price_is_never_filled_down():
    panel = read("time,seller,price\n1,a,1\n2,,\n3,,3\n", fill_down=True)
    assert (column(panel, "price"), panel.reading.dropped) == ([1, 3], {"blank price": 1})


def test_averages_need_no_seller():
    panel = read("time,state,price,n\n1,x,1,5\n2,x,1,6\n1,y,2,7\n2,y,2,7\n", market="state")
    assert column(panel, "seller") == column(panel, "market") == ["x", "x", "y", "y"]
    assert "no seller column" in warnings(panel)
