"""A history that is read in batches, and kept on disk, gives what it gives in memory."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.panel.support import times, write
from undercut import InputError, audit_prices, read_prices
from undercut.core import scratch
from undercut.panel import limits
from undercut.panel.model import panel_digest

CASES = Path(__file__).parent / "cases"
BERLIN = ZoneInfo("Europe/Berlin")
ITEMS = "items.csv"
SPELLINGS = ["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"]


def outcome(data, **options):
    try:
        panel = read_prices(data, **options)
    except InputError as error:
        return str(error)
    return panel.frame.rows(), panel.reading, panel.timezone, panel.labels, panel_digest(panel)


def in_batches(rows, function, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "CHUNK_ROWS", rows)
        return function(*arguments, **options)


def messy_day(rng, day, spelling):
    """With repeats, conflicts, placeholders, slips, blanks and respelt names."""
    rows = []
    for minute in np.sort(rng.integers(0, 24 * 6, rng.integers(1, 25))) * 10:
        moment = (day + timedelta(minutes=int(minute))).astimezone(BERLIN).strftime(spelling)
        seller = int(rng.integers(6))
        price = rng.choice([f"{rng.uniform(1.5, 1.9):.3f}", "9.999", "0", "", "170"], p=[0.9, *[0.025] * 4])
        owner = rng.choice([f"Brand{seller % 3}", f"BRAND{seller % 3}", ""], p=[0.8, 0.1, 0.1])
        row = (moment, f"s{seller}", f"town {seller // 3}", owner, price, f"Shop {seller}", "x")
        rows += [row] * rng.choice([1, 2], p=[0.9, 0.1])
    return pl.DataFrame(rows, ["time", "seller", "market", "owner", "price", "sign", "note"], orient="row")


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.integers(8, 60), st.sampled_from([None, "Europe/Berlin"]))
def test_the_size_of_a_batch_changes_nothing(seed, rows, zone):
    rng, folder = np.random.default_rng(seed), Path("days")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    usual = rng.choice(SPELLINGS)
    for number in rng.choice(30, rng.integers(2, 9), replace=False):
        day = datetime(2024, 10, 1 + number, tzinfo=ZoneInfo("UTC"))
        frame = messy_day(rng, day, usual if rng.random() < 0.9 else SPELLINGS[0])
        frame = frame.rename({"time": "date"}) if rng.random() < 0.1 else frame
        if rng.random() < 0.2:
            frame = frame.with_columns(pl.col("price").cast(pl.Float64, strict=False)).drop("note")
            frame.write_parquet(folder / f"{number:02}.parquet")
        else:
            frame.write_csv(folder / f"{number:02}.csv")
    options = {"timezone": zone, "label": "sign"}
    whole = outcome(folder, **options)
    assert in_batches(rows, outcome, folder, **options) == whole
    assume(not isinstance(whole, str))


@pytest.mark.parametrize("path", sorted(CASES.glob("*.*")), ids=lambda path: path.name)
def test_each_case_reads_alike_in_batches(path):
    assert in_batches(7, outcome, [path, path]) == outcome([path, path])


def test_a_later_batch_settles_the_order_of_day_and_month():
    for day in (3, 4, 13):
        write(f"time,seller,price\n{day:02}/04/2024,a,1.5\n{day:02}/04/2024,b,1.6\n", f"days/{day:02}.csv")
    assert times(in_batches(2, read_prices, "days"))[0] == "2024-04-03 00:00:00"


def write_feed(days=40):
    rng = np.random.default_rng(1)
    moves = np.cumsum(rng.choice([-0.02, 0.02], (days, 4, 6)).reshape(-1, 6), axis=0).reshape(days, 4, 6) + 3
    moves[:, :, 1] = moves[:, :, 0]
    for day in range(days):
        lines = ["time,market,seller,price,region,product\n"]
        for turn, seller in np.ndindex(4, 6):
            minute = (day * 7 + turn * 31) % 50 + 1 if seller < 2 else rng.integers(300)
            moment = datetime(2024, 1, 1) + timedelta(day, hours=6 * turn, minutes=int(minute) + seller)
            lines.append(f"{moment},town {seller // 3},s{seller},{moves[day, turn, seller]:.2f},north,E10\n")
        write("".join(lines), f"feed/{day:02}.csv")


@pytest.mark.parametrize("options", [{}, {"start": "2024-01-03", "area": "region", "products": ITEMS}])
def test_an_audit_in_batches_writes_the_same_files(options, cli):
    write_feed()
    write("product,item\nE10,petrol\n", ITEMS)
    assert audit_prices("feed", out="whole", report="html", **options).firms[0].follows
    in_batches(100, audit_prices, "feed", out="batches", report="html", **options)
    for name in ("result.json", "events.csv", "report.html"):
        assert Path("batches", name).read_bytes() == Path("whole", name).read_bytes()
    assert cli("verify", "batches", "--replay", "feed", ITEMS).status == 0


def test_a_small_disk_is_refused_before_most_files_are_read(monkeypatch):
    write_feed()
    write(b"\0\1\2" * 300, "feed/last.csv")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 50_000))
    with pytest.raises(InputError, match=r"these prices need about .* Set the environment variable TMPDIR"):
        in_batches(100, read_prices, "feed")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_disk_that_fills_up_gives_a_clear_error(monkeypatch):
    write_feed()
    monkeypatch.setattr(scratch.tempfile, "TemporaryFile", lambda dir: Path("/dev/full").open("r+b", 0))  # noqa: SIM115
    with pytest.raises(InputError, match=r"cannot be written \(No space"):
        in_batches(100, read_prices, "feed")


def test_a_mistyped_folder_for_temporary_files_is_not_passed_over(monkeypatch):
    write_feed()
    monkeypatch.setenv("TMPDIR", "nowhere")
    with pytest.raises(InputError, match="temporary files, nowhere, cannot be written"):
        in_batches(100, read_prices, "feed")


def test_a_side_file_may_lie_among_the_prices_and_any_other_file_is_named():
    write_feed(3)
    owners = write("seller,owner\n" + "".join(f"s{at},firm {at % 2}\n" for at in range(6)), "feed/list.csv")
    assert set(read_prices("feed", sellers=owners).frame["owner"]) == {"firm 0", "firm 1"}
    with pytest.raises(InputError, match=r"list\.csv: .* If it holds no prices, take it out"):
        read_prices("feed", price="price")


def test_another_fuels_prices_are_not_taken_for_names_of_series():
    prices = np.random.default_rng(0).integers(150, 160, 300) / 100
    lines = (f"{day},a,{price:.2f}9,{price - 0.1:.2f}9\n" for day, price in enumerate(prices, 1))
    assert not read_prices(write("time,seller,e5,diesel\n" + "".join(lines)), price="e5").reading.warnings


def test_too_many_rows_in_all_are_refused(monkeypatch):
    write_feed(3)
    monkeypatch.setattr(limits, "MAX_ROWS_IN_ALL", 50)
    with pytest.raises(InputError, match=r"02\.csv, with the files before it: has 72 rows"):
        read_prices("feed")
