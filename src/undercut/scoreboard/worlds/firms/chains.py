"""Chains with an outlet in each of several towns, and lone sellers. The first leads; the second follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from undercut.scoreboard.world import Sample
from undercut.scoreboard.worlds.firms.files import (
    COPIER,
    FIRST_PAIR,
    INNOCENT,
    MUTUAL,
    Firm,
    FirmWriter,
    Moves,
    Scenario,
    competitor,
    copied,
    copier,
    cut_matcher,
    firm_worlds,
    late_start,
    passed_on,
    ranges,
    succession,
)
from undercut.scoreboard.worlds.tracks import (
    DAY,
    HOUR,
    MINUTE,
    Range,
    Setting,
    SurchargeSchedule,
    Track,
    arrivals,
    daily_tariff,
    draw_setting,
    independent_seller,
    independent_sellers,
    keep_timetable,
    log_uniform,
    weekday_tariff,
    whole,
    wholesale_cost,
)

Span = tuple[int, int]


@dataclass(frozen=True)
class Pace:
    """Prices that are polled daily move less often than logged ones, and are watched for longer."""

    days: Span
    chain_moves_a_day: Range
    town_moves_a_day: Range
    copy_delays: tuple[Range, ...]
    answer_delay: Range
    cost_delay: Range

    def copy_delay(self, rng: Generator) -> Range:
        return self.copy_delays[rng.integers(len(self.copy_delays))]


LOGGED = Pace(
    days=(90, 180),
    chain_moves_a_day=(0.5, 3),
    town_moves_a_day=(0.2, 1.5),
    copy_delays=((10, 4 * MINUTE), (20 * MINUTE, 8 * HOUR)),
    answer_delay=(2 * HOUR, 24 * HOUR),
    cost_delay=(2 * HOUR, 24 * HOUR),
)
POLLED = Pace(
    days=(240, 365),
    chain_moves_a_day=(0.2, 0.5),
    town_moves_a_day=(0.08, 0.3),
    copy_delays=((DAY, 1.5 * DAY),),
    answer_delay=(DAY, 3 * DAY),
    cost_delay=(DAY, 5 * DAY),
)


@dataclass(frozen=True)
class Region:
    rng: Generator
    pace: Pace
    setting: Setting
    chains: int
    towns: int

    @classmethod
    def draw(
        cls,
        rng: Generator,
        pace: Pace | None = None,
        chains: Span = (2, 6),
        towns: Span = (10, 40),
        days: Span | None = None,
    ) -> "Region":
        """Unless `pace` is given, one file in three is polled."""
        pace = pace or (POLLED if rng.random() < 1 / 3 else LOGGED)
        setting = draw_setting(rng, days or pace.days)
        return cls(rng, pace, setting, whole(rng, *chains), round(log_uniform(rng, towns)))

    def everywhere(self, track: Track) -> Moves:
        """A chain's decision reaches its outlets within a second to ten minutes."""
        rollout = log_uniform(self.rng, (1, 10 * MINUTE))
        return Moves.everywhere(track, self.rng.uniform(0, rollout, self.towns))

    def by_town(self) -> Moves:
        per_day = log_uniform(self.rng, self.pace.town_moves_a_day)
        rates = (0.7 * per_day, 1.4 * per_day)
        return Moves.of_tracks([independent_seller(self.rng, self.setting, rates) for _ in range(self.towns)])

    def local(self) -> Moves:
        """The few moves that a chain leaves to its outlets."""
        return self.by_town().some(self.rng, self.rng.uniform(0, 0.3))

    def alone(self, wide: bool | None = None) -> Moves:
        """A chain that prices chain-wide, or town by town."""
        if self.rng.random() < 0.5 if wide is None else wide:
            return (
                self.everywhere(independent_seller(self.rng, self.setting, self.pace.chain_moves_a_day))
                + self.local()
            )
        return self.by_town()

    def cost(self) -> Moves:
        track = wholesale_cost(self.rng, self.setting, self.pace.chain_moves_a_day)
        return Moves.everywhere(track, np.zeros(self.towns))

    def cost_taker(self, cost: Moves) -> Moves:
        own = self.alone().some(self.rng, self.rng.uniform(0.2, 1))
        return own + passed_on(self.rng, cost, self.pace.cost_delay, self.rng.uniform(0.7, 1))

    def sharing_cost(self, given: bool, copies: bool = False) -> Sample:
        cost = self.cost()
        chains = [self.cost_taker(cost) for _ in range(self.chains)]
        if copies:
            chains[1] = copier(self.rng, chains[0], self.alone(), self.pace.copy_delay(self.rng))
        return self.sample(chains, Scenario(FIRST_PAIR if copies else (), cost=cost if given else None))

    def sample(self, chains: Sequence[Moves], scenario: Scenario = INNOCENT) -> Sample:
        """Any chains beyond those given price alone. One file in three has an outage of up to ten days."""
        rng, span = self.rng, self.setting.span
        chains = [*chains, *(self.alone() for _ in range(self.chains - len(chains)))]
        start = rng.uniform(0.1, 0.8) * span
        outages = [(start, start + rng.uniform(1, 10) * DAY)] if rng.random() < 1 / 3 else []
        sold = ranges(rng, self.chains, self.towns, (0.6, 1))
        firms = [Firm(moves, sells, outages) for moves, sells in zip(chains, sold, strict=True)]
        usual = log_uniform(rng, (1.2, 500)) * rng.lognormal(0, 0.02, self.towns)
        return FirmWriter(span, usual, "market", polled=self.pace is POLLED).sample(rng, firms, scenario)


