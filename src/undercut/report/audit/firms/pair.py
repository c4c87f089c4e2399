"""One pair of firms: its figures, its timeline and its clearest examples."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import median_low

import numpy as np

from undercut.core.results.audit import AuditResult
from undercut.core.results.firms import Example, FirmPair, PriceRule, Stretch
from undercut.core.text import count, day, is_period
from undercut.report.audit.firms import words
from undercut.report.audit.firms.rule import rule_chart, rule_of
from undercut.report.audit.prices import ChartedPrices, position, time_axis
from undercut.report.audit.words import capital, clip, item_noun, market_name, name_of, radius_km, short, wait
from undercut.report.charts import Axis, ReferenceLine, Shading, span_chart
from undercut.report.document import Block, Cell, Facts, Figure, Link, Paragraph, Section, Table, filled
from undercut.report.formats import MISSING, exact_digits, listing, percent, probability

MAX_EXAMPLES = 6
DELAY_WEIGHT = 0.1
GAP_SPANS = 8
MAX_RIVALS = 16

_PER_OUTLET = " If five outlets could follow a rise and one does, a fifth of it counts as followed."


def pair_section(
    result: AuditResult,
    at: int,
    prices: ChartedPrices | None,
    drawn: Container[str] = (),
    link: Callable[[Example], str] | None = None,
    charted: bool = True,
) -> Section:
    """`at` is the pair's position in `firms`. With `prices`, answers that lasted are preferred as examples,
    and the clearest can be `charted`.

    `drawn` holds "rule" or "timeline" if the report has already shown that chart of this pair. `link` gives
    the address of each example's own chart, where there is one.
    """
    pair = result.firms[at]
    if prices and (lasting := tuple(filter(prices.lasted, pair.examples))):
        pair = pair.model_copy(update={"examples": lasting})
    leader, follower = words.names(result, pair)
    blocks: list[Block] = [Paragraph(clip(pair.summary)), _facts(result, pair)]
    if "rule" not in drawn:
        blocks += rule_chart(result, rule_of(result, pair))
    if "timeline" not in drawn:
        blocks += timeline(result, pair, "Timeline")
    if pair.examples:
        blocks.append(_examples(result, pair, link))
        if prices and charted:
            blocks += _charted(result, pair, prices)
    return Section(f"How {follower} responds to {leader}", blocks, words.badge(pair), words.anchor(at))


def clearest(pair: FirmPair) -> Example:
    """The answer that is most like its rise, above all in size, and then in its delay."""

    def unlikeness(one: Example) -> float:
        sizes = np.log(one.follower_to / one.follower_from) / np.log(one.leader_to / one.leader_from)
        usual = pair.median_delay_s or 0
        delays = abs(one.latency_s - usual) / max(usual, pair.resolution_s, 1)
        return round(abs(float(sizes) - 1) + DELAY_WEIGHT * delays, 6)

    return min(pair.examples, key=unlikeness)


def tests_table(result: AuditResult, pairs: Sequence[FirmPair]) -> Table:
    others = any(pair.rests_on for pair in pairs)
    rows = [
        [
            *words.row_names(result, pair),
            *[words.VIEWS[pair.rests_on[0] if pair.rests_on else "answers"]] * others,
            *[words.deciding_p(pair) if pair.rests_on else probability(pair.q)] * others,
            probability(pair.p),
            probability(pair.q),
        ]
        for pair in pairs
    ]
    note = (
        "The last two columns test only the count of rises answered. They are for the delay, period or group "
        f"of {item_noun(result)}s in which it is clearest, so they can be small although the interval for "
        "all rises reaches 0%. p allows for all that were tried for the pair, and a corrected p for the "
        "other pairs too. firms.csv has them for every pair."
    )
    tests = ["Result rests on", "Its corrected p", "Answers: p", "Answers: corrected p"]
    columns = ["Leader", "Follower", *(tests if others else ["p", "Corrected p"])]
    return Table(columns, rows, note=note, text_columns=2 + others)


def _rests_on(pair: FirmPair) -> str:
    """Where the count of answers is not significant, a reader must see what is."""
    if not pair.rests_on or pair.rests_on[0] == "answers":
        return ""
    view, p = words.VIEWS[pair.rests_on[0]], words.deciding_p(pair)
    alone = f" The count of rises answered would not show it alone (corrected p: {probability(pair.q)})."
    return f"{view}{f' (corrected p: {p})' * (p != MISSING)}.{alone * (pair.q > words.SIGNIFICANT)}"


def _facts(result: AuditResult, pair: FirmPair) -> Facts:
    items = f", in {count(pair.items, words.place_noun(result, pair))}" if pair.meetings > 1 else ""
    outlets = f" and {count(pair.meetings, 'pair')} of outlets" if pair.meetings > pair.items else ""
    evidence = f"{count(pair.rises, 'rise')} by the leader in the whole history{items}{outlets}"
    rows = {
        # A pair with a basket keeps the counts of its own leader, which the basket's figures do not rest on.
        "Evidence": "" if pair.basket else evidence,
        "The rivals": listing([name_of(result, rival) for rival in pair.basket], MAX_RIVALS)
        if pair.basket
        else "",
        "The result rests on": _rests_on(pair),
        f"The one {pair.item_noun}": words.only_item(result, pair),
        "Rule": _fit(rule, pair) if (rule := rule_of(result, pair)) else "",
        "Timetables": _timetables(result, pair),
        "In step": _in_step(result, pair),
        "Against chance": _against_chance(result, pair),
        "Repeated answers": _repetition(result, pair),
        "Started": pair.since and words.dated(pair.since),
        "Stopped": pair.until and words.dated(pair.until),
        "What would settle it": pair.needed,
    }
    return Facts(filled(rows))


def _fit(rule: PriceRule, pair: FirmPair) -> str:
    chosen = f" This counts only the {pair.item_noun}s and dates that were chosen because it fits there."
    return (
        f"It gives the follower's new price at {rule.fitted:,} of {count(rule.changes, 'change')}, and at "
        f"{rule.rises_fitted:,} of {count(rule.rises, 'rise')}.{chosen * rule.partial} "
        f"With the rivals' prices from other times, a formula fits at most {percent(rule.chance)} of either."
    )


def _timetables(result: AuditResult, pair: FirmPair) -> str:
    return " ".join(
        f"{name} makes {percent(one.share)} of its rises, by size, {words.timetable(one)}"
        f"{', mostly back to one price' * one.resets}."
        for name, one in zip(words.row_names(result, pair), pair.timetables or (), strict=False)
    )


def _in_step(result: AuditResult, pair: FirmPair) -> str:
    if not (pair.in_step and pair.in_step_window_s):
        return ""
    return (
        f"By size, {words.share(pair.in_step)} of the rises were matched{words.in_step_where(pair)}, "
        f"comparing stretches of {wait(result, pair.in_step_window_s)}. This does not say who moves first."
    )


def _repetition(result: AuditResult, pair: FirmPair) -> str:
    if not (pair.bars_certificate and (found := pair.repetition)):
        return ""
    whose = "the leader's or another rival's" if found.any_rival else "the leader's"
    how = f"went to the same distance from {whose} price"
    if found.of == "delay":
        how = f"came about {wait(result, found.delay_s)} after" if found.delay_s else "came together with"
        how += f" {whose}"
    expected = f"about {found.chance:,.0f}" if found.chance >= 1 else "less than one"
    when = f"On {count(found.occasions, 'occasion')} since {day(found.since)}"
    apart = " They need not be among the answers counted above." * (pair.followed is not None)
    return f"{when}, a rise by the follower {how}. Chance would give {expected}.{apart}"


def answer_window(result: AuditResult, pair: FirmPair) -> str:
    if not pair.delay_s:
        return "at about the same recorded time"
    first, last = (wait(result, seconds) for seconds in pair.delay_s)
    # The first step of the records is the quickest that they can show.
    late = pair.delay_s[0] > pair.resolution_s and first != last
    return f"{first} to {last} later" if late else f"within {last}"


def _against_chance(result: AuditResult, pair: FirmPair) -> str:
    if pair.followed is None or pair.chance is None:
        return ""
    if words.is_vague(pair):
        low, high = map(percent, pair.share.ci)
        return f"The rises are too few for one figure. Beyond chance, the share lies within {low} to {high}."
    window = answer_window(result, pair)
    dates = f"{capital(words.when(pair))}, " if pair.since or pair.until else ""
    counted = (
        f"{percent(pair.followed)} of rises were followed {window}, where chance gives {percent(pair.chance)}"
    )
    outlets = _PER_OUTLET if pair.meetings > pair.items else ""
    part = (
        f" {capital(words.part(pair))}, it is {words.share(pair.extent_share)}." if pair.extent_share else ""
    )
    usual = " Chance takes in the timetable, so this leaves out the rises that it predicts." * bool(
        pair.timetables
    )
    return f"{dates}{counted}. Beyond chance, the share is {words.share(pair.share)}.{part}{usual}{outlets}"


def timeline(result: AuditResult, pair: FirmPair, title: str) -> list[Figure]:
    """One stretch would only repeat the figures."""
    stretches = pair.timeline
    if len(stretches) < 2:
        return []
    moments = {name: one for name, one in (("Start", pair.since), ("End", pair.until)) if one}
    doubts = [(position(one.ci[0]), position(one.ci[1])) for one in moments.values()]
    bars = _bars(stretches)
    chart = span_chart(
        [span for span, _ in bars],
        {"Followed": [one.followed for _, one in bars], "By chance alone": [one.chance for _, one in bars]},
        time_axis(result.start, ""),
        Axis("Share of rises", ".0%", domain=(0, 1)),
        rules=[ReferenceLine("x", position(one.estimate), name) for name, one in moments.items()],
        shading=Shading("95% interval of the date", doubts),
    )
    fewest, most = min(one.rises for one in stretches), max(one.rises for one in stretches)
    size = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    caption = f"Each bar pools {size} of the leader's rises, and varies by chance."
    if pair.meetings > pair.items:
        caption += " A rise counts here once for each outlet that could follow it."
    if len(bars) > len(stretches):
        caption += " One that spans a long time with few rises is drawn only at its ends."
    return [Figure(chart, title, caption)]


def _bars(stretches: Sequence[Stretch]) -> list[tuple[tuple[float, float], Stretch]]:
    """A bar across a gap in the data would claim that the firms followed each other throughout it."""
    spans = [(position(one.start), position(one.end)) for one in stretches]
    usual = median_low(end - start for start, end in spans)
    bars = []
    for (start, end), stretch in zip(spans, stretches, strict=True):
        gapped = 0 < GAP_SPANS * usual < end - start
        parts = [(start, start + usual / 2), (end - usual / 2, end)] if gapped else [(start, end)]
        bars += [(part, stretch) for part in parts]
    return bars


def _spread(pair: FirmPair) -> list[Example]:
    """Over the whole history, and with the one that is charted."""
    places = np.linspace(0, len(pair.examples) - 1, min(MAX_EXAMPLES, len(pair.examples))).round().astype(int)
    charted = pair.examples.index(clearest(pair))
    places[np.abs(places - charted).argmin()] = charted
    return [pair.examples[at] for at in places]


def _item(result: AuditResult, example: Example) -> str:
    """A market drawn around one seller adds nothing to the outlets' own names."""
    if radius_km(result):
        return short(example.product) if result.reading.products > 1 else ""
    return market_name(result, example) if len(result.markets) > 1 else ""


