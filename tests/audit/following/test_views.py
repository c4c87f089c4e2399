"""Each view of a pair, against a plain computation or a planted truth."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from tests.audit import markets as sim
from tests.audit.following.files import alone, audit, catalogue, copied, firms_of, pair_of, town
from tests.audit.markets import DAY, DAYS, HOUR, follower, price_at, wanderer
from undercut.audit.following.in_step import in_step
from undercut.audit.following.regression import OWN_MEMORY, Regression, items_of
from undercut.audit.following.rules import fit_rule
from undercut.audit.following.signatures import find_signature
from undercut.audit.run import run_audit
from undercut.scoreboard.draw import draw_file


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def in_cents(seller):
    return seller[0], seller[1].round(2)


def seconds(label):
    return datetime.fromisoformat(label).timestamp() - sim.MONDAY


# The regression


def regression_of(sellers):
    return Regression.of(items_of(pair_of(sim.frame(sellers)).meetings))


def drawn_towards(rng, leader, share, lag):
    """At times of its own, it closes this share of its gap to the leader's earlier price, and adds noise."""
    times, logs = sim.arrivals(rng, 1, days=300), [np.log(100)]
    for target in np.log(price_at(leader, times[1:] - lag)):
        logs.append(logs[-1] + share * (target - logs[-1]) + rng.normal(0, 0.015))
    return times, np.exp(logs)


def test_the_regression_is_the_plain_one(rng):
    leader = wanderer(rng, 1, days=300)
    times, prices = own = drawn_towards(rng, leader, 0.2, 0)
    regression = regression_of([leader, own])
    logs = np.log(prices)
    usual = pl.Series(logs[:-1]).ewm_mean(alpha=1 / OWN_MEMORY, adjust=False)
    past = np.c_[np.ones(len(usual)), logs[:-1], times[1:], usual]
    both = np.c_[np.diff(logs), np.log(price_at(leader, times[1:]))]
    left = both - past @ np.linalg.lstsq(past, both)[0]
    z = np.corrcoef(left.T)[0, 1] * np.sqrt(len(left) - 4)
    assert regression.z[0, 0, 0, 0] == pytest.approx(z, rel=0.02)


@pytest.mark.parametrize("lag", [0, 9 * DAY])
def test_the_regression_measures_a_share_that_may_be_a_half_or_more(rng, lag):
    leader = wanderer(rng, 1, days=300)
    assert regression_of([leader, drawn_towards(rng, leader, 0.7, lag)]).pass_through("A") == pytest.approx(
        0.7, abs=0.15
    )
    assert regression_of([leader, drawn_towards(rng, leader, 0.2, lag)]).pass_through("A") is None


def test_the_regression_finds_nothing_between_independent_sellers(rng):
    regressions = [regression_of(alone(rng, days=200)) for _ in range(20)]
    assert [one.pass_through("A") for one in regressions] == [None] * 20
    assert np.std([one.z[0, 0, 0, 0] for one in regressions]) < 1.6


# The in-step share


def step_of(sellers):
    pair = pair_of(sim.frame(sellers))
    return in_step(pair.leaders, pair.followers, pair.plan)


def plain_share(leader, rival, window, lag=0.0):
    """(Σ min(x, y) - chance) / (Σ x - chance), over windows that start every ten minutes."""
    starts = np.arange(0, leader[0][-1] - window - lag, 600)

    def rises(seller, times):
        return np.log(price_at(seller, times + window) / price_at(seller, times)).clip(0)

    x, y = rises(leader, starts), rises(rival, starts + lag)
    shifts = np.linspace(0.1, 0.9, 37) * len(y)
    chance = np.mean([np.minimum(x, np.roll(y, int(shift))).sum() for shift in shifts])
    return (np.minimum(x, y).sum() - chance) / (x.sum() - chance)


@pytest.mark.parametrize(
    ("behaviour", "delay"),
    [({}, 60), ({"size": 0.5}, 60), ({"rises": 0.6, "cuts": 0.6, "own_per_day": 1}, 60), ({}, 2 * DAY)],
)
def test_the_in_step_share_is_the_plain_one(rng, behaviour, delay):
    sellers = copied(rng, (delay, delay), days=200, **behaviour)
    step = step_of(sellers)
    assert step.estimate == pytest.approx(plain_share(*sellers, step.window_s, step.lag_s), abs=0.07)
    assert step.low <= step.estimate <= step.high
    assert step.p < 0.01
    assert abs(step.lag_s - delay) <= step.window_s