def _independent(rng: Generator, towns: Span = (10, 40)) -> Sample:
    return Region.draw(rng, towns=towns).sample([])


def _matched_cuts(rng: Generator) -> Sample:
    region = Region.draw(rng)
    leader = region.alone()
    matches = cut_matcher(rng, leader, region.pace.copy_delay(rng), (DAY, 20 * DAY))
    return region.sample([leader, region.alone() + matches])


def _inflation_wave(rng: Generator) -> Sample:
    """For a few weeks, each chain adds rises of its own in all its towns."""
    region = Region.draw(rng)
    setting = region.setting
    peak, width = rng.uniform(0.25, 0.75) * setting.span / DAY, rng.uniform(5, 15)
    wave = np.exp(-0.5 * ((np.arange(round(setting.span / DAY)) - peak) / width) ** 2)

    def rises() -> Moves:
        times = arrivals(rng, setting.span, rng.uniform(0.3, 1), wave)
        return region.everywhere(Track.from_steps(times, setting.size * rng.lognormal(0, 0.3, len(times))))

    return region.sample([region.alone() + rises() for _ in range(region.chains)])


def _shared_cost(rng: Generator, given: bool, copies: bool = False) -> Sample:
    """Where the cost is not given, other chains are there to show it."""
    return Region.draw(rng, chains=(2 if given else 4, 6)).sharing_cost(given, copies)


def _timetabled(region: Region, timetables: Sequence[SurchargeSchedule]) -> Sample:
    rng = region.rng
    kept = [region.everywhere(keep_timetable(rng, timetable)) for timetable in timetables]
    return region.sample([moves + region.alone().some(rng, rng.uniform(0.1, 1)) for moves in kept])


def _weekly_cycle(rng: Generator) -> Sample:
    region = Region.draw(rng)
    return _timetabled(region, [weekday_tariff(rng, region.setting)] * region.chains)


def _own_timetables(rng: Generator) -> Sample:
    """Each chain switches on the hour, so one is often a few minutes behind another, day after day."""
    region = Region.draw(rng, LOGGED, towns=(10, 20))
    return _timetabled(region, [daily_tariff(rng, region.setting) for _ in range(region.chains)])


def _competitor(rng: Generator, share: float = 1, size: float = 1) -> Sample:
    region = Region.draw(rng)
    leader = region.alone()
    follower = competitor(rng, leader, region.alone(), region.pace.answer_delay, share, size)
    return region.sample([leader, follower], Scenario(answering=FIRST_PAIR if size == 1 else ()))


def _successors(rng: Generator) -> Sample:
    region = Region.draw(rng, chains=(3, 6), days=(240, 365), towns=(10, 20))
    chain = region.alone()
    return region.sample([chain, chain], succession(rng, region.setting.span))


def _copier(
    rng: Generator, wide: bool | None = None, pace: Pace = LOGGED, delay: Range | None = None, **sizes: Span
) -> Sample:
    region = Region.draw(rng, pace, **sizes)
    leader = region.alone(wide)
    follower = copier(rng, leader, region.alone(wide), delay or pace.copy_delay(rng))
    return region.sample([leader, follower], COPIER)


def _history(
    rng: Generator, earlier_days: Span = (365, 730), copies: bool = False, gap: bool = False
) -> Sample:
    """A last stretch of three to five months follows the earlier days."""
    earlier, last = whole(rng, *earlier_days), whole(rng, 90, 150)
    region = Region.draw(rng, LOGGED, (2, 4), (10, 20), (earlier + last, earlier + last))
    chains = [region.alone(), region.alone()]
    if copies:
        chains[1] = copier(rng, chains[0], chains[1], LOGGED.copy_delay(rng), earlier * DAY)
    return region.sample(chains, late_start(rng, earlier, copies, gap))


def _mutual_copiers(rng: Generator) -> Sample:
    region, wide = Region.draw(rng), rng.random() < 0.5
    first, second, delay = region.alone(wide), region.alone(wide), region.pace.copy_delay(rng)
    return region.sample([first + copied(rng, second, delay), second + copied(rng, first, delay)], MUTUAL)


def _all_follow(rng: Generator) -> Sample:
    region = Region.draw(rng, chains=(3, 6))
    leader, followers = region.alone(), range(1, region.chains)
    copies = [copier(rng, leader, region.alone(), region.pace.copy_delay(rng)) for _ in followers]
    return region.sample([leader, *copies], Scenario([(0, follower) for follower in followers]))


