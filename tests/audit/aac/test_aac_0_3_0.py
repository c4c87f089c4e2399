from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from tests.audit.aac import reference
from tests.audit.aac.aac_markets import (
    DAY,
    HOUR,
    case_of,
    copier,
    flag_names,
    frame_of,
    judged,
    pair_of,
    polled,
    wanderer,
)
from tests.audit.aac.samples import seeds
from undercut.audit.methods.aac_0_3_0 import judge, judgement
from undercut.audit.options import AuditOptions
from undercut.audit.run import run_audit
from undercut.core.checkpoints import Checkpoints
from undercut.core.results.markets import SimulatedNull
from undercut.core.runner import Runner
from undercut.evidence.canonical import canonical_bytes
from undercut.panel.read import read_panel

pytestmark = pytest.mark.slow

AAC = AuditOptions(method="aac-0.3.0")
LEADER = wanderer(0)
THREE = frame_of(A=LEADER, B=copier(LEADER, 5), C=wanderer(1))


def stored(record):
    return canonical_bytes(record.model_dump(mode="json"))


def test_a_bot_that_copies_after_five_seconds_is_found():
    (market,) = judged(frame_of(lead=LEADER, bot=copier(LEADER, 5))).markets
    pair = pair_of(market, "lead", "bot")
    assert (market.outcome, pair.status) == ("findings", "finding")
    assert (pair.indices.median_latency_s, pair.indices.follow_rate) == (5, 1)
    assert pair.indices.reaction_speed == pytest.approx(1 - np.log(6) / np.log(86_401), abs=1e-6)
    assert [(f.seller, f.rival, f.severity) for f in market.flags if f.name == "automated_agent"] == [
        ("bot", "lead", "high")
    ]
    assert "under 30 seconds" in market.reasons[0]


@pytest.mark.parametrize("seed", range(5))
def test_independent_busy_sellers_get_a_certificate(seed):
    result = judged(frame_of(A=wanderer(2 * seed, days=90), B=wanderer(2 * seed + 1, days=90)))
    assert result.markets[0].outcome == "certificate"
    assert result.risk == max(pair.indices.risk for pair in result.markets[0].pairs) < 0.3


def test_two_runs_give_the_same_bytes_whatever_the_row_order_or_workers():
    first = run_audit(read_panel(THREE), AAC)
    with ThreadPoolExecutor(2) as pool:
        second = run_audit(read_panel(THREE.reverse()), AAC, runner=Runner(pool, 2))
    assert stored(first) == stored(second)


def test_an_interrupted_audit_resumes_with_the_same_result(tmp_path, monkeypatch):
    case, stages = case_of(THREE), []
    runner = Runner(progress=lambda *step: stages.append(step[0]), checkpoints=Checkpoints(tmp_path, "job"))
    first = judge(case, runner)
    assert len(set(stages)) == 3
    monkeypatch.setattr(judgement, "measure", lambda *_, **__: pytest.fail("measured again"))
    assert judge(case, runner) == first == judge(case, runner)


def test_a_whole_pair_agrees_with_the_plain_formulas():
    leader, follower = polled(wanderer(3, days=30), HOUR, 30), polled(wanderer(4, days=30), HOUR, 30)
    follower = follower[0], follower[1] * np.r_[leader[1][0], leader[1][:-1]] ** 0.3
    pair = pair_of(judged(frame_of(B=leader, A=follower)).markets[0], "B", "A")
    b, a = (reference.grid_returns(*track, 0, 30 * DAY, HOUR) for track in (leader, follower))
    moves = [(times[1:], prices[1:] / prices[:-1] - 1) for times, prices in (leader, follower)]
    expected = reference.event_indices(reference.events(*moves, 0, 30 * DAY)) | {
        "ppi": reference.ppi(b, a, HOUR),
        "lead": (1 - reference.granger(b, a)[0]) * reference.granger(a, b)[0],
        "null_significance": 1 - max(null.p for null in pair.aac.nulls),
    }
    parts = ("ppi", "lead", "reaction_speed", "ratchet", "floor_rigidity", "null_significance")
    expected["risk"] = np.dot([0.25, 0.15, 0.2, 0.15, 0.1, 0.15], [expected[part] for part in parts])
    assert pair.indices.model_dump(include=set(expected)) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("delay", "threshold", "flagged"), [(29, 30, True), (30, 30, False), (30, 31, True)])
