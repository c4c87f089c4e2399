"""The constants of the vendor test, with their reasons. A result stores them if the test ran."""

ALPHA = 0.025
"""For the whole file: the lower tail of the 95% interval that is shown."""
SMALLEST_EFFECT = 0.005
"""With enough markets any misfit is significant, so an estimate under this is no finding."""
CLEARED_EFFECT = 0.02
"""A certificate needs the whole interval below this."""
PRE_TREND_LEVEL = 0.025
"""Two-sided: a dip before adoption inflates the effect as surely as a rise does."""
QUARTER = 3
QUARTERS = 4
"""The event study looks a year each way, and so do the bins of months since adoption."""
FEWEST_MONTHS = 12
NUMBERED_MONTHS = 40
"""Numbered periods are grouped into about this many, which stand for months."""
FEWEST_CLUSTERS = 5.0
"""With fewer effective markets or owners, their spread cannot be measured."""
NAMED_VENDORS = 4
"""The most used vendors each get their own effects, since their software may differ in quality."""
CELL_RADII = 4.0
"""Markets drawn by radius overlap, so errors are clustered in squares of this many radii."""
MOST_CELLS = 3_000_000
"""Of series times months: about 1 GB."""


def stored() -> dict[str, float]:
    return {name.lower(): value for name, value in globals().items() if name.isupper()}
