import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.exhibits.worlds import exhibits, frame_of, polled
from undercut import InputError, audit_prices
from undercut.audit.exhibits.change_interval import half_width
from undercut.audit.timeline import DAY, HOUR
from undercut.core.seeds import stream

EVENT, TURN, END = "2024-05-20", 140 * DAY, 280 * DAY


def market(name="all", rate=1.0, step=0.0, copying=False):
    """Three firms change prices twice a day. From the event, `rate` times as often and `step` dearer."""
    tracks = []
    for firm in "ABC":
        rng = stream("event", name, firm)
        times = np.unique(
            np.r_[0, rng.uniform(0, TURN, 280), rng.uniform(TURN, END, int(280 * rate))].round()
        )
        prices = (100 + rng.normal(0, 2, len(times)) + step * (times >= TURN)).round(2)
        if copying and firm == "B":
            _, led, lead_prices = tracks[0]
            times = np.r_[times[times < TURN], led[led >= TURN] + 120]
            prices = np.r_[prices[: (times < TURN).sum()], lead_prices[led >= TURN]]
        tracks.append((firm, times, prices))
    return frame_of(tracks, name)


def changes(frame, **options):
    event = exhibits(frame, event=EVENT, **options).event
    return {one.measure: one for one in event.changes if one.firm is None}, event


def test_a_planted_change_is_found_and_nothing_else():
    found, event = changes(market(rate=2, step=5))
    assert {name for name, one in found.items() if one.is_clear} >= {
        "changes_per_day",
        "rises_per_day",
        "price",
    }
    assert (found["changes_per_day"].before, found["changes_per_day"].after) == pytest.approx(
        (2, 4), rel=0.02
    )
    assert found["price"].ci[0] < 5 < found["price"].ci[1] and not found["rise_size"].is_clear
    assert not event.warnings and not any(one.is_clear for one in changes(market())[0].values())


def test_peers_take_out_what_happened_everywhere():
    frame = pl.concat([market("Town", step=8), *(market(name, step=5) for name in "XYZ")])
    price = changes(frame, event_markets="town", peers=True)[0]["price"]
    assert (price.peers_change, price.change) == pytest.approx((5, 3), abs=0.4) and price.is_clear
    assert changes(frame, event_markets="Town")[0]["price"].change == pytest.approx(8, abs=0.4)


def test_the_margin_does_not_move_with_the_cost():
    frame = market(step=5).with_columns(cost=80.0 + 5 * (pl.col("time").dt.ordinal_day() > 140))
    found = changes(frame)[0]
    assert found["price"].is_clear and found["margin"].change == pytest.approx(0, abs=0.4)


def test_an_outlet_that_opens_at_the_event_does_not_move_the_price():
    late = market("late", step=50).filter(pl.col("time").dt.ordinal_day() > 140)
    found, event = changes(pl.concat([market(), late]))
    assert abs(found["price"].change) < 1 and "coverage changed" in event.warnings[0]


@pytest.mark.slow
def test_the_firm_that_begins_to_copy_is_shown_and_the_outcome_is_untouched():
    frame = market(copying=True)
    plain, dated = (audit_prices(frame, workers=1, **more) for more in ({}, {"event": EVENT, "unit": "p"}))
    assert dated.model_dump(exclude={"exhibits", "options"}) == plain.model_dump(
        exclude={"exhibits", "options"}
    )
    followed = dated.to_frame("changes").filter(measure="followed")
    assert followed.filter(pl.col("change_low") > 0.2)["firm"].to_list() == ["B"]


def test_fewer_polls_are_warned_of():
    often, seldom = (polled(market(), every) for every in ("2h", "4h"))
    after = pl.col("time").dt.ordinal_day() > 140
    (warning,) = changes(pl.concat([often.filter(~after), seldom.filter(after)]))[1].warnings
    assert "12 times a day before the event, and 6 times after" in warning
    assert not changes(often)[1].warnings


