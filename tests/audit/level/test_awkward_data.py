"""Whatever the rows, a level test gives a valid record or a reason, and never an arithmetic warning."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.audit.level.markets import by_market, findings, logit, table
from undercut.audit.level.constants import ALPHA

SPACINGS_S = (60, 3_600, 86_400, 7 * 86_400)


def awkward_market(rng, periods, spacing):
    shape = (periods, rng.integers(1, 5))
    moves = rng.normal(0, rng.choice([0, 0.01, 0.1]), shape) * (rng.random(shape) < rng.choice([0.05, 1]))
    prices = np.round(rng.uniform(1.1, 2.5) * np.exp(moves), rng.integers(1, 4))
    gaps = rng.exponential(spacing, periods) + 1 if rng.random() < 0.3 else np.full(periods, spacing)
    times = np.datetime64("2024-01-01", "ms") + (1_000 * np.cumsum(gaps)).astype(int)
    costs = rng.choice([0, 1, 1, 2]) * np.exp(rng.normal(0, rng.choice([0, 0.05, 0.5]), shape))
    sold = rng.poisson(rng.choice([0.05, 5, 1e4]) * logit(prices)).astype(float)
    frame = table(
        prices, times, cost=costs, quantity=sold, rain=rng.choice([0.0, 1.0], shape) * rng.integers(2)
    )
    blanks = (
        pl.when(pl.Series(rng.random(frame.height) >= rng.choice([0, 0, 0.1, 0.9]))).then(name).alias(name)
        for name in ("cost", "quantity", "rain")
    )
    present = rng.random(frame.height) >= rng.choice([0, 0.3])
    present[: rng.choice([0, frame.height // 2])] &= frame["seller"].to_numpy()[0] == "B"
    return frame.with_columns(blanks).filter(present)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_awkward_markets(seed):
    rng = np.random.default_rng(seed)
    periods, spacing = rng.choice([12, 70, 200]), rng.choice(SPACINGS_S)
    markets = (awkward_market(rng, periods, spacing) for _ in range(rng.choice([1, 2, 5])))
    frame = pl.concat(market.with_columns(market=pl.lit(f"M{n}")) for n, market in enumerate(markets))
    first, middle, last = (frame["time"].sort().dt.date()[row] for row in (0, frame.height // 2, -1))
    reference = [f"{first}..{middle}"] if middle < last and rng.random() < 0.6 else []
    reading = {"control": "rain"} if frame["rain"].count() else {}
    for found in by_market(frame, reading, peers=rng.random() < 0.6, reference=reference).values():
        level = found.level
        assert bool(findings(found)) == (found.p is not None and found.p <= ALPHA)
        assert found.tested or not found.bounds_gain
        for name in ("overcharge", "deviation_gain"):
            figure = getattr(level, name)
            assert level.reasons[name] if figure is None else figure.ci[0] <= figure.estimate <= figure.ci[1]
