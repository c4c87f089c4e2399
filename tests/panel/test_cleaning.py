import numpy as np
import pytest

from tests.panel.support import column, read, refusal, series, warnings, write
from undercut.api.read import read_inputs
from undercut.panel.checks import outliers
from undercut.panel.checks.gaps import find_gaps
from undercut.panel.options import ReadOptions

CALM = [1.5, 1.52, 1.49, 1.5, 1.55, 1.51, 1.5, 1.48, 1.5, 1.53]


def test_duplicates_and_conflicts_are_counted_whatever_the_order():
    lines = ["1,a,1.5", "2,a,1.9", "2,a,1.6", "2,a,1.6", "3,a,1.7"]
    for ordered in (lines, lines[::-1]):
        panel = read("time,seller,price\n" + "\n".join(ordered))
        assert column(panel, "price") == [1.5, 1.6, 1.7]
        assert panel.reading.dropped == {"duplicate row": 1, "conflicting price at the same time": 1}
        assert "'1.9' conflicts" in warnings(panel)


def test_conflicts_that_a_column_explains_name_it():
    rows = "".join(
        f"{day},a,{price},{grade}\n" for day in range(5) for grade, price in (("x", 1), ("y", 1.2))
    )
    assert "They differ in 'grade'. Name that column with --product" in refusal(
        "time,seller,price,grade\n" + rows
    )


def test_products_that_alternate_without_conflict_get_a_warning():
    rows = "".join(f"{day},a,{1.5 + day % 2 / 5 + day / 1000},{day % 2},{day % 3}\n" for day in range(40))
    panel = read("time,seller,price,grade,shift\n" + rows)
    assert "'grade'" in warnings(panel)
    assert "'shift'" not in warnings(panel)


@pytest.mark.parametrize(
    ("faults", "reason"),
    [
        ({4: 15.5}, outliers.OFF_SCALE),
        ({0: 150}, outliers.OFF_SCALE),
        ({8: 0.153}, outliers.OFF_SCALE),
        ({4: 155, 5: 151}, outliers.OFF_SCALE),
        ({3: 1500, 5: 15.1}, outliers.OFF_SCALE),
        ({4: 9.999, 5: 9.999, 6: 9.999}, outliers.PLACEHOLDER),
    ],
)
def test_errors_are_left_out_with_their_rows(faults, reason):
    text = series(faults.get(n, price) for n, price in enumerate(CALM))
    panel = read(text)
    assert panel.reading.dropped == {reason: len(faults)}
    assert [sample.row for sample in panel.reading.samples[reason]] == [n + 2 for n in faults]
    assert read(text, keep_outliers=True).reading.suspect == {reason: len(faults)}


@pytest.mark.parametrize(
    "prices",
    [
        [round(1.1**n, 2) for n in range(80)],
        [20, 20, 10, 20, 20, 20],
        [9.99, 9.99, 2.49, 2.49, 9.99],
        [1, 10] * 10,
        np.random.default_rng(1).uniform(0.1, 10, 200).round(2),
    ],
    ids=["inflation", "half price", "sale", "cycle", "volatile"],
)
def test_real_moves_are_kept(prices):
    assert read(series(prices)).reading.dropped == {}


def test_a_change_of_unit_is_kept_with_a_warning():
    panel = read(series([*CALM, *(100 * price for price in CALM)]))
    assert panel.reading.suspect == {outliers.NEW_UNIT: 1}
    assert "row 12" in warnings(panel)
    rivals = read("time,seller,price\n1,a,1.5\n1,b,1.52\n1,c,151\n")
    assert rivals.reading.suspect == {outliers.OTHER_UNIT: 1}


def test_gaps_are_reported():
    days = [*range(20), *range(34, 50)]
    panel = read("time,seller,price\n" + "".join(f"{day},a,1\n" for day in days))
    assert "1 gap with no price from any seller. The longest is 15 periods, from 19" in warnings(panel)
    busy = np.sort(np.random.default_rng(0).uniform(0, 90 * 86_400, 400))
    assert len(find_gaps(busy)[0]) == 0


