import bz2
import gzip
import io
import json
import zipfile
from datetime import datetime, time
from unittest.mock import Mock

import pandas as pd
import polars as pl
import puremagic
import pytest

from tests.panel.support import column, read, refusal, times, workbook, write
from undercut import InputError, read_prices
from undercut.panel import limits
from undercut.panel.formats import delimited
from undercut.panel.model import panel_digest

RECORDS = [
    {"time": "2024-01-01 10:00:00", "seller": "Köln €", "price": 1.329},
    {"time": "2024-01-02 11:30:00", "seller": "007", "price": 1.23456789012345},
    {"time": "2024-01-02 11:30:00", "seller": "7", "price": 1.5},
]
FRAME = pl.DataFrame(RECORDS)
TYPED = FRAME.with_columns(pl.col("time").str.to_datetime())
CSV = FRAME.write_csv()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def parquet(frame):
    frame.write_parquet(data := io.BytesIO())
    return data.getvalue()


SHEET = [["Prices"], [], TYPED.columns, *TYPED.rows()]
FILES = {
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "zip": zipped({"a/1.csv": FRAME[:1].write_csv(), "2.json": FRAME[1:].write_json(), "__MACOSX/x": "\0"}),
    "xlsx": workbook(Notes=[["Read me"]], Data=SHEET),
    "parquet": parquet(TYPED),
    "json": json.dumps(RECORDS, indent=2),
    "json lines": FRAME.write_ndjson(),
    "json envelope": json.dumps({"count": 3, "tags": ["x"], "result": {"rows": RECORDS}}),
    "json by seller": json.dumps(
        [{"seller": r["seller"], "log": [{"time": r["time"], "price": r["price"]}]} for r in RECORDS]
    ),
    "json by column": json.dumps(FRAME.to_dict(as_series=False)),
    **{
        f"pandas {orient}": pd.DataFrame(RECORDS).to_json(orient=orient, double_precision=14)
        for orient in ("columns", "split", "table")
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_under_any_extension(kind):
    panel = read_prices(write(FILES[kind], "prices.dat"))
    assert panel.frame.select("seller", "price").rows() == [
        ("007", 1.23456789012345),
        ("7", 1.5),
        ("Köln €", 1.329),
    ]
    assert panel_digest(panel) == panel_digest(read(CSV))


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        TYPED.lazy(),
        TYPED.cast({"seller": pl.Categorical, "time": pl.Datetime("ns")}),
        TYPED.with_columns(pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata")),
        pd.DataFrame(RECORDS),
        pd.DataFrame(TYPED.to_dicts()).astype({"seller": "category", "price": "Float64"}).set_index("time"),
        pd.DataFrame(TYPED.to_dicts()).set_index("time").tz_localize("UTC").tz_convert("Europe/Berlin"),
        pd.DataFrame(TYPED.to_dicts()).set_index("time").tz_localize("UTC"),
        pd.DataFrame(RECORDS).set_index(["time", "seller"])["price"],
    ],
)
def test_data_frames(frame):
    assert panel_digest(read_prices(frame)) == panel_digest(read(CSV))


def test_a_pandas_frame_keeps_its_bare_offset():
    frame = pd.DataFrame(TYPED.to_dicts()).set_index("time").tz_localize("UTC").tz_convert("+05:30")
    panel = read_prices(frame)
    assert (panel.timezone, panel_digest(panel)) == ("+05:30", panel_digest(read(CSV)))


def test_json_with_a_list_for_each_seller_loses_none():
    lists = {"a": [{"time": 1, "price": 1}, {"time": 2, "price": 1}], "b": [{"time": 1, "price": 1.5}]}
    assert column(read(json.dumps(lists), seller="key"), "seller") == ["a", "a", "b"]


def test_types_do_not_leak_into_values():
    frame = pl.DataFrame(
        {"time": [1, 2], "seller": [7.0, None], "price": pl.Series([1.329, 1], dtype=pl.Float32)}
    )
    assert read_prices(frame).frame.select("seller", "price").rows() == [("7", 1.329)]


def test_a_large_file_reads_as_a_small_one_does(monkeypatch):
    rows = (f"2024-01-{1 + n // 20:02} 10:00,{' ' if n == 7 else n % 20},1.{n % 3}5\n" for n in range(400))
    text = "time,seller,price\n" + "".join(rows)
    small = read(text)
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 0)
    assert read(text).reading == small.reading
    assert panel_digest(read_prices([write(text, "1.csv"), write(text, "2.csv")])) == panel_digest(small)


