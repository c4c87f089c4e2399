"""One document in each of its forms: HTML, PDF and the terminal."""

import io
from dataclasses import replace
from pathlib import Path

import pytest
import typst

from tests.report.browser import HOSTILE_NAMES, assert_well_drawn, open_page, pdf_pages
from undercut.report import render
from undercut.report.charts import Axis, PlottedSeries, line_chart
from undercut.report.document import (
    Badge,
    Bullets,
    Code,
    Document,
    Facts,
    Figure,
    Link,
    Paragraph,
    Section,
    Table,
    Tiles,
)
from undercut.report.layout import FIRST_ROWS
from undercut.report.render import render_document
from undercut.report.terminal import print_summary

HASH = "0123456789abcdef" * 4
NAMES = (*HOSTILE_NAMES, "<img src=x>", "{{ 7 * 7 }}", "$x$ @y *z*")


def text_blocks():
    return [
        Paragraph(" ".join(NAMES)),
        Bullets(NAMES, NAMES[0]),
        Facts([(name, Code(name)) for name in NAMES]),
        Table(["Name", NAMES[0]], [(Link(name, "folded"), Badge(name, "alert")) for name in NAMES]),
    ]


@pytest.fixture(scope="module")
def document():
    chart = line_chart(
        [PlottedSeries(name, [1, 2], [1, 2]) for name in NAMES], Axis(NAMES[0]), Axis("y"), wide=True
    )
    rows = [*([f"Row {n}", str(n)] for n in range(200)), *([name, "0"] for name in NAMES), ["São Paulo", "0"]]
    sections = [
        Section("Search", [Table(["Name", "n"], rows, searchable=True, keywords=["", "hidden word"])]),
        Section(
            NAMES[0], [Figure(chart, NAMES[0], NAMES[2]), Paragraph("w" * 500)], anchor="folded", folded=True
        ),
        Section("Nothing here", [Bullets([]), Table(["a"], [])]),
    ]
    summary = [Tiles([(name, name) for name in NAMES[:3]]), *text_blocks()]
    return Document("Kind", NAMES[0], NAMES[2], summary, sections, HASH)


def pdf_of(document):
    return pdf_pages(render_document(document, {"pdf"})["report.pdf"])


@pytest.mark.slow
def test_the_page_keeps_text_as_text_and_finds_every_row(document):
    Path("report.html").write_bytes(render_document(document, {"html"})["report.html"])
    with open_page("report.html") as page:
        assert page.locator("b, img").count() == 0
        assert page.locator("main > ul > li").all_inner_texts() == list(NAMES)
        assert "Nothing here" not in page.content()

        found = page.locator(".searchable tbody td:first-child")
        assert found.count() == FIRST_ROWS
        page.click(".searchable button")
        assert found.count() == 4 * FIRST_ROWS
        searches = {
            "row 199": ["Row 199"],
            "</script>": [NAMES[0]],
            "sao": ["São Paulo"],
            "hidden": ["Row 1"],
            "zz": [],
        }
        for words, rows in searches.items():
            page.fill("input", words)
            assert found.all_inner_texts() == rows

        assert not page.is_visible(".legend")
        page.click("td a")
        page.wait_for_selector(".legend")
        assert page.locator(".legend li").all_inner_texts() == list(NAMES)
        assert_well_drawn(page)


@pytest.mark.slow
def test_the_browser_check_notices_a_page_that_is_too_wide_or_asks_for_more():
    Path("bad.html").write_text('<div style="width: 900px">wide</div><img src="absent.png">')
    with pytest.raises(AssertionError, match="ERR_"), open_page("bad.html") as page:
        with pytest.raises(AssertionError, match="sideways"):
            assert_well_drawn(page, charts=0)
        page.wait_for_load_state("load")


def test_the_pdf_keeps_text_as_text(document):
    first = pdf_of(document)[0]
    for name in NAMES:
        assert name in first.replace("[U+6771][U+4EAC]", "東京")


def test_with_no_font_for_a_name_the_pdf_spells_it_out(document, monkeypatch):
    monkeypatch.setattr(render, "_fonts", lambda: typst.Fonts(include_system_fonts=False))
    first = pdf_of(replace(document, verdict="東京, Zürich, Київ and Αθήνα"))[0]
    assert "[U+6771][U+4EAC], Zürich, Київ and Αθήνα" in first
    assert "Unicode number" in first


def test_a_long_summary_still_fits_the_first_page(document):
    summary = [Bullets(["word " * 60] * 25), Facts([("Hash", Code(HASH))])]
    first, second, *_ = pdf_of(replace(document, summary=summary))
    assert HASH in first
    assert second.startswith("Search")


def test_two_renderings_give_the_same_bytes(document):
    assert render_document(document, {"html", "pdf"}) == render_document(document, {"html", "pdf"})


def test_the_terminal_shows_names_as_they_are(capsys):
    print_summary(Badge("[bold]x\x1b[2J"), text_blocks())
    out = capsys.readouterr().out
    assert out.startswith("[bold]x\\x1b[2J\n")
    for name in NAMES:
        assert f"- {name}\n" in out
        assert out.count(name) >= 6


def test_a_narrow_ascii_terminal_loses_nothing(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr("sys.stdout", stream)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "40")
    print_summary(Badge("東京"), [Facts([("Document hash", Code(HASH))])])
    stream.seek(0)
    out = stream.read()
    assert HASH in out
    assert "\\u6771\\u4eac" in out
