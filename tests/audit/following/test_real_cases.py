"""Public price files that an earlier method judged wrongly. They are read in place."""

import pytest

from tests.audit.following.files import firms_of
from undercut import audit_prices
from undercut.scoreboard.worlds.real import GROCERS, NEW_SOUTH_WALES

pytestmark = pytest.mark.slow


def audit_source(source, folder, **options):
    return audit_prices([folder / name for name in source.prices], workers=1, **source.reading, **options)


def test_a_planted_copier_of_a_real_stations_jumps_is_a_finding(real_data):
    result = audit_prices(real_data / "cuts/restoration-copier.csv", workers=1)
    pair = firms_of(result, "7-Eleven Tingalpa", "Planted copier")
    assert (result.outcome, pair.status, pair.median_delay_s) == ("findings", "finding", 180)


def test_two_perth_firms_that_jump_on_wednesdays_are_not_certified(real_data):
    result = audit_prices(real_data / "cuts/perth-two-firms.csv", workers=1)
    assert result.outcome == "inconclusive"
    assert "on Wednesdays" in result.reasons[0]


def test_a_brisbane_station_that_charges_its_neighbours_price_ranks_near_the_top(real_data):
    folder = real_data / "brisbane"
    result = audit_prices(
        folder / "prices.parquet",
        sellers=folder / "stations.csv",
        independent="Independent",
        radius=3,
        workers=1,
    )
    [market] = [market for market in result.markets if "61402091" in market.market]
    assert market.outcome != "certificate"
    assert market.rank <= len(result.markets) / 10


def test_a_chain_that_joins_sydneys_price_cycle_is_not_certified(real_data):
    assert audit_source(NEW_SOUTH_WALES, real_data, client="BP").outcome != "certificate"


def test_a_grocer_whose_items_mostly_meet_no_rival_is_told_what_was_cleared(real_data):
    result = audit_source(GROCERS, real_data, client="Metro")
    said = " ".join(result.reasons)
    assert (result.outcome, result.scope.items) == ("inconclusive", 779)
    assert "met no rival" in said
    assert any(pair.is_cleared for pair in result.firms)
    assert "followed more than" in said


def test_fourteen_hours_certify_no_market(real_data):
    folder = real_data / "germany"
    result = audit_prices(
        folder / "2014-06-08-prices.csv", sellers=folder / "stations.csv", price="e5", radius=2, workers=1
    )
    assert len(result.markets) > 1_000
    assert "certificate" not in {result.outcome, *(market.outcome for market in result.markets)}


def test_stations_that_may_raise_prices_only_at_noon_share_a_timetable(real_data):
    result = audit_prices(
        real_data / "merseburg/prices.parquet",
        price="e5",
        start="2026-04-01",
        timezone="Europe/Berlin",
        workers=1,
    )
    first = result.firms[0]
    assert (result.outcome, first.status, first.cause) == ("inconclusive", "moves_together", "timetable")
    assert all("12:00" <= one.time <= "13:00" for one in first.timetables)
    assert not any(pair.status in ("finding", "follows") or pair.is_cleared for pair in result.firms)
