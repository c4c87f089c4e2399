"""What a claim must survive before it is a finding."""

import numpy as np
import polars as pl
import pytest

from tests.audit.markets import DAY, HOUR
from undercut import read_prices
from undercut.audit.build import build_case
from undercut.audit.following import scan
from undercut.audit.following.answers import Match
from undercut.audit.following.claims import Hypothesis
from undercut.audit.following.confounders import check_confounders
from undercut.audit.following.costs import cost_evidence
from undercut.audit.following.pairs import Pair, find_meetings
from undercut.audit.following.shares import share_of
from undercut.audit.options import AuditOptions

DAYS = 300


def mornings(rng, wanders):
    """Two sellers cut through the day, and go to one price each morning: 25 over a cost that only falls."""
    costs = 300 - np.cumsum(rng.uniform(0, 0.2, DAYS))
    restored, frames = costs + 25 + wanders * rng.normal(0, 3, DAYS), []
    for name, hour in (("a", 6), ("b", 6.6)):
        hours = np.c_[rng.normal(hour, 0.1, DAYS), np.sort(rng.uniform(9, 22, (DAYS, 3)))]
        prices = restored[:, None] - np.c_[np.zeros(DAYS), rng.uniform(2, 9, (DAYS, 3))].cumsum(axis=1)
        times = 1_700_006_400 + np.arange(DAYS)[:, None] * DAY + hours * HOUR
        columns = {"time": times.ravel().round(), "price": prices.ravel().round(2), "cost": costs.repeat(4)}
        frames.append(pl.DataFrame(columns | {"seller": name}))
    return Pair.of(
        find_meetings(build_case(read_prices(pl.concat(frames)), AuditOptions())).by_firms["a", "b"]
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("wanders", "cause"), [(False, "costs"), (True, "timetable")])
def test_meeting_at_a_price_that_the_cost_gives_is_no_evidence(seed, wanders, cause):
    """Where the cost does not give the price, the claim goes on to the later check on timetables."""
    pair = mornings(np.random.default_rng(seed), wanders)
    window = next(at for at in range(len(pair.plan.windows)) if pair.plan.delays(at)[1] >= 2 * HOUR)
    outcomes, kept = pair.outcomes(window, Match.SAME), np.ones(len(pair.triggers), bool)
    share = share_of(pair.blocks(outcomes, window))
    claim = Hypothesis(scan.WHOLE, window, Match.SAME, kept, outcomes, share, 1, 0)
    assert share.low > 0.9
    assert check_confounders(pair, claim, 0.5, cost_evidence(pair), frozenset("ab")).cause == cause
