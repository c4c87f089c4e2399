"""The corrections that hold false findings to their stated rate. Each test fails if one is dropped."""

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import case_of, experimenting, findings, table, towns, trading, verdict, weeks
from undercut.audit.level.peers import Gaps, compare_with_peers
from undercut.audit.level.periods import Calendar
from undercut.audit.level.uncertainty import jackknife_error
from undercut.audit.level.vendors import assess_vendors
from undercut.audit.timeline import DAY, Timeline


def test_a_second_kind_of_test_doubles_the_first_one_s_p():
    rng = np.random.default_rng(0)
    prices = experimenting(rng, 1.5, periods=200, share=0.2, low=-0.05, high=0.05)
    prices[100:] *= 1.05
    frame = trading(rng, prices)
    known = {"reference": "1..100", "deflator": pl.DataFrame({"period": [1, 200], "index": 100.0})}
    alone, with_sales = (verdict(rows, **known).level.reference.p for rows in (frame.drop("quantity"), frame))
    assert 1e-10 < alone < 0.4 and with_sales == pytest.approx(2 * alone, rel=1e-4)


def test_sellers_share_what_the_joint_test_leaves_of_the_false_rate():
    rng = np.random.default_rng(1)
    frame = trading(rng, experimenting(rng, 1.7, periods=400, share=0.2, low=-0.15, high=0.15))
    (alone,) = verdict(frame, client="A").level.deviations
    (among_two,) = (test for test in verdict(frame).level.deviations if test.seller == "A")
    assert 1e-10 < alone.p < 0.05 and among_two.p == pytest.approx(alone.p * 2 / 0.2, rel=1e-4)


def test_searching_halves_and_quarters_does_not_raise_the_false_rate():
    rng, days = np.random.default_rng(2), np.arange(48) * DAY
    calendar = Calendar(days, days + DAY, np.zeros(48, dtype=bool), DAY, Timeline(numbered=True))
    margins = 0.3 + np.repeat(rng.normal(0, 0.05, (150, 13, 4)), 12, axis=2)
    tests = [compare_with_peers(Gaps("margin", one[0], one[1:], calendar), 0.025) for one in margins]
    assert np.mean([test.record.p <= 0.1 for test in tests]) <= 0.1


def test_a_trifling_step_in_exact_prices_is_no_finding():
    prices = np.where(np.arange(104) < 52, 100.0, 100.4)[:, None] * [1, 1.01]
    index = pl.DataFrame({"time": weeks(104), "index": 100.0})
    found = verdict(table(prices, weeks(104), cost=80.0), reference="2015-01-05..2016-01-03", deflator=index)
    assert found.level.overcharge.estimate == pytest.approx(0.004, abs=1e-4) and not findings(found)


def test_the_jackknife_error_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(3).normal(size=12)
    means = np.array([values.mean(), *(np.delete(values, at).mean() for at in range(12))])
    assert jackknife_error(means) == pytest.approx(values.std(ddof=1) / np.sqrt(12))


def test_many_towns_run_by_three_owners_are_three_clusters():
    prices, vendors = towns(np.random.default_rng(4), effect=0.05, count=40)
    chain = pl.col("seller").str.slice(1).cast(int) % 3
    owned = prices.with_columns(owner="Chain " + chain.cast(str))
    outcomes = [assess_vendors(case_of(rows, vendors=vendors)).test.outcome for rows in (prices, owned)]
    assert outcomes == ["findings", "inconclusive"]


def test_a_dip_before_rivals_share_a_vendor_is_a_trend_too():
    prices, vendors = towns(np.random.default_rng(5), effect=-0.04, early=6)
    test = assess_vendors(case_of(prices, vendors=vendors)).test
    assert test.pre_trend_p < 0.025 and test.outcome == "inconclusive"
