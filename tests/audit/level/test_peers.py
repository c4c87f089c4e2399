import re

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import by_market, covers, findings, reason, table, verdict
from undercut.audit.level import wording
from undercut.core.runner import open_runner

WEEKS = np.arange(80)[:, None]


def region(markets=12, extra=0.0, likeness=1.0, shared=0.0, sellers=6, suspects=1):
    """The first markets' margins are `extra` higher, and their sellers `likeness` times as far apart."""
    rng = np.random.default_rng(0)
    cost = np.exp(np.cumsum(rng.normal(0, 0.01, (80, 1)), axis=0))
    frames = []
    for number in range(markets):
        suspect = number < suspects
        margin = 0.15 + shared + rng.normal(0, 0.005) + rng.normal(0, 0.003, (80, 1)) + suspect * extra
        apart = rng.normal(0, 0.02, (80, sellers)) * (likeness if suspect else 1)
        frame = table(cost / (1 - margin) * (1 + apart), cost=cost)
        frames.append(frame.with_columns(market=pl.lit(f"M{number}")))
    return pl.concat(frames)


def flagged(found):
    return {name: findings(one) for (name, _), one in found.items() if findings(one)}


def test_a_high_margin_stands_out():
    found = by_market(region(extra=0.06), peers=True)
    margin, dispersion = found["M0", "all"].level.peers
    assert flagged(found) == {"M0": ["peer_margin"]}
    assert (margin.rank, margin.peers) == (1, 11) and covers(margin.gap, 0.06)
    assert margin.actual - margin.benchmark == pytest.approx(margin.gap.estimate, abs=1e-5)
    assert covers(dispersion.gap, 0)


def test_one_cartel_does_not_hide_another():
    assert set(flagged(by_market(region(extra=0.06, suspects=2), peers=True))) == {"M0", "M1"}


@pytest.mark.slow
def test_like_prices_stand_out_unless_they_are_low():
    found = verdict(region(likeness=0.1), "M0", peers=True)
    assert findings(found) == ["peer_dispersion"]
    assert found.level.peers[1].gap.estimate == pytest.approx(-0.9, abs=0.02)
    price_war = verdict(region(likeness=0.1, extra=-0.05), "M0", peers=True)
    assert not findings(price_war) and wording.LOW_MARGIN in price_war.level.peers[1].assumptions


def test_aggregate_series_with_a_dispersion_column_and_no_costs():
    price = pl.col("price")
    means = region(likeness=0.1).group_by("market", "time").agg(price.mean(), cv=price.std() / price.mean())
    found = by_market(means, peers=True, reading={"dispersion": "cv"})
    assert flagged(found) == {"M0": ["peer_dispersion"]}
    assert found["M0", "all"].level.peers[0].measure == "price"
    assert reason(verdict(means, "M0", peers=True), "peer_dispersion") == wording.NO_DISPERSION.text


def test_a_passing_cartel_is_found_and_dated():
    test = verdict(region(extra=0.08 * (WEEKS // 20 == 2)), "M0", peers=True).level.peers[0]
    assert test.finding
    assert [(period.start, period.end) for period in test.flagged] == [("41", "60")]


@pytest.mark.slow
def test_with_a_reference_a_lasting_gap_and_a_shared_rise_are_innocent():
    found = by_market(region(extra=0.06, shared=0.05 * (WEEKS >= 40)), peers=True, reference="1..40")
    assert flagged(found) == {}
    level = found["M0", "all"].level
    assert covers(level.peers[0].gap, 0.06) and covers(level.peers[0].change, 0)
    assert covers(level.overcharge, 0) and "peer markets" in level.reference.controls


@pytest.mark.slow
@pytest.mark.parametrize("markets", [2, 12])
def test_difference_in_differences(markets):
    frame = region(markets, extra=0.05 * (WEEKS >= 40), shared=0.03 * (WEEKS >= 40))
    found = verdict(frame, "M0", peers=True, reference="1..40")
    assert found.level.peers[0].change.estimate == pytest.approx(0.05, abs=0.005)
    assert set(findings(found)) == {"overcharge", "peer_margin"}
    assert re.search(
        r"reference period: a difference of (4\.[5-9]|5\.[0-5]) percentage", found.flags[1].summary
    )


def test_markets_that_a_client_leaves_out_still_serve_as_peers():
    frame = region(extra=0.06).with_columns(seller=pl.col("market") + pl.col("seller"))
    found = verdict(frame, peers=True, client="M0A")
    assert findings(found) and found.level.peers[0].peers == 11


def test_what_is_missing_is_named():
    assert reason(verdict(region(1)), "peers") == wording.NO_PEERS_OPTION.text
    assert reason(verdict(region(1), peers=True), "peers") == wording.NO_PEERS.text
    assert reason(verdict(region(3), "M0", peers=True), "peers").startswith("It takes 3 peer markets")


@pytest.mark.slow
def test_workers_do_not_matter():
    frame = region(extra=0.06)
    with open_runner(workers=2) as runner:
        assert by_market(frame, peers=True, runner=runner) == by_market(frame, peers=True)
