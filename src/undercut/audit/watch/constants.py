"""The watch's own constants. Events, controls, claims and causes are all the audit's."""

# The calendar

TERM_WEEKS = 104
LONGEST_TERM_WEEKS = 520
RECENT_WEEKS = 12
"""An ordinary update reads this many, so that it costs the same however old the watch is."""
REVIEW_STEPS = ((32, 8), (8, 4), (4, 2), (0, 1))
"""From this week on, the whole history is reviewed every so many weeks."""
FEWEST_WEEKS = 2
"""No evidence counts sooner, since one week cannot show a weekly habit."""
TRIES = 3
"""One pair may call for this many audits between two reviews, and this many of the last two weeks in all."""
QUIET_DAYS = 3
"""A week is complete once a firm has a row on its last day, and another has one at most this much earlier."""

# Evidence

ALARM = 20.0
"""One unit is staked in a term, so the chance that any innocent pair ever holds this much is at most 5%."""
BUILDING = 1.0
BETS = (0.25, 0.5, 0.9)
"""The parts of its capital that a bettor risks on each day."""

# Rows that are held back

GAP_STEPS, GAP_DAYS = 4, (10, 70)
"""Days with rows belong together unless they are this many long steps apart, within these limits.

A step is long if nine in ten are no longer.
"""
BRIDGED, LONGEST_BRIDGE_DAYS = 3, 300
"""A run of days bridges a gap this many times its own length, but never that of a mistyped year."""
FEWEST_DAYS = 4
"""A shorter run may itself be the stray, though it came first."""


def stored() -> dict[str, object]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
