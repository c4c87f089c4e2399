"""What the lab prints about studies that have not been run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from undercut.core.messages import Message, Option
from undercut.core.text import count, printable
from undercut.evidence.chain import Entry
from undercut.lab.design import Design
from undercut.lab.study_file import TOP_LEVEL_KEYS
from undercut.markets.validity import Validity
from undercut.report.document import Badge, Code, Facts, Table
from undercut.report.formats import number
from undercut.report.study.tables import definitions_table, settings_table
from undercut.report.terminal import print_summary


def print_studies(titles: Mapping[str, str]) -> None:
    note = Message(
        "`undercut lab show STUDY` prints one; `undercut lab run STUDY {out}` runs it.",
        code="use_study",
        out=Option("out", "DIR"),
    )
    print_summary(Badge("Built-in studies"), [Table(("Study", "Title"), list(titles.items()), note=note)])


def _size(design: Design) -> str:
    return f"{count(len(design.cells), 'cell')} by {count(design.file.blocks, 'block')}"


def code_not_run(design: Design) -> Message:
    return Message(
        "This study names Python code ({classes}), which was not run, so the check is partial and there is "
        "no design hash. Read that code before you run or register the study, or use {option}.",
        code="code_not_run",
        classes=", ".join(code.label for code in design.classes),
        option=Option("run_code"),
    )


def print_design(design: Design, checked: bool, text: str) -> None:
    """Print the study file under a comment, so that the output is still valid TOML."""
    print(f"# {_size(design)}." + (f" Design hash: {design.hash}\n" if checked else "\n"))
    print(printable(text), end="")


def design_record(design: Design, checked: bool) -> dict[str, Any]:
    cells = zip(design.cells, design.settings, strict=True)
    return design.file.model_dump(include=set(TOP_LEVEL_KEYS)) | {
        "design_hash": design.hash if checked else None,
        "cells": [{"factors": cell.factors, "settings": settings} for cell, settings in cells],
        "contrasts": [plan.model_dump() for plan in design.contrasts],
        "measures": design.measures,
    }


def print_settings(design: Design) -> None:
    blocks = [settings_table(design.settings), definitions_table(design.measures)]
    print_summary(Badge(f"{design.file.name}: {_size(design)}"), blocks)


def print_registration(design: Design, entry: Entry, log: Path) -> None:
    planned = [plan.name for plan in design.contrasts if not plan.exploratory]
    facts = Facts(
        [
            ("Design", f"{_size(design)}, seed {design.file.seed}"),
            ("Contrasts", "; ".join(planned) or "none"),
            ("Design hash", Code(design.hash)),
            ("Log", Code(f"{log}, entry {entry.body.number}")),
            ("Entry hash", Code(entry.hash)),
        ]
    )
    print_summary(Badge(f"Registered {design.file.name}"), [facts])


def print_validity(rows: Sequence[Validity]) -> None:
    note = (
        "Slope: of the best response, at the monopoly price. Depth: the smallest cut that raises one round's "
        "profit by 10%. Reaction: how far a static best responder follows that cut. Depth and reaction are "
        "shares of the gap from the Nash to the monopoly price."
    )
    cells = [
        [f"{row.mu:g}", *(number(value, 3) for value in (row.slope, row.depth, row.reaction))] for row in rows
    ]
    print_summary(
        Badge("The validity curve"), [Table(("mu", "Slope", "Depth", "Reaction"), cells, note=note)]
    )
