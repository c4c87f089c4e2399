"""Retailers' catalogues, scraped about daily. The first firm leads, and the second follows it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Floats, Ints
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
from undercut.scoreboard.worlds.tracks import DAY, HOUR, MINUTE, WEEK, Range, log_uniform, whole

MOST_CELLS = 330_000
"""Firms times products times days. Partial ranges leave about three quarters as rows."""
COPY_DELAY = (DAY, 2 * DAY)
COST_DELAY = (DAY, 7 * DAY)


@dataclass(frozen=True)
class Catalogue:
    rng: Generator
    days: int
    products: int
    flyer_days: Ints
    """Each firm's day of the week for promotions, and for many of its other changes."""
    changes: float
    """The mean number of a product's changes, promotions aside."""
    size: float

    @classmethod
    def draw(cls, rng: Generator, firms: int | None = None, days: int | None = None) -> "Catalogue":
        """A product changes 2 to 8 times in the file, or 3 to 8 times a year in a long one."""
        firms, days = firms or whole(rng, 4, 6), days or whole(rng, 182, 365)
        products = min(whole(rng, 150, 400), MOST_CELLS // (firms * days))
        changes = rng.uniform(2, 8) if days <= 365 else rng.uniform(3, 8) * days / 365
        return cls(rng, days, products, rng.integers(7, size=firms), changes, rng.uniform(0.04, 0.1))

    @property
    def firms(self) -> range:
        return range(len(self.flyer_days))

    def scatter(self, activity: Floats, per_product: float, rises: float = 0.55) -> Moves:
        """Overnight moves, on days chosen by their activity. Some products move far more than others."""
        rng = self.rng
        items = np.repeat(
            np.arange(self.products), rng.poisson(per_product * rng.gamma(4, 0.25, self.products))
        )
        days = rng.choice(self.days, len(items), p=activity / activity.sum())
        steps = (
            np.where(rng.random(len(items)) < rises, 1, -1) * self.size * rng.lognormal(0, 0.4, len(items))
        )
        return Moves.separate(items, days * DAY + rng.uniform(0, 5 * HOUR, len(items)), steps)

    def activity(self, firm: int, flyer_weight: Range = (1, 10)) -> Floats:
        """A firm reviews prices in waves, and most of all on its flyer day."""
        waves = self.rng.gamma(log_uniform(self.rng, (0.5, 5)), 1, self.days)
        on_flyer_day = np.arange(self.days) % 7 == self.flyer_days[firm]
        return waves * np.where(on_flyer_day, log_uniform(self.rng, flyer_weight), 1)

    def regular(self, firm: int) -> Moves:
        return self.scatter(self.activity(firm), self.changes)

    def promotions(self, firm: int, per_year: Range = (0, 3)) -> Moves:
        """Cuts of 10 to 30% that last one or two weeks. A product's promotions never overlap."""
        rng, first = self.rng, self.rng.integers(3, size=self.products)
        chance = rng.uniform(*per_year) * 21 / 365
        items, turns = np.nonzero(rng.random((self.products, self.days // 21 + 1)) < chance)
        starts = (3 * turns + first[items]) * WEEK + self.flyer_days[firm] * DAY + HOUR
        ends = starts + rng.integers(1, 3, len(items)) * WEEK
        cuts = np.log(rng.uniform(0.7, 0.9, len(items)))
        decisions, origins = np.tile(np.arange(len(items)), 2), np.full(2 * len(items), np.nan)
        return Moves(np.tile(items, 2), np.r_[starts, ends], np.r_[cuts, -cuts], decisions, origins)

    def alone(self, firm: int) -> Moves:
        return self.regular(firm) + self.promotions(firm)

    def cost(self) -> Moves:
        """Suppliers change their prices in waves."""
        return self.scatter(self.rng.gamma(log_uniform(self.rng, (0.3, 3)), 1, self.days), self.changes, 0.65)

    def cost_taker(self, firm: int, cost: Moves, own_share: Range = (0.1, 0.5)) -> Moves:
        """Passes on most changes of cost, promotions aside."""
        rng = self.rng
        passed = passed_on(rng, cost.some(rng, rng.uniform(0.75, 1)), COST_DELAY, rng.uniform(0.7, 1))
        return self.held_for_flyer(firm, passed) + self.regular(firm).some(rng, rng.uniform(*own_share))

    def held_for_flyer(self, firm: int, moves: Moves) -> Moves:
        """One firm in three makes such moves only on its next flyer day."""
        if self.rng.random() >= 1 / 3:
            return moves
        return replace(moves, times=moves.times + (self.flyer_days[firm] * DAY + HOUR - moves.times) % WEEK)

    def with_copier(self, regular: Moves, delay: Range = COPY_DELAY, since: float = 0.0) -> list[Moves]:
        """The leader and its copier. Half of all copiers copy promotions too; the rest run their own."""
        promotions = self.promotions(0)
        if self.rng.random() < 0.5:
            follower = copier(self.rng, regular + promotions, self.regular(1), delay, since)
        else:
            follower = copier(self.rng, regular, self.regular(1), delay, since) + self.promotions(1)
        return [regular + promotions, follower]

    def with_copier_of_part(self, part: float, since: float = 0.0) -> list[Moves]:
        """The leader, and a firm that copies it on this share of the products and prices the rest alone."""
        (leader, follower), own = self.with_copier(self.regular(0), since=since), self.alone(1)
        watched = self.rng.permutation(self.products) < part * self.products
        return [leader, follower.where(watched[follower.items]) + own.where(~watched[own.items])]

    def sharing_costs(self, given: bool) -> Sample:
        cost = self.cost()
        moves = [self.cost_taker(firm, cost) + self.promotions(firm) for firm in self.firms]
        return self.sample(moves, Scenario(cost=cost if given else None))

    def outages(self) -> list[Range]:
        starts = self.rng.uniform(7, self.days - 21, whole(self.rng, 0, 2))
        return [(start * DAY, (start + self.rng.uniform(2, 14)) * DAY) for start in starts]

    def sample(self, moves: Sequence[Moves], scenario: Scenario = INNOCENT, spread: float = 0.04) -> Sample:
        """Any firms beyond those given price alone. The scraper fails for all, and for each alone."""
        rng, shared = self.rng, self.outages()
        moves = [*moves, *(self.alone(firm) for firm in self.firms[len(moves) :])]
        sold = ranges(rng, len(moves), self.products, (0.55, 0.9))
        firms = [Firm(own, sells, shared + self.outages()) for own, sells in zip(moves, sold, strict=True)]
        usual = np.exp(rng.uniform(np.log(3), np.log(60), self.products))
        return FirmWriter(self.days * DAY, usual, "product", True, spread).sample(rng, firms, scenario)


def _independent(rng: Generator, firms: int | None = None) -> Sample:
    return Catalogue.draw(rng, firms).sample([])


def _matched_promotions(rng: Generator) -> Sample:
    """The matcher ends a promotion when its rival does, so it follows those rises too."""
    catalogue = Catalogue.draw(rng)
    promotions = catalogue.promotions(0, per_year=(2, 6))
    matched = promotions.some(rng, rng.uniform(0.6, 1))
    return catalogue.sample(
        [catalogue.regular(0) + promotions, catalogue.regular(1) + copied(rng, matched, COPY_DELAY)]
    )


def _matched_cuts(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    leader = catalogue.alone(0)
    matches = cut_matcher(rng, leader, COPY_DELAY, (3 * DAY, 60 * DAY))
    return catalogue.sample([leader, catalogue.regular(1) + matches])


def _inflation_wave(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    peak, width = rng.uniform(0.25, 0.75) * catalogue.days, rng.uniform(5, 20)
    waves = (
        np.exp(-0.5 * ((np.arange(catalogue.days) - peak - rng.uniform(0, 10)) / width) ** 2)
        for _ in catalogue.firms
    )
    return catalogue.sample(
        [
            catalogue.alone(firm)
            + catalogue.scatter(wave * catalogue.activity(firm), rng.uniform(0.7, 1.5), rises=1)
            for firm, wave in enumerate(waves)
        ]
    )


def _shared_flyer_day(rng: Generator) -> Sample:
    """One week's flyers come out on one day, or on two days running."""
    catalogue = Catalogue.draw(rng)
    catalogue = replace(
        catalogue, flyer_days=(rng.integers(7) + rng.integers(2, size=len(catalogue.firms))) % 7
    )
    return catalogue.sample(
        [
            catalogue.scatter(catalogue.activity(firm, (20, 200)), catalogue.changes)
            + catalogue.promotions(firm, (2, 6))
            for firm in catalogue.firms
        ]
    )


def _shared_costs(rng: Generator, given: bool, firms: int | None = None) -> Sample:
    return Catalogue.draw(rng, firms).sharing_costs(given)


def _list_prices(rng: Generator) -> Sample:
    """Promotions aside, every firm charges the maker's price to the cent."""
    catalogue = Catalogue.draw(rng)
    listed = catalogue.cost()
    moves = [
        catalogue.held_for_flyer(firm, passed_on(rng, listed, COST_DELAY, 1)) + catalogue.promotions(firm)
        for firm in catalogue.firms
    ]
    return catalogue.sample(moves, spread=0)


def _private_supplier(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    cost = catalogue.cost()
    moves = [
        copied(rng, cost, delay)
        + catalogue.regular(firm).some(rng, rng.uniform(0.1, 0.5))
        + catalogue.promotions(firm)
        for firm, delay in enumerate(((HOUR, DAY), (2 * DAY, 4 * DAY)))
    ]
    return catalogue.sample(moves)


def _competitor(rng: Generator, share: float = 1, size: float = 1) -> Sample:
    catalogue = Catalogue.draw(rng)
    regular = catalogue.regular(0)
    follower = competitor(rng, regular, catalogue.alone(1), (DAY, 3 * DAY), share, size)
    scenario = Scenario(answering=FIRST_PAIR if size == 1 else ())
    return catalogue.sample([regular + catalogue.promotions(0), follower], scenario)


def _successors(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    retailer = catalogue.alone(0)
    return catalogue.sample([retailer, retailer], succession(rng, catalogue.days * DAY))


def _copier(rng: Generator, delay: Range = COPY_DELAY, firms: int | None = None) -> Sample:
    catalogue = Catalogue.draw(rng, firms)
    return catalogue.sample(catalogue.with_copier(catalogue.regular(0), delay), COPIER)


def _copier_of_a_fifth(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    return catalogue.sample(catalogue.with_copier_of_part(0.2), COPIER)


def _late_copier(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    since = rng.uniform(0.35, 0.7) * catalogue.days * DAY
    return catalogue.sample(
        catalogue.with_copier(catalogue.regular(0), since=since), Scenario(FIRST_PAIR, since)
    )


def _history(rng: Generator, copies: bool = False, gap: bool = False) -> Sample:
    """One to two years, and then a last stretch of four to six months."""
    earlier = whole(rng, 365, 730)
    catalogue = Catalogue.draw(rng, 4, earlier + whole(rng, 120, 180))
    moves = catalogue.with_copier(catalogue.regular(0), since=earlier * DAY) if copies else []
    return catalogue.sample(moves, late_start(rng, earlier, copies, gap))


def _copier_amid_costs(rng: Generator, given: bool, firms: int | None = None) -> Sample:
    catalogue = Catalogue.draw(rng, firms)
    cost = catalogue.cost()
    leader, _, *others = (catalogue.cost_taker(firm, cost, own_share=(0.3, 1)) for firm in catalogue.firms)
    others = [moves + catalogue.promotions(firm) for firm, moves in enumerate(others, start=2)]
    return catalogue.sample(
        [*catalogue.with_copier(leader), *others], Scenario(FIRST_PAIR, cost=cost if given else None)
    )


def _mutual_copiers(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    own = [catalogue.regular(firm).some(rng, 0.5) for firm in (0, 1)]
    moves = [
        own[firm] + copied(rng, own[1 - firm], COPY_DELAY) + catalogue.promotions(firm) for firm in (0, 1)
    ]
    return catalogue.sample(moves, MUTUAL)


def _all_follow(rng: Generator) -> Sample:
    catalogue = Catalogue.draw(rng)
    regular, followers = catalogue.regular(0), catalogue.firms[1:]
    moves = [regular, *(copier(rng, regular, catalogue.regular(firm), (DAY, 3 * DAY)) for firm in followers)]
    moves = [own + catalogue.promotions(firm) for firm, own in enumerate(moves)]
    return catalogue.sample(moves, Scenario([(0, firm) for firm in followers]))


WORLDS = firm_worlds(
    "catalogue",
    ("independent", "Retailers price alone, with promotions and flyer days.", _independent),
    ("duo", "Two retailers price alone.", partial(_independent, firms=2)),
    ("promotions", "A retailer matches a rival's promotions while they last.", _matched_promotions),
    ("matched-cuts", "A retailer matches a rival's cuts, and recovers in its own time.", _matched_cuts),
    ("inflation", "All retailers raise most prices within the same few weeks.", _inflation_wave),
    ("flyer-day", "Retailers change prices on the same day or two of the week.", _shared_flyer_day),
    ("costs", "Retailers pass on each product's cost, which is given.", partial(_shared_costs, given=True)),
    ("costs-duo", "Two retailers pass on given costs.", partial(_shared_costs, given=True, firms=2)),
    ("costs-unseen", "Retailers pass on costs that are not given.", partial(_shared_costs, given=False)),
    ("list-prices", "Retailers adopt makers' list prices, each in its own time.", _list_prices),
    ("answers-small", "A retailer answers a rival's moves by a third.", partial(_competitor, size=1 / 3)),
    ("answers-seldom", "A retailer answers a fifth of a rival's moves.", partial(_competitor, share=0.2)),
    ("years", "Retailers price alone for years.", _history),
    ("gap", "Retailers price alone, before and after a long gap.", partial(_history, gap=True)),
    ("successors", "One retailer closes, and another opens in its place.", _successors),
    ("copier", "A retailer copies a rival product by product.", _copier),
    ("copier-duo", "A retailer copies its only rival.", partial(_copier, firms=2)),
    ("copier-fifth", "A retailer copies a rival on a fifth of its products.", _copier_of_a_fifth),
    ("copier-late", "A retailer starts to copy midway.", _late_copier),
    ("copier-years", "A retailer starts to copy after years alone.", partial(_history, copies=True)),
    ("copier-gap", "A retailer copies after a long gap.", partial(_history, copies=True, gap=True)),
    (
        "copier-costs-duo",
        "A retailer copies its only rival, amid costs that are given.",
        partial(_copier_amid_costs, given=True, firms=2),
    ),
    (
        "copier-costs-unseen",
        "A retailer copies a rival, amid costs that only the other retailers show.",
        partial(_copier_amid_costs, given=False),
    ),
) + firm_worlds(
    "catalogue",
    ("supplier", "Only two retailers share a supplier, and one is always later.", _private_supplier),
    (
        "costs-unseen-duo",
        "Two retailers pass on costs that nothing shows.",
        partial(_shared_costs, given=False, firms=2),
    ),
    ("copier-mutual", "Two retailers copy each other.", _mutual_copiers),
    ("copier-slow", "A retailer copies after 2 to 12 days.", partial(_copier, delay=(2 * DAY, 12 * DAY))),
    ("copier-all", "Every retailer copies one leader.", _all_follow),
    (
        "copier-within-poll",
        "A retailer copies before the next scrape.",
        partial(_copier, delay=(MINUTE, HOUR)),
    ),
    hard=True,
)
