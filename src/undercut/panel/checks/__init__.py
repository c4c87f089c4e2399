"""Checks for signs that the parsed rows do not mean what they seem to.

Parsing reads what a file says, and a check guesses whether to believe it. Each is given the rows, sorted by
series and time, and the options. It reports what it finds to `rows.cells`, and may drop rows.
"""

from collections.abc import Callable

from undercut.panel.checks.gaps import check_gaps
from undercut.panel.checks.outliers import check_outliers
from undercut.panel.checks.unused_columns import check_mixed_series, check_unused_columns
from undercut.panel.options import ReadOptions
from undercut.panel.parsing.rows import Rows

# The order matters. Sales can clear an outlier, so a column of pack sizes must first be told from sales.
# The last two look only at the rows that are kept.
CHECKS: tuple[Callable[[Rows, ReadOptions], None], ...] = (
    check_unused_columns,
    check_outliers,
    check_mixed_series,
    check_gaps,
)


def run_checks(rows: Rows, options: ReadOptions) -> None:
    for check in CHECKS:
        check(rows, options)
