"""A side file is never treated as if it covered dates or markets that it does not."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import case_of, fuel, table, verdicts, weeks
from undercut import audit_prices
from undercut.audit.level.averages import average_cost
from undercut.audit.timeline import WEEK
from undercut.core.errors import InputError

CASES = Path(__file__).parent / "level" / "cases"
PRICES, COSTS = fuel(np.random.default_rng(0), 104)
FRAME = table(PRICES, weeks(104))
COST_ROWS = pl.DataFrame({"time": weeks(104), "cost": COSTS[:, 0]})
TWO_MARKETS = pl.concat(FRAME.with_columns(market=pl.lit(name)) for name in ("AT", "DE"))


def refusal(frame, **files):
    with pytest.raises(InputError) as caught:
        case_of(frame, **files)
    return caught.value


def audit_case(prices, **files):
    paths = {role: CASES / f"{name}.csv.gz" for role, name in files.items()}
    return audit_prices(CASES / f"{prices}.csv.gz", reference="2023-01-02..2023-12-31", **paths)


def index(values):
    return pl.DataFrame({"time": weeks(104)[::4], "index": values})


def test_a_rebased_index_is_refused_at_its_break():
    with pytest.raises(InputError, match=r"on 2024-02-26 it moves by -15\.8% from 103\.209") as caught:
        audit_case("honest", deflator="rebased-index")
    assert caught.value.code == "index_rebased"


@pytest.mark.parametrize(("factor", "refused"), [(0.95, True), (1.2, True), (1.04, False)])
def test_a_break_either_way_is_named(factor, refused):
    broken = index(100 * 1.002 ** np.arange(26) * np.where(np.arange(26) >= 15, factor, 1))
    if refused:
        assert refusal(FRAME, deflator=broken).code == "index_rebased"
    else:
        (warning,) = audit_prices(FRAME, deflator=broken).side_readings["deflator"].warnings
        assert str(weeks(104)[60]) in warning


def test_a_volatile_index_has_no_break():
    assert not case_of(
        FRAME, deflator=index(100 * np.random.default_rng(1).lognormal(0.02, 0.02, 26).cumprod())
    ).notes


def test_an_index_with_a_hole_or_a_late_start_says_so():
    rows = index(np.full(26, 100.0))
    assert "no rows between" in case_of(FRAME, deflator=pl.concat([rows[:5], rows[18:]])).notes[0]
    assert "runs only from 2015-02-02" in case_of(FRAME, deflator=rows[1:]).notes[0]


def test_a_tax_for_a_market_that_the_prices_lack_is_refused_by_name():
    with pytest.raises(InputError, match=r"'Germany' is no market of the prices.*DE"):
        audit_case("two-countries", costs="two-countries-costs", taxes="two-countries-taxes")


def test_costs_for_an_unknown_market_are_refused_if_a_market_is_left_without():
    def costs(*names):
        return pl.concat(COST_ROWS.with_columns(market=pl.lit(name)) for name in names)

    assert "'Germany' is no market" in str(refusal(TWO_MARKETS, costs=costs("AT", "Germany")))
    assert not case_of(TWO_MARKETS, costs=costs("AT", "DE", "FR")).notes


def test_a_market_with_no_row_of_taxes_has_unknown_taxes():
    taxes = pl.DataFrame({"time": weeks(1), "market": "AT", "duty": 0.0})
    frame = TWO_MARKETS.with_columns(
        pl.col("price") * pl.when(pl.col("time") >= weeks(61)[-1]).then(1.2).otherwise(1)
    )
    assert "no row for DE" in case_of(frame, taxes=taxes).notes[0]
    assert ["taxes" in one.doubt.options for one in verdicts(frame, taxes=taxes)] == [False, True]


@pytest.mark.parametrize(("prices", "costs"), [(np.s_[156:], np.s_[:51]), (np.s_[:150], np.s_[52:])])
def test_costs_of_another_year_are_refused(prices, costs):
    assert refusal(FRAME[prices], costs=COST_ROWS[costs]).code in {
        "side_file_misses_period",
        "starts_after_prices",
    }


def test_one_market_s_outdated_costs_count_as_none():
    costs = pl.concat(
        [COST_ROWS.with_columns(market=pl.lit("AT")), COST_ROWS[:20].with_columns(market=pl.lit("DE"))]
    )
    case = case_of(TWO_MARKETS.filter(pl.col("time") >= weeks(53)[-1]), costs=costs)
    assert [market.series[0].cost is None for market in case.markets] == [False, True]
    assert "No cost is known for 156 of the 312 prices" in case.notes[0]


@pytest.mark.parametrize(
    ("kept", "unknown"),
    [
        (np.r_[:52], np.r_[53:104]),
        (np.r_[:3], np.r_[4:104]),
        (np.r_[:20, 70:104], np.r_[21:70]),
        (np.r_[30:104], np.r_[:30]),
    ],
    ids=["they stop", "three rows", "a hole", "they start late"],
)
def test_partial_costs_are_stated_and_not_carried_into_the_gap(kept, unknown):
    case = case_of(FRAME, costs=COST_ROWS[kept])
    series = case.markets[0].series[0]
    costs = average_cost(series.cost, series.times, series.times + WEEK)
    assert np.flatnonzero(np.isnan(costs)).tolist() == unknown.tolist()
    assert case.notes[0].startswith("No cost is known for") and str(weeks(104)[unknown[-1]]) in case.notes[0]


def test_a_single_cost_stands_and_the_result_says_so():
    assert "taken to have held" in case_of(FRAME, costs=COST_ROWS[:1]).notes[0]
    assert not case_of(FRAME, costs=COST_ROWS).notes


def test_vendors_of_another_time_are_refused_and_unlisted_sellers_are_counted():
    def vendors(start, end=None):
        return pl.DataFrame({"seller": ["A", "B"], "vendor": "V", "start": start, "end": end})

    for spell in (vendors("2020-01-01"), vendors("2010-01-01", "2012-01-01")):
        assert refusal(FRAME, vendors=spell).code == "side_file_misses_period"
    assert "no row for 1 of 3 sellers" in case_of(FRAME, vendors=vendors("2015-06-01")).notes[0]
