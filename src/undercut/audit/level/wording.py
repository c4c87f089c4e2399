"""What the level tests tell a reader: why one could not run, what it assumes, and what it found.

These sentences are stored in results, so they name no flag. A `Reason` carries its options beside its text.
"""

from collections.abc import Sequence

from undercut.audit.case import Series
from undercut.audit.level.common_steps import CommonStep
from undercut.audit.level.constants import USELESS_GAIN
from undercut.audit.level.real_prices import PriceAdjustment, yearly_inflation
from undercut.audit.level.verdict import Reason
from undercut.audit.timeline import Timeline
from undercut.core.results.base import Estimate, Flag
from undercut.core.results.level import (
    Course,
    DeviationTest,
    GainBound,
    JointTest,
    Measure,
    OverchargeBound,
    PeerTest,
    ReferenceTest,
    Shift,
    Variation,
)
from undercut.core.text import count

MOST_SHIFTS_QUOTED = 3

HYPOTHESES = {
    "overcharge": "Prices outside the reference period are no higher than that period predicts.",
    "peers": "The market's margin is no higher, and its dispersion no lower, than chance makes a peer's.",
    "profitable_deviation": "No cut in a seller's price alone would raise its profit by more than 1%.",
    "margin_shift": "The margin has no lasting step, though it may drift and wander.",
}

OUTCOME_ONLY = "This is evidence on the outcome, not on how it came about."
LOW_MARGIN = "Prices here are low for the peers, so their likeness is put down to competition."

_NOUNS = {"margin": "margin", "price": "price", "dispersion": "spread of prices"}
_PEER_NOUNS = _NOUNS | {"dispersion": "spread of prices across sellers"}
_PROMOTIONS = {
    "none": "The firm's price moves were not timed to demand.",
    "recorded": "The controls record the advertising of promotions, but for a sign on the shelf.",
    "unrecorded": "No control records promotions, so a finding must hold on regular prices alone.",
}
_WHOLE_COST = "The cost is the whole cost of one more sale, and the seller could have supplied more."
_NAME_SHIFTERS = "Name the columns that shift demand as controls, or those that shift costs as instruments."
_SHIFTERS = ("control", "instrument")
_NEEDS_CONTROLS = "Columns that record promotions and whatever else shifts demand, named as controls."
_NEEDS_INDEX = "A price index, such as consumer prices."

# Why a comparison could not run

NO_REFERENCE = Reason(
    "no_reference", "Name a period known to be competitive, and supply costs if you can.", ("reference",)
)
ALL_IN_REFERENCE = Reason(
    "all_in_reference", "All of this market's prices lie in the reference period. Add prices from outside it."
)
NO_PEERS_OPTION = Reason(
    "peers_not_asked",
    "Put comparable markets in the file, named in a 'market' column, and ask for them to be compared.",
    ("peers",),
)
NO_PEERS = Reason(
    "no_peers", "No other market sells this product. Add comparable markets, named in a 'market' column."
)
NO_DISPERSION = Reason(
    "no_dispersion",
    "Dispersion needs two owners here and in the peers, or a column that records it.",
    ("dispersion",),
)
PEERS_NOT_DISPERSED = Reason(
    "peers_not_dispersed", "Sellers in the peer markets charge one price, so no dispersion could be lower."
)

# Why demand could not be measured

NO_RIVALS = Reason("no_rivals", "It needs a rival's prices, in the same market.")
NO_SALES = Reason("no_sales", "The 'quantity' column shows no sales.")
UNEVEN_SALES = Reason("uneven_sales", "Pooling a firm's sales needs them by the day, week or month.")
NO_MARGIN = Reason(
    "no_margin",
    "The usual price is hardly above the cost, or is below it. Check that both are in the same units.",
)
NEVER_APART = Reason(
    "never_apart",
    "The price seldom or never moved apart from rivals' prices, so the data cannot show what a cut would "
    "earn. A high, steady price is not ruled out. Price experiments, costs that differ between sellers over "
    "time, or an instrument would allow the test.",
    ("instrument",),
)
NEVER_CUT = Reason(
    "never_cut",
    "The price never fell below its usual level on its own, so the data cannot show what a cut would earn. "
    "A high, steady price is not ruled out. Experiments with lower prices would allow the test.",
)
IMPRECISE = Reason(
    "imprecise",
    "The price moved too little, for the noise in sales, to show what a cut would earn. A high, steady price "
    "is not ruled out. More or deeper experiments with lower prices would allow the test.",
)
FLAT_DEMAND = Reason(
    "flat_demand",
    "Sales seem to answer the price too little for any seller to have chosen it. Prices may be following "
    f"demand, which hides a gain, or the cost may be overstated. {_NAME_SHIFTERS}",
    _SHIFTERS,
)
CONFOUNDED = Reason(
    "confounded",
    f"Sales rise when rivals cut their prices, so something else moves both. {_NAME_SHIFTERS}",
    _SHIFTERS,
)
NO_SLOPE = Reason(
    "no_slope",
    f"Sales do not fall when the price rises, so this is not a demand curve. {_NAME_SHIFTERS}",
    _SHIFTERS,
)
BOUNDS_NOTHING = Reason(
    "bounds_nothing",
    f"The gain from a cut could be {USELESS_GAIN:.0%} of profit or more, so the estimate bounds nothing. "
    "More periods, or more stores, would allow the test.",
)
HIGH_STRETCH = Reason(
    "high_stretch", "Margins stood well above their usual size for a time, and the gain then is not bounded."
)

