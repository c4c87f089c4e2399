"""A rule that one outlet took up lately, and sellers who only seem to keep to one."""

import numpy as np
import pytest

from tests.audit import markets as sim
from tests.audit.following.files import audit, following, named, scattered, town
from tests.audit.markets import DAY, HOUR, MINUTE
from undercut.audit.following.baskets import COMBINED, each_basis


def chain_of_ten(rng, *rule):
    towns = []
    for number in range(10):
        own, *rivals = (scattered(rng) for _ in range(4))
        own = following(rng, own, rivals, *rule) if rule and number == 0 else own
        towns.append(town([own, *rivals], f"Town {number}"))
    return audit(*towns)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("reference", [np.min, np.max, np.mean, np.median])
@pytest.mark.parametrize("delay", [2 * MINUTE, 6 * HOUR])
def test_a_rule_that_one_outlet_took_up_four_weeks_ago_earns_no_certificate(seed, reference, delay):
    result = chain_of_ten(np.random.default_rng(seed), reference, delay, 180 - 28)
    assert {pair.follower for pair in result.firms if pair.bars_certificate} >= {"Alder"}


def test_the_same_chains_with_no_rule_are_certified():
    outcomes = [chain_of_ten(np.random.default_rng(seed)).outcome for seed in range(10)]
    assert outcomes.count("certificate") >= 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("days", [1, 2])
def test_a_rule_on_some_rivals_earlier_polls_earns_no_certificate_and_names_no_other(seed, days):
    rng, polls, towns = np.random.default_rng(seed), np.arange(180.0) * DAY, []
    for number in range(10):
        own, *rivals = (sim.price_at(scattered(rng, per_day=0.3), polls) for _ in range(4))
        if number == 0:
            own[-56:] = np.roll((rivals[0] + rivals[1]) / 2 - 1, days)[-56:]
        towns.append(town([(polls, prices) for prices in (own, *rivals)], f"Town {number}"))
    result = audit(*towns)
    assert result.outcome != "certificate"
    assert named(result) <= {("Birch", "Alder"), ("Cedar", "Alder")}


def test_sellers_who_go_up_in_equal_steps_on_days_of_their_own_are_not_said_to_follow():
    rng, polls = np.random.default_rng(0), np.arange(365.0) * DAY

    def market(name):
        return town([(polls, 19.99 + 0.5 * (rng.random(365) < 1 / 14).cumsum()) for _ in range(3)], name)

    results = [audit(*map(market, "abcdef")) for _ in range(10)]
    assert sum(bool(named(result)) for result in results) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_combined_prices_are_numpys(seed):
    rng = np.random.default_rng(seed)
    prices, rivals = rng.integers(5, 12, (6, 30)) / 4, np.r_[True, rng.random(5) < 0.6]
    prices[1:][rng.random((5, 30)) < 0.3] = np.nan
    known = [column[~np.isnan(column)] for column in prices[rivals].T]
    expected = [[combine(column) for column in known] for combine in COMBINED.values()]
    assert each_basis(prices, rivals) == pytest.approx(np.array(expected))
