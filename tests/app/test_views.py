"""In Chromium: daily prices of stations on a map, which every page must tell as the audit did."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.app.harness import FIRST_DAY

pytestmark = pytest.mark.slow

DAYS = 200
CHAINS = ("Lead", "Copy", "Twin", "Twain", "Fifth", "Sixth", "Seventh", "Rare")
TOWNS = ("St Marys North", "St. Mary's", "Miranda", "Orange")


def stations():
    """Copy repeats Lead a day later. Twin and Twain move on one day, and are fetched minutes apart."""
    rng, prices, places = np.random.default_rng(27), [], []
    for far, town in enumerate([*TOWNS, "Outback"]):
        steps = {chain: rng.choice([-0.02, 0, 0.02], DAYS, p=[0.1, 0.8, 0.1]) for chain in (*CHAINS, "Lone")}
        steps["Copy"], steps["Twain"] = np.r_[0, steps["Lead"][:-1]], steps["Twin"]
        steps["Rare"] = 0.02 * (np.arange(DAYS) == 50) * (far == 0)
        for at, chain in enumerate(CHAINS if town in TOWNS else ["Lone"]):
            places.append(
                (number := 1900 + len(places), f"{chain} {town}", chain, -30.0 - far, 150 + at / 1e3)
            )
            prices += [
                (FIRST_DAY + timedelta(days=day, hours=9, minutes=10 * at), number, round(price, 2))
                for day, price in enumerate(10 * np.exp(steps[chain].cumsum()))
            ]
    return {
        "daily.csv": pl.DataFrame(prices, ["time", "seller", "price"], orient="row"),
        "stations.csv": pl.DataFrame(
            places, ["seller", "name", "owner", "latitude", "longitude"], orient="row"
        ),
    }


@pytest.fixture(scope="module")
def audit(shared_tab):
    tab = shared_tab
    tab.open()
    tab.drop({name: frame.write_csv().encode() for name, frame in stations().items()})
    tab.press("Next: ask a question")
    tab.control("Distance to rivals").fill("2")
    tab.press("Run the audit")
    return tab.path


def open_pair(tab, audit, leader, follower):
    """The pair's row in the list, its page's text, and the rises on its chart."""
    tab.open(f"{audit}pairs?q={leader}+{follower}")
    row = tab.page.locator("#found tr", has=tab.page.locator(f"[data-label=Leader] >> text='{leader}'"))
    listed = {cell.get_attribute("data-label"): cell.inner_text() for cell in row.locator("td").all()}
    text = tab.open(audit + row.locator("a").first.get_attribute("href"))
    return listed, text, json.loads(tab.page.text_content(".prices script"))["rises"]


def test_each_copy_of_the_next_day_is_marked_as_the_answer_to_its_own_rise(tab, audit):
    _, _, rises = open_pair(tab, audit, "Lead", "Copy")
    answers = [(rise["answer"]["x"] - rise["x"], rise["answer"]["after"] - rise["after"]) for rise in rises]
    assert (len(answers) > 10, set(answers)) == (True, {(86_400 + 600, 0)})


def test_the_order_of_fetching_is_no_delay(tab, audit):
    listed, text, rises = open_pair(tab, audit, "Twin", "Twain")
    assert listed["Usual delay"] == "Order unknown"
    assert {rise["answer"]["delay"] for rise in rises if rise["answer"]} == {None}
    tab.page.get_by_role("button", name="Next rise").click()
    assert "In an order that the records cannot show" in tab.page.inner_text(".readout")
    assert "10 minutes" not in text


def test_a_pair_opens_where_it_has_a_rise_and_too_few_give_no_figure(tab, audit):
    listed, text, rises = open_pair(tab, audit, "Rare", "Lead")
    assert (len(rises), listed["Rises"], listed["Share followed"][0]) == (1, "1", "?")
    assert (
        f"too few for one figure. Beyond chance, the share lies within {listed['Share followed'][3:-1]}"
        in text
    )


def test_a_firm_with_no_rival_was_never_compared(tab, audit):
    tab.open(f"{audit}firms?result=Never+compared")
    assert "Never compared: it met no rival" in tab.press("Lone", "link")


def test_a_market_by_distance_has_its_station_s_name_and_judges_that_station_alone(tab, audit):
    tab.open(f"{audit}markets?q=around+fifth,+st.+marys")
    names = tab.page.locator("#found [data-label=Market]").all_inner_texts()
    assert names[:2] == ["Around Fifth St. Mary's", "Around Fifth St Marys North"]
    assert "Only Fifth St. Mary's is judged here" in tab.press(names[0], "link")
    assert set(tab.page.locator("#found [data-label=Follower]").all_inner_texts()) == {"Fifth"}

    tab.page.get_by_text("Choose among the 8 sellers").click()
    for box in tab.page.locator(".outlets [type=checkbox]").all():
        if box.is_enabled():
            box.check()
    ticked = tab.page.locator(".outlets :checked").count()
    tab.press("Draw these")
    assert tab.page.locator(".prices .line").count() == ticked > 4


def test_the_next_page_of_a_list_starts_at_its_top(tab, audit):
    tab.open(f"{audit}markets")
    tab.page.get_by_role("link", name="Next").click()
    tab.page.wait_for_url("**page=2")
    assert tab.page.locator("#found").bounding_box()["y"] >= 0


def test_the_grid_is_one_stop_for_the_tab_key_and_each_status_has_its_colour(tab, audit):
    tab.open(audit)
    stop = tab.page.locator(".grid td a[tabindex='0']")
    first = stop.get_attribute("href")
    stop.press("ArrowRight")
    assert (stop.count(), stop.get_attribute("href") != first) == (1, True)
    tab.page.keyboard.press("Tab")
    assert not tab.page.locator(".grid td a:focus").count()
    colours = tab.page.locator(".grid .badge").evaluate_all(
        "all => all.map(one => getComputedStyle(one).color)"
    )
    assert len(set(colours)) == len(colours) > 3
