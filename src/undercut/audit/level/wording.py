"""What the level tests tell a reader: why one could not run, what it assumes, and what it found."""

from collections.abc import Sequence

from undercut.audit.case import Series
from undercut.core.results.base import Estimate, Flag
from undercut.core.results.level import DeviationTest, Measure, PeerTest, ReferenceTest, Variation
from undercut.core.text import count

HYPOTHESES = {
    "overcharge": "Prices outside the reference period are no higher than that period predicts.",
    "peers": "The market's margin is no higher, and its dispersion no lower, than chance makes a peer's.",
    "profitable_deviation": "No cut in a seller's price alone would raise its profit by more than 1%.",
}

NO_REFERENCE = "Name a period known to be competitive with --reference START..END, and give costs if you can."
SHORT_REFERENCE = "The reference period holds too few of this market's prices. It needs {needed} of them."
ALL_IN_REFERENCE = "All of this market's prices lie in the reference period. Add prices from outside it."

NO_PEERS_OPTION = "Put comparable markets in the file, named in a 'market' column, and add --peers."
NO_PEERS = "No other market sells this product. Add comparable markets, named in a 'market' column."
FEW_PEERS = "It takes {needed} peer markets with prices at the same time, or one and --reference."
FEW_SHARED_PERIODS = "It takes {needed} periods, of a day or more, with prices both here and in peer markets."
NO_DISPERSION = "Dispersion needs two owners here and in the peers, or a column named with --dispersion."
PEERS_NOT_DISPERSED = "Sellers in the peer markets charge one price, so no dispersion could be lower."
LOW_MARGIN = "Prices here are low for the peers, so their likeness is put down to competition."

NO_RIVALS = "It needs a rival's prices, in the same market."
FEW_PERIODS = "It needs {needed} periods, outside any reference, with a cost, a quantity and a rival's price."
NO_MARGIN = "The usual price is hardly above the cost, or is below it. Check that both are in the same units."
NO_SALES = "The 'quantity' column shows no sales."
NEVER_APART = (
    "The price seldom or never moved apart from rivals' prices, so the data cannot show what a cut would "
    "earn. A high, steady price is not ruled out. Price experiments, or costs that differ between sellers "
    "over time (or --instrument), would allow the test."
)
NEVER_CUT = (
    "The price never fell below its usual level on its own, so the data cannot show what a cut would earn. "
    "A high, steady price is not ruled out. Experiments with lower prices would allow the test."
)
_REMEDY = "Name what shifts demand with --control, or what shifts costs with --instrument."
FLAT_DEMAND = (
    "Sales seem to answer the price too little for any seller to have chosen it. Prices may be following "
    f"demand, which hides a gain, or the cost may be overstated. {_REMEDY}"
)
CONFOUNDED = f"Sales rise when rivals cut their prices, so something else moves both. {_REMEDY}"
PRICES_FOLLOW_DEMAND = f"Prices seem to follow demand, which can hide a gain. {_REMEDY}"
SHALLOW_CUTS = "The cuts observed are too small to rule out a gain from a deeper one."
WIDE_SWINGS = "The price is often so far above its usual level that a cut would pay at those times."
VAGUE = (
    "The price moved too little, for the noise in sales, to show what a cut would earn. A high, steady price "
    "is not ruled out. More or deeper experiments with lower prices would allow the test."
)
NEAR_FINDING = "The price level looks high, but the evidence falls short of a finding."
LEVEL_OPEN = (
    "Costs and sales were given, but prices moved apart too little to show whether they are competitive or "
    "high. Experiments with lower prices would settle it."
)
HIGH_STRETCH = "Margins stood well above their usual size for a time, and the gain then is not bounded."

OUTCOME_ONLY = "This is evidence on the outcome, not on how it came about."
_PEER_NOUNS = {"margin": "margin", "price": "price", "dispersion": "spread of prices across sellers"}