def test_independent_sellers_are_not_in_step(rng):
    step = step_of(alone(rng, days=200))
    assert (step.p, step.low < 0.25, step.bound < 0.5) == (1, True, True)


def test_a_share_in_step_that_names_no_part_is_that_of_all_the_data(rng):
    prices = catalogue(rng, lambda product, day: product == 0, firms=2, products=20, rate=0.06)
    pair, stored = pair_of(prices, "Alder", "Birch"), firms_of(audit(prices))
    assert in_step(pair.leaders, pair.followers, pair.plan).estimate > 0.9
    assert stored.in_step_extent is None and stored.in_step.estimate < 0.1


def test_the_in_step_share_weighs_rises_by_their_size(rng):
    times = sim.arrivals(rng, 1, 200)[1:]
    large = np.arange(len(times)) % 10 == 0
    steps = np.where(large, 0.05, 0.001)
    leader = sim.from_steps(times, steps)
    assert step_of([leader, sim.from_steps(times[large] + 60, steps[large])]).estimate > 0.75
    assert step_of([leader, sim.from_steps(times[~large] + 60, steps[~large])]).estimate < 0.25


# Rules


def bot(rivals, formula, delay=60):
    """Charges the formula on its rivals' prices, a delay after each of their changes."""
    times = np.unique(np.concatenate([rival[0] for rival in rivals]))
    return sim.without_repeats((times + delay, formula(np.array([price_at(one, times) for one in rivals]))))


def rivals_of(rng, number, per_day=1):
    return [in_cents(wanderer(rng, per_day)) for _ in range(number)]


def rule_of(*sellers):
    [rule] = audit(sim.frame(sellers)).rules
    assert rule.follower == "A"
    return rule


@pytest.mark.parametrize(("plus", "times"), [(0, 1), (-0.01, 1), (2.5, 1), (0, 1.05), (0, 0.97)])
def test_an_offset_or_a_factor_is_recovered(rng, plus, times):
    rivals = rivals_of(rng, 1)
    own = bot(rivals, lambda prices: prices[0] * times + plus)
    rule = rule_of(own, *rivals)
    assert (rule.rival, rule.plus, rule.times, rule.partial) == ("B", plus, times, False)
    assert (rule.fitted, rule.changes, rule.rises) == (*[len(own[0]) - 1] * 2, (np.diff(own[1]) > 0).sum())
    assert (rule.median_delay_s, rule.chance < 0.15) == (60, True)
    for point in rule.points:
        at = np.array([seconds(point.time)])
        assert point.price == price_at(own, at)[0]
        assert point.rule_price == pytest.approx(price_at(rivals[0], at)[0] * times + plus, abs=0.005)


@pytest.mark.parametrize("bystanders", [0, 3])
@pytest.mark.parametrize(
    ("basis", "combine"), [("mean", np.mean), ("median", np.median), ("lowest", np.min), ("highest", np.max)]
)
def test_a_rule_on_several_rivals_is_recovered(rng, basis, combine, bystanders):
    # The rivals stay near one price, so that each of them is at times the lowest and the highest.
    others = [sim.arrivals(rng, 1) for _ in range(3 + bystanders)]
    others = [in_cents((times, rng.normal(100, 3, len(times)))) for times in others]
    rule = rule_of(bot(others[:3], lambda prices: combine(prices, axis=0) - 0.5), *others)
    assert (rule.basis, sorted(rule.rivals), rule.plus, rule.times) == (basis, ["B", "C", "D"], -0.5, 1)
    assert rule.share > 0.97


@pytest.mark.slow
def test_a_mean_with_a_bystander_does_not_make_a_partial_answer_a_finding(real_data):
    panel, _, _ = draw_file("grocers-answers-small", 18052, 2, real_data)
    result = run_audit(panel)
    assert any(pair.basis == "mean" and pair.extent_share.ci[0] > 0.5 for pair in result.firms)
    assert result.outcome == "inconclusive"


