import json

import pandas as pd
import polars as pl
import pytest

from tests.panel.support import column, read, refusal, warnings, workbook, write
from undercut import read_prices


def with_prices(*texts, separator="\t"):
    rows = [("time", "seller", "price"), *(("2024-01-01", f"s{n}", f'"{t}"') for n, t in enumerate(texts))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, 1234.5)
            for text in ("1,234.50", "1.234,50", "1 234,5", "1\u202f234,5", "1'234.5", "1.2345E3")
        ),
        *(
            (text, 1.29)
            for text in ("$1.29", "1,29 €", "R$ 1,29", "EUR 1.29", "1.29 USD/gal", "１.２９", " +1.29 ")
        ),
        ("1,23,456.5", 123456.5),
        ("1.234.567", 1234567),
        ("129.9c", 129.9),
        ("12,-", 12),
        (".5", 0.5),
        ("0,899", 0.899),
        ("1.329", 1.329),
        ("1.32⁹", 1.329),
        ("1.329e2", 132.9),
    ],
)
def test_spellings(text, expected):
    assert column(read(with_prices(text)), "price") == [expected]


@pytest.mark.parametrize(
    "text", ["about 3", "1.2k", "3 for 2", "1-2", "1.2.3", "12,34,5", "inf", "1e999", "1 2"]
)
def test_what_is_not_one_number_is_counted_and_named(text):
    panel = read(with_prices(2, text, 2))
    assert panel.reading.dropped == {"unreadable price": 1}
    assert f"row 3, column 'price': '{text}'" in warnings(panel)


def test_blanks_and_placeholders_are_counted_apart():
    panel = read(with_prices(2, "", "-", "N/A", "#DIV/0!", 0, "-0.001", "(1.5)"))
    assert panel.reading.dropped == {"blank price": 4, "placeholder price of zero or less": 3}


def test_a_lone_comma_needs_evidence_or_the_option():
    assert "'1,329' could be 1.329 or 1329" in (message := refusal(with_prices("1,329")))
    assert "--decimal" in message
    assert column(read(with_prices("1,329"), decimal="point"), "price") == [1329]
    assert column(read(with_prices("1,329"), decimal="comma"), "price") == [1.329]
    assert column(read(with_prices("1,329", "1,33")), "price") == [1.329, 1.33]
    assert column(read(with_prices("1,329", "999.5")), "price") == [1329, 999.5]
    assert column(read(with_prices("1,329", separator=";")), "price") == [1.329]


def test_a_lone_point_is_decimal_unless_there_is_cause_for_doubt():
    assert column(read(with_prices("1.020", "999,5")), "price") == [1020, 999.5]
    assert "--decimal" in refusal(with_prices("1.020", "980", "990"))
    assert "--decimal" in refusal(with_prices("1.020", "1,020", separator=";"))
    assert column(read(with_prices("1.020", "980", "990"), decimal="comma"), "price") == [1020, 980, 990]
    assert column(read(with_prices("1.999", "2", "3")), "price") == [1.999, 2, 3]


def test_other_columns_are_evidence():
    assert column(read("time;seller;price;quantity\n1;a;1,5;1.200\n"), "quantity") == [1200]


def test_each_file_has_its_own_decimal_mark():
    files = [
        write("time;seller;price\n1;a;1,329\n2;a;1,33\n", "de.csv"),
        write("time,seller,price\n1,b,1.329\n", "en.csv"),
    ]
    assert column(read_prices(files), "price") == [1.329, 1.33, 1.329]


def test_mixed_units_get_a_warning():
    assert "'$', '€'" in warnings(read(with_prices("$1.5", "1.5 €")))


def test_a_column_of_words_is_refused():
    assert "row 2, column 'price': 'low'" in refusal(with_prices("low", "high", 1))


def test_optional_columns_keep_their_rows():
    text = "time,seller,price,cost,promo\n1,a,2,1,yes\n2,a,2,-1,No\n3,a,2,tbc,\n4,a,2,,1\n"
    panel = read(text, control="Promo")
    assert column(panel, "cost") == [1, None, None, None]
    assert column(panel, "control:promo") == [1, 0, None, 1]
    assert sum(panel.reading.repaired.values()) == 2


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("£1.10", "95p", "£1.05p"), [1.1, 0.95, 1.05]),
        (("$1.29", "99¢", "89 cents"), [1.29, 0.99, 0.89]),
        (("1.10", "95p"), [1.1, 0.95]),
        (("129.9", "131.9p", "99.9p"), [129.9, 131.9, 99.9]),
        (("$1.29", ".99¢"), [1.29, 0.99]),
        (("12:90 kr", "13 kr"), [12.9, 13]),
        (("95p", "85p"), [95, 85]),
        (("1€99", "2 € 05", "1,89 €"), [1.99, 2.05, 1.89]),
        (("2/$5.00", "3 for $6", "2 pour 4,50 $", "Any 2 for 5.00"), [2.5, 2, 2.25, 2.5]),
        (("Was $3.29 Now $2.79", "$2.79 (was $3.29)", "NOW 2.79", "$2.79, save $0.50"), [2.79] * 4),
        (("Was £1.10, now 95p", "£1.10"), [0.95, 1.1]),
        (("2,49 € statt 2,99 €", "nur 2,49 €"), [2.49, 2.49]),
    ],
)
def test_prices_as_shops_write_them(texts, expected):
    assert column(read(with_prices(*texts, separator=";")), "price") == expected


@pytest.mark.parametrize(
    "text", ["Was $3.29", "$3.29 $2.79", "$1 off", "1/2", "$3 or 2/$5", "from $2", "2 for $5 each"]
)
def test_an_offer_with_no_one_price_is_not_guessed(text):
    assert read(with_prices(2, text, 2)).reading.dropped == {"unreadable price": 1}


def test_typed_numbers_stay_typed_beside_text(tmp_path):
    rows = [["time", "seller", "price"], [1, "a", 1.709], [2, "a", "1,719"], [3, "a", "1,73"]]
    assert column(read(workbook(Data=rows)), "price") == [1.709, 1.719, 1.73]
    assert column(read(workbook(Data=rows[:3])), "price") == [1.709, 1.719]
    assert column(read(json.dumps(rows), decimal="comma"), "price") == [1.709, 1.719, 1.73]
    assert column(read_prices(pd.DataFrame(rows[1:], columns=rows[0])), "price") == [1.709, 1.719, 1.73]
    pl.DataFrame(rows[1:2], rows[0], orient="row").write_parquet(tmp_path / "typed")
    files = [tmp_path / "typed", write("time;seller;price\n2;a;1,719\n")]
    assert column(read_prices(files, decimal="comma"), "price") == [1.709, 1.719]
    dear = [rows[0], [1, "a", 980.5], [2, "a", "1,020"]]
    assert column(read(workbook(Data=dear)), "price") == [980.5, 1020]
