"""What raises an alarm, and what must not."""

from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.watch.prices import (
    DAY,
    START,
    accused,
    between,
    copier,
    feed,
    later,
    market,
    moves,
    path,
    reported,
)
from undercut import audit_prices, watch_prices
from undercut.audit.timeline import WEEK
from undercut.audit.watch.scoring import capital
from undercut.scoreboard.judge import watch_file
from undercut.scoreboard.registry import select_worlds
from undercut.scoreboard.run import ScoreboardOptions, summarise

CASES = Path(__file__).parent / "cases"
HOURS = (3_600, 7_000)
PAIR = [("Alder", "Birch")]


@pytest.mark.slow
def test_an_alarm_says_who_and_since_when_with_examples_from_the_file():
    rows = copier(weeks=10, since=5)
    (alarm,) = watch_prices(rows).alarms
    assert (alarm.leader, alarm.follower, alarm.claim) == ("Alder", "Birch", "automated_agent")
    assert "2024-02-03" < alarm.since < "2024-02-08" < alarm.raised <= "2024-02-25"
    assert (len(alarm.examples), alarm.evidence >= 20) == (5, True)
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


def test_a_partial_follower_comes_first_with_its_share():
    first = watch_prices(copier(weeks=10, delay=HOURS, share=0.4)).pairs[0]
    assert (first.leader, first.follower, first.within_s) == (*PAIR[0], 7_200)
    assert first.followed - first.chance == pytest.approx(0.4, abs=0.12)


@given(
    least=st.sampled_from([0.05, 0.25, 0.5]),
    chance=st.floats(0, 0.9),
    part=st.floats(0, 1),
    days=st.lists(st.integers(1, 3), min_size=1, max_size=6),
)
def test_no_bettor_can_expect_to_gain_from_a_follower_within_the_claim(least, chance, part, days):
    days, rate = np.cumsum(days).astype(float), chance + part * least * (1 - chance)
    outcomes = np.indices([2] * len(days)).reshape(len(days), -1).T
    expected = sum(
        np.where(one, rate, 1 - rate).prod() * capital(days, one, np.full(len(days), chance), least)
        for one in outcomes
    )
    staked = days[-1] - days[0] + 1
    assert expected <= staked + 1e-9
    assert part < 1 or expected == pytest.approx(staked)


@pytest.mark.slow
def test_a_follower_of_the_average_raises_an_alarm_and_the_watch_names_what_the_audit_does():
    rng = np.random.default_rng(4)
    rivals = {name: moves(rng, 8, 1) for name in ("Alder", "Cedar", "Elm", "Fir")}
    rows = market(8, **{name: [own] for name, own in rivals.items()})
    wide = rows.pivot("seller", index="time", values="price").sort("time").fill_null(strategy="forward")
    bot = wide.select(pl.col("time") + timedelta(minutes=2), price=pl.mean_horizontal(*rivals).round(2))
    rows = pl.concat([rows, bot.with_columns(seller=pl.lit("Bot"))])
    result = watch_prices(between(rows, 0, 8), term=8)
    named = [one for one in audit_prices(rows).firms if one.status in ("finding", "follows")]
    assert (
        set(accused(result))
        == {(one.leader, one.follower) for one in named}
        == {(one, "Bot") for one in rivals}
    )
    assert "the mean of four rivals" in result.alarms[0].summary


@pytest.mark.slow
def test_a_copier_of_rare_large_jumps_is_reported(real_data):
    (alarm,) = watch_prices(real_data / "cuts" / "restoration-copier.csv").alarms
    assert alarm.follower == "Planted copier"


@pytest.mark.slow
def test_a_cost_that_three_firms_share_raises_no_alarm():
    result = watch_prices(CASES / "shared-cost.csv", start="2023-01-01")
    assert (result.alarms, result.held_back, len(result.week_ends)) == ((), (), 104)


