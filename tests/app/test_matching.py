"""Reviewing matches in Chromium, by keyboard."""

import polars as pl
import pytest

from undercut.app.review import marked_words

NAMES = {
    "Alder": ["Okapi Tea 500 g", "=Tresco <b>Jam</b> 250 g", "Fernhill Oat Biscuits"],
    "Birch": ["OKAPI TEA (0.5KG)", "Tresco <b>Jam</b> Smooth 250g", "Fernhill Oat Cakes"],
}


def prices(month):
    rows = [
        (f"2024-{month:02}-{day:02}", seller, name, 2 + day % (3 + n) / 10)
        for seller, names in NAMES.items()
        for n, name in enumerate(names)
        for day in range(1, 29)
    ]
    frame = pl.DataFrame(rows, ["date", "seller", "product", "price"], orient="row")
    return {f"prices-{month}.csv": frame.write_csv().encode()}


def statuses(tab):
    return tab.page.locator(".proposals li").evaluate_all("rows => rows.map(row => row.dataset.status)")


@pytest.mark.parametrize(
    ("name", "other", "marked"),
    [("Dye 2.5", "DYE 5.2", ["2.5"]), ("Size 4+, 44 pack", "Size 4, 44 pack", ["4+"])],
)
def test_numbers_that_differ_are_marked_whole(name, other, marked):
    pieces = marked_words(name, other)
    assert [piece for piece, differs in pieces if differs] == marked
    assert "".join(piece for piece, _ in pieces) == name


@pytest.mark.slow
def test_decisions_reach_the_audit_and_outlast_new_data(tab, other_tab):
    tab.open()
    tab.drop(prices(1))
    tab.press("Next: ask a question")
    assert "None of the 6 items could be compared" in tab.press("Run the audit")
    assert "<b>Jam</b>" in tab.press("Match the products, and run again")
    assert statuses(tab) == ["review", "review", "sure"]
    other_tab.open(tab.path)
    for key in ("n", "ArrowUp", "u", "y", "n"):
        tab.page.keyboard.press(key)
    tab.page.wait_for_function("() => !unsaved")
    assert statuses(tab) == ["yes", "no", "sure"]
    with other_tab.page.expect_navigation():
        other_tab.page.keyboard.press("n")
    assert "out of date" in other_tab.settled() and statuses(other_tab) == ["yes", "no", "sure"]
    assert b"'=Tresco" in tab.download("Download")
    tab.press("Go on with these matches", "link")
    assert "the program matched 2 and a person confirmed 2" in tab.press("Run the audit")

    tab.press("Keep and hand over", "link")
    tab.press("new data")
    tab.drop(prices(2))
    tab.press("Next: ask a question")
    tab.press("Review the matches", "link")
    assert sorted(statuses(tab)) == ["no", "sure", "yes"]
