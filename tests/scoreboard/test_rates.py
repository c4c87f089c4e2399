import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from undercut.audit.methods import DEFAULT_METHOD
from undercut.scoreboard.judge import Verdict, has_enough_moves
from undercut.scoreboard.rates import curve_points, part_scores, rate, score
from undercut.scoreboard.world import Sample


def verdict(truth, outcome, enough=True, level=None, method=DEFAULT_METHOD):
    known = {"truth": truth, "level": level, "enough": enough}
    return Verdict(world="w", number=0, method=method, sellers=2, outcome=outcome, findings=(), **known)


def fraction(found):
    return found.count, found.markets


@given(st.integers(1, 10_000).flatmap(lambda markets: st.tuples(st.integers(0, markets), st.just(markets))))
def test_intervals_are_the_exact_binomial_ones(counts):
    assert rate(*counts).ci == pytest.approx(tuple(binomtest(*counts).proportion_ci()), rel=1e-5)


def test_each_rate_counts_its_own_markets():
    verdicts = [
        verdict("competitive", "findings"),
        *[verdict("competitive", "certificate")] * 4,
        verdict("competitive", "certificate", enough=False),
        *[verdict("competitive", "inconclusive", enough=False)] * 2,
        *[verdict("coordinated", "findings")] * 3,
        *[verdict("coordinated", "certificate")] * 2,
        verdict("coordinated", "inconclusive"),
        verdict(None, "findings"),
        verdict("competitive", "findings", method="aac-0.3.0"),
    ]
    scored = score(verdicts, DEFAULT_METHOD)
    assert fraction(scored.false_findings) == (1, 8)
    assert fraction(scored.certificates) == (5, 8)
    assert fraction(scored.certificates_given_enough) == (4, 5)
    assert fraction(scored.detections) == (3, 6)
    assert fraction(scored.false_certificates) == (2, 6)
    assert fraction(scored.inconclusive) == (3, 15)


def test_a_rate_with_no_markets_is_null_and_not_zero():
    scored = score([verdict("competitive", "inconclusive", enough=False)], DEFAULT_METHOD)
    assert (scored.detections, scored.certificates_given_enough) == (None, None)


def test_a_curve_bins_markets_by_their_true_level_whatever_their_truth():
    verdicts = [
        verdict("coordinated", "findings", level=0.9),
        verdict(None, "certificate", level=0.5),
        verdict("competitive", "certificate", level=-0.1),
        verdict("coordinated", "findings"),
    ]
    low, high = curve_points(verdicts, DEFAULT_METHOD, edges=(0.1, 0.5))
    assert (low.low, low.high, low.mean_level, fraction(low.findings)) == (None, 0.1, -0.1, (0, 1))
    assert (high.low, high.high, high.mean_level, fraction(high.findings)) == (0.5, None, 0.7, (1, 2))


def seesaw(seller, moves, size=0.01, market="here"):
    prices = [1 + size * (time % 2) for time in range(moves + 1)]
    return pl.DataFrame({"time": range(moves + 1), "seller": seller, "market": market, "price": prices})


@pytest.mark.parametrize(
    ("rival", "enough"),
    [
        (seesaw("B", 40), True),
        (seesaw("B", 40).sort("price"), True),
        (seesaw("B", 39), False),
        (seesaw("B", 40, size=0.001), False),
        (seesaw("B", 40, market="elsewhere"), False),
    ],
)
def test_enough_moves_means_twenty_real_rises_and_cuts_from_each_of_two_sellers(rival, enough):
    assert (
        has_enough_moves(Sample(pl.concat([seesaw("A", 60), rival]), "competitive", market="here")) is enough
    )


def test_generated_designs_are_scored_by_part_and_by_whether_their_order_shows():
    designs = [("log", True, True), ("log", True, False), ("polls", False, False), ("polls", True, True)]
    verdicts = [
        verdict("coordinated", "inconclusive").model_copy(
            update={"design": {"record": record}, "order_visible": visible, "named": named}
        )
        for record, visible, named in designs
    ]
    scored = score(verdicts, DEFAULT_METHOD)
    assert (fraction(scored.named), fraction(scored.named_given_order)) == ((2, 4), (2, 3))
    parts = part_scores(verdicts, [DEFAULT_METHOD])
    assert {part.value: fraction(part.scores[0].named_given_order) for part in parts} == {
        "log": (1, 2),
        "polls": (1, 1),
    }
