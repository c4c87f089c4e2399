"""Two years of prices, to be watched week by week. The first firm leads, and the second may follow it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from undercut.scoreboard.world import Sample, World
from undercut.scoreboard.worlds.firms.catalogues import Catalogue
from undercut.scoreboard.worlds.firms.chains import LOGGED, Region, lone_sample, lone_sellers
from undercut.scoreboard.worlds.firms.files import FIRST_PAIR, Scenario, competitor, copier, passed_on
from undercut.scoreboard.worlds.generated import MarketDesign, draw_design, draw_sample
from undercut.scoreboard.worlds.tracks import (
    DAY,
    HOUR,
    WEEK,
    daily_tariff,
    draw_setting,
    keep_timetable,
    weekday_tariff,
    whole,
)

DAYS = 104 * 7


def _start(rng: Generator, late: bool) -> float:
    return rng.uniform(10, 40) * WEEK if late else 0.0


def _long_catalogue(rng: Generator, firms: int | None = None) -> Catalogue:
    """As many products as in a shorter file."""
    return replace(Catalogue.draw(rng, firms, DAYS), products=whole(rng, 150, 300))


def _long_region(rng: Generator, chains: tuple[int, int] = (2, 6), logged: bool = False) -> Region:
    return Region.draw(rng, LOGGED if logged else None, chains, (5, 20), (DAYS, DAYS))


def _catalogue(rng: Generator) -> Sample:
    return _long_catalogue(rng).sample([])


def _catalogue_costs(rng: Generator, given: bool) -> Sample:
    return _long_catalogue(rng, 2 if given else None).sharing_costs(given)


def _list_prices(rng: Generator) -> Sample:
    catalogue = _long_catalogue(rng)
    listed = catalogue.cost()
    moves = [
        passed_on(rng, listed, (DAY, 7 * DAY), 1) + catalogue.promotions(firm) for firm in catalogue.firms
    ]
    return catalogue.sample(moves, spread=0)


def _catalogue_competitor(rng: Generator) -> Sample:
    catalogue = _long_catalogue(rng)
    regular = catalogue.regular(0)
    follower = competitor(rng, regular, catalogue.alone(1), (DAY, 3 * DAY), *_in_part(rng))
    return catalogue.sample([regular + catalogue.promotions(0), follower])


def _competitor_amid_costs(rng: Generator) -> Sample:
    """Neither the costs nor the answers alone would make most rises seem copied, but together they may."""
    catalogue = _long_catalogue(rng)
    cost, regular = catalogue.cost(), catalogue.regular(0)
    shocks = cost.some(rng, rng.uniform(0.2, 0.7))
    leader, follower = (passed_on(rng, shocks, delay, 1) for delay in ((HOUR, DAY), (DAY, 3 * DAY)))
    follower = competitor(rng, regular, follower, (DAY, 3 * DAY), rng.uniform(0.2, 0.45), 1)
    others = [catalogue.cost_taker(firm, shocks) for firm in catalogue.firms[2:]]
    moves = [leader + regular, follower, *others]
    return catalogue.sample([own + catalogue.promotions(firm) for firm, own in enumerate(moves)])


def _in_part(rng: Generator) -> tuple[float, float]:
    """The share of moves that is answered, and by how much of their size."""
    return (rng.uniform(0.2, 0.45), 1) if rng.random() < 2 / 3 else (1, 1 / 3)


def _catalogue_copier(rng: Generator, late: bool = False, part: float = 1) -> Sample:
    catalogue, since = _long_catalogue(rng), _start(rng, late)
    return catalogue.sample(catalogue.with_copier_of_part(part, since), Scenario(FIRST_PAIR, since))


def _copier_amid_costs(rng: Generator) -> Sample:
    catalogue = _long_catalogue(rng)
    cost = catalogue.cost()
    leader, _, *others = (catalogue.cost_taker(firm, cost, own_share=(0.3, 1)) for firm in catalogue.firms)
    return catalogue.sample([*catalogue.with_copier(leader), *others], Scenario(FIRST_PAIR))


def _chains_costs(rng: Generator, given: bool) -> Sample:
    return _long_region(rng, (2, 4) if given else (4, 6)).sharing_cost(given)


def _timetables(rng: Generator) -> Sample:
    """A timetable each for the day, or one that all share for the week."""
    region = _long_region(rng, logged=True)
    shared = weekday_tariff(rng, region.setting) if rng.random() < 0.5 else None
    tracks = [keep_timetable(rng, shared or daily_tariff(rng, region.setting)) for _ in range(region.chains)]
    return region.sample([region.everywhere(one) + region.alone().some(rng, rng.random()) for one in tracks])


def _chains_competitor(rng: Generator) -> Sample:
    region = _long_region(rng)
    leader = region.alone()
    follower = competitor(rng, leader, region.alone(), region.pace.answer_delay, *_in_part(rng))
    return region.sample([leader, follower])


def _chains_copier(rng: Generator) -> Sample:
    region, since = _long_region(rng), _start(rng, late=True)
    leader = region.alone()
    follower = copier(rng, leader, region.alone(), region.pace.copy_delay(rng), since)
    return region.sample([leader, follower], Scenario(FIRST_PAIR, since))


def _market(rng: Generator, copies: bool = False, late: bool = False) -> Sample:
    """Two to four sellers, who each change their price 3 to 10 times a day."""
    setting, since = draw_setting(rng, (DAYS, DAYS)), _start(rng, late)
    sellers = lone_sellers(rng, setting, (3, 10))
    if copies:
        sellers[1] = copier(rng, sellers[0], sellers[1], LOGGED.copy_delays[0], since)
    return lone_sample(rng, setting, sellers, Scenario(FIRST_PAIR if copies else (), since), cheapest=5)


def whole_term(design: MarketDesign, rng: Generator) -> Sample:
    """A generated design, stretched to 104 weeks. It keeps about as many rows by having fewer items."""
    items = max(design.items * design.weeks * 7 // DAYS, 5 if design.fifth else 1)
    return draw_sample(replace(design, weeks=DAYS // 7, items=items), rng)


def _generated(rng: Generator, coordinated: bool) -> Sample:
    while not (sample := whole_term(draw_design(rng, coordinated), rng)).truth:
        pass
    return sample


_LISTED: tuple[tuple[str, str, Callable[[Generator], Sample]], ...] = (
    ("catalogue", "Retailers price alone, with promotions and flyer days.", _catalogue),
    ("catalogue-costs", "Two retailers pass on given costs.", partial(_catalogue_costs, given=True)),
    ("catalogue-costs-unseen", "Retailers pass on costs not given.", partial(_catalogue_costs, given=False)),
    ("catalogue-list-prices", "Retailers adopt makers' list prices, each in its own time.", _list_prices),
    ("catalogue-partial", "A retailer answers 20 to 45% of moves, or all by a third.", _catalogue_competitor),
    ("catalogue-partial-costs", "One answers 20 to 45%, amid costs not given.", _competitor_amid_costs),
    ("chains-costs", "Chains pass on one cost, which is given.", partial(_chains_costs, given=True)),
    ("chains-costs-unseen", "Chains pass on a cost that is not given.", partial(_chains_costs, given=False)),
    ("chains-timetables", "Chains keep daily or weekly timetables.", _timetables),
    ("chains-partial", "A chain answers 20 to 45% of moves, or all by a third.", _chains_competitor),
    ("market", "Busy sellers price alone.", _market),
    ("catalogue-copier", "A retailer copies a rival a day or two later.", _catalogue_copier),
    ("catalogue-copier-late", "A retailer starts to copy.", partial(_catalogue_copier, late=True)),
    (
        "catalogue-copier-fifth",
        "A retailer copies a fifth of products.",
        partial(_catalogue_copier, part=0.2),
    ),
    ("catalogue-copier-costs", "A retailer copies a rival, amid costs not given.", _copier_amid_costs),
    ("chains-copier-late", "A chain starts to copy.", _chains_copier),
    ("market-copier", "A busy seller copies within minutes.", partial(_market, copies=True)),
    ("market-copier-late", "A busy seller starts to.", partial(_market, copies=True, late=True)),
    ("generated-innocent", "An innocent design, drawn at random.", partial(_generated, coordinated=False)),
    ("generated-coordinated", "A pricing rule, drawn at random.", partial(_generated, coordinated=True)),
)
WATCH_WORLDS = [World(f"watch-{name}", summary, draw, "watch") for name, summary, draw in _LISTED]
