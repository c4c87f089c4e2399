"""Each test both ways on real prices: as they are, and with a truth planted in them."""

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import covers, findings, verdict, verdicts
from undercut.api.audit import audit_prices

pytestmark = pytest.mark.slow

JUICE = {"seller": "brand", "market": "store", "control": ["deal", "feat"]}
BRAZIL = {"time": "Analysis_Date", "price": "Mean_Price", "cost": "Mean_Dist_Price"}

BRAZIL_WITH_PEERS = {
    "time": "Analysis_Date",
    "market": "State",
    "price": "Mean_Price",
    "cost": "Mean_Dist_Price",
    "dispersion": "Coefficient_of_variation",
    "peers": True,
}


def test_tuna_gives_elasticities_and_a_usable_gain(real_data):
    found = verdict(real_data / "dominicks" / "tuna.csv", reading={"control": ["display", "customers"]})
    (starkist,) = (test for test in found.level.deviations if test.seller == "StarKist 6oz")
    assert covers(starkist.pooled.elasticities[0].elasticity, -3.7) and starkist.gain.ci[1] < 0.3
    assert len(found.level.deviations) >= 4 and not findings(found)


def test_juice_is_bounded_as_it_is_and_found_at_a_tenth_of_its_costs(real_data):
    juice = pl.read_csv(real_data / "dominicks" / "orange_juice.csv", infer_schema_length=None)
    for found in verdicts(juice, reading=JUICE):
        assert len(found.level.deviations) >= 9 and not findings(found)
        assert all(test.elasticity < 0 and test.gain.ci[1] < 0.5 for test in found.level.deviations)
    assert all(map(findings, verdicts(juice.with_columns(pl.col("cost") / 10), reading=JUICE)))


def test_the_railroad_s_price_wars_are_dated(real_data):
    path = real_data / "railroad" / "CartelStability.csv"
    turns = np.flatnonzero(np.diff(pl.read_csv(path)["cartel"] == "no")) + 2
    shifts = verdict(path, reading={"time": "rownames"}).level.course.shifts
    assert len(shifts) >= 3 and all(np.abs(turns - int(shift.date)).min() <= 6 for shift in shifts)


@pytest.fixture
def states(real_data):
    return pl.read_csv(real_data / "brazil" / "states_weekly.csv", infer_schema_length=None, null_values="-")


def test_brasilia_s_prices_spread_out_after_the_raid(states):
    reading = BRAZIL | {"dispersion": "Coefficient_of_variation"}
    (shift,) = verdict(states.filter(State="DISTRITO FEDERAL"), reading=reading).level.course.shifts
    assert (shift.measure, shift.date[:7]) == ("dispersion", "2016-04")


@pytest.mark.parametrize(("step", "fewest", "most"), [(0.0, 0, 1), (0.08, 24, 25)])
def test_a_step_planted_in_each_state_is_dated(states, step, fewest, most):
    date, onset = pl.col("Analysis_Date"), "2013-06-02"
    frame = states.filter(date >= "2011", date < "2015").select("State", *BRAZIL.values())
    frame = frame.with_columns(pl.col("Mean_Price") * (1 + step * (date >= onset)))
    courses = [one.level.course for one in verdicts(frame, reading=BRAZIL | {"market": "State"})]
    dated = [any(s.ci[0][:10] <= onset <= s.ci[1][:10] for s in one.shifts) for one in courses if one]
    assert fewest <= sum(dated) <= most


def test_a_jump_in_costs_that_peers_share_is_no_overcharge(states):
    """Costs jumped in 2015, after a still year. The model alone accuses four states."""
    frame = states.filter(pl.col("Analysis_Date").is_between(pl.lit("2014"), pl.lit("2016")))
    reading = BRAZIL | {"market": "State"}
    found = verdicts(frame, reading=reading, peers=True, reference="2014-01-01..2014-12-31")
    assert sum(one.level.reference.overcharge.estimate > 0.04 for one in found) >= 4
    assert not any("overcharge" in findings(one) for one in found)


@pytest.fixture
def states_since_2011(real_data):
    rows = pl.read_csv(real_data / "brazil" / "states_weekly.csv", infer_schema=False)
    return rows.filter(pl.col("Analysis_Date") >= "2011")


def first(result):
    return min(result.markets, key=lambda market: market.rank)


def test_distrito_federal_ranks_first_before_the_raid(states_since_2011):
    market = first(
        audit_prices(states_since_2011.filter(pl.col("Analysis_Date") < "2015-11-22"), **BRAZIL_WITH_PEERS)
    )
    margin, dispersion = market.level.peers
    assert (market.market, market.outcome) == ("DISTRITO FEDERAL", "findings")
    assert margin.actual == pytest.approx(0.139, abs=0.001) and margin.rank == 12
    assert dispersion.actual == pytest.approx(0.0037, abs=0.0003)


def test_its_margin_fell_and_its_prices_spread_after_the_raid(states_since_2011):
    market = first(audit_prices(states_since_2011, reference="2016-04-01..2019-12-31", **BRAZIL_WITH_PEERS))
    margin, dispersion = market.level.peers
    assert market.market == "DISTRITO FEDERAL"
    assert margin.change.estimate > 0 and margin.rank == 1
    assert dispersion.change.ci[1] < 0


def test_the_railroad_s_cartel_weeks_show_an_overcharge(real_data):
    path = real_data / "railroad" / "CartelStability.csv"
    turns = np.flatnonzero(np.diff(pl.read_csv(path)["cartel"] == "no", prepend=False, append=False))
    reference = [f"{before + 1}..{last}" for before, last in turns.reshape(-1, 2)]
    test = first(audit_prices(path, time="rownames", reference=reference)).level.reference
    assert (test.periods, test.reference_periods) == (203, 125)
    assert test.overcharge.estimate > 0
