"""Awkward markets get the right verdict: innocent ones are not accused, and copiers are not certified."""

import numpy as np
import pytest

from tests.audit.following.scenarios import CERTIFIED, FOLLOWS, FOUND, NOT_ACCUSED, NOT_CERTIFIED, answering
from tests.audit.markets import HOUR
from undercut import audit_prices

pytestmark = pytest.mark.slow

SEEDS = range(3)


def audits(draw):
    for seed in SEEDS:
        drawn = draw(np.random.default_rng(seed))
        prices, costs = drawn if isinstance(drawn, tuple) else (drawn, None)
        yield audit_prices(prices, costs=costs, workers=1)


@pytest.mark.parametrize("name", CERTIFIED)
def test_an_innocent_market_that_the_data_explain_is_usually_certified(name):
    outcomes = [result.outcome for result in audits(CERTIFIED[name])]
    assert "findings" not in outcomes
    assert outcomes.count("certificate") >= 2


@pytest.mark.parametrize("name", NOT_ACCUSED)
def test_an_innocent_market_that_the_data_leave_open_is_not_accused(name):
    assert "findings" not in [result.outcome for result in audits(NOT_ACCUSED[name])]


@pytest.mark.parametrize("name", FOUND)
def test_a_copier_is_usually_named_and_never_certified(name):
    draw, claim = FOUND[name]
    results = list(audits(draw))
    claims = [{(pair.leader, pair.follower): pair.claim for pair in result.firms} for result in results]
    assert "certificate" not in [result.outcome for result in results]
    assert [one["A", "B"] for one in claims].count(claim) >= 2
    if "each other" not in name:
        assert {leader for one in claims for (leader, _), found in one.items() if found} == {"A"}


@pytest.mark.parametrize("name", FOLLOWS)
def test_a_slow_copier_with_nothing_to_show_the_cause_follows(name):
    for result in audits(FOLLOWS[name]):
        first = result.firms[0]
        assert (first.leader, first.follower, first.status) == ("A", "B", "follows")
        assert (result.outcome, first.claim) == ("inconclusive", None)


def test_bystanders_too_busy_to_tell_anything_are_not_said_to_be_absent():
    for result in audits(answering(bystanders=2, delay=(25 * HOUR, 25 * HOUR))):
        assert result.firms[0].status in ("finding", "follows")
        assert "No costs or other firms were there" not in result.firms[0].summary


@pytest.mark.parametrize("name", NOT_CERTIFIED)
def test_moving_together_that_the_records_cannot_explain_is_left_open_with_what_would_settle_it(name):
    for result in audits(NOT_CERTIFIED[name]):
        assert result.outcome == "inconclusive"
        assert result.firms[0].bars_certificate
        assert result.firms[0].needed in result.markets[0].needed
