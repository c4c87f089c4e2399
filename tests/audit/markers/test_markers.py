from collections import Counter
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.aac.samples import seeds
from tests.audit.markers import worlds
from tests.audit.markers.worlds import DAYS, SPELL, START, TURN, market_of, polled, slowed, without
from undercut.audit.build import build_case
from undercut.audit.markers import describe_market
from undercut.audit.markers.scan import endings, highest, scale_ranked
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import DAY, HOUR, WEEK, Timeline
from undercut.core.seeds import stream
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel

UTC = Timeline()
MARKETS = 60


def markers(tracks, timeline=UTC, seller="A", **shape):
    found = describe_market(market_of(tracks, **shape), timeline, 0)
    return {marker.name: marker for marker in found if marker.seller == seller}


def over_markets(world):
    return [markers(world(stream("tests", world.__name__, number))) for number in range(MARKETS)]


def days_off(marker, truth):
    return abs(datetime.fromisoformat(marker.time).timestamp() - START - truth) / DAY


def real_markers(data, **reading):
    case = build_case(read_panel(data, ReadOptions(**reading)), AuditOptions())
    return [marker for market in case.markets for marker in describe_market(market, case.timeline, 0)]


@pytest.mark.slow
@pytest.mark.parametrize(("world", "name"), worlds.PLANTED)
def test_a_planted_pattern_is_found(world, name):
    assert sum(name in found for found in over_markets(world)) >= 0.85 * MARKETS


@pytest.mark.slow
@pytest.mark.parametrize("world", worlds.QUIET)
def test_worlds_with_no_pattern_are_quiet(world):
    assert sum(bool(found.keys() - {"observation_gap"}) for found in over_markets(world)) <= 4


@pytest.mark.slow
@pytest.mark.parametrize(("world", "name"), worlds.LOOKALIKES)
def test_lookalikes_are_not_mistaken(world, name):
    assert sum(name in found for found in over_markets(world)) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "name", "truth"),
    [
        (worlds.adopter, "algorithmic_repricing", TURN),
        (worlds.turbulent, "volatility_break", TURN),
        (worlds.steady, "variance_screen", SPELL[0]),
    ],
)
def test_the_planted_date_is_recovered(world, name, truth):
    assert np.median([days_off(found[name], truth) for found in over_markets(world) if name in found]) <= 3


def test_cycles_are_measured():
    track = worlds.sawtooth(np.random.default_rng(0), np.arange(1, 17) * WEEK, 2)
    figures = markers([track])["edgeworth_cycles"].figures
    assert (figures["restorations"], figures["cycle_s"]) == (16, WEEK)
    assert (figures["rise"], figures["cut"]) == pytest.approx((0.075, 0.005), rel=0.2)


def test_a_cycle_shows_beneath_a_day_and_night_tariff():
    times, levels = polled(worlds.sawtooth(np.random.default_rng(2), np.arange(1, 6) * 3 * WEEK, 0.7), HOUR)
    found = markers([(times, levels + 0.03 * ((times + 4 * HOUR) % DAY < 10 * HOUR))])
    assert found["edgeworth_cycles"].figures["restorations"] == 5
    assert found["nightly_reset"].figures["hour"] == 20


@pytest.mark.parametrize(
    ("zone", "name", "hour"),
    [("UTC", "nightly_reset", 22), ("+11:00", "daily_reset", 9), ("-03:00", "nightly_reset", 19)],
)
def test_resets_go_by_the_local_clock(zone, name, hour):
    found = markers(worlds.resets(np.random.default_rng(3)), Timeline(zone))
    assert found[name].figures["hour"] == pytest.approx(hour, abs=0.2)


def test_a_reset_keeps_its_hour_when_the_clocks_change():
    days = np.arange(DAYS)
    rises = days * DAY + np.where(days < 90, 21, 20) * HOUR
    found = markers([worlds.sawtooth(np.random.default_rng(4), rises, 8)], Timeline("Europe/Berlin"))
    assert found["nightly_reset"].figures["hour"] == 22


@pytest.mark.parametrize(("world", "name"), worlds.PLANTED)
def test_a_change_log_and_polls_give_the_same_markers(world, name):
    seen = set()
    for number in range(3):
        polls = [polled(track, 120.0) for track in world(stream("formats", number))]
        changed = [np.r_[True, np.diff(levels[:-1]) != 0, True] for _, levels in polls]
        log = [(times[rows], levels[rows]) for (times, levels), rows in zip(polls, changed, strict=True)]
        assert markers(polls) == markers(log)
        seen |= markers(log).keys()
    assert name in seen