def shared_cost(third_firms=0):
    """Birch is always a little later than Alder."""
    rng = np.random.default_rng(3)
    cost = moves(rng, 16, 2)
    sellers = {"Alder": [later(rng, cost, 0, 600)], "Birch": [later(rng, cost, *HOURS)]}
    sellers |= {f"Other {n}": [later(rng, cost, 0, 7_000, share=0.7)] for n in range(third_firms)}
    return market(16, **sellers), path(cost).rename({"price": "cost"})


@pytest.mark.slow
def test_a_shared_cost_is_a_lead_that_is_reported_once_unless_it_is_supplied(cli):
    rows, costs = shared_cost()
    calls = []
    for first, last in ((0, 8), (8, 16)):
        between(rows, first, last).write_csv("rows.csv")
        calls.append(cli("watch", "rows.csv", "--out", "w", "--report", "none", "--fail-on", "findings"))
    assert [(call.status, call.out.count("Lead: ")) for call in calls] == [(0, 1), (0, 0)]
    assert cli("watch", "rows.csv", "--out", "w", "--fail-on", "follows").status == 3
    assert not reported(watch_prices(rows.join_asof(costs, on="time")))
    assert not watch_prices(shared_cost(third_firms=2)[0]).alarms
    late = feed(None, costs=costs)
    assert not reported(late)
    assert [(one.of, one.follower, one.now) for one in late.looks[-1].corrections] == [
        ("lead", "Birch", None)
    ]


@pytest.mark.slow
def test_firms_in_other_towns_are_witnesses_for_two_firms_alone():
    rows = shared_cost(third_firms=2)[0]
    town = pl.when(pl.col("seller").is_in(PAIR[0])).then(pl.lit("Here")).otherwise("seller")
    assert not watch_prices(rows.with_columns(market=town)).alarms


@pytest.mark.slow
def test_costs_that_stop_are_reported_and_make_no_alarm():
    rows, costs = shared_cost()
    result = watch_prices(rows, costs=between(costs, 0, 6))
    assert not result.alarms
    assert "The costs end on 2024-02-1" in result.looks[0].warnings[0]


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


@pytest.mark.slow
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
    assert 20 < together.evidence < 2 * alone.evidence


def test_a_client_is_watched_against_its_rivals_only():
    result = watch_prices(copier(), client="cedar")
    assert not result.alarms
    assert all("Cedar" in (pair.leader, pair.follower) for pair in result.pairs)


@pytest.mark.slow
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

    assert reported(watch_prices(shelves(lag=1))) == PAIR
    assert reported(watch_prices(shelves(lag=0))) == []


@pytest.mark.slow
def test_the_scoreboard_times_a_watch():
    options = ScoreboardOptions(world=("watch-market-copier",), files=3)
    (world,) = select_worlds(options.world)
    verdicts = [watch_file(world, 0, number) for number in range(3)]
    (score,) = summarise(verdicts, options).worlds[0].scores
    assert (score.pairs_found.count, score.wrong_pairs.count, score.inconclusive) == (3, 0, None)
    assert score.median_weeks == sorted(verdict.weeks for verdict in verdicts)[1] < 4


@pytest.mark.slow
def test_placeholders_that_a_scraper_writes_shop_after_shop_raise_no_alarm():
    rows, outages = copier(weeks=8, share=0), []
    for second in np.random.default_rng(1).integers(DAY, 55 * DAY, 40).tolist():
        for minute, seller in enumerate(("Alder", "Birch")):
            down, up = (START + timedelta(seconds=second, minutes=minute + wait) for wait in (0, 20))
            usual = rows.filter(pl.col("time") < up, seller=seller)["price"][-1]
            outages += [(down, 9999.0, seller), (up, usual, seller)]
    rows = pl.concat([rows, pl.DataFrame(outages, rows.schema, orient="row")])
    assert reported(watch_prices(rows)) == []
    assert accused(watch_prices(rows, keep_outliers=True)) == PAIR