def test_a_rule_that_starts_late_is_recovered_with_its_start(rng):
    rivals, before = rivals_of(rng, 1, per_day=2), wanderer(rng, 2, days=60)
    times, prices = bot(rivals, lambda prices: prices[0] * 1.05)
    late = times > 60 * DAY
    rule = rule_of((np.r_[before[0], times[late]], np.r_[before[1], prices[late]]), *rivals)
    assert (rule.plus, rule.times, rule.partial, rule.share) == (0, 1.05, True, 1)
    assert seconds(rule.start) == pytest.approx(60 * DAY, abs=4 * DAY)


def test_a_rule_with_a_floor_is_recovered_and_fits_only_above_it(rng):
    times = sim.arrivals(rng, 2)
    rivals = [in_cents((times, rng.normal(100, 3, len(times))))]
    own = bot(rivals, lambda prices: np.maximum(prices[0] - 1, 97.005).round(2))
    rule = rule_of(own, *rivals)
    assert (rule.plus, rule.times, rule.changes) == (-1, 1, len(own[0]) - 1)
    assert rule.fitted == pytest.approx((own[1][1:] > own[1].min()).sum(), abs=2)


def test_a_rule_is_recovered_though_the_rival_moves_again_during_its_delay(rng):
    rivals = rivals_of(rng, 1, per_day=2)
    rule = rule_of(bot(rivals, lambda prices: prices[0] + 1, delay=DAY), *rivals)
    assert (rule.plus, rule.times, rule.median_delay_s) == (1, 1, DAY)
    assert rule.share > 0.9


def sales(rng, usual, number):
    starts = np.sort(rng.choice(DAYS[1:-1], number, replace=False)) + rng.uniform(0, DAY / 2, number)
    prices = np.column_stack([usual * rng.uniform(0.7, 0.9, number), np.full(number, usual)])
    return np.r_[0, np.column_stack([starts, starts + HOUR]).ravel()], np.r_[usual, prices.ravel()]


@pytest.mark.parametrize("rival", ["moves by a cent", "was seen earlier", "holds sales"])
def test_prices_that_fit_the_rivals_as_they_stood_at_the_previous_change_are_no_rule(rng, rival):
    """The seller returns to its own list price after each sale, nearly always five above the rival."""
    times = sim.arrivals(rng, 1)
    if rival == "was seen earlier":
        times = np.r_[np.arange(-40, 0) * DAY, times]
    leader = sales(rng, 100, 40) if rival == "holds sales" else (times, np.resize([100, 100.01], len(times)))
    pair = pair_of(sim.frame([leader, sales(rng, 105, 30)]))
    fit = fit_rule(pair.leaders, pair.followers, pair.plan.blind_s, pair.plan.cycle_s, suspected=True)
    assert fit is None or fit.p > 0.05


def test_independent_sellers_fit_no_rule_and_leave_no_signature(rng):
    pair = pair_of(sim.frame(alone(rng, per_day=2)))
    assert (
        fit_rule(pair.leaders, pair.followers, pair.plan.blind_s, pair.plan.cycle_s, suspected=True) is None
    )
    signature = signature_of(pair)
    assert signature is None or signature.p > 0.05


# Signatures


def some_rises(rng, leader, share):
    rises = np.flatnonzero(np.diff(leader[1]) > 0) + 1
    return rises[rng.random(len(rises)) < share]


