import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.level.markets import (
    MONOPOLY,
    NASH,
    covers,
    experimenting,
    findings,
    fuel,
    trading,
    verdict,
    weekly,
    weeks,
)
from undercut.core.errors import InputError

YEAR = "2015-01-05..2016-01-03"


def inflated(step=0.0):
    prices, costs = fuel(np.random.default_rng(1), 416)
    index = 1.04 ** (np.clip(np.arange(416) - 52, 0, None)[:, None] / 52)
    prices[52:] *= 1 + step
    deflator = pl.DataFrame({"time": weeks(416)[::4], "index": 100 * index[::4, 0]})
    return weekly((prices - costs) * index + costs * index, costs * index), deflator


def test_an_overcharge_that_inflation_could_explain_asks_for_a_deflator():
    prices, costs = fuel(np.random.default_rng(1), 260)
    index = 1.045 ** (np.clip(np.arange(260) - 52, 0, None)[:, None] / 52)
    found = verdict(weekly(costs + (prices - costs) * index, costs), reference=YEAR)
    test = found.level.reference
    assert 0 < test.overcharge.estimate < test.inflation
    assert not findings(found) and "deflator" in found.doubt.options


@pytest.mark.slow
@pytest.mark.parametrize("step", [0.0, 0.08])
def test_a_deflator_leaves_the_real_overcharge(step):
    prices, deflator = inflated(step)
    found = verdict(prices, reference=YEAR, deflator=deflator)
    test = found.level.reference
    assert covers(test.overcharge, step) and test.inflation is None and "inflation" in test.controls
    assert findings(found) == ["overcharge"] * bool(step) and found.doubt is None


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(0, 0.05))
def test_the_interval_shown_decides(step):
    prices, costs = fuel(np.random.default_rng(2), 104)
    prices[52:] *= 1 + step
    test = verdict(weekly(prices, costs), reference=YEAR).level.reference
    assert test.finding == (test.overcharge.ci[0] > test.inflation)


def taxed():
    prices, costs = fuel(np.random.default_rng(3), 104)
    later = (np.arange(104) >= 60)[:, None]
    taxes = pl.DataFrame({"time": weeks(104)[[0, 60]], "duty": [0.3, 0.4], "rate": [0.1, 0.15]})
    return weekly((prices + 0.3 + 0.1 * later) * (1.1 + 0.05 * later), costs), taxes


def test_a_tax_on_file_is_no_overcharge():
    prices, taxes = taxed()
    found = verdict(prices, reference=YEAR, taxes=taxes)
    assert abs(found.level.reference.overcharge.estimate) < 0.01
    assert not found.flags and found.doubt is None


def test_a_step_that_all_take_at_once_asks_for_taxes():
    found = verdict(taxed()[0], reference=YEAR)
    assert not findings(found) and "about 2016-02-29" in found.doubt.text and "taxes" in found.doubt.options
    assert covers(found.level.reference.overcharge, found.level.reference.tax)
    assert "Every seller took the step at once, on 2016-02-29" in found.flags[0].summary


@pytest.mark.parametrize(
    ("onsets", "options"),
    [
        ([60, 60, 60], {"taxes": pl.DataFrame({"time": weeks(1), "duty": [0.0]})}),
        ([52, 52, 52], {}),
        ([58, 64, 70], {}),
    ],
    ids=["no tax changed", "at the reference's edge", "one after another"],
)
def test_a_step_that_is_not_put_down_to_a_tax_is_a_finding(onsets, options):
    prices, costs = fuel(np.random.default_rng(3), 104)
    prices *= 1 + 0.1 * (np.arange(104)[:, None] >= onsets)
    found = verdict(weekly(prices, costs), reference=YEAR, **options)
    assert findings(found) == ["overcharge"] and found.level.reference.tax is None


def test_a_possible_tax_excuses_only_its_own_size():
    prices, costs = fuel(np.random.default_rng(3), 104)
    prices[52:] *= 1.08
    prices[78:] *= 1.04
    test = verdict(weekly(prices, costs), reference=YEAR).level.reference
    assert test.finding and test.tax == pytest.approx(0.02, abs=0.005)


def test_a_duty_in_cents_is_refused():
    prices, taxes = taxed()
    with pytest.raises(InputError, match="own unit"):
        verdict(prices, taxes=taxes.with_columns(pl.col("duty") * 100))


@pytest.mark.slow
@pytest.mark.parametrize(("price", "expected"), [(NASH, False), (MONOPOLY, True)])
def test_tax_is_no_part_of_the_margin(price, expected):
    rng = np.random.default_rng(4)
    frame = trading(rng, experimenting(rng, price, 600), cost=1 / 1.25 - 0.2)
    taxes = pl.DataFrame({"period": [1], "duty": [0.2], "rate": [0.25]})
    assert findings(verdict(frame))
    assert bool(findings(verdict(frame, taxes=taxes))) == expected


@pytest.mark.parametrize(("noise", "loose"), [(0.002, False), (0.15, True)])
def test_a_comparison_that_could_hide_a_cartel_earns_no_certificate(noise, loose):
    prices, costs = fuel(np.random.default_rng(4), 64)
    swings = np.random.default_rng(4).normal(0, noise, (32, 1))
    found = verdict(
        weekly(prices * np.exp(np.hstack([swings, -swings]).reshape(-1, 1)), costs), reference=YEAR
    )
    assert (found.level.reference.overcharge.ci[1] > 0.05) == loose == bool(found.doubt)
    assert not loose or "too loose" in found.doubt.text
