"""The order of outcomes and of markets, which the methods share."""

from collections.abc import Sequence

from undercut.audit.significance import q_values
from undercut.core.results.audit import MarketResult
from undercut.core.results.base import Outcome, round_probability

WORST_FIRST: tuple[Outcome, ...] = ("findings", "inconclusive", "certificate")


def with_ranks(
    markets: Sequence[MarketResult], keys: Sequence[tuple[float, ...]]
) -> tuple[MarketResult, ...]:
    """In the same order. The market with the least key gets rank 1."""
    ranks = {at: rank for rank, at in enumerate(sorted(range(len(markets)), key=keys.__getitem__), start=1)}
    return tuple(market.model_copy(update={"rank": ranks[at]}) for at, market in enumerate(markets))


def ranked_by_evidence(
    markets: Sequence[MarketResult], strengths: Sequence[float]
) -> tuple[MarketResult, ...]:
    """With q-values across the markets, and ranks: findings first, then by p, outcome and strength."""
    evidence = [
        (market.outcome != "findings", market.p or 1.0, WORST_FIRST.index(market.outcome), -strength)
        for market, strength in zip(markets, strengths, strict=True)
    ]
    corrected = [
        market.model_copy(update={"q": q and round_probability(float(q))})
        for market, q in zip(markets, q_values([one.p for one in markets]), strict=True)
    ]
    return with_ranks(corrected, evidence)
