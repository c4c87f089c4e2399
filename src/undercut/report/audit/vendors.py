"""The test for a shared pricing vendor: its effect, its event study and its assumptions."""

from functools import partial

from undercut.core.results.audit import VendorTest
from undercut.core.text import count
from undercut.report.audit.words import OUTCOMES, cut_note, short
from undercut.report.charts import Axis, PlottedSeries, ReferenceLine, Shading, line_chart
from undercut.report.document import Block, Bullets, Facts, Figure, Paragraph, Section, Table
from undercut.report.drawing import PENS
from undercut.report.formats import percent, probability, with_interval

MAX_VENDORS = 10
MONTHS_A_QUARTER = 3
ANCHOR = "vendors"

_signed = partial(percent, digits=1, signed=True)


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
        Facts([(name, value) for name, value in facts.items() if value]),
        Table(
            ["Vendor", "Sellers", "Markets in which rivals shared it"],
            rows,
            note=cut_note(len(shown), len(test.vendors)),
        ),
        Bullets(test.assumptions, "Assumptions"),
    ]
    return Section("A shared pricing vendor", blocks, OUTCOMES[test.outcome], ANCHOR)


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