def test_sheets():
    book = workbook(Petrol=SHEET, Diesel=SHEET[:4])
    assert "'Petrol', 'Diesel'. Choose with --sheet" in refusal(book)
    assert read(book, sheet="diesel").reading.rows_read == read(book, sheet=2).reading.rows_read == 1
    assert read(book, sheet=[1, 2]).reading.rows_read == 4
    assert "no sheet 'Gas'" in refusal(book, sheet="Gas")


def test_a_sheet_keeps_its_row_numbers_and_joins_a_date_to_a_time():
    rows = {
        3: ["Date", "Time", "Seller", "Price"],
        4: [datetime(2024, 3, 4), time(9, 30), 12, 1.5],
        6: ["", "", 12],
    }
    panel = read(workbook(Data=rows))
    assert (times(panel), column(panel, "seller")) == (["2024-03-04 09:30:00"], ["12"])
    assert panel.reading.samples["blank time"][0].row == 7


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["Plain", "ÃÕ€™½°ç", "ö€É–"])
def test_names_need_not_look_like_prose(encoding, name):
    assert column(read(f"time,seller,price\n1,{name},1\n".encode(encoding)), "seller") == [name]


def test_other_encodings_need_the_option():
    text = "time,seller,price\n1,Łódź,1\n".encode("cp1250")
    assert column(read(text, encoding="cp1250"), "seller") == ["Łódź"]
    assert "is not utf-8 text" in refusal(text, encoding="utf8")
    assert "not a text encoding" in refusal(text, encoding="base64")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (FILES["gzip"][:-12], "damaged"),
        (FILES["xlsx"][:-200], "damaged"),
        (FILES["parquet"][:-20], "damaged"),
        (FILES["json"][:-20], "is not valid JSON"),
        (bytes(range(128)) * 9, "not a table"),
        ("[" * 100_000, "damaged"),
        ("<!DOCTYPE html><title>404</title>", "web page"),
        (b"<stata_dta><header><release>118</release>\xff\0", "export delimited"),
        (
            CSV + "2024-01-03," + "x" * 10_001 + ",1\n",
            "row 5, column 'seller': a cell is longer than the limit",
        ),
        (CSV + "x" * 200_000, "line 5: a cell is longer than the limit"),
        ("a," * 20_001 + "\n", "the limit is 20,000"),
        (workbook(Data={0: SHEET[2], 1_000_000: [None] * 999 + [1]}), "past the limit"),
    ],
    ids=range(12),
)
def test_damage_and_limits(data, expected):
    assert expected in refusal(data)


@pytest.mark.parametrize(
    "pack", [gzip.compress, lambda data: zipped({"a.csv": data}), lambda data: zipped({"xl/a": data})]
)
def test_a_packed_bomb_is_refused(pack, monkeypatch):
    monkeypatch.setattr(limits, "PACKING_ALLOWANCE_BYTES", 1000)
    assert "unpacks to more than" in refusal(pack(bytes(2_000_000)))


@pytest.mark.parametrize("kind", ["utf-8-sig", "xlsx", "parquet", "json"])
def test_too_many_rows_are_refused(kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert "the limit is 2. Split it" in refusal(FILES[kind])


@pytest.mark.parametrize(
    ("data", "expected"),
    [("gone.csv", "cannot be read"), (".", "has no files"), ([], "Give the prices"), (5, "Give the prices")],
)
def test_what_is_not_a_file(data, expected):
    with pytest.raises(InputError, match=expected):
        read_prices(data)


@pytest.mark.parametrize("answer", [{"side_effect": puremagic.PureError}, {"return_value": []}])
def test_a_file_of_no_known_kind_is_refused_under_either_version_of_puremagic(answer, monkeypatch):
    data = bytes(range(1, 9)) * 40
    assert "is not a table" in refusal(data)
    monkeypatch.setattr(puremagic, "magic_string", Mock(**answer))
    assert "is not a table" in refusal(data)
