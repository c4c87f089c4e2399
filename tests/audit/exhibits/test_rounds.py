from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.exhibits import worlds
from tests.audit.exhibits.worlds import cycling, exhibits, frame_of, round_times
from undercut import InputError, audit_prices
from undercut.api.audit import parse_request, prepare
from undercut.audit.exhibits import jumps
from undercut.audit.exhibits.collect import collect_exhibits
from undercut.audit.exhibits.leaders import chances_to_start, leading_p
from undercut.audit.following.pairs import find_meetings
from undercut.audit.timeline import DAY, HOUR, WEEK
from undercut.core import scratch
from undercut.core.runner import Runner
from undercut.core.seeds import stream

SIZES = (12, 8, 4, 1)


def rng(*names):
    return stream("rounds", *names)


def read_exhibits(data, **options):
    case = prepare(data, parse_request(options), Runner())[0]
    return collect_exhibits(case, find_meetings(case), (), ())


def stepped(lags, starts, falls=(1, 2, 3, 4, 5), outlets=4, end=None):
    """Firm Fn jumps from 150 to 180 `lags[n]` after each start, and is back down after `falls` days."""
    end, tracks = end or starts[-1] + 8 * DAY, []
    for firm, lag in enumerate(lags):
        for outlet in range(outlets):
            times = (starts + lag + 61 * outlet)[:, None] + DAY * np.array([0, *falls])
            # Changes that were always whole days apart would look like daily polls.
            times[:, 1:] += rng(firm, outlet).integers(0, 9 * HOUR, times[:, 1:].shape)
            prices = np.tile(np.linspace(180, 150 if falls else 180, len(falls) + 1), (len(starts), 1))
            prices += 0 if falls else 30 * np.arange(len(starts))[:, None]
            tracks.append(
                (f"F{firm}", np.r_[0, times.ravel(), end], np.r_[150, prices.ravel(), prices[-1, -1]])
            )
    return frame_of(tracks)


UNEVEN = DAY * np.array([9, 30, 48, 73, 91, 115, 134, 158]) + 977 * np.arange(8) ** 2


def test_each_firm_has_its_first_jump_its_start_and_its_price():
    result = audit_prices(stepped([2 * HOUR, 0, 5 * HOUR], UNEVEN, outlets=8), workers=1)
    rounds, leaders = result.to_frame("rounds"), result.to_frame("leaders")
    first = rounds.row(0, named=True)
    began = worlds.START + timedelta(days=9)
    assert (first["firm"], first["first"], first["start"]) == ("F1", began, began + timedelta(seconds=61))
    assert rounds.select("joined", "outlets", "price", "failed").unique().rows() == [(1.0, 8, 180.0, False)]
    assert leaders.select("firm", "rounds", "started", "median_behind_s", "leads").rows() == [
        ("F1", 8, 8, 0, True),
        ("F0", 8, 0, 2 * HOUR, False),
        ("F2", 8, 0, 5 * HOUR, False),
    ]


@pytest.mark.parametrize("falls", [(2,), (6,), (4, 8), (1, 2, 3, 4, 5)])
@pytest.mark.parametrize("lead", [600, 36 * HOUR])
@pytest.mark.parametrize(
    "starts", [UNEVEN, (2 * WEEK + DAY / 1.2) * np.arange(1, 9)], ids=["uneven", "fortnightly"]
)
def test_the_leader_is_named_whatever_the_shape_of_the_cycle(falls, lead, starts):
    (area,) = exhibits(stepped([lead, 0, 1.2 * lead], starts, falls, end=starts[-1] + 13 * DAY)).rounds
    assert (len(area.rounds), area.leader.firm) == (8, "F1")


def test_prices_that_only_rise_have_rounds_too():
    assert exhibits(stepped([HOUR, 0, DAY], UNEVEN, falls=())).rounds[0].leader.firm == "F1"


@pytest.mark.slow
def test_a_planted_leader_is_named_and_no_other():
    for number in range(8):
        (area,) = exhibits(cycling(rng(number), SIZES, leader=number % 4)).rounds
        assert area.leader.firm == f"F{number % 4}"


@pytest.mark.slow
def test_with_no_leader_a_large_firm_is_seldom_named():
    areas = [
        exhibits(cycling(rng(one, n), SIZES, order=one)).rounds[0]
        for one in worlds.NO_LEADER
        for n in range(6)
    ]
    assert sum(area.leader is not None for area in areas) <= 2