# Why a test that found nothing does not clear the market

NEAR_A_FINDING = Reason(
    "near_finding", "The price level looks high, but the evidence falls short of a finding."
)
SHALLOW_CUTS = Reason("shallow_cuts", "The cuts observed are too small to rule out a gain from a deeper one.")
WIDE_SWINGS = Reason(
    "wide_swings", "The price is often so far above its usual level that a cut would pay at those times."
)
PRICES_FOLLOW_DEMAND = Reason(
    "prices_follow_demand",
    f"Prices seem to follow demand, which can hide a gain. {_NAME_SHIFTERS}",
    _SHIFTERS,
    _NEEDS_CONTROLS,
)
LATER_REFERENCE = Reason(
    "later_reference",
    "The reference period comes later, so inflation may be hiding an overcharge. Supply a price index.",
    ("deflator",),
    _NEEDS_INDEX,
)
NOT_BOUNDED = Reason(
    "not_bounded",
    "Costs and sales were given, but demand is not measured well enough to rule out a high price. More "
    "periods, more stores or experiments with lower prices would settle it.",
)
LEVEL_OPEN = Reason(
    "level_open",
    "Costs and sales were given, but they do not show what a price cut would earn, so a high, steady price "
    "is not ruled out. Experiments with lower prices would settle it.",
)
UNRECORDED_PROMOTIONS = Reason(
    "unrecorded_promotions",
    "Sales answer promotions so well that a lasting cut might pay, but advertising could be the cause. Name "
    "the columns that record features and displays as controls.",
    ("control",),
    _NEEDS_CONTROLS,
)
PART_OF_RANGE = Reason(
    "part_of_range", "Prices moved too little to measure demand for part of the firm's range."
)
HIGH_MARGIN_STORE = Reason(
    "high_margin_store",
    "The margin here is well above the firm's usual one, so its average does not clear this market.",
)
HIGH_MARGIN_PRODUCT = Reason(
    "high_margin_product",
    "A cut in this product might pay, though the firm is judged on its whole range. Audit the product alone "
    "to test that.",
    ("only",),
    "An audit of this product alone.",
)


def short_reference(needed: str) -> Reason:
    text = f"The reference period holds too few of this market's prices. It needs {needed} of them."
    return Reason("short_reference", text, ("reference",))


def few_peers(needed: int) -> Reason:
    text = f"It takes {needed} peer markets with prices at the same time, or one and a reference period."
    return Reason("few_peers", text, ("reference",))


def few_shared_periods(needed: int) -> Reason:
    text = f"It takes {needed} periods, of a day or more, with prices both here and in peer markets."
    return Reason("few_shared_periods", text)


def few_periods(needed: int) -> Reason:
    text = f"It needs {needed} periods, outside any reference, with a cost, a quantity and a rival's price."
    return Reason("few_periods", text)


def needs_columns(outlets: Sequence[Series]) -> Reason:
    lacks_cost = any(series.cost is None for series in outlets)
    lacks_sales = not lacks_cost or any(series.quantities is None for series in outlets)
    wanted = ["a 'cost' column or a file of costs"] * lacks_cost + ["a 'quantity' column"] * lacks_sales
    text = f"It needs {', and '.join(wanted)}, filled in for each seller under audit."
    return Reason("needs_columns", text, ("costs",) * lacks_cost + ("quantity",) * lacks_sales)


def periods_left_out(tested: int, priced: int) -> Reason:
    return Reason(
        "periods_left_out",
        f"The overcharge could be tested in only {tested:,} of the {priced:,} periods outside the reference. "
        "Costs, controls and any peers must cover the rest too.",
    )


