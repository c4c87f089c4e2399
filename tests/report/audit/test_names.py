"""Long names and right-to-left names in an audit's report."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.report.audit import audits
from tests.report.audit.test_documents import words
from tests.report.browser import pdf_pages
from undercut.report.charts import Axis, Interval, interval_chart
from undercut.report.document import Code, Document, Facts, Paragraph
from undercut.report.render import render_document

LONG = [
    f"{'Northern Counties Fuel Supply ' * 2}{town} {'Motorway Services Limited ' * 2}Ltd" for town in "AB"
]


def page(*summary):
    return Document(
        kind="Note",
        title="Note",
        tone="neutral",
        verdict="",
        summary=summary,
        sections=[],
        document_hash=audits.HASH,
    )


@pytest.mark.slow
def test_names_that_differ_in_the_middle_are_told_apart_and_spelled_out():
    text = words(audits.audit(audits.copier_rows(*LONG)))
    follower, leader = re.search(r"How (Northern.{72}) responds to (Northern.{72})", text).groups()
    assert follower != leader
    assert f"{leader} {LONG[0]}" in text and f"{follower} {LONG[1]}" in text


def test_a_chart_labels_long_names_differently():
    svg = interval_chart([Interval(f"{LONG[0]} {name}", 1, 0, 2) for name in LONG], Axis("Level")).svg()
    labels = [label for label in re.findall(r"<text.*?</text>", svg) if "Northern" in label]
    assert len({re.sub("<[^>]*>", "", label) for label in labels}) == 2


@pytest.mark.parametrize("name", ["תחנת דלק", "محطة الوقود"])
def test_a_figure_stays_on_the_right_of_a_right_to_left_name(name):
    pdf = render_document(page(Paragraph(f"Follows {name} 93% of the time")), ["pdf"])["report.pdf"]
    assert "U+" not in pdf_pages(pdf)[0]
    Path("report.pdf").write_bytes(pdf)
    boxes = subprocess.run(["pdftotext", "-bbox", "report.pdf", "-"], capture_output=True, check=True).stdout
    placed = sorted((float(x), word) for x, word in re.findall(r'xMin="(.*?)".*>(.*)</word', boxes.decode()))
    from_the_left = "".join(word for _, word in placed)
    assert from_the_left.index("93") > max(from_the_left.rindex(letter) for letter in name.replace(" ", ""))


def test_a_command_with_a_right_to_left_file_name_can_be_copied():
    command = "undercut verify out --replay מחירים.csv"
    assert command in render_document(page(Facts([("Run", Code(command))])), ["html"])["report.html"].decode()
