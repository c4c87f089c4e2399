"""Telling promotions from the regular price."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undercut.audit.level.history import known_mean
from undercut.audit.level.moves import SMALLEST_MOVE
from undercut.audit.level.sales import Sales
from undercut.audit.methods.undercut_2.level.constants import (
    CYCLE_PERIODS,
    CYCLE_REPEATS,
    HELD_SHARE,
    LONGEST_CYCLE,
    PROMOTED_OVER_RAISED,
    PROMOTED_SHARE,
    PROMOTION_DEPTH,
    REGULAR_PERIODS,
    REGULAR_QUANTILE,
)
from undercut.audit.timeline import DAY, WEEK, Timeline
from undercut.core.arrays import Floats

_MOST_PERIODS = 200


def regular_window(times: Floats, timeline: Timeline) -> int:
    """An odd number of periods. In daily records an offer lasts a week or two, so the window is wider."""
    step = WEEK if timeline.numbered else max(float(np.median(np.diff(times))), DAY / 24)
    return int(np.clip(REGULAR_PERIODS * WEEK / step / 2, REGULAR_PERIODS, _MOST_PERIODS)) | 1


def off_regular(prices: Floats, window: int) -> Floats:
    """The log of each price over the regular price at the time. NaN where the price is."""
    logs, known = np.log(prices), np.isfinite(prices)
    if known.any():
        around = sliding_window_view(np.pad(logs[known], window // 2, mode="reflect"), window)
        rank = (window - 1) * REGULAR_QUANTILE // 100
        logs[known] -= np.partition(around, rank, axis=1)[:, rank]
    return np.asarray(logs)


def promotes(sales: Sales, timeline: Timeline) -> bool:
    """Experiments go both ways, and a price war is joined by rivals. Promotions are neither."""
    window = regular_window(sales.times, timeline)
    own = off_regular(sales.price, window)
    rivals = np.nan_to_num(known_mean(np.array([off_regular(one, window) for one in sales.rival_prices.T])))
    alone = np.mean(own - np.minimum(rivals, 0) <= -PROMOTION_DEPTH)
    return bool(
        alone >= max(PROMOTED_SHARE, PROMOTED_OVER_RAISED * np.mean(own >= PROMOTION_DEPTH))
        and np.mean(np.abs(own) <= 2 * SMALLEST_MOVE) >= HELD_SHARE
        and not _cycles(sales.price)
    )


def _cycles(prices: Floats) -> bool:
    if len(prices) < CYCLE_PERIODS:
        return False
    held, *repeats = (np.isclose(prices[lag:], prices[:-lag]).mean() for lag in range(1, LONGEST_CYCLE + 1))
    return bool(max(repeats) > max(CYCLE_REPEATS, held))
