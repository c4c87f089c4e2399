"""Awkward markets, written apart from the scoreboard's. Each gives prices, or prices and costs."""

import numpy as np
import polars as pl

from tests.audit import markets as sim
from tests.audit.markets import (
    DAY,
    DAYS,
    HOUR,
    MINUTE,
    after_a_steady_delay,
    at_a_set_hour,
    follower,
    nightly_resets,
    sets_the_price,
    wanderer,
)


def answering(per_day=3, bystanders=0, their_pace=3, **behaviour):
    def draw(rng):
        leader = wanderer(rng, per_day)
        return sim.frame(
            [
                leader,
                follower(rng, leader, **behaviour),
                *(wanderer(rng, their_pace) for _ in range(bystanders)),
            ]
        )

    return draw


def tariff(days):
    def draw(rng):
        sellers = []
        for late in (0, 20):
            own, switches = wanderer(rng, per_day=1), np.sort(np.r_[days + 6 * HOUR, days + 22 * HOUR]) + late
            times = np.union1d(own[0], switches)
            dear = np.searchsorted(switches, times, side="right") % 2
            sellers.append((times, sim.price_at(own, times) * (1 + 0.05 * dear)))
        return sim.frame(sellers)

    return draw


def scraped(rounds, export=lambda seller: seller):
    def draw(rng):
        times = rounds(rng)
        return sim.frame([export(sim.polled(wanderer(rng), times + 2 * at)) for at in range(3)])

    return draw


def month_days(rng):
    firsts = np.arange("2024-01", "2027-01", dtype="datetime64[M]").astype("datetime64[s]").astype(float)
    times = [firsts - sim.MONDAY + day * DAY + rng.uniform(8, 17, 36) * HOUR for day in range(2)]
    return sim.frame([sim.from_steps(one + 1, rng.uniform(0.005, 0.008, 36)) for one in times])


def matched_cuts_and_nightly_returns(rng):
    cuts = [np.sort(rng.uniform(6 * HOUR, 20 * HOUR, rng.poisson(4))) for _ in DAYS]
    prices = np.concatenate([np.r_[100 - np.cumsum(rng.uniform(0.3, 2, len(day))), 100] for day in cuts])
    times = [
        np.concatenate([start + np.r_[day + late, reset] for start, day in zip(DAYS, cuts, strict=True)])
        for late, reset in ((0, 21 * HOUR), (30, 23 * HOUR))
    ]
    return sim.frame([sim.without_repeats((one, prices)) for one in times])


def pure_timetable(rng):
    times = np.sort(np.r_[DAYS + 6 * HOUR, DAYS + 22 * HOUR])
    return sim.frame([(times + late, np.tile([105.0, 100.0], 90)) for late in (0, 2, 300)])


def sales_end_together(rng):
    starts = np.sort(rng.choice(DAYS[1:-2:2], 20, replace=False))
    times, prices = np.sort(np.r_[starts, starts + DAY]), np.r_[100.0, np.tile([90.0, 100.0], 20)]
    return sim.frame([(np.r_[0, times + rng.uniform(0, 2 * HOUR, 40)], prices) for _ in range(3)])


def with_other_owners(prices, towns):
    others = [sim.frame(sellers, f"town {at}") for at, sellers in enumerate(towns)]
    return pl.concat(
        [prices, *(one.with_columns(seller=pl.col("seller") + pl.col("market")) for one in others)]
    )


def always_slower(habit, cost_times, shown_by):
    def draw(rng):
        cost = sim.walk(rng, cost_times(rng))
        prices = sim.frame([habit(rng, cost, 2), habit(rng, cost, 9)])
        if shown_by == "index":
            return prices, sim.cost_index(cost)
        return with_other_owners(prices, [[habit(rng, cost, hours)] for hours in rng.uniform(1, 20, 6)])

    return draw


