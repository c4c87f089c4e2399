"""What raises an alarm, and what must not."""

from datetime import datetime, timedelta
from itertools import product
from math import comb
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.watch.prices import DAY, START, WEEK, accused, between, copier, later, market, moves, path
from undercut import watch_prices
from undercut.audit.watch import bets
from undercut.scoreboard.judge import watch_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.run import ScoreboardOptions, summarise

HOURS = (3_600, 7_000)
PAIR = [("Alder", "Birch")]


@pytest.mark.slow
def test_an_alarm_says_who_and_since_when_with_examples_from_the_file():
    rows = copier(weeks=10, since=5)
    (alarm,) = watch_prices(rows).alarms
    assert (alarm.leader, alarm.follower, alarm.claim) == ("Alder", "Birch", "automated_agent")
    assert "2024-02-04" < alarm.since < "2024-02-08" < alarm.raised < "2024-03-04"
    assert len(alarm.examples) == 5
    for one in alarm.examples:
        answer = rows.filter(seller="Birch", time=datetime.fromisoformat(one.follower_time))
        assert answer["price"].item() == one.follower_to > one.follower_from
        assert 29 <= one.latency_s <= 201


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "alarms"), [({}, PAIR), ({"share": 0.4}, []), ({"size": 1 / 3}, [])], ids=str
)
def test_a_slow_follower_must_copy_most_rises(answers, alarms):
    assert accused(watch_prices(copier(weeks=20, delay=HOURS, **answers))) == alarms


def test_an_alarm_counts_no_rise_from_the_days_before_its_start():
    (alarm,) = watch_prices(copier(weeks=10, since=5 + 2 / 7)).alarms
    assert alarm.followed == 1


