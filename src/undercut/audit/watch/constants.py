"""The watch's own constants. Events, matches and the claims' shares are the audit's."""

from typing import NamedTuple

from undercut.audit import timeline as _time
from undercut.audit.following.answers import Match
from undercut.audit.following.constants import DELAYS_S, FAST_S


class Window(NamedTuple):
    delay_s: float
    match: Match
    wait_s: float
    """A rise is scored this long after it was made, when control firms too have had their time."""

    @property
    def fast(self) -> bool:
        return self.delay_s <= FAST_S


WINDOWS = (
    Window(FAST_S, Match.ANY, DELAYS_S[1]),
    *(
        Window(delay, match, wait)
        for delays, wait in (
            ((0.5 * _time.HOUR, 2 * _time.HOUR, 8 * _time.HOUR), 2 * _time.DAY),
            ((_time.DAY, 2 * _time.DAY, 4 * _time.DAY, _time.WEEK), 11 * _time.DAY),
        )
        for delay in delays
        for match in (Match.COPY, Match.SAME)
    ),
)
"""Their order is part of the stored state's format."""

# The calendar

TERM_WEEKS = 104
LONGEST_TERM_WEEKS = 520
FIRST_WEEK_S = 6 * _time.DAY
"""So that each week ends as the last day of a seven-day file starts, and that file closes it."""
TAIL_S = 9 * _time.WEEK
"""Enough for the longest wait, the oldest control and the longest promotion."""

# Bets

ALARM = 20.0
"""One unit is staked in all, so the chance that any innocent pair ever holds this much is at most 5%."""
BUILDING = 1.0
BETS = (0.25, 0.5, 0.9)
"""The parts of its capital that a bettor risks on each day."""
OPENING_STAKE, OPENING_WEEKS = 1 / 2, 2
"""For copying that is already going on. The rest is spread evenly over the term."""
FAST_STAKE = 1 / 3
"""Of a pair's, where its records can show answers within five minutes."""
EXTENT_STAKES = (0.75, 0.25)
"""On all items, and on those whose last rise was copied."""
CAUSE_STAKES = (0.75, 0.25)
"""On control firms staying still, and on the slower bet that sees a copier amid shared costs."""
MEMORY = 0.8
"""The weight that a pair's rate of chance answers keeps from week to week."""
FAST_BLOCK_S = 3 * _time.HOUR
"""Control firms miss or show moves this far apart independently, if the moves take only minutes."""
QUIET_WITNESS, BUSY_WITNESS = 0.3, 0.7
"""In rises expected by chance. A control firm is observed until the first, and never past the second."""
CHANCE_ECHO = 0.5
"""At most this share of control firms' rises is put down to chance, since a firm may have grown quieter."""
OTHER_PRODUCTS = 4

MOST_PAIRS = 50_000


UNWITNESSED_SHARE = 2 / 3
"""With no costs and no third firm to show a common cause, slow copying must be this complete."""


def stored() -> dict[str, object]:
    named = {name.lower(): value for name, value in globals().items() if name.isupper()}
    windows = [[one.delay_s, one.match.name.lower(), one.wait_s] for one in WINDOWS]
    own = {name: value for name, value in named.items() if name not in ("delays_s", "fast_s")}
    return {name: list(one) if isinstance(one, tuple) else one for name, one in own.items()} | {
        "windows": windows
    }
