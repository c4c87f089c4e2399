"""What an audit's report says, for each outcome and method."""

import re
from datetime import datetime
from html import unescape
from pathlib import Path

import polars as pl
import pytest

from tests.report.audit import audits
from tests.report.audit.audits import HASH
from tests.report.browser import HOSTILE_NAMES, assert_well_drawn, check_page, open_page, pdf_pages
from undercut import audit_prices
from undercut.audit.methods import METHODS
from undercut.report.audit.views import print_audit, render_audit

pytestmark = pytest.mark.slow


def words(audit):
    """The page's text, without a browser."""
    body = audit.file("report.html").decode().partition("<body>")[2].rpartition("<script>")[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def squeezed(text):
    """Line breaks in a PDF fall anywhere."""
    return "".join(text.split())


@pytest.mark.parametrize(
    ("make", "title"),
    [
        (audits.copier, "Audit Findings Report"),
        (audits.independent, "Certificate of Independent Action"),
        (audits.too_quiet, "Inconclusive Audit Report"),
    ],
)
def test_the_first_page_stands_alone(make, title):
    result = make().result
    first, *rest = pdf_pages(make().file("report.pdf"))
    period = f"{datetime.fromisoformat(result.start):%B %Y} to"
    expected = [title, "Alder and Birch", period, "Price level Not tested", HASH, result.input_hash]
    for text in (*expected, *result.reasons, *result.limits, *result.markets[0].needed[:1]):
        assert squeezed(text) in squeezed(first)
    assert ("Certificate of" in " ".join([first, *rest])) == (result.outcome == "certificate")


def test_a_method_with_known_misses_states_them_on_the_first_page():
    misses = METHODS["undercut-1"].known_misses
    assert squeezed(misses) in squeezed(pdf_pages(audits.independent().file("report.pdf"))[0])
    assert misses not in words(audits.copier("aac-0.3.0"))


def test_a_finding_quotes_rows_of_the_source_beside_chance():
    audit = audits.copier()
    with open_page(audit.page()) as page:
        assert_well_drawn(page, charts=4)
        tables = [
            [
                row.locator("td").all_inner_texts()
                for row in page.locator(f".table:has-text('{title}') tbody tr").all()
            ]
            for title in ("The price changes behind it", "Meaning")
        ]
    episodes, indices = tables
    rows = set(audits.copier_rows().iter_rows())
    assert len(episodes) >= 5
    for led_at, led, followed_at, followed, wait in episodes:
        assert (datetime.fromisoformat(led_at), "Alder", float(led.split()[-1])) in rows
        assert (datetime.fromisoformat(followed_at), "Birch", float(followed.split()[-1])) in rows
        assert wait == "5 seconds"
    latency = next(row for row in indices if row[0] == "Median latency")
    assert latency[1] == "5 seconds"
    assert latency[2].endswith("hours")


def test_the_published_method_shows_each_null():
    text = check_page(audits.copier("aac-0.3.0").page(), charts=3)
    for expected in ("Independent (p", "Common shock (p", "Human follower (p", "How long the follower took"):
        assert expected in text


def test_what_was_not_tested_is_never_shown_as_passed():
    text = words(audits.too_quiet())
    assert "Alder Birch Not tested" in text
    assert "No finding" not in text
    untested = text.rpartition("What could not be tested")[2]
    for option in ("--reference", "--peers", "--decisions", "--features"):
        assert option in untested


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("margin-step", ["Actual and benchmark prices", "Reference period", "Overcharge"]),
        ("peers-dear", ["here and in peer markets", "Price level against peer markets"]),
        ("cartel-flat", ["Profit against own price", "Usual price", "Justifying cost"]),
    ],
)
@pytest.mark.parametrize("method", ["undercut-1", "undercut-2"])
def test_a_level_test_has_its_plot_and_assumptions(name, expected, method):
    audit = audits.world(name, method)
    level = audit.result.ranked()[0].level
    tests = [test for test in (level.reference, *level.peers, *level.deviations[:1]) if test]
    assumptions = [line for test in tests for line in test.assumptions]
    assert assumptions
    text, printed = words(audit), squeezed("".join(pdf_pages(audit.file("report.pdf"))))
    for line in (*expected, "Price level Tested", assumptions[0]):
        assert line in text
        assert squeezed(line) in printed


def test_side_files_and_dropped_rows_are_reported():
    rows = audits.copier_rows().write_csv().splitlines()
    Path("prices.csv").write_text("\n".join([*rows, "2024-02-01T00:00:00.000000,Alder,-1"]))
    decisions = audits.seller_rows("Birch", 3, changes=120).select(
        "time", "seller", previous_price=100.0, recommended_price="price", accepted=True
    )
    features = pl.DataFrame({"seller": "Birch", "name": ["competitor_occupancy", "weather"]})
    audit = audits.audit("prices.csv", decisions=decisions, features=features)
    text = words(audit)
    assert "Birch 120 100.0% 120" in text
    assert "Birch competitor_occupancy About competitors, not public" in text
    ((reason, (sample,)),) = audit.result.reading.samples.items()
    assert f"Dropped {reason} 1" in text
    assert f"{reason} prices.csv {len(rows) + 1:,} {sample.text}" in text


def test_a_gap_in_the_rows_is_marked_on_the_price_chart():
    rows = audits.copier_rows().filter(pl.col("time").dt.month() != 2)
    assert "No rows in the file" in words(audits.audit(rows))
    assert "No rows in the file" not in words(audits.copier())


@pytest.mark.parametrize("method", ["undercut-1", "undercut-2"])
def test_names_stay_text_in_every_view(capsys, method):
    pairs = zip(HOSTILE_NAMES[::2], HOSTILE_NAMES[1::2], strict=True)
    audit = audits.audit(
        pl.concat(audits.copier_rows(*names).with_columns(market=pl.lit(names[0])) for names in pairs),
        method=method,
    )
    files = render_audit(audit.result, audit.panel, HASH, {"html", "pdf"})
    assert set(files) - {"firms.csv"} == {"report.html", "report.pdf", "pairs.csv"}
    Path("report.html").write_bytes(files["report.html"])
    print_audit(audit.result)
    printed = pdf_pages(files["report.pdf"])[0].replace("[U+6771][U+4EAC]", "東京")
    views = [
        check_page("report.html", charts=3),
        printed,
        files["pairs.csv"].decode(),
        capsys.readouterr().out,
    ]
    for view in views:
        for name in HOSTILE_NAMES:
            assert name in view.replace('""', '"')
    assert not pl.read_csv(files["pairs.csv"])["follower"].str.starts_with("=").any()


def test_an_audit_in_which_nothing_could_be_tested_does_not_say_that_tests_ran():
    text = words(audits.too_quiet())
    assert "Neither following nor the price level could be tested" in text
    assert "gave no finding" not in text


def test_many_markets_name_their_zone_their_lone_sellers_and_what_chance_gives(capsys):
    lone = audits.seller_rows("Cedar", 3).with_columns(market=pl.lit("Hill"))
    prices = pl.concat([audits.copier_rows().with_columns(market=pl.lit("Town")), lone])
    print_audit(audit_prices(prices, timezone="Europe/London", method="undercut-1", workers=1))
    text = " ".join(capsys.readouterr().out.split())
    assert "2024 (Europe/London)" in text
    assert "Hill Inconclusive No rivals to compare" in text
    assert re.search(r"findings in up to 0\.\d\d markets out of 2, on average", text)
