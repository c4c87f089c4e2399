"""A folder stands for its files, which are cited by their paths within it."""

import sys
from pathlib import Path

import polars as pl
import pytest

from tests.panel.support import column, times, warnings, workbook, write
from tests.panel.test_batches import write_feed
from undercut import VerificationError, audit_prices, read_prices, verify_chain, watch_prices

MONTHS = ["2024/01/01.csv", "2024/02/01.csv"]


def write_months(folder="feed"):
    for day, name in enumerate(MONTHS, 1):
        write(f"time,seller,price\n{day},{folder},1.5\n", f"{folder}/{name}")


def write_nested_feed():
    write_feed()
    for day, file in enumerate(sorted(Path("feed").iterdir())):
        write(file.read_text(), f"feed/{day // 10}/{day % 10}.csv")
        file.unlink()


def sources(data, **options):
    return [source.name for source in read_prices(data, **options).sources]


def test_a_folder_stands_for_its_files_and_those_below_it():
    write_months()
    write("time,seller,price\n3,feed,1.5\n4,feed,1.5\n5,feed,x\n", "feed/2024/03/01.csv")
    write("time,seller,price\n6,feed,1.5\n", "feed/last.csv")
    write("not prices", "feed/.DS_Store")
    assert sources("feed") == sources(Path("feed").absolute()) == [*MONTHS, "2024/03/01.csv", "last.csv"]
    assert "2024/03/01.csv, row 4" in warnings(read_prices("feed"))


def test_folders_that_hold_the_same_paths_are_named():
    write_months("north")
    write_months("south")
    assert sources(["north", "south"]) == [f"{top}/{name}" for top in ("north", "south") for name in MONTHS]


@pytest.mark.parametrize("key", ["2024/old.csv", "feed/2024/old.csv", "old.csv", "old*"])
def test_a_table_in_a_subfolder_is_named_with_its_path_or_without(key):
    write_months()
    write("not,prices\n1,2\n", "feed/2024/old.csv")
    assert sources("feed", table={key: {"role": "ignore"}}) == MONTHS


def test_files_of_one_name_can_have_their_own_options():
    write_months()
    write("time,price\n3,1.5\n", "feed/2024/03/01.csv")
    panel = read_prices("feed", table={"2024/03/01.csv": {"seller_name": "b"}})
    assert column(panel, "seller") == ["b", "feed", "feed"]


def test_a_workbook_in_a_subfolder_can_have_two_roles():
    prices = [("time", "seller", "price"), *((day, name, 1.5) for day in (1, 2, 3) for name in "ab")]
    write(workbook(Prices=prices, Costs=[("time", "cost"), (1, 1.0)]), "feed/2024/book.xlsx")
    result = audit_prices("feed", table={"2024/book.xlsx/Costs": {"role": "costs"}}, out="out", report="none")
    assert [source.name for source in result.sources] == ["2024/book.xlsx", "2024/book.xlsx (2)"]
    verify_chain("out", replay="feed")


def test_folders_can_give_the_date():
    for name in MONTHS:
        write("seller,price\na,1.5\n", f"feed/{name}")
    found = times(read_prices("feed", time_from_filename=True))
    assert found == ["2024-01-01 00:00:00", "2024-02-01 00:00:00"]


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege")
@pytest.mark.parametrize("target", [".", "..", "../..", "../../..", "../01"])
def test_a_link_cannot_make_a_folder_be_read_again(target):
    write_months()
    write("not prices", "beside.txt")
    Path("feed/2024/02/link").symlink_to(target)
    assert sources("feed") == MONTHS


def test_exhibits_cite_the_path_and_a_moved_folder_replays():
    write_nested_feed()
    audit_prices("feed", out="out", report="html")
    events = pl.read_csv("out/events.csv")
    assert events["file"].n_unique() > 10
    for file, row, seller, price in events.select("file", "row", "leader_seller", "after").iter_rows():
        assert f",{seller},{price:.2f}," in Path("feed", file).read_text().splitlines()[row - 1]
    Path("feed").rename("moved")
    Path("moved/0").rename("moved/renamed")
    verify_chain("out", replay="moved")
    write("changed", "moved/2/3.csv")
    with pytest.raises(VerificationError, match=r"moved.2.3\.csv: was changed"):
        verify_chain("out", replay="moved")


def test_a_watch_on_a_moved_folder_replays():
    write_nested_feed()
    assert watch_prices("feed", out="out", report="none").looks[0].sources[10].name == "1/0.csv"
    Path("feed").rename("moved")
    verify_chain("out", replay="moved")


def test_an_audit_lists_a_folder_once_and_reports_each_file(monkeypatch):
    write_feed(5)
    listed, reports, iterdir = [], [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path.name) or iterdir(path))
    audit_prices("feed", out="out", report="none", progress=lambda *report: reports.append(report))
    assert listed.count("feed") == 1
    assert [counts for stage, *counts in reports if stage == "Reading files"] == [[n, 5] for n in range(1, 6)]