def coarse_cost(given):
    def draw(rng):
        cost = wanderer(rng, per_day=0.8)
        sellers = [follower(rng, cost, (low * HOUR, high * HOUR)) for low, high in ((1, 4), (4, 16))]
        if given == "column":
            return sim.frame(sellers, cost=cost)
        indices = {
            "weekly": sim.polled(cost, DAYS[::7]),
            "daily": (DAYS, sim.price_at(cost, DAYS + DAY)),
            "first half": tuple(part[cost[0] < 45 * DAY] for part in cost),
            "second half": tuple(part[cost[0] > 45 * DAY] for part in cost),
        }
        return sim.frame(sellers), sim.cost_index(indices[given])

    return draw


def either_first(rng):
    cost = wanderer(rng, per_day=1)
    return sim.frame([follower(rng, cost, (0, DAY)) for _ in range(4)])


def second_level_logs(days):
    def draw(rng):
        leader = sim.walk(rng, np.unique(sim.arrivals(rng, 500, days=days)), step=0.003)
        return sim.frame([leader, follower(rng, leader, (2, 9))])

    return draw


def weekly_surveys(rng):
    times, prices = sim.walk(rng, np.arange(104) * 7.0 * DAY)
    return sim.frame([(times, prices), (times, np.r_[prices[0], prices[:-1]])])


def numbered_periods(rng):
    prices = sim.walk(rng, np.arange(200))[1]
    rows = {"time": np.tile(np.arange(200), 2), "seller": np.repeat(["A", "B"], 200)}
    return pl.DataFrame(rows | {"price": np.r_[prices, prices[0], prices[:-1]]})


def each_other(delay):
    def draw(rng):
        times, steps = sim.arrivals(rng, 2)[1:], rng.normal(0, 0.015, 1_000)
        first, waits = rng.random(len(times)) < 0.5, rng.uniform(*delay, len(times))
        return sim.frame(
            [sim.from_steps(times + waits * late, steps[: len(times)]) for late in (first, ~first)]
        )

    return draw


def looks_every_six_hours(rng):
    leader = wanderer(rng, per_day=4)
    return sim.frame([leader, sim.without_repeats(sim.polled(leader, np.arange(0.0, 90 * DAY, 6 * HOUR)))])


def matches_once_a_day(rng):
    leader, looks = wanderer(rng, per_day=5), np.r_[0, DAYS + 9 * HOUR + rng.uniform(0, 3 * HOUR, 90)]
    return sim.frame([leader, sim.without_repeats(sim.polled(leader, looks))])


def copier_of_costs(shown_by):
    def draw(rng):
        cost = wanderer(rng, per_day=1)
        leader, *others = (follower(rng, cost, (0, DAY), own_per_day=0.5) for _ in range(7))
        prices = sim.frame([leader, follower(rng, leader, (4 * HOUR, 8 * HOUR))])
        if shown_by == "index":
            return prices, sim.cost_index(cost)
        return with_other_owners(prices, [[one] for one in others])

    return draw


def copier_of_resets(spread):
    def draw(rng):
        leader = nightly_resets(rng, 100 + rng.normal(0, spread, 90))
        return sim.frame(
            [leader, follower(rng, leader, (10 * MINUTE, 20 * MINUTE), size=0.85 if spread else 1)]
        )

    return draw


def hourly_polls(delay):
    def draw(rng):
        leader = wanderer(rng)
        sellers = (leader, follower(rng, leader, delay))
        return sim.frame(
            [sim.polled(one, np.arange(0.0, 90 * DAY, HOUR) + 2 * at) for at, one in enumerate(sellers)]
        )

    return draw


