"""The app in Chromium, from an empty folder. Most of the tests share one audit."""

import hashlib
import io
import json
import shlex
import shutil
import zipfile
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from tests.app.harness import COPIER, FIRST_DAY, LEADER, OTHER, chains
from tests.report.audit.audits import averaging_rows
from tests.report.browser import PHONE, pdf_pages
from undercut import watch_prices
from undercut.report.formats import percent

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).parents[1] / "format1" / "samples"
HOSTILE_FILE = "..\\..\\<b>prices&.csv"
UNCLEAR = b"time,seller,price\n03/04/2024,A,1.5\n04/05/2024,A,1.6\n03/04/2024,B,1.7\n04/05/2024,B,oops\n"


@pytest.fixture(scope="module")
def audit(shared_tab, served):
    """The address of an audit that was cancelled, resumed, and then outlived its tab and its server."""
    tab = shared_tab
    assert "Drop price files here" in tab.open()
    assert "cannot tell which column holds the seller" in tab.drop({HOSTILE_FILE: _csv(chains())})
    tab.control("Seller").select_option("Outlet name or so")
    assert "Does the column 'Brand' say who owns each seller?" in tab.press("Read again with these answers")
    assert "Are these really the rivals?" in tab.press("Next: ask a question")
    tab.press("Answer this on the data page", "link")
    tab.page.get_by_role("button", name="Yes, use “Brand”").press("Enter")
    tab.control("Time zone").select_option("Europe/Paris")
    assert "Time (Europe/Paris)" in tab.press("Read again with these answers")
    assert "among all 3 firms" in tab.press("Next: ask a question")
    tab.control("Name of this audit").fill("<i>Spring</i>")
    tab.press("Run the audit", wait=False)
    assert "You cancelled this" in tab.press("Cancel")
    tab.press("Resume", wait=False)
    address, before = tab.path, served.address
    tab.page.goto("about:blank")
    assert json.loads(served.ask(f"{address}progress").text)["busy"]
    served.kill()
    served.start()
    assert served.address == before
    tab.open(address)
    return address


def _csv(frame):
    return frame.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode()


def test_the_answer_names_the_copier_and_reaches_a_pdf(tab, audit, served):
    text = tab.open(audit)
    assert f"{COPIER} follows the price rises of {LEADER}" in text
    assert "<i>Spring</i>" in text
    assert "Audit Findings Report" in pdf_pages(tab.download("Download the PDF"))[0]
    assert [
        path.relative_to(served.folder).parts[2:] for path in served.folder.parent.rglob("*prices&*")
    ] == [("files", "1", "_b_prices&.csv")]


def test_a_pair_is_reached_from_the_picture_and_its_chart_zooms_by_keyboard(tab, audit):
    tab.open(audit)
    assert f"How {COPIER} responds to {LEADER}" in tab.press("of rises followed", "link")
    chart, readout = tab.page.locator(".prices > svg"), tab.page.locator(".readout")
    assert chart.locator(".answer").count() >= chart.locator(".rise").count() - 1 > 3
    chart.focus()
    tab.page.keyboard.press("n")
    said = readout.inner_text()
    assert f"2 minutes later, {COPIER}" in said
    lines = chart.locator(".line").first.get_attribute("d")
    tab.page.reload()
    assert chart.locator(".line").first.get_attribute("d") == lines  # the window is in the address
    chart.scroll_into_view_if_needed()
    tab.page.get_by_role("button", name="Whole period").click()
    assert readout.inner_text().startswith("The whole period")
    box = chart.bounding_box()
    tab.page.mouse.move(box["x"] + 150, box["y"] + 100)
    tab.page.mouse.down()
    tab.page.mouse.move(box["x"] + 200, box["y"] + 100)
    tab.page.mouse.up()
    assert readout.inner_text().startswith("Part of the period")
    timeline = tab.page.locator(".chart.phone img").first
    timeline.scroll_into_view_if_needed()
    assert timeline.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300