def test_under_the_threshold_is_strict(delay, threshold, flagged):
    (market,) = judged(frame_of(A=LEADER, B=copier(LEADER, delay)), automated_threshold_s=threshold).markets
    assert ("automated_agent" in flag_names(market)) == flagged


@pytest.mark.parametrize(
    ("quick", "slow", "ignored", "flagged"),
    [
        (20, 0, 0, True),
        (19, 0, 0, False),
        (18, 2, 0, True),
        (17, 3, 0, False),
        (20, 0, 20, True),
        (20, 0, 21, False),
    ],
)
def test_the_automated_agent_flag_needs_all_three_conditions(quick, slow, ignored, flagged):
    times = np.arange(quick + slow + ignored + 1) * 2 * DAY
    prices = 100 * 1.01 ** np.arange(len(times))
    answers = times[: quick + slow + 1] + np.r_[0, [5] * quick, [HOUR] * slow].astype(int)
    leader = np.r_[times, times[-1] + 2 * DAY], np.r_[prices, prices[-1]]
    (market,) = judged(frame_of(A=leader, B=(answers, prices[: len(answers)]))).markets
    assert ("automated_agent" in flag_names(market)) == flagged
    # These rows are too far apart for a PPI, so the flag alone decides.
    assert market.outcome == ("findings" if flagged else "inconclusive")


def test_an_exact_copy_one_step_later_is_reported_as_a_perfect_lead():
    (market,) = judged(frame_of(A=polled(LEADER, HOUR), B=polled(copier(LEADER, HOUR), HOUR))).markets
    assert [pair.aac.perfect_lead for pair in market.pairs] == [True, False]
    assert flag_names(market, "B") >= {"price_lead", "beyond_competitive_nulls"}
    assert "a perfect lead" in next(flag.summary for flag in market.flags if flag.name == "price_lead")
    assert not any(flag.is_finding for flag in market.flags)
    assert market.outcome == "findings"
    assert "reaches the method's limit of 0.30" in market.reasons[0]


@pytest.mark.parametrize(("side", "flagged"), [(np.maximum, True), (np.minimum, False)])
def test_asymmetry_is_flagged_only_when_rises_are_followed_more(side, flagged):
    times, prices = polled(LEADER, HOUR)
    taken = np.r_[0, 0, side(np.diff(np.log(prices)), 0)[:-1]]
    follower = times, polled(wanderer(5), HOUR)[1] * np.exp(taken.cumsum())
    (market,) = judged(frame_of(A=(times, prices), B=follower)).markets
    assert next(check.q for check in pair_of(market, "A", "B").checks if check.name == "asymmetry") < 0.001
    assert ("asymmetric_response" in flag_names(market, "B")) == flagged


def test_the_correction_covers_the_whole_audit_and_counts_each_test_once():
    other = frame_of("village", D=wanderer(6), E=wanderer(7), F=(np.array([0]), np.array([5.0])))
    pairs = [pair for market in judged(pl.concat([THREE, other])).markets for pair in market.pairs]
    family = [
        c for pair in pairs for c in pair.checks if c.name in ("granger", "asymmetry", "null_calibration")
    ]
    tested = [check for check in family if check.p is not None]
    assert len(tested) == 3 * 8
    assert all(check.reason and check.q is None for check in family if check.p is None)
    expected = multipletests([check.p for check in tested], method="fdr_bh")[1]
    assert [check.q for check in tested] == pytest.approx(expected, rel=1e-5)


