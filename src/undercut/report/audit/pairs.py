"""How each seller responds to each rival: indices beside chance, tests, and the price changes behind them."""

from collections.abc import Sequence
from datetime import datetime

from undercut.core.results.audit import AuditResult, Indices, PairResult
from undercut.core.results.markets import ChanceIndices, Episode
from undercut.core.text import count
from undercut.report.audit.pair_charts import pair_figures
from undercut.report.audit.words import (
    FAMILIAR,
    INDICES,
    STATUSES,
    cut_note,
    is_calibrated,
    is_period,
    label,
    sentence,
    short,
    wait,
)
from undercut.report.document import Block, Cell, Figure, Paragraph, Section, Table
from undercut.report.formats import MISSING, number, percent, probability

MAX_EPISODES = 10
MAX_DIGITS = 14

_STATUS_NOTES = {
    "responsive": "Responsive: it follows as competitors do, which is no bar to a certificate.",
    "untested": "The figures of a pair that was not tested count neither for nor against it.",
}


def by_evidence(pairs: Sequence[PairResult]) -> list[PairResult]:
    def strength(pair: PairResult) -> tuple[float, ...]:
        excess = pair.conduct.excess.estimate if pair.conduct and pair.conduct.excess else 0
        return list(STATUSES).index(pair.status), -(pair.indices.risk or 0), pair.smallest_q or 1, -excess

    return sorted(pairs, key=strength)


def _index(result: AuditResult, indices: Indices | ChanceIndices, name: str) -> str:
    value = getattr(indices, name)
    if name == "median_latency_s":
        return wait(result, value)
    return percent(value) if name in ("follow_rate", "floor_rigidity") else number(value)


def pair_table(result: AuditResult, pairs: Sequence[PairResult], limit: int) -> Table:
    calibrated = is_calibrated(result)
    names = FAMILIAR if calibrated else (*FAMILIAR, "risk")

    def beside_chance(pair: PairResult, name: str) -> str:
        observed = _index(result, pair.indices, name)
        chance = _index(result, pair.conduct.chance, name) if pair.conduct else MISSING
        return observed if MISSING in (observed, chance) else f"{observed} ({chance})"

    rows: list[list[Cell]] = [
        [
            short(pair.leader),
            short(pair.follower),
            STATUSES[pair.status],
            *(beside_chance(pair, n) for n in names),
        ]
        for pair in pairs[:limit]
    ]
    notes = [
        "In brackets: what chance alone gives." if calibrated else "",
        "A dash is a figure that could not be computed." if any(MISSING in row for row in rows) else "",
        *(_STATUS_NOTES.get(status, "") for status in dict.fromkeys(pair.status for pair in pairs[:limit])),
        cut_note(limit, len(pairs), "pairs.csv"),
    ]
    columns = ["Leader", "Follower", "Result", *("PPI" if name == "ppi" else label(name) for name in names)]
    return Table(
        columns, rows, "How each seller responds to each rival", " ".join(filter(None, notes)), text_columns=2
    )


def pair_section(result: AuditResult, pair: PairResult, close_up: Sequence[Figure]) -> Section:
    blocks = [
        *_introduction(result, pair),
        *close_up,
        *pair_figures(result, pair),
        _indices(result, pair),
        _episodes(result, pair),
        Section("Statistical tests", [_checks(pair)], folded=True),
    ]
    return Section(_title(pair), blocks, STATUSES[pair.status])


def brief_section(result: AuditResult, pair: PairResult) -> Section:
    """A finding's size and the price changes behind it."""
    blocks = [*_introduction(result, pair), _episodes(result, pair)]
    return Section(_title(pair), blocks, STATUSES[pair.status], folded=True)


def _title(pair: PairResult) -> str:
    return f"How {short(pair.follower)} responds to {short(pair.leader)}"


def _introduction(result: AuditResult, pair: PairResult) -> list[Block]:
    conduct = pair.conduct
    if conduct is None or conduct.excess is None or conduct.delay_s is None:
        return []
    earliest, latest = (wait(result, seconds) for seconds in conduct.delay_s)
    delay = f"between {earliest} and {latest} later" if conduct.delay_s[0] else f"within {latest}"
    low, high = (percent(end) for end in conduct.excess.ci)
    text = (
        f"The leader made {count(conduct.rises, 'price rise')} and {count(conduct.cuts, 'cut')}. Of the "
        f"rises that chance would leave unanswered, the follower answered "
        f"{percent(conduct.excess.estimate)} {delay} (95% interval: {low} to {high})."
    )
    return [Paragraph(f"{text} {pair.reasons.get('status', '')}".strip())]


def _indices(result: AuditResult, pair: PairResult) -> Table:
    rows = []
    for name in FAMILIAR if pair.conduct else INDICES:
        title, meaning = INDICES[name]
        if getattr(pair.indices, name) is None:
            meaning = (
                f"Not computed. {sentence(pair.reasons[name])}" if name in pair.reasons else "Not computed."
            )
        chance = [_index(result, pair.conduct.chance, name)] if pair.conduct else []
        rows.append([title, _index(result, pair.indices, name), *chance, meaning])
    return Table(["Index", "Observed", *(["Chance alone"] if pair.conduct else []), "Meaning"], rows)


def _checks(pair: PairResult) -> Table:
    rows = [
        (label(check.name), f"{check.n:,}", probability(check.p), probability(check.q))
        for check in pair.checks
        if check.p is not None
    ]
    skipped = [f"Not tested: {label(c.name)}. {sentence(c.reason)}" for c in pair.checks if c.reason]
    return Table(["Test", "Sample", "p", "Corrected p"], rows, note=" ".join(skipped))


def _episodes(result: AuditResult, pair: PairResult) -> Table:
    episodes = pair.conduct.episodes[:MAX_EPISODES] if pair.conduct else ()
    rows = [
        [*moves, wait(result, one.latency_s)]
        for one, moves in zip(episodes, quoted_moves(episodes), strict=True)
    ]
    columns = ["Leader moved at", "Its price", "Follower moved at", "Its price", "Wait"]
    return Table(columns, rows, "The price changes behind it", examples_note(episodes))


def examples_note(episodes: Sequence[Episode]) -> str:
    note = "Examples to look up in the source file. The test counts every change, followed or not."
    if episodes and not is_period(episodes[0].leader_time):
        zones = dict.fromkeys(datetime.fromisoformat(episode.leader_time).tzname() for episode in episodes)
        note += f" Times are in {' or '.join(map(str, zones))}."
    return note


def quoted_moves(episodes: Sequence[Episode]) -> list[list[str]]:
    """For each, the time and the prices of the leader's change, and then of the follower's."""
    prices = [
        p for one in episodes for p in (one.leader_from, one.leader_to, one.follower_from, one.follower_to)
    ]
    # Every digit that the file has, and as many for each price.
    digits = next((n for n in range(MAX_DIGITS) if all(round(p, n) == p for p in prices)), MAX_DIGITS)
    return [
        [
            _moment(one.leader_time),
            f"{one.leader_from:.{digits}f} to {one.leader_to:.{digits}f}",
            _moment(one.follower_time),
            f"{one.follower_from:.{digits}f} to {one.follower_to:.{digits}f}",
        ]
        for one in episodes
    ]


def _moment(time: str) -> str:
    if is_period(time):
        return f"Period {time}"
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
