"""All the pairs of firms at a glance: as arrows, as a grid of who follows whom, and as a ranked table."""

from collections import Counter
from collections.abc import Container, Sequence

from undercut.audit.following.wording import ceiling
from undercut.core.results.audit import AuditResult
from undercut.core.results.firms import FirmPair
from undercut.core.text import count
from undercut.report.audit.firms import words
from undercut.report.audit.words import capital, item_noun, name_of, wait
from undercut.report.document import Arrow, Arrows, Block, Cell, Grid, Link, Square, Table, Tiles
from undercut.report.formats import MISSING, listing, percent, shorten_name
from undercut.report.layout import SHORT_CELL

FEW_PAIRS = 6
"""Up to this many, every pair has an arrow and there is no grid."""
LEADING_PAIRS = 3
MAX_FIRMS = 14
ALWAYS_LISTED = 5
FEWEST_FOLDED = 4
SPARSE_GRID = 0.2
UPRIGHT_FIRMS = 6
NAME_CHARACTERS = 48
ROW_CHARACTERS, COLUMN_CHARACTERS = 32, 18

_IN_BASKET, _BY_SIZE, _LARGE, _UNSURE = "†", "‡", "§", "¶"
_IN_PART = "*"
_MARKS = {
    "*": "* An innocent cause explains it.",
    _IN_BASKET: "† The result is for these rivals' combined price, so there is no figure for each.",
    _BY_SIZE: "‡ The share in step instead, perhaps only in some places.",
    _LARGE: "§ Of the large rises.",
    _UNSURE: "¶ This share alone is not significant, once the other pairs are allowed for.",
    "?": "“?” is too uncertain to state.",
}


def pictures(result: AuditResult, anchors: Container[str]) -> list[Block]:
    """A pair whose anchor is among `anchors` links to its details."""
    links = [link if (link := words.anchor(at)) in anchors else "" for at in range(len(result.firms))]
    if len(result.firms) <= FEW_PAIRS:
        repeated = words.basket_repeats(result.firms)
        shown = [at for at in range(len(result.firms)) if at not in repeated]
        return [_arrows(result, shown, links, f"{words.BEYOND_CHANCE} In brackets: 95% intervals.")]
    grid = _grid(result, links)
    filled = sum(square is not None for row in grid.squares for square in row)
    sparse = filled < SPARSE_GRID * len(grid.rows) * len(grid.columns)
    shown = words.leading(result.firms)[: FEW_PAIRS if sparse else LEADING_PAIRS]
    note = f"{len(shown)} of {len(result.firms):,} pairs, highest ranked first. In brackets: 95% intervals."
    if shown and not sparse:
        return [_arrows(result, shown, links, note), grid]
    # Where each firm meets only a few others, or no pair has a figure, a grid would say next to nothing.
    firms = len({name for pair in result.firms for name in (pair.leader, pair.follower)})
    tally = [(count(pairs, "pair"), status.badge.text) for status, pairs in words.tally(result.firms).items()]
    return [
        Tiles([(f"{firms:,}", "firms compared"), *tally]),
        _arrows(result, shown, links, f"{note} {words.BEYOND_CHANCE}"),
    ]


def _arrows(result: AuditResult, shown: Sequence[int], links: Sequence[str], note: str) -> Arrows:
    pairs = [result.firms[at] for at in shown]
    timetabled = {frozenset((pair.leader, pair.follower)) for pair in pairs if pair.timetables}
    arrows = [
        _arrow(result, pair, links[at], frozenset((pair.leader, pair.follower)) in timetabled)
        for at, pair in zip(shown, pairs, strict=True)
    ]
    in_step = list(filter(words.shows_in_step, pairs))
    explained = f" {words.in_step_note(result, in_step)}" * bool(in_step)
    return Arrows(arrows, ("Raises its price", "Rival that may follow"), note + explained)


def _arrow(result: AuditResult, pair: FirmPair, link: str, timetabled: bool) -> Arrow:
    """`timetabled` says that the two firms keep a timetable, which only their reverse pair may record."""
    leader, follower = (
        shorten_name(result.labels.get(name, name), NAME_CHARACTERS) for name in (pair.leader, pair.follower)
    )
    if pair.basket:
        leader = words.row_names(result, pair)[0]
    if words.is_vague(pair):
        rises = count(pair.rises, "rise") if pair.rises else "no rise"
        return Arrow(
            leader, follower, 0, "Too few rises for a figure", f"{rises} to judge by", words.badge(pair), link
        )
    figure, what = words.main_figure(pair)
    low, high = map(percent, figure.ci)
    above, below = f"{percent(figure.estimate)} {what} ({low} to {high})", _manner(result, pair)
    if timetabled and pair.in_step and not pair.timetables:
        below += f"; {percent(pair.in_step.estimate)} in step"
    return Arrow(leader, follower, figure.estimate, above, below, words.badge(pair), link)


