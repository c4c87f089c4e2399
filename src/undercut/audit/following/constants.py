"""Every constant of the model of following, with its reason. A result stores them all."""

from undercut.audit import timeline as _time

# Events

RISE = 0.002
"""A smaller change is rounding."""
PROMOTION_CHANGES = 3
"""A promotion ends within this many changes of its cut. A fuel cycle takes more, and so keeps its rises."""
USUAL_CHANGES = 8
"""A rise ends one if it returns to the usual price, held for most of the time over this many changes. A busy
seller has no usual price."""
PROMOTION_DEPTH = 0.08
LONGEST_PROMOTION_S = 35 * _time.DAY
"""So does a rise that about undoes one recent cut this deep, since the usual price may have moved."""
GAP_POLLS = 1.5
"""In polls, a silence of this many steps means that one was missed."""
GAP_WAITS = 20
SHORTEST_GAP_S = 3.5 * _time.DAY
"""In a log, a gap is this many of the seller's usual waits, and longer than a long weekend."""
FETCH_S = 10.0
"""What a scraper may take for each series. Round stamps closer than that may show only its order."""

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
"""Fewer say little alone. So the last stretch, a quarter of the days with a rise, has at least this many."""

# Claims

COPY_SHARE = 0.5
"""Most rises. A certificate's bound is below this."""
UNWITNESSED_SHARE = 2 / 3
"""With no costs and no third firm to show a common cause, slow copying must be this complete."""
FAST_SHARE = 0.05
"""Of rises answered within `FAST_S`: fewer may be a shared upload."""
RATCHET_GAP = 0.25
"""Rises are copied more often than cuts by this share."""

# Bounds

USEFUL_BOUND = 0.3
"""Longer delays are covered too, for as long as they leave the bound this low."""
RARE_CHANCE = 0.1
"""Up to a day, a certificate must cover every delay at which chance answers fewer rises than this."""
TIMETABLE_CHANCE = 0.8
"""Where chance alone answers this share, the firms keep a timetable and a bound would say nothing."""
CLEARED_SHARE = 0.8
"""Of the meetings between rivals, for a certificate."""

# Innocent explanations

MOST_WITNESSES = 8
"""Of each kind. A shock that eight firms all miss is not one that more would show."""
MOST_RISES_WITNESSED = 2_000
"""An even sample of this many shows an echo as well as all would, and keeps large audits quick."""
COST_MISSES = 0.1
"""The share of shocks that supplied costs may miss. Coarser costs miss as many again for each day of their
step, up to the half that a third firm may miss."""
FEWEST_PRODUCTS = 10
"""With fewer, a firm's other products are the same goods in other grades, and move with the first."""

# Error rates

FINDING_LEVEL = 0.02
"""Over the whole file."""
MARKET_LEVEL = 0.05
"""For following and a market's level tests together."""
DOUBT_LEVEL = 0.5
"""Evidence 25 times weaker than a finding's still bars a certificate, so that more data never clear."""
RETEST_LEVEL = 0.001
"""Where a stand-in beats chance too, other weeks were the wrong control, and it takes their place."""
SURE_LEVEL = 0.025
"""One-sided, for bounds and for the tests that only following beyond chance reaches."""


def stored() -> dict[str, float | list[float]]:
    named = {name.lower(): value for name, value in globals().items() if name.isupper()}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in named.items()}
