from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import fuel, towns, weekly, weeks
from undercut.api.audit import audit_prices, rerun
from undercut.core.errors import InputError
from undercut.panel.formats import delimited
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.panel.side_tables.level import LEVEL_READERS

PRICES = pl.DataFrame(
    {
        "time": ["2024-01-10", "2024-06-10"] * 2,
        "seller": ["007", "007", "Birch", "Birch"],
        "owner": ["Alder", "Alder", "Birch", "Birch"],
        "product": ["Diesel", "Diesel", "Petrol", "Petrol"],
        "price": [1.5, 1.6, 1.7, 1.8],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(role, text, **options):
        (path := tmp_path / f"{role}.csv").write_text(text)
        return LEVEL_READERS[role](path, ReadOptions(**options), read_panel(PRICES))

    return read


def day(month, number=1):
    return datetime(2024, month, number, tzinfo=UTC)


def test_an_index_as_a_statistics_office_gives_it(read):
    table = read("deflator", "DATE;CPIAUCSL\n2024-04-01;102,5\n2024-01-01;100\n")
    assert table.frame.rows() == [(day(1), 100.0), (day(4), 102.5)]


def test_a_blank_key_is_any_and_a_blank_tax_is_unchanged(read):
    table = read("taxes", "Date,Product,Excise,VAT\n2024-01-01,,0.5,0.2\n2024-03-15,diesel,0.6,\n")
    assert table.frame.rows() == [(None, day(1), 0.5, 0.2), ("Diesel", day(3, 15), 0.6, None)]


def test_a_tax_that_starts_late_warns(read):
    assert "taken as untaxed" in read("taxes", "time,rate\n2024-03-01,0.2\n").reading.warnings[0]


def test_fill_down_fills_only_what_a_blank_cannot_otherwise_mean(read):
    text = "Station,Software vendor,Go-live\nBirch,A,2024-01-01\n,B,2024-02-01\n007,,\n"
    rows = read("vendors", text, fill_down=True).frame.rows()
    assert rows == [("Birch", "A", day(1), None), ("Birch", "B", day(2), None)]
    rows = read("taxes", "time,product,duty\n2024-01-01,Diesel,0.5\n,,0.6\n", fill_down=True).frame.rows()
    assert rows == [(None, day(1), 0.6), ("Diesel", day(1), 0.5)]


def test_vendors_with_owners_spellings_and_ends(read):
    text = "Store,Vendor,Start,End\n7,Acme,01/02/2024,31/03/2024\nalder,ACME,01/03/2024,\nBirch,none,,\n"
    table = read("vendors", text + "Cedar,Acme,01/03/2024,\n")
    assert table.frame.rows() == [("007", "ACME", day(2), day(3, 31)), ("Alder", "ACME", day(3), None)]
    assert "'Cedar' is no seller" in table.reading.warnings[0]


def test_a_long_file_of_vendors_reads_as_a_short_one_does(read, monkeypatch):
    text = "seller,vendor,start,end\n" + "Birch,Acme,2024-02-01,2024-03-31\n" * 20
    monkeypatch.setattr(delimited, "PROFILED_ROWS", 10)
    assert read("vendors", text).frame.rows() == [("Birch", "Acme", day(2), day(3, 31))]


@pytest.mark.parametrize(
    ("role", "text", "message"),
    [
        ("deflator", "time,index\n2024-01-01,0.3\n2024-06-01,-0.1\n", "not its rate of change"),
        ("deflator", "time,index\n2023-01-01,100\n2023-02-01,101\n", "runs from 2023-01-01 to 2023-02-01"),
        ("deflator", "time,index\n2024-01-01,100\n2024-01-01,90\n2024-06-01,99\n", "Keep one index"),
        ("deflator", "time,food,fuel\n2024-01-01,100,100\n", "Name that column 'index'"),
        ("deflator", "period,index\n1,100\n2,101\n", "numbered periods"),
        ("taxes", "time,rate\n2024-01-01,20\n", "Write 20% as 0.2"),
        ("taxes", "time,rate\n2024-01-01,0.1\n2024-02-01,high\n2024-03-01,0.1\n", "is not a number"),
        ("taxes", "time,tax\n2024-01-01,0.2\n", "'duty' .* 'rate'"),
        ("taxes", "time,duty\n2024-01-01,0.2\n2024-01-01,0.3\n", "differs from another duty"),
        ("taxes", "time,duty\n2025-01-01,0.2\n", "after the last price"),
        ("vendors", "seller,vendor,start\nBirch,A,2024-01-01\n007,A,\n", "any date before the prices"),
        ("vendors", "seller,vendor,start,end\nBirch,A,2024-02-01,2024-01-01\n", "on or after the start"),
        ("vendors", "seller,vendor,start\nBirch,A,2024-01-01\nBirch,B,2024-01-01\n", "two vendors at once"),
        ("vendors", "seller,vendor,start\nBirch,A,2024-01-01\n007,,2024-02-01\n", "or write 'none'"),
        ("vendors", "vendor,start\nA,2024-01-01\n", "'seller' or 'owner'"),
        ("vendors", "seller,vendor,start\nCedar,A,2024-01-01\n", "is no seller of the prices"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, role, text, message):
    with pytest.raises(InputError, match=message):
        read(role, text)


@pytest.mark.parametrize("method", ["aac-0.3.0"])
@pytest.mark.parametrize("role", LEVEL_READERS)
def test_a_released_method_refuses_what_it_cannot_use(method, role):
    with pytest.raises(InputError, match=f"{method} cannot use --{role}"):
        audit_prices(PRICES, method=method, **{role: "unread.csv"})


@pytest.mark.slow
def test_a_control_may_come_from_the_costs():
    rng = np.random.default_rng(1)
    prices, costs = fuel(rng, 104)
    freight = rng.normal(0, 0.02, (104, 1)) + 0.15 * (np.arange(104) >= 52)[:, None]
    frame = weekly(prices + freight, costs).drop("cost")
    given = pl.DataFrame({"time": weeks(104), "cost": costs[:, 0], "Freight": freight[:, 0]})
    options = {"reference": "2015-01-05..2016-01-03", "costs": given}
    assert audit_prices(frame, **options).markets[0].level.reference.finding
    result = audit_prices(frame, control="freight", **options)
    assert not result.markets[0].level.reference.finding
    beside = frame.join(given.select("time", freight="Freight"), on="time")
    assert audit_prices(beside, control="freight", **options).input_hash == result.input_hash
    with pytest.raises(InputError, match="has no column 'rent'"):
        audit_prices(frame, control="rent", **options)


@pytest.mark.slow
def test_a_vendor_finding_is_reported_and_replays(tmp_path):
    files = {name: tmp_path / name for name in ("prices.csv", "vendors.csv")}
    for frame, path in zip(towns(np.random.default_rng(1), 0.05, count=40), files.values(), strict=True):
        frame.with_columns(pl.col(pl.String).replace("V0", "<b>V0")).write_csv(path)
    out, log = tmp_path / "out", tmp_path / "log.jsonl"
    result = audit_prices(files["prices.csv"], vendors=files["vendors.csv"], out=out, log=log, report="html")
    assert (result.outcome, result.reasons[0]) == ("findings", result.vendors.summary)
    assert result.parameters["vendors"]["alpha"] == 0.025 and rerun(result.options, files)[0] == result
    page = (out / "report.html").read_text()
    assert "Prices before and after rivals shared a vendor" in page and "&lt;b&gt;V0" in page