def too_loose(ceiling: float) -> Reason:
    return Reason(
        "too_loose",
        f"The comparison is too loose to rule out prices {ceiling:.1%} too high. A longer reference period, "
        "more peer markets or costs would tighten it.",
        ("reference", "costs"),
        "Costs, a longer reference period or more peer markets.",
    )


def could_be_inflation(test: ReferenceTest) -> Reason:
    return Reason(
        "could_be_inflation",
        f"Prices stood {percent(test.overcharge)} above what the reference period predicts, but inflation of "
        f"{_rate(test)} could explain {test.inflation or 0:.1%}. Supply a price index.",
        ("deflator",),
        _NEEDS_INDEX,
    )


def could_be_tax(test: ReferenceTest, start: float, timeline: Timeline) -> Reason:
    inflation = f", and inflation {test.inflation:.1%}" if test.inflation else ""
    return Reason(
        "could_be_tax",
        f"Prices stood {percent(test.overcharge)} above what the reference period predicts. But the sellers "
        f"took a step at once about {timeline.day_label(start)}, as they would for a tax, a list price or an "
        f"agreement. A tax could explain {test.tax or 0:.1%}{inflation}. Supply a file of taxes; if none "
        "changed, one row with a duty of 0 says so.",
        ("taxes",),
        "A file of the taxes in force, even if none changed.",
    )


def high_margin(course: Course, adjustment: PriceAdjustment, referenced: bool, timeline: Timeline) -> Reason:
    assert course.high is not None
    start, end = _day(course.high.start, timeline), _day(course.high.end, timeline)
    noun = course.measure
    if course.high_stretches > 1:
        when = f"The {noun} stood high at times from {start}{', and ends high' * course.ends_high}"
    elif course.ends_high:
        when = f"The {noun} has stood high since about {start}"
    else:
        when = f"The {noun} stood high from about {start} to {end}"
    when += "." if course.plainly_high else ", though only once costs or peers are allowed for."
    causes = {"costs": "costs"} if noun == "price" else {}
    causes |= {"inflation": "deflator"} if adjustment.index is None else {}
    causes |= {} if adjustment.taxed else {"taxes": "taxes"}
    causes |= {"demand": "control"}
    remedy = "" if referenced else ", or name a period known to be competitive"
    return Reason(
        "high_margin",
        f"{when} {_joined([*causes], 'or').capitalize()} may explain that. Supply the figures{remedy}.",
        (*causes.values(), *["reference"] * (not referenced)),
        "Data that explain the high level, or a period known to be competitive.",
    )


def common_step(step: CommonStep, adjustment: PriceAdjustment, timeline: Timeline) -> Reason:
    everyone = "Both" if step.sellers == 2 else f"All {step.sellers:,}"
    who = f"{step.sellers:,} of {step.trading:,}" if step.sellers < step.trading else everyone
    lacking = {
        "costs": ("costs", not step.costed),
        "taxes": ("taxes", not adjustment.taxed),
        "deflator": ("a price index", adjustment.index is None),
    }
    wanted = {option: noun for option, (noun, lacks) in lacking.items() if lacks}
    remedy = (
        f"Nothing on file explains it. Supply {_joined([*wanted.values()], 'or')} for that time."
        if wanted
        else "The costs, taxes and price index on file do not explain it."
    )
    return Reason(
        "common_step",
        f"{who} sellers raised their prices by about {step.size:.0%} around {timeline.day_label(step.time)}, "
        f"and did not soon take the rise back. {remedy}",
        tuple(wanted),
        "Costs, taxes or a price index that explain the rise that the sellers took together.",
    )


# What a certificate rules out


def overcharge_ruled_out(bounds: Sequence[OverchargeBound]) -> str:
    benchmarks = {"reference": "what the reference period predicts", "peers": "the level of peer markets"}
    against = _joined([benchmarks[name] for name in sorted({one.against for one in bounds})], "or")
    most = max(one.at_most for one in bounds)
    return f"On average over the periods tested, prices were no more than {most:.1%} above {against}."


def gain_ruled_out(bounds: Sequence[GainBound]) -> str:
    most, cut = max(one.at_most for one in bounds), min(one.cut for one in bounds)
    untested = sum(one.sellers_untested for one in bounds)
    return (
        f"No seller{' tested' * bool(untested)} could have raised its profit by more than {most:.1%} with a "
        f"cut of up to {cut:.1%} in its own price."
    ) + (f" Demand could not be measured for {count(untested, 'seller')}." if untested else "")


