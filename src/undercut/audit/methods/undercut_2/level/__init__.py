"""undercut-2's price-level tests: money as it is, demand from real sales, and dated shifts in the margin."""

from undercut.audit.methods.undercut_2.level.assess import (
    assess_level,
    for_whole_file,
    level_hypotheses,
    level_parameters,
)

__all__ = ["assess_level", "for_whole_file", "level_hypotheses", "level_parameters"]