def test_the_marked_rises_are_those_of_the_file(tab, audit):
    tab.open(f"{audit}pair-1?market=1")
    drawn = json.loads(tab.page.text_content(".prices script"))
    own = chains().filter(pl.col("Outlet name or so") == drawn["series"][0]["name"])
    rises = own.filter(pl.col("Price").diff() > 0)["Date"].dt.epoch("s").to_list()
    assert {rise["x"] for rise in drawn["rises"]} <= set(rises)
    assert len(drawn["rises"]) > 0.8 * len(rises)


def test_each_pair_has_the_same_figures_in_every_view(tab, audit, served):
    folder = served.folder / f"audit-{audit.split('/')[1]}"
    firms, events = (pl.read_csv(folder / f"{name}.csv", glob=False) for name in ("firms", "events"))
    pdf = " ".join(" ".join(pdf_pages((folder / "report.pdf").read_bytes())).split())
    tab.open(audit)
    arrows = {link.get_attribute("href"): link.inner_text() for link in tab.page.locator(".arrow a").all()}
    tab.open(f"{audit}pairs")
    listed = tab.page.locator("#found [data-label='Share followed']").all_inner_texts()
    assert len(listed) == len(arrows) == firms.height
    for number, pair in enumerate(firms.iter_rows(named=True), 1):
        share, low, high = (percent(pair[f"share{end}"]) for end in ("", "_low", "_high"))
        assert listed[number - 1] == f"{share} ({low} to {high})"
        assert arrows[f"pair-{number}"] == f"{share} of rises followed ({low} to {high})"
        assert arrows[f"pair-{number}"] in pdf
        marks = []
        for market in (1, 2):
            text = tab.open(f"{audit}pair-{number}?market={market}")
            marks += json.loads(tab.page.text_content(".prices script"))["rises"]
        assert f"the share is {listed[number - 1]}" in text
        assert f"{len(marks)} rises by the leader in the whole history, in 2 markets" in text
        assert tab.page.inner_text(".pager") == "2 markets"
        scored = events.filter(pair=number)
        assert len(marks) == pair["rises"] == scored.height
        assert sum(bool(rise["answer"]) for rise in marks) == scored["answered_at"].count()


def test_an_example_leads_to_its_rise_and_the_address_keeps_it(tab, audit):
    tab.open(f"{audit}pair-1")
    example = tab.page.locator("a[href*=example]").last
    price = example.locator("xpath=../following-sibling::td[1]").inner_text().split()[-1].rstrip("0")
    tab.press(example.inner_text(), "link")
    readout = tab.page.locator(".readout")
    assert f"to {price}" in readout.inner_text()
    tab.page.get_by_role("button", name="Next rise").click()
    said = readout.inner_text()
    tab.page.reload()
    assert readout.inner_text() == said

    tab.page.get_by_text("Choose among the 3 sellers").click()
    tab.page.get_by_label(OTHER).check()
    tab.press("Draw these")
    assert (tab.page.locator(".prices .line").count(), readout.inner_text()) == (3, said)


def test_an_arrow_is_clicked_and_a_rise_is_tapped(browser, served, audit):
    page = browser.new_page(viewport=PHONE, has_touch=True)
    page.goto(served.address + audit)
    with page.expect_navigation():
        page.locator(".arrow").first.tap(position={"x": 20, "y": 20})
    page.locator(".prices > svg").scroll_into_view_if_needed()
    box = page.locator(".prices .rise").nth(2).bounding_box()
    page.touchscreen.tap(box["x"], box["y"])
    assert f"2 minutes later, {COPIER}" in page.inner_text(".readout")
    assert "rise=" in page.url
    page.close()