# What the tests assume


def reference_assumptions(
    costed: bool, peers: bool, adjustment: PriceAdjustment, drift: float
) -> tuple[str, ...]:
    lines = [
        "Prices in the reference period were competitive.",
        "Nothing else that bears on price, such as demand, taxes or quality, changed more than it did "
        "within the reference period. A steady trend, and seasons, are allowed for as far as it shows them.",
    ]
    if peers:
        lines.append("What peer markets did is taken out, so a rise that most of them share is not seen.")
    if not costed:
        causes = "rises in real costs" if adjustment.index else "inflation and cost rises"
        lines.append(f"No costs cover both periods, so {causes} are not ruled out.")
    if adjustment.index:
        lines.append("Prices and costs are deflated to the money of the last period.")
    elif drift > 0:
        rate = yearly_inflation(costed)
        lines.append(f"With no price index, inflation is taken to be at most {rate:.0%} a year.")
    if adjustment.taxed:
        lines.append(
            "Prices include the taxes given, and costs do not. The plot shows prices before the rate."
        )
    return tuple(lines)


def peer_assumptions(measure: Measure, differenced: bool) -> tuple[str, ...]:
    assumptions = [
        "Most peer markets are competitive.",
        "Under competition, this market would have changed since the reference period as its peers did."
        if differenced
        else "Under competition, this market would differ from its peers about as they do from each other.",
    ]
    if measure == "price":
        assumptions.append("With no costs, higher local costs are not ruled out.")
    if measure == "dispersion":
        assumptions.append("Keen competition between like sellers can also bring their prices together.")
    return tuple(assumptions)


def deviation_assumptions(variation: Variation, other_products: bool) -> tuple[str, ...]:
    return (
        _WHOLE_COST,
        "The seller's own price moves were not timed to demand. Prices that rise with demand hide a gain, "
        "and cuts that come with advertising overstate it."
        if variation == "own moves"
        else "Costs and instruments move prices, but do not move with demand.",
        "Every close rival's price is in the file.",
        "The profit that a cut takes from the seller's other products in the file is deducted."
        if other_products
        else "A cut costs the seller nothing on its other products, or beyond the next few periods.",
    )


def pooled_assumptions(promotions: str) -> tuple[str, ...]:
    return (
        _WHOLE_COST,
        "A product has one elasticity in all of a firm's markets. Offers show it, once it is allowed that "
        "they crowd each other.",
        _PROMOTIONS[promotions],
        "The cut is in the regular prices of the firm's whole range. Sales that it takes from the firm's own "
        "products, or brings forward from the next four periods, are deducted.",
    )


# Flags


def overcharge_flag(
    test: ReferenceTest, course: Course | None, adjustment: PriceAdjustment, timeline: Timeline
) -> Flag:
    allowing = f", allowing for {_joined(test.controls, 'and')}" if test.controls else ""
    summary = f"Prices stood {percent(test.overcharge)} above what the reference period predicts{allowing}."
    if test.inflation:
        summary += f" Inflation of {_rate(test)} would explain only {test.inflation:.1%}."
    if test.tax:
        summary += f" A tax that is not on file would explain only {test.tax:.1%}."
    if "cost" not in test.controls:
        summary += " With no costs, a rise in them is not ruled out."
    summary += _same_day(course.shifts if course else (), adjustment, timeline)
    return Flag(name="overcharge", severity="high", summary=f"{summary} {OUTCOME_ONLY}", p=test.p)


def peer_flag(test: PeerTest) -> Flag:
    noun, peers = _PEER_NOUNS[test.measure], count(test.peers, "peer market")
    sign, side = (-1, "below") if test.measure == "dispersion" else (1, "above")
    if test.change:
        gap, before = test.gap.estimate, test.gap.estimate - test.change.estimate
        unit = " points" if test.measure == "margin" else "%"
        now, then = (f"{_number(abs(one))}{unit} {'below' if one < 0 else 'above'}" for one in (gap, before))
        summary = (
            f"The {noun} stood {now} that of {peers}, and {then} it in the reference period: a difference of "
            f"{percent(test.change, True, sign)}."
        )
    elif min(sign * end for end in test.gap.ci) > 0:
        summary = (
            f"The {noun} stood {percent(test.gap, test.measure == 'margin', sign)} {side} that of {peers}."
        )
    else:
        summary = (
            f"For part of the time, the {noun} stood further {side} that of {peers} than chance explains."
        )
    return Flag(name=f"peer_{test.measure}", severity="high", summary=f"{summary} {OUTCOME_ONLY}", p=test.p)


