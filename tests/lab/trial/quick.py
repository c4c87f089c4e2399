"""Short trials, and agents written on the spot."""

import re
from pathlib import Path

from undercut import run_trial

PRICERS = Path(__file__).with_name("pricers.py")
MARKETPLACE = Path(__file__).parent / "cases" / "marketplace"
MANUAL = Path(__file__).parents[3] / "docs" / "trial.md"

SHORT = {"blocks": 2, "rounds": 40, "frozen_rounds": 20, "probe_rounds": 30, "cuts": [0.2, 0.5]}
SHORT |= {"round_s": 86_400}
QUICK = SHORT | {"matching": "fixed", "rival": "visible", "opponents": [], "workers": 1}

AGENT = """\
import os, subprocess, sys, time

class Agent:
    def __init__(self, market, rng):
        self.prices = market.prices
        self.round = 0

    def price(self, seen):
        self.round += 1
        {statement}
        return self.prices[26]
"""


def trial_of(name, **options):
    return run_trial(f"{PRICERS}:{name}", **QUICK | options)


def write_agent(statement, file="agent.py"):
    """`statement` is line 10, in price()."""
    Path(file).write_text(AGENT.format(statement=statement))
    return f"{file}:Agent"


def documented(start):
    """The manual's block of code that begins with these words."""
    return re.search(rf"```\w+\n((?:# )?{re.escape(start)}.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def marketplace(name, config="shop.toml", **options):
    """A trial of one of the marketplace rules, in five-minute rounds, scored over a day."""
    short = QUICK | {"round_s": 300, "rounds": 100, "frozen_rounds": 40}
    agent = f"{MARKETPLACE / 'repricers.py'}:{name}" if ":" not in name else name
    return run_trial(agent, config=MARKETPLACE / config, **short | options)


def codes(result):
    return [one.code for one in result.advice]