def test_lists_are_searched_sorted_and_filtered_at_their_own_addresses(tab, audit):
    rows = tab.page.locator("#found tbody tr")
    tab.open(f"{audit}pairs")
    assert rows.count() == 6
    tab.page.get_by_role("searchbox").fill("東京, 7*7")
    tab.page.wait_for_url("**q=*")
    assert rows.count() == 2
    tab.page.get_by_role("link", name="Follower").press("Enter")
    tab.page.wait_for_url("**sort=follower_name*")
    tab.page.reload()
    assert rows.locator("[data-label=Follower]").all_inner_texts() == [OTHER, COPIER]
    tab.open(f"{audit}pairs?result=Finding")
    assert rows.locator("[data-label=Follower]").all_inner_texts() == [COPIER]
    assert "Nothing matches" in tab.open(f"{audit}pairs?q=%25%27&sort=;drop&page=99999999999999999999")
    tab.open(f"{audit}markets?q=ECULLY")
    assert rows.count() == 1
    assert "The firms that sell here" in tab.press("Écully", "link")
    assert tab.page.locator(".prices .line").count() == 3
    assert "Audited in 2 markets" in tab.open(f"{audit}product-1")
    assert "Ashby" in tab.open(f"{audit}firm-1?list=markets")
    assert "What could not be tested" in tab.open(f"{audit}method")


def test_the_shown_command_gives_the_same_hash_and_the_folder_verifies(tab, audit, cli):
    tab.open(f"{audit}hand-over")
    command, shown = (tab.page.inner_text(f"#{name}") for name in ("command", "hash"))
    assert cli(*shlex.split(command)[1:], "--report", "none").status == 0
    assert hashlib.sha256(next(Path().glob("*-again/result.json")).read_bytes()).hexdigest() == shown
    verified = cli("verify", tab.page.locator("dd").last.inner_text())
    assert (verified.status, "files that the entry omits" in verified.out) == (0, False)
    assert b"'=1+1" in tab.download("Table of pairs of firms")


def test_a_signed_zip_verifies_and_an_altered_one_does_not(tab, audit, cli):
    tab.open(f"{audit}hand-over")
    noted = tab.page.inner_text("#entry")
    tab.control("Sign it").check()
    tab.control("Include the source files").check()
    bundle, key = tab.download("Download the zip", "button"), tab.download("your public key")
    zipfile.ZipFile(io.BytesIO(bundle)).extractall()
    Path("signer.pub").write_bytes(key)
    assert cli("verify", "result", "--complete", "--key", "signer.pub").status == 0

    tab.open("verify/")
    text = tab.drop({"audit.zip": bundle, "signer.pub": key})
    assert "Verified: the files are as they were issued" in text
    assert "signed by the holder of the key you gave" in text
    assert "on 1 source file gave the same bytes" in text
    assert tab.download("Download the PDF that was checked") == Path("result/report.pdf").read_bytes()

    tab.press("Remove signer.pub")
    tab.control("Hash noted earlier").fill(noted)
    assert "Verified: the files are as they were issued" in tab.press("Verify again")

    Path("result/report.pdf").write_bytes(b"%PDF all is well")
    tab.open("verify/")
    text = tab.drop({"altered.zip": Path(shutil.make_archive("altered", "zip", ".", "result")).read_bytes()})
    assert "Do not rely on this result" in text
    assert "result/report.pdf: changed since being issued" in text
    tab.open("verify/")
    assert "is damaged, or is not a zip" in tab.drop({"letter.zip": b"Dear Sir"})


def test_an_audit_is_run_again_for_one_firm_then_renamed_and_deleted(tab, audit, served):
    tab.open(f"{audit}hand-over")
    tab.press("Ask another question")
    tab.control("First day").fill("2030-01-01")
    tab.page.get_by_label("My firm against its rivals").check()
    tab.control("My firm").select_option(OTHER)
    assert "No prices lie within “First day” and “Last day”" in tab.press("Run the audit")
    tab.control("First day").fill("")
    assert "only its own pairs were audited" in tab.press("Run the audit")
    number = tab.path.split("/")[1]
    assert "It was compared with" in tab.open(f"audits/{number}/firm-1") + tab.open(f"audits/{number}/firm-2")
    tab.page.get_by_role("button", name="Rename").press("Enter")
    tab.control("Name").fill("Second")
    with tab.page.expect_navigation():
        tab.page.keyboard.press("Enter")
    assert tab.path == f"audits/{number}/firm-2"
    assert "Second" in tab.open()
    tab.press("Second", "link")
    tab.page.get_by_role("button", name="Delete").click()
    assert "Second" not in tab.press("Delete for good")
    assert not (served.folder / f"audit-{number}").exists()
    assert not any((served.folder / "app" / number).iterdir())
    assert served.ask(f"audits/{number}/").status == 404

    tab.open(f"{audit}hand-over")
    tab.press("Run again on new data")
    assert "Time (Europe/Paris)" in tab.drop({"new.csv": _csv(chains(7))})