_late_copier = partial(_history, copies=True)

_CHAINS = firm_worlds(
    "chains",
    ("independent", "Chains price alone, chain-wide or town by town.", _independent),
    ("few-towns", "Chains price alone in two to four towns.", partial(_independent, towns=(2, 4))),
    ("matched-cuts", "A chain matches a rival's cuts, and recovers in its own time.", _matched_cuts),
    ("inflation", "All chains keep raising their prices in the same few weeks.", _inflation_wave),
    ("costs", "Chains pass on one national cost, which is given.", partial(_shared_cost, given=True)),
    ("costs-unseen", "Chains pass on a cost that is not given.", partial(_shared_cost, given=False)),
    ("weekly-cycle", "Chains keep one weekly cycle, each with its usual delay.", _weekly_cycle),
    ("timetables", "Each chain keeps a daily timetable of its own.", _own_timetables),
    ("answers-small", "A chain answers a rival's moves by a third.", partial(_competitor, size=1 / 3)),
    ("answers-seldom", "A chain answers a fifth of a rival's moves.", partial(_competitor, share=0.2)),
    ("years", "Chains price alone for years.", _history),
    ("gap", "Chains price alone, before and after a long gap.", partial(_history, gap=True)),
    ("successors", "One chain closes, and another opens in its place.", _successors),
    ("copier-wide", "A chain copies a rival's chain-wide moves.", partial(_copier, wide=True)),
    ("copier-towns", "A chain copies a rival town by town.", partial(_copier, wide=False)),
    ("copier-polls", "A chain copies a rival a day later, in daily polls.", partial(_copier, pace=POLLED)),
    ("copier-few-towns", "A chain copies a rival in two to four towns.", partial(_copier, towns=(2, 4))),
    ("copier-duo", "A chain copies its only rival.", partial(_copier, chains=(2, 2))),
    ("copier-late", "A chain starts to copy midway.", partial(_late_copier, earlier_days=(60, 180))),
    ("copier-years", "A chain starts to copy after years of pricing alone.", _late_copier),
    ("copier-gap", "A chain copies after a long gap.", partial(_late_copier, gap=True)),
    (
        "copier-costs",
        "A chain copies a rival, amid a cost that is given.",
        partial(_shared_cost, given=True, copies=True),
    ),
    (
        "copier-costs-unseen",
        "A chain copies a rival, amid a cost that only the other chains show.",
        partial(_shared_cost, given=False, copies=True),
    ),
) + firm_worlds(
    "chains",
    ("copier-mutual", "Two chains copy each other.", _mutual_copiers),
    ("copier-all", "Every chain copies one leader.", _all_follow),
    (
        "copier-within-poll",
        "A chain copies within minutes, in daily polls.",
        partial(_copier, pace=POLLED, delay=LOGGED.copy_delays[0]),
    ),
    hard=True,
)


def lone_sellers(rng: Generator, setting: Setting, per_day: Range = (0.7, 4)) -> list[Moves]:
    """Two to four sellers of one product, who price alone."""
    return [
        Moves.of_tracks([track]) for track in independent_sellers(rng, setting, per_day, whole(rng, 2, 4))
    ]


def lone_sample(
    rng: Generator, setting: Setting, sellers: list[Moves], scenario: Scenario, cheapest: float = 1.2
) -> Sample:
    writer = FirmWriter(setting.span, np.array([log_uniform(rng, (cheapest, 500))]), None, polled=False)
    return writer.sample(rng, [Firm(moves, np.ones(1, bool)) for moves in sellers], scenario)


def _lone_history(rng: Generator, copies: bool = False, gap: bool = False) -> Sample:
    """One to three years, and then a last stretch."""
    earlier, last = whole(rng, 365, 1_095), whole(rng, 90, 180)
    setting = draw_setting(rng, (earlier + last, earlier + last))
    sellers = lone_sellers(rng, setting)
    if copies:
        sellers[1] = copier(rng, sellers[0], sellers[1], LOGGED.copy_delay(rng), earlier * DAY)
    return lone_sample(rng, setting, sellers, late_start(rng, earlier, copies, gap))


def _lone_successors(rng: Generator) -> Sample:
    setting = draw_setting(rng, (240, 730))
    shop, *others = lone_sellers(rng, setting)
    return lone_sample(rng, setting, [shop, shop, *others], succession(rng, setting.span))


_LONE = firm_worlds(
    "lone",
    ("years", "Sellers price alone for years.", _lone_history),
    ("gap", "Sellers price alone, before and after a long gap.", partial(_lone_history, gap=True)),
    ("successors", "One seller closes, and another opens in its place.", _lone_successors),
    (
        "copier-years",
        "A seller starts to copy after years of pricing alone.",
        partial(_lone_history, copies=True),
    ),
    ("copier-gap", "A seller copies after a long gap.", partial(_lone_history, copies=True, gap=True)),
)

WORLDS = (*_CHAINS, *_LONE)
