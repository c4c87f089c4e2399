"""Delegation and commingling: who decided each seller's prices, and from what data."""

from collections.abc import Sequence

from undercut.core.results.audit import AuditResult, FeatureScore, SellerResult
from undercut.core.results.base import Flag, Severity
from undercut.report.audit.words import clip, cut_note, label, name_of, short
from undercut.report.document import Badge, Section, Table, Tone
from undercut.report.formats import MISSING, number, percent, probability

MAX_ROWS = 25
MAX_FLAGS = 12

_SEVERITIES: dict[Severity, Tone] = {
    "critical": "alert",
    "high": "alert",
    "medium": "caution",
    "information": "neutral",
}


def sellers_section(result: AuditResult) -> Section:
    sellers = sorted(result.sellers, key=lambda seller: -(seller.risk or 0))
    flags = flag_table([flag for seller in sellers for flag in seller.flags])
    return Section(
        "How prices were decided", [flags, _delegation(result, sellers), *_commingling(result, sellers)]
    )


def flag_table(flags: Sequence[Flag]) -> Table:
    gravest = sorted(flags, key=lambda flag: list(_SEVERITIES).index(flag.severity))[:MAX_FLAGS]
    rows = [
        (
            label(flag.name),
            Badge(label(flag.severity), _SEVERITIES[flag.severity]),
            clip(flag.summary),
        )
        for flag in gravest
    ]
    note = f"Only high and critical flags bar a certificate. {cut_note(MAX_FLAGS, len(flags))}"
    return Table(["Flag", "Severity", "What was seen"], rows, "Flags", note)


def _delegation(result: AuditResult, sellers: Sequence[SellerResult]) -> Table:
    rows = [
        (
            name_of(result, seller.seller),
            f"{record.decisions:,}",
            percent(record.acceptance_rate, 1),
            f"{record.longest_streak:,}",
            percent(record.median_accepted_move, 1),
            percent(record.median_rejected_move, 1),
            probability(record.review.p),
        )
        for seller in sellers
        if (record := seller.delegation)
    ]
    columns = [
        "Seller",
        "Decisions",
        "Accepted",
        "Longest run",
        "Typical accepted move",
        "Typical rejected move",
        "p",
    ]
    note = (
        "A person who reviews recommendations tends to reject the larger moves; a small p is a sign of such "
        f"review. {cut_note(MAX_ROWS, len(rows))}"
    )
    return Table(
        columns, rows[:MAX_ROWS], "Delegation: how often an algorithm's recommendation was accepted", note
    )


def _commingling(result: AuditResult, sellers: Sequence[SellerResult]) -> list[Table]:
    screened = [
        (name_of(result, seller.seller), seller.commingling) for seller in sellers if seller.commingling
    ]
    totals = [(name, f"{record.features_screened:,}", number(record.index)) for name, record in screened]
    features = [
        (name, short(feature.name), _concerns(feature), number(feature.age_days, 0), number(feature.score))
        for name, record in screened
        for feature in record.features
    ]
    return [
        Table(
            ["Seller", "Inputs screened", "Highest score"],
            totals[:MAX_ROWS],
            "Commingling: whether a pricing model takes in competitors' non-public data",
            f"This screen reads names and tags only, not the data itself. {cut_note(MAX_ROWS, len(totals))}",
        ),
        Table(
            ["Seller", "Input", "Its name and tags suggest", "Age in days", "Score"],
            features[:MAX_ROWS],
            note=cut_note(MAX_ROWS, len(features)),
        ),
    ]


def _concerns(feature: FeatureScore) -> str:
    concerns = {
        "about competitors": feature.competitor,
        "not public": feature.non_public,
        "from a shared source": feature.shared_provenance,
        "single transactions": feature.transaction_level,
    }
    return ", ".join(text for text, present in concerns.items() if present).capitalize() or MISSING
