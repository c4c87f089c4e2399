"""Files that once gave a wrong value, or passed over something that matters, with no word."""

import pytest

from tests.panel.support import column, read, series, times, warnings, write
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