def _where(result: AuditResult, pair: FirmPair, example: Example) -> str:
    """The item, and the outlets where they are not simply the firms."""
    sellers = example.leader_seller, example.follower_seller
    outlets = (
        "" if sellers == (pair.leader, pair.follower) else " → ".join(name_of(result, one) for one in sellers)
    )
    item = _item(result, example)
    return ": ".join(filter(None, ["" if outlets.count(item) > 1 else item, outlets]))


def _examples(result: AuditResult, pair: FirmPair, link: Callable[[Example], str] | None) -> Table:
    examples = _spread(pair)
    places = [_where(result, pair, one) for one in examples]
    rows: list[Sequence[Cell]] = [
        [
            *([place or MISSING] if any(places) else []),
            Link(rose, link(one)) if link else rose,
            *moves,
            words.delay(result, pair, one.latency_s),
        ]
        for one, place, (rose, *moves) in zip(examples, places, _quoted_moves(examples), strict=True)
    ]
    only_outlets = not (pair.basket or any(_item(result, one) for one in examples))
    columns = [
        *(["Outlets" if only_outlets else "Where"] if any(places) else []),
        "Leader rose",
        "Its price",
        "Follower rose",
        "Its price",
        "Delay",
    ]
    note = _examples_note(examples)
    if result.scope and result.scope.firms > 2:
        note += " Other rivals may have risen before the same answer."
    if pair.resolution_s > 60:
        note += f" Delays are in whole steps of the records, of {wait(result, pair.resolution_s)}."
    return Table(columns, rows, "The clearest examples", note, text_columns=len(columns) - 1, unbroken=True)