def test_the_hour_is_measured_round_the_clock():
    days = DAY * np.arange(280)
    rises = days + np.where(days < TURN, 23, 1) * HOUR + stream("hour").normal(0, 600, 280).round()
    times = np.sort(np.r_[rises, days + 12 * HOUR])
    hour = changes(frame_of([("A", times, np.where(np.isin(times, rises), 11.0, 10.0))]))[0]["rise_hour"]
    assert (hour.before, hour.after, hour.change) == pytest.approx((23, 1, 2), abs=0.1)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"event": "2031-01-01"}, "event_outside_prices"),
        ({"event": "2024-01-01"}, "event_outside_prices"),
        ({"event": "20 May"}, "unreadable_date_option"),
        ({"event": EVENT, "event_markets": "Twon"}, "unknown_event_market"),
        ({"event_markets": "Town"}, "event_markets_without_event"),
        ({"event": EVENT, "method": "aac-0.3.0"}, "option_not_for_method"),
    ],
)
def test_an_event_that_does_not_fit_is_refused(options, code):
    with pytest.raises(InputError) as refusal:
        exhibits(market("Town"), **options)
    assert refusal.value.code == code


@pytest.mark.parametrize("walk", [0, 0.3, 100])
def test_the_interval_holds_for_noise_and_for_a_random_walk(walk):
    rng, after = stream("interval", walk), np.arange(40) >= 15
    series = rng.normal(size=(300, 40)) + walk * rng.normal(size=(300, 40)).cumsum(axis=1)
    missed = [
        abs(one[after].mean() - one[~after].mean()) > half_width(one, after, np.ones(40)) for one in series
    ]
    assert np.mean(missed) <= 0.08


@given(st.integers(0, 99), st.floats(-50, 50), st.floats(0.01, 100))
def test_the_width_ignores_the_step_and_scales_with_the_unit(seed, step, unit):
    values, after = np.random.default_rng(seed).normal(size=20), np.arange(20) >= 8
    values[seed % 20] = np.nan
    expected = unit * half_width(values, after, np.ones(20))
    assert half_width(unit * (values + step * after), after, np.ones(20)) == pytest.approx(expected)


@pytest.mark.slow
def test_merseburgs_rises_fall_to_one_a_day_at_noon(real_data):
    reading = {"price": "e5", "timezone": "Europe/Berlin"}
    event = exhibits(real_data / "merseburg/prices.parquet", reading, event="2026-04-01").event
    found = {one.measure: one for one in event.changes if one.firm is None}
    assert (found["rises_per_day"].before, found["rises_per_day"].after) == pytest.approx((6.6, 1), abs=0.1)
    assert found["rise_hour"].after == pytest.approx(12, abs=0.25) and found["rise_size"].is_clear
    assert "The polls changed" in event.warnings[0]


def test_a_file_of_averages_is_compared_on_the_dispersion_that_it_reports():
    rng, days = stream("averages"), np.arange(280)
    frame = frame_of([("State", days * DAY, (100 + rng.normal(0, 1, 280)).round(2))])
    found, _ = changes(
        frame.with_columns(dispersion=np.where(days < 140, 0.004, 0.03) + rng.random(280) / 1e4)
    )
    assert (found["spread"].before, found["spread"].after) == pytest.approx((0.004, 0.03), abs=1e-4)
    assert found["spread"].is_clear


@pytest.mark.parametrize("sizes", [(20, 1), (1, 20)])
def test_the_median_rise_cannot_change_by_more_than_its_larger_side(sizes):
    rng, days = stream("sizes"), np.arange(280)
    steps = np.where(days < 140, *sizes) * np.repeat(rng.lognormal(0, 1, 40), 7)
    one = changes(frame_of([("A", days * DAY, (500 + steps * (days % 2)).round(2))]))[0]["rise_size"]
    assert -one.before < one.ci[0] < one.change < one.ci[1] < one.after