def test_names_that_look_alike_are_one():
    names = ["Café X", "Cafe\u0301 X", " Café\xa0 X\u200b", "CAFÉ X"]
    panel = read("time,seller,price\n" + "".join(f"{n},{name},1\n" for n, name in enumerate(names)))
    assert column(panel, "seller") == ["Café X"] * 4
    assert panel.reading.repaired == {"seller in another letter case": 1}


def test_sellers_that_differ_in_case_and_price_at_once_are_two():
    panel = read("time,seller,owner,price\n1,aB,aB,1\n1,Ab,Ab,1.1\n")
    assert column(panel, "seller") == column(panel, "owner") == ["Ab", "aB"]


def test_markets_are_joined_only_on_request():
    text = "time,seller,market,price\n1,a,Lurnea,1\n1,b,LURNEA,1\n"
    assert (read(text).reading.markets, read(text, ignore_case=True).reading.markets) == (2, 1)
    assert "--ignore-case" in warnings(read(text))


def test_owners_change_carry_over_blanks_and_default_to_the_seller():
    panel = read("time,seller,owner,price\n1,a,,1\n2,a,X,1\n3,a,,1\n4,a,Y,1\n1,b,n/a,1\n")
    assert column(panel, "owner") == ["X", "X", "X", "Y", "b"]
    assert panel.reading.suspect == {"owner changes": 1}


def test_unbranded_sellers_can_be_made_rivals():
    text = "time,seller,owner,price\n1,a,Independent,1\n1,b,Independent,1\n"
    assert "--independent 'Independent'" in warnings(read(text))
    assert column(read(text, independent="independent"), "owner") == ["a", "b"]


def market(own, rival=CALM):
    sellers = {"a": own, "b": rival, "c": [round(1.02 * price, 3) for price in rival]}
    return "time,seller,price\n" + "".join(series(p, s).partition("\n")[2] for s, p in sellers.items())


@pytest.mark.parametrize(
    ("own", "dropped"),
    [
        ([9.999] * 10, {outliers.PLACEHOLDER: 10}),
        ([0.005] * 10, {outliers.PLACEHOLDER: 10}),
        ([888] * 10, {}),
        ([0.4, *CALM[1:]], {}),
        ([*CALM[:3], 0.4, 0.4, *CALM[5:]], {}),
        ([5.5] * 10, {}),
    ],
)
def test_rivals_stand_in_for_neighbours(own, dropped):
    assert read(market(own)).reading.dropped == dropped
    assert read(series(own)).reading.dropped == {}


@pytest.mark.parametrize(
    "odd", [{4: 0.35}, {0: 7.5}, {9: 15.3}, {9: 0.05}, {3: 15.1, 4: 15.9}, {3: 666, 4: 666}]
)
def test_an_odd_price_is_data_unless_the_next_one_undoes_a_slip(odd):
    panel = read(market([odd.get(n, price) for n, price in enumerate(CALM)]))
    assert panel.reading.dropped == {} and panel.reading.suspect and panel.reading.warnings


def test_a_cut_that_sales_confirm_is_real():
    sale = [*CALM[:4], 0.15, *CALM[5:]]
    for sold, dropped in ((900, {}), (110, {outliers.OFF_SCALE: 1})):
        rows = (f"{n},a,{price},{sold if price == 0.15 else 100 + n}\n" for n, price in enumerate(sale))
        assert read("time,seller,price,quantity\n" + "".join(rows)).reading.dropped == dropped


def test_a_closing_full_stop_or_wide_letters_make_no_new_name():
    text = "time,seller,price\n1,Alder Ltd,1\n2,Alder Ltd,1\n3,Alder Ltd.,1\n4,Ａlder Ltd,1\n"
    costs = write("time,seller,cost\n1,ＡＬＤＥＲ Ltd.,0.5\n", "costs.csv")
    panel, tables = read_inputs(write(text), ReadOptions(), {"costs": costs})
    assert {*panel.frame["seller"], *tables["costs"].frame["seller"]} == {"Alder Ltd"}
    assert "are kept apart" in warnings(read(text + "3,Alder Ltd,2\n"))
    assert "closing full stop" in warnings(read("time,seller,market,price\n1,a,Ulm,1\n1,b,Ulm.,1\n"))