def _examples_note(examples: Sequence[Example]) -> str:
    note = (
        "They were chosen for being clear, to look up in the source file, and need not be typical. The test "
        "also counts the rises that were not followed."
    )
    if examples and not is_period(examples[0].leader_time):
        zones = dict.fromkeys(datetime.fromisoformat(example.leader_time).tzname() for example in examples)
        note += f" Times are in {' or '.join(map(str, zones))}."
    return note


def _quoted_moves(examples: Sequence[Example]) -> list[list[str]]:
    """For each, the time and the prices of the leader's change, and then of the follower's."""
    prices = [
        p for one in examples for p in (one.leader_from, one.leader_to, one.follower_from, one.follower_to)
    ]
    digits = exact_digits(prices)
    times = [_moment(time) for one in examples for time in (one.leader_time, one.follower_time)]
    midnight = " 00:00:00" * all(time.endswith(" 00:00:00") for time in times)
    return [
        [
            _moment(one.leader_time).removesuffix(midnight),
            f"{one.leader_from:.{digits}f} to {one.leader_to:.{digits}f}",
            _moment(one.follower_time).removesuffix(midnight),
            f"{one.follower_from:.{digits}f} to {one.follower_to:.{digits}f}",
        ]
        for one in examples
    ]


def _moment(time: str) -> str:
    if is_period(time):
        return f"Period {time}"
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M:%S}"


def _charted(result: AuditResult, pair: FirmPair, prices: ChartedPrices) -> list[Block]:
    example = clearest(pair)
    item = f" ({item})" if (item := _item(result, example)) else ""
    caption = f"The marks are the rise of {day(example.leader_time)} and its answer{item}."
    first, *rest = prices.around(example, pair.resolution_s)
    return [replace(first, caption=caption), *rest]
