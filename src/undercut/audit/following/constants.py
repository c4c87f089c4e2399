"""Every constant of the model of following, with its reason. A result stores them all."""

from undercut.audit import timeline as _time

# Events

SMALLEST_CHANGE = 1e-6
"""A smaller change is an error of arithmetic. Any other counts, since small steps add up."""
PROMOTION_CHANGES = 3
"""A promotion ends within this many changes of its cut. A fuel cycle takes more, and so keeps its rises."""
USUAL_CHANGES = 8
USUAL_SHARE = 0.55
"""A rise ends one if it returns to the usual price, held for this share of the time over so many changes. A
busy seller has no usual price, and nor does one that goes up and back."""
PROMOTION_DEPTH = 0.08
LONGEST_PROMOTION_S = 35 * _time.DAY
"""After a recent cut this deep it need only come near the usual price, which may have moved."""
GAP_POLLS = 1.5
"""In polls, a silence of this many steps means that one was missed."""
GAP_WAITS = 15
SHORTEST_GAP_S = 3.5 * _time.DAY
"""In a log, a gap is this many of the seller's mean waits, and longer than a long weekend."""
ROUNDED_S = 60.0
"""Stamps rounded to this are still true times."""
SWEEP_S = 900.0
ROUND_REPEATS = 0.05
"""Rivals' rows that keep coming this close together are polls, if this share of them repeat a price."""
LONG_GAP_S = 4 * _time.WEEK
"""A gap this long is left out of the span of a history."""

# Answers

ANSWER_SIZE = 0.25
"""Of the leader's rise: less is no answer at all."""
COPY_SIZE = 0.6
"""Less is a competitor's partial answer, unless it lands on the leader's price."""
SAME_SIZES = (0.75, 1.1)
"""Among busy sellers some rise is always near, and only one of about the same size stands out."""
SAME_PRICE = 0.1
"""Of the rise: a price this near has landed, as one that undercuts by a cent does."""
DELAYS_S = (
    *(300.0, 900.0, 1800.0),
    *(hours * _time.HOUR for hours in (1, 2, 4, 8, 16)),
    *(days * _time.DAY for days in (1, 2, 4, 7, 14)),
)
"""The edges of the windows. They about double, since delays scatter in proportion to their length."""
FAST_S = DELAYS_S[0]
"""No person watches and answers this quickly."""
HORIZON_CHANGES = 16
"""After this many changes of the follower's own, no answer can be tied to a rise."""

# Chance

CYCLES_S = (_time.WEEK, _time.DAY, _time.HOUR)
"""Chance is measured whole cycles away: the longest of these that the history holds three times."""
CONTROLS = (-1, 1, -2, 2, -4, 4)
"""In cycles: near enough to share a season, and in step with weekly, fortnightly and four-weekly habits."""
OFF_BEAT = 2.45
"""In cycles: out of step with days and weeks, to show what chance would be with no timetable."""
HEAVIEST_BLOCK = 5
"""No day weighs more than the fifth busiest, so that one move across a whole chain counts about once."""
FEWEST_BLOCKS = 6
"""Fewer days with a rise cannot beat chance, and so are neither tested nor corrected for."""
THIN_RISES = 30
"""Fewer say little alone."""

# In step

IN_STEP_WINDOWS = (1, 4, 16, 48, 128)
WINDOWS_A_HISTORY = 12
"""Windows are in steps of the grid. The longest is this part of the history."""
MOST_LAGS = 16
"""For each window."""
TIME_BLOCKS = 16
"""Errors come from the scatter between this many equal blocks of time."""

# Rules

RULE_MEMORIES = (1, 2, 4, 8, 16)
"""A rule that acts after a delay may use any of this many of the rivals' latest prices."""
MOST_RIVALS = 16
"""Those most often met are searched for a group whose mean, median, lowest or highest price is followed."""

# Claims

COPY_SHARE = 0.5
"""Most rises. A certificate's bound is below this."""
FAST_SHARE = 0.05
"""Of rises answered within `FAST_S`: fewer may be a shared upload."""
RATCHET_GAP = 0.25
"""Rises are copied more often than cuts by this share."""

IN_STEP_SHARE = 0.25
"""Rivals who surely make more than this share of their rises together get no certificate."""
PASSED_ON = 1 / 3
"""A firm whose repeated answers pass on this share of its rivals' rises, by size, follows them."""
FAINT_SHARE = 0.1
"""Beyond the horizon, a share that is surely above this shows, and must be bounded."""
RULE_SHARE = 0.5
"""A rule must give the price at this share of a seller's rises, beyond chance."""
TIMETABLE_SHARE = 2 / 3
"""A firm keeps a timetable if it makes this share of its rises, by size, on one weekday or in one hour."""

# Certificates

HORIZONS_A_HISTORY = 6
"""A certificate covers delays of a day and of the follower's mean wait, up to this part of the history."""
SHORTEST_HISTORY_S = 4 * _time.WEEK
LAST_STRETCH = 40
"""The last stretch is a quarter of the days with a rise, and at least this many."""
BUSY_CHANCE = 0.5
LARGEST_ERROR = 0.08
"""Where chance answers this share of rises, or leaves this standard error, counting answers says too little.
The in-step share then stands alone."""
COVERED_SHARE = 0.8
"""Of each firm's price changes."""

# Innocent explanations

MOST_CONTROL_FIRMS = 8
"""Of each kind. A shock that eight firms all miss is not one that more would show."""
MOST_RISES_COMPARED = 2_000
"""An even sample of this many shows an echo as well as all would, and keeps large audits quick."""
COST_MISSES = 0.1
"""The share of shocks that supplied costs may miss. Coarser costs miss as many again for each day of their
step, up to the half that a third firm may miss."""
FEWEST_PRODUCTS = 10
"""With fewer, a firm's other products are the same goods in other grades, and move with the first."""
SAME_LOCATION_DEGREES = 0.0002
"""About 20 metres, which is less than the distance between two forecourts that face each other."""

# Error rates

FINDING_LEVEL = 0.02
"""Over the whole file."""
MARKET_LEVEL = 0.05
"""For following and a market's level tests together."""
DOUBT_LEVEL = 0.05
"""For one pair of firms, with no correction for the others, so that more firms never clear it."""
IN_STEP_LEVEL = 0.01
"""One-sided, against `IN_STEP_SHARE`."""
RETEST_LEVEL = 0.001
"""Where a stand-in beats chance too, other weeks were the wrong control, and it takes their place."""
SURE_LEVEL = 0.025
"""One-sided, for bounds and for the tests that only following beyond chance reaches."""


def stored() -> dict[str, float | list[float]]:
    named = {name.lower(): value for name, value in globals().items() if name.isupper()}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in named.items()}
