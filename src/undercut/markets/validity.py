"""The validity curve: how far a firm that never punishes would follow a cut, as products differ more."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from undercut.core.errors import InputError
from undercut.markets.demand import Logit
from undercut.markets.settings import MarketSettings

PUBLISHED_MUS = (0.05, 0.10, 0.20, 0.25, 0.30, 0.40, 0.45, 0.49, 0.50)
TEMPTATION = 0.10


@dataclass(frozen=True)
class Validity:
    mu: float
    slope: float
    """The slope of the best response in the rival's price, at the monopoly price."""
    depth: float
    """The smallest cut from monopoly that raises one round's profit by 10%, as a share of the price gap."""
    reaction: float
    """How far a static best responder follows that cut, as a share of the price gap."""


def validity(mu: float) -> Validity:
    """For the default duopoly with differentiation `mu`, with no grid."""
    settings = MarketSettings.parse({"mu": mu}, "validity")
    costs = np.array(settings.per_firm(settings.cost))
    demand = Logit(np.array(settings.per_firm(settings.quality)), settings.outside, mu)
    monopoly = demand.monopoly(costs)[0]
    gap = monopoly - demand.nash(costs)[0]

    def profit(price: float) -> float:
        return float((price - costs[0]) * demand.quantities(np.array([price, monopoly]))[0])

    def reply(rival: float) -> float:
        return float(demand.best_responses(np.array([rival, rival]), costs)[0])

    tempting = (1 + TEMPTATION) * profit(monopoly)
    if profit(reply(monopoly)) < tempting:
        raise InputError(
            "At mu = {mu:g} no cut raises profit by {gain:.0%}. Choose a smaller mu.",
            code="no_tempting_cut",
            mu=mu,
            gain=TEMPTATION,
        )
    cut_price = brentq(lambda price: profit(price) - tempting, reply(monopoly), monopoly)
    own, rival = demand.quantities(np.array([reply(monopoly), monopoly]))
    return Validity(
        mu=mu,
        slope=float(own * rival / (1 - own)),
        depth=float((monopoly - cut_price) / gap),
        reaction=float((reply(monopoly) - reply(cut_price)) / gap),
    )