def needs_columns(outlets: Sequence[Series]) -> str:
    cost, quantity = "a 'cost' column (or --costs)", "a 'quantity' column"
    if all(series.cost is not None for series in outlets):
        return f"It needs {quantity}, filled in for each seller under audit."
    both = any(series.quantities is None for series in outlets)
    return f"It needs {f'{cost} and {quantity}' if both else cost}, filled in for each seller under audit."


def for_sellers(names: Sequence[str]) -> str:
    others = f" and {count(len(names) - 1, 'other seller')}" if len(names) > 1 else ""
    return f"For {names[0]}{others}: "


def reference_assumptions(costs: bool, peers: bool) -> tuple[str, ...]:
    assumptions = [
        "Prices in the reference period were competitive.",
        "Nothing else that bears on price, such as demand, taxes or quality, changed more than it did "
        "within the reference period. A steady trend, and seasons, are allowed for as far as it shows them.",
    ]
    if peers:
        assumptions.append(
            "What peer markets did is taken out, so a rise that most of them share is not seen."
        )
    if not costs:
        assumptions.append("No costs cover both periods, so inflation and cost rises are not ruled out.")
    return tuple(assumptions)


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
        "The cost is the whole cost of one more sale, and the seller could have supplied more.",
        "The seller's own price moves were not timed to demand. Prices that rise with demand hide a gain, "
        "and cuts that come with advertising overstate it."
        if variation == "own moves"
        else "Costs and instruments move prices, but do not move with demand.",
        "Every close rival's price is in the file.",
        "The profit that a cut takes from the seller's other products in the file is deducted."
        if other_products
        else "A cut costs the seller nothing on its other products, or beyond the next few periods.",
    )


def _number(fraction: float, sign: str = "") -> str:
    return f"{100 * fraction:{sign}z.1f}".replace("-", "−")


def percent(figure: Estimate, points: bool = False, sign: int = 1) -> str:
    low, high = map(_number, sorted(sign * end for end in figure.ci))
    size = _number(sign * figure.estimate)
    if points:
        return f"{size} percentage points (95% interval {low} to {high})"
    return f"{size}% (95% interval {low}% to {high}%)"


def overcharge_flag(test: ReferenceTest) -> Flag:
    allowing = f", allowing for {', '.join(test.controls)}" if test.controls else ""
    caution = "" if "cost" in test.controls else " With no costs, inflation is not ruled out."
    summary = f"Prices stood {percent(test.overcharge)} above what the reference period predicts{allowing}."
    return Flag(name="overcharge", severity="high", summary=f"{summary}{caution} {OUTCOME_ONLY}", p=test.p)


def peer_flag(test: PeerTest) -> Flag:
    noun, peers = _PEER_NOUNS[test.measure], count(test.peers, "peer market")
    sign, side = (-1, "below") if test.measure == "dispersion" else (1, "above")
    if test.change:
        gap, before = test.gap.estimate, test.gap.estimate - test.change.estimate
        unit = " points" if test.measure == "margin" else "%"
        summary = (
            f"Against {peers}, the {noun} stood at {_number(gap, '+')}{unit}, and at "
            f"{_number(before, '+')}{unit} in the reference period: a difference of "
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


def deviation_flag(test: DeviationTest) -> Flag:
    summary = (
        f"{test.seller} could have earned {percent(test.gain)} more by cutting its usual price of "
        f"{_money(test.price)} to {_money(test.best_price)} while its rivals kept theirs."
    )
    if test.justifying_cost is not None:
        summary += (
            f" Its price would be justified by a unit cost of {_money(test.justifying_cost)}, "
            f"against the stated {_money(test.cost)}."
        )
    return Flag(
        name="profitable_deviation",
        severity="high",
        summary=f"{summary} {OUTCOME_ONLY}",
        seller=test.seller,
        p=test.p,
    )


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1_000 else f"{amount:#.4g}"


def periods_left_out(tested: int, priced: int) -> str:
    return (
        f"The overcharge could be tested in only {tested:,} of the {priced:,} periods outside the reference. "
        "Costs, controls and any peers must cover the rest too."
    )
