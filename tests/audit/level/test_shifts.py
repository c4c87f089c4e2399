import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.level.markets import (
    MONOPOLY,
    NASH,
    case_of,
    experimenting,
    findings,
    fuel,
    table,
    trading,
    verdict,
    verdicts,
    weekly,
    weeks,
)
from undercut import audit_prices
from undercut.audit.level.change_points import find_change_points
from undercut.audit.level.summary import for_whole_file
from undercut.report.audit.firms.level import dated_steps


@pytest.mark.slow
@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(20, 136), st.sampled_from([-0.05, 0.05]), st.integers(0, 99))
def test_a_step_is_dated_and_bars_a_certificate(onset, size, seed):
    prices, costs = fuel(np.random.default_rng(seed))
    prices[onset:] *= 1 + size
    found = verdict(weekly(prices, costs))
    (shift,) = found.level.course.shifts
    assert shift.ci[0][:10] <= str(weeks(156)[onset]) <= shift.ci[1][:10]
    assert (shift.after > shift.before) == found.level.course.ends_high == (size > 0)
    assert found.doubt and not findings(found) and not found.tested


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0.0, 0.9, 1.0])
def test_wandering_is_seldom_dated(memory):
    series = np.random.default_rng(5).normal(0, 0.01, (200, 100))
    for week in range(1, 100):
        series[:, week] += memory * series[:, week - 1]
    assert (
        np.mean([bool(find_change_points(one, np.arange(100.0)[:, None], one, 0.0)) for one in series])
        <= 0.025
    )


def test_a_margin_that_creeps_up_ends_high():
    prices, costs = fuel(np.random.default_rng(6))
    found = verdict(weekly(prices * (1 + np.linspace(0, 0.08, 156)[:, None]), costs))
    assert found.level.course.ends_high and not found.level.course.shifts and "stood high" in found.doubt.text


def test_a_jump_in_cost_is_no_shift():
    prices, costs = fuel(np.random.default_rng(7))
    jump = 0.3 * (np.arange(156) >= 90)[:, None]
    for priced in (prices + jump, prices / (costs + 0.4) * 1.4 * (costs + jump)):
        assert verdict(weekly(priced, costs + jump)).level.course is None


def test_a_late_cartel_is_tested_from_its_start():
    rng = np.random.default_rng(8)
    prices = experimenting(rng, np.where(np.arange(1_200) < 950, NASH, MONOPOLY)[:, None], share=0.15)
    found = verdict(trading(rng, prices))
    assert "profitable_deviation" in findings(found)
    assert abs(int(found.level.deviations[0].during.start) - 951) <= 6


def test_with_no_level_data_nothing_is_added():
    prices, _ = fuel(np.random.default_rng(9))
    prices[80:] *= 1.05
    found = verdict(table(prices))
    assert found.doubt is None and not {"course", "joint"} & found.level.model_dump().keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "barred"), [([0.04, -0.04] * 6, 0), ([0.04] * 12, 12), ([0.04, -0.04] * 6 + [0.2], 1)]
)
def test_rises_that_other_markets_falls_match_bar_only_their_own_markets(steps, barred):
    frames = []
    for number, step in enumerate(steps):
        prices, costs = fuel(np.random.default_rng(number), 80)
        prices[50:] *= 1 + step
        frames.append(weekly(prices, costs).with_columns(market=pl.lit(f"M{number}")))
    found = verdicts(pl.concat(frames))
    assert all(one.doubt for one in found)
    doubts = [one.doubt for one in for_whole_file(case_of(pl.concat(frames)), found) if one.doubt]
    assert len(doubts) == barred and (barred != 1 or doubts[0].text.startswith("M12: The margin"))


def test_a_high_margin_ranks_first_and_asks_only_for_what_is_missing():
    frames = []
    for name, step in (("Ash", 0.0), ("Elm", 0.05)):
        prices, costs = fuel(np.random.default_rng(1), 80)
        prices[50:] *= 1 + step
        frames.append(weekly(prices, costs).with_columns(market=pl.lit(name)))
    ash, elm = verdicts(pl.concat(frames), deflator=pl.DataFrame({"time": weeks(80), "index": 100.0}))
    assert (
        elm.strength > ash.strength and "taxes" in elm.doubt.options and "deflator" not in elm.doubt.options
    )


def test_a_shift_that_peers_share_is_taken_out():
    frames = []
    for number in range(6):
        prices, costs = fuel(np.random.default_rng(number))
        prices[60:] += 0.08
        prices[110:] += 0.08 * (number == 0)
        frames.append(weekly(prices, costs).with_columns(market=pl.lit(f"M{number}")))
    first, *others = verdicts(pl.concat(frames), peers=True)
    assert [shift.date[:10] for shift in first.level.course.shifts] == [str(weeks(156)[110])]
    assert not any(one.level.course and one.level.course.shifts for one in others)


def test_a_price_that_ends_high_against_its_reference_bars_a_certificate():
    prices = np.exp(np.random.default_rng(10).normal(0, 0.004, (156, 3)))
    steady = verdict(table(prices, weeks(156)), reference="2015-01-05..2016-01-03")
    prices[145:] *= 1.06
    late = verdict(table(prices, weeks(156)), reference="2015-01-05..2016-01-03")
    assert not steady.level.course and late.level.course.ends_high and not findings(late)
    assert late.doubt.text.startswith("The price has stood high") and "costs" in late.doubt.options


def test_a_margin_that_is_high_only_in_money_says_so():
    prices, costs = fuel(np.random.default_rng(11))
    rise = np.clip(np.arange(156) - 90, 0, None)[:, None] / 66
    prices[90:] += 0.06
    found = verdict(weekly(prices + rise, costs + rise))
    assert found.level.course.ends_high and not found.level.course.plainly_high
    assert "only once costs or peers are allowed for" in found.doubt.text


def test_dates_reach_the_outcome_and_the_report():
    rng, later = np.random.default_rng(12), np.arange(80) >= 50
    frames = [
        pl.DataFrame(
            {"time": weeks(80), "market": name, "price": rng.lognormal(0, 0.004, 80), "dispersion": spread}
        )
        for name, spread in (("Ash", np.full(80, 0.02)), ("Elm", np.where(later, 0.03, 0.004)))
    ]

    alone = audit_prices(frames[1], dispersion="dispersion")
    assert f"The spread of prices went from 0.4% to 3.0% about {weeks(80)[50]}" in alone.reasons[-1]
    assert max(alone.markets[0].level.course.dispersion_plot.benchmark) == 0.03
    both = audit_prices(pl.concat(frames), dispersion="dispersion")
    assert both.reasons[-1].endswith("Lasting steps are dated in 1 market.")
    (steps,) = dated_steps(both, on_screen=True).blocks
    assert [row[:3] for row in steps.rows] == [["Elm", "Dispersion", "21 December 2015"]]
