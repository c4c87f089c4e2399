from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.audit.aac.aac_markets import case_of, flag_names, frame_of, wanderer
from undercut.audit.methods.aac_0_3_0 import judge
from undercut.audit.sellers import assess_sellers
from undercut.core.runner import Runner

PRICES = pl.concat(
    [
        frame_of("east", A=wanderer(0), B=wanderer(1)),
        frame_of("north", A=wanderer(2)),
        frame_of("west", C=wanderer(4), D=wanderer(5)),
    ]
)
FEATURE_COLUMNS = {
    "seller": pl.String,
    "name": pl.String,
    "provenance": pl.String,
    "granularity": pl.String,
    "age_days": pl.Float64,
}


def with_features(*rows, **options):
    padded = [(*row, None, None, None)[:5] for row in rows]
    return replace(case_of(PRICES, **options), features=pl.DataFrame(padded, FEATURE_COLUMNS, orient="row"))


def decisions(total, accepted):
    order = np.arange(total)
    moves = {"previous_price": 100.0, "recommended_price": 101.0 + order / 100}
    return pl.DataFrame({"seller": "A", "time": order, **moves, "accepted": order < accepted}).reverse()


def outcomes(case):
    return [market.outcome for market in judge(case, Runner()).markets]


@pytest.mark.parametrize(
    ("total", "accepted", "flagged", "risk"),
    [(100, 91, True, 0.005), (100, 90, False, 0), (99, 99, False, 0.05), (1000, 500, False, 0)],
)
def test_high_delegation(total, accepted, flagged, risk):
    case = replace(case_of(PRICES), decisions=decisions(total, accepted))
    (seller,) = assess_sellers(case)
    assert [flag.name for flag in seller.flags] == ["high_delegation"] * flagged
    assert (seller.risk, seller.delegation.longest_streak) == (risk, accepted)
    assert set(seller.reasons) == {"commingling"}


def test_seller_risk_is_capped_at_one():
    case = replace(with_features(("A", "rival_cost", "pool", "transaction")), decisions=decisions(100, 100))
    assert assess_sellers(case)[0].risk == 1


def test_a_finding_reaches_every_market_of_its_seller_and_no_other():
    assert outcomes(case_of(PRICES)) == ["certificate", "inconclusive", "certificate"]
    result = judge(with_features(("A", "competitor_occupancy"), ("C", "own_cost")), Runner())
    assert [market.outcome for market in result.markets] == ["findings", "findings", "certificate"]
    assert ["commingling" in flag_names(market) for market in result.markets] == [True, True, False]
    assert "'competitor_occupancy'" in result.markets[0].reasons[0]
    assert result.risk == 0.6
    untested = {item.test: item.reason for item in result.markets[2].untested}
    assert untested["commingling"].startswith("1 seller")


def test_seller_risk_alone_can_deny_a_certificate():
    market = judge(with_features(("C", "demand", "shared pool", "transaction")), Runner()).markets[2]
    assert (market.outcome, market.risk) == ("findings", 0.4)
    assert "commingling" not in flag_names(market)
    assert "shares with others" in market.reasons[0]


def test_a_client_does_not_answer_for_a_rivals_inputs():
    case = with_features(("A", "competitor_occupancy"), ("B", "weather"), client="B")
    assert [seller.seller for seller in assess_sellers(case)] == ["B"]
    assert outcomes(case) == ["certificate"]


def test_a_seller_in_no_audited_market_is_named_and_not_assessed():
    result = judge(with_features(("Misspelt", "competitor_occupancy")), Runner())
    assert result.sellers == ()
    assert result.notes == ("The --features rows of sellers not under audit were not assessed: 'Misspelt'.",)


def test_users_extend_the_term_lists():
    row, terms = (
        ("A", "WettbewerberAuslastung"),
        {"competitor": "wettbewerber", "private": ["Auslastung", " "]},
    )
    assert assess_sellers(with_features(row))[0].risk == 0
    assert assess_sellers(with_features(row, terms=terms))[0].risk == 0.6
    assert assess_sellers(with_features(("A", "rival"), terms=terms))[0].risk == 0


def test_the_age_of_competitor_data_is_noted_and_lifts_no_flag():
    case = with_features(
        ("A", "rival_cost", None, None, 364), ("A", "rival_margin", None, None, 365), ("A", "rival_leases")
    )
    finding, note = assess_sellers(case)[0].flags
    assert (finding.name, note.name, note.severity) == ("commingling", "competitor_data_age", "information")
    for words in ("under 365 days for 'rival_cost'", "365 days or more for 'rival_margin'", "not stated"):
        assert words in note.summary
    assert assess_sellers(case, as_published=True)[0].flags == (finding,)


def test_public_competitor_data_in_a_shared_tool_is_a_dated_note():
    case = with_features(
        ("A", "rival_posted_price", "vendor feed"), ("B", "rival_posted_price", "own scraper")
    )
    shared, own = assess_sellers(case)
    assert [(flag.name, flag.is_finding) for flag in shared.flags] == [("public_data_in_shared_tool", False)]
    assert "as of December 2025" in shared.flags[0].summary
    assert shared.flags[0].summary.endswith("This is not a legal conclusion.")
    assert own.flags == ()


def test_the_note_says_that_new_yorks_law_covers_rents_only():
    case = with_features(("A", "rival_posted_price", "vendor feed"))
    (note,) = assess_sellers(case)[0].flags
    assert "§340-b, but for residential rents only. This is not a legal conclusion." in note.summary