@pytest.mark.parametrize("as_firms", [False, True])
def test_separate_cycles_make_no_rounds(as_firms):
    assert not exhibits(worlds.own_cycles(rng(), SIZES, as_firms)).rounds


def test_shared_opening_hours_make_no_rounds():
    tracks = []
    for outlet in range(24):
        draw = rng("hours", outlet)
        times = np.unique((DAY * draw.integers(0, 60, 200) + draw.uniform(9, 13, 200) * HOUR).round())
        tracks.append((f"F{outlet % 3}", times, np.exp(draw.choice([-0.01, 0.01], len(times)).cumsum())))
    assert not exhibits(frame_of(tracks)).rounds


def test_polls_name_a_leader_only_if_they_can_order_the_firms():
    starts = UNEVEN // DAY * DAY + HOUR
    (within_a_day,) = exhibits(worlds.polled(stepped([0, 5 * HOUR, 9 * HOUR], starts))).rounds
    assert within_a_day.leader is None and {one.starter for one in within_a_day.rounds} == {None}
    assert exhibits(worlds.polled(stepped([0, DAY, DAY], starts))).rounds[0].leader.firm == "F0"


def test_the_order_of_a_scrapers_visits_names_no_leader():
    polls = worlds.polled(stepped([0, HOUR, 2 * HOUR], UNEVEN // DAY * DAY + HOUR))
    visited = polls.with_columns(pl.col("time") + pl.duration(minutes=10 * pl.col("owner").rank("dense")))
    assert exhibits(visited).rounds[0].leader is None


def test_weekly_rounds_keep_a_timetable_and_have_no_leader():
    (area,) = exhibits(stepped([0, HOUR, 3 * HOUR], 2 * DAY + WEEK * np.arange(12))).rounds
    assert (area.timetable.weekday, area.leader, area.standings[0].started) == (2, None, 12)


def test_a_rise_that_nobody_joins_is_a_failed_round():
    frame = stepped([0, HOUR, 2 * HOUR, 3 * HOUR], UNEVEN)
    lone = stepped([0], np.array([60 * DAY]), falls=(1,)).filter(
        pl.col("time").dt.ordinal_day().is_in([61, 62])
    )
    (area,) = exhibits(pl.concat([frame, lone])).rounds
    (failed,) = (one for one in area.rounds if one.failed)
    assert (failed.starter, failed.held, failed.jumped, len(area.joined)) == ("F0", False, 4, 8)
    assert area.leader.started == 8


def towns(names, times):
    return pl.concat(cycling(rng(name), (2, 1, 1), 0, times=times, market=name) for name in names)


@pytest.mark.slow
def test_small_towns_are_pooled_only_with_those_that_move_with_them():
    north, south = round_times(rng("north")), round_times(rng("south"))
    frame = pl.concat([towns("ABCDEF", north), towns("UVWX", south)])
    assert ["".join(sorted(area.markets)) for area in exhibits(frame).rounds] == ["ABCDEF", "UVWX"]
    apart = pl.concat(towns(name, round_times(rng("own", name))) for name in "ABC")
    assert sorted(area.area for area in exhibits(apart).rounds) == ["A", "B", "C"]


@pytest.mark.parametrize("listed", [False, True])
def test_the_users_areas_override_the_markets(listed):
    frame = towns("ABCD", round_times(rng())).with_columns(
        Region=pl.col("market").is_in(["A", "B"]).cast(int)
    )
    sellers = {"sellers": frame.select("seller", "Region").unique()} if listed else {}
    prices = frame.drop("Region") if listed else frame
    areas = read_exhibits(prices, area="region", **sellers).rounds
    assert {one.area: one.outlets for one in areas} == {"0": 8, "1": 8}
    with pytest.raises(InputError) as refusal:
        read_exhibits(prices, area="state", **sellers)
    assert refusal.value.code == ("unknown_columns" if listed else "no_column")


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([1, 3_600, 86_400]), st.booleans())
def test_ragged_prices_never_stop_the_exhibits(seed, rows, step, numbered):
    draw, tracks = np.random.default_rng(seed), []
    shared = draw.integers(0, 300, rows)
    for outlet in range(draw.integers(1, 9)):
        times = np.unique(np.r_[0, 299, shared + draw.integers(0, 3)][draw.random(rows + 2) < 0.9]) * step
        prices = draw.choice([10.0, 10.5, 12.0], len(times)) + draw.integers(2) * np.arange(len(times))
        tracks.append((f"F{outlet % 3}", times, prices))
    frame = frame_of([("F0", np.array([0, 400 * DAY]), np.ones(2)), *tracks])
    frame = frame.with_columns(market=pl.col("seller").rank("dense") % draw.integers(1, 3))
    if numbered:
        frame = frame.with_columns(pl.col("time").rank("dense")).unique(["seller", "time"])
    found = exhibits(frame, event=2 if numbered else "2024-01-05")
    assert all(one.jumped <= one.outlets for area in found.rounds for one in area.rounds)
    assert all(one.ci[0] <= one.change <= one.ci[1] for one in found.event.changes if one.ci)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=4), st.integers(0, 99))
