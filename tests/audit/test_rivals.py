import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut import InputError, read_prices
from undercut.audit.build import SideTables, build_case
from undercut.audit.options import AuditOptions
from undercut.panel.options import ReadOptions
from undercut.panel.side_tables.costs import read_costs

DAYS = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)]


def prices(**columns):
    sellers = pl.DataFrame(columns)
    return pl.concat([sellers.with_columns(time=day, price=1.5) for day in DAYS])


def case(frame, costs=None, **options):
    panel = read_prices(frame)
    side = SideTables(costs=None if costs is None else read_costs(costs, ReadOptions(), panel))
    return build_case(panel, AuditOptions(**options), side)


def named_pairs(built):
    return sorted(
        (market.series[leader].seller, market.series[follower].seller)
        for market in built.markets
        for leader, follower in market.pairs
    )


def test_rivals_share_a_market_and_a_product_but_no_owner():
    frame = prices(seller=list("ABCDE"), owner=list("xxyzw"), market=list("11121"), product=list("ggggd"))
    assert named_pairs(case(frame)) == [("A", "C"), ("B", "C"), ("C", "A"), ("C", "B")]


def test_sellers_that_ever_shared_an_owner_are_not_rivals():
    frame = prices(seller=list("ABC")).with_columns(owner=pl.Series(list("xxzxyz")))
    assert named_pairs(case(frame)) == [("A", "C"), ("B", "C"), ("C", "A"), ("C", "B")]


def test_a_client_keeps_only_its_own_pairs_and_may_be_typed_loosely():
    frame = prices(seller=["Acme Fuel", "B", "C", "D", "E"], market=list("11122"))
    built = case(frame, client=" acme  fuel")
    assert named_pairs(built) == [
        ("Acme Fuel", "B"),
        ("Acme Fuel", "C"),
        ("B", "Acme Fuel"),
        ("C", "Acme Fuel"),
    ]
    assert built.input_hash == case(frame, client="Acme Fuel").input_hash != case(frame).input_hash
    with pytest.raises(InputError, match="such as 'Acme Fuel'"):
        case(frame, client="Acme Feul")


def kilometres(first, second):
    (north, east), (other_north, other_east) = np.radians([first, second])
    haversine = math.sin((north - other_north) / 2) ** 2
    haversine += math.cos(north) * math.cos(other_north) * math.sin((east - other_east) / 2) ** 2
    return 2 * 6371.0088 * math.asin(math.sqrt(haversine))


@pytest.mark.slow
@given(st.integers(0, 10**6), st.sampled_from([(-32, 116), (70, 20), (-17, 180)]))
def test_a_radius_scores_each_near_pair_once_in_each_order(seed, centre):
    places = centre + np.random.default_rng(seed).normal(0, 0.02, (12, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    names = [f"s{number}" for number in range(12)]
    built = case(prices(seller=names, latitude=places[:, 0], longitude=places[:, 1]), radius=3)
    assert named_pairs(built) == sorted(
        (names[a], names[b])
        for a in range(12)
        for b in range(12)
        if a != b and kilometres(*places[[a, b]]) <= 3
    )


def test_a_radius_says_whom_it_leaves_out():
    frame = prices(seller=list("ABCD"), latitude=[50.0, 50.001, 51, None], longitude=[8.0, 8, 8, None])
    notes = " ".join(case(frame, radius=1).notes)
    assert "known place: 1 seller" in notes
    assert "within 1 km: 1 seller" in notes
    with pytest.raises(InputError, match="no rival within 1 km"):
        case(frame, radius=1, client="C")
    with pytest.raises(InputError, match="latitude and longitude"):
        case(prices(seller=list("AB")), radius=1)


def test_too_many_pairs_are_refused_with_the_remedy():
    many = prices(seller=[f"s{number}" for number in range(1_100)], latitude=50.0, longitude=8.0)
    with pytest.raises(InputError, match=r"604,450 rival pairs.*--market"):
        case(many)
    with pytest.raises(InputError, match="smaller --radius"):
        case(many, radius=1)
    assert len(named_pairs(case(many, client="s7"))) == 2 * 1_099


def test_each_seller_gets_the_cost_of_its_market():
    frame = prices(seller=list("ABC"), market=["north", "north", "south"])
    built = case(frame, pl.DataFrame({"time": DAYS[0], "market": ["north"], "cost": 1.2}))
    costs = [
        series.cost and series.cost.values.tolist() for market in built.markets for series in market.series
    ]
    assert costs == [[1.2], [1.2], None]
    assert "no row for 1 seller" in built.notes[0]
