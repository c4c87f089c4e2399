import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.browser import HOSTILE_NAMES
from undercut.report.charts import (
    MAX_MARKS,
    Axis,
    Interval,
    PlottedSeries,
    ReferenceLine,
    bar_chart,
    interval_chart,
    line_chart,
    point_maps,
    thin,
)
from undercut.report.drawing import PENS


def texts(chart):
    return list(ElementTree.fromstring(chart.svg()).itertext())


def symbols(chart):
    groups = re.findall(r'<g class="mark-symbol role-mark.*?</g>', chart.svg())
    return [np.array(re.findall(r"translate\(([\d.]+),([\d.]+)\)", group), dtype=float) for group in groups]


@given(st.integers(0, 10**6), st.integers(1, 3000), st.integers(4, 200))
def test_thinning_keeps_the_ends_and_the_extremes(seed, length, limit):
    y = np.random.default_rng(seed).normal(size=length)
    kept = thin(y, limit)
    assert len(kept) <= limit
    assert (np.diff(kept) > 0).all()
    assert {0, length - 1, y.argmin(), y.argmax()} <= set(kept)


@pytest.mark.slow
def test_a_long_series_makes_a_small_chart_with_labelled_axes():
    seconds = 1_704_067_200 + 10 * np.arange(1_000_000)
    prices = np.random.default_rng(0).normal(100, 1, len(seconds))
    chart = line_chart(
        [PlottedSeries("A", seconds, prices, "step")], Axis("Date", scale="time"), Axis("Price")
    )
    assert len(chart.svg()) < 60_000
    assert {"Date", "Price", "Feb 2024"} <= set(texts(chart))


@pytest.mark.slow
def test_labels_stay_text():
    names = [*HOSTILE_NAMES, "constructor", '"]+alert(1)+["', "back\\slash"]
    chart = interval_chart(
        [Interval(name, 1, 0, 2) for name in names], Axis("x"), rules=[ReferenceLine("x", 0, "<a>")]
    )
    assert {*names, "<a>"} <= set(texts(chart))


def test_bars_are_as_tall_as_their_values():
    chart = bar_chart(["a", "b", "c"], {"Observed": [1, 2, 4]}, "x", Axis("y"))
    bars = re.search(r'<g class="mark-rect role-mark.*?</g>', chart.svg())[0]
    heights = np.array(re.findall(r"v([\d.]+)h", bars), dtype=float)
    assert heights / heights[0] == pytest.approx([1, 2, 4], rel=0.01)


def test_series_differ_in_more_than_colour():
    assert len({pen.dash for pen in PENS}) == len({pen.shape for pen in PENS}) == len(PENS)


def test_a_map_keeps_distances_true():
    # At 60° north, two degrees of longitude are as long as one of latitude.
    (places,) = symbols(point_maps([PlottedSeries("A", [10, 12, 10], [59.5, 59.5, 60.5], "points")])[0])
    width, height = np.ptp(places, axis=0)
    assert width == pytest.approx(height, rel=0.03)


@pytest.mark.slow
def test_a_crowded_map_is_thinned_but_keeps_a_lone_place():
    longitudes, latitudes = np.random.default_rng(0).uniform(0, 5, (2, 15_000))
    crowd, lone = symbols(
        point_maps(
            [PlottedSeries("A", longitudes, latitudes, "points"), PlottedSeries("B", [2], [2], "points")]
        )[0]
    )
    assert MAX_MARKS / 2 < len(crowd) <= MAX_MARKS
    assert len(lone) == 1


def test_a_stray_coordinate_does_not_hide_the_other_places():
    longitudes, latitudes = np.random.default_rng(0).uniform(50, 51, (2, 100))
    whole, closer = point_maps([PlottedSeries("A", [*longitudes, 0], [*latitudes, 0], "points")])
    assert np.ptp(symbols(whole)[0][:, 0]) > 150
    assert len(symbols(closer)[0]) >= 60
    assert np.ptp(symbols(closer)[0], axis=0).min() > 150
