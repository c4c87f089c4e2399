"""The constants of the level tests, with their reasons. A result stores them all."""


# Error rates

ALPHA = 0.025
"""For each market. It is the lower tail of a 95% interval, so that the interval shown can decide."""
NEAR_FINDING = 0.1
"""A corrected p this low bars a certificate."""
CLEARED_OVERCHARGE = 0.05
"""So does a comparison of prices whose interval reaches above this, since it could hide a cartel."""
JOINT_SHARE = 0.8
"""Of the demand tests' false rate, for the sellers taken together. A cartel raises every member's price."""
GUARD_SLACK = 4.0
"""A finding must also hold on cuts alone, at a tail this much wider: they are half the evidence or less."""
COVERED_PERIODS = 0.8
"""An overcharge must be tested in this share of the periods outside the reference, to clear them."""
CLEARLY_LOW = -1.645
"""The standard score of a margin so far under the peers' that like prices point to a price war."""

# Inflation and taxes

ORDINARY_INFLATION = 0.05
"""A year. Above most central banks' targets, and about the world's long-run average."""
UNSEEN_INFLATION = 0.1
"""The same with no costs on file, since the costs of one trade move more than consumer prices do."""
HIDDEN_BY_INFLATION = 0.02
"""A later reference hides an overcharge. Less than this is within the test's own error."""
LATE_SELLERS = 0.2
"""A step may be a tax though this share of the sellers did not take it with the rest."""

# Demand

JOINT_BAR = 1.05
"""Elasticity times margin is 1 under competition. Faint stockpiling or curvature can add this much."""
CLEARED_RESPONSE = 1.2
"""A certificate needs elasticity times margin surely under this. Cartels halfway to monopoly reach it."""
WEIGHT_FLOOR = 0.05
"""Added to each seller's error in the weights, so that one lucky fit cannot stand for the market."""
USELESS_GAIN = 0.5
"""An interval that reaches this share of profit bounds nothing."""
POOLED_ERROR = 0.05
"""A standard error added to a pooled elasticity times margin, since one simple curve serves every store."""
POOLED_CUT = 0.3
"""The deepest lasting cut tried, as a share of the margin: a tenth off, at the margins of a grocer."""
FEWEST_POOLED_PERIODS = 24
POOLED_BLOCKS = (6, 24)
POOLED_BLOCK_PERIODS = 10
"""Each store has its own level of sales in each block of time: short enough to follow the seasons."""
LARGEST_LINE_ERROR = 1.0
"""A product whose elasticity times margin has a larger standard error would only add noise to its range."""
MEASURED_RANGE = 0.5
BOUNDED_RANGE = 0.8
"""The shares of a firm's revenue that must be measured, to judge the firm and to clear it."""
HIGH_MARGIN_STORE = 1.2
"""A market whose margin is this multiple of the firm's usual one is not cleared by the firm's average."""
MOST_ZEROS = 0.005
"""Fewer periods with no sales are empty shelves, and are left out. With more, the fit is Poisson."""
MOST_ELASTICITIES = 10

# Promotions

PROMOTION_DEPTH = 0.05
REGULAR_PERIODS = 13
REGULAR_QUANTILE = 75
"""The regular price is the upper quartile of a quarter's prices, since half the weeks may be on offer."""
PROMOTED_SHARE = 0.08
PROMOTED_OVER_RAISED = 3.0
HELD_SHARE = 0.3
"""A seller promotes if it often cuts alone, seldom goes above its regular price, and holds that price."""
CYCLE_PERIODS = 200
LONGEST_CYCLE = 12
CYCLE_REPEATS = 0.7
"""A price that repeats this exactly, for this long, is an algorithm's cycle and no calendar of offers."""
SIGN_LIFT = 0.1
"""Where controls record the advertising, a bare sign on the shelf may still add this much to log sales."""
MOST_NEIGHBOURS = 20
"""Of rivals' best sellers in a market, whose offers crowd a firm's own."""
CROWDING_ROUNDS = 3
"""An offer's appeal and the crowding are fitted in turn. They hardly move after this many rounds."""
RECORDS_PROMOTIONS = 0.2
"""A control records promotions if its correlation with them is this or more."""

# Shifts

SHIFT_ODDS = 40.0
"""The Bayes factor for a step. With no step, it gets this high with a chance of at most 1 in 40."""
FEWEST_SHIFT_PERIODS = 24
SHORTEST_REGIME = 6
REGIMES = 20
"""A level must last this many periods, and this fraction of the history, to be more than an experiment."""
MOST_SHIFTS = 8
MEMORIES = (0.0, 0.4, 0.65, 0.8, 0.9, 0.96, 1.0)
NOISE_RATIOS = (0.0, 1.0, 6.0)
"""The errors that a step must beat: noise, plus a part with any memory up to a random walk."""
STEP_SIGNALS = (25.0, 400.0)
"""Zellner's g: a step is expected to be 5 or 20 of its standard errors."""
SMALLEST_SHIFT = 0.05
"""Of the margin."""
SMALLEST_PRICE_SHIFT = 0.003
"""Of the price: less is rounding, however thin the margin."""
STRETCHES = 8
HIGH_MARGIN = 0.1
HIGH_PRICE = 0.03
HIGH_NOISES = 3.5
"""The last eighth is high if its margin tops the others' lower quartile by a tenth, or by 3% of the price,
and by this many times its usual wandering."""
FEWEST_YARDSTICKS = 10
ORDINARY_RISE = 2.0
BALANCED_RISES = 1.5
"""Among many markets some margins end high by chance. They leave the file's certificate alone if no rise is
twice the others' largest fall, and rises are on average at most half as large again as falls."""
LEAST_PASS_THROUGH = 0.6
"""A fit may put less of a lasting change in cost into the price only because prices are sticky."""

# Steps that all rivals take

LARGE_STEP = 0.1
"""Of the price. If all rivals keep such a rise and nothing on file explains it, there is no certificate."""
LARGE_MARGIN_STEP = 0.05
"""The same where costs are known, and the least that must be left once anything on file is allowed for."""
STEP_DEVIATIONS = 4.0
"""Each seller's step must also be this many standard deviations of its falls over as long a time."""
CHANCE_STEPS = 0.025
"""Independent sellers step together by chance in about one market in a hundred. Steps in no more than this
share of a file's markets cost those markets their certificates, and not the file."""
STEP_WINDOW = 8
"""The medians of this many readings are compared, so sellers may take the step a few weeks apart."""
STEP_LOOKBACK, REAL_STEP_LOOKBACK = 16, 52
"""A return to a level that was usual within this many readings, as after a promotion, is no step. Real
prices are given longer, since a yearly rise may only catch up with inflation."""


def stored() -> dict[str, float | list[float]]:
    named = {name.lower(): value for name, value in globals().items() if name.isupper()}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in named.items()}
