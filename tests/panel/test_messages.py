"""The reader's errors, warnings and notes as data, from which an interface can make its own wording."""

import pytest

from tests.panel.support import read, series, write
from undercut import InputError, read_prices
from undercut.core.messages import Interface, Option
from undercut.panel.options import ReadOptions
from undercut.panel.side_tables.costs import read_costs
from undercut.panel.side_tables.products import join_products, read_products

HEADER = "time,seller,price\n"
UNBRANDED = "time,seller,price,owner,product\n13/01/2024,a,1,Independent,x\n13/01/2024,b,1,Independent,y\n"


class NoOptions(Interface):
    def offers(self, option):
        return False


def by_code(table):
    assert sorted(table.messages) == sorted([*table.reading.warnings, *table.reading.notes])
    assert table.warnings == table.reading.warnings
    return {message.code: message for message in table.messages}


@pytest.mark.parametrize(
    ("text", "options", "code", "asked"),
    [
        (HEADER + "03/04/2024,a,1\n", {}, "ambiguous_date", "date_order"),
        (HEADER + '1,a,"1,234"\n', {}, "ambiguous_decimal_mark", "decimal"),
        (HEADER + "1,a,1\n", {"price": "{x}"}, "no_column", "price"),
        (HEADER + "1,a,1\n", {"only": "seller=b"}, "no_such_value", "only"),
        ("when,seller,price\nx,a,1\n", {}, "unknown_columns", "time time_from_filename"),
        ("time,seller,x\n1,a,1\n", {}, "unknown_columns", "price price wide"),
        ("2024-01-01,a,1\n2024-01-02,a,1\n", {}, "no_header", "columns"),
        (HEADER, {}, "empty_file", ""),
    ],
)
def test_an_error_has_a_code_and_its_advice_can_be_left_out(text, options, code, asked):
    with pytest.raises(InputError) as raised:
        read(text, **options)
    error = raised.value
    assert (error.code, error.values["file"]) == (code, "prices.csv")
    assert [option.key for option in error.message.options] == asked.split()
    assert "--" not in NoOptions().word(error.message)


def test_a_warning_proposes_a_value_and_a_note_holds_the_order_of_dates():
    messages = by_code(read(UNBRANDED.replace("13/01/2024,b", "02/01/2024,b")))
    assert messages["unbranded_owner"].options == (Option("independent", value="Independent"),)
    assert messages["date_order"].values == {"order": "dmy"}
    assert messages["assumed_utc"].options == (Option("timezone"),)


def test_a_warning_about_a_cell_holds_its_place():
    values = by_code(read(series([1.5, "{cheap}", 1.5])))["unreadable_cell"].values
    assert (values["row"], values["column"], values["cell"]) == (3, "price", "'{cheap}'")


def test_messages_outlast_filtering_and_joining():
    panel = read_prices(read(UNBRANDED), only="product=x")
    assert "unbranded_owner" in by_code(panel)
    items = read_products(write("product,item\nx,one\nz,one\n", "items.csv"), ReadOptions(), panel)
    assert {"unbranded_owner", "not_in_prices", "joined_products"} <= by_code(
        join_products(panel, items)
    ).keys()


def test_a_side_table_has_its_own_messages():
    panel = read(HEADER + "2024-01-01,a,2\n2024-01-03,a,2\n")
    costs = read_costs(write("time,cost\n2024-01-02,1\n", "costs.csv"), ReadOptions(), panel)
    assert by_code(costs)["late_costs"].values["instant"] == "2024-01-02T00:00:00Z"