def test_markets_are_ranked_and_keep_their_order():
    alone = frame_of("a", Z=wanderer(8))
    markets = judged(pl.concat([alone, frame_of("b", D=wanderer(6), E=wanderer(7)), THREE])).markets
    assert [(m.outcome, m.rank) for m in markets] == [
        ("inconclusive", 2),
        ("certificate", 3),
        ("findings", 1),
    ]
    assert "rival" in markets[0].needed[0]


def test_a_client_is_judged_on_its_own_pairs():
    (market,) = judged(THREE, client="C").markets
    assert all("C" in (pair.leader, pair.follower) for pair in market.pairs)
    assert {marker.seller for marker in market.markers} == {"C"}
    assert "automated_agent" not in flag_names(market)


def test_constant_prices_are_inconclusive():
    times = np.arange(1448) * HOUR
    (market,) = judged(frame_of(A=(times, np.full(1448, 1.81)), B=(times, np.full(1448, 0.576)))).markets
    assert (market.outcome, market.risk, market.coverage.pairs_tested) == ("inconclusive", None, 0)
    assert "correlation is undefined" in market.reasons[0]
    assert {"ppi", "lead", "asymmetry", "level_break"} <= {item.test for item in market.untested}


def test_the_span_starts_at_the_later_first_row():
    times, prices = polled(wanderer(9), HOUR)
    (market,) = judged(frame_of(A=polled(LEADER, 2 * HOUR), B=(times[240:], prices[240:]))).markets
    assert (market.pairs[0].aac.step_s, market.pairs[0].aac.returns) == (HOUR, 50 * 24)


def test_a_coarsened_grid_is_announced_and_events_keep_their_seconds():
    bursts = (np.arange(0, 365, 9)[:, None] * DAY + np.arange(5)).ravel()
    leader = bursts, wanderer(10)[1][np.arange(len(bursts)) // 5]
    result = judged(frame_of(A=leader, B=copier(leader, 7)))
    assert "coarsened to a step of up to 5 minutes" in result.notes[0]
    assert result.markets[0].pairs[0].indices.median_latency_s == 7


def test_a_jump_is_dated_and_only_informs():
    times = np.arange(60) * DAY
    (market,) = judged(frame_of(A=(times, np.where(times < 40 * DAY, 1.81, 1.99)))).markets
    assert next(m.time for m in market.markers if m.name == "level_break") == "2024-02-10T00:00:00+00:00"
    assert flag_names(market) == {"level_break", "variance_screen", "benford"}
    assert market.outcome == "inconclusive"


@given(seeds, st.sampled_from([1, 2, 4, 15, 40]), st.sampled_from([1, 600, DAY]))
def test_every_missing_index_has_its_reason(rng, rows, spacing):
    tracks = {
        seller: (np.unique(rng.integers(0, 40, rows)) * spacing, rng.choice([1.0, 1.001, 2.0], 40))
        for seller in "AB"
    }
    (market,) = judged(frame_of(**{s: (t, p[: len(t)]) for s, (t, p) in tracks.items()})).markets
    for pair in market.pairs:
        assert {name for name, value in pair.indices if value is None} == set(pair.reasons)
        assert all((check.p is None) == bool(check.reason) for check in pair.checks)


def test_extreme_figures_are_stored_as_rfc_8785_prescribes():
    null = SimulatedNull(name="x", p=0.00001, quantiles=(1e21, 1e-7, 1.0))
    assert stored(null) == b'{"name":"x","p":0.00001,"quantiles":[1e+21,1e-7,1]}'


def test_real_sydney_stations(real_data):
    result = run_audit(read_panel(real_data / "nsw" / "e10_tidy.csv"), AAC)
    assert (len(result.markets), sum(len(market.sellers) for market in result.markets)) == (10, 31)
    assert all(market.coverage.pairs_tested for market in result.markets)
    checks = {check.name for market in result.markets for pair in market.pairs for check in pair.checks}
    assert checks <= set(result.hypotheses)
