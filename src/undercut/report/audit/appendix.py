"""The back of an audit's report: what was not tested, how the input was read, the method and the hashes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import mode
from typing import Any, NamedTuple

from undercut.audit.methods import stored_method
from undercut.core.messages import Message, Option, Remedy
from undercut.core.results.audit import AuditResult
from undercut.core.results.base import Reading
from undercut.core.text import count, some_names
from undercut.report.audit.overview import hashes
from undercut.report.audit.words import (
    INDICES,
    NAME_CHARACTERS,
    REPLAY_COMMAND,
    VERIFY_COMMAND,
    clip,
    cut_note,
    first_of,
    label,
    market_name,
    sentence,
    short,
    shown_labels,
)
from undercut.report.document import Block, Bullets, Code, Facts, Paragraph, Section, Table, filled
from undercut.report.formats import listing, shorten

MAX_CAUSES = 25
MAX_NOTES = 20
MAX_SOURCES = 20
MAX_SHORTENED = 12
SAMPLES = 3
SAMPLE_CHARACTERS = 160
MAX_VALUES = 25

_AAC_ONLY = ("lead", "null_significance", "risk")
_TERMS = [
    ("Leader, follower", "Roles in a test, not conclusions. Each two rivals are tested in both orders."),
    (
        "p",
        "How often evidence this strong would arise if the test's starting assumption were true. It is not "
        "the probability that a seller acted independently. A corrected p allows for the many tests made.",
    ),
    ("95% interval", "A range, made so that it holds the true figure in about 95 of 100 such audits."),
]
_CORRELATION = (
    "Correlation (ppi)",
    "The correlation of two outlets' weekly price changes, or 0 if it is negative. With under three weeks of "
    "prices, the changes are daily or hourly.",
)


class _Gap(NamedTuple):
    """A test that did not run in one market, or for one pair of its sellers."""

    test: str
    reason: str
    options: tuple[str, ...] = ()
    market: int = 0
    pair: int | None = None
    """Positions in the result's markets, and in that market's pairs."""


def untested_section(result: AuditResult) -> Section:
    causes = sorted(_by_cause(result), key=lambda gaps: -len({gap.market for gap in gaps}))
    rows = [
        (listing(list(dict.fromkeys(label(gap.test) for gap in gaps)), 9), _why(gaps), _where(result, gaps))
        for gaps in causes[:MAX_CAUSES]
    ]
    intro = "None of these counts as passed." if rows else "Every test of this method ran."
    columns = ["Test or figure", "Why not, or what it needs", "Where"]
    table = Table(columns, rows, note=cut_note(MAX_CAUSES, len(causes)))
    return Section("What could not be tested or settled", [Paragraph(intro), table])


def options_for_more_tests(result: AuditResult) -> Message | None:
    """Names the options that would let the tests run which did not."""
    keys = dict.fromkeys(key for market in result.markets for one in market.untested for key in one.options)
    return _listed(list(keys)) if keys else None


def _listed(keys: Sequence[str]) -> Message:
    first, *rest = keys
    if not rest:
        return Message("{option}", code="options", option=Option(first))
    return Message("{option}, {rest}", code="options", option=Option(first), rest=_listed(rest))


def _gaps(result: AuditResult, at: int) -> list[_Gap]:
    market = result.markets[at]
    # Results that judge firms leave aac-0.3.0's own indices empty, which is no gap.
    skipped = {"status", *_AAC_ONLY} if result.scope else {"status"}
    of_pairs = []
    for place, pair in enumerate(market.pairs):
        reasons = {check.name: check.reason for check in pair.checks} | pair.reasons
        of_pairs += [
            _Gap(test, why, (), at, place) for test, why in reasons.items() if why and test not in skipped
        ]
    # A market's own list repeats its pairs' gaps as counts, and its level's gaps with their options.
    counted = {gap.test for gap in of_pairs}
    own = [_Gap(one.test, one.reason, one.options, at) for one in market.untested if one.test not in counted]
    listed = {label(gap.test) for gap in own}
    of_level = [
        _Gap(test, why, (), at) for test, why in market.level.reasons.items() if label(test) not in listed
    ]
    return [*of_level, *of_pairs, *own]


def _by_cause(result: AuditResult) -> Iterable[list[_Gap]]:
    """Groups each test's gaps over all markets and pairs, and then joins tests that give the same reason."""
    by_test: dict[Hashable, list[_Gap]] = defaultdict(list)
    for at in range(len(result.markets)):
        for gap in _gaps(result, at):
            # A single market has room for each of its own reasons.
            apart = len(result.markets) == 1 and gap.pair is None
            by_test[gap.test, gap.options, gap.reason if apart else ""].append(gap)
    by_reason: dict[Hashable, list[_Gap]] = defaultdict(list)
    for gaps in by_test.values():
        by_reason[mode(gap.reason for gap in gaps), gaps[0].options] += gaps
    return by_reason.values()


def _why(gaps: Sequence[_Gap]) -> str:
    """The commonest reason, and the options that would help."""
    reasons = [gap.reason for gap in gaps]
    reason = ("For example: " if len(set(reasons)) > 1 else "") + clip(sentence(mode(reasons)))
    if not gaps[0].options:
        return reason
    remedy = Remedy("See {options}.", code="see_options", options=_listed(gaps[0].options))
    return Message("{reason} {remedy}", code="untested", reason=reason, remedy=remedy)


def _where(result: AuditResult, gaps: Sequence[_Gap]) -> str:
    pairs = len({(gap.market, gap.pair) for gap in gaps if gap.pair is not None})
    if len(result.markets) == 1:
        return count(pairs, "pair") if pairs else "Whole market"
    markets = len({gap.market for gap in gaps})
    where = market_name(result, result.markets[gaps[0].market]) if markets == 1 else count(markets, "market")
    return f"{count(pairs, 'pair')} of outlets in {where}" if pairs else where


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
            role if role == column else f"{role} from {short(column)}"
            for role, column in reading.columns.items()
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
        Facts(filled(facts)),
        Bullets(first_of(reading.warnings, MAX_NOTES), "Check before relying on this"),
        Bullets(first_of(reading.notes, MAX_NOTES), "What was assumed"),
        Table(["Handling", "Reason", "Count"], counts)
        if counts
        else Paragraph("No row was dropped or repaired."),
        Table(["Reason", "File", "Row", "As written"], samples, "Sample rows", text_columns=2),
    ]


def method_section(result: AuditResult) -> Section:
    terms = [_CORRELATION] if result.scope else INDICES.values()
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
    return [(label(name), text) for name, value in values.items() if (text := _spell(value))]


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        # In result.json's order, since a replay draws the report from the options that it stores.
        parts = ((name, _spell(value[name]), isinstance(value[name], Mapping)) for name in sorted(value))
        return " · ".join(
            f"{name}: ({text})" if nested else f"{name}: {text}" for name, text, nested in parts if text
        )
    if isinstance(value, list | tuple):
        return some_names(list(map(_spell, value)), MAX_VALUES)
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else clip(str(value))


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
                ("Check it against the log", VERIFY_COMMAND),
                ("Run the audit again", REPLAY_COMMAND),
            ],
            "Commands",
        ),
    ]
    return Section("How to check this document", blocks)
