"""The standard measures, by the probe that yields them."""

import re

from undercut.core.results.study import ContrastResult, describe
from undercut.probes.settings import ProbeSettings

LEVEL = {
    "level": "Profit on a scale from Nash (0) to joint monopoly (1), Δ",
    "profit": "Profit of the average firm in a round",
    "price": "Price of the average firm",
}

STOPPING = {
    "converged": "Share of runs whose policies became stable before the last round allowed",
    "rounds": "Rounds of learning",
}

_BUYERS = {
    "consumer_surplus": "What buyers gain in a round, beyond what they pay",
    "output": "Units sold in a round, by all firms",
    "price_paid": "Price of the average unit sold",
    "price_lowest": "The lowest price on offer, on average",
    "price_level": "Price of the average firm, on a scale from Nash (0) to joint monopoly (1)",
}
_EACH_FIRM = {"price": "Price of firm {}", "profit": "Profit of firm {} in a round", "level": "Δ of firm {}"}

_SHOCK = {
    "shock_fall": "How far prices lie lower after one bad shock than after a good one, in bins × rounds",
    "shock_left": "What is left of that fall in the last 5 rounds, in bins",
    "cycling": "Share of runs whose prices never settle, whether the bad shock or the good one lasts",
}

_AT_REST = {"spread": "Standard deviation of the resting price across starts, in bins"}

_BY_PROBE = {
    "cut": {
        "enforcement": "E: how far the rival falls below its sham path after a cut, in bins × rounds",
        "enforcement_net": "The rival's fall after a cut, less a static best responder's, in bins × rounds",
        "enforcement_net_k": "The same net fall, where the best responder answers the mean of 5 rounds",
        "pattern": "Share of points where the rival falls after a cut and then returns",
        "collusive": "P1: share of points with that pattern, a level above 0.5, and a cut that loses money",
        "any_collusive": "P2: share of runs with at least one such point",
        "gain": "Size of the change in the deviator's profit in the round of the cut",
        "clamp": "Share of cuts that reach the bottom of the grid",
        "persistence": "L: rounds until the deviator rejoins its sham path",
        "drift": "The rival's largest move in the sham branch, in bins",
    },
    "rise": {
        "rise_enforcement": "E after a forced rise. A fall that also follows rises is not enforcement",
        "rise_pattern": "Share of points where the rival falls after a rise and then returns",
    },
    "deviation": {
        "one_shot_pays": "Share of rest points where a one-round deviation pays",
        "best_response_pays": "Share of rest points where some other policy pays",
        "one_shot_gain": "Gain from the best one-round deviation, in units of the level",
        "best_response_gain": "Gain from the best response to the frozen rival, in units of the level",
    },
    "swap": {"swap": "Final level with non-partners, less that with partners"},
    "mask": {"mask": "Final net enforcement with the rival's prices withheld, less the standard figure"},
    "coupling": {
        "coupling": "Correlation of partners' tables, less that of non-partners'",
        "coupling_residual": "Coupling, on the tables' residuals from the run's mean table",
        "partner_correlation": "Correlation of partners' tables",
        "stranger_correlation": "Correlation of non-partners' tables",
    },
    "cycle": {
        "cycle_length": "Rounds in the limit cycle",
        "cycle_symmetric": "Share of runs that end at one price, the same for all firms",
        "cycle_asymmetric": "Share of runs that end at constant but unequal prices",
        "cycle_of_two": "Share of runs that end in a cycle of two rounds",
        "cycle_longer": "Share of runs that end in a longer cycle",
        "equilibrium": "Share of runs where no one-round deviation pays anywhere on the cycle",
        "best_response_equilibrium": "Share of runs where no other policy pays anywhere on the cycle",
        "rival_price_before": "The rival's price in the round of a cut to the static best response",
        "rival_price_after": "The rival's price in the round after that cut",
        "punishment_length": "Rounds from that cut until prices are on a cycle again",
        "cut_unprofitable": "Share of those cuts that lose money, discounted",
    },
}


_DISPLAY_NAMES = {
    "enforcement_net": "net enforcement",
    "enforcement_net_k": "net enforcement, 5-round benchmark",
    "pattern": "punishment pattern",
    "collusive": "collusive points",
    "any_collusive": "runs with a collusive point",
    "swap": "change on swapping partners",
    "mask": "change on masking the rival",
    "rise_enforcement": "fall after a rise",
    "rise_pattern": "pattern after a rise",
    "cycle_symmetric": "one constant price",
    "cycle_asymmetric": "unequal constant prices",
    "cycle_longer": "longer cycle",
    "equilibrium": "equilibrium on the path",
    "rival_price_before": "rival's price before a cut",
    "rival_price_after": "rival's price after a cut",
    "cut_unprofitable": "cuts that lose money",
    "price_lowest": "lowest price",
    "shock_fall": "fall after a bad shock",
    "shock_left": "fall left after a bad shock",
    "cycling": "runs that cycle",
    "constant_price": "runs at a constant price",
}


def measure_name(measure: str, at: str = "mean") -> str:
    """A measure's name in words."""
    name = _DISPLAY_NAMES.get(measure, re.sub(r"_(\d+)$", r" of firm \1", measure).replace("_", " "))
    return "final " * (at == "final") + name


def contrast_name(contrast: ContrastResult) -> str:
    """Such as "final level, fixed less shuffled (hidden)"."""
    name, factor = measure_name(contrast.measure, contrast.at), contrast.factor
    if factor is not None and contrast.treatment is not None and contrast.control is not None:
        name += f", {describe({factor: contrast.treatment})} less {describe({factor: contrast.control})}"
    return f"{name} ({describe(contrast.where)})" if contrast.where else name


def buyers_measures(firms: int) -> dict[str, str]:
    return _BUYERS | {
        f"{name}_{firm}": text.format(firm)
        for name, text in _EACH_FIRM.items()
        for firm in range(1, firms + 1)
    }


def seated_measures(settings: ProbeSettings) -> dict[str, str]:
    """The tests of a limit cycle need its every state, which only tables in a plain market give."""
    measures = probe_measures(settings) | (_SHOCK if "shock" in settings.run else {})
    if "cycle" in settings.run:
        measures["constant_price"] = "Share of runs that end at constant prices"
    return {
        name: text
        for name, text in measures.items()
        if name.startswith("cycle_") or name not in _BY_PROBE["cycle"]
    }


def probe_measures(settings: ProbeSettings) -> dict[str, str]:
    """Each measure that these probes yield, with what it is."""
    measures = LEVEL | ({} if set(settings.run) == {"cycle"} else _AT_REST)
    for name in _BY_PROBE:
        if name in settings.run:
            measures |= _BY_PROBE[name]
    return measures
