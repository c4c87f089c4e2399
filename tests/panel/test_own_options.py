"""Tables that are read together, each with its own columns, options and role."""

import io
import zipfile
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.panel.support import column, times, warnings, workbook, write
from undercut import InputError, read_prices, watch_prices
from undercut.api.read import read_inputs
from undercut.panel.formats.files import list_tables
from undercut.panel.options import ReadOptions, table_key

OURS = "Tag;Artikel;VK\n03/04/2024 10:00;mug;1,250\n"
RIVALS = "scraped_at,retailer,product,current_price\n04/13/2024 10:00,Birch,mug,1.3\n"
OWN = {"time": "Tag", "product": "Artikel", "price": "VK", "seller_name": "Us", "date_order": "dmy"}
PRICES = [["date", "seller", "price"], *([f"2024-01-0{d}", s, 5 + d] for d in (1, 2) for s in "AB")]
COSTS = [["date", "price"], ["2024-01-01", 4]]
SELLERS = [["code", "brand"], ["A", "Alder"], ["B", "Birch"]]


def text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def archive(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        for name, rows in members.items():
            packed.writestr(f"{name}.csv", text(rows))
    return data.getvalue()


def test_each_file_has_its_own_columns_zone_and_date_order():
    files = [write(OURS, "ours.csv"), write(RIVALS, "rivals.csv")]
    panel = read_prices(files, table={"ours.csv": OWN | {"timezone": "Europe/Berlin"}})
    assert column(panel, "seller") == ["Birch", "Us"] and column(panel, "price") == [1.3, 1.25]
    assert times(panel) == ["2024-04-13 10:00:00", "2024-04-03 08:00:00"]
    assert panel.reading.columns["price"] == "VK; current_price"


def test_another_programs_file_does_not_settle_the_date_order():
    files = [write(OURS, "ours.csv"), write(RIVALS, "rivals.csv")]
    with pytest.raises(InputError, match=r"--table 'ours.csv:date_order=") as raised:
        read_prices(files, table={"ours.csv": OWN | {"date_order": None}})
    assert (raised.value.code, raised.value.values["file"]) == ("ambiguous_date", "ours.csv")


def test_the_command_line_and_a_config_file_agree(cli):
    files = [write(OURS, "in/ours.csv"), write(RIVALS, "in/rivals.csv")]
    typed = "in/ours.csv:" + ",".join(f"{key.replace('_', '-')}={value}" for key, value in OWN.items())
    config = write('[table."our*"]\n' + "".join(f'{k} = "{v}"\n' for k, v in OWN.items()), "audit.toml")
    by_flag = cli("inspect", *files, "--table", typed, "--export", "-")
    assert by_flag.status == 0 and "Us" in by_flag.out
    assert by_flag.out == cli("inspect", *files, "--config", config, "--export", "-").out


def test_a_named_column_is_meant_for_the_files_that_have_it():
    files = [write("date,store,price\n2024-01-01,A,2\n", "a.csv"), write("date,who,now\n2024-01-01,B,3\n")]
    panel = read_prices(files, seller="who", price="now")
    assert column(panel, "price") == [2, 3] and "its price was read from 'price'" in warnings(panel)


def test_a_filter_for_one_table_leaves_the_others_whole():
    ours = write("date,seller,price\n2024-01-01,A,2\n", "a.csv")
    rivals = write("date,seller,price,stock\n2024-01-01,B,3,in\n2024-01-02,B,4,out\n", "b.csv")
    assert column(read_prices([ours, rivals], table={"b.csv": {"only": "stock=in"}}), "price") == [2, 3]
    with pytest.raises(InputError, match=r"a\.csv: has no column 'stock'"):
        read_prices([ours, rivals], only="stock=in")


def test_frames_in_a_list():
    frames = [pl.read_csv(OURS.encode(), separator=";"), pl.read_csv(RIVALS.encode())]
    assert column(read_prices(frames, table={"frame 1": OWN | {"decimal": "comma"}}), "price") == [1.3, 1.25]


@pytest.mark.parametrize(
    ("name", "pack", "suffix"), [("all.zip", archive, ".csv"), ("all.xlsx", workbook, "")]
)
def test_roles_inside_one_file(name, pack, suffix):
    path = write(pack(p=PRICES, c=COSTS, s=SELLERS, old=PRICES), name)
    own = {"c": {"role": "costs", "cost": "price"}, "s": {"role": "sellers", "owner": "brand"}}
    table = {f"{name}/{part}{suffix}": one for part, one in (own | {"old": {"role": "ignore"}}).items()}
    panel, tables = read_inputs([path], ReadOptions(table=table), {})
    assert panel.reading.rows_read == 4 and set(column(panel, "owner")) == {"Alder", "Birch"}
    assert tables["costs"].frame["cost"].to_list() == [4]
    listed = list_tables(path, ReadOptions())
    assert [one.key for one in listed[1:]] == list(table)
    assert all(table_key(one.table.name) == one.key for one in listed)


@pytest.mark.slow
def test_an_audit_with_roles_replays(cli):
    files = [write(archive(p=PRICES, c=COSTS, s=SELLERS), "in/all.zip"), write("notes", "in/notes.txt")]
    roles = [
        "in/all.zip/c.csv:role=costs,cost=price",
        "*/s.csv:role=sellers,owner=brand",
        "notes.txt:role=ignore",
    ]
    options = [word for role in roles for word in ("--table", role)]
    assert cli("audit", *files, *options, "--out", "a", "--report", "html", "--workers", 1).status == 0
    replay = cli("verify", "a", "--replay", files[0])
    assert replay.status == 0, replay.err


@pytest.mark.slow
def test_a_watch_takes_a_later_file_with_other_columns():
    first = write(archive(p=PRICES, s=SELLERS), "all.zip")
    watch_prices(
        first, table={"all.zip/s.csv": {"role": "sellers", "owner": "brand"}}, out="w", report="none"
    )
    later = write("day,who,now\n2024-01-20,A,7\n2024-01-20,B,7\n", "later.csv")
    own = {"later.csv": {"time": "day", "seller": "who", "price": "now"}}
    assert len(watch_prices(later, table=own, out="w").looks) == 2


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ({"rival.csv": {"price": "x"}}, "no_such_table"),
        ({"prices.csv": {"role": "costs"}}, "no_prices"),
        ({"prices.csv": {"prize": "x"}}, "unknown_setting"),
        (["prices.csv"], "bad_table_options"),
    ],
)
def test_a_mistyped_table_is_refused(table, code):
    with pytest.raises(InputError) as raised:
        read_prices(write(RIVALS), table=table)
    assert raised.value.code == code


STYLE = st.tuples(
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "excel"]),
)


@given(STYLE, STYLE)
def test_any_two_styles_read_as_one_clean_file(ours, theirs):
    days = [date(2024, 3, 11) + timedelta(n) for n in range(4)]

    def saved(header, seller, separator, style):
        rows = [
            [(day - date(1899, 12, 30)).days if style == "excel" else day.strftime(style), seller, price]
            for day, price in zip(days, ["1.25", "1.5", "1.125", "2"], strict=True)
        ]
        body = "".join(
            separator.join(map(str, [*row[:2], row[2].replace(".", "," if separator == ";" else ".")])) + "\n"
            for row in rows
        )
        return write(separator.join(header) + "\n" + body, f"{seller}.csv")

    panel = read_prices(
        [saved(["Date", "Store", "Price"], "A", *ours), saved(["scraped_at", "shop", "Preis"], "B", *theirs)]
    )
    assert times(panel) == [f"{day} 00:00:00" for day in days] * 2
    assert column(panel, "price") == [1.25, 1.5, 1.125, 2] * 2
