"""Sellers whose prices move together, or answer each other, without any rule that passes on most rises."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.scoreboard.worlds.generated.copiers import DELAYS, Responses
from undercut.scoreboard.worlds.generated.design import Kind, MarketDesign, pick
from undercut.scoreboard.worlds.generated.leaders import poisson_times, posted, scaled, spell_starts, spells
from undercut.scoreboard.worlds.tracks import DAY, HOUR, MINUTE, WEEK, Track, log_uniform

COST_SHARE = 0.7
LAG_RANGES = {"minutes": (30 * MINUTE, 90 * MINUTE), "hours": (4 * HOUR, DAY), "days": (2 * DAY, 5 * DAY)}
"""The time within which all firms act on a common cause."""
SHORTEST_HABITUAL_GAP = HOUR
"""Between firms that keep to one order."""


@dataclass(frozen=True)
class Item:
    """Every firm's true prices for one product in one market."""

    prices: list[Track]
    cost: Track | None = None
    """The cost that the analyst is given."""
    responses: list[Responses] = field(default_factory=list)


@dataclass(frozen=True)
class Causes:
    """What the items of one innocent file share: the firms' habits, a calendar and an exchange rate."""

    design: MarketDesign
    lag_range: float
    habits: Floats
    """Each firm's usual lag."""
    delay: float
    """Of a firm that responds to another."""
    period: float
    phase: float
    """Of a timetable, or of peak prices."""
    season: tuple[float, float, float]
    """Length, phase and amplitude."""
    holidays: Floats
    exchange_rate: Track
    response: tuple[float, float]
    """The share of moves that a partial responder answers, and how much of each."""

    @classmethod
    def draw(cls, rng: Generator, design: MarketDesign) -> "Causes":
        span, firms = design.weeks * WEEK, max(2, design.rivals + 1)
        lag_range = log_uniform(rng, LAG_RANGES.get(design.delay, LAG_RANGES["minutes"]))
        spacing = max(lag_range / firms, 2 * SHORTEST_HABITUAL_GAP)
        period = WEEK if design.delay == "days" else pick(rng, (DAY, WEEK))
        days = np.arange(design.weeks * 7)
        fixings = days[days % 7 < 5] * DAY + rng.uniform(9, 17) * HOUR
        rates = np.exp(np.cumsum(rng.normal(0, rng.uniform(0.003, 0.008), len(fixings))))
        return cls(
            design,
            lag_range,
            habits=(rng.permutation(firms) + 0.5) * spacing,
            delay=log_uniform(rng, DELAYS[design.delay]),
            period=period,
            phase=rng.uniform(0, period),
            season=(pick(rng, (13, 26, 52)) * WEEK, rng.uniform(0, 2 * np.pi), rng.uniform(0.04, 0.2)),
            holidays=spell_starts(rng, span, 10 * DAY, 5 * WEEK),
            exchange_rate=Track(np.append(0.0, fixings), np.append(1.0, rates)),
            response=pick(rng, ((rng.uniform(0.1, 0.25), 1.0), (1.0, rng.uniform(0.1, 0.3)))),
        )

    @property
    def span(self) -> float:
        return self.design.weeks * WEEK

    def item(self, rng: Generator, tracks: list[Track], spare: Track) -> Item:
        """`tracks` are what the firms would charge alone, and `spare` is one more such series."""
        involved = min(len(tracks), self.design.rivals + 1)
        item = _KINDS[self.design.kind](rng, self, tracks[:involved], spare)
        return Item([*item.prices, *tracks[involved:]], item.cost, item.responses)

    def lags(self, rng: Generator, firm: int, number: int) -> Floats:
        """How long a firm takes to act on each of `number` common events."""
        if self.design.timing == "random":
            return rng.uniform(0, self.lag_range, number)
        return np.asarray(self.habits[firm] + self.habits.min() * rng.uniform(-0.5, 0.5, number))

    def delays(self, rng: Generator, number: int) -> Floats:
        spread = 0.1 if self.design.timing == "fixed" else 0.8
        return self.delay * rng.uniform(1 - spread, 1 + spread, number)

    def lagged(self, rng: Generator, firm: int, cause: Track) -> Track:
        """The cause as the firm acts on it. News that is overtaken by later news is dropped."""
        times = np.append(0.0, cause.times[1:] + self.lags(rng, firm, len(cause.times) - 1))
        kept = times <= np.minimum.accumulate(times[::-1])[::-1]
        return Track(times[kept], cause.values[kept])

    def base(self, own: Track) -> Track:
        return own if self.design.own_moves else Track(own.times[:1], own.values[:1])


