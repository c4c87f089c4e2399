"""The back of an audit's report: how the input was read, the method, and how to check the document."""

from collections.abc import Mapping, Sequence
from typing import Any

from undercut.audit.methods import stored_method
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Reading
from undercut.report.audit.summary import hashes
from undercut.report.audit.words import (
    FAMILIAR,
    INDICES,
    NAME_CHARACTERS,
    clip,
    cut_note,
    first_of,
    is_calibrated,
    label,
    sentence,
    short,
    shown_labels,
)
from undercut.report.document import Block, Bullets, Code, Facts, Paragraph, Section, Table
from undercut.report.formats import listing, shorten

MAX_NOTES = 20
MAX_SOURCES = 20
MAX_SHORTENED = 12
SAMPLES = 3
SAMPLE_CHARACTERS = 160
SETTING_CHARACTERS = 900

_TERMS = [
    ("Leader, follower", "Roles in a test, not conclusions. Each two rivals are tested in both orders."),
    (
        "p",
        "How often evidence this strong would arise if the test's starting assumption were true. It is not "
        "the probability that a seller acted independently. A corrected p allows for the many tests made.",
    ),
    ("95% interval", "A range, made so that it holds the true figure in about 95 of 100 such audits."),
]


def reading_section(result: AuditResult) -> Section:
    sides = [
        Section(f"The {name} file", _reading(reading), folded=True)
        for name, reading in result.side_readings.items()
    ]
    return Section("How the input was read", [*_reading(result.reading), _shortened(result), *sides])


def _shortened(result: AuditResult) -> Table:
    labels = shown_labels(result)
    names = [labels.get(name, name) for pair in result.firms for name in (pair.leader, pair.follower)]
    for one in result.ranked():
        names += [*(labels.get(seller, seller) for seller in one.sellers), one.market, one.product]
    cut = list(dict.fromkeys(name for name in names if len(name) > NAME_CHARACTERS))
    rows = [(short(name), clip(name)) for name in cut[:MAX_SHORTENED]]
    note = cut_note(MAX_SHORTENED, len(cut))
    return Table(["Shown as", "In full"], rows, "Long names", note, text_columns=2)


def _reading(reading: Reading) -> list[Block]:
    facts = {
        "Rows read": f"{reading.rows_read:,}",
        "Rows kept": f"{reading.rows_kept:,}",
        "Columns used": "; ".join(
            field if field == column else f"{field} from {short(column)}"
            for field, column in reading.columns.items()
        ),
        "Columns not used": listing([short(column) for column in reading.unused_columns], 12),
    }
    handled = {
        "Dropped": reading.dropped,
        "Repaired": reading.repaired,
        "Kept, but doubtful": reading.suspect,
    }
    counts = [(action, reason, f"{n:,}") for action, by in handled.items() for reason, n in by.items()]
    samples = [
        (reason, short(sample.file), f"{sample.row:,}", Code(shorten(sample.text, SAMPLE_CHARACTERS)))
        for reason, rows in reading.samples.items()
        for sample in rows[:SAMPLES]
    ]
    return [
        Facts([(name, value) for name, value in facts.items() if value]),
        Bullets(first_of(reading.warnings, MAX_NOTES), "Check before relying on this"),
        Bullets(first_of(reading.notes, MAX_NOTES), "What was assumed"),
        Table(["Handling", "Reason", "Count"], counts)
        if counts
        else Paragraph("No row was dropped or repaired."),
        Table(["Reason", "File", "Row", "As written"], samples, "Sample rows", text_columns=2),
    ]


def method_section(result: AuditResult, terms: Sequence[tuple[str, str]] = ()) -> Section:
    """`terms` stand in place of the indices."""
    terms = terms or [INDICES[name] for name in (FAMILIAR if is_calibrated(result) else INDICES)]
    hypotheses = [(label(name), sentence(text)) for name, text in result.hypotheses.items()]
    settings = [Facts(_settings(result.options), "Options"), Facts(_settings(result.parameters), "Constants")]
    blocks: list[Block] = [
        *map(Paragraph, stored_method(result.method).description),
        Bullets(first_of(result.notes, MAX_NOTES), "Notes on this audit"),
        Facts([*_TERMS, *terms], "Terms"),
        Facts(hypotheses, "What each test starts by assuming"),
        Section("Options and constants", settings, folded=True),
    ]
    return Section(f"Method {result.method}", blocks)


def _settings(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (label(name), shorten(text, SETTING_CHARACTERS))
        for name, value in values.items()
        if (text := _spell(value))
    ]


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = ((name, _spell(inner), isinstance(inner, Mapping)) for name, inner in value.items())
        return " · ".join(
            f"{name}: ({text})" if nested else f"{name}: {text}" for name, text, nested in parts if text
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(_spell, value))
    return "" if value is None else str(value)


def checking_section(result: AuditResult, document_hash: str) -> Section:
    sources = [(short(source.name), Code(source.sha256)) for source in result.sources[:MAX_SOURCES]]
    blocks: list[Block] = [
        Paragraph(
            "This report is a view of result.json, in the same folder. The document hash is that file's "
            "SHA-256, and changes if one byte of it does. The input hash stands for the tidy data and the "
            "parameters, however the files were saved."
        ),
        hashes(result, document_hash),
        Table(
            ["Source file", "SHA-256 of its bytes"], sources, note=cut_note(MAX_SOURCES, len(result.sources))
        ),
        Facts(
            [
                ("Check the hash", Code("sha256sum FOLDER/result.json")),
                ("Check it against the log", Code("undercut verify FOLDER")),
                ("Run the audit again", Code("undercut verify FOLDER --replay FILE...")),
            ],
            "Commands",
        ),
    ]
    return Section("How to check this document", blocks)