def test_a_firms_chance_is_at_least_what_shuffling_gives(sizes, seed):
    sizes, needed = np.array(sizes), np.ceil(np.array(sizes) / 4).astype(int)
    times = np.split(np.random.default_rng(seed).random((2000, sizes.sum())), sizes.cumsum()[:-1], axis=1)
    starts = [np.sort(own)[:, k - 1] for own, k in zip(times, needed, strict=True)]
    shuffled = np.bincount(np.argmin(starts, axis=0), minlength=len(sizes)) / 2000
    expected = np.maximum.reduce([shuffled, sizes / sizes.sum(), 0 * shuffled + 1 / len(sizes)])
    assert chances_to_start(needed[None], sizes[None])[0] == pytest.approx(expected, abs=0.045)


def test_the_p_of_equal_firms_is_binomial_with_bonferronis_correction():
    p = leading_p(np.array([7, 1, 0, 0]), np.full((8, 4), 0.25), np.ones(4, int), areas=3)
    assert p == pytest.approx([3 * 4 * (8 * 0.75 / 4**7 + 1 / 4**8), 1, 1, 1], rel=1e-4)


@pytest.mark.slow
def test_brisbane_has_six_rounds_and_caltex_is_early_in_all(real_data):
    folder = real_data / "brisbane"
    options = {"sellers": folder / "stations.csv", "independent": "Independent", "radius": 3}
    (area,) = read_exhibits(folder / "prices.parquet", **options).rounds
    assert [one.price for one in area.rounds] == [215.9, 199.9, 219.9, 209.9, 213.9, 213.9]
    assert all(410 <= one.jumped <= 450 for one in area.rounds)
    assert (area.leader.firm, area.leader.started, area.leader.moved_first) == ("Caltex", 6, 0)


@pytest.mark.slow
def test_perth_keeps_to_wednesdays_and_sydney_has_two_rounds(real_data):
    options = {"seller": "stationId", "price": "priceToday", "owner": "brandName", "market": "suburb"}
    areas = read_exhibits(
        real_data / "wa/prices.csv", sellers=real_data / "wa/stations.csv", **options
    ).rounds
    assert areas[0].timetable.weekday == 2 and not any(area.leader for area in areas)
    (sydney,) = read_exhibits(real_data / "nsw/e10_tidy.csv").rounds
    assert [one.middle[:7] for one in sydney.rounds] == ["2019-03", "2019-04"]


def test_jumps_that_are_too_many_for_memory_give_the_same_rounds(monkeypatch):
    case = prepare(stepped([0, HOUR, 2 * HOUR], np.arange(1, 9) * 10 * DAY), parse_request({}), Runner())[0]
    meetings = find_meetings(case)
    whole = collect_exhibits(case, meetings, (), ())
    monkeypatch.setattr(scratch, "CHUNK_ROWS", 16)
    assert whole.rounds
    assert collect_exhibits(case, meetings, (), ()) == whole


@pytest.mark.parametrize("seed", range(5))
def test_the_halving_size_of_many_rises_is_that_of_a_full_sort(seed, monkeypatch):
    sizes = np.random.default_rng(seed).lognormal(-4, seed / 3 + 0.01, 5000).round(6) + 1e-6
    ordered = np.sort(sizes)
    monkeypatch.setattr(jumps, "MOST_SORTED", 10)
    monkeypatch.setattr(scratch, "CHUNK_ROWS", 700)
    assert jumps._halving_size(sizes) == ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)]
