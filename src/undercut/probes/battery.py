"""Running the probes on any frozen agents, and the measures that need no experiment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from undercut.core.arrays import Floats
from undercut.markets.market import Market
from undercut.probes.deviation import deviation_measures
from undercut.probes.forced_moves import BENCHMARK_MEMORY, ForcedMove, Rest, find_rest, force
from undercut.probes.players import Players
from undercut.probes.settings import ProbeSettings

COLLUSIVE_LEVEL = 0.5
SMALLEST_OWN_GAP = 0.1
"""As a share of the average firm's gap. Joint monopoly may give a high-cost firm no more than Nash does."""


@dataclass(frozen=True)
class Points:
    """A point is one line-up at one checkpoint. Every array has points on its first axis."""

    measures: dict[str, Floats]
    responses: dict[str, Floats] = field(default_factory=dict)
    """Prices minus the sham's from the forced round on, in bins, [point, round], named like "cut.rival"."""

    def __or__(self, other: "Points") -> "Points":
        return Points(self.measures | other.measures, self.responses | other.responses)

    @staticmethod
    def join(parts: Sequence["Points"]) -> "Points":
        return Points(
            {name: np.concatenate([part.measures[name] for part in parts]) for name in parts[0].measures},
            {name: np.concatenate([part.responses[name] for part in parts]) for name in parts[0].responses},
        )


def probe(players: Players, settings: ProbeSettings, rest: Rest | None = None) -> Points:
    rest = rest or find_rest(players, settings)
    points = Points(rest.measures())
    if "cut" in settings.run:
        points |= _cut(players, rest, settings)
    if "rise" in settings.run:
        points |= _rise(players, rest, settings)
    if "deviation" in settings.run:
        points |= Points(deviation_measures(players, rest, settings))
    return points


def probe_final(partners: Players, strangers: Players, settings: ProbeSettings) -> dict[str, float]:
    """The probes of the finished policies: each is a change from play with partners, as trained."""
    if not {"swap", "mask"} & set(settings.run):
        return {}
    rest = find_rest(partners, settings)
    measures = {}
    if "swap" in settings.run and len(strangers):
        measures["swap"] = float(find_rest(strangers, settings).level.mean() - rest.level.mean())
    if "mask" in settings.run:
        measures["mask"] = mask_effect(partners, rest, settings)
    return measures


def mask_effect(players: Players, rest: Rest, settings: ProbeSettings, forced_starts: bool = True) -> float:
    """The change in net enforcement when rivals' prices are withheld."""
    masked = players.masked()
    blind = force(masked, find_rest(masked, settings, forced_starts), -settings.depth)
    return float((blind.net_enforcement() - force(players, rest, -settings.depth).net_enforcement()).mean())


def _cut(players: Players, rest: Rest, settings: ProbeSettings) -> Points:
    cut = force(players, rest, -settings.depth)
    changes = cut.profit_changes()
    loses = (changes * settings.deviation_discount ** np.arange(changes.shape[-1])).sum(axis=(1, 2, 3)) < 0
    pattern = cut.pattern
    measures = {
        "enforcement": cut.enforcement,
        "enforcement_net": cut.net_enforcement(),
        "enforcement_net_k": cut.net_enforcement(BENCHMARK_MEMORY),
        "pattern": pattern.astype(np.float64),
        "collusive": (pattern & loses & (rest.level > COLLUSIVE_LEVEL)).astype(np.float64),
        "gain": np.abs(changes[..., 0]).mean(axis=(1, 2)),
    }
    return Points(measures | cut.diagnostics(), _responses("cut", cut))


def _rise(players: Players, rest: Rest, settings: ProbeSettings) -> Points:
    rise = force(players, rest, settings.depth)
    measures = {"rise_enforcement": rise.enforcement, "rise_pattern": rise.pattern.astype(np.float64)}
    return Points(measures, _responses("rise", rise))


def _responses(name: str, move: ForcedMove) -> dict[str, Floats]:
    own, rival = (-fall.mean(axis=(1, 2)) for fall in (move.own_fall, move.rival_fall))
    return {f"{name}.deviator": own, f"{name}.rival": rival}


def coupling_measures(tables: Floats, firms: int) -> dict[str, float]:
    """Whether partners' tables, [agent, state, bin], are more alike than strangers'.

    Partners are the agents who share a market under fixed matching.
    """
    agents = len(tables)
    if agents == firms:
        return {}
    flat = tables.reshape(agents, -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    rows = np.array([flat, flat - flat.mean(axis=0)])
    products = np.einsum("vik,vjk->vij", rows, rows)
    lengths = np.sqrt(products.diagonal(axis1=1, axis2=2))
    with np.errstate(invalid="ignore"):  # A constant table has no correlation.
        correlations = products / (lengths[:, :, None] * lengths[:, None, :])
    market = np.arange(agents) // firms
    together = market[:, None] == market
    partners = (correlations[:, together].sum(axis=1) - agents) / (agents * (firms - 1))
    strangers = correlations[:, ~together].mean(axis=1)
    return {
        "coupling": float(partners[0] - strangers[0]),
        "coupling_residual": float(partners[1] - strangers[1]),
        "partner_correlation": float(partners[0]),
        "stranger_correlation": float(strangers[0]),
    }


def trade_measures(
    market: Market,
    prices: Floats,
    sales: Floats,
    profits: Floats,
    surplus: Floats,
    paid: Floats | None = None,
) -> dict[str, Floats]:
    """What buyers get, and what each firm charges and earns.

    Arrays are [point, round, firm], except that `surplus` has no axis for firms.
    """
    paid = prices if paid is None else paid
    charged, earned, output = prices.mean(axis=1), profits.mean(axis=1), sales.sum(axis=2).mean(axis=1)
    nash, monopoly = market.benchmark_profits
    gaps = monopoly - nash
    levels = (earned - nash) / (gaps if gaps.min() >= SMALLEST_OWN_GAP * gaps.mean() else gaps.mean())
    with np.errstate(invalid="ignore", divide="ignore"):
        measures = {
            "consumer_surplus": surplus.mean(axis=1),
            "output": output,
            "price_paid": (paid * sales).sum(axis=2).mean(axis=1) / output,
            "price_lowest": paid.min(axis=2).mean(axis=1),
            "price_level": (charged - market.nash).mean(axis=1)
            / ((market.monopoly - market.nash).mean() or np.nan),
        }
    for name, values in (("price", charged), ("profit", earned), ("level", levels)):
        measures |= {f"{name}_{firm + 1}": values[:, firm] for firm in range(market.firms)}
    return measures


def plain_trade_measures(market: Market, prices: Floats) -> dict[str, Floats]:
    """`trade_measures` in a market with no state, where the prices fix everything else."""
    sales = market.quantities(prices)
    return trade_measures(market, prices, sales, (prices - market.costs) * sales, market.surplus(prices))
