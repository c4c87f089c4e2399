import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.panel.support import read, workbook, write
from tests.panel.test_formats import FILES
from undercut import InputError, read_prices
from undercut.panel.export import export_panel
from undercut.panel.model import frame_digest, panel_digest

pytestmark = pytest.mark.slow

NAMES = ["007", "7", "Köln, Süd", 'Joe\'s "Gas"', "a;b", "=1+1", "-x", "@home", "NA", "São Paulo", "1e3"]
# The 25th settles whether the day or the month comes first.
START = datetime(2024, 3, 25, 12, tzinfo=UTC)
ZONE = ZoneInfo("Europe/Berlin")

TIMES = [
    (lambda t: t.isoformat(), {}),
    (lambda t: t.astimezone(ZONE).isoformat(" "), {}),
    (lambda t: f"{t.astimezone(timezone(-timedelta(hours=3.5))):%a, %d %b %Y %T %z}", {}),
    (lambda t: f"{t.astimezone(ZONE):%d.%m.%Y %T}", {"timezone": "Europe/Berlin"}),
    (lambda t: f"{t:%d/%m/%Y %I:%M:%S %p}", {}),
    (lambda t: f"{t.month}/{t.day}/{t:%y} {t.hour}:{t:%M:%S}", {}),
    (lambda t: f"{t:%B %d, %Y %T}", {}),
    (lambda t: f"{t.timestamp():.0f}", {}),
    (lambda t: f"{t.timestamp() * 1000:.0f}", {}),
    (lambda t: f"{t.timestamp() / 86_400 + 25_569:.8f}", {}),
]
PRICES = [
    str,
    "${:,.2f}".format,
    "{:.6e}".format,
    lambda p: f"{p:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda p: f"{p:,.2f}".translate(str.maketrans(",.", "\xa0,")),
]
HEADERS = [["time", "seller", "product", "price"], ["DATE ", " Station", "Fuel Type", "Price (EUR)"]]


@st.composite
def panels(draw):
    key = st.tuples(st.integers(1, 20 * 86_400), st.sampled_from(NAMES), st.sampled_from(["E10", "Diesel"]))
    prices = draw(st.dictionaries(key, st.integers(90_000, 120_000), max_size=25))
    prices[0, NAMES[0], "E10"] = 100_050
    return [(START + timedelta(seconds=s), *names, cents / 100) for (s, *names), cents in prices.items()]


@st.composite
def saved(draw, rows):
    """The bytes of a file that holds these rows, and the options that it needs."""
    (spell_time, options), spell_price = draw(st.sampled_from(TIMES)), draw(st.sampled_from(PRICES))
    body = [
        [spell_time(t), seller, product, spell_price(p)]
        for t, seller, product, p in draw(st.permutations(rows))
    ]
    order = draw(st.permutations(range(4)))
    header, *body = ([row[n] for n in order] for row in [draw(st.sampled_from(HEADERS)), *body])
    kind = draw(st.sampled_from(["text", "text", "text", "json", "xlsx"]))
    if kind == "json":
        return json.dumps([dict(zip(header, row, strict=True)) for row in body]), options
    titles = draw(st.sampled_from([[], [["Fuel prices, 2024"], []], [["Exported", "2024-05-01"]]]))
    body.insert(draw(st.integers(0, len(body))), [])
    if kind == "xlsx":
        return workbook(Data=[*titles, header, *body]), options
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows([*titles, header, *body])
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return gzip.compress(data) if draw(st.booleans()) else data, options


@settings(max_examples=120)
@given(panels(), st.data())
def test_random_panels_in_random_spellings_read_back_equal(rows, data):
    content, options = data.draw(saved(rows))
    panel = read(content, **options)
    assert sorted(panel.frame.select("time", "seller", "product", "price").rows()) == sorted(rows)
    clean = read_prices(pl.DataFrame(rows, HEADERS[0], orient="row"))
    assert panel_digest(panel) == panel_digest(clean)


messy_rows = st.lists(
    st.tuples(
        st.integers(1, 12),
        st.sampled_from(["a", "A", "=b", "'=b", "東京"]),
        st.sampled_from(["x", "X", "y", None]),
        st.sampled_from([1.5, 1.5, 1.6, 1.7, 15.0, 0.4, 9.999, 0.0, None]),
        st.sampled_from([1.0, 0.0, None]),
    ),
    max_size=40,
).map(lambda rows: [(0, "first", "x", 1.5, 1.0), *rows])
MESSY = {"time": pl.Int64, "seller": pl.String, "owner": pl.String, "price": pl.Float64, "cost": pl.Float64}


@settings(max_examples=80)
@given(messy_rows, st.data())
def test_every_row_is_accounted_for_in_any_order_and_the_export_reads_back(rows, data):
    panel = read_prices(pl.DataFrame(rows, MESSY, orient="row"))
    assert (
        panel.reading.rows_kept + sum(panel.reading.dropped.values()) == panel.reading.rows_read == len(rows)
    )
    shuffled = pl.DataFrame(data.draw(st.permutations(rows)), MESSY, orient="row")
    assert panel_digest(read_prices(shuffled)) == panel_digest(panel)
    assert panel_digest(read(export_panel(panel))) == panel_digest(panel)


@pytest.mark.parametrize(
    "kind", ["utf-8-sig", "utf-16", "gzip", "zip", "xlsx", "parquet", "json", "json lines"]
)
@settings(max_examples=40)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(kind, data):
    content = bytearray(FILES[kind] if isinstance(FILES[kind], bytes) else FILES[kind].encode())
    junk = st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n", b"\0", b"{", b"[]", b"9" * 30, b":"])
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.sampled_from([0, 1, 1, 3, 20, 10_000]))] = data.draw(junk)
    try:
        outcome = read_prices(write(bytes(content))).reading.rows_kept > 0
    except InputError as error:
        outcome = "prices.csv" in str(error)
    assert outcome


def test_the_digest_sees_every_change_and_no_spelling():
    frame = pl.DataFrame({"name": ["a", "a", "b"], "value": [0.0, None, 2.0]})
    assert frame_digest(frame.cast({"name": pl.Enum(["b", "a"])})[:, ::-1]) == frame_digest(frame)
    changes = [{"name": ["a", "b", "b"]}, {"value": [None, 0.0, 2.0]}, {"value": [0.0, None, 2.0000000001]}]
    changed = [frame.update(pl.DataFrame(change), include_nulls=True) for change in changes]
    assert len({frame_digest(one) for one in [frame, frame.rename({"value": "cost"}), *changed]}) == 5