def test_bad_files_get_a_cause_and_an_open_question_gets_a_control(tab):
    tab.open()
    assert "photo.csv: is of a kind that Undercut does not read" in tab.drop({"photo.csv": b"%PDF-1.7\n"})
    tab.drop({"unclear.csv": UNCLEAR})
    assert "could start with the day or the month" in tab.press("Remove photo.csv")
    tab.page.locator(".ask").get_by_label("Order of dates").select_option("mdy")
    text = tab.press("Read again")
    assert "4 March 2024 to 5 April 2024" in text
    assert "Left out Unreadable price" in " ".join(text.split())
    assert "Costs: 1 kept" in tab.drop({"wholesale.csv": b"date,cost\n2024-03-01,1.2\n"})


def test_sister_brands_are_joined_by_typing_their_owner(tab):
    tab.open()
    tab.drop({"shops.csv": _csv(chains(7).select("Date", "Market", "Price", Seller="Brand"))})
    for seller in (LEADER, COPIER):
        tab.control(f"Owner of {seller}").fill('"Group", Ltd')
    text = tab.press("Read again with these answers")
    assert ('"Group", Ltd' in text, tab.page.locator(".files li").count()) == (True, 2)
    assert "among all 2 firms" in tab.press("Next: ask a question")
    tab.press("Back to the data")
    assert "owners.csv" not in tab.press("Remove owners.csv")
    assert tab.control(f"Owner of {LEADER}").input_value() == ""


def test_a_watch_takes_a_new_file_and_says_what_changed(tab):
    prices = chains().rename({"Outlet name or so": "Seller", "Brand": "Owner"})
    early = pl.col("Date") < FIRST_DAY + timedelta(days=10)
    tab.open("watches/")
    tab.drop({"first.csv": _csv(prices.filter(early))})
    tab.press("Next: ask a question")
    assert "No alarm through 2025-01-12" in tab.press("Begin the watch")
    ready = tab.drop({"later.csv": _csv(prices.filter(~early))})
    assert "Ready to add" in ready and f"{prices.filter(~early).height:,} new" in ready
    assert "2025-01-16 to " in ready
    assert f"{COPIER} following {LEADER}" in tab.press("Add to the watch")
    tab.drop({"later.csv": _csv(prices.filter(~early))})
    assert "nothing new in those files" in tab.press("Add to the watch")
    tab.drop({"empty.csv": b""})
    assert "The last update failed" in tab.press("Add to the watch")
    assert tab.page.get_by_role("button", name="Undo the last update").count() == 0
    tab.press("Remove empty.csv")
    tab.page.get_by_role("button", name="Undo the last update").click()
    assert "Update 2 (later.csv) was taken back" in tab.press("Take back update 2")
    assert "undercut verify" in tab.press("Keep and hand over", "link")


