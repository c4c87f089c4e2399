"""In Chromium: what a page shows is what is stored, checked and run."""

import json

import pytest
from fastexcel import read_excel

from tests.app.harness import cases, chains

pytestmark = pytest.mark.slow


def result(tab):
    return json.loads(tab.served.ask(f"{tab.path}download/result.json").text)


def tried(tab):
    tab.settled()
    return tab.page.locator(".available-tests .ready b").all_inner_texts()


def test_back_and_an_older_tab_cannot_make_the_run_differ_from_the_page(tab, other_tab):
    tab.begin("four-shops.csv")
    tab.press("Next: ask a question")
    tab.page.get_by_label("My firm against its rivals").check()
    assert "Set “My firm”, or ask about the whole market" in tab.press("Run the audit")
    tab.control("My firm").select_option("Gamma")
    tab.settled()
    other_tab.open(tab.path)
    assert other_tab.control("My firm").input_value() == "Gamma"

    tab.page.get_by_label("A whole market").check()
    tab.press("Data", "link")
    tab.page.go_back()
    tab.settled()
    assert tab.page.get_by_label("A whole market").is_checked()
    assert "That page was out of date" in other_tab.press("Run the audit")
    assert other_tab.page.get_by_label("A whole market").is_checked()

    assert "out of date" not in tab.double_click("Run the audit")
    assert result(tab)["client"] is None
    with other_tab.page.expect_navigation():
        other_tab.page.get_by_label("My firm against its rivals").click()
    assert "That page was out of date" in other_tab.settled()


def test_answers_outlast_a_new_file_and_a_new_name_and_a_double_click_counts_once(tab):
    tab.begin("four-shops.csv")
    tab.control("Owner of Alpha").fill("Group")
    tab.control("Owner of Beta").fill("Group")
    tab.double_click("Read again with these answers")
    assert tab.page.locator(".files b").all_inner_texts() == ["four-shops.csv", "owners.csv"]
    tab.control("Time zone").select_option("Asia/Tokyo")
    assert "Time (Asia/Tokyo)" in tab.drop({"costs.csv": b"date,cost\n2024-01-01,7\n"})
    assert "among all 3 firms" in tab.press("Next: ask a question")
    tab.control("First day").fill("2024-01-08")
    tab.page.get_by_role("button", name="Rename").click()
    tab.control("Name").fill("Renamed")
    assert "Renamed" in tab.press("Save")
    assert tab.control("First day").input_value() == "2024-01-08"


def test_a_form_that_is_sent_twice_begins_one_audit(served):
    first, second, other = (
        served.ask("audits/", "POST", f"sample=copier&page-id={page}").getheader("location") for page in "aab"
    )
    assert first == second != other


def test_a_question_is_checked_by_the_audit_s_own_code_before_it_runs(tab):
    tab.begin("prices-h1.csv", "costs-h1.csv")
    tab.press("Next: ask a question")
    tab.control("First day").fill("2024-01-05")
    tab.control("From").fill("2024-01-05")
    tab.control("To").fill("2024-01-06")
    assert "The reference period holds too few" in tab.settled()
    tab.control("To").fill("2024-03-31")
    promised = {"Costs as an innocent explanation", "Price level against a competitive period"}
    assert promised < set(tried(tab))
    tab.press("Run the audit")
    assert result(tab)["markets"][0]["level"]["reference"]

    tab.press("Keep and hand over", "link")
    tab.press("Run again on new data")
    tab.drop(cases("prices-h2.csv"))
    assert "the costs run from 2024-01-01" in tab.press("Next: ask a question")
    assert "This question cannot be run" in tab.press("Run the audit")
    assert tab.control("First day").input_value() == "2024-01-05"
    tab.press("Back to the data")
    tab.press("Remove costs-h1.csv")
    assert "it covers no prices" in tab.press("Next: ask a question")


def test_markets_are_compared_only_where_there_are_enough(tab):
    rows = cases("four-shops.csv")["four-shops.csv"].decode().splitlines()
    for towns, compared in ((2, False), (5, True)):
        text = [f"market,{rows[0]}", *(f"Town {town},{row}" for town in range(towns) for row in rows[1:])]
        tab.open()
        tab.drop({"towns.csv": "\n".join(text).encode()})
        tab.press("Next: ask a question")
        tab.control("Compare markets").check()
        assert ("Price level against other markets" in tried(tab)) == compared
        assert ("It takes 3 peer markets" in tab.settled()) != compared


def test_an_answer_belongs_to_the_file_that_it_was_about(tab):
    assert "could start with the day or the month" in tab.begin("day-first.csv")
    tab.page.locator(".ask").get_by_label("Order of dates").select_option("dmy")
    assert "Some rows, as they were understood" in tab.press("Read again")
    assert "month-first.csv, row 5" in tab.drop(cases("month-first.csv"))
    assert "month-first.csv, row 5" in tab.press("Remove day-first.csv")


def test_a_file_that_replaces_one_with_its_header_keeps_the_answers_about_columns(tab):
    prices = b"date,seller,Ours,Theirs\n2024-01-01,A,1,22\n2024-01-02,B,3,44\n"
    tab.open()
    tab.drop({"old.csv": prices})
    tab.asked("Price").select_option("Theirs")
    tab.press("Read again")
    tab.press("Remove old.csv")
    assert "which column holds the price" in tab.drop({"other.csv": prices.replace(b"Ours", b"Mine")})
    tab.press("Remove other.csv")
    assert "Some rows, as they were understood" in tab.drop({"new.csv": prices})
    assert tab.control("Price").input_value() == "Theirs"


def test_the_exhibits_are_asked_for_shown_and_handed_over_but_not_watched(tab):
    tab.open()
    tab.drop(
        {"towns.csv": chains().rename({"Outlet name or so": "Seller", "Brand": "Owner"}).write_csv().encode()}
    )
    tab.press("Next: ask a question")
    tab.page.get_by_label("Ashby").check()
    assert "needs the date of the event" in tab.press("Run the audit")
    tab.control("Day of an event").fill("2025-02-03")
    tab.control("Matter").fill("<b>Towns</b>")
    tab.control("Workbook").select_option(label="Make one")
    answer = tab.press("Run the audit")
    assert "Matter: <b>Towns</b>" in answer and "Issued: " in answer
    assert "Before and after 3 February 2025" in answer and "from it on, in 1 market." in answer
    assert "Table of changes" in tab.press("Keep and hand over", "link")
    assert {"events", "changes"} < set(read_excel(tab.download("Every table, as a workbook")).sheet_names)
    tab.press("Keep watch")
    tab.press("Next: ask a question")
    assert "Who follows whose price rises" in tried(tab)