def _manner(result: AuditResult, pair: FirmPair) -> str:
    if words.is_bounded(pair):
        return f"at most {ceiling(pair.bound)} followed within {wait(result, pair.longest_delay_s)}"
    if pair.is_cleared:
        return f"explained by {words.CAUSES.get(pair.cause, 'a common cause')}, so not counted as following"
    counted = percent(pair.share.estimate)
    if pair.timetables:
        return f"both rise {words.shared_timetable(pair)}; beyond that, {counted} followed"
    delay = words.usual_delay(result, pair)
    parts = [
        f"{words.part(pair)} (of all rises, {counted})" if pair.least_size else words.share_in_part(pair),
        {MISSING: "", words.UNORDERED: "who moves first is not known"}.get(delay, f"usually after {delay}"),
        words.when(pair),
    ]
    if words.shows_in_step(pair) and not pair.extent_share:
        # The delay is that of the rises that were answered, which are far fewer than those in step.
        parts = [f"{counted} followed rise by rise", parts[1]]
    if pair.repetition and pair.is_strong and words.main_figure(pair)[0].estimate < words.MOST_RISES:
        parts.append(f"with the same answer on {count(pair.repetition.occasions, 'occasion')}")
    return ", ".join(filter(None, parts)) or f"{count(pair.rises, 'rise')} to judge by"


def _square(result: AuditResult, pair: FirmPair, link: str) -> Square:
    leader, follower = words.names(result, pair)
    badge, (figure, what) = words.badge(pair), words.main_figure(pair)
    description = f"How {follower} responds to {leader}: {badge.text.lower()}"
    if pair.basket:
        return Square(_IN_BASKET, badge.tone, figure.estimate, description, link, badge.hue)
    text = "?" if words.is_vague(pair) else percent(figure.estimate)
    if figure is not pair.share:
        text += _BY_SIZE if figure is pair.in_step else _LARGE
        description += f", {words.share(figure)} {what}"
    elif pair.rises:
        description += f", {words.share_followed(pair)} of {count(pair.rises, 'rise')}"
    if pair.is_cleared and pair.cause and text != "?":
        text += "*"
    if pair.bars_certificate and figure is pair.share and pair.q > words.SIGNIFICANT:
        text += _UNSURE
    return Square(text, badge.tone, figure.estimate, description, link, badge.hue)


def _that_matter(pairs: Sequence[FirmPair]) -> list[str]:
    """The firms of the gravest pairs, and then the largest."""
    sizes: Counter[str] = Counter()
    for pair in pairs:
        sizes[pair.leader] += pair.meetings
        sizes[pair.follower] += pair.meetings
    grave = [name for pair in pairs if pair.bars_certificate for name in (pair.leader, pair.follower)]
    return list(dict.fromkeys([*grave, *sorted(sizes, key=lambda name: (-sizes[name], name))]))


def _grid(result: AuditResult, links: Sequence[str]) -> Grid:
    everyone = _that_matter(result.firms)
    hub = next(
        (firm for firm in everyone[:3] if all(firm in (one.leader, one.follower) for one in result.firms)),
        None,
    )
    firms = [firm for firm in everyone if firm != hub][:MAX_FIRMS]
    kept = {hub, *firms}
    squares = {
        (pair.leader, pair.follower): _square(result, pair, link)
        for pair, link in zip(result.firms, links, strict=True)
        if pair.leader in kept and pair.follower in kept
    }
    names = [result.labels.get(firm, firm) for firm in firms]
    rows = [shorten_name(name, ROW_CHARACTERS) for name in names]
    if hub is not None:
        # One firm is in every pair, as a client is, so a square grid would be nearly empty.
        corner, centre = ("Rival", "Direction"), name_of(result, hub)
        columns = [f"{centre} follows the rival", f"The rival follows {centre}"]
        cells = [[squares.get((firm, hub)), squares.get((hub, firm))] for firm in firms]
    else:
        corner, columns = ("Leader", "Follower"), rows
        cells = [[squares.get((leader, follower)) for follower in firms] for leader in firms]
        if len(firms) > UPRIGHT_FIRMS and max(map(len, names)) > COLUMN_CHARACTERS:
            rows = [f"{at}. {name}" for at, name in enumerate(rows, start=1)]
            columns = [f"{at}. {_cut(name, COLUMN_CHARACTERS - 4)}" for at, name in enumerate(names, start=1)]
    drawn = [square for row in cells for square in row if square]
    shown = len(firms) + (hub is not None)
    in_step = [
        pair
        for pair in result.firms
        if (square := squares.get((pair.leader, pair.follower))) and _BY_SIZE in square.text
    ]
    notes = [
        _which(result, shown, len(everyone)),
        words.BEYOND_CHANCE,
        *(note for mark, note in _MARKS.items() if any(mark in square.text for square in drawn)),
        words.in_step_note(result, in_step) if in_step else "",
        "A blank means that the two never met."
        if len(drawn) < len(firms) * (len(columns) - (hub is None))
        else "",
    ]
    statuses = words.tally(pair for pair in result.firms if (pair.leader, pair.follower) in squares)
    legend = [status.badge for status in statuses]
    title = f"Who follows whom: the share of rises followed{f' or in step ({_BY_SIZE})' * bool(in_step)}"
    note = " ".join(filter(None, notes))
    return Grid(rows, columns, cells, corner, legend, title, note, upright=len(columns) <= UPRIGHT_FIRMS)