@pytest.mark.slow
@given(seeds, st.sampled_from([world for world, _ in worlds.PLANTED]))
def test_the_currency_changes_nothing(rng, world):
    tracks = world(rng)
    assert markers(tracks, scale=0.013).keys() == markers(tracks, scale=1599).keys()


@pytest.mark.parametrize(
    ("world", "name"),
    [
        (worlds.led_cycles, "edgeworth_cycles"),
        (worlds.steady, "variance_screen"),
        (worlds.turbulent, "volatility_break"),
    ],
)
def test_weekly_surveys_are_enough(world, name):
    weekly = [[slowed(polled(track, DAY)) for track in world(stream("weekly", n))] for n in range(20)]
    assert sum(name in markers(tracks) for tracks in weekly) >= 16


def test_a_turn_to_algorithms_shows_in_a_weekly_survey():
    rng, weeks = np.random.default_rng(5), np.arange(100)
    moves = np.where(weeks < 60, 0.04 * (weeks % 4 == 0), 0.01) * rng.choice([-1, 1], 100)
    found = markers([(weeks * WEEK, moves.cumsum())])
    assert days_off(found["algorithmic_repricing"], 60 * WEEK) <= 14


@pytest.mark.parametrize("step", [None, HOUR, DAY])
@pytest.mark.parametrize("gap", [SPELL, (80 * DAY, 200 * DAY)])
def test_a_gap_at_a_high_price_is_not_a_steady_price(step, gap):
    rng = np.random.default_rng(6)
    times = np.r_[0.0, worlds.arrivals(rng, 3)]
    track = times, rng.normal(0, 0.02, len(times)) + 0.08 * (np.abs(times - gap[0]) < 2 * DAY)
    track = without(polled(track, step) if step else track, *gap)
    assert markers([track, worlds.walker(rng, 5)]).keys() == {"observation_gap"}


def test_a_held_price_that_rows_confirm_is_steady():
    times, levels = polled(worlds.reverters(np.random.default_rng(7))[0], DAY)
    found = markers([(times, np.where((times >= SPELL[0]) & (times < SPELL[1]), 0.08, levels))])
    assert found["variance_screen"].figures["premium"] == pytest.approx(0.083, abs=0.015)


def test_a_steady_low_price_is_not_marked():
    assert "variance_screen" not in markers(worlds.steady(np.random.default_rng(8), premium=-0.08))


def test_shuffling_holds_its_level():
    rng = np.random.default_rng(9)
    samples = rng.poisson(2.0, (3000, 60)) * 1.0
    tests = (highest(scale_ranked(sample), endings(60, 9), either_way=True) for sample in samples)
    assert 0.003 < np.mean([test.p_value(rng) is not None for test in tests]) < 0.018


def test_only_subjects_are_described():
    market = replace(market_of(worlds.led_cycles(np.random.default_rng(10))), subjects=(1,))
    assert {marker.seller for marker in describe_market(market, UTC, 0)} == {"B"}


@pytest.mark.slow
@given(seeds, st.sampled_from([1, 2, 3, 30]), st.sampled_from([1, HOUR, DAY, 30 * DAY]), st.booleans())
def test_scraps_of_data_break_nothing(rng, rows, spacing, numbered):
    times = [np.unique(rng.integers(0, 60, rows)) * float(spacing) for _ in range(2)]
    tracks = [(moments, rng.choice([0, 0, 0.1], len(moments))) for moments in times]
    assert all(marker.summary for marker in markers(tracks, Timeline(numbered=numbered)).values())


def test_sydney_cycles_last_about_a_month(real_data):
    found = real_markers(real_data / "nsw" / "e10_tidy.csv", timezone="Australia/Sydney")
    lengths = [marker.figures["cycle_s"] / DAY for marker in found if marker.name == "edgeworth_cycles"]
    assert len(lengths) >= 20
    assert 21 < np.median(lengths) < 35


@pytest.mark.slow
def test_perth_cycles_last_a_week(real_data):
    found = real_markers(
        real_data / "wa" / "prices.csv", seller="stationId", price="priceToday", market="stationId"
    )
    lengths = Counter(marker.figures["cycle_s"] for marker in found if marker.name == "edgeworth_cycles")
    assert lengths[WEEK] > max(150, lengths.total() / 2)


def test_german_stations_reset_every_evening(real_data):
    files = sorted((real_data / "germany" / "distant").glob("*.csv"))
    found = real_markers(
        files, columns=("time", "price"), seller_from_filename=True, timezone="Europe/Berlin"
    )
    resets = [marker.figures for marker in found if marker.name == "nightly_reset"]
    assert len(resets) == 3
    assert all(20 <= reset["hour"] < 24 and reset["resets"] > 0.75 * reset["days"] for reset in resets)
