"""The built-in agents by name, each as a class under the one protocol."""

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pkgutil import resolve_name
from typing import Any

import numpy as np

from undercut.agents.protocol import MarketView, Observation, PricerFactory, freeze
from undercut.agents.rules import RULES
from undercut.core.errors import InputError
from undercut.core.settings import Settings

LAST_EXPLORATION = 0.001
FEW_BUCKETS = 4


@dataclass(frozen=True)
class AgentKind:
    """By import path, so that a rule loads no compiler."""

    agent_path: str
    settings_path: str = "undercut.core.settings:Settings"

    @property
    def agent(self) -> Any:
        return resolve_name(self.agent_path)

    @property
    def settings(self) -> type[Settings]:
        settings: type[Settings] = resolve_name(self.settings_path)
        return settings


def _kind(module: str, agent: str, settings: str) -> AgentKind:
    return AgentKind(f"undercut.agents.{module}:{agent}", f"undercut.agents.{module}:{settings}")


KINDS = {
    "q-learning": _kind("tabular", "TabularPricer", "TabularSettings"),
    "ucb": _kind("bandit", "BanditPricer", "BanditSettings"),
    "deep-q": _kind("deep", "DeepPricer", "DeepSettings"),
    "demand-learner": _kind("demand_learners", "one_seller", "OneSellerSettings"),
    "repricer": _kind("rules", "ResettingRepricer", "RepricerSettings"),
    **{name: AgentKind(f"{rule.__module__}:{rule.__name__}") for name, rule in RULES.items()},
    "trigger": _kind("rules", "Trigger", "TriggerSettings"),
    "constant": _kind("rules", "Constant", "ConstantSettings"),
}


def built_in_agent(
    kind: str, /, *, interval: int = 1, rounds: int | None = None, **settings: Any
) -> PricerFactory:
    """A built-in agent, to give wherever a user's class can be given, such as to `run_trial`.

    Args:
        kind: Such as "q-learning", "ucb", "deep-q", "repricer" or "matcher".
        interval: Rounds from one choice of price to the next.
        rounds: How long it will learn. Unless `settings` say otherwise, its exploration then dies away in
            that time, and a table tells only 4 ranges of prices apart, which is as much as it can learn.
        settings: Those of a seat of this kind in a study file.

    Raises:
        InputError: If the kind or a setting is not known.
    """
    if kind not in KINDS:
        raise InputError(
            "'{kind}' is not a known kind. Choose from: {kinds}.",
            code="unknown_kind",
            kind=kind,
            kinds=", ".join(KINDS),
        )
    if not isinstance(interval, Integral) or interval < 1 or (rounds is not None and rounds < 1):
        raise InputError("'interval' and 'rounds' must be whole numbers, 1 or more.", code="bad_setting")
    shape = KINDS[kind].settings
    if rounds:
        for_short_run = {
            "exploration_decay": -math.log(LAST_EXPLORATION) * interval / rounds,
            "buckets": FEW_BUCKETS,
        }
        settings = {key: for_short_run[key] for key in for_short_run if key in shape.model_fields} | settings
    shape.parse(settings, kind)
    factory = partial(_create, kind, interval=interval, **settings)
    vars(factory)["__name__"] = kind
    return factory


def _create(
    kind: str, market: MarketView, rng: np.random.Generator, /, interval: int, **settings: Any
) -> Any:
    agent = KINDS[kind].agent
    return (agent if interval == 1 else partial(Slowed, agent, interval))(market, rng, **settings)


class Slowed:
    """An agent that is asked only every `interval` rounds, and then sees its mean profit and sales since."""

    def __init__(
        self,
        agent: PricerFactory,
        interval: int,
        market: MarketView,
        rng: np.random.Generator,
        **keywords: Any,
    ) -> None:
        self._agent, self._interval = agent(market, rng, **keywords), interval
        self._round, self._price = -1, 0.0
        self._since: list[Observation] = []

    def price(self, observation: Observation) -> float:
        self._round += 1
        self._since = [] if observation.own_price is None else [*self._since, observation]
        if self._round % self._interval == 0:
            seen, since, self._since = observation, self._since, []
            if since:
                outcomes = [(one.profit or 0, one.quantity or 0) for one in since]
                profit, sold = np.mean(outcomes, axis=0).tolist()
                seen = replace(observation, profit=profit, quantity=sold)
            self._price = self._agent.price(seen)
        return self._price

    def freeze(self) -> None:
        freeze(self._agent)