def _independent(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    return Item(tracks)


def _cost(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Each firm adds a markup to one cost. With moves of its own, it changes that markup now and then."""
    moves = np.abs(np.diff(np.log(spare.values)))
    typical = float(np.median(moves)) if len(moves) else 0.01
    prices = []
    for firm in range(len(tracks)):
        changes = poisson_times(rng, causes.span, 0.4 * len(moves) * causes.design.own_moves)
        markups = rng.uniform(0.97, 1.03) * np.exp(rng.normal(0, 0.7 * typical, len(changes) + 1))
        markup = Track(np.append(0.0, changes), markups)
        prices.append(scaled(causes.lagged(rng, firm, spare), markup, causes.span))
    supplied = causes.design.kind == "cost-supplied"
    return Item(prices, Track(spare.times, COST_SHARE * spare.values) if supplied else None)


def _exchange_rate(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    rates = (causes.lagged(rng, firm, causes.exchange_rate) for firm in range(len(tracks)))
    return Item(
        [scaled(causes.base(own), rate, causes.span) for own, rate in zip(tracks, rates, strict=True)]
    )


def _surcharges(
    rng: Generator, causes: Causes, tracks: list[Track], starts: Floats, length: float, sizes: Floats
) -> Item:
    prices = []
    for firm, own in enumerate(tracks):
        factors = 1 + sizes * rng.uniform(0.8, 1.2)
        factor = causes.lagged(rng, firm, spells(starts, starts + length, factors))
        prices.append(scaled(causes.base(own), factor, causes.span))
    return Item(prices)


def _holidays(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    sizes = rng.uniform(0.08, 0.35, len(causes.holidays))
    return _surcharges(rng, causes, tracks, causes.holidays, causes.lag_range + 3 * DAY, sizes)


def _peak_pricing(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """All charge more for a part of each day, or of each week."""
    starts = np.arange(causes.phase, causes.span, causes.period)
    sizes = np.full(len(starts), rng.uniform(0.03, 0.15))
    return _surcharges(rng, causes, tracks, starts, 0.4 * causes.period, sizes)


def _seasons(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Each firm takes account of the season whenever it changes its price anyway."""
    length, phase, amplitude = causes.season

    def seasonal(own: Track) -> Track:
        factors = np.exp(amplitude * np.sin(2 * np.pi * own.times / length + phase))
        return posted(own.times, own.values * factors, causes.span)

    return Item([seasonal(own) for own in tracks])


def _timetable(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Each firm sets its own price, but all review them at the same time of the day or week."""
    reviews = np.append(0.0, np.arange(causes.phase, causes.span, causes.period))
    reviewed = (causes.lagged(rng, firm, Track(reviews, own.at(reviews))) for firm, own in enumerate(tracks))
    return Item([posted(track.times, track.values, causes.span) for track in reviewed])


def _list_price(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    return Item([spare] * len(tracks))


def _partial_response(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Firm 0 adds to its own moves a few of its rival's, or a small part of each."""
    own, rival = tracks
    (share, size), cues = causes.response, rival.times[1:]
    answered = rng.random(len(cues)) < share
    moves = size * np.diff(np.log(rival.values))[answered]
    seen = cues[answered]
    started = np.ceil(np.maximum.accumulate(seen + causes.delays(rng, len(seen))))
    # What it has taken over fades, or answers to a few moves would carry its price far from the rival's.
    taken, level = [0.0], 0.0
    for move in moves.tolist():
        level = 0.9 * level + move
        taken.append(level)
    price = scaled(own, Track(np.append(0.0, started), np.exp(taken)), causes.span)
    return Item([price, rival], responses=[Responses(0, (1,), cues, seen, started, started)])


def _undercutting(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Firm 0 goes a tick under a rival who cuts below it, and stays there until its own next change."""
    own, rival = tracks
    cues, moves = rival.moves()
    cuts = cues[moves < 0] + causes.delays(rng, int((moves < 0).sum()))
    times = np.append(own.times, cuts)
    order = np.argsort(times, kind="stable")
    offers = np.append(own.values, rival.at(cuts) - 1)[order]
    prices = [offers[0]]
    for offer, is_own in zip(offers[1:].tolist(), (order[1:] < len(own.times)).tolist(), strict=True):
        prices.append(offer if is_own else min(offer, prices[-1]))
    return Item([posted(times[order], np.array(prices), causes.span), rival])


def _matched_promotions(rng: Generator, causes: Causes, tracks: list[Track], spare: Track) -> Item:
    """Firm 0 matches most of its rival's promotions, for about as long. Regular prices are unrelated."""
    starts = spell_starts(rng, causes.span, 2 * WEEK, 6 * WEEK)
    length, factors = pick(rng, (4, 7, 7, 10)) * DAY, rng.uniform(0.7, 0.9, len(starts))
    matched = rng.random(len(starts)) < rng.uniform(0.6, 1)
    later = (starts + np.minimum(causes.delays(rng, len(starts)), 0.7 * length))[matched]
    offers = (
        spells(later, later + length * rng.uniform(0.5, 1.3, len(later)), factors[matched]),
        spells(starts, starts + length, factors),
    )
    return Item([scaled(own, offer, causes.span) for own, offer in zip(tracks, offers, strict=True)])


_KINDS: dict[Kind, Callable[[Generator, Causes, list[Track], Track], Item]] = {
    "independent": _independent,
    "cost-supplied": _cost,
    "cost-unseen": _cost,
    "private-cost": _cost,
    "exchange-rate": _exchange_rate,
    "holidays": _holidays,
    "seasons": _seasons,
    "timetable": _timetable,
    "peak-pricing": _peak_pricing,
    "list-price": _list_price,
    "partial-response": _partial_response,
    "undercutting": _undercutting,
    "matched-promotions": _matched_promotions,
}