def test_rises_at_one_delay_leave_a_signature(rng):
    leader, own = in_cents(wanderer(rng, 1, 200)), sim.arrivals(rng, 0.5, 200)[1:]
    answered = some_rises(rng, leader, 0.3)
    times, steps = leader[0][answered] + 7 * HOUR, rng.uniform(0.005, 0.02, len(answered))
    rival = sim.from_steps(np.r_[times, own], np.r_[steps, rng.normal(0, 0.015, len(own))])
    found = signature_of(pair_of(sim.frame([leader, rival])))
    assert (found.exact, found.by_price, found.delay_s) == (True, False, 7 * HOUR)
    assert found.hits == pytest.approx(len(np.unique(times // DAY)), abs=3)
    assert found.passed_on == pytest.approx(steps.sum() / np.diff(np.log(leader[1])).clip(0).sum(), abs=0.05)
    assert (found.expected < 2, found.p < 1e-6) == (True, True)


def test_rises_to_one_distance_from_the_rival_leave_a_signature(rng):
    leader, times = in_cents(wanderer(rng, 1, 200)), sim.arrivals(rng, 1, 200)
    ruled = rng.random(len(times)) < 0.25
    prices = (price_at(leader, times) + np.where(ruled, 3, rng.normal(0, 2, len(times)))).round(2)
    found = signature_of(pair_of(sim.frame([leader, (times, prices)])))
    landed = times[1:][ruled[1:] & (np.diff(prices) > 0)]
    assert (found.exact, found.by_price, found.p < 1e-6) == (True, True, True)
    assert found.hits == pytest.approx(len(np.unique(landed // DAY)), abs=3)


# Timetables


def keeps_to(rng, times, peak=None):
    """Jumps at these times, and drifts down by as much in between."""
    cuts = np.sort(rng.uniform(times[:-1] + HOUR, times[1:] - HOUR, (3, len(times) - 1)), axis=0)
    peaks = np.full(len(times) - 1, peak) if peak else rng.uniform(104, 112, len(times) - 1)
    lows = -np.sort(-rng.uniform(90, 100, cuts.shape), axis=0)
    return np.vstack([times[:-1], cuts]).T.ravel(), np.vstack([peaks, lows]).T.ravel()


@pytest.mark.parametrize(
    ("first", "every", "peak", "zone", "expected", "words"),
    [
        (2 * DAY + 6 * HOUR, 7, None, "UTC", (2, "06:00", False), "on Wednesdays at about 06:00"),
        (22 * HOUR, 1, 110, "UTC", (None, "22:00", True), "each day at about 22:00"),
        (DAY + 22 * HOUR, 7, None, "Australia/Perth", (2, "06:00", False), "on Wednesdays at about 06:00"),
    ],
)
def test_a_shared_timetable_is_described_in_local_time(rng, first, every, peak, zone, expected, words):
    times = first + np.arange(0, 140, every) * DAY
    sellers = [keeps_to(rng, times + rng.uniform(0, 240, len(times)), peak) for _ in range(2)]
    result = audit(sim.frame(sellers), timezone=zone)
    pair = result.firms[0]
    assert result.outcome == "inconclusive"
    assert [(one.weekday, one.time, one.resets, one.share) for one in pair.timetables] == [(*expected, 1)] * 2
    assert f"both make most of their rises {words}" in result.reasons[0]


def test_a_copier_with_no_habit_is_given_no_timetable(rng):
    assert firms_of(audit(town(copied(rng)))).timetables is None


# The table of events


@pytest.mark.parametrize("file", ["log", "catalogue"])
def test_the_events_are_rows_of_the_file_and_give_the_pairs_figures(rng, file):
    if file == "log":
        leader = wanderer(rng, 1, 200)
        rival = follower(rng, leader, (HOUR, 2 * HOUR), rises=0.8, own_per_day=0.5)
        prices = town([leader, rival]).with_columns(product=pl.lit("tea"))
    else:
        prices = catalogue(rng, lambda product, day: day % 5 > 0, products=20)
    result = audit(prices)
    events = result.to_frame("events")
    before = pl.col("price").shift().over("seller", "product")
    rows = set(prices.sort("time").select("seller", "product", "time", before, after="price").iter_rows())
    answered = events.drop_nulls("answered_at")
    assert set(events.select("leader_seller", "product", "time", "before", "after").iter_rows()) <= rows
    answers = answered.select("follower_seller", "product", "answered_at", "answer_before", "answer_after")
    assert set(answers.iter_rows()) <= rows
    assert (events["after"] > events["before"]).all()
    assert (answered["answer_after"] > answered["answer_before"]).all()
    for pair in result.firms:
        own = events.filter(leader=pair.leader, follower=pair.follower)
        delays = (own["answered_at"] - own["time"]).dt.total_seconds().drop_nulls()
        assert own.height == pair.rises
        assert delays.is_between(*pair.window_s).all()
        # The pair's figures weigh busy days less, so they are near the plain means and not equal to them.
        assert len(delays) / own.height == pytest.approx(pair.followed, abs=0.04)
        assert own["chance"].mean() == pytest.approx(pair.chance, abs=0.04)
        if pair.follows:
            assert delays.sort()[len(delays) // 2] == pair.median_delay_s
    assert firms_of(result).follows


def signature_of(pair):
    return find_signature(pair.meetings, pair.leaders, pair.followers, pair.plan)
