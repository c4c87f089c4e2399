"""Checks for signs that the parsed rows do not mean what they seem to.

Parsing reads what a file says, and a check guesses whether to believe it. Each is given the rows, sorted by
series and time. It reports what it finds to `rows.cells`, and may drop rows.
"""
