"""Auditing one drawn market the way a user would audit its file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from undercut.audit.build import build_case
from undercut.audit.methods import METHODS
from undercut.audit.options import AuditOptions
from undercut.audit.run import IN_THIS_THREAD, judge_case
from undercut.core.results.audit import MethodName
from undercut.core.results.base import Figure, Outcome, omit_if_default
from undercut.scoreboard.draw import draw_file
from undercut.scoreboard.pairs import PairMarks, mark_pairs
from undercut.scoreboard.world import Sample, Truth, World

ENOUGH_MOVES = 20
SMALLEST_MOVE = 0.002


class Verdict(PairMarks):
    """What one method made of one market or file, beside the truth."""

    world: str
    number: int
    method: MethodName
    truth: Truth | None
    level: Figure | None
    sellers: int
    enough: bool
    outcome: Outcome | Literal["quiet"]
    findings: tuple[str, ...]
    weeks: Figure | None = omit_if_default(None)
    """In a watch, from the start of the copying to its alarm."""
    passed_on: Figure | None = omit_if_default(None)
    order_visible: bool | None = omit_if_default(None)
    design: dict[str, str] = {}
    """These three are the sample's, in a generated world."""


def judge_market(world: World, seed: int, number: int, methods: Sequence[MethodName]) -> list[Verdict]:
    panel, side, sample = file = draw_file(world, seed, number)
    enough = has_enough_moves(sample) if sample.enough is None else sample.enough
    verdicts = []
    for method in methods:
        readable = replace(side, **{role: None for role in sample.side if role not in METHODS[method].reads})
        case = build_case(panel, AuditOptions.parse({**sample.options, "method": method}), readable)
        case = replace(case, outcome_only=True, scored_market=sample.market)
        result = judge_case(case, panel, readable, IN_THIS_THREAD)
        markets = [market for market in result.markets if sample.market in (None, market.market)]
        flags = [flag for market in markets for flag in market.flags]
        verdicts.append(
            Verdict(
                world=world.name,
                number=number,
                method=method,
                truth=sample.truth,
                level=sample.level,
                sellers=len({seller for market in markets for seller in market.sellers}),
                enough=enough,
                passed_on=sample.passed_on,
                order_visible=sample.order_visible,
                design=dict(sample.design),
                outcome=result.outcome if sample.market is None else markets[0].outcome,
                findings=tuple(sorted({flag.name for flag in flags if flag.is_finding})),
                **mark_pairs(result, file, world.family).model_dump(),
            )
        )
    return verdicts


def has_enough_moves(sample: Sample) -> bool:
    """Whether two or more sellers are on file, each with enough rises and cuts. No method has a say."""
    prices = sample.prices if sample.market is None else sample.prices.filter(market=sample.market)
    if "seller" not in prices.columns:
        return False
    moves = pl.col("price").sort_by("time").pct_change()
    fewer = pl.min_horizontal((moves >= SMALLEST_MOVE).sum(), (moves <= -SMALLEST_MOVE).sum())
    enough = prices.group_by("seller").agg(enough=fewer >= ENOUGH_MOVES)["enough"]
    return len(enough) >= 2 and enough.all()