def test_a_watch_from_the_command_line_takes_other_columns_and_costs_and_its_zip_holds_no_prices(tab, served):
    prices = chains(21).select(time="Date", seller="Brand", market="Market", price="Price")
    early = pl.col("time") < FIRST_DAY + timedelta(days=10)
    Path("first.csv").write_bytes(_csv(prices.filter(early)))
    log = served.folder / "undercut-evidence.jsonl"
    watch_prices("first.csv", out=served.folder / "by hand", log=log, report="none")
    tab.open("watches/")
    tab.press("by hand", "link")
    tab.drop({"renamed.csv": _csv(prices.filter(~early).rename({"seller": "Who", "price": "Asked"}))})
    tab.asked("Price").select_option("Asked")
    tab.press("Add to the watch")
    tab.asked("Seller").select_option("Who")
    assert "were not added" not in tab.press("Add to the watch")
    assert "Ready to add" in tab.drop({"costs.csv": b"date,cost\n2025-01-01,7.125\n"})
    tab.press("Add to the watch")
    assert "the app lacks first.csv" in tab.press("Keep and hand over", "link")
    bundle = tab.download("Download the zip", "button")
    names = zipfile.ZipFile(io.BytesIO(bundle)).namelist()
    assert not [name for name in names if name.startswith("sources") or "state" in name]
    tab.open("verify/")
    assert "Intact" in tab.drop({"watch.zip": bundle})


def test_results_from_the_command_line_open_too(tab, served):
    shutil.copytree(SAMPLES / "audit-level", served.folder / "from 2024")
    tab.open()
    assert "Document hash" in tab.press("from 2024", "link")
    assert "does not have the prices behind this result" in tab.open(f"{tab.path}market-1")


def test_a_result_of_undercut_2_opens_with_its_pairs_and_marked_prices(tab, served):
    stored = Path(__file__).with_name("format1")
    shutil.copytree(stored / "audit-1", served.folder / "last release")
    shutil.copy(stored / "app/1/files/1/prices.csv", served.folder / "last release")
    tab.open()
    text = tab.press("last release", "link")
    assert "undercut-2 was withdrawn" in text and "Birch follows the price rises of" in text
    assert "How Birch responds to" in tab.press("of rises followed", "link")
    assert tab.page.locator(".prices .answer").count() > 0


def test_nothing_is_served_without_the_secret_or_to_another_site(served):
    own = served.ask("")
    assert own.status == 200
    assert "default-src 'none'" in own.getheader("content-security-policy")
    assert "unsafe" not in own.getheader("content-security-policy")
    refused = [
        *(served.ask(path) for path in ("/", "/static/app.js", "/audits/", f"{served.parts.path[:-2]}/")),
        served.ask("", host=f"elsewhere.invalid:{served.parts.port}"),
        served.ask("audits/", "POST", origin="http://elsewhere.invalid"),
        served.ask("audits/", "POST", origin="null"),
    ]
    assert [response.status for response in refused] == [403] * len(refused)
    assert [served.ask(path).status for path in ("docs/", "audits/999/", "static/1/app.js")] == [404] * 3


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(served):
    address = served.ask("audits/", "POST").getheader("location").removeprefix(served.parts.path)
    asked = served.ask(f"{address}room?name=big.csv&size={5 * 2**30}")
    sent = served.ask(f"{address}files?name=big.csv", "PUT", content_length=str(5 * 2**30))
    assert (asked.status, sent.status) == (200, 413)
    assert "limit of 4 GB" in asked.text
    assert "limit of 4 GB" in sent.text


def test_a_second_server_gives_the_first_one_s_address(served, cli):
    again = cli("serve", served.folder, "--no-browser")
    assert (again.status, again.out.split()[-1]) == (0, served.address)


def test_a_rule_on_several_rivals_is_drawn_and_listed_once(tab):
    tab.open()
    tab.drop({"average.csv": _csv(averaging_rows())})
    tab.press("Next: ask a question")
    text = tab.press("Run the audit")
    assert "Bot charged the mean of five rivals" in text and "Given by the rule" in text
    audit = tab.path
    text = tab.press("of rises followed", "link")
    assert "How Bot responds to the mean of five rivals" in text and "Given by the rule" in text
    assert (text.count("All about"), tab.page.locator(".prices .line").count()) == (6, 6)
    for path in ("pairs", "firm-1", "firm-4", "market-1"):
        tab.open(f"{audit}{path}?result=Finding")
        assert tab.page.locator("#found [data-label=Leader]").all_inner_texts() == ["The mean of five rivals"]
    tab.open(f"{audit}hand-over")
    assert b"Bot,mean" in tab.download("Table of pricing rules")
