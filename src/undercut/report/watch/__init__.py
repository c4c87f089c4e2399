"""A watch's report, and what each call prints."""

from undercut.report.watch.views import PAIRS, TITLES, print_changes, render_watch

__all__ = ["PAIRS", "TITLES", "print_changes", "render_watch"]
