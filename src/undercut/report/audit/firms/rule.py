"""A formula on rivals' prices that reproduces a firm's own, with a chart of the one over the other."""

from collections.abc import Sequence

from undercut.core.results.audit import AuditResult
from undercut.core.results.firms import FirmPair, PriceRule
from undercut.report.audit.prices import position, time_axis
from undercut.report.audit.words import clip, first_of, market_name, name_of, price_title
from undercut.report.charts import Axis, PlottedSeries, line_chart
from undercut.report.document import Bullets, Figure
from undercut.report.drawing import INK, Pen
from undercut.report.formats import listing

MAX_OTHER_RULES = 4
MAX_RIVALS = 8
CHART_HEIGHT = 140

_REAL = Pen("#f0a066", width=5)
_GIVEN = Pen(INK, (4, 3))
"""A broad line under a thin one, so that both show where they agree."""


def rule_of(result: AuditResult, pair: FirmPair) -> PriceRule | None:
    """The follower's rule, if it is on this pair's leader or basket."""
    key = pair.follower, pair.basket or (pair.leader,)
    return next((rule for rule in result.rules if (rule.follower, rule.rivals) == key), None)


def rule_chart(result: AuditResult, rule: PriceRule | None) -> list[Figure]:
    if rule is None or not rule.points:
        return []
    times, seller = [position(point.time) for point in rule.points], name_of(result, rule.seller)
    series = [
        PlottedSeries(
            f"Charged by {seller}", times, [point.price for point in rule.points], "step", pen=_REAL
        ),
        PlottedSeries(
            "Given by the rule", times, [point.rule_price for point in rule.points], "step", pen=_GIVEN
        ),
    ]
    chart = line_chart(
        series, time_axis(rule.start, ""), Axis(price_title(result)), wide=True, height=CHART_HEIGHT
    )
    place = f" ({market_name(result, rule)})" if len(result.markets) > 1 else ""
    rivals = listing([name_of(result, rival) for rival in rule.rivals], MAX_RIVALS)
    basket = "" if rule.rival else f" The rivals are {rivals}."
    best = " where the rule fits most often" * (rule.items > 1 or rule.partial)
    caption = f"{clip(rule.summary)}{basket} The chart shows its latest changes{best}{place}."
    return [Figure(chart, f"The prices of {name_of(result, rule.follower)}, against the rule", caption)]


def other_rules(result: AuditResult, stated: PriceRule | None, reasons: Sequence[Bullets]) -> Bullets:
    """All but the one that the page has `stated`, and those of the pairs that its `reasons` quote."""
    said = {text for bullets in reasons for text in bullets.items}
    shown = [stated, *(rule_of(result, pair) for pair in result.firms if pair.summary in said)]
    summaries = [rule.summary for rule in result.rules if rule not in shown]
    title = "Other pricing rules" if any(shown) else "Pricing rules"
    if any(one.rests_on and one.rests_on[0] == "rule" and not rule_of(result, one) for one in result.firms):
        title += " (only the best for each firm)"
    return Bullets(first_of(summaries, MAX_OTHER_RULES), title)
