"""Public price files that an earlier method judged wrongly. They are read in place."""

from datetime import datetime, timedelta

import polars as pl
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


def wholesale_cost(folder):
    sheet = pl.read_excel(folder / "nsw/terminal_gate_prices.xlsx", sheet_name="Petrol TGP")
    return sheet.select(time=pl.nth(0).cast(pl.Datetime("us")), cost="Brisbane").drop_nulls().sort("time")


def margin_restorer(folder, station, costs, start, weeks_later):
    """A German station's real times and cuts, with each of its rises going to one margin over the cost."""
    file = folder / f"germany/distant/{station}.csv"
    rows = (
        pl.read_csv(file, separator=";", has_header=False, new_columns=["time", "price"])
        .with_columns(pl.col("time").str.head(19).str.to_datetime() + timedelta(weeks=weeks_later))
        .filter(pl.col("time").is_between(start, start + timedelta(weeks=40)))
        .unique("time", keep="last")
        .sort("time")
        .join_asof(costs, on="time")
    )
    move = (pl.col("price").diff() / 10).fill_null(1)
    price = (pl.col("cost").first() + 25 + pl.col("move").clip(upper_bound=0).cum_sum()).over("rise")
    return rows.with_columns(move=move, rise=(move > 0).cum_sum()).select(
        "time", price=price.round(1), seller=pl.lit(str(station))
    )


@pytest.mark.parametrize("stations", [(24, 1920), (24, 10957), (1920, 10957)])
@pytest.mark.parametrize("weeks_later", [-12, -8, 8, 12])
def test_stations_that_restore_one_margin_over_a_real_cost_have_no_finding(real_data, stations, weeks_later):
    costs, start = wholesale_cost(real_data), datetime(2015, 4, 6)
    rows = [
        margin_restorer(real_data, one, costs, start, weeks)
        for one, weeks in zip(stations, (0, weeks_later), strict=True)
    ]
    assert audit_prices(pl.concat(rows), costs=costs, workers=1).outcome != "findings"


def test_the_real_cost_does_not_excuse_slow_copiers_of_real_stations(real_data):
    prices, costs = pl.read_parquet(real_data / "brisbane/prices.parquet"), wholesale_cost(real_data)
    busy = prices.sort("time").filter((pl.col("price").diff() > 0).sum().over("seller") >= 20)
    for station in busy["seller"].unique().sort()[:5]:
        leader = busy.filter(seller=station).with_columns(seller=pl.lit("Alder"))
        copier = leader.with_columns(
            pl.col("time") + timedelta(hours=1), pl.col("price") - 0.2, seller=pl.lit("Birch")
        )
        pair = firms_of(audit_prices(pl.concat([leader, copier]), costs=costs, workers=1))
        assert (pair.status, pair.evidence) == ("finding", ("costs",))
