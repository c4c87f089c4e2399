"""The tests of the price level and of a shared vendor: each estimate, its chart and its assumptions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from undercut.core.results.audit import AuditResult, VendorTest
from undercut.core.results.base import Estimate
from undercut.core.results.level import (
    Comparison,
    Course,
    DeviationTest,
    JointTest,
    Level,
    PeerTest,
    Period,
    ReferenceTest,
    Shift,
)
from undercut.core.text import count, day
from undercut.report.audit.prices import position, time_axis
from undercut.report.audit.words import OUTCOMES, STATUSES, cut_note, label, market_name, name_of, short, span
from undercut.report.charts import Axis, PlottedSeries, ReferenceLine, Shading, line_chart
from undercut.report.document import (
    Badge,
    Block,
    Bullets,
    Cell,
    Facts,
    Figure,
    Paragraph,
    Section,
    Table,
    filled,
)
from undercut.report.drawing import BENCHMARK, PENS
from undercut.report.formats import MISSING, amount, listing, percent, probability, with_interval

MAX_SELLERS = 12
MAX_ELASTICITIES = 24
MAX_STEPS, MAX_STEPS_ON_SCREEN = 12, 500
CHARTED_SELLERS = 2
MAX_VENDORS = 10
MONTHS_A_QUARTER = 3

_signed = partial(percent, digits=1, signed=True)
_UNSETTLED = Badge("Unsettled", "caution")
_MEASURES = {
    "margin": Axis("Margin, as a share of price", "~%"),
    "price": Axis("Price"),
    "dispersion": Axis("Spread of prices across sellers", "~%"),
}


def level_sections(result: AuditResult, level: Level, charts: bool) -> list[Section]:
    sections = [_reference(level.reference, charts)] if level.reference else []
    if level.peers:
        sections.append(_peers(level.peers, charts))
    if level.deviations or level.joint:
        sections.append(_deviations(result, level.deviations, level.joint, charts))
    if level.course:
        sections.append(_change_points(level.course, charts))
    return sections


def _badge(finding: bool) -> Badge:
    return STATUSES["finding" if finding else "clear"]


def _periods(periods: Sequence[Period]) -> str:
    return listing([span(period.start, period.end) for period in periods], 4)


def _assumptions(tests: Sequence[ReferenceTest | PeerTest | DeviationTest]) -> Bullets:
    return Bullets(list(dict.fromkeys(line for test in tests for line in test.assumptions)), "Assumptions")


def _comparison(plot: Comparison, y: Axis, benchmark: str, title: str, high: Period | None = None) -> Figure:
    x = [position(time) for time in plot.times]
    runs = (list(run) for inside, run in groupby(range(len(x)), plot.in_reference.__getitem__) if inside)
    shading = Shading("Reference period", [(x[run[0]], x[min(run[-1] + 1, len(x) - 1)]) for run in runs])
    if high and not shading.spans:
        shading = Shading("Span in which it stood high", [(position(high.start), position(high.end))])
    if y is _MEASURES["dispersion"]:  # a padded axis would run below zero
        y = replace(y, domain=(0, 1.05 * max(value or 0 for value in (*plot.actual, *plot.benchmark)) or 1))
    series = [
        PlottedSeries("Actual", x, plot.actual),
        PlottedSeries(benchmark, x, plot.benchmark, pen=PENS[1]),
    ]
    return Figure(line_chart(series, time_axis(plot.times[0]), y, shading=shading, wide=True), title)


def _reference(test: ReferenceTest, charts: bool) -> Section:
    gap = test.overcharge
    allowing = f", allowing for {listing(test.controls)}" if test.controls else ""
    blocks: list[Block] = [
        Paragraph(
            f"Outside the reference period, prices were {percent(abs(gap.estimate), 1)} "
            f"{'above' if gap.estimate >= 0 else 'below'} what that period predicts{allowing}."
        )
    ]
    if charts and test.plot:
        y = Axis("Price, deflated" if "inflation" in test.controls else "Price")
        blocks.append(_comparison(test.plot, y, "Benchmark", "Actual and benchmark prices"))
    facts = {
        "Overcharge": f"{with_interval(gap, _signed)}, with its 95% interval",
        "Inflation could explain": test.inflation and f"{_signed(test.inflation)}, as no deflator was given",
        "A tax could explain": test.tax
        and f"{_signed(test.tax)}, as the sellers took a step at once and no taxes were given",
        "Corrected p": probability(test.p),
        "Compared": f"{count(test.periods, 'period')} with {test.reference_periods:,} in the reference",
        "Cost pass-through": test.pass_through
        and f"{with_interval(test.pass_through)} in the reference period",
        "Its later change": test.pass_through_change and with_interval(test.pass_through_change),
        "Well above benchmark": _periods(test.flagged),
    }
    blocks += [Facts(filled(facts)), _assumptions([test])]
    badge = (
        _UNSETTLED
        if gap.ci[0] > 0 and (test.inflation or test.tax) and not test.finding
        else _badge(test.finding)
    )
    return Section("Price level against the reference period", blocks, badge)


def _peers(tests: Sequence[PeerTest], charts: bool) -> Section:
    changes = any(test.change for test in tests)
    rows = [_peer_row(test, changes) for test in tests]
    columns = [
        "Measure",
        "Here",
        "Peers",
        "Gap",
        *(["Change in gap"] if changes else []),
        "Rank",
        "p",
        "Result",
    ]
    note = (
        "High margins or prices are evidence, and so is an unusually small spread of prices across sellers "
        "(dispersion). Margin gaps are in percentage points, the others relative. In brackets: 95% intervals."
    )
    if changes:
        note += " The change is measured from the reference period, and it is what is ranked and tested."
    blocks: list[Block] = [Table(columns, rows, note=note)]
    for test in tests:
        if charts and test.plot:
            title = f"{label(test.measure)} here and in peer markets"
            blocks.append(_comparison(test.plot, _MEASURES[test.measure], "Peer markets", title))
        if test.flagged:
            blocks.append(
                Paragraph(f"The {test.measure} stood well apart: {_periods(test.flagged)}.", small=True)
            )
    finding = any(test.finding for test in tests)
    return Section("Price level against peer markets", [*blocks, _assumptions(tests)], _badge(finding))


def _peer_row(test: PeerTest, changes: bool) -> list[Cell]:
    show = amount if test.measure == "price" else partial(percent, digits=1)
    gaps: list[Estimate | None] = [test.gap, test.change] if changes else [test.gap]
    return [
        label(test.measure),
        show(test.actual),
        show(test.benchmark),
        *(with_interval(gap, _signed) for gap in gaps),
        f"{test.rank:,} of {test.peers + 1:,}",
        probability(test.p),
        _badge(test.finding),
    ]


def _deviations(
    result: AuditResult, tests: Sequence[DeviationTest], joint: JointTest | None, charts: bool
) -> Section:
    shown = tests[:MAX_SELLERS]
    columns = [
        "Seller",
        "Usual price",
        "Best price",
        "Gain in profit",
        "Stated cost",
        "Justifying cost",
        "p",
        "Result",
    ]
    note = (
        "In brackets: 95% intervals. The justifying cost is the lowest unit cost at which no cut would gain "
        f"more than 1%. {cut_note(len(shown), len(tests))}"
    )
    blocks: list[Block] = [
        Paragraph(
            "A seller that competes does not pass up a price cut that would raise its profit. This test "
            "measures how each seller's sales respond to its price, and finds what a cut would have earned."
        ),
        *([_joint(joint)] if joint else []),
        Table(columns, [_deviation_row(result, test) for test in shown], note=note),
        _elasticities(result, shown),
        *(
            figure
            for test in tests[: CHARTED_SELLERS if charts else 0]
            for figure in _profit_curve(result, test)
        ),
        Bullets(
            [f"{name_of(result, test.seller)}: {test.caveat}" for test in shown if test.caveat], "Caveats"
        ),
        _assumptions(shown),
    ]
    badges = [*map(_deviation_badge, tests), *([_badge(True)] if joint and joint.finding else [])]
    return Section("Would a price cut have paid?", blocks, min(badges, key=lambda badge: badge.tone))


def _joint(test: JointTest) -> Facts:
    result = "a finding" if test.finding else "no finding"
    rows = [
        (
            "Sales won",
            f"{with_interval(test.response)} percent for each 1% of margin given up. Under competition it "
            f"is 1, and a finding needs the whole interval above {test.bar:g}",
        ),
        ("Mean gain in profit", with_interval(test.gain, partial(percent, digits=1))),
        ("Corrected p", f"{probability(test.p)}: {result}"),
    ]
    return Facts(rows, f"The {test.sellers:,} sellers together")


def _elasticities(result: AuditResult, tests: Sequence[DeviationTest]) -> Table:
    rows = [
        [
            name_of(result, test.seller),
            MISSING if test.pooled.products == 1 else short(line.name),
            test.pooled.promotions.capitalize(),
            with_interval(line.elasticity),
            percent(line.margin),
            f"{count(test.pooled.products, 'product')}, {count(test.pooled.markets, 'market')}",
        ]
        for test in tests
        if test.pooled
        for line in test.pooled.elasticities
    ]
    note = (
        "The elasticity is the percent change in a period's sales for a 1% rise in that price alone. The "
        "gain above is that of the firm's whole range, less sales taken from its own products and from later "
        "periods."
    )
    columns = ["Seller", "Product", "Promotions", "Elasticity", "Margin here", "Pooled over"]
    return Table(columns, rows[:MAX_ELASTICITIES], "Demand, from pooled sales", note, text_columns=3)


def _change_points(course: Course, charts: bool) -> Section:
    noun = course.measure
    said = f"The {noun} shows no sharp step."
    if steps := sum(shift.measure == noun for shift in course.shifts):
        said = f"The {noun} took {count(steps, 'lasting step')}, dated with no reference period."
    if course.high:
        said += (
            f" It stood high {'at times ' * (course.high_stretches > 1)}in the span {_periods([course.high])}"
        )
        said += ", and the history ends high." if course.ends_high else "."
        if not course.plainly_high:
            said += " That is in money, once costs or peers are allowed for, and the plot need not show it."
    if course.dispersion_plot:
        said += " The spread of prices across sellers shifted."
    blocks: list[Block] = [Paragraph(f"{said} A step is no finding: many things move a {noun}.")]
    if charts and course.plot:
        title = f"The {noun} over time"
        blocks.append(_comparison(course.plot, _MEASURES[noun], "Usual level", title, course.high))
    if charts and course.dispersion_plot:
        title = "The spread of prices over time"
        blocks.append(_comparison(course.dispersion_plot, _MEASURES["dispersion"], "Usual level", title))
    blocks.append(_steps_table([([], shift) for shift in course.shifts]))
    return Section(f"When did the {noun} change?", blocks, _UNSETTLED if course.high else None)


def dated_steps(result: AuditResult, on_screen: bool) -> Section:
    """Of all markets, since only the first few have a section of their own."""
    steps = [
        ([market_name(result, market)], shift)
        for market in result.markets
        for shift in (market.level.course.shifts if market.level.course else ())
    ]
    shown = sorted(steps, key=lambda step: step[1].p)[: MAX_STEPS_ON_SCREEN if on_screen else MAX_STEPS]
    table = _steps_table(shown, ["Market"], f"The surest first. {cut_note(len(shown), len(steps))}")
    return Section("Dated steps in all markets", [replace(table, searchable=on_screen)], folded=True)


def _steps_table(
    steps: Sequence[tuple[list[str], Shift]], places: Sequence[str] = (), note: str = ""
) -> Table:
    together = any(shift.same_day for _, shift in steps)
    rows = [
        [
            *place,
            label(shift.measure),
            day(shift.date),
            span(*shift.ci),
            *[day(shift.same_day) if shift.same_day else MISSING] * together,
            *map(
                amount if shift.measure == "price" else partial(percent, digits=1),
                (shift.before, shift.after),
            ),
            probability(shift.p),
        ]
        for place, shift in steps
    ]
    words = [*places, "Measure", "Date", "95% interval", *["All sellers at once"] * together]
    note += " Before and after are medians of the nearby periods."
    if together:
        note += " A step that all sellers take at once may be a tax, a list price or an agreement."
    return Table([*words, "Before", "After", "p"], rows, note=note.strip(), text_columns=len(words))


def _deviation_badge(test: DeviationTest) -> Badge:
    """A gain that is neither shown nor ruled out is not a pass."""
    return _badge(test.finding) if test.finding or test.bounded else _UNSETTLED


def _deviation_row(result: AuditResult, test: DeviationTest) -> list[Cell]:
    return [
        name_of(result, test.seller),
        amount(test.price),
        amount(test.best_price),
        with_interval(test.gain, partial(percent, digits=1)),
        amount(test.cost),
        MISSING if test.justifying_cost is None else amount(test.justifying_cost),
        probability(test.p),
        _deviation_badge(test),
    ]


def _profit_curve(result: AuditResult, test: DeviationTest) -> list[Figure]:
    if (curve := test.plot) is None:
        return []
    series = [
        PlottedSeries("Profit, with 95% band", curve.prices, curve.profit, low=curve.low, high=curve.high),
        PlottedSeries("Usual price", [test.price], [1], "points", pen=BENCHMARK, size=90),
    ]
    chart = line_chart(
        series,
        Axis("Own price"),
        Axis("Profit (usual price = 100%)", "~%"),
        rules=[ReferenceLine("x", test.price, f"Usual {amount(test.price)}")],
    )
    caption = (
        f"Rivals' prices are fixed. Measured from {count(test.moves, 'period')} in which the price moved "
        f"apart from theirs, {span(test.during.start, test.during.end)}."
    )
    return [Figure(chart, f"Profit against own price: {name_of(result, test.seller)}", caption)]


def vendors_in_brief(test: VendorTest) -> str:
    if test.effect is None:
        return "Could not be tested"
    effect = with_interval(test.effect, _signed)
    return f"{OUTCOMES[test.outcome].text}: an effect on price of {effect}. False findings: at most 2.5%"


def vendors_section(test: VendorTest | None, chart: bool) -> Section:
    if test is None:
        return Section("", [])
    facts = {
        "Effect of sharing": test.effect and f"{with_interval(test.effect, _signed)}, with its 95% interval",
        "p": test.p and probability(test.p),
        "Trend in the year before": test.pre_trend_p and f"p = {probability(test.pre_trend_p)}",
        "Adopting any vendor": test.adoption
        and f"{with_interval(test.adoption, _signed)}. A description: better software alone can do this",
        "Data": f"{count(test.sellers, 'seller')} in {count(test.markets, 'market')}, over "
        f"{count(test.months, 'month')}",
        "Rests on": test.effective_markets
        and f"The equivalent of {test.effective_markets:,.0f} independent markets or owners",
    }
    shown = test.vendors[:MAX_VENDORS]
    rows = [[short(use.vendor), f"{use.sellers:,}", f"{use.markets_shared:,}"] for use in shown]
    blocks: list[Block] = [
        Paragraph(
            "Better software can raise prices whichever vendor a seller's rivals use. Only a vendor that "
            "coordinates its clients makes it matter that they use the same one."
        ),
        Paragraph(test.summary),
        *(event_study(test) if chart else []),
        Facts(filled(facts)),
        Table(
            ["Vendor", "Sellers", "Markets in which rivals shared it"],
            rows,
            note=cut_note(len(shown), len(test.vendors)),
        ),
        Bullets(test.assumptions, "Assumptions"),
    ]
    return Section("A shared pricing vendor", blocks, OUTCOMES[test.outcome], "vendors")


def event_study(test: VendorTest) -> list[Figure]:
    series = []
    for name, before, pen in (("Before (the pre-trend)", True, PENS[1]), ("After", False, PENS[0])):
        if points := [point for point in test.event_study if (point.quarter < 0) == before]:
            months = [MONTHS_A_QUARTER * (point.quarter + 0.5) for point in points]
            effects, lows, highs = zip(*((p.effect.estimate, *p.effect.ci) for p in points), strict=True)
            series.append(PlottedSeries(name, months, effects, "points", lows, highs, pen))
    if not series:
        return []
    first = MONTHS_A_QUARTER * min(point.quarter for point in test.event_study)
    last = MONTHS_A_QUARTER * (max(point.quarter for point in test.event_study) + 1)
    chart = line_chart(
        series,
        Axis("Months since rivals came to share the seller's vendor", domain=(min(first, 0), last)),
        Axis("Effect on price", "~%"),
        rules=[ReferenceLine("y", 0), ReferenceLine("x", 0)],
        shading=Shading("The year before", [(min(first, 0), 0)]),
        wide=True,
    )
    caption = (
        "By quarter, against the time more than a year before, with 95% intervals. The last point stands for "
        "all later months too. If the vendor is the cause, the points before lie near zero."
    )
    return [Figure(chart, "Prices before and after rivals shared a vendor", caption)]