def deviation_flag(test: DeviationTest, name: str) -> Flag:
    pooled, summary = test.pooled, f"{name} could have earned {percent(test.gain)} more by cutting its "
    if pooled is None or pooled.markets == pooled.products == 1:
        summary += (
            f"usual price of {_amount(test.price)} to {_amount(test.best_price)} while its rivals kept "
            "theirs."
        )
        if test.justifying_cost is not None:
            summary += (
                f" Its price would be justified by a unit cost of {_amount(test.justifying_cost)}, "
                f"against the stated {_amount(test.cost)}."
            )
    else:
        summary += (
            f"regular prices by {1 - test.best_price / test.price:.1%} while its rivals kept theirs. That is "
            f"over {count(pooled.products, 'product')} in {count(pooled.markets, 'market')}."
        )
    return Flag(
        name="profitable_deviation",
        severity="high",
        summary=f"{summary} {OUTCOME_ONLY}",
        seller=test.seller,
        p=test.p,
    )


def joint_flag(test: JointTest) -> Flag:
    low, high = test.response.ci
    summary = (
        f"A price cut would have paid for the {test.sellers} sellers on average. For each 1% of margin given "
        f"up, a seller's sales rose by {test.response.estimate:.2f}% (95% interval {low:.2f}% to "
        f"{high:.2f}%); under competition it is 1%. The best cut would have added about "
        f"{test.gain.estimate:.1%} to profit. {OUTCOME_ONLY}"
    )
    return Flag(name="profitable_deviation", severity="high", summary=summary, p=test.p)


def shift_flag(course: Course, adjustment: PriceAdjustment, timeline: Timeline) -> Flag:
    def described(shift: Shift) -> str:
        before, after = (
            f"{value:.4g}" if shift.measure == "price" else f"{value:.1%}"
            for value in (shift.before, shift.after)
        )
        first, last = (_day(end, timeline) for end in shift.ci)
        return (
            f"The {_NOUNS[shift.measure]} went from {before} to {after} about {_day(shift.date, timeline)} "
            f"({first} to {last})."
        )

    surest = sorted(course.shifts, key=lambda shift: shift.p)[:MOST_SHIFTS_QUOTED]
    sentences = [described(shift) for shift in course.shifts if shift in surest]
    if rest := len(course.shifts) - len(surest):
        sentences.append(f"And {count(rest, 'more shift')}.")
    return Flag(
        name="margin_shift" if course.measure == "margin" else "price_shift",
        severity="medium" if course.high else "information",
        summary=" ".join(sentences) + _same_day(course.shifts, adjustment, timeline),
    )


def _same_day(shifts: Sequence[Shift], adjustment: PriceAdjustment, timeline: Timeline) -> str:
    day = next((shift.same_day for shift in shifts if shift.same_day), None)
    if day is None:
        return ""
    remedy = "" if adjustment.taxed else " Supply the taxes, if one changed then."
    return (
        f" Every seller took the step at once, {'in' if timeline.numbered else 'on'} {_day(day, timeline)}, "
        f"as they would for a tax, a list price or an agreement.{remedy}"
    )


# Names and numbers


def for_sellers(names: Sequence[str]) -> str:
    others = f" and {count(len(names) - 1, 'other seller')}" if len(names) > 1 else ""
    return f"For {names[0]}{others}: "


def placed(doubt: str, markets: Sequence[str]) -> str:
    others = f" and {count(len(markets) - 1, 'other market')}" if len(markets) > 1 else ""
    return f"{'Market ' * markets[0][:1].isdigit()}{markets[0]}{others}: {doubt}"


def line_name(product: str, seller: str, products: int, sellers: int) -> str:
    return seller if products == 1 else product if sellers == 1 else f"{product} ({seller})"


def percent(figure: Estimate, points: bool = False, sign: int = 1) -> str:
    low, high = map(_number, sorted(sign * end for end in figure.ci))
    size = _number(sign * figure.estimate)
    if points:
        return f"{size} percentage points (95% interval {low} to {high})"
    return f"{size}% (95% interval {low}% to {high}%)"


def _number(fraction: float, sign: str = "") -> str:
    return f"{100 * fraction:{sign}z.1f}".replace("-", "−")


def _amount(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1_000 else f"{amount:#.4g}"


def _rate(test: ReferenceTest) -> str:
    return f"{yearly_inflation('cost' in test.controls):.0%} a year"


def _day(label: str, timeline: Timeline) -> str:
    return f"period {label}" if timeline.numbered else label[:10]


def _joined(words: Sequence[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