def round_times(step):
    def draw(rng):
        leader = sim.walk(rng, np.unique(sim.arrivals(rng, 3) // step * step))
        return sim.frame([leader, follower(rng, leader, (20, 90))])

    return draw


def price_setter(delay, share):
    def draw(rng):
        leader = wanderer(rng, per_day=2)
        return sim.frame([leader, sets_the_price(rng, leader, delay, share, 2)])

    return draw


def two_prices(rng):
    times = sim.arrivals(rng, 2)
    prices = np.resize([100.0, 104.0], len(times))
    return sim.frame([(times, prices), (times + 30, prices)])


def two_bots(rng):
    leader = wanderer(rng)
    return sim.frame(
        [
            leader,
            *(follower(rng, leader, delay) for delay in ((5, 9), (60, 90))),
            *(wanderer(rng) for _ in range(2)),
        ]
    )


_COSTS = {
    "events": (after_a_steady_delay, lambda rng: sim.arrivals(rng, 1)),
    "hourly": (after_a_steady_delay, lambda rng: np.arange(0.0, 90 * DAY, HOUR)),
    "daily": (at_a_set_hour, lambda rng: DAYS),
}
_ROUNDS = {
    "daily": lambda rng: DAYS,
    "jittered": lambda rng: DAYS + rng.uniform(0, HOUR, 90),
}

CERTIFIED = {
    "cuts only": answering(delay=(5, 60), rises=0, own_per_day=2),
    "a quarter of the moves": answering(delay=(2 * HOUR, 4 * HOUR), rises=0.25, cuts=0.25),
    "cost column": coarse_cost("column"),
    **{f"{name} polls": scraped(rounds) for name, rounds in _ROUNDS.items()},
    **{f"changes in {name} polls": scraped(rounds, sim.without_repeats) for name, rounds in _ROUNDS.items()},
    **{f"{name} cost, in an index": always_slower(*cost, "index") for name, cost in _COSTS.items()},
}
NOT_ACCUSED = {
    "pure timetable": pure_timetable,
    "random polls": scraped(lambda rng: sim.arrivals(rng, 2)),
    "matched cuts and nightly returns": matched_cuts_and_nightly_returns,
    "days of the month": month_days,
    "sales end together": sales_end_together,
    "either passes a cost on first": either_first,
    **{f"{given} cost": coarse_cost(given) for given in ("weekly", "daily", "first half", "second half")},
}
FOUND = {
    "bot": (answering(bystanders=2, delay=(5, 5)), "automated_agent"),
    "part-time bot": (
        answering(bystanders=2, delay=(2, 200), rises=0.3, cuts=0.3, own_per_day=2),
        "automated_agent",
    ),
    "hours later": (answering(bystanders=2, delay=(4 * HOUR, 8 * HOUR), own_per_day=1), "copying"),
    "a day later": (answering(bystanders=2, their_pace=0.3, delay=(25 * HOUR, 25 * HOUR)), "copying"),
    "ratchet": (answering(bystanders=2, delay=(HOUR, 2 * HOUR), rises=0.6, cuts=0, own_per_day=1), "ratchet"),
    "a week of seconds": (second_level_logs(7), "automated_agent"),
    "a day of seconds": (second_level_logs(1), "automated_agent"),
    "bots that copy each other": (each_other((10, 60)), "automated_agent"),
    "two prices": (two_prices, "automated_agent"),
    "copier, with costs": (copier_of_costs("index"), "copying"),
    "copier, with other owners": (copier_of_costs("others"), "copying"),
    "quick price setter": (price_setter((10, 90), 0.4), "automated_agent"),
    "two bots": (two_bots, "automated_agent"),
}
FOLLOWS = {
    "hours later, with nobody else there": answering(delay=(4 * HOUR, 8 * HOUR)),
    "weekly surveys": weekly_surveys,
    "numbered periods": numbered_periods,
    "timetable with varied sizes": copier_of_resets(1),
    "slow price setter": price_setter((4 * HOUR, 8 * HOUR), 1),
}
NOT_CERTIFIED = {
    # A scraper that stores only changes would give the same rows as these two.
    "leader on the hour": round_times(HOUR),
    "leader at midnight": round_times(DAY),
    "half of each move": answering(delay=(2 * HOUR, 4 * HOUR), size=0.5),
    "tariff": tariff(DAYS),
    "tariff from the middle": tariff(DAYS[45:]),
    "brief tariff": tariff(DAYS[30:51]),
    **{
        f"{name} cost, in other owners' prices": always_slower(*cost, "others")
        for name, cost in _COSTS.items()
    },
    "slow copiers of each other": each_other((4 * HOUR, 8 * HOUR)),
    "timetable with one peak": copier_of_resets(0),
    "within one poll": hourly_polls((5, 5)),
    "half a poll": hourly_polls((20 * MINUTE, 40 * MINUTE)),
    "matches a busy rival once a day": matches_once_a_day,
    "looks every six hours": looks_every_six_hours,
}
