"""Views of a scoreboard: the terminal, a page, Markdown tables and a row for each market."""

from undercut.report.scoreboard.tables import manual_tables
from undercut.report.scoreboard.views import print_scoreboard, print_worlds, render_scoreboard

__all__ = ["manual_tables", "print_scoreboard", "print_worlds", "render_scoreboard"]