def _cut(name: str, limit: int) -> str:
    """For a numbered name, which its number tells from the others."""
    return name if len(name) <= limit else f"{name[: limit - 1].rstrip()}…"


def _which(result: AuditResult, shown: int, total: int) -> str:
    if shown == total:
        return ""
    grave = {name for pair in result.firms if pair.bars_certificate for name in (pair.leader, pair.follower)}
    chosen = "those of the highest ranked pairs" + ("" if len(grave) >= shown else ", and then the largest")
    return f"{shown} of {total:,} firms are shown: {chosen if grave else 'the largest'}."


def leading_pairs(result: AuditResult, limit: int, anchors: Container[str] = (), fold: bool = True) -> Table:
    """Pairs too thin for any figure are only counted. With `fold`, so is a long run that shows nothing."""
    in_baskets = words.basket_repeats(result.firms)
    pairs = {at: pair for at, pair in enumerate(result.firms) if at not in in_baskets}
    telling = {at: pair for at, pair in pairs.items() if not words.is_vague(pair)}
    alike = {at: pair for at, pair in list(telling.items())[ALWAYS_LISTED:] if words.is_quiet(pair)}
    folded = alike if fold and len(alike) >= FEWEST_FOLDED else {}
    repeated = words.mirrors(result.firms) if fold else set()
    listed = [at for at in telling if at not in folded and at not in repeated]
    joined = any(len(name) > SHORT_CELL for at in listed[:limit] for name in words.names(result, telling[at]))
    rows = [_pair_row(result, telling[at], words.anchor(at), anchors, joined) for at in listed[:limit]]
    used = [name for name in (rows[0] if rows else ()) if any(row[name] != MISSING for row in rows)]
    note = "Rises are those of the whole history. Shares followed are beyond chance, with 95% intervals."
    if "In step" in used:
        note += f" {words.in_step_note(result, (telling[at] for at in listed[:limit]))}"
    if any(str(row["In step"]).endswith(_IN_PART) for row in rows):
        note += f" {_IN_PART} Only lately, or only in some {item_noun(result)}s."
    if sum(pair.bars_certificate for pair in pairs.values()) > FEW_PAIRS:
        note += f" {words.RANKING}"
    if "At most" in used:
        note += " “At most” holds up to the delay beside it."
    shown = set(listed[:limit])
    note += _left_out([pair for at, pair in enumerate(result.firms) if at not in shown])
    if repeats := len(repeated) + len(in_baskets):
        note += f" A row would only repeat another for {count(repeats, 'pair')}."
    return Table(used, [[row[name] for name in used] for row in rows], note=note, text_columns=3 - joined)


def _left_out(pairs: Sequence[FirmPair]) -> str:
    """By result, so that with the table's rows they add up to page one's counts."""
    if not pairs:
        return ""
    tally = [f"{number:,} “{status.badge.text}”" for status, number in words.tally(pairs).items()]
    said = f" Only in firms.csv: {count(len(pairs), 'more pair')} ({listing(tally, len(tally))})."
    if bounds := [pair.bound for pair in pairs if words.is_bounded(pair)]:
        said += f" In the cleared ones, at most {ceiling(max(bounds))} of rises were followed."
    return said


def _pair_row(
    result: AuditResult, pair: FirmPair, link: str, anchors: Container[str], joined: bool
) -> dict[str, Cell]:
    """Long names are `joined` in one column, since two would each be too narrow to read."""
    leader, follower = words.row_names(result, pair)
    heading, name = ("Leader → follower", f"{leader} → {follower}") if joined else ("Follower", follower)
    return {
        **({} if joined else {"Leader": leader}),
        heading: Link(name, link) if link in anchors else name,
        "Result": words.badge(pair),
        **pair_figures(result, pair),
    }


def pair_figures(result: AuditResult, pair: FirmPair) -> dict[str, str]:
    """By heading, for any list of pairs."""
    most = f"{ceiling(pair.bound)} ({wait(result, pair.longest_delay_s)})"
    dates = words.when(pair) if pair.since or pair.until else ""
    return {
        "Rises": MISSING if pair.basket else f"{pair.rises:,}",
        "Share followed": words.share_followed(pair),
        "In step": f"{percent(pair.in_step.estimate)}{_IN_PART * bool(words.in_step_where(pair))}"
        if pair.in_step
        else MISSING,
        "At most": most if words.is_bounded(pair) else MISSING,
        "Usual delay": words.usual_delay(result, pair),
        "Extent": capital(", ".join(filter(None, [words.share_in_part(pair), dates]))) or MISSING,
    }
