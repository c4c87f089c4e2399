"""Files with owners: Alder leads, and Birch may follow it."""

import numpy as np
import polars as pl

from tests.audit import markets as sim
from tests.audit.markets import DAY, HOUR, follower, wanderer
from undercut import audit_prices, read_prices
from undercut.audit.build import SideTables, build_case
from undercut.audit.following.pairs import Pair, find_meetings
from undercut.audit.options import AuditOptions

FIRMS = ("Alder", "Birch", "Cedar", "Dogwood")


def town(sellers, name="North", days_later=0, firms=FIRMS):
    rows = sim.frame([(times + days_later * DAY, prices) for times, prices in sellers], name)
    owner = pl.col("seller").replace_strict(dict(zip("ABCD", firms, strict=False)))
    return rows.with_columns(owner=owner, seller=owner + f" {name}")


def copied(rng, delay=(HOUR, 2 * HOUR), per_day=1, days=90, **behaviour):
    leader = wanderer(rng, per_day, days)
    return [leader, follower(rng, leader, delay, **behaviour)]


def alone(rng, sellers=2, per_day=1, days=90):
    return [wanderer(rng, per_day, days) for _ in range(sellers)]


def scattered(rng, per_day=1, days=180):
    """Each change is to a whole number near 150."""
    times = sim.arrivals(rng, per_day, days)
    return sim.without_repeats((times, 150 + rng.normal(0, 4, len(times)).round()))


def following(rng, own, rivals, reference, delay, since=0):
    """From day `since`, charges one less than the reference, about `delay` after each rival's change."""
    times = np.concatenate([rival[0] for rival in rivals])
    times = np.sort(times + delay * rng.uniform(0.5, 1.5, len(times)))
    times, before = times[times >= since * DAY], own[0] < since * DAY
    prices = reference(np.array([sim.price_at(rival, times) for rival in rivals]), axis=0) - 1
    return sim.without_repeats((np.r_[own[0][before], times], np.r_[own[1][before], prices]))


def catalogue(rng, copies=lambda product, day: False, firms=3, products=60, days=150, rate=0.04, shared=0.0):
    """Daily prices. Birch repeats Alder's change a day later where `copies`. `shared` is the rate of shocks,
    which each firm passes on within four days."""
    moves = (rng.random((firms, products, days)) < rate) * rng.normal(0.01, 0.03, (firms, products, days))
    for product, day in np.argwhere(rng.random((products, days - 4)) < shared):
        moves[np.arange(firms), product, day + rng.integers(4, size=firms)] += rng.uniform(0.02, 0.06)
    for product, day in np.ndindex(products, days - 1):
        if copies(product, day):
            moves[1, product, day + 1] = moves[0, product, day]
    firm, product, day = np.indices(moves.shape).reshape(3, -1)
    return pl.DataFrame(
        {
            "time": sim.stamps(day * DAY),
            "seller": np.array(FIRMS)[firm],
            "product": np.char.add("product ", product.astype(str)),
            "price": (20 * np.exp(moves.cumsum(axis=2))).round(2).ravel(),
        }
    )


def audit(*parts, **options):
    return audit_prices(pl.concat(parts), workers=1, **options)


def firms_of(result, leader="Alder", follower="Birch"):
    return next(pair for pair in result.firms if (pair.leader, pair.follower) == (leader, follower))


def named(result):
    """The leader and the follower of each pair that is a finding, or has the status `follows`."""
    return {(pair.leader, pair.follower) for pair in result.firms if pair.status in ("finding", "follows")}


def case_of(prices):
    return build_case(read_prices(prices), AuditOptions.parse({}), SideTables())


def pair_of(prices, leader="A", follower="B"):
    """Two firms as the method's parts see them."""
    return Pair.of(find_meetings(case_of(prices)).by_firms[leader, follower])
