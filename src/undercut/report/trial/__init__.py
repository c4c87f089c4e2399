"""A trial's views: the terminal summary, runs.csv, report.html and report.pdf."""
