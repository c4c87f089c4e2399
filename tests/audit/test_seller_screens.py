import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from tests.audit.aac.samples import seeds
from undercut.audit.options import AuditOptions
from undercut.audit.sellers import Feature, Vocabulary, acceptance, score_feature, seller_parameters

VOCABULARY = Vocabulary(seller_parameters(AuditOptions())["commingling"]["terms"])


@given(seeds)
def test_the_review_test_agrees_with_scipy(rng):
    moves = rng.integers(-9, 10, 120)
    accepted = np.r_[True, False, rng.random(118) > rng.random() * np.abs(moves[2:]) / 9]
    review = acceptance(np.full(120, 100.0), 100.0 + moves, accepted).review
    sizes = np.abs(moves)
    expected = stats.mannwhitneyu(
        sizes[~accepted], sizes[accepted], alternative="greater", method="asymptotic"
    )
    assert (review.statistic, review.p) == pytest.approx(tuple(expected), rel=1e-9)


@pytest.mark.parametrize(("pattern", "streak"), [("1101110", 3), ("0111", 3), ("000", 0), ("11", 2)])
def test_the_longest_streak(pattern, streak):
    accepted = np.array([mark == "1" for mark in pattern])
    found = acceptance(np.ones(len(pattern)), np.full(len(pattern), 1.1), accepted)
    assert (found.longest_streak, found.rate) == (streak, pattern.count("1") / len(pattern))
    assert found.review.p is None and found.review.reason


@pytest.mark.parametrize(
    "name",
    [
        "competitor_occupancy",
        "rivalUnitCost",
        "RivalUSDMargins",
        "COMPETITOR_INVENTORIES",
        "Peer lease terms",
        "rivals.bookings.7d",
        "competitor-realised-price",
        "comp2RealizedPrices",
    ],
)
def test_names_that_meet_the_rule(name):
    assert score_feature(Feature(name), VOCABULARY).score == 0.6


@pytest.mark.parametrize(
    "name",
    [
        "own_occupancy",
        "competitor_price",
        "competitor_posted_lease_price",
        "scrapedRivalInventory",
        "arrival_cost",
        "competitor_release_date",
        "company_margin",
        "competitor_costume_count",
        "",
    ],
)
def test_names_that_do_not(name):
    assert score_feature(Feature(name), VOCABULARY).score == 0


@pytest.mark.parametrize(
    ("feature", "score"),
    [
        (Feature("rival_cost", "shared_pool", "transaction"), 1.0),
        (Feature("rival_cost", "Vendor Feed", "monthly"), 0.85),
        (Feature("rival_cost", "internal", "Transaction-level"), 0.75),
        (Feature("demand", "otherTenant", "transactions"), 0.4),
        (Feature("demand", "another tenant"), 0.25),
        (Feature("demand", "own tenant", "transaction"), 0),
    ],
)
def test_tags_add_to_the_score(feature, score):
    assert score_feature(feature, VOCABULARY).score == score
