"""A country's report stays small, searchable and short."""

from pathlib import Path

import numpy as np
import pytest

from tests.report.audit import audits
from tests.report.audit.audits import HASH
from tests.report.browser import assert_well_drawn, open_page, pdf_pages
from undercut.report.audit.views import render_audit

MARKETS = 15_000


def country(name):
    """Copies of one market with findings, each with its own name, place and further seller."""
    audit = audits.copier(audits.AAC)
    (market,) = audit.result.markets
    places = np.random.default_rng(0).uniform((47, 6), (55, 15), (MARKETS, 2)).tolist()
    markets = [
        market.model_copy(
            update={
                "market": name(rank),
                "rank": rank,
                "location": tuple(place),
                "sellers": (*market.sellers, *([f"Cedar-{rank}-x"] if rank > 10 else [])),
            }
        )
        for rank, place in enumerate(places, start=1)
    ]
    options = {"audit": audit.result.options["audit"] | {"radius": 2}}
    reasons = [f"{name(rank)}: {market.reasons[0]}" for rank in range(20)]
    result = audit.result.model_copy(update={"markets": markets, "options": options, "reasons": reasons})
    return result, render_audit(result, audit.panel, HASH, {"html", "pdf"})


@pytest.mark.slow
def test_every_market_can_be_found_by_its_name_or_a_seller():
    _, files = country(lambda rank: f"Station {rank:05}, Hauptstraße 1, Musterstadt")
    assert len(files["report.html"]) < 10_000_000
    assert files["pairs.csv"].count(b"\n") == 1 + 2 * MARKETS
    Path("report.html").write_bytes(files["report.html"])
    with open_page("report.html") as page:
        assert page.locator("h2").first.inner_text() == "Markets, ranked by evidence"
        for words, rank in (("station 14999", "14,999"), ("cedar-7777-x", "7,777")):
            page.fill("input", words)
            assert page.locator(".searchable td:first-child").all_inner_texts() == [rank]
        page.fill("input", "station 00004")
        page.click(".searchable td a")
        page.wait_for_selector("#market-4 figure")
        assert page.is_visible("figure:has-text('Where the markets are')")
        assert_well_drawn(page, charts=6)


@pytest.mark.slow
def test_the_longest_names_overflow_neither_the_page_nor_the_pdf():
    result, files = country(lambda rank: f"{'<東&W' * 250}{rank}")
    assert len(files["report.html"]) < 10_000_000
    assert b"of 15,000 are shown" in files["report.html"]
    first, *rest = pdf_pages(files["report.pdf"])
    for text in ("Audit Findings Report", "15,000 of 15,000 markets", "Price level", HASH, result.input_hash):
        assert text in first
    assert result.limits[-1][-20:] in first
    assert len(rest) < 30
