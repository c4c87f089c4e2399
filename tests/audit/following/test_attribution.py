"""Who is named, and with what rule, where many stations share a cost and a daily cycle."""

import numpy as np
import polars as pl
import pytest

from tests.audit import markets as sim
from tests.audit.following.files import alone, audit, copied, firms_of, following, scattered, town
from tests.audit.markets import DAY, HOUR, MINUTE, price_at

DAYS, TOWNS, CHAINS = 120, 12, "BCDEFG"


def station(rng, costs):
    """Goes back to its margin each morning, rises twice more, and cuts in between."""
    hours = np.c_[rng.normal((6, 12, 17), 0.2, (DAYS, 3)), rng.uniform(7, 23, (DAYS, 12))]
    cents = np.c_[np.zeros(DAYS), rng.integers(3, 6, (DAYS, 2)), -rng.integers(1, 3, (DAYS, 12))]
    order = hours.argsort(axis=1)
    times = np.arange(DAYS)[:, None] * DAY + np.take_along_axis(hours, order, 1) * HOUR
    prices = costs[:, None] + 25 + rng.integers(-1, 2) + np.take_along_axis(cents, order, 1).cumsum(axis=1)
    return times.ravel().round(), prices.ravel() / 100


def region(rng, rule=None, since=0, delay=4 * MINUTE, apart=0):
    """Alder has a station in every town, where it meets two chains. In the first it may follow `rule`.

    Each chain's day starts `apart` seconds after the last one's.
    """
    costs, towns = (150 + rng.normal(0, 0.7, DAYS).cumsum()).round(), []
    for number in range(TOWNS):
        own, *rivals = (station(rng, costs) for _ in range(3))
        chains = rng.choice(list(CHAINS), 2, replace=False) if number else CHAINS[:2]
        rivals = [
            (times + apart * CHAINS.index(chain), prices)
            for chain, (times, prices) in zip(chains, rivals, strict=True)
        ]
        if rule and number == 0:
            times = np.unique(np.r_[rivals[0][0], rivals[1][0]])
            times, before = times[times >= since * DAY], own[0] < since * DAY
            prices = rule(*(price_at(one, times) for one in rivals))
            own = sim.without_repeats((np.r_[own[0][before], times + delay], np.r_[own[1][before], prices]))
        chains = rng.choice(list(CHAINS), 2, replace=False) if number else CHAINS[:2]
        towns.append(town([own, *rivals], f"Town {number}", firms=("Alder", *map(str, chains))))
    return audit(*towns)


def accused(result):
    return {(pair.leader, pair.follower) for pair in result.firms if pair.status == "finding"}


@pytest.mark.parametrize("seed", range(8))
def test_no_rule_is_put_down_to_a_firm_that_looks_at_nobody(seed):
    result = region(np.random.default_rng(seed))
    assert (result.outcome, result.rules) == ("inconclusive", ())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("since", [0, DAYS // 2])
def test_one_outlet_that_copies_one_rival_is_given_that_rule_and_no_other_rival_is_named(seed, since):
    result = region(np.random.default_rng(seed), lambda one, _: one - 0.01, since)
    [rule] = result.rules
    assert (rule.rivals, rule.plus, rule.items, rule.market) == (("B",), -0.01, 1, "Town 0")
    assert accused(result) == {("B", "Alder")}


@pytest.mark.parametrize("seed", range(3))
def test_an_outlet_with_an_exact_rule_ranks_above_firms_that_only_share_the_cycle(seed):
    result = region(np.random.default_rng(seed), lambda one, _: one - 0.01, 100, 20 * MINUTE, 10 * MINUTE)
    assert sum(pair.status == "follows" for pair in result.firms) > 1
    assert (result.firms[0].leader, result.firms[0].follower) == ("B", "Alder")


@pytest.mark.parametrize("seed", range(8))
def test_a_rule_of_one_outlet_names_only_the_rivals_that_it_meets(seed):
    result = region(np.random.default_rng(seed), np.maximum, delay=12 * MINUTE)
    [rule] = result.rules
    assert (rule.basis, rule.rivals, rule.items) == ("highest", ("B", "C"), 1)
    assert accused(result) == {("B", "Alder"), ("C", "Alder")}


@pytest.mark.parametrize(
    ("metres", "undercut", "status", "cause"),
    [(0, 0, "follows", "same_outlet"), (60, 0, "finding", None), (0, 0.01, "finding", None)],
)
def test_an_outlet_that_is_listed_twice_is_no_finding(metres, undercut, status, cause):
    leader, _ = copied(np.random.default_rng(0))
    prices = town([leader, (leader[0] + 2 * MINUTE, leader[1].round(2) - undercut)])
    sellers = pl.DataFrame(
        {"seller": ["Alder North", "Birch North"], "latitude": [51, 51 + metres / 111_000], "longitude": 9.0},
        strict=False,
    )
    pair = firms_of(audit(prices, sellers=sellers))
    assert (pair.status, pair.cause) == (status, cause)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shut", [0.05, 0.3])
def test_days_on_which_both_are_shut_do_not_make_a_daily_habit_a_finding(seed, shut):
    """Each creeps up once a day, Alder in the early morning and Birch later."""
    rng = np.random.default_rng(seed)
    days = np.flatnonzero(rng.random(1_000) > shut)

    def habit(hours):
        times = days * DAY + rng.uniform(*hours, len(days)) * HOUR
        return sim.from_steps(times, rng.uniform(0.002, 0.0025, len(days)))

    pair = firms_of(audit(town([habit((3, 7)), habit((7, 11)), *alone(rng, per_day=0.2, days=1_000)])))
    assert pair.followed > 0.99 > pair.chance > 0.5
    assert (pair.status, pair.cause) == ("follows", "timetable")


@pytest.mark.parametrize("seed", range(3))
def test_a_rival_that_is_met_only_where_the_rule_does_not_hold_is_not_named(seed):
    rng, towns = np.random.default_rng(seed), []
    for number, chains in enumerate(("BCD", "BCD", "BCD", "BCE")):
        own, *rivals = (scattered(rng) for _ in range(4))
        own = own if "E" in chains else following(rng, own, rivals, np.min, 2 * MINUTE)
        towns.append(town([own, *rivals], f"Town {number}", firms=("Alder", *chains)))
    result = audit(*towns)
    [rule] = result.rules
    assert (rule.basis, rule.rivals, rule.items) == ("lowest", ("B", "C", "D"), 3)
    assert accused(result) == {(chain, "Alder") for chain in "BCD"}


def test_repeated_rows_in_the_leaders_log_do_not_hide_a_quick_copier():
    rng = np.random.default_rng(0)
    leader, copier = copied(rng, (MINUTE, 3 * MINUTE))
    logged = sim.polled(leader, np.sort(np.r_[leader[0], leader[0][::8] + 5 * HOUR]))
    assert firms_of(audit(town([logged, copier]))).status == "finding"
