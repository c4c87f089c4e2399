"""What an audit's report says, for each outcome and method."""

import re
from dataclasses import replace
from datetime import datetime
from html import unescape
from pathlib import Path

import polars as pl
import pytest

from tests.report.audit import audits
from tests.report.audit.audits import AAC, HASH
from tests.report.browser import HOSTILE_NAMES, check_page, pdf_pages
from undercut import audit_prices
from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.withdrawn import WITHDRAWN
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
def test_the_first_page_of_the_published_method_stands_alone(make, title):
    result = make(AAC).result
    first, *rest = pdf_pages(make(AAC).file("report.pdf"))
    period = f"{datetime.fromisoformat(result.start):%B %Y} to"
    expected = [title, "Alder and Birch", period, "Price level Not tested", HASH, result.input_hash]
    for text in (*expected, *result.reasons, *result.limits, *result.markets[0].needed[:1]):
        assert squeezed(text) in squeezed(first)
    assert ("Certificate of" in " ".join([first, *rest])) == (result.outcome == "certificate")


@pytest.mark.parametrize("method", [DEFAULT_METHOD, AAC])
def test_a_result_of_a_withdrawn_method_can_be_shown_and_says_so_on_the_first_page(method):
    audit, notice = audits.independent(method), WITHDRAWN["undercut-1"].notice
    stored = replace(audit, result=audit.result.model_copy(update={"method": "undercut-1"}))
    assert squeezed(notice) in squeezed(pdf_pages(stored.file("report.pdf"))[0])
    assert "withdrawn" not in words(audit)


def test_the_published_method_shows_each_null():
    text = check_page(audits.copier(AAC).page(), charts=3)
    for expected in ("Independent (p", "Common shock (p", "Human follower (p", "How long the follower took"):
        assert expected in text


def test_what_was_not_tested_is_never_shown_as_passed():
    text = words(audits.too_quiet(AAC))
    assert "Alder Birch Not tested" in text
    assert "No finding" not in text
    untested = words(audits.too_quiet()).rpartition("What could not be tested")[2]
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
def test_a_level_test_has_its_plot_and_assumptions(name, expected):
    audit = audits.world(name)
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


@pytest.mark.parametrize("method", [DEFAULT_METHOD, AAC])
def test_names_stay_text_in_every_view(capsys, method):
    pairs = zip(HOSTILE_NAMES[::2], HOSTILE_NAMES[1::2], strict=True)
    audit = audits.audit(
        pl.concat(audits.copier_rows(*names).with_columns(market=pl.lit(names[0])) for names in pairs),
        method=method,
    )
    files = render_audit(audit.result, audit.panel, HASH, {"html", "pdf"})
    of_firms = () if method == AAC else ("firms.csv", "rules.csv", "markets.csv", "events.csv")
    assert set(files) == {"report.html", "report.pdf", "pairs.csv", *of_firms}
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
    text = words(audits.too_quiet(AAC))
    assert "Neither following nor the price level could be tested" in text
    assert "gave no finding" not in text


def test_many_markets_name_their_zone_and_their_lone_sellers(capsys):
    lone = audits.seller_rows("Cedar", 3).with_columns(market=pl.lit("Hill"))
    prices = pl.concat([audits.copier_rows().with_columns(market=pl.lit("Town")), lone])
    print_audit(audit_prices(prices, timezone="Europe/London", method=AAC, workers=1))
    text = " ".join(capsys.readouterr().out.split())
    assert "2024 (Europe/London)" in text
    assert "Hill Inconclusive No rivals to compare" in text
