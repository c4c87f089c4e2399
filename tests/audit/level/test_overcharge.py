from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import covers, findings, reason, table, verdict
from undercut.audit.level import wording
from undercut.core.errors import InputError

WEEKS = np.arange(104)[:, None]
MONDAYS = np.datetime64("2023-01-02") + 7 * np.arange(104)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cost(rng):
    return 100 * np.exp(np.cumsum(rng.normal(0, 0.015, (104, 1)), axis=0))


def noisy(rng, prices, sellers=2):
    return prices * rng.lognormal(0, 0.005, (len(prices), sellers))


@pytest.mark.parametrize(
    ("reference", "judged"),
    [
        ("1..52", WEEKS >= 52),
        ("53..104", WEEKS < 52),
        (("1..30", "81..104"), (WEEKS >= 30) & (WEEKS < 80)),
        (("1..40", "20..52"), WEEKS >= 52),
    ],
)
def test_a_step_is_recovered_wherever_the_reference_lies(rng, cost, reference, judged):
    found = verdict(table(noisy(rng, (cost + 20) * (1 + 0.06 * judged)), cost=cost), reference=reference)
    assert found.level.overcharge.estimate == pytest.approx(0.06, abs=0.01)
    assert covers(found.level.overcharge, 0.06)
    assert findings(found) == ["overcharge"]
    assert found.level.reference.controls == ("cost",)


def test_one_weekly_series_with_a_cost_file_and_a_reference_that_ends_midweek(rng, cost):
    frame = table(noisy(rng, 1.2 * cost * (1 + 0.06 * (WEEKS >= 52)), 1), MONDAYS).drop("seller")
    costs = pl.DataFrame({"time": MONDAYS, "cost": cost[:, 0]})
    test = verdict(frame, costs=costs, reference="2022-12-01..2023-12-27").level.reference
    assert (test.reference_periods, test.periods) == (52, 52)
    assert covers(test.overcharge, 0.06) and covers(test.pass_through, 1.2)
    assert [(period.start[:10], period.end[:10]) for period in test.flagged] == [("2024-01-01", "2024-12-29")]
    assert test.plot.actual == pytest.approx(frame["price"].to_list(), rel=1e-5)


def test_months_are_periods(rng, cost):
    months = pl.date_range(date(2020, 1, 1), date(2023, 12, 1), "1mo", eager=True).to_numpy()
    prices = noisy(rng, 1.2 * cost[:48] * (1 + 0.06 * (WEEKS[:48] >= 24)))
    test = verdict(table(prices, months, cost=cost[:48]), reference="2020-01-01..2021-12-31").level.reference
    assert (test.reference_periods, test.periods) == (24, 24)
    assert covers(test.overcharge, 0.06)


def test_a_cost_rise_is_no_overcharge_though_the_reference_never_saw_one(rng):
    cost = np.where(WEEKS < 52, 100.0, 115.0)
    found = verdict(table(noisy(rng, cost + 20), cost=cost), reference="1..52")
    assert covers(found.level.overcharge, 0) and not findings(found)
    assert found.level.reference.pass_through is None


def test_steady_inflation_is_no_overcharge_and_the_lack_of_costs_is_stated(rng):
    found = verdict(table(noisy(rng, 100 * 1.002**WEEKS)), reference="1..52")
    assert covers(found.level.overcharge, 0) and not findings(found)
    assert any("inflation" in line for line in found.level.reference.assumptions)


def test_a_change_in_pass_through(rng, cost):
    prices = 120 + np.where(WEEKS < 52, 1.0, 0.5) * (cost - cost[52])
    test = verdict(table(noisy(rng, prices), cost=cost), reference="1..52").level.reference
    assert covers(test.pass_through_change, -0.5) and test.pass_through_change.ci[1] < 0


def test_a_dear_seller_s_entry_is_no_overcharge(rng, cost):
    frame = table(noisy(rng, cost + 20) * [1, 1.3], cost=cost)
    found = verdict(frame.filter((pl.col("seller") == "A") | (pl.col("time") > 52)), reference="1..52")
    assert found.level.overcharge.estimate == pytest.approx(0, abs=0.005)


def test_weeks_after_the_cost_file_ends_are_left_out(rng):
    cost = 100 + rng.normal(0, 2, (104, 1)) + 30 * (WEEKS >= 80)
    costs = pl.DataFrame({"time": MONDAYS, "cost": cost[:, 0]}).head(70)
    found = verdict(table(noisy(rng, cost + 20), MONDAYS), costs=costs, reference="2023-01-01..2023-12-31")
    assert found.level.reference.periods == 19 and not findings(found)
    assert "only 19 of the 52 periods" in found.doubt.text


def test_a_control_explains_what_it_moves(rng, cost):
    tax = rng.random((104, 1)) + (WEEKS >= 52)
    frame = table(noisy(rng, cost + 20 + 8 * tax), cost=cost, tax=tax)
    assert findings(verdict(frame, reference="1..52"))
    assert not findings(verdict(frame, reference="1..52", reading={"control": "tax"}))


def test_a_change_log_gives_what_daily_polls_give(rng):
    changed = rng.random(400) < 0.4
    changed[[0, -1]] = True
    prices = rng.normal(100, 1, 400)[np.maximum.accumulate(changed * np.arange(400))]
    polls = table(prices[:, None])
    one, other = (verdict(rows, reference="1..200").level for rows in (polls, polls.filter(changed)))
    assert one == other


def test_a_price_that_never_changes():
    found = verdict(table(np.full((104, 2), 9.99), cost=0.0), reference="1..52")
    assert found.level.overcharge.estimate == pytest.approx(0, abs=1e-9) and not findings(found)


def test_what_is_missing_is_named(rng, cost):
    frame = table(noisy(rng, cost + 20))
    assert verdict(frame).level.reasons["overcharge"] == wording.NO_REFERENCE.text
    assert "It needs 8 periods" in reason(verdict(frame, reference="1..5"), "overcharge")
    markets = pl.concat(
        [frame.head(60).with_columns(market=pl.lit("early")), frame.with_columns(market=1)],
        how="vertical_relaxed",
    )
    assert reason(verdict(markets, "early", reference="1..52"), "overcharge") == wording.ALL_IN_REFERENCE.text


@pytest.mark.parametrize(
    ("reference", "message"),
    [("200..300", "covers no prices. The prices run from period 1 to period 104"), ("0..200", "every price")],
)
def test_a_reference_that_cannot_work_is_refused(rng, cost, reference, message):
    with pytest.raises(InputError, match=message):
        verdict(table(noisy(rng, cost)), reference=reference)
