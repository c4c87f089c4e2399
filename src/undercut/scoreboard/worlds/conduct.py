"""Worlds of one market, whose truth lies in how its sellers answer each other.

Competitive sellers ignore each other, share a cost, follow only cuts, or follow partly and slowly.
A coordinated seller follows a rival's rises within minutes, more than its cuts, or nearly always.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.records import RowWriter, changes_only, polled, surveyed, tidy, with_outages
from undercut.scoreboard.worlds.tracks import (
    COPIERS,
    DAY,
    HOUR,
    MINUTE,
    WEEK,
    Range,
    Response,
    Setting,
    Track,
    copier,
    cost_taker,
    daily_tariff,
    draw_seller_count,
    draw_setting,
    follows_cuts,
    follows_partly,
    independent_seller,
    independent_sellers,
    log_uniform,
    sawtooth,
    timetabled_sellers,
    weekday_tariff,
    whole,
    wholesale_cost,
)

Conduct = Callable[[Generator, Setting], list[Track]]

MARKET_UNDER_TEST = "home"
BYSTANDER_MOVES_PER_DAY = (0.5, 8)


def _busy(rng: Generator, setting: Setting) -> list[Track]:
    return independent_sellers(rng, setting, (2, 24))


def _steady(rng: Generator, setting: Setting) -> list[Track]:
    return independent_sellers(rng, setting, (0.5, 8))


def _eight_sticky(rng: Generator, setting: Setting) -> list[Track]:
    return independent_sellers(rng, setting, (1 / 14, 1 / 2), number=8)


def _cycles(rng: Generator, setting: Setting) -> list[Track]:
    return [sawtooth(rng, setting) for _ in range(draw_seller_count(rng))]


def _inflation(rng: Generator, setting: Setting) -> list[Track]:
    per_second = rng.uniform(0.1, 1) / (365 * DAY)
    tracks = independent_sellers(rng, setting, (0.3, 4))
    return [Track(track.times, track.values + per_second * track.times) for track in tracks]


def _busy_days(rng: Generator, setting: Setting) -> list[Track]:
    shape = log_uniform(rng, (0.2, 1.5))
    activity = rng.gamma(shape, 1 / shape, round(setting.span / DAY))
    return [independent_seller(rng, setting, (1, 12), activity) for _ in range(draw_seller_count(rng))]


def _tariff(rng: Generator, setting: Setting) -> list[Track]:
    return timetabled_sellers(rng, setting, daily_tariff(rng, setting))


def _late_tariff(rng: Generator, setting: Setting) -> list[Track]:
    timetable = daily_tariff(rng, setting).starting(rng.uniform(0.25, 0.75) * setting.span)
    return timetabled_sellers(rng, setting, timetable)


def _clock_change(rng: Generator, setting: Setting) -> list[Track]:
    night = rng.uniform(0.15, 0.85) * setting.span // DAY * DAY
    return timetabled_sellers(
        rng, setting, daily_tariff(rng, setting).moved(night, rng.choice([-HOUR, HOUR]))
    )


def _weekdays(rng: Generator, setting: Setting) -> list[Track]:
    return timetabled_sellers(rng, setting, weekday_tariff(rng, setting))


def _responsive(respond: Response, rng: Generator, setting: Setting) -> list[Track]:
    tracks = independent_sellers(rng, setting, (0.7, 6), number=draw_seller_count(rng) - 1)
    return [*tracks, respond(rng, setting, tracks[0])]


def _logged(conduct: Conduct, rng: Generator, days: tuple[int, int] = (84, 126)) -> Sample:
    setting = draw_setting(rng, days)
    return Sample(tidy(rng, setting, conduct(rng, setting)), "competitive")


def _daily_scrape(rng: Generator) -> Sample:
    setting = draw_setting(rng, (90, 240))
    return Sample(tidy(rng, setting, polled(rng, setting, _steady(rng, setting), DAY)), "competitive")


def _polls(conduct: Conduct, rng: Generator) -> Sample:
    setting = draw_setting(rng)
    step = rng.choice([30 * MINUTE, HOUR, 2 * HOUR])
    return Sample(tidy(rng, setting, polled(rng, setting, conduct(rng, setting), step)), "competitive")


def _batches(rng: Generator) -> Sample:
    setting = draw_setting(rng)
    seen = changes_only(polled(rng, setting, _busy(rng, setting), whole(rng, 2, 15) * MINUTE))
    return Sample(tidy(rng, setting, seen), "competitive")


def _gaps(rng: Generator) -> Sample:
    setting = draw_setting(rng)
    return Sample(tidy(rng, setting, with_outages(rng, setting, _steady(rng, setting))), "competitive")


def _survey(step: float, rounds: tuple[int, int], rng: Generator) -> Sample:
    days = round(step / DAY)
    setting = draw_setting(rng, (rounds[0] * days, rounds[1] * days))
    tracks = independent_sellers(rng, setting, (0.25 / days, 2 / days))
    return Sample(tidy(rng, setting, surveyed(rng, setting, tracks, step)), "competitive")


def _one_owner(rng: Generator) -> Sample:
    setting = draw_setting(rng)
    rivals = independent_sellers(rng, setting, (0.5, 8), number=whole(rng, 2, 7))
    prices = tidy(rng, setting, [copier(rng, setting, rivals[0], (1, 5 * MINUTE)), *rivals])
    branch, head_office = prices["seller"].unique(maintain_order=True)[:2]
    return Sample(prices.with_columns(owner=pl.col("seller").replace(branch, head_office)), "competitive")


_COMPETITIVE = (
    World("independent", "Busy sellers who ignore each other.", partial(_logged, _busy)),
    World(
        "eight-sticky",
        "Eight independent sellers who seldom change a price.",
        partial(_logged, _eight_sticky, days=(90, 365)),
    ),
    World("own-cycles", "Each seller runs a sawtooth cycle of its own.", partial(_logged, _cycles)),
    World("inflation", "Independent sellers whose prices all drift up.", partial(_logged, _inflation)),
    World("busy-days", "Independent sellers who are busy on the same days.", partial(_logged, _busy_days)),
    World("tariff", "Sellers keep the same day and night tariff.", partial(_logged, _tariff)),
    World(
        "tariff-clock-change",
        "A shared tariff moves by an hour when the clocks change.",
        partial(_logged, _clock_change),
    ),
    World(
        "tariff-mid-sample", "A shared tariff starts mid-sample.", partial(_logged, _late_tariff), hard=True
    ),
    World("weekdays", "Sellers keep the same weekly pattern.", partial(_logged, _weekdays)),
    World(
        "follows-cuts",
        "A bot follows a rival's cuts and never its rises.",
        partial(_logged, partial(_responsive, follows_cuts)),
    ),
    World(
        "follows-partly",
        "A seller follows a minority of a rival's moves, hours later and in part.",
        partial(_logged, partial(_responsive, follows_partly)),
    ),
    World("one-owner", "Two outlets of one owner move together; their rivals do not.", _one_owner),
    World("daily-scrape", "Independent sellers, scraped daily, seconds apart.", _daily_scrape),
    World("polls", "Independent sellers, polled about hourly in a fixed order.", partial(_polls, _steady)),
    World("polls-tariff", "A shared tariff, polled about hourly in a fixed order.", partial(_polls, _tariff)),
    World("batches", "A change log whose stamps show seconds but arrive minutes apart.", _batches),
    World("gaps", "Independent sellers whose collector fails for days at a time.", _gaps),
    World("daily-survey", "Independent sellers in a daily survey.", partial(_survey, DAY, (120, 365))),
    World("weekly-survey", "Independent sellers in a weekly survey.", partial(_survey, WEEK, (104, 260))),
)


def _cost_market(rng: Generator) -> tuple[Setting, RowWriter, Track, list[Track]]:
    setting = draw_setting(rng)
    cost = wholesale_cost(rng, setting)
    tracks = [cost_taker(rng, setting, cost) for _ in range(draw_seller_count(rng))]
    return setting, RowWriter.draw(rng, setting), cost, tracks


def _cost_column(rng: Generator) -> Sample:
    """Half of all files have a row whenever the cost moves; the rest show it only with a new price."""
    _, writer, cost, tracks = _cost_market(rng)
    if rng.random() < 0.5:
        tracks = [track + Track(cost.times, np.zeros(len(cost.times))) for track in tracks]
    return Sample(writer.prices(rng, tracks, cost), "competitive")


def _cost_index(rng: Generator) -> Sample:
    _, writer, cost, tracks = _cost_market(rng)
    return Sample(writer.prices(rng, tracks), "competitive", costs=writer.costs(cost))


def _other_markets(rng: Generator) -> Sample:
    setting, writer, cost, tracks = _cost_market(rng)
    frames = [writer.prices(rng, tracks).with_columns(market=pl.lit(MARKET_UNDER_TEST))]
    for number in range(whole(rng, 3, 8)):
        others = [cost_taker(rng, setting, cost) for _ in range(whole(rng, 2, 3))]
        names = {"market": pl.lit(f"town {number}"), "seller": pl.col("seller") + str(number)}
        frames.append(writer.prices(rng, others).with_columns(**names))
    return Sample(pl.concat(frames), "competitive", market=MARKET_UNDER_TEST)


def _unseen_cost(rng: Generator) -> Sample:
    _, writer, _, tracks = _cost_market(rng)
    return Sample(writer.prices(rng, tracks), "competitive")


def _weekly_costs(rng: Generator) -> Sample:
    setting = draw_setting(rng, (104 * 7, 260 * 7))
    cost = wholesale_cost(rng, setting, per_day=(0.3 / 7, 1.5 / 7))
    tracks = [
        cost_taker(rng, setting, cost, delay=(DAY, 2 * WEEK), own_per_day=(0.1 / 7, 1 / 7))
        for _ in range(draw_seller_count(rng))
    ]
    writer = RowWriter.draw(rng, setting)
    prices = writer.prices(rng, surveyed(rng, setting, tracks, WEEK))
    return Sample(prices, "competitive", costs=writer.costs(cost))


_COMMON_COST = (
    World("cost-column", "Staggered pass-through of a common cost, given in a column.", _cost_column),
    World("cost-index", "Staggered pass-through of a common cost, given as an index.", _cost_index),
    World("cost-weekly", "Staggered pass-through in a weekly survey, with a cost index.", _weekly_costs),
    World(
        "cost-other-markets",
        "Staggered pass-through of an unseen cost that other markets in the file share.",
        _other_markets,
        hard=True,
    ),
    World(
        "cost-unseen",
        "Staggered pass-through of a cost that nothing in the file reveals.",
        _unseen_cost,
        hard=True,
    ),
)


def _pair(per_day: Range, respond: Response, rng: Generator, setting: Setting) -> list[Track]:
    leader = independent_seller(rng, setting, per_day)
    return [leader, respond(rng, setting, leader)]


def _copying(per_day: Range, delay: Range) -> Conduct:
    """Draws a leader and the seller who copies it."""
    return partial(_pair, per_day, partial(copier, delay=delay))


def _crowd(rng: Generator, setting: Setting, pair: Conduct, sellers: int | None = None) -> list[Track]:
    bystanders = (sellers or draw_seller_count(rng)) - 2
    return pair(rng, setting) + independent_sellers(rng, setting, BYSTANDER_MOVES_PER_DAY, bystanders)


def _logged_copier(pair: Conduct, sellers: int | None, rng: Generator) -> Sample:
    setting = draw_setting(rng)
    return Sample(tidy(rng, setting, _crowd(rng, setting, pair, sellers)), "coordinated")


def _cost_driven(rng: Generator) -> Sample:
    setting = draw_setting(rng)
    cost = wholesale_cost(rng, setting)
    tracks = [cost_taker(rng, setting, cost) for _ in range(draw_seller_count(rng) - 1)]
    tracks.append(copier(rng, setting, tracks[0], (MINUTE, 6 * HOUR)))
    writer = RowWriter.draw(rng, setting)
    return Sample(writer.prices(rng, tracks), "coordinated", costs=writer.costs(cost))


def _polled_copier(delay_in_polls: Range, rng: Generator) -> Sample:
    setting = draw_setting(rng)
    step = rng.choice([30 * MINUTE, HOUR])
    pair = _copying((0.7, 4), (delay_in_polls[0] * step, delay_in_polls[1] * step))
    return Sample(tidy(rng, setting, polled(rng, setting, _crowd(rng, setting, pair), step)), "coordinated")


def _copier_with_gaps(rng: Generator) -> Sample:
    setting = draw_setting(rng)
    tracks = _crowd(rng, setting, _copying((0.7, 6), (MINUTE, 3 * HOUR)))
    return Sample(tidy(rng, setting, with_outages(rng, setting, tracks)), "coordinated")


def _surveyed_copier(step: float, rounds: tuple[int, int], rng: Generator) -> Sample:
    days = round(step / DAY)
    setting = draw_setting(rng, (rounds[0] * days, rounds[1] * days))
    tracks = _copying((0.25 / days, 0.8 / days), (step, step))(rng, setting)
    tracks += independent_sellers(rng, setting, (0.25 / days, 2 / days), draw_seller_count(rng) - 2)
    return Sample(tidy(rng, setting, surveyed(rng, setting, tracks, step)), "coordinated")


def _alone_and_hidden(name: str, summary: str, leader_moves_per_day: Range) -> tuple[World, World]:
    pair = partial(_pair, leader_moves_per_day, COPIERS[name])
    return (
        World(f"copier-{name}", f"{summary}.", partial(_logged_copier, pair, 2)),
        World(
            f"copier-{name}-hidden", f"{summary}, hidden among six sellers.", partial(_logged_copier, pair, 6)
        ),
    )


_COORDINATED = (
    *_alone_and_hidden("fast", "A bot copies a rival within four minutes", (0.7, 12)),
    *_alone_and_hidden("slow", "A seller copies a rival after 4 to 8 hours", (0.7, 4)),
    *_alone_and_hidden("part-time", "A bot copies a rival within four minutes, part of the time", (1, 12)),
    *_alone_and_hidden("ratchet", "A seller follows a rival's rises and seldom its cuts", (0.7, 6)),
    World(
        "copier-25h",
        "A seller copies a rival after 25 hours.",
        partial(_logged_copier, _copying((0.7, 3), (24.5 * HOUR, 25.5 * HOUR)), None),
        hard=True,
    ),
    World("copier-costs", "A copier in a market that a given cost drives.", _cost_driven, hard=True),
    World("copier-gaps", "A copier whose collector fails for days at a time.", _copier_with_gaps),
    World(
        "copier-polls",
        "A copier, seen through polls finer than its delay.",
        partial(_polled_copier, (1.5, 6)),
    ),
    World(
        "copier-within-poll",
        "A copier so quick that it nearly always moves in the same poll as its rival.",
        partial(_polled_copier, (0.002, 0.06)),
        hard=True,
    ),
    World(
        "copier-daily",
        "A seller copies a day later, in a daily survey.",
        partial(_surveyed_copier, DAY, (120, 365)),
    ),
    World(
        "copier-weekly",
        "A seller copies a week later, in a weekly survey.",
        partial(_surveyed_copier, WEEK, (104, 260)),
    ),
)

WORLDS = (*_COMPETITIVE, *_COMMON_COST, *_COORDINATED)