def test_among_quiet_pairs_a_partial_follower_comes_first_with_its_share():
    first = watch_prices(copier(weeks=10, delay=HOURS, share=0.4)).pairs[0]
    assert (first.leader, first.follower, first.status, first.within_s) == (*PAIR[0], "quiet", 7_200)
    assert first.followed - first.chance == pytest.approx(0.4, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_third_firms_chance_rises_are_allowed_for_but_no_shock_is_put_down_to_chance(seed):
    rng = np.random.default_rng(seed)
    leader, own = moves(rng, 16, 3), [moves(rng, 16, 7) for _ in range(2)]
    pair = {"Alder": [leader], "Birch": [later(rng, leader, *HOURS)]}
    assert accused(watch_prices(market(16, **pair, Cedar=own[:1], Elm=own[1:]))) == PAIR
    cedar, elm = ([later(rng, leader, -7_000, 7_000, share=0.55), moves(rng, 16, 2)] for _ in own)
    assert not watch_prices(market(16, **pair, Cedar=cedar, Elm=elm)).alarms


@pytest.mark.slow
def test_list_prices_raise_no_alarm_though_one_firm_follows_most_rises():
    """In this file, shocks that the follower let pass once counted against a common cause."""
    (world,) = select_worlds(["watch-catalogue-list-prices"])
    assert watch_file(world, 1, 3).outcome == "quiet"


@given(
    control_firms=st.integers(1, 4),
    shown=st.floats(0.5, 1),
    by_chance=st.floats(0, 0.5),
    answered=st.floats(0, 1),
    fair=st.floats(0.05, 1),
    shock=st.booleans(),
)
def test_no_bet_against_a_common_cause_can_expect_to_gain_from_an_innocent_rise(
    control_firms, shown, by_chance, answered, fair, shock
):
    """A shock may be answered at any rate, and another rise at a rate of up to `fair`."""
    speaks, answered = (
        (1 - (1 - shown) * (1 - by_chance), answered) if shock else (by_chance, answered * fair)
    )
    expected, one = np.zeros(2), np.ones(1, bool)
    for answer, rose in product((0, 1), range(control_firms + 1)):
        control_moves = np.array([[control_firms, rose, control_firms * by_chance]])
        rows = SimpleNamespace(answers=np.array([[answer]]), control_moves=control_moves, prompted=~one)
        outcomes = np.array(bets._against_a_common_cause.py_func(rows, one, 0, 1, fair, True))
        assert outcomes.min() >= -1
        chance = comb(control_firms, rose) * speaks**rose * (1 - speaks) ** (control_firms - rose)
        expected += outcomes * chance * (answered if answer else 1 - answered)
    assert expected.max() <= 1e-9


def shared_cost(third_firms=0):
    """Birch is always a little later than Alder."""
    rng = np.random.default_rng(3)
    cost = moves(rng, 16, 2)
    sellers = {"Alder": [later(rng, cost, 0, 600)], "Birch": [later(rng, cost, *HOURS)]}
    sellers |= {f"Other {n}": [later(rng, cost, 0, 7_000, share=0.7)] for n in range(third_firms)}
    return market(16, **sellers), path(cost).rename({"price": "cost"})


@pytest.mark.slow
def test_a_shared_cost_raises_no_alarm_if_it_is_supplied_or_third_firms_show_it():
    rows, costs = shared_cost()
    (unwitnessed,) = watch_prices(rows).alarms
    assert unwitnessed.checked_against == "nothing"
    assert not watch_prices(rows, costs=costs).alarms
    assert not watch_prices(rows.join_asof(costs, on="time")).alarms
    shown = watch_prices(shared_cost(third_firms=2)[0])
    assert not shown.alarms
    assert (*PAIR[0], "moves_together") in [(one.leader, one.follower, one.status) for one in shown.pairs]


def test_firms_in_other_towns_are_witnesses_for_two_firms_alone():
    rows = shared_cost(third_firms=2)[0]
    town = pl.when(pl.col("seller").is_in(PAIR[0])).then(pl.lit("Here")).otherwise("seller")
    assert not watch_prices(rows.with_columns(market=town)).alarms


def test_costs_that_stop_are_reported_and_make_no_alarm():
    rows, costs = shared_cost()
    result = watch_prices(rows, costs=between(costs, 0, 6))
    assert not result.alarms
    assert "no longer scored" in result.looks[0].warnings[0]


def test_unrelated_costs_do_not_hide_a_copier():
    costs = path(moves(np.random.default_rng(9), 10, 0.3)).rename({"price": "cost"})
    assert accused(watch_prices(copier(weeks=10), costs=costs)) == PAIR


def on_timetable(moments):
    times = np.array([(moment - START).total_seconds() for moment in moments])
    own = np.r_[times, times + 4 * 3_600], np.repeat([0.03, -0.03], len(times))
    return market(int(times[-1] // WEEK), Alder=[own], Birch=[(own[0] + 120, own[1])])


def test_a_timetable_raises_no_alarm_when_the_clocks_change():
    first, zone = datetime(2024, 1, 1), ZoneInfo("Europe/Berlin")
    moments = [(first + timedelta(day, hours=2 + 2 * (day % 7))).replace(tzinfo=zone) for day in range(112)]
    assert not watch_prices(on_timetable(moments)).alarms


def test_nor_does_one_by_the_month():
    moments = [START.replace(year=2024 + month // 12, month=month % 12 + 1, hour=6) for month in range(12)]
    assert not watch_prices(on_timetable(moments)).alarms


def test_one_move_across_a_chain_counts_once():
    rows = copier(weeks=3)
    towns = pl.concat(
        rows.with_columns(market=pl.lit(f"T{n}"), owner="seller", seller=pl.col("seller") + f" {n}")
        for n in range(8)
    )
    alone, together = (watch_prices(one).pairs[0] for one in (rows, towns))
    assert together.rises == 8 * alone.rises
    assert together.evidence < 2 * alone.evidence


def test_a_client_is_watched_against_its_rivals_only():
    result = watch_prices(copier(), client="cedar")
    assert not result.alarms
    assert all("Cedar" in (pair.leader, pair.follower) for pair in result.pairs)


def test_daily_polls_show_a_copier_of_a_catalogue_only_if_they_show_the_order():
    rng = np.random.default_rng(5)
    levels = (rng.random((92, 60)) < 0.04) * rng.normal(0.02, 0.04, (92, 60))
    prices = (50 * np.exp(levels.cumsum(axis=0))).round(2)

    def shelves(lag):
        days, products = np.indices((91, 60)).reshape(2, -1)
        times = pl.Series((START.timestamp() + days * DAY).astype(int) * 10**6).cast(pl.Datetime("us", "UTC"))
        shelf = pl.DataFrame({"time": times, "product": products.astype(str)})
        leader = shelf.with_columns(seller=pl.lit("Alder"), price=prices[days + 1, products])
        follower = shelf.with_columns(seller=pl.lit("Birch"), price=prices[days + 1 - lag, products])
        # The scraper reaches the follower a minute later, which is no delay.
        return pl.concat([leader, follower.with_columns(pl.col("time") + timedelta(minutes=1))])

    assert accused(watch_prices(shelves(lag=1))) == PAIR
    assert accused(watch_prices(shelves(lag=0))) == []


def test_no_more_than_one_unit_is_staked_however_many_firms_join(monkeypatch):
    monkeypatch.setattr(bets, "settle", lambda *_: None)
    rng = np.random.default_rng(2)
    rows = market(9, **{f"Firm {n}": [moves(rng, 9, 2)] for n in range(5)})
    joining = pl.concat(between(rows.filter(seller=f"Firm {n}"), max(n - 1, 0), 9) for n in range(5))
    assert sum(pair.evidence for pair in watch_prices(joining, term=8).pairs) == pytest.approx(1, abs=1e-4)


def test_the_scoreboard_times_a_watch():
    options = ScoreboardOptions(world=("watch-market-copier",), files=3)
    (world,) = select_worlds(options.world)
    verdicts = [watch_file(world, 0, number) for number in range(3)]
    (score,) = summarise(verdicts, options).worlds[0].scores
    assert (score.pairs_found.count, score.wrong_pairs.count, score.inconclusive) == (3, 0, None)
    assert score.median_weeks == sorted(verdict.weeks for verdict in verdicts)[1] < 4
